"""Gradient-boosted trees, grown by LightGBM."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from covjax.analyses.search.families import host
from covjax.analyses.search.families.basis import has_log_link
from covjax.analyses.search.families.record import (
    Family,
    Params,
    Setting,
    Setup,
    Weights,
    count,
    is_count,
    not_negative,
    share,
    switch,
)
from covjax.analyses.search.folds import Fold, Task
from covjax.analyses.search.outcomes import Outcome
from covjax.errors import InputError
from covjax.execution import Job, Worker
from covjax.options import option
from covjax.scaling import Scaler

# These five constants are judgements.
#
# The folds grow this many trees between two looks at their error.
_ROUNDS_PER_LOOK = 10
# They stop once this many looks in a row have each gained less than this share of the error.
_PATIENCE, _LEAST_GAIN = 4, 2e-4
# A refit has more rows than a fold, so its boosting grows with the root of their ratio.
# It gets up to this many times the trees, and then up to this many times the learning rate.
_MORE_TREES, _HIGHER_RATE = 1.3, 2.5
# On tables of this size, most of a tree's time goes into scanning bins. A quarter of them left
# the development tables' errors within 1%, and saved 30% of the time on 5,000 rows × 30 columns.
_COARSE_ROWS = range(2000, 10_000)
_METRICS = {"mae": "l1", "mape": "l1", "rmse": "l2", "poisson": "poisson"}


def _lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise InputError(
            f"LightGBM cannot start ({error}). It needs OpenMP: run `brew install libomp` on "
            f"macOS, or install libgomp on Linux. {option('models', ['ridge', 'network'])} goes "
            "without it."
        ) from error
    return lightgbm


class _Growing(NamedTuple):
    """LightGBM's model of one fold, and the scaler of its targets, which it keeps in float32."""

    booster: Any
    scaler: Scaler

    def weights(self) -> Weights:
        trees = zlib.compress(self.booster.model_to_string().encode(), 1)
        return {"trees": np.frombuffer(trees, np.uint8), **self.scaler._asdict()}


def _start(params: Params, fold: Fold, setup: Setup) -> _Growing:
    lightgbm, targets = _lightgbm(), fold.targets[fold.train]
    objective, scaler = _objective(params, targets, setup)
    settings = {name: params[name] for name in params if name not in ("log_link", "n_estimators")}
    settings |= objective | {
        "subsample_freq": 1,
        "seed": setup.seed % 2**31,
        "num_threads": 1,
        "force_col_wise": True,
        "verbosity": -1,
        "metric": "None",
        # LightGBM's defaults ignore a category of under a hundred rows.
        "min_data_per_group": 10,
        "max_cat_to_onehot": 8,
    }
    levels = np.zeros(0) if setup.layout is None else setup.layout.levels
    is_whole = len(fold.train) == len(fold.targets)
    data = lightgbm.Dataset(
        fold.inputs if is_whole else fold.inputs[fold.train],
        scaler.apply(fold.targets if is_whole else targets),
        weight=_weights(targets) if setup.metric == "mape" else None,
        categorical_feature=np.flatnonzero(levels > 2).tolist(),
        params=settings,
    )
    return _Growing(lightgbm.Booster(settings, data), scaler)


def _weights(targets: np.ndarray) -> np.ndarray:
    """The weights of the rows under which the absolute error is in proportion to MAPE."""
    weights = 1 / np.abs(targets)
    return weights / weights.mean()


def _objective(params: Params, targets: np.ndarray, setup: Setup) -> tuple[Params, Scaler]:
    as_they_are = Scaler(np.zeros(()), np.ones(()))
    if (labels := len(setup.outcome.labels)) == 2:
        return {"objective": "binary"}, as_they_are
    if labels:
        return {"objective": "multiclass", "num_class": labels}, as_they_are
    mean, spread = map(np.asarray, Scaler.of(targets))
    if setup.metric in ("mae", "mape"):
        return {"objective": "l1"}, Scaler(mean, spread)
    if has_log_link(params, targets, setup):
        return {"objective": "poisson"}, Scaler(np.zeros(()), mean)
    return {"objective": "l2"}, Scaler(mean, spread)


def _test(worker: Worker, folds: Sequence[Fold], chunk: tuple[Params, Setup]) -> list[np.ndarray]:
    """The number of trees, and each fold's predictions with that many.

    All folds stop together. If each stopped at its own lowest error, that would flatter them.
    """
    params, setup = chunk
    growing = [_start(params, fold, setup) for fold in folds]
    new = [fold.inputs[fold.test] for fold in folds]
    sums: list[Any] = [0.0] * len(folds)
    lowest, waited = np.inf, 0
    # If no look gives a finite error, these NaN mark the candidate as diverged.
    best = [np.array(1), *(np.full(len(x), np.nan) for x in new)]
    for grown in range(0, params["n_estimators"], _ROUNDS_PER_LOOK):
        worker.report(grown / params["n_estimators"])
        rounds, predictions = min(_ROUNDS_PER_LOOK, params["n_estimators"] - grown), []
        for i, (booster, scaler) in enumerate(growing):
            sums[i] = sums[i] + _grow(booster, rounds, new[i])
            predictions.append(_in_units(sums[i], booster.params["objective"], scaler))
        pairs = zip(folds, map(setup.outcome.bounded, predictions), strict=True)
        error = sum(fold.error(setup.metric, predicted) for fold, predicted in pairs)
        waited = 0 if error < lowest * (1 - _LEAST_GAIN) else waited + 1
        if error < lowest:
            lowest, best = error, [np.array(grown + rounds), *predictions]
        if waited >= _PATIENCE:
            break
    return best


