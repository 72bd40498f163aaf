"""Candidates that are not networks, as jobs for the runner."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import safetensors.numpy
from threadpoolctl import threadpool_limits

from covjax.analyses.search.families import Candidate
from covjax.analyses.search.folds import Fold
from covjax.execution import Job, Runner, Worker
from covjax.solvers import linear, svr
from covjax.solvers.linear import Weights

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
    return np.concatenate(_run(jobs, runner, label)).reshape(len(folds), len(candidates)).T


def convex_weights(
    pairs: Sequence[tuple[Candidate, Fold]], runner: Runner, label: str
) -> list[Weights]:
    """Each candidate's weights on the training rows of its fold."""
    jobs = [Job(_weights, fold, one, len(fold.train), on_host=True) for one, fold in pairs]
    found = (safetensors.numpy.load(packed.tobytes()) for packed in _run(jobs, runner, label))
    return [dict(sorted(weights.items())) for weights in found]


def _run(jobs: Sequence[Job], runner: Runner, label: str) -> list[np.ndarray]:
    from sklearn.exceptions import ConvergenceWarning  # not needed to predict

    # A fit that fails is reported among the results, and the runner has a thread on each core.
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        threadpool_limits(1),
    ):
        return [result for (result,) in runner.map(jobs, label)]


def _weights(_: Worker, fold: Fold, candidate: Candidate) -> list[np.ndarray]:
    """As bytes, because a job's arrays have no names."""
    weights = {name: np.asarray(w, order="C") for name, w in fit_convex(candidate, fold).items()}
    return [np.frombuffer(safetensors.numpy.save(weights), np.uint8)]


def _errors(worker: Worker, fold: Fold, chunk: tuple[Sequence[Candidate], str]) -> list[np.ndarray]:
    candidates, metric = chunk
    inputs, errors = fold.inputs[fold.test], np.empty(len(candidates))
    for i, candidate in enumerate(candidates):
        worker.report(i / len(candidates))
        weights = fit_convex(candidate, fold)
        errors[i] = fold.error(metric, predict_convex(candidate, weights, inputs))
    return [errors]
