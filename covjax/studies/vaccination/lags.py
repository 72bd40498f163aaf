"""How many days the outcome follows the doses by. Series have a value for every day."""

import numpy as np
import pandas as pd

MAX_LAG = 60


def cross_correlation(doses: np.ndarray, outcome: np.ndarray) -> pd.Series:
    """At every lag, the paper's equation 1 divided by the two series' lengths.

    Nothing is centred and the ends are padded with zeros, so for counts that only grow the peak
    lies at or near the full overlap, whatever drives what. A missing outcome counts as zero.
    """
    outcome = np.nan_to_num(outcome)
    sums = np.correlate(outcome, doses, "full")
    lengths = np.linalg.norm(doses) * np.linalg.norm(outcome)
    lags = pd.RangeIndex(1 - len(doses), len(doses), name="lag")
    return pd.Series(sums / lengths, lags, name="cross_correlation")


def paper_lag(doses: np.ndarray, outcome: np.ndarray) -> int:
    return int(cross_correlation(doses, outcome).idxmax())


def sound_lag(doses: np.ndarray, outcome: np.ndarray, days: np.ndarray) -> int:
    """The lag from 0 to `MAX_LAG` that correlates most strongly on `days`; ties go low."""
    strengths = [
        abs(pearson(delayed(doses, lag)[days], outcome[days])) for lag in range(MAX_LAG + 1)
    ]
    return int(np.nan_to_num(strengths).round(12).argmax())


def delayed(doses: np.ndarray, lag: int) -> np.ndarray:
    """The doses of `lag` days earlier. Before the first day, they are the first day's.

    >>> delayed(np.array([5, 7, 9, 12]), 2)
    array([5, 5, 5, 7])
    """
    return doses.take(np.arange(len(doses)) - lag, mode="clip")


def pearson(a: np.ndarray, b: np.ndarray) -> float:
    """NaN if either series is constant."""
    return float(np.corrcoef(a, b)[0, 1]) if np.ptp(a) and np.ptp(b) else np.nan
