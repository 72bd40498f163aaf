"""Scripts that rank the made-up hub with scoringrules: `python -m benchmarks.ranking.peers`.

They give the same table as covjax, but check nothing, resample nothing and draw nothing.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import scoringrules

TARGET, BASELINE = "wk inc flu hosp", "hub-baseline"
TASK = ["reference_date", "horizon", "target_end_date", "location"]
LEVELS = np.array([0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99])


def with_polars(hub: Path) -> dict[str, dict[str, float]]:
    """One lazy query a team, since teams order their columns differently."""
    import polars as pl

    types = {"horizon": pl.Int8, "value": pl.Float64}
    truth = pl.read_csv(
        hub / "target-data/time-series.csv", schema_overrides={"location": pl.String}
    )
    teams = sorted((hub / "model-output").iterdir())
    frames = []
    for number, team in enumerate(teams):
        forecasts = (
            pl.scan_csv(team / "*.csv", infer_schema=False, schema_overrides=types)
            .filter(pl.col("target") == TARGET, pl.col("output_type") == "quantile")
            .group_by(TASK)
            # Quantiles rise with their levels, so this is quicker than sorting by level.
            .agg(pl.col("value").sort())
            .join(truth.lazy(), on=["target_end_date", "location"])
            .collect()
        )
        quantiles = forecasts["value"].list.to_array(len(LEVELS)).to_numpy()
        scores = _scores(forecasts["observation"].to_numpy(), quantiles)
        frames.append(forecasts.select(TASK).with_columns(team=number, **scores))
    rows = pl.concat(frames).with_columns(task=pl.struct(TASK).rank("dense") - 1)
    return _table(
        [team.name for team in teams], {name: rows[name].to_numpy() for name in rows.columns[4:]}
    )


def with_pandas(hub: Path) -> dict[str, dict[str, float]]:
    """A thread a core, and Arrow's reader."""
    import pandas as pd
    import pyarrow as pa
    from pyarrow import csv

    codes = pa.dictionary(pa.int32(), pa.string())
    types = dict.fromkeys([*TASK, "target", "output_type", "output_type_id"], codes)
    options = csv.ConvertOptions(column_types=types | {"value": pa.float64()})
    truth = pd.read_csv(hub / "target-data/time-series.csv", dtype={"location": str})
    teams = sorted((hub / "model-output").iterdir())

    def score(number: int) -> pd.DataFrame:
        files = sorted(teams[number].iterdir())
        rows = pa.concat_tables(csv.read_csv(f, convert_options=options) for f in files).to_pandas()
        rows = rows[(rows["target"] == TARGET) & (rows["output_type"] == "quantile")]
        order = np.argsort(rows.groupby(TASK, sort=False).ngroup().to_numpy(), kind="stable")
        quantiles = np.sort(rows["value"].to_numpy()[order].reshape(-1, len(LEVELS)))
        tasks = rows[TASK].iloc[order[:: len(LEVELS)]].astype(str)
        observed = tasks.merge(truth, "left", on=["target_end_date", "location"])["observation"]
        return tasks.assign(team=number, **_scores(observed.to_numpy(), quantiles))

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        rows = pd.concat(pool.map(score, range(len(teams))))
    rows["task"] = rows.groupby(TASK).ngroup()
    return _table(
        [team.name for team in teams], {name: rows[name].to_numpy() for name in rows.columns[4:]}
    )


def _scores(observed: np.ndarray, quantiles: np.ndarray) -> dict[str, np.ndarray]:
    """The CRPS from quantiles is the WIS."""
    return {
        "wis": scoringrules.crps_quantile(observed, quantiles, LEVELS),
        "wis_log": scoringrules.crps_quantile(np.log1p(observed), np.log1p(quantiles), LEVELS),
        "coverage_50": (quantiles[:, 6] <= observed) & (observed <= quantiles[:, 16]),
        "coverage_95": (quantiles[:, 1] <= observed) & (observed <= quantiles[:, 21]),
    }


def _table(models: list[str], rows: dict[str, np.ndarray]) -> dict[str, dict[str, float]]:
    team, task = rows["team"], rows["task"]
    made = np.zeros((len(models), task.max() + 1))
    made[team, task] = 1
    table = {"share": made.mean(1)}
    for name in "coverage_50", "coverage_95":
        table[name] = np.bincount(team, rows[name]) / made.sum(1)
    for name, skill in ("wis", "relative_skill"), ("wis_log", "relative_skill_log"):
        scores = np.zeros_like(made)
        scores[team, task] = rows[name]
        sums = scores @ made.T
        theta = np.exp(np.nanmean(np.log(sums / sums.T), axis=1))
        table[skill] = theta / theta[models.index(BASELINE)]
    return {model: {name: table[name][i] for name in table} for i, model in enumerate(models)}


PEERS = {"polars": with_polars, "pandas": with_pandas}

if __name__ == "__main__":
    print(json.dumps({"models": PEERS[sys.argv[1]](Path(sys.argv[2]))}))
