"""Layers on (features, rows), XLA's faster layout on a CPU, spelt so that it finds fast kernels."""

import flax.linen as nn
import jax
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
    # As a product, the bias gets its gradient from a fast kernel rather than a reduction.
    return product(kernel, columns) + bias[:, None] @ jnp.ones((1, columns.shape[1]), bias.dtype)


def product(kernel: Array, columns: Array) -> Array:
    """kernelᵀ @ columns."""
    return _untransposed(kernel, columns) if jax.__version_info__ < (0, 11) else kernel.T @ columns


@jax.custom_jvp
def _untransposed(kernel: Array, columns: Array) -> Array:
    """In JAX 0.10, the last for Python 3.11, the fastest kernel takes no transposed left operand.

    So the transpose is kept out of the product, and reverse mode is spelt to have none either.
    """
    return _hidden(kernel.T) @ columns


_untransposed.defjvps(
    lambda tangent, _, kernel, columns: (columns.T @ tangent).T,
    lambda tangent, _, kernel, columns: jnp.tensordot(kernel, tangent, (0, 0)),
)


def stored(values: Array) -> Array:
    """`values`, which like their gradient are computed once and then read from memory.

    XLA repeats cheap arithmetic for each reader, so that a chain of it costs the square of its
    length, or more. It never repeats a division, and LLVM then drops this one.
    """
    return values / _hidden(jnp.ones((), values.dtype))


def _hidden(values: Array) -> Array:
    """`values`, kept from the simplifier of XLA's CPU compiler."""
    return jax.lax.platform_dependent(values, cpu=jax.lax.optimization_barrier, default=lambda v: v)
