"""CSV files that are safe to open in a spreadsheet, and that `read_table` reads back unchanged."""

import codecs
import csv
import io
import os

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from covjax.data.cells import FORMULA, from_series, is_text, matching, spell, spell_all
from covjax.threads import in_threads
from covjax.writing import whole

# Threads format this many rows each. A judgement: a piece is then a few megabytes.
_PIECE_ROWS = 2**17
_NUMBER = r"[-+](?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def write_csv(frame: pd.DataFrame, path: str | os.PathLike) -> None:
    """Write the frame, without its index, as UTF-8. The file appears whole or not at all.

    Text that a spreadsheet would run as a formula, such as =1+1, gets a leading apostrophe.

    Args:
        frame: the table.
        path: the file, which is replaced if it exists.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     write_csv(pd.DataFrame({"note": ["=1+1"]}), file := pathlib.Path(folder, "a.csv"))
        ...     file.read_text().split()
        ['note', "'=1+1"]
    """
    header = _inert(pa.array([spell(label) for label in frame.columns], pa.string())).to_pylist()
    columns, texts = zip(*in_threads(_cells, (series for _, series in frame.items())), strict=True)
    if len(columns) == 1 and columns[0].null_count:
        # Written as "", because readers skip an empty line.
        columns = (columns[0].cast(pa.string()).fill_null(""),)
        texts = (columns[0].combine_chunks(),)
    # Excel takes a file without a byte-order mark to be in the local code page.
    is_ascii = "".join(header).isascii() and all(_all(pc.string_is_ascii(one)) for one in texts)
    bare = all(_all(pc.match_substring_regex(one, r'^[^,;\t"\r\n]+$')) for one in texts)
    line = io.StringIO()
    csv.writer(line).writerow(header)
    table = pa.table(columns, names=header)
    options = arrow_csv.WriteOptions(
        include_header=False, batch_size=2**15, quoting_style="none" if bare else "needed"
    )

    def written(first: int) -> pa.Buffer:
        arrow_csv.write_csv(
            table.slice(first, _PIECE_ROWS), piece := pa.BufferOutputStream(), options
        )
        return piece.getvalue()

    with whole(path) as draft, draft.open("wb") as file:
        file.write(b"" if is_ascii else codecs.BOM_UTF8)
        file.write(line.getvalue().removesuffix("\r\n").encode() + b"\n")
        file.writelines(in_threads(written, range(0, len(table), _PIECE_ROWS)))


def _all(flags: pa.Array) -> bool:
    return pc.all(flags, min_count=0).as_py()


def _inert(texts: pa.Array) -> pa.Array:
    if not (risky := matching(texts, f"(?s){FORMULA}.*")).any():
        return texts
    risky &= ~matching(texts, _NUMBER)
    return pc.if_else(risky, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def _cells(series: pd.Series) -> tuple[pa.Array | pa.ChunkedArray, pa.Array]:
    """The cells to write, and the distinct texts among them. Only numbers stay as they are."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        (values, texts), codes = (
            _cells(series.cat.categories.to_series()),
            series.cat.codes.to_numpy(),
        )
        return values.take(pa.array(codes, mask=codes < 0)), texts
    cells = from_series(series)
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells, pa.array([], pa.string())
    # Each distinct value is spelt and guarded once, unless there are about as many as rows.
    if is_text(cells) and len(cells[:_PIECE_ROWS].unique()) == _PIECE_ROWS:
        return (texts := _guarded(cells.combine_chunks())), texts
    encoded = cells.combine_chunks().dictionary_encode()
    return (texts := _guarded(encoded.dictionary)).take(encoded.indices), texts


def _guarded(values: pa.Array) -> pa.Array:
    texts = spell_all(values)
    return pc.if_else(pc.equal(texts, ""), None, _inert(texts))
