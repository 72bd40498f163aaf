"""The one maker of folds. The rows of a unit, such as a patient or a day, always stay together."""

from typing import NamedTuple

import numpy as np

TRAINING_ONLY, HELD_OUT = -1, -2


class Folds(NamedTuple):
    """The fold that tests each row, counted from 0; or `TRAINING_ONLY`, or `HELD_OUT`.

    If `forward`, a fold trains on the earlier ones only.
    """

    numbers: np.ndarray
    forward: bool

    @property
    def held_out(self) -> np.ndarray:
        """The rows that no fold sees."""
        return np.flatnonzero(self.numbers == HELD_OUT)

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The training rows and the test rows of each fold."""
        kept, splits = self.numbers != HELD_OUT, []
        for fold in range(self.numbers.max() + 1):
            trained = self.numbers < fold if self.forward else self.numbers != fold
            splits.append((np.flatnonzero(kept & trained), np.flatnonzero(self.numbers == fold)))
        return splits


def make_folds(
    units: np.ndarray,
    count: int,
    *,
    seed: int | None = None,
    strata: np.ndarray | None = None,
    forward: bool = False,
    held_out: int = 0,
) -> Folds:
    """Divide rows into `count` folds.

    Args:
        units: each row's unit, numbered from 0 with none skipped.
        seed: shuffles the units. Without it, or if `forward`, they keep their order.
        strata: a label or a number for each unit. Sorted by it, the units are dealt out in turn.
        forward: the units are times, and each fold is tested on later ones than it trains on.
        held_out: how many units no fold sees. If `forward`, they are the latest.

    >>> make_folds(np.arange(8), 3, forward=True, held_out=1).numbers
    array([-1, -1, -1, -1,  0,  1,  2, -2])
    """
    size = units.max() + 1
    rng = None if forward or seed is None else np.random.default_rng(seed)
    numbers = np.full(size, HELD_OUT)
    if strata is None:
        from sklearn.model_selection import KFold, TimeSeriesSplit  # slow to import

        kept = (rng.permutation(size) if rng else np.arange(size))[: size - held_out]
        numbers[kept] = TRAINING_ONLY
        splitter = TimeSeriesSplit(count) if forward else KFold(count)
        for fold, (_, tested) in enumerate(splitter.split(kept)):
            numbers[kept[tested]] = fold
    else:
        # scikit-learn's StratifiedKFold refuses strata that are all smaller than `count`.
        order = np.argsort(rng.random(size)) if rng else np.arange(size)
        order = order[np.argsort(strata[order], kind="stable")]
        evenly_spaced = (
            (np.arange(held_out) + (rng.random() if rng else 0)) * size / (held_out or 1)
        )
        kept = np.delete(order, evenly_spaced.astype(int))
        numbers[kept] = np.arange(len(kept)) % count
    return Folds(numbers[units], forward)
