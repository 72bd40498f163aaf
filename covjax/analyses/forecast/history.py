"""The rules for faulty reports.

Every array here is (times, locations), and its value at a time depends on nothing later, which
is what keeps a backtest honest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.forecast.panel import Panel

STALE_WEEKS = 4
"""A series with no usable value for more weeks than this, or months, is not forecast."""
WARM_UP_WEEKS = 2
"""The history that gives a series its first growth rate. Six days are enough to forecast, too."""
FEWEST_PERIODS = 6
"""The length of the shortest table that is forecast."""

# A Poisson count of this mean is zero only once in 20,000 times, so a zero is then a faulty report.
_BUSY = 10


class Series(NamedTuple):
    """One column of a panel, cleaned.

    Attributes:
        reported: the values as they were given, but for a total's false zeros.
        new: the amount per period, NaN where it is missing or faulty.
        level: the mean of `new` over the last week, or the latest such mean.
        unit: the amount below which changes count as differences, not as ratios.
        whole: whether all values so far are whole numbers.
        signed: whether negative values have been too common to be corrections.
        counts: how often each rule applied.
    """

    reported: np.ndarray
    new: np.ndarray
    level: np.ndarray
    unit: np.ndarray
    whole: np.ndarray
    signed: np.ndarray
    counts: dict[str, int]


class History(NamedTuple):
    """A cleaned panel.

    Attributes:
        columns: the target, then the features.
        period: "day", "week" or "month".
        years: the middle of each period, as a share of its year.
        latest: the time of the target's latest usable value.
        ready: whether there is enough to forecast from, and recent enough.
        usable: whether the target's value is an outcome to learn from: there, and no correction.
        silent: whether every new amount so far is zero.
    """

    columns: list[Series]
    cumulative: bool
    period: str
    years: np.ndarray
    latest: np.ndarray
    ready: np.ndarray
    usable: np.ndarray
    silent: np.ndarray

    @property
    def target(self) -> Series:
        return self.columns[0]

    @property
    def week(self) -> int:
        """The periods over which growth is measured: seven days, or else one period."""
        return _week(self.period)

    def years_back(self, years: int) -> int:
        """The periods in that many years. Days come in whole weeks, so that weekdays match."""
        return 12 * years if self.period == "month" else round(years * 365.25 / 7) * self.week


def clean(panel: Panel, totals: Sequence[bool], bridge_zeros: bool = False) -> History:
    """Apply the rules for faulty reports.

    Args:
        totals: whether each column is a running total.
        bridge_zeros: take a zero in a busy weekly series for a late report, as the stored models
            of covjax 0.1.0 expect.
    """
    week, each = _week(panel.period), zip(panel.values, totals, strict=True)
    columns = [_clean(values, total, week, bridge_zeros) for values, total in each]
    target, times = columns[0], np.arange(panel.length)[:, None]
    latest = _latest(~np.isnan(target.reported if totals[0] else target.new))
    first = np.argmax(~np.isnan(target.reported), axis=0)
    ready = latest - first + 1 >= periods_until_ready(week)
    ready &= times - latest <= STALE_WEEKS * week
    silent = ~np.logical_or.accumulate(np.abs(target.new) > 0)
    usable = (target.reported >= 0) | (target.signed & ~np.isnan(target.reported))
    ready &= ~np.isnan(target.level)
    return History(columns, totals[0], panel.period, _years(panel), latest, ready, usable, silent)


def periods_until_ready(week: int) -> int:
    """The history that one series needs: two weeks or months, or six days."""
    return min(WARM_UP_WEEKS * week, FEWEST_PERIODS)


def periods_needed(week: int, horizon: int) -> int:
    """To learn from a table: a growth rate, and then a few outcomes at the furthest horizon."""
    return WARM_UP_WEEKS * week + horizon + max(week, 4)


def first_origin(history: History, horizon: int) -> int:
    """The earliest time with enough before it to learn from. It may lie beyond the history."""
    learnable = np.append(np.any(history.ready[:-1] & history.usable[1:], axis=1), True)
    start = max(int(learnable.argmax()) - periods_until_ready(history.week), -1)
    return start + periods_needed(history.week, horizon)


def _week(period: str) -> int:
    return 7 if period == "day" else 1


def _years(panel: Panel) -> np.ndarray:
    dates = pd.DatetimeIndex(panel.date(np.arange(panel.length)))
    if panel.period == "month":
        return (dates.month.to_numpy() - 0.5) / 12
    # A week is dated by its last day, unless that is a Monday, on which weeks begin.
    to_middle = 0 if panel.period == "day" else 3 if dates[0].day_of_week == 0 else -3
    return (dates.day_of_year.to_numpy() - 0.5 + to_middle) / 365.25


def _clean(reported: np.ndarray, total: bool, week: int, bridge_zeros: bool) -> Series:
    if total:  # a total that drops to zero is taken as not reported
        reported = np.where(
            (reported == 0) & (np.fmax.accumulate(reported) >= _BUSY), np.nan, reported
        )
    present = ~np.isnan(reported)
    new = _increments(reported) if total else reported.copy()
    whole = np.logical_and.accumulate(~present | (reported == np.round(reported)))
    seen = np.cumsum(present, axis=0)
    signed = _signed(new < 0, seen, whole) & (not total)
    corrections = (new < 0) & ~signed
    if total and corrections.any():
        corrections |= _rebounds(reported, new, week)
    new[corrections] = np.nan
    counts = {
        "missing_values": int(np.sum(~present & (seen > 0))),
        "corrections": int(corrections.sum()),
    }
    if bridge_zeros and week == 1:
        skipped = (new == 0) & (shift(_carried(new), 1) >= _BUSY) & whole & ~signed
        backlog = shift(skipped, 1) == 1
        new = np.where(skipped, np.nan, np.where(backlog, new / 2, new))
    size = np.nancumsum(np.abs(new), axis=0) / np.maximum(seen, 1)
    unit = np.select([size == 0, signed, whole], [1, 3 * size, 1], size / 100)
    return Series(reported, new, _level(new, week), unit, whole, signed, counts)


def _signed(negative: np.ndarray, seen: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Whether negative values have so far been too common to be corrections.

    That takes at least three. Among whole numbers they must be over a third of all, and among
    other numbers over a tenth, or three in a row. The shares are judgements.
    """
    count = np.cumsum(negative, axis=0)
    in_a_row = np.logical_or.accumulate(count - shift(count, 3) == 3)
    return (count >= 3) & np.where(whole, count > seen / 3, in_a_row | (count > seen / 10))


