"""The vaccination paper's three models of one weighted sum, under scikit-learn's names."""

from functools import partial

import numpy as np

from covjax.analyses.search.families.host import HostTrainer
from covjax.analyses.search.families.record import (
    Family,
    Params,
    Setup,
    Weights,
    choice,
    not_negative,
    positive,
    switch,
)
from covjax.solvers import linear

_SWITCHES = {"fit_intercept": switch(True), "normalize": switch(False), "positive": switch(False)}


def _fit_line(params: Params, inputs: np.ndarray, targets: np.ndarray, _: Setup) -> Weights:
    return linear.fit_linear(inputs, targets, **params)


def _predict_line(_: Params, weights: Weights, inputs: np.ndarray) -> np.ndarray:
    return linear.predict_linear(weights, inputs)


def _fit_sigmoid(params: Params, inputs: np.ndarray, targets: np.ndarray, _: Setup) -> Weights:
    return linear.fit_logistic(inputs, targets, **params)


def _predict_sigmoid(_: Params, weights: Weights, inputs: np.ndarray) -> np.ndarray:
    return linear.predict_logistic(weights, inputs)


LINEAR = Family(
    name="linear",
    rank=10,
    settings=_SWITCHES,
    trainer=partial(HostTrainer, "linear", _fit_line, _predict_line),
    predict=_predict_line,
    # An intercept and unpenalised slopes undo any shift and scale.
    unread=lambda params: {"normalize"} if params["fit_intercept"] else set(),
)
LASSO = Family(
    name="lasso",
    rank=20,
    settings={"alpha": not_negative(1.0), **_SWITCHES},
    trainer=partial(HostTrainer, "lasso", _fit_line, _predict_line),
    predict=_predict_line,
)
LOGISTIC = Family(
    name="logistic",
    rank=30,
    settings={
        **_SWITCHES,
        "C": positive(1.0),
        "solver": choice("lbfgs", "newton-cg", "liblinear", "sag", "saga"),
    },
    trainer=partial(HostTrainer, "logistic", _fit_sigmoid, _predict_sigmoid),
    predict=_predict_sigmoid,
    # The loss has one minimum, whatever finds it.
    unread=lambda params: {"solver"},
)
