"""Losses. Each gives a value for every row or element, and none broadcasts."""

import math
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax.scipy.special import betaln, gammaln
from jaxtyping import Array, ArrayLike, Float, Real

from covjax.errors import InputError

Values: TypeAlias = Real[ArrayLike, "rows ..."]
Counts: TypeAlias = Values | tuple[Values, Values]
Losses: TypeAlias = Float[Array, "rows ..."]


def residuals(predictions: Values, targets: Values) -> Array:
    """Predictions minus targets, for a loss of your own. It never broadcasts.

    Args:
        predictions: (rows, ...).
        targets: of the same shape. Any other is refused, since (n, 1) - (n,) would be (n, n).

    Returns:
        The difference, of that shape.

    Example:
        >>> residuals(jnp.array([1.0, 5.0]), jnp.array([2.0, 2.0])).tolist()
        [-1.0, 3.0]
    """
    if targets is None:
        raise InputError("there are no targets; give them to the call, or to every variant")
    if jnp.shape(predictions) != jnp.shape(targets):
        raise InputError(
            f"predictions have shape {jnp.shape(predictions)} but targets have shape "
            f"{jnp.shape(targets)}; reshape one of them so that they agree"
        )
    return jnp.subtract(predictions, targets)


def squared(predictions: Values, targets: Values) -> Losses:
    """The squared error e², whose minimiser is the mean.

    Args:
        predictions: (rows, ...).
        targets: of the same shape.

    Returns:
        A loss for each element.

    Example:
        >>> squared(jnp.array([1.0, 5.0]), jnp.array([2.0, 2.0])).tolist()
        [1.0, 9.0]
    """
    return residuals(predictions, targets) ** 2


def absolute(predictions: Values, targets: Values) -> Losses:
    """The absolute error, whose minimiser is the median.

    Args:
        predictions: (rows, ...).
        targets: of the same shape.

    Returns:
        A loss for each element.

    Example:
        >>> absolute(jnp.array([1.0, 5.0]), jnp.array([2.0, 2.0])).tolist()
        [1.0, 3.0]
    """
    return jnp.abs(residuals(predictions, targets))


def huber(predictions: Values, targets: Values, delta: ArrayLike = 1.0) -> Losses:
    """Half the squared error up to `delta`, and linear beyond, so that outliers count less.

    Args:
        predictions: (rows, ...).
        targets: of the same shape.
        delta: the size of error at which the loss turns linear, in the targets' units.

    Returns:
        A loss for each element.

    Example:
        >>> huber(jnp.array([1.0, 5.0]), jnp.array([2.0, 2.0])).tolist()
        [0.5, 2.5]
    """
    size = absolute(predictions, targets)
    quadratic = jnp.minimum(size, delta)
    return quadratic * (size - quadratic / 2)


def log_cosh(predictions: Values, targets: Values, scale: ArrayLike = 1.0) -> Losses:
    """scale · ln cosh(e / scale): squared error well below `scale`, absolute error well above.

    The loss follows the majority branch of a set-valued function only where the gap between
    branches is far above `scale`.

    Args:
        predictions: (rows, ...).
        targets: of the same shape.
        scale: in the targets' units.

    Returns:
        A loss for each element.

    Example:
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


def quantile(predictions: Values, targets: Values, levels: ArrayLike = 0.5) -> Losses:
    """The pinball loss, max(τe, (τ - 1)e) with e the target minus the prediction.

    Its minimiser is the quantile at level τ.

    Args:
        predictions: (rows, ...) for one level, or (rows, ..., levels) for several.
        targets: (rows, ...).
        levels: one τ between 0 and 1, or an array of them.

    Returns:
        A loss for each prediction.

    Example:
        >>> quantile(jnp.array([[1.0, 5.0]]), jnp.array([2.0]), jnp.array([0.25, 0.75])).tolist()
        [[0.25, 0.75]]
    """
    levels = jnp.asarray(levels)
    if levels.ndim:
        shape = (*jnp.shape(targets), len(levels))
        targets = jnp.broadcast_to(jnp.expand_dims(targets, -1), shape)
        levels = jnp.broadcast_to(levels, shape)
    error = -residuals(predictions, targets)
    return jnp.maximum(levels * error, (levels - 1) * error)


def cross_entropy(logits: Real[ArrayLike, " rows *classes"], targets: Values) -> Losses:
    """Minus the log probability of each row's class.

    Args:
        logits: (rows,) of log odds of yes, or (rows, classes).
        targets: for log odds, (rows,) of 0, 1 or a share in between. For several classes, (rows,)
            of class numbers from 0, or (rows, classes) of probabilities.

    Returns:
        A loss for each row. A class that does not exist gives NaN.

    Example:
        >>> f"{cross_entropy(jnp.zeros((1, 4)), jnp.array([2]))[0]:.4f}"  # ln 4
        '1.3863'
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


def poisson(log_rates: Values, targets: Counts) -> Losses:
    """Minus the Poisson log probability of counts whose mean is exp(log_rates + offsets).

    Args:
        log_rates: (rows, ...).
        targets: counts of the same shape, or a pair (counts, offsets). An offset is the log of a
            row's exposure, such as its population.

    Returns:
        A loss for each count. A negative count gives NaN.

    Example:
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


def negative_binomial(
    predictions: Values | tuple[Values, ArrayLike], targets: Counts, dispersion: ArrayLike = 1.0
) -> Losses:
    """As `poisson`, for counts whose variance is mean + dispersion · mean².

    Args:
        predictions: log rates of (rows, ...). To learn the dispersion, let the model give a pair
            (log_rates, log_dispersion), whose second part is one number or one for each count.
        targets: counts of the same shape, or a pair (counts, offsets). An offset is the log of a
            row's exposure, such as its population.
        dispersion: used unless the model gives its own.

    Returns:
        A loss for each count. A negative count gives NaN.

    Example:
        >>> f"{negative_binomial(jnp.zeros(1), jnp.zeros(1))[0]:.4f}"  # a geometric's ln 2
        '0.6931'
    """
    if isinstance(predictions, tuple | list):
        log_rates, log_dispersion = predictions
    else:
        log_rates, log_dispersion = predictions, jnp.log(dispersion)
    counts, log_means = _counts_and_log_means(log_rates, targets)
    if jnp.size(log_dispersion) > 1:
        residuals(log_dispersion, counts)
    size, log_odds = jnp.exp(jnp.negative(log_dispersion)), log_means + log_dispersion
    # ln Γ(counts + size) - ln Γ(size) - ln counts!, whose terms would cancel in float32.
    log_ways = -betaln(counts + 1, size) - jnp.log(counts + size)
    return size * jax.nn.softplus(log_odds) + counts * jax.nn.softplus(-log_odds) - log_ways


def _counts_and_log_means(log_rates: Values, targets: Counts) -> tuple[Array, Array]:
    counts, offsets = targets if isinstance(targets, tuple | list) else (targets, None)
    log_means = jnp.asarray(log_rates)
    if offsets is not None:
        log_means = residuals(log_means, jnp.negative(offsets))
    counts = jnp.asarray(counts, residuals(log_means, counts).dtype)
    return jnp.where(counts >= 0, counts, jnp.nan), log_means


LOSSES = {"squared": squared, "absolute": absolute, "huber": huber, "log_cosh": log_cosh}
