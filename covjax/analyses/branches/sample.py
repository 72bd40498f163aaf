"""A table as the search sees it: standardised arrays, grouped into units."""

from typing import NamedTuple

import numpy as np

from covjax.scaling import Scaler

# Standardised values are cut off at this many spreads from the centre. A judgement.
_FARTHEST = 100


class Counts(NamedTuple):
    """Counts with an exposure. A branch at `median` expects exp(offset + spread · median) cases.

    Every field has a value for each row.

    Attributes:
        spreads: the unit of the standardised log rate.
        fractions: random parts of a case. They make counts continuous where valleys are sought.
    """

    cases: np.ndarray
    offsets: np.ndarray
    spreads: np.ndarray
    fractions: np.ndarray

    @classmethod
    def of(cls, cases: np.ndarray, exposures: np.ndarray, scaler: Scaler) -> "Counts":
        """`scaler` is that of the log rates."""
        offsets = np.log(exposures) + scaler.center
        return cls(cases, offsets, np.full(len(cases), scaler.scale), np.full(len(cases), 0.5))

    def take(self, rows: np.ndarray) -> "Counts":
        return Counts(*(field[rows] for field in self))


def log_rates(cases: np.ndarray, exposures: np.ndarray) -> np.ndarray:
    """Rough log rates, which set the scale and the starts. The likelihood uses the counts."""
    return np.log((cases + 0.5) / exposures)


class Observations(NamedTuple):
    """Rows in order of their unit, which counts from zero. Without units, each row is one.

    `sides` is -1 where the value lies somewhere below its target, 1 where above, and 0 if measured.
    With `counts`, the targets are their `log_rates`.
    """

    inputs: np.ndarray
    targets: np.ndarray
    units: np.ndarray
    sides: np.ndarray
    counts: Counts | None = None

    @classmethod
    def of(
        cls,
        inputs: np.ndarray,
        targets: np.ndarray,
        units: np.ndarray,
        sides: np.ndarray | None = None,
        counts: Counts | None = None,
    ) -> "Observations":
        order = np.argsort(units, kind="stable")
        numbers = np.unique(units[order], return_inverse=True)[1]
        sides = np.zeros(len(units), int) if sides is None else sides[order]
        return cls(inputs[order], targets[order], numbers, sides, counts and counts.take(order))

    @property
    def num_units(self) -> int:
        return int(self.units[-1]) + 1

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.units)

    @property
    def starts(self) -> np.ndarray:
        """Each unit's first row."""
        return np.flatnonzero(np.diff(self.units, prepend=-1))

    @property
    def ranks(self) -> np.ndarray:
        """Each row's place within its unit."""
        return np.arange(len(self.units)) - self.starts[self.units]

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum the first axis over each unit's rows."""
        if self.num_units == len(values):
            return values
        return np.add.reduceat(values, self.starts)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return (self.total(values).T / self.sizes).T

    def take(self, rows: np.ndarray) -> "Observations":
        inputs, targets, units, sides = (field[rows] for field in self[:4])
        return Observations.of(
            inputs, targets, units, sides, self.counts and self.counts.take(rows)
        )


def measure(columns: np.ndarray) -> Scaler:
    """A scaler that no wild value can sway, since the 1% at either end is pulled in first."""
    tamed = np.clip(columns, *np.quantile(columns, [0.01, 0.99], axis=0, method="nearest"))
    return Scaler.of(np.where(np.ptp(tamed, axis=0) > 0, tamed, columns))


def bounded(scaled: np.ndarray) -> np.ndarray:
    """Cut off far values, and round away the last digits, which depend on the table's units."""
    return np.round(np.clip(scaled, -_FARTHEST, _FARTHEST) * 2**20) / 2**20


def without_copies(sample: Observations, fewest: int) -> Observations:
    """Drop repeated records, which would stand on both sides of a fold.

    Equal rows are taken for copies only if the inputs hardly ever recur with another target.
    """
    firsts = np.unique(np.column_stack(sample[:2]), axis=0, return_index=True)[1]
    if fewest <= len(firsts) <= 1.1 * len(np.unique(sample.inputs, axis=0)):
        return sample.take(firsts)
    return sample


def shuffled(sample: Observations, rng: np.random.Generator) -> Observations:
    """Units and their rows in a random order that owes nothing to the table's order or labels."""
    order = np.lexsort([*sample.inputs.T, sample.targets])[rng.permutation(len(sample.units))]
    first = np.unique(sample.units[order], return_index=True)[1]
    numbers = rng.permutation(len(order))[first]
    return sample._replace(units=numbers[sample.units]).take(order)
