"""`covjax.forecast`: from a table and settings to forecasts and their scores."""

import datetime
from collections.abc import Sequence

import numpy as np
import pandas as pd

from covjax.analyses.forecast.baselines import BASELINES
from covjax.analyses.forecast.ensemble import BODIES
from covjax.analyses.forecast.history import History, clean
from covjax.analyses.forecast.model import ForecastModel, describe, require_ready
from covjax.analyses.forecast.panel import Columns, Panel, read_records, to_panel
from covjax.analyses.forecast.reading import Reading
from covjax.analyses.forecast.results import Forecasts
from covjax.analyses.forecast.rolling import Made, first_origin, periods_needed, roll
from covjax.analyses.forecast.windows import Cases
from covjax.data import TableLike, as_table
from covjax.data.dates import option_date
from covjax.errors import InputError, check_seeds
from covjax.execution import Runner
from covjax.metrics import LEVELS, interval_scores

MODELS = (*BODIES, *BASELINES)


def forecast(
    table: TableLike,
    *,
    target: str | None = None,
    time: str | None = None,
    unit: str | None = None,
    horizon: int | None = None,
    features: Sequence[str] | None = None,
    cumulative: bool | None = None,
    fill_zeros: bool | None = None,
    weekly: bool = False,
    model: str = "mlp",
    backtest_from: str | datetime.date | np.datetime64 | None = None,
    every: int | None = None,
    seeds: int = 4,
    seed: int = 0,
    runner: Runner | None = None,
) -> Forecasts:
    """Forecast 23 quantiles for each location and horizon, from the table's last date.

    Args:
        table: a row per location and date, or as in JHU's files a column per date.
        horizon: how many days or weeks ahead; by default, 14 days or 4 weeks.
        features: columns that may lead the target, such as cases for deaths.
        cumulative: whether the target is a running total; by default, if it all but never falls.
        fill_zeros: whether a date without a row counts as zero; by default, if the target holds
            small counts but no zero.
        weekly: sum days into weeks from Sunday to Saturday.
        model: one of `MODELS`.
        backtest_from: forecast from this date on too, each time on the data up to then.
        every: the days or weeks between those forecasts; by default, one week.
        seeds: the networks in the ensemble.
    """
    _check(model, horizon=horizon, every=every)
    check_seeds(seeds)
    table, start = as_table(table), option_date(backtest_from, "--backtest-from")
    listed = (features,) if isinstance(features, str) else tuple(features or ())
    given = to_panel(read_records(table, Columns(target or "", time, unit, listed)), table.name)
    grid = Reading((False,) * len(given.values), False).apply(given, weekly)
    horizon = horizon or (14 if grid.step == 1 else 4)

    def reading_at(origin: int) -> Reading:
        return Reading.at(grid.date(origin), given, cumulative, fill_zeros)

    today = reading_at(grid.length - 1)
    panel = today.apply(given, weekly)
    history = clean(panel, today.totals)
    origins = _origins(panel, history, horizon, start, every or history.week, table.name)
    # Each origin reads the table as a run on that day would have.
    readings = {origin: reading_at(origin) for origin in origins[:-1]} | {origins[-1]: today}
    names = list(dict.fromkeys([model, *BASELINES * (len(origins) > 1)]))
    keys, runner = [(seed, member) for member in range(seeds)], runner or Runner()
    each: list[Made] = []
    for reading in dict.fromkeys(readings.values()):
        own = history if reading == today else clean(reading.apply(given, weekly), reading.totals)
        times = [origin for origin in origins if readings[origin] == reading]
        each += roll(names, own, times, horizon, keys, runner)
    each.sort(key=lambda made: made.origin)
    cases = Cases(*map(np.concatenate, zip(*(made.cases for made in each), strict=True)))
    target = table.column(target) if target and table.has(target) else target or "value"
    settings = model, target, time, unit, listed, today.totals, panel.step, horizon
    otherwise = sum(readings[made.origin] != today for made in each)
    return Forecasts(
        model=ForecastModel(*settings, each[-1].networks, each[-1].factors, today.fill_zeros),
        cases=describe(panel, cases),
        quantiles=np.concatenate([made.quantiles[model] for made in each]),
        scores=_scores(panel, history, each),
        panel=panel,
        rules=_rules(panel, history) | {"origins_read_otherwise": otherwise},
        data={"name": table.name, "rows": len(table)},
    )


def _check(model: str, **counts: int | None) -> None:
    if model not in MODELS:
        raise InputError(f"There is no model {model!r}. Choose from {', '.join(MODELS)}.")
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int | np.integer) and count >= 1):
            raise InputError(f"--{name} must be a whole number from 1, not {count!r}.")


def _origins(
    panel: Panel, history: History, horizon: int, start: np.datetime64 | None, every: int, name: str
) -> list[int]:
    first, last = first_origin(history, horizon), panel.length - 1
    needs = (
        f"A horizon of {horizon:,} needs {periods_needed(history.week, horizon):,} "
        f"{panel.period}s of history"
    )
    if first > last:
        has = np.sum(~np.isnan(panel.values[0]).all(1))
        raise InputError(
            f"{needs} without long gaps, and {name} has {has:,}. Add data, or lower --horizon."
        )
    require_ready(history, name)
    if start is None:
        return [last]
    begin = -int((panel.start - start).astype(int) // panel.step)
    if not first <= begin < last:
        raise InputError(
            f"{needs}, and a backtest needs outcomes. Choose --backtest-from between "
            f"{panel.date(first)} and {panel.date(last - 1)}."
            if first < last
            else f"{needs}, which leaves none of {name} for a backtest. Lower --horizon."
        )
    return [*range(begin, last, every), last]


def _scores(panel: Panel, history: History, each: list[Made]) -> pd.DataFrame:
    """A row for each model and forecast whose outcome is known."""
    frames = []
    for name in each[-1].quantiles:
        for _, cases, quantiles, *_ in each:
            observed = cases.observed(history)
            scores = interval_scores(observed, quantiles[name], LEVELS)
            frame = describe(panel, cases).assign(model=name, observed=observed, **scores)
            frames.append(frame[~np.isnan(observed)])
    return pd.concat(frames, ignore_index=True)


def _rules(panel: Panel, history: History) -> dict[str, int]:
    """How often each rule for faulty data applied."""
    ready, features = history.ready[-1], history.columns[1:]
    return {
        **dict.fromkeys(["unplaced_rows", "summed_rows", "filled_zeros"], 0),
        **panel.counts,
        **history.target.counts,
        "faulty_feature_values": sum(
            column.counts["missing_values"] + column.counts["corrections"] for column in features
        ),
        "all_zero_series": int(np.sum(ready & history.silent[-1])),
        "signed_series": int(np.sum(ready & history.target.signed[-1])),
        "series_left_out": int(np.sum(~ready)),
    }
