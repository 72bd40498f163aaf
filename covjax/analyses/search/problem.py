"""From a user's table to the arrays that a search works on."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from covjax.analyses.search.folds import UNITS, Split
from covjax.analyses.search.metrics import FOR_LABELS, METRICS, metric_for
from covjax.analyses.search.outcomes import Outcome, read_outcome
from covjax.data import Encoding, Table
from covjax.data.cells import quote
from covjax.data.patterns import Profile, fixes
from covjax.data.roles import find_roles, observations, repeats_its_target, time_numbers
from covjax.data.usage import Usage, listed
from covjax.errors import InputError
from covjax.options import option

SPLITTER = "splitter"


class SearchProblem(NamedTuple):
    """The rows that have a target, in an order that depends on their values and not on the file's.

    Attributes:
        inputs: (rows, features), as `Encoding.codes` gives them.
        units: the number of each row's time or group, or of the row itself: what `cv` splits.
        cv: "shuffled", "forward", "group", or "splitter" for one of the user's own.
        missing: for each column that has gaps, how many rows lack it.
        notes: the choices that were made for the user.
        time: the column of times, if there is one.
    """

    table: Table
    target: str
    outcome: Outcome
    encoding: Encoding
    inputs: np.ndarray
    targets: np.ndarray
    units: np.ndarray
    groups: np.ndarray | None
    cv: str
    missing: dict[str, int]
    usage: Usage
    notes: list[str]
    time: str | None


def read_problem(
    table: Table,
    target: str,
    features: Sequence[str] | None = None,
    time: str | None = None,
    unit: str | None = None,
    cv: Any = None,
    outcome: str | None = None,
    event: str | None = None,
) -> SearchProblem:
    """Give each column its role. The arguments are those of `search`."""
    target, notes = table.column(target), list[str]()
    time, unit = table.optional(time), table.optional(unit)
    settled, asked = cv is not None or bool(time or unit), cv
    cv, time = _scheme(table, cv, time, unit, notes)
    needed = [time if cv == "forward" else None], [unit if cv != "shuffled" else None]
    table, missing = observations(table, target, *needed)
    kind, targets = read_outcome(table, target, outcome, event)
    if np.ptp(targets) == 0:
        raise InputError(
            f"{table.name}: {quote(target)} never varies. Choose another {option('target')}."
        )
    roles_with = functools.partial(
        find_roles, table, target, {"time": time, "unit": unit}, targets=targets, keep_gaps=True
    )
    # Later rows are no test of an outcome that the earlier rows of the same patient give away.
    may_repeat = cv == "forward" and not unit and repeats_its_target(table, target)
    roles = roles_with(features, clusters=may_repeat or not settled, for_folds=True)
    if not roles.encoding.features and time:
        roles = roles_with([time])
    if not roles.encoding.features:
        reasons = "; ".join(f"{name}: {why}" for name, why in roles.usage.reasons.items())
        raise InputError(
            f"{table.name} has no column to use as an input ({reasons or 'it has no other'}). "
            f"Name one with {option('features')}."
        )
    inputs = roles.encoding.codes(table)
    order = np.lexsort([targets, *inputs.T])
    groups = table.levels(unit)[0] if unit else None
    if cv == "forward" and (who := unit or roles.cluster) and _never_changes(table, target, who):
        cause = f"{quote(target)} stays the same for each {quote(who)}, so later rows are no test."
        if asked:
            raise InputError(f"{cause} Pass {option('cv', 'group')} and {option('unit', who)}.")
        cv, groups = "group", _clusters(table, who, order)
        notes.append(f"{cause} Each one's rows stay in one fold instead.")
    elif roles.cluster and cv != "forward":
        cv, groups = "group", _clusters(table, roles.cluster, order)
        notes.append(
            f"Rows repeat for each {roles.cluster}, so each one's rows stay in one fold. "
            f"{option('unit')} names another column, and {option('cv', 'shuffled')} turns this off."
        )
    if roles.missing:
        counts = listed([f"{name} ({count:,})" for name, count in roles.missing.items()])
        notes.append(f"Rows with a gap are kept, and each fold fills it by itself: {counts}.")
    if cv == "forward":
        times = time_numbers(table, time) if time else table.rows
        units = np.unique(times, return_inverse=True)[1][order]
    else:
        units = np.arange(len(order)) if groups is None or cv == "shuffled" else groups[order]
    return SearchProblem(
        table=table.take(order),
        target=target,
        outcome=kind,
        encoding=roles.encoding,
        inputs=inputs[order],
        targets=targets[order],
        units=units,
        groups=None if groups is None else groups[order],
        cv=cv,
        missing=missing | roles.missing,
        usage=roles.usage,
        notes=notes,
        time=time,
    )


def _never_changes(table: Table, target: str, unit: str) -> bool:
    codes, levels = table.levels(unit)
    return bool(fixes(Profile(unit, "text", codes, levels), [Profile.of(table, target)]))


def _clusters(table: Table, column: str, order: np.ndarray) -> np.ndarray:
    """Each row's cluster. A row without an id is one of its own."""
    own = np.where(table.missing(column), len(order) + np.argsort(order), table.levels(column)[0])
    return np.unique(own, return_inverse=True)[1]


