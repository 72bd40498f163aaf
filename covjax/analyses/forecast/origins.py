"""Forecasts from several origins of one table or version, each as a run on its day would be."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.forecast.baselines import BASELINES
from covjax.analyses.forecast.history import clean, first_origin
from covjax.analyses.forecast.model import capped, describe
from covjax.analyses.forecast.panel import Panel
from covjax.analyses.forecast.reading import Reading
from covjax.analyses.forecast.releases import Releases, time_of
from covjax.analyses.forecast.revisions import complete
from covjax.analyses.forecast.rolling import Learnt, Plan, learn, predict, predict_baseline
from covjax.analyses.forecast.windows import Windows, cases_at


class Origin(NamedTuple):
    """One origin's forecasts by each model, how it read the table, and the version it saw.

    `completed` counts the target's values that were corrected for the revisions to come.
    """

    time: int
    cases: pd.DataFrame
    quantiles: dict[str, np.ndarray]
    learnt: Learnt
    reading: Reading
    as_of: np.datetime64 | None
    completed: int


class Forecaster(NamedTuple):
    """The settings that all origins share. `rivals` are the baselines to forecast with as well."""

    plan: Plan
    rivals: list[str]
    cumulative: bool | None
    fill_zeros: bool | None
    weekly: bool
    maximum: float | None
    releases: Releases | None

    def run(
        self, given: Panel, dates: Sequence[np.ndarray], as_of: np.datetime64 | None, backtest: bool
    ) -> list[Origin]:
        """Forecast from each date, reading the table as a run on that day would have."""
        readings = {
            date: Reading.at(date, given, self.cumulative, self.fill_zeros) for date in dates
        }
        each: list[Origin] = []
        for reading in dict.fromkeys(readings.values()):
            own = [date for date in dates if readings[date] == reading]
            each += self._run_as(reading, given, own, as_of, backtest)
        return sorted(each, key=lambda origin: origin.time)

    def _run_as(
        self,
        reading: Reading,
        given: Panel,
        dates: Sequence[np.ndarray],
        as_of: np.datetime64 | None,
        backtest: bool,
    ) -> Iterator[Origin]:
        model, horizon = self.plan.model, self.plan.horizon
        panel = reading.apply(given, self.weekly)
        history = as_reported = clean(panel, reading.totals)
        doubt = np.zeros(len(panel.locations))
        if self.releases and as_of is not None and model not in BASELINES:
            earlier = self.releases.before(as_of, panel.step, reading, self.weekly)
            completed, doubt = complete(panel, earlier, reading.totals)
            history = clean(completed, reading.totals)
        # In a backtest, the baselines need past errors to go by.
        first = first_origin(history, horizon) if backtest else 0
        times = [time_of(panel, date) for date in dates]
        times = [time for time in times if time >= first and history.ready[time].any()]
        if not times:
            return
        windows = Windows(history)
        changed = int(np.sum(np.abs(history.target.reported - as_reported.target.reported) > 0))
        for time, learnt in zip(times, learn(windows, times, self.plan), strict=True):
            cases = cases_at(history, time, horizon)
            quantiles = {model: predict(model, learnt, windows, cases, doubt)}
            quantiles |= {name: predict_baseline(name, as_reported, cases) for name in self.rivals}
            quantiles = {name: capped(values, self.maximum) for name, values in quantiles.items()}
            yield Origin(time, describe(panel, cases), quantiles, learnt, reading, as_of, changed)
