"""Store small runs in today's format, for `test_stored_runs.py` to keep opening.

    python tests/runs/store_runs.py

Run it once when a format is about to be released. It leaves runs that are already stored alone.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import covjax
from covjax.data import write_csv
from covjax.saving import FORMAT_VERSION

FOLDER = Path(__file__).with_name(f"format-{FORMAT_VERSION}")


def fresh_models():
    """Models of today's analyses, which may have fields that no migrated one uses, with rows."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=60), "kind": rng.choice(["a", "b", "c"], 60)})
    table["y"] = 10 + table["x"] ** 2 + (table["kind"] == "b") + rng.normal(0, 0.1, 60)
    grid = {"mlp": {"hidden_layer_sizes": [[4]]}}
    yield (
        "new-search",
        covjax.search(table, "y", features=["x", "kind"], grid=grid).model,
        table[:5],
    )
    gaps = table.assign(x=table["x"].mask(table.index % 9 == 0))
    grid = {"network": {"width": 4}}
    yield "new-network", covjax.search(gaps, "y", grid=grid).model, gaps[:5]
    yield "new-blend", covjax.search(gaps, "y", models=["ridge", "boosting"]).model, gaps[:5]
    patients = table.drop(columns="y").assign(outcome=table["x"] + rng.normal(size=60) > 0)
    yield "new-risk", covjax.train("risk", data=patients).model, patients[:5]
    counts = table[["x"]].assign(people=rng.integers(500, 2000, 60))
    counts["cases"] = rng.poisson(counts["people"] * rng.choice([0.02, 0.2], 60))
    yield "new-branches", covjax.branches(counts, "cases", exposure="people").model, counts[:5]
    weeks = pd.DataFrame({"date": pd.date_range("2021-01-02", periods=30, freq="7D")})
    weeks["count"] = rng.poisson(50, 30)
    yield (
        "new-forecast",
        covjax.forecast(weeks, target="count", time="date", horizon=2, model="mlp").model,
        weeks,
    )


def main():
    for old in Path(__file__).with_name("format-1").iterdir():
        if not (run := FOLDER / old.name).exists():
            covjax.save(covjax.load(old), run)
            for name in "rows.csv", "expected.csv":
                shutil.copy(old / name, run)
    for name, model, rows in fresh_models():
        if not (run := FOLDER / name).exists():
            covjax.save(model, run)
            write_csv(rows, run / "rows.csv")
            write_csv(model.predict(rows)[["prediction"]], run / "expected.csv")


if __name__ == "__main__":
    main()
