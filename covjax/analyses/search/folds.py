"""A search's folds, and the baseline on each."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.search.metrics import best_constant, error
from covjax.errors import InputError
from covjax.folds import Folds, make_folds

# What each scheme keeps together.
UNITS = {"shuffled": "rows", "forward": "distinct times", "group": "groups"}


class Fold(NamedTuple):
    """Inputs (rows, features) and targets (rows,), and the numbers of the rows in each role."""

    inputs: np.ndarray
    targets: np.ndarray
    train: np.ndarray
    test: np.ndarray

    def error(self, metric: str, predicted: np.ndarray) -> float:
        return error(metric, self.targets[self.test], predicted)


def split(units: np.ndarray, cv: str, folds: int, holdout: float, seed: int) -> Folds:
    """`make_folds` for a search's options, which must leave enough `units` for every fold."""
    count, forward = units.max() + 1, cv == "forward"
    held = max(round(holdout * count), holdout > 0)
    if count - held < folds + forward:
        raise InputError(
            f"There are {count:,} {UNITS[cv]}, of which {held:,} are held out, and {folds} folds "
            f"need at least {folds + forward} more. Lower --folds or --holdout, or add data."
        )
    return make_folds(units, folds, seed=seed, forward=forward, held_out=held)


def baseline(
    fold: Fold, metric: str, times: np.ndarray | None = None, groups: np.ndarray | None = None
) -> float:
    """The error of the best constant or, given `times`, of the last training value.

    With `groups` too, each group carries its own last value forward.
    """
    train, targets = fold.train, fold.targets
    latest = train if times is None else train[times[train] == times[train].max()]
    predicted = np.full(len(fold.test), best_constant(metric, targets[latest]))
    if times is not None and groups is not None:
        by_time = pd.Series(targets[train]).groupby([groups[train], times[train]]).mean()
        own = by_time.groupby(level=0).last().reindex(groups[fold.test]).to_numpy()
        predicted = np.where(np.isnan(own), predicted, own)
    return fold.error(metric, predicted)
