"""Which curve goes on where after a crossing.

Two curves that meet and part fit the data as well as two that cross, and no gradient leads from
the one to the other. Here the fitted values at each row are dealt out afresh to the branches, in
the way that a Gaussian process finds smoothest.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from covjax.analyses.branches.mixtures import Solution, evaluate, log_likelihood, steadied
from covjax.analyses.branches.sample import Observations
from covjax.models.experts import Mixture

# These were chosen on made-up development problems with crossing curves.
#
# The Gaussian process sees at most this many rows.
_ROWS = 300
# Against smoothness, a reading's fit counts as that of at most this many units.
_WEIGHED_UNITS = 1000
# The beam search keeps this many hypotheses.
_BEAM = 32
# The kernel's bends are tried at these lengths, in standard deviations of the inputs.
_LENGTHS = (3.0, 1.5, 0.8, 0.45, 0.25)
# The bends have this variance, beside a variance of 1 for the level and for each slope.
_AMPLITUDE = 5
# Branches are clearly apart at a row if their gap is this many standard deviations of noise.
_CLEAR = 2.5


def readings(mixture: Mixture, points: np.ndarray, rng: np.random.Generator) -> list[Mixture]:
    """The same mixture with its branches in the smoothest order at each row, a few times over.

    Near a crossing that a fit has missed, its curves bend apart and mislead. So the rows with the
    smallest gaps are left out: first many of them, then fewer, which lets fewer curves cross. One
    more reading sorts the branches by height at every row, so that none cross.
    """
    gaps = np.diff(np.sort(mixture.median)).min(axis=1) / mixture.scale.mean(axis=1)
    half, third = np.quantile(gaps, [1 / 2, 1 / 3])
    orders = [mixture.median.argsort(axis=1)]
    for least in sorted([half, third, min(_CLEAR, half)], reverse=True):
        rows = rng.permutation(np.flatnonzero(gaps >= least))[:_ROWS]
        order = _smoothest(mixture, points, rows[_outwards(points[rows], gaps[rows].argmax())])
        if not any(_alike(order[gaps >= half], other[gaps >= half]) for other in orders):
            orders.append(order)
    return [Mixture(*(np.take_along_axis(f, order, axis=1) for f in mixture)) for order in orders]


def most_plausible(mixtures: Sequence[Mixture], sample: Observations, points: np.ndarray) -> int:
    """Which of several readings, each refitted, best combines fit, smoothness and steady shares.

    The fit counts for only so many units, or chance differences between refits would decide.
    """
    rows = np.linspace(0, len(points) - 1, min(len(points), _ROWS)).astype(int)
    spread, kernels = _process(mixtures[0], points, rows)
    factors = np.linalg.cholesky(kernels)

    def score(mixture: Mixture) -> float:
        curves = _deviations(mixture)[rows] / spread
        smoothness = max(
            _evidence(
                np.sum(solve_triangular(f, curves, lower=True, check_finite=False) ** 2),
                f,
                curves.shape[1],
            )
            for f in factors
        )
        fit = np.mean([log_likelihood(m, sample) for m in (mixture, steadied(mixture, sample))])
        return smoothness + fit * min(sample.num_units, _WEIGHED_UNITS)

    return int(np.argmax([score(mixture) for mixture in mixtures]))


def _evidence(squares: float, factor: np.ndarray, count: int) -> float:
    # The deviations add up to zero, which leaves one curve fewer than there are branches.
    return -squares / 2 - (count - 1) * np.log(factor.diagonal()).sum()


def _smoothest(mixture: Mixture, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For every row, the expert that lies on each smooth curve through `rows`."""
    spread, kernels = _process(mixture, points, rows)
    values = np.sort(_deviations(mixture)[rows]) / spread
    best, tracks = _track(values, np.linalg.cholesky(kernels))
    weights = np.linalg.solve(kernels[best], tracks)
    curves = _kernel(points, points[rows], _LENGTHS[best]) @ weights
    return np.take_along_axis(mixture.median.argsort(axis=1), _ranks(curves), axis=1)


