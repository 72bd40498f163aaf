"""Fit a risk or a rate on the group, the covariates and space, and average it over all units.

The model is that of `regression.py` on the scale of a link function, and the effect of the group
may vary with the covariates. It is fitted by penalised quasi-likelihood (Breslow and Clayton
1993): the outcome is linearised about the current fit, REML is run on that, and so on in turn.
"""

from typing import NamedTuple

import numpy as np

from covjax.statistics import process, screening
from covjax.statistics.families import Family
from covjax.statistics.process import Term
from covjax.statistics.regression import GROUP, GlsRegression, Progress
from covjax.statistics.reml import Model, RemlFit, improve_fit
from covjax.statistics.units import Units

# These were chosen on seeds from 100 up of benchmarks/ratio_calibration.py, which reports seed 0.
SLOPE_SCALE = 0.5  # a typical slope on the link's scale, for each SD of a covariate
MODIFIER_SCALE = 0.3  # a typical spread of the effect between units, on that scale
UNDERSMOOTHING, MODIFIER_FREEDOM = 10.0, 3.0  # factors on the variances, in the last step
START_VARIANCE = 0.2  # of every term, before the first round
# A surface keeps this many components: in all covariates, in a pair, and where it is a modifier.
SURFACE_RANK, PAIR_RANK, MODIFIER_RANK = 40, 20, 20

MAX_ROUNDS = 30
MAX_MOVE = 2.0  # of a unit's linear predictor in one round, since the linearisation is local
# A fit has settled when its mean squared move, in SDs of noise, is below the tolerance.
# The rough one serves before missed terms are sought, and the fine one after.
ROUGH, FINE = 1e-3, 5e-5
GAIN = 0.05  # a step in the variances must promise this much log likelihood


class _EventTerms(NamedTuple):
    """The random terms of the linear predictor, in the model's order."""

    slopes: list[Term]  # one term, or none without covariates
    modifiers: list[np.ndarray]  # for each term, the features by which the effect varies
    shared: list[Term]  # the curves, surfaces and spatial processes

    def terms(self, sign: np.ndarray) -> list[Term]:
        modifiers = [Term("covariates", sign[:, None] * one) for one in self.modifiers]
        return [*self.slopes, *modifiers, *self.shared]


class _Settled(NamedTuple):
    fit: RemlFit
    predictor: np.ndarray  # what the fit gives each unit, on the link's scale


def regress_events(
    units: Units, family: Family, population: np.ndarray, linear: bool, progress: Progress
) -> tuple[GlsRegression, np.ndarray]:
    """The logarithm of the ratio, and the adjusted risk or rate of the reference and the other.

    `population` is each unit's weight in those averages.
    """
    inputs = process.tame(units.covariates)
    layout = _layout(units, inputs, linear)
    start = np.full(len(inputs), family.link(np.average(units.outcome, weights=units.exposure)))
    state = _settle(units, family, layout, start, None, ROUGH)
    progress(0.6)
    log_variances = state.fit.log_variances
    if missed := [] if linear else _missed_terms(state.fit, inputs):
        layout.shared.extend(missed)
        before_noise = np.sum(state.fit.model.sources != "noise")
        log_variances = np.insert(log_variances, before_noise, np.zeros(len(missed)))
    state = _settle(units, family, layout, state.predictor, log_variances, FINE)
    progress(0.8)
    return _standardise(state, units, family, layout, population)


def _layout(units: Units, inputs: np.ndarray, linear: bool) -> _EventTerms:
    """Events say little each, so the curves and surfaces need only their smoothest components."""
    spatial = [] if units.positions is None else process.spatial_terms(units.positions, units.tiles)
    if not inputs.shape[1]:
        return _EventTerms([], [], spatial)
    slopes = [Term("covariates", SLOPE_SCALE * _per_step(units.covariates))]
    if linear:
        return _EventTerms(slopes, [], spatial)
    # The cube root is the rate at which a spline for a once differentiable curve gains knots.
    rank = int(np.clip(np.cbrt(np.count_nonzero(units.outcome)) + 2, 8, 16))
    curves = process.curve_terms(screening.curved_covariates(units), rank)
    surface = process.surface_features(inputs, SURFACE_RANK)
    straight = _per_step(inputs)
    straight /= np.sqrt(np.square(straight).sum(axis=1).mean())
    modifiers = [MODIFIER_SCALE * straight, MODIFIER_SCALE * surface[:, -MODIFIER_RANK:]]
    return _EventTerms(slopes, modifiers, [*curves, Term("covariates", surface), *spatial])


def _missed_terms(fit: RemlFit, inputs: np.ndarray) -> list[Term]:
    """A surface for each product that the fit has clearly missed, and one term for such jumps."""
    pairs, jumps = screening.missed_pairs(fit, inputs), screening.missed_jumps(fit, inputs)
    features = [process.surface_features(inputs[:, pair], PAIR_RANK) for pair in pairs]
    return [Term("covariates", one) for one in (*features, jumps) if one.size]


