"""The one scaler. It measures in float64, before counts in the millions can lose digits."""

from typing import Any, NamedTuple, Self

import numpy as np

from covjax.errors import InputError


class Scaler(NamedTuple):
    """A center and a scale for each column, which is the last axis. Takes NumPy or JAX arrays."""

    center: Any
    scale: Any

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """The mean and standard deviation over the rows. A constant column gets its value and 1.

        >>> Scaler.of(np.array([[1, 7], [5, 7]]))
        Scaler(center=array([3., 7.]), scale=array([2., 1.]))
        """
        values = np.asarray(values, np.float64)
        # Measuring from one of the values makes a constant column's spread exactly zero.
        offsets = values - values[0]
        # Dividing by a power of two loses no digit, and keeps the squares from overflowing.
        unit = np.ldexp(0.5, np.frexp(np.abs(offsets).max(axis=0))[1])
        spread = unit * (offsets / unit).std(axis=0)
        return cls(values[0] + offsets.mean(axis=0), np.where(spread > 0, spread, 1.0))

    def apply(self, values: Any) -> Any:
        """From the data's own units to scaled ones."""
        return (values - _aligned(self.center, values)) / _aligned(self.scale, values)

    def undo(self, values: Any) -> Any:
        """From scaled units back to the data's own."""
        return values * _aligned(self.scale, values) + _aligned(self.center, values)

    def take(self, columns: Any) -> "Scaler":
        """The scaler of some of the columns."""
        return Scaler(self.center[columns], self.scale[columns])


def standardise(values: np.ndarray) -> np.ndarray:
    """Each column with mean 0 and standard deviation 1."""
    return Scaler.of(values).apply(values)


def _aligned(statistic: Any, values: Any) -> Any:
    """With as many axes as `values`, since JAX can be told to refuse implicit ones."""
    if np.broadcast_shapes(statistic.shape, values.shape) != values.shape:
        raise InputError(f"expected rows of shape {statistic.shape}, not an array {values.shape}")
    return statistic[(None,) * (values.ndim - statistic.ndim)]
