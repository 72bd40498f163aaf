"""What the analyses make of a column: a target's values, and ids whose rows belong together."""

import re

import numpy as np

from covjax.data import Table
from covjax.data.cells import words

_NUMBERED = r"( ?(id|name|code|number|num|no|nr))?"
_INDIVIDUAL = re.compile(
    rf"(patient|subject|participant|person|respondent|animal|household){_NUMBERED}|[psu]?id|mrn"
)
_PLACE = (
    "(hospital|clinic|site|cent(er|re)|ward|practice|facility|school|class|cluster|village"
    "|district|county|fips|ags|unit)"
)
_ID = re.compile(r".* (id|uuid)|id .*|(user|case|sample)id")


def target_values(table: Table, name: str) -> np.ndarray:
    """Numbers, or yes and no as 1 and 0."""
    kind = table.kind(name)
    answers = kind == "flag" or (kind == "text" and len(table.levels(name)[1]) <= 2)
    return table.flags(name) if answers else table.numbers(name)


def names_individuals(column: str) -> bool:
    """Whether the column's name says that it tells people apart.

    >>> [names_individuals(name) for name in ("PatientID", "subject", "patient_age", "lipid")]
    [True, True, False, False]
    """
    return bool(_INDIVIDUAL.fullmatch(words(column)))


def names_ids(column: str) -> bool:
    return names_individuals(column) or bool(_ID.fullmatch(words(column)))


def holds_places(table: Table, column: str) -> bool:
    """Whether it labels hospitals, districts or the like. Numbers may instead measure one."""
    name = words(column)
    if table.kind(column) != "number":
        return bool(re.fullmatch(f"(.* )?{_PLACE}{_NUMBERED}", name))
    coded = re.fullmatch(f"{_PLACE}{_NUMBERED}|.* {_PLACE} ?(id|code)", name)
    return bool(coded) and not (table.is_numeric(column) and np.any(table.numbers(column) % 1 > 0))
