"""Piles of equal values in a target: a detection limit, a ceiling, or the zeros of a rate.

A row in such a pile was not measured. It says only that the value lies beyond a limit. A pile
may also lie among the measured values, as when one laboratory has a higher limit than another.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import pdtrc

from covjax.analyses.branches.mixtures import line_between, posterior
from covjax.analyses.branches.rounding import find_heaps
from covjax.analyses.branches.sample import Observations
from covjax.models.experts import Mixture

FLOOR, FILLER, CEILING = -1, 0, 1

# The thresholds in this file are judgements, unless a comment derives them.
#
# A pile needs this many rows, since fewer cannot show a valley at the level of the count's test.
_FEWEST_ROWS = 4
# A target with no more values than this, all in common use, is a small count or a rating.
_LADDER_VALUES = 7
# A pile at either end is over this many times as common as the next two values.
# The counts of neighbouring values of a rounded measurement seldom differ so much.
_TALLER = 2
# Or else its gap to the next value is over this many times the step after that.
# The factor is above 2, because titres double from step to step.
_FARTHER = 2.5
# A pile that lies this many standard deviations from the rows beside it is a branch, not a limit.
# Noise that was cut off at a limit would fill the space before it.
_OUT_OF_REACH = 5
# That distance is measured on at most this many units, which bounds the time.
_MOST_NEIGHBOURS = 2000
# A branch counts as one of zeros if under this share of its units have a case.
# The share is not nil, because such a branch also takes a few of its neighbour's lowest counts.
_STRAGGLERS = 0.15
# Among fewer distinct values, a tall one may be the peak of a narrow branch.
_FINE_VALUES = 20
# A smaller pile is too small to become a branch, and more piles than this are no limits.
_LEAST_SHARE, _MOST_PILES = 0.02, 5
# An inner pile must be less likely than this to arise by chance, at any of the distinct values.
_BY_CHANCE = 0.01
# These prior log odds favour an inner floor if the target has a floor at its end, and else oppose
# it. The same goes for a ceiling.
_PRIOR_ODDS = 4


class Limit(NamedTuple):
    """A pile of censored values, in the target's own units.

    Attributes:
        side: -1 for a floor and 1 for a ceiling. It is 0 for a filler, such as an imputed mean,
            which says nothing about the value.
        value: what the table holds for these rows, which may be a stand-in such as 0.
        edge: where the measured values end. The censored ones lie beyond it.
        inner: whether other values lie beyond the pile's.
    """

    side: int
    value: float
    edge: float
    inner: bool = False

    @property
    def kind(self) -> str:
        return {FLOOR: "floor", FILLER: "filler", CEILING: "ceiling"}[self.side]

    def holds(self, targets: np.ndarray) -> np.ndarray:
        """Which of the targets are censored by this limit."""
        if self.inner:
            return targets == self.value
        return self.side * targets >= self.side * self.value


def find_limits(inputs: np.ndarray, targets: np.ndarray, units: np.ndarray) -> list[Limit]:
    """The target's floors, ceilings and fillers, from standardised inputs."""
    values, counts = np.unique(targets, return_counts=True)
    if len(values) <= _LADDER_VALUES and np.median(counts) >= _FEWEST_ROWS:
        return []
    inner = _inner_piles(counts) & (find_heaps(targets) is None)
    inner_values, values, counts = values[inner], values[~inner], counts[~inner]
    piles = [_pile(FLOOR, values, counts), _pile(CEILING, values[::-1], counts[::-1])]
    ends = [pile for pile in piles if pile]
    piled = np.array([*inner_values, *(pile.value for pile in ends)])
    piles += [_inner_limit(float(value), targets, piled, ends) for value in inner_values]
    rows = _one_row_each(inputs, targets, units)
    return [pile for pile in piles if pile and not _is_exact(pile, inputs[rows], targets[rows])]


def excess_zeros(mixture: Mixture, sample: Observations) -> int | None:
    """For counts, the branch that is only more zeros than another one expects, if there is one.

    As with a floor, zeros are a branch of their own only if they are out of the others' reach.
    """
    count = mixture.median.shape[1]
    if sample.counts is None or count == 1:
        return None
    chances = posterior(mixture, sample) + 1e-12
    any_case = sample.total(sample.counts.cases) > 0
    with_cases = any_case @ chances / chances.sum(axis=0)
    lowest = int(with_cases.argmin())
    gaps = [
        np.median(1 / line_between(mixture, sample, lowest, other).second_noise)
        for other in range(count)
        if other != lowest
    ]
    return lowest if with_cases[lowest] < _STRAGGLERS and min(gaps) < _OUT_OF_REACH else None


