"""What several studies do with their tables."""

import difflib
from collections.abc import Mapping
from typing import Any

import pandas as pd

from covjax.data.cells import fold, quote
from covjax.errors import InputError


def find_place(name: str, known: Mapping[str, str], kind: str) -> str:
    """The place that the user means by `name`. `known` has the places by their folded spellings."""
    if fold(name) in known:
        return known[fold(name)]
    near = difflib.get_close_matches(fold(name), sorted(known), cutoff=0)
    listed = ", ".join(dict.fromkeys(quote(known[spelling]) for spelling in near))
    raise InputError(f"The data have no {kind} {quote(name)}. The nearest are {listed}.")


def stack(tables: Mapping[Any, pd.DataFrame], *names: str) -> pd.DataFrame:
    """The tables one below another, with their keys as first columns of these `names`."""
    return pd.concat(tables, names=list(names)).reset_index(list(names)).reset_index(drop=True)
