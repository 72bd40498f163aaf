"""What a reader should know beside an effect: covariate overlap and spatial correlation."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, logit

from covjax.folds import make_folds
from covjax.solvers.logistic import logistic_regression
from covjax.statistics.classification import Outcomes, auroc
from covjax.statistics.process import can_bend, tame

# The constants in this file are judgements.
NUM_NEIGHBOURS = 8  # of each unit, for Moran's I
NUM_FOLDS = 5  # for the held-out AUC
MAX_CROSSED = 8  # with more covariates, the quadratic has their squares but not their products
# The quadratic in 8 covariates has 45 columns. A wider design is penalised in proportion.
COLUMNS_PER_RIDGE = 45
MAX_ODDS = 19  # a chance of 95% of being in one group
MAX_AUC = 0.9
MAX_OUTSIDE = 0.25
EXTRAPOLATION_RULE = (
    f"The effect rests on extrapolation when the covariates tell the groups apart with a held-out "
    f"AUC above {MAX_AUC}, or when more than {MAX_OUTSIDE:.0%} of the units have covariates that "
    f"are over {MAX_ODDS} times as likely in one group as in the other."
)


class Overlap(NamedTuple):
    """How far the groups share their covariates; see `EXTRAPOLATION_RULE`."""

    auc: float
    outside_support: float  # share of the units
    extrapolates: bool


def measure_overlap(covariates: np.ndarray, treated: np.ndarray) -> Overlap:
    """Predict the group of held-out units by logistic regression on a quadratic in covariates."""
    if not covariates.shape[1]:
        return Overlap(0.5, 0.0, False)
    design, log_odds = _quadratic(covariates), np.empty(len(treated))
    for trained, tested in make_folds(np.arange(len(design)), NUM_FOLDS, strata=treated).splits():
        log_odds[tested] = design[tested] @ _logistic(design[trained], treated[trained])
    auc = auroc(log_odds.round(9), Outcomes(1.0 * treated, 1.0 * ~treated)).estimate
    # Many columns make the fit too sure of itself, so it is shrunk to what held out (Platt 1999).
    log_odds *= np.clip(_logistic(log_odds[:, None], treated), 0, 1)
    outside = float(np.mean(np.abs(log_odds) > np.log(MAX_ODDS)))
    return Overlap(auc, outside, auc > MAX_AUC or outside > MAX_OUTSIDE)


def overlap_weights(covariates: np.ndarray, treated: np.ndarray) -> np.ndarray:
    """e (1 − e), where e is a unit's chance of being treated given its covariates (Li et al. 2018).

    It is largest for the units that could as well be in either group.
    """
    design = _quadratic(covariates)
    log_odds = design @ _logistic(design, treated) + logit(treated.mean())
    return expit(log_odds) * expit(-log_odds)


def morans_i(values: np.ndarray, positions: np.ndarray) -> float:
    """Moran's I over each unit's 8 nearest neighbours: near 0 unless neighbours are alike."""
    size = len(values)
    count = min(NUM_NEIGHBOURS, size // 2)
    nearest = KDTree(positions).query(positions, k=count + 1)[1]
    # Among units at one place, a unit need not come first in its own list.
    is_self = nearest == np.arange(size)[:, None]
    is_self[~is_self.any(axis=1), -1] = True
    centred = values - values.mean()
    around = centred[nearest[~is_self].reshape(size, count)].mean(axis=1)
    return float(centred @ around / (centred @ centred))


def _quadratic(covariates: np.ndarray) -> np.ndarray:
    x = tame(covariates)
    if x.shape[1] <= MAX_CROSSED:
        first, second = np.triu_indices(x.shape[1])
    else:
        first = second = np.flatnonzero([can_bend(column) for column in x.T])
    return np.column_stack([np.ones(len(x)), x, x[:, first] * x[:, second] / 3])


def _logistic(design: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Ridge logistic regression with the groups weighted equally."""
    counts = np.bincount(labels)
    weights = counts.min() / counts[labels.astype(int)]
    ridge = np.full(design.shape[1], max(1, design.shape[1] / COLUMNS_PER_RIDGE))
    return logistic_regression(design, weights * labels, weights * ~labels, ridge)
