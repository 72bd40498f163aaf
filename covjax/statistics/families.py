"""Risks and rates: their link functions, and how their variance follows their mean."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from covjax.statistics.process import Term, noise_term

MAX_LOG_ODDS = 15.0  # beyond this, a risk is as good as 0 or 1


class Linearised(NamedTuple):
    """An outcome on the link's scale, as REML takes it."""

    outcome: np.ndarray
    known_noise: np.ndarray  # the variance of pure chance
    extra_noise: list[Term]  # overdispersion, of a size to be estimated


class RiskFamily:
    """Shares of events among some trials, with a logit link and beta-binomial variance."""

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.clip(logit(mean), -MAX_LOG_ODDS, MAX_LOG_ODDS)

    def mean(self, predictor: np.ndarray) -> np.ndarray:
        return expit(predictor)

    def slope(self, predictor: np.ndarray) -> np.ndarray:
        """The derivative of the mean with respect to the linear predictor."""
        return expit(predictor) * expit(-predictor)

    def linearise(self, predictor: np.ndarray, risks: np.ndarray, trials: np.ndarray) -> Linearised:
        predictor = np.clip(predictor, -MAX_LOG_ODDS, MAX_LOG_ODDS)
        slope = self.slope(predictor)
        chance = 1 / (trials * slope)
        # The trials of one unit may be correlated, which adds variance in step with trials - 1.
        extra = [noise_term(chance * (trials - 1))] if trials.max() > 1 else []
        return Linearised(predictor + (risks - self.mean(predictor)) / slope, chance, extra)


@dataclass(frozen=True)
class RateFamily:
    """Events for each unit of exposure, with a log link. A count's variance is μ + aμ + bμ².

    That covers Poisson, quasi-Poisson, negative binomial and zero-inflated counts.

    Attributes:
        whole: whether the events are counted. Other amounts lack the first, Poisson, term.
        single: whether no unit has more than one event. Its exposure may then end with the event,
            as with a death. The Poisson likelihood still holds, but the residuals would suggest an
            overdispersion that is not there, so a and b are zero.
    """

    whole: bool
    single: bool

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def mean(self, predictor: np.ndarray) -> np.ndarray:
        return np.exp(predictor)

    def slope(self, predictor: np.ndarray) -> np.ndarray:
        """The derivative of the mean with respect to the linear predictor."""
        return np.exp(predictor)

    def linearise(
        self, predictor: np.ndarray, rates: np.ndarray, exposure: np.ndarray
    ) -> Linearised:
        fitted = self.mean(predictor)
        chance = 1 / (exposure * fitted)
        # This term is scaled by the mean count, so that the unit of an amount does not matter.
        proportional = chance * np.mean(rates * exposure)
        extra = [] if self.single else [noise_term(proportional), noise_term(np.ones(len(rates)))]
        return Linearised(predictor + rates / fitted - 1, chance * self.whole, extra)


Family = RiskFamily | RateFamily
