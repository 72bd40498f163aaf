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

COVARIATE_RANGE = 2.0  # in SDs; for a surface, times the root of the number of covariates
RANGE_STEP = 4.0  # greatest ratio of neighbouring spatial ranges
SKEWED = 0.95  # a covariate that correlates less with its normal scores is also used as those
NUM_LANDMARKS = 400


class Term(NamedTuple):
    """A covariance `features @ features.T + blockdiag(local)`, with a block for each tile."""

    source: Source
    features: np.ndarray
    local: list[np.ndarray]  # empty when the features say it all


def noise_term(members: np.ndarray, tiles: Sequence[slice]) -> Term:
    """Independent noise in the units that `members` marks."""
    local = [np.diag(members[tile].astype(float)) for tile in tiles]
    return Term("noise", np.empty((len(members), 0)), local)


def covariate_terms(covariates: np.ndarray, tiles: Sequence[slice]) -> list[Term]:
    """A curve in each covariate, and a surface in all of them together.

    The curves find one bent covariate among thirty, which a single isotropic process cannot.
    """
    if not covariates.shape[1]:
        return []
    inputs = tame(covariates)
    raw = [x for x, tamed in zip(covariates.T, inputs.T, strict=True) if (x != tamed).any()]
    bendable = [x for x in (*inputs.T, *raw) if len(np.unique(x)) > 2]
    num_knots = int(np.clip(240 // max(len(bendable), 1), 8, 24))
    curves = [_curve(x, num_knots) for x in bendable]
    return [*curves, surface_term(inputs, tiles, rank=150)]


def surface_term(inputs: np.ndarray, tiles: Sequence[slice], rank: int) -> Term:
    """An isotropic Matérn 5/2 process on standardised inputs."""
    points = inputs / (COVARIATE_RANGE * inputs.shape[1] ** 0.5)
    return _process("covariates", matern, points, tiles, rank)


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


def _curve(values: np.ndarray, num_knots: int) -> Term:
    points = values / COVARIATE_RANGE
    knots = np.unique(points)
    if len(knots) > num_knots:
        # Halfway between quantiles and an even grid, so that both bulk and tails have knots.
        quantiles = np.quantile(knots, np.linspace(0, 1, num_knots))
        knots = (quantiles + np.linspace(knots[0], knots[-1], num_knots)) / 2
    return Term("covariates", _nystrom(matern, points[:, None], knots[:, None], num_knots), [])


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
