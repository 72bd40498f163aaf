"""Fit the outcome on the group, the covariates and space, all at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covjax.statistics import process, screening
from covjax.statistics.reml import Model, RemlFit, improve_fit, start_fit
from covjax.statistics.units import ROUNDING, Units

GROUP = 0  # the group's column among the fixed ones
# The variances that REML finds for the covariates are multiplied by this; `regress` says why.
# It was chosen on the tables of benchmarks/effect_tables.py.
UNDERSMOOTHING = 3.0
# These judgements are `improve_fit`'s tolerances, while terms are chosen and for the final fit.
ROUGH, FINE = 2e-3, 2e-5
# Between the tiles of a large table, a surface in all covariates, or in a pair, keeps this many
# components. Both are judgements.
SURFACE_RANK, PAIR_RANK = 150, 40

Progress = Callable[[float], None]
"""A callback that is given the share of the work that is done."""


class GlsRegression(NamedTuple):
    """The effect is `estimate`; `fit` works on OLS residuals, in multiples of `scale`."""

    estimate: float
    scale: float
    fit: RemlFit
    rounding: float  # differences in the outcome below this mean nothing


def regress(units: Units, linear: bool, progress: Progress) -> GlsRegression:
    """Estimate the effect by GLS, with the covariance that REML finds.

    The fit sees the outcome only through its OLS residuals. So adding a multiple of the group to
    the outcome moves the estimate by that much and changes nothing else.
    """
    size = len(units.outcome)
    fixed = np.column_stack([units.treated, np.ones(size), units.covariates])
    centred = units.outcome - units.outcome.mean()
    coefficients = np.linalg.lstsq(fixed, centred)[0]
    residuals = centred - fixed @ coefficients
    rounding = 1e-9 * np.ptp(centred) + ROUNDING * np.abs(units.outcome).max() / 100
    scale = max(np.hypot.reduce(residuals) / np.sqrt(size - fixed.shape[1]), rounding)

    fit = _choose_terms(residuals / scale, fixed, units, linear)
    progress(0.5)
    fit = improve_fit(fit, FINE)
    if not linear:
        # REML smooths for prediction. What it shaves off a curve that follows the group would be
        # counted as effect, so the covariates get more freedom than that.
        freedom = np.log(UNDERSMOOTHING) * (fit.model.sources == "covariates")
        fit = RemlFit(fit.model, fit.log_variances + freedom)
    estimate = coefficients[GROUP] + scale * fit.coefficient(GROUP)[0] @ fit.model.outcome
    return GlsRegression(estimate, scale, fit, rounding)


def _choose_terms(outcome: np.ndarray, fixed: np.ndarray, units: Units, linear: bool) -> RemlFit:
    """A rough fit, with interactions or a second noise level if its residuals ask for them."""
    tiles, inputs, terms = units.tiles, process.tame(units.covariates), []
    if not linear and inputs.shape[1]:
        terms += process.curve_terms(screening.curved_covariates(units))
        terms.append(process.surface_term(inputs, tiles, SURFACE_RANK))
    if units.positions is not None:
        terms += process.spatial_terms(units.positions, tiles)
    noise = [process.noise_term(np.ones(len(outcome)))]
    fit = improve_fit(start_fit(Model(outcome, fixed, terms + noise, tiles)), ROUGH)

    pairs = [] if linear else screening.missed_pairs(fit, inputs)
    interactions = [process.surface_term(inputs[:, pair], tiles, PAIR_RANK) for pair in pairs]
    if screening.noise_differs(fit, units.treated):
        noise = [process.noise_term(group) for group in (units.treated, ~units.treated)]
    if not interactions and len(noise) == 1:
        return fit
    *shared, pooled = fit.log_variances
    del fit  # its copy of the features is large
    start = np.r_[shared, [0.0] * len(interactions), [pooled] * len(noise)]
    return RemlFit(Model(outcome, fixed, terms + interactions + noise, tiles), start)
