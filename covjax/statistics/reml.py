"""Restricted maximum likelihood for `y = Xβ + Σ terms`, each term with its own variance.

With V the covariance of the terms, all that is needed is the projection
`P = V⁻¹ − V⁻¹X (XᵀV⁻¹X)⁻¹ XᵀV⁻¹`. Let A be the inverse of V's block-diagonal part, Z the columns
of X beside every term's features, and `C = ZᵀAZ + diag(0, 1 / variances)`. Then
`P = A − AZ C⁻¹ ZᵀA` (Henderson's equations), at a cost linear in the number of tiles. A small
table is one tile, for which this is the exact dense model. If no term has blocks, A is diagonal.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import blas, cholesky, lapack

from covjax.statistics.process import Term

# The prior that keeps a variance off zero has this weight for each kind of term.
# The weights were chosen on the tables of benchmarks/effect_tables.py.
PRIOR_WEIGHTS = {"covariates": 0.25, "space": 0.1, "noise": 0.0}
LOG_BOUNDS = (np.log(1e-6), np.log(1e4))  # keep V well conditioned; the outcome has variance 1
MAX_STEP = 4.0  # about the most that one Newton step moves a log variance
MAX_ITERATIONS = 40
CACHED_ROWS = 512  # so many rows of features stay in a core's cache between two operations


class Model:
    """An outcome of about unit variance, fixed columns and random terms, laid out tile by tile.

    `known_noise` is a variance for each unit that needs no estimate, as that of a Poisson count.
    """

    def __init__(
        self,
        outcome: np.ndarray,
        fixed: np.ndarray,
        terms: Sequence[Term],
        tiles: Sequence[slice],
        known_noise: np.ndarray | float = 0.0,
    ) -> None:
        self.outcome, self.terms, self.tiles = outcome, terms, tiles
        self.fixed, self.known_noise = fixed, known_noise
        self.columns = np.hstack([fixed, *(term.features for term in terms)])
        ranks = np.array([term.features.shape[1] for term in terms], int)
        self.owner = np.repeat(np.arange(len(terms)), ranks)  # the term of each feature
        self.sources = np.array([term.source for term in terms], str)
        self.prior_weights = np.array([PRIOR_WEIGHTS[term.source] for term in terms])
        self.has_blocks = any(term.local for term in terms)

    def covary(self, vector: np.ndarray) -> np.ndarray:
        """Each term's covariance at unit variance times `vector`, as a column."""
        products = np.empty((len(self.terms), len(vector)))
        for product, term in zip(products, self.terms, strict=True):
            product[:] = term.features @ (vector @ term.features) + term.diagonal * vector
            for tile, block in zip(self.tiles, term.local, strict=False):
                product[tile] += block @ vector[tile]
        return products.T


class _DiagonalInverse:
    """A, when noise is all that the features leave."""

    def __init__(self, noise: np.ndarray) -> None:
        self.noise, self.log_det = noise, np.log(noise).sum()
        self.runs = [
            slice(start, start + CACHED_ROWS) for start in range(0, len(noise), CACHED_ROWS)
        ]

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors.T / self.noise).T

    def gram(self, columns: np.ndarray) -> np.ndarray:
        """ZᵀAZ."""
        total, weights = np.zeros((columns.shape[1],) * 2), self.noise[:, None] ** -0.5
        for run in self.runs:
            white = columns[run] * weights[run]
            total += white.T @ white
        return total


class _BlockInverse:
    """A, as the inverse Cholesky factor of each tile's block."""

    def __init__(self, model: Model, variances: np.ndarray, noise: np.ndarray) -> None:
        self.tiles, self.roots = model.tiles, []
        for index, tile in enumerate(model.tiles):
            block = np.diag(noise[tile])
            for variance, term in zip(variances, model.terms, strict=True):
                if term.local:
                    block += variance * term.local[index]
            self.roots.append(_inverse_root(block))
        self.log_det = -2 * sum(np.log(root.diagonal()).sum() for root in self.roots)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        pairs = zip(self.roots, self.tiles, strict=True)
        return np.concatenate([root.T @ (root @ vectors[tile]) for root, tile in pairs])

    def gram(self, columns: np.ndarray) -> np.ndarray:
        """ZᵀAZ."""
        total = np.zeros((columns.shape[1],) * 2)
        for start in range(0, len(self.tiles), 16):  # several tiles fill a product better
            pairs = zip(self.roots[start : start + 16], self.tiles[start:], strict=False)
            white = np.vstack([root @ columns[tile] for root, tile in pairs])
            total += white.T @ white
        return total


