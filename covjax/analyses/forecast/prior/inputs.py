"""What the pretrained networks see. Simulated and real series are described by the same code.

Amounts are in a series' own unit, with time on the last axis and NaN where unknown. Nearly every
input is a difference of logarithms, so one network serves a village and a country. The factors and
offsets below only bring each input near unit size. The shipped weights depend on all of them, so
any change here needs `train.py` to be run again.
"""

import functools
from typing import NamedTuple

import numpy as np

LONGEST_LEAD = 52
"""The most periods ahead that the networks are trained on."""

# How many earlier cycles, latest values, older averages and lags of the signal a network sees.
_CYCLES, _RECENT, _BLOCKS, _SIGNAL_LAGS = 5, 14, 15, 5


class Cadence(NamedTuple):
    """How the series of one period are looked at. All lengths but `days` are in periods.

    Attributes:
        days: the length of a period.
        window: how far back a network sees.
        cycle: the length of the rhythm that repeats: a week of days, or a year.
        stride: the span over which growth is measured, so that weekdays cancel.
        block: the span over which older values are averaged.
    """

    days: float
    window: int
    cycle: float
    stride: int
    block: int


CADENCES = {
    "day": Cadence(1, window=112, cycle=7, stride=7, block=7),
    "week": Cadence(7, window=272, cycle=365.25 / 7, stride=1, block=4),
    "month": Cadence(365.25 / 12, window=72, cycle=12, stride=1, block=3),
}


class Window(NamedTuple):
    """The data up to a forecast's origin, with a row for each series.

    Attributes:
        own: (series, window) amounts.
        others: the same for the rest of the table, from `pool`.
        signal: the same for a feature that may lead the target.
        whole: whether the amounts are counts.
        years: the middle of the last period, in years from a first of January.
    """

    own: np.ndarray
    others: np.ndarray
    signal: np.ndarray
    whole: np.ndarray
    years: np.ndarray


class Described(NamedTuple):
    """A network's inputs.

    Attributes:
        past: (series, inputs), which all leads share.
        ahead: (series, leads, inputs), about each period to be forecast.
        guesses: (series, leads, guesses) of log growth, which the network weighs.
    """

    past: np.ndarray
    ahead: np.ndarray
    guesses: np.ndarray


def pool(amounts: np.ndarray) -> np.ndarray:
    """For each series of (..., series, times), the total of the others.

    Large series count for less than their size, and those that are missing are made up for.
    """
    known = ~np.isnan(amounts)
    sizes = mean(amounts)[..., None]
    sizes = np.nan_to_num(sizes) + 1e-3 * known.any(-1, keepdims=True)
    weights = (sizes + 3) ** -0.7

    def of_others(values: np.ndarray) -> np.ndarray:
        return values.sum(-2, keepdims=True, dtype=float) - values

    found = of_others(weights * np.where(known, amounts, 0))
    usual = of_others(weights * sizes * known)
    share = np.maximum(found, 0) / np.where(usual > 1e-6, usual, np.nan)
    return (share * of_others(sizes)).astype(np.float32)


def describe(window: Window, leads: np.ndarray, cadence: Cadence) -> tuple[Described, np.ndarray]:
    """The inputs for forecasts `leads` periods ahead, and the log level that they start from."""
    own, others = Curve(window.own, cadence), Curve(window.others, cadence)
    signal = Curve(window.signal, cadence)
    step = cadence.days / 365.25
    past = [
        *own.recent(),
        *own.earlier(),
        *others.recent(),
        *others.earlier(),
        *signal.recent(),
        2 * correlation(own.growth, others.growth),
        2 * lagged_correlations(own, signal),
        _ratios(own, signal),
        window.whole,
        _calendar(window.years),
    ]
    own_cycles, other_cycles = own.cycles(leads), others.cycles(leads)
    targets = window.years[:, None] + leads * step
    reach = np.minimum(leads, LONGEST_LEAD)
    distance = np.stack([np.log(reach) - 1, 2 / reach - 1], -1)
    distance = np.broadcast_to(distance, (*targets.shape, 2))
    ahead = np.concatenate([own_cycles, other_cycles, _calendar(targets), distance], -1)
    levels = [
        own.logs[:, -4:] - own.now[:, None],
        own.growth[:, -1],
        others.growth[:, -2:],
        signal.growth[:, -3:],
    ]
    shared = np.column_stack(levels)[:, None].repeat(len(leads), 1)
    guesses = np.concatenate([shared, own_cycles[..., :4], other_cycles[..., :4]], -1)
    described = np.arcsinh(np.column_stack(past).astype(np.float32)), np.arcsinh(ahead), guesses
    return Described(*(_without_gaps(part) for part in described)), own.now


