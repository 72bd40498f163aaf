"""The contenders of `benchmarks.hub_seasons`, each of which runs in a process of its own.

    python -m benchmarks.hub_contenders NAME TABLE.parquet OUT.parquet START EVERY

A table has `date`, `location` and `value`, and `as_of` if it holds versions. Each contender gives
23 quantiles for 1 to 4 weeks ahead, from every origin since START.
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

LEVELS = np.r_[0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99]
QUANTILES = [f"{level:g}" for level in LEVELS]
TASK = ["reference_date", "location", "horizon"]
HORIZON = 4


def by_covjax(table: pd.DataFrame, start: str, every: int) -> pd.DataFrame:
    import covjax

    covjax.configure()
    columns = {"target": "value", "time": "date", "unit": "location"}
    result = covjax.forecast(table, **columns, horizon=HORIZON, backtest_from=start, every=every)
    return result.cases[TASK].join(pd.DataFrame(result.quantiles, columns=QUANTILES))


def by_chronos(table: pd.DataFrame, start: str, every: int) -> pd.DataFrame:
    """Chronos-2 on the whole history, with attention across a table's series."""
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    frames = []
    for logs in _as_they_stood(table, start, every):
        series = [logs[name].loc[logs[name].first_valid_index() :].to_numpy() for name in logs]
        quantiles, _ = pipeline.predict_quantiles(
            series, HORIZON, quantile_levels=LEVELS.tolist(), cross_learning=True
        )
        frames.append(_rows(logs, np.concatenate([one[0].numpy() for one in quantiles])))
    return pd.concat(frames)


def by_stl_ets(table: pd.DataFrame, start: str, every: int) -> pd.DataFrame:
    """STL takes out the yearly season, and ETS forecasts the rest. Gaps are interpolated."""
    from statsforecast.models import MSTL, AutoETS

    widths = [round(200 * abs(level - 0.5)) for level in LEVELS]
    names = [f"{'lo' if i < 11 else 'hi'}-{w}" if w else "mean" for i, w in enumerate(widths)]
    frames = []
    for logs in _as_they_stood(table, start, every):
        logs, quantiles = logs.loc[:, logs.count() >= 10], []
        for name in logs:
            series = logs[name].interpolate().dropna().to_numpy()
            model = MSTL(season_length=52) if len(series) > 2 * 52 else AutoETS()
            found = model.forecast(series, HORIZON, level=sorted(widths[12:]))
            quantiles.append(np.column_stack([found[name] for name in names]))
        frames.append(_rows(logs, np.concatenate(quantiles)))
    return pd.concat(frames)


def _as_they_stood(table: pd.DataFrame, start: str, every: int) -> Iterator[pd.DataFrame]:
    """log(1 + value) as (weeks, locations) up to each origin, for the series still reported."""
    if "as_of" in table:
        tables = [rows for _, rows in table.groupby("as_of") if str(rows["date"].max()) >= start]
    else:
        origins = pd.date_range(start, table["date"].max(), freq=f"{7 * every}D")
        tables = [table[table["date"] <= origin] for origin in origins]
    for rows in tables:
        wide = rows.pivot(index="date", columns="location", values="value").asfreq("7D")
        yield np.log1p(wide.loc[:, wide.tail(5).notna().any()].astype(float))


def _rows(logs: pd.DataFrame, quantiles: np.ndarray) -> pd.DataFrame:
    levels = [logs.index[-1:], logs.columns, range(1, HORIZON + 1)]
    tasks = pd.MultiIndex.from_product(levels, names=TASK)
    return pd.DataFrame(np.expm1(np.sort(quantiles)).clip(0), tasks, QUANTILES).reset_index()


CONTENDERS = {"covjax": by_covjax, "Chronos-2": by_chronos, "STL+ETS": by_stl_ets}

if __name__ == "__main__":
    name, source, out, start, every = sys.argv[1:]
    CONTENDERS[name](pd.read_parquet(source), start, int(every)).to_parquet(out)
