"""The papers' activations, by name."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array


@jax.custom_jvp
def elu(z: Array) -> Array:
    """z above zero and exp(z) - 1 below, within 1e-7.

    On a CPU `exp` is far cheaper than `expm1`. Just below zero, where exp(z) - 1 would be
    mostly rounding error, z itself is the closer value.
    """
    wide = z.astype(jnp.promote_types(z.dtype, jnp.float32))
    return jnp.where(z > -3e-4, z, (jnp.exp(wide) - 1).astype(jnp.result_type(z, float)))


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
