"""From a user's table to the arrays that a search works on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covjax.analyses.roles import holds_places, names_ids, names_individuals, target_values
from covjax.analyses.search.folds import UNITS
from covjax.analyses.search.metrics import METRICS
from covjax.data import Encoding, Table, choose_features
from covjax.data.cells import quote
from covjax.errors import InputError

# Enough for five folds and a held-out part.
_FEWEST_IDS = 6
# Fewer places are a category to learn from.
_FEWEST_PLACES = 51


class Problem(NamedTuple):
    """The complete rows, in an order that depends on their values and not on the file's.

    Attributes:
        units: the number of each row's time or group, or of the row itself: what `cv` splits.
        missing: for each column that has gaps, how many rows lack it.
        notes: the choices that were made for the user.
    """

    table: Table
    target: str
    encoding: Encoding
    inputs: np.ndarray
    targets: np.ndarray
    units: np.ndarray
    groups: np.ndarray | None
    cv: str
    metric: str
    missing: dict[str, int]
    notes: list[str]


def read_problem(
    table: Table,
    target: str,
    features: Sequence[str] | None,
    time: str | None,
    group: str | None,
    cv: str | None,
    metric: str | None,
) -> Problem:
    target, notes = table.column(target), list[str]()
    found = None if cv or time or group else _repeated_id(table, target, features, notes)
    named, group = group, group or found
    cv, time = _scheme(table, cv, time, group, notes)
    columns = _features(table, target, features, time, group, notes)
    needed = [target, *columns, *([time] if time and cv == "forward" else [])]
    table, missing = table.complete(needed, [named] if named and cv != "shuffled" else [])
    encoding = Encoding.fit(table, columns)
    inputs, targets = encoding.encode(table), target_values(table, target)
    if np.ptp(targets) == 0:
        raise InputError(f"{table.name}: {quote(target)} never varies. Choose another --target.")
    metric = _metric(table, target, targets, metric, notes)
    groups = table.levels(group)[0] if group else None
    order = np.lexsort([targets, *inputs.T])
    if found and groups is not None:  # a row without an id is a group of its own
        own = np.where(table.missing(found), len(order) + np.argsort(order), groups)
        groups = np.unique(own, return_inverse=True)[1]
    if cv == "forward":
        units = np.unique(table.times(time) if time else table.rows, return_inverse=True)[1][order]
    else:
        units = groups[order] if groups is not None and cv == "group" else np.arange(len(order))
    arrays = inputs[order], targets[order], units, None if groups is None else groups[order]
    return Problem(table.take(order), target, encoding, *arrays, cv, metric, missing, notes)


def _repeated_id(
    table: Table, target: str, features: Sequence[str] | None, notes: list[str]
) -> str | None:
    """The ids whose rows belong in one fold, or a model could score by recognising them."""
    asked = [features] if isinstance(features, str) else features or []
    taken, ranks = {target, *map(table.column, asked)}, {}
    for name in table.columns:
        if name not in taken and (names_ids(name) or holds_places(table, name)):
            known = table.take(~table.missing(name))
            count = len(known.levels(name)[1])
            if (_FEWEST_IDS if names_ids(name) else _FEWEST_PLACES) <= count < len(known):
                ranks[name] = names_individuals(name), count, name
    found = max(ranks, key=ranks.__getitem__, default=None)
    if found:
        notes.append(
            f"Rows repeat for each {found}, so each one's rows stay in one fold. --group names "
            "another column, and --cv shuffled turns this off."
        )
    return found


def _scheme(
    table: Table, cv: str | None, time: str | None, group: str | None, notes: list[str]
) -> tuple[str, str | None]:
    """The kind of folds, and the column of times."""
    cv = cv or ("forward" if time else "group" if group else "shuffled")
    if cv not in UNITS:
        raise InputError(f"--cv must be shuffled, forward or group, not {cv!r}.")
    if cv == "group" and not group:
        raise InputError("--cv group keeps each group in one fold. Name the column with --group.")
    dated = [] if time else [name for name in table.columns if table.kind(name) == "date"]
    if cv == "forward" and not time:
        if len(dated) > 1:
            raise InputError(f"Name the time for --cv forward, such as --time {quote(dated[0])}.")
        time = dated[0] if dated else None
        notes.append(f"Folds follow {time or 'the order of the rows'}; --time names another.")
    elif cv == "shuffled" and (time or dated):
        notes.append(
            "Shuffled folds test on rows whose neighbours in time were trained on, which flatters "
            f"a model of a series. To test on later rows, use --time {time or dated[0]} "
            "--cv forward."
        )
    return cv, time


def _features(
    table: Table,
    target: str,
    requested: Sequence[str] | None,
    time: str | None,
    group: str | None,
    notes: list[str],
) -> list[str]:
    roles = [table.column(name) for name in (time, group) if name]
    if target in roles:
        raise InputError(f"{quote(target)} is the target, so it cannot be the time or the group.")
    columns, left_out = choose_features(table, requested, [target, *roles * (requested is None)])
    notes += [f"{name} is not a feature: {reason}." for name, reason in left_out.items()]
    if not columns and time:
        columns = [table.column(time)]
    if not columns:
        raise InputError(
            f"{table.name} has no column to use as an input. Name one with --features."
        )
    return sorted(columns, key=str.casefold)  # starting weights must not follow the file's order


def _metric(
    table: Table, target: str, targets: np.ndarray, metric: str | None, notes: list[str]
) -> str:
    if metric is None and (targets <= 0).any():
        notes.append(
            f"Errors are MAE rather than MAPE, because {target} is zero or negative in "
            f"{np.sum(targets <= 0):,} rows."
        )
        return "mae"
    metric = metric or "mape"
    if metric not in METRICS:
        raise InputError(f"--metric must be mape, mae or rmse, not {metric!r}.")
    if metric == "mape" and len(zeros := np.flatnonzero(targets == 0)):
        problem = (
            f"is zero (rows like it: {len(zeros):,}), and MAPE divides by the target. Use "
            "--metric mae or rmse, or remove those rows"
        )
        raise table.error(target, zeros[0], problem)
    return metric
