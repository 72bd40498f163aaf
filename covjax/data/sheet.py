"""A source's cells, parsed a column at a time and only on request."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pyarrow as pa

from covjax.data import dates, numerals
from covjax.data.cells import Distinct, Parsed, distinct, fold, is_text, tidy
from covjax.data.dates import DateOrder
from covjax.data.numerals import Decimal

_EVIDENCE_ROWS = 2000
_COUNT = re.compile(
    r"((new|total|confirmed|neue)[ _])?(cases|deaths|(todes)?f(ä|ae)lle)|einwohner(zahl)?|anzahl.*"
)
_NUMBER_TYPES = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)


@dataclass(eq=False)
class Sheet:
    """What all the row selections of one table share.

    How numbers and dates are written is settled on whole columns, so that a cell has the
    same value in every selection.
    """

    name: str
    header: Sequence[str]
    cells: Callable[[int], pa.ChunkedArray]
    row_numbers: np.ndarray
    digest: Callable[[], str]
    notes: tuple[str, ...] = ()
    path: str | None = None
    separator: str | None = None
    date_order: DateOrder | None = None
    decimal: Decimal | None = None

    def __post_init__(self) -> None:
        self.distinct = cache(self._distinct)
        self.numbers = cache(self._numbers)
        self.dates = cache(self._dates)

    @cached_property
    def sha256(self) -> str:
        return self.digest()

    @cached_property
    def columns(self) -> list[str]:
        names = tidy(pa.array(self.header, pa.string())).to_pylist()
        return [name or f"Unnamed: {i}" for i, name in enumerate(names)]

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """Where each folded name stands in the header."""
        found: dict[str, list[int]] = {}
        for i, name in enumerate(self.columns):
            found.setdefault(fold(name), []).append(i)
        return found

    def _distinct(self, column: int) -> Distinct:
        return distinct(self.cells(column))

    def _numbers(self, column: int) -> Parsed:
        cells = self.cells(column)
        if any(check(cells.type) for check in _NUMBER_TYPES):
            return Parsed(cells.cast(pa.float64(), safe=False).to_numpy())
        values = numerals.plain_numbers(cells) if is_text(cells) else None
        if values is not None and (self.decimal == "." or not numerals.points_may_group(cells)):
            return Parsed(values)
        codes, texts = self.distinct(column)
        unit = numerals.shared_unit(texts)
        digits = numerals.without_unit(texts, unit) if unit else texts
        decimal = self._find_decimal(column, digits)
        parsed = numerals.parse_numbers(digits, decimal or ".")
        if not decimal:
            parsed = parsed.with_fault(numerals.undecided(digits), numerals.AMBIGUOUS)
        return (numerals.in_unit(parsed, texts, unit) if unit else parsed).take(codes)

    def _find_decimal(self, column: int, texts: pa.Array) -> Decimal | None:
        """The column's decimal mark, by the strongest evidence that there is."""
        doubtful = texts.filter(numerals.undecided(texts))
        if clear := numerals.shown_decimal([texts], margin=len(doubtful)) or self.decimal:
            return clear
        if not len(doubtful):
            return "."
        if own := numerals.shown_decimal([texts]):
            return self._file_decimal or own
        mark = doubtful[0].as_py()[-4]
        guess = self._file_decimal or self._usual_decimal(texts, mark)
        # Other columns may be written otherwise, as coordinates beside German counts are.
        named_as_count = self.separator != "," and _COUNT.fullmatch(fold(self.columns[column]))
        if guess == mark and (named_as_count or numerals.has_stray_wholes(texts)):
            return guess if numerals.simple_fractions(doubtful) else None
        return guess

    def _usual_decimal(self, texts: pa.Array, mark: str) -> Decimal | None:
        """Whoever separates by commas writes decimal points, as do programs without a separator."""
        if self.separator == "," and len(self.header) > 1:
            return "."
        by_habit = self.separator == "," or (self.separator is None and mark == ".")
        return numerals.decimal_from_zeros(texts) or ("." if by_habit else None)

    def _dates(self, column: int, serials: bool) -> Parsed:
        codes, texts = self.distinct(column)
        return self.order_dates(dates.read_dates(texts, serials=serials)).take(codes)

    def order_dates(self, readings: dates.Readings) -> Parsed:
        order = self.date_order or dates.shown_order([readings])
        # Nobody puts the month first in 03.04.2020.
        order = order or ("dmy" if readings.dotted else self._file_order)
        return dates.in_order(readings, order, given=bool(self.date_order))

    @cached_property
    def _samples(self) -> list[pa.Array]:
        columns = map(self.cells, range(len(self.header)))
        return [tidy(cells[:_EVIDENCE_ROWS].unique()) for cells in columns if is_text(cells)]

    @cached_property
    def _file_decimal(self) -> Decimal | None:
        shown = numerals.shown_decimal(self._samples)
        # A workbook's own numbers are spelt with a point, whoever typed the text beside them.
        return shown if self.separator or shown == "," else None

    @cached_property
    def _file_order(self) -> DateOrder | None:
        columns = map(dates.read_dates, self._samples)
        return dates.shown_order(readings for readings in columns if not readings.dotted)