def _process(mixture: Mixture, points: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
    """The spread of the deviations at `rows` and, in that unit, their covariance at each length."""
    spread = _deviations(mixture)[rows].std() + 1e-9
    noise = np.diag((mixture.scale[rows].mean(axis=1) / spread) ** 2 + 1e-3)
    lengths = np.array(_LENGTHS)[:, None, None]
    return spread, _kernel(points[rows], points[rows], lengths) + noise


def _alike(order: np.ndarray, other: np.ndarray) -> bool:
    """Whether two orders differ, at nearly every row, only in what the curves are called."""
    names = np.take_along_axis(order.argsort(axis=1), other, axis=1)
    return bool(np.unique(names, axis=0, return_counts=True)[1].max() > 0.99 * len(names))


def _track(values: np.ndarray, factors: np.ndarray) -> tuple[int, np.ndarray]:
    """Deal each row's ascending `values` to the curves. Gives the best kernel, and its curves.

    This is a beam search, for the Cholesky `factors` of all kernels at once. Each hypothesis
    predicts the next row from those before it, and goes on in the predicted order and with each
    pair of adjacent values exchanged.
    """
    (rows, count), kernels = values.shape, np.arange(len(factors))[:, None]
    exchanges = np.tile(np.arange(count), (count, 1))
    for low in range(count - 1):
        exchanges[low + 1, [low, low + 1]] = low + 1, low
    # The axes are kernels, hypotheses, curves, and the rows that have been dealt.
    surprises, costs = np.zeros((len(factors), 1, count, rows)), np.zeros((len(factors), 1))
    for row in range(rows):
        past = surprises.reshape(len(factors), -1, rows)[..., :row]
        expected = (past @ factors[:, row, :row, None]).reshape(surprises.shape[:3])
        options = values[row, exchanges[: count if row else 1]][:, _ranks(expected)]
        errors = (options - expected) / factors[:, row, row, None, None]
        totals = costs + np.einsum("okhc,okhc->okh", errors, errors)
        cheapest = totals.transpose(1, 0, 2).reshape(len(factors), -1).argsort(axis=1)
        option, parent = np.divmod(cheapest[:, :_BEAM], costs.shape[1])
        surprises, costs = surprises[kernels, parent], totals[option, kernels, parent]
        surprises[..., row] = errors[option, kernels, parent]
    evidence = [_evidence(cost, f, count) for cost, f in zip(costs[:, 0], factors, strict=True)]
    best = int(np.argmax(evidence))
    return best, factors[best] @ surprises[best, 0].T


def _outwards(points: np.ndarray, first: np.intp) -> list[int]:
    """An order in which each point is the nearest to those before it."""
    distances, order = cdist(points, points), [int(first)]
    nearest = np.full(len(points), np.inf)
    while len(order) < len(points):
        distances[:, order[-1]] = nearest[order[-1]] = np.inf
        nearest = np.minimum(nearest, distances[order[-1]])
        order.append(int(nearest.argmin()))
    return order


def _ranks(values: np.ndarray) -> np.ndarray:
    return values.argsort(axis=-1).argsort(axis=-1)


def _deviations(mixture: Mixture) -> np.ndarray:
    """Each branch less the mean of all, which is the same in any order and so tells nothing."""
    return mixture.median - mixture.median.mean(axis=1, keepdims=True)


def gap_directions(solution: Solution, sample: Observations) -> np.ndarray:
    """The inputs, stretched along the directions in which the gaps between branches change."""
    nudged = (
        evaluate(solution.networks, solution.experts, sample.inputs + step)
        for step in 0.1 * np.eye(sample.inputs.shape[1])
    )
    slopes = np.stack([(_deviations(m) - _deviations(solution.mixture)).ravel() for m in nudged])
    strengths, directions = np.linalg.eigh(slopes @ slopes.T)
    points = sample.inputs @ directions * np.sqrt(np.maximum(strengths, 0))
    return points / np.sqrt(points.var(axis=0).sum() + 1e-30)


def _kernel(a: np.ndarray, b: np.ndarray, length: float | np.ndarray) -> np.ndarray:
    return 1 + a @ b.T + _AMPLITUDE * np.exp(-cdist(a, b, "sqeuclidean") / (2 * length**2))
