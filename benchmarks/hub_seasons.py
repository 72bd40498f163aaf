"""The default forecaster on real seasons, beside FluSight's ensemble, Chronos-2 and STL + ETS.

    python -m benchmarks.hub_seasons [--flusight HUB] [--respinow FOLDER] [--wide]
                                     [--peer-python PYTHON] [--only NAME] [--keep FOLDER]

HUB is a clone of cdcepi/FluSight-forecast-hub, and FOLDER the `data` of KITmetricslab/RESPINOW-Hub.
Each contender runs in a fresh process, timed from import to forecasts, and covjax compiles anew.
`--keep` saves each contender's forecasts, and reuses those that are there.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import covjax
from benchmarks.hub_contenders import CONTENDERS, HORIZON, LEVELS, QUANTILES, TASK
from benchmarks.timing import measure
from covjax.metrics import interval_scores

TARGET = "wk inc flu hosp"
SEASONS = {"2023-24": ("2023-10-07", "2024-05-04"), "2024-25": ("2024-11-16", "2025-05-31")}
# Chronos-2 takes many seconds an origin on these long series. Eleven weeks do not divide a year,
# so the origins fall on other weeks each season.
GERMAN_START, GERMAN_EVERY = "2022-01-02", 11
PEERS = ["Chronos-2", "STL+ETS"]
SHORT_WEEKS, SHORT_SERIES = 12, 200


class Bench(NamedTuple):
    """Runs the contenders that are wanted, and keeps their forecasts in `folder`."""

    wanted: list[str]
    peer_python: str
    folder: Path

    def run(
        self, label: str, table: pd.DataFrame, start: str, every: int, names: list[str]
    ) -> dict:
        """Each contender's forecasts, with the seconds that they took."""
        source, found = self.folder / f"{label}.parquet", {}
        table.to_parquet(source)
        for name in (name for name in names if name in self.wanted):
            out, seconds = (self.folder / f"{label}-{name}.{end}" for end in ("parquet", "json"))
            if not seconds.exists():
                python = sys.executable if name == "covjax" else self.peer_python
                arguments = map(str, [name, source, out, start, every])
                took = measure(["-m", "benchmarks.hub_contenders", *arguments], python=python)
                seconds.write_text(json.dumps(took.seconds))
            found[name] = pd.read_parquet(out), json.loads(seconds.read_text())
        return found


def scored(found: dict, truth: pd.DataFrame, references: list[str]) -> pd.DataFrame:
    """WIS over the best reference's, on the tasks that all answered and that have a truth."""
    forecasts = {name: frame.set_index(TASK)[QUANTILES] for name, (frame, _) in found.items()}
    tasks = pd.concat(forecasts, axis=1, join="inner").index.to_frame(index=False)
    tasks["date"] = tasks["reference_date"] + pd.to_timedelta(7 * tasks["horizon"], "D")
    tasks = tasks.merge(truth.dropna()).set_index(TASK)
    rows = {}
    for name, frame in forecasts.items():
        scores = interval_scores(
            tasks["value"].to_numpy(), frame.loc[tasks.index].to_numpy(), LEVELS
        )
        rows[name] = {key: scores[key].mean() for key in ("wis", "wis_log", "coverage_95")}
        rows[name] |= {"forecasts": len(tasks), "seconds": found[name][1]}
    table = pd.DataFrame(rows).T
    best = table.loc[[name for name in references if name in rows] or [name], ["wis", "wis_log"]]
    table[["wis", "wis_log"]] /= best.min()
    return table


def flusight(hub: Path, bench: Bench) -> dict[str, pd.DataFrame]:
    """Each round on the version that stood before it, judged by the last. `US` is not scored."""
    table = _read(next((hub / "target-data").glob("time-series.*")))
    table = table[table["target"] == TARGET].rename(columns={"observation": "value"})
    table["as_of"], table["date"] = map(pd.to_datetime, (table["as_of"], table["target_end_date"]))
    table = table[["as_of", "date", "location", "value"]]
    truth = table[table["as_of"] == table["as_of"].max()].drop(columns="as_of")
    truth = truth[truth["location"] != "US"]
    ensemble, results = _submissions(hub, "FluSight-ensemble"), {}
    for season, (start, end) in SEASONS.items():
        found = bench.run(season, table[table["as_of"] < end], start, 1, ["covjax", "Chronos-2"])
        found["ensemble"] = ensemble, np.nan
        results[f"FluSight {season}"] = scored(found, truth, ["ensemble"])
    return results | _short("FluSight", truth[truth["date"] >= SEASONS["2024-25"][0]], bench)


def _submissions(hub: Path, model: str) -> pd.DataFrame:
    """The hub's horizon 0 is one week after the last data."""
    rows = pd.concat(map(_read, sorted((hub / "model-output" / model).glob("2*"))))
    rows = rows[(rows["target"] == TARGET) & (rows["output_type"] == "quantile")]
    rows = rows.assign(
        reference_date=pd.to_datetime(rows["reference_date"]) - pd.Timedelta(weeks=1),
        horizon=rows["horizon"].astype(int) + 1,
        level=[f"{float(level):g}" for level in rows["output_type_id"]],
    )
    return rows.pivot(index=TASK, columns="level", values="value").reset_index()


