"""The random terms of the model: Matérn processes on covariates and on space, and noise.

Every term has a fixed shape and one free variance. A process of unknown range is a sum of terms
with different ranges, which keeps the covariance linear in its parameters and quick to fit.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from covjax.scaling import standardise

Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]
Source = Literal["covariates", "space", "noise"]

# These three are judgements.
COVARIATE_RANGE = 2.0  # in SDs; for a surface, times the root of the number of covariates
RANGE_STEP = 4.0  # greatest ratio of neighbouring spatial ranges
SKEWED = 0.95  # a covariate that correlates less with its normal scores is also used as those
# These bound the cost; the calibration benchmarks show that they leave no bias.
NUM_LANDMARKS = 400
LANDMARKS_PER_FEATURE = 3
MIN_KNOTS, MAX_KNOTS = 8, 24  # of one curve
ALL_KNOTS = 240  # shared among the curves


class Term(NamedTuple):
    """A covariance `features @ features.T + blockdiag(local) + diag(diagonal)`."""

    source: Source
    features: np.ndarray
    local: Sequence[np.ndarray] = ()  # a block for each tile; none when the features say it all
    diagonal: np.ndarray | float = 0.0


def noise_term(shape: np.ndarray) -> Term:
    """Independent noise, with a variance in each unit that is in proportion to `shape`."""
    return Term("noise", np.empty((len(shape), 0)), diagonal=shape.astype(float))


def curve_terms(covariates: np.ndarray, most_rank: int = MAX_KNOTS) -> list[Term]:
    """A curve in each covariate of more than two values, and in its normal scores if it is skewed.

    The curves find one bent covariate among thirty, which a single isotropic process cannot.
    """
    inputs = tame(covariates)
    raw = [x for x, tamed in zip(covariates.T, inputs.T, strict=True) if (x != tamed).any()]
    bendable = [x for x in (*inputs.T, *raw) if can_bend(x)]
    num_knots = int(np.clip(ALL_KNOTS // max(len(bendable), 1), MIN_KNOTS, MAX_KNOTS))
    return [_curve(x, num_knots, most_rank) for x in bendable]


def can_bend(values: np.ndarray) -> bool:
    """Whether there are more than two distinct values."""
    return bool(((values > values.min()) & (values < values.max())).any())


def surface_term(inputs: np.ndarray, tiles: Sequence[slice], rank: int) -> Term:
    """An isotropic Matérn 5/2 process on standardised inputs."""
    return _process("covariates", matern, _in_ranges(inputs), tiles, rank)


def surface_features(inputs: np.ndarray, rank: int) -> np.ndarray:
    """The smoothest components of `surface_term` alone, the most important last."""
    points = _in_ranges(inputs)
    chosen = np.linspace(0, len(points) - 1, LANDMARKS_PER_FEATURE * rank).astype(int)
    # Sorted, so that the landmarks do not depend on the order of the rows.
    return _nystrom(matern, points, points[np.lexsort(points.T)[chosen]], rank)


def spatial_terms(positions: np.ndarray, tiles: Sequence[slice]) -> list[Term]:
    """Exponential processes with ranges from the spacing of the sites to the size of the map."""
    sites = np.unique(positions, axis=0)
    extent = 2 * np.sqrt(sites.var(axis=0).sum())
    spacing = max(np.median(KDTree(sites).query(sites, k=[2])[0]), extent / 200)
    steps = int(np.ceil(np.log(extent / spacing) / np.log(RANGE_STEP) - 1e-6))
    terms = []
    for reach in np.geomspace(extent, spacing, steps + 1):
        # Shorter ranges need more features, until none are worth having and the tiles hold them.
        rank = 0 if reach < extent / 30 else min(round(25 * extent / reach), 250)
        terms.append(_process("space", exponential, positions / reach, tiles, rank))
    return terms


def tame(covariates: np.ndarray) -> np.ndarray:
    """Swap skewed or heavy-tailed columns for their normal scores, so one range suits them."""
    tamed = covariates.copy()
    for column in tamed.T:
        scores = standardise(ndtri((midranks(column) - 0.5) / len(column)))
        if np.mean(scores * column) < SKEWED:
            column[:] = scores
    return tamed


def midranks(values: np.ndarray) -> np.ndarray:
    """Ranks from 1, with ties sharing their mean."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[index]


def matern(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Matérn 5/2 correlation of unit range: twice differentiable."""
    r = 5**0.5 * cdist(a, b)
    return (1 + r * (1 + r / 3)) * np.exp(-r)


def exponential(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Matérn 1/2 correlation of unit range: continuous but rough."""
    return np.exp(-cdist(a, b))


def _in_ranges(inputs: np.ndarray) -> np.ndarray:
    return inputs / (COVARIATE_RANGE * inputs.shape[1] ** 0.5)


def _curve(values: np.ndarray, num_knots: int, rank: int) -> Term:
    points = values / COVARIATE_RANGE
    knots = np.unique(points)
    if len(knots) > num_knots:
        # Halfway between quantiles and an even grid, so that both bulk and tails have knots.
        quantiles = np.quantile(knots, np.linspace(0, 1, num_knots))
        knots = (quantiles + np.linspace(knots[0], knots[-1], num_knots)) / 2
    return Term("covariates", _nystrom(matern, points[:, None], knots[:, None], rank))


def _process(
    source: Source, kernel: Kernel, points: np.ndarray, tiles: Sequence[slice], rank: int
) -> Term:
    """Exact within a tile and of low rank between tiles (Snelson and Ghahramani's PIC)."""
    features = np.empty((len(points), 0))
    if rank and len(tiles) > 1:
        # Rows run tile by tile, so an even stride spreads the landmarks.
        landmarks = points[np.linspace(0, len(points) - 1, NUM_LANDMARKS).astype(int)]
        features = _nystrom(kernel, points, landmarks, rank)
    local = [kernel(points[t], points[t]) - features[t] @ features[t].T for t in tiles]
    return Term(source, features, local)


def _nystrom(kernel: Kernel, points: np.ndarray, landmarks: np.ndarray, rank: int) -> np.ndarray:
    """The kernel's leading eigenfunctions, scaled so that their products approximate it."""
    values, vectors = np.linalg.eigh(kernel(landmarks, landmarks))
    kept = np.flatnonzero(values > 1e-9 * values[-1])[-rank:]
    basis = vectors[:, kept] / np.sqrt(values[kept])
    parts = np.array_split(points, 1 + len(points) // 1024)
    return np.vstack([kernel(part, landmarks) @ basis for part in parts])
