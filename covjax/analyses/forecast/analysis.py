"""`covjax.forecast`: from a table and settings to forecasts and their scores."""

import datetime
from collections.abc import Sequence

import numpy as np
import pandas as pd

from covjax.analyses.forecast.baselines import BASELINES
from covjax.analyses.forecast.ensemble import BODIES
from covjax.analyses.forecast.history import (
    FEWEST_PERIODS,
    History,
    at,
    clean,
    first_origin,
    periods_needed,
)
from covjax.analyses.forecast.model import METHOD, ForecastModel, require_at_most, require_ready
from covjax.analyses.forecast.origins import Forecaster, Origin
from covjax.analyses.forecast.panel import Panel, to_panel
from covjax.analyses.forecast.prior.inputs import LONGEST_LEAD
from covjax.analyses.forecast.reading import Reading
from covjax.analyses.forecast.records import Columns, read_records
from covjax.analyses.forecast.releases import Releases, on_grid, time_of
from covjax.analyses.forecast.results import Forecasts
from covjax.analyses.forecast.rolling import PRETRAINED, Plan
from covjax.analyses.forecast.totals import is_running_total
from covjax.analyses.forecast.versions import read_versions
from covjax.data import TableLike, as_table
from covjax.data.conventions import as_names
from covjax.data.dates import option_date
from covjax.errors import InputError, check_seeds
from covjax.execution import Runner, with_progress
from covjax.metrics import LEVELS, interval_scores
from covjax.options import option

MODELS = (*PRETRAINED, *BODIES, *BASELINES)

_USUAL_HORIZONS = {"day": 14, "week": 4, "month": 3}


def forecast(
    table: TableLike,
    target: str | None = None,
    *,
    time: str | Sequence[str] | None = None,
    unit: str | Sequence[str] | None = None,
    horizon: int | None = None,
    features: Sequence[str] | None = None,
    cumulative: bool | None = None,
    fill_zeros: bool | None = None,
    maximum: float | None = None,
    weekly: bool = False,
    model: str = "blend",
    backtest_from: str | datetime.date | np.datetime64 | None = None,
    every: int | None = None,
    seeds: int = 4,
    seed: int = 0,
    runner: Runner | None = None,
    progress: bool = False,
) -> Forecasts:
    """Forecast 23 quantiles for each location and horizon, from the table's last date.

    Args:
        table: a DataFrame or a file, with a row per location and date. It may instead have a
            column per date, as JHU's files do. With a column `as_of`, it is a history of versions.
            The forecast then takes the latest, and each origin of a backtest takes the one that
            first reported its date.
        target: the column to forecast. A table with a column per date needs none.
        time: the column of dates, or the columns of years and weeks.
        unit: the column or columns that tell the series apart. By default there is one series.
        horizon: how many periods ahead; by default, 14 days, 4 weeks or 3 months.
        features: columns that may lead the target, such as cases for deaths.
        cumulative: whether the target is a running total; by default, if it all but never falls.
        fill_zeros: whether a date without a row counts as zero; by default, if the target holds
            small counts but no zero.
        maximum: a value that the target cannot exceed, such as 100 for a percentage.
        weekly: whether to sum days into weeks from Sunday to Saturday.
        model: "blend", "prior", "mlp", "cnn", "lstm", "gru", "persistence", "drift" or "seasonal".
            The default blends a network that was trained on simulated epidemics with what the
            table itself teaches.
        backtest_from: forecast from this date on too, each time on the data up to then.
        every: the periods between those forecasts; by default, one week or month.
        seeds: how many networks are trained on the table.
        seed: the seed of those networks. The same seed gives the same forecast.
        runner: where they are trained; by default, on this machine.
        progress: whether to show a progress bar.

    Returns:
        The `Forecasts`. Its `forecast` has a row for each quantile in the hubverse's columns,
        `backtest()` gives the mean scores, and `model` forecasts from newer data.

    Raises:
        InputError: if the table cannot be read as series, or is too short.

    Example:
        >>> import pandas as pd
        >>> weeks = pd.date_range("2024-01-06", periods=8, freq="7D")
        >>> table = pd.DataFrame({"date": weeks, "cases": [52, 47, 55, 49, 44, 51, 58, 50]})
        >>> result = forecast(table, "cases", time="date", horizon=2)
        >>> result.quantiles.shape  # two horizons, and 23 quantiles
        (2, 23)
    """
    runner = with_progress(runner, progress)
    _check(model, horizon=horizon, every=every)
    check_seeds(seeds)
    table, start = as_table(table), option_date(backtest_from, "backtest_from")
    listed = as_names(features)
    time, unit = (",".join(as_names(name)) or None for name in (time, unit))
    columns = Columns(target or "", time, unit, listed, False if cumulative else fill_zeros)
    versions = read_versions(table, columns)
    given = to_panel(read_records(versions.latest() if versions else table, columns), table.name)
    if weekly and given.period == "month":
        raise InputError(
            f"{table.name} has a value per month, which cannot be split into weeks. "
            f"Leave out {option('weekly', True)}."
        )
    if cumulative is None:  # this asks if the values leave a doubt
        is_running_total(given.values[0], target or "", matters=weekly and given.step == 1)
    grid = on_grid(given, weekly)
    horizon = horizon or _USUAL_HORIZONS[grid.period]
    today = Reading.at(grid.date(grid.length - 1), given, cumulative, fill_zeros)
    panel = today.apply(given, weekly)
    require_at_most(panel, maximum, table.name)
    history = clean(panel, today.totals)
    _require_history(model, panel, history, horizon, table.name)

    releases = Releases(versions, columns) if versions and len(versions.dates) > 1 else None
    plan = Plan(model, horizon, [(seed, member) for member in range(seeds)], runner)
    rivals = [name for name in _baselines(history) if name != model and start is not None]
    forecaster = Forecaster(plan, rivals, cumulative, fill_zeros, weekly, maximum, releases)
    every = every or history.week
    each: list[Origin] = []
    times = [panel.length - 1]
    if start is not None and releases:
        for as_of, old, last in releases.to_backtest(panel, weekly, start, every):
            each += forecaster.run(old, [last], as_of, backtest=True)
        if not each:
            raise InputError(
                f"No earlier version of {table.name} ends on or after {start} and has enough "
                f"history to forecast from. Choose an earlier {option('backtest_from')}, or lower "
                f"{option('horizon')}."
            )
    elif start is not None:
        times = _origins(panel, history, horizon, start, every, table.name)
    latest = releases.dates[-1] if releases else None
    dates = list(panel.date(np.array(times)))
    each += forecaster.run(given, dates, latest, backtest=len(times) > 1)

    target = table.column(target) if target and table.has(target) else target or "value"
    settings = model, target, time, unit, listed, today.totals, panel.step, horizon
    networks, factors, blend = each[-1].learnt
    otherwise = sum(origin.reading != today for origin in each)
    counts = {"origins_read_otherwise": otherwise, "completed_reports": each[-1].completed}
    return Forecasts(
        model=ForecastModel(*settings, networks, factors, today.fill_zeros, blend, METHOD, maximum),
        cases=pd.concat([origin.cases for origin in each], ignore_index=True),
        quantiles=np.concatenate([origin.quantiles[model] for origin in each]),
        scores=_scores(panel, history, each),
        panel=panel,
        rules=_rules(panel, history) | counts,
        data={"name": table.name, "rows": len(table)},
        versions=versions.dates if versions else np.array([], "datetime64[D]"),
    )


