"""95% prediction intervals for numbers, learnt from out-of-fold errors.

The errors are first put on one scale, by how large they tend to be at each prediction and at
each value of the few inputs that matter. Their 2.5th and 97.5th percentiles on that scale are
then the limits, as in normalised conformal prediction (Lei et al., 2018).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.search.outcomes import Outcome

_TAIL = 0.025
# A new error exceeds the largest of n with a chance of 1 / (n + 1), which is 2.5% at n = 39.
FEWEST_ERRORS = 39
# Errors are sized in groups of at least this many rows, and in at most this many groups.
# The typical error of 80 rows is known to about a tenth, since 1 / √80 is 0.11.
_GROUP_ROWS, _MOST_GROUPS = 80, 12
# At most this many inputs may change an interval's width. A judgement.
_MOST_WIDENINGS = 3
# Those inputs are chosen on at most this many rows, which bounds the time.
_MOST_ROWS = 50_000


class Widening(NamedTuple):
    """How one input changes the size of errors: a factor for each range, and last for a gap."""

    column: int
    edges: np.ndarray
    factors: np.ndarray

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self.factors[_ranges(inputs[:, self.column], self.edges)]


@dataclass(frozen=True)
class PredictionIntervals:
    """How far below and above its prediction a new value may lie.

    Attributes:
        kind: "number"; "amount", which is never negative; or "count", which is also whole.
        knots: predictions, in rising order.
        below: the reach downwards at each knot.
        above: the reach upwards at each knot.
        widenings: factors on both reaches.
    """

    kind: str
    knots: np.ndarray
    below: np.ndarray
    above: np.ndarray
    widenings: list[Widening]

    def around(self, predicted: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `low` and `high` limits for rows with these predictions and inputs."""
        factors = np.prod([widening(inputs) for widening in self.widenings], axis=0)
        low = predicted - factors * _along(predicted, self.knots, self.below)
        high = predicted + factors * _along(predicted, self.knots, self.above)
        if self.kind == "count":
            low = np.minimum(np.round(low), np.floor(predicted))
            high = np.maximum(np.round(high), np.ceil(predicted))
        return (low if self.kind == "number" else np.maximum(low, 0)), high


def fit_intervals(
    outcome: Outcome, observed: np.ndarray, predicted: np.ndarray, inputs: np.ndarray
) -> PredictionIntervals | None:
    """Learn intervals from predictions for rows that the model was not fitted to.

    Returns:
        None for labels, and for fewer than `FEWEST_ERRORS` rows.

    >>> rng = np.random.default_rng(0)
    >>> observed, predicted = rng.normal(10, 1, 5000), np.full(5000, 10.0)
    >>> intervals = fit_intervals(Outcome("number", ()), observed, predicted, np.zeros((5000, 1)))
    >>> np.round(intervals.around(np.array([10.0]), np.zeros((1, 1)))).ravel().tolist()
    [8.0, 12.0]
    """
    if outcome.has_labels or len(observed) < FEWEST_ERRORS:
        return None
    errors = observed - predicted
    knots, sizes = _typical_sizes(predicted, np.abs(errors))
    widenings = _choose_widenings(inputs, np.abs(errors) / _along(predicted, knots, sizes))
    errors = errors / np.prod([widening(inputs) for widening in widenings], axis=0)
    below, above = (_reach(predicted, side) for side in (-errors, errors))
    return PredictionIntervals(outcome.kind, knots, below, above, widenings)


def describe_predictions(
    outcome: Outcome,
    predicted: np.ndarray,
    inputs: np.ndarray,
    intervals: PredictionIntervals | None,
) -> pd.DataFrame:
    """The outcome's columns for some predictions, with `low` and `high` if there are intervals."""
    columns = outcome.columns(predicted)
    if intervals:
        columns["low"], columns["high"] = intervals.around(predicted, inputs)
    return columns


def _reach(predicted: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """At each knot, the error that 2.5% of new errors will pass."""
    # Errors on the other side count too, but less: they steady the estimate, and blur its skew.
    knots, sizes = _typical_sizes(predicted, np.maximum(errors, -errors / 2))
    scaled = np.sort(errors / _along(predicted, knots, sizes))
    rank = int(np.ceil((len(scaled) + 1) * (1 - _TAIL)))
    return sizes * max(scaled[rank - 1], 0)


def _typical_sizes(predicted: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean prediction, and the mean size of error, in groups of like predictions."""
    ranges = _ranges(predicted, _edges(predicted))
    _, groups, counts = np.unique(ranges, return_inverse=True, return_counts=True)
    knots, means = np.bincount(groups, predicted) / counts, np.bincount(groups, sizes) / counts
    # A group that happened to have no error must not promise that there will be none.
    return knots, np.maximum(means, max(1e-3 * sizes.mean(), np.finfo(float).tiny))


def _along(predicted: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolate. Where values rise with the knots, they go on rising past the last one."""
    inside = np.interp(predicted, knots, values)
    if len(knots) < 2:
        return inside
    middle = (len(knots) - 1) // 2
    slope = max(values[-1] - values[middle], 0) / (knots[-1] - knots[middle])
    return inside + slope * np.maximum(predicted - knots[-1], 0)


def _choose_widenings(inputs: np.ndarray, sizes: np.ndarray) -> list[Widening]:
    """The inputs that explain the sizes of errors by more than chance would, best first."""
    step = -(-len(sizes) // _MOST_ROWS)
    inputs, sizes = inputs[::step], sizes[::step]
    # Otherwise one wild error would pass for evidence about its whole range.
    sizes = np.minimum(sizes, np.quantile(sizes, 0.99))
    chosen: list[Widening] = []
    while len(chosen) < _MOST_WIDENINGS and sizes.any() and inputs.shape[1]:
        found = [_widening(inputs, column, sizes) for column in range(inputs.shape[1])]
        evidence, best = max(found, key=lambda pair: pair[0])
        if evidence <= np.log(inputs.shape[1]):  # the price of having tried every column
            break
        chosen.append(best)
        sizes = sizes / best(inputs)
    return chosen


def _widening(inputs: np.ndarray, column: int, sizes: np.ndarray) -> tuple[float, Widening]:
    """A column's factors, and their gain in Laplace likelihood less Schwarz's penalty."""
    edges = _edges(inputs[:, column])
    ranges, sizes = _ranges(inputs[:, column], edges), sizes / sizes.mean()
    counts = np.bincount(ranges, minlength=len(edges) + 2)
    # Five imagined rows of the usual size keep a thinly filled range's factor near 1.
    factors = (np.bincount(ranges, sizes, len(counts)) + 5) / (counts + 5)
    gain = np.sum(sizes - sizes / factors[ranges] - np.log(factors[ranges]))
    penalty = (np.count_nonzero(counts) - 1) * np.log(len(sizes)) / 2
    return float(gain - penalty), Widening(column, edges, factors)


def _edges(values: np.ndarray) -> np.ndarray:
    """The upper ends of ranges that hold about equally many values, but for the last range."""
    known = values[~np.isnan(values)]
    if not len(known):
        return known
    count = int(np.clip(len(known) // _GROUP_ROWS, 2, _MOST_GROUPS))
    edges = np.quantile(known, np.arange(1, count) / count, method="lower")
    # Where the largest value is common, as a yes may be, it gets a range of its own.
    smaller = known[known < known.max()]
    return np.unique(np.minimum(edges, smaller.max())) if len(smaller) else smaller


def _ranges(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
