"""The study's tables, from its goals and their searches."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.search import Ranking
from covjax.analyses.search.folds import baseline_predictions
from covjax.analyses.search.metrics import standard_error
from covjax.studies.common import stack
from covjax.studies.vaccination.lags import delayed, paper_lag, pearson
from covjax.studies.vaccination.paper import REPORTED
from covjax.studies.vaccination.protocols import FORWARD, Arm, folds_of
from covjax.studies.vaccination.series import Goal


def stacked(goals: Sequence[Goal], tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    named = {(goal.country, goal.name): table for goal, table in zip(goals, tables, strict=True)}
    return stack(named, "country", "goal")


def best_of_families(results: pd.DataFrame) -> pd.DataFrame:
    """Of ranked results, each family's first row in each goal."""
    scored = results[results["status"] == "ok"].drop_duplicates(["country", "goal", "model"])
    return scored[["country", "goal", "model", "params", "score", "standard_error", "metric"]]


def family_scores(goals: Sequence[Goal], checks: Mapping[Arm, Sequence[Ranking]]) -> pd.DataFrame:
    tables = {
        arm: best_of_families(stacked(goals, [ranking.results() for ranking in rankings]))
        for arm, rankings in checks.items()
    }
    return stack(tables, *Arm._fields)


def goal_row(goal: Goal, results: pd.DataFrame, checks: Mapping[Arm, Ranking]) -> dict[str, Any]:
    """The goal's correlations, its best model beside the paper's, and the checks."""
    lag, outcome = paper_lag(goal.doses, goal.outcome), goal.outcome[goal.days]
    reported = REPORTED.get(goal.country, {}).get(goal.name, (np.nan, None, np.nan))
    folds, lags = folds_of(goal, FORWARD)
    row = {
        "country": goal.country,
        "goal": goal.name,
        "days": len(goal.days),
        "lag": lag,
        "r": pearson(delayed(goal.doses, lag)[goal.days], outcome),
        "r_day": pearson(goal.days, outcome),
        **results.loc[0, ["model", "params", "score", "standard_error"]],
        **dict(zip(["paper_r", "paper_model", "paper_score"], reported, strict=True)),
        "forward_lags": ", ".join(map(str, lags)),
    }
    days = np.arange(len(goal.dates))
    last_value = np.array([f.error("mape", baseline_predictions(f, "mape", days)) for f in folds])
    best = {"_".join(arm): ranking.best_errors for arm, ranking in checks.items()}
    for name, errors in (best | {"last_value": last_value}).items():
        row |= {name: errors.mean(), f"{name}_standard_error": standard_error(errors)}
    row["held_out"] = checks[FORWARD].last_fold_error()
    row["held_out_last_value"] = last_value[-1]
    return row
