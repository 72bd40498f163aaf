"""Penalised linear, Poisson and logistic regression, on straight lines or on curves."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from covjax.analyses.search.families.basis import Basis, has_log_link, highest_logarithm
from covjax.analyses.search.families.host import HostTrainer
from covjax.analyses.search.families.record import (
    Family,
    Params,
    Setup,
    Weights,
    not_negative,
    positive,
    switch,
)
from covjax.analyses.search.outcomes import Outcome
from covjax.models.tabular import ramps
from covjax.scaling import Scaler

# The time of Newton's method grows with the cube of the number of coefficients.
# So beyond this many, L-BFGS takes over. The number is a judgement.
_NEWTON_COEFFICIENTS = 300
# A label that no training row has is given these log odds.
_ABSENT = -30.0


def _design(params: Params, basis: Basis, inputs: np.ndarray) -> np.ndarray:
    if not params["curves"]:
        return basis.standardised(inputs)
    pieces = ramps(basis.ranks(inputs).T).T
    return np.hstack([basis.softened(inputs), params["curves"] * pieces])


def _fit(params: Params, inputs: np.ndarray, targets: np.ndarray, setup: Setup) -> Weights:
    from sklearn.linear_model import PoissonRegressor, Ridge

    basis, alpha = Basis.of(inputs, setup), params["alpha"]
    design = _design(params, basis, inputs)
    if setup.outcome.has_labels:
        return basis._asdict() | _fit_labels(design, targets, alpha, setup.outcome)
    mean, spread = Scaler.of(targets)
    if has_log_link(params, targets, setup):
        model = PoissonRegressor(alpha=alpha / len(targets), **_solver(design.shape[1]))
        model.fit(design, targets / mean)
        line = {"coefficients": model.coef_, "intercept": model.intercept_}
        return basis._asdict() | line | {"mean": mean, "highest": highest_logarithm(targets)}
    model = Ridge(alpha).fit(design, (targets - mean) / spread)
    line = {"coefficients": model.coef_ * spread, "intercept": model.intercept_ * spread + mean}
    return basis._asdict() | line


def _fit_labels(design: np.ndarray, targets: np.ndarray, alpha: float, outcome: Outcome) -> Weights:
    from sklearn.linear_model import LogisticRegression

    present, count = np.unique(targets).astype(int), len(outcome.labels)
    coefficients, intercept = np.zeros((design.shape[1], count)), np.full(count, _ABSENT)
    intercept[present] = 0
    if len(present) > 1:
        fitted = present[1:] if len(present) == 2 else present
        model = LogisticRegression(**_solver(design.shape[1] * len(fitted)))
        # Weighing each row by 1 / alpha is the same as a penalty of alpha.
        # The penalty's own keyword differs between releases of scikit-learn.
        model.fit(design, targets, sample_weight=np.full(len(targets), 1 / alpha))
        coefficients[:, fitted], intercept[fitted] = model.coef_.T, model.intercept_
    return {"coefficients": coefficients, "intercept": intercept}


def _solver(coefficients: int) -> dict[str, Any]:
    return {"solver": "newton-cholesky" if coefficients <= _NEWTON_COEFFICIENTS else "lbfgs"}


def _predict(params: Params, weights: Weights, inputs: np.ndarray) -> np.ndarray:
    design = _design(params, Basis.within(weights), inputs)
    sums = design @ weights["coefficients"] + weights["intercept"]
    if "highest" in weights:
        return weights["mean"] * np.exp(np.minimum(sums, weights["highest"]))
    return softmax(sums, axis=1) if sums.ndim == 2 else sums


def _pool(outcome: Outcome, rows: int) -> list[Params]:
    """Lines and curves, each with penalties a factor of ten or more apart."""
    links = (False, True) if outcome.is_never_negative else (False,)
    shapes = [(0.1, 0.0), (10.0, 0.0), (0.3, 1.0), (3.0, 1.0), (30.0, 1.0)]
    return [
        {"alpha": alpha, "curves": curves} | ({"log_link": True} if log else {})
        for log in links
        for alpha, curves in shapes
    ]


RIDGE = Family(
    name="ridge",
    rank=35,
    settings={"alpha": positive(1.0), "curves": not_negative(0.0), "log_link": switch(False)},
    trainer=partial(HostTrainer, "ridge", _fit, _predict),
    predict=_predict,
    complexity=lambda params: (params["curves"],),
    pool=_pool,
    takes_classes=True,
    most_rows=50_000,
)