class Curve:
    """A window of series on the log scale.

    Attributes:
        logs: log(1 + amount) for each period.
        growth: the change of the log level over each stride, up to the window's end.
        now: the latest known log level.
    """

    def __init__(self, amounts: np.ndarray, cadence: Cadence) -> None:
        self.amounts, self.cadence = amounts, cadence
        self.logs = np.log1p(amounts)
        self.levels = self._blocks(cadence.stride) if cadence.stride > 1 else self.logs
        self.growth = np.diff(self.levels[:, -53:])
        self.age = np.argmax(~np.isnan(self.levels[:, ::-1]), 1)
        self.now = self.levels[np.arange(len(amounts)), -1 - self.age]

    def recent(self) -> list[np.ndarray]:
        """The last values, their growth, and how rough they have been."""
        now = self.now[:, None]
        bends = np.abs(np.diff(self.growth))
        return [
            self.logs[:, -_RECENT:] - now,
            np.isnan(self.logs[:, -self.cadence.stride - 2 :]),
            4 * self.growth[:, -10:],
            np.log(mean(bends[:, -6:]) + 0.02) + 1.5,
            np.log(mean(bends[:, -26:]) + 0.02) + 1.5,
            np.log(mean(np.minimum(bends, 0.3)) + 0.01) + 2,
            3 * correlation(self.growth[:, 1:], self.growth[:, :-1]),
            self.now / 2 - 2,
            self.age,
        ]

    def earlier(self) -> list[np.ndarray]:
        """Where the level stands among earlier ones, and what earlier cycles did from here."""
        now, length = self.now[:, None], round(self.cadence.cycle)
        blocks = self._blocks(self.cadence.block) - now
        cycles = self.logs[:, -_CYCLES * length :].reshape(len(now), _CYCLES, length)
        spans = [self.amounts[:, -span:] for span in (_RECENT, 26, 52, self.cadence.window)]
        offsets = np.unique(np.round(np.array([-8, -4, -2, 0, 2, 4, 6, 9, 13]) * length / 52))
        around = self._earlier(self.logs, offsets.astype(int))
        bumps = self._earlier(self.bumps, np.arange(-6, 1))
        # The latest cycle is held against the mean of those before it.
        changes = np.diff(cycles[..., :: max(length // 12, 1)])
        return [
            blocks[:, -_BLOCKS:],
            np.fmax.reduce(cycles, 2) - now,
            np.fmin.reduce(cycles[:, -2:], 2) - now,
            *(np.log1p(mean(span)) - self.now for span in spans),
            *(np.log1p(np.fmax.reduce(span, 1)) - self.now for span in spans),
            np.fmin.reduce(self.logs[:, -26:], 1) - self.now,
            around[:, 0] - now,
            mean(around, 1) - now,
            3 * mean(bumps, 1),
            3 * correlation(changes[:, -1], mean(changes[:, :-1], 1)),
            np.log(np.sum(~np.isnan(self.logs), 1) + 1) - 3,
            mean(np.where(np.isnan(spans[1]), np.nan, spans[1] == 0)),
        ]

    def cycles(self, leads: np.ndarray) -> np.ndarray:
        """What earlier cycles say of each lead, as (series, leads, inputs).

        The first four inputs are guesses of log growth: the mean and the latest growth over the
        same stretch, the usual level then, and the usual bump of a holiday or weekday.
        """
        then = self._earlier(self.logs, leads)
        start = self._earlier(self.amounts, np.arange(1 - self.cadence.stride, 1))
        growth = then - np.log1p(mean(start))[..., None]
        bumps = self._earlier(self.bumps, leads)
        usual, bump = mean(growth, 1), mean(bumps, 1)
        inputs = [
            usual,
            growth[:, 0],
            mean(then, 1) - self.now[:, None],
            2 * bump,
            growth[:, 1],
            np.fmax.reduce(growth, 1),
            np.fmin.reduce(growth, 1),
            2 * mean(np.abs(growth - usual[:, None]), 1),
            3 * bumps[:, 0],
            4 * mean(np.abs(bumps - bump[:, None]), 1),
            np.sum(~np.isnan(growth), 1, dtype=np.float32) / 2,
        ]
        return np.stack(inputs, -1)

    def _earlier(self, values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The values at these offsets from the end, in past cycles: (series, cycles, offsets)."""
        cycle, length = self.cadence.cycle, self.logs.shape[1]
        first = np.maximum(np.ceil(offsets / round(cycle)), 1)
        back = np.round((first + np.arange(_CYCLES)[:, None]) * cycle).astype(int)
        times = length - 1 + offsets - back
        inside = (times >= 0) & (times < length)
        return np.where(inside, values[:, times.clip(0, length - 1)], np.nan)

    @functools.cached_property
    def bumps(self) -> np.ndarray:
        """How far each day stood above its week, or each other period above its neighbours."""
        if self.cadence.stride > 1:
            return self.logs - self.levels.repeat(self.cadence.stride, 1)
        wide = np.pad(self.logs, ((0, 0), (2, 2)), "edge")
        return self.logs - (wide[:, :-4] + wide[:, 1:-3] + wide[:, 3:-1] + wide[:, 4:]) / 4

    def _blocks(self, size: int) -> np.ndarray:
        """The log of the mean amount in each run of `size` periods."""
        return np.log1p(mean(self.amounts.reshape(len(self.amounts), -1, size)))


def lagged_correlations(own: Curve, signal: Curve) -> np.ndarray:
    """Correlate the target's growth with the signal's, 0 to 4 strides earlier: (series, lags)."""
    length = own.growth.shape[1]
    pairs = ((own.growth[:, lag:], signal.growth[:, : length - lag]) for lag in range(_SIGNAL_LAGS))
    return np.column_stack([correlation(*pair) for pair in pairs])


def _ratios(own: Curve, signal: Curve) -> np.ndarray:
    """How far the target stands from its recent ratio to the signal, at each lag."""
    gaps = []
    for lag in range(_SIGNAL_LAGS):
        ratios = own.levels[:, -8:] - signal.levels[:, -8 - lag : -lag or None]
        centred = ratios - mean(ratios)[:, None]
        gaps += [3 * centred[:, -1], np.log(mean(np.abs(centred)) + 0.02) + 2]
    return np.column_stack(gaps)


def _calendar(years: np.ndarray) -> np.ndarray:
    """The time of year, and closeness to each of the weeks around New Year, on a new last axis."""
    angle = 2 * np.pi * years[..., None]
    weeks = ((years[..., None] + 0.5) % 1 - 0.5) * 365.25 / 7
    near = 2 * np.maximum(1 - np.abs(weeks - np.arange(-2.5, 4)), 0)
    return np.concatenate([np.sin(angle), np.cos(angle), near], -1).astype(np.float32)


def mean(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mean of what is known, or NaN. It is quieter and quicker than `np.nanmean`."""
    known = ~np.isnan(values)
    axes = list(range(values.ndim))
    rest = [other for other in axes if other != axis % values.ndim]
    # `einsum` adds up a short axis several times faster than `sum` does.
    count = np.einsum(known.astype(np.float32), axes, rest)
    return np.einsum(np.where(known, values, 0), axes, rest) / np.where(count, count, np.nan)


def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Correlate two rates of growth along the last axis, shrunk to zero where there are few."""
    both = ~np.isnan(first + second)
    first, second = (np.where(both, rates.clip(-1, 1), 0) for rates in (first, second))
    sizes = np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))
    count = both.sum(-1, dtype=np.float32)
    return np.vecdot(first, second) / (sizes + 1e-6) * count / (count + 5)


def _without_gaps(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, values).astype(np.float32)
