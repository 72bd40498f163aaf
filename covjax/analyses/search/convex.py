"""Candidates that are not networks, as jobs for the runner."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from covjax.analyses.search.families import Candidate
from covjax.analyses.search.folds import Fold
from covjax.execution import Job, Runner, Worker
from covjax.solvers import linear, svr
from covjax.solvers.linear import Weights
from covjax.threads import in_threads

_SOLVERS: dict[str, Callable[..., Weights]] = {
    "linear": linear.fit_linear,
    "lasso": linear.fit_linear,
    "logistic": linear.fit_logistic,
    "svr": svr.fit_svr,
}
# Candidates times training rows in a job: a fraction of a second, unless SVR struggles.
_JOB_SIZE = 30_000


def fit_convex(candidate: Candidate, fold: Fold) -> Weights:
    data = fold.inputs[fold.train], fold.targets[fold.train]
    return _SOLVERS[candidate.model](*data, **candidate.params)


def predict_convex(candidate: Candidate, weights: Weights, inputs: np.ndarray) -> np.ndarray:
    if candidate.model == "svr":
        return svr.predict_svr(weights, inputs, **candidate.params)
    if candidate.model == "logistic":
        return linear.predict_logistic(weights, inputs)
    return linear.predict_linear(weights, inputs)


def convex_errors(
    candidates: Sequence[Candidate], folds: Sequence[Fold], metric: str, runner: Runner, label: str
) -> np.ndarray:
    """The test error of each candidate on each fold; NaN where it diverged."""
    jobs = []
    for fold in folds:
        size = max(1, _JOB_SIZE // len(fold.train))
        parts = [candidates[first : first + size] for first in range(0, len(candidates), size)]
        jobs += [
            Job(_errors, fold, (p, metric), len(p) * len(fold.train), on_host=True) for p in parts
        ]
    with _quiet_and_single_threaded():
        errors = [found for (found,) in runner.map(jobs, label)]
    return np.concatenate(errors).reshape(len(folds), len(candidates)).T


def convex_weights(pairs: Sequence[tuple[Candidate, Fold]]) -> list[Weights | None]:
    """Each candidate's weights on the training rows of its fold; None if it diverged."""
    with _quiet_and_single_threaded():
        found = in_threads(lambda pair: fit_convex(*pair), pairs)
    return [weights if np.isfinite(weights["intercept"]) else None for weights in found]


@contextlib.contextmanager
def _quiet_and_single_threaded() -> Iterator[None]:
    """A fit that fails is reported among the results, and each core has a thread already."""
    from sklearn.exceptions import ConvergenceWarning  # not needed to predict

    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        threadpool_limits(1),
    ):
        yield


def _errors(worker: Worker, fold: Fold, chunk: tuple[Sequence[Candidate], str]) -> list[np.ndarray]:
    candidates, metric = chunk
    inputs, errors = fold.inputs[fold.test], np.empty(len(candidates))
    for i, candidate in enumerate(candidates):
        worker.report(i / len(candidates))
        weights = fit_convex(candidate, fold)
        errors[i] = fold.error(metric, predict_convex(candidate, weights, inputs))
    return [errors]
