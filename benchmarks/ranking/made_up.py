"""A made-up hub. As in real ones, teams differ in column order, quoting, digits and coverage."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from scipy.special import ndtri

from covjax.metrics import LEVELS

TARGET, TREND, BASELINE = "wk inc flu hosp", "wk flu hosp rate change", "hub-baseline"
HORIZONS = [-1, 0, 1, 2, 3]
LOCATIONS = ["US", *(f"{code:02}" for code in range(1, 53))]
CATEGORIES = ["large_decrease", "decrease", "stable", "increase", "large_increase"]


def write_hub(folder: Path, files: int = 3000, rounds: int = 60, seed: int = 0) -> None:
    """Write `files` submissions of about 6,700 rows each, the truth and tasks.json."""
    random = np.random.default_rng(seed)
    weeks = pd.date_range("2023-09-02", periods=rounds + 9, freq="7D").date
    seasons = np.sin(np.arange(len(weeks))[:, None] / 8 + random.random(len(LOCATIONS)))
    truth = random.poisson(np.exp(random.uniform(3, 7, len(LOCATIONS)) + 1.5 * seasons))
    _write_truth(folder, weeks, truth)
    _write_tasks(folder, weeks[5:-4], weeks)
    # The baseline answers every round, and the other teams nine in ten.
    teams = int(np.ceil(files / rounds / 0.9))
    others = random.permutation(np.arange(rounds, teams * rounds))[: files - rounds]
    for team, turn in (divmod(int(slot), rounds) for slot in [*range(rounds), *np.sort(others)]):
        model = f"team{team}-model" if team else BASELINE
        rows = _submission(random, team, weeks, 5 + turn, truth)
        columns = (
            np.random.default_rng(team).permutation(rows.columns) if team % 2 else rows.columns
        )
        path = folder / "model-output" / model / f"{weeks[5 + turn]}-{model}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        # R's write.csv puts quotation marks around every text.
        options = csv.WriteOptions(quoting_style="none" if team % 3 else "needed")
        csv.write_csv(pa.Table.from_pandas(rows[columns], preserve_index=False), path, options)


def _submission(
    random: np.random.Generator, team: int, weeks: np.ndarray, now: int, truth: np.ndarray
) -> pd.DataFrame:
    """Log-normal quantiles around the truth, and from some teams the trend's categories too."""
    places = len(LOCATIONS) - 3 * (team % 7 == 6)
    place, step, level = np.indices((places, len(HORIZONS), len(LEVELS))).reshape(3, -1)
    horizon = np.take(HORIZONS, step)
    spread = (0.1 + 0.05 * step) * (2 if team == 0 else 1 + team % 10 / 10)
    miss = random.normal(size=(places, len(HORIZONS)))[place, step]
    values = truth[now + horizon, place] * np.exp(spread * (miss + ndtri(LEVELS[level])))

    def rows(target: str, kind: str, place: np.ndarray, horizon: np.ndarray) -> dict[str, object]:
        return {
            "reference_date": weeks[now],
            "target": target,
            "horizon": horizon,
            "target_end_date": weeks[now + horizon],
            "location": pd.array(LOCATIONS, "str").take(place),
            "output_type": kind,
        }

    ids = pd.array([f"{level:g}" for level in LEVELS], "str").take(level)
    answers = {"output_type_id": ids, "value": values.round([0, 2, 4, 12][team % 4])}
    parts = [pd.DataFrame(rows(TARGET, "quantile", place, horizon) | answers)]
    if team % 5 < 3:
        place, horizon, category = np.indices((places, 4, len(CATEGORIES))).reshape(3, -1)
        answers = {"output_type_id": pd.array(CATEGORIES, "str").take(category), "value": 0.2}
        parts.append(pd.DataFrame(rows(TREND, "pmf", place, horizon) | answers))
    return pd.concat(parts)


def _write_truth(folder: Path, weeks: np.ndarray, truth: np.ndarray) -> None:
    week, place = np.indices(truth.shape).reshape(2, -1)
    series = {"target_end_date": weeks[week], "location": np.take(LOCATIONS, place)}
    (folder / "target-data").mkdir(parents=True)
    table = pd.DataFrame({"target": TARGET, **series, "observation": truth.ravel()})
    table.to_csv(folder / "target-data" / "time-series.csv", index=False)


def _write_tasks(folder: Path, rounds: np.ndarray, weeks: np.ndarray) -> None:
    def task(target: str, kind: str, ids: list) -> dict[str, object]:
        values = {
            "reference_date": list(map(str, rounds)),
            "target": [target],
            "horizon": HORIZONS,
            "target_end_date": list(map(str, weeks)),
            "location": LOCATIONS,
        }
        output = {"output_type_id": {"required": ids}, "value": {"type": "double", "minimum": 0}}
        about = {"target_id": target, "target_keys": {"target": target}}
        return {
            "task_ids": {name: {"required": None, "optional": own} for name, own in values.items()},
            "output_type": {kind: output | {"is_required": kind == "quantile"}},
            "target_metadata": [about | {"is_step_ahead": True, "time_unit": "week"}],
        }

    tasks = [task(TARGET, "quantile", LEVELS.tolist()), task(TREND, "pmf", CATEGORIES)]
    only = {"round_id_from_variable": True, "round_id": "reference_date", "model_tasks": tasks}
    (folder / "hub-config").mkdir()
    (folder / "hub-config" / "tasks.json").write_text(json.dumps({"rounds": [only]}))
