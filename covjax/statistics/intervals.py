"""Four ways to judge how far the estimate may be from the effect.

Each gives a standard error and degrees of freedom, so that its interval and its p value come from
one t distribution and always agree.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from covjax.statistics.placebos import Placebos
from covjax.statistics.regression import GROUP, GlsRegression
from covjax.statistics.reml import RemlFit

LEVEL = 0.05
POWER = 0.8


class Interval(NamedTuple):
    """A 95% interval and the two-sided p value for no effect, by one method."""

    low: float
    high: float
    p: float
    standard_error: float
    dof: float

    @property
    def detectable(self) -> float:
        """The smallest effect that this method would find four times in five."""
        return (self.high - self.low) / 2 + float(stdtrit(self.dof, POWER)) * self.standard_error


class Spread(NamedTuple):
    """The estimate's variance in the fit's units, and how well that is known."""

    variance: float
    dof: float

    def interval(self, regression: GlsRegression) -> Interval:
        """The 95% interval and the p value, in the outcome's units."""
        estimate, dof = regression.estimate, max(self.dof, 1)
        error = max(regression.scale * np.sqrt(self.variance), regression.rounding)
        reach = stdtrit(dof, 1 - LEVEL / 2) * error
        p = 2 * stdtr(dof, -abs(estimate) / error)
        return Interval(*map(float, (estimate - reach, estimate + reach, p, error, dof)))


def model_spread(fit: RemlFit) -> Spread:
    """The GLS variance, allowing for the variances having been estimated.

    It is widened as by Kackar and Harville (1984), with Satterthwaite's degrees of freedom. With
    noise alone this is Student's t test, and with a noise level for each group, Welch's.
    """
    weights, variance = fit.coefficient(GROUP)
    slopes = fit.model.covary(weights) * fit.variances
    # Average information understates what is known of a variance held above its best value.
    uncertainty = np.linalg.inv(fit.information + np.diag(np.maximum(fit.gradient, 0)))
    shares = weights @ slopes / variance
    wobble = max(shares @ uncertainty @ shares, 1e-12)  # zero if every variance is known
    dof = min(2 / wobble, len(weights) - fit.model.fixed.shape[1])
    return Spread(variance + np.vdot(uncertainty, slopes.T @ fit.project(slopes)), dof)


def robust_spread(fit: RemlFit, model: Spread) -> Spread:
    """The model's variance with each unit's noise judged by its own residual, as in HC2."""
    shares = np.square(fit.coefficient(GROUP)[0]) * fit.noise
    surprise = np.square(fit.scores) / fit.precisions
    variance = max(model.variance - shares.sum(), 0) + shares @ surprise
    # Bell and McCaffrey's degrees of freedom: few, if few units carry the weight.
    basis = np.linalg.qr(fit.model.fixed)[0]
    leverage = np.square(basis).sum(axis=1)
    loads = shares / np.maximum(1 - leverage, 1e-3)
    wobble = np.square(loads) @ (1 - 2 * leverage) + np.square((basis.T * loads) @ basis).sum()
    return Spread(variance, min(model.variance**2 / wobble, model.dof))


def region_spread(fit: RemlFit, placebos: Placebos) -> Spread:
    """The GLS variance, scaled so that 5% of the placebo regions are significant."""
    inflation = np.quantile(np.abs(placebos.statistics), 1 - LEVEL) / ndtri(1 - LEVEL / 2)
    return Spread(fit.coefficient(GROUP)[1] * inflation**2, len(fit.scores))


def block_spread(fit: RemlFit, placebos: Placebos, blocks: np.ndarray) -> Spread:
    """The GLS variance, scaled by the mean square of the placebos made of whole blocks.

    A few blocks make few independent placebos, however many are drawn: the degrees of freedom
    come from the placebos' correlations. What blocks share moves an estimate only as far as its
    weights fail to cancel within them, so a group that cuts across blocks is scaled less.
    """
    weights, variance = fit.coefficient(GROUP)
    theirs = np.mean([_exposure(column, blocks) for column in placebos.weights.T])
    exposure = _exposure(weights, blocks) / variance / theirs
    shared = exposure * np.mean(np.square(placebos.statistics))
    inflation = max(1 - exposure, 0) + shared
    correlations = placebos.groups.T @ placebos.weights
    correlations = correlations / correlations.diagonal()[:, None]
    dof = 1 / np.mean(correlations * correlations.T)
    return Spread(variance * inflation, min(dof * (inflation / (shared + 1e-12)) ** 2, len(blocks)))


def _exposure(weights: np.ndarray, blocks: np.ndarray) -> float:
    """The variance that a unit of noise in each block gives to `weights @ outcome`."""
    return np.square(np.bincount(blocks, weights)).sum()
