"""A long or JHU-wide table as series on one grid of days or weeks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.data import Table
from covjax.data.cells import quote
from covjax.errors import InputError

ONLY_LOCATION = "all"
_MOST_CELLS = 50_000_000


class Columns(NamedTuple):
    """What to read. A wide table needs no `time`, and `target` then only names its values."""

    target: str
    time: str | None = None
    unit: str | None = None
    features: Sequence[str] = ()


class Records(NamedTuple):
    """One row per location and date. `values` is (rows, 1 + features), the target first."""

    locations: np.ndarray
    codes: np.ndarray
    dates: np.ndarray
    values: np.ndarray
    counts: dict[str, int]


class Panel(NamedTuple):
    """`values` is (1 + features, times, locations), NaN where missing; `step` is in days.

    `counts` says how often each rule for faulty data applied, and `absent` at which times and
    locations a long table has no row, after that location's first.
    """

    locations: np.ndarray
    start: np.datetime64
    step: int
    values: np.ndarray
    counts: dict[str, int]
    absent: np.ndarray | None = None

    @property
    def length(self) -> int:
        return self.values.shape[1]

    @property
    def period(self) -> str:
        return "day" if self.step == 1 else "week"

    def date(self, time: int | np.ndarray) -> np.ndarray:
        return self.start + np.asarray(time * self.step, "timedelta64[D]")


def is_wide(table: Table, time: str | None) -> bool:
    return not (time and table.has(time)) and len(table.header_dates()) > 1


def read_records(table: Table, columns: Columns) -> Records:
    return (_wide if is_wide(table, columns.time) else _long)(table, columns)


def _long(table: Table, columns: Columns) -> Records:
    target, time, unit, features = columns
    if not (target and time):
        raise InputError(f"Name the values in {table.name} with --target, and dates with --time.")
    keys = [unit] if unit else []
    named = [table.column(name) for name in (target, time, *keys, *features)]
    if repeated := [name for name in named if named.count(name) > 1]:
        raise InputError(f"The column {quote(repeated[0])} is named twice. Give it one role.")
    placed, _ = table.complete([time], keys)
    dates = placed.times(time)
    if dates.dtype.kind != "M":
        raise placed.error(time, 0, "is not a date. Forecasts need dates, such as 2020-03-01")
    placed.require_unique(*keys, time)
    alone = np.zeros(len(placed), int), np.array([ONLY_LOCATION], object)
    codes, locations = placed.levels(unit) if unit else alone
    values = np.column_stack([placed.numbers(name) for name in (target, *features)])
    for name in np.array([target, *features])[np.isnan(values).all(0)]:
        raise InputError(f"The column {quote(str(name))} of {table.name} has no values.")
    return Records(locations, codes, dates, values, {"unplaced_rows": len(table) - len(placed)})


def _wide(table: Table, columns: Columns) -> Records:
    if columns.features:
        raise InputError(
            f"{table.name} has a column per date, so it holds no features. For --features, "
            "use a table with a row per location and date."
        )
    dates = table.header_dates()
    labels = [name for name in table.columns if name not in dates]
    placed = table.complete([], [columns.unit])[0] if columns.unit else table
    if labels:
        placed.require_unique(*labels)
    names = placed.keys(columns.unit) if columns.unit else row_names(placed, labels)
    if not columns.unit and len(set(names)) < len(names):
        raise InputError(f"Name the column that tells the rows of {table.name} apart with --unit.")
    rows = pd.DataFrame({date: placed.numbers(name) for name, date in dates.items()})
    sums = rows.groupby(names).sum(skipna=False)
    codes, days = np.indices(sums.shape).reshape(2, -1)
    return Records(
        sums.index.to_numpy(object),
        codes,
        np.array(list(dates.values()), "datetime64[D]")[days],
        sums.to_numpy().reshape(-1, 1),
        {"unplaced_rows": len(table) - len(placed), "summed_rows": len(placed) - len(sums)},
    )


def row_names(table: Table, labels: list[str]) -> np.ndarray:
    """JHU's own key; or else the text columns, joined; or else the first column."""
    texts = [name for name in labels if table.kind(name) == "text"] or labels[:1]
    parts = [
        table.keys(name) for name in (["Combined_Key"] if table.has("Combined_Key") else texts)
    ]
    names = [", ".join(filter(None, (part[i] for part in parts))) for i in range(len(table))]
    return np.array([name or ONLY_LOCATION for name in names], object)