class RemlFit:
    """The model solved at given log variances.

    `loss` is minus the restricted log likelihood, plus a weak prior that keeps each process's
    variance off zero. A variance of exactly zero would claim to know that a curve is straight, and
    a faint bend that follows the group would then pass for an effect.
    """

    def __init__(self, model: Model, log_variances: np.ndarray) -> None:
        self.model, self.log_variances = model, log_variances
        self.variances = np.exp(log_variances)
        self.noise = np.zeros(len(model.outcome)) + model.known_noise  # each unit's variance
        for variance, term in zip(self.variances, model.terms, strict=True):
            self.noise += variance * term.diagonal
        self._inverse = (
            _BlockInverse(model, self.variances, self.noise)
            if model.has_blocks
            else _DiagonalInverse(self.noise)
        )
        precisions = np.r_[np.zeros(model.fixed.shape[1]), 1 / self.variances[model.owner]]
        self._normal_root = _inverse_root(self._inverse.gram(model.columns) + np.diag(precisions))
        self.coefficients = self._regress(model.outcome)  # of the fixed columns and the features
        self.scores = self._inverse.times(model.outcome - model.columns @ self.coefficients)  # Py
        log_det = self._inverse.log_det + log_variances[model.owner].sum()
        log_det -= 2 * np.log(self._normal_root.diagonal()).sum()
        prior = model.prior_weights @ (2 * np.log1p(self.variances) - log_variances)
        self.loss = float((log_det + model.outcome @ self.scores) / 2 + prior)

    def project(self, vectors: np.ndarray) -> np.ndarray:
        """P times a vector or columns."""
        return self._inverse.times(vectors - self.model.columns @ self._regress(vectors))

    def coefficient(self, index: int) -> tuple[np.ndarray, float]:
        """The GLS weights whose product with the outcome is a fixed coefficient; its variance."""
        column = self._normal_root.T @ self._normal_root[:, index]
        return self._inverse.times(self.model.columns @ column), float(column[index])

    @cached_property
    def parts(self) -> np.ndarray:
        """Each term's best prediction, as a column."""
        return self.model.covary(self.scores) * self.variances

    @cached_property
    def gradient(self) -> np.ndarray:
        """The gradient of the loss with respect to the log variances."""
        prior = self.model.prior_weights * np.tanh(self.log_variances / 2)
        return (self._traces() - self.scores @ self.parts) / 2 + prior

    @cached_property
    def information(self) -> np.ndarray:
        """The loss's curvature near its minimum: average information (Gilmour et al. 1995)."""
        return self.parts.T @ self.project(self.parts) / 2 + np.diag(
            self.model.prior_weights + 1e-9
        )

    @property
    def precisions(self) -> np.ndarray:
        """P's diagonal: the inverse variance of each unit's leave-one-out residual."""
        return np.maximum(self._within_tiles[1], 1e-12)

    def _traces(self) -> np.ndarray:
        """tr(P × covariance) for each term."""
        model = self.model
        posterior = np.square(self._normal_root).sum(axis=0)[model.fixed.shape[1] :]
        traces = np.zeros(len(model.terms))
        np.add.at(traces, model.owner, 1 - posterior / self.variances[model.owner])
        if model.has_blocks or "noise" in model.sources:
            of_blocks, diagonal = self._within_tiles
            of_noise = [np.sum(term.diagonal * diagonal) for term in model.terms]
            traces += self.variances * (of_blocks + of_noise)
        return traces

    @cached_property
    def _within_tiles(self) -> tuple[np.ndarray, np.ndarray]:
        """tr(P × blocks) for each term, and P's diagonal."""
        model, traces = self.model, np.zeros(len(self.model.terms))
        diagonal = np.empty(len(model.outcome))
        if isinstance(self._inverse, _DiagonalInverse):
            for run in self._inverse.runs:
                explained = blas.dtrmm(1, self._normal_root, model.columns[run].T, lower=1)
                leverage = np.einsum("ij,ij->j", explained, explained) / self.noise[run]
                diagonal[run] = (1 - leverage) / self.noise[run]
            return traces, diagonal
        for index, (root, tile) in enumerate(zip(self._inverse.roots, model.tiles, strict=True)):
            inverse = root.T @ root
            explained = blas.dtrmm(1, self._normal_root, (inverse @ model.columns[tile]).T, lower=1)
            block = inverse - explained.T @ explained
            traces += [
                np.vdot(block, term.local[index]) if term.local else 0 for term in model.terms
            ]
            diagonal[tile] = block.diagonal()
        return traces, diagonal

    def _regress(self, vectors: np.ndarray) -> np.ndarray:
        """C⁻¹ZᵀA times a vector or columns."""
        root = self._normal_root
        return root.T @ (root @ (self.model.columns.T @ self._inverse.times(vectors)))


def start_fit(model: Model) -> RemlFit:
    """Half of the variance in the noise, and the rest shared among the processes."""
    return RemlFit(model, np.log(np.where(model.sources == "noise", 0.5, 0.5 / len(model.terms))))


def improve_fit(fit: RemlFit, tolerance: float, steps: int = MAX_ITERATIONS) -> RemlFit:
    """Take damped Newton steps until one promises under `tolerance` of log likelihood per unit."""
    for _ in range(steps):
        step = _newton_step(fit)
        promised = -fit.gradient @ step / len(fit.scores)
        if promised < tolerance or (better := _descend(fit, step)) is None:
            break
        fit = better
    return fit


def _newton_step(fit: RemlFit) -> np.ndarray:
    low, high = LOG_BOUNDS
    free = np.where(fit.gradient > 0, fit.log_variances > low, fit.log_variances < high)
    gradient = fit.gradient[free]
    # Damping by the gradient bounds the step far from the minimum and vanishes at it.
    curvature = fit.information[np.ix_(free, free)] + np.diag(np.abs(gradient) / MAX_STEP)
    step = np.zeros(len(free))
    step[free] = -np.linalg.solve(curvature, gradient)
    return step


def _descend(fit: RemlFit, step: np.ndarray) -> RemlFit | None:
    for length in (1, 0.4, 0.1, 0.02):
        trial = RemlFit(fit.model, np.clip(fit.log_variances + length * step, *LOG_BOUNDS))
        if trial.loss < fit.loss:
            return trial
    return None


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """L⁻¹, where LLᵀ is the matrix. Overwrites it."""
    root = cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return lapack.dtrtri(root, lower=1, overwrite_c=1)[0]
