"""The errors that a search can minimise, and the best constant under each."""

import numpy as np
from scipy.special import xlogy

from covjax.analyses.search.outcomes import Outcome

METRICS = {
    "mape": "MAPE (fraction)",
    "mae": "MAE",
    "rmse": "RMSE",
    "poisson": "Poisson deviance",
    "log_loss": "log loss",
    "brier": "Brier score",
}
FOR_LABELS = ("log_loss", "brier")
# A prediction of zero has an infinite Poisson deviance if the count is above zero.
# So predictions count as at least this share of the mean count. A judgement.
_LEAST_EXPECTED_SHARE = 1e-3


def metric_for(outcome: Outcome) -> str:
    """The metric whose best prediction is the mean, or the true probability."""
    if outcome.has_labels:
        return "log_loss"
    return "poisson" if outcome.kind == "count" else "rmse"


def row_losses(metric: str, observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Each row's loss, whose mean is the error. For RMSE it is the squared error.

    For labels, `observed` holds their positions and `predicted` is (rows, labels). The Brier
    score of two labels is the usual one, and that of more is summed over them. MAPE, MAE and
    RMSE take the probability of the second of two labels.
    """
    if metric == "log_loss":
        return -np.log(predicted[np.arange(len(observed)), observed.astype(int)])
    if predicted.ndim == 2 and predicted.shape[1] > 2:
        return np.square(predicted - (observed[:, None] == np.arange(predicted.shape[1]))).sum(1)
    if predicted.ndim == 2:
        predicted = predicted[:, 1]
    if metric == "poisson":
        expected = np.maximum(predicted, _LEAST_EXPECTED_SHARE * (observed.mean() or 1))
        return 2 * (xlogy(observed, observed / expected) - observed + expected)
    with np.errstate(over="ignore"):
        misses = np.abs(predicted - observed)
        if metric == "mape":
            return misses / np.abs(observed)
        return misses if metric == "mae" else misses**2


def error(metric: str, observed: np.ndarray, predicted: np.ndarray) -> float:
    """The error over all rows, or NaN if a prediction is not finite. MAPE is a fraction.

    >>> error("mape", np.array([100.0, 200.0]), np.array([110.0, 140.0]))
    0.2
    """
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        mean = row_losses(metric, observed, np.asarray(predicted)).mean()
    value = np.sqrt(mean) if metric == "rmse" else mean
    return float(value) if np.isfinite(value) else np.nan


def best_constant(metric: str, observed: np.ndarray) -> float:
    """The median for MAE, for MAPE a median that favours small values, and else the mean."""
    if metric not in ("mae", "mape"):
        return float(np.mean(observed))
    weights = 1 / np.abs(observed) if metric == "mape" else None
    return float(np.quantile(observed, 0.5, weights=weights, method="inverted_cdf"))


def label_shares(outcome: Outcome, observed: np.ndarray) -> np.ndarray:
    """How common each label is, which is the best constant for labels."""
    return np.bincount(observed.astype(int), minlength=len(outcome.labels)) / len(observed)


def standard_error(errors: np.ndarray) -> np.ndarray:
    """The standard error of the mean over the folds, which are the last axis."""
    with np.errstate(over="ignore"):
        return errors.std(-1, ddof=1) / np.sqrt(errors.shape[-1])
