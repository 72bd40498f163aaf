"""A hub's files as runs of neighbouring rows that share a task.

Nine tenths of a submission's bytes repeat the row above, once for each quantile level. Finding the
runs first leaves only one row of each to be parsed in full.
"""

import csv
import functools
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covjax.analyses.hubs.files import parse_csv

ID, VALUE = "output_type_id", "value"

_COMMA, _NEWLINE = b",\n"


class Runs(NamedTuple):
    """The rows of some files, one after another.

    Attributes:
        heads: the first row of each run.
        files: the position of each run's file.
        lengths: the number of rows in each run.
        ids: each row's `output_type_id`, as a position in `id_texts`.
    """

    heads: pa.Table
    files: np.ndarray
    lengths: np.ndarray
    ids: np.ndarray
    id_texts: list[str]
    values: np.ndarray


def table_runs(tables: list[pa.Table], columns: list[str]) -> Runs:
    """The runs of rows that agree in `columns`."""
    table = pa.concat_tables(one.select([*columns, ID, VALUE]) for one in tables)
    firsts = np.cumsum([0, *map(len, tables[:-1])])
    changes = (pc.not_equal(table[name][1:], table[name][:-1]) for name in columns)
    new = np.append(True, functools.reduce(pc.or_, changes).fill_null(True).to_numpy())
    new[firsts] = True
    starts = np.flatnonzero(new)
    ids = table[ID].cast(pa.string()).fill_null("").dictionary_encode().combine_chunks()
    return Runs(
        table.select(columns).take(starts),
        np.searchsorted(firsts, starts, "right") - 1,
        np.diff(starts, append=len(table)),
        ids.indices.to_numpy(),
        ids.dictionary.to_pylist(),
        table[VALUE].cast(pa.float64()).to_numpy(),
    )


def csv_runs(paths: list[Path]) -> Runs:
    """The same for CSV files with one header. ValueError if a cell has a comma or line break."""
    headers, heads, lengths, ids, values = zip(*map(_scan, paths), strict=True)
    if len(set(headers)) > 1:
        raise ValueError("The headers differ.")
    table = parse_csv(b"".join([headers[0], *heads]))
    if len(table) != sum(map(len, lengths)):
        raise ValueError("A quotation mark is not closed.")
    coded = pa.chunked_array(ids).dictionary_encode().chunks
    return Runs(
        table,
        np.repeat(np.arange(len(paths)), list(map(len, lengths))),
        np.concatenate(lengths),
        np.concatenate([_even_entries(chunk.indices, np.int32) for chunk in coded]),
        coded[-1].dictionary.to_pylist(),
        np.concatenate(values),
    )


def _scan(path: Path) -> tuple[bytes, pa.Buffer, np.ndarray, pa.Array, np.ndarray]:
    """A file's header, the first line of each run, the runs' lengths, and all ids and values."""
    data = path.read_bytes()
    data += b"" if data.endswith(b"\n") else b"\n"
    text = np.frombuffer(data, np.uint8)
    header = data[: data.index(b"\n") + 1]
    names = next(csv.reader([header.decode("utf-8-sig")]), [])
    id_column, value_column = names.index(ID), names.index(VALUE)
    breaks = text == _NEWLINE
    lines = np.count_nonzero(breaks)
    marks = np.flatnonzero(np.logical_or(breaks, text == _COMMA, out=breaks))
    ends = marks.reshape(lines, len(names))
    line_ends = ends[:, -1].astype(np.int32)
    if lines < 2 or len(data) >= 2**31 or np.any(text[line_ends] != _NEWLINE):
        raise ValueError("Not every line has a cell for each column.")

    def bounds(first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        """Where the cells `first` to `last` begin and end, in each line below the header."""
        return (ends[1:, first - 1] if first else line_ends[:-1]) + 1, ends[1:, last]

    is_task = [i not in (id_column, value_column) for i in range(len(names))]
    groups = itertools.groupby(range(len(names)), is_task.__getitem__)
    spans = [list(columns) for of_task, columns in groups if of_task]
    tasks = (_slices(data, *bounds(span[0], span[-1])) for span in spans)
    changes = functools.reduce(pc.or_, (pc.not_equal(one[2:], one[:-2]) for one in tasks))
    starts = np.append(0, pc.indices_nonzero(changes).to_numpy().astype(np.intp) // 2 + 1)
    every_line = pa.Array.from_buffers(
        pa.binary(), lines - 1, [None, pa.py_buffer(line_ends + 1), pa.py_buffer(data)]
    )
    heads = every_line.take(starts).buffers()[2]
    ids, values = (_slices(data, *_bare(text, *bounds(i, i))) for i in (id_column, value_column))
    lengths = np.diff(np.append(starts, lines - 1))
    return header, heads, lengths, ids, _even_entries(values.cast(pa.float64()), np.float64)


def _bare(text: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of cells without a carriage return or quotation marks, if the first has them."""
    if text[ends[0] - 1] == ord("\r"):
        ends = ends - (text[ends - 1] == ord("\r"))
    if text[starts[0]] == ord('"'):
        quoted = (text[starts] == ord('"')) & (text[ends - 1] == ord('"')) & (ends - starts > 1)
        starts, ends = starts + quoted, ends - quoted
    return starts, ends


def _slices(data: bytes, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """These slices of `data` as an array's even entries, without a copy. The odd ones are null."""
    offsets = np.empty(2 * len(starts) + 1, np.int32)
    offsets[:-1:2], offsets[1::2], offsets[-1] = starts, ends, ends[-1]
    valid = b"\x55" * (len(starts) // 4 + 1)
    buffers = [pa.py_buffer(one) for one in (valid, offsets, data)]
    return pa.Array.from_buffers(pa.string(), 2 * len(starts), buffers, len(starts))


def _even_entries(array: pa.Array, dtype: type) -> np.ndarray:
    return np.frombuffer(array.buffers()[1], dtype, len(array))[::2]
