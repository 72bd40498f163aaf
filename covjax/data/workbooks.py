"""Excel and OpenDocument workbooks: one worksheet to a grid of cells."""

import io
import re
import zipfile
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from covjax.data.cells import fold, from_objects, quote, spell
from covjax.data.layout import HEAD_ROWS, Cells, find_header, trim
from covjax.data.limits import require_shape
from covjax.data.unpacking import ZIP
from covjax.data.vocabulary import suggests
from covjax.errors import InputError
from covjax.options import option

_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')


def read_workbook(name: str, data: bytes, sheet: str | None) -> Cells:
    try:
        parts = _parts(name, data) if data.startswith(ZIP) else {}
        has_merges = b"opendocument" not in data[:100]  # calamine reads none from an .ods file
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = _titles(name, book, sheet)
        sheets = [book.get_sheet_by_name(title, load_merged_cells=has_merges) for title in titles]
        worksheet = _only_table(name, sheets)
        rows = worksheet.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot open the workbook {name} ({error}). Save it again.") from None
    if not rows:
        raise InputError(f"{name} is empty. Export or download it again.")
    # Programs that write formulas without computing them ask the spreadsheet to do so.
    asks_for_results = b'fullCalcOnLoad="1"' in parts.get("xl/workbook.xml", b"")
    if asks_for_results and any(b"</f>" in part for part in parts.values()):
        _require_results(name, data, worksheet.name, rows)
    left = worksheet.start[1] if worksheet.start else 0
    head = [[spell(cell) for cell in row[left:]] for row in rows[:HEAD_ROWS]]
    top = find_header(head)
    if has_merges:
        _fill_merged(rows, top, worksheet)
    cells = list(zip(*rows[top:], strict=True))[left:]
    columns = [from_objects([None if cell == "" else cell for cell in one[1:]]) for one in cells]
    row_numbers = np.arange(top + 2, len(rows) + 1)
    return trim(Cells(head[top], pa.table(columns, names=head[top]), row_numbers), head[:top])


def _parts(name: str, data: bytes) -> dict[str, bytes]:
    """The workbook's XML. Every cell up to the last takes memory, so a small file can be huge."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = {part: archive.read(part) for part in archive.namelist()}
    for last in filter(None, (_LAST_CELL.search(part[:4096]) for part in parts.values())):
        columns = sum((letter - 64) * 26**i for i, letter in enumerate(last[1][::-1]))
        require_shape(name, int(last[2]), columns, bytes_per_cell=80)
    return parts


def _require_results(name: str, data: bytes, title: str, rows: list[list[Any]]) -> None:
    """A formula that was never computed would read as empty or as zero."""
    import openpyxl

    for row in openpyxl.load_workbook(io.BytesIO(data), read_only=True)[title].iter_rows():
        for cell in (cell for cell in row if cell.data_type == "f"):
            stored = [one[cell.column - 1 : cell.column] for one in rows[cell.row - 1 : cell.row]]
            is_footer = suggests(spell(row[0].value), "sum") and cell.row >= len(rows)
            if stored in ([], [[]], [[""]], [[0]]) and not is_footer:
                raise InputError(
                    f"{name}, cell {cell.coordinate}: the formula was never computed. Open the "
                    "workbook in a spreadsheet program, and save it again."
                )


def _fill_merged(rows: list[list[Any]], top: int, worksheet: CalamineSheet) -> None:
    """A cell merged down over several rows, such as a district's name, belongs to each."""
    for (first, column), (last, _) in worksheet.merged_cell_ranges:
        if first > top and column < len(rows[top]):
            for row in rows[first + 1 : last + 1]:
                row[column] = rows[first][column]


def _titles(name: str, book: CalamineWorkbook, wanted: str | None) -> list[str]:
    """The sheets that may be meant: the named one, or all that are visible."""
    if wanted is None:
        visible = SheetVisibleEnum.Visible
        return [one.name for one in book.sheets_metadata if one.visible == visible]
    if titles := [title for title in book.sheet_names if fold(title) == fold(wanted)]:
        return titles
    listed = ", ".join(map(quote, book.sheet_names))
    raise InputError(
        f"{name} has no sheet {quote(wanted)}. Pass {option('sheet')} with one of {listed}."
    )


def _only_table(name: str, sheets: list[CalamineSheet]) -> CalamineSheet:
    if not sheets:
        raise InputError(f"{name} has no visible sheet. Name one with {option('sheet')}.")
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    if len(tables) > 1:
        listed = ", ".join(quote(sheet.name) for sheet in tables)
        raise InputError(
            f"{name} has tables on several sheets: {listed}. Choose one with {option('sheet')}."
        )
    return max(tables or sheets, key=lambda sheet: sheet.height)
