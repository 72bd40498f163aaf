"""`covjax.score`: match forecasts with observations and with each other, and score them."""

import dataclasses
import datetime
from collections.abc import Collection, Mapping
from typing import get_args

import numpy as np
import pandas as pd

from covjax.analyses.forecast.records import Columns
from covjax.analyses.hubs.hub import HubLike, as_hub
from covjax.analyses.hubs.observed import ORACLE, TIME_SERIES, hub_data, with_hub_roles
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
    rounds_from: Date | None = None,
    rounds_to: Date | None = None,
    observed: str | None = None,
    time: str | None = None,
    unit: str | None = None,
    cumulative: bool | None = None,
    period: Period | None = None,
    reference_date: ReferenceDate | None = None,
    horizon_zero: int = 0,
    seed: int = 0,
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
        horizons, locations, exclude: score only these horizons and locations, and not those.
        rounds_from, rounds_to: the first and the last reference date to score.
        observed, time, unit: the truth's columns, where they cannot be told by name or content.
        cumulative: whether the truth is a running total, where that cannot be told.
        period: "day", "week" or "month", where the forecasts do not show theirs.
        reference_date: what that column is where files leave it open: "round" for a hub's date,
            whose period was not yet reported, or "last-data" for the last date that was.
        horizon_zero: days from a round's date to the end of horizon 0, in a hub without end dates.
        seed: decides the resampling behind the intervals.

    Returns:
        Each forecast's scores, and the ranking.
    """
    _require_choice("--period", period, get_args(Period))
    _require_choice("--reference-date", reference_date, get_args(ReferenceDate))
    dates = option_date(rounds_from, "--from"), option_date(rounds_to, "--to")
    cut = Cut(
        horizons, None if locations is None else as_names(locations), as_names(exclude), *dates
    )
    tables = sources.named_tables(forecasts)
    if not isinstance(baseline, str | None):
        tables, baseline = [*tables, (as_table(baseline), GIVEN_BASELINE)], GIVEN_BASELINE
    folder = None if hub is None else as_hub(hub)
    question = folder.question(target) if folder else None
    if folder and question:
        table = hub_data(folder, question, ORACLE, "--truth") if truth is None else as_table(truth)
        entries = sources.from_hub(folder, question, tables, cut, horizon_zero)
        period = period or question.period
    elif tables and truth is not None:
        table, entries = as_table(truth), sources.from_tables(tables, target)
    else:
        raise InputError("Name files of forecasts and --truth, or a hub's folder with --hub.")
    name = choose_baseline(baseline, entries.models)
    named = Columns(observed or "", time, unit)
    matcher = Matcher(table, named, question, period, cumulative, reference_date)
    made = entries.made.take(cut.places(entries.made.keys["location"], question))
    matched = matcher.match(made, cut)
    if target is None:
        require_every_model(entries.made.keys, matched, table.name)
    if folder and question and truth is None and name not in entries.models:
        # An oracle's output has no past versions, and may not reach back far.
        series = matcher._replace(table=hub_data(folder, question, TIME_SERIES, "--truth"))
        matched = [one._replace(history=series.truth(one.made, True)) for one in matched]
    result = tally(matched, entries, name, baseline is not None, reference_date, table.name)

    def hashes() -> dict[str, str]:
        found = {"model-output": sources.digest(entries.made)} if folder else {}
        return found | ({table.name: table.sha256} if truth is None else {})

    usage = with_hub_roles(next(one.truth.usage for one in matched if one.truth), question)
    return dataclasses.replace(result, usage=usage, seed=seed, hashes=hashes)


def _require_choice(option: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value not in (None, *choices):
        raise InputError(f"{option} must be {' or '.join(choices)}, not {value!r}.")
