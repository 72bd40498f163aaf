"""Small networks for tables, which differ in traced settings and so train side by side."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from scipy.special import softmax

from covjax.analyses.search.families.basis import Basis, has_log_link, highest_logarithm
from covjax.analyses.search.families.record import (
    Family,
    Params,
    Setting,
    Setup,
    Weights,
    count,
    is_number,
    not_negative,
    positive,
    switch,
)
from covjax.analyses.search.folds import Fold, Task
from covjax.analyses.search.outcomes import Outcome
from covjax.execution import fit_many
from covjax.models.tabular import TableNetwork
from covjax.scaling import Scaler
from covjax.training import Fit, Network, Recipe, Status, Variant

# These three constants are judgements.
#
# A refitted candidate is the mean of this many networks.
_SEEDS = 3
# The share of the steps over which the rate rises.
_WARM_UP = 0.05
# This many rows are predicted at a time.
_BLOCK = 512


def _optimizer(learning_rate: Array, steps: Array) -> optax.GradientTransformation:
    """Adam, whose rate rises briefly and then falls to zero. So no fit needs early stopping."""

    def rate(step: Any) -> Array:
        done = (step + 1) / steps
        return learning_rate * jnp.minimum(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))

    return optax.adam(rate, b2=0.95)


def _label_loss(outputs: Array, targets: Array) -> Array:
    return optax.softmax_cross_entropy_with_integer_labels(outputs, targets[:, 0].astype(int))


def _mean_loss(outputs: Array, targets: Array, variation: Array) -> Array:
    """Half the squared error of standardised targets, or with a logarithmic link Poisson's loss.

    `variation` is the targets' standard deviation over their mean, or 0 for no such link.
    """
    slope = jnp.clip(variation, 1e-3, 1)
    logarithms = slope * outputs
    poisson = (jnp.exp(logarithms) - (1 + variation * targets) * logarithms) / slope**2
    return jnp.where(variation > 0, poisson, (outputs - targets) ** 2 / 2)


def _median_loss(outputs: Array, targets: Array) -> Array:
    return jnp.abs(outputs - targets)


class _StackedFold(NamedTuple):
    """A fold's figures, and where its rows lie among those of all folds."""

    figures: Weights
    targets: np.ndarray
    train: np.ndarray
    test: np.ndarray


class NetworkTrainer:
    """All folds and refits are one table and take as many steps, so one program trains them all."""

    def __init__(self, tasks: Sequence[Task], setup: Setup) -> None:
        tested = [fold for task in tasks for fold in task.folds]
        refits = [fold._replace(test=fold.test[:0]) for task in tasks for fold in task.refits]
        self._setup, self._tested = setup, len(tested)
        self._folds, self._inputs, self._targets = _stack([*tested, *refits], setup)
        self._rows = max(len(fold.train) for fold in tested)

    def test(self, settings: Sequence[Params]) -> Iterator[tuple[int, int, np.ndarray]]:
        wanted = [(params, fold, 0) for params in settings for fold in range(self._tested)]
        for i, weights in enumerate(self._train(wanted, 1, "Cross-validating networks")):
            place, fold = divmod(i, self._tested)
            if weights is not None:
                yield place, fold, _predict_prepared(weights, self._inputs[self._folds[fold].test])

    def refit(self, pairs: Sequence[tuple[Params, int]]) -> list[Weights | None]:
        wanted = [(one, self._tested + k, seed) for one, k in pairs for seed in range(_SEEDS)]
        return self._train(wanted, _SEEDS, "Refitting networks")

    def _train(
        self, wanted: Sequence[tuple[Params, int, int]], seeds: int, label: str
    ) -> list[Weights | None]:
        """The weights of each run of `seeds` networks; None if all of them diverged."""
        setup, ranked = self._setup, len(self._folds[0].figures["measured"])
        module = TableNetwork(ranked, outputs=len(setup.outcome.labels) or 1)
        recipe = Recipe(module, self._loss, _optimizer, epochs=1)
        variants = [self._variant(*one) for one in wanted]
        fits = fit_many(
            recipe,
            self._inputs,
            self._targets,
            variants,
            runner=setup.runner,
            label=label,
            cpu_lanes=1,
        )
        found: list[Weights | None] = []
        for first in range(0, len(wanted), seeds):
            params, fold, _ = wanted[first]
            own = [fits[i] for i in range(first, first + seeds)]
            networks = [_network(fit) for fit in own if fit.status != Status.DIVERGED]
            weights = self._figures(params, fold) | {"networks": networks}
            found.append(weights if networks else None)
        return found

    @property
    def _loss(self) -> Callable[..., Array]:
        if self._setup.outcome.has_labels:
            return _label_loss
        return _median_loss if self._setup.metric in ("mae", "mape") else _mean_loss

    def _figures(self, params: Params, fold: int) -> Weights:
        figures, targets, _, _ = self._folds[fold]
        if self._loss is _mean_loss and has_log_link(params, targets, self._setup):
            return figures | {"highest": highest_logarithm(targets)}
        return figures

    def _variant(self, params: Params, fold: int, seed: int) -> Variant:
        figures, (_, targets, train, _) = self._figures(params, fold), self._folds[fold]
        steps, batch_size = _schedule(self._rows)
        hyper = {name: params[name] for name in ("learning_rate", "curves", "dropout", "width")}
        hyper |= {"l2": params["alpha"] / len(train), "steps": steps, "batch_size": batch_size}
        if self._loss is _mean_loss:
            hyper["variation"] = _variation(figures)
        rng, draws = np.random.default_rng([self._setup.seed % 2**32, seed]), steps * batch_size
        if self._setup.metric == "mape":  # drawing small targets more often turns MAE into MAPE
            rows = rng.choice(train, draws, p=1 / np.abs(targets) / np.sum(1 / np.abs(targets)))
        else:
            rows = np.resize(rng.permutation(train), draws)
        return Variant((self._setup.seed, str(params), fold, seed), hyper, rows)


