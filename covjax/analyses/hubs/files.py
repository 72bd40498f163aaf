"""A hub's files as Arrow reads them. The hubverse fixes their formats, so nothing is detected."""

import csv
import re
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import csv as arrow_csv

from covjax.analyses.hubs.tasks import ISO_DATE

UNREADABLE = (pa.ArrowException, OSError, UnicodeError, csv.Error)

# One block for the whole file: threads work on several files, not within one.
_WHOLE = arrow_csv.ReadOptions(use_threads=False, block_size=2**28)


def read_arrow(path: Path, top: Path, numbers: tuple[str, ...] = ()) -> pa.Table:
    """A file, with a column for each folder such as `target=flu` between `top` and it.

    In a CSV file every column is text, but for `numbers`.
    """
    if path.suffix == ".csv":
        table = _parse_csv(path.read_bytes(), numbers)
    elif path.suffix == ".arrow":
        from pyarrow import feather

        table = feather.read_table(path, use_threads=False)
    else:
        from pyarrow import parquet

        with parquet.ParquetFile(path) as file:
            table = file.read(use_threads=False)
    for part in path.parts[len(top.parts) : -1]:
        name, equals, value = map(unquote, part.partition("="))
        if equals and name not in table.column_names:
            table = table.append_column(name, pa.repeat(value, len(table)))
    return table


def _parse_csv(data: bytes, numbers: tuple[str, ...]) -> pa.Table:
    header = next(csv.reader(data[:4096].decode("utf-8-sig", "ignore").splitlines()[:1]), [])
    types = {name: pa.float64() if name in numbers else pa.string() for name in header}
    options = arrow_csv.ConvertOptions(column_types=types, check_utf8=not data.isascii())
    return arrow_csv.read_csv(pa.BufferReader(data), _WHOLE, convert_options=options)


def round_in_name(file_name: str) -> str | None:
    """The round's id in a name of the form ROUND-TEAM-MODEL.csv.

    >>> [round_in_name(n) for n in ("2024-01-06-a-b.csv", "r_1-a-b.gz.parquet", "part-0.parquet")]
    ['2024-01-06', 'r_1', None]
    """
    found = re.match(rf"({ISO_DATE})-|(\w+)-\w+-\w+\.", file_name)
    return found and (found[1] or found[2])
