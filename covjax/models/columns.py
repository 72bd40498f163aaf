"""Layers on (features, rows), XLA's faster layout on a CPU."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

INITIALIZERS = {
    "glorot": nn.initializers.glorot_uniform(),
    "normal": nn.initializers.variance_scaling(1.0, "fan_in", "normal"),
}


class ColumnDense(nn.Module):
    """`nn.Dense`'s parameters, applied to columns."""

    width: int
    initializer: str

    @nn.compact
    def __call__(self, columns: Array) -> Array:
        kernel = self.param("kernel", INITIALIZERS[self.initializer], (len(columns), self.width))
        return affine(kernel, self.param("bias", nn.initializers.zeros, (self.width,)), columns)


def affine(kernel: Array, bias: Array, columns: Array) -> Array:
    return product(kernel, columns) + bias[:, None]


def product(kernel: Array, columns: Array) -> Array:
    """kernelᵀ @ columns."""
    return jnp.tensordot(kernel, columns, (0, 0))
