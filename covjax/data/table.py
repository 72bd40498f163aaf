"""A user's table: columns by name, as numbers, keys or dates, with errors that name the cell."""

import html
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from covjax.data import cells
from covjax.data.cells import NO, NO_TEXT, NO_VALUE, YES, Parsed, among, matching, quote
from covjax.data.column import CodedTexts
from covjax.data.dates import parse_dates
from covjax.data.layout import is_blank
from covjax.data.numerals import nearly_numbers
from covjax.data.selection import RowSelection
from covjax.data.vocabulary import suggests
from covjax.errors import InputError
from covjax.options import option
from covjax.threads import in_threads

Kind = Literal["empty", "number", "date", "flag", "text"]

# Distinct texts that are tried as dates. A judgement: enough to show what most of them are.
_KIND_SAMPLE = 1000
_COLUMNS_SHOWN = 30


class Table(RowSelection):
    """Rows of a file or DataFrame, made by `read_table` or `as_table`.

    A column has no type until it is asked for as one, so 01001 is a key or a number as the
    caller needs. Names are matched without regard to letter case and stray spaces. "A,B" or a
    list names a key or a date that is spread over several columns.
    """

    def __repr__(self) -> str:
        return f"<Table {self.name!r}: {len(self)} rows, {len(self.columns)} columns>"

    def _repr_html_(self) -> str:
        columns = self.describe().to_html(index=False, max_rows=_COLUMNS_SHOWN, border=0)
        # The classes keep a notebook's MathJax from reading dollar signs as formulas.
        title = html.escape(repr(self)[1:-1])
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{title}</p>{columns}</div>'

    def describe(self) -> pd.DataFrame:
        """How each column was read: its kind, how many values are missing, and its first cells.

        >>> from covjax import read_table
        >>> frame = pd.DataFrame({"day": ["1.3.2020", "13.3.2020"], "n": ["7", "NA"]})
        >>> read_table(frame).describe()
          column    kind  missing          first cells
        0    day    date        0  1.3.2020, 13.3.2020
        1      n  number        1                7, NA
        """
        table = self.written_with()  # a copy, so that `columns_read` stays as it is

        def about(name: str) -> tuple[object, ...]:
            if self.columns.count(name) > 1:
                return name, "named twice", pd.NA, ""
            first = ", ".join(table.cell(name, row) for row in range(min(len(table), 3)))
            kind = table.kind(name)
            # An analysis keeps the zeros of 01001 wherever it uses the column as a key.
            is_code = kind == "number" and matching(table._values(name).texts, r"0\d+").any()
            return name, "code" if is_code else kind, table.missing(name).sum(), first

        headings = ["column", "kind", "missing", "first cells"]
        return pd.DataFrame(map(about, self.columns), columns=headings)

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
        if matching(texts, r"\d*").all():  # sorted by value, so that 01 and 1 rank alike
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

        20200301 is a date. 43891 may be a spreadsheet's date or a plain number. Both count days,
        so it is safe to let the column's name decide.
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
        # Cells such as <5 count as numbers, unless 0 is the only plain number beside them.
        # A column such as 0, <5, 5-9 holds bands, which are categories.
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


def _are_flags(texts: pa.Array) -> bool:
    """Whether these are answers. Single letters alone are not: F may be female, N north."""
    answers = texts.filter(among(texts, YES + NO))
    others = len(texts) - len(answers) - among(texts, NO_VALUE).sum()
    return bool(not others and matching(answers, "[A-Za-z]{2,}").any())
