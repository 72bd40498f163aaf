"""A hub's files as runs of neighbouring rows that share a task.

A submission repeats its task ids for each quantile level. Finding the runs first leaves only one
row of each to be checked and converted.
"""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covjax.analyses.score.gathering import Runs

ID, VALUE = "output_type_id", "value"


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
