"""A two-group table as arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Sample:
    """Rows sorted by unit and then time. A cross-section has one row for each unit.

    Attributes:
        inputs: (rows, inputs), the time, if there is one, last.
        targets: (rows, outputs).
        units: (rows,) unit numbers from zero up, none skipped.
        times: (rows,) numbers, or None.
        counted: (rows,) whether errors count there. Every unit has such a row.
        keys: (units,) the units' names.
        groups: (units,) 0 for the reference, 1 for the other group, -1 for neither.
        group_names: the reference first.
        log: whether the targets are natural logarithms.
        naive: (rows, outputs) a trivial prediction to use in place of the mean curve.
        group_column: the column with the groups, unless their names speak for themselves.
    """

    inputs: np.ndarray
    targets: np.ndarray
    units: np.ndarray
    times: np.ndarray | None
    counted: np.ndarray
    keys: np.ndarray
    groups: np.ndarray
    group_names: tuple[str, str]
    log: bool
    naive: np.ndarray | None = None
    group_column: str | None = None

    @property
    def labels(self) -> tuple[str, str]:
        """The groups for a reader, as in "smoker = 1"."""
        if self.group_column is None:
            return self.group_names
        reference, other = self.group_names
        return f"{self.group_column} = {reference}", f"{self.group_column} = {other}"

    @cached_property
    def starts(self) -> np.ndarray:
        """Each unit's first row."""
        return np.searchsorted(self.units, np.arange(len(self.keys)))

    def unit_means(self, values: np.ndarray) -> np.ndarray:
        """From (..., rows, columns) to (..., units, columns), over the rows that count."""
        counted = self.counted[:, None]
        sums = np.add.reduceat(np.where(counted, values, 0), self.starts, axis=-2)
        return sums / np.add.reduceat(counted.astype(float), self.starts)
