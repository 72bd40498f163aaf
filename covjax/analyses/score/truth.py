"""What happened, in the terms of one target's forecasts."""

import dataclasses
import functools

import numpy as np
import pandas as pd

from covjax.analyses.forecast.panel import holes
from covjax.analyses.forecast.reading import lacks_zero_rows
from covjax.analyses.forecast.records import Columns, read_records
from covjax.analyses.forecast.totals import is_running_total, looks_cumulative
from covjax.analyses.forecast.versions import Versions, read_versions
from covjax.analyses.hubs.observed import (
    find_columns,
    first_of,
    numeric_rows,
    positions,
    rows_where,
    says_total,
    without_copies,
)
from covjax.analyses.hubs.periods import DAYS, Period, shift
from covjax.analyses.score.gathering import KEYS, first_rows, number_rows
from covjax.analyses.score.layout import TARGET_COLUMNS, split_target
from covjax.analyses.score.pairing import days
from covjax.analyses.score.submissions import FACTS
from covjax.data import Table
from covjax.data.calendars import ONE_DAY
from covjax.data.cells import quote
from covjax.data.usage import Usage
from covjax.errors import InputError
from covjax.options import option

_FEWEST_DATES = 4  # to tell a weekly series from a few rows of a daily one
_ADJECTIVES = {"day": "daily", "week": "weekly", "month": "monthly"}


@dataclasses.dataclass(frozen=True)
class Truth:
    """One target's observations.

    Attributes:
        units: the forecasts' columns that choose a series.
        period: that of the forecasts.
        total: whether the table holds running totals.
        rises: whether the forecasts are of new counts, whatever the table holds.
        fill_zeros: whether a date without a row counts as zero.
        latest: the latest version as it is written, as dates × series.
    """

    table: Table
    columns: Columns
    versions: Versions | None
    units: list[str]
    period: Period
    total: bool
    rises: bool
    fill_zeros: bool
    notes: list[str]
    latest: pd.DataFrame
    usage: Usage | None

    def series(self, as_of: np.datetime64 | None = None) -> pd.DataFrame:
        """The periods' last days × series: the latest version, or that of an earlier day."""
        given = self.latest
        if self.versions and as_of is not None:
            given, _ = _spread(self.versions.at(as_of), self.columns)
            given = given.reindex(columns=self.latest.columns)
        given = _with_zeros(given) if self.fill_zeros else given
        if self.period == "month":
            given = given if _is_daily(given) else _by_month_end(given)
        if self.total and self.rises:
            before = pd.DatetimeIndex(shift(given.index, -1, self.period))
            return given - given.reindex(before).to_numpy()
        if self.total or self.period == "day" or not _is_daily(given):
            return given
        daily = given.asfreq("D")
        if self.period == "week":
            return daily.rolling(7).sum()
        months = daily.resample("ME")
        return months.sum().where(months.count().eq(months.size().index.day, axis=0))

    def places(self, keys: pd.DataFrame) -> np.ndarray:
        """Each forecast's column in `series`, or -1."""
        units = self.units or ["location"]
        number = number_rows((keys[name] for name in units), len(keys))
        wanted = [", ".join(row) for row in keys[units].iloc[first_rows(number)].to_numpy()]
        return positions(self.latest.columns, wanted)[number]

    def outcomes(self, keys: pd.DataFrame) -> np.ndarray:
        """Each forecast's outcome in the latest version, or NaN."""
        series = self.series()
        ends = days(keys["target_end_date"])
        calendar = np.arange(ends.min(), ends.max() + ONE_DAY, ONE_DAY)
        rows = series.index.get_indexer(shift(calendar, 0, self.period))
        rows = rows.take((ends - calendar[0]).view(np.int64))
        # What is not found has the position -1, which is the padding.
        padded = np.pad(series.to_numpy(float), (0, 1), constant_values=np.nan)
        return padded[rows, self.places(keys)]


