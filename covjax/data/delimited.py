"""CSV and TSV: bytes to a grid of text cells."""

import csv
import io
import itertools
import math
import re
import statistics
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from covjax.data.cells import quote
from covjax.data.layout import Grid, HeaderTest, Row, find_header, first_rows, is_empty, trim
from covjax.data.limits import require_shape
from covjax.errors import InputError
from covjax.threads import in_threads

# In order of trust: text that is valid UTF-8 is never anything else, however odd it looks.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_FOREIGN_SCRIPT = re.compile("[¡-ÿ]{4}")  # no Western word has four such letters in a row
_SEPARATORS = ["\t", ";", "|", ","]
_DECIMAL_COMMA = re.compile(r"-?[\d.]*(,\d+)?")
_HEAD_BYTES = 2**20
_PIECE_BYTES = 2**21
_SAMPLE_CHARACTERS = 8000


def read_delimited(
    name: str, data: bytes, encoding: str | None, keep_empty: HeaderTest | None
) -> tuple[Grid, str]:
    """The table in a text file, and its separator."""
    data = _to_utf8(name, data, encoding)
    head = _head(data)
    if not head.strip():
        raise InputError(f"{name} is empty. Export or download it again.")
    if head[:20].count("\0") > 2:
        raise InputError(
            f"{name} is not a CSV, TSV, Excel or Parquet file. If it is text, name its encoding, "
            "as in --encoding utf-16-le."
        )
    try:
        separator = _find_separator(head)
        return _parse(name, data, separator, keep_empty), separator
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(
            f"{name} cannot be read as a table ({error}). Look for a quotation mark that is "
            "never closed, or save the file again as CSV."
        ) from None


def _to_utf8(name: str, data: bytes, encoding: str | None) -> bytes:
    if encoding:
        try:
            return data.decode(encoding).encode()
        except (LookupError, UnicodeError) as error:
            raise InputError(f"Cannot decode {name} ({error}). Check --encoding.") from None
    if data.isascii():
        return data
    import charset_normalizer

    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    best = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if best is None or (best.encoding == "cp1252" and _FOREIGN_SCRIPT.search(str(best))):
        raise InputError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8, or name its "
            "encoding, as in --encoding gb18030."
        )
    return data if best.encoding == "utf_8" else str(best).encode()


def _head(data: bytes) -> str:
    return data[:_HEAD_BYTES].decode("utf-8-sig", "ignore")  # the cut may split a character


