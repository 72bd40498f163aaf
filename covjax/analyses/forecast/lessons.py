"""What past errors on a table teach: a shift, a width, and how to weigh two forecasters.

The constants were chosen on the development data that docs/forecast.md names.
"""

from typing import NamedTuple

import numpy as np

from covjax.analyses.forecast import calibration
from covjax.analyses.forecast.prior.predict import PriorForecasts
from covjax.metrics import LEVELS, quantile_score

# For the shift, an error that is this much older counts half.
_HALF_LIFE_WEEKS = 150
# The ridge penalty, which holds each slope back as this many errorless forecasts would.
_PENALTY = 30
# The correlation between the errors of one week's forecasts.
_SHARED_ERROR = 0.3

# For the width, an error that is this much older counts half.
_WIDTH_HALF_LIFE_WEEKS = 39
# How much a week's scores count against leaving the width as it is.
_WIDTH_EVIDENCE = 2

# The weights that are tried for the table's networks, which are called the rival here.
_SHARES = np.linspace(0, 0.9, 10)
# What that weight is thought to be before any evidence, and how much a week's scores count.
_USUAL_SHARE, _SHARE_SD = 0.2, 0.3
_SHARE_EVIDENCE = 8
# The weight is measured on single networks that are up to 16 weeks old. A fresh ensemble does
# better than they do, so the weight is multiplied by this.
_HANDICAP = 1.7
# The rival may differ from the pretrained network by at most this many of that network's spreads,
# because it has seen too few faulty reports to recognise one.
_LARGEST_DISSENT = 2


class Record(NamedTuple):
    """Past forecasts and what followed, on the pretrained network's scale, in order of time.

    Attributes:
        ages: (rows,), the weeks since each was made.
        forecasts: those of the pretrained network.
        rival: (rows, horizons, levels), those of the table's networks, or NaN.
        outcomes: (rows, horizons), or NaN.
    """

    ages: np.ndarray
    forecasts: PriorForecasts
    rival: np.ndarray
    outcomes: np.ndarray


class Lessons(NamedTuple):
    """Corrections to the pretrained network.

    Attributes:
        slopes: how far the median moves with each of the network's guesses, in its spreads.
        reach: the largest size of each guess that the slopes were fitted to.
        factors: how far each quantile is moved from the median.
        share: the weight of the networks that were trained on the table.
    """

    slopes: np.ndarray
    reach: np.ndarray
    factors: np.ndarray
    share: float

    @classmethod
    def of(cls, record: Record) -> "Lessons":
        ages, forecasts, rival, outcomes = record
        known, spread = ~np.isnan(outcomes), forecasts.spread
        errors = np.where(known, (outcomes - forecasts.median) / spread, 0)
        # Among very few cases, errors are mostly chance, and a median is mostly zero.
        weights = known * np.clip(forecasts.now[:, None] / 4, 0, 1)
        regressors = _regressors(forecasts)
        slopes = _slopes(regressors, errors, weights, ages)

        # A week's evidence grows with the root of its series, and its horizons count as one.
        _, week, series = np.unique(ages, return_inverse=True, return_counts=True)
        weights = weights / np.sqrt(series[week])[:, None] / errors.shape[1]
        widths = (forecasts.quantiles - forecasts.median[..., None]) / spread[..., None]
        shifts = regressors @ slopes
        factors = _factors(widths, errors - shifts, weights, ages)
        rival = (rival - forecasts.median[..., None]) / spread[..., None]
        # The shifts were fitted to these very errors, so only half of their gain is believed.
        share = _share(widths + shifts[..., None] / 2, rival, errors, weights)
        return cls(slopes, np.abs(regressors[known]).max(0, initial=1), factors, share)

    def apply(self, forecasts: PriorForecasts, rival: np.ndarray | None) -> np.ndarray:
        """The corrected and blended quantiles, as (rows, horizons, levels)."""
        spread = forecasts.spread[..., None]
        regressors = _regressors(forecasts)
        # The slopes say little about a situation unlike any before, such as a first faulty report.
        novelty = np.max(np.abs(regressors) / self.reach, -1, initial=1)
        shifts = (regressors @ self.slopes / novelty**3)[..., None] * spread
        quantiles = calibration.recalibrate(forecasts.quantiles + shifts, self.factors).clip(0)
        if rival is None:
            return quantiles
        return np.sort(quantiles + self.share * spread * _dissent((rival - quantiles) / spread))


