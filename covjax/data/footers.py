"""Last rows that are labelled as a total or a mean, and hold one."""

import numpy as np
import pandas as pd

from covjax.data.cells import spell
from covjax.data.sheet import Sheet
from covjax.data.vocabulary import suggests

# A footer has at most this many rows: a total, and each statistic that is looked for below.
_MOST_ROWS = 8
# A footer may be off by this share, since a spreadsheet shows a mean to a few digits. A judgement.
_ROUNDING = 0.01


def count_footer_rows(sheet: Sheet) -> int:
    """How many of the last rows sum up the others. Analyses find the sums that have no label."""
    rows, labels = len(sheet.row_numbers), list[str]()
    for row in range(rows - 1, 0, -1)[: _MOST_ROWS * (not sheet.given.keep_sums)]:
        cells = (spell(column.cells()[row].as_py()) for column in sheet.columns[:3])
        said = [cell for cell in cells if suggests(cell, "sum") or suggests(cell, "statistic")]
        if not said:
            break
        labels.insert(0, said[0])
    if not labels:
        return 0
    values = pd.DataFrame(np.column_stack([column.numbers().values for column in sheet.columns]))
    for count in range(len(labels), 0, -1):
        above = values[:-count].agg(["sum", "mean", "median", "min", "max", "std", "count"])
        footer = zip(labels[-count:], values[-count:].to_numpy(), strict=True)
        summed = any(suggests(label, "sum") for label in labels[-count:])
        # A row labelled Max is a statistic if a total or a mean stands with it. On its own, it
        # is more often a person.
        led = summed or _holds(values.to_numpy()[-count], above.loc[["mean"]], share=0.5)
        if led and all(_sums_up(label, row, above) for label, row in footer):
            return count
    return 0


def _sums_up(label: str, row: np.ndarray, above: pd.DataFrame) -> bool:
    # One matching column is enough for a total, since its rates are no sums.
    if suggests(label, "sum"):
        return np.isnan(row).all() or _holds(row, above.loc[["sum"]], share=0)
    return _holds(row, above, share=0.5)


def _holds(row: np.ndarray, statistics: pd.DataFrame, share: float) -> bool:
    """Whether more than this share of the row's numbers are among their column's statistics."""
    fits = np.isclose(row, statistics, rtol=_ROUNDING).any(axis=0)
    return bool(fits.sum() > share * np.sum(~np.isnan(row)))
