"""`covjax.search`."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import numpy as np
import pandas as pd

from covjax.analyses.search.examination import Examination, examine
from covjax.analyses.search.families import Setup
from covjax.analyses.search.filling import InputLayout
from covjax.analyses.search.folds import (
    Fold,
    Split,
    baseline_predictions,
    split,
    split_with,
    strata_of,
)
from covjax.analyses.search.grids import BLEND, GridLike, default_grid
from covjax.analyses.search.intervals import fit_intervals
from covjax.analyses.search.learning import Selected, learn
from covjax.analyses.search.metrics import standard_error
from covjax.analyses.search.problem import (
    SPLITTER,
    SearchProblem,
    choose_metric,
    read_problem,
    refuse_leaking_splits,
    require_classes_to_learn,
    require_rows_of_each_class,
)
from covjax.analyses.search.records import Search, SearchModel
from covjax.data import TableLike, as_table
from covjax.data.limits import ADVICE
from covjax.errors import InputError
from covjax.execution import Runner, with_progress
from covjax.memory import require_memory
from covjax.options import option

_CONSTANTS = {"mape": "best constant", "mae": "median"}


def search(
    table: TableLike,
    target: str,
    *,
    features: Sequence[str] | None = None,
    unit: str | None = None,
    time: str | None = None,
    outcome: str | None = None,
    event: str | None = None,
    grid: GridLike | None = None,
    models: Sequence[str] | None = None,
    module: nn.Module | None = None,
    cv: Any = None,
    folds: int = 5,
    holdout: float = 0.2,
    metric: str | None = None,
    group: str | None = None,
    seed: int = 0,
    runner: Runner | None = None,
    progress: bool = False,
) -> Search:
    """Find a model that predicts one column from the others, and test it on rows set aside.

    By default, ridge models, boosted trees and small networks are cross-validated and blended.
    Of any other grid, the best candidate wins. The best of many scores is optimistic, so a share
    `holdout` of the rows, times or units takes no part in the choice. The choice is refitted
    twice: without them, to be scored on them, and on every row, to be kept.

    Args:
        table: a DataFrame, or the path of a file.
        target: the column to predict: numbers, counts, yes/no or classes.
        features: the inputs; by default, all columns of measurements or categories.
        unit: a column, such as a patient's id, whose rows belong in one fold.
        time: the column of dates or times. Each fold is then tested on later rows.
        outcome: "number", "amount", "count", "yes/no" or "classes"; by default the values decide.
        event: of two classes, the one whose risk matters; by default the rarer.
        grid: "blend", "compact", "paper", a TOML file, or a dictionary laid out like one.
        models: the families to keep. Those of the compact grid alone choose that grid.
        module: your own Flax module, which joins the grid as the family "module".
        cv: "shuffled", "forward" or "group"; by default forward with `time`, and group with
            `unit` or a column of ids that repeat. Or a scikit-learn splitter, or a list of
            splits, of the rows that have a target. Its last split is then the one held out.
        folds: how many folds, unless a splitter makes them.
        holdout: the share that is set aside; 0 for none.
        metric: "rmse", "mae", "mape" (a fraction), "poisson", "log_loss" or "brier". The blend's
            default suits the outcome. Other grids use MAPE for positive numbers, and else MAE.
        group: another name for `unit`, as `--group` is for `--unit`.
        seed: of the folds and of every model.
        runner: where the work runs.
        progress: whether to show a progress bar.

    Returns:
        A `Search`, with the ranked candidates, the held-out scores and the refitted `model`.

    >>> days = pd.DataFrame({"dose": np.arange(50.0), "level": 3 + 2 * np.arange(50.0)})
    >>> found = search(days, "level", models=["linear", "lasso"])
    >>> new = found.model.predict(pd.DataFrame({"dose": [100]}))
    >>> found.best["model"], new["prediction"][0].round()
    ('linear', np.float64(203.0))
    """
    if not 0 <= holdout < 1:
        raise InputError(
            f"{option('holdout')} is a share of the rows, from 0 to below 1, not {holdout}."
        )
    if isinstance(cv, int):  # as in scikit-learn
        cv, folds = None, cv
    table, grid = as_table(table), default_grid(models, module) if grid is None else grid
    problem = read_problem(table, target, features, time, unit or group, cv, outcome, event)
    metric, inputs = choose_metric(problem, metric, grid == BLEND), problem.inputs
    layout = InputLayout.of(inputs, problem.encoding.levels)
    if grid != BLEND:  # each fold may have a copy of the whole table, one-hot
        require_memory(table.name, 8 * len(inputs) * layout.widths.sum() * (folds + 8), ADVICE)
    splits, final = _split(problem, cv, folds, holdout, seed, grid == BLEND)
    require_classes_to_learn(problem, final)
    setup = Setup(metric, seed, with_progress(runner, progress), problem.outcome, layout, module)
    learnt = learn(inputs, problem.targets, splits, final, setup, grid, models)
    model, rows, examination = learnt.model, learnt.tested_rows, None
    intervals = fit_intervals(
        model.outcome, problem.targets[rows], learnt.out_of_fold, inputs[rows]
    )
    if learnt.rivals:
        baseline = _baseline_predictions(problem, metric, Fold(inputs, problem.targets, *final))
        examination = examine(problem, final[1], learnt.rivals, baseline, intervals, metric, seed)
    return Search(
        name=table.name,
        target=problem.target,
        cv=problem.cv,
        folds=len(splits),
        metric=metric,
        results=learnt.results(),
        best=_best(learnt),
        baseline=_baseline(problem, metric, learnt.folds),
        examination=examination,
        rows=_rows(problem, learnt, examination),
        model=SearchModel(
            problem.encoding, model.family, model.params, model.weights, model.outcome, intervals
        ),
        missing=problem.missing,
        usage=problem.usage,
        notes=problem.notes,
    )


def _split(
    problem: SearchProblem, cv: Any, folds: int, holdout: float, seed: int, is_blend: bool
) -> tuple[list[Split], Split]:
    """The folds, and the split that sets the held-out rows aside."""
    if problem.cv == SPLITTER:
        require_rows_of_each_class(problem, 2)
        in_the_files_order = np.argsort(problem.table.rows)
        whole = Fold(problem.inputs, problem.targets, in_the_files_order, in_the_files_order[:0])
        splits, final = split_with(cv, whole, problem.groups, holdout > 0)
        refuse_leaking_splits(problem, [*splits, final] if holdout else splits)
        return splits, final
    require_rows_of_each_class(problem, folds)
    is_stratified = is_blend or problem.outcome.has_labels
    strata = strata_of(problem.outcome, problem.targets) if is_stratified else None
    return split(problem.units, problem.cv, folds, holdout, seed, strata)


def _best(learnt: Selected) -> dict[str, Any]:
    model = learnt.model
    params = model.params if model.family == BLEND else learnt.ranking.winner.params
    return {"model": model.family, "params": params} | _scores(learnt.errors)


def _scores(errors: np.ndarray) -> dict[str, float]:
    return {"score": float(errors.mean()), "standard_error": float(standard_error(errors))}


def _baseline_predictions(problem: SearchProblem, metric: str, fold: Fold) -> np.ndarray:
    times = problem.units if problem.cv == "forward" else None
    return baseline_predictions(fold, metric, times, problem.groups, problem.outcome)


def _baseline(problem: SearchProblem, metric: str, folds: Sequence[Fold]) -> dict[str, Any]:
    if problem.outcome.has_labels:
        name = "share of each class"
    else:
        name = "last value" if problem.cv == "forward" else _CONSTANTS.get(metric, "mean")
    errors = [fold.error(metric, _baseline_predictions(problem, metric, fold)) for fold in folds]
    return {"name": name} | _scores(np.array(errors))


def _rows(problem: SearchProblem, learnt: Selected, held: Examination | None) -> pd.DataFrame:
    outcome, roles = problem.outcome, np.full(len(problem.targets), "training only", object)
    for number, fold in enumerate(learnt.folds, 1):
        roles[fold.test] = str(number)
    if held:
        roles[held.predictions.index] = "held out"
    observed = outcome.values(problem.targets)
    table = pd.DataFrame({"row": problem.table.row_numbers, "fold": roles, "observed": observed})
    table = table.join(outcome.columns(learnt.model.predict(problem.inputs)))
    if held:
        table = table.join(held.predictions.add_prefix("held_out_"))
    else:
        table["held_out_prediction"] = np.nan
    return table.sort_values("row", ignore_index=True)
