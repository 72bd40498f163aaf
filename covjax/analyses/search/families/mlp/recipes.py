"""Network candidates in the engine's terms, with `MLPRegressor`'s loss and stopping rules."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import optax
from jax import Array

from covjax import losses
from covjax.analyses.search.families.mlp.packed import FORMS, PackedMLP, draw
from covjax.analyses.search.families.mlp.rooms import Shape, rooms_for
from covjax.analyses.search.families.record import Params, choice, count, not_negative, positive
from covjax.training import Recipe, lbfgs

TRAINING = {
    "solver": choice("adam", "lbfgs"),
    "learning_rate": choice("constant", "adaptive", "invscaling")._replace(
        expected="constant, adaptive or invscaling (the rate itself is learning_rate_init)"
    ),
    "learning_rate_init": positive(1e-3),
    "alpha": not_negative(1e-4),
    # On the vaccination paper's folds, 160 gives three steps an epoch, as scikit-learn's 200 does.
    # It leaves fewer filler rows in the last batch.
    "batch_size": count(160, 10**7),
    "max_iter": count(200, 100_000),
    "tol": not_negative(1e-4),
}
# scikit-learn stops Adam once more than ten epochs have passed without a gain.
_PATIENCE = 11


def _half_squared(predictions: Array, targets: Array) -> Array:
    return losses.squared(predictions, targets) / 2


# A candidate's hyper-parameters replace all but its loss.
RECIPE = Recipe(PackedMLP(1, ()), _half_squared, optax.adam, epochs=1)


@dataclasses.dataclass
class Translator:
    """Gives each candidate's part of a variant, for folds with up to `most_rows` training rows.

    `fits` has each fit's settings. They are perceptrons, unless there is a user's `module`.
    """

    module: nn.Module | None
    features: int
    most_rows: int
    seed: int
    fits: Sequence[Params]

    def __post_init__(self) -> None:
        # What many variants have in common is one object, and so is held once.
        self._start = functools.cache(self._draw)
        self._hypers: dict[Any, dict[str, Any]] = {}
        work: dict[Any, Any] = collections.defaultdict(collections.Counter)
        for params in self.fits if self.module is None else ():
            steps = self.most_rows * params["max_iter"]
            work[_program(params)][params["hidden_layer_sizes"]] += steps
        self._rooms = {key: rooms_for(own, self.features, key[0]) for key, own in work.items()}

    def hyper(self, params: Params, rows: int) -> dict[str, Any]:
        """A candidate's settings on a fold with this many training rows."""
        key = *params.items(), rows
        if key not in self._hypers:
            hyper = self._model(params) | self._solver(params)
            steps = -(-rows // hyper["batch_size"])
            # scikit-learn divides the penalty by the rows of a batch.
            self._hypers[key] = hyper | {"l2": float(params["alpha"] * steps / rows)}
        return self._hypers[key]

    def start(self, params: Params) -> Any:
        """Every fold and the final refit start from the same weights, as with `random_state`."""
        if self.module is not None:
            return None
        return self._start(self._room(params), params["hidden_layer_sizes"], params["activation"])

    def _draw(self, room: Shape, widths: Shape, activation: str) -> Any:
        layers = draw([self.features, *widths, 1], activation, self.seed)
        return PackedMLP(self.features, room).pack(layers, activation)

    def _room(self, params: Params) -> Shape:
        return self._rooms[_program(params)][params["hidden_layer_sizes"]]

    def _model(self, params: Params) -> dict[str, Any]:
        if self.module is not None:
            return {"module": configured(self.module, params)}
        module = PackedMLP(self.features, self._room(params), is_multiplied_out(params))
        return {"module": module, "form": FORMS[params["activation"]]}

    def _solver(self, params: dict[str, Any]) -> dict[str, Any]:
        # A batch with room for every row serves folds of any size.
        # It is rounded up to a multiple of 16, so that it fills whole vector registers.
        everything = -(-self.most_rows // 16) * 16
        limit, tolerance = params["max_iter"], float(params["tol"])
        if params["solver"] == "adam":
            return {
                "epochs": limit,
                "batch_size": min(params["batch_size"], everything),
                "learning_rate": float(params["learning_rate_init"]),
                "patience": _PATIENCE,
                "min_gain": tolerance,
            }
        epochs = 2 * limit + 20  # an iteration takes 1.2 evaluations on average
        return {
            "optimizer": lbfgs,
            "epochs": epochs,
            "max_evaluations": epochs,
            "batch_size": everything,
            "max_iterations": limit,
            "tolerance": tolerance,
        }


def _program(params: Params) -> tuple[Any, ...]:
    """What a perceptron's program depends on, beside its widths."""
    return is_multiplied_out(params), *map(params.get, ("solver", "batch_size", "max_iter", "tol"))


def is_multiplied_out(params: Params) -> bool:
    """A linear network has a cheaper program, which L-BFGS's few steps would not repay."""
    return params["activation"] == "identity" and params["solver"] == "adam"


def configured(module: Any, params: dict[str, Any]) -> nn.Module:
    """A user's module, with the fields that a candidate sets."""
    return module.clone(**{name: value for name, value in params.items() if name not in TRAINING})
