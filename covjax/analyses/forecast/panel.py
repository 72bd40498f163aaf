"""Records as series on one grid of days, weeks or months."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.forecast.records import Records
from covjax.data.calendars import ONE_DAY, ONE_MONTH, ONE_YEAR
from covjax.data.cells import quote
from covjax.data.usage import Usage
from covjax.errors import InputError
from covjax.options import option

MONTH = 30
"""The `step` of a monthly panel, whatever the length of its months."""

_PERIODS = {1: "day", 7: "week", MONTH: "month"}
_MOST_CELLS = 50_000_000  # 400 MB in float64; a judgement
_LARGEST_VALUE = 1e30  # the networks add values up in float32, which ends at 3e38


class Panel(NamedTuple):
    """`values` is (1 + features, times, locations), NaN where missing; `step` is in days.

    `counts` says how often each rule for faulty data applied, and `absent` at which times and
    locations a long table has no row, after that location's first. With `yearly`, weeks start
    again on each 1 January, 52 to a year.
    """

    locations: np.ndarray
    start: np.datetime64
    step: int
    values: np.ndarray
    counts: dict[str, int]
    absent: np.ndarray | None = None
    usage: Usage | None = None
    yearly: bool = False

    @property
    def length(self) -> int:
        return self.values.shape[1]

    @property
    def period(self) -> str:
        return _PERIODS[self.step]

    def date(self, time: int | np.ndarray) -> np.ndarray:
        """The dates of these times, which may lie outside the panel."""
        time = np.asarray(time, int)
        if self.step == MONTH:
            month = self.start.astype("datetime64[M]")
            first, after = (
                (month + (time + i) * ONE_MONTH).astype("datetime64[D]") for i in (0, 1)
            )
            at_end = (self.start + ONE_DAY).astype("datetime64[M]") > month
            last = after - ONE_DAY
            return last if at_end else np.minimum(first + (self.start - month), last)
        if self.yearly:
            year = self.start.astype("datetime64[Y]")
            week, weekday = divmod((self.start - year).astype(int), 7)
            years, weeks = np.divmod(week + time, 52)
            new_year = (year + years * ONE_YEAR).astype("datetime64[D]")
            return new_year + (7 * weeks + weekday) * ONE_DAY
        return self.start + time * self.step * ONE_DAY


def to_panel(records: Records, name: str) -> Panel:
    """Put the records on a grid that runs from the target's first value to its last."""
    days = records.dates.astype(int)
    reported = ~np.isnan(records.values[:, 0])
    if not reported.any():
        raise InputError(f"{name} has no values to forecast from.")
    for row, column in np.argwhere(np.abs(records.values) > _LARGEST_VALUE):
        raise InputError(
            f"{name} has {records.values[row, column]:g} on {records.dates[row]}, which is too "
            "large to forecast from. Correct the cell, or empty it."
        )
    step = _step(records.codes[reported], records.dates[reported], name)
    times, on_grid, yearly = days, np.ones(len(days), bool), False
    if step == MONTH:
        times = records.dates.astype("datetime64[M]").astype(int)
    elif step == 7:
        times, on_grid, yearly = _weeks(records, reported, name)
    first, last = times[reported & on_grid].min(), times[reported & on_grid].max()
    shape = records.values.shape[1], last - first + 1, len(records.locations)
    start, end = records.dates[reported & on_grid].min(), records.dates[reported].max()
    if np.prod(shape) > _MOST_CELLS:
        raise InputError(
            f"{name} has {shape[2]:,} series from {start} to {end}, which is too much to hold. "
            "Check those two dates, or split the file."
        )
    kept = on_grid & (first <= times) & (times <= last)
    # A report outranks an empty row of the same month.
    rows = np.concatenate([np.flatnonzero(kept & ~reported), np.flatnonzero(kept & reported)])
    values, listed = np.full(shape, np.nan), np.zeros(shape[1:], bool)
    values[:, times[rows] - first, records.codes[rows]] = records.values[rows].T
    listed[times[rows] - first, records.codes[rows]] = True
    counts = records.counts | {"incomplete_weeks": int(np.sum(reported & ~on_grid))}
    return Panel(
        records.locations, start, step, values, counts, holes(listed), records.usage, yearly
    )


def holes(listed: np.ndarray) -> np.ndarray:
    """Where (times, locations) are not listed, after a location's first time."""
    return np.logical_or.accumulate(listed) & ~listed


def _step(codes: np.ndarray, dates: np.ndarray, name: str) -> int:
    """A day, a week or a month, from the gaps between each location's reports."""
    order = np.lexsort((dates, codes))
    same = np.diff(codes[order]) == 0
    gaps = np.diff(dates[order]).astype(int)[same]
    if not gaps.size or np.mean(gaps == 1) >= 0.1:
        return 1
    if np.mean(gaps == 7) >= 0.25:
        return 7
    months = np.diff(dates[order].astype("datetime64[M]")).astype(int)[same]
    if months.min() == 1 and np.mean(months == 1) >= 0.25:
        return MONTH
    raise InputError(
        f"The dates in {name} are typically {np.median(gaps):.0f} days apart. "
        "Forecasts need a daily, weekly or monthly series."
    )


def _weeks(
    records: Records, reported: np.ndarray, name: str
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each record's week, whether it is a whole one, and whether weeks count from 1 January."""
    days = records.dates.astype(int)
    on_grid = days % 7 == np.bincount(days[reported] % 7).argmax()
    # A location's last week may be dated early, because it is not over.
    latest = np.full(len(records.locations), days.min())
    np.maximum.at(latest, records.codes[reported], days[reported])
    astray = reported & ~on_grid & (days < latest[records.codes])
    years = records.dates.astype("datetime64[Y]")
    week, weekday = np.divmod((records.dates - years).astype(int), 7)
    whole = week < 52  # the year's last day or two are no week
    if not on_grid[reported].all() and np.ptp(weekday[reported & whole]) == 0:
        return 52 * years.astype(int) + week, whole, True
    for row in np.flatnonzero(astray):
        usual = pd.Timestamp(records.dates[on_grid][0]).day_name()
        raise InputError(
            f"The weeks in {name} are dated on {usual}s, but "
            f"{quote(records.locations[records.codes[row]])} has {records.dates[row]}. "
            "Date every week by the same weekday."
        )
    return days // 7, on_grid, False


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
        raise InputError(
            f"There is no whole week from Sunday to Saturday. Leave out {option('weekly', True)}."
        )
    counts = panel.counts | {"incomplete_weeks": int(begun.sum()) * cut}
    start = panel.start + np.timedelta64(6 + -lead % 7, "D")
    return Panel(panel.locations, start, 7, values, counts, usage=panel.usage)


def _closed(missing: np.ndarray) -> np.ndarray:
    """The days on which no report is due, such as weekends, as (columns, weeks, 7, locations).

    They have none for the third week running, while other days of each of those weeks do.
    """
    skipped = missing & ~missing.all(2, keepdims=True)
    closed = np.zeros_like(skipped)
    closed[:, 2:] = skipped[:, 2:] & skipped[:, 1:-1] & skipped[:, :-2]
    return closed
