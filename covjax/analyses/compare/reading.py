"""From a user's table to a checked sample: the roles of columns, groups, units and zeros."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.compare.sample import Sample
from covjax.analyses.roles import holds_places, names_ids, target_values
from covjax.data import Encoding, Table, choose_features
from covjax.data.cells import fold, quote
from covjax.errors import InputError
from covjax.statistics.effect import MIN_BLOCKS

_ONSET = re.compile(r"first[ _.-]?day|onset([ _.-]?day)?", re.IGNORECASE)
_UNIT = re.compile(r"id$|^id|patient|subject|person|participant|unit|district", re.IGNORECASE)


class Roles(NamedTuple):
    """The columns and settings given to `compare`."""

    target: str
    group: str
    reference: str | None
    groups: Sequence[str] | None
    features: Sequence[str] | None
    derived: Sequence[str]
    unit: str | None
    time: str | None
    coords: Sequence[str] | None
    block: str | None
    log: bool


@dataclass(frozen=True)
class Prepared:
    """A sample, the table's rows in the same order, and what was decided on the way.

    Attributes:
        covariates: the features that the effect is adjusted for.
        derived: features that the networks see but the effect does not.
        unused: why each other column is no feature.
        missing: by column, the rows left out for lack of its value.
        other_groups: the rows left out for being in neither group.
        zeros: the targets that were zero, under a logarithm.
        cluster: the column that serves as the block unasked, since it fixes the group.
    """

    sample: Sample
    table: Table
    encoding: Encoding
    covariates: list[str]
    derived: list[str]
    unused: dict[str, str]
    missing: dict[str, int]
    other_groups: int
    zeros: int
    cluster: str | None


def prepare(table: Table, roles: Roles) -> Prepared:
    if roles.time and not roles.unit:
        raise InputError("--time needs --unit, the column that says whose rows belong together.")
    if roles.coords is not None and (isinstance(roles.coords, str) or len(roles.coords) != 2):
        raise InputError("--coords takes two columns, as in --coords longitude,latitude.")
    if table.column(roles.target) == table.column(roles.group):
        raise InputError("--target and --group name the same column.")
    keys = [name for name in (roles.unit, roles.block) if name]
    values = [name for name in (roles.target, roles.group, roles.time) if name]
    values += roles.coords or []
    cluster = None if roles.block or roles.coords else _cluster(table, roles, [*keys, *values])
    # A unit's repeated rows are no cluster design, and are refused below.
    named = [*keys, *([cluster] if cluster and not _UNIT.search(cluster) else [])]
    keys += filter(None, [cluster])
    derived, _ = choose_features(table, roles.derived, [*keys, *values])
    features, unused = choose_features(table, roles.features, [*keys, *values])
    features = list(dict.fromkeys([*features, *derived]))
    table, missing = table.complete([*values, *features], keys)
    groups, names = _groups(table, roles)
    other_groups = int(np.sum(groups < 0))
    table, groups = table.take(groups >= 0), groups[groups >= 0]
    if roles.unit and roles.time:
        table.require_unique(roles.unit, roles.time)

    encoding = Encoding.fit(table, features)
    sample, table, zeros = _sample(table, roles, encoding, groups, names)
    if not roles.unit:
        taken = set(map(table.column, [*named, *values, *features]))
        others = [name for name in table.columns if name not in taken]
        _refuse_repeated_units(table, sample, others, placed=bool(roles.coords))
    derived += [name for name in features if name not in derived and _ONSET.fullmatch(name)]
    if roles.features is None and roles.time:
        derived += _running_totals(table, sample, [n for n in features if n not in derived])
    covariates = [name for name in features if name not in derived]
    return Prepared(
        sample, table, encoding, covariates, derived, unused, missing, other_groups, zeros, cluster
    )


def network_inputs(table: Table, encoding: Encoding, time: str | None) -> np.ndarray:
    """The features, followed by the time as a number."""
    return np.column_stack([encoding.encode(table), *([_times(table, time)] if time else [])])


def _times(table: Table, name: str) -> np.ndarray:
    times = table.times(name)
    if times.dtype.kind == "M":
        return (times - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    return times


def _groups(table: Table, roles: Roles) -> tuple[np.ndarray, tuple[str, str]]:
    """Each row's group (0, 1, or -1 for neither) and the two names, the reference first."""
    column, spellings = table.column(roles.group), table.keys(roles.group)
    numeric = table.is_numeric(column)
    if numeric:
        identities = table.numbers(column)
    else:
        codes, levels = table.levels(column)
        identities = np.array([fold(level) for level in levels])[codes]
    distinct, codes = np.unique(identities, return_inverse=True)
    names = pd.Series(spellings).groupby(codes).min().tolist()
    listed = ", ".join(map(quote, names[:8])) + ", …" * (len(names) > 8)

    def find(wanted: object) -> int:
        for code, name in enumerate(names):
            as_number = pd.to_numeric(str(wanted), errors="coerce")
            if fold(name) == fold(str(wanted)) or (numeric and as_number == distinct[code]):
                return code
        raise InputError(
            f"Column {quote(column)} has no group {quote(str(wanted))}, only {listed}."
        )

    chosen = sorted(set(map(find, roles.groups))) if roles.groups else list(range(len(names)))
    if len(chosen) == 1:
        raise InputError(
            f"There is only one group in column {quote(column)}: {quote(names[chosen[0]])}. "
            "A comparison needs two."
        )
    if len(chosen) > 2:
        raise InputError(
            f"Column {quote(column)} has {len(names)} groups ({listed}), and a comparison needs "
            "two. Choose them with --groups A,B."
        )
    if roles.reference is not None and (reference := find(roles.reference)) != chosen[0]:
        if reference != chosen[1]:
            raise InputError("--reference must be one of --groups.")
        chosen.reverse()
    groups = np.select([codes == chosen[0], codes == chosen[1]], [0, 1], -1)
    return groups, (names[chosen[0]], names[chosen[1]])


