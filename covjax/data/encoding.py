"""How feature columns become numbers."""

import collections
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covjax.data.calendars import ONE_DAY
from covjax.data.cells import NO_TEXT, category, quote
from covjax.data.limits import ADVICE
from covjax.data.missing_codes import refuse_new_codes
from covjax.data.table import Kind, Table
from covjax.errors import InputError
from covjax.memory import require_memory
from covjax.options import option
from covjax.threads import in_threads

# Each category becomes a column of the matrix, so their number is limited. A judgement.
MAX_LEVELS = 1000
_UNSEEN = -1


class Feature(NamedTuple):
    """One column's encoding.

    Attributes:
        levels: the categories of a column of text.
        span: the least and the greatest training value of a column of numbers, or of yes and no.
    """

    column: str
    kind: Kind
    levels: tuple[str, ...] = ()
    span: tuple[float, ...] = ()

    @property
    def indicators(self) -> tuple[str, ...]:
        """The levels that get a column. Two levels need only one."""
        return self.levels[1:] if len(self.levels) == 2 else self.levels

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={level}" for level in self.indicators] or [self.column]


@dataclass(frozen=True)
class Encoding:
    """How feature columns become a matrix, fixed at training time and saved with the model.

    Numbers stay as they are, yes and no become 1 and 0, dates become days since 1970, and text
    categories are one-hot. `missing` holds the training table's codes for a missing value, which
    new tables are read with too.

    >>> import pandas as pd
    >>> from covjax.data import as_table
    >>> table = as_table(pd.DataFrame({"age": [30, 60, 45], "side": ["East", "West", " west"]}))
    >>> encoding = Encoding.fit(table, ["age", "side"])
    >>> encoding.names, encoding.encode(table).tolist()
    (['age', 'side=West'], [[30.0, 0.0], [60.0, 1.0], [45.0, 1.0]])
    """

    features: tuple[Feature, ...]
    missing: tuple[str, ...] = ()

    @classmethod
    def fit(cls, table: Table, columns: Sequence[str], exact: Collection[str] = ()) -> "Encoding":
        """Letter case tells categories apart only in the columns in `exact`."""
        features = tuple(_fit(table, table.column(name), name in exact) for name in columns)
        return cls(features, tuple(table.conventions.missing))

    def only(self, columns: Collection[str]) -> "Encoding":
        """The encoding of some of the columns."""
        return Encoding(tuple(one for one in self.features if one.column in columns), self.missing)

    @property
    def columns(self) -> list[str]:
        """The table's columns that are read, in alphabetical order."""
        return sorted((feature.column for feature in self.features), key=str.casefold)

    @property
    def names(self) -> list[str]:
        """The matrix's columns."""
        return [name for feature in self.features for name in feature.names]

    @property
    def levels(self) -> np.ndarray:
        """How many categories each feature has, or 0 if it holds numbers."""
        return np.array([len(feature.levels) for feature in self.features])

    def encode(self, table: Table) -> np.ndarray:
        """A float64 matrix of shape (rows, names), with NaN for missing values."""
        return self._matrix(table, len(self.names), _encode)

    def codes(self, table: Table) -> np.ndarray:
        """A float64 matrix of shape (rows, features), with each category as its position.

        A missing value is NaN, and so is a category that the training table did not have.
        """
        return self._matrix(table, len(self.features), _code)

    def unseen(self, table: Table) -> dict[str, dict[str, int]]:
        """By column, the categories that the training table did not have, and their rows."""
        table, found = self._with_codes(table), {}
        for feature in (one for one in self.features if one.levels):
            codes, levels = table.levels(feature.column)
            is_new = _positions(table, feature, levels) == _UNSEEN
            counts = np.bincount(codes)[is_new].tolist()
            found[feature.column] = dict(zip(levels[is_new], counts, strict=True))
        return {column: levels for column, levels in found.items() if levels}

    def _matrix(
        self, table: Table, width: int, convert: Callable[[Table, Feature], np.ndarray]
    ) -> np.ndarray:
        require_memory(table.name, 2 * 8 * len(table) * width, ADVICE)
        for feature in self.features:
            table.column(feature.column)  # a column that is absent is named before any cell's fault
        table = self._with_codes(table)
        blocks = in_threads(lambda feature: convert(table, feature), self.features)
        return np.column_stack(blocks) if blocks else np.empty((len(table), 0))

    def _with_codes(self, table: Table) -> Table:
        """The table, read with the training table's codes for a missing value too."""
        unknown = set(self.missing) - set(table.conventions.missing)
        missing = *table.conventions.missing, *unknown
        return table.written_with(missing=missing) if unknown else table


