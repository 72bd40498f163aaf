"""Forecasts from a rolling origin. Each is what a run on that day's data would have given."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from covjax.analyses.forecast import calibration, ensemble
from covjax.analyses.forecast.baselines import BASELINES, baseline
from covjax.analyses.forecast.history import WARM_UP_WEEKS, History
from covjax.analyses.forecast.windows import Cases, Windows, cases_at, constrain
from covjax.execution import Runner
from covjax.metrics import LEVELS
from covjax.training import Fit


class Made(NamedTuple):
    """One origin's cases, each model's quantiles as (cases, levels), and what made a network's."""

    origin: int
    cases: Cases
    quantiles: dict[str, np.ndarray]
    networks: Fit | None = None
    factors: np.ndarray | None = None


def periods_needed(week: int, horizon: int) -> int:
    """A growth rate to start from, and then a few outcomes at the furthest horizon."""
    return WARM_UP_WEEKS * week + horizon + max(week, 4)


def first_origin(history: History, horizon: int) -> int:
    """The earliest time with enough before it. It may lie beyond the history."""
    learnable = np.append(np.any(history.ready[:-1] & history.usable[1:], axis=1), True)
    warm_up = WARM_UP_WEEKS * history.week
    return max(int(learnable.argmax()) - warm_up, -1) + periods_needed(history.week, horizon)


def roll(
    models: Sequence[str],
    history: History,
    origins: Sequence[int],
    horizon: int,
    keys: Sequence[tuple[int, int]],
    runner: Runner,
) -> Iterator[Made]:
    """Forecast from the origins that have enough before them. The first model may be a network."""
    first = first_origin(history, horizon)
    origins = [t for t in origins if t >= first and history.ready[t].any()]
    each: Iterator[Made] = (Made(t, cases_at(history, t, horizon), {}) for t in origins)
    if origins and models[0] not in BASELINES:
        each = _roll_networks(models[0], history, origins, horizon, keys, runner)
    for made in each:
        simple = {m: roll_baseline(m, history, made.cases) for m in models if m in BASELINES}
        yield made._replace(quantiles=made.quantiles | simple)


def roll_baseline(name: str, history: History, cases: Cases) -> np.ndarray:
    return settle(baseline(name, history, cases, LEVELS), history, cases)


def _roll_networks(
    body: str,
    history: History,
    origins: Sequence[int],
    horizon: int,
    keys: Sequence[tuple[int, int]],
    runner: Runner,
) -> Iterator[Made]:
    """Train at each origin, and at the weekly ones before it whose errors recalibrate it."""
    windows, first = Windows(history), first_origin(history, horizon)
    earlier = np.subtract.outer(origins, history.week * np.arange(calibration.WEEKS + 1))
    needed = [int(t) for t in np.unique(earlier) if t >= first and history.ready[t].any()]
    tallies: dict[int, np.ndarray] = {}
    for origin, networks in ensemble.train(windows, needed, horizon, body, keys, runner):
        cases = cases_at(history, origin, horizon)
        raw, frame = ensemble.predict(networks, windows, cases)
        if origin in origins:
            factors = calibration.factors_at(origin, tallies, history.week)
            quantiles = frame.restore(calibration.recalibrate(raw, factors))
            yield Made(origin, cases, {body: settle(quantiles, history, cases)}, networks, factors)
        ends = np.minimum(origin + cases.horizons, len(history.usable) - 1)
        telling = history.usable[ends, cases.places] & ~history.silent[origin, cases.places]
        outcomes = np.where(telling, ensemble.outcomes(history, cases, frame), np.nan)
        tallies[origin] = calibration.tally(
            raw.reshape(-1, horizon, len(LEVELS)), outcomes.reshape(-1, horizon)
        )


def settle(quantiles: np.ndarray, history: History, cases: Cases) -> np.ndarray:
    """Constrain one origin's quantiles, of which a total's must also rise with the horizon."""
    quantiles = constrain(quantiles, history, cases)
    if not history.cumulative:
        return quantiles
    paths = quantiles.reshape(-1, cases.horizons.max(), len(LEVELS))
    return np.maximum.accumulate(paths, axis=1).reshape(quantiles.shape)
