"""The papers' activations, by name."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def _expm1(z: Array) -> Array:
    """exp(z) - 1 for z up to zero, to a few units in float32's last place.

    With z = n ln 2 + r it is 2ⁿ (exp(r) - 1) + 2ⁿ - 1. XLA's own takes several times as long.
    """
    z = jnp.maximum(z, -30).astype(jnp.float32)
    # Beside 1.5 · 2²³ a float has no fraction left, so its last bits are the rounded quotient.
    rounder = np.float32(1.5 * 2**23)
    n = (z * (1 / math.log(2)) + rounder).view(jnp.int32) - rounder.view(np.int32)
    r, power = z - n.astype(jnp.float32) * math.log(2), ((n + 127) << 23).view(jnp.float32)
    series = r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r / 720)))))
    return power * series + (power - 1)


@jax.custom_jvp
def elu(z: Array) -> Array:
    """z above zero and exp(z) - 1 below."""
    dtype = jnp.result_type(z, float)
    return jnp.where(z > 0, z, jnp.expm1(z) if dtype == jnp.float64 else _expm1(z).astype(dtype))


# The slope follows from the output, so the backward pass needs no second exponential.
elu.defjvps(lambda tangent, output, _: tangent * jnp.minimum(output + 1, 1))


@jax.custom_jvp
def tanh(z: Array) -> Array:
    return jnp.tanh(z)


@jax.custom_jvp
def sigmoid(z: Array) -> Array:
    """(1 + tanh(z / 2)) / 2, within 1e-7: faster on a CPU than `exp` and a division."""
    return jnp.tanh(z / 2) / 2 + 0.5


tanh.defjvps(lambda tangent, output, _: tangent * (1 - output * output))
sigmoid.defjvps(lambda tangent, output, _: tangent * (output - output * output))

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "elu": elu,
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
    "sigmoid": jax.nn.sigmoid,
    "identity": lambda z: z,
}
