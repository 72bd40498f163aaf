"""From a table in either of Our World in Data's layouts to the daily series of each goal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.data import Table
from covjax.data.cells import fold
from covjax.data.roles import measurements
from covjax.data.usage import Usage
from covjax.errors import InputError
from covjax.options import option
from covjax.studies.common import find_place
from covjax.studies.vaccination.paper import GOALS, REPORTED

_MIN_DAYS = 30
_MAX_DAYS = 20_000
_COUNTRIES_UNASKED = 10
_SHORT_NAMES = {"us": "united states", "usa": "united states", "uk": "united kingdom"}


class Goal(NamedTuple):
    """One country's doses and outcome on consecutive `dates`.

    Attributes:
        days: the positions of the dates that have an outcome above zero, as MAPE needs.
    """

    country: str
    name: str
    dates: pd.DatetimeIndex
    doses: np.ndarray
    outcome: np.ndarray
    days: np.ndarray


def place_column(table: Table) -> str:
    return "country" if table.has("country") and not table.has("location") else "location"


def rows_of(table: Table, *countries: str) -> np.ndarray:
    """Which rows are of these countries."""
    codes, levels = table.levels(place_column(table))
    return np.isin([fold(level) for level in levels], [fold(name) for name in countries])[codes]


def daily(table: Table, columns: Sequence[str]) -> pd.DataFrame:
    """One country's columns on every day from its first to its last; NaN where unreported."""
    table = table.complete(["date"])[0]
    frame = pd.DataFrame(
        {"date": table.dates("date")} | {c: measurements(table, c) for c in columns}
    )
    # Some files repeat a day's totals for each vaccine. Repeats that differ are refused.
    distinct = ~frame.duplicated().to_numpy()
    table.take(distinct).require_unique("date")
    if np.ptp(frame["date"].to_numpy()) > np.timedelta64(_MAX_DAYS, "D"):
        row = (frame["date"] - frame["date"].median()).abs().to_numpy().argmax()
        raise table.error("date", row, "lies decades from the other dates. Correct it")
    return frame[distinct].set_index("date").sort_index().asfreq("D")


def read_goals(
    table: Table,
    countries: Sequence[str] | None,
    names: Sequence[str] | None,
    window: slice,
    notes: list[str],
) -> list[Goal]:
    """The goals that the table can serve. One that was named but cannot be served is an error."""
    countries, names = ([one] if isinstance(one, str) else one for one in (countries, names))
    wanted = _goal_names(table, names, notes)
    columns = list(dict.fromkeys(column for name in wanted for column in GOALS[name]))
    columns += [c for c in ["people_vaccinated"] if table.has(c) and c not in columns]
    goals, obstacles = [], []
    for country in _countries(table, countries, notes):
        counts = _campaign(
            daily(table.take(rows_of(table, country)), columns), window, country, notes
        )
        for name in wanted:
            doses, outcome = (counts[column].to_numpy() for column in GOALS[name])
            goal = Goal(country, name, counts.index, doses, outcome, np.flatnonzero(outcome > 0))
            if obstacle := _obstacle(goal):
                obstacles.append(f"{country} {name} cannot be fitted: {obstacle}.")
            else:
                goals.append(goal)
    if not goals or (names and countries and obstacles):
        raise InputError(
            f"{obstacles[0]} Choose another {option('countries')} or {option('goals')}, or a "
            f"later {option('end')}."
        )
    notes += obstacles
    return goals


def usage(table: Table, goals: Sequence[Goal]) -> Usage:
    """The rows and columns that `goals` were read from."""
    place, dates = place_column(table), {goal.country: goal.dates for goal in goals}
    used = table.take(rows_of(table, *dates), "they are of other countries")
    used, _ = used.complete(["date"])
    within = np.zeros(len(used), bool)
    for country, days in dates.items():
        within |= rows_of(used, country) & np.isin(used.dates("date"), days)
    window = f"{option('start')} and {option('end')}"
    used = used.take(within, f"they lie outside the campaign, or outside {window}")
    roles = {place: "unit", "date": "time"}
    for goal in goals:
        roles |= zip(GOALS[goal.name], ("doses", "outcome"), strict=True)
    return Usage(used, {table.column(name): role for name, role in roles.items()})


def _goal_names(table: Table, names: Sequence[str] | None, notes: list[str]) -> list[str]:
    if names:
        chosen = [name.strip().upper() for name in names]
        if unknown := [name for name in chosen if name not in GOALS]:
            raise InputError(f"There is no goal {unknown[0]!r}. Choose from {', '.join(GOALS)}.")
        return list(dict.fromkeys(chosen))
    served = [name for name, columns in GOALS.items() if all(map(table.has, columns))]
    if not served:
        raise InputError(
            f"{table.name} needs a column of doses, such as people_vaccinated, and total_cases or "
            "total_deaths. Use Our World in Data's full COVID-19 file, or add those columns."
        )
    if len(served) < len(GOALS):
        notes.append(f"{table.name} has the columns for these goals only: {', '.join(served)}.")
    return served


def _countries(table: Table, names: Sequence[str] | None, notes: list[str]) -> list[str]:
    known = {fold(level): level for level in table.levels(place_column(table))[1] if level}
    if names:
        aliases = {short: known[full] for short, full in _SHORT_NAMES.items() if full in known}
        return list(dict.fromkeys(find_place(name, aliases | known, "country") for name in names))
    if 0 < len(known) <= _COUNTRIES_UNASKED:
        return list(known.values())
    papers = [known[key] for key in sorted(map(fold, REPORTED)) if key in known]
    if not papers:
        raise InputError(
            f"{table.name} has {len(known):,} countries. Choose with {option('countries')}."
        )
    notes.append(
        f"Of {len(known):,} countries, the paper's were taken; {option('countries')} names others."
    )
    return papers


def _campaign(counts: pd.DataFrame, window: slice, country: str, notes: list[str]) -> pd.DataFrame:
    """The days of `window` from the first dose to the last outcome, with the doses filled in."""
    doses = [name for name in counts if name in {doses for doses, _ in GOALS.values()}]
    outcomes = [name for name in counts if name not in doses]
    begun = (counts[doses] > 0).any(axis=1).cummax()
    going = counts[outcomes].notna().any(axis=1)[::-1].cummax()[::-1]
    carried = counts[doses].ffill()
    gaps = (counts[doses].isna() & carried.notna()).any(axis=1)[begun & going].loc[window]
    counts = counts.assign(**carried.fillna(0))[begun & going].loc[window]
    if gaps.any():
        notes.append(f"{country}: days that repeat the last reported doses: {gaps.sum():,}.")
    for name in outcomes:
        if unusable := len(counts) - (counts[name] > 0).sum():
            notes.append(f"{country}: days left out for no {name} above zero: {unusable:,}.")
    return counts


def _obstacle(goal: Goal) -> str:
    if len(goal.days) < _MIN_DAYS:
        return f"it has {len(goal.days)} days with doses and an outcome, and needs {_MIN_DAYS}"
    for column, values in zip(GOALS[goal.name], (goal.doses, goal.outcome), strict=True):
        if np.ptp(values[goal.days]) == 0:
            return f"{column} never changes"
    return ""
