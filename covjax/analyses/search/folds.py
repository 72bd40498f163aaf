"""A search's folds, and the baseline on each."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.search.metrics import best_constant, error, label_shares
from covjax.analyses.search.outcomes import Outcome
from covjax.errors import InputError
from covjax.folds import make_folds
from covjax.options import option

MAX_FOLDS = 100
# What each scheme keeps together.
UNITS = {"shuffled": "rows", "forward": "distinct times", "group": "groups"}

# The training rows, and the test rows.
Split = tuple[np.ndarray, np.ndarray]


class Fold(NamedTuple):
    """Inputs (rows, features) and targets (rows,), and the numbers of the rows in each role."""

    inputs: np.ndarray
    targets: np.ndarray
    train: np.ndarray
    test: np.ndarray

    def error(self, metric: str, predicted: np.ndarray) -> float:
        return error(metric, self.targets[self.test], predicted)

    def thinned(self, most_train: int, most_test: int | None = None) -> "Fold":
        """With at most so many rows in each role, drawn at random."""
        return self._replace(train=_some(self.train, most_train), test=_some(self.test, most_test))

    def compact(self) -> "Fold":
        """Without the rows that have no role."""
        rows, count = np.concatenate([self.train, self.test]), len(self.train)
        if len(rows) == len(self.targets):
            return self
        places = np.arange(len(rows))
        return Fold(self.inputs[rows], self.targets[rows], places[:count], places[count:])


def _some(rows: np.ndarray, most: int | None) -> np.ndarray:
    if most is None or len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


class Task(NamedTuple):
    """One search: the folds that rank the grid, and those on which its choice is refitted."""

    folds: Sequence[Fold]
    refits: Sequence[Fold] = ()


def split(
    units: np.ndarray,
    cv: str,
    folds: int,
    holdout: float,
    seed: int,
    strata: np.ndarray | None = None,
) -> tuple[list[Split], Split]:
    """The folds, and the split that sets the held-out rows aside.

    Args:
        strata: a value for each row, of which every fold is to get its fair share.
    """
    if not 2 <= folds <= MAX_FOLDS:
        raise InputError(f"{option('folds')} must be from 2 to {MAX_FOLDS}, not {folds}.")
    count, forward = units.max() + 1, cv == "forward"
    held = max(round(holdout * count), holdout > 0)
    if count - held < folds + forward:
        raise InputError(
            f"There are {count:,} {UNITS[cv]}, of which {held:,} are held out, and {folds} folds "
            f"need at least {folds + forward} more. Lower {option('folds')} or "
            f"{option('holdout')}, or add data."
        )
    if strata is not None:
        strata = None if forward else np.bincount(units, strata) / np.bincount(units)
    divided = make_folds(units, folds, seed=seed, strata=strata, forward=forward, held_out=held)
    unseen = divided.held_out
    return divided.splits(), (np.delete(np.arange(len(units)), unseen), unseen)


def strata_of(outcome: Outcome, targets: np.ndarray) -> np.ndarray:
    """Each row's label, or else the tenth of the targets in which it lies."""
    if outcome.has_labels:
        return targets
    return np.searchsorted(np.quantile(targets, np.linspace(0.1, 0.9, 9)), targets)


def split_with(
    splitter: Any, whole: Fold, groups: np.ndarray | None, holds_out: bool
) -> tuple[list[Split], Split]:
    """`split` by a scikit-learn splitter, or a list of splits, of the rows in `whole.train`.

    Only the splitter knows which rows may be tested together. So its last split gives the
    held-out rows, and it then splits the rest again, as in nested cross-validation.
    """
    rows = whole.train
    splits = _splits_by(splitter, whole, groups)
    final = splits[-1] if holds_out else (rows, rows[:0])
    is_fixed = not hasattr(splitter, "split") or hasattr(splitter, "test_fold")
    if holds_out and is_fixed:
        inner = ((np.intersect1d(a, final[0]), np.intersect1d(b, final[0])) for a, b in splits)
        splits = [(train, test) for train, test in inner if len(train) and len(test)]
    elif holds_out:
        splits = _splits_by(splitter, whole._replace(train=final[0]), groups)
    if len(splits) < 2:
        raise InputError(
            f"{option('cv')} must leave at least two folds. Give more splits, or "
            f"{option('holdout')} 0."
        )
    return splits, final


def _splits_by(splitter: Any, whole: Fold, groups: np.ndarray | None) -> list[Split]:
    from sklearn.model_selection import check_cv

    rows = whole.train
    # scikit-learn warns of groups that a splitter has no use for.
    wants_groups = hasattr(splitter, "get_metadata_routing") and bool(
        splitter.get_metadata_routing().consumes("split", ["groups"])
    )
    is_own = not type(splitter).__module__.startswith("sklearn.")
    given = {"groups": groups[rows]} if groups is not None and (wants_groups or is_own) else {}
    if wants_groups and groups is None:
        raise InputError(
            f"{type(splitter).__name__} needs groups. Name their column with {option('unit')}."
        )
    try:
        found = check_cv(splitter).split(whole.inputs[rows], whole.targets[rows], **given)
        splits = [(rows[a], rows[b]) for a, b in itertools.islice(found, MAX_FOLDS + 1)]
    except (ValueError, IndexError, TypeError) as problem:
        raise InputError(
            f"{option('cv')} cannot split the {len(rows):,} rows that have a target: {problem}"
        ) from problem
    if not 1 <= len(splits) <= MAX_FOLDS:
        raise InputError(f"{option('cv')} must give from 2 to {MAX_FOLDS} folds.")
    for train, test in splits:
        if not len(train) or not len(test) or np.isin(test, train).any():
            raise InputError(
                f"Each split of {option('cv')} needs training rows, and other rows to test on."
            )
    return splits


def baseline_predictions(
    fold: Fold,
    metric: str,
    times: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    outcome: Outcome = Outcome(),  # noqa: B008 (a tuple, which nothing can change)
) -> np.ndarray:
    """For the test rows, the best constant or, given `times`, the last training value.

    With `groups` too, each group carries its own last value forward. Labels always get their
    shares among the training rows.
    """
    train, targets = fold.train, fold.targets
    if outcome.has_labels:
        return outcome.bounded(np.tile(label_shares(outcome, targets[train]), (len(fold.test), 1)))
    latest = train if times is None else train[times[train] == times[train].max()]
    predicted = np.full(len(fold.test), best_constant(metric, targets[latest]))
    if times is not None and groups is not None:
        by_time = pd.Series(targets[train]).groupby([groups[train], times[train]]).mean()
        own = by_time.groupby(level=0).last().reindex(groups[fold.test]).to_numpy()
        predicted = np.where(np.isnan(own), predicted, own)
    return predicted
