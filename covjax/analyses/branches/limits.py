"""Piles at the ends of a target: a detection limit, a ceiling, or the zeros of a rate.

A row in such a pile was not measured. It says only that the value lies beyond all that were.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

FLOOR, CEILING = -1, 1

# Fewer rows than this cannot show a valley at the level of the count's test.
_FEWEST_ROWS = 4
# A target with no more values than this, all in common use, is a small count or a rating.
_LADDER_VALUES = 7
# Neighbouring counts of a rounded measurement seldom differ twofold.
_TALLER = 2
# Titres double from step to step, so the gap to a stand-in value has to be wider than that.
_FARTHER = 2.5
# In standard deviations. Noise that ends in a pile fills the space before it, and this much is
# more than the noise of any one curve leaves empty.
_OUT_OF_REACH = 5
_MOST_NEIGHBOURS = 2000


class Limit(NamedTuple):
    """A pile of censored values, in the target's own units.

    Attributes:
        side: -1 for a floor, and 1 for a ceiling.
        value: what the table holds for these rows, which may be a stand-in such as 0.
        edge: where the measured values end. The censored ones lie beyond it.
    """

    side: int
    value: float
    edge: float

    @property
    def kind(self) -> str:
        return "floor" if self.side == FLOOR else "ceiling"

    def holds(self, targets: np.ndarray) -> np.ndarray:
        """Which of the targets are censored by this limit."""
        return self.side * targets >= self.side * self.value


def find_limits(inputs: np.ndarray, targets: np.ndarray, units: np.ndarray) -> list[Limit]:
    """The target's floor and its ceiling, as far as it has them. The inputs are standardised."""
    values, counts = np.unique(targets, return_counts=True)
    if len(values) <= _LADDER_VALUES and np.median(counts) >= _FEWEST_ROWS:
        return []
    piles = [_pile(FLOOR, values, counts), _pile(CEILING, values[::-1], counts[::-1])]
    rows = _one_row_each(inputs, targets, units)
    return [pile for pile in piles if pile and not _is_exact(pile, inputs[rows], targets[rows])]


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
