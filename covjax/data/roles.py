"""The roles of a table's columns, for every analysis.

What the user names stands. The values give every other column one reading. Where they leave a
doubt that matters, a fitting name confirms the reading, and otherwise the command stops and asks.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from covjax.data.calendars import ONE_DAY
from covjax.data.cells import quote
from covjax.data.conventions import as_names
from covjax.data.doubts import ask_if_open, refuse_weeks_without_year
from covjax.data.encoding import Encoding
from covjax.data.identities import Scene, find_cluster, reasons_to_leave_out
from covjax.data.missing_codes import refuse_codes
from covjax.data.patterns import Profile, categories, differs_between, fixes
from covjax.data.sums import without_sums
from covjax.data.table import Table
from covjax.data.usage import Usage
from covjax.errors import InputError
from covjax.options import option
from covjax.threads import in_threads

# How pandas, Arrow and R head the row labels that they write beside a table.
_ROW_LABELS = re.compile(r"Unnamed: \d+|__index_level_\d+__|row\.?names|\.\.\.1")
# Where gaps are kept, a mostly empty column is still used if it has this many values. A judgement.
_FEWEST_VALUES = 20


@dataclass(frozen=True)
class Roles:
    """A table that is ready to be analysed.

    Attributes:
        usage: its usable rows, and what became of each row and column.
        encoding: the features, in an order that follows their values and not their names.
        cluster: the column whose rows belong together, if the values showed one.
        missing: for each feature that has gaps, how many rows lack it.
    """

    usage: Usage
    encoding: Encoding
    targets: np.ndarray
    cluster: str | None
    missing: dict[str, int]

    @property
    def table(self) -> Table:
        return self.usage.table


def observations(
    table: Table, target: str, columns: Sequence[str | None] = (), keys: Sequence[str | None] = ()
) -> tuple[Table, dict[str, int]]:
    """The rows that are no sums and have all these values, and how many rows lack each."""
    table = without_sums(table, table.column(target), _profiles(table))
    return table.complete([target, *filter(None, columns)], list(filter(None, keys)))


def find_roles(
    table: Table,
    target: str,
    named: Mapping[str, str | Sequence[str] | None],
    features: Sequence[str] | None,
    *,
    also: Sequence[str] = (),
    clusters: bool = False,
    for_folds: bool = False,
    targets: np.ndarray | None = None,
    keep_gaps: bool = False,
) -> Roles:
    """Give each column of some `observations` its role.

    Args:
        named: by role, such as "unit", "time" or "group", the columns that the user named.
        features: the inputs; by default, every other column that holds measurements or categories.
        also: inputs to take in any case.
        clusters: whether to look for ids that repeat, or for labels that lie within the groups.
        for_folds: whether the clusters decide which rows a model is tested on.
        targets: the target as numbers, if the caller has read it, as it must for classes.
        keep_gaps: whether the analysis can use rows that lack a feature.
    """
    asked = (part for name in (*as_names(features), *also) for part in table.parts(name))
    chosen = list(dict.fromkeys(asked))
    roles = _named_roles(table, target, named, chosen)
    group, unit, time = (named.get(role) for role in ("group", "unit", "time"))
    profiles = _profiles(table)
    if time and len(table.parts(time)) == 1:
        others = [one for one in profiles if one.name not in chosen]
        refuse_weeks_without_year(Profile.of(table, table.column(time)), others)
    scene = Scene(
        table=table,
        columns=[one for one in profiles if roles.get(one.name) != "target" and one.count > 1],
        targets=target_values(table, target) if targets is None else targets,
        group=Profile.of(table, table.column(group)) if group else None,
        units=table.levels(table.column(unit))[0] if unit else None,
        features=None if features is None else chosen,
        for_folds=for_folds,
    )

    free = [one for one in profiles if one.name not in roles and one.name not in chosen]
    reasons = _unusable(free, keep_gaps)
    # A box that is ticked or left empty has one value, and so can be no id.
    ticked = [one.name for one in free if one.name not in reasons and one.count == 1]
    free = [one for one in free if one.name not in reasons and one.count > 1]
    units_wanted = clusters and not group
    reasons |= reasons_to_leave_out(scene, free, units_wanted)
    ask_if_open(scene, free, reasons, units_wanted)
    if cluster := find_cluster(scene, free, reasons) if clusters else None:
        roles[cluster] = "cluster"
    if features is None:
        if not keep_gaps:
            reasons |= _too_costly([one for one in free if one.name not in reasons])
        chosen += [one.name for one in free if one.name not in reasons] + ticked

    if keep_gaps:
        gaps = {one.name: int(np.sum(~one.known)) for one in _profiles(table, chosen)}
        missing, targets = {name: count for name, count in gaps.items() if count}, scene.targets
    else:
        table, missing = table.complete(chosen)
        targets = target_values(table, target)
    usage = Usage(table, roles | dict.fromkeys(chosen, "feature"), reasons)
    return Roles(usage, _encoding(table, chosen, targets), targets, cluster, missing)


def _named_roles(
    table: Table, target: str, named: Mapping[str, str | Sequence[str] | None], features: list[str]
) -> dict[str, str]:
    """Each named column's role. A time or a place may be a feature too, but an outcome may not."""
    roles = {table.column(target): "target"}
    for role, name in named.items():
        for part in table.parts(name) if name else ():
            if roles.setdefault(part, role) == "target":
                raise InputError(f"{quote(part)} is the target, so it cannot be the {role} too.")
    for name in features:
        if roles.get(name) in ("target", "group", "candidate"):
            raise InputError(
                f"{quote(name)} cannot be a feature, because it is the {roles[name]}. Take it out "
                f"of {option('features')}."
            )
    return roles


