"""The default forecaster against the European hub, and on COVID-19 cases.

    python -m benchmarks.hub [--only deaths|cases|districts] [--json]

Its settings were chosen partly on the hub's data before March 2022, so the later year is
reported apart. covjax sees JHU's revised counts; the hub's teams saw the first reports.
"""

import argparse
import json

import pandas as pd

import covjax
from covjax.data.sources import SOURCES

FIRST_ORIGIN, LATER = "2021-03-06", "2022-03-01"
ENSEMBLE = "EuroCOVIDhub-ensemble"
TASK = ["location", "target_end_date", "horizon"]
SHOWN = ["relative_wis", "relative_wis_log", "coverage_50", "coverage_95", "forecasts"]


def forecast_deaths(counts: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    columns = {"target": "deaths", "time": "date", "unit": "location", "features": ["cases"]}
    return covjax.forecast(counts, **columns, backtest_from=FIRST_ORIGIN, seed=seed).forecast


def against_the_hub(contenders: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Scores relative to the hub's ensemble, on the tasks that its baseline answered too."""
    hub = SOURCES["hub-forecasts"].load()
    tasks = hub.groupby(TASK)["model_id"].nunique().loc[lambda models: models == 2].reset_index()
    named = [frame.assign(model_id=name) for name, frame in contenders.items()]
    forecasts = pd.concat([*named, hub]).merge(tasks[TASK])
    result = covjax.score(forecasts, SOURCES["hub"].load(), baseline=ENSEMBLE)
    later = result.scores["reference_date"] >= LATER
    result.scores["period"] = later.map({False: "first year", True: "later year"})
    table = pd.concat([result.by().assign(period="both years"), result.by("period")])
    return table.set_index(["period", "model"]).sort_index()[SHOWN]


def deaths(seed: int) -> pd.DataFrame:
    return against_the_hub({"covjax": forecast_deaths(SOURCES["hub"].load(), seed)})


def cases(seed: int) -> pd.DataFrame:
    return _against_drift("hub", "location", FIRST_ORIGIN, seed)


def districts(seed: int) -> pd.DataFrame:
    """The first wave's totals, and then two years of daily new cases."""
    waves = SOURCES["rki-waves"].load()
    waves["cases"] = waves.groupby("district")["cases"].diff()
    tables = {
        "bundled totals": _against_drift("bundled", "district", "2020-04-05", seed),
        # The last days of that source are incomplete.
        "rki-waves, daily": _against_drift(
            waves[waves["date"] <= "2022-02-05"], "district", "2021-02-06", seed
        ),
    }
    return pd.concat(tables, names=["data"])


def _against_drift(data: str | pd.DataFrame, unit: str, start: str, seed: int) -> pd.DataFrame:
    table = SOURCES[data].load() if isinstance(data, str) else data
    result = covjax.forecast(
        table, target="cases", time="date", unit=unit, backtest_from=start, seed=seed
    )
    means = result.backtest().set_index("model")
    relative = {f"relative_{s}": means[s] / means[s]["drift"] for s in ("wis", "wis_log")}
    return means.assign(**relative)[SHOWN]


def main() -> None:
    parts = {"deaths": deaths, "cases": cases, "districts": districts}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    covjax.configure()
    results = {name: parts[name](options.seed).reset_index() for name in options.only or parts}
    if options.json:
        print(json.dumps({name: table.to_dict("records") for name, table in results.items()}))
        return
    for name, table in results.items():
        print(f"{name}\n{table.round(3).to_string(index=False)}\n")


if __name__ == "__main__":
    main()
