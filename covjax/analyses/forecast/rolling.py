"""Forecasts from a rolling origin. Each is what a run on that day's data would have given."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from covjax.analyses.forecast import calibration, ensemble
from covjax.analyses.forecast.baselines import BASELINES, baseline
from covjax.analyses.forecast.blend import Blend, learn_blend
from covjax.analyses.forecast.history import History, first_origin
from covjax.analyses.forecast.prior.network import read_weights
from covjax.analyses.forecast.steady import steadied
from covjax.analyses.forecast.windows import Cases, Windows, cases_at, constrain
from covjax.execution import Runner
from covjax.metrics import LEVELS
from covjax.training import Fit

PRETRAINED = ("blend", "prior")


class Learnt(NamedTuple):
    """What a model knows at one origin. A baseline knows nothing.

    Attributes:
        networks: those trained on the table.
        factors: their recalibration, where they forecast alone.
        blend: the pretrained network and its corrections.
    """

    networks: Fit | None = None
    factors: np.ndarray | None = None
    blend: Blend | None = None


class Plan(NamedTuple):
    """What to forecast with. `keys` has a (seed, member) for each network to train."""

    model: str
    horizon: int
    keys: Sequence[tuple[int, int]]
    runner: Runner


def learn(windows: Windows, origins: Sequence[int], plan: Plan) -> Iterator[Learnt]:
    """What the model knows at each of the origins, which rise, from the data up to there."""
    if plan.model in BASELINES:
        return (Learnt() for _ in origins)
    if plan.model == "prior":
        return (Learnt(blend=Blend(read_weights(windows.history.period), None)) for _ in origins)
    if plan.model == "blend":
        blends = learn_blend(windows, origins, plan.horizon, plan.keys, plan.runner)
        return (Learnt(networks, blend=blend) for blend, networks in blends)
    return _learn_networks(windows, origins, plan)


def predict(
    model: str, learnt: Learnt, windows: Windows, cases: Cases, doubt: np.ndarray
) -> np.ndarray:
    """One origin's quantiles, as (cases, levels). `doubt` is that of `revisions.Completed`."""
    history = windows.history
    if model in BASELINES:
        return predict_baseline(model, history, cases)
    quantiles = None
    if learnt.networks is not None:
        raw, frame = ensemble.predict(learnt.networks, windows, cases)
        if learnt.factors is not None:
            raw = calibration.recalibrate(raw, learnt.factors)
        quantiles = frame.restore(raw)
    if learnt.blend is not None:
        quantiles = learnt.blend.quantiles(history, cases, quantiles, doubt)
    assert quantiles is not None
    if model == "blend":
        quantiles = steadied(quantiles, history, cases, doubt)
    return settle(quantiles, history, cases)


def predict_baseline(name: str, history: History, cases: Cases) -> np.ndarray:
    return settle(baseline(name, history, cases, LEVELS), history, cases)


def _learn_networks(windows: Windows, origins: Sequence[int], plan: Plan) -> Iterator[Learnt]:
    """Train at each origin, and at the weekly ones before it whose errors recalibrate it."""
    body, horizon, keys, runner = plan
    history, first = windows.history, first_origin(windows.history, horizon)
    earlier = np.subtract.outer(origins, history.week * np.arange(calibration.WEEKS + 1))
    needed = [int(t) for t in np.unique(earlier) if t >= first and history.ready[t].any()]
    tallies: dict[int, np.ndarray] = {}
    for origin, networks in ensemble.train(windows, needed, horizon, body, keys, runner):
        if origin in origins:
            yield Learnt(networks, calibration.factors_at(origin, tallies, history.week))
        cases = cases_at(history, origin, horizon)
        raw, frame = ensemble.predict(networks, windows, cases)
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
