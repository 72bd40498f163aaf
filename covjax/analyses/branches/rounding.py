"""Modes that come from how a target is recorded: its rounding, and favourite values.

Each value is spread evenly over its step. Noise as wide as a period removes whatever has that
period, and leaves wider valleys.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

# A heap outnumbers its neighbours by this many standard errors. Both values are judgements.
# The lower one is for small tables. It is tried second, since it can pick out chance peaks too.
_STANDS_OUT = (2.5, 1.8)
# Among the logarithms of whole numbers, neighbouring gaps differ at most by ln 2 / ln 1.5 = 1.71.
_UNEVEN_GAPS = 1.75


class Transform(NamedTuple):
    """A function that the user may have applied to the target, and its inverse."""

    apply: Callable[[np.ndarray], np.ndarray]
    undo: Callable[[np.ndarray], np.ndarray]


_AS_IT_IS = Transform(np.positive, np.positive)
_LOGARITHMS = (
    Transform(np.log, np.exp),
    Transform(np.log10, partial(np.power, 10.0)),
    Transform(np.log2, np.exp2),
)
_ROOT = Transform(np.sqrt, np.square)


class Ladder(NamedTuple):
    """Even steps in a target, once its transform is undone.

    Attributes:
        step: their distance, or for a rate with a known denominator, each row's own.
    """

    transform: Transform
    step: float | np.ndarray

    def spread(self, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each target, drawn from within half a step of itself."""
        values = self.transform.undo(targets)
        below = values - self.step / 2
        if self.transform is not _AS_IT_IS:  # the others take positive values only
            below = np.maximum(below, values / 2)
        return rng.uniform(*self.transform.apply(np.array([below, values + self.step / 2])))


def unrounded(targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Spread each target over the step to its neighbours, or every count would be a mode."""
    values, which, counts = np.unique(targets, return_inverse=True, return_counts=True)
    gaps = np.pad(np.diff(values), 2, constant_values=np.inf)
    nearest = np.minimum(gaps[:-1], gaps[1:])
    # A value far from a dense run of others, such as an exact zero, is no step of a ladder.
    steps = np.minimum(nearest[1:-1], 2 * np.minimum(nearest[:-2], nearest[2:]))
    # Where the steps are uneven, as after a logarithm, repeated values still meet halfway.
    below, above = (
        np.where((counts > 1) & (gap < _UNEVEN_GAPS * steps), gap, steps)[which]
        for gap in (gaps[1:-2], gaps[2:-1])
    )
    return targets + rng.uniform(-below / 2, above / 2)


def find_heaps(targets: np.ndarray) -> Ladder | None:
    """Favourite values, such as tens among blood pressures, before or after a transform."""
    values, counts = np.unique(targets, return_counts=True)
    for least, transform in itertools.product(_STANDS_OUT, transforms(targets)):
        if step := heap_step(transform.undo(values), counts, least):
            return Ladder(transform, step)
    return None


def transforms(targets: np.ndarray) -> Iterator[Transform]:
    """Each transform that could have given these targets."""
    yield _AS_IT_IS
    if np.abs(targets).max() < 50:  # no rate is greater, and the powers stay finite
        yield from _LOGARITHMS
    if targets.min() > -1e-5 * np.ptp(targets):  # a zero may have been rounded
        yield _ROOT


def heap_step(values: np.ndarray, counts: np.ndarray, least: float) -> float:
    """The distance between favourite values, such as tens among blood pressures; or 0.

    Heaps are evenly spaced values that far outnumber their neighbours. Unlike narrow branches,
    they have other values all the way between them, and about as many halfway as beside them.
    A heap outnumbers its neighbours by `least` standard errors.
    """
    around = np.pad(counts, 1)
    heaps = np.flatnonzero(_excess(counts, np.maximum(around[:-2], around[2:])) > least)
    if len(heaps) < 3:
        return 0.0
    distances = np.diff(values[heaps])
    widest = np.maximum.reduceat(np.diff(values[: heaps[-1] + 1]), heaps[:-1])
    step = np.quantile(distances, 0.5, method="lower")
    # The tolerances allow for a logarithm that was itself rounded.
    even = np.isclose(distances, step, rtol=0.1) & (widest < 0.56 * step)
    if even.sum() < max(2, len(even) / 2):
        return 0.0
    step = distances[even].mean()
    rungs = (values - values[heaps[even.argmax()]]) / step
    on = np.abs(rungs - rungs.round()) < 0.06
    if _thins_out(rungs[~on] % 1, counts[~on]):
        return 0.0
    return max(float(step), heap_step(values[on], counts[on], least))  # tens among fives


def _thins_out(phases: np.ndarray, counts: np.ndarray) -> bool:
    """Whether values halfway between two peaks are much rarer than those beside one."""
    places, which = np.unique(phases.round(2), return_inverse=True)
    totals, middle = np.bincount(which, counts), np.abs(places - 0.5) < 0.26
    if middle.all() or not middle.any():
        return False
    return bool(totals[middle].mean() < totals[~middle].mean() / 2)


def _excess(counts: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (counts - others) / np.sqrt(np.maximum(counts + others, 1))
