"""Made-up tables for each feature. Each function writes its files into the current folder."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.branch_tables import branched
from benchmarks.ranking.made_up import write_hub
from benchmarks.wide.files import HUB, MODEL, PEER_MODEL, TABLE, TRUTH


def _regression(rows: int, features: int) -> pd.DataFrame:
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, features))
    y = np.tanh(x @ rng.normal(size=features) / 2) + np.abs(x[:, 0]) + rng.normal(0, 0.3, rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=y).round(5)


def regression(rows: int, features: int) -> None:
    _regression(rows, features).to_csv(TABLE, index=False)


def classes(rows: int, features: int) -> None:
    """Three classes of unequal size, and a feature of labels."""
    table = _regression(rows, features)
    table["x1"] = pd.qcut(table["x1"], 5, list("caebd"))
    table["y"] = pd.qcut(table["y"], [0, 0.6, 0.9, 1], ["mild", "moderate", "severe"])
    table.to_csv(TABLE, index=False)


def cohort(rows: int, features: int) -> None:
    """Cases over each person's years at risk, in two arms that differ in a covariate."""
    rng, table = np.random.default_rng(rows + 1), _regression(rows, features)
    treated, years = table["x0"] + rng.logistic(size=rows) > 0, rng.uniform(0.5, 4, rows).round(2)
    cases = rng.poisson(years * np.exp(table.pop("y") / 2 - 0.3 * treated - 2))
    arms = np.where(treated, "treated", "control")
    table.assign(arm=arms, years=years, cases=cases).to_csv(TABLE, index=False)


def groups(units: int, features: int, days: int) -> None:
    """Two regions on a map; with several days, a panel."""
    rng, table = np.random.default_rng(0), _regression(units, features)
    table = table.assign(
        unit=range(units), lon=rng.uniform(-5, 5, units), lat=rng.uniform(40, 50, units)
    )
    table["region"] = np.where(table["lat"] > 46, "north", "south")
    if days > 1:
        table = table.merge(pd.DataFrame({"day": range(days)}), how="cross")
        table["y"] += np.sqrt(table["day"]) / 2 + rng.normal(0, 0.1, len(table))
    table.to_csv(TABLE, index=False)


def branches(rows: int, features: int, count: int) -> None:
    known = branched("curves", count, features, rows, np.random.default_rng(rows))
    known.table.to_csv(TABLE, index=False)


def _counts(series: int, days: int) -> pd.DataFrame:
    """Waves with a weekly rhythm, as Poisson counts."""
    rng, day = np.random.default_rng(series), np.arange(days)
    waves = np.sin(day / rng.uniform(15, 40, (series, 1))) + rng.normal(4, 1, (series, 1))
    counts = rng.poisson(np.exp(waves) * np.array([0.5, 0.4, 1.6, 1.3, 1.1, 1.1, 1])[day % 7])
    places = [f"place {i}" for i in range(series)]
    index = pd.MultiIndex.from_product([places, pd.date_range("2021-01-02", periods=days)])
    return pd.DataFrame({"cases": counts.ravel()}, index.set_names(["location", "date"]))


def counts(series: int, days: int) -> None:
    _counts(series, days).to_csv(TABLE)


def forecasts(series: int, origins: int) -> None:
    """Two models' weekly forecasts of 23 quantiles for seven days, and their truth."""
    from covjax.metrics import LEVELS

    (truth := _counts(series, 7 * origins + 42)).to_csv(TRUTH)
    made = truth.reset_index().rename(columns={"date": "reference_date"})
    made = made[made["reference_date"].isin(truth.index.levels[1][28:-14:7])]
    each = {"model_id": ["baseline", "mine"], "horizon": range(1, 8), "output_type_id": LEVELS}
    for name, values in each.items():
        made = made.merge(pd.DataFrame({name: values}), how="cross")
    made.assign(
        target="cases",
        target_end_date=made["reference_date"] + pd.to_timedelta(made["horizon"], "D"),
        output_type="quantile",
        value=(
            made["cases"] * (2 + (made["model_id"] == "baseline")) * made["output_type_id"]
        ).round(2),
    ).drop(columns="cases").to_csv(TABLE, index=False)


def hub(files: int, rounds: int) -> None:
    write_hub(Path(HUB), files, rounds, seed=files)


def people(rows: int) -> None:
    """Answers, and a scikit-learn network of the shipped model's size to score them with."""
    from sklearn.neural_network import MLPRegressor

    from covjax.analyses.risk.answers import QUESTIONS

    rng = np.random.default_rng(rows)
    table = pd.DataFrame({name: rng.choice(["no", "no", "yes"], rows) for name in QUESTIONS})
    table.assign(age=rng.integers(0, 100, rows), id=range(rows)).to_csv(TABLE, index=False)
    _save(
        MLPRegressor(hidden_layer_sizes=3, activation="logistic"), _regression(99, len(QUESTIONS))
    )


def new_rows(rows: int, features: int) -> None:
    """Rows to predict, and a saved network of 40 × 40 units from each side."""
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    import covjax

    regression(rows, features)
    known, network = _regression(200, features), {"hidden_layer_sizes": [[40, 40]]}
    covjax.save(covjax.search(known, "y", grid={"mlp": network}).model, MODEL)
    _save(make_pipeline(StandardScaler(), MLPRegressor(hidden_layer_sizes=(40, 40))), known)


def _save(model: object, table: pd.DataFrame) -> None:
    import warnings

    import joblib

    with warnings.catch_warnings(action="ignore"):
        joblib.dump(model.fit(table.drop(columns="y").to_numpy(), table["y"]), PEER_MODEL)
