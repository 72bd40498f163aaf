"""The one way in: a file of any supported format, or a DataFrame, becomes a `Table`."""

import functools
import hashlib
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from covjax.data.cells import from_series, spell
from covjax.data.conventions import Conventions
from covjax.data.delimited import read_delimited
from covjax.data.limits import ADVICE, require_shape, require_size
from covjax.data.sheet import Sheet
from covjax.data.table import Table
from covjax.data.unpacking import ZIP, drain, unpack
from covjax.errors import InputError

TableLike: TypeAlias = pd.DataFrame | str | os.PathLike | Table

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def read_table(path: TableLike, **conventions: Any) -> Table:
    """Read a CSV, TSV, Excel or Parquet file, plain or compressed.

    Every analysis reads its table in this way. Call it yourself to see how a file is read, or to
    settle something that is ambiguous in it. An error then names the keyword to give.

    Args:
        path: the file. A DataFrame works too.
        **conventions: the fields of `covjax.data.Conventions`, such as `decimal=","`,
            `missing=[-99]` or `ignore=["id"]`.

    Returns:
        A `Table`, which every analysis takes. Its `describe()` shows how each column was read.

    Example:
        >>> table = read_table(pd.DataFrame({"age": [34, -99, 71]}), missing=[-99])
        >>> table.numbers("age").tolist()
        [34.0, nan, 71.0]
    """
    if not isinstance(path, str | os.PathLike):
        return as_table(path, **conventions)
    file, given = Path(path).expanduser(), Conventions(**conventions)
    try:
        require_size(file.name, file.stat().st_size)
        with file.open("rb") as stream:
            data = stream.read() if file.is_file() else drain(file.name, stream)
        sheet = _read_sheet(file.name, unpack(file.name, data), given)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    except MemoryError:
        raise InputError(f"{file.name} does not fit in memory. {ADVICE}") from None
    sheet.path = os.path.join(os.curdir, file)
    sheet.digest = lambda: hashlib.sha256(data).hexdigest()
    return Table.of(sheet)


def as_table(source: TableLike, name: str = "the table", **conventions: Any) -> Table:
    """A table from a path or a DataFrame, with `read_table`'s keywords.

    Args:
        source: a DataFrame, a file's path or a `Table`. A named index counts as columns.
        name: what errors call a DataFrame. They count its rows from 0, as `iloc` does.
        **conventions: the fields of `Conventions`.

    Returns:
        A `Table`. Later changes to the DataFrame do not reach it.

    >>> table = as_table(pd.DataFrame({"District ": ["01001", "NA"], "cases": ["1,5", None]}))
    >>> table.keys("district").tolist(), table.numbers("Cases").tolist()
    (['01001', 'NA'], [1.5, nan])
    """
    if isinstance(source, Table):
        return source.written_with(**conventions) if conventions else source
    if isinstance(source, str | os.PathLike):
        return read_table(source, **conventions)
    if not isinstance(source, pd.DataFrame):
        raise InputError(f"Expected a DataFrame or a file's path, not a {type(source).__name__}.")
    sheet = _from_frame(name, source, Conventions(**conventions), first_row=0)
    sheet.index = source.index
    return Table.of(sheet)


def _read_sheet(name: str, data: bytes, given: Conventions) -> Sheet:
    if data.startswith(b"PAR1") and not data[4:5].isalnum():
        return _from_frame(name, _read_parquet(name, data), given, first_row=1)
    if data.startswith((ZIP, _OLD_EXCEL)):
        from covjax.data.workbooks import read_workbook  # its libraries are slow to import

        grid, separator = read_workbook(name, data, given.sheet), None
    else:
        grid, separator = read_delimited(name, data, given.encoding)
    sheet = Sheet(name, grid.header, grid.body.column, grid.row_numbers, given, separator)
    sheet.notes, sheet.empty_rows = grid.notes, grid.empty_rows
    return sheet


def _read_parquet(name: str, data: bytes) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        about = file.metadata
        groups = map(about.row_group, range(about.num_row_groups))
        require_size(name, sum(group.total_byte_size for group in groups))
        require_shape(name, about.num_rows, about.num_columns, bytes_per_cell=16)
        return file.read().to_pandas(date_as_object=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise InputError(f"Cannot read {name} as Parquet ({error}). Save it again.") from None


def _from_frame(name: str, frame: pd.DataFrame, given: Conventions, first_row: int) -> Sheet:
    """A snapshot of the frame, with the levels of its index that carry data as columns."""
    if frame.index.name is None and isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        frame = frame.rename_axis("date")
    named = [one for one in frame.index.names if one is not None and one not in frame.columns]
    frame = frame.reset_index(named) if named else frame.copy(deep=False)
    header = [" ".join(map(spell, n)) if isinstance(n, tuple) else spell(n) for n in frame.columns]
    coded = [name for name, kind in zip(header, frame.dtypes, strict=True) if _holds_codes(kind)]
    given = replace(given, categories=(*given.categories, *coded))
    cells: Callable[[int], pa.ChunkedArray] = functools.cache(
        lambda i: from_series(frame.iloc[:, i])
    )

    def digest() -> str:
        sha = hashlib.sha256(repr(header).encode())
        for i in range(len(header)):
            sha.update(pd.util.hash_pandas_object(cells(i).to_pandas(), index=False).to_numpy())
        return sha.hexdigest()

    return Sheet(name, header, cells, first_row + np.arange(len(frame)), given, digest=digest)


def _holds_codes(dtype: Any) -> bool:
    """Whether the type says that a column's numbers are labels without an order."""
    is_unordered = isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered
    return is_unordered and dtype.categories.dtype.kind in "iuf"
