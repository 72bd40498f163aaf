"""A long or a wide table as one record for each location and date."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.data import Table
from covjax.data.cells import quote
from covjax.data.missing_codes import refuse_codes
from covjax.data.patterns import categories, omits_zeros
from covjax.data.roles import measurements
from covjax.data.sums import addable_rows
from covjax.data.usage import Usage
from covjax.errors import InputError
from covjax.options import option

ONLY_LOCATION = "all"
# A part whose total has stood still for a week of daily reports, and then ends, has closed.
_CLOSED_AFTER = 7


class Columns(NamedTuple):
    """What to read. A wide table needs no `time`, and `target` then only names its values.

    Attributes:
        time, unit: a column, or several as "A,B".
        fill_zeros: whether an empty cell of the target is a zero; by default, if the values say so.
    """

    target: str
    time: str | None = None
    unit: str | None = None
    features: Sequence[str] = ()
    fill_zeros: bool | None = None


class Records(NamedTuple):
    """One row per location and date. `values` is (rows, 1 + features), the target first."""

    locations: np.ndarray
    codes: np.ndarray
    dates: np.ndarray
    values: np.ndarray
    counts: dict[str, int]
    usage: Usage | None = None


def is_wide(table: Table, time: str | None) -> bool:
    return not (time and table.has(time)) and len(table.header_dates()) > 1


def read_records(table: Table, columns: Columns) -> Records:
    return (_wide if is_wide(table, columns.time) else _long)(table, columns)


def row_names(table: Table, labels: list[str]) -> np.ndarray:
    """JHU's own key; or else the text columns, joined; or else the first column."""
    names = table.keys(_naming(table, labels)) if labels else np.full(len(table), "", object)
    return np.where(names == "", ONLY_LOCATION, names)


def _naming(table: Table, labels: list[str]) -> str:
    texts = [name for name in labels if table.kind(name) == "text"] or labels[:1]
    return table.column("Combined_Key" if table.has("Combined_Key") else texts)


def _long(table: Table, columns: Columns) -> Records:
    target, time, unit, features, fill_zeros = columns
    if not (target and time):
        raise InputError(
            f"Name the values in {table.name} with {option('target')}, and dates with "
            f"{option('time')}."
        )
    keys = [unit] if unit else []
    named = [part for name in (target, time, *keys, *features) for part in table.parts(name)]
    if repeated := [name for name in named if named.count(name) > 1]:
        raise InputError(f"The column {quote(repeated[0])} is named twice. Give it one role.")
    placed, _ = table.complete([time], keys)
    if placed.kind(time) == "number" and np.nanmax(placed.readable(time)) < 20_000:
        problem = (
            "is not a date. Forecasts need dates, such as 2020-03-01, or "
            f"{option('time', ['YEAR', 'WEEK'])}"
        )
        raise placed.error(time, 0, problem)
    dates = placed.dates(time)
    placed.require_unique(*keys, time)
    alone = np.zeros(len(placed), int), np.array([ONLY_LOCATION], object)
    codes, locations = placed.levels(unit) if unit else alone
    if unit:
        _refuse_two_spellings(placed, unit, dates)
    values = np.column_stack([measurements(placed, name) for name in (target, *features)])
    filled = _fill_blanks(values[:, 0], placed.blank(target), dates, fill_zeros)
    for name in np.array([target, *features])[np.isnan(values).all(0)]:
        raise InputError(f"The column {quote(str(name))} of {table.name} has no values.")
    roles = {table.column(target): "target", table.column(time): "time"}
    roles |= {table.column(name): "unit" for name in keys}
    roles |= {table.column(name): "feature" for name in features}
    counts = {"unplaced_rows": len(table) - len(placed), "filled_zeros": filled}
    return Records(locations, codes, dates, values, counts, Usage(placed, roles))