def require_matchable(table: Table, targets: list[str], named: Columns) -> None:
    """Refuse to score deaths and cases against the same numbers."""
    by_name = not named.target and any(column_for(table, target) for target in targets)
    if len(targets) > 1 and not (by_name or first_of(table, *TARGET_COLUMNS)):
        raise InputError(
            f"{table.name} does not say which of the forecasts' targets it holds. Choose that one "
            f"with {option('target')}: {', '.join(map(quote, targets[:12]))}."
        )


def column_for(table: Table, target: str) -> str | None:
    """The column named as the target: for the older hubs' "inc death", also "deaths"."""
    return first_of(table, target, target.removeprefix("inc ") + "s") if target else None


def rows_for(table: Table, target: str, only_target: bool, named: Columns) -> Table:
    """The rows that observe a target, by a column of targets or by a column of its name."""
    own, labels = named.target or column_for(table, target), first_of(table, *TARGET_COLUMNS)
    if labels and target and (named.target or not own):
        return rows_where(table, labels, lambda text: split_target(text)[0] == target)
    return table if only_target or labels or own else table.take([])


def read_truth(
    table: Table,
    keys: pd.DataFrame,
    task_ids: list[str],
    named: Columns,
    period: Period | None,
    cumulative: bool | None,
) -> Truth:
    """The observations for the forecasts `keys`, which are of one target.

    Args:
        table: the rows of that target.
        task_ids: the further columns that tell the forecasts apart.
        named: the table's columns that the user named.
        period: the forecasts', if it is known.
    """
    target, table = keys["target"].iloc[0], numeric_rows(table)
    shared = [name for name in keys.columns.drop([*KEYS, *FACTS]) if table.has(name)]
    wanted = {name: list(keys[name].unique()) for name in ("location", *task_ids)}
    ends = days(keys["target_end_date"].drop_duplicates())
    named = named._replace(target=named.target or column_for(table, target) or "")
    columns, units = find_columns(table, named, wanted, ends)
    for name in shared if columns.time and not named.unit else ():
        if name not in units and _splits(table, columns, name):
            wanted[name] = list(keys[name].unique())
            columns, units = find_columns(table, named, wanted, ends)
    table = without_copies(table, columns)
    versions = read_versions(table, columns)
    now = versions.latest() if versions else table
    (latest, usage), notes = _spread(now, columns), []
    if versions:
        notes.append(f"The truth is its latest version, of {versions.dates[-1]}.")
        versions = versions if len(versions.dates) > 1 else None
    rises = says_total(target) is False
    if (total := cumulative) is None:
        total = _is_total(table, latest, columns, target, summed=period != "day")
    period = _settle_period(period, latest, ends, total and not rises, table.name)
    complete = bool(columns.time) and not now.missing(columns.target).any()
    zeros = _absent_zeros(latest) if complete and not total else 0
    if zeros:
        notes.append(
            f"The truth has small counts but no zero, so {zeros:,} absent rows count as zero."
        )
    if total and rises:
        notes.append(f"The truth is read as a running total, so {target} is its rise.")
    elif not total and period != "day" and _is_daily(latest):
        notes.append(f"The truth is daily, so it is summed over each {period} that is forecast.")
    return Truth(
        table, columns, versions, units, period, total, rises, zeros > 0, notes, latest, usage
    )


def _splits(table: Table, columns: Columns, name: str) -> bool:
    """Whether a column of labels tells apart rows of one date and location."""
    if table.column(name) == table.column(columns.target) or table.kind(name) == "date":
        return False
    codes = [table.levels(one)[0] for one in (columns.time, columns.unit) if one]
    rows = functools.partial(number_rows, length=len(table))
    finer = rows([*codes, table.levels(name)[0]])
    valued = rows([*codes, table.levels(columns.target)[0]])
    return rows(codes).max() < min(finer.max(), valued.max())


