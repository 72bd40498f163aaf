"""Running the vaccination study."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from covjax.analyses.search import Ranking, Task, predict, search_many
from covjax.analyses.search.grids import GridLike
from covjax.data import TableLike
from covjax.data.dates import option_date
from covjax.data.sources import file_hashes, open_data
from covjax.data.sources.vaccination import VACCINATION
from covjax.execution import Runner, with_progress
from covjax.studies.vaccination.lags import cross_correlation
from covjax.studies.vaccination.paper import GOALS
from covjax.studies.vaccination.protocols import ARMS, FORWARD, SHUFFLED, Arm, final_fold, folds_of
from covjax.studies.vaccination.records import Vaccination, VaccinationModel
from covjax.studies.vaccination.series import Goal, read_goals, usage
from covjax.studies.vaccination.tables import family_scores, goal_row, stacked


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
    progress: bool = False,
) -> Vaccination:
    """Regress cumulative cases and deaths on cumulative doses, as the paper does, and check it.

    The checks are forward-chained folds, the last training value, and a placebo whose only
    input is the number of the day. They use `grid` too, except that the paper's, which would
    nearly triple the time, gives way to the compact one.

    Args:
        data: "vaccination", or a DataFrame or file in the layout of Our World in Data.
        countries: by default, the paper's four.
        goals: some of VC, VD, FVC, FVD, BC and BD; by default all.
        grid: "compact", "paper", a TOML file, or a dictionary laid out like one.
        start: the first day.
        end: the last day.
        seed: of the folds and of every model.
        runner: where the work runs.
        progress: whether to show a progress bar.

    Returns:
        A `Vaccination`, whose `goals` has a row for each country and goal.
    """
    window = slice(option_date(start, "start"), option_date(end, "end"))
    table, source = open_data(data, [VACCINATION.name])
    notes, runner = list[str](), with_progress(runner, progress)
    chosen = read_goals(table, countries, goals, window, notes)
    check_grid = "compact" if grid == "paper" else grid
    checks, fits = _search(chosen, ARMS, check_grid, seed, runner)
    papers = checks
    if grid == "paper":
        papers, more = _search(chosen, [SHUFFLED], grid, seed, runner)
        fits += more
    results = [ranking.results() for ranking in papers[SHUFFLED]]
    rows = [
        goal_row(goal, results[i], {arm: checks[arm][i] for arm in ARMS})
        for i, goal in enumerate(chosen)
    ]
    correlations = [cross_correlation(goal.doses, goal.outcome).reset_index() for goal in chosen]
    model, series = _winners(chosen, checks[FORWARD])
    return Vaccination(
        name=table.name,
        series=series,
        cross_correlation=stacked(chosen, correlations),
        goals=pd.DataFrame(rows),
        scores=family_scores(chosen, checks),
        results=stacked(chosen, results),
        model=model,
        grid=_name(grid),
        check_grid=_name(check_grid),
        fits=fits,
        data=file_hashes([source]),
        usage=usage(table, chosen),
        notes=notes,
        credits=[source.credit] if source else [],
    )


def _search(
    goals: Sequence[Goal], arms: Sequence[Arm], grid: GridLike, seed: int, runner: Runner
) -> tuple[dict[Arm, list[Ranking]], int]:
    """Each arm's ranking for each goal, and the number of fits."""

    def identity(goal: Goal, arm: Arm) -> tuple[Any, ...]:
        doses, outcome = GOALS[goal.name]  # goals with one outcome have one placebo
        return arm, goal.country, outcome, doses if arm.input == "doses" else None

    distinct = {identity(goal, arm): (goal, arm) for arm in arms for goal in goals}
    tasks = [
        Task(folds_of(goal, arm, seed)[0], refits=[final_fold(goal)[0]] if arm == FORWARD else [])
        for goal, arm in distinct.values()
    ]
    rankings = search_many(tasks, grid, "mape", seed=seed, runner=runner)
    found = dict(zip(distinct, rankings, strict=True))
    by_arm = {arm: [found[identity(goal, arm)] for goal in goals] for arm in arms}
    return by_arm, sum(ranking.fits for ranking in rankings)


def _name(grid: GridLike) -> str:
    return "given" if isinstance(grid, Mapping) else Path(grid).name


def _winners(
    goals: Sequence[Goal], rankings: Sequence[Ranking]
) -> tuple[VaccinationModel, pd.DataFrame]:
    """The refitted winners as one model, and each goal's days with their predictions."""
    saved, series = [], []
    for goal, ranking in zip(goals, rankings, strict=True):
        fold, lag = final_fold(goal)
        best, [weights] = ranking.winner, ranking.weights
        about = {"country": goal.country, "goal": goal.name, "lag": lag, "family": best.model}
        history = {"first_day": str(goal.dates[0].date()), "doses": goal.doses}
        saved.append(about | history | {"params": best.filled(), "weights": weights})
        days = pd.DataFrame({"date": goal.dates, "doses": goal.doses, "outcome": goal.outcome})
        series.append(days.assign(prediction=predict(best, weights, fold.inputs)))
    return VaccinationModel(saved), stacked(goals, series)