def _scheme(
    table: Table, cv: Any, time: str | None, group: str | None, notes: list[str]
) -> tuple[str, str | None]:
    """The kind of folds, and the column of times."""
    if cv is not None and not isinstance(cv, str):
        return SPLITTER, time
    cv = cv or ("forward" if time else "group" if group else "shuffled")
    if cv not in UNITS:
        raise InputError(f"{option('cv')} must be shuffled, forward or group, not {cv!r}.")
    if cv == "group" and not group:
        raise InputError(
            f"{option('cv', 'group')} keeps each group in one fold. Name the column with "
            f"{option('unit')}."
        )
    dated = [] if time else [name for name in table.columns if table.kind(name) == "date"]
    if cv == "forward" and not time:
        if len(dated) > 1:
            raise InputError(
                f"Name the time for {option('cv', 'forward')}, such as {option('time', dated[0])}."
            )
        time = dated[0] if dated else None
        notes.append(
            f"Folds follow {time or 'the order of the rows'}; {option('time')} names another."
        )
    elif cv == "shuffled" and (time or dated):
        notes.append(
            "Shuffled folds test on rows whose neighbours in time were trained on, which "
            "flatters a model of a series. To test on later rows, use "
            f"{option('time', time or dated[0])} {option('cv', 'forward')}."
        )
    return cv, time


def choose_metric(problem: SearchProblem, metric: str | None, is_blend: bool) -> str:
    """The user's metric, if it suits the outcome, or else the default."""
    outcome, targets = problem.outcome, problem.targets
    if metric is None:
        return _default_metric(problem, is_blend)
    if outcome.has_labels:
        allowed = [*FOR_LABELS, *(["mae", "rmse"] if len(outcome.labels) == 2 else [])]
    else:
        allowed = ["mape", "mae", "rmse", *(["poisson"] if outcome.is_never_negative else [])]
    if metric not in allowed:
        reason = f", since {quote(problem.target)} is read as {outcome.kind}" * (metric in METRICS)
        raise InputError(
            f"{option('metric')} must be one of {', '.join(allowed)}, not {metric!r}{reason}."
        )
    if metric == "mape" and len(zeros := np.flatnonzero(targets == 0)):
        cause = (
            f"is zero (rows like it: {len(zeros):,}), and MAPE divides by the target. Use "
            f"{option('metric', 'mae')} or rmse, or remove those rows"
        )
        raise problem.table.error(problem.target, zeros[problem.table.rows[zeros].argmin()], cause)
    return metric


def _default_metric(problem: SearchProblem, is_blend: bool) -> str:
    """A blend predicts the mean. Other grids are ranked as the vaccination paper ranks them."""
    if is_blend or problem.outcome.has_labels:
        return metric_for(problem.outcome)
    if zeros := np.sum(problem.targets <= 0):
        problem.notes.append(
            f"Errors are MAE rather than MAPE, because {problem.target} is zero or negative in "
            f"{zeros:,} rows."
        )
    return "mae" if zeros else "mape"


def require_rows_of_each_class(problem: SearchProblem, folds: int) -> None:
    """A class that some fold could not be tested on could not be learnt either."""
    if not problem.outcome.has_labels:
        return
    labels, sizes = problem.outcome.labels, np.bincount(problem.targets.astype(int))
    if rare := [f"{quote(labels[i])} ({sizes[i]})" for i in np.flatnonzero(sizes < folds)]:
        fewer = f", or use {option('folds', int(sizes.min()))}" if sizes.min() >= 2 else ""
        raise InputError(
            f"{problem.table.name}: each class of {quote(problem.target)} needs a row for each of "
            f"the {folds} folds, and these have fewer: {listed(rare)}. Correct their spelling, "
            f"merge them with another class, or remove their rows{fewer}."
        )


def require_classes_to_learn(problem: SearchProblem, final: Split) -> None:
    """Later rows, or a few units, may have all the cases of a class."""
    if not problem.outcome.has_labels:
        return
    if len(absent := np.setdiff1d(problem.targets, problem.targets[final[0]])):
        raise InputError(
            f"{problem.table.name}: every row where {quote(problem.target)} is "
            f"{quote(problem.outcome.labels[int(absent[0])])} is held out, so no model can learn "
            f"it. Lower {option('holdout')}, or choose another {option('cv')}."
        )


def refuse_leaking_splits(problem: SearchProblem, splits: Sequence[Split]) -> None:
    """A user's splitter must respect the time, or else the units, that the same user named."""
    if problem.time:
        times = time_numbers(problem.table, problem.time)
        if any(np.nanmax(times[train]) > np.nanmin(times[test]) for train, test in splits):
            raise InputError(
                f"{option('cv')} trains on rows that are later than those it tests. Sort the table "
                f"by {quote(problem.time)} and split it in that order, or leave out {option('cv')}."
            )
    elif (groups := problem.groups) is not None and any(
        np.isin(groups[test], groups[train]).any() for train, test in splits
    ):
        raise InputError(
            f"{option('cv')} puts rows of one unit on both sides of a split. Use a splitter that "
            f"takes groups, such as GroupKFold, or leave out {option('cv')}."
        )
