"""A value for each of very many variants, with those that they share held and handled once."""

import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np


class Distinct(NamedTuple):
    """Variant i has `values[codes[i]]`."""

    values: Any
    codes: np.ndarray

    @classmethod
    def of(cls, items: Sequence[Any]) -> "Distinct":
        """Items are shared if they are the same object."""
        if all(map(operator.is_, items, itertools.repeat(items[0]))):
            return cls(items[:1], np.zeros(len(items), int))
        return cls._by_keys(items, map(id, items))

    @classmethod
    def _by_keys(cls, items: Sequence[Any], keys: Iterable[Hashable]) -> "Distinct":
        first: dict[Hashable, int] = {}
        places = np.fromiter(map(first.setdefault, keys, itertools.count()), int, len(items))
        return cls(items, places).select(slice(None))

    def select(self, variants: Any) -> "Distinct":
        """The values of some of the variants."""
        if len(self.values) == 1:
            return Distinct(self.values, self.codes[variants])
        used, codes = np.unique(self.codes[variants], return_inverse=True)
        return Distinct([self.values[code] for code in used.tolist()], codes)

    def map(self, function: Callable[[Any], Any]) -> "Distinct":
        return Distinct([function(value) for value in self.values], self.codes)

    def merged(self, key: Callable[[Any], Hashable]) -> "Distinct":
        """With values shared if their keys are equal."""
        if len(self.values) == 1:
            return self
        values, codes = self._by_keys(self.values, map(key, self.values))
        return Distinct(values, codes[self.codes])

    def each(self, function: Callable[[Any], Any]) -> np.ndarray:
        """A number for each variant."""
        return np.array([function(value) for value in self.values])[self.codes]

    def groups(self) -> Iterator[tuple[Any, np.ndarray]]:
        """Each value, with the variants that have it."""
        order, ends = np.argsort(self.codes, kind="stable"), np.bincount(self.codes).cumsum()
        return zip(self.values, np.split(order, ends[:-1]), strict=True)


def joint_codes(columns: Sequence[Distinct]) -> np.ndarray:
    """A code from zero up for each combination of values that some variant has."""
    varied = [column for column in columns if len(column.values) > 1]
    codes = (varied or columns)[0].codes
    for column in varied[1:]:
        codes = np.unique(codes * len(column.values) + column.codes, return_inverse=True)[1]
    return codes


def zipped(*columns: Distinct) -> Distinct:
    """Each variant's values in all of `columns`, as a tuple."""
    codes = joint_codes(columns)
    examples = np.empty(codes.max() + 1, int)
    examples[codes] = np.arange(len(codes))
    parts = ([values[code] for code in own[examples].tolist()] for values, own in columns)
    return Distinct(list(zip(*parts, strict=True)), codes)