def _find_separator(head: str) -> str:
    lines = head.replace("\0", " ").strip("\r\n").splitlines()[:60]
    # Wide tables show their separator in fewer lines.
    sample = "\n".join(lines[: max(5, _SAMPLE_CHARACTERS // (1 + max(map(len, lines))))])
    # A comma is the likeliest of them to stand inside cells, so it comes last.
    mark = next((mark for mark in _SEPARATORS if mark in lines[0]), None)
    if mark and len(widths := {len(row) for row in _records(sample, mark)}) == 1 < max(widths):
        return mark
    if not mark and "," in sample and all(map(_DECIMAL_COMMA.fullmatch, lines[1:])):
        return ";"  # a single column, as a German spreadsheet saves it
    from clevercsv.consistency import ConsistencyDetector  # a tenth of a second to import

    dialect = ConsistencyDetector().detect(sample, delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or ","


def _records(text: str, separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=strict)


def _first_rows(data: bytes, separator: str) -> list[Row]:
    return first_rows(_records(_head(data), separator))


def _parse(name: str, data: bytes, separator: str, keep_empty: HeaderTest | None) -> Grid:
    head = _first_rows(data, separator)
    top = find_header(head)
    if len(head[top]) > 1 and all(cell.startswith(" ") for cell in head[top][1:]):
        # A quotation mark only counts at the very start of a cell.
        data = data.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
        head = _first_rows(data, separator)
    header = list(head[top])
    width = max(len(header), statistics.median_low(len(row) for row in head[top:] if row))
    if not data.endswith((b"\n", b"\r")):
        data += b"\n"
    lines, quoted = _count_lines(data), b'"' in data
    require_shape(name, lines, width, bytes_per_cell=4)
    body, others = _read_cells(data, separator, width, quoted)
    if quoted and lines != len(body) + len(others):
        _check_quotes(name, data, separator)
    rows = dict(zip(others, csv.reader(others.values(), delimiter=separator), strict=True))
    body = _with_other_rows(body, rows).slice(top + 1)
    numbers = top + 2 + np.arange(len(body))
    surplus = _surplus(body, numbers, rows, len(header))
    ragged = {number for number, row in rows.items() if len(row) < len(header)} | surplus.keys()
    kept = _written_lines(data) if keep_empty and keep_empty(header) else None
    grid = trim(Grid(header, body.select(range(len(header))), numbers), head[:top], ragged, kept)
    # Notes may hold any number of separators. In a row of data, cells may have moved.
    for number in np.intersect1d(list(surplus), grid.row_numbers)[:1] if surplus else ():
        raise InputError(
            f"{name}, row {number}: {quote(surplus[number])} stands beyond the header's "
            f"{len(header)} columns. Name every column, and put quotation marks around any "
            f"value that contains {separator!r}."
        )
    return grid


def _count_lines(data: bytes) -> int:
    """Four times as fast as `bytes.count`."""
    text = np.frombuffer(data, np.uint8)
    blocks = np.array_split(text, 1 + len(text) // 2**18)
    return int(sum(np.count_nonzero(block == text[-1]) for block in blocks))


def _written_lines(data: bytes) -> np.ndarray:
    """Numbers of the lines that are not blank. Arrow reads a blank one as it reads `,,`."""
    text = np.frombuffer(data, np.uint8)
    starts = np.append(0, np.flatnonzero(text[:-1] == text[-1]) + 1)
    return 1 + np.flatnonzero(~np.isin(text[starts], list(b"\r\n")))


def _read_cells(
    data: bytes, separator: str, width: int, quoted: bool
) -> tuple[pa.Table, dict[int, str]]:
    """The rows with `width` cells, and the text of the others by row number.

    Arrow's own threads lose the row numbers, so each thread here reads a piece. Only a file
    without quotation marks is sure to have a row end at every line end.
    """
    starts = () if quoted else range(_PIECE_BYTES, len(data), _PIECE_BYTES)
    cuts = sorted({0, len(data), *(data.find(b"\n", start) + 1 for start in starts)})
    pieces = [pa.py_buffer(data)[start:end] for start, end in itertools.pairwise(cuts)]
    parts = in_threads(lambda piece: _read_piece(piece, separator, width, quoted), pieces)
    others: dict[int, str] = {}
    above = 0
    for body, rest in parts:
        others |= {above + number: text for number, text in rest.items()}
        above += len(body) + len(rest)
    return pa.concat_tables(body for body, _ in parts), others


def _read_piece(
    data: pa.Buffer, separator: str, width: int, quoted: bool
) -> tuple[pa.Table, dict[int, str]]:
    others = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        others[row.number] = row.text
        return "skip"

    names = [str(i) for i in range(width)]
    body = arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2 * _PIECE_BYTES),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=quoted,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return body, others


def _check_quotes(name: str, data: bytes, separator: str) -> None:
    """A quotation mark that is never closed would swallow the rows below it."""
    row = 1
    try:
        for _ in _records(data.decode("utf-8-sig"), separator, strict=True):
            row += 1
    except csv.Error:
        raise InputError(
            f"{name}, row {row}: a quotation mark is not closed at the end of its cell. "
            "Close it or remove it."
        ) from None


def _with_other_rows(body: pa.Table, rows: dict[int, list[str]]) -> pa.Table:
    """Put the rows of another length back in their places, cut or padded to fit."""
    if not rows:
        return body
    columns = [
        pa.array([row[i] or None if i < len(row) else None for row in rows.values()], pa.string())
        for i in range(body.num_columns)
    ]
    is_other = np.zeros(len(body) + len(rows), bool)
    is_other[np.fromiter(rows, int) - 1] = True
    places = np.concatenate([np.flatnonzero(~is_other), np.flatnonzero(is_other)])
    merged = pa.concat_tables([body, pa.table(columns, names=body.column_names)])
    return merged.take(np.argsort(places, kind="stable"))


def _surplus(
    body: pa.Table, numbers: np.ndarray, rows: dict[int, list[str]], width: int
) -> dict[int, str]:
    """By row number, a filled cell that lies beyond the header's width."""
    found = {number: cell for number, row in rows.items() for cell in row[width:] if cell.strip()}
    for cells in body.columns[width:]:
        filled = ~is_empty(cells)
        found.update(zip(numbers[filled].tolist(), cells.filter(filled).to_pylist(), strict=True))
    return found
