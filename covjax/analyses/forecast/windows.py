"""What a network that is trained on the table sees of a series, and the scale on which it answers.

Inputs and answers are log growth relative to the series' own recent volatility, so that one
network serves a village and a country. Nothing is estimated from later data, or by a scaler.

The constants here, and those of `weekdays.py` and `calibration.py`, were chosen on simulated series
and on forecasts of COVID-19 deaths made before March 2022. Stored models depend on them.
"""

import functools
from typing import NamedTuple

import numpy as np

from covjax.analyses.forecast.history import (
    History,
    Series,
    at,
    from_log,
    shift,
    to_log,
    trailing_mean,
    weighted_mean,
)
from covjax.analyses.forecast.weekdays import weekdays

# A network sees this many recent growth rates, and the same dates of this many earlier years.
_WEEKS, _YEARS = 6, 5
# The typical size of an epidemic's weekly log growth.
_USUAL_SPREAD = 0.3
# The share of recent growth that goes on, before a network has learnt better.
_MOMENTUM = 0.4

Inputs = tuple[np.ndarray, np.ndarray]


class Cases(NamedTuple):
    """Forecasts to make or to learn from: when, for which location, and how far ahead."""

    times: np.ndarray
    places: np.ndarray
    horizons: np.ndarray

    def observed(self, history: History) -> np.ndarray:
        return at(history.target.reported, self.times + self.horizons, self.places)


def cases_at(history: History, origin: int, horizon: int) -> Cases:
    """Every horizon in turn, for each location that can be forecast at `origin`."""
    places = np.flatnonzero(history.ready[origin])
    return every_horizon(np.full(len(places), origin), places, horizon)


def every_horizon(times: np.ndarray, places: np.ndarray, horizon: int) -> Cases:
    horizons = np.tile(np.arange(1, horizon + 1), len(places))
    return Cases(times.repeat(horizon), places.repeat(horizon), horizons)


def constrain(quantiles: np.ndarray, history: History, cases: Cases) -> np.ndarray:
    """Counts are whole and not negative, a total does not fall, and a silent series stays so."""
    target, now = history.target, (cases.times, cases.places)
    start = target.reported[history.latest[now], cases.places][:, None] * history.cumulative
    quantiles = np.where(target.signed[now][:, None], quantiles, np.maximum(quantiles, start))
    quantiles = np.where(history.silent[now][:, None], start, quantiles)
    return np.where(target.whole[now][:, None], quantiles.round(), quantiles) + 0.0  # not -0.0


class Frame(NamedTuple):
    """For each case, the map from a value to z = (growth - trend) / scale.

    Growth is log(1 + (value - start) / unit) - center where that is negative. A rise is measured
    by the square root of the ratio instead, so that extrapolation is not exponential.
    """

    start: np.ndarray
    unit: np.ndarray
    center: np.ndarray
    trend: np.ndarray
    scale: np.ndarray

    def standardise(self, values: np.ndarray) -> np.ndarray:
        logs = to_log(values - self.start, self.unit) - self.center
        return (np.where(logs > 0, 2 * np.expm1(logs / 2), logs) - self.trend) / self.scale

    def restore(self, quantiles: np.ndarray) -> np.ndarray:
        start, unit, center, trend, scale = (field[:, None] for field in self)
        growth = np.maximum(trend + scale * quantiles, -100)
        logs = center + np.minimum(growth, 0) + 2 * np.log1p(np.maximum(growth, 0) / 2)
        return start + from_log(logs, unit)


class _LastWeeks(NamedTuple):
    steps: np.ndarray
    context: np.ndarray
    growth: np.ndarray
    spread: np.ndarray


