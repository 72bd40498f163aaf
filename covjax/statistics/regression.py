"""Fit the outcome on the group, the covariates and space, all at once."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from covjax.statistics import process
from covjax.statistics.process import Term
from covjax.statistics.reml import Model, RemlFit, improve_fit, start_fit
from covjax.statistics.units import ROUNDING, Units

GROUP = 0  # the group's column among the fixed ones
SCREENING_LEVEL = 0.01
MAX_INTERACTIONS = 3
UNDERSMOOTHING = 3.0
ROUGH, FINE = 2e-3, 2e-5  # tolerances
BATCH = 100  # columns tested at once; bounds memory on large tables


class GlsRegression(NamedTuple):
    """The effect is `estimate`; `fit` works on OLS residuals, in multiples of `scale`."""

    estimate: float
    scale: float
    fit: RemlFit
    noise: np.ndarray  # each unit's noise variance, in the fit's units
    rounding: float  # differences in the outcome below this mean nothing


def regress(units: Units, linear: bool) -> GlsRegression:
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

    fit = improve_fit(_choose_terms(residuals / scale, fixed, units, linear), FINE)
    if not linear:
        # REML smooths for prediction. What it shaves off a curve that follows the group would be
        # counted as effect, so the covariates get more freedom than that.
        freedom = np.log(UNDERSMOOTHING) * (fit.model.sources == "covariates")
        fit = RemlFit(fit.model, fit.log_variances + freedom)
    estimate = coefficients[GROUP] + scale * fit.coefficient(GROUP)[0] @ fit.model.outcome
    levels = fit.variances[fit.model.sources == "noise"]
    noise = np.where(units.treated, levels[0], levels[-1])
    return GlsRegression(estimate, scale, fit, noise, rounding)


def _choose_terms(outcome: np.ndarray, fixed: np.ndarray, units: Units, linear: bool) -> RemlFit:
    """A rough fit, with interactions or a second noise level if its residuals ask for them."""
    tiles = units.tiles
    terms = [] if linear else process.covariate_terms(units.covariates, tiles)
    terms += [] if units.positions is None else process.spatial_terms(units.positions, tiles)
    noise = [process.noise_term(np.ones(len(outcome), bool), tiles)]
    fit = improve_fit(start_fit(Model(outcome, fixed, terms + noise, tiles)), ROUGH)

    interactions = [] if linear else _interactions(fit, units)
    if _noise_differs(fit, units.treated):
        noise = [process.noise_term(group, tiles) for group in (units.treated, ~units.treated)]
    if not interactions and len(noise) == 1:
        return fit
    *shared, pooled = fit.log_variances
    del fit  # its copy of the features is large
    start = np.r_[shared, [0.0] * len(interactions), [pooled] * len(noise)]
    return RemlFit(Model(outcome, fixed, terms + interactions + noise, tiles), start)


def added_columns(fit: RemlFit, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Test each column as one more regressor: its z statistic, and the weights that give it.

    Under the model every statistic is standard normal. One of a column that the fixed columns
    already span is NaN.
    """
    weights = fit.project(columns)
    information = np.einsum("ij,ij->j", columns, weights)
    unexplained = information > 1e-9 * (fit.precisions @ np.square(columns))
    weights /= np.sqrt(np.where(unexplained, information, np.nan))
    return fit.model.outcome @ weights, weights


def _interactions(fit: RemlFit, units: Units) -> list[Term]:
    """A surface for each pair of covariates whose product the fit has clearly missed."""
    if units.covariates.shape[1] < 3:  # the surface in all covariates is the pair's own
        return []
    inputs = process.tame(units.covariates)
    pairs = np.array(list(combinations(range(inputs.shape[1]), 2)))
    batches = np.array_split(pairs, 1 + len(pairs) // BATCH)
    products = (inputs[:, batch[:, 0]] * inputs[:, batch[:, 1]] for batch in batches)
    evidence = np.abs(np.concatenate([added_columns(fit, batch)[0] for batch in products]))
    strongest = np.argsort(-evidence)[:MAX_INTERACTIONS]
    clear = strongest[evidence[strongest] > -ndtri(SCREENING_LEVEL / 2 / len(pairs))]
    return [process.surface_term(inputs[:, pair], units.tiles, rank=40) for pair in pairs[clear]]


def _noise_differs(fit: RemlFit, treated: np.ndarray) -> bool:
    """Brown and Forsythe's test of equal spread, on standardised leave-one-out residuals.

    Unlike a ratio of variances it is not misled by skewed noise, or by a small group in which a
    rare event happens not to occur.
    """
    residuals = fit.scores / np.sqrt(fit.precisions)
    first, second = (
        np.abs(residuals[group] - np.median(residuals[group])) for group in (treated, ~treated)
    )
    pooled = (len(first) * first.var() + len(second) * second.var()) / (len(treated) - 2)
    error = np.sqrt(pooled * (1 / len(first) + 1 / len(second)))
    return abs(first.mean() - second.mean()) > -ndtri(SCREENING_LEVEL / 2) * error + 1e-9
