"""The paper's method: fit the majority with log-cosh, split by residual, and refit the rest."""

import jax
import numpy as np
from jax import Array

from covjax import losses
from covjax.analyses.branches.experts import RATES, adam, prior_precision, schedule
from covjax.analyses.branches.mixtures import Solution, evaluate
from covjax.analyses.branches.sample import Observations
from covjax.analyses.branches.starts import divide
from covjax.execution import Runner, fit_many
from covjax.models.experts import Experts, Mixture, with_noise
from covjax.training import Fit, Network, Recipe, Stages, Variant

# The constants in this file are judgements.
#
# The loss's scale falls through these values, in spreads of the target.
# At a fixed scale of 1 the loss would be nearly quadratic, and would find the mean.
SCALES = Stages(np.geomspace(1, 0.01, 10))
_RESTARTS = 2
# A curve leaves a unit unexplained if it lies more than this many standard deviations away.
_CUT = 2.5
# Absolute errors are a log likelihood times the noise, so the prior is multiplied by this guess.
_TYPICAL_NOISE = 0.2


def peel(sample: Observations, count: int, seed: int, runner: Runner) -> Solution:
    """Fit `count` curves, each to the units that the last one left unexplained."""
    hyper = {"learning_rate": RATES, "scale": SCALES}
    recipe = Recipe(
        Experts(1), _loss, adam, *schedule(len(sample.targets)), hyper, precision="float32"
    )
    units, curves, residuals = np.ones(sample.num_units, bool), [], []
    for branch in range(count):
        weights = units[sample.units].astype(np.float32)
        penalty = {"l2": _TYPICAL_NOISE * prior_precision(sample) / weights.sum()}
        variants = [Variant((seed, branch, i), penalty, weights=weights) for i in range(_RESTARTS)]
        label = f"Log-cosh, branch {branch}"
        fits = fit_many(recipe, sample.inputs, sample.targets, variants, runner=runner, label=label)
        curves.append(fits[[fits.loss.argmin()]])
        residuals.append(sample.targets - evaluate(curves[-1], [0], sample.inputs).median[:, 0])
        units = _unexplained(np.sqrt(sample.mean(residuals[-1] ** 2)), units)
    networks = _with_noise(curves, np.column_stack(residuals), sample)
    return Solution(networks, range(count), evaluate(networks, range(count), sample.inputs), np.nan)


def _loss(mixture: Mixture, targets: Array, scale: Array) -> Array:
    return losses.log_cosh(mixture.median[:, 0], targets, scale)


def _unexplained(distances: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The units beyond the curve's own noise or, if none stands out, the farther group."""
    among = distances[units]
    # The majority holds half of the units at least, so the nearest quarter are all its own.
    limit = np.quantile(among, 0.25)
    for _ in range(20):
        limit = _CUT * np.sqrt(np.mean(among[among <= max(limit, among.min())] ** 2))
    return units & (distances >= min(limit, divide(among)))


def _with_noise(curves: list[Fit], residuals: np.ndarray, sample: Observations) -> Network:
    """Give each curve the share, noise and correlation of the units that lie nearest to it."""
    squares, sizes = sample.total(residuals**2), sample.sizes
    members = squares.argmin(axis=1)[:, None] == np.arange(len(curves))
    variances = (np.sum(members * squares, axis=0) + _TYPICAL_NOISE**2) / (sizes @ members + 1)
    products = np.sum(members * (sample.total(residuals) ** 2 - squares) / variances)
    correlation = products / max(sizes @ (sizes - 1), 1)
    parts = [
        curve.replace(params=with_noise(curve.params, scale, share, correlation))
        for curve, scale, share in zip(curves, np.sqrt(variances), members.sum(0) + 1, strict=True)
    ]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