def _cluster(table: Table, roles: Roles, taken: list[str]) -> str | None:
    """Labels, such as hospitals, of which each group has several of its own.

    What their units share would pass for an effect of the group.
    """
    asked = [roles.features] if isinstance(roles.features, str) else roles.features or []
    used = set(map(table.column, [*taken, *asked, *roles.derived]))
    table = table.complete([roles.target, roles.group])[0]
    groups = _groups(table, roles)[0]
    table, groups, ranks = table.take(groups >= 0), groups[groups >= 0], {}
    units = table.levels(roles.unit)[0] if roles.unit else np.arange(len(table))
    for name in table.columns:
        named = holds_places(table, name) or names_ids(name)
        if name in used or not (named or table.kind(name) == "text"):
            continue
        known = ~table.missing(name)
        rows = pd.DataFrame({"label": table.levels(name)[0], "group": groups, "unit": units})[known]
        pairs, members = rows.drop_duplicates(["label", "group"]), rows["unit"].nunique()
        nested = pairs["label"].is_unique and len(rows.drop_duplicates()) == members
        several = np.bincount(pairs["group"], minlength=2).min() >= MIN_BLOCKS / 2
        if known.mean() > 0.9 and nested and several and len(pairs) <= members / 1.5:
            ranks[name] = not named, len(pairs), name
    return min(ranks, key=ranks.__getitem__, default=None)


def _sample(
    table: Table, roles: Roles, encoding: Encoding, groups: np.ndarray, names: tuple[str, str]
) -> tuple[Sample, Table, int]:
    """Sort the rows by their content, so that their order in the file changes nothing."""
    inputs, targets = (
        network_inputs(table, encoding, roles.time),
        target_values(table, roles.target),
    )
    if np.ptp(targets) == 0:
        raise InputError(
            f"The target {quote(table.column(roles.target))} is constant ({targets[0]:g} in every "
            "row), so there is no difference to estimate."
        )
    units, keys = table.levels(roles.unit) if roles.unit else (np.zeros(len(table), int), None)
    order = np.lexsort([groups, targets, *inputs.T, units])
    table, inputs, targets = table.take(order), inputs[order], targets[order]
    units = np.arange(len(table)) if keys is None else units[order]
    keys = table.row_numbers.astype(str) if keys is None else keys
    times = inputs[:, -1] if roles.time else None
    zeros = int(np.sum(targets == 0)) if roles.log else 0
    if roles.log:
        targets = _logarithms(table, roles.target, targets, times)
    groups = per_unit(table, roles.group, groups[order], units)
    counted = np.ones(len(table), bool)
    sample = Sample(inputs, targets[:, None], units, times, counted, keys, groups, names, roles.log)
    return sample, table, zeros


def per_unit(table: Table, column: str, values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The one value that each unit has in `column`, given rows that are sorted by unit."""
    starts = np.flatnonzero(np.diff(units, prepend=-1))
    if (differs := values != values[starts][units]).any():
        row = np.argmax(differs)
        first = starts[units[row]]
        other = f"{quote(table.keys(column)[first])} in row {table.row_numbers[first]}"
        raise table.error(column, row, f"differs from {other}, of the same unit. Make them equal")
    return values[starts]


def _logarithms(
    table: Table, column: str, values: np.ndarray, times: np.ndarray | None
) -> np.ndarray:
    """A zero counts as half the smallest positive value at its time, or failing that of all."""
    if (values < 0).any():
        problem = "is negative, and has no logarithm. Leave out --log, or correct it"
        raise table.error(column, np.argmax(values < 0), problem)
    positive = pd.Series(values).where(values > 0)
    least = positive.groupby(np.zeros(len(values)) if times is None else times).transform("min")
    return np.log(positive.fillna(least.fillna(positive.min()) / 2).to_numpy())


def _running_totals(table: Table, sample: Sample, features: list[str]) -> list[str]:
    """Beside a cumulative target, the other running totals are outcomes too, like deaths."""
    same_unit = np.diff(sample.units) == 0

    def accumulates(values: np.ndarray) -> bool:
        steps = np.diff(values)[same_unit]
        # Corrections may fall now and then. A clock, which always moves alike, is no total.
        rises = np.sum(steps > 0) > 20 * np.sum(steps < 0)
        return bool(rises and np.ptp(steps) > 1e-6 * steps.max())

    if not accumulates(sample.targets[:, 0]):
        return []
    return [n for n in features if table.is_numeric(n) and accumulates(table.numbers(n))]


def _refuse_repeated_units(table: Table, sample: Sample, others: list[str], placed: bool) -> None:
    """Repeated rows that are taken for units would make the interval far too narrow.

    They show as another column within whose values the group never changes, and which is named
    like a unit, has many labels, or fixes a feature too. Coordinates already account for regions.
    """
    columns = pd.DataFrame(np.column_stack([sample.groups, sample.inputs]))
    graded = columns.nunique() > 2
    for name in others:
        codes, levels = table.levels(name)
        if not 6 <= len(levels) <= len(table) / 1.5:
            continue
        fixed = columns.groupby(codes).nunique().max() == 1
        like_units = _UNIT.search(name) or (len(levels) > 20 and not table.is_numeric(name))
        if fixed[0] and ((fixed & graded).any() or (like_units and not placed)):
            raise InputError(
                f"Rows of {table.name} repeat for each {quote(name)}, so they are not independent. "
                f"Add --unit {quote(name)}, with --time if they form a series; or --block "
                f"{quote(name)}, if they are different units of one region."
            )
