"""Each target's forecasts, matched with their truth and with each other."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.forecast.records import Columns
from covjax.analyses.hubs.hub import Question
from covjax.analyses.hubs.observed import of_target
from covjax.analyses.hubs.periods import Period
from covjax.analyses.score.gathering import with_columns
from covjax.analyses.score.pairing import ReferenceDate, days, pair, period_of
from covjax.analyses.score.sources import Cut
from covjax.analyses.score.submissions import Submissions
from covjax.analyses.score.truth import Truth, read_truth, require_matchable, rows_for
from covjax.data import Table
from covjax.data.cells import quote
from covjax.errors import InputError
from covjax.options import option


class Matched(NamedTuple):
    """One target's forecasts, their `truth`, and the `history` that a baseline is computed from."""

    made: Submissions
    truth: Truth | None
    history: Truth | None


class Matcher(NamedTuple):
    """The truth, and all that the user or the hub has settled about it and the forecasts."""

    table: Table
    named: Columns
    question: Question | None
    period: Period | None
    cumulative: bool | None
    meaning: ReferenceDate | None

    def match(self, made: Submissions, cut: Cut) -> list[Matched]:
        """Each target's forecasts that are wanted, with their tasks and their truth."""
        targets = list(made.keys["target"].unique())
        if not self.question:
            require_matchable(self.table, targets, self.named)
        matched = []
        for target in targets:
            own = made.take((made.keys["target"] == target).to_numpy())
            if truth := self.truth(own, len(targets) == 1):
                units = list(dict.fromkeys(["location", *own.task_ids, *truth.units]))
                tasks = pair(
                    own.keys,
                    units,
                    truth.period,
                    self.meaning,
                    self._lags if self.question else None,
                )
                own = own._replace(keys=with_columns(own.keys, tasks), task_ids=units[1:])
                own = own.take(cut.of(own.keys))
            if len(own.keys):
                matched.append(Matched(own, truth, truth))
        if not matched:
            raise InputError("No forecast is left for these horizons, locations and dates.")
        return matched

    def truth(self, made: Submissions, only_target: bool) -> Truth | None:
        """The observations for one target's forecasts, if the table has any."""
        keys, cumulative = made.keys, self.cumulative
        target = keys["target"].iloc[0]
        if self.question:
            rows = of_target(self.table, self.question)
        else:
            rows = rows_for(self.table, target, only_target, self.named)
        if not len(rows):
            return None
        period = self.period or period_of(keys)
        truth = read_truth(rows, keys, made.task_ids, self.named, period, cumulative)
        if self.question and not self.question.end and period == "week":
            _require_same_weekday(keys, truth)
        return truth

    def _lags(self, keys: pd.DataFrame) -> np.ndarray:
        """For each forecast, the lag of the hub's round that is dated next."""
        assert self.question
        rounds = self.question.rounds
        lags = np.array([self.question.lag(one) for one in rounds])
        dates = np.array([one.date for one in rounds], "datetime64[D]")
        return lags[np.searchsorted(dates[:-1], days(keys["reference_date"]))]


def _require_same_weekday(keys: pd.DataFrame, truth: Truth) -> None:
    """In a hub that has horizons alone, only the user can say when its weeks end."""
    observed, forecast = truth.latest.index.day_name(), keys["target_end_date"].dt.day_name()
    if observed.nunique() == 1 and not (forecast == observed[0]).any():
        raise InputError(
            f"The weeks of {truth.table.name} are dated on {observed[0]}s, but the hub's horizons "
            f"would end on {forecast.iloc[0]}s. Give the days from a round's date to the end of "
            f"its horizon 0 with {option('horizon_zero')}, as in {option('horizon_zero', -2)}."
        )


def require_every_model(keys: pd.DataFrame, matched: list[Matched], truth: str) -> None:
    """Refuse a ranking in which some model forecasts none of the targets that the truth has."""
    held = [one.made.keys["target"].iloc[0] for one in matched if one.truth]
    lacking = [one.made.keys["target"].iloc[0] for one in matched if not one.truth]
    outside = keys["target"].isin(lacking).groupby(keys["model"]).all() if held and lacking else []
    for model in (model for model, all_outside in dict(outside).items() if all_outside):
        own = keys["target"][keys["model"] == model].iloc[0]
        raise InputError(
            f"The targets differ: {quote(model)} forecasts {quote(own)}, but {truth} is matched "
            f"with {quote(held[0])}. If these are one target, name it alike in all files. If not, "
            f"choose one with {option('target')}."
        )
