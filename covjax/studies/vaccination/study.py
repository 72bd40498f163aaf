"""Running the vaccination study."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.search.grids import GridLike, make_grid
from covjax.analyses.search.validation import Validator, predict
from covjax.data import TableLike
from covjax.data.dates import option_date
from covjax.data.sources import file_hashes, open_data
from covjax.data.sources.vaccination import VACCINATION
from covjax.execution import Runner
from covjax.studies.vaccination.paper import GOALS
from covjax.studies.vaccination.protocols import (
    ARMS,
    FORWARD,
    SHUFFLED,
    Arm,
    final_fold,
    folds_of,
)
from covjax.studies.vaccination.records import Vaccination, VaccinationModel
from covjax.studies.vaccination.series import Goal, read_goals
from covjax.studies.vaccination.tables import (
    Errors,
    compare,
    correlation_by_lag,
    family_scores,
    stacked,
)


def run(
    *,
    data: TableLike = "vaccination",
    countries: Sequence[str] | None = None,
    goals: Sequence[str] | None = None,
    grid: GridLike = "compact",
    start: str | None = None,
    end: str | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> Vaccination:
    """Regress cumulative cases and deaths on cumulative doses, as the paper does, and check it.

    The checks are forward-chained folds, the last training value, and a placebo whose only
    input is the number of the day. They use `grid` too, except that the paper's, which would
    nearly triple the time, gives way to the compact one.
    """
    window = slice(option_date(start, "--from"), option_date(end, "--to"))
    table, source = open_data(data, [VACCINATION.name])
    notes, runner = list[str](), runner or Runner()
    chosen = read_goals(table, countries, goals, window, notes)
    rows, check_grid = max(len(g.days) for g in chosen), "compact" if grid == "paper" else grid
    checker = Validator(make_grid(check_grid, rows), "mape", seed, runner)
    errors, fits = cross_validate(checker, chosen, ARMS, "Cross-validating")
    main, main_errors = checker, errors[SHUFFLED]
    if grid == "paper":
        main = Validator(make_grid(grid, rows), "mape", seed, runner)
        found, more = cross_validate(main, chosen, [SHUFFLED], "Paper's grid:")
        main_errors, fits = found[SHUFFLED], fits + more
    model, series = _refit(checker, chosen, errors[FORWARD])
    results = stacked(chosen, [main.results(one) for one in main_errors])
    return Vaccination(
        name=table.name,
        series=series,
        cross_correlation=stacked(chosen, [*map(correlation_by_lag, chosen)]),
        goals=compare(chosen, results, checker, errors),
        scores=family_scores(checker, chosen, errors),
        results=results,
        model=model,
        grid=_name(grid),
        check_grid=_name(check_grid),
        fits=fits,
        data=file_hashes([source]),
        notes=[*notes, source.credit] if source else notes,
    )


def cross_validate(
    validator: Validator, goals: Sequence[Goal], arms: Sequence[Arm], label: str
) -> tuple[dict[Arm, Errors], int]:
    """Each arm's errors and the number of fits, from one call so that all share their programs."""

    def identity(goal: Goal, arm: Arm) -> tuple[Any, ...]:
        doses, outcome = GOALS[goal.name]  # goals with one outcome have one placebo
        return arm, goal.country, outcome, doses if arm.input == "doses" else None

    searches = {identity(goal, arm): (goal, arm) for arm in arms for goal in goals}
    folds = [f for goal, arm in searches.values() for f in folds_of(goal, arm, validator.seed)[0]]
    parts = np.split(validator.errors(folds, label), len(searches), axis=1)
    found = dict(zip(searches, parts, strict=True))
    errors = {arm: [found[identity(goal, arm)] for goal in goals] for arm in arms}
    return errors, len(folds) * len(validator.grid.distinct)


def _name(grid: GridLike) -> str:
    return "given" if isinstance(grid, Mapping) else Path(grid).name


def _refit(
    validator: Validator, goals: Sequence[Goal], errors: Errors
) -> tuple[VaccinationModel, pd.DataFrame]:
    finals = [final_fold(goal) for goal in goals]
    winners = validator.winners(errors, [[fold] for fold, _ in finals])
    saved, series = [], []
    for goal, (fold, lag), (winner, [weights]) in zip(goals, finals, winners, strict=True):
        best = validator.grid.candidates[winner]
        about = {"country": goal.country, "goal": goal.name, "lag": lag, "family": best.model}
        history = {"first_day": str(goal.dates[0].date()), "doses": goal.doses}
        saved.append(about | history | {"params": best.filled(), "weights": weights})
        days = pd.DataFrame({"date": goal.dates, "doses": goal.doses, "outcome": goal.outcome})
        series.append(days.assign(prediction=predict(best, weights, fold.inputs)))
    return VaccinationModel(saved), stacked(goals, series)
