"""Network candidates in the engine's terms, with `MLPRegressor`'s loss and stopping rules."""

import collections
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import numpy as np
import optax
from jax import Array

from covjax import losses
from covjax.analyses.search.families import TRAINING, Candidate
from covjax.analyses.search.packed import FORMS, PackedMLP, draw
from covjax.execution.devices import local_slots
from covjax.memory import require_memory
from covjax.training import Recipe, Variant, lbfgs

# scikit-learn stops Adam once more than ten epochs have passed without a gain.
_PATIENCE = 11
# Training rows times `_effort`, summed over fits, that cost as much as one compilation.
_WORTH_A_PROGRAM = 2e8


def programs(candidates: Sequence[Candidate], rows: float) -> list[tuple[Candidate, list[int]]]:
    """The settings to compile, each with the positions of the fits that it serves.

    A perceptron is trained inside a wider one's program if that wastes less time than
    compiling its own would. `rows` is the mean number of training rows.
    """
    members = collections.defaultdict(list)
    for position, candidate in enumerate(candidates):
        members[candidate.compiled().key()].append(position)
    kinds = [(candidates[found[0]].compiled(), found) for found in members.values()]
    kept: list[tuple[Candidate, list[int]]] = []
    for kind, found in sorted(kinds, key=lambda pair: -_effort(pair[0])):
        budget = _effort(kind) + _WORTH_A_PROGRAM / (rows * len(found))
        hosts = [own for host, own in kept if _fits_into(kind, host) and _effort(host) < budget]
        if hosts:
            hosts[-1] += found
        else:
            kept.append((kind, found))
    return kept


def _effort(candidate: Candidate) -> int:
    """The time that a row takes, in weights. A unit takes as long as ten of them."""
    widths = candidate.params.get("hidden_layer_sizes", ())
    weights = sum(a * b for a, b in itertools.pairwise(widths))
    # Only the identity is a compiled activation, and there no row meets the hidden layers.
    return weights // 8 if "activation" in candidate.params else weights + 10 * sum(widths)


def _fits_into(kind: Candidate, host: Candidate) -> bool:
    if kind.model != "mlp":
        return False
    widths, room = kind.params["hidden_layer_sizes"], host.params["hidden_layer_sizes"]
    alike = host.params.items() <= (kind.params | {"hidden_layer_sizes": room}).items()
    return alike and len(widths) == len(room) and all(np.less_equal(widths, room))


def make_recipe(kind: Candidate, module: Any, features: int, most_rows: int) -> Recipe:
    params = kind.params
    if kind.model == "mlp":
        module = PackedMLP(features, params["hidden_layer_sizes"], linear="activation" in params)
    else:
        module = configured(module, params)
    # Whole vector registers. A batch with room for every row serves folds of any size.
    everything = -(-most_rows // 16) * 16
    batch = min(params.get("batch_size", everything), everything)
    limit, tolerance = params["max_iter"], params["tol"]
    _check_memory(params.get("hidden_layer_sizes", ()), features, batch)
    if params["solver"] == "adam":
        return Recipe(module, _half_squared, optax.adam, limit, batch, {}, _PATIENCE, tolerance)
    epochs = 2 * limit + 20  # an iteration takes 1.2 evaluations on average
    hyper = {"max_iterations": limit, "max_evaluations": epochs, "tolerance": float(tolerance)}
    return Recipe(module, _half_squared, lbfgs, epochs, batch, hyper)


def _check_memory(widths: Sequence[int], features: int, batch: int) -> None:
    """Refuse a perceptron whose optimiser state and activations cannot be held on every core."""
    weights = sum(a * b for a, b in itertools.pairwise([features, *widths]))
    needed = 4 * (50 * weights + 4 * batch * sum(widths)) * len(local_slots())
    what = f"Training layers of {list(widths)} on batches of {batch:,} rows"
    require_memory(what, needed, "Use smaller layers, or the solver adam.")


def make_variant(
    recipe: Recipe, candidate: Candidate, train: np.ndarray, test: np.ndarray, seed: int
) -> Variant:
    """Every fold and the final refit start from the same weights, as with `random_state`."""
    params, module, start = candidate.params, recipe.module, None
    steps = -(-len(train) // (recipe.batch_size or len(train)))
    hyper: dict[str, Any] = {"l2": params["alpha"] * steps / len(train)}  # per row of a batch
    if params["solver"] == "adam":
        hyper["learning_rate"] = float(params["learning_rate_init"])
    if isinstance(module, PackedMLP):
        widths, activation = params["hidden_layer_sizes"], params["activation"]
        hyper |= {"widths": widths, "form": FORMS[activation]}
        start = _start(module.features, module.room, widths, activation, seed)
    return Variant(seed, hyper, train, test_rows=test if len(test) else None, params=start)


def configured(module: nn.Module, params: dict[str, Any]) -> nn.Module:
    """A user's module, with the fields that a candidate sets."""
    return module.clone(**{name: value for name, value in params.items() if name not in TRAINING})


@functools.lru_cache(maxsize=16)
def _start(
    features: int, room: tuple[int, ...], widths: tuple[int, ...], activation: str, seed: int
) -> dict[str, np.ndarray]:
    return PackedMLP(features, room).pack(draw([features, *widths, 1], activation, seed))


def _half_squared(predictions: Array, targets: Array) -> Array:
    return losses.squared(predictions, targets) / 2
