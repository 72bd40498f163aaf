"""Asking about numbers, such as -99, that may stand for a missing value."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from covjax.data.cells import spell
from covjax.data.patterns import codes_for_missing
from covjax.data.table import Table
from covjax.options import option


def refuse_codes(table: Table, names: Sequence[str], values: np.ndarray) -> None:
    """Ask about values such as -99 in these columns, which together hold one quantity."""
    _refuse(table, names, values, codes_for_missing(values))


def refuse_new_codes(table: Table, name: str, values: np.ndarray, span: Sequence[float]) -> None:
    """The same for new rows, which are judged against the `span` of a model's training rows."""
    outside = values[(values < span[0]) | (values > span[1])]
    if len(outside):
        codes = codes_for_missing(np.concatenate([outside, np.linspace(span[0], span[1], 8)]))
        _refuse(table, [name], values[:, None], [code for code in codes if code in outside])


def _refuse(table: Table, names: Sequence[str], values: np.ndarray, codes: list[float]) -> None:
    real = pd.to_numeric(table.conventions.real, errors="coerce")
    if codes := [code for code in codes if code not in real]:
        row, column = np.argwhere(values == codes[0])[0]
        listed = ",".join(map(spell, codes))
        problem = (
            "lies apart from the other values, like a code for a missing one. Pass "
            f"{option('missing', listed)} if it is one, or {option('real', listed)} if it was "
            "measured"
        )
        raise table.error(names[column], row, problem)
