"""Persistence, drift and last year's values, with intervals from each series' own past errors."""

import numpy as np

from covjax.analyses.forecast.history import History, at
from covjax.analyses.forecast.windows import Cases

BASELINES = ("persistence", "drift", "seasonal")

# A baseline's intervals come from this many of its latest errors. A judgement.
_ERRORS = 26


def baseline(name: str, history: History, cases: Cases, levels: np.ndarray) -> np.ndarray:
    """Quantiles as (cases, levels): the point forecast, plus or minus its recent errors.

    These are the last 26 at the same lead, taken in both directions as the hubs' baseline does.
    """
    times = history.latest[cases.times, cases.places]
    leads = cases.times + cases.horizons - times
    earlier = (times - leads)[:, None] - np.arange(_ERRORS)
    places, lead = cases.places[:, None], leads[:, None]
    outcomes = at(history.target.reported, earlier + lead, places)
    errors = np.abs(outcomes - _point(name, history, earlier, places, lead))
    point = _point(name, history, times, cases.places, leads)
    return point[:, None] + np.sign(levels - 0.5) * _quantiles(errors, np.abs(2 * levels - 1))


def _point(
    name: str, history: History, times: np.ndarray, places: np.ndarray, leads: np.ndarray
) -> np.ndarray:
    """Persistence repeats the last value, and drift adds the last week's change for each week.

    For daily amounts, the last value is the same weekday's.
    """
    if name == "seasonal":
        return _last_year(history, times, places, leads)
    target, week = history.target, history.week
    level = at(target.level, times, places)
    if history.cumulative:
        return at(target.reported, times, places) + (name == "drift") * leads * level
    weeks = -(-leads // week)
    last = at(target.new, times + leads - weeks * week, places)
    change = np.nan_to_num(level - at(target.level, times - week, places))
    return np.where(np.isnan(last), level, last) + (name == "drift") * weeks * change


def _last_year(
    history: History, times: np.ndarray, places: np.ndarray, leads: np.ndarray
) -> np.ndarray:
    """The value of a year before, or for a total the rise of a year before; else persistence."""
    target, year = history.target, history.years_back(1)
    back = year * -(-leads // year)
    if history.cumulative:
        rise = at(target.reported, times + leads - back, places)
        rise -= at(target.reported, times - back, places)
        point = at(target.reported, times, places) + rise
    else:
        point = at(target.new, times + leads - back, places)
    return np.where(np.isnan(point), _point("persistence", history, times, places, leads), point)


def _quantiles(errors: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Each row's quantiles without its NaN, or 0. `np.nanquantile` would loop over the rows."""
    ordered = np.nan_to_num(np.sort(errors))
    ranks = np.maximum(np.sum(~np.isnan(errors), 1, keepdims=True) - 1, 0) * levels
    low, high = (np.take_along_axis(ordered, f(ranks).astype(int), 1) for f in (np.floor, np.ceil))
    return low + (high - low) * (ranks % 1)
