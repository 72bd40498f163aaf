"""A target's data as each round saw them, and the forecasts that follow."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.forecast import Forecasts
from covjax.analyses.forecast.records import ONLY_LOCATION, Columns, read_records
from covjax.analyses.forecast.versions import latest_version, read_versions
from covjax.analyses.hubs.dating import Calendar
from covjax.analyses.hubs.observed import (
    find_columns,
    location_names,
    numeric_rows,
    positions,
    says_total,
    with_hub_roles,
    without_copies,
)
from covjax.analyses.hubs.periods import Period, shift, steps_ahead
from covjax.analyses.hubs.tasks import Choices, ModelTask, Round
from covjax.data import Table, as_table
from covjax.data.cells import quote
from covjax.data.usage import Usage
from covjax.errors import InputError
from covjax.metrics import LEVELS
from covjax.options import option

# A round is not answered from data that are overdue by more periods than these. A judgement.
_MOST_OVERDUE = {"day": 28, "week": 4, "month": 2}
# Where a hub lists dates but no horizons, this many periods ahead are forecast. A judgement.
_USUAL_STEPS = {"day": 14, "week": 4, "month": 4}


class TaskForecasts(NamedTuple):
    """One model task's forecasts: its task ids as text, and (rows, `LEVELS`) of quantiles.

    `series` numbers each row's series, and `steps` counts periods from the last data.
    """

    task: ModelTask
    ids: pd.DataFrame
    quantiles: np.ndarray
    series: np.ndarray
    steps: np.ndarray


class RoundOutlook(NamedTuple):
    """One round's forecasts of one target.

    Attributes:
        usage: what the round used of the data.
        as_of: the version of the data that the round saw, if they have versions.
        locations: the labels, in `forecasts`, of the series that the hub asks for.
        without_data: the hub's series that have no forecast.
        reported: the optional horizons or dates that were left out, being known already.
    """

    forecasts: Forecasts
    answers: list[TaskForecasts]
    usage: Usage | None
    as_of: np.datetime64 | None
    locations: list[str]
    without_data: list[str]
    reported: list[str]


class TargetSeries:
    """The observations of one of a hub's targets."""

    def __init__(self, table: Table, calendar: Calendar, named: Columns) -> None:
        self.calendar, question = calendar, calendar.question
        self.question, table = question, numeric_rows(table)
        if not len(table):
            raise InputError(f"{table.name} has no rows whose target is {quote(question.name)}.")
        if not named.target and table.has(question.name):
            named = named._replace(target=question.name)
        weeks = np.array([calendar.zero(one) for one in question.rounds])
        columns, self.units = find_columns(table, named, question.units, weeks)
        for name in question.units.keys() - self.units:
            if len(question.units[name]) > 1:
                raise InputError(
                    f"The hub asks for each {name}, but {table.name} has no such column, and "
                    "covjax forecasts only what has been observed."
                )
        self._labelled = table.has("target") or any(map(table.has, question.keys))
        self.names = location_names(table, columns.unit)
        if not columns.time:
            table, columns = _long(table, columns)
        self.table, self.columns = without_copies(table, columns), columns
        versions = read_versions(self.table, columns)
        self.published = versions.published if versions and len(versions.dates) > 1 else None
        self._ends = shift(self.table.dates(columns.time or ""), 0, question.period)
        self._reported = ~self.table.missing(columns.target)

    def _visible(self, round: Round) -> np.ndarray:
        """A version that is dated on the round's own day may have come after the deadline."""
        rows = self._ends <= self.calendar.last_known(round)
        return rows if self.published is None else rows & (self.published < round.date)

    def last_date(self, round: Round) -> np.datetime64:
        """The last date with a value that the round may see. An error says why there is none."""
        period, ends = self.question.period, self._ends[self._visible(round) & self._reported]
        if not len(ends):
            early = "was published before" if self.published is not None else "ends in time for"
            raise InputError(f"Nothing in {self.table.name} {early} the round {round.id}.")
        if (
            steps_ahead(self.calendar.last_known(round), ends.max(), period)
            > _MOST_OVERDUE[period] + 1
        ):
            raise InputError(
                f"The data that the round {round.id} may see end on {ends.max()}, too long before."
            )
        return ends.max()

    def forecast(self, round: Round, run: functools.partial[Forecasts]) -> RoundOutlook:
        """`run` is `covjax.forecast` with the user's settings."""
        question, last, rows = self.question, self.last_date(round), self._visible(round)
        asked = [(task, self._dates(round, task)) for task in question.tasks(round)]
        furthest = np.concatenate(
            [[last], *(dates["end"].to_numpy("M8[D]") for _, dates in asked)]
        ).max()
        columns, table = self.columns, self.table.take(rows)
        if run.keywords.get("cumulative") is None and self._labelled:
            run = functools.partial(run, cumulative=says_total(question.name))
        # A second pass is needed only if the forecast starts from a date before the last data.
        for _ in range(2):
            made = run(
                table,
                target=columns.target,
                time=columns.time,
                unit=columns.unit,
                features=columns.features,
                horizon=max(int(steps_ahead(furthest, last, question.period)), 1),
                weekly=question.period == "week",
            )
            last = self._origin(made, furthest)
            if shift(last, made.model.horizon, question.period) >= furthest:
                break
        known = _by_series_and_date(made, question.period)
        answers, locations, lacking, reported = [], set(), set(), set()
        for task, dates in asked:
            over = (dates["end"] <= last) & ~dates["required"]
            reported |= set(dates["label"][over])
            own, labels, absent = self._answer(round, task, dates[~over], known, last)
            answers.append(own)
            locations |= set(labels)
            lacking |= set(absent)
        as_of = None if self.published is None else self.published[rows].max()
        return RoundOutlook(
            made,
            answers,
            with_hub_roles(made.panel.usage, question),
            as_of,
            sorted(locations),
            sorted(lacking),
            sorted(reported),
        )

    def _dates(self, round: Round, task: ModelTask) -> pd.DataFrame:
        """The periods that a task asks for: their ids as the hub spells them, and last days."""
        question, period = self.question, self.question.period
        horizons = task.ids.get(question.horizon or "", Choices())
        listed = task.ids.get(question.end or "", Choices())
        days = pd.DataFrame({"end": shift(listed.allowed, 0, period), "label": listed.allowed})
        days[question.end or ""] = days["label"]
        if not horizons.allowed:
            near = days["end"] <= shift(round.date, _USUAL_STEPS[period], period)
            days["required"] = days["label"].isin(listed.required)
            return days[near | days["required"]]
        ends = shift(self.calendar.zero(round), np.array(horizons.allowed, int), period)
        dates = pd.DataFrame({question.horizon: horizons.allowed, "end": ends})
        dates["label"] = "horizon " + dates[question.horizon]
        dates["required"] = dates[question.horizon].isin(horizons.required)
        if not listed.allowed:
            return dates
        return dates.merge(days.drop(columns="label").drop_duplicates("end"), on="end")

    def _origin(self, made: Forecasts, wanted: np.datetime64) -> np.datetime64:
        """The last day of the forecast's data, which must have the hub's periods."""
        period, panel = self.question.period, made.panel
        if panel.period != period:
            raise InputError(
                f"The hub asks for each {period}, but {self.table.name} has a value for each "
                f"{panel.period}."
            )
        last = np.datetime64(shift(panel.date(panel.length - 1), 0, period).item(), "D")
        if period == "week" and (wanted - last).astype(int) % 7:
            own, hubs = (pd.Timestamp(day).day_name() for day in (last, wanted))
            raise InputError(
                f"The weeks of {self.table.name} are dated on {own}s, but the hub's end on "
                f"{hubs}s. Date each week by its last day; or if horizon 0 does not end on the "
                f"round's date, give the days between them with {option('horizon_zero')}."
            )
        return last

    def _answer(
        self,
        round: Round,
        task: ModelTask,
        dates: pd.DataFrame,
        known: pd.DataFrame,
        last: np.datetime64,
    ) -> tuple[TaskForecasts, list[str], list[str]]:
        """A task's rows, the labels of the series in them, and the hub's series that are not."""
        question = self.question
        units = [name for name in question.units if task.ids.get(name, Choices()).allowed]
        grid = pd.DataFrame(itertools.product(*(task.ids[n].allowed for n in units)), columns=units)
        told = grid[[name for name in self.units if name in units]].to_numpy()
        wanted = np.array([", ".join(row) or ONLY_LOCATION for row in told], object)
        labels = known.index.levels[0]
        places = positions(labels, wanted)
        rows = grid.assign(series=places)[places >= 0].merge(dates, how="cross")
        found = known.index.get_indexer(
            pd.MultiIndex.from_arrays([labels[rows["series"]], rows["end"]])
        )
        rows, quantiles = rows[found >= 0], known.to_numpy()[found[found >= 0]]
        dated = {question.made: str(round.date), round.variable: round.id}
        ids = rows.assign(**{name: value for name, value in dated.items() if name} | question.keys)
        steps = steps_ahead(rows["end"], last, question.period)
        own = TaskForecasts(
            task, ids.filter(round.task_ids), quantiles, rows["series"].to_numpy(), steps
        )
        return (
            own,
            list(labels[rows["series"].unique()]),
            list(wanted[~np.isin(places, own.series)]),
        )


def _long(table: Table, columns: Columns) -> tuple[Table, Columns]:
    """A table with a column per date as one with a row per date, which a round can cut short."""
    records = read_records(latest_version(table, columns), columns)
    cells = {"location": records.locations[records.codes], "date": records.dates}
    frame = pd.DataFrame(cells | {"value": records.values[:, 0]})
    return as_table(frame, table.name), Columns("value", "date", "location")


def _by_series_and_date(made: Forecasts, period: Period) -> pd.DataFrame:
    """The quantiles of each series that is forecast. What was reported has no spread."""
    panel, cases = made.panel, made.cases
    times, places = np.nonzero(
        ~np.isnan(panel.values[0]) & np.isin(panel.locations, cases["location"])
    )
    reported = np.repeat(panel.values[0, times, places, None], len(LEVELS), axis=1)
    labels = np.concatenate([panel.locations[places], cases["location"].to_numpy(object)])
    dates = np.concatenate([panel.date(times), cases["target_end_date"].to_numpy("M8[D]")])
    index = pd.MultiIndex.from_arrays([labels, shift(dates, 0, period)])
    return pd.DataFrame(np.concatenate([reported, made.quantiles]), index)
