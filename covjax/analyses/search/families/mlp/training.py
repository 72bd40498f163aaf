"""Training network candidates on many folds at once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from covjax.analyses.search.families.mlp.packed import PackedMLP
from covjax.analyses.search.families.mlp.recipes import RECIPE, Translator, configured
from covjax.analyses.search.families.record import Params, Setup, Weights
from covjax.analyses.search.folds import Fold, Task
from covjax.errors import InputError
from covjax.execution import fit_in_parts
from covjax.models import MLP
from covjax.scaling import Scaler
from covjax.training import Fit, Network, Status, Variant
from covjax.training.modules import adapt

# A candidate's settings, and the position of the fold to fit it on.
Pair = tuple[Params, int]


class _Scaled(NamedTuple):
    """A fold's scalers, and where its standardised rows lie among those of all folds."""

    scalers: dict[str, np.ndarray]
    train: np.ndarray
    test: np.ndarray


class PerceptronTrainer:
    """Trains perceptrons, or else the user's module that the setup holds."""

    def __init__(self, tasks: Sequence[Task], setup: Setup) -> None:
        self._tasks, self._setup = tasks, setup

    def test(self, settings: Sequence[Params]) -> Iterator[tuple[int, int, np.ndarray]]:
        folds = [fold for task in self._tasks for fold in task.folds]
        pairs = [(params, fold) for params in settings for fold in range(len(folds))]
        stacked = _StackedFolds(folds, self._setup)
        for positions, fits in stacked.train(pairs, "Cross-validating mlp", keep_params=False):
            healthy = fits.status != Status.DIVERGED
            for i, scaled in zip(positions[healthy], fits.test_predictions[healthy], strict=True):
                place, fold = divmod(int(i), len(folds))
                scalers, _, test = stacked.scaled[fold]
                yield place, fold, _restore(scalers, scaled[: len(test)])

    def refit(self, pairs: Sequence[Pair]) -> list[Weights | None]:
        folds = [one._replace(test=one.test[:0]) for task in self._tasks for one in task.refits]
        stacked = _StackedFolds(folds, self._setup)
        found: list[Weights | None] = [None] * len(pairs)
        for positions, fits in stacked.train(pairs, "Refitting mlp", keep_params=True):
            for i, fit in zip(positions, fits, strict=True):
                params, fold = pairs[i]
                if fit.status != Status.DIVERGED:
                    found[i] = stacked.scaled[fold].scalers | {"network": _network(params, fit)}
        return found


class _StackedFolds:
    """Folds as one table, so that their networks share programs."""

    def __init__(self, folds: Sequence[Fold], setup: Setup) -> None:
        self._setup = setup
        self.scaled, self._inputs, self._targets = _standardise(folds)
        self._most_rows = max(len(fold.train) for fold in folds)

    def train(
        self, pairs: Sequence[Pair], label: str, keep_params: bool
    ) -> Iterator[tuple[np.ndarray, Fit]]:
        """Some pairs' positions and fits at a time."""
        module, features, fits = self._setup.module, self._inputs.shape[1], [p for p, _ in pairs]
        translator = Translator(module, features, self._most_rows, self._setup.seed, fits)
        variants = [self._variant(translator, *pair) for pair in pairs]
        return fit_in_parts(
            RECIPE,
            self._inputs,
            self._targets if module is None else self._targets_for(variants[0]),
            variants,
            keep_params=keep_params,
            runner=self._setup.runner,
            label=label,
        )

    def _variant(self, translator: Translator, params: Params, fold: int) -> Variant:
        _, train, test = self.scaled[fold]
        hyper, start = translator.hyper(params, len(train)), translator.start(params)
        tested = test if len(test) else None
        return Variant(self._setup.seed, hyper, train, None, tested, params=start)

    def _targets_for(self, variant: Variant) -> np.ndarray:
        """The targets as (rows,) or (rows, 1), whichever the user's module predicts."""
        model, key, example = adapt(variant.hyper["module"]), jax.random.key(0), self._inputs[:2]
        output = jax.eval_shape(
            lambda: model.apply(*model.init(key, example, {}), example, {}, key, False).outputs
        )
        if getattr(output, "shape", None) not in ((2,), (2, 1)):
            raise InputError("The module must map (rows, features) to (rows,) or (rows, 1).")
        return self._targets.reshape(-1, *output.shape[1:])


def predict_network(fields: Params, weights: Weights, inputs: np.ndarray) -> np.ndarray:
    """After loading, a user's module is as they wrote it, and so needs its `fields` again."""
    network = weights["network"]
    if fields:
        network = network.replace(module=configured(network.module, fields))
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


def _network(settings: Params, fit: Fit) -> Network:
    """The fit without its history, and a packed perceptron as a plain `MLP`."""
    module, params = fit.module, fit.params
    if isinstance(module, PackedMLP):
        widths, activation = settings["hidden_layer_sizes"], settings["activation"]
        names = [*(f"hidden_{depth}" for depth in range(len(widths))), "output"]
        layers = zip(names, module.unpack(params, widths), strict=True)
        params = {name: {"kernel": kernel, "bias": bias} for name, (kernel, bias) in layers}
        module = MLP(widths, "sigmoid" if activation == "logistic" else activation)
    return Network(module, {}, params, fit.collections, None, None, None)
