"""From a table's codes and gaps to the plain numbers that most models need."""

from typing import Any, NamedTuple, Self

import numpy as np


class InputLayout(NamedTuple):
    """What each column of a search's inputs holds. A gap is NaN.

    Attributes:
        levels: how many categories it has, counted from 0; or 0 for a column of numbers.
        has_gaps: whether any row lacks it.
        is_measured: whether it holds numbers with more than two values.
    """

    levels: np.ndarray
    has_gaps: np.ndarray
    is_measured: np.ndarray

    @classmethod
    def of(cls, inputs: np.ndarray, levels: np.ndarray | None = None) -> Self:
        levels = np.zeros(inputs.shape[1], int) if levels is None else levels
        lowest, highest = np.fmin.reduce(inputs), np.fmax.reduce(inputs)
        between = ((inputs > lowest) & (inputs < highest)).any(0)
        return cls(levels, np.isnan(inputs).any(0), between & (levels == 0))

    @property
    def widths(self) -> np.ndarray:
        """How many plain columns each becomes. Two categories need only one."""
        return np.where(self.levels > 2, self.levels, 1)

    @property
    def measured_places(self) -> np.ndarray:
        """Where the measured columns lie among the plain ones."""
        return (self.widths.cumsum() - 1)[self.is_measured]


class Filling(NamedTuple):
    """Makes categories one-hot, fills gaps as the training rows suggest, and marks them.

    Attributes:
        levels, has_gaps: as in `InputLayout`. Each column with gaps adds one that marks them.
        fills: for each plain column, the median of a measurement, or else the mean.

    >>> inputs = np.array([[1.0, 0], [np.nan, 1], [3, 2], [8, 2]])
    >>> filling = Filling.of(inputs, InputLayout.of(inputs, np.array([0, 3])))
    >>> filling.apply(np.array([[np.nan, np.nan]]))
    array([[3.  , 0.25, 0.25, 0.5 , 1.  ]])
    """

    levels: np.ndarray
    has_gaps: np.ndarray
    fills: np.ndarray

    @classmethod
    def of(cls, inputs: np.ndarray, layout: InputLayout) -> Self:
        fills: list[Any] = []
        for column, levels, is_measured in zip(
            inputs.T, layout.levels, layout.is_measured, strict=True
        ):
            known = column[~np.isnan(column)]
            known = known if len(known) else np.zeros(1)
            if levels > 2:
                fills.append(np.bincount(known.astype(int), minlength=levels) / len(known))
            else:
                fills.append([np.median(known) if is_measured else known.mean()])
        return cls(layout.levels, layout.has_gaps, np.concatenate(fills))

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        gaps = np.isnan(inputs)
        if not (gaps.any() or self.has_gaps.any() or (self.levels > 2).any()):
            return inputs
        blocks = [
            column[:, None] == np.arange(levels) if levels > 2 else column
            for column, levels in zip(inputs.T, self.levels, strict=True)
        ]
        plain = np.column_stack([*blocks, gaps[:, self.has_gaps]]).astype(float, copy=False)
        widths = np.where(self.levels > 2, self.levels, 1)
        np.copyto(plain[:, : len(self.fills)], self.fills, where=np.repeat(gaps, widths, axis=1))
        return plain
