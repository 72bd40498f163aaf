"""Float32 functions that XLA computes several times slower than need be."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def expm1(z: Array) -> Array:
    """exp(z) - 1, to a few units in the last place.

    With z = n ln 2 + r it is 2ⁿ (exp(r) - 1) + 2ⁿ - 1. Gain: 1.09× for the district network.
    """
    z, is_huge = jnp.clip(z, -30, 88), z > 88  # where float32 is about to overflow
    # Beside 1.5 · 2²³ a float has no fraction left, so its last bits are the rounded quotient.
    rounder = np.float32(1.5 * 2**23)
    n = (z * (1 / math.log(2)) + rounder).view(jnp.int32) - rounder.view(np.int32)
    r, power = z - n.astype(jnp.float32) * math.log(2), ((n + 127) << 23).view(jnp.float32)
    series = r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r / 720)))))
    return jnp.where(is_huge, jnp.inf, power * series + (power - 1))


def log1p(x: Array) -> Array:
    """ln(1 + x), to a few units in the last place. Near zero it is 2 artanh(x / (2 + x)).

    Gain: 1.8× for a logistic regression.
    """
    s = x / (2 + x)
    series = 2 * s * (1 + s * s * (1 / 3 + s * s * (1 / 5 + s * s / 7)))
    return jnp.where(abs(x) < 0.25, series, jnp.log(1 + x))


def stored(values: Array) -> Array:
    """`values`, which like their gradient are computed once and then read from memory.

    On a CPU, XLA repeats cheap arithmetic for each reader, so that a chain of it costs the square
    of its length, or more. It never repeats a division, and LLVM then drops this one.
    Gain: 1.09× for an LSTM.
    """
    if jax.default_backend() != "cpu":
        return values
    return values / lax.optimization_barrier(jnp.ones((), values.dtype))


FASTER = {lax.expm1_p: expm1, lax.log1p_p: log1p}
