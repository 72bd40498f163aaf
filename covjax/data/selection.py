"""Which rows of a source are in use, what was left out, and where each row came from."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from covjax.data import cells
from covjax.data.cells import quote
from covjax.data.conventions import Conventions, as_names
from covjax.data.footers import count_footer_rows
from covjax.data.sheet import Sheet
from covjax.errors import InputError
from covjax.threads import in_threads


@dataclass(frozen=True, eq=False, repr=False)
class RowSelection:
    """Some rows of a file or DataFrame. `Table` adds their values.

    Attributes:
        rows: each row's position in the table as it was read.
        left_out: each reason for which rows were dropped, with their `row_numbers`.
    """

    _sheet: Sheet
    rows: np.ndarray
    left_out: tuple[tuple[str, np.ndarray], ...] = ()

    @classmethod
    def of(cls, sheet: Sheet) -> Self:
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

    def take(self, rows: np.ndarray | Sequence[int] | slice, reason: str = "") -> Self:
        """Some rows, by position or mask. With a `reason`, the others are recorded as left out."""
        if not reason:
            return type(self)(self._sheet, self.rows[rows], self.left_out)
        dropped = np.delete(self.row_numbers, rows)
        left_out = (*self.left_out, (reason, dropped))
        return type(self)(self._sheet, self.rows[rows], left_out) if len(dropped) else self

    def runs(self, columns: Sequence[str]) -> tuple[Self, np.ndarray]:
        """The first row of each run of neighbours that agree in `columns`, and each run's length.

        Those columns keep all their distinct cells, and so their types, but are quicker to read.
        """
        sheet = self._sheet
        chosen = [sheet.find(name).cells() for name in columns]
        is_first = np.append(True, np.any(in_threads(cells.changes, chosen), axis=0))
        firsts, mask = np.flatnonzero(is_first), pa.array(is_first)
        short = dataclasses.replace(
            sheet,
            cells=lambda i: sheet.cells(i).filter(mask),
            row_numbers=sheet.row_numbers[firsts],
        )
        if self.rows is sheet.all_rows:
            return type(self)(short, short.all_rows), np.diff(firsts, append=len(self))
        run_of_row = np.cumsum(is_first)[self.rows] - 1
        starts = np.flatnonzero(np.diff(run_of_row, prepend=-1))
        return type(self)(short, run_of_row[starts]), np.diff(starts, append=len(self))

    def with_empty_rows(self) -> Self:
        """The table with the file's rows of empty cells, for when every value may be missing."""
        sheet = self._sheet
        if not len(sheet.empty_rows) or len(self) < self.rows_read:
            return self
        numbers = _merged(self.row_numbers, sheet.empty_rows)
        rows = pd.Index(sheet.row_numbers).get_indexer(numbers)
        return self.of(
            dataclasses.replace(
                sheet,
                cells=lambda i: sheet.cells(i).take(pa.array(rows, mask=rows < 0)),
                row_numbers=numbers,
                empty_rows=numbers[:0],
                notes=tuple(note for note in sheet.notes if not note.startswith("Empty rows")),
            )
        )

    def written_with(self, **conventions: Any) -> Self:
        """The same rows, read with other `Conventions`."""
        given = dataclasses.replace(self.conventions, **conventions)
        return dataclasses.replace(self, _sheet=dataclasses.replace(self._sheet, given=given))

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

    def _row(self, row: int | np.integer) -> int:
        return int(self._sheet.row_numbers[self.rows[row]])


def _merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Two sorted sets of row numbers as one. A stable sort merges them in a single pass."""
    return np.sort(np.concatenate([first, second]), kind="stable")
