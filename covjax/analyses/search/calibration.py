"""Whether predicted risks can be taken at their word, and whether acting on them would help."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from covjax.solvers.logistic import logistic_regression
from covjax.statistics.classification import Outcomes, sensitivity_specificity
from covjax.statistics.influence import Clusters, Score, among, share_interval

# Tenths of a percent up to 10%, for rare events, and whole percents from there.
THRESHOLDS = np.concatenate([np.arange(1, 100) / 1000, np.arange(10, 100) / 100])

# Risks are kept this far from 0 and 1, so that their log odds are finite.
_SMALLEST_RISK = 1e-7
_MOST_ROC_POINTS = 1000  # for the events, and again for the other rows
# Ten groups are the custom. With under 25 rows, a group's interval spans over a third of the scale.
_MOST_GROUPS, _GROUP_ROWS = 10, 25


def calibration_curve(risks: np.ndarray, events: np.ndarray, clusters: Clusters) -> pd.DataFrame:
    """For groups by risk: the `rows`, and the share of events `expected` and `observed`.

    Groups of equal size would lump all high risks of a rare event together. So each group gets
    an equal part of a total that is half rows and half expected events.
    """
    count = int(np.clip(len(risks) // _GROUP_ROWS, 2, _MOST_GROUPS))
    levels, weights = np.arange(1, count) / count, risks + risks.mean()
    edges = np.quantile(risks, levels, weights=weights, method="inverted_cdf")
    groups = np.searchsorted(edges, risks)
    curve = []
    for group in np.unique(groups):
        rows = groups == group
        share = share_interval(events[rows], among(clusters, rows))
        curve.append((int(rows.sum()), float(risks[rows].mean()), *share))
    return pd.DataFrame(curve, columns=["rows", "expected", "observed", "low", "high"])


def calibration_intercept(risks: np.ndarray, events: np.ndarray) -> Score:
    """What must be added to all log odds for the expected events to equal the observed ones.

    It is 0 for risks that are right on average, and negative for risks that are too high.
    """
    from scipy.optimize import brentq

    if events.all() or not events.any():
        return _undefined(events)
    odds = _log_odds(risks)
    shift = brentq(lambda shift: expit(odds + shift).sum() - events.sum(), -50, 50)
    fitted = expit(odds + shift)
    return Score(shift, (events - fitted) / np.sum(fitted * (1 - fitted)))


def calibration_slope(risks: np.ndarray, events: np.ndarray) -> Score:
    """The slope of a logistic regression of the events on the predicted log odds.

    It is 1 for risks that are right, and below 1 for risks that are too extreme.
    """
    odds = _log_odds(risks)
    if events.all() or not events.any() or _separates(odds, events):
        return _undefined(events)
    center, scale = odds.mean(), odds.std()
    design = np.column_stack([np.ones(len(odds)), (odds - center) / scale])
    slight_ridge = np.full(2, 1e-9)
    weights = logistic_regression(design, 1.0 * events, 1.0 * ~events, slight_ridge)
    fitted = expit(design @ weights)
    information = (design.T * fitted * (1 - fitted)) @ design
    influences = design @ np.linalg.pinv(information)[1] * (events - fitted)
    return Score(float(weights[1] / scale), influences / scale)


def roc_curve(risks: np.ndarray, events: np.ndarray) -> pd.DataFrame:
    """Sensitivity and specificity at the risks that occur, and at one above them all."""
    kinds = risks[events], risks[~events]
    some = [np.sort(own)[:: -(-len(own) // _MOST_ROC_POINTS)] for own in kinds]
    above_all = np.nextafter(risks.max(), np.inf)
    return _rates(risks, events, np.unique(np.concatenate([*some, [above_all]])))


def decision_curve(risks: np.ndarray, events: np.ndarray) -> pd.DataFrame:
    """What comes of treating those whose risk is at or above each of `THRESHOLDS`.

    The net benefit (Vickers and Elkin, 2006) is the share of rows that are rightly treated,
    less the share that are needlessly treated times the threshold's odds. Both kinds of row
    must occur.

    >>> curve = decision_curve(np.array([0.1, 0.3, 0.6, 0.9]), np.array([False, True, False, True]))
    >>> curve.set_index("threshold").loc[0.2].round(3).to_dict()
    {'sensitivity': 1.0, 'specificity': 0.5, 'net_benefit': 0.438}
    """
    curve = _rates(risks, events, THRESHOLDS)
    rightly = events.mean() * curve["sensitivity"]
    needlessly = (1 - events.mean()) * (1 - curve["specificity"])
    return curve.assign(net_benefit=rightly - needlessly * THRESHOLDS / (1 - THRESHOLDS))


def _rates(risks: np.ndarray, events: np.ndarray, thresholds: np.ndarray) -> pd.DataFrame:
    found = sensitivity_specificity(risks, Outcomes(1 * events, 1 * ~events), thresholds)
    return pd.DataFrame({"threshold": thresholds, "sensitivity": found[0], "specificity": found[1]})


def _log_odds(risks: np.ndarray) -> np.ndarray:
    return logit(np.clip(risks, _SMALLEST_RISK, 1 - _SMALLEST_RISK))


def _separates(odds: np.ndarray, events: np.ndarray) -> bool:
    """Whether one cut parts the events from the rest, in which case no slope fits best."""
    with_event, without = odds[events], odds[~events]
    return with_event.min() >= without.max() or with_event.max() <= without.min()


def _undefined(events: np.ndarray) -> Score:
    return Score(np.nan, np.full(len(events), np.nan))