def _regressors(forecasts: PriorForecasts) -> np.ndarray:
    """A constant, the network's guesses and its own growth, as (rows, horizons, regressors).

    The guesses are recent growth, here and elsewhere, and what earlier years did on these dates.
    """
    growth = forecasts.median - forecasts.now[:, None]
    guesses = np.concatenate([forecasts.guesses, growth[..., None]], -1)
    scaled = np.arcsinh(guesses / forecasts.spread[..., None] / 2)
    return np.pad(scaled.astype(float), ((0, 0), (0, 0), (1, 0)), constant_values=1)


def _slopes(
    regressors: np.ndarray, errors: np.ndarray, weights: np.ndarray, ages: np.ndarray
) -> np.ndarray:
    """Ridge regression of the errors, by generalised least squares.

    Locations err together, so fifty of them in one week tell little more than three about what
    they share. For equally correlated errors, GLS subtracts a share of each week's sums.
    """
    columns = np.concatenate([regressors, errors.clip(-2, 2)[..., None]], -1)
    decay = 0.5 ** (ages / _HALF_LIFE_WEEKS)
    columns *= np.sqrt(decay)[:, None, None]
    weighted = weights[..., None] * columns
    starts = np.flatnonzero(np.diff(ages, prepend=np.inf))
    sums, counts = np.add.reduceat(weighted, starts), np.add.reduceat(weights, starts)
    shares = _SHARED_ERROR / (1 - _SHARED_ERROR + counts * _SHARED_ERROR)
    products = np.tensordot(weighted, columns, ((0, 1), (0, 1)))
    products -= np.tensordot(shares[..., None] * sums, sums, ((0, 1), (0, 1)))
    products /= errors.shape[1]  # the horizons of one forecast count as one observation
    penalty = _PENALTY * np.eye(regressors.shape[-1])
    return np.linalg.solve(products[:-1, :-1] + penalty, products[:-1, -1])


def _factors(
    widths: np.ndarray, errors: np.ndarray, weights: np.ndarray, ages: np.ndarray
) -> np.ndarray:
    """The stretch of each interval that would have scored best, with recent weeks weighing more."""
    recent = ages <= 2 * _WIDTH_HALF_LIFE_WEEKS
    decay = 0.5 ** (ages[recent, None] / _WIDTH_HALF_LIFE_WEEKS)
    weights = _WIDTH_EVIDENCE * weights[recent] * decay
    # The score is proportional to its arguments, so scaling them weighs it.
    widths = (widths[recent] * weights[..., None]).reshape(-1, 1, len(LEVELS))
    scores = calibration.tally(widths, (errors[recent] * weights).reshape(-1, 1))
    return calibration.best_factors(scores[0])


def _share(own: np.ndarray, rival: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> float:
    """The rival's weight, as the mean of a posterior whose log likelihood is minus the score."""
    both = ~np.isnan(rival[..., 0])
    own, outcomes, dissent = own[both], outcomes[both], _dissent(rival[both] - own[both])
    scores = [quantile_score(outcomes, own + share * dissent, LEVELS).mean(-1) for share in _SHARES]
    energy = _SHARE_EVIDENCE * np.array(scores) @ weights[both]
    energy += ((_SHARES - _USUAL_SHARE) / _SHARE_SD) ** 2 / 2
    best = np.average(_SHARES, weights=np.exp(energy.min() - energy))
    return float(min(_HANDICAP * best, _SHARES[-1]))


def _dissent(spreads: np.ndarray) -> np.ndarray:
    return spreads.clip(-_LARGEST_DISSENT, _LARGEST_DISSENT)
