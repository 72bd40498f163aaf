"""One reader for every table that covjax is given, and one writer for those it gives back."""

from covjax.data.conventions import Conventions
from covjax.data.encoding import Encoding
from covjax.data.reading import TableLike, as_table, read_table
from covjax.data.table import Table
from covjax.data.writing import write_csv

__all__ = [
    "Conventions",
    "Encoding",
    "Table",
    "TableLike",
    "as_table",
    "read_table",
    "write_csv",
]