def _fit(table: Table, name: str, exact: bool) -> Feature:
    kind = table.kind(name)
    if kind == "empty":
        raise InputError(
            f"{table.name}: column {quote(name)} is empty. Leave it out of {option('features')}."
        )
    if kind == "date":
        return Feature(name, kind)
    if kind != "text":
        values = _encode(table, Feature(name, kind))
        return Feature(name, kind, span=(float(np.nanmin(values)), float(np.nanmax(values))))
    levels = tuple(table.take(~table.missing(name)).levels(name)[1])
    if not exact:
        # One spelling of each, in an order that depends on neither rows nor letter case.
        spellings = {category(level): level for level in levels[::-1]}
        levels = tuple(spellings[key] for key in sorted(spellings))
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{table.name}: column {quote(name)} has {len(levels):,} categories, and a feature "
            f"can have at most {MAX_LEVELS:,}. Group them, or leave it out of "
            f"{option('features')}."
        )
    return Feature(name, kind, levels)


def _encode(table: Table, feature: Feature) -> np.ndarray:
    name = feature.column
    if feature.kind == "date":
        return (table.dates(name) - np.datetime64(0, "D")) / ONE_DAY
    if feature.kind == "text":
        return _one_hot(table, feature)
    # A model trained on a DataFrame's booleans meets them as True and False in a CSV file.
    if "flag" in (feature.kind, table.kind(name)):
        return table.flags(name)
    values = table.numbers(name)
    if feature.span:
        refuse_new_codes(table, name, values, feature.span)
    return values


def _code(table: Table, feature: Feature) -> np.ndarray:
    if feature.kind != "text":
        values = _encode(table, feature)
        # If a box was either ticked or left empty in training, then "no" means the same as empty.
        is_box = feature.span and feature.span[0] == feature.span[1]
        return np.where(values == feature.span[0], values, np.nan) if is_box else values
    codes, levels = table.levels(feature.column)
    positions = _positions(table, feature, levels)
    return np.where(positions == _UNSEEN, np.nan, positions)[codes]


def _one_hot(table: Table, feature: Feature) -> np.ndarray:
    codes, levels = table.levels(feature.column)
    positions = _positions(table, feature, levels)
    if (unseen := positions == _UNSEEN).any():
        listed = ", ".join(map(quote, feature.levels[:10])) + ", …" * (len(feature.levels) > 10)
        problem = f"is not a category that the model was trained on. Use one of {listed}"
        raise table.error(feature.column, np.argmax(unseen[codes]), problem)
    indicated = np.arange(len(feature.levels))[-len(feature.indicators) :]
    return np.where(np.isnan(positions)[:, None], np.nan, positions[:, None] == indicated)[codes]


def _positions(table: Table, feature: Feature, texts: np.ndarray) -> np.ndarray:
    """Each text's position among the feature's levels; NaN for a gap, or else `_UNSEEN`."""
    exact = {level: position for position, level in enumerate(feature.levels)}
    known = dict.fromkeys((*NO_TEXT, *map(category, table.conventions.missing)), np.nan)
    spellings = collections.Counter(map(category, exact))
    known |= {category(level): i for level, i in exact.items() if spellings[category(level)] == 1}
    return np.array([exact.get(text, known.get(category(text), _UNSEEN)) for text in texts], float)
