"""Restricted maximum likelihood for `y = Xβ + Σ terms`, each term with its own variance.

With V the covariance of the terms, all that is needed is the projection
`P = V⁻¹ − V⁻¹X (XᵀV⁻¹X)⁻¹ XᵀV⁻¹`. Let A be the inverse of V's block-diagonal part, Z the columns
of X beside every term's features, and `C = ZᵀAZ + diag(0, 1 / variances)`. Then
`P = A − AZ C⁻¹ ZᵀA` (Henderson's equations), at a cost linear in the number of tiles. A small
table is one tile, for which this is the exact dense model.
"""

from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np
from scipy.linalg import blas, cholesky, lapack

from covjax.statistics.process import Term

PRIOR_WEIGHTS = {"covariates": 0.25, "space": 0.1, "noise": 0.0}
LOG_BOUNDS = (np.log(1e-6), np.log(1e4))  # keep V well conditioned; the outcome has variance 1
MAX_STEP = 4.0
MAX_ITERATIONS = 40


class Model:
    """An outcome with unit variance, fixed columns and random terms, laid out tile by tile."""

    def __init__(
        self, outcome: np.ndarray, fixed: np.ndarray, terms: Sequence[Term], tiles: Sequence[slice]
    ) -> None:
        self.outcome, self.terms, self.tiles = outcome, terms, tiles
        self.fixed = fixed
        self.columns = np.hstack([fixed, *(term.features for term in terms)])
        ranks = [term.features.shape[1] for term in terms]
        self.owner = np.repeat(np.arange(len(terms)), ranks)  # the term of each feature
        self.sources = np.array([term.source for term in terms])
        self.prior_weights = np.array([PRIOR_WEIGHTS[term.source] for term in terms])

    def covary(self, vector: np.ndarray) -> np.ndarray:
        """Each term's covariance at unit variance times `vector`, as a column."""
        products = np.array([term.features @ (vector @ term.features) for term in self.terms])
        for product, term in zip(products, self.terms, strict=True):
            for tile, block in zip(self.tiles, term.local, strict=False):
                product[tile] += block @ vector[tile]
        return products.T


class RemlFit:
    """The model solved at given log variances.

    `loss` is minus the restricted log likelihood, plus a weak prior that keeps each process's
    variance off zero. A variance of exactly zero would claim to know that a curve is straight, and
    a faint bend that follows the group would then pass for an effect.
    """

    def __init__(self, model: Model, log_variances: np.ndarray) -> None:
        self.model, self.log_variances = model, log_variances
        self.variances = np.exp(log_variances)
        self._roots = [_inverse_root(self._block(index)) for index in range(len(model.tiles))]
        precisions = np.r_[np.zeros(model.fixed.shape[1]), 1 / self.variances[model.owner]]
        normal = np.diag(precisions)
        for start in range(0, len(model.tiles), 16):  # several tiles fill a product better
            pairs = zip(self._roots[start : start + 16], model.tiles[start:], strict=False)
            white = np.vstack([root @ model.columns[tile] for root, tile in pairs])
            normal += white.T @ white
        self._normal_root = _inverse_root(normal)
        self.scores = self.project(model.outcome)  # Py
        roots = (*self._roots, self._normal_root)
        log_det = log_variances[model.owner].sum() - 2 * sum(
            np.log(root.diagonal()).sum() for root in roots
        )
        prior = model.prior_weights @ (2 * np.log1p(self.variances) - log_variances)
        self.loss = float((log_det + model.outcome @ self.scores) / 2 + prior)

    def project(self, vectors: np.ndarray) -> np.ndarray:
        """P times a vector or columns."""
        columns, root = self.model.columns, self._normal_root
        coefficients = root.T @ (root @ (columns.T @ self._solve_blocks(vectors)))
        return self._solve_blocks(vectors - columns @ coefficients)

    def coefficient(self, index: int) -> tuple[np.ndarray, float]:
        """The GLS weights whose product with the outcome is a fixed coefficient; its variance."""
        column = self._normal_root.T @ self._normal_root[:, index]
        return self._solve_blocks(self.model.columns @ column), float(column[index])

    @cached_property
    def parts(self) -> np.ndarray:
        """Each term's best prediction, as a column. They add up to the GLS residuals."""
        return self.model.covary(self.scores) * self.variances

    @cached_property
    def gradient(self) -> np.ndarray:
        """Of the loss, by the log variances."""
        prior = self.model.prior_weights * np.tanh(self.log_variances / 2)
        return (self._traces[0] - self.scores @ self.parts) / 2 + prior

    @cached_property
    def information(self) -> np.ndarray:
        """The loss's curvature near its minimum: average information (Gilmour et al. 1995)."""
        return self.parts.T @ self.project(self.parts) / 2 + np.diag(
            self.model.prior_weights + 1e-9
        )

    @property
    def precisions(self) -> np.ndarray:
        """P's diagonal: the inverse variance of each unit's leave-one-out residual."""
        return np.maximum(self._traces[1], 1e-12)

    @cached_property
    def _traces(self) -> tuple[np.ndarray, np.ndarray]:
        """tr(P × covariance) for each term, and P's diagonal."""
        model, terms = self.model, self.model.terms
        posterior = np.square(self._normal_root).sum(axis=0)[model.fixed.shape[1] :]
        traces = np.zeros(len(terms))
        np.add.at(traces, model.owner, 1 - posterior / self.variances[model.owner])
        diagonal = np.empty(len(model.outcome))
        for index, (root, tile) in enumerate(zip(self._roots, model.tiles, strict=True)):
            inverse = root.T @ root
            explained = blas.dtrmm(1, self._normal_root, (inverse @ model.columns[tile]).T, lower=1)
            block = inverse - explained.T @ explained
            products = [np.vdot(block, term.local[index]) if term.local else 0 for term in terms]
            traces += self.variances * products
            diagonal[tile] = block.diagonal()
        return traces, diagonal

    def _block(self, index: int) -> np.ndarray:
        pairs = zip(self.variances, self.model.terms, strict=True)
        return reduce(np.add, (variance * t.local[index] for variance, t in pairs if t.local))

    def _solve_blocks(self, vectors: np.ndarray) -> np.ndarray:
        pairs = zip(self._roots, self.model.tiles, strict=True)
        return np.concatenate([root.T @ (root @ vectors[tile]) for root, tile in pairs])


def start_fit(model: Model) -> RemlFit:
    """Half of the variance in the noise, and the rest shared among the processes."""
    return RemlFit(model, np.log(np.where(model.sources == "noise", 0.5, 0.5 / len(model.terms))))


def improve_fit(fit: RemlFit, tolerance: float) -> RemlFit:
    """Take damped Newton steps until one promises under `tolerance` of log likelihood a unit."""
    for _ in range(MAX_ITERATIONS):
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
