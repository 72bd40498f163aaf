"""Weights for a blend of candidates, from their out-of-fold predictions."""

import numpy as np

from covjax.analyses.search.metrics import error

# Each step adds a tenth of the blend, so that it has few members and no tiny ones. A judgement.
_STEPS = 10


def blend_shares(metric: str, observed: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Each candidate's share, by the greedy selection of Caruana and others (2004).

    Every step adds the candidate, perhaps once more, that lowers the blend's error most.

    Args:
        predictions: (candidates, rows), or for labels (candidates, rows, labels).

    >>> guesses = np.array([[1.0, 1.0], [6.0, 6.0], [9.0, 0.0]])
    >>> blend_shares("rmse", np.array([2.0, 2.0]), guesses)
    array([0.8, 0.2, 0. ])
    """
    picks, total = np.zeros(len(predictions)), np.zeros_like(predictions[0])
    for step in range(1, _STEPS + 1):
        errors = [error(metric, observed, (total + one) / step) for one in predictions]
        best = np.nanargmin(errors)
        picks[best] += 1
        total += predictions[best]
    return picks / _STEPS


def cross_fitted(
    metric: str, observed: np.ndarray, predictions: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """The blend's out-of-fold predictions. Each fold's shares come from the other folds."""
    blended = np.empty_like(predictions[0])
    # More than five folds are merged into five parts, since each part costs a whole selection.
    parts = folds % 5
    for part in np.unique(parts):
        own = parts == part
        shares = blend_shares(metric, observed[~own], predictions[:, ~own])
        blended[own] = np.tensordot(shares, predictions[:, own], 1)
    return blended
