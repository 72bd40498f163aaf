"""A district panel, and the quantities that the paper derives from it."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from covjax.analyses.compare.reading import per_unit
from covjax.data import Table
from covjax.data.cells import fold
from covjax.data.roles import measurements
from covjax.data.sources import load_outlines
from covjax.data.usage import Usage
from covjax.errors import InputError
from covjax.options import option
from covjax.studies.germany.strategies import AGE_SHARES, AGES, POPULATIONS, VACCINE_AGES

_COUNT = re.compile("(cases|deaths|recovered)(_0_34|_35_79|_80_plus)?")
_FIRST_DAY_RATE = 1e-5
_DAYS_TO_RECOVER = 14
_MOST_CELLS = 50_000_000


class MissingColumn(InputError):
    """The table lacks `column`."""

    def __init__(self, table: Table, column: str) -> None:
        super().__init__(f"{table.name} has no column {column!r}.")
        self.column = column


@dataclass(frozen=True)
class DistrictPanel:
    """Rows sorted by district and date. `panel[name]` is a column or a derived quantity.

    Attributes:
        districts: each row's place in `keys`.
        days: each row's days since `start`; rows before it are negative.
        german: whether the keys are those of German districts.
    """

    table: Table
    districts: np.ndarray
    keys: np.ndarray
    days: np.ndarray
    start: np.datetime64
    german: bool
    _known: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    @classmethod
    def read(
        cls, table: Table, start: np.datetime64 | None = None, end: np.datetime64 | None = None
    ) -> "DistrictPanel":
        """The rows up to `end`. Counts begin at `start`: what came before is subtracted."""
        table, _ = table.complete(["date"], keys=["district"])
        table.require_unique("district", "date")
        dates = table.dates("date")
        first, last = dates.min(), dates.max()
        start, end = (first if start is None else start), (last if end is None else end)
        if not (start <= end <= last and end >= first):
            raise InputError(
                f"{table.name} runs from {first} to {last}, so it has no window from {start} to "
                f"{end}. Choose {option('start')} and {option('end')} within it."
            )
        table, dates = table.take(dates <= end, f"they are after {end}"), dates[dates <= end]
        districts, keys = table.levels("district")
        if len(keys) * (end - min(first, start)).astype(int) > _MOST_CELLS:
            raise InputError(f"{table.name} spans {first} to {end}. Is a date mistyped?")
        padded = np.array([key.zfill(5) for key in keys], object)  # spreadsheets drop zeros
        german = bool(np.isin(padded, list(_german_keys())).mean() > 0.9)
        keys = padded if german else keys
        keys, ranks = np.unique(keys, return_inverse=True)
        order = np.lexsort([dates, ranks[districts]])
        days = (dates[order] - start).astype(int)
        return cls(table.take(order), ranks[districts][order], keys, days, start, german)

    def __getitem__(self, name: str) -> np.ndarray:
        """A float64 value for each row, NaN where it is unknown."""
        if name not in self._known:
            self._known[name] = self._derive(name)
        return self._known[name]

    @property
    def big_cities(self) -> np.ndarray:
        """Which districts are Berlin, Hamburg and Munich."""
        return np.isin(self.keys, ["11000", "02000", "09162"]) & self.german

    def usage(self) -> Usage:
        """The rows, and the columns that have been read so far."""
        roles = {"district": "unit", "date": "time", "region": "group", "state": "block"}
        roles |= {"name": "label"} | dict.fromkeys(self._known, "measurement")
        table = self.table
        named = {table.column(name): role for name, role in roles.items() if table.has(name)}
        return Usage(table, named, dict.fromkeys(table.columns, "this strategy does not use it"))

    def date(self, days: ArrayLike) -> np.ndarray:
        return self.start + np.asarray(days, "timedelta64[D]")

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        return np.column_stack([self[name] for name in names])

    def labels(self, column: str) -> np.ndarray:
        """The text that each district has in `column`."""
        spelt = self.table.keys(column)
        folded = pd.Series(spelt).map({text: fold(text) for text in set(spelt)}).to_numpy()
        per_unit(self.table, column, folded, self.districts)
        return spelt[np.searchsorted(self.districts, np.arange(len(self.keys)))]

    def expand(self, names: Sequence[str]) -> list[str]:
        """`names` with the table's age shares spelt out.

        Three shares add up to one, so only two are derived from three age groups.
        """
        columns = [fold(name).replace(" ", "_") for name in self.table.columns]
        shares = [name for name in columns if name.startswith("share_")]
        for groups in POPULATIONS, VACCINE_AGES:
            if not shares and all(map(self.table.has, groups)):
                shares = [name.replace("population", "share") for name in groups[:2]]
        return [one for name in names for one in (shares if name == AGE_SHARES else [name])]

    def _derive(self, name: str) -> np.ndarray:
        if _COUNT.fullmatch(name):
            return self._count(name)
        if name in ("density", "cases_per_million"):
            top, bottom = ("population", "area") if name == "density" else ("cases", "population")
            return self[top] / self[bottom] * (1 if name == "density" else 1e6)
        if name == "day":
            return np.where(self.days >= 0, self.days, np.nan)
        if name.startswith("first_day"):
            return self._first_day("cases" + name.removeprefix("first_day"))
        if name.startswith("log_relative_"):
            return self._log_relative(name.removeprefix("log_relative_"))
        if name.startswith("log_"):
            return np.log(np.maximum(self[name.removeprefix("log_")], 1))
        if name == "active":
            # Recoveries are dated by the case's report, so the paper moves them 14 days on.
            return self["cases"] - self["deaths"] - self._lag("recovered", _DAYS_TO_RECOVER)
        if name.startswith("active_lag_"):
            return self._lag("active", int(name.removeprefix("active_lag_")))
        if name == "active_week_mean":
            return np.mean([self._lag("active", days) for days in range(1, 8)], axis=0)
        if name.startswith("share_") and not self.table.has(name):
            age = name.removeprefix("share_")
            groups = POPULATIONS if age in AGES else VACCINE_AGES
            return self[f"population_{age}"] / self.matrix(groups).sum(axis=1)
        return self._column(name, positive=name in ("population", "area", "income"))

    def _column(self, name: str, positive: bool) -> np.ndarray:
        if not self.table.has(name):
            raise MissingColumn(self.table, name)
        values = measurements(self.table, name)
        if positive and (values <= 0).any():
            raise self.table.error(name, np.argmax(values <= 0), "must be above zero")
        return values

    def _count(self, name: str) -> np.ndarray:
        values = self._column(name, positive=False)
        if (values < 0).any():
            raise self.table.error(
                name, np.argmax(values < 0), "is a total, and cannot be negative"
            )
        steps = np.diff(values)[np.diff(self.districts) == 0]
        if np.sum(steps < 0) > 0.5 * np.sum(steps > 0):
            raise InputError(
                f"Column {name!r} of {self.table.name} falls about as often as it rises, so it "
                "seems to hold daily counts. The panel layout needs cumulative ones."
            )
        before = pd.Series(np.where(self.days < 0, values, np.nan)).groupby(self.districts).last()
        return np.maximum(values - before.fillna(0).to_numpy()[self.districts], 0)

    def _by_day(self, name: str) -> np.ndarray:
        """(districts, days from the start). A day without a row repeats the one before."""
        grid = np.full((len(self.keys), self.days.max() + 1), np.nan)
        rows = self.days >= 0
        grid[self.districts[rows], self.days[rows]] = self[name][rows]
        return pd.DataFrame(grid).ffill(axis=1).fillna(0).to_numpy()

    def _lag(self, name: str, days: int) -> np.ndarray:
        earlier = self._by_day(name)[self.districts, np.maximum(self.days - days, 0)]
        return np.where(self.days >= days, earlier, 0)

    def _first_day(self, cases: str) -> np.ndarray:
        """Equation 4.1: the first day with one case per 100,000. NaN if none has."""
        reached = self[cases] / self["population"] >= _FIRST_DAY_RATE
        days = pd.Series(np.where(reached, self["day"], np.nan))
        return days.groupby(self.districts).transform("min").to_numpy()

    def _log_relative(self, cases: str) -> np.ndarray:
        """The paper fills zeros with the first day's value, which can make the series fall."""
        rates = self[cases] / self["population"]
        on_first_day = np.where(self.days == self._first_day(cases), rates, np.nan)
        fill = pd.Series(on_first_day).groupby(self.districts).transform("max").to_numpy()
        return np.log(np.where(rates == 0, fill, rates))


@functools.cache
def _german_keys() -> frozenset[str]:
    return frozenset(load_outlines("bundled").rings)
