"""What one would run without covjax. Each peer reads the same file, and gives its result table.

None checks its input or makes a report. Imports are local, so that each pays only for its own.
"""

import functools
import json
import os
import warnings
from pathlib import Path
from typing import Any

from benchmarks.timing import PLATFORM
from benchmarks.wide.files import PEER_MODEL, TABLE, TRUTH, WORKLOADS

INTERVALS = [10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98]


def _read(file: str) -> Any:
    import pandas as pd

    return pd.read_csv(file, engine="pyarrow")


def networks(contender: str) -> None:
    """Only the training: networks of the sizes, batches and steps that covjax trained.

    Each gets log-cosh and plain Adam, with no validation, prediction or statistics.
    """
    from benchmarks.networks.workloads import Workload

    listed = json.loads(Path(WORKLOADS).read_bytes())
    processes = 1 if listed["platform"] == "gpu" else listed["cores"]
    for fields in listed["workloads"]:
        work = Workload(**fields | {"hidden": tuple(fields["hidden"])})
        share = work.models / processes
        # On a CPU, an ensemble that outgrows the cache slows down.
        most = share if listed["platform"] == "gpu" else 8 if sum(work.hidden) > 400 else 64
        turns = -(-share // most)
        models = max(1, round(share / turns))
        epochs = max(1, round(work.epochs * share / models))
        _team(processes).train(contender, work._replace(models=models, epochs=epochs))


@functools.cache
def _team(processes: int) -> Any:
    from benchmarks.networks.teams import Team

    return Team(processes)


def grid_search() -> Any:
    """covjax's compact grid but for its logistic family, with the same folds and refits."""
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
    if len(x) <= 3000:  # beyond that, covjax skips it too
        grid.append({"m": [svm.SVR()], "m__C": [1.0, 10.0]})
    search = model_selection.GridSearchCV(
        pipeline.Pipeline([("m", svm.SVR())]), grid, scoring="neg_mean_absolute_error", n_jobs=-1
    )
    with warnings.catch_warnings(action="ignore"):
        search.fit(x[: len(x) * 4 // 5], y[: len(x) * 4 // 5]).best_estimator_.fit(x, y)
    return pd.DataFrame(search.cv_results_)


def _series() -> Any:
    import numpy as np

    table = _read(TABLE).set_axis(["unique_id", "ds", "y"], axis=1)
    return table.assign(ds=table["ds"].astype("datetime64[ns]"), y=np.log1p(table["y"]))


def autoets(horizon: int) -> Any:
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    peer = StatsForecast([AutoETS(season_length=7)], freq="D", n_jobs=-1)
    return peer.forecast(horizon, _series(), level=INTERVALS)


def neural_forecaster(horizon: int, inputs: int, frequency: str, **settings: Any) -> Any:
    """neuralforecast's MLP, with the best of eight settings on the hub's first year."""
    from neuralforecast import NeuralForecast
    from neuralforecast.losses.pytorch import MQLoss
    from neuralforecast.models import MLP

    network = MLP(
        horizon,
        input_size=inputs,
        hidden_size=128,
        loss=MQLoss(level=INTERVALS),
        learning_rate=3e-3,
        num_lr_decays=2,
        windows_batch_size=256,
        alias="peer",
        accelerator=os.environ.get(PLATFORM, "auto"),  # "gpu" fails if this PyTorch finds none
        enable_progress_bar=False,
        enable_model_summary=False,
        logger=False,
        **settings,
    )
    return NeuralForecast([network], freq=frequency)


def neuralforecast(horizon: int) -> Any:
    """One network and one fit. covjax fits four at each of several origins, to calibrate."""
    peer = neural_forecaster(horizon, 49, "D")
    peer.fit(_series())
    return peer.predict()


def weighted_interval_score() -> Any:
    """WIS alone, without its parts, coverage or a baseline."""
    import numpy as np

    truth = _read(TRUTH).rename(columns={"date": "target_end_date"})
    rows = _read(TABLE).merge(truth)
    error, level = rows["cases"] - rows["value"], rows["output_type_id"]
    rows["wis"] = 2 * np.maximum(level * error, (level - 1) * error)
    return rows.groupby(["location", "reference_date", "horizon"])["wis"].mean().reset_index()


def risks() -> Any:
    """An unknown answer counts as half a yes, where covjax averages over both."""
    import joblib

    table = _read(TABLE)
    answers = table.drop(columns=["id", "age"])
    inputs = ((answers == "yes") + answers.isna() / 2).assign(age=table["age"] / 100)
    return table[["id"]].assign(risk=joblib.load(PEER_MODEL).predict(inputs.to_numpy()))


def predictions() -> Any:
    import joblib
    import pandas as pd

    inputs = _read(TABLE).drop(columns="y").to_numpy()
    return pd.DataFrame({"prediction": joblib.load(PEER_MODEL).predict(inputs)})
