"""Excel and OpenDocument workbooks: one worksheet to a grid of cells."""

import io
import re
import zipfile
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from covjax.data.cells import fold, quote, spell
from covjax.data.columns import from_objects
from covjax.data.layout import Grid, HeaderTest, find_header, first_rows, trim
from covjax.data.limits import require_shape
from covjax.data.unpacking import ZIP
from covjax.errors import InputError

_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
# A formula with no result. One whose result is the empty text has t="str".
_UNCOMPUTED = re.compile(
    rb'<c r="([A-Z]+(\d+))"(?![^>]*t="str")[^>]*>'
    rb"<f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>"
)


def read_workbook(name: str, data: bytes, sheet: str | None, keep_empty: HeaderTest | None) -> Grid:
    try:
        if data.startswith(ZIP):
            _require_extent(name, data)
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
    left = worksheet.start[1] if worksheet.start else 0
    head = first_rows([spell(cell) for cell in row[left:]] for row in rows)
    top = find_header(head)
    header = list(head[top])
    if has_merges:
        _fill_merged(rows, top, worksheet)
    columns = [_column(cells[1:]) for cells in zip(*rows[top:], strict=True)][left:]
    row_numbers = np.arange(top + 2, len(rows) + 1)
    kept = row_numbers if keep_empty and keep_empty(header) else None
    grid = trim(Grid(header, pa.table(columns, names=header), row_numbers), head[:top], kept=kept)
    if data.startswith(ZIP) and any(cells.null_count for cells in columns):
        _require_results(name, _sheet_xml(data, worksheet.name), grid.row_numbers)
    return grid


def _sheet_xml(data: bytes, title: str) -> bytes:
    """A worksheet's part of an .xlsx file; nothing for another format."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        try:
            sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            about = {sheet.get("name"): sheet.attrib for sheet in sheets}[title]
            link = next((value for key, value in about.items() if key.endswith("}id")), None)
            target = {one.get("Id"): one.attrib["Target"] for one in links}[link]
            return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
        except (KeyError, ElementTree.ParseError):
            return b""


def _require_results(name: str, xml: bytes, row_numbers: np.ndarray) -> None:
    """A program that writes formulas does not compute them, and their cells would read as empty."""
    for cell, row in _UNCOMPUTED.findall(xml) if b"</f>" in xml else ():
        if not len(row_numbers) or row_numbers[0] <= int(row) <= row_numbers[-1]:
            raise InputError(
                f"{name}, cell {cell.decode()}: the formula has no stored result. Open the "
                "workbook in a spreadsheet program, and save it again."
            )


def _fill_merged(rows: list[list[Any]], top: int, worksheet: CalamineSheet) -> None:
    """A cell merged down over several rows, such as a district's name, belongs to each."""
    for (first, column), (last, _) in worksheet.merged_cell_ranges:
        if first > top and column < len(rows[top]):
            for row in rows[first + 1 : last + 1]:
                row[column] = rows[first][column]


def _column(cells: Sequence[object]) -> pa.Array:
    return from_objects([None if cell == "" else cell for cell in cells])


def _require_extent(name: str, data: bytes) -> None:
    """Every cell up to the last filled one takes memory, so a small file can be a huge table."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for part in archive.namelist():
            if last := _LAST_CELL.search(archive.open(part).read(4096)):
                columns = sum((letter - 64) * 26**i for i, letter in enumerate(last[1][::-1]))
                require_shape(name, int(last[2]), columns, bytes_per_cell=80)


def _titles(name: str, book: CalamineWorkbook, wanted: str | None) -> list[str]:
    """The sheets that may be meant: the named one, or all that are visible."""
    if wanted is None:
        visible = SheetVisibleEnum.Visible
        return [one.name for one in book.sheets_metadata if one.visible == visible]
    if titles := [title for title in book.sheet_names if fold(title) == fold(wanted)]:
        return titles
    listed = ", ".join(map(quote, book.sheet_names))
    raise InputError(f"{name} has no sheet {quote(wanted)}. Pass --sheet with one of {listed}.")


def _only_table(name: str, sheets: list[CalamineSheet]) -> CalamineSheet:
    if not sheets:
        raise InputError(f"{name} has no visible sheet. Name one with --sheet.")
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    if len(tables) > 1:
        listed = ", ".join(quote(sheet.name) for sheet in tables)
        raise InputError(f"{name} has tables on several sheets: {listed}. Choose one with --sheet.")
    return max(tables or sheets, key=lambda sheet: sheet.height)
