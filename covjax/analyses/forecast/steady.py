"""Forecasts for series that are steadier than any epidemic, from their own past alone.

The networks have learnt that growth fades, that peaks fall and that seasons return. So they
expect movement even of a series that has shown none, such as a vaccination coverage that has
levelled off. Here each series is also extrapolated by the patterns of `patterns.py`, which assume
nothing about how much it moves. The extrapolation takes over to the extent that it is the sharper
forecast. For an epidemic it seldom is, and the networks' forecast then stays as it was.

The constants were chosen on made-up series, on the development series of `benchmarks/steady.py`,
on five countries' vaccination coverage, on JHU's daily cases to June 2021, and on the hubs' data
that docs/forecast.md marks as development.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.forecast.history import History, at, from_log, to_log
from covjax.analyses.forecast.patterns import WINDOWS, Patterns, patterns
from covjax.analyses.forecast.prior.inputs import CADENCES, LONGEST_LEAD
from covjax.analyses.forecast.windows import Cases
from covjax.metrics import LEVELS
from covjax.threads import in_threads

# The extrapolation's 95% interval is measured as a multiple of the networks'. Its weight is one up
# to the first multiple, and nil from the second. The multiples are low for days and weeks, because
# an epidemic can stand level for some weeks before it falls.
_HANDOVER = {"day": (0.2, 0.5), "week": (0.15, 0.4), "month": (0.45, 1.1)}
# From a few weeks of days, the network has little to go by but its belief that growth fades. So the
# multiples are raised by these factors, for tables with this many weeks over all their series.
_FEW_WEEKS, _HEAD_START = (4, 16), (3, 1)
# However smooth the past was, a trend or a holiday is doubted by this share of its effect.
_DOUBT_OF_TREND = 0.2
# No growth lasts. The factor of a thousand is a round number, for horizons of many months.
_LARGEST_CHANGE = np.log(1000)
# Six observations, which is the shortest table that is forecast, give this many changes.
_FEWEST_CHANGES = 5
# A week is compared with this many on each side, in each of this many earlier years.
_NEIGHBOURS, _YEARS = 4, 5
# Series are extrapolated this many at a time, to bound the memory in use.
_SLAB = 64

# A logistic distribution, scaled to resemble Student's t on five degrees of freedom.
_SHAPE = 0.67 * np.log(LEVELS / (1 - LEVELS))
_LOW, _HIGH = np.searchsorted(LEVELS, [0.024, 0.974])


class Extrapolation(NamedTuple):
    """The median and the spread of each series' future on the log scale, as (series, leads)."""

    median: np.ndarray
    spread: np.ndarray


def steadied(
    quantiles: np.ndarray, history: History, cases: Cases, doubt: np.ndarray
) -> np.ndarray:
    """One origin's quantiles, moved towards each series' extrapolation where that is sharper.

    Args:
        quantiles: the networks' forecasts in the data's units, as (cases, levels).
        history: the table that they were made from.
        cases: every horizon in turn, for each location.
        doubt: for each location, how far its last report may yet move on the log scale.
    """
    origin, horizon = cases.times[0], cases.horizons.max()
    places = cases.places[::horizon]
    unit = history.target.unit[origin, places, None, None]
    networks = to_log(quantiles.reshape(len(places), horizon, -1), unit)
    median, spread = _extrapolate(history, origin, places, horizon)
    if not history.cumulative:
        spread = np.hypot(spread, doubt[places, None])
    own = median[..., None] + spread[..., None] * _SHAPE

    widths = _width(own) / np.maximum(_width(networks), 1e-12)
    weights = np.interp(np.log(widths), np.log(_handover(history, origin)), [1, 0])
    # A series that is steady in the short run is not handed back further on, where it would jump.
    weights = np.maximum.accumulate(np.nan_to_num(weights), axis=1)[..., None]
    mixed = from_log(networks + weights * (own - networks), unit)
    return np.where(weights.reshape(-1, 1) > 0, mixed.reshape(quantiles.shape), quantiles)


def _handover(history: History, origin: int) -> np.ndarray:
    multiples = np.array(_HANDOVER[history.period])
    if history.period != "day":
        return multiples
    weeks = history.ready[: origin + 1].sum() / 7
    return multiples * np.interp(np.log(weeks), np.log(_FEW_WEEKS), _HEAD_START)


def _width(quantiles: np.ndarray) -> np.ndarray:
    return quantiles[..., _HIGH] - quantiles[..., _LOW]


