"""From a user's table to the arrays that a search works on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covjax.analyses.search.folds import UNITS
from covjax.analyses.search.metrics import METRICS
from covjax.data import Encoding, Table
from covjax.data.cells import quote
from covjax.data.roles import find_roles, observations, time_numbers
from covjax.data.usage import Usage
from covjax.errors import InputError


class Regression(NamedTuple):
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
    usage: Usage
    notes: list[str]


def read_problem(
    table: Table,
    target: str,
    features: Sequence[str] | None,
    time: str | None,
    group: str | None,
    cv: str | None,
    metric: str | None,
) -> Regression:
    target, notes = table.column(target), list[str]()
    time, group = table.optional(time), table.optional(group)
    settled = bool(cv or time or group)
    cv, time = _scheme(table, cv, time, group, notes)
    needed = [time if cv == "forward" else None], [group if cv != "shuffled" else None]
    table, missing = observations(table, target, *needed)
    named = {"time": time, "unit": group}
    roles = find_roles(table, target, named, features, clusters=not settled, unit_option="--group")
    if not roles.encoding.features and time:
        roles = find_roles(table, target, named, [time])
    if not roles.encoding.features:
        reasons = "; ".join(f"{name}: {why}" for name, why in roles.usage.reasons.items())
        raise InputError(
            f"{table.name} has no column to use as an input ({reasons or 'it has no other'}). "
            "Name one with --features."
        )
    table, targets, inputs = roles.table, roles.targets, roles.encoding.encode(roles.table)
    if np.ptp(targets) == 0:
        raise InputError(f"{table.name}: {quote(target)} never varies. Choose another --target.")
    metric = _metric(table, target, targets, metric, notes)
    order = np.lexsort([targets, *inputs.T])
    groups = table.levels(group)[0] if group else None
    if roles.cluster:
        cv, groups = "group", _clusters(table, roles.cluster, order)
        notes.append(
            f"Rows repeat for each {roles.cluster}, so each one's rows stay in one fold. --group "
            "names another column, and --cv shuffled turns this off."
        )
    if cv == "forward":
        times = time_numbers(table, time) if time else table.rows
        units = np.unique(times, return_inverse=True)[1][order]
    else:
        units = groups[order] if groups is not None and cv == "group" else np.arange(len(order))
    return Regression(
        table=table.take(order),
        target=target,
        encoding=roles.encoding,
        inputs=inputs[order],
        targets=targets[order],
        units=units,
        groups=None if groups is None else groups[order],
        cv=cv,
        metric=metric,
        missing=missing | roles.missing,
        usage=roles.usage,
        notes=notes,
    )


def _clusters(table: Table, column: str, order: np.ndarray) -> np.ndarray:
    """Each row's cluster. A row without an id is one of its own."""
    own = np.where(table.missing(column), len(order) + np.argsort(order), table.levels(column)[0])
    return np.unique(own, return_inverse=True)[1]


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
