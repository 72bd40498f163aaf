"""Test records, counted by day and answers, and split in time."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.risk import patterns
from covjax.analyses.risk.answers import Answers, find_column, read_answers
from covjax.data import Table, as_table
from covjax.data.cells import fold, quote
from covjax.data.sources import symptoms
from covjax.data.usage import Usage
from covjax.errors import InputError
from covjax.folds import make_folds
from covjax.options import option
from covjax.statistics.classification import Outcomes

RESULTS = {"positive": 1, "positiv": 1, "negative": 0, "negativ": 0}
NO_RESULT = dict.fromkeys(["other", "inconclusive"], np.nan)
_TEST_SHARE = 0.2


class Cohort(NamedTuple):
    """Groups of people who were tested on the same day and gave the same answers."""

    answers: Answers
    outcomes: Outcomes
    days: np.ndarray

    def take(self, groups: np.ndarray) -> "Cohort":
        return Cohort(self.answers.take(groups), self.outcomes.take(groups), self.days[groups])

    def between(self, first: str, last: str) -> "Cohort":
        return self.take((self.days >= np.datetime64(first)) & (self.days <= np.datetime64(last)))

    @property
    def people(self) -> int:
        return int(self.outcomes.people.sum())

    @property
    def period(self) -> list[str] | None:
        """The first and last day, if the days are known."""
        if self.days.dtype == bool:
            return None
        return [str(day).removesuffix(".0") for day in (self.days.min(), self.days.max())]


def read_records(given: Table, seed: int) -> tuple[Cohort, Usage]:
    """The people who have an outcome and a date, and the record of what was read.

    Without a column of dates, a random fifth of the rows stands in for the last days.
    """
    # In the Ministry's own files, travel and contact would otherwise go unread.
    published = symptoms.PUBLISHED_NAMES if symptoms.has_published_layout(given) else {}
    table = as_table(symptoms.tidy(given), given.name) if published else given
    outcome, date = outcome_column(table), date_column(table)
    answers, results = read_answers(table), _results(table, outcome)
    if date:
        days = table.times(date)
    else:
        people, parts = np.arange(len(table)), round(1 / _TEST_SHARE)
        days = make_folds(people, parts, seed=seed, strata=results).numbers == 0
    kept = ~np.isnan(results) & ~np.isnan(days)
    if not kept.any():
        needed = " and ".join(filter(None, [outcome, date]))
        raise InputError(f"No row of {table.name} has {needed}. Fill that in.")
    roles = {outcome: "target"} | ({date: "time"} if date else {})
    roles |= dict.fromkeys(answers.columns.values(), "answer")
    usage = Usage(
        given.take(kept, "they have no result" + " or no date" * bool(date)),
        {given.column(published.get(name, name)): role for name, role in roles.items()},
        dict.fromkeys(given.columns, "it is none of the questions"),
    )
    records = _merge(answers, Outcomes(kept & (results == 1), kept & (results == 0)), days)
    return records.take(records.outcomes.people > 0), usage


def split(records: Cohort) -> tuple[Cohort, Cohort]:
    """The earlier days, and the last days that come nearest to holding a fifth of the people."""
    days, numbers = np.unique(records.days, return_inverse=True)
    if len(days) < 2:
        raise InputError(
            "All tests are from one day, so no later ones can be held out. Add rows, or remove "
            "the column of dates to hold out rows at random."
        )
    later = 1 - np.bincount(numbers, records.outcomes.people).cumsum()[:-1] / records.people
    held_out = numbers > np.abs(later - _TEST_SHARE).argmin()
    parts = records.take(~held_out), records.take(held_out)
    for name, part in zip(("training", "held-out"), parts, strict=True):
        if part.outcomes.prevalence in (0, 1):
            result = "positive" if part.outcomes.prevalence else "negative"
            raise InputError(
                f"All {part.people:,} {name} tests are {result}. The study needs both results "
                "among the earlier tests and among the last fifth. Add rows."
            )
    return parts


def outcome_column(table: Table) -> str:
    """The column of the tests' results."""
    if column := find_column(table, "outcome", "result", "positive"):
        return column
    raise InputError(
        f"{table.name} has no column named outcome. Name the column of results with "
        f"{option('target')}. It holds yes or no, 1 or 0, or positive or negative."
    )


def date_column(table: Table) -> str | None:
    """The column of the tests' days, if there is one."""
    if column := find_column(table, "date", "test_date", "day"):
        return column
    for column in table.columns:
        if table.kind(column) == "date":
            raise InputError(
                f"{table.name} has dates in {quote(column)}, but no column named date. Pass "
                f"{option('time', column)} to hold out the latest of them, or "
                f"{option('ignore', column)} to hold out rows at random."
            )
    return None


def _results(table: Table, column: str) -> np.ndarray:
    """1 for positive, 0 for negative and NaN for neither, from those words or from yes and no."""
    codes, levels = table.levels(column)
    words = RESULTS | NO_RESULT
    results = np.array([words.get(fold(level), -1) for level in levels], float)[codes]
    flags = results == -1
    results[flags] = (table if flags.all() else table.take(flags)).flags(column)
    return results


def _merge(answers: Answers, outcomes: Outcomes, days: np.ndarray) -> Cohort:
    ages = pd.unique(answers.values.get("age", np.zeros(0)))
    edges = np.sort(ages[ages > 0]).astype(int).tolist()
    positions = patterns.locate(answers, list(answers.values), edges)
    groups, keys = pd.factorize(pd.factorize(days)[0] << 32 | positions)
    members = np.empty(len(keys), np.intp)
    members[groups] = np.arange(len(groups))
    return Cohort(answers.take(members), outcomes.merge(groups), days[members])
