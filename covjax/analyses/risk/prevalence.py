"""Moving risks to a place where another share of tests is positive."""

import numpy as np
from scipy.special import expit, logit

from covjax.errors import InputError
from covjax.options import option


def change_in_log_odds(old: float, new: float) -> float:
    """By Bayes' rule, what a new share of positives adds to everybody's log odds."""
    if not 0 < new < 1:
        raise InputError(
            f"{option('prevalence')} is the share of tests that are positive, above 0 and "
            f"below 1, not {new:g}. For 5%, write 0.05."
        )
    return float(logit(new) - logit(old))


def shifted(risks: np.ndarray, shift: float) -> np.ndarray:
    """The risks with `shift` added to their log odds."""
    return expit(logit(risks) + shift) if shift else risks
