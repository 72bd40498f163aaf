"""Simple patterns that a series may follow, and the forecast that weighs them by their fit.

A pattern is a Gaussian process for the changes of a series' logarithm. It adds up noise, a random
walk, steady growth, a wandering trend and a season. Its movement may be dying down, or may just
have been disturbed. Only the proportions of these parts are fixed. Their overall size is estimated
from each series, so a very smooth series gets a very narrow forecast.

The ranges are wide guesses, which were checked as the constants of `steady.py` were.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from covjax.analyses.forecast.prior.inputs import CADENCES

WINDOWS = {"day": 42, "week": 26, "month": 60}
"""How many of a series' latest changes are read: six weeks, half a year or five years."""

# This many patterns are weighed.
_COUNT = 512
# Multiples of a prime's square root spread a setting evenly over its range.
# No random seed is involved, so a stored model always gets the same patterns.
_PRIMES = 2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67, 71, 73, 79, 83
# Even a constant series is taken to vary by this share of its rounding error.
_LEAST_VARIATION = 0.3


class Patterns(NamedTuple):
    """What each pattern says of a series' last changes, which are ordered from the newest.

    In that order, the arrays for a short series are the first part of those for a long one.

    Attributes:
        whitening: (patterns, changes, changes), the inverse of the covariance's Cholesky factor.
            It turns changes into independent surprises of equal size.
        effects: (patterns, changes, leads), how far each surprise moves the forecast.
        variances: (patterns, leads), of the change up to each lead, before any data are seen.
    """

    whitening: np.ndarray
    effects: np.ndarray
    variances: np.ndarray

    def newest(self, count: int) -> "Patterns":
        """The same for a series with only `count` changes."""
        whitening = np.ascontiguousarray(self.whitening[:, :count, :count])
        return Patterns(whitening, self.effects[:, :count], self.variances)

    def predict(
        self, changes: np.ndarray, known: np.ndarray, rounding: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The expected change up to each lead and its spread, both as (series, leads).

        Args:
            changes: (series, changes), with the newest first.
            known: for each series, how many of them were observed rather than interpolated.
            rounding: for each series, the error that rounding leaves in a value.
        """
        count, length, _ = self.whitening.shape
        surprises = self.whitening.reshape(-1, length) @ changes[:, :length].T
        surprises = surprises.reshape(count, length, -1)
        squares = np.einsum("pcs,pcs->ps", surprises, surprises)
        squares += known * (_LEAST_VARIATION * rounding) ** 2

        # This is the log likelihood once the unknown size is integrated out, under Jeffreys' prior.
        determinants = np.log(np.diagonal(self.whitening, axis1=1, axis2=2)).sum(1, keepdims=True)
        fit = determinants * known / length - known / 2 * np.log(squares)
        weights = np.exp(fit - fit.max(0))
        weights /= weights.sum(0)

        means = surprises.mT @ self.effects
        mean = np.einsum("ps,psl->sl", weights, means)
        disagreement = np.einsum("ps,psl->sl", weights, (means - mean) ** 2)
        # Variances are averaged as logarithms, or a few unlikely wild patterns would decide them.
        unexplained = self.variances - np.einsum("pcl,pcl->pl", self.effects, self.effects)
        size = np.sum(weights * np.log(squares / (known - 2)), axis=0)
        variance = np.exp(size[:, None] + weights.T @ np.log(unexplained))
        return mean, np.sqrt(variance + disagreement)


def patterns(period: str, leads: int) -> Patterns:
    """The patterns for "day", "week" or "month", for at least this many periods ahead."""
    # Rounding up lets the origins of a backtest share them, though some have late series.
    return _patterns(period, 8 * -(-int(leads) // 8))


@functools.lru_cache(maxsize=4)
def _patterns(period: str, leads: int) -> Patterns:
    window = WINDOWS[period]
    ages = np.concatenate([np.arange(window), -np.arange(1, leads + 1)])
    covariance = _covariance(period, ages)
    past, future = slice(window), slice(window, None)
    whitening = np.tril(np.linalg.inv(np.linalg.cholesky(covariance[:, past, past])))
    effects = whitening @ covariance[:, past, future].cumsum(2)
    summed = covariance[:, future, future].cumsum(1).cumsum(2)
    return Patterns(whitening, effects, np.diagonal(summed, axis1=1, axis2=2))


class _Settings:
    """Hands out settings as (patterns, 1), each spread evenly and unrelated to the others."""

    def __init__(self) -> None:
        steps = np.sqrt(_PRIMES)[:, None, None] * np.arange(1, _COUNT + 1)[:, None]
        self._shares: Iterator[np.ndarray] = iter(steps % 1)

    def scale(self, low: float, high: float) -> np.ndarray:
        """A setting whose logarithm is uniform."""
        return low * (high / low) ** next(self._shares)

    def sometimes(self, share: float) -> np.ndarray:
        """A setting that is true for this share of the patterns."""
        return next(self._shares) < share


def _covariance(period: str, ages: np.ndarray) -> np.ndarray:
    """The covariance of the changes at these ages: (patterns, ages, ages). Today's noise is 1."""
    settings = _Settings()
    lags = np.abs(ages[:, None] - ages)
    fading = _fading(settings, ages)
    covariance = _growth(settings, period, lags.max())[:, lags]
    covariance *= fading[:, :, None]
    covariance *= fading[:, None, :]
    if period != "week":  # half a year of weeks cannot show a season
        covariance += _season(settings, int(CADENCES[period].cycle), lags.max())[:, lags]

    # A change holds the noise of two values, and shares the older one's with the change before.
    newer, older = _noise(settings, np.stack([ages, ages + 1])[:, None])
    each = np.arange(len(ages))
    covariance[:, each, each] += newer + older + _disturbance(settings, ages)
    later, earlier = np.nonzero(ages[:, None] + 1 == ages)
    covariance[:, later, earlier] -= older[:, later]
    covariance[:, earlier, later] -= older[:, later]
    return covariance


def _growth(settings: _Settings, period: str, longest: int) -> np.ndarray:
    """The covariance at each lag of a random walk, steady growth and a wandering trend."""
    lags, stride = np.arange(longest + 1), CADENCES[period].stride
    walk = settings.scale(0.03, 10)
    steady = settings.sometimes(0.8) * settings.scale(0.05, 100)
    trend = settings.sometimes(0.5) * settings.scale(0.03, 10)
    distance = lags / (settings.scale(1.2, 35) * np.sqrt(stride))
    matern = (1 + distance) * np.exp(-distance)
    return walk**2 * (lags == 0) + (steady**2 + trend**2 * matern) / stride


def _fading(settings: _Settings, ages: np.ndarray) -> np.ndarray:
    """The size of growth at each age. It may fade as a logistic curve's does, or have stopped."""
    rate = settings.sometimes(0.35) * settings.scale(0.03, 1.2)
    remaining = settings.scale(0.001, 0.2)
    logistic = (1 + remaining) / (np.exp(-rate * ages) + remaining)
    before_stop = settings.sometimes(0.2) & (ages > settings.scale(1.5, 40))
    return np.where(before_stop, np.maximum(settings.scale(10, 500), logistic), logistic)


def _season(settings: _Settings, cycle: int, longest: int) -> np.ndarray:
    """The covariance at each lag of the changes of a season, whose shape drifts slowly."""
    size = settings.sometimes(0.6) * settings.scale(0.5, 30)
    jagged, memory = settings.scale(0.02, 1), settings.scale(8, 200) * cycle
    lags = np.abs(np.arange(-1, longest + 2))
    smooth = np.exp(np.cos(2 * np.pi * lags / cycle) - 1)
    shape = (1 - jagged) * smooth + jagged * (lags % cycle == 0)
    return -np.diff(size**2 * shape * np.exp(-lags / memory), 2)


def _noise(settings: _Settings, ages: np.ndarray) -> np.ndarray:
    """The variance of a value's noise. Counts that grow were noisier when they were small."""
    rate = settings.sometimes(0.5) * settings.scale(0.03, 0.3)
    return np.exp(np.minimum(rate * np.maximum(ages, 0), 6))


def _disturbance(settings: _Settings, ages: np.ndarray) -> np.ndarray:
    """The variance of jolts that began lately and go on, as after a faulty last report."""
    size = settings.sometimes(0.1) * settings.scale(3, 100)
    return (size * np.exp(-np.maximum(ages, 0) / settings.scale(0.3, 4))) ** 2
