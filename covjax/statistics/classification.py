"""Scores against a yes-or-no outcome, in float64.

People come in groups that share a score, so a million of them cost what their few groups do.
Intervals are at 95%, and take people to be independent.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri

_Z = float(ndtri(0.975))


class Outcomes(NamedTuple):
    """How many of each group tested positive, and how many negative."""

    positives: np.ndarray
    negatives: np.ndarray

    @property
    def people(self) -> np.ndarray:
        return self.positives + self.negatives

    @property
    def prevalence(self) -> float:
        return float(self.positives.sum() / self.people.sum())

    def take(self, groups: np.ndarray) -> "Outcomes":
        return Outcomes(self.positives[groups], self.negatives[groups])

    def merge(self, labels: np.ndarray, size: int = 0) -> "Outcomes":
        """Join the groups that share a label, a whole number from 0."""
        return Outcomes(*(np.bincount(labels, counts, size) for counts in self))


class Estimate(NamedTuple):
    estimate: float
    low: float
    high: float


class Calibration(NamedTuple):
    """For each occupied bin of risk: who was expected to test positive, and who did."""

    people: np.ndarray
    expected: np.ndarray
    observed: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def error(self) -> float:
        """The mean gap between a person's bin's expected and observed share."""
        return float(np.average(np.abs(self.expected - self.observed), weights=self.people))


def auroc(scores: np.ndarray, outcomes: Outcomes) -> Estimate:
    """The chance that a positive outscores a negative, with a tie as half.

    The variance is that of DeLong, DeLong and Clarke-Pearson (1988). The interval is formed on
    the logit scale, which keeps it between 0 and 1.

    >>> auroc(np.array([0.1, 0.9]), Outcomes(np.array([1, 3]), np.array([3, 1]))).estimate
    0.75
    """
    area, error = _delong(placements(scores, outcomes), outcomes)
    if not 0 < area < 1:  # with no pair out of order, the variance says nothing
        return Estimate(area, np.nan, np.nan)
    margin = _Z * error / (area * (1 - area))
    return Estimate(area, float(expit(logit(area) - margin)), float(expit(logit(area) + margin)))


def auroc_gain(scores: np.ndarray, others: np.ndarray, outcomes: Outcomes) -> Estimate:
    """The AUROC of `scores` minus that of `others`, on the same people."""
    gain, error = _delong(placements(scores, outcomes) - placements(others, outcomes), outcomes)
    return Estimate(gain, gain - _Z * error, gain + _Z * error)


def placements(scores: np.ndarray, outcomes: Outcomes) -> np.ndarray:
    """For each group, the share of negatives below it, and the share of positives above it."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives, negatives = outcomes.merge(ranks)
    below = (negatives.cumsum() - negatives / 2) / negatives.sum()
    above = 1 - (positives.cumsum() - positives / 2) / positives.sum()
    return np.stack([below[ranks], above[ranks]])


def _delong(places: np.ndarray, outcomes: Outcomes) -> tuple[float, float]:
    area, among_positives = _mean(places[0], outcomes.positives)
    _, among_negatives = _mean(places[1], outcomes.negatives)
    return area, float(np.hypot(among_positives, among_negatives))


def _mean(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The mean of values that each occur `counts` times, and its standard error."""
    total = float(counts.sum())
    mean = float(values @ counts / total)
    squares = (values - mean) ** 2 @ counts
    return mean, float(np.sqrt(squares / (total * (total - 1)))) if total > 1 else np.nan


def brier(risks: np.ndarray, outcomes: Outcomes) -> Estimate:
    """The mean squared gap between the risk and the outcome as 1 or 0."""
    score, error = _mean(np.concatenate([1 - risks, risks]) ** 2, np.concatenate(outcomes))
    return Estimate(score, max(score - _Z * error, 0), min(score + _Z * error, 1))


def calibration(risks: np.ndarray, outcomes: Outcomes, edges: np.ndarray) -> Calibration:
    """Bins part at `edges`. The observed share has Wilson's interval."""
    bins = np.searchsorted(edges, risks, side="right")
    merged = outcomes.merge(bins)
    used = merged.people > 0
    people = merged.people[used]
    expected = np.bincount(bins, risks * outcomes.people)[used] / people
    observed = merged.positives[used] / people
    centre = (merged.positives[used] + _Z**2 / 2) / (people + _Z**2)
    margin = _Z * np.sqrt(people * observed * (1 - observed) + _Z**2 / 4) / (people + _Z**2)
    return Calibration(people, expected, observed, centre - margin, centre + margin)


def sensitivity_specificity(
    scores: np.ndarray, outcomes: Outcomes, thresholds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each threshold, the share of positives at or above it, and of negatives below it."""
    order = np.argsort(scores)
    cuts = np.searchsorted(scores[order], thresholds)
    missed, cleared = (np.append(0, counts[order].cumsum()) for counts in outcomes)
    return 1 - missed[cuts] / missed[-1], cleared[cuts] / cleared[-1]
