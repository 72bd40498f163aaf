"""Where the table lies in a file or worksheet: below any title, above any notes."""

import itertools
import re
import statistics
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covjax.data.cells import NO, NO_VALUE, YES, among, fold, is_text, quote, spell, tidy, to_mask

Row = Sequence[str]
HeaderTest = Callable[[Row], bool]

_TAIL_ROWS = 100
_VALUE = re.compile(r"[-+−]?[.,]?\d[-+\d.,:/' \xa0\u202feETZ]*")
_PROSE = re.compile(r"[*#©_`(\[]|-{3}|\d\)|.*:|.*\w{4}\.$|(?:\S+\s+){4}")
_WORD = re.compile(r"[^\W\d]{3}")
_LABEL = re.compile(r"(?i)(?:(?:data )?sources?|notes?|quellen?|hinweise?|stand) ?:")
_DETAIL = re.compile(r"(?i)export|creat|generat|download|title|author|source|quelle|stand\b|.*:$")
_PERIOD = re.compile(r"\d{4}|\d+\D\d+\D\d")
_ANSWERS = {word for word in YES + NO if word.isalpha() and len(word) > 1}
_TOTAL = re.compile(
    r"(grand )?totals?|total result|sum|(gesamt|end)?summe|(ins)?gesamt|(gesamt ?)?ergebnis"
)
_MEAN = re.compile(r"mean|average|avg|mittelwert|durchschnitt|ø")
_STATISTIC = re.compile(r"median|min(imum)?|max(imum)?|sd|std|stdev|stabw|count|anzahl")
_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|(in )?([%‰€$]|°[cf]?|[kmµ]?[gl]|[kcm]?m[²2]?|mmhg|min|h|eur|usd|euro|percent"
    r"|prozent|years?|jahren?|days?|tagen?|weeks?|wochen|count|anzahl|persons|personen)"
    r"|[\wµ]+/[\w²]{2,}|[a-zµ]{2,}/l|(per|pro|je) [\w,. ]+"
)


class Grid(NamedTuple):
    """A header and the rows below it, with each row's number as a spreadsheet would show it."""

    header: list[str]
    body: pa.Table
    row_numbers: np.ndarray
    notes: tuple[str, ...] = ()


def _filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def _breadth(row: Row) -> int:
    """Filled cells after the first, which a title fills and a header may leave empty."""
    return _filled(row[1:])


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell.strip()))


def _is_words(row: Row) -> bool:
    return not any(map(_is_value, row))


def first_rows(rows: Iterable[Row]) -> list[Row]:
    """Enough rows to find the header in: 200, or 40 of a very wide table."""
    head: list[Row] = []
    for row in rows:
        head.append(row)
        if len(head) >= (200 if len(row) < 100 else 40):
            break
    return head


def find_header(rows: Sequence[Row]) -> int:
    """The header's position among the first rows, of which at least one is filled.

    It is the first row of text that is as broad as the data. Where none stands above the first row
    of values, as with dates for column names, it is that row itself.
    """
    used = [i for i, row in enumerate(rows) if _filled(row) and not row[0].startswith("sep=")]
    broad = [i for i in used if _breadth(rows[i])]
    if not broad:
        return _below_details(rows, used or [0])[0]
    broad = _below_details(rows, broad)
    typical = statistics.median_high(_breadth(rows[i]) for i in broad)
    full = [i for i in broad if 2 * _breadth(rows[i]) > typical]
    first_values = next((i for i in full if not _is_words(rows[i])), len(rows))
    above = [i for i in full if i < first_values]
    above[1:] = itertools.takewhile(lambda i: not _recurs(rows[i], rows[i + 1 : i + 30]), above[1:])
    if not above:
        # Years or dates may name columns. Other numbers are data, below too short a header.
        named = all(_PERIOD.match(cell) for cell in rows[first_values] if _is_value(cell))
        return first_values - (not named and first_values - 1 in broad)
    top = next((i for i in above if _breadth(rows[i]) >= typical), above[-1])
    # A row of group names has gaps, and the names themselves follow it.
    has_gaps = _breadth(rows[top]) < len(rows[top]) - 1
    return top + (has_gaps and top + 1 in above and _breadth(rows[top + 1]) > _breadth(rows[top]))


