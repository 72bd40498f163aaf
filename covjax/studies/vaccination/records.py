"""What the vaccination study gives back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.search import predict
from covjax.analyses.search.families import Candidate
from covjax.data import Table, TableLike, as_table
from covjax.data.usage import Usage
from covjax.results import Result, SavedModel
from covjax.studies.vaccination.paper import GOALS
from covjax.studies.vaccination.series import daily, rows_of


@dataclass(frozen=True, repr=False)
class VaccinationModel(SavedModel):
    """Each goal's winner on forward-chained folds, refitted on all days.

    Attributes:
        goals: for each, its `country`, `goal` and `lag`; the winner's `family`, `params` and
            `weights`; and the `doses` from its `first_day`, which a lag may reach back to.
    """

    goals: list[dict[str, Any]]

    def predict(self, table: TableLike) -> pd.DataFrame:
        """A column for each goal; `prediction` repeats the first. Other countries' rows get NaN."""
        table = as_table(table)
        columns = {one["goal"]: np.full(len(table), np.nan) for one in self.goals}
        for one in self.goals:
            if (rows := rows_of(table, one["country"])).any():
                inputs = _doses(table.take(rows), one)[:, None]
                candidate = Candidate(one["family"], one["params"])
                columns[one["goal"]][rows] = predict(candidate, one["weights"], inputs)
        return table.aligned(pd.DataFrame({"prediction": next(iter(columns.values()))} | columns))


def _doses(table: Table, goal: dict[str, Any]) -> np.ndarray:
    """Each row's doses of `lag` days before: from the table, or else from the training days."""
    column, first = GOALS[goal["goal"]][0], np.datetime64(goal["first_day"])
    history = pd.Series(goal["doses"], pd.date_range(first, periods=len(goal["doses"])))
    known = daily(table, [column])[column].ffill().combine_first(history)
    dates = table.dates("date")
    doses = known.reindex(np.maximum(dates - np.timedelta64(goal["lag"], "D"), first))
    return np.where(dates >= first, doses, np.nan)


@dataclass(frozen=True, repr=False)
class Vaccination(Result):
    """The study's results. Every score is a MAPE, as a fraction.

    Attributes:
        series: each goal's doses and outcome by day, and the `prediction` of `model`.
        cross_correlation: the paper's cross-correlation at every lag.
        goals: a row for each country and goal: correlations, the paper's protocol beside what the
            paper reports, and the best score of each check.
        scores: the best candidate of each family, for each kind of folds and each input.
        results: every candidate under the paper's protocol.
        grid: the grid of the paper's protocol; `check_grid` is that of the checks.
        data: the SHA-256 of each published file that was used.
    """

    reported_by = "studies.vaccination.page:report"

    name: str
    series: pd.DataFrame
    cross_correlation: pd.DataFrame
    goals: pd.DataFrame
    scores: pd.DataFrame
    results: pd.DataFrame
    model: VaccinationModel
    grid: str
    check_grid: str
    fits: int
    data: dict[str, str]
    usage: Usage
    notes: list[str]
    credits: list[str]

    def summary(self) -> dict[str, Any]:
        days = len(self.series[["country", "date"]].drop_duplicates())
        return {
            "data": {"name": self.name, "rows": days},
            "used": self.usage.summary(),
            "metric": "mape",
            "unit": "fraction",
            "grid": self.grid,
            "check_grid": self.check_grid,
            "candidates": len(self.results) // len(self.goals),
            "fits": self.fits,
            "goals": self.goals.to_dict("records"),
        }
