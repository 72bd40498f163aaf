"""From a user's table to a checked sample: its groups, units and zeros."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from covjax.analyses.compare.design import Design
from covjax.analyses.compare.sample import Sample
from covjax.analyses.compare.targets import logarithms, rows_at_risk
from covjax.data import Encoding, Table
from covjax.data.cells import fold, quote
from covjax.data.conventions import as_names
from covjax.data.roles import Roles, find_roles, observations, target_values, time_numbers
from covjax.data.usage import Usage
from covjax.errors import InputError
from covjax.options import option


@dataclass(frozen=True)
class Prepared:
    """A sample, the table's rows in the same order, and what was decided on the way.

    Attributes:
        covariates: the features that the effect is adjusted for.
        derived: features that the networks see but the effect does not.
        missing: by column, the rows left out for lack of its value.
        other_groups: the rows left out for being in neither group.
        zeros: the targets that were zero, under a logarithm.
        cluster: the column that serves as the block unasked, since it fixes the group.
        events, exposure: each row's target as it was read, and what it is out of, or else 1.
    """

    sample: Sample
    table: Table
    encoding: Encoding
    covariates: list[str]
    derived: list[str]
    usage: Usage
    missing: dict[str, int]
    other_groups: int
    zeros: int
    cluster: str | None
    events: np.ndarray
    exposure: np.ndarray


def prepare(table: Table, design: Design) -> Prepared:
    target, group, features = design.target, design.group, design.features
    unit, time, coords, block = design.unit, design.time, design.coords, design.block
    if table.column(target) == table.column(group):
        raise InputError(f"{option('target')} and {option('group')} name the same column.")
    needed = [group, time, design.exposure, *as_names(coords)]
    table, missing = observations(table, target, needed, [unit, block])
    compared = _groups(table, design)[0] >= 0
    derived = [table.column(name) for name in as_names(design.derived)]
    named = {
        "group": group,
        "unit": unit,
        "time": time,
        "block": block,
        "exposure": design.exposure,
    }
    table = table.take(compared, "they are in neither group")
    roles = find_roles(
        rows_at_risk(table, design) if design.ratio else table,
        target,
        named | {"coordinate": as_names(coords)},
        features,
        also=derived,
        clusters=not block and coords is None,
    )
    if unit and time:
        roles.table.require_unique(unit, time)
    sample, table, zeros = _sample(roles, design)
    covariates = [name for name in roles.encoding.columns if name not in derived]
    if features is None and time:
        _refuse_other_totals(table, sample, target, covariates)
    missing, other_groups = missing | roles.missing, int(np.sum(~compared))
    usage = Usage(table, roles.usage.roles | dict.fromkeys(derived, "derived"), roles.usage.reasons)
    return Prepared(
        sample,
        table,
        roles.encoding,
        covariates,
        derived,
        usage,
        missing,
        other_groups,
        zeros,
        roles.cluster,
        target_values(table, target),
        _exposure(table, design),
    )


def network_inputs(table: Table, encoding: Encoding, time: str | None) -> np.ndarray:
    """The features, followed by the time as a number."""
    times = [time_numbers(table, time)] if time else []
    return np.column_stack([encoding.encode(table), *times])


def _groups(table: Table, design: Design) -> tuple[np.ndarray, tuple[str, str]]:
    """Each row's group (0, 1, or -1 for neither) and the two names, the reference first."""
    column, spellings = table.column(design.group), table.keys(design.group)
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

    chosen = (
        sorted(set(map(find, design.groups)))
        if design.groups is not None
        else list(range(len(names)))
    )
    if len(chosen) == 1:
        raise InputError(
            f"There is only one group in column {quote(column)}: {quote(names[chosen[0]])}. "
            "A comparison needs two."
        )
    if len(chosen) > 2:
        raise InputError(
            f"Column {quote(column)} has {len(names)} groups ({listed}), and a comparison needs "
            f"two. Choose them with {option('groups', ['A', 'B'])}."
        )
    if design.reference is not None and (reference := find(design.reference)) != chosen[0]:
        if reference != chosen[1]:
            raise InputError(f"{option('reference')} must be one of {option('groups')}.")
        chosen.reverse()
    groups = np.select([codes == chosen[0], codes == chosen[1]], [0, 1], -1)
    return groups, (names[chosen[0]], names[chosen[1]])


def _sample(roles: Roles, design: Design) -> tuple[Sample, Table, int]:
    """Sort the rows by their content, so that their order in the file changes nothing."""
    table, exposure = roles.table, _exposure(roles.table, design)
    targets = roles.targets / exposure
    inputs = network_inputs(table, roles.encoding, design.time)
    groups, names = _groups(table, design)
    if np.ptp(targets) == 0:
        raise InputError(
            f"The target {quote(table.column(design.target))} is constant ({targets[0]:g} in every "
            "row), so there is no difference to estimate."
        )
    units, keys = table.levels(design.unit) if design.unit else (np.zeros(len(table), int), None)
    order = np.lexsort([exposure, groups, targets, *inputs.T, units])
    table, inputs, targets = table.take(order), inputs[order], targets[order]
    units = np.arange(len(table)) if keys is None else units[order]
    keys = table.row_numbers.astype(str) if keys is None else keys
    times = inputs[:, -1] if design.time else None
    zeros = int(np.sum(targets == 0)) if design.log else 0
    if design.log:
        targets = logarithms(table, design.target, targets, times)
    groups = per_unit(table, design.group, groups[order], units)
    counted = np.ones(len(table), bool)
    sample = Sample(
        inputs, targets[:, None], units, times, counted, keys, groups, names, design.log
    )
    return replace(sample, group_column=table.column(design.group)), table, zeros


def per_unit(table: Table, column: str, values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The one value that each unit has in `column`, given rows that are sorted by unit."""
    starts = np.flatnonzero(np.diff(units, prepend=-1))
    if (differs := values != values[starts][units]).any():
        row = np.argmax(differs)
        first = starts[units[row]]
        other = f"{quote(table.keys(column)[first])} in row {table.row_numbers[first]}"
        raise table.error(column, row, f"differs from {other}, of the same unit. Make them equal")
    return values[starts]


def _exposure(table: Table, design: Design) -> np.ndarray:
    return table.numbers(design.exposure) if design.exposure else np.ones(len(table))


def _refuse_other_totals(table: Table, sample: Sample, target: str, covariates: list[str]) -> None:
    """Beside cumulative cases, cumulative deaths are more likely an outcome than a covariate."""
    same_unit = np.diff(sample.units) == 0

    def accumulates(name: str) -> bool:
        values = table.readable(name)
        steps = np.diff(values)[same_unit]
        # The three factors here are judgements.
        # A total falls only now and then, by a correction.
        rises = np.sum(steps > 0) > 20 * np.sum(steps < 0)
        # An age rises too, but it is already large at the first visit.
        from_little = steps.sum() > 2 * values[sample.starts].sum()
        # A count of days rises from little too, but in even steps.
        return bool(rises and from_little and np.std(steps) > 0.25 * np.mean(steps))

    if accumulates(target) and (totals := [name for name in covariates if accumulates(name)]):
        raise InputError(
            f"Like the target, {quote(totals[0])} adds up over time. Holding an outcome equal "
            f"would hide the effect. Pass {option('derived', totals)} if it is one, or "
            f"else name the covariates with {option('features')}."
        )
