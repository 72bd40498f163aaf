"""Losses. Each gives a value for every row or element, and none broadcasts."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import betaln, gammaln
from jax.typing import ArrayLike

from covjax.errors import InputError


def residuals(predictions: ArrayLike, targets: ArrayLike) -> Array:
    """Predictions minus targets. Their shapes must be equal: (n, 1) - (n,) would be (n, n)."""
    if targets is None:
        raise InputError("there are no targets; give them to the call, or to every variant")
    if jnp.shape(predictions) != jnp.shape(targets):
        raise InputError(
            f"predictions have shape {jnp.shape(predictions)} but targets have shape "
            f"{jnp.shape(targets)}; reshape one of them so that they agree"
        )
    return jnp.subtract(predictions, targets)


def squared(predictions: ArrayLike, targets: ArrayLike) -> Array:
    """e², whose minimiser is the mean."""
    return residuals(predictions, targets) ** 2


def absolute(predictions: ArrayLike, targets: ArrayLike) -> Array:
    """|e|, whose minimiser is the median."""
    return jnp.abs(residuals(predictions, targets))


def huber(predictions: ArrayLike, targets: ArrayLike, delta: ArrayLike = 1.0) -> Array:
    """e²/2 while |e| ≤ delta, and linear beyond."""
    size = absolute(predictions, targets)
    quadratic = jnp.minimum(size, delta)
    return quadratic * (size - quadratic / 2)


def log_cosh(predictions: ArrayLike, targets: ArrayLike, scale: ArrayLike = 1.0) -> Array:
    """scale · ln cosh(e / scale): squared error well below `scale`, absolute error well above.

    `scale` is in the target's units. The loss follows the majority branch of a set-valued
    function only where the gap between branches is far above it.

    >>> [f"{loss:.4e}" for loss in log_cosh(jnp.array([1e-4, 1e8]), jnp.zeros(2))]
    ['5.0000e-09', '1.0000e+08']
    """
    return _log_cosh(residuals(predictions, targets) / scale) * scale


@jax.custom_jvp
def _log_cosh(z: Array) -> Array:
    size = jnp.abs(z)
    # The usual form cancels near zero. There, cosh z - 1 = u² / 2(1 + u) with u = exp(z) - 1.
    u = jnp.expm1(jnp.minimum(size, 1))
    near = jnp.log1p(u * u / (2 + 2 * u))
    far = size + jnp.log1p(jnp.exp(-2 * size)) - math.log(2)
    return jnp.where(size < 1, near, far)


_log_cosh.defjvps(lambda tangent, _, z: tangent * jnp.tanh(z))


def quantile(predictions: ArrayLike, targets: ArrayLike, levels: ArrayLike = 0.5) -> Array:
    """The pinball loss, max(τe, (τ - 1)e) with e the target minus the prediction.

    Its minimiser is the quantile at level τ. For several `levels`, predictions are (..., levels)
    and targets are (...).
    """
    levels = jnp.asarray(levels)
    if levels.ndim:
        shape = (*jnp.shape(targets), len(levels))
        targets = jnp.broadcast_to(jnp.expand_dims(targets, -1), shape)
        levels = jnp.broadcast_to(levels, shape)
    error = -residuals(predictions, targets)
    return jnp.maximum(levels * error, (levels - 1) * error)


def cross_entropy(logits: ArrayLike, targets: ArrayLike) -> Array:
    """Minus the log probability of each row's class.

    Logits of (rows,) are the log odds of yes, and their targets are 0, 1 or a share in between.
    Logits of (rows, classes) take each row's class as a number from 0, or (rows, classes) of
    probabilities. A class that does not exist gives NaN.
    """
    logits, targets = jnp.asarray(logits), jnp.asarray(targets)
    if logits.ndim == 1 or logits.shape[-1] == 1:
        residuals(logits, targets)
        valid = jnp.where((targets >= 0) & (targets <= 1), targets, jnp.nan)
        return jax.nn.softplus(logits) - valid * logits
    if targets.shape == logits.shape[:-1]:
        targets = jax.nn.one_hot(targets, logits.shape[-1], dtype=logits.dtype)
        targets = jnp.where(targets.any(-1, keepdims=True), targets, jnp.nan)
    residuals(logits, targets)
    return -jnp.sum(targets * jax.nn.log_softmax(logits), -1)


def poisson(log_rates: ArrayLike, targets: Any) -> Array:
    """Minus the Poisson log probability of counts whose mean is exp(log_rates + offsets).

    `targets` is the counts, or a pair (counts, offsets). An offset is the log of a row's
    exposure, such as its population.

    >>> f"{poisson(jnp.log(0.002), (3.0, jnp.log(1000.0))):.4f}"
    '1.7123'
    """
    counts, log_means = _counts_and_log_means(log_rates, targets)
    # Measured from the count, the part that depends on the model stays small for large counts.
    scale = jnp.maximum(counts, 1)
    excess = log_means - jnp.log(scale)
    return scale * jnp.expm1(excess) - counts * excess + _least_poisson_loss(counts, scale)


def _least_poisson_loss(counts: Array, scale: Array) -> Array:
    """ln counts! - counts ln scale + scale, where `scale` is the counts but at least 1."""
    if counts.dtype == jnp.float64:
        return gammaln(counts + 1) - counts * jnp.log(scale) + scale
    # In float32 those terms would cancel. This is Stieltjes' continued fraction for the error of
    # Stirling's formula, with an end that makes it exact at 1, and within 2e-6 above.
    tail = 53 / 210 / (scale + 195 / 371 / (scale + 0.594))
    stirling = (jnp.log(scale) + math.log(2 * math.pi)) / 2
    return stirling + 1 / 12 / (scale + 1 / 30 / (scale + tail))


def negative_binomial(predictions: Any, targets: Any, dispersion: ArrayLike = 1.0) -> Array:
    """As `poisson`, for counts whose variance is mean + dispersion · mean².

    To learn the dispersion, let the model give a pair (log_rates, log_dispersion). The second is
    one number, or one for each count.
    """
    if isinstance(predictions, tuple | list):
        log_rates, log_dispersion = predictions
    else:
        log_rates, log_dispersion = predictions, jnp.log(dispersion)
    counts, log_means = _counts_and_log_means(log_rates, targets)
    if jnp.size(log_dispersion) > 1:
        residuals(log_dispersion, counts)
    size, log_odds = jnp.exp(-log_dispersion), log_means + log_dispersion
    # ln Γ(counts + size) - ln Γ(size) - ln counts!, whose terms would cancel in float32.
    log_ways = -betaln(counts + 1, size) - jnp.log(counts + size)
    return size * jax.nn.softplus(log_odds) + counts * jax.nn.softplus(-log_odds) - log_ways


def _counts_and_log_means(log_rates: ArrayLike, targets: Any) -> tuple[Array, Array]:
    counts, offsets = targets if isinstance(targets, tuple | list) else (targets, None)
    log_means = jnp.asarray(log_rates)
    if offsets is not None:
        log_means = residuals(log_means, jnp.negative(offsets))
    counts = jnp.asarray(counts, residuals(log_means, counts).dtype)
    return jnp.where(counts >= 0, counts, jnp.nan), log_means


LOSSES = {"squared": squared, "absolute": absolute, "huber": huber, "log_cosh": log_cosh}