def _increments(totals: np.ndarray) -> np.ndarray:
    """The rise per period since the previous report."""
    gaps = np.arange(len(totals))[:, None] - shift(_latest(~np.isnan(totals)), 1)
    return (totals - shift(_carried(totals), 1)) / gaps


def _rebounds(totals: np.ndarray, new: np.ndarray, week: int) -> np.ndarray:
    """Where a total jumps back after a fall, which was then a slip and no correction.

    The jump makes up half of the fall or more, and the rise per period is nearer to the usual one
    if it is measured from before the fall.
    """
    times, previous = np.arange(len(totals))[:, None], shift(_carried(totals), 1)
    before, depth, since = (
        _carried(np.where(new < 0, values, np.nan))
        for values in (previous, previous - totals, shift(_latest(~np.isnan(totals)), 1))
    )
    usual = shift(_level(np.where(new < 0, np.nan, new), week), 1)
    across = (totals - before) / (times - since)
    jumps = (previous < before) & (totals - previous >= depth / 2)
    return jumps & (np.abs(across - usual) < np.abs(new - usual)) & (new > usual)


def _carried(values: np.ndarray) -> np.ndarray:
    """The latest value that is not NaN."""
    return np.take_along_axis(values, _latest(~np.isnan(values)).clip(0), 0)


def _level(new: np.ndarray, week: int) -> np.ndarray:
    # Leaving a missing day out would bias the mean wherever weekdays differ.
    filled = np.where(np.isnan(new), shift(new, week), new)
    return _carried(trailing_mean(filled, week))


def _latest(mask: np.ndarray) -> np.ndarray:
    """The latest time at which `mask` held, or -1."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask))[:, None], -1))


def shift(values: np.ndarray, periods: int) -> np.ndarray:
    """The values of `periods` earlier, NaN at the start."""
    shifted = np.full(values.shape, np.nan)
    shifted[periods:] = values[: max(len(values) - periods, 0)]
    return shifted


def trailing_mean(values: np.ndarray, periods: int) -> np.ndarray:
    if periods == 1:
        return values
    return pd.DataFrame(values).rolling(periods, min_periods=1).mean().to_numpy()


def at(values: np.ndarray, times: np.ndarray, locations: np.ndarray) -> np.ndarray:
    """`values[times, locations]`, NaN outside the panel."""
    inside = (times >= 0) & (times < len(values))
    return np.where(inside, values[np.clip(times, 0, len(values) - 1), locations], np.nan)


def weighted_mean(values: np.ndarray, weights: np.ndarray | float, axis: int) -> np.ndarray:
    """The mean of the values that are not NaN, or 0 if there are none."""
    known = ~np.isnan(values)
    weights = known * weights
    return np.sum(np.where(known, values, 0) * weights, axis) / np.maximum(weights.sum(axis), 1e-12)


def to_log(amounts: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """log(1 + amount / unit), mirrored for negative amounts."""
    return np.sign(amounts) * np.log1p(np.abs(amounts) / unit)


def from_log(logs: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """The inverse of `to_log`."""
    return unit * np.sign(logs) * np.expm1(np.abs(logs))
