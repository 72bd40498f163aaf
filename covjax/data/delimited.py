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
from covjax.data.layout import HEAD_ROWS, Cells, find_header, is_blank, trim
from covjax.data.limits import require_shape
from covjax.errors import InputError
from covjax.options import option

# In order of trust: text that is valid UTF-8 is never anything else, however odd it looks.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_FOREIGN_SCRIPT = re.compile("[¡-ÿ]{4}")  # no Western word has four such letters in a row
_HEAD_BYTES = 2**18  # where the separator and the header are looked for; a judgement


def read_delimited(name: str, data: bytes, encoding: str | None) -> tuple[Cells, str | None]:
    """The table in a text file, and its separator if it has several columns."""
    data = _to_utf8(name, data, encoding)
    head = data[:_HEAD_BYTES].decode("utf-8-sig", "ignore")  # the cut may split a character
    if not head.strip():
        raise InputError(f"{name} is empty. Export or download it again.")
    if head[:20].count("\0") > 2:
        raise InputError(
            f"{name} is not a CSV, TSV, Excel or Parquet file. If it is text, name its encoding, "
            f"as in {option('encoding', 'utf-16-le')}."
        )
    try:
        separator = _find_separator(head.replace("\0", " "))
        grid = _parse(name, data, head, separator)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(
            f"{name} cannot be read as a table ({error}). Look for a quotation mark that is "
            "never closed, or save the file again as CSV."
        ) from None
    return grid, separator if len(grid.header) > 1 else None


def _to_utf8(name: str, data: bytes, encoding: str | None) -> bytes:
    if encoding:
        try:
            return data.decode(encoding).encode()
        except (LookupError, UnicodeError) as error:
            raise InputError(
                f"Cannot decode {name} ({error}). Check {option('encoding')}."
            ) from None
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
            f"encoding, as in {option('encoding', 'gb18030')}."
        )
    return best.output()


def _find_separator(head: str) -> str:
    lines = head.strip("\r\n").splitlines()[:HEAD_ROWS]
    # Wide tables show their separator in fewer lines.
    sample = "\n".join(lines[: max(5, 8000 // (1 + max(map(len, lines))))])
    # A comma that only ever stands between digits, as in 1,5, is no separator.
    marks = [mark for mark in "\t;|," if mark in re.sub(r"(?<=\d),(?=\d)", "", sample)]
    if len(marks) < 2:
        return "".join(marks) or ("," if "," in lines[0] else ";")
    from clevercsv.consistency import ConsistencyDetector  # a tenth of a second to import

    dialect = ConsistencyDetector().detect(sample, delimiters=marks)
    return (dialect and dialect.delimiter) or ","


def _records(text: str, separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=strict)


def _parse(name: str, data: bytes, head: str, separator: str) -> Cells:
    if f'{separator} "' in head and f'{separator}"' not in head:
        # A quotation mark only counts at the very start of a cell.
        data = data.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
        head = head.replace(f'{separator} "', f'{separator}"')
    first = list(itertools.islice(_records(head, separator), HEAD_ROWS))
    top = find_header(first)
    header = first[top]
    width = max(len(header), statistics.median_low(len(row) for row in first[top:] if row))
    data += b"" if data.endswith((b"\n", b"\r")) else b"\n"
    text, quoted = np.frombuffer(data, np.uint8), b'"' in data
    # In blocks that stay in the cache, this is four times as fast as `bytes.count`.
    blocks = np.array_split(text, 1 + len(text) // 2**18)
    lines = int(sum(np.count_nonzero(block == text[-1]) for block in blocks))
    require_shape(name, lines, width, bytes_per_cell=4)
    body, others = _read_cells(data, separator, width, quoted)
    if quoted and lines != len(body):
        _check_quotes(name, data, separator)
    body, numbers = body.slice(top + 1), np.arange(top + 2, len(body) + 1)
    surplus = {number: cell for number, row in others.items() for cell in row[width:] if cell}
    for cells in body.columns[len(header) :]:
        surplus |= {numbers[i]: cells[i].as_py() for i in np.flatnonzero(~is_blank(cells))}
    ragged = {number for number, row in others.items() if len(row) < len(header)} | set(surplus)
    grid = trim(Cells(header, body.select(range(len(header))), numbers), first[:top], ragged)
    # Notes may hold any number of separators. In a row of data, cells may have moved.
    for number in np.intersect1d(list(surplus), grid.row_numbers)[:1] if surplus else ():
        raise InputError(
            f"{name}, row {number}: {quote(surplus[number])} stands beyond the header's "
            f"{len(header)} columns. Name every column, and put quotation marks around any "
            f"value that contains {separator!r}."
        )
    if (empty := grid.empty_rows).size:
        # Arrow reads a blank line as it reads ",,". It is a row only within a single column.
        if lines == len(body) + top + 1:
            starts = np.flatnonzero(text == text[-1])[empty - 2] + 1
            written = np.array([data[start] not in b"\r\n" for start in starts])
        else:  # lines and rows differ, for a line break in a cell or mixed line ends
            written = np.array([*map(bool, _records(data.decode(), separator))])[empty - 1]
        written &= ~np.isin(empty, [number for number, row in others.items() if len(row) == 1])
        within = (width == 1) & (empty < grid.row_numbers.max(initial=0))
        grid = grid._replace(empty_rows=empty[written | within])
    return grid


def _read_cells(
    data: bytes, separator: str, width: int, quoted: bool, threads: bool = True
) -> tuple[pa.Table, dict[int, list[str]]]:
    """All rows, cut or padded to `width` cells, and by number those that had another width."""
    others = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        others[row.number] = next(_records(row.text, separator))
        return "skip"

    names, block = [str(i) for i in range(width)], max(2**20, 4096 * width)
    body = arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(column_names=names, use_threads=threads, block_size=block),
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
    if not others:
        return body, others
    if threads:  # Arrow's threads do not know a row's number
        return _read_cells(data, separator, width, quoted, threads=False)
    padded = [dict(zip(names, (c or None for c in row), strict=False)) for row in others.values()]
    is_other = np.isin(np.arange(1, len(body) + len(others) + 1), list(others))
    merged = pa.concat_tables([body, pa.Table.from_pylist(padded, body.schema)])
    return merged.take(np.argsort(np.argsort(is_other, kind="stable"))), others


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
