"""The default forecaster: the pretrained network, and what the table itself teaches."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from covjax.analyses.forecast import ensemble
from covjax.analyses.forecast.hindsight import Hindsight
from covjax.analyses.forecast.history import History
from covjax.analyses.forecast.lessons import Lessons
from covjax.analyses.forecast.prior.inputs import LONGEST_LEAD
from covjax.analyses.forecast.prior.network import read_weights
from covjax.analyses.forecast.prior.predict import Scale, outlook
from covjax.analyses.forecast.windows import Cases, Windows
from covjax.execution import Runner
from covjax.metrics import LEVELS, MEDIAN
from covjax.training import Fit

# The table's networks are trained only if they would get at least this weight. A judgement.
_LEAST_SHARE = 0.1
# The factor and the least record of `_ceiling`. Both are round numbers, which leave
# room for the outbreaks of spring 2020.
_LARGEST_LEAP, _LEAST_RECORD = 10, 10


class Blend(NamedTuple):
    """What the default forecaster knows at one origin, beside the networks trained on the table.

    Attributes:
        prior: the pretrained network's weights. A stored model keeps its own, so that it predicts
            the same after covjax has been given better ones.
        lessons: what past errors taught, if there were any.
    """

    prior: Any
    lessons: Lessons | None

    def quantiles(
        self, history: History, cases: Cases, rival: np.ndarray | None, doubt: np.ndarray
    ) -> np.ndarray:
        """The forecasts of one origin's cases in the data's units, as (cases, levels).

        Args:
            rival: the same from the table's networks, if there are any.
            doubt: for each location, how far its last report may yet move on the log scale.
        """
        first, horizon = cases.horizons == 1, cases.horizons.max()
        forecasts = outlook(self.prior, history, cases.times[first], cases.places[first], horizon)
        logs, scale = forecasts.quantiles, Scale.of(history, cases)
        if self.lessons is not None:
            rival = None if rival is None else scale.apply(rival).reshape(logs.shape)
            logs = self.lessons.apply(forecasts, rival)
        logs = logs.reshape(-1, len(LEVELS)).astype(float)
        widening = np.hypot(1, doubt[cases.places] / forecasts.spread.ravel())[:, None]
        median = logs[:, MEDIAN, None]
        logs = median + (logs - median) * widening
        return scale.undo(np.minimum(logs, _ceiling(history, cases, median)))


def _ceiling(history: History, cases: Cases, median: np.ndarray) -> np.ndarray:
    """The highest quantile that is believed, as (cases, 1) on the pretrained network's scale.

    Far from its simulations, as at the first cases after a year of none, the network's upper
    quantiles run into the millions. So they may exceed the series' record, or the median if that
    is higher, only by a factor that grows with the square of the weeks or months ahead.
    """
    origin, places, target = cases.times[0], cases.places[:, None], history.target
    unit, signed = target.unit[origin, places], target.signed[origin, places]
    records = np.fmax.reduce(target.new[: origin + 1])[places]
    record = Scale(0, 1, unit, signed).apply(np.fmax(records, _LEAST_RECORD * unit))
    ahead = np.ceil(cases.horizons[:, None] / history.week)
    return np.maximum(record, median) + np.log(_LARGEST_LEAP * ahead**2)


def learn_blend(
    windows: Windows,
    origins: Sequence[int],
    horizon: int,
    keys: Sequence[tuple[int, int]],
    runner: Runner,
) -> Iterator[tuple[Blend, Fit | None]]:
    """Each origin's blend, and the networks trained on the table if it has a use for them."""
    history = windows.history
    prior = read_weights(history.period)
    # The lessons hold for every horizon, so a very long one need not be tried in full.
    tried = min(horizon, LONGEST_LEAD)
    hindsight = Hindsight(prior, windows, origins, tried, keys[0][0], runner)
    records = ((origin, hindsight.record(origin)) for origin in origins)
    lessons = {origin: Lessons.of(record) for origin, record in records if record}
    useful = [origin for origin in lessons if lessons[origin].share >= _LEAST_SHARE]
    useful = ensemble.worth_training(history, useful, horizon)
    trained = ensemble.train(windows, useful, horizon, "mlp", keys, runner)
    for origin in origins:
        yield Blend(prior, lessons.get(origin)), next(trained)[1] if origin in useful else None
