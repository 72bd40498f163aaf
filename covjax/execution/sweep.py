"""The result of a sweep over a field that changes the model's shape."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from covjax.results import Result
from covjax.training import Fit
from covjax.training.network import PyTree


class Sweep(Result):
    """Fits whose modules differ, so that their weights cannot be stacked.

    It is used like the `Fit` of several variants. `sweep[i]` is one variant's `Fit`, with its own
    module. `params` is a list, and the other fields are arrays with an axis over the variants.
    """

    reported_by = "reports.fits:report"

    def __init__(self, parts: Sequence[Fit], part_of: np.ndarray, places: np.ndarray) -> None:
        """Variant i is `parts[part_of[i]][places[i]]`."""
        self._parts, self._part_of, self._places = parts, part_of, places

    status = property(lambda self: self.collect(lambda fits: fits.status))
    epochs = property(lambda self: self.collect(lambda fits: fits.epochs))
    loss = property(lambda self: self.collect(lambda fits: fits.loss))
    training_loss = property(lambda self: self.collect(lambda fits: fits.training_loss))
    validation_loss = property(lambda self: self.collect(lambda fits: fits.validation_loss))
    test_predictions = property(lambda self: self.collect(lambda fits: fits.test_predictions))
    params = property(lambda self: [fit.params for fit in self])

    def predict(self, inputs: PyTree) -> PyTree:
        """Predictions as (variants, rows, ...)."""
        return self.collect(lambda fits: fits.predict(inputs))

    def collect(self, function: Any) -> PyTree:
        """`function` of the fits of each shape, with the results in the order of the variants."""
        members = {i: np.flatnonzero(self._part_of == i) for i in np.unique(self._part_of)}
        results = [function(self._parts[i][self._places[own]]) for i, own in members.items()]

        def join(*leaves: Any) -> np.ndarray:
            joined = room_for([(leaf.shape[1:], leaf.dtype) for leaf in leaves], len(self))
            for own, leaf in zip(members.values(), leaves, strict=True):
                fill(joined, own, np.asarray(leaf))
            return joined

        return jax.tree.map(join, *results)

    def __getitem__(self, index: Any) -> Any:
        """One variant's `Fit`; or by a slice, positions or a mask, a `Sweep` of several."""
        part_of, places = self._part_of[index], self._places[index]
        return Sweep(self._parts, part_of, places) if places.ndim else self._parts[part_of][places]

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Fit]:
        return (self[i] for i in range(len(self)))


def room_for(types: Sequence[tuple[Any, Any]], count: int) -> np.ndarray:
    """An array for `count` values of any of these shapes and types, with NaN for the gaps."""
    shapes, dtypes = map(set, zip(*types, strict=True))
    room = np.empty((count, *map(max, zip(*shapes, strict=True))), np.result_type(*dtypes))
    if len(shapes) > 1:
        room.fill(np.nan)
    return room


def fill(room: np.ndarray, positions: np.ndarray, leaf: np.ndarray) -> None:
    corner: Any = positions, *map(slice, leaf.shape[1:])
    room[corner] = leaf
