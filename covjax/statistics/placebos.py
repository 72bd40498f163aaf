"""Placebo groups: sets of units as large as the real group, in which nothing happened."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from covjax.statistics.reml import RemlFit
from covjax.statistics.screening import added_columns
from covjax.statistics.units import Units

# With this many, 50 placebos lie beyond the 95% quantile that sets an interval. A judgement.
NUM_PLACEBOS = 1000
BATCH = 100  # placebos tested at once; bounds memory on large tables

# Gives each unit a place in line for each of a batch of placebos: (BATCH, units).
Queue = Callable[[Units, np.random.Generator], np.ndarray]


class Placebos(NamedTuple):
    """The z statistics of the placebos, and a sample of them in full."""

    statistics: np.ndarray
    groups: np.ndarray  # (units, sample), 0 or 1
    weights: np.ndarray  # (units, sample): their product with the outcome is the statistic


def regions(units: Units, rng: np.random.Generator) -> np.ndarray:
    """Contiguous regions: the units nearest to a random one."""
    assert units.positions is not None
    return cdist(rng.choice(units.positions, BATCH), units.positions)


def whole_blocks(units: Units, rng: np.random.Generator) -> np.ndarray:
    """Blocks in random order."""
    assert units.blocks is not None
    return rng.random((BATCH, units.blocks.max() + 1))[:, units.blocks]


def scattered(units: Units, rng: np.random.Generator) -> np.ndarray:
    """Units in random order."""
    return rng.random((BATCH, len(units.outcome)))


def draw_groups(queue: Queue, units: Units, rng: np.random.Generator) -> np.ndarray:
    """A batch of placebos, as columns. Units that tie, as in one block, join together."""
    places = queue(units, rng)
    size = min(units.treated.sum(), (~units.treated).sum())
    last = np.partition(places, size - 1, axis=1)[:, size - 1 : size]
    over, under = places <= last, places < last
    closer = over.sum(axis=1) - size <= size - under.sum(axis=1)
    return np.where((closer | ~under.any(axis=1))[:, None], over, under).T.astype(float)


def run_placebos(fit: RemlFit, queue: Queue, units: Units, rng: np.random.Generator) -> Placebos:
    """Estimate an effect in each placebo group, with the real group's effect taken out.

    The real group stays among the regressors. That subtracts its estimated effect, which placebos
    that overlap it would otherwise pick up, and allows for what the subtraction removes.
    """
    statistics = []
    for _ in range(NUM_PLACEBOS // BATCH):
        groups = draw_groups(queue, units, rng)
        batch, weights = added_columns(fit, groups)
        usable = np.isfinite(batch)
        statistics.append(batch[usable])
    return Placebos(np.concatenate(statistics), groups[:, usable], weights[:, usable])
