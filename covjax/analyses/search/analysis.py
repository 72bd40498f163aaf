"""`covjax.search`."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import numpy as np
import pandas as pd

from covjax.analyses.search.folds import Fold, baseline, split
from covjax.analyses.search.grids import GridLike
from covjax.analyses.search.metrics import standard_error
from covjax.analyses.search.problem import Regression, read_problem
from covjax.analyses.search.records import Search, SearchModel
from covjax.analyses.search.validation import Task, predict, search_many
from covjax.data import TableLike, as_table
from covjax.data.limits import ADVICE
from covjax.errors import InputError
from covjax.execution import Runner
from covjax.memory import require_memory

MAX_FOLDS = 100
_CONSTANTS = {"mape": "best constant", "mae": "median", "rmse": "mean"}


def search(
    table: TableLike,
    target: str,
    *,
    features: Sequence[str] | None = None,
    grid: GridLike = "compact",
    models: Sequence[str] | None = None,
    module: nn.Module | None = None,
    time: str | None = None,
    group: str | None = None,
    cv: str | None = None,
    folds: int = 5,
    holdout: float = 0.2,
    metric: str | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> Search:
    """Cross-validate a grid of regression models, and test the winner on rows set aside.

    The best of many scores is optimistic, so a share `holdout` of the rows, times or groups
    takes no part in the choice. The winner is refitted twice: without them, to be scored on
    them, and on every row, to be kept.

    Args:
        grid: "compact", "paper", a TOML file, or a dictionary laid out like one.
        models: the families to keep from the grid.
        module: your own Flax module, which joins the grid as the family "module".
        cv: "shuffled", "forward" or "group"; by default forward with `time`, and group with
            `group` or a column of ids that repeat.
        metric: "mape" (a fraction), "mae" or "rmse"; by default MAPE if all targets are positive.

    >>> days = pd.DataFrame({"dose": np.arange(50.0), "level": 3 + 2 * np.arange(50.0)})
    >>> found = search(days, "level", models=["linear", "lasso"])
    >>> found.best["model"], found.model.predict(pd.DataFrame({"dose": [100]})).round().squeeze()
    ('linear', np.float64(203.0))
    """
    if not 2 <= folds <= MAX_FOLDS:
        raise InputError(f"--folds must be from 2 to {MAX_FOLDS}, not {folds}.")
    if not 0 <= holdout < 1:
        raise InputError(f"--holdout is a share of the rows, from 0 to below 1, not {holdout}.")
    table = as_table(table)
    problem = read_problem(table, target, features, time, group, cv, metric)
    require_memory(table.name, problem.inputs.nbytes * (folds + 8), ADVICE)
    divided = split(problem.units, problem.cv, folds, holdout, seed)
    parts = [Fold(problem.inputs, problem.targets, *rows) for rows in divided.splits()]
    everything, unseen = np.arange(len(problem.targets)), divided.held_out
    final = Fold(problem.inputs, problem.targets, np.setdiff1d(everything, unseen), unseen)
    refits = [final._replace(train=everything), final][: 1 + bool(len(unseen))]
    [ranking] = search_many(
        [Task(parts, refits)],
        grid,
        problem.metric,
        models=models,
        module=module,
        seed=seed,
        runner=runner,
    )
    best, weights = ranking.winner, ranking.weights
    held_out = predict(best, weights[-1], problem.inputs[unseen])
    fitted = predict(best, weights[0], problem.inputs)
    return Search(
        name=table.name,
        target=problem.target,
        cv=problem.cv,
        folds=folds,
        metric=problem.metric,
        results=ranking.results(),
        best=best._asdict() | _scores(ranking.best_errors),
        baseline=_baseline(problem, parts),
        held_out=_held_out(problem, final, held_out) if len(unseen) else None,
        rows=_rows(problem, parts, unseen, fitted, held_out),
        model=SearchModel(problem.encoding, best.model, best.filled(), weights[0]),
        missing=problem.missing,
        usage=problem.usage,
        notes=problem.notes,
    )


def _scores(errors: np.ndarray) -> dict[str, float]:
    return {"score": float(errors.mean()), "standard_error": float(standard_error(errors))}


def _baseline_error(problem: Regression, fold: Fold) -> float:
    times = problem.units if problem.cv == "forward" else None
    return baseline(fold, problem.metric, times, problem.groups)


def _baseline(problem: Regression, parts: Sequence[Fold]) -> dict[str, Any]:
    name = "last value" if problem.cv == "forward" else _CONSTANTS[problem.metric]
    return {"name": name} | _scores(np.array([_baseline_error(problem, fold) for fold in parts]))


def _held_out(problem: Regression, final: Fold, predicted: np.ndarray) -> dict[str, Any]:
    return {
        "rows": len(final.test),
        "score": final.error(problem.metric, predicted),
        "baseline": _baseline_error(problem, final),
    }


def _rows(
    problem: Regression,
    parts: Sequence[Fold],
    unseen: np.ndarray,
    fitted: np.ndarray,
    held_out: np.ndarray,
) -> pd.DataFrame:
    roles = np.full(len(fitted), "training only", object)
    for number, fold in enumerate(parts, 1):
        roles[fold.test] = str(number)
    roles[unseen] = "held out"
    rows = {"row": problem.table.row_numbers, "fold": roles, "observed": problem.targets}
    table = pd.DataFrame(rows).assign(
        prediction=fitted, held_out_prediction=pd.Series(held_out, unseen)
    )
    return table.sort_values("row", ignore_index=True)