class Windows:
    """Gives the inputs and the frame of any cases of a history.

    The stored networks of covjax 0.1.0 were trained without `seasons`.
    """

    def __init__(self, history: History, seasons: bool = True) -> None:
        self.history, self.seasons = history, seasons

    @functools.cached_property
    def _yearly(self) -> list[np.ndarray]:
        year = self.history.years_back(1)
        return [trailing_mean(to_log(c.level, c.unit), year) for c in self.history.columns]

    @functools.cached_property
    def _pooled(self) -> list[np.ndarray]:
        return [_pooled_growth(column, self.history.week) for column in self.history.columns]

    def __call__(self, cases: Cases) -> tuple[Inputs, Frame]:
        """Windows as (cases, weeks, features), and a context of (cases, features)."""
        history, target, week = self.history, self.history.target, self.history.week
        # Horizons share their past, so it is described once.
        cells = np.ravel_multi_index((cases.times, cases.places), history.ready.shape)
        pasts, own = np.unique(cells, return_inverse=True)
        now, places = np.unravel_index(pasts, history.ready.shape)
        times = history.latest[now, places]
        recent = self._recent(times, places)
        last, stale = (times[own], cases.places), (now - times)[own]
        leads = cases.horizons + stale
        share, noise, calendar = self._calendar(times, places, recent, own, leads)
        expected, unit = target.level[last] * share, target.unit[last]
        # Weeks from the middle of the last known week to the middle of what is forecast.
        ahead = (((leads + 1) / 2 if history.cumulative else leads) + (week - 1) / 2) / week
        scale = np.sqrt(_tempered(recent.spread)[own] ** 2 * ahead**1.2 + noise)
        # Where nothing is expected, as on a day without reports, nothing grows.
        alive = np.where(target.signed[last], 1, expected / (np.abs(expected) + unit))
        growth = recent.growth[:, -2:].mean(1)[own] * ahead * alive
        start = target.reported[last] if history.cumulative else np.zeros(len(own))
        context = [growth / scale, np.log(ahead / 2), np.minimum(stale / week, 2), *calendar]
        if self.seasons:
            context += self._earlier_years(*last, np.round(ahead * week).astype(int), scale)
        inputs = _as_input(recent.steps)[own], _as_input(np.c_[*context, recent.context[own]])
        return inputs, Frame(start, unit, to_log(expected, unit), _MOMENTUM * growth, scale)

    def _earlier_years(
        self, times: np.ndarray, places: np.ndarray, leads: np.ndarray, scale: np.ndarray
    ) -> list[np.ndarray]:
        """The mean growth over the same dates of earlier years, here and over all locations."""
        history, target = self.history, self.history.target
        starts = times[:, None] - [history.years_back(year + 1) for year in range(_YEARS)]
        ends = starts + leads[:, None]
        known = (starts >= history.week) & (ends <= times[:, None])
        starts, ends = starts * known, ends * known
        place, unit = places[:, None], target.unit[times, places][:, None]
        own = to_log(target.level[ends, place], unit) - to_log(target.level[starts, place], unit)
        index = np.cumsum(self._pooled[0]) / history.week
        # One earlier year may be chance, so the mean is drawn towards no growth.
        trust = known.sum(1) / (known.sum(1) + 2)
        means = (weighted_mean(growth, known, 1) for growth in (own, index[ends] - index[starts]))
        return [np.arcsinh(trust * mean / scale) for mean in means]

    def _calendar(
        self,
        times: np.ndarray,
        places: np.ndarray,
        recent: _LastWeeks,
        own: np.ndarray,
        leads: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """For each case, the multiple of the level that is due, its noise, and more context."""
        history = self.history
        if history.week == 1:
            return leads if history.cumulative else np.ones(len(own)), np.zeros(len(own)), []
        days = weekdays(history.target, times, places, recent.growth[:, -1], recent.spread)
        day = (leads - 1) % 7
        context = [days.news[own], days.signs[own, day]]
        if history.cumulative:
            share = leads - 1 - day + days.shares.cumsum(1)[own, day]
            return share, days.noise.mean(1)[own] / leads**2, context
        return days.shares[own, day], days.noise[own, day], context

    def _recent(self, times: np.ndarray, places: np.ndarray) -> _LastWeeks:
        """Each column's weekly growth, here and over all locations, and where its level stands."""
        columns, target, week = self.history.columns, self.history.target, self.history.week
        ends, last = times[:, None] - week * np.arange(_WEEKS, -1, -1), (times, places)
        logs = [to_log(at(c.level, ends, places[:, None]), c.unit[last][:, None]) for c in columns]
        growth = np.diff(logs[0])
        poisson = (target.whole[last] & ~target.signed[last]) / (week * abs(target.level[last]) + 4)
        spread = np.sqrt(_unrest(growth) + poisson + 0.05**2)
        rates = [*map(np.diff, logs), *(pooled[ends[:, 1:].clip(0)] for pooled in self._pooled)]
        steps = [np.arcsinh(rate / _tempered(spread)[:, None]) for rate in rates]
        context = [np.log(spread / _USUAL_SPREAD), np.minimum(logs[0][:, -1] / 3 - 1.5, 3)]
        for log, yearly in zip(logs, self._yearly, strict=True):
            context.append(np.arcsinh(log[:, -1] - yearly[last]))
        return _LastWeeks(
            np.stack([*steps, np.isnan(growth)], -1),
            np.column_stack(context),
            np.nan_to_num(growth).clip(-1, 1),
            spread,
        )


def _unrest(growth: np.ndarray) -> np.ndarray:
    """The mean square of recent growth; mostly that of its changes, where growth is steady."""

    def mean_square(values: np.ndarray) -> np.ndarray:
        weights = 0.9 ** np.arange(values.shape[1])[::-1]
        return weighted_mean(np.minimum(values**2, 1.5**2), weights, 1)

    size, changes = mean_square(growth), np.diff(growth)
    steady = np.where(np.isnan(changes).all(1), size, np.minimum(size, mean_square(changes)))
    return 0.2 * size + 0.8 * steady


def _pooled_growth(series: Series, week: int) -> np.ndarray:
    """The mean weekly growth over locations, in which those with few counts weigh less."""
    growth = to_log(series.level, series.unit) - to_log(shift(series.level, week), series.unit)
    size = np.nan_to_num(np.abs(series.level))
    return weighted_mean(growth.clip(-1, 1), size / (size + 10 * series.unit), 1)


def _tempered(spread: np.ndarray) -> np.ndarray:
    """Six weeks measure volatility roughly, so it is drawn towards the usual."""
    return spread**0.7 * _USUAL_SPREAD**0.3


def _as_input(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values).astype(np.float32)
