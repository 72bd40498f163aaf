"""`covjax.forecast`: from a table and settings to forecasts and their scores."""

import datetime
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.forecast.baselines import BASELINES
from covjax.analyses.forecast.ensemble import BODIES
from covjax.analyses.forecast.history import History, at, clean
from covjax.analyses.forecast.model import ForecastModel, describe, require_ready
from covjax.analyses.forecast.panel import Columns, Panel, read_records, to_panel
from covjax.analyses.forecast.reading import Reading
from covjax.analyses.forecast.results import Forecasts
from covjax.analyses.forecast.rolling import Made, first_origin, periods_needed, roll
from covjax.analyses.forecast.totals import is_running_total
from covjax.analyses.forecast.versions import Versions, read_versions
from covjax.data import TableLike, as_table
from covjax.data.conventions import as_names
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
        table: a row per location and date, or as in JHU's files a column per date. With a
            column `as_of`, it is a history of versions: the forecast takes the latest, and each
            origin of a backtest the one that first reported its date.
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
    listed = as_names(features)
    time, unit = (name and ",".join(as_names(name)) for name in (time, unit))
    columns = Columns(target or "", time, unit, listed, False if cumulative else fill_zeros)
    versions = read_versions(table, columns)
    given = to_panel(read_records(versions.latest() if versions else table, columns), table.name)
    if cumulative is None:  # this asks if the values leave a doubt
        is_running_total(given.values[0], target or "", matters=weekly and given.step == 1)
    grid = _grid(given, weekly)
    horizon = horizon or (14 if grid.step == 1 else 4)
    names = list(dict.fromkeys([model, *BASELINES * (start is not None)]))
    keys, runner = [(seed, member) for member in range(seeds)], runner or Runner()

    def roll_from(source: Panel, dates: Sequence[np.ndarray]) -> list[_Origin]:
        """Each origin reads the table as a run on that day would have."""
        readings = {date: Reading.at(date, source, cumulative, fill_zeros) for date in dates}
        each = []
        for reading in dict.fromkeys(readings.values()):
            own = reading.apply(source, weekly)
            times = [_time(own, date) for date in dates if readings[date] == reading]
            for made in roll(names, clean(own, reading.totals), times, horizon, keys, runner):
                each.append(_Origin(describe(own, made.cases), made, reading))
        return sorted(each, key=lambda origin: origin.made.origin)

    today = Reading.at(grid.date(grid.length - 1), given, cumulative, fill_zeros)
    panel = today.apply(given, weekly)
    history, every = clean(panel, today.totals), every or max(7 // panel.step, 1)
    as_they_were = versions is not None and len(versions.dates) > 1
    origins = _origins(panel, history, horizon, None if as_they_were else start, every, table.name)
    each = []
    if versions is not None and as_they_were and start is not None:
        for as_of, old, last in _releases(versions, columns, weekly, panel, start, every):
            each += [origin._replace(as_of=as_of) for origin in roll_from(old, [last])]
        if not each:
            raise InputError(
                f"No earlier version of {table.name} ends on or after {start} and has enough "
                "history to forecast from. Choose an earlier --backtest-from, or lower --horizon."
            )
    latest = versions.dates[-1] if versions and as_they_were else None
    dates = list(panel.date(np.array(origins)))
    each += [origin._replace(as_of=latest) for origin in roll_from(given, dates)]
    target = table.column(target) if target and table.has(target) else target or "value"
    settings = model, target, time, unit, listed, today.totals, panel.step, horizon
    last_made = each[-1].made
    otherwise = sum(origin.reading != today for origin in each)
    return Forecasts(
        model=ForecastModel(*settings, last_made.networks, last_made.factors, today.fill_zeros),
        cases=pd.concat([origin.cases for origin in each], ignore_index=True),
        quantiles=np.concatenate([origin.made.quantiles[model] for origin in each]),
        scores=_scores(panel, history, each),
        panel=panel,
        rules=_rules(panel, history) | {"origins_read_otherwise": otherwise},
        data={"name": table.name, "rows": len(table)},
        versions=versions.dates if versions else np.array([], "datetime64[D]"),
    )


class _Origin(NamedTuple):
    """One origin's forecasts, with how it read the table and the date of the version it saw."""

    cases: pd.DataFrame
    made: Made
    reading: Reading
    as_of: np.datetime64 | None = None


def _grid(given: Panel, weekly: bool) -> Panel:
    """The panel on the dates that are forecast, whatever its values stand for."""
    return Reading((False,) * len(given.values), False).apply(given, weekly)


def _time(panel: Panel, date: np.datetime64 | np.ndarray) -> int:
    """The panel's first time on or after `date`."""
    return int(np.searchsorted(panel.date(np.arange(panel.length)), date))


def _releases(
    versions: Versions,
    columns: Columns,
    weekly: bool,
    today: Panel,
    start: np.datetime64,
    every: int,
) -> Iterator[tuple[np.datetime64, Panel, np.ndarray]]:
    """The versions to backtest on: each one's date, its panel, and the last date in that.

    An origin sees the version that first reported it. A date that was first reported together
    with later ones is no origin, because nobody could have forecast from it.
    """
    begin, turn = _time(today, start), -1
    # A week may be dated by its end and be published before then, but not by more than a period.
    for as_of in versions.dates[versions.dates >= start - today.step][:-1]:
        try:
            old = to_panel(read_records(versions.at(as_of), columns), versions.table.name)
            grid = _grid(old, weekly)
        except InputError as error:
            raise InputError(f"In the version of {as_of}: {error}") from None
        last = grid.date(grid.length - 1)
        time = _time(today, last)
        if grid.step != today.step or last < start or time >= today.length - 1:
            continue
        if (time - begin) // every > turn:
            turn = (time - begin) // every
            yield as_of, old, last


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
    begin = _time(panel, start) if start >= panel.start else -1
    if not first <= begin < last:
        raise InputError(
            f"{needs}, and a backtest needs outcomes. Choose --backtest-from between "
            f"{panel.date(first)} and {panel.date(last - 1)}."
            if first < last
            else f"{needs}, which leaves none of {name} for a backtest. Lower --horizon."
        )
    return [*range(begin, last, every), last]


def _scores(panel: Panel, history: History, each: list[_Origin]) -> pd.DataFrame:
    """A row for each model and forecast whose outcome is known, judged by the latest version."""
    cases = pd.concat([origin.cases for origin in each], ignore_index=True)
    if each[-1].as_of is not None:
        cases["as_of"] = np.concatenate([np.full(len(one.cases), one.as_of) for one in each])
    times = pd.Index(panel.date(np.arange(panel.length))).get_indexer(cases["target_end_date"])
    places = pd.Index(panel.locations).get_indexer(cases["location"])
    observed = np.where(places < 0, np.nan, at(history.target.reported, times, places))
    frames = []
    for name in each[-1].made.quantiles:
        quantiles = np.concatenate([origin.made.quantiles[name] for origin in each])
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
