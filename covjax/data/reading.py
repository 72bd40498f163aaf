"""The one way in: a file of any supported format, or a DataFrame, becomes a `Table`."""

import functools
import hashlib
import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from covjax.data.cells import spell
from covjax.data.columns import from_series, plain
from covjax.data.dates import DateOrder
from covjax.data.layout import Grid, HeaderTest
from covjax.data.limits import ADVICE, require_shape, require_size
from covjax.data.numerals import Decimal
from covjax.data.sheet import Sheet
from covjax.data.table import Table
from covjax.data.unpacking import ZIP, read_bytes, unpack
from covjax.errors import InputError

TableLike: TypeAlias = pd.DataFrame | str | os.PathLike | Table

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def read_table(
    path: str | os.PathLike,
    *,
    date_order: DateOrder | None = None,
    decimal: Decimal | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    keep_empty_rows: HeaderTest | None = None,
) -> Table:
    """Read a CSV, TSV, Excel or Parquet file, plain or compressed.

    The options are needed only where a file is ambiguous, and an error then names the one to give.

    Args:
        date_order: whether 03/04/2020 has the day ("dmy") or the month ("mdy") first.
        decimal: the decimal mark, "." or ",".
        encoding: for text that is not UTF-8, UTF-16 or Windows-1252.
        sheet: the worksheet, in a workbook with several tables.
        keep_empty_rows: tells from the header whether a row of empty cells is data, as it is
            where every value may be missing. A blank line never is.
    """
    if date_order not in (None, "dmy", "mdy"):
        raise InputError(f"--date-order must be dmy or mdy, not {date_order!r}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ',', not {decimal!r}.")
    file = Path(path).expanduser()
    try:
        data = read_bytes(file)
        grid, separator = _read_grid(
            file.name, unpack(file.name, data), encoding, sheet, keep_empty_rows
        )
    except MemoryError:
        raise InputError(f"{file.name} does not fit in memory. {ADVICE}") from None
    return _table(
        Sheet(
            name=file.name,
            header=grid.header,
            cells=functools.cache(lambda i: plain(grid.body[i])),
            row_numbers=grid.row_numbers,
            digest=lambda: hashlib.sha256(data).hexdigest(),
            notes=grid.notes,
            path=os.path.join(os.curdir, file),
            separator=separator,
            date_order=date_order,
            decimal=decimal,
        )
    )


def as_table(source: TableLike, name: str = "the table") -> Table:
    """A table from a path or a DataFrame. A named index counts as columns.

    Errors call a DataFrame `name`, and count its rows from 0, as `iloc` does.

    >>> table = as_table(pd.DataFrame({"District ": ["01001", "NA"], "cases": ["1,5", None]}))
    >>> table.keys("district").tolist(), table.numbers("Cases").tolist()
    (['01001', 'NA'], [1.5, nan])
    """
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        return read_table(source)
    if not isinstance(source, pd.DataFrame):
        raise InputError(f"Expected a DataFrame or a file's path, not a {type(source).__name__}.")
    frame = _with_index(source)
    header = [_label(label) for label in frame.columns]
    cells = functools.cache(lambda i: from_series(frame.iloc[:, i]))

    def digest() -> str:
        sha = hashlib.sha256(repr(header).encode())
        for i in range(len(header)):
            sha.update(pd.util.hash_pandas_object(cells(i).to_pandas(), index=False).to_numpy())
        return sha.hexdigest()

    return _table(Sheet(name, header, cells, np.arange(len(frame)), digest))


def _table(sheet: Sheet) -> Table:
    if not len(sheet.row_numbers) or not sheet.header:
        raise InputError(f"There are no rows of data in {sheet.name}, only a header at most.")
    return Table(sheet, np.arange(len(sheet.row_numbers)), _whole=True)


def _read_grid(
    name: str, data: bytes, encoding: str | None, sheet: str | None, keep_empty: HeaderTest | None
) -> tuple[Grid, str | None]:
    # Each format's libraries are imported only for a file of that format.
    if data.startswith(b"PAR1") and not data[4:5].isalnum():
        return _read_parquet(name, data), None
    if data.startswith((ZIP, _OLD_EXCEL)):
        from covjax.data.workbooks import read_workbook

        return read_workbook(name, data, sheet, keep_empty), None
    from covjax.data.delimited import read_delimited

    return read_delimited(name, data, encoding, keep_empty)


def _read_parquet(name: str, data: bytes) -> Grid:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        about = file.metadata
        require_size(
            name, sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        )
        require_shape(name, about.num_rows, about.num_columns, bytes_per_cell=16)
        body = file.read()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise InputError(f"Cannot read {name} as Parquet ({error}). Save it again.") from None
    return Grid(body.column_names, body, np.arange(1, len(body) + 1))


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """A snapshot of the frame, with the levels of its index that carry data as columns."""
    if frame.index.name is None and isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        frame = frame.rename_axis("date")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame.copy(deep=False)


def _label(label: object) -> str:
    return " ".join(map(spell, label)) if isinstance(label, tuple) else spell(label)
