"""What the analyses make of a column: a target's values, and ids whose rows belong together."""

import re

import numpy as np

from covjax.data import Table

_NUMBERED = r"( ?(id|name|code|number|num|no|nr))?"
_INDIVIDUAL = re.compile(
    rf"(patient|subject|participant|person|respondent|animal|household){_NUMBERED}|[psu]?id|mrn"
)
_PLACE = re.compile(
    r"(.* )?(hospital|clinic|site|cent(er|re)|ward|practice|facility|school|class|cluster|village"
    rf"|district|county|fips|ags|unit){_NUMBERED}"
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
    return bool(_INDIVIDUAL.fullmatch(_words(column)))


def names_ids(column: str) -> bool:
    return names_individuals(column) or bool(_ID.fullmatch(_words(column)))


def names_places(column: str) -> bool:
    return bool(_PLACE.fullmatch(_words(column)))


def _words(column: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column))).lower()