def censor(targets: np.ndarray, limits: Sequence[Limit]) -> tuple[np.ndarray, np.ndarray]:
    """The targets with each censored one at its edge, and every row's side, or 0 if measured."""
    sides = np.zeros(len(targets), int)
    moved = targets.astype(float)
    for limit in limits:
        rows = limit.holds(targets)
        sides[rows], moved[rows] = limit.side, limit.edge
    return moved, sides


def _pile(side: int, values: np.ndarray, counts: np.ndarray) -> Limit | None:
    """The first of the distinct `values`, if it towers over the next ones or stands apart."""
    gap, step = np.abs(np.diff(values[:3]))
    stands_out = counts[0] > _TALLER * counts[1:3].max() or gap > _FARTHER * step
    if counts[0] < _FEWEST_ROWS or not stands_out:
        return None
    # A rounded value stands for half a step on either side.
    edge = values[1] + side * min(gap, step) / 2
    return Limit(side, float(values[0]), float(edge))


def _inner_piles(counts: np.ndarray) -> np.ndarray:
    """Which of the distinct values, ends apart, are far more common than those around them."""
    if len(counts) < _FINE_VALUES:
        return np.zeros(len(counts), bool)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(counts, 3, constant_values=1), 7)
    # The second tallest of the six neighbours, since the tallest may be a pile too.
    usual = np.sort(np.delete(windows, 3, axis=1))[:, -2]
    piles = (counts > 3 * usual) & (counts >= _LEAST_SHARE * counts.sum())
    # Repeats are taken as Poisson, and as possible even where the neighbours have none.
    repeats = np.maximum(usual[piles], counts.mean()) - 0.8
    piles[piles] = pdtrc(counts[piles] - 2, repeats) < _BY_CHANCE / len(counts)
    piles[[0, -1]] = False
    return piles & (piles.sum() <= _MOST_PILES)


def _inner_limit(value: float, targets: np.ndarray, piles: np.ndarray, ends: list[Limit]) -> Limit:
    """What a pile among the measured values stands for: the likeliest limit, or else a filler."""
    # A floor is written as itself, as half, or over √2, and perhaps as the logarithm of that.
    factors = np.array([1, np.sqrt(2), 2])
    floors = np.r_[value * factors, *(value + log(factors) for log in (np.log, np.log10, np.log2))]
    options = [(FLOOR, edge) for edge in floors if edge >= value] + [(CEILING, value)]
    measured, sides = targets[~np.isin(targets, piles)], [end.side for end in ends]
    best, found = 0.0, Limit(FILLER, value, value, inner=True)
    for side, edge in options:
        others = np.sum((side * targets > side * edge) & (targets != value))
        denser = 1 + np.sum(targets == value) / max(others, 1)
        odds = _jump(measured, side, edge, denser) + (
            _PRIOR_ODDS if side in sides else -_PRIOR_ODDS
        )
        if odds > best:
            # A stand-in may lie beyond all that was measured.
            within = float(np.clip(edge, measured.min(), measured.max()))
            best, found = odds, Limit(side, value, within, inner=True)
    return found


def _jump(measured: np.ndarray, side: int, edge: float, denser: float) -> float:
    """The log odds that values are so many times `denser` within `edge` than just beyond it.

    A limit that holds for some of the rows takes those out of the values beyond it.
    """
    distances = side * (edge - measured)
    # The window holds a fifth of the values at most, and reaches equally far to either side.
    reach = min(np.quantile(np.abs(distances), 0.2), distances.max(), -distances.min())
    within = distances[np.abs(distances) <= reach] >= 0
    return float(np.log(2 * np.where(within, denser, 1) / (1 + denser)).sum())


def _one_row_each(inputs: np.ndarray, targets: np.ndarray, units: np.ndarray) -> np.ndarray:
    """A row from each of a bounded number of units, whatever the order of the table."""
    order = np.random.default_rng(0).permutation(np.lexsort([*inputs.T, targets]))
    firsts = np.sort(np.unique(units[order], return_index=True)[1])
    return order[firsts[:_MOST_NEIGHBOURS]]


def _is_exact(pile: Limit, inputs: np.ndarray, targets: np.ndarray) -> bool:
    """Whether the pile cannot be a limit, since the rows beside its own come nowhere near it.

    It is then a branch without noise, and its values are taken as they stand.
    """
    # Equal inputs would all have the same nearest neighbour.
    points = inputs + np.random.default_rng(0).normal(0, 1e-6, inputs.shape)
    piled = pile.holds(targets)
    beside = ~piled & piled[_nearest(points)]
    if beside.sum() < _FEWEST_ROWS:
        return False
    measured = targets[~piled]
    noise = np.std(measured - measured[_nearest(points[~piled])]) / np.sqrt(2)
    return bool(np.median(np.abs(targets[beside] - pile.edge)) > _OUT_OF_REACH * noise)


def _nearest(points: np.ndarray) -> np.ndarray:
    return KDTree(points).query(points, k=2)[1][:, 1]
