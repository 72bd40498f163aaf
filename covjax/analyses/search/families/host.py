"""Fits that NumPy or another library does on the host, as jobs for the runner."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy
from threadpoolctl import threadpool_limits

from covjax.analyses.search.families.record import Params, Setup, Weights
from covjax.analyses.search.folds import Fold, Task
from covjax.execution import Job, Runner, Worker

# Takes the settings, the training inputs and targets, and the setup. Gives arrays by name.
Fit = Callable[[Params, np.ndarray, np.ndarray, Setup], Weights]
Predict = Callable[[Params, Weights, np.ndarray], np.ndarray]

# A job takes as many candidates as keep candidates × training rows near this. A judgement.
# That is a fraction of a second of work, unless SVR is slow to converge.
_JOB_SIZE = 30_000


@dataclass(frozen=True)
class HostTrainer:
    """The trainer of a family that is just a `fit` and a `predict`."""

    name: str
    fit: Fit
    predict: Predict
    tasks: Sequence[Task]
    setup: Setup

    def test(self, settings: Sequence[Params]) -> Iterator[tuple[int, int, np.ndarray]]:
        jobs, owners = [], []
        for number, fold in enumerate(fold for task in self.tasks for fold in task.folds):
            size = max(1, _JOB_SIZE // len(fold.train))
            for first in range(0, len(settings), size):
                part = settings[first : first + size]
                chunk = self.fit, self.predict, part, without_runner(self.setup)
                jobs.append(Job(_test, fold, chunk, len(part) * len(fold.train), on_host=True))
                owners.append((first, number))
        for index, found in run(self.setup.runner, jobs, f"Cross-validating {self.name}"):
            first, number = owners[index]
            yield from ((first + i, number, predicted) for i, predicted in enumerate(found))

    def refit(self, pairs: Sequence[tuple[Params, int]]) -> list[Weights | None]:
        folds, setup = [f for task in self.tasks for f in task.refits], without_runner(self.setup)
        jobs = [Job(_refit, folds[k], (self.fit, one, setup), on_host=True) for one, k in pairs]
        found = dict(run(self.setup.runner, jobs, f"Refitting {self.name}"))
        weights = [unpacked(found[index]) for index in range(len(jobs))]
        return [one if np.isfinite(one["intercept"]).all() else None for one in weights]


def without_runner(setup: Setup) -> Any:
    """The setup as a job can take it to another machine."""
    return setup._replace(runner=Runner(), module=None)


def run(runner: Runner, jobs: Sequence[Job], label: str) -> Iterator[tuple[int, list[np.ndarray]]]:
    """Each job's place and result. Every core has a job, so libraries keep to one thread."""
    from sklearn.exceptions import ConvergenceWarning  # not needed to predict

    with contextlib.ExitStack() as stack:
        # A fit that fails is reported among the results.
        stack.enter_context(warnings.catch_warnings(action="ignore", category=ConvergenceWarning))
        stack.enter_context(threadpool_limits(1))
        yield from runner.stream(jobs, label)


def packed(weights: Weights) -> list[np.ndarray]:
    """Named arrays as the result of a job, which has no names."""
    arrays = {name: np.asarray(array, order="C") for name, array in weights.items()}
    return [np.frombuffer(safetensors.numpy.save(arrays), np.uint8)]


def unpacked(result: list[np.ndarray]) -> Weights:
    return dict(sorted(safetensors.numpy.load(result[0].tobytes()).items()))


def _test(
    worker: Worker, fold: Fold, chunk: tuple[Fit, Predict, Sequence[Params], Setup]
) -> list[np.ndarray]:
    fit, predict, settings, setup = chunk
    inputs, targets, new = fold.inputs[fold.train], fold.targets[fold.train], fold.inputs[fold.test]
    found = []
    for i, params in enumerate(settings):
        worker.report(i / len(settings))
        found.append(predict(params, fit(params, inputs, targets, setup), new))
    return found


def _refit(worker: Worker, fold: Fold, chunk: tuple[Fit, Params, Setup]) -> list[np.ndarray]:
    fit, params, setup = chunk
    return packed(fit(params, fold.inputs[fold.train], fold.targets[fold.train], setup))