def _extrapolate(history: History, origin: int, places: np.ndarray, horizon: int) -> Extrapolation:
    """For horizons from 1. It is NaN for a series with too few values."""
    latest = history.latest[origin, places, None]
    past = latest - np.arange(WINDOWS[history.period] + 1)
    future = np.broadcast_to(origin + np.arange(1, horizon + 1), (len(places), horizon))
    holidays = _holidays(history, origin, places, np.hstack([past, future]))
    logs = _logs(history, origin, places, past)
    now, usual = logs[:, :1], logs - holidays[:, :-horizon]
    known_changes = np.sum(~np.isnan(usual), axis=1) - 1
    usual = pd.DataFrame(usual.T).interpolate(limit_area="inside").to_numpy().T
    changes = usual[:, :-1] - usual[:, 1:]
    rounding = _rounding(history, origin, places) * np.exp(-np.abs(now[:, 0]))

    # Beyond the longest lead, the last week or year is repeated, and widens like a random walk.
    leads = future - latest
    cycle = 1 if history.period == "week" else int(CADENCES[history.period].cycle)
    within = np.minimum(leads, LONGEST_LEAD - (LONGEST_LEAD - leads) % cycle)
    furthest = max(within.max(), cycle)
    path = _average(history.period, changes, known_changes, rounding, furthest)
    change, spread = (np.take_along_axis(part, within - 1, 1) for part in path)
    change = change.clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
    # A whole cycle holds no season, so its change measures the trend.
    trend = np.minimum(np.abs(path.median[:, [cycle - 1]]) * leads / cycle, np.abs(change))
    holiday = holidays[:, -horizon:] - holidays[:, :1]
    doubts = _DOUBT_OF_TREND**2 * (trend**2 + holiday**2) + rounding[:, None] ** 2
    return Extrapolation(now + change + holiday, np.sqrt(spread**2 * leads / within + doubts))


def _logs(history: History, origin: int, places: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The target at `times`, which are (series, times), on the log scale; NaN if unknown."""
    target = history.target
    values = (target.reported if history.cumulative else target.new)[: origin + 1]
    return to_log(at(values, times, places[:, None]), target.unit[origin, places, None])


def _holidays(history: History, origin: int, places: np.ndarray, times: np.ndarray) -> np.ndarray:
    """How far the same weeks of earlier years stood out from their neighbours, beyond noise.

    The patterns read too few weeks to see this. In monthly series, it is part of their season.
    """
    if history.period != "week" or origin < history.years_back(1):
        return np.zeros(times.shape)
    first = max(times.min() - history.years_back(_YEARS) - _NEIGHBOURS, 0)
    logs = pd.DataFrame(_logs(history, origin, places, np.arange(first, origin + 1)[None]).T)
    bumps = logs - logs.rolling(2 * _NEIGHBOURS + 1, center=True).median()
    noise = logs.diff().diff().abs().median().to_numpy()[:, None]

    columns = np.arange(len(places))[:, None]
    backs = [history.years_back(year) for year in range(1, _YEARS + 1)]
    earlier = np.stack([at(bumps.to_numpy(), times - back - first, columns) for back in backs], -1)
    # The first year may be chance, so the mean counts half a year without any bump.
    years = np.sum(~np.isnan(earlier), axis=-1) + 0.5
    usual = np.nansum(earlier, axis=-1) / years
    return np.nan_to_num(np.sign(usual) * np.maximum(np.abs(usual) - noise / np.sqrt(years), 0))


def _rounding(history: History, origin: int, places: np.ndarray) -> np.ndarray:
    """The error of rounding to a whole number, or else to a hundredth of the mean, in units."""
    target = history.target
    # A signed series' unit is three times its mean size.
    signed_step = np.where(target.whole[origin], 1 / target.unit[origin], 1 / 300)
    return np.where(target.signed[origin], signed_step, 1)[places] / np.sqrt(12)


def _average(
    period: str, changes: np.ndarray, known: np.ndarray, rounding: np.ndarray, leads: int
) -> Extrapolation:
    """The change from each series' last value, by the patterns that explain its past.

    Args:
        changes: (series, window) with the newest first, and NaN before a series began.
        known: for each series, how many changes were observed. The others bridge its gaps.
        rounding: for each series, the error that rounding leaves in a value.
    """
    lengths = np.where(known >= _FEWEST_CHANGES, np.sum(~np.isnan(changes), axis=1), 0)
    median, spread = np.full((2, len(changes), leads), np.nan)
    for length in np.unique(lengths[lengths > 0]):
        fitted = patterns(period, leads).newest(length)

        def fill(rows: np.ndarray, fitted: Patterns = fitted) -> None:
            found = fitted.predict(changes[rows], known[rows], rounding[rows])
            median[rows], spread[rows] = (part[:, :leads] for part in found)

        alike = np.flatnonzero(lengths == length)
        in_threads(fill, np.split(alike, range(_SLAB, len(alike), _SLAB)))
    return Extrapolation(median, spread)
