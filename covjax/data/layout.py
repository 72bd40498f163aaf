"""Where the table lies in a file or worksheet: below any title, above any notes."""

import itertools
import re
import statistics
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covjax.data.cells import NO, NO_TEXT, NO_VALUE, YES, fold, is_text, quote, spell, to_mask

Row = Sequence[str]

HEAD_ROWS = 60
"""How far down the header is looked for, and how far up the notes. A judgement."""

_VALUE = re.compile(r"[-+−<>]?[.,]?\d[-+\d.,:/' \xa0\u202feETZ%]*")
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_BAND = re.compile(r"\d+-\d+|<\d+|>\d+|\d+\+")
_PERIOD = re.compile(r"\d{4}|\d+\D\d+\D\d")
_PROSE = re.compile(r"[*#©_`(\[]|-{3}|\d\)|.*:|.*\w{4}\.$|(?:\S+\s+){4}")


class Cells(NamedTuple):
    """A header and the rows below it.

    Attributes:
        row_numbers: each row's number as a spreadsheet would show it.
        notes: sentences on the rows that were left out.
        empty_rows: the numbers of the rows that were left out for having only empty cells.
    """

    header: list[str]
    body: pa.Table
    row_numbers: np.ndarray
    notes: tuple[str, ...] = ()
    empty_rows: np.ndarray = np.zeros(0, int)


def find_header(rows: Sequence[Row]) -> int:
    """The header's position among the first rows: the first that is as broad as the data."""
    used = [i for i, row in enumerate(rows) if _filled(row) and not row[0].startswith("sep=")]
    broad = [i for i in used if _breadth(rows[i])] or used or [0]
    # Lines like "Exported,2021-05-01" stand apart, above a row of names and then values.
    for position, i in enumerate(broad[1:-1], 1):
        detail = rows[broad[position - 1]]
        if _breadth(detail) > 1 or any(_NUMBER.fullmatch(cell) for cell in detail):
            break
        names = _is_words(rows[i]) and not _recurs(rows[i], rows[i + 1 :])
        if names and not _filled(rows[i - 1]) and not _is_words(rows[i + 1]):
            return i
    typical = statistics.median_high(_breadth(rows[i]) for i in broad)
    full = [i for i in broad if 2 * _breadth(rows[i]) > typical] or broad
    first_values = next((i for i in full if not _is_words(rows[i])), len(rows))
    above = [i for i in full if i < first_values]
    above[1:] = itertools.takewhile(lambda i: not _recurs(rows[i], rows[i + 1 :]), above[1:])
    if not above:
        # Years or dates may name columns. Other numbers are data, below too short a header.
        named = all(_PERIOD.match(cell) for cell in rows[first_values] if _is_value(cell))
        return first_values - (not named and first_values - 1 in broad)
    top = next((i for i in above if _breadth(rows[i]) >= typical), above[-1])
    # A row of group names has gaps, and the names themselves follow it.
    return top + (top + 1 in above and _breadth(rows[top + 1]) > _breadth(rows[top]) > 0)


