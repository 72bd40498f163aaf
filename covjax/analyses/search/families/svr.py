"""Support vector regression, under scikit-learn's names."""

import math
from functools import partial

import numpy as np

from covjax.analyses.search.families.host import HostTrainer
from covjax.analyses.search.families.record import (
    Family,
    Params,
    Setting,
    Setup,
    Weights,
    choice,
    count,
    is_number,
    not_negative,
    positive,
)
from covjax.solvers import svr

# SVR's time grows at least with the square of the rows, so it is skipped beyond these. A judgement.
_MOST_ROWS = 50_000


def _fit(params: Params, inputs: np.ndarray, targets: np.ndarray, _: Setup) -> Weights:
    return svr.fit_svr(inputs, targets, **params)


def _predict(params: Params, weights: Weights, inputs: np.ndarray) -> np.ndarray:
    return svr.predict_svr(weights, inputs, **params)


def _unread(params: Params) -> set[str]:
    kernel = params["kernel"]
    unread = {
        # On standardised inputs, "scale" and "auto" are both 1 / features.
        "gamma": kernel == "linear" or isinstance(params["gamma"], str),
        "degree": kernel != "poly",
        # The dual coefficients sum to zero, so a constant added to the kernel cancels.
        "coef0": kernel in ("linear", "rbf") or (kernel == "poly" and params["degree"] == 1),
    }
    return {name for name, ignored in unread.items() if ignored}


def _complexity(params: Params) -> tuple[float, ...]:
    return ({"linear": 0, "poly": params["degree"]}.get(params["kernel"], math.inf),)


def _objection(params: Params, rows: int) -> str:
    if params.get("kernel") == "precomputed":
        return "a precomputed kernel needs a matrix of similarities, not a table of features"
    return f"SVR is too slow beyond {_MOST_ROWS:,} rows" if rows > _MOST_ROWS else ""


SVR = Family(
    name="svr",
    rank=40,
    settings={
        "kernel": choice("rbf", "linear", "poly", "sigmoid", "precomputed"),
        "gamma": Setting(
            "scale",
            lambda value: value in ("scale", "auto") or (is_number(value) and value > 0),
            "scale, auto or a number above 0",
        ),
        "degree": count(3, 20),
        "C": positive(1.0),
        "coef0": Setting(0.0, is_number, "a number"),
        "epsilon": not_negative(0.1),
    },
    trainer=partial(HostTrainer, "svr", _fit, _predict),
    predict=_predict,
    unread=_unread,
    complexity=_complexity,
    objection=_objection,
)
