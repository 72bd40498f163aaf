"""The eleven questions, and people's answers to them as a table holds them."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from covjax.data import Table, TableLike, as_table
from covjax.data.cells import fold, quote
from covjax.errors import InputError
from covjax.threads import in_threads

QUESTIONS = {
    "travel": "Have you been abroad lately?",
    "contact": "Have you had contact with a confirmed case?",
    "fever": "Do you have a fever?",
    "breathing_difficulty": "Do you have difficulty breathing?",
    "sore_throat": "Do you have a sore throat?",
    "fatigue": "Are you unusually tired?",
    "cough": "Do you have a cough?",
    "diarrhoea": "Do you have diarrhoea?",
    "smell_or_taste_loss": "Have you lost your sense of smell or taste?",
    "age": "How old are you, in years?",
    "other_disease": "Do you have another disease?",
}
OLD_AGE = 60
MAX_AGE = 125

_AGE_FLAGS = ("age_60_or_over", "age_60_and_above")
_OTHER_NAMES = {
    "breathing_difficulty": ("difficulty_breathing", "shortness_of_breath"),
    "diarrhoea": ("diarrhea",),
    "smell_or_taste_loss": ("loss_of_smell_or_taste", "loss_of_smell"),
    "age": ("age_years", *_AGE_FLAGS),
    "other_disease": ("other_diseases",),
}


@dataclass(frozen=True)
class Answers:
    """What some people said.

    Attributes:
        values: by question, 1 for yes, 0 for no, or whole years; NaN if unknown. Questions that
            nobody was asked are absent.
        columns: by question, the table's column that held it.
    """

    values: dict[str, np.ndarray]
    columns: dict[str, str]

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))

    @property
    def age_is_a_flag(self) -> bool:
        """Whether ages are known only as 0 for under 60, and 60 for the rest."""
        return _plain(self.columns.get("age", "")) in _AGE_FLAGS

    def take(self, rows: np.ndarray) -> "Answers":
        return replace(self, values={name: values[rows] for name, values in self.values.items()})

    def levels(self, name: str, age_edges: Sequence[int]) -> np.ndarray:
        """Each person's level: 0 or 1, or the band of age. Unknown is the level after the last."""
        edges = tuple(age_edges) if name == "age" else (1,)
        unknown = len(edges) + 1
        if name not in self.values:
            return np.full(len(self), unknown, np.uint8)
        if name == "age" and self.age_is_a_flag and set(edges) - {OLD_AGE}:
            raise InputError(
                f"This model needs age in years, and {quote(self.columns[name])} says only who is "
                f"{OLD_AGE} or over. Add a column named age, or remove that one."
            )
        values = self.values[name]
        levels = np.isnan(values) * np.uint8(unknown)
        for edge in edges:
            levels += values >= edge
        return levels


def as_people(source: TableLike) -> Table:
    """`as_table`, but a file's row of nothing but empty answers is a person too."""
    table = as_table(source)
    # Beside any other column, such as an id, an empty row is a gap and not a person.
    only_answers = set(map(_plain, table.columns)) <= set(QUESTIONS).union(*_OTHER_NAMES.values())
    return table.with_empty_rows() if only_answers else table


def read_answers(table: Table) -> Answers:
    """The answers in whichever of the eleven columns the table has."""
    columns = answer_columns(table)
    _refuse_misspellings(table, columns)
    if not columns:
        raise InputError(
            f"{table.name} has none of the answers. Name its columns as any of "
            f"{', '.join(QUESTIONS)}."
        )

    def read(name: str) -> np.ndarray:
        return (_ages if name == "age" else Table.flags)(table, columns[name]).astype(np.float32)

    return Answers(dict(zip(columns, in_threads(read, columns), strict=True)), columns)


def answer_columns(table: Table) -> dict[str, str]:
    """By question, the table's column for it, if it has one."""
    found = {name: find_column(table, name, *_OTHER_NAMES.get(name, ())) for name in QUESTIONS}
    return {name: column for name, column in found.items() if column}


def find_column(table: Table, *names: str) -> str | None:
    """The column of the first name that has one. "Sore throat" is the column of sore_throat."""
    for name in names:
        found = list(dict.fromkeys(column for column in table.columns if _plain(column) == name))
        if len(found) > 1:
            raise InputError(
                f"{table.name} has both {quote(found[0])} and {quote(found[1])}. Remove one."
            )
        if found:
            return found[0]
    return None


def _plain(column: str) -> str:
    return re.sub(r"[\W_]+", "_", fold(column)).strip("_")


def _refuse_misspellings(table: Table, columns: Mapping[str, str]) -> None:
    """Passing over "fevr" would make every fever unknown. Too many words are close to "age"."""
    absent = [name for name in QUESTIONS if name not in columns and name != "age"]
    for column in table.columns:
        for name in difflib.get_close_matches(_plain(column), absent, n=1, cutoff=0.85):
            raise InputError(
                f"{table.name} has a column {quote(column)}, but none named {name}. Rename it: to "
                f"{name} if that is what it holds, or else to something less alike."
            )


def _ages(table: Table, column: str) -> np.ndarray:
    if _plain(column) in _AGE_FLAGS:
        return table.flags(column) * OLD_AGE
    years = np.floor(table.numbers(column))
    for row in np.flatnonzero((years < 0) | (years > MAX_AGE))[:1]:
        raise table.error(column, row, f"is not an age. Write 0 to {MAX_AGE} years, or nothing")
    return years
