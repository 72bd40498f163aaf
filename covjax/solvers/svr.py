"""Support vector regression on standardised inputs and targets, solved by scikit-learn's libsvm.

scikit-learn takes half a second to import, which a saved model of another family need not pay.
"""

from typing import Any

import numpy as np

from covjax.scaling import Scaler
from covjax.solvers.linear import Weights

_MAX_ITERATIONS = 10_000_000  # libsvm's own limit, which scikit-learn lifts
_KERNEL_CELLS = 2**22


def fit_svr(inputs: np.ndarray, targets: np.ndarray, **settings: Any) -> Weights:
    """`settings` are those of `SVR`. A fit that does not converge predicts NaN."""
    from sklearn.svm import SVR

    input_scaler, target_scaler = Scaler.of(inputs), Scaler.of(targets)
    machine = SVR(**_with_gamma(settings, inputs), max_iter=_MAX_ITERATIONS)
    try:
        machine.fit(input_scaler.apply(inputs), target_scaler.apply(targets))
        intercept = np.nan if machine.fit_status_ else target_scaler.undo(machine.intercept_[0])
    except ValueError:  # raised after the fit, if the kernel overflowed
        intercept = np.nan
    return {
        **input_scaler._asdict(),
        "support": machine.support_vectors_,
        "dual": target_scaler.scale * machine.dual_coef_[0],
        "intercept": np.asarray(intercept),
    }


def predict_svr(weights: Weights, inputs: np.ndarray, kernel: str, **settings: Any) -> np.ndarray:
    from sklearn.metrics.pairwise import pairwise_kernels

    support, dual = weights["support"], weights["dual"]
    if not len(support):  # every training target lay within epsilon of one constant
        return np.full(len(inputs), weights["intercept"])
    scaled = Scaler(weights["center"], weights["scale"]).apply(inputs)
    settings = _with_gamma(settings, inputs)
    blocks = np.array_split(scaled, -(-len(scaled) * len(support) // _KERNEL_CELLS))
    kernels = (pairwise_kernels(b, support, kernel, filter_params=True, **settings) for b in blocks)
    return np.concatenate([block @ dual for block in kernels]) + weights["intercept"]


def _with_gamma(settings: dict[str, Any], inputs: np.ndarray) -> dict[str, Any]:
    return {"gamma": 1 / inputs.shape[1]} | settings
