"""95% intervals for scores on held-out rows, which may share a patient, a place or a time.

A score is carried with each row's influence on it. Its variance is then the sum of the squared
influences of whole clusters, so that no model is refitted and nothing is resampled.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, stdtrit

from covjax.statistics.classification import Estimate, Outcomes, placements

# For each way in which rows belong together, such as by patient, each row's cluster.
Clusters = Sequence[np.ndarray]

_TAIL = 0.025


class Score(NamedTuple):
    """A statistic, and for each row the part of its sampling error that the row brings.

    >>> losses = np.arange(100.0)
    >>> np.round(interval(mean_score(losses)), 1).tolist()
    [49.5, 43.7, 55.3]
    """

    value: float
    influences: np.ndarray

    def minus(self, other: "Score") -> "Score":
        """The paired difference from another score on the same rows."""
        return Score(self.value - other.value, self.influences - other.influences)

    def root(self) -> "Score":
        """The square root, by the delta method."""
        root = float(np.sqrt(self.value))
        return Score(root, self.influences / (2 * root) if root else self.influences)


def mean_score(values: np.ndarray) -> Score:
    """The mean of a value for each row."""
    mean = float(np.mean(values))
    return Score(mean, (values - mean) / len(values))


def auroc_score(risks: np.ndarray, events: np.ndarray) -> Score:
    """The AUROC with DeLong's influences, or NaN if the rows are all of one kind."""
    counts = int(events.sum()), int((~events).sum())
    if not min(counts):
        return Score(np.nan, np.full(len(events), np.nan))
    below, above = placements(risks, Outcomes(events, ~events))
    area = float(below[events].mean())
    if min(counts) == 1:  # one row cannot show how rows of its kind vary
        return Score(area, np.full(len(events), np.nan))
    # One less than each count makes the sum of squares an unbiased variance.
    divisors = [np.sqrt(count * (count - 1)) for count in counts]
    return Score(area, np.where(events, (below - area) / divisors[0], (above - area) / divisors[1]))


def interval(score: Score, clusters: Clusters = ()) -> Estimate:
    """A symmetric interval, for a score that can have either sign."""
    margin = _margin(score, clusters)
    return Estimate(score.value, score.value - margin, score.value + margin)


def positive_interval(score: Score, clusters: Clusters = ()) -> Estimate:
    """An interval on the log scale, for a mean loss: a few large losses make it skewed."""
    if not score.value > 0:
        return Estimate(score.value, np.nan, np.nan)
    with np.errstate(over="ignore"):
        factor = float(np.exp(_margin(score, clusters) / score.value))
    return Estimate(score.value, score.value / factor, score.value * factor)


def auroc_interval(score: Score, events: np.ndarray, clusters: Clusters = ()) -> Estimate:
    """An interval on the logit scale, which keeps an AUROC between 0 and 1."""
    area = score.value
    if area in (0, 1):
        # No pair is out of order, so the variance is zero. But each of the independent pairs
        # had the AUROC as its chance of being in order, which bounds it.
        pairs = min(_independent(among(clusters, kind), kind.sum()) for kind in (events, ~events))
        bound = _TAIL ** (1 / pairs)
        return Estimate(area, bound, 1.0) if area else Estimate(area, 0.0, 1 - bound)
    margin = _margin(score, clusters) / (area * (1 - area))
    return Estimate(area, float(expit(logit(area) - margin)), float(expit(logit(area) + margin)))


def share_interval(hits: np.ndarray, clusters: Clusters = ()) -> Estimate:
    """Wilson's interval for a share, at the number of independent rows that the rows are worth."""
    score = mean_score(hits.astype(float))
    share, independent = score.value, _independent(clusters, len(hits))
    if independent < 2:
        return Estimate(share, np.nan, np.nan)
    rows = share * (1 - share) / _variance(score, clusters)[0] if 0 < share < 1 else independent
    quantile = stdtrit(independent - 1, 1 - _TAIL)
    centre = (rows * share + quantile**2 / 2) / (rows + quantile**2)
    margin = quantile * np.sqrt(rows * share * (1 - share) + quantile**2 / 4) / (rows + quantile**2)
    return Estimate(share, float(max(centre - margin, 0)), float(min(centre + margin, 1)))


def time_blocks(times: np.ndarray) -> np.ndarray:
    """Clusters of neighbouring times, whose errors tend to be alike.

    As is usual for batch means, their number is the square root of the number of times. It is
    at least six where the times allow that, since fewer make the interval needlessly wide.

    >>> time_blocks(np.arange(12)).tolist()
    [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    """
    distinct, positions = np.unique(times, return_inverse=True)
    blocks = min(len(distinct), max(6, round(len(distinct) ** 0.5)))
    return positions * blocks // len(distinct)


def among(clusters: Clusters, rows: np.ndarray) -> Clusters:
    """The clusters of some of the rows."""
    return [way[rows] for way in clusters]


def _independent(clusters: Clusters, rows: int) -> int:
    """The number of rows, or of clusters in the way that has fewest."""
    return min([int(rows), *(len(np.unique(way)) for way in clusters)])


def _margin(score: Score, clusters: Clusters) -> float:
    variance, freedom = _variance(score, clusters)
    return float(stdtrit(freedom, 1 - _TAIL) * np.sqrt(variance))


def _variance(score: Score, clusters: Clusters) -> tuple[float, float]:
    """The variance and its degrees of freedom. Each way of clustering adds what its rows share."""
    alone, freedom = _jackknife(score.influences, np.ones(len(score.influences)))
    variance = alone
    for way in clusters:
        _, members, sizes = np.unique(way, return_inverse=True, return_counts=True)
        together, known = _jackknife(np.bincount(members, score.influences), sizes)
        variance += np.maximum(together - alone, 0)
        freedom = min(freedom, known)
    return variance, freedom


def _jackknife(sums: np.ndarray, sizes: np.ndarray) -> tuple[float, float]:
    """The variance from leaving out one cluster at a time, and its degrees of freedom.

    Those are Satterthwaite's, as in Pan and Wall (2002): few if few clusters carry the variance,
    as when events are rare.
    """
    count = len(sums)
    if count < 2 or not np.isfinite(sums).all():
        return np.nan, 1.0
    squares = np.square(sums / (1 - sizes / sizes.sum()))
    if not squares.any():
        return 0.0, count - 1.0
    unevenness = np.square(squares / squares.sum() - 1 / count).sum()
    return float(squares.sum() * (count - 1) / count), 1 / max(unevenness / 2, 1 / (count - 1))
