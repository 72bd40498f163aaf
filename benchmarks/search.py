"""The vaccination paper's MLP grid: covjax, cold, against scikit-learn's `GridSearchCV`.

    python -m benchmarks.search [--goals 24] [--sample 200] [--only covjax] [--json]

Both get the same folds, standardised alike, and the same starting weights, iteration limits and
stopping rules. covjax runs the whole grid in a fresh process without a compilation cache.
scikit-learn runs a random sample of the candidates on all cores, spread over the goals, and its
time is extrapolated. With `--sample 0` it runs every distinct candidate, and gives its best score.
"""

import argparse
import json
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.timing import measure


def problem(count: int) -> tuple[Any, list[list[Any]]]:
    """The grid, and the shuffled folds of the first `count` goals, starting with Germany's VC."""
    from covjax.analyses.search.grids import make_grid
    from covjax.data import as_table
    from covjax.data.sources import SOURCES
    from covjax.studies.vaccination.protocols import SHUFFLED, folds_of
    from covjax.studies.vaccination.series import read_goals

    goals = read_goals(as_table(SOURCES["vaccination"].load()), None, None, slice(None), [])
    folds = [folds_of(goal, SHUFFLED, seed=0)[0] for goal in goals[:count]]
    return make_grid("paper", len(goals[0].days), ["mlp"]), folds


def best(errors: np.ndarray) -> dict[str, float]:
    own = errors[np.nanargmin(errors.mean(1))]
    return {"MAPE (fraction)": own.mean(), "standard error": own.std(ddof=1) / len(own) ** 0.5}


def run_covjax(count: int) -> dict[str, float]:
    import covjax
    from covjax.analyses.search.families import Setup
    from covjax.analyses.search.folds import Task
    from covjax.analyses.search.validation import Validator

    covjax.configure()
    (grid, goals), runner = problem(count), covjax.Runner()
    errors = Validator(grid, [Task(own) for own in goals], Setup("mape", 0, runner)).errors()
    return {"seconds compiling": runner.seconds["compiling"]} | best(errors[:, : len(goals[0])])


def grid_search(candidates: list[dict[str, Any]], folds: list[Any]) -> pd.DataFrame:
    """`cv_results_`, with the wall time shared out among the candidates as `seconds`."""
    from sklearn.model_selection import GridSearchCV
    from sklearn.neural_network import MLPRegressor

    # Standardised beforehand, so that scikit-learn pays for no pipeline.
    blocks, splits, scalers = [], [], {}
    for fold in folds:
        data = np.column_stack([fold.inputs, fold.targets])
        mean, spread, first = (
            data[fold.train].mean(0),
            data[fold.train].std(0),
            sum(map(len, blocks)),
        )
        blocks.append((data - mean) / spread)
        splits.append((first + fold.train, first + fold.test))
        scalers[blocks[-1][fold.test, -1].tobytes()] = mean[-1] / spread[-1]

    def mape(model: Any, inputs: np.ndarray, targets: np.ndarray) -> float:
        shift = scalers[targets.tobytes()]
        return -np.mean(np.abs((model.predict(inputs) - targets) / (targets + shift)))

    points = [{name: [value] for name, value in params.items()} for params in candidates]
    search = GridSearchCV(
        MLPRegressor(random_state=0), points, scoring=mape, cv=splits, n_jobs=-1, refit=False
    )
    data, start = np.concatenate(blocks), time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        results = pd.DataFrame(search.fit(data[:, :-1], data[:, -1]).cv_results_)
    shares = results["mean_fit_time"] / results["mean_fit_time"].sum()
    return results.assign(seconds=shares * (time.perf_counter() - start))


def run_sklearn(count: int, sample: int) -> dict[str, float]:
    grid, goals = problem(count)
    named, distinct = (
        [{k: v for k, v in one.params.items() if k != "batch_size"} for one in candidates]
        for candidates in (grid.candidates, grid.distinct)
    )
    grid_search(named[:2], goals[0])  # starts the worker processes
    generator, size = np.random.default_rng(0), -(-sample // count)
    results = []
    for folds in goals:
        chosen = list(generator.choice(named, size, False)) if sample else distinct
        # GridSearchCV sends each task a record of all the others, so large calls would slow it.
        results += [grid_search(chosen[i : i + 200], folds) for i in range(0, len(chosen), 200)]
    seconds = pd.concat(results).groupby("param_solver")["seconds"]
    found = {}
    for name, candidates in ("seconds", named), ("seconds, distinct only", distinct):
        numbers = pd.DataFrame(candidates)["solver"].value_counts() * count
        found[name] = (numbers * seconds.mean()).sum()
        if sample:
            found[f"{name}: standard error"] = np.linalg.norm(numbers * seconds.sem())
    errors = -pd.concat(results).filter(regex="^split").to_numpy()
    return found if sample else found | best(errors[: len(distinct)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--goals", type=int, default=1, choices=range(1, 25), metavar="1..24")
    parser.add_argument("--sample", type=int, default=200, help="candidates for scikit-learn")
    parser.add_argument("--only", choices=["covjax", "scikit-learn"])
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(run_covjax(options.goals)))
        return
    found = {}
    if options.only != "scikit-learn":
        cold = measure(["-m", "benchmarks.search", "--child", "--goals", str(options.goals)])
        found["covjax"] = {"seconds": cold.seconds, "peak MB": cold.peak_megabytes}
        found["covjax"] |= json.loads(cold.output)
    if options.only != "covjax":
        found["scikit-learn"] = run_sklearn(options.goals, options.sample)
    if not options.only:
        names = "seconds", "seconds, distinct only"
        found["ratio"] = {name: found["scikit-learn"][name] / cold.seconds for name in names}
    print(json.dumps(found) if options.json else pd.DataFrame(found).round(4).to_string(na_rep=""))


if __name__ == "__main__":
    main()
