"""How feature columns become numbers."""

import collections
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covjax.data.cells import NO_TEXT, category, quote
from covjax.data.limits import ADVICE
from covjax.data.table import Kind, Table
from covjax.errors import InputError
from covjax.memory import require_memory
from covjax.threads import in_threads

MAX_LEVELS = 1000


class Feature(NamedTuple):
    """One column's encoding. Only text has levels."""

    column: str
    kind: Kind
    levels: tuple[str, ...] = ()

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

    def encode(self, table: Table) -> np.ndarray:
        """A float64 matrix of shape (rows, names), with NaN for missing values."""
        require_memory(table.name, 2 * 8 * len(table) * len(self.names), ADVICE)
        for feature in self.features:
            table.column(feature.column)  # a column that is absent is named before any cell's fault
        if unknown := set(self.missing) - set(table.conventions.missing):
            table = table.written_with(missing=(*table.conventions.missing, *unknown))
        blocks = in_threads(lambda feature: _encode(table, feature), self.features)
        return np.column_stack(blocks) if blocks else np.empty((len(table), 0))


def _fit(table: Table, name: str, exact: bool) -> Feature:
    kind = table.kind(name)
    if kind == "empty":
        raise InputError(
            f"{table.name}: column {quote(name)} is empty. Leave it out of --features."
        )
    if kind != "text":
        return Feature(name, kind)
    levels = tuple(table.take(~table.missing(name)).levels(name)[1])
    if not exact:
        # One spelling of each, in an order that depends on neither rows nor letter case.
        spellings = {category(level): level for level in levels[::-1]}
        levels = tuple(spellings[key] for key in sorted(spellings))
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{table.name}: column {quote(name)} has {len(levels):,} categories, and a feature "
            f"can have at most {MAX_LEVELS:,}. Group them, or leave it out of --features."
        )
    return Feature(name, kind, levels)


def _encode(table: Table, feature: Feature) -> np.ndarray:
    name = feature.column
    if feature.kind == "date":
        return (table.dates(name) - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    if feature.kind == "text":
        return _one_hot(table, feature)
    # A model trained on a DataFrame's booleans meets them as True and False in a CSV file.
    return table.flags(name) if "flag" in (feature.kind, table.kind(name)) else table.numbers(name)


def _one_hot(table: Table, feature: Feature) -> np.ndarray:
    indicators = np.array(feature.levels)[:, None] == np.array(feature.indicators)
    exact = dict(zip(feature.levels, indicators.astype(float), strict=True))
    gaps = (*NO_TEXT, *map(category, table.conventions.missing))
    known = dict.fromkeys(gaps, np.full(len(feature.indicators), np.nan))
    spellings = collections.Counter(map(category, exact))
    known |= {
        category(level): row for level, row in exact.items() if spellings[category(level)] == 1
    }
    codes, levels = table.levels(feature.column)
    rows = [exact.get(level, known.get(category(level))) for level in levels]
    unseen = np.array([row is None for row in rows], bool)
    if unseen.any():
        listed = ", ".join(map(quote, feature.levels[:10])) + ", …" * (len(feature.levels) > 10)
        problem = f"is not a category that the model was trained on. Use one of {listed}"
        raise table.error(feature.column, np.argmax(unseen[codes]), problem)
    return np.array(rows).reshape(-1, len(feature.indicators))[codes]