def target_values(table: Table, name: str) -> np.ndarray:
    """Numbers, or yes and no as 1 and 0."""
    kind = table.kind(name)
    answers = kind == "flag" or (kind == "text" and len(table.levels(name)[1]) <= 2)
    return table.flags(name) if answers else measurements(table, name)


def time_numbers(table: Table, name: str) -> np.ndarray:
    """The times as numbers: dates count in days since 1970."""
    times = table.times(name)
    if times.dtype.kind == "M":
        return (times - np.datetime64(0, "D")) / ONE_DAY
    return times


def measurements(table: Table, name: str) -> np.ndarray:
    """The column's numbers, unless some look like a code for a missing value."""
    values = table.numbers(name)
    refuse_codes(table, [name], values[:, None])
    return values


def repeats_its_target(table: Table, target: str) -> bool:
    """Whether rows that share what may be an id share their target, as a patient's visits might."""
    labels = [one for one in _profiles(table) if one.whole or one.kind == "text"]
    outcome = Profile.of(table, target)
    # Ids have more values than each value has rows.
    many = [one for one in labels if one.count**2 >= len(table) and one.name != target]
    return any(fixes(one, [outcome]) for one in many)


def _profiles(table: Table, names: Sequence[str] | None = None) -> list[Profile]:
    names = table.columns if names is None else names
    return in_threads(lambda name: Profile.of(table, name), names)


def _unusable(columns: list[Profile], keep_gaps: bool) -> dict[str, str]:
    """The columns that can be neither a feature nor an id, with the reason."""

    def reason(column: Profile) -> str:
        gaps, rows = np.sum(~column.known), len(column.codes)
        if gaps > (max(rows - _FEWEST_VALUES, rows / 2) if keep_gaps else rows / 2):
            return (
                "it is empty" if gaps == rows else f"it has no value in {gaps:,} of {rows:,} rows"
            )
        if column.count < 2 and not (keep_gaps and gaps >= _FEWEST_VALUES):
            return "it is constant"
        if _ROW_LABELS.fullmatch(column.name):
            return "it has no name of its own"
        return "it holds dates" if column.kind == "date" or _compact_dates(column) else ""

    return {column.name: why for column in columns if (why := reason(column))}


def _compact_dates(column: Profile) -> bool:
    """Whether all numbers are dates like 20200301."""
    if not (column.whole and 1.9e7 < column.levels[0] < column.levels[-1] < 2.1e7):
        return False
    texts = column.levels.astype(int).astype(str)
    return bool(pd.to_datetime(texts, format="%Y%m%d", errors="coerce").notna().all())


def _too_costly(columns: list[Profile]) -> dict[str, str]:
    """The emptiest columns, as many as must go for a tenth of the rows to be complete.

    Losing rows costs precision, but losing a confounder gives a wrong answer, so rows go first.
    """
    reasons, lost = {}, np.zeros(1, bool)
    for column in sorted(columns, key=lambda one: (-one.known.sum(), _shape(one))):
        if (lost | ~column.known).mean() > 0.9:
            gaps = np.sum(~column.known)
            reasons[column.name] = f"with its {gaps:,} gaps, nearly all rows would be incomplete"
        else:
            lost = lost | ~column.known
    return reasons


def _encoding(table: Table, names: list[str], targets: np.ndarray) -> Encoding:
    """Starting weights and folds follow the features' order, so that must follow their values."""
    columns = _profiles(table, names)
    columns.sort(key=lambda one: (*_shape(one), _moment(one.values[one.known], targets[one.known])))
    for one in columns:
        if one.kind == "number":
            measurements(table, one.name)
    exact = [one.name for one in columns if one.kind == "text" and _case_tells(table, one, targets)]
    return Encoding.fit(table, [one.name for one in columns], exact)


def _case_tells(table: Table, column: Profile, targets: np.ndarray) -> bool:
    """Whether spellings such as AA and aa differ in their outcome, and so are not one category."""
    codes, spellings = table.levels(column.name)
    folded = categories(spellings)[0]
    if folded.max() == 0 or column.name in table.conventions.categories:
        return True
    for label in np.flatnonzero(np.bincount(folded) > 1):
        own = np.where(folded[codes] == label, codes, -1)
        if differs_between(Profile(column.name, "text", own, spellings), targets):
            return True
    return False


def _shape(column: Profile) -> tuple[int, float]:
    """Figures that tell columns apart, whatever their units and the order of their rows."""
    values = column.values[column.known]
    values = values / (np.abs(values).max(initial=0) or 1)
    return column.count, _moment(values, (values - values.mean()) ** 2) if len(values) else 0.0


def _moment(first: np.ndarray, second: np.ndarray) -> float:
    """Their correlation, rounded so that the order of a sum cannot change it."""
    if not len(first) or np.ptp(first) == 0 or np.ptp(second) <= 1e-9 * np.abs(second).max():
        return 0.0
    return round(
        float(np.corrcoef(first / np.abs(first).max(), second / np.abs(second).max())[0, 1]), 7
    )
