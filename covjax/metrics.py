"""Scores of quantile, sample and point forecasts, in float64 on the host."""

from typing import TypeAlias

import numpy as np
from jaxtyping import Float

LEVELS = np.array([0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99])
"""The 23 quantile levels of the COVID-19 forecast hubs."""
MEDIAN = len(LEVELS) // 2
PARTS = ("dispersion", "overprediction", "underprediction")
SCORES = ("wis", *PARTS, "wis_log", "absolute_error", "coverage_50", "coverage_95")

# A value for each forecast, in an array of any shape.
PerForecast: TypeAlias = Float[np.ndarray, "*forecasts"]
Quantiles: TypeAlias = Float[np.ndarray, "*forecasts levels"]
Levels: TypeAlias = Float[np.ndarray, " levels"]


def quantile_score(observed: PerForecast, predicted: Quantiles, levels: Levels) -> Quantiles:
    """Twice the pinball loss, which for the median is the absolute error. JAX arrays work too.

    Args:
        observed: what happened.
        predicted: the quantiles that were forecast.
        levels: their levels, between 0 and 1.

    Returns:
        Each quantile's score, in the units of `observed`. Lower is better.

    Example:
        >>> quantile_score(np.array(5.0), np.array([3.0, 3.0]), np.array([0.25, 0.5])).tolist()
        [1.0, 2.0]
    """
    excess = predicted - observed[..., None]
    return 2 * ((excess > 0) - levels) * excess


def interval_scores(
    observed: PerForecast, predicted: Quantiles, levels: Levels
) -> dict[str, PerForecast]:
    """Each forecast's weighted interval score (Bracher et al. 2021), its parts, and coverage.

    Args:
        observed: what happened.
        predicted: the quantiles that were forecast.
        levels: their levels, which rise and are symmetric about 0.5.

    Returns:
        An array for each name in `SCORES`. `wis` is the mean quantile score, and the sum of
        `dispersion` (wide intervals), `overprediction` (a forecast too high) and
        `underprediction`. `wis_log` is the same for log(1 + x), with negative values as 0 (Bosse
        et al. 2023). A score that needs a level that is absent is NaN.

    >>> scores = interval_scores(np.array(9.0), np.array([2.0, 4, 6]), np.array([0.25, 0.5, 0.75]))
    >>> [round(float(scores[name] * 3), 9) for name in ("wis", "dispersion", "underprediction")]
    [13.0, 2.0, 11.0]
    """
    excess = predicted - observed[..., None]
    over = np.maximum(excess, 0)
    # Each part is a weighted mean over the levels, and so a product with a vector of weights.
    side, count = np.sign(levels - 0.5), len(levels)
    parts = {
        "dispersion": excess @ (2 * side * np.minimum(levels, 1 - levels) / count),
        "overprediction": over @ ((1 - side) / count),
        "underprediction": (over - excess) @ ((1 + side) / count),
    }
    log_excess = _log_scale(predicted) - _log_scale(observed)[..., None]
    log_over = np.maximum(log_excess, 0) @ np.full(count, 2 / count)

    def at(level: float) -> np.ndarray:
        found = np.flatnonzero(np.abs(levels - level) < 1e-6)
        return excess[..., found[0]] if found.size else np.full(observed.shape, np.nan)

    def covered(share: float) -> np.ndarray:
        low, high = at(0.5 - share / 2), at(0.5 + share / 2)
        return np.where(np.isnan(low + high), np.nan, (low <= 0) & (high >= 0))

    return {
        "wis": sum(parts.values()),
        **parts,
        "wis_log": log_over - log_excess @ (2 * levels / count),
        "absolute_error": np.abs(at(0.5)),
        "coverage_50": covered(0.5),
        "coverage_95": covered(0.95),
    }


def sample_scores(
    observed: PerForecast, samples: Float[np.ndarray, "*forecasts samples"]
) -> dict[str, PerForecast]:
    """The continuous ranked probability score of samples, and coverage.

    The CRPS is E|X - y| - E|X - X'| / 2 under the samples' own distribution (Gneiting and Raftery
    2007). Intervals and the median come from their quantiles.

    Args:
        observed: what happened.
        samples: equally likely draws from each forecast.

    Returns:
        `crps`, `crps_log`, `coverage_50`, `coverage_95`, and the `point_scores` of the median.

    >>> float(sample_scores(np.array(3.0), np.array([2.0, 0]))["crps"])
    1.5
    """
    ordered, count = np.sort(samples, -1), samples.shape[-1]
    # In order, each sample is added for those below it and subtracted for those above.
    weights = (2 * np.arange(count) + 1 - count) / count**2

    def crps(y: np.ndarray, x: np.ndarray) -> np.ndarray:
        errors = x - y[..., None]
        return np.abs(errors).mean(-1) - errors @ weights

    lowest, low, median, high, highest = np.quantile(ordered, [0.025, 0.25, 0.5, 0.75, 0.975], -1)
    return {
        "crps": crps(observed, ordered),
        "crps_log": crps(_log_scale(observed), _log_scale(ordered)),
        "coverage_50": 1.0 * ((low <= observed) & (observed <= high)),
        "coverage_95": 1.0 * ((lowest <= observed) & (observed <= highest)),
        **point_scores(observed, median),
    }


def point_scores(observed: PerForecast, predicted: PerForecast) -> dict[str, PerForecast]:
    """The absolute error, in the target's units and on the log scale.

    Args:
        observed: what happened.
        predicted: one number for each forecast.

    Returns:
        `absolute_error`, and `absolute_error_log`, which is the same for log(1 + x).

    Example:
        >>> float(point_scores(np.array(3.0), np.array(1.0))["absolute_error"])
        2.0
    """
    return {
        "absolute_error": np.abs(predicted - observed),
        "absolute_error_log": np.abs(_log_scale(predicted) - _log_scale(observed)),
    }


def _log_scale(values: np.ndarray) -> np.ndarray:
    """log(1 + x), with negative values as 0 (Bosse et al. 2023)."""
    return np.log1p(np.maximum(values, 0))
