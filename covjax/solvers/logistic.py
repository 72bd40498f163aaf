"""Ridge logistic regression on counts or shares, by Newton's method."""

import numpy as np
from scipy.special import expit

_NEWTON_STEPS = 100


def logistic_regression(
    design: np.ndarray,
    positives: np.ndarray,
    negatives: np.ndarray,
    ridge: np.ndarray,
    bounded: np.ndarray | None = None,
) -> np.ndarray:
    """The weights w that minimise the summed log loss plus Σ ridge · w² / 2.

    Each row stands for so many positives and negatives, which need not be whole. Weights that
    are marked in `bounded` stay at zero or above.
    """
    weights, people = np.zeros(design.shape[1]), positives + negatives

    def loss(weights: np.ndarray) -> float:
        odds = design @ weights
        return people @ np.logaddexp(0, odds) - positives @ odds + ridge @ weights**2 / 2

    current = loss(weights)
    for _ in range(_NEWTON_STEPS):
        risks = expit(design @ weights)
        gradient = design.T @ (people * risks - positives) + ridge * weights
        hessian = design.T * (people * risks * (1 - risks)) @ design + np.diag(ridge)
        step = _step(weights, gradient, hessian, bounded)
        if not -gradient @ step > 1e-12 * current:
            return weights + step
        while (lower := loss(weights + step)) > current:
            step /= 2
        weights, current = weights + step, lower
    return weights


def _step(
    weights: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, bounded: np.ndarray | None
) -> np.ndarray:
    """To the minimum of the loss's quadratic approximation."""
    # Scaled, since tiny units make a ridge that dwarfs the other columns.
    sizes = np.sqrt(np.maximum(hessian.diagonal(), 1e-300))
    # Damped, since one-hot columns are collinear. That does not move the loss's minimum.
    curvature = hessian / np.outer(sizes, sizes) + 1e-12 * np.eye(len(sizes))
    if bounded is None:
        return -np.linalg.solve(curvature, gradient / sizes) / sizes
    from scipy.optimize import lsq_linear

    root = np.linalg.cholesky(curvature)
    bounds = np.where(bounded, -weights * sizes, -np.inf), np.inf
    found = lsq_linear(root.T, -np.linalg.solve(root, gradient / sizes), bounds, "bvls", tol=1e-14)
    return np.where(bounded, np.maximum(found.x / sizes, -weights), found.x / sizes)
