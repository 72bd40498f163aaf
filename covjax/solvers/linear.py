"""Least squares, the LASSO and a scaled sigmoid: models of one weighted sum of the inputs.

They share three switches. `normalize` subtracts each input's mean and divides by the L2 norm of
what is left; without it, inputs keep their own units. `fit_intercept` adds a constant, which is
never penalised. `positive` keeps every coefficient at zero or above.
"""

import numpy as np
import scipy  # its parts are imported on first use

from covjax.scaling import Scaler
from covjax.solvers.logistic import logistic_regression

Weights = dict[str, np.ndarray]


def fit_linear(
    inputs: np.ndarray,
    targets: np.ndarray,
    *,
    alpha: float = 0.0,
    fit_intercept: bool = True,
    normalize: bool = False,
    positive: bool = False,
) -> Weights:
    """Minimise mean(e²) / 2 + alpha · Σ|w|, with the target in units of its standard deviation.

    >>> x = np.arange(5.0)[:, None]
    >>> predict_linear(fit_linear(x, 2 * x[:, 0] + 1), np.array([[10.0]])).round(9)
    array([21.])
    """
    design, center, scale, units = _design(inputs, fit_intercept, normalize)
    mean, spread = Scaler.of(targets)
    origin = mean if fit_intercept else 0.0
    design, scaled = _compress(design, (targets - origin) / spread)
    if alpha:
        slopes = _lasso(design, scaled, alpha * len(targets) / units, positive)
    else:
        slopes = _least_squares(design, scaled, positive)
    return _in_own_units(slopes * spread, origin, center, scale)


def predict_linear(weights: Weights, inputs: np.ndarray) -> np.ndarray:
    return inputs @ weights["coefficients"] + weights["intercept"]


def fit_logistic(
    inputs: np.ndarray,
    targets: np.ndarray,
    *,
    C: float = 1.0,
    fit_intercept: bool = True,
    normalize: bool = False,
    positive: bool = False,
) -> Weights:
    """Fit low + span · σ(w·x + b), where low and span map the training targets onto [0, 1].

    The loss is a classifier's, with shares in place of labels: Σ cross-entropy + Σw² / 2C.
    """
    design, center, scale, units = _design(inputs, fit_intercept, normalize)
    low, span = targets.min(), np.ptp(targets)
    shares = (targets - low) / (span or 1)
    design = np.column_stack([design, np.full(len(design), float(fit_intercept))])
    ridge = np.append(1 / (C * units**2), 0)
    bounded = np.arange(len(ridge)) < len(units) if positive else None
    solution = logistic_regression(design, shares, 1 - shares, ridge, bounded)
    line = _in_own_units(solution[:-1], solution[-1], center, scale)
    return line | {"low": np.asarray(low), "span": np.asarray(span)}


def predict_logistic(weights: Weights, inputs: np.ndarray) -> np.ndarray:
    return weights["low"] + weights["span"] * scipy.special.expit(predict_linear(weights, inputs))


def _design(inputs: np.ndarray, fit_intercept: bool, normalize: bool) -> tuple[np.ndarray, ...]:
    """Columns of unit length, their centres and scales, and their lengths as penalties see them."""
    center = Scaler.of(inputs).center * (fit_intercept or normalize)
    design = inputs - center
    lengths = np.linalg.norm(design, axis=0)
    scale = np.where(lengths > 0, lengths, 1.0)
    return design / scale, center, scale, np.ones_like(scale) if normalize else scale


def _in_own_units(
    slopes: np.ndarray, origin: np.ndarray | float, center: np.ndarray, scale: np.ndarray
) -> Weights:
    coefficients = slopes / scale
    return {"coefficients": coefficients, "intercept": np.asarray(origin - center @ coefficients)}


def _compress(design: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A problem with the same squared errors, and at most one more row than columns."""
    triangle = np.asarray(np.linalg.qr(np.column_stack([design, targets]), mode="r"))
    return triangle[:, :-1], triangle[:, -1]


def _least_squares(design: np.ndarray, targets: np.ndarray, positive: bool) -> np.ndarray:
    if positive:
        return scipy.optimize.nnls(design, targets, maxiter=50 * design.shape[1])[0]
    # One-hot columns are collinear, but only to rounding once they have been centred.
    return np.linalg.lstsq(design, targets, rcond=1e-10)[0]


def _lasso(
    design: np.ndarray, targets: np.ndarray, penalties: np.ndarray, positive: bool
) -> np.ndarray:
    """The exact minimum of Σe² / 2 + penalties · |w|.

    Its residual is the point nearest to the targets that has |designᵀe| ≤ penalties, and w holds
    those constraints' multipliers. Lawson and Hanson's least-distance programme finds them with
    one non-negative least-squares problem.
    """
    length = np.linalg.norm(targets) or 1.0
    signs = np.array([1.0] if positive else [1.0, -1.0])
    columns = np.kron(signs, design)
    excess = (targets @ columns - np.tile(penalties, len(signs))) / length
    last = np.append(np.zeros(len(design)), 1.0)
    found = _least_squares(np.vstack([columns, excess]), last, positive=True)
    return signs @ found.reshape(len(signs), -1) * length / (1 - excess @ found)
