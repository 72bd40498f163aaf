"""The papers' activations, by name."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from covjax.xla.functions import elu_as_product
from covjax.xla.target import is_for_cpu


@jax.custom_jvp
def elu(z: Array) -> Array:
    """z above zero and exp(z) - 1 below."""
    return jnp.where(z > 0, z, jnp.expm1(z)) if is_for_cpu() else elu_as_product(z)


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