def _recurs(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row of words is data: a category or an answer returns below it, a name does not."""

    def meanings(cells: Row) -> list[str]:
        return [YES[0] if word in _ANSWERS else word for word in map(fold, cells)]

    own = meanings(row)
    others = (meanings(other) for other in below if other != row or YES[0] in own)
    return any(
        mine == theirs and mine not in NO_VALUE
        for other in others
        for mine, theirs in zip(own, other, strict=False)
    )


def _below_details(rows: Sequence[Row], candidates: list[int]) -> list[int]:
    """Skip lines like "Exported,2021-05-01" that an empty row parts from a header below."""
    for position, i in enumerate(candidates[1:-1], 1):
        if _breadth(rows[candidates[position - 1]]) > 1:
            break
        names = _is_words(rows[i]) and not any(fold(cell) in NO_VALUE for cell in rows[i][:2])
        details = any(_DETAIL.match(rows[j][0]) for j in candidates[:position])
        if names and details and not _filled(rows[i - 1]) and not _is_words(rows[i + 1]):
            return candidates[position:]
    return candidates


def trim(
    grid: Grid, above: Sequence[Row], ragged: Collection[int] = (), kept: np.ndarray | None = None
) -> Grid:
    """Remove empty rows and columns, and the notes and totals below the table, and say so.

    Args:
        above: the rows above the header.
        ragged: numbers of the rows that had fewer or more cells than the header.
        kept: numbers of the rows that are data even if they are empty.
    """
    if above and _breadth(above[-1]) > 1:
        # In a header of two rows, a column without a second name has only the first.
        pairs = itertools.zip_longest(grid.header, above[-1][: len(grid.header)], fillvalue="")
        grid = grid._replace(header=[name.strip() or group for name, group in pairs])
    notes = []
    if titles := [row for row in above if _filled(row)]:
        notes.append(f"Rows left out above the header: {len(titles)}, from {_start(titles[0])}.")
    if _begins_with_units(grid.body, may_be_empty=kept is not None):
        notes.append(f"Row {grid.row_numbers[0]} is left out, because it gives the columns' units.")
        grid = grid._replace(body=grid.body.slice(1), row_numbers=grid.row_numbers[1:])
    whole = _without_empty_columns(grid)
    grid = _without_empty_rows(whole)
    end = _end_of_data(grid, ragged)
    if kept is not None and len(grid.body) < len(whole.body):
        grid, end = _with_empty_rows(whole, grid.row_numbers, end, kept)
    numbers = grid.row_numbers[:end]
    if end and (gaps := numbers[-1] - numbers[0] + 1 - end):
        notes.append(f"Empty rows left out: {gaps:,}.")
    if below := len(grid.row_numbers) - end:
        first = f"row {grid.row_numbers[end]}, {_start(_row(grid.body, end))}"
        notes.append(f"Rows left out as totals or notes: {below}, from {first}.")
    if ragged and (short := numbers[np.isin(numbers, list(ragged))]).size:
        notes.append(
            f"Rows with fewer cells than the header: {len(short):,}, from row {short[0]}. "
            "Their last cells count as missing."
        )
    return Grid(grid.header, grid.body.slice(0, end), numbers, tuple(notes))


def _begins_with_units(body: pa.Table, may_be_empty: bool) -> bool:
    """Whether the first row has no value, and a unit such as kg above a column of values."""
    if len(body) < 2 or not _is_words(first := _row(body, 0)):
        return False
    if not may_be_empty and any(first) and set(first) <= {"", "-", "–"}:
        return True  # a dash is the unit of a pure number
    columns = (body[i] for i, cell in enumerate(first) if _UNIT.fullmatch(cell))
    return any(_is_value(spell(cell)) for cells in columns for cell in cells[1:6].to_pylist())


def _start(row: Row) -> str:
    return quote(next((cell for cell in row if cell.strip()), ""))


def _blank(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.or_kleene(cells.is_null(), is_text(cells) and pc.ascii_is_space(cells))


def is_empty(cells: pa.ChunkedArray) -> np.ndarray:
    return to_mask(_blank(cells))


def _without_empty_columns(grid: Grid) -> Grid:
    kept = [
        i for i, name in enumerate(grid.header) if name.strip() or not is_empty(grid.body[i]).all()
    ]
    return grid._replace(header=[grid.header[i] for i in kept], body=grid.body.select(kept))


def _without_empty_rows(grid: Grid) -> Grid:
    empty = pa.array(np.ones(len(grid.row_numbers), bool))
    # The fullest column nearly always settles it alone.
    for cells in sorted(grid.body.columns, key=lambda cells: cells.null_count):
        empty = pc.and_(empty, _blank(cells))
        if not pc.any(empty).as_py():
            return grid
    kept = ~to_mask(empty)
    return grid._replace(body=grid.body.filter(kept), row_numbers=grid.row_numbers[kept])


def _with_empty_rows(
    whole: Grid, filled: np.ndarray, end: int, kept: np.ndarray
) -> tuple[Grid, int]:
    """The filled and the kept rows, and the new end. Empty rows above notes only set them off."""
    if end < len(filled):
        kept = kept[kept < filled[end - 1]]
    chosen = np.isin(whole.row_numbers, np.concatenate([filled, kept]))
    grid = whole._replace(body=whole.body.filter(chosen), row_numbers=whole.row_numbers[chosen])
    return grid, end + len(grid.body) - len(filled)


def _row(body: pa.Table, i: int) -> Row:
    return [spell(cells[i].as_py()).strip() for cells in body.columns]


def _end_of_data(grid: Grid, ragged: Collection[int]) -> int:
    """Where the notes begin. A last row that has a key and no values is still data."""
    numbers, end = grid.row_numbers, len(grid.row_numbers)
    if len(grid.header) < 2 or end < 2:
        return end
    keyed_by_value = _is_value(spell(grid.body[0][0].as_py()))
    for i in range(end - 1, 0, -1)[:_TAIL_ROWS]:
        row, uneven = _row(grid.body, i), numbers[i] in ragged
        alone, labelled = _filled(row) == 1, _LABEL.match(row[0])
        is_datum = _is_value(row[0]) or fold(row[0]) in (*YES, *NO, *NO_VALUE)
        if is_datum or not (alone or uneven or labelled):
            break
        apart = numbers[i] > numbers[i - 1] + 1 and _is_words(row)
        wordy = alone and (uneven or keyed_by_value) and _WORD.search(row[0])
        if labelled or apart or wordy or _PROSE.match(row[0]):
            end = i
    return _above_totals(grid.body, end)


def _above_totals(body: pa.Table, end: int) -> int:
    """Where the rows that sum up the others begin. Above any total or mean, Max is a name."""
    start = end
    while start > 1 and (label := _summary_label(body, _row(body, start - 1))):
        start -= 1
        if not _STATISTIC.fullmatch(label):
            end = start
    return end


def _summary_label(body: pa.Table, row: Row) -> str:
    """The row's label if it alone says Total, Mean or the like. One that recurs is a category."""
    for i, cell in enumerate(row):
        label = cell.lower().rstrip(": ")
        # After a key or a value, "average" is a rating.
        leads = not _filled(row[:i]) and (_MEAN.fullmatch(label) or _STATISTIC.fullmatch(label))
        if leads or _TOTAL.fullmatch(label):
            uses = among(tidy(body[i].combine_chunks()), (cell.lower(),)).sum()
            return label if uses == 1 else ""
        if cell and not _is_value(cell):
            break
    return ""
