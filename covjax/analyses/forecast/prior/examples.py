"""Simulated tables, cut into the examples that the networks are trained on.

The shares of short, lone and unled series are guesses at what users bring. None was fitted.
"""

import functools
from typing import NamedTuple

import jax
import numpy as np

from covjax.analyses.forecast.prior.inputs import (
    CADENCES,
    LONGEST_LEAD,
    Cadence,
    Described,
    Window,
    describe,
    mean,
    pool,
)
from covjax.simulation import Surveillance, simulate

# This many tables are simulated at a time, each with this many locations.
_TABLES = 64
_LOCATIONS = 16
# Each table is forecast from this many origins, which lie in a span of this many periods.
_ORIGINS, _SPAN = 12, 104
# A pool needs many locations, but their examples are too alike to be worth describing them all.
_DESCRIBED = 7
# One lead is drawn from each of these ranges, since most forecasts are for the near future.
_LEADS = {
    "day": [(1, 3), (4, 8), (9, 14), (15, LONGEST_LEAD)],
    "week": [(1, 1), (2, 3), (3, 5), (5, LONGEST_LEAD)],
    "month": [(1, 1), (2, 3), (4, 6), (7, LONGEST_LEAD)],
}


class Followed(NamedTuple):
    """The log growth that followed, as (series, leads, 2), and each one's weight in the loss."""

    growth: np.ndarray
    weights: np.ndarray


def draw_examples(period: str, count: int, seed: int) -> tuple[Described, Followed]:
    """`count` examples of forecasts by "day", "week" or "month", from tables of their own."""
    random, cadence = np.random.default_rng(seed), CADENCES[period]
    parts, total = [], 0
    while total < count:
        key = jax.random.key(random.integers(2**31))
        tables = jax.device_get(_simulate(key, cadence))
        for end in cadence.window + random.choice(_SPAN, _ORIGINS, replace=False):
            leads = [np.exp(random.uniform(*np.log([a, b + 1]))) for a, b in _LEADS[period]]
            parts.append(_examples(tables, end, np.array(leads, int), cadence, random))
            total += len(parts[-1][1].growth)
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:count], *parts)


@functools.partial(jax.jit, static_argnames="cadence")
def _simulate(key: jax.Array, cadence: Cadence) -> Surveillance:
    """Tables with time on the last axis, where the networks' inputs have it."""
    periods = cadence.window + _SPAN + LONGEST_LEAD
    keys = jax.random.split(key, _TABLES)
    tables = jax.lax.map(lambda key: simulate(key, periods, _LOCATIONS, cadence.days), keys)
    return tables._replace(counts=tables.counts.mT, signal=tables.signal.mT)


def _examples(
    tables: Surveillance, end: int, leads: np.ndarray, cadence: Cadence, random: np.random.Generator
) -> tuple[Described, Followed]:
    """Forecasts from the periods before `end`, as users with less or other data would see them."""

    def sometimes(probability: float) -> np.ndarray:
        return random.random((_TABLES, 1, 1)) < probability

    counts = np.asarray(tables.counts)
    own = counts[..., end - cadence.window : end].copy()
    shares = np.asarray(tables.completeness)[:, end - 1].mT
    own[..., -shares.shape[-1] :] = np.round(own[..., -shares.shape[-1] :] * shares)
    lengths = np.exp(random.uniform(np.log(5), np.log(cadence.window), (_TABLES, 1, 1)))
    lengths = np.where(
        sometimes(0.4), random.uniform(0.3, 1.7, lengths.shape) * cadence.window, lengths
    )
    unseen = np.arange(cadence.window)[::-1] >= np.where(sometimes(0.3), np.inf, lengths)
    series = np.where(sometimes(0.65), _LOCATIONS, random.integers(-4, 6, (_TABLES, 1, 1)).clip(1))
    absent = np.arange(_LOCATIONS)[:, None] >= series
    own[unseen | absent] = np.nan
    signal = np.asarray(tables.signal)[:, :_DESCRIBED, end - cadence.window : end]
    signal = np.where(sometimes(0.05), np.roll(signal, 1, 0), signal)  # of another disease
    signal = np.where(unseen | sometimes(0.6), np.nan, signal)

    # Rates hide how many cases are behind them, and are measured in a hundredth of their mean.
    whole = sometimes(0.75)
    unit = np.where(whole, 1, mean(own)[..., None] / 100)
    unit = np.where(unit > 0, unit, 1)
    own /= unit
    kept = ~np.isnan(own[:, :_DESCRIBED, -5 * cadence.stride :]).all(-1)
    table = np.nonzero(kept)[0]
    window = Window(
        own[:, :_DESCRIBED][kept],
        pool(own)[:, :_DESCRIBED][kept],
        signal[kept],
        whole[table, 0, 0],
        np.asarray(tables.years)[table, end - 1],
    )
    described, now = describe(window, leads, cadence)
    future = (counts[..., end : end + leads.max()] / unit)[:, :_DESCRIBED][kept]
    amounts = [future[:, leads - 1], np.column_stack([mean(future[:, :lead]) for lead in leads])]
    growth = np.log1p(np.stack(amounts, -1)) - now[:, None, None]
    weights = ~np.isnan(growth) * _weights(window.own, leads, cadence)
    return described, Followed(np.nan_to_num(growth), weights.astype(np.float32))


def _weights(own: np.ndarray, leads: np.ndarray, cadence: Cadence) -> np.ndarray:
    """Each example's weight in the loss.

    It is lower for rough series and far leads, whose errors would drown the others.
    It is higher where a series stands high, since that is when forecasts are wanted.
    """
    logs, stride = np.log1p(own[:, -13 * cadence.stride :]), cadence.stride
    roughness = np.nan_to_num(mean(np.abs(logs[:, stride:] - logs[:, :-stride])), nan=0.3)
    height = np.nan_to_num(mean(own[:, -2 * stride :]) / (mean(own) + 1), nan=1)
    weights = (0.4 / (roughness + 0.1)) ** 0.7 * height.clip(0.3, 4) ** 0.4
    weights = weights[:, None] / np.maximum(leads / stride, 1) ** 0.5
    return weights[..., None] * np.array([1, 0.25])