def _read(path: Path) -> pd.DataFrame:
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    return pd.read_csv(path, dtype={"location": str, "output_type_id": str})


def german(folder: Path, bench: Bench) -> dict[str, pd.DataFrame]:
    """Each disease is a table of its own, with a series for each region and age group."""
    results, tables = {}, []
    for path in sorted(folder.rglob("latest_data-*.csv")):
        label, rows = path.stem.split("-")[-1], pd.read_csv(path, parse_dates=["date"])
        rows["location"] = f"{label} " + rows["location"] + " " + rows["age_group"]
        tables.append(table := rows[["date", "location", "value"]])
        found = bench.run(label, table, GERMAN_START, GERMAN_EVERY, list(CONTENDERS))
        for name in set(PEERS) & set(found):
            found[name] = _capped(found[name][0], table), found[name][1]
        results[label] = scored(found, table, PEERS)
    logs = np.log(pd.concat(results)[["wis", "wis_log", "coverage_95"]])
    results["German series, geometric mean"] = np.exp(logs.groupby(level=1).mean())
    recent = pd.concat(tables).query("date >= @GERMAN_START")
    return results | _short("German", recent, bench)


def _capped(forecasts: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """At most ten times a series' record so far. A peer's upper tail can explode in `expm1`."""
    wide = table.pivot(index="date", columns="location", values="value").asfreq("7D")
    records = wide.cummax().ffill().stack()
    keys = pd.MultiIndex.from_frame(forecasts[["reference_date", "location"]])
    limits = 10 * (records.reindex(keys).to_numpy()[:, None] + 1)
    capped = forecasts.copy()
    capped[QUANTILES] = np.fmin(forecasts[QUANTILES].to_numpy(), limits)
    return capped


def _short(label: str, table: pd.DataFrame, bench: Bench) -> dict[str, pd.DataFrame]:
    """Random stretches of twelve weeks, each forecast as a table of one series."""
    if "covjax" not in bench.wanted:
        return {}
    wide = table.pivot(index="date", columns="location", values="value").asfreq("7D")
    whole = np.argwhere(wide.rolling(SHORT_WEEKS + HORIZON).count() == SHORT_WEEKS + HORIZON)
    scores = []
    for end, column in np.random.default_rng(0).permutation(whole)[:SHORT_SERIES]:
        series = wide.iloc[: end + 1, column].tail(SHORT_WEEKS + HORIZON)
        past = series.head(SHORT_WEEKS).rename("value").reset_index()
        result = covjax.forecast(past, target="value", time="date", cumulative=False)
        observed = series.tail(HORIZON).to_numpy(float)
        scores.append(pd.DataFrame(interval_scores(observed, result.quantiles, LEVELS)))
    means = pd.concat(scores)[["coverage_50", "coverage_95"]].mean()
    return {f"{label}, single series of {SHORT_WEEKS} weeks": means.to_frame("covjax").T}


def wide(series: int = 10_000, weeks: int = 156) -> dict[str, pd.DataFrame]:
    """Seconds and peak memory of the command on a made-up CSV file, with an empty cache."""
    random = np.random.default_rng(0)
    angles = 2 * np.pi * np.arange(weeks) / 52 + random.normal(0, 0.3, (series, 1))
    counts = random.poisson(np.exp(random.normal(3, 1.5, (series, 1)) + np.cos(angles)))
    dates = pd.date_range("2022-01-01", periods=weeks, freq="7D")
    index = pd.MultiIndex.from_product([range(series), dates], names=["place", "date"])
    with tempfile.TemporaryDirectory() as scratch:
        pd.Series(counts.ravel(), index, name="cases").to_csv(f"{scratch}/wide.csv")
        options = ["--target=cases", "--time=date", "--unit=place", f"--out={scratch}/run"]
        took = measure(["-m", "covjax", "forecast", f"{scratch}/wide.csv", *options])
    row = {"seconds": took.seconds, "gigabytes": took.peak_megabytes / 1024}
    return {f"{series:,} series of {weeks} weeks": pd.DataFrame(row, ["covjax"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--flusight", type=Path)
    parser.add_argument("--respinow", type=Path)
    parser.add_argument("--wide", action="store_true", help="time 10,000 weekly series")
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--only", choices=CONTENDERS, action="append")
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    covjax.configure()
    results = wide() if options.wide else {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        bench = Bench(options.only or list(CONTENDERS), options.peer_python, folder)
        if options.flusight:
            results |= flusight(options.flusight, bench)
        if options.respinow:
            results |= german(options.respinow, bench)
    for name, table in results.items():
        print(f"{name}\n{table.round(3).to_string()}\n")


if __name__ == "__main__":
    main()
