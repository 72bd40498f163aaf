"""Training network candidates on many folds at once."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from covjax.analyses.search.families import Candidate
from covjax.analyses.search.folds import Fold
from covjax.analyses.search.packed import PackedMLP
from covjax.analyses.search.recipes import RECIPE, Translator, configured
from covjax.errors import InputError
from covjax.execution import Runner, fit_in_parts
from covjax.models import MLP
from covjax.scaling import Scaler
from covjax.training import Fit, Network, Status, Variant
from covjax.training.modules import adapt

# A candidate, and the position of the fold to fit it on.
Pair = tuple[Candidate, int]


class _Scaled(NamedTuple):
    """A fold's scalers, and where its standardised rows lie among those of all folds."""

    scalers: dict[str, np.ndarray]
    train: np.ndarray
    test: np.ndarray


class Trainer:
    """Trains networks on any of `folds`, which become one table so that they share programs."""

    def __init__(
        self, folds: Sequence[Fold], module: nn.Module | None, seed: int, runner: Runner
    ) -> None:
        self._folds, self._module, self._seed, self._runner = folds, module, seed, runner
        self._scaled, self._inputs, self._targets = _standardise(folds)

    def errors(self, pairs: Sequence[Pair], metric: str, label: str) -> np.ndarray:
        """Each pair's error on its fold's test rows; NaN if it diverged."""
        errors = np.full(len(pairs), np.nan)
        for positions, fits in self._train(pairs, label, keep_params=False):
            healthy = fits.status != Status.DIVERGED
            for i, scaled in zip(positions[healthy], fits.test_predictions[healthy], strict=True):
                fold, scalers = self._folds[pairs[i][1]], self._scaled[pairs[i][1]].scalers
                errors[i] = fold.error(metric, _restore(scalers, scaled[: len(fold.test)]))
        return errors

    def weights(self, pairs: Sequence[Pair], label: str) -> list[dict[str, Any] | None]:
        """What `predict_network` needs for each pair; None if it diverged."""
        found: list[dict[str, Any] | None] = [None] * len(pairs)
        for positions, fits in self._train(pairs, label, keep_params=True):
            for i, fit in zip(positions, fits, strict=True):
                candidate, fold = pairs[i]
                if fit.status != Status.DIVERGED:
                    found[i] = self._scaled[fold].scalers | {"network": _network(candidate, fit)}
        return found

    def _train(
        self, pairs: Sequence[Pair], label: str, keep_params: bool
    ) -> Iterator[tuple[np.ndarray, Fit]]:
        """Some pairs' positions and fits at a time."""
        most_rows = max(len(fold.train) for fold in self._folds)
        translator = Translator(self._module, self._inputs.shape[1], most_rows, self._seed)
        for model in "mlp", "module":
            own = np.flatnonzero([candidate.model == model for candidate, _ in pairs])
            if not own.size:
                continue
            variants = [self._variant(translator, *pairs[i]) for i in own.tolist()]
            targets = self._targets if model == "mlp" else self._targets_for(variants[0])
            for positions, fits in fit_in_parts(
                RECIPE,
                self._inputs,
                targets,
                variants,
                keep_params=keep_params,
                runner=self._runner,
                label=label,
            ):
                yield own[positions], fits

    def _variant(self, translator: Translator, candidate: Candidate, fold: int) -> Variant:
        _, train, test = self._scaled[fold]
        hyper, start = translator.hyper(candidate, len(train)), translator.start(candidate)
        return Variant(self._seed, hyper, train, None, test if len(test) else None, params=start)

    def _targets_for(self, variant: Variant) -> np.ndarray:
        """The targets as (rows,) or (rows, 1), whichever the user's module predicts."""
        model, key, example = adapt(variant.hyper["module"]), jax.random.key(0), self._inputs[:2]
        output = jax.eval_shape(
            lambda: model.apply(*model.init(key, example, {}), example, {}, key, False).outputs
        )
        if getattr(output, "shape", None) not in ((2,), (2, 1)):
            raise InputError("The module must map (rows, features) to (rows,) or (rows, 1).")
        return self._targets.reshape(-1, *output.shape[1:])


def predict_network(
    candidate: Candidate, weights: dict[str, Any], inputs: np.ndarray
) -> np.ndarray:
    network = weights["network"]
    if candidate.model == "module":  # after loading, it is the user's module as they wrote it
        network = network.replace(module=configured(network.module, candidate.params))
    scaled = (inputs - weights["center"]) / weights["scale"]
    return _restore(weights, np.asarray(_predict(network, scaled.astype(np.float32))))


_predict = jax.jit(Network.predict)


def _standardise(folds: Sequence[Fold]) -> tuple[list[_Scaled], np.ndarray, np.ndarray]:
    """Each fold's rows, scaled by its own training rows, one fold after another."""
    ends = np.cumsum([len(fold.train) + len(fold.test) for fold in folds])
    inputs = np.empty((ends[-1], folds[0].inputs.shape[1]), np.float32)
    targets, scaled = np.empty(ends[-1], np.float32), []
    for fold, end in zip(folds, ends, strict=True):
        rows = np.concatenate([fold.train, fold.test])
        places = np.arange(end - len(rows), end, dtype=np.int32)
        center, scale = Scaler.of(fold.inputs[fold.train])
        mean, spread = map(np.asarray, Scaler.of(fold.targets[fold.train]))
        inputs[places] = (fold.inputs[rows] - center) / scale
        targets[places] = (fold.targets[rows] - mean) / spread
        scalers = {"center": center, "scale": scale, "mean": mean, "spread": spread}
        scaled.append(_Scaled(scalers, *np.split(places, [len(fold.train)])))
    return scaled, inputs, targets


def _restore(scalers: dict[str, np.ndarray], scaled: np.ndarray) -> np.ndarray:
    return scalers["mean"] + scalers["spread"] * scaled.ravel().astype(float)


def _network(candidate: Candidate, fit: Fit) -> Network:
    """The fit without its history, and a packed perceptron as a plain `MLP`."""
    module, params = fit.module, fit.params
    if isinstance(module, PackedMLP):
        widths, activation = candidate.params["hidden_layer_sizes"], candidate.params["activation"]
        names = [*(f"hidden_{depth}" for depth in range(len(widths))), "output"]
        layers = zip(names, module.unpack(params), strict=True)
        params = {name: {"kernel": kernel, "bias": bias} for name, (kernel, bias) in layers}
        module = MLP(widths, "sigmoid" if activation == "logistic" else activation)
    return Network(module, {}, params, fit.collections, None, None, None)
