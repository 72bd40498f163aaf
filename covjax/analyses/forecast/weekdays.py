"""The weekly rhythm of daily reports, measured on the weeks before a forecast."""

from typing import NamedTuple

import numpy as np

from covjax.analyses.forecast.history import Series, at, to_log, weighted_mean

# The weeks that are read, and the weight of each. `windows.py` says how they were chosen.
_WEEKS = 6
_WEIGHTS = 0.8 ** np.arange(_WEEKS)[:, None]


class Weekdays(NamedTuple):
    """Arrays over (forecasts, the next seven days, ...).

    Attributes:
        shares: each weekday's expected multiple of the weekly mean.
        noise: the variance of its reports around that, on the log scale.
        signs: inputs that describe each weekday.
        news: (forecasts, 3): how far the last 1, 2 and 4 days lay from what was expected.
    """

    shares: np.ndarray
    noise: np.ndarray
    signs: np.ndarray
    news: np.ndarray


def weekdays(
    series: Series, times: np.ndarray, places: np.ndarray, growth: np.ndarray, spread: np.ndarray
) -> Weekdays:
    """`growth` is the last week's log growth, and `spread` its usual size."""
    now, place = times[:, None, None], places[:, None, None]
    days = now + 1 + np.arange(7) - 7 * np.arange(1, _WEEKS + 1)[:, None]
    new, unit = at(series.new, days, place), series.unit[now, place]
    # A centred mean, so that growth within a week is not taken for a weekday effect.
    unseen = np.maximum(days + 3 - now, 0)
    around = at(series.level, days + 3 - unseen, place) * np.exp(growth[:, None, None] * unseen / 7)
    ratios = new / np.where((around > 0) & ~series.signed[now, place], around, np.nan)
    effects, shares = _shares(ratios)
    residuals = to_log(new, unit) - to_log(around * shares[:, None], unit)
    noise = weighted_mean(residuals**2, _WEIGHTS, 1)
    noise = (noise + noise.mean(1, keepdims=True)) / 2
    usual = np.sqrt(noise + spread[:, None] ** 2)
    signs = [
        np.arcsinh(residuals[:, 0] / usual),
        np.arcsinh(weighted_mean(residuals, _WEIGHTS, 1) / usual),
        np.arcsinh(shares - 1),
        np.arcsinh(effects + 1 - shares),
        weighted_mean(np.where(np.isnan(new), np.nan, new == 0), _WEIGHTS, 1),
        np.log(noise / spread[:, None] ** 2 + 0.1) / 2,
    ]
    expected = np.where(np.isnan(new[:, 0]), np.nan, shares * series.level[times, places, None])

    def surprise(last: int) -> np.ndarray:
        got, due = (weighted_mean(x[:, -last:], 1, 1) for x in (new[:, 0], expected))
        gap = to_log(got, unit[:, 0, 0]) - to_log(due, unit[:, 0, 0])
        return np.arcsinh(gap / np.sqrt(spread**2 / 4 + noise.mean(1) / last))

    return Weekdays(shares, noise, np.stack(signs, -1), np.stack([*map(surprise, (1, 2, 4))], -1))


def _shares(ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each weekday's raw effect, and its share once shrunk by how much of the effects is noise."""
    effects = weighted_mean(ratios - 1, _WEIGHTS, 1)
    weeks = np.sum(~np.isnan(ratios), axis=1).mean(1)
    scatter = weighted_mean((ratios - 1 - effects[:, None]) ** 2, _WEIGHTS, 1).mean(1)
    chance = scatter / np.maximum(weeks - 1, 0.01)
    trust = np.clip(1 - chance / (effects.var(1, ddof=1) + 1e-12), 0, 1)
    shares = 1 + trust[:, None] * effects
    return effects, shares / np.maximum(shares.mean(1, keepdims=True), 1e-9)