def _wide(table: Table, columns: Columns) -> Records:
    if columns.features:
        raise InputError(
            f"{table.name} has a column per date, so it holds no features. For "
            f"{option('features')}, use a table with a row per location and date."
        )
    dates, unit = table.header_dates(), columns.unit
    labels = [name for name in table.columns if name not in dates]
    placed = table.complete([], [unit])[0] if unit else table
    if labels and not (unit and table.conventions.ignore):
        placed.require_unique(*labels)
    names = placed.keys(unit) if unit else row_names(placed, labels)
    if not unit and len(set(names)) < len(names):
        raise InputError(
            f"Name the column that tells the rows of {table.name} apart with {option('unit')}."
        )
    in_order = sorted(dates, key=dates.__getitem__)
    values = np.column_stack([placed.numbers(name) for name in in_order])
    refuse_codes(placed, in_order, values)
    blank = np.isnan(values)
    for i in np.flatnonzero(blank.any(axis=0)):
        blank[:, i] = placed.blank(in_order[i])
    filled = _fill_blanks(values, blank, np.arange(len(dates)), columns.fill_zeros)
    added = addable_rows(placed, values, names, labels)
    shared = pd.Series(names[added]).duplicated(keep=False).to_numpy()
    parts = np.where(shared[:, None], _carry_closed(values[added]), values[added])
    sums = pd.DataFrame(parts).groupby(names[added]).sum(skipna=False)
    codes, days = np.indices(sums.shape).reshape(2, -1)
    counts = {"unplaced_rows": len(table) - len(placed), "summed_rows": len(parts) - len(sums)}
    roles = dict.fromkeys(dates, "target")
    roles |= {table.column(unit) if unit else _naming(placed, labels): "unit"} if labels else {}
    return Records(
        sums.index.to_numpy(object),
        codes,
        np.array([dates[name] for name in in_order], "datetime64[D]")[days],
        sums.to_numpy().reshape(-1, 1),
        counts | {"filled_zeros": filled},
        Usage(placed.take(added, "other rows of their unit already count them"), roles),
    )


def _refuse_two_spellings(table: Table, unit: str, dates: np.ndarray) -> None:
    """North and NORTH, or 01001 and 1001, are one series if they never share a date."""
    codes, spellings = table.levels(unit)
    unpadded = pd.Series(spellings, dtype=str).str.replace(r"^0*(\d+)(\.0+)?$", r"\1", regex=True)
    places = categories(unpadded.to_numpy(object))[0]
    for place in np.flatnonzero(np.bincount(places) > 1):
        rows = np.flatnonzero(places[codes] == place)
        if len(np.unique(dates[rows])) == len(rows):
            other = rows[np.argmax(codes[rows] != codes[rows[0]])]
            first = quote(spellings[codes[rows[0]]])
            raise table.error(unit, other, f"continues the series {first}. Spell them alike")


def _fill_blanks(
    values: np.ndarray, blank: np.ndarray, times: np.ndarray, wanted: bool | None
) -> int:
    """Write zeros into the blanks of `values`, if that is what they mean. Gives how many."""
    if wanted is None and not np.isnan(values).all():
        # Blanks after the last report may be times that have not been reported yet.
        blank = blank & (times <= np.broadcast_to(times, values.shape)[~np.isnan(values)].max())
        # A column that is only filled in once a week has far more blanks than zeros are due.
        wanted = omits_zeros(values, blank.sum(), at_most=3)
    if not wanted:
        return 0
    values[blank] = 0
    return int(blank.sum())


def _carry_closed(values: np.ndarray) -> np.ndarray:
    """A part that stood still and then ended, such as a ship, must not end its whole unit."""
    carried = pd.DataFrame(values).ffill(axis=1).to_numpy()
    last = values.shape[1] - 1 - np.argmax(~np.isnan(values[:, ::-1]), axis=1)
    before = carried[np.arange(len(values)), np.maximum(last - _CLOSED_AFTER, 0)]
    closed = (before == carried[:, -1]) & ~np.any(np.diff(carried, axis=1) < 0, axis=1)
    ended = closed[:, None] & (np.arange(values.shape[1]) > last[:, None])
    # A part that never had a value adds nothing.
    return np.where(np.isnan(carried[:, -1:]), 0, np.where(ended, carried, values))