def _per_step(covariates: np.ndarray) -> np.ndarray:
    """Standardised columns, but the two values of an indicator lie two apart however rare it is."""
    indicators = [not process.can_bend(column) for column in covariates.T]
    return covariates / np.where(indicators, np.ptp(covariates, axis=0) / 2, 1)


def _settle(
    units: Units,
    family: Family,
    layout: _EventTerms,
    predictor: np.ndarray,
    log_variances: np.ndarray | None,
    tolerance: float,
) -> _Settled:
    """Linearise and refit in turn, until the linear predictor stops moving."""
    sign = units.treated - 0.5  # not 0 and 1, so that neither group is the simpler one
    fixed, terms = np.column_stack([sign, np.ones(len(sign))]), layout.terms(sign)
    last_move = np.zeros(len(sign))
    for _ in range(MAX_ROUNDS):
        outcome, known_noise, noise = family.linearise(predictor, units.outcome, units.exposure)
        model = Model(outcome, fixed, terms + noise, units.tiles, known_noise)
        if log_variances is None:
            log_variances = np.full(len(model.terms), np.log(START_VARIANCE))
        fit = improve_fit(RemlFit(model, log_variances), GAIN / len(outcome), steps=1)
        fitted = outcome - fit.noise * fit.scores
        move, log_variances = fitted - predictor, fit.log_variances
        if np.mean(np.square(move) / fit.noise) < tolerance:
            break
        # A large count where few were expected can make the fit swing to and fro.
        swings = move @ (last_move / fit.noise) < 0
        last_move = np.clip(move, -MAX_MOVE, MAX_MOVE) * (0.5 if swings else 1)
        predictor = predictor + last_move
    return _Settled(fit, fitted)


def _standardise(
    state: _Settled, units: Units, family: Family, layout: _EventTerms, population: np.ndarray
) -> tuple[GlsRegression, np.ndarray]:
    """Average the fit over all units as if each were in the one group, and then in the other.

    The fit shrinks its slopes and curves, which keeps it finite when a covariate separates events
    from the rest. What it shaves off a confounder would count as effect, so the averages then take
    one Newton step towards the model with free slopes and freer curves.
    """
    fit, model = state.fit, state.fit.model
    levels, gradients = _averages(state, units, family, layout, population)
    contrast = gradients[1] - gradients[0]
    freedom = np.log(UNDERSMOOTHING) * (model.sources == "covariates")
    free = len(layout.slopes)
    freedom[free : free + len(layout.modifiers)] = np.log(MODIFIER_FREEDOM)
    recast = _recast(model, contrast, free)
    final = RemlFit(recast, (fit.log_variances + freedom)[free:])

    # Back from the recast model's first coefficient to that of the group.
    coefficients = final.coefficients.copy()
    coefficients[GROUP] = (coefficients[GROUP] - contrast[1:] @ coefficients[1:]) / contrast[GROUP]
    steps = gradients @ (coefficients - fit.coefficients)
    on_link = family.link(levels)
    adjusted = family.mean(on_link + steps * levels / family.slope(on_link))
    estimate = float(np.log(adjusted[1] / adjusted[0]))
    return GlsRegression(estimate, 1.0, final, rounding=1e-12), adjusted


def _averages(
    state: _Settled, units: Units, family: Family, layout: _EventTerms, population: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's average risk or rate, and the gradient of its logarithm by the coefficients."""
    model, size = state.fit.model, len(units.treated)
    # The columns that change with the group, and by how much.
    changes = np.hstack([np.ones((size, 1)), *layout.modifiers])
    modifying = np.isin(model.owner - len(layout.slopes), range(len(layout.modifiers)))
    changing = np.r_[True, False, modifying]
    effects = changes @ state.fit.coefficients[changing]
    shares = population / population.sum()
    levels, gradients = [], []
    for group in 0.0, 1.0:
        switch = group - units.treated
        predictor = state.predictor + switch * effects
        level = shares @ family.mean(predictor)
        weights = shares * family.slope(predictor) / level
        gradient = weights @ model.columns
        gradient[changing] += (weights * switch) @ changes
        levels.append(level)
        gradients.append(gradient)
    return np.array(levels), np.array(gradients)


def _recast(model: Model, contrast: np.ndarray, free: int) -> Model:
    """The model in which the group's coefficient is `contrast` times the present coefficients.

    The intervals and placebos for a difference then serve for the ratio as they are. The first
    `free` terms become fixed columns.
    """
    group = model.columns[:, GROUP] / contrast[GROUP]
    columns = model.columns - np.outer(group, contrast)
    columns[:, GROUP] = group
    ranks = [term.features.shape[1] for term in model.terms]
    fixed, *features = np.split(columns, np.cumsum([model.fixed.shape[1], *ranks])[free:-1], axis=1)
    pairs = zip(model.terms[free:], features, strict=True)
    terms = [term._replace(features=own) for term, own in pairs]
    return Model(model.outcome, fixed, terms, model.tiles, model.known_noise)
