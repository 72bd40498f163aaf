"""The hub backtest by covjax, statsforecast and neuralforecast: scores, and seconds on all cores.

    python -m benchmarks.hub_peers [--peer-python PYTHON] [--only NAME] [--keep FOLDER]

Each contender runs in a fresh process, from import to forecasts, and covjax compiles anew.
The peers need pandas 2, so install them in an environment of their own and name its interpreter.
`--keep` saves each contender's result, and reuses those that are there.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.timing import ROOT

INTERVALS = [10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98]
FIRST_ORIGIN, LAST_WEEK, HORIZON = "2021-03-06", "2023-03-04", 4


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
        enable_progress_bar=False,
        enable_model_summary=False,
        logger=False,
        **settings,
    )
    return NeuralForecast([network], freq=frequency)


def by_covjax(counts: pd.DataFrame) -> pd.DataFrame:
    import covjax
    from benchmarks.hub import forecast_deaths

    covjax.configure()
    return forecast_deaths(counts)


def by_autoets(counts: pd.DataFrame) -> pd.DataFrame:
    """Fitted anew at every origin, as covjax is."""
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    series, origins = _for_peers(counts)
    peer = StatsForecast([AutoETS(alias="peer")], freq="W-SAT", n_jobs=-1)
    forecasts = peer.cross_validation(
        HORIZON, series.drop(columns="cases"), n_windows=origins, level=INTERVALS
    )
    return _as_hubverse(forecasts, median="peer")


def by_neural_mlp(counts: pd.DataFrame, weekly: bool) -> pd.DataFrame:
    """Trained further at every origin, as the library refits; or anew at every fourth.

    There is a process per core, each with its share of the origins.
    """
    series, origins = _for_peers(counts)
    shares = os.cpu_count() if weekly else origins // 4
    with ProcessPoolExecutor() as pool:
        parts = [
            pool.submit(_neural, series[series["ds"] <= ends[-1]], len(ends), weekly)
            for ends in np.array_split(np.unique(series["ds"])[-origins:], shares)
        ]
    return _as_hubverse(pd.concat([part.result() for part in parts]), median="peer-median")


def _neural(series: pd.DataFrame, origins: int, refit: bool) -> pd.DataFrame:
    """On covjax's inputs."""
    import torch

    torch.set_num_threads(1)
    peer = neural_forecaster(HORIZON, 7, "W-SAT", hist_exog_list=["cases"])
    return peer.cross_validation(series, n_windows=origins, refit=refit)


def _for_peers(counts: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """log(1 + counts) with gaps filled from the past, and the number of origins.

    The last week is repeated, so that the last origins have four weeks to forecast.
    """
    weeks = pd.date_range(counts["date"].min(), LAST_WEEK, freq="W-SAT")
    padded = pd.date_range(weeks[0], periods=len(weeks) + HORIZON - 1, freq="W-SAT", name="ds")
    wide = counts.pivot(index="date", columns="location").reindex(weeks).reindex(padded)
    logs = np.log1p(wide.where(wide >= 0).ffill().fillna(0)).stack(future_stack=True)
    series = logs.reset_index().rename(columns={"location": "unique_id", "deaths": "y"})
    return series, int(np.sum(weeks[:-1] >= FIRST_ORIGIN))


def _as_hubverse(forecasts: pd.DataFrame, median: str) -> pd.DataFrame:
    levels = {median: 0.5}
    for width in INTERVALS:
        levels |= {f"peer-lo-{width}": 0.5 - width / 200, f"peer-hi-{width}": 0.5 + width / 200}
    names = {"unique_id": "location", "cutoff": "reference_date", "ds": "target_end_date"}
    rows = forecasts.melt(list(names), list(levels)).rename(columns=names)
    return rows.drop(columns="variable").assign(
        target="deaths",
        horizon=(rows["target_end_date"] - rows["reference_date"]).dt.days // 7,
        output_type="quantile",
        output_type_id=rows["variable"].map(levels),
        value=np.expm1(rows["value"].astype(float)).clip(0).round(),
    )


CONTENDERS = {
    "covjax": by_covjax,
    "AutoETS": by_autoets,
    "neural-weekly": partial(by_neural_mlp, weekly=True),
    "neural-monthly": partial(by_neural_mlp, weekly=False),
}


def run(name: str, python: str, folder: Path) -> tuple[pd.DataFrame, float]:
    if not (record := folder / f"{name}.json").exists():
        with tempfile.TemporaryDirectory() as cache:
            start = time.perf_counter()
            subprocess.run(
                [python, "-m", "benchmarks.hub_peers", "--as", name, "--keep", str(folder)],
                cwd=ROOT,
                env=os.environ | {"COVJAX_CACHE_DIR": cache},
                stdout=sys.stderr,
                check=True,
            )
            record.write_text(json.dumps(time.perf_counter() - start))
    return pd.read_parquet(folder / f"{name}.parquet"), json.loads(record.read_text())


def compare(names: list[str], peer_python: str, folder: Path) -> pd.DataFrame:
    from benchmarks.hub import against_the_hub
    from covjax.data.sources import SOURCES

    folder.mkdir(parents=True, exist_ok=True)
    SOURCES["hub"].load().to_parquet(folder / "counts.parquet")
    forecasts, seconds = {}, {}
    for name in names:
        python = sys.executable if name == "covjax" else peer_python
        forecasts[name], seconds[name] = run(name, python, folder)
    table = against_the_hub(forecasts).reset_index()
    return table.assign(seconds=table["model"].map(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--only", choices=CONTENDERS, action="append")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--as", dest="contender", choices=CONTENDERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contender:
        forecasts = CONTENDERS[options.contender](pd.read_parquet(options.keep / "counts.parquet"))
        forecasts.to_parquet(options.keep / f"{options.contender}.parquet")
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        table = compare(options.only or list(CONTENDERS), options.peer_python, folder)
    print(
        table.to_json(orient="records") if options.json else table.round(3).to_string(index=False)
    )


if __name__ == "__main__":
    main()
