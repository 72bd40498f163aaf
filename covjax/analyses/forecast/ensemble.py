"""Pooled quantile networks, trained afresh on each origin's own past."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
import optax

from covjax.analyses.ensemble import Ensemble
from covjax.analyses.forecast.history import History, first_origin
from covjax.analyses.forecast.windows import Cases, Frame, Inputs, Windows
from covjax.execution import Runner, fit_many
from covjax.metrics import LEVELS, quantile_score
from covjax.models.mlp import MLP
from covjax.models.sequence import CNN, GRU, LSTM, QuantileNetwork
from covjax.threads import in_threads
from covjax.training import Fit, Recipe, Stages, Variant

BODIES = {
    "mlp": MLP((), outputs=32),
    "cnn": CNN((16, 16), hidden=(), outputs=32),
    "lstm": LSTM((16, 16), outputs=32),
    "gru": GRU((16, 16), outputs=32),
}

# The constants were chosen on the development data that docs/forecast.md names, except those that
# only bound memory or time.
#
# Every origin learns from this many cases, so a fit costs the same for one series or thousands.
_DRAWS = 2**15
# A case that is this much older is half as likely to be drawn.
_HALF_LIFE_WEEKS = 39
# Outcomes are cut off at this rise in the frame, so that one backlog is not learnt as a jump.
_LARGEST_RISE = 10
# The origins whose cases are in memory at once. It takes hundreds of networks to fill a GPU.
_GROUP, _GPU_GROUP = 16, 128
# With fewer weeks than this over all series, a network hardly leaves its damped trend.
_FEWEST_WEEKS = 150
# Fewer cases are predicted as this many, since each size would be compiled.
_FEWEST_ROWS = 2048
# The learning rate of each epoch.
_RATES = Stages(np.array([4e-3, 2.2e-3, 4e-4]))


def _loss(predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return quantile_score(targets, predictions, LEVELS.astype(np.float32))


def train(
    windows: Windows,
    origins: Sequence[int],
    horizon: int,
    body: str,
    keys: Sequence[tuple[int, int]],
    runner: Runner,
) -> Iterator[tuple[int, Fit]]:
    """Each origin with its networks: one for each of `keys`, which are (seed, member)."""
    history = windows.history
    module = QuantileNetwork(BODIES[body], tuple(LEVELS.tolist()), hidden=(32,))
    recipe = Recipe(module, _loss, optax.adam, epochs=len(_RATES.values), batch_size=128)
    shape = (*history.ready.shape, horizon + 1)
    size = _GROUP if runner.capacity()[1] == "cpu" else _GPU_GROUP
    # One size for all groups, and few for all tables, since each is compiled.
    most = max(min(size, len(origins)), _GROUP) * _DRAWS
    capacity = 1 << (int(np.clip(np.prod(shape), 2**12, most)) - 1).bit_length()
    for first in range(0, len(origins), size):
        group = origins[first : first + size]
        drawn = in_threads(lambda origin: _draw(history, origin, horizon, keys[0][0]), group)
        used, rows = np.unique([np.ravel_multi_index(c, shape) for c in drawn], return_inverse=True)
        inputs, targets = _examples(windows, Cases(*np.unravel_index(used, shape)), capacity)
        variants = [
            Variant((*key, origin), _hyper(_weeks(history, origin)), own)
            for origin, own in zip(group, rows, strict=True)
            for key in keys
        ]
        label = f"Training on origins {first + 1} to {first + len(group)} of {len(origins)}"
        # Unstacked, a network is the same to the last bit in a backtest and in a run on its day.
        fits = fit_many(recipe, inputs, targets, variants, runner=runner, label=label, cpu_lanes=1)
        for i, origin in enumerate(group):
            yield (
                origin,
                _shrunk(fits[i * len(keys) : (i + 1) * len(keys)], _weeks(history, origin)),
            )


def predict(networks: Fit, windows: Windows, cases: Cases) -> tuple[np.ndarray, Frame]:
    """The mean quantiles of the members that did not diverge, and the frame that they are in."""
    inputs, frame = windows(cases)
    count = len(cases.times)
    rows = np.arange(max(count, _FEWEST_ROWS)) % count
    quantiles = Ensemble(networks).predict(tuple(part[rows] for part in inputs))[:count]
    # If every member diverged, the frame's own damped trend remains.
    logistic = np.log(LEVELS / (1 - LEVELS)) / 2
    return np.where(np.isnan(quantiles), logistic, quantiles), frame


def worth_training(history: History, origins: Sequence[int], horizon: int) -> list[int]:
    """The origins with enough before them for networks that add to the pretrained one."""
    first = first_origin(history, horizon)
    return [t for t in origins if t >= first and _weeks(history, t) >= _FEWEST_WEEKS]


def outcomes(history: History, cases: Cases, frame: Frame) -> np.ndarray:
    """What happened, in the frame. A total that was corrected downwards did not rise."""
    observed = cases.observed(history)
    return frame.standardise(np.maximum(observed, frame.start) if history.cumulative else observed)


def _draw(history: History, origin: int, horizon: int, seed: int) -> Cases:
    """Cases whose outcome was known at `origin`. Recent ones and large series are likelier."""
    target, random = history.target, np.random.default_rng([seed, origin])
    times, places = past = np.nonzero(history.ready[:origin])
    chances = 0.5 ** ((origin - times) / history.week / _HALF_LIFE_WEEKS)
    chances *= (1 + np.abs(target.level[past]) / target.unit[past]) ** 0.2
    chances[history.silent[past]] *= 1e-9  # a series of zeros is drawn only if there is no other
    picks = np.arange(len(times)).repeat(random.multinomial(2 * _DRAWS, chances / chances.sum()))
    picks = random.permutation(picks)
    horizons = random.integers(1, np.minimum(horizon, origin - times[picks]) + 1)
    cases = Cases(times[picks], places[picks], horizons)
    known = np.flatnonzero(history.usable[cases.times + horizons, cases.places])
    return Cases(*(field[np.resize(known, _DRAWS)] for field in cases))


def _weeks(history: History, origin: int) -> float:
    """How many weeks there are to learn from, over all locations."""
    return np.sum(history.ready[:origin] & ~history.silent[:origin]) / history.week


def _hyper(weeks: float) -> dict[str, Any]:
    """The fewer the weeks, the closer a network stays to the frame."""
    return {"learning_rate": _RATES, "l2": 5e-4 + 4 / max(weeks, 4)}


def _shrunk(networks: Fit, weeks: float) -> Fit:
    """Shrink a network that had only a week or two to learn from.

    The penalty does not reach its biases, which would take those few outcomes for certainties.
    """
    trust = np.float32(weeks**2 / (weeks**2 + 4))
    return networks.replace(params=jax.tree.map(lambda leaf: leaf * trust, networks.params))


def _examples(windows: Windows, cases: Cases, capacity: int) -> tuple[Inputs, np.ndarray]:
    """Inputs and targets, made a slab at a time, and repeated up to `capacity` rows."""

    def make(first: int) -> tuple[Inputs, np.ndarray]:
        slab = Cases(*(field[first : first + _DRAWS] for field in cases))
        inputs, frame = windows(slab)
        return inputs, np.minimum(outcomes(windows.history, slab, frame), _LARGEST_RISE)

    slabs = in_threads(make, range(0, len(cases.times), _DRAWS))
    rows = np.arange(capacity) % len(cases.times)
    return jax.tree.map(lambda *parts: np.concatenate(parts)[rows], *slabs)
