"""A table with an `as_of` column: every value as it was published, and then revised."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.forecast.records import Columns, is_wide
from covjax.data import Table

AS_OF = "as_of"

_NEVER = np.datetime64("9999-12-31")


class Versions(NamedTuple):
    """The history of a table. A version may repeat every row, or hold only those that changed.

    Attributes:
        table: the rows of all versions.
        published: the date on which each row appeared.
        replaced: the date on which a later version of that row appeared, or else the year 9999.
    """

    table: Table
    published: np.ndarray
    replaced: np.ndarray

    @property
    def dates(self) -> np.ndarray:
        """The dates of the versions, in order."""
        return np.sort(pd.unique(self.published.view(np.int64))).view("datetime64[D]")

    def at(self, date: np.datetime64) -> Table:
        """The table as it stood at the end of that day."""
        return self.table.take((self.published <= date) & (date < self.replaced))

    def latest(self) -> Table:
        return self.table.take(self.replaced == _NEVER)


def read_versions(table: Table, columns: Columns) -> Versions | None:
    """The table's versions, or None if it has no `as_of` or the user gave that another role."""
    if not table.has(AS_OF) or table.missing(AS_OF).all():
        return None
    if is_wide(table, columns.time):
        dates = table.header_dates()
        keys = [name for name in table.columns if name not in (*dates, table.column(AS_OF))]
        return versions_by(table, keys)
    keys = [table.column(name) for name in (columns.time, columns.unit) if name]
    return None if table.column(AS_OF) in keys else versions_by(table, keys)


def latest_version(table: Table, columns: Columns) -> Table:
    """The table as it stands today, whether or not it has versions."""
    versions = read_versions(table, columns)
    return versions.latest() if versions else table


def versions_by(table: Table, keys: Sequence[str]) -> Versions:
    """The versions of a table whose rows are told apart by the columns `keys`.

    Rows that repeat within one version all stay, so that whoever reads it can refuse them.
    """
    published = table.dates(AS_OF)
    for undated in np.flatnonzero(np.isnat(published)):
        raise table.error(AS_OF, undated, "is no date. Give the day on which the row was published")
    version, days = pd.factorize(published.view(np.int64), sort=True)
    row = np.zeros(len(table), np.int64)
    for name in keys:
        codes, values = pd.factorize(_identities(table, name))
        row = pd.factorize(row * len(values) + codes)[0]
    # Sorted by row and then by version, each entry is replaced by the next one of the same row.
    entry, entries = pd.factorize(row * len(days) + version, sort=True)
    rows, dates = entries // len(days), days[entries % len(days)].view("datetime64[D]")
    replaced = np.append(np.where(rows[1:] == rows[:-1], dates[1:], _NEVER), _NEVER)
    return Versions(table, published, replaced[entry])


def _identities(table: Table, name: str) -> np.ndarray:
    """Integers that are equal where cells mean the same, even if versions spell dates otherwise."""
    if table.kind(name) == "date":
        return table.dates(name).view(np.int64)
    return table.levels(name)[0]
