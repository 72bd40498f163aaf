"""A user's table: columns by name, as numbers, keys or dates, with errors that name the cell."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from covjax.data import cells
from covjax.data.cells import NO, NO_TEXT, NO_VALUE, YES, Parsed, among, matching, quote
from covjax.data.column import CodedTexts
from covjax.data.conventions import Conventions, as_names
from covjax.data.dates import parse_dates
from covjax.data.footers import count_footer_rows
from covjax.data.layout import is_blank
from covjax.data.numerals import nearly_numbers
from covjax.data.sheet import Sheet
from covjax.data.vocabulary import suggests
from covjax.errors import InputError
from covjax.options import option
from covjax.threads import in_threads

Kind = Literal["empty", "number", "date", "flag", "text"]

_KIND_SAMPLE = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Rows of a file or DataFrame, made by `read_table` or `as_table`.

    A column has no type until it is asked for as one, so 01001 is a key or a number as the
    caller needs. Names are matched without regard to letter case and stray spaces. "A,B" or a
    list names a key or a date that is spread over several columns.

    Attributes:
        rows: each row's position in the table as it was read.
        left_out: each reason for which rows were dropped, with their `row_numbers`.
    """

    _sheet: Sheet
    rows: np.ndarray
    left_out: tuple[tuple[str, np.ndarray], ...] = ()

    @classmethod
    def of(cls, sheet: Sheet) -> "Table":
        if not len(sheet.row_numbers) and len(sheet.empty_rows) and sheet.header:
            return cls(sheet, sheet.all_rows).with_empty_rows()
        if not len(sheet.row_numbers) or not sheet.header:
            raise InputError(f"There are no rows of data in {sheet.name}, only a header at most.")
        sheet.footer_rows = count = count_footer_rows(sheet)
        if not count:
            return cls(sheet, sheet.all_rows)
        first = sheet.row_numbers[-count]
        sheet.notes += (f"Rows left out because they sum up the table: {count}, from row {first}.",)
        return cls(sheet, sheet.all_rows[:-count])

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
        """All names but those that the user said to ignore."""
        return [one.name for one in self._sheet.columns if one.name not in self.conventions.ignore]

    @property
    def columns_read(self) -> list[str]:
        """The columns that have been asked for so far, as by a model that predicts."""
        return [name for name in self._sheet.asked_for() if name not in self.conventions.ignore]

    @property
    def conventions(self) -> Conventions:
        return self._sheet.given

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences for the output on rows that were not read as data, such as a title."""
        return self._sheet.notes

    @property
    def rows_read(self) -> int:
        """How many rows of data the source has, whichever were taken."""
        return len(self._sheet.row_numbers) - self._sheet.footer_rows

    @property
    def row_numbers(self) -> np.ndarray:
        """Each row's number as errors give it: the one that a spreadsheet would show."""
        return self._sheet.row_numbers[self.rows]

    def has(self, name: str) -> bool:
        return self._sheet.has(name)

    def column(self, name: str | Sequence[str]) -> str:
        """The column's name as the table spells it."""
        return self._sheet.find(name).name

    def optional(self, name: str | Sequence[str] | None) -> str | None:
        """`column`, or None if no name was given."""
        return self.column(name) if name is not None and any(as_names(name)) else None

    def parts(self, name: str | Sequence[str]) -> list[str]:
        """The names of the columns in a key such as "A,B"."""
        return [self.column(part) for part in self._sheet.parts(name)]

    def take(self, rows: np.ndarray | Sequence[int] | slice, reason: str = "") -> "Table":
        """Some rows, by position or mask. With a `reason`, the others are recorded as left out."""
        if not reason:
            return Table(self._sheet, self.rows[rows], self.left_out)
        dropped = np.delete(self.row_numbers, rows)
        left_out = (*self.left_out, (reason, dropped))
        return Table(self._sheet, self.rows[rows], left_out) if len(dropped) else self

    def with_empty_rows(self) -> "Table":
        """The table with the file's rows of empty cells, for when every value may be missing."""
        sheet = self._sheet
        if not len(sheet.empty_rows) or len(self) < self.rows_read:
            return self
        numbers = _merged(self.row_numbers, sheet.empty_rows)
        rows = pd.Index(sheet.row_numbers).get_indexer(numbers)
        return Table.of(
            dataclasses.replace(
                sheet,
                cells=lambda i: sheet.cells(i).take(pa.array(rows, mask=rows < 0)),
                row_numbers=numbers,
                empty_rows=numbers[:0],
                notes=tuple(note for note in sheet.notes if not note.startswith("Empty rows")),
            )
        )

    def written_with(self, **conventions: Any) -> "Table":
        """The same rows, read with other `Conventions`."""
        given = dataclasses.replace(self.conventions, **conventions)
        return dataclasses.replace(self, _sheet=dataclasses.replace(self._sheet, given=given))

    def numbers(self, name: str) -> np.ndarray:
        """The column as float64, NaN where missing."""
        values = self._checked(name, self._numbers(name))
        self._require(name, np.isinf(values), "is not finite. Correct the cell, or empty it")
        return values

    def readable(self, name: str) -> np.ndarray:
        """`numbers`, but NaN for a cell that is none, so that nothing is refused."""
        values = self._numbers(name).values
        return np.where(np.isfinite(values), values, np.nan)

    def keys(self, name: str) -> np.ndarray:
        """The column as an object array of str. Only an empty cell, "", is missing."""
        codes, texts = self._selected(self._sheet.find(name).keys())
        return texts.to_numpy(zero_copy_only=False).take(codes)

    def texts(self, name: str) -> pd.api.extensions.ExtensionArray:
        """The cells as written, as a pandas column: fast where nearly all differ, as ids do."""
        column = self._sheet.find(name).cells().combine_chunks()
        return pd.array(cells.tidy(cells.spell_all(column)).take(self.rows), "str")

    def levels(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """`(codes, levels)` with `levels[codes] == keys(name)`, the levels distinct and sorted."""
        codes, texts = self._selected(self._sheet.find(name).keys())
        used = np.flatnonzero(np.bincount(codes, minlength=len(texts)))
        order = texts.take(used).to_pandas()
        if matching(texts, r"\d*").all():  # by value, so that a lost zero moves nothing
            order = order.str.zfill(order.str.len().max()).where(order != "", "")
        used = used[order.argsort()]
        ranks = np.zeros(len(texts), np.intp)
        ranks[used] = np.arange(len(used))
        return ranks[codes], texts.take(used).to_numpy(zero_copy_only=False)

    def flags(self, name: str) -> np.ndarray:
        """Yes/no, ja/nein, true/false or 1/0 in any letter case, as 1.0 and 0.0; NaN if missing."""
        codes, texts = self._values(name)
        values = np.select([among(texts, YES), among(texts, NO)], [1.0, 0.0], np.nan)
        if (bad := np.isnan(values) & ~among(texts, NO_VALUE)).any():
            self._require(name, bad[codes], "is neither yes nor no. Write yes, no, or nothing")
        return values.take(codes)

    def dates(self, name: str) -> np.ndarray:
        """The column as datetime64[D], NaT where missing."""
        return self._checked(name, self._dates(name, serials=True))

    def times(self, name: str) -> np.ndarray:
        """Dates as datetime64[D], or plain numbers, such as a day index, as float64.

        20200301 is a date. A spreadsheet's 43891 counts days either way, so its name may decide.
        """
        if self.kind(name) != "number":
            return self.dates(name)
        numbers = self.numbers(name)
        least, most = np.nanmin(numbers), np.nanmax(numbers)
        if not (
            1e7 < least <= most < 1e8 or (2e4 < least <= most < 6e4 and suggests(name, "date"))
        ):
            return numbers
        parsed = self._dates(name, serials=True)
        mostly_dates = np.sum(~np.isnat(parsed.values)) > 4 * parsed.unread.sum()
        return self._checked(name, parsed) if mostly_dates else numbers

    def header_dates(self) -> dict[str, np.datetime64]:
        """The columns that are named by a date, as in a JHU time series, and their dates."""
        names = self.columns
        parsed = parse_dates(pa.array(names, pa.string()), self.conventions, serials=False)
        dated = ~np.isnat(parsed.values)
        for faulty, problem in parsed.faults:
            # A name that is no date at all belongs to a column of labels.
            meant = dated | (not problem.startswith("is not a date."))
            for i in np.flatnonzero(faulty & meant):
                raise InputError(f"{self.name}, header: {quote(names[i])} {problem}.")
        found: dict[np.datetime64, str] = {}
        for i in np.flatnonzero(dated):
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
        if self.column(name) in self.conventions.categories:
            return "text"
        parsed = self._numbers(name)
        read, unread = map(np.count_nonzero, (~np.isnan(parsed.values), parsed.unread))
        if not unread:
            return "number" if read else "empty"
        codes, texts = self._values(name)
        used = np.bincount(codes, minlength=len(texts)) > 0
        if _are_flags(texts.filter(used)):
            return "flag"
        # However many cells say <5, the others are measurements. Bands and a 0 are categories.
        measured = read and np.any(np.abs(parsed.values) > 0)
        nearly = measured and nearly_numbers(texts)[codes][parsed.unread].sum()
        if read and read + nearly > unread - nearly:
            return "number"
        sample = texts.filter(used & ~among(texts, NO_VALUE))[:_KIND_SAMPLE]
        dates = parse_dates(sample, self.conventions, serials=False).values
        return "date" if np.isnat(dates).mean() < 0.5 else "text"

    def missing(self, name: str) -> np.ndarray:
        """Which rows have no value. NA is missing, except among two-letter codes."""
        kind = self.kind(name)
        if kind in ("number", "empty"):
            parsed = self._numbers(name)
            return np.isnan(parsed.values) & ~parsed.unread
        codes, texts = self._values(name)
        gaps = among(texts, NO_TEXT if kind == "text" else NO_VALUE)
        if kind == "text" and 2 * matching(texts, "[A-Z]{2}")[~gaps].sum() > np.sum(~gaps):
            gaps &= ~matching(texts, "NA")
        return gaps[codes]

    def blank(self, name: str) -> np.ndarray:
        """Which rows have an empty cell, as opposed to a word or code for a missing value."""
        return is_blank(self._sheet.find(name).cells())[self._selection]

    def complete(
        self, columns: Sequence[str], keys: Sequence[str] = ()
    ) -> tuple["Table", dict[str, int]]:
        """The rows with a value in all `columns` and `keys`, and how many rows each one lacks.

        Columns that lack nothing are not listed. In `keys`, only an empty cell is missing.
        """
        gaps = {self.column(name): self.keys(name) == "" for name in keys}
        others = [name for name in map(self.column, columns) if name not in gaps]
        gaps |= zip(others, in_threads(self.missing, others), strict=True)
        counts = {name: int(gap.sum()) for name, gap in gaps.items() if gap.any()}
        if not counts:
            return self, counts
        lacking = ", ".join(f"{name} in {count:,}" for name, count in counts.items())
        kept = self.take(~np.any(list(gaps.values()), axis=0), f"values are missing ({lacking})")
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
        values = " and ".join(f"{self.column(c)} {quote(self.cell(c, second))}" for c in columns)
        pair = self.take([int(first), int(second)])
        others = (name for name in self.columns if self.kind(name) == "text")
        differing = next((name for name in others if len(set(pair.keys(name))) > 1), None)
        hint = ""
        if differing:
            hint = ", as in " + option("unit", ",".join([*columns[:-1], differing]))
        raise InputError(
            f"{self.name}: rows {self._row(first)} and {self._row(second)} both have {values} "
            f"(repeats in all: {len(repeats):,}). Remove or combine the repeated rows, or name "
            f"the column that tells them apart{hint}."
        )

    def cell(self, name: str, row: int | np.integer) -> str:
        """One cell as it is written."""
        return cells.spell(self._sheet.find(name).cells()[int(self.rows[row])].as_py())

    def error(self, column: str, row: int | np.integer, problem: str) -> InputError:
        """An error about one cell. `problem` follows the value: "is negative. Correct it"."""
        place = f"{self.name}, column {quote(self.column(column))}, row {self._row(row)}"
        return InputError(f"{place}: {quote(self.cell(column, row))} {problem.rstrip('.')}.")

    def aligned(self, results: pd.DataFrame) -> pd.DataFrame:
        """`results`, which has a row for each of this table's, laid out like the source.

        A DataFrame's results get its index. A file's get its numbers in a column `row`. Rows
        that are no data, being empty or a total, are there too, without values.
        """
        sheet = self._sheet
        results = results.drop(columns="row", errors="ignore").set_axis(self.row_numbers)
        numbers = self.row_numbers
        if len(self) >= self.rows_read:
            # Spreadsheets leave rows of bare separators below a table.
            within = (sheet.empty_rows < numbers.max(initial=0)) | (len(sheet.header) == 1)
            numbers = _merged(sheet.row_numbers, sheet.empty_rows[within])
            results = results.reindex(numbers) if len(numbers) > len(self) else results
        if sheet.index is not None:
            return results.set_axis(sheet.index[results.index])
        return results.reset_index(names="row")

    @property
    def _selection(self) -> np.ndarray | slice:
        """`rows`, or a slice if they are all in their order, which saves a copy."""
        return slice(None) if self.rows is self._sheet.all_rows else self.rows

    def _selected(self, column: CodedTexts) -> CodedTexts:
        return CodedTexts(column.codes[self._selection], column.texts)

    def _values(self, name: str) -> CodedTexts:
        return self._selected(self._sheet.find(name).without_codes())

    def _numbers(self, name: str) -> Parsed:
        return self._sheet.find(name).numbers().take(self._selection)

    def _dates(self, name: str, *, serials: bool) -> Parsed:
        return self._sheet.find(name).dates(serials).take(self._selection)

    def _identities(self, name: str) -> np.ndarray:
        """Values that are equal where cells mean the same: 1.3.2020 and 2020-03-01, 1 and 1.0."""
        if self.kind(name) == "date" and not (parsed := self._dates(name, serials=False)).faults:
            return parsed.values.view(np.int64)
        return self.levels(name)[0]

    def _checked(self, name: str, parsed: Parsed) -> np.ndarray:
        for faulty, problem in parsed.faults:
            self._require(name, faulty, problem)
        return parsed.values.copy()  # the caller may change it

    def _require(self, name: str, bad: np.ndarray, problem: str) -> None:
        if bad.any():
            raise self.error(name, np.argmax(bad), problem)

    def _row(self, row: int | np.integer) -> int:
        return int(self._sheet.row_numbers[self.rows[row]])


def _merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Two sorted sets of row numbers as one. A stable sort merges them in a single pass."""
    return np.sort(np.concatenate([first, second]), kind="stable")


def _are_flags(texts: pa.Array) -> bool:
    """Whether these are answers. Single letters alone are not: F may be female, N north."""
    answers = texts.filter(among(texts, YES + NO))
    others = len(texts) - len(answers) - among(texts, NO_VALUE).sum()
    return bool(not others and matching(answers, "[A-Za-z]{2,}").any())
