"""The pretrained networks' forecasts for a user's table."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from covjax.analyses.forecast.history import History, Series, from_log, to_log
from covjax.analyses.forecast.prior.inputs import (
    CADENCES,
    LONGEST_LEAD,
    Curve,
    Described,
    Window,
    describe,
    lagged_correlations,
    pool,
)
from covjax.analyses.forecast.prior.network import NETWORKS
from covjax.analyses.forecast.windows import Cases
from covjax.metrics import LEVELS, MEDIAN
from covjax.threads import in_threads

# Series go through a network this many at a time, so that it is compiled once.
_SLAB = 512
# A series that may be negative is shown to the networks as a rate around this amount, which is the
# mean of every simulated rate.
_SIGNED_LEVEL = 100
# The forecast that ignores the features gets this weight, chosen on the European hub's first year.
_DISTRUST = 0.35
# After a count of this size or more, a zero is shown to the networks as a one. A judgement.
# They would otherwise take it for a late report, and forecast a rise.
_SUDDEN = 5


class Scale(NamedTuple):
    """The networks' scale: log(1 + amount / unit), raised for a signed series to stay positive.

    For a running total, the amount is the mean rise over the `periods` since it stood at `start`.
    """

    start: np.ndarray | int
    periods: np.ndarray | int
    unit: np.ndarray
    signed: np.ndarray | bool

    @classmethod
    def of(cls, history: History, cases: Cases) -> "Scale":
        """For values of shape (cases, levels)."""
        target, now = history.target, (cases.times[:, None], cases.places[:, None])
        if not history.cumulative:
            return cls(0, 1, target.unit[now], target.signed[now])
        latest = history.latest[now]
        periods = (cases.times + cases.horizons)[:, None] - latest
        return cls(target.reported[latest, now[1]], periods, target.unit[now], False)

    def apply(self, values: np.ndarray) -> np.ndarray:
        logs = to_log((values - self.start) / self.periods, self.unit)
        return np.maximum(logs + np.log(_SIGNED_LEVEL) * self.signed, 0)

    def undo(self, logs: np.ndarray) -> np.ndarray:
        logs = np.minimum(logs - np.log(_SIGNED_LEVEL) * self.signed, 100)
        return self.start + from_log(logs, self.periods * self.unit)


class PriorForecasts(NamedTuple):
    """Forecasts on the networks' log scale, with a row for each pair of an origin and a series.

    Attributes:
        quantiles: (rows, horizons, levels), of the amount or, for a total, of its mean rise.
        now: the latest level.
        guesses: (rows, horizons, guesses) of log growth, which the network weighed.
    """

    quantiles: np.ndarray
    now: np.ndarray
    guesses: np.ndarray

    @property
    def median(self) -> np.ndarray:
        return self.quantiles[..., MEDIAN]

    @property
    def spread(self) -> np.ndarray:
        """The standard deviation of a normal with the same 80% interval, kept just above zero."""
        low, high = np.searchsorted(LEVELS, [0.099, 0.899])
        return (self.quantiles[..., high] - self.quantiles[..., low]) / 2.56 + 0.02


def outlook(
    params: Any, history: History, times: np.ndarray, places: np.ndarray, horizon: int
) -> PriorForecasts:
    """Forecast the series `places`, each from the data up to its entry in `times`, which rise."""
    origins, first = np.unique(times, return_index=True)
    each = zip(origins, np.split(places, first[1:]), strict=True)
    windows = [_window(history, origin, own) for origin, own in each]
    window = jax.tree.map(lambda *arrays: np.concatenate(arrays), *windows)
    forecasts = _forecast(params, history, window, horizon)
    if len(history.columns) == 1:
        return forecasts
    # A signal can lose its meaning, as cases did for deaths when a milder variant came.
    unled = window._replace(signal=np.full_like(window.signal, np.nan))
    without = _forecast(params, history, unled, horizon).quantiles
    return forecasts._replace(
        quantiles=forecasts.quantiles + _DISTRUST * (without - forecasts.quantiles)
    )


def _forecast(params: Any, history: History, window: Window, horizon: int) -> PriorForecasts:
    leads = np.arange(1, horizon + 1)

    def forecast_slab(start: int) -> PriorForecasts:
        slab = Window(*(field[start : start + _SLAB] for field in window))
        described, now = describe(slab, leads, CADENCES[history.period])
        rows = np.arange(_SLAB) % len(now)
        growth = _apply(history.period, params, Described(*(part[rows] for part in described)))
        growth = np.asarray(growth)[: len(now), :, int(history.cumulative)]
        return PriorForecasts(now[:, None, None] + _widened(growth, leads), now, described.guesses)

    first, *rest = range(0, len(window.own), _SLAB)
    # The first slab goes alone, so that no two threads compile the network.
    parts = [forecast_slab(first), *in_threads(forecast_slab, rest)]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


@functools.partial(jax.jit, static_argnums=0)
def _apply(period: str, params: Any, described: Described) -> Any:
    with jax.default_matmul_precision("float32"):
        return NETWORKS[period].apply({"params": params}, described)


def _widened(growth: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """Beyond the leads that a network was trained on, its intervals grow like a random walk's."""
    median = growth[..., MEDIAN, None]
    return median + (growth - median) * np.maximum(leads / LONGEST_LEAD, 1)[:, None] ** 0.5


def _window(history: History, origin: int, places: np.ndarray) -> Window:
    cadence, target = CADENCES[history.period], history.target
    amounts = _amounts(target, origin, cadence.window)
    own = amounts[places]
    signal = np.full_like(own, np.nan)
    if features := [_amounts(c, origin, cadence.window)[places] for c in history.columns[1:]]:
        # A network reads one signal, so each series gets the feature that has led it best.
        curve = Curve(own, cadence)
        leading = [lagged_correlations(curve, Curve(f, cadence))[:, 1:].max(1) for f in features]
        signal = np.stack(features)[np.argmax(leading, 0), np.arange(len(places))]
    counts = target.whole[origin, places] & ~target.signed[origin, places]
    years = np.full(len(places), history.years[origin])
    if history.week == 1:
        own[:, -1] = sudden_zeros_as_ones(own[:, -1], own[:, -2] * counts)
    return Window(own, pool(amounts)[places], signal, counts, years)


def sudden_zeros_as_ones(counts: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """Turn a sudden zero into a one, so that it is never forecast higher than a fall to one."""
    return np.where((counts == 0) & (previous >= _SUDDEN), 1, counts)


def _amounts(series: Series, origin: int, length: int) -> np.ndarray:
    """Every location's last `length` amounts in its own unit, as (locations, length)."""
    recent = series.new[max(origin + 1 - length, 0) : origin + 1].T
    unit, signed = series.unit[origin], series.signed[origin]
    amounts = np.full((len(recent), length), np.nan, np.float32)
    amounts[:, -recent.shape[1] :] = np.maximum(recent, 0) / unit[:, None]
    logs = Scale(0, 1, unit[signed, None], True).apply(recent[signed])
    amounts[signed, -recent.shape[1] :] = np.expm1(logs)
    return amounts
