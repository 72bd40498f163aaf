"""A mixture of neural experts, and the density that its outputs describe."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import Array

# The numbers in this file are judgements. Saved models depend on them.
#
# A noise scale is at least this share of the target's spread.
# Otherwise a branch could win by shrinking onto a few rows.
MIN_SCALE = 2e-3
# The correlation within a unit stays below 1, where its density would be infinite.
MAX_CORRELATION = 0.999

# These multiply an expert's own curve, the shared and the own log noise, and the shares' slopes.
# All weights have the same penalty, so a smaller gain is a tighter prior.
_OWN_GAIN = 0.7
_SCALE_GAIN = 0.1
_OWN_SCALE_GAIN = 0.05
_GATE_GAIN = 3.0

# The Gauss-Hermite rule that averages over a unit's offset has this many points.
_OFFSETS = 11


class Mixture(NamedTuple):
    """The branches at each row. Every field has the shape (..., branches).

    A branch's noise is Johnson's SU, which has one mode whatever its skew and tails: with z
    standard normal, y = median + scale · (sinh(tail · z + skew) - sinh skew) / (tail · cosh skew).
    As `tail` goes to zero it is Gaussian. Within a unit, the z have a common `correlation`, which
    stands for the unit's own offset. `logit` is the log of the branch's share, up to a constant.
    """

    median: Any
    scale: Any
    logit: Any
    skew: Any
    tail: Any
    correlation: Any


class Experts(nn.Module):
    """One expert for each branch on a shared hidden layer: (..., inputs) to a `Mixture`.

    A median or a noise scale is a part common to all experts plus a smaller one of its own, so
    parallel branches learn their shape together. The shares are log-linear in the inputs: a freer
    gate would let the experts divide the inputs among them, instead of the branches.
    """

    branches: int
    width: int = 48
    sharpness: float = 1.0
    gate: float = 1.0

    @nn.compact
    def __call__(self, inputs: Array) -> Mixture:
        count, zeros = self.branches, nn.initializers.zeros
        columns = inputs.reshape(-1, inputs.shape[-1]).T
        heads = self.param("heads", zeros, (2 * count + 2, self.width)) @ self._bumps(columns)
        slopes = self.param("slopes", zeros, (2 * count, len(columns))) @ columns
        level, log_scale, logit = (
            self.param(name, zeros, (count,))[:, None] for name in ("level", "log_scale", "logit")
        )
        tail, correlation = self.param("shape", zeros, (2,))
        skew = self.param("skew", zeros, (1, 1))  # a matrix, so that the weight penalty reaches it
        log_scale += _SCALE_GAIN * heads[-2] + _OWN_SCALE_GAIN * heads[count:-2]
        fields = (
            level + heads[-1] + _OWN_GAIN * heads[:count] + slopes[:count],
            MIN_SCALE + jnp.exp(2 * log_scale - 1),
            logit + self.gate * _GATE_GAIN / len(columns) ** 0.75 * slopes[count:],
            skew,
            0.05 + 2 * nn.sigmoid(2 * tail - 2),
            MAX_CORRELATION * nn.sigmoid(3 * correlation - 2),
        )
        shape = (*inputs.shape[:-1], count)
        return Mixture(
            *(jnp.broadcast_to(f, (count, columns.shape[1])).T.reshape(shape) for f in fields)
        )

    def _bumps(self, columns: Array) -> Array:
        """The hidden layer, exp(-(w·x + b)² / 2), on (inputs, rows).

        Each weight is a product of three factors, one of them shared by all weights of an input.
        A penalty on their squares then prunes weights, and whole inputs, that do no work.
        """
        shape, ones = (self.width, len(columns)), nn.initializers.ones
        weights = (
            self.param("weights", _one_input_each, shape)
            * self.param("strengths", ones, shape)
            * self.param("relevance", ones, (1, len(columns)))
        )
        bias = self.param("bias", nn.initializers.normal(1.2), (self.width,))
        padded = jnp.concatenate([columns, jnp.ones_like(columns[:1])])
        gain = 3 * self.sharpness / len(columns) ** 0.3
        z = (gain * jnp.column_stack([weights, bias])) @ padded
        return jnp.exp(-z * z / 2)


def _one_input_each(key: Array, shape: tuple[int, int]) -> Array:
    """Every unit starts mostly along one input, where a curve is easiest to find."""
    draws, (width, inputs) = jax.random.normal(key, shape), shape
    own = np.arange(width)[:, None] % inputs == np.arange(inputs)
    return jnp.where(own, draws + jnp.sign(draws) / 2, 0.3 * draws / math.sqrt(inputs))


def unit_log_density(
    mixture: Mixture, targets: Any, total: Callable[[Any], Any], xp: ModuleType = jnp
) -> Any:
    """ln p(a unit's targets | branch). `total` sums over each unit's rows; `xp` may be NumPy."""
    z, log_slope = _normal_scores(mixture, targets, xp)
    rows = total(xp.ones_like(z))
    shared = total(mixture.correlation) / xp.maximum(rows, 1)
    common = 1 + (rows - 1) * shared
    distance = (total(z * z) - shared * total(z) ** 2 / common) / (1 - shared)
    volume = (rows - 1) * xp.log1p(-shared) + xp.log(common) + rows * math.log(2 * math.pi)
    return total(log_slope) - (distance + volume) / 2


def censored_log_density(
    mixture: Mixture,
    targets: Any,
    sides: Any,
    total: Callable[[Any], Any],
    repeat: Callable[[Any], Any],
    xp: ModuleType = jnp,
) -> Any:
    """`unit_log_density`, where a row may be known only to lie below or above its target.

    It is the density of the measured rows, times the chance of the censored ones given those.

    Args:
        sides: -1 for a row below its target, 1 for one above, and 0 for a measured one.
        repeat: gives each row its unit's value.
    """
    special = scipy.special if xp is np else jax.scipy.special

    def over_measured(values: Any) -> Any:
        return total(values * (sides == 0))

    density = unit_log_density(mixture, targets, over_measured, xp)
    z, _ = _normal_scores(mixture, targets, xp)
    if z.size == density.size:  # A unit of one row has no offset to tell from its noise.
        return density + total(special.log_ndtr(-sides * z) * (sides != 0))

    # The unit's offset is normal given its measured rows, and given it the rows are independent.
    shared = total(mixture.correlation) / total(xp.ones_like(z))
    common = 1 + (over_measured(xp.ones_like(z)) - 1) * shared
    mean = repeat(shared * over_measured(z) / common)
    spread = repeat(xp.sqrt(shared * (1 - shared) / common))
    nodes, weights = np.polynomial.hermite_e.hermegauss(_OFFSETS)
    offsets = mean + spread * nodes.reshape(-1, *[1] * z.ndim)
    chances = special.log_ndtr(sides * (offsets - z) / xp.sqrt(1 - mixture.correlation))
    terms = [
        total(chance * (sides != 0)) + math.log(weight)
        for chance, weight in zip(chances, weights / weights.sum(), strict=True)
    ]
    return density + special.logsumexp(xp.stack(terms), axis=0)


def _normal_scores(mixture: Mixture, targets: Any, xp: ModuleType) -> tuple[Any, Any]:
    """The standard normal z that gives each target, and ln dz/dy."""
    median, scale, _, skew, tail, _ = mixture
    u = (targets - median) / scale * tail * xp.cosh(skew) + xp.sinh(skew)
    z = (xp.arcsinh(u) - skew) / tail
    return z, xp.log(xp.cosh(skew) / scale) - xp.log1p(u * u) / 2


def with_noise(params: dict, scale: float, share: float, correlation: float) -> dict:
    """Fill in Gaussian noise for `Experts` of which only the curves were trained."""
    odds = 1 / (MAX_CORRELATION / np.clip(correlation, 0.01, 0.99) - 1)
    values = {
        "log_scale": (np.log(scale) + 1) / 2,
        "logit": np.log(share),
        "shape": [-5, (np.log(odds) + 2) / 3],
    }
    return params | {name: np.full_like(params[name], value) for name, value in values.items()}


def relevance(params: dict) -> np.ndarray:
    """How much the curves of several stacked `Experts` bend along each input, up to a factor."""
    return np.abs(params["relevance"]).max(axis=(0, 1)).astype(float)
