"""The folds of the paper's protocol, of the sound one, and of a placebo for each."""

from typing import NamedTuple

import numpy as np

from covjax.analyses.search import Fold
from covjax.folds import make_folds
from covjax.studies.vaccination.lags import delayed, paper_lag, sound_lag
from covjax.studies.vaccination.paper import FOLDS
from covjax.studies.vaccination.series import Goal


class Arm(NamedTuple):
    """One way to split the days, and one input."""

    cv: str
    input: str


SHUFFLED, FORWARD = Arm("shuffled", "doses"), Arm("forward", "doses")
SHUFFLED_PLACEBO, FORWARD_PLACEBO = Arm("shuffled", "day"), Arm("forward", "day")
ARMS = (SHUFFLED, SHUFFLED_PLACEBO, FORWARD, FORWARD_PLACEBO)


def folds_of(goal: Goal, arm: Arm, seed: int = 0) -> tuple[list[Fold], list[int]]:
    """The folds, and the lag in each. The paper's lag sees all days, the sound one a fold's."""
    folds, lags = [], []
    divided = make_folds(np.arange(len(goal.days)), FOLDS, seed=seed, forward=arm.cv == "forward")
    for train, test in divided.splits():
        train, test = goal.days[train], goal.days[test]
        if arm.input == "day":
            lags.append(0)
            inputs = np.arange(len(goal.doses), dtype=float)
        else:
            series = goal.doses, goal.outcome
            lags.append(paper_lag(*series) if arm == SHUFFLED else sound_lag(*series, train))
            inputs = delayed(goal.doses, lags[-1])
        folds.append(Fold(inputs[:, None], goal.outcome, train, test))
    return folds, lags


def final_fold(goal: Goal) -> tuple[Fold, int]:
    """All days as training rows, at the sound lag."""
    lag = sound_lag(goal.doses, goal.outcome, goal.days)
    return Fold(delayed(goal.doses, lag)[:, None], goal.outcome, goal.days, goal.days[:0]), lag