def to_panel(records: Records, name: str) -> Panel:
    """Put the records on a grid that runs from the target's first value to its last."""
    days = records.dates.astype(int)
    reported = ~np.isnan(records.values[:, 0])
    if not reported.any():
        raise InputError(f"{name} has no values to forecast from.")
    step = _step(records.codes[reported], days[reported], name)
    on_grid = _on_grid(records, reported, name) if step == 7 else np.ones(len(days), bool)
    first, last = days[reported & on_grid].min(), days[reported & on_grid].max()
    shape = records.values.shape[1], (last - first) // step + 1, len(records.locations)
    start, end = np.array([first, last], "datetime64[D]")
    if np.prod(shape) > _MOST_CELLS:
        raise InputError(
            f"{name} has {shape[2]:,} series from {start} to {end}, which is too much to hold. "
            "Check those two dates, or split the file."
        )
    values, kept = np.full(shape, np.nan), on_grid & (first <= days) & (days <= last)
    values[:, (days[kept] - first) // step, records.codes[kept]] = records.values[kept].T
    listed = np.zeros(shape[1:], bool)
    listed[(days[kept] - first) // step, records.codes[kept]] = True
    counts = records.counts | {"incomplete_weeks": int(np.sum(reported & ~on_grid))}
    return Panel(records.locations, start, step, values, counts, holes(listed))


def holes(listed: np.ndarray) -> np.ndarray:
    """Where (times, locations) are not listed, after a location's first time."""
    return np.logical_or.accumulate(listed) & ~listed


def _step(codes: np.ndarray, days: np.ndarray, name: str) -> int:
    """1 or 7, from the gaps between each location's reports."""
    order = np.lexsort((days, codes))
    gaps = np.diff(days[order])[np.diff(codes[order]) == 0]
    if not gaps.size or np.mean(gaps == 1) >= 0.1:
        return 1
    if np.mean(gaps == 7) >= 0.25:
        return 7
    raise InputError(
        f"The dates in {name} are typically {np.median(gaps):.0f} days apart. "
        "Forecasts need a daily or a weekly series."
    )


def _on_grid(records: Records, reported: np.ndarray, name: str) -> np.ndarray:
    """Which weekly records fall on the usual weekday. Only a location's last one may not."""
    days = records.dates.astype(int)
    on_grid = days % 7 == np.bincount(days[reported] % 7).argmax()
    latest = np.full(len(records.locations), days.min())
    np.maximum.at(latest, records.codes[reported], days[reported])
    for row in np.flatnonzero(reported & ~on_grid & (days < latest[records.codes])):
        usual = pd.Timestamp(records.dates[on_grid][0]).day_name()
        raise InputError(
            f"The weeks in {name} are dated on {usual}s, but "
            f"{quote(records.locations[records.codes[row]])} has {records.dates[row]}. "
            "Date every week by the same weekday."
        )
    return on_grid


def to_weeks(panel: Panel, totals: Sequence[bool]) -> Panel:
    """Days as weeks from Sunday to Saturday: a running total's last value, or else the sum."""
    lead = pd.Timestamp(panel.start).isoweekday() % 7
    tail = -(lead + panel.length) % 7
    days = np.pad(panel.values, ((0, 0), (lead, tail), (0, 0)), constant_values=np.nan)
    days = days.reshape(len(days), -1, 7, len(panel.locations))
    closed = _closed(np.isnan(days))
    last = np.take_along_axis(days, 6 - np.argmin(closed[:, :, ::-1], 2, keepdims=True), 2)
    values = np.where(np.array(totals)[:, None, None], last[:, :, 0], days.sum(2, where=~closed))
    begun = ~np.isnan(days[0, -1]).all(0)
    cut = bool(np.any(begun & ~closed[0, -1, 7 - tail :]))
    values = values[:, bool(lead) : values.shape[1] - cut]
    if not values.size:
        raise InputError("There is no whole week from Sunday to Saturday. Leave out --weekly.")
    counts = panel.counts | {"incomplete_weeks": int(begun.sum()) * cut}
    start = panel.start + np.timedelta64(6 + -lead % 7, "D")
    return Panel(panel.locations, start, 7, values, counts)


def _closed(missing: np.ndarray) -> np.ndarray:
    """Of (columns, weeks, 7, locations), the days on which no report is due, such as weekends.

    They have none for the third week running, while other days of each of those weeks do.
    """
    skipped = missing & ~missing.all(2, keepdims=True)
    closed = np.zeros_like(skipped)
    closed[:, 2:] = skipped[:, 2:] & skipped[:, 1:-1] & skipped[:, :-2]
    return closed