def _spread(table: Table, columns: Columns) -> tuple[pd.DataFrame, Usage | None]:
    """The values as dates × series, and what was used for them."""
    if columns.time:
        table = table.take(~table.missing(columns.target), "they have no value")
    if not len(table):
        return pd.DataFrame(index=pd.DatetimeIndex([])), None
    records = read_records(table, columns)
    dates, rows = np.unique(records.dates, return_inverse=True)
    values = np.full((len(dates), len(records.locations)), np.nan)
    values[rows, records.codes] = records.values[:, 0]
    return pd.DataFrame(values, pd.DatetimeIndex(dates), list(records.locations)), records.usage


def _is_total(
    table: Table, series: pd.DataFrame, columns: Columns, target: str, summed: bool
) -> bool:
    """The shared reader's answer. It asks only if the outcomes would differ by it."""
    values, said = series.to_numpy(float), says_total(target)
    if said is not None and first_of(table, *TARGET_COLUMNS) and not column_for(table, target):
        return said  # the rows are labelled as the target itself
    if said:
        changes = series.ffill().diff().to_numpy()
        if np.sum(changes < 0) >= max(np.sum(changes > 0) / 2, _FEWEST_DATES):
            raise InputError(
                f"{quote(target)} is a running total, but the values in {table.name} often fall. "
                f"Name its totals with {option('observed')}; or if these are they, pass "
                f"{option('cumulative', True)}."
            )
        return True
    if said is False or (summed and _is_daily(series)):
        return is_running_total(values, columns.target if columns.time else "")
    return looks_cumulative(values)


def _is_daily(series: pd.DataFrame) -> bool:
    return bool(np.any(np.diff(series.index) == ONE_DAY))


def _by_month_end(series: pd.DataFrame) -> pd.DataFrame:
    return series.set_axis(pd.DatetimeIndex(shift(series.index, 0, "month")))


def _own_period(series: pd.DataFrame) -> Period | None:
    gaps = np.diff(series.index) // ONE_DAY
    if np.any(gaps == 1):
        return "day"
    if len(gaps) and np.median(gaps) == 7:
        return "week"
    return "month" if len(gaps) and gaps.min() >= 28 and np.median(gaps) <= 31 else None


def _settle_period(
    period: Period | None, series: pd.DataFrame, ends: np.ndarray, totals: bool, name: str
) -> Period:
    """The forecasts' period, once it is clear that the truth can be brought to it."""
    own = _own_period(series)
    if period is None:
        daily_ends = np.any(np.diff(np.sort(ends)).astype(int) == 1)
        if own == "day" and not (daily_ends or totals):
            raise InputError(
                f"{name} is daily, and the forecasts do not show whether they are of a day, or of "
                f"the week or month that ends on it. Say which with {option('period')}."
            )
        return own or "day"
    differs = own not in (None, "day", period) and len(series) >= _FEWEST_DATES
    repeats = period == "month" and own != "day" and not _by_month_end(series).index.is_unique
    # Weekly forecasts may be scored on every fourth week alone.
    if repeats or (differs and not totals and (own, period) != ("month", "week")):
        raise InputError(
            f"The forecasts are {_ADJECTIVES[period]}, but {name} is "
            f"{_ADJECTIVES[own or 'week']}. Give a truth for each day or {period}; or if the "
            f"forecasts are of another period, name it with {option('period')}."
        )
    return period


def _on_grid(series: pd.DataFrame) -> pd.DataFrame:
    own = _own_period(series)
    return series.asfreq(f"{DAYS[own]}D") if own in ("day", "week") else series


def _absent_zeros(series: pd.DataFrame) -> int:
    """Counts from a list of cases have no row where there was none."""
    grid = _on_grid(series).to_numpy()
    absent = holes(~np.isnan(grid))
    return int(absent.sum()) if lacks_zero_rows(grid, absent) else 0


def _with_zeros(series: pd.DataFrame) -> pd.DataFrame:
    grid = _on_grid(series)
    return series.combine_first(grid.mask(holes(grid.notna().to_numpy()), 0))
