"""From a table's columns to the sample that the search sees."""

from typing import NamedTuple

import numpy as np

from covjax.analyses.branches.limits import FILLER, Limit, censor, find_limits
from covjax.analyses.branches.rates import find_rate
from covjax.analyses.branches.rounding import find_heaps, unrounded
from covjax.analyses.branches.sample import (
    Counts,
    Observations,
    bounded,
    log_rates,
    measure,
    shuffled,
    without_copies,
)
from covjax.scaling import Scaler

# This gives three units to each of four folds, which are the fewest that a count uses.
MIN_UNITS = 12


class PreparedRows(NamedTuple):
    """A table's rows, standardised and shuffled.

    Attributes:
        counted: which rows of the sample decide the count. What a limit leaves of one mode is
            still one mode, whereas its pile could pass for another. So they are the rows that
            lie where every row could have been measured.
        scaler: of the inputs and, in its last column, of the target.
        steps: "heaps" or "cases", if the targets gather at such steps and were spread over them.
    """

    sample: Observations
    counted: np.ndarray
    scaler: Scaler
    limits: list[Limit]
    steps: str | None


def prepare_counts(
    inputs: np.ndarray, cases: np.ndarray, exposures: np.ndarray, units: np.ndarray, seed: int
) -> PreparedRows:
    """The likelihood of counts expects their zeros and steps, so none needs special care."""
    columns = np.column_stack([inputs, log_rates(cases, exposures)])
    scaler = measure(columns)
    scaled = bounded(scaler.apply(columns))
    counts, rng = Counts.of(cases, exposures, scaler.take(-1)), np.random.default_rng(seed)
    sample = _shuffled(Observations.of(scaled[:, :-1], scaled[:, -1], units, counts=counts), rng)
    rows = len(sample.targets)
    assert sample.counts
    sample = sample._replace(counts=sample.counts._replace(fractions=rng.random(rows)))
    return PreparedRows(sample, np.ones(rows, bool), scaler, [], None)


def prepare_measurements(
    inputs: np.ndarray, targets: np.ndarray, units: np.ndarray, seed: int
) -> PreparedRows:
    """Censor the piles, leave out any filler, and spread the other targets over their steps."""
    limits = find_limits(bounded(measure(inputs).apply(inputs)), targets, units)
    kept = ~np.isin(targets, [limit.value for limit in limits if limit.side == FILLER])
    inputs, targets, units = inputs[kept], targets[kept], units[kept]
    at_edges, sides = censor(targets, limits)
    scaler = measure(np.column_stack([inputs, at_edges]))
    scaled = bounded(scaler.apply(np.column_stack([inputs, targets])))
    rng = np.random.default_rng(seed)
    sample = _shuffled(Observations.of(scaled[:, :-1], scaled[:, -1], units, sides), rng)

    # The piles move to their edges only after this, because a rate's zeros help to find its step.
    spread, steps = _spread(sample, scaler, rng)
    counted = sample.sides == 0
    for limit in limits:
        value, edge = bounded(scaler.take(-1).apply(np.array([limit.value, limit.edge])))
        spread[(sample.targets == value) & (sample.sides != 0)] = edge
        if limit.inner:
            counted &= limit.side * sample.targets <= limit.side * edge
    return PreparedRows(sample._replace(targets=spread), counted, scaler, limits, steps)


def _shuffled(sample: Observations, rng: np.random.Generator) -> Observations:
    """A unit's rows stay on one side of every fold, so only lone rows can leak as copies."""
    alone = sample.num_units == len(sample.targets)
    return shuffled(without_copies(sample, MIN_UNITS) if alone else sample, rng)


def _spread(
    sample: Observations, scaler: Scaler, rng: np.random.Generator
) -> tuple[np.ndarray, str | None]:
    """The standardised targets without their steps, and the kind of any coarse step."""
    of_target = scaler.take(-1)
    inputs = scaler.take(slice(-1)).undo(sample.inputs)
    smoothed = unrounded(sample.targets, rng)
    targets, values = of_target.undo(sample.targets), of_target.undo(smoothed)
    heaps = find_heaps(targets)
    ladder = heaps or find_rate(inputs, targets, values)
    if ladder is None:
        return smoothed, None
    shifts = ladder.spread(targets, rng) - targets
    return smoothed + shifts / of_target.scale, "heaps" if heaps else "cases"