def _schedule(rows: int) -> tuple[int, int]:
    """How many steps a network takes on folds of so many rows, and with how many in each.

    That is some 15 to 100 passes over the rows, and a judgement between time and error.
    """
    if rows < 1000:
        return 500, 32
    if rows < 8000:
        return 1000, 64
    return 2500, 128


def _stack(
    folds: Sequence[Fold], setup: Setup
) -> tuple[list[_StackedFold], np.ndarray, np.ndarray]:
    """Each fold's rows as its networks see them, one fold after another."""
    prepared, inputs, targets, first = [], [], [], 0
    for fold in folds:
        rows, own = np.concatenate([fold.train, fold.test]), fold.targets[fold.train]
        basis = Basis.of(fold.inputs[fold.train], setup)
        mean, spread = (0.0, 1.0) if setup.outcome.has_labels else Scaler.of(own)
        inputs.append(_prepare(basis, fold.inputs[rows]))
        targets.append(((fold.targets[rows] - mean) / spread).astype(np.float32))
        figures = basis._asdict() | {"mean": np.asarray(mean), "spread": np.asarray(spread)}
        places = first + np.arange(len(rows), dtype=np.int32)
        prepared.append(_StackedFold(figures, own, *np.split(places, [len(own)])))
        first += len(rows)
    # The rows are filled up to a power of two, so that tables of about one size share a program.
    filler = (1 << (first - 1).bit_length()) - first
    inputs.append(np.zeros((filler, inputs[0].shape[1]), np.float32))
    targets.append(np.zeros(filler, np.float32))
    return prepared, np.concatenate(inputs), np.concatenate(targets)[:, None]


def _prepare(basis: Basis, inputs: np.ndarray) -> np.ndarray:
    return np.hstack([basis.ranks(inputs), basis.softened(inputs)], dtype=np.float32)


def _variation(figures: Weights) -> float:
    return float(figures["spread"] / figures["mean"]) if "highest" in figures else 0.0


def _network(fit: Fit) -> Network:
    """The fit without its history."""
    return Network(fit.module, fit.hyper, fit.params, fit.collections, None, None, None)


def _predict(_: Params, weights: Weights, inputs: np.ndarray) -> np.ndarray:
    return _predict_prepared(weights, _prepare(Basis.within(weights), inputs))


def _predict_prepared(weights: Weights, inputs: np.ndarray) -> np.ndarray:
    outputs = np.stack([_in_blocks(one, inputs) for one in weights["networks"]], dtype=float)
    if outputs.shape[-1] > 1:
        return softmax(outputs, axis=-1).mean(0)
    if "highest" in weights:
        logarithms = np.clip(_variation(weights), 1e-3, 1) * outputs[..., 0]
        return weights["mean"] * np.exp(np.minimum(logarithms, weights["highest"])).mean(0)
    return weights["mean"] + weights["spread"] * outputs[..., 0].mean(0)


def _in_blocks(network: Network, inputs: np.ndarray) -> np.ndarray:
    """Blocks of one size need one compiled program, and give a row the same result in any table."""
    total = len(inputs)
    blocks = (inputs[np.arange(row, row + _BLOCK) % total] for row in range(0, total, _BLOCK))
    return np.concatenate([_apply(network, block) for block in blocks])[:total]


_apply = jax.jit(Network.predict)


def _pool(outcome: Outcome, rows: int) -> list[Params]:
    """The six of 32 sampled settings that blended best on `benchmarks.tables`."""
    names = "alpha", "learning_rate", "curves", "dropout", "log_link"
    may_log = outcome.is_never_negative
    settings = [
        (0.5, 0.02, 1.0, 0.1, may_log),
        (0.7, 0.02, 3.0, 0.0, False),
        (1.0, 0.02, 0.0, 0.0, False),
        (1.5, 0.015, 1.0, 0.0, may_log),
        (6.0, 0.015, 1.0, 0.0, False),
        (6.0, 0.01, 0.0, 0.0, may_log),
    ]
    return [dict(zip(names, values, strict=True)) for values in settings]


NETWORK = Family(
    name="network",
    rank=70,
    settings={
        "learning_rate": positive(0.01),
        "alpha": not_negative(1.0),
        "curves": not_negative(1.0),
        "dropout": Setting(0.0, lambda v: is_number(v) and 0 <= v < 1, "a share from 0, below 1"),
        "width": count(64, 2000),
        "log_link": switch(False),
    },
    trainer=NetworkTrainer,
    predict=_predict,
    program=lambda params: {"width": params["width"]},
    pool=_pool,
    takes_classes=True,
    most_rows=100_000,
)