def trim(grid: Cells, above: Sequence[Row], ragged: Collection[int] = ()) -> Cells:
    """Remove empty rows and columns, a row of units, and the notes below the table, and say so.

    Args:
        above: the rows above the header.
        ragged: the numbers of the rows that had fewer or more cells than the header.
    """
    header, body, numbers, *_ = grid
    if above and _breadth(above[-1]):
        # In a header of two rows, a column without a second name has only the first.
        pairs = itertools.zip_longest(header, above[-1][: len(header)], fillvalue="")
        header = [name.strip() or group for name, group in pairs]
    kept = [i for i, name in enumerate(header) if name.strip() or not is_blank(body[i]).all()]
    header, body = [header[i] for i in kept], body.select(kept)
    empty = np.ones(len(body), bool)
    # The fullest column nearly always settles it alone.
    for cells in sorted(body.columns, key=lambda cells: cells.null_count):
        if not (empty := empty & is_blank(cells)).any():
            break
    empty_rows, numbers = numbers[empty], numbers[~empty]
    body = body.filter(~empty) if empty.any() else body
    start, end = int(_begins_with_units(body)), _end_of_data(body, numbers, ragged)
    notes = []
    if titles := [row for row in above if _filled(row)]:
        notes.append(f"Rows left out above the header: {len(titles)}, from {_start(titles[0])}.")
    if start:
        notes.append(f"Row {numbers[0]} is left out, because it gives the columns' units.")
    if end and (gaps := np.sum(empty_rows < numbers[end - 1])):
        notes.append(f"Empty rows left out: {gaps:,}.")
    if below := len(numbers) - end:
        first = f"row {numbers[end]}, {_start(_row(body, end))}"
        notes.append(f"Rows left out as notes: {below}, from {first}.")
        empty_rows = empty_rows[empty_rows < numbers[end - 1]]
    if ragged and (short := np.intersect1d(numbers[start:end], list(ragged))).size:
        notes.append(
            f"Rows with fewer cells than the header: {len(short):,}, from row {short[0]}. "
            "Their last cells count as missing."
        )
    return Cells(header, body[start:end], numbers[start:end], tuple(notes), empty_rows)


def is_blank(cells: pa.ChunkedArray) -> np.ndarray:
    return to_mask(pc.or_kleene(cells.is_null(), is_text(cells) and pc.ascii_is_space(cells)))


def _filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def _breadth(row: Row) -> int:
    """Filled cells after the first, which a title fills and a header may leave empty."""
    return _filled(row[1:])


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell.strip()))


def _is_words(row: Row) -> bool:
    return not any(map(_is_value, row))


def _recurs(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row of words is data: it has an answer or a gap, or a word that returns below."""
    own = [fold(cell) for cell in row]
    if any(len(word) > 1 and word in (*YES, *NO, *NO_VALUE) for word in own):
        return True
    pairs = (pair for other in below for pair in zip(own, map(fold, other), strict=False))
    return any(mine == theirs != "" for mine, theirs in pairs)


def _row(body: pa.Table, i: int) -> Row:
    return [spell(cells[i].as_py()).strip() for cells in body.columns]


def _start(row: Row) -> str:
    return quote(next((cell for cell in row if cell.strip()), ""))


def _begins_with_units(body: pa.Table) -> bool:
    """Whether the first row has only words, and none of them in a column of words."""
    if len(body) < 2 or not _is_words(first := _row(body, 0)):
        return False
    if any(cell and fold(cell) in NO_TEXT for cell in first):
        return False
    worded = [i for i, cell in enumerate(first) if fold(cell) not in NO_VALUE]
    below = ([spell(cell).strip() for cell in body[i][1:20].to_pylist()] for i in worded)
    above_values = all(
        any(_is_value(c) and not _BAND.fullmatch(c) for c in cells) for cells in below
    )
    # A dash is the unit of a pure number.
    return above_values and ("-" in first or any(re.search(r"[\w%°€$]", first[i]) for i in worded))


def _end_of_data(body: pa.Table, numbers: np.ndarray, ragged: Collection[int]) -> int:
    """Where the notes begin. A last row that has a key and no values is still data."""
    end = len(body)
    if body.num_columns < 2:
        return end
    for i in range(end - 1, 0, -1)[:HEAD_ROWS]:
        row, uneven = _row(body, i), numbers[i] in ragged
        alone, labelled = _filled(row) == 1, row[0].endswith(":") and _filled(row) > 1
        is_datum = _is_value(row[0]) or fold(row[0]) in (*YES, *NO, *NO_VALUE)
        if is_datum or not (alone or uneven or labelled):
            break
        apart = numbers[i] > numbers[i - 1] + 1 and _is_words(row)
        misfit = alone and (uneven or _is_value(_row(body, 0)[0]))
        if apart or misfit or _PROSE.match(row[0]):
            end = i
    return end
