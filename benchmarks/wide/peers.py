"""What one would run without covjax. Each peer reads the same files, and does the same work.

None checks its input or makes a report. Imports are local, so that each pays only for its own.
"""

import functools
import os
import warnings
from pathlib import Path
from typing import Any

from benchmarks.networks.workloads import Workload
from benchmarks.timing import PLATFORM
from benchmarks.wide.files import HUB, PEER_MODEL, TABLE, TRUTH

# Of `benchmarks.ranking.made_up`. The round is the last of 80.
HUB_TARGET, HUB_ROUND = "wk inc flu hosp", "2025-04-12"
# Beyond this, covjax's grid skips support vectors.
MOST_SVR_ROWS = 3000
_TASK = ["model_id", "location", "reference_date", "horizon", "target_end_date"]


def _read(file: str) -> Any:
    import pandas as pd

    return pd.read_csv(file, engine="pyarrow")


def networks(contender: str, work: Workload) -> None:
    """A process for each core, with ensembles that stay in its cache; or one for the GPU."""
    from joblib import cpu_count

    if os.environ.get(PLATFORM) == "gpu":
        _team(1).train(contender, work)
        return
    share = work.models / cpu_count()
    models = int(min(8, max(share, 1)))
    turns = work._replace(models=models, epochs=round(work.epochs * share / models))
    _team(cpu_count()).train(contender, turns)


@functools.cache
def _team(processes: int) -> Any:
    from benchmarks.networks.teams import Team

    return Team(processes)


def grid_search() -> Any:
    """The same candidates of the compact grid, with as many folds and the same two refits."""
    import pandas as pd
    from sklearn import linear_model, model_selection, neural_network, pipeline, svm

    table = _read(TABLE)
    x = ((table - table.mean()) / table.std()).to_numpy()
    x, y, either = x[:, :-1], x[:, -1], [True, False]
    mlp = {
        "m": [neural_network.MLPRegressor(random_state=0)],
        "m__hidden_layer_sizes": [(10,), (25, 25)],
        "m__activation": ["relu", "tanh"],
    }
    grid = [
        {"m": [linear_model.LinearRegression()], "m__fit_intercept": either, "m__positive": either},
        {"m": [linear_model.Lasso()], "m__alpha": [1e-5, 1e-4, 1e-3, 1e-2]},
        mlp | {"m__solver": ["lbfgs"], "m__alpha": [1e-4, 0.1, 3.0]},
        mlp | {"m__learning_rate_init": [0.01], "m__alpha": [0.01]},
    ]
    if len(x) <= MOST_SVR_ROWS:
        grid.append({"m": [svm.SVR()], "m__C": [1.0, 10.0]})
    search = model_selection.GridSearchCV(
        pipeline.Pipeline([("m", svm.SVR())]), grid, scoring="neg_mean_absolute_error", n_jobs=-1
    )
    with warnings.catch_warnings(action="ignore"):
        search.fit(x[: len(x) * 4 // 5], y[: len(x) * 4 // 5]).best_estimator_.fit(x, y)
    return pd.DataFrame(search.cv_results_)


def scores_with_pandas() -> Any:
    """Every forecast's scores. Its quantiles are taken to be adjacent and in order."""
    rows = _read(TABLE)
    levels = rows["output_type_id"].unique()
    truth = _read(TRUTH).rename(columns={"date": "target_end_date"})
    tasks = rows[_TASK].iloc[:: len(levels)].merge(truth, "left")
    return tasks.assign(**_scores(tasks["cases"].to_numpy(), rows["value"].to_numpy(), levels))


def scores_with_polars() -> Any:
    """As `scores_with_pandas`."""
    import polars as pl

    rows = pl.read_csv(TABLE)
    levels = rows["output_type_id"].unique(maintain_order=True).to_numpy()
    truth = pl.read_csv(TRUTH).rename({"date": "target_end_date"})
    tasks = rows.select(_TASK).gather_every(len(levels))
    tasks = tasks.join(truth, ["location", "target_end_date"], "left", maintain_order="left")
    return tasks.with_columns(
        **_scores(tasks["cases"].to_numpy(), rows["value"].to_numpy(), levels)
    )


def _scores(observed: Any, values: Any, levels: Any) -> dict[str, Any]:
    """WIS on both scales, its three parts, the median's error, and coverage, for 23 levels."""
    import numpy as np

    def wis(excess: Any) -> Any:
        return 2 * (np.maximum(excess, 0).mean(1) - excess @ levels / len(levels))

    quantiles, side = values.reshape(-1, len(levels)), np.sign(levels - 0.5)
    excess = quantiles - observed[:, None]
    return {
        "wis": wis(excess),
        "wis_log": wis(np.log1p(quantiles) - np.log1p(observed)[:, None]),
        "dispersion": quantiles @ (2 * side * np.minimum(levels, 1 - levels)) / len(levels),
        "overprediction": np.maximum(excess, 0) @ (1 - side) / len(levels),
        "underprediction": np.maximum(-excess, 0) @ (1 + side) / len(levels),
        "absolute_error": abs(excess[:, 11]),
        "coverage_50": (excess[:, 6] <= 0) & (excess[:, 16] >= 0),
        "coverage_95": (excess[:, 1] <= 0) & (excess[:, 21] >= 0),
    }


def ranking(library: str) -> None:
    from benchmarks.ranking.peers import PEERS

    PEERS[library.lower()](Path(HUB))


def risks() -> Any:
    import joblib

    table = _read(TABLE)
    answers = table.drop(columns=["id", "age"])
    inputs = (answers == "yes").astype(float).assign(age=table["age"] / 100)
    return table[["id"]].assign(risk=joblib.load(PEER_MODEL).predict(inputs.to_numpy()))


def predictions() -> Any:
    import joblib
    import pandas as pd

    inputs = _read(TABLE).drop(columns="y").to_numpy()
    return pd.DataFrame({"prediction": joblib.load(PEER_MODEL).predict(inputs)})