def _grow(booster: Any, rounds: int, inputs: np.ndarray) -> np.ndarray | float:
    """Add trees, and give what they add to the raw scores of these inputs."""
    first = booster.current_iteration()
    for _ in range(rounds):
        booster.update()
    if booster.current_iteration() == first:  # no split gained anything
        return 0.0
    return booster.predict(inputs, start_iteration=first, raw_score=True, num_threads=1)


def _in_units(sums: np.ndarray, objective: str, scaler: Scaler) -> np.ndarray:
    from scipy.special import expit, softmax

    if objective == "multiclass":
        return softmax(sums, axis=1)
    inverses = {"binary": expit, "poisson": np.exp}
    return scaler.undo(inverses.get(objective, np.asarray)(sums))


def _refit(worker: Worker, fold: Fold, chunk: tuple[Params, Setup]) -> list[np.ndarray]:
    params, setup = chunk
    growing = _start(params, fold, setup)
    for grown in range(params["n_estimators"]):
        worker.report(grown / params["n_estimators"])
        growing.booster.update()
    return host.packed(growing.weights())


class BoostingTrainer:
    """Finds each candidate's number of trees on the folds, and keeps it for the refits."""

    def __init__(self, tasks: Sequence[Task], setup: Setup) -> None:
        self._tasks, self._runner, self._setup = tasks, setup.runner, host.without_runner(setup)
        self._trees: dict[Any, int] = {}
        _lightgbm()  # `threadpool_limits` reaches only the libraries that are already loaded

    def test(self, settings: Sequence[Params]) -> Iterator[tuple[int, int, np.ndarray]]:
        jobs = [
            Job(_test, task.folds, (params, self._setup), _cost(params), on_host=True)
            for task in self._tasks
            for params in settings
        ]
        firsts = np.cumsum([0, *(len(task.folds) for task in self._tasks)])
        for index, (trees, *found) in host.run(self._runner, jobs, "Cross-validating boosting"):
            task, place = divmod(index, len(settings))
            self._trees[task, *settings[place].items()] = int(trees)
            yield from ((place, firsts[task] + k, one) for k, one in enumerate(found))

    def refit(self, pairs: Sequence[tuple[Params, int]]) -> list[Weights | None]:
        refits = [(i, fold) for i, task in enumerate(self._tasks) for fold in task.refits]
        jobs = []
        for params, number in pairs:
            task, fold = refits[number]
            grown = self._for_more_rows(params, task, len(fold.train))
            cost = _cost(grown) * grown["n_estimators"]
            jobs.append(Job(_refit, fold, (grown, self._setup), cost, on_host=True))
        found = dict(host.run(self._runner, jobs, "Refitting boosting"))
        return [host.unpacked(found[index]) for index in range(len(jobs))]

    def _for_more_rows(self, params: Params, task: int, rows: int) -> Params:
        tested = np.mean([len(fold.train) for fold in self._tasks[task].folds])
        growth = np.sqrt(rows / tested)
        trees = round(self._trees[task, *params.items()] * min(growth, _MORE_TREES))
        rate = params["learning_rate"] * np.clip(growth / _MORE_TREES, 1, _HIGHER_RATE)
        trees = int(np.clip(trees, 1, params["n_estimators"]))
        return params | {"n_estimators": trees, "learning_rate": float(rate)}


def _cost(params: Params) -> float:
    return np.log2(params["num_leaves"]) * params["colsample_bytree"]


def _predict(_: Params, weights: Weights, inputs: np.ndarray) -> np.ndarray:
    booster = _lightgbm().Booster(model_str=zlib.decompress(weights["trees"].tobytes()).decode())
    return booster.predict(inputs, num_threads=1) * weights["scale"] + weights["center"]


def _pool(outcome: Outcome, rows: int) -> list[Params]:
    """Plain boosting, and the five of 25 settings that blended best on `benchmarks.tables`."""
    # A small table needs small leaves, or its trees could hardly split.
    leaf = int(np.clip(np.sqrt(rows) / 9, 2, 5))
    names = "num_leaves", "min_child_samples", "subsample", "colsample_bytree", "extra_trees"
    shapes = [
        (4, 2 * leaf, 0.6, 1.0, True),
        (31, leaf, 0.8, 0.5, False),
        (8, 2 * leaf, 0.7, 0.6, False),
        (31, leaf, 0.8, 0.4, True),
        (31, leaf, 1.0, 0.8, True),
    ]
    pool: list[Params] = [{}]
    for place, shape in enumerate(shapes):
        params: Params = dict(zip(names, shape, strict=True))
        params |= {"learning_rate": 0.1 if shape[0] == 4 else 0.06, "reg_lambda": 1.0}
        if rows in _COARSE_ROWS:
            params["max_bin"] = 63
        is_logarithmic = outcome.is_never_negative and place % 2 == 1
        pool.append(params | ({"log_link": True} if is_logarithmic else {}))
    return pool


BOOSTING = Family(
    name="boosting",
    rank=60,
    # The names and defaults of LightGBM's scikit-learn estimators. The folds choose how many of
    # the `n_estimators` trees are grown.
    settings={
        "learning_rate": share(0.1),
        "n_estimators": count(1000, 100_000),
        "num_leaves": Setting(
            31, lambda value: is_count(value, 4096) and value > 1, "a whole number from 2 to 4,096"
        ),
        "min_child_samples": count(20, 10**7),
        "subsample": share(1.0),
        "colsample_bytree": share(1.0),
        "reg_lambda": not_negative(0.0),
        "max_bin": Setting(
            255, lambda value: is_count(value, 255) and value > 1, "a whole number from 2 to 255"
        ),
        "extra_trees": switch(False),
        "log_link": switch(False),
    },
    trainer=BoostingTrainer,
    predict=_predict,
    complexity=lambda params: (params["num_leaves"],),
    pool=_pool,
    takes_classes=True,
    takes_codes=True,
)
