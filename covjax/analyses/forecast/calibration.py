"""Widening or narrowing intervals by what would have scored best in the weeks before."""

from collections.abc import Mapping

import numpy as np

from covjax.metrics import LEVELS, MEDIAN, quantile_score
from covjax.threads import in_threads

WEEKS = 26
"""How many weekly origins before a forecast supply its errors."""

# The factors that are tried. `windows.py` says how this file's constants were chosen.
_FACTORS = np.geomspace(1 / 8, 8, 31)
# How far the log of a factor is expected to lie from zero, before any evidence.
_PRIOR_SD = 0.3
# Errors overlap across horizons and weeks, so each counts for less than one observation.
_EVIDENCE = 0.25


def tally(quantiles: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """The summed quantile score under each factor, as (horizons, factors, levels).

    `quantiles` is (locations, horizons, levels). Outcomes that are NaN do not count.
    """
    quantiles, outcomes = quantiles.astype(np.float32), outcomes.astype(np.float32)
    unknown = np.isnan(outcomes)
    quantiles[unknown] = outcomes[unknown] = 0
    levels, factors = LEVELS.astype(np.float32), _FACTORS.astype(np.float32)
    scores = in_threads(
        lambda f: quantile_score(outcomes, _stretch(quantiles, f), levels).sum(0), factors
    )
    return np.stack(scores, 1)


def factors_at(origin: int, tallies: Mapping[int, np.ndarray], week: int) -> np.ndarray:
    """A factor for each level, from the earlier forecasts whose outcome was known at `origin`."""
    scores = np.zeros((len(_FACTORS), len(LEVELS)))
    for age in range(week, (WEEKS + 1) * week, week):
        if origin - age in tallies:
            scores += tallies[origin - age][:age].sum(0)
    return best_factors(scores)


def best_factors(scores: np.ndarray) -> np.ndarray:
    """A factor for each level, from summed scores as (factors, levels).

    It is the mean of a posterior whose log likelihood is minus the score. So a single series
    moves it little, and hundreds set it to what scored best. An interval's ends share a factor.
    """
    scores = _EVIDENCE * (scores + scores[:, ::-1])
    logs = np.log(_FACTORS)[:, None]
    energy = scores + (logs / _PRIOR_SD) ** 2 / 2
    weights = np.exp(energy.min(0) - energy)
    return np.exp(np.sum(weights * logs, 0) / weights.sum(0))


def recalibrate(quantiles: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return np.sort(_stretch(quantiles, factors))


def _stretch(quantiles: np.ndarray, factors: np.ndarray | np.floating) -> np.ndarray:
    median = quantiles[..., MEDIAN, None]
    return median + factors * (quantiles - median)
