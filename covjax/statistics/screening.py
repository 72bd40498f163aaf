"""Quick tests of which terms a table needs, so that a wide one is not given them all."""

import numpy as np
from scipy.special import ndtri

from covjax.scaling import standardise
from covjax.statistics.process import can_bend, tame
from covjax.statistics.reml import RemlFit
from covjax.statistics.units import Units

# A term is added if it is significant at this level, allowing for all that were tried. A judgement.
SCREENING_LEVEL = 0.01
# These bound the cost of a fit.
MAX_CURVES = 40
MAX_INTERACTIONS = 3
MAX_JUMPS = 5
MAX_TESTED_PAIRS = 100


def curved_covariates(units: Units) -> np.ndarray:
    """The columns that get a curve: all, unless too many could bend.

    Then they are those that most clearly go with the outcome or with the group. A confounder goes
    with both, and so has two chances (the double selection of Belloni et al. 2014).
    """
    covariates = units.covariates[:, [can_bend(column) for column in units.covariates.T]]
    size, width = covariates.shape
    if width <= MAX_CURVES:
        return covariates
    group = standardise(units.treated.astype(float))
    outcome = standardise(units.outcome)
    outcome = outcome - group * np.mean(group * outcome)
    # Bends show better once the straight lines are taken out.
    linear = np.column_stack([np.ones(size), group, units.covariates])
    bent = outcome - linear @ np.linalg.lstsq(linear, outcome)[0]
    responses = standardise(np.column_stack([group, outcome, bent]))
    x = tame(covariates)
    shapes = x, np.abs(x), np.sin(2 * x)  # a slope, a bend and a wave
    correlations = np.array([responses.T @ standardise(shape) / size for shape in shapes])
    evidence = np.sqrt(size) * np.abs(correlations).max(axis=(0, 1))
    return covariates[:, np.sort(_clearest(evidence, width, MAX_CURVES))]


def missed_pairs(fit: RemlFit, inputs: np.ndarray) -> list[np.ndarray]:
    """The pairs of columns whose product the fit has clearly missed."""
    if inputs.shape[1] < 3:  # the surface in all covariates is the pair's own
        return []
    first, second = np.triu_indices(inputs.shape[1], 1)
    # Two matrix products rank all pairs roughly, and only the best are tested in full.
    squares = np.square(inputs)
    scores = (inputs.T * fit.scores) @ inputs
    information = (squares.T * fit.precisions) @ squares
    rough = np.square(scores[first, second]) / (information[first, second] + 1e-12)
    pairs = np.column_stack([first, second])[np.argsort(-rough)[:MAX_TESTED_PAIRS]]
    evidence = np.abs(added_columns(fit, inputs[:, pairs[:, 0]] * inputs[:, pairs[:, 1]])[0])
    return list(pairs[_clearest(evidence, len(first), MAX_INTERACTIONS)])


def missed_jumps(fit: RemlFit, inputs: np.ndarray) -> np.ndarray:
    """A 0/1 column for each threshold, such as an age of 65, that the curves have smoothed over."""
    candidates = []
    for values in filter(can_bend, inputs.T):
        levels, codes = np.unique(values, return_inverse=True)
        # The residuals change sign at a jump, so their running sum peaks there.
        running = np.cumsum(np.bincount(codes, fit.scores))[:-1]
        candidates.append(values > levels[np.argmax(np.abs(running))])
    if not candidates:
        return inputs[:, :0]
    jumps = np.column_stack(candidates).astype(float)
    evidence = np.abs(added_columns(fit, jumps)[0])
    return jumps[:, _clearest(evidence, len(candidates), MAX_JUMPS)]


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


def noise_differs(fit: RemlFit, treated: np.ndarray) -> bool:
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


def _clearest(evidence: np.ndarray, num_tests: int, most: int) -> np.ndarray:
    """The indices of the largest z statistics that pass Bonferroni's threshold."""
    strongest = np.argsort(-evidence)[:most]
    return strongest[evidence[strongest] > -ndtri(SCREENING_LEVEL / 2 / num_tests)]
