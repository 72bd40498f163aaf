"""Network candidates in the engine's terms, with `MLPRegressor`'s loss and stopping rules."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import optax
from jax import Array

from covjax import losses
from covjax.analyses.search.families import TRAINING, Candidate
from covjax.analyses.search.packed import FORMS, PackedMLP, draw
from covjax.training import Recipe, lbfgs

# scikit-learn stops Adam once more than ten epochs have passed without a gain.
_PATIENCE = 11


def _half_squared(predictions: Array, targets: Array) -> Array:
    return losses.squared(predictions, targets) / 2


# A candidate's hyper-parameters replace all but its loss.
RECIPE = Recipe(PackedMLP(1, ()), _half_squared, optax.adam, epochs=1)


@dataclasses.dataclass
class Translator:
    """Gives each candidate's part of a variant, for folds with up to `most_rows` training rows."""

    module: nn.Module | None
    features: int
    most_rows: int
    seed: int

    def __post_init__(self) -> None:
        # What many variants have in common is one object, and so is held once.
        self._start = functools.cache(self._draw)
        self._hypers: dict[Any, dict[str, Any]] = {}

    def hyper(self, candidate: Candidate, rows: int) -> dict[str, Any]:
        """The candidate's settings on a fold with this many training rows."""
        key = candidate.key(), rows
        if key not in self._hypers:
            hyper = self._model(candidate) | self._solver(candidate.params)
            steps = -(-rows // hyper["batch_size"])
            # scikit-learn divides the penalty by the rows of a batch.
            self._hypers[key] = hyper | {"l2": float(candidate.params["alpha"] * steps / rows)}
        return self._hypers[key]

    def start(self, candidate: Candidate) -> Any:
        """Every fold and the final refit start from the same weights, as with `random_state`."""
        if candidate.model != "mlp":
            return None
        return self._start(candidate.params["hidden_layer_sizes"], candidate.params["activation"])

    def _draw(self, widths: tuple[int, ...], activation: str) -> Any:
        layers = draw([self.features, *widths, 1], activation, self.seed)
        return PackedMLP(self.features, widths).pack(layers)

    def _model(self, candidate: Candidate) -> dict[str, Any]:
        params = candidate.params
        if candidate.model != "mlp":
            return {"module": configured(self.module, params)}
        linear = "activation" in candidate.compiled().params
        module = PackedMLP(self.features, params["hidden_layer_sizes"], linear)
        return {"module": module, "form": FORMS[params["activation"]]}

    def _solver(self, params: dict[str, Any]) -> dict[str, Any]:
        # Whole vector registers. A batch with room for every row serves folds of any size.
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


def configured(module: Any, params: dict[str, Any]) -> nn.Module:
    """A user's module, with the fields that a candidate sets."""
    return module.clone(**{name: value for name, value in params.items() if name not in TRAINING})
