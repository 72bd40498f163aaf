"""Forecasting a table's past, each time from the data up to then, to learn from the errors."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from covjax.analyses.forecast import ensemble
from covjax.analyses.forecast.history import History, at
from covjax.analyses.forecast.lessons import Record
from covjax.analyses.forecast.prior.predict import Scale, outlook, sudden_zeros_as_ones
from covjax.analyses.forecast.windows import Cases, Windows, every_horizon
from covjax.execution import Runner
from covjax.metrics import LEVELS

# These limits are judgements, which bound the time that a forecast takes.
#
# The past is forecast for at most this many series a week, and for about this many in all.
_SERIES, _FORECASTS = 64, 5000
# Within that, it reaches back one to five years.
_FEWEST_WEEKS, _MOST_WEEKS = 52, 260
# A network that is trained on the table's past serves for a term of at most this many weeks.
# The networks of this many past terms are put on trial.
_LONGEST_TERM_WEEKS, _TERMS = 16, 3


class Hindsight:
    """Forecasts from the weeks before each of `origins`, made once for them all.

    What is forecast in a week depends on that week alone. So each origin of a backtest gets the
    very record that a run on its day would have made.
    """

    def __init__(
        self,
        prior: Any,
        windows: Windows,
        origins: Sequence[int],
        horizon: int,
        seed: int,
        runner: Runner,
    ) -> None:
        self.history = history = windows.history
        self.horizons = np.arange(1, horizon + 1)
        weeks = np.unique(np.concatenate([self._weeks_before(origin) for origin in origins]))
        chosen = [self._series_at(time) for time in weeks]
        self.times = weeks.repeat([len(places) for places in chosen])
        if not len(self.times):
            return
        places = np.concatenate(chosen)
        cases = every_horizon(self.times, places, horizon)
        self.outcomes = _outcomes(history, cases).reshape(-1, horizon)
        tried = np.any([self._on_trial(origin) for origin in origins], 0).repeat(horizon)
        # Compiling the table's networks leaves a core idle, on which the pretrained one forecasts.
        with ThreadPoolExecutor(1) as beside:
            forecasts = beside.submit(outlook, prior, history, self.times, places, horizon)
            rival = _by_the_table(windows, cases, tried, seed, runner)
        self.forecasts = forecasts.result()
        self.rival = rival.reshape(-1, horizon, len(LEVELS))

    def record(self, origin: int) -> Record | None:
        """What was known of those forecasts at `origin`, if there had been any."""
        rows = np.isin(self.times, self._weeks_before(origin))
        if not rows.any():
            return None
        times = self.times[rows]
        return Record(
            (origin - times) / self.history.week,
            jax.tree.map(lambda array: array[rows], self.forecasts),
            np.where(self._on_trial(origin)[rows, None, None], self.rival[rows], np.nan),
            np.where(times[:, None] + self.horizons <= origin, self.outcomes[rows], np.nan),
        )

    def _weeks_before(self, origin: int) -> np.ndarray:
        series = np.clip(self.history.ready[origin].sum(), 1, _SERIES)
        weeks = np.clip(_FORECASTS // series, _FEWEST_WEEKS, _MOST_WEEKS)
        times = origin - self.history.week * np.arange(1, weeks + 1)
        return times[times >= 0]

    def _series_at(self, time: int) -> np.ndarray:
        places = np.flatnonzero(self.history.ready[time] & ~self.history.silent[time])
        return np.sort(np.random.default_rng(time).permutation(places)[:_SERIES])

    def _on_trial(self, origin: int) -> np.ndarray:
        """The rows on which `origin` tries the table's networks: those of the last few terms."""
        term = _term(np.array(origin), self.history.week)
        return (self.times < origin) & (self.times >= (origin // term - _TERMS) * term)


def _term(times: np.ndarray, week: int) -> np.ndarray:
    """For how many periods a network serves: a quarter of the table's age, or a little less."""
    weeks = np.clip(times // week // 4, 1, _LONGEST_TERM_WEEKS)
    return week * 2 ** np.log2(weeks).astype(int)


def _by_the_table(
    windows: Windows, cases: Cases, wanted: np.ndarray, seed: int, runner: Runner
) -> np.ndarray:
    """The wanted cases, each forecast by one network from the start of its term; else NaN."""
    history, horizon = windows.history, cases.horizons.max()
    starts = cases.times - cases.times % _term(cases.times, history.week)
    cutoffs = ensemble.worth_training(history, np.unique(starts[wanted]).tolist(), horizon)
    logs = np.full((len(starts), len(LEVELS)), np.nan)
    for cutoff, network in ensemble.train(windows, cutoffs, horizon, "mlp", [(seed, 0)], runner):
        rows = wanted & (starts == cutoff)
        own = Cases(*(field[rows] for field in cases))
        quantiles, frame = ensemble.predict(network, windows, own)
        logs[rows] = Scale.of(history, own).apply(frame.restore(quantiles))
    return logs


def _outcomes(history: History, cases: Cases) -> np.ndarray:
    """What followed each forecast, on the pretrained network's scale, or NaN."""
    target, ends = history.target, cases.times + cases.horizons
    values = cases.observed(history)
    if history.week == 1 and not history.cumulative:
        previous = at(target.reported, ends - 1, cases.places)
        values = sudden_zeros_as_ones(values, previous * target.whole[cases.times, cases.places])
    logs = Scale.of(history, cases).apply(values[:, None])[:, 0]
    return np.where(at(history.usable, ends, cases.places) == 1, logs, np.nan)