def _baselines(history: History) -> Sequence[str]:
    """The seasonal baseline needs a year to look back on."""
    seasonal = len(history.ready) > history.years_back(1)
    return [name for name in BASELINES if seasonal or name != "seasonal"]


def _check(model: str, **counts: int | None) -> None:
    if model not in MODELS:
        raise InputError(f"There is no model {model!r}. Choose from {', '.join(MODELS)}.")
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int | np.integer) and count >= 1):
            raise InputError(f"{option(name)} must be a whole number from 1, not {count!r}.")


def _require_history(model: str, panel: Panel, history: History, horizon: int, name: str) -> None:
    has, periods = np.sum(~np.isnan(panel.values[0]).all(1)), f"{panel.period}s"
    if model in PRETRAINED:
        if has < FEWEST_PERIODS:
            raise InputError(f"A forecast needs {FEWEST_PERIODS} {periods}, and {name} has {has}.")
        if horizon > (furthest := max(LONGEST_LEAD, panel.length)):
            raise InputError(
                f"{name} can be forecast up to {furthest:,} {periods} ahead. Add data, or lower "
                f"{option('horizon')}."
            )
    elif first_origin(history, horizon) >= panel.length:
        raise InputError(
            f"With {option('model', model)}, a horizon of {horizon:,} needs "
            f"{periods_needed(history.week, horizon):,} {periods} of history without long gaps, "
            f"and {name} has {has:,}. Add data, leave out {option('model')}, or lower "
            f"{option('horizon')}."
        )
    elif model in BASELINES and model not in _baselines(history):
        raise InputError(f"The seasonal baseline needs more than a year, and {name} has less.")
    require_ready(history, name)


def _origins(
    panel: Panel, history: History, horizon: int, start: np.datetime64, every: int, name: str
) -> list[int]:
    """The times of a backtest on a table without versions, and then its last."""
    first, last = first_origin(history, horizon), panel.length - 1
    begin = time_of(panel, start)
    if not first <= begin < last:
        needs = (
            f"A backtest with a horizon of {horizon:,} needs "
            f"{periods_needed(history.week, horizon):,} {panel.period}s of history, and outcomes"
        )
        raise InputError(
            f"{needs}. Choose {option('backtest_from')} between {panel.date(first)} and "
            f"{panel.date(last - 1)}."
            if first < last
            else f"{needs}, which {name} is too short for. Lower {option('horizon')}."
        )
    return [*range(begin, last, every), last]


def _scores(panel: Panel, history: History, each: list[Origin]) -> pd.DataFrame:
    """A row for each model and forecast whose outcome is known, judged by the latest version."""
    cases = pd.concat([origin.cases for origin in each], ignore_index=True)
    if each[-1].as_of is not None:
        cases["as_of"] = np.concatenate([np.full(len(one.cases), one.as_of) for one in each])
    times = pd.Index(panel.date(np.arange(panel.length))).get_indexer(cases["target_end_date"])
    places = pd.Index(panel.locations).get_indexer(cases["location"])
    observed = np.where(places < 0, np.nan, at(history.target.reported, times, places))
    frames = []
    for name in each[-1].quantiles:
        quantiles = np.concatenate([origin.quantiles[name] for origin in each])
        scores = interval_scores(observed, quantiles, LEVELS)
        frames.append(cases.assign(model=name, observed=observed, **scores)[~np.isnan(observed)])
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
