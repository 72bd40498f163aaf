import json

import numpy as np
import pandas as pd
import pytest

LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975]


class MadeUpHub:
    """A hub like FluSight: rounds on Saturdays, whose horizon 0 ends on that day.

    A test changes `task`, `round` or `data` before it calls `write`.
    """

    def __init__(self, folder):
        self.folder, self.weeks = folder, pd.date_range("2024-01-06", periods=44, freq="7D")
        places, random = ["01", "02", "US"], np.random.default_rng(0)
        self.data = pd.DataFrame(
            {
                "target": "wk inc hosp",
                "target_end_date": np.tile(self.weeks[:40], 3),
                "location": np.repeat(places, 40),
                "location_name": np.repeat(["Aland", "Borland", "All"], 40),
                "observation": random.poisson(np.repeat([50, 200, 250], 40)),
            }
        )
        ids = {
            "reference_date": self.days(self.weeks[30:41]),
            "target": ["wk inc hosp"],
            "horizon": [-1, 0, 1, 2],
            "target_end_date": self.days(self.weeks),
            "location": places,
        }
        sample = {"type": "character", "max_length": 6, "min_samples_per_task": 100}
        sample |= {"max_samples_per_task": 100}
        sample |= {"compound_taskid_set": ["reference_date", "location", "target"]}
        self.task = {
            "task_ids": {name: self.optional(values) for name, values in ids.items()},
            "output_type": {
                "quantile": {
                    "output_type_id": {"required": LEVELS},
                    "is_required": True,
                    "value": {"type": "double", "minimum": 0},
                },
                "sample": {
                    "output_type_id_params": sample,
                    "is_required": False,
                    "value": {"type": "integer", "minimum": 0},
                },
            },
            "target_metadata": [self.target("wk inc hosp")],
        }
        self.round = {
            "round_id_from_variable": True,
            "round_id": "reference_date",
            "model_tasks": [self.task],
            "submissions_due": {"relative_to": "reference_date", "start": -6, "end": -3},
        }
        self.config, self.admin = {"rounds": [self.round]}, {"file_format": ["csv"]}

    @staticmethod
    def days(dates):
        return list(pd.DatetimeIndex(dates).strftime("%Y-%m-%d"))

    @staticmethod
    def optional(values):
        return {"required": None, "optional": values}

    @staticmethod
    def target(name, unit="week", **keys):
        about = {"target_id": name, "target_keys": keys or {"target": name}}
        return about | {"is_step_ahead": bool(unit)} | ({"time_unit": unit} if unit else {})

    def write(self, data="time-series.csv"):
        for name, content in ("tasks", self.config), ("admin", self.admin):
            self.path(f"hub-config/{name}.json").write_text(json.dumps(content))
        if data:
            self.data.to_csv(self.path(f"target-data/{data}"), index=False)
        return self.folder

    def path(self, name):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def forecasts(self, week, seed=0, horizons=(0, 1, 2)):
        """A round's quantiles, scattered around the series' means."""
        random, rows = np.random.default_rng([week, seed]), []
        for place, mean in ("01", 50), ("02", 200), ("US", 250):
            for horizon in horizons:
                values = mean + random.normal(0, 5 + seed) + np.array([-20, -7, 0, 7, 20])
                made, end = self.days(self.weeks[[week, week + horizon]])
                task = made, "wk inc hosp", horizon, end, place, "quantile"
                rows += [(*task, *pair) for pair in zip(LEVELS, values.round(2), strict=True)]
        columns = "reference_date target horizon target_end_date location output_type"
        return pd.DataFrame(rows, columns=[*columns.split(), "output_type_id", "value"])

    def file(self, model, week, suffix="csv"):
        return self.path(f"model-output/{model}/{self.weeks[week].date()}-{model}.{suffix}")

    def enter(self, model, weeks, seed):
        """Write a model's files, and give all their rows."""
        frames = [self.forecasts(week, seed) for week in weeks]
        for week, frame in zip(weeks, frames, strict=True):
            frame.to_csv(self.file(model, week), index=False)
        return pd.concat(frames).assign(model_id=model)

    def versions(self):
        """Make the data a history: each Wednesday, the newest week is first reported at half."""
        tables = []
        for last in self.weeks[25:40]:
            table = self.data[self.data["target_end_date"] <= last].copy()
            table.loc[table["target_end_date"] == last, "observation"] //= 2
            tables.append(table.assign(as_of=last + pd.Timedelta(days=4)))
        self.data = pd.concat([*tables, self.data.assign(as_of=pd.Timestamp("2025-06-01"))])


@pytest.fixture
def hub(tmp_path):
    return MadeUpHub(tmp_path / "hub")
