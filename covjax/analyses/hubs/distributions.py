"""From a forecast's quantiles to other levels, to its mean, and to trajectories."""

import numpy as np
from scipy.special import ndtri

from covjax.metrics import LEVELS

# The series share this part of the variance of their random walks.
# In FluSight's seasons 2023/24 and 2024/25, the errors of the hub's ensemble, as normal scores, had
# a mean correlation of 0.55 between states. Between horizons it was close to a random walk's.
_SHARED = 0.5


def at_levels(quantiles: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Quantiles at any `levels`, from those at `LEVELS`: (tasks, LEVELS) to (tasks, levels).

    They lie on straight lines against the normal distribution's quantiles, also in the tails.

    >>> from scipy.special import ndtr
    >>> at_levels(10 + ndtri(LEVELS)[None], ndtr(np.array([-3, 0.1]))).round(6).tolist()
    [[7.0, 10.1]]
    """
    known, wanted = ndtri(LEVELS), ndtri(np.clip(levels, 1e-4, 1 - 1e-4))
    below = np.clip(np.searchsorted(known, wanted, "right") - 1, 0, len(known) - 2)
    share = (wanted - known[below]) / (known[below + 1] - known[below])
    found = quantiles[:, below] + share * (quantiles[:, below + 1] - quantiles[:, below])
    # Counts, and whatever else is forecast to stay above zero, do so in the far tail too.
    return np.where(quantiles[:, :1] >= 0, np.maximum(found, 0), found)


def evenly(quantiles: np.ndarray, count: int) -> np.ndarray:
    """`count` equally likely values of each forecast, in order."""
    return at_levels(quantiles, (np.arange(count) + 0.5) / count)


def trajectories(
    quantiles: np.ndarray,
    series: np.ndarray,
    steps: np.ndarray,
    count: int,
    random: np.random.Generator,
    total: bool,
) -> np.ndarray:
    """Samples as (tasks, count), in which a column follows each series through its steps.

    A task's samples are evenly spaced quantiles of its forecast, so the margins are exact. Their
    order is that of a random walk, a part of which all series share.

    Args:
        series: each task's series, as a number.
        steps: how many periods after the last data each task lies.
        total: whether the series are running totals. A path then keeps its rank, and never falls.
    """
    steps = np.ones_like(steps) if total else np.maximum(steps, 1)
    shocks = random.normal(size=(series.max() + 2, steps.max(), count))
    walks = np.cumsum(np.sqrt(1 - _SHARED) * shocks[:-1] + np.sqrt(_SHARED) * shocks[-1], axis=1)
    ranks = walks[series, steps - 1].argsort(axis=1).argsort(axis=1)
    return np.take_along_axis(evenly(quantiles, count), ranks, axis=1)
