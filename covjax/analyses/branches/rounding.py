"""Modes that come from how a target is recorded: steps, heaps, and rates of small counts."""

import numpy as np

from covjax.analyses.branches.sample import Observations

# In standard errors of a difference of counts.
_STANDS_OUT = 2.5
# A rate is rounded, so only its first few steps stay within a tenth of whole cases.
_FEW_CASES = 5
# By chance, a fifth of all values lie that near a whole number. A dozen in a row do not.
_FEWEST_RATES = 12


def unrounded(
    sample: Observations, rng: np.random.Generator, one_case: np.ndarray | None = None
) -> Observations:
    """Spread each target over the step to its neighbours, or every count would be a mode.

    Where values gather on a coarser ladder, they are spread over its step too. Uniform noise as
    wide as a period removes whatever has that period, and leaves wider valleys.

    Args:
        one_case: each row's own step, if the target is a rate with a known denominator.
    """
    values, which, counts = np.unique(sample.targets, return_inverse=True, return_counts=True)
    gaps = np.pad(np.diff(values), 2, constant_values=np.inf)
    nearest = np.minimum(gaps[:-1], gaps[1:])
    # A value far from a dense run of others, such as an exact zero, is no step of a ladder.
    steps = np.minimum(nearest[1:-1], 2 * np.minimum(nearest[:-2], nearest[2:]))
    shifts = steps[which] * rng.uniform(-0.5, 0.5, len(which))
    if one_case is not None:
        shifts += one_case * rng.uniform(-0.5, 0.5, len(which))
    elif step := max(heap_step(values, counts), rate_step(values, counts, sample.sides.min() < 0)):
        shifts += step * rng.uniform(-0.5, 0.5, len(which))
    return sample._replace(targets=sample.targets + shifts)


def heap_step(values: np.ndarray, counts: np.ndarray) -> float:
    """The distance between favourite values, such as tens among blood pressures; or 0.

    Heaps are evenly spaced values that far outnumber their neighbours. Unlike narrow branches,
    they have other values all the way between them, and about as many halfway as beside them.
    """
    around = np.pad(counts, 1)
    heaps = np.flatnonzero(_excess(counts, np.maximum(around[:-2], around[2:])) > _STANDS_OUT)
    if len(heaps) < 3:
        return 0.0
    distances = np.diff(values[heaps])
    widest = np.maximum.reduceat(np.diff(values[: heaps[-1] + 1]), heaps[:-1])
    step = np.quantile(distances, 0.5, method="lower")
    even = np.isclose(distances, step, rtol=0.01) & (widest < 0.51 * step)
    if even.sum() < max(2, len(even) / 2):
        return 0.0
    rungs = (values - values[heaps[even.argmax()]]) / step
    on = np.abs(rungs - rungs.round()) < 0.01
    if _thins_out(rungs[~on] % 1, counts[~on]):
        return 0.0
    return max(float(step), heap_step(values[on], counts[on]))  # tens among fives


def _thins_out(phases: np.ndarray, counts: np.ndarray) -> bool:
    """Whether values halfway between two peaks are much rarer than those beside one."""
    places, which = np.unique(phases.round(2), return_inverse=True)
    totals, middle = np.bincount(which, counts), np.abs(places - 0.5) < 0.26
    if middle.all() or not middle.any():
        return False
    return bool(totals[middle].mean() < totals[~middle].mean() / 2)


def rate_step(values: np.ndarray, counts: np.ndarray, floored: bool = False) -> float:
    """The rate of one case, if these are small counts over like denominators; or 0.

    The least value is then exact, for no case, and the rest gather at once and twice that step.
    If the least value is known to be a floor, the faintest second peak will do.
    """
    if counts[0] < 2 or counts[0] == counts.sum():
        return 0.0
    heights = np.repeat(values - values[0], counts)
    steps = np.quantile(heights[counts[0] :], np.geomspace(0.002, 0.9, 100))
    # Windows of half a step: on none, between, on one, between, on two, and between.
    edges = np.searchsorted(heights, steps[:, None] * np.arange(0.25, 3, 0.5))
    windows = np.diff(edges, prepend=0).T
    one, two = (_excess(windows[k], np.maximum(windows[k - 1], windows[k + 1])) for k in (2, 4))
    plain = (
        (windows[0] == counts[0]) & (one > _STANDS_OUT) & (two > (0 if floored else _STANDS_OUT))
    )
    # Poisson counts have ones² / (2 · twos) zeros or more. A chance tie at the bottom has not.
    plain &= 3 * counts[0] >= windows[2] ** 2 / (2 * windows[4] + 2)
    # They also have 2 · twos² / (3 · ones) threes or more. Two branches beside a floor have not.
    threes = len(heights) - edges[:, -1]
    plain &= 3 * (threes + 1) >= 2 * windows[4] ** 2 / (3 * windows[2] + 3)
    # Whole counts are spread over their step already.
    plain &= np.searchsorted(values - values[0], 1.25 * steps) > 2
    if not plain.any():
        return 0.0
    best = np.where(plain, one + two, 0).argmax()
    return float(np.median(heights[edges[best, 1] : edges[best, 2]]))


def denominator(inputs: np.ndarray, targets: np.ndarray) -> tuple[int, float] | None:
    """The input that turns a rate with zeros back into whole cases, and the rate's multiplier.

    Given that input, the rates of one case, of two and so on are curves without any noise.
    """
    if targets.min() != 0:
        return None
    for place in np.flatnonzero((inputs > 0).all(axis=0)):
        products = (targets * inputs[:, place])[targets > 0]
        multiplier = float(np.median(products[products < 1.5 * products.min()]))
        cases = products[products < _FEW_CASES * multiplier] / multiplier
        whole = np.abs(cases - cases.round()) < 0.1
        # With one case in every row, the target may as well be a curve that falls as 1 / input.
        if len(cases) >= _FEWEST_RATES and whole.mean() > 0.95 and cases.max() > 1.5:
            return int(place), multiplier
    return None


def _excess(counts: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (counts - others) / np.sqrt(np.maximum(counts + others, 1))
