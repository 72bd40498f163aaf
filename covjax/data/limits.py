"""The largest input, checked before the memory is spent."""

from covjax.errors import InputError
from covjax.memory import require_memory

# These are judgements: far beyond the tables that covjax is meant for, yet low enough to refuse a
# wrong file before it fills the memory.
MAX_BYTES = 2 * 2**30
MAX_CELLS = 500_000_000
MAX_COLUMNS = 20_000

ADVICE = "Keep only the rows and columns that you need, or split the file."


def require_size(name: str, size: int) -> None:
    """Refuse a file that has, or unpacks to, too many bytes."""
    if size > MAX_BYTES:
        raise InputError(
            f"{name} holds more than {MAX_BYTES / 2**30:g} GiB, the most that covjax reads. "
            + ADVICE
        )
    # Its bytes, their decoded text and the parsed cells are all held for a moment.
    require_memory(name, 4 * size, ADVICE)


def require_shape(name: str, rows: int, columns: int, bytes_per_cell: int) -> None:
    """Refuse a table with too many cells."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{name} has {rows:,} rows and {columns:,} columns, and covjax reads at most "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. {ADVICE}"
        )
    require_memory(name, rows * columns * bytes_per_cell, ADVICE)
