"""`covjax.score`: match forecasts with observations and with each other, and score them."""

import dataclasses
import datetime
import functools
from collections.abc import Collection, Mapping
from typing import get_args

import numpy as np
import pandas as pd

from covjax.analyses.forecast.records import Columns
from covjax.analyses.hubs.hub import HubLike, as_hub
from covjax.analyses.hubs.observed import (
    ORACLE,
    TIME_SERIES,
    hub_data,
    listed_names,
    location_names,
    with_hub_roles,
)
from covjax.analyses.hubs.periods import Period
from covjax.analyses.score import sources
from covjax.analyses.score.baseline import choose_baseline
from covjax.analyses.score.matching import Matcher, require_every_model
from covjax.analyses.score.pairing import ReferenceDate
from covjax.analyses.score.results import Scores
from covjax.analyses.score.sources import GIVEN_BASELINE, Cut, Tables
from covjax.analyses.score.tally import tally
from covjax.data import Table, TableLike, as_table
from covjax.data.conventions import as_names
from covjax.data.dates import option_date
from covjax.errors import InputError
from covjax.options import option

Date = str | datetime.date | np.datetime64


def score(
    forecasts: Tables | Mapping[str, Tables] | None = None,
    truth: TableLike | None = None,
    *,
    hub: HubLike | None = None,
    target: str | None = None,
    baseline: str | Table | pd.DataFrame | None = None,
    horizons: Collection[int] | None = None,
    locations: Collection[str] | None = None,
    exclude: Collection[str] = (),
    start: Date | None = None,
    end: Date | None = None,
    observed: str | None = None,
    time: str | None = None,
    unit: str | None = None,
    cumulative: bool | None = None,
    period: Period | None = None,
    reference_date: ReferenceDate | None = None,
    horizon_zero: int = 0,
    seed: int = 0,
    progress: bool = False,
) -> Scores:
    """Score forecasts against what happened, and rank their models.

    Args:
        forecasts: one table or several, in the hubverse's layout or the older hubs', or folders of
            submissions. A mapping's keys name the models of tables that have no column for that.
        truth: observations, with a row per location and date or a column per date; by default,
            the hub's. With a column `as_of`, the latest version counts.
        hub: a hub's folder, whose submissions are scored too.
        target: score this target alone, such as "inc death".
        baseline: a model among the forecasts, "persistence", "drift", "seasonal", or a table of
            forecasts. By default, the model that is named as the baseline, or else persistence.
        horizons: score only these horizons.
        locations: score only these locations, each by its code or its name.
        exclude: leave these locations out, such as a national total.
        start, end: the first and the last reference date to score.
        observed, time, unit: the truth's columns, where they cannot be told by name or content.
        cumulative: whether the truth is a running total, where that cannot be told.
        period: "day", "week" or "month", where the forecasts do not show theirs.
        reference_date: what that column is where files leave it open: "round" for a hub's date,
            whose period was not yet reported, or "last-data" for the last date that was.
        horizon_zero: days from a round's date to the end of horizon 0, in a hub without end dates.
        seed: decides the resampling behind the intervals.
        progress: whether to show a progress bar while a hub's files are read.

    Returns:
        Each forecast's `scores`, and the models' `ranking()`.

    Example:
        >>> truth = pd.DataFrame({"date": ["2024-01-06", "2024-01-13"], "cases": [10, 14]})
        >>> made = pd.DataFrame({
        ...     "reference_date": "2024-01-06", "target_end_date": "2024-01-13", "horizon": 1,
        ...     "target": "cases", "output_type": "quantile",
        ...     "output_type_id": [0.25, 0.5, 0.75], "value": [9, 11, 15],
        ... })
        >>> score({"mine": made}, truth).scores["wis"].round(2).tolist()
        [2.0]
    """
    _require_choice("period", period, get_args(Period))
    _require_choice("reference_date", reference_date, get_args(ReferenceDate))
    dates = option_date(start, "start"), option_date(end, "end")
    cut = Cut(
        horizons, None if locations is None else as_names(locations), as_names(exclude), *dates
    )
    tables = sources.named_tables(forecasts)
    if not isinstance(baseline, str | None):
        tables, baseline = [*tables, (as_table(baseline), GIVEN_BASELINE)], GIVEN_BASELINE
    folder = None if hub is None else as_hub(hub)
    question = folder.question(target) if folder else None
    if folder and question:
        given = hub_data(folder, question, ORACLE, option("truth")) if truth is None else truth
        table = as_table(given)
        entries = sources.from_hub(folder, question, tables, cut, horizon_zero, progress)
        period = period or question.period
    elif tables and truth is not None:
        table, entries = as_table(truth), sources.from_tables(tables, target)
    else:
        raise InputError(
            f"Name files of forecasts and {option('truth')}, or a hub's folder with "
            f"{option('hub')}."
        )
    name = choose_baseline(baseline, entries.models)
    named = Columns(observed or "", time, unit)
    matcher = Matcher(table, named, question, period, cumulative, reference_date)

    @functools.cache
    def names() -> dict[str, str]:
        in_hub = listed_names(folder, question) if folder and question else {}
        column = unit or next(iter(question.units if question else ()), "location")
        return in_hub | location_names(table, column)

    made = entries.made.take(cut.places(entries.made.keys["location"], question, names))
    matched = matcher.match(made, cut)
    if target is None:
        require_every_model(entries.made.keys, matched, table.name)
    if folder and question and truth is None and name not in entries.models:
        # An oracle's output has no past versions, and may not reach back far.
        series = matcher._replace(table=hub_data(folder, question, TIME_SERIES, option("truth")))
        matched = [one._replace(history=series.truth(one.made, True)) for one in matched]
    result = tally(matched, entries, name, baseline is not None, reference_date, table.name)

    def hashes() -> dict[str, str]:
        found = {"model-output": sources.digest(entries.made)} if folder else {}
        return found | ({table.name: table.sha256} if truth is None else {})

    usage = with_hub_roles(next(one.truth.usage for one in matched if one.truth), question)
    return dataclasses.replace(result, usage=usage, seed=seed, hashes=hashes)


def _require_choice(keyword: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value not in (None, *choices):
        raise InputError(f"{option(keyword)} must be {' or '.join(choices)}, not {value!r}.")
