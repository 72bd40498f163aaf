"""A user's table: columns by name, as numbers, keys or dates, with errors that name the cell."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covjax.data import cells, dates, numerals
from covjax.data.cells import NO, YES, Parsed, fold, quote
from covjax.data.sheet import Sheet
from covjax.errors import InputError
from covjax.threads import in_threads

Kind = Literal["empty", "number", "date", "flag", "text"]

_DATE_NAME = re.compile("date|datum")
_KIND_SAMPLE = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Rows of a file or DataFrame, made by `read_table` or `as_table`.

    A column has no type until it is asked for as one, so 01001 is a key or a number as the
    caller needs. Names are matched without regard to letter case and stray spaces.

    Attributes:
        rows: each row's position in the table as it was read.
    """

    _sheet: Sheet
    rows: np.ndarray
    _whole: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Table {self.name!r}: {len(self)} rows, {len(self.columns)} columns>"

    @property
    def name(self) -> str:
        return self._sheet.name

    @property
    def origin(self) -> str:
        """The file's path, which tells files of one name apart, or else the name."""
        return self._sheet.path or self.name

    @property
    def sha256(self) -> str:
        """Hash of the file's bytes or the DataFrame's content, whichever rows were taken."""
        return self._sheet.sha256

    @property
    def columns(self) -> list[str]:
        return list(self._sheet.columns)

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences for the output on rows that were not read as data, such as a totals row."""
        return self._sheet.notes

    @property
    def row_numbers(self) -> np.ndarray:
        """Each row's number as errors give it: the one that a spreadsheet would show."""
        return self._sheet.row_numbers[self.rows]

    def has(self, name: str) -> bool:
        return fold(str(name)) in self._sheet.positions

    def column(self, name: str) -> str:
        """The column's name as the table spells it."""
        return self._sheet.columns[self._position(name)]

    def take(self, rows: np.ndarray | Sequence[int] | slice) -> "Table":
        """Some rows, by position or mask. Errors still name the rows of the file."""
        return Table(self._sheet, self.rows[rows])

    def numbers(self, name: str) -> np.ndarray:
        """The column as float64, NaN where missing."""
        values = self._checked(name, self._numbers(name)).copy()  # the caller may change it
        self._require(name, np.isinf(values), "is not finite. Correct the cell, or empty it")
        return values

    def keys(self, name: str) -> np.ndarray:
        """The column as an object array of str. Only an empty cell, "", is missing."""
        codes, texts = self._distinct(name)
        return texts.to_numpy(zero_copy_only=False).take(codes)

    def texts(self, name: str) -> pd.api.extensions.ExtensionArray:
        """`keys` as a pandas column, and faster where nearly all of them differ, as ids do."""
        column = self._sheet.cells(self._position(name))
        if cells.is_text(column):
            texts = cells.tidy(column.combine_chunks())
            return pd.array(texts if self._whole else texts.take(self.rows), "str")
        return pd.array(self.keys(name), "str")

    def levels(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """`(codes, levels)` with `levels[codes] == keys(name)`, the levels distinct and sorted."""
        codes, texts = self._distinct(name)
        used = np.flatnonzero(np.bincount(codes, minlength=len(texts)))
        used = used[pc.sort_indices(texts.take(used)).to_numpy()]
        ranks = np.zeros(len(texts), np.intp)
        ranks[used] = np.arange(len(used))
        return ranks[codes], texts.take(used).to_numpy(zero_copy_only=False)

    def flags(self, name: str) -> np.ndarray:
        """Yes/no, ja/nein, true/false or 1/0 in any letter case, as 1.0 and 0.0; NaN if missing."""
        codes, texts = self._distinct(name)
        values = np.select([cells.among(texts, YES), cells.among(texts, NO)], [1.0, 0.0], np.nan)
        bad = np.isnan(values) & ~cells.among(texts, cells.NO_VALUE)
        if bad.any():
            self._require(name, bad[codes], "is neither yes nor no. Write yes, no, or nothing")
        return values.take(codes)

    def dates(self, name: str) -> np.ndarray:
        """The column as datetime64[D], NaT where missing."""
        return self._checked(name, self._dates(name, serials=True)).copy()

    def times(self, name: str) -> np.ndarray:
        """Dates as datetime64[D], or plain numbers, such as a day index, as float64.

        20200301 is a date. So is a spreadsheet's 43891, if the column is named as a date.
        """
        if self.kind(name) != "number":
            return self.dates(name)
        numbers = self.numbers(name)
        if np.nanmin(numbers) < 20_000:
            return numbers
        parsed = self._dates(name, serials=bool(_DATE_NAME.search(fold(str(name)))))
        mostly_dates = np.sum(~np.isnat(parsed.values)) > 4 * parsed.unread.sum()
        return self._checked(name, parsed).copy() if mostly_dates else numbers

    def header_dates(self) -> dict[str, np.datetime64]:
        """The columns that are named by a date, as in a JHU time series, and their dates."""
        names = self._sheet.columns
        readings = dates.read_dates(pa.array(names, pa.string()))
        parsed = self._sheet.order_dates(readings)
        for faulty, problem in parsed.faults:
            for i in np.flatnonzero(faulty & readings.dated):
                raise InputError(f"{self.name}, header: {quote(names[i])} {problem}.")
        found: dict[np.datetime64, str] = {}
        for i in np.flatnonzero(readings.dated):
            if (date := parsed.values[i]) in found:
                raise InputError(f"{self.name} has two columns for {date}. Remove one.")
            found[date] = names[i]
        return {name: date for date, name in found.items()}

    def is_numeric(self, name: str) -> bool:
        """Whether the column holds numbers and, missing cells aside, nothing else."""
        parsed = self._numbers(name)
        return not (parsed.unread.any() or np.isnan(parsed.values).all())

    def kind(self, name: str) -> Kind:
        """What most of the filled cells hold. A number column with a typo is still "number"."""
        parsed = self._numbers(name)
        read, unread = map(np.count_nonzero, (~np.isnan(parsed.values), parsed.unread))
        if not unread:
            return "number" if read else "empty"
        codes, texts = self._distinct(name)
        if _are_flags(texts.filter(np.bincount(codes, minlength=len(texts)) > 0)):
            return "flag"
        # However many cells say <5, the others are measurements. Bands and a 0 are categories.
        measured = read and np.any(np.abs(parsed.values) > 0)
        nearly = measured and numerals.nearly_numbers(texts)[codes][parsed.unread].sum()
        if read and read + nearly > unread - nearly:
            return "number"
        sample = codes[~cells.among(texts, cells.NO_VALUE)[codes]][:_KIND_SAMPLE]
        return "date" if dates.read_dates(texts.take(sample)).dated.mean() > 0.5 else "text"

    def missing(self, name: str) -> np.ndarray:
        """Which rows have no value. NA is missing, except among two-letter codes."""
        kind = self.kind(name)
        if kind in ("number", "empty"):
            parsed = self._numbers(name)
            return np.isnan(parsed.values) & ~parsed.unread
        codes, texts = self._distinct(name)
        gaps = cells.among(texts, cells.NO_TEXT if kind == "text" else cells.NO_VALUE)
        if kind == "text" and cells.matching(texts, "[A-Z]{2}")[~gaps].mean() > 0.5:
            gaps &= ~cells.matching(texts, "NA")
        return gaps[codes]

    def complete(
        self, columns: Sequence[str], keys: Sequence[str] = ()
    ) -> tuple["Table", dict[str, int]]:
        """The rows with a value in all `columns` and `keys`, and how many rows each one lacks.

        Columns that lack nothing are not listed. In `keys`, only an empty cell is missing.
        """
        gaps = {self.column(name): self._empty(name) for name in keys}
        others = [name for name in map(self.column, columns) if name not in gaps]
        gaps |= zip(others, in_threads(self.missing, others), strict=True)
        counts = {name: int(gap.sum()) for name, gap in gaps.items() if gap.any()}
        if not counts:
            return self, counts
        kept = self.take(~np.any(list(gaps.values()), axis=0))
        if not len(kept):
            worst = sorted(counts, key=counts.__getitem__, reverse=True)[:5]
            listed = ", ".join(f"{quote(name)} in {counts[name]:,}" for name in worst)
            raise InputError(
                f"No row of {self.name} has every value that is needed. Of {len(self):,} rows, "
                f"values are missing from {listed}. Fill these columns in, or leave them out."
            )
        return kept, counts

    def require_unique(self, *columns: str) -> None:
        """Refuse two rows that agree in all these columns, such as unit and date."""
        frame = pd.DataFrame({i: self._identities(name) for i, name in enumerate(columns)})
        repeats = np.flatnonzero(frame.duplicated())
        if not repeats.size:
            return
        second = repeats[0]
        first = np.argmax(frame[: second + 1].duplicated(keep="last"))
        values = " and ".join(f"{self.column(c)} {quote(self._cell(c, second))}" for c in columns)
        raise InputError(
            f"{self.name}: rows {self._row(first)} and {self._row(second)} both have {values} "
            f"(repeats in all: {len(repeats):,}). Remove or combine the repeated rows, or name "
            "the column that tells them apart."
        )

    def error(self, column: str, row: int | np.integer, problem: str) -> InputError:
        """An error about one cell. `problem` follows the value: "is negative. Correct it"."""
        place = f"{self.name}, column {quote(self.column(column))}, row {self._row(row)}"
        return InputError(f"{place}: {quote(self._cell(column, row))} {problem.rstrip('.')}.")

    def _position(self, name: str) -> int:
        name, names = str(name), self._sheet.columns
        found = self._sheet.positions.get(fold(name), [])
        if len(found) > 1:
            found = [i for i in found if names[i] == name.strip()] or found
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(
                f"{self.name} has {len(found)} columns named {quote(name)} (columns "
                f"{found[0] + 1} and {found[1] + 1}). Rename or remove one."
            )
        near = difflib.get_close_matches(fold(name), list(self._sheet.positions), n=1)
        hint = f" Did you mean {quote(names[self._sheet.positions[near[0]][0]])}?" if near else ""
        if cut := [whole for whole in names if fold(whole).startswith(f"{fold(name)},")]:
            hint = f" A list needs quotation marks around a name with a comma: '\"{cut[0]}\"'."
        listed = ", ".join(map(quote, names[:12])) + (", …" if len(names) > 12 else ".")
        raise InputError(f"{self.name} has no column {quote(name)}.{hint} It has {listed}")

    def _distinct(self, name: str) -> cells.Distinct:
        codes, texts = self._sheet.distinct(self._position(name))
        return cells.Distinct(codes if self._whole else codes[self.rows], texts)

    def _numbers(self, name: str) -> Parsed:
        return self._select(self._sheet.numbers(self._position(name)))

    def _dates(self, name: str, *, serials: bool) -> Parsed:
        return self._select(self._sheet.dates(self._position(name), serials))

    def _select(self, parsed: Parsed) -> Parsed:
        return parsed if self._whole else parsed.take(self.rows)

    def _empty(self, name: str) -> np.ndarray:
        codes, texts = self._distinct(name)
        return cells.among(texts, ("",))[codes]

    def _identities(self, name: str) -> np.ndarray:
        """Values that are equal where cells mean the same: 1.3.2020 and 2020-03-01, 1 and 1.0."""
        codes, texts = self._distinct(name)
        kind = self.kind(name)
        if kind == "date" and not (parsed := self._dates(name, serials=False)).unread.any():
            return parsed.values.view(np.int64)
        # As keys, 01 and 1 differ, and so do numbers too long for a float.
        if kind == "number" and not cells.matching(texts, r"0\d+|\d{16,}").any():
            return codes if (parsed := self._numbers(name)).unread.any() else parsed.values
        return codes

    def _checked(self, name: str, parsed: Parsed) -> np.ndarray:
        for faulty, problem in parsed.faults:
            self._require(name, faulty, problem)
        return parsed.values

    def _require(self, name: str, bad: np.ndarray, problem: str) -> None:
        if bad.any():
            raise self.error(name, np.argmax(bad), problem)

    def _row(self, row: int | np.integer) -> int:
        return int(self._sheet.row_numbers[self.rows[row]])

    def _cell(self, name: str, row: int | np.integer) -> str:
        return cells.spell(self._sheet.cells(self._position(name))[int(self.rows[row])].as_py())


def _are_flags(texts: pa.Array) -> bool:
    """Whether these are answers. Single letters alone are not: F may be female, N north."""
    answers = texts.filter(cells.among(texts, YES + NO))
    others = len(texts) - len(answers) - cells.among(texts, cells.NO_VALUE).sum()
    return bool(not others and cells.matching(answers, "[A-Za-z]{2,}").any())
