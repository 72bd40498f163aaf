"""Functions that XLA computes more slowly than need be."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from covjax.xla.target import is_for_cpu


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


def elu_as_product(z: Array) -> Array:
    """ELU in a form that XLA computes within the GPU kernel of the next matrix product.

    That kernel takes no `where`, but does take a product of two functions of z. With a tiny t,
    expm1(min(z, t)) is t above t, and max(z / t, 1) is 1 below it. The two minus signs cancel, and
    are there because XLA takes any operation that has a single operand.
    Gain: 0.6 of 4.9 GB a step for 1,056 district networks, and 14 of 84 kernels.
    """
    # It is a power of two, whose expm1 rounds to itself.
    tiny = float(jnp.finfo(jnp.result_type(z)).eps) / 16
    return -(jnp.expm1(jnp.minimum(z, tiny)) * -jnp.maximum(z * (1 / tiny), 1))


def stored(values: Array) -> Array:
    """`values`, which like their gradient are computed once and then read from memory.

    On a CPU, XLA repeats cheap arithmetic for each reader, so that a chain of it costs the square
    of its length, or more. It never repeats a division, and LLVM then drops this one.
    Gain: 1.09× for an LSTM.
    """
    if not is_for_cpu():
        return values
    return values / lax.optimization_barrier(jnp.ones((), values.dtype))


# Under `jit`, the layers of a network share one trace of each.
FASTER = {lax.expm1_p: jax.jit(expm1), lax.log1p_p: jax.jit(log1p)}
