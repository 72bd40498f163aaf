"""Moving risks to a place where another share of tests is positive."""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from covjax.errors import InputError
from covjax.options import option
from covjax.results import SavedModel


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


class MovableRisks(SavedModel):
    """The base of risk models, which are dataclasses with these three fields."""

    population: str
    threshold: float
    shift: float

    def at_prevalence(self, prevalence: float) -> Self:
        """The model for a place where this share of people, between 0 and 1, are cases.

        By Bayes' rule, all odds change by one factor, provided that cases answer as they did in
        the training records, and the others too. The threshold moves along, so levels stay.
        """
        shift = self.shift + change_in_log_odds(self.threshold, prevalence)
        return replace(self, threshold=float(prevalence), shift=shift)  # type: ignore[type-var]

    def _notice(self, cases: str) -> str:
        """`cases` ends the sentence "It assumes that 3% of …"."""
        notice = f"This is a research estimate for {self.population}, not a diagnosis."
        if self.shift:
            notice += f" It assumes that {100 * self.threshold:g}% of {cases}."
        return notice
