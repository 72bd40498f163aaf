"""A hub's files as runs of neighbouring rows that share a task.

Nine tenths of a submission's bytes repeat the row above, once for each quantile level. Finding the
runs first leaves only one row of each to be parsed in full.
"""

import csv
import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covjax.analyses.hubs.files import parse_csv
from covjax.analyses.score.gathering import Runs

ID, VALUE = "output_type_id", "value"

_COMMA, _NEWLINE = b",\n"
# Timed from 0.4 to 4 MB: smaller pieces wait for the interpreter, and larger ones for memory.
_PIECE_BYTES = 2**20


def table_runs(tables: list[pa.Table], columns: list[str]) -> tuple[Runs, np.ndarray]:
    """The runs of rows that agree in `columns`, and the position of each run's table."""
    table = pa.concat_tables(one.select([*columns, ID, VALUE]) for one in tables)
    firsts = np.cumsum([0, *map(len, tables[:-1])])
    changes = (pc.not_equal(table[name][1:], table[name][:-1]) for name in columns)
    new = np.append(True, functools.reduce(pc.or_, changes).fill_null(True).to_numpy())
    new[firsts] = True
    starts = np.flatnonzero(new)
    ids = table[ID].cast(pa.string()).fill_null("").dictionary_encode().combine_chunks()
    runs = Runs(
        table.select(columns).take(starts),
        np.diff(starts, append=len(table)),
        ids.indices.to_numpy(),
        ids.dictionary.to_pylist(),
        table[VALUE].cast(pa.float64()).to_numpy(),
    )
    return runs, np.searchsorted(firsts, starts, "right") - 1


def csv_runs(paths: list[Path]) -> tuple[Runs, np.ndarray]:
    """The same for CSV files with one header. ValueError if a cell has a comma or line break."""
    with paths[0].open("rb") as file:
        header = file.readline()
    names = next(csv.reader([header.decode("utf-8-sig")]), [])
    heads, files, lengths, ids, values, id_codes = [], [], [], [], [], dict[str, int]()
    for first, text, file_starts in _pieces(paths, header):
        piece, own_files = _scan(text, names, file_starts)
        codes = [id_codes.setdefault(name, len(id_codes)) for name in piece.id_texts]
        heads.append(piece.heads)
        files.append(first + own_files)
        lengths.append(piece.lengths)
        ids.append(np.array(codes).take(piece.ids))
        values.append(piece.values)
    table = parse_csv(b"".join([header, *heads]))
    if len(table) != sum(map(len, lengths)):
        raise ValueError("A quotation mark is not closed.")
    join = np.concatenate
    return Runs(table, join(lengths), join(ids), list(id_codes), join(values)), join(files)


def _pieces(paths: list[Path], header: bytes) -> Iterator[tuple[int, np.ndarray, list[int]]]:
    """A few files at a time: the first one's position, their lines, and where each file begins.

    The headers are left out, and every piece overwrites the one before.
    """
    sizes = [path.stat().st_size for path in paths]
    text, end, starts = np.empty(_PIECE_BYTES + max(sizes) + 1, np.uint8), 0, []
    for number, path in enumerate(paths, 1):
        with path.open("rb", buffering=0) as file:
            if file.read(len(header)) != header or sizes[number - 1] == len(header):
                raise ValueError("The headers differ, or a file has no rows.")
            starts.append(end)
            end += file.readinto(text[end:-1].data)
        text[end] = _NEWLINE
        end += int(text[end - 1] != _NEWLINE)
        if end >= _PIECE_BYTES or number == len(paths):
            yield number - len(starts), text[:end], starts
            end, starts = 0, []


def _scan(text: np.ndarray, names: list[str], file_starts: list[int]) -> tuple[Runs, np.ndarray]:
    """The runs in these lines, whose `heads` are still text, and the file of each."""
    id_column, value_column = names.index(ID), names.index(VALUE)
    breaks = text == _NEWLINE
    lines = np.count_nonzero(breaks)
    marks = np.logical_or(breaks, text == _COMMA, out=breaks)
    ends = np.flatnonzero(marks).reshape(lines, len(names))
    if len(text) >= 2**31 or np.any(text.take(ends[:, -1]) != _NEWLINE):
        raise ValueError("Not every line has a cell for each column.")
    line_starts = np.append(0, ends[:, -1] + 1).astype(np.int32)

    def bounds(first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        """Where the cells `first` to `last` begin and end, in each line."""
        return ends[:, first - 1] + 1 if first else line_starts[:-1], ends[:, last]

    # A run begins where a stretch of task columns differs from the line above, byte for byte.
    new, firsts = np.zeros(lines, bool), np.searchsorted(line_starts, file_starts)
    groups = itertools.groupby(range(len(names)), lambda i: i in (id_column, value_column))
    for span in (list(columns) for is_output, columns in groups if not is_output):
        cells = _slices(text, *bounds(span[0], span[-1]))
        differs = np.frombuffer(pc.not_equal(cells[2:], cells[:-2]).buffers()[1], np.uint8)
        new[1:] |= np.unpackbits(differs, count=2 * lines - 2, bitorder="little")[::2].view(bool)
    new[firsts] = True
    starts = np.flatnonzero(new)
    buffers = [None, pa.py_buffer(line_starts), pa.py_buffer(text)]
    heads = pa.Array.from_buffers(pa.binary(), lines, buffers).take(starts).buffers()[2]
    ids, values = (_slices(text, *_bare(text, *bounds(i, i))) for i in (id_column, value_column))
    ids = ids.dictionary_encode()
    runs = Runs(
        heads,
        np.diff(np.append(starts, lines)),
        _even_entries(ids.indices, np.int32),
        ids.dictionary.to_pylist(),
        _even_entries(values.cast(pa.float64()), np.float64).copy(),
    )
    return runs, np.searchsorted(firsts, starts, "right") - 1


def _bare(text: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of cells without a carriage return or quotation marks, if the first has them."""
    if text[ends[0] - 1] == ord("\r"):
        ends = ends - (text[ends - 1] == ord("\r"))
    if text[starts[0]] == ord('"'):
        quoted = (text[starts] == ord('"')) & (text[ends - 1] == ord('"')) & (ends - starts > 1)
        starts, ends = starts + quoted, ends - quoted
    return starts, ends


def _slices(text: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """These slices of `text` as an array's even entries, without a copy. The odd ones are null."""
    offsets = np.empty(2 * len(starts) + 1, np.int32)
    offsets[:-1:2], offsets[1::2], offsets[-1] = starts, ends, ends[-1]
    valid = b"\x55" * (len(starts) // 4 + 1)
    buffers = [pa.py_buffer(one) for one in (valid, offsets, text)]
    return pa.Array.from_buffers(pa.string(), 2 * len(starts), buffers, len(starts))


def _even_entries(array: pa.Array, dtype: type) -> np.ndarray:
    return np.frombuffer(array.buffers()[1], dtype, len(array))[::2]
