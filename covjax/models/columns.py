"""Layers on (features, rows), XLA's faster layout on a CPU, spelt so that it finds fast kernels."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

INITIALIZERS = {
    "glorot": nn.initializers.glorot_uniform(),
    "normal": nn.initializers.variance_scaling(1.0, "fan_in", "normal"),
}
# The columns that the CPU's matrix kernel takes at once, with AVX-512.
_BLOCK = 64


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
    return _cpu_product(kernel, columns) if _on_cpu() else kernel.T @ columns


@jax.custom_jvp
def _cpu_product(kernel: Array, columns: Array) -> Array:
    """In JAX 0.10, the last for Python 3.11, the fastest kernel takes no transposed left operand.

    So the smaller operand is transposed beforehand, and reverse mode is spelt to need none.
    """
    apart = jax.lax.optimization_barrier
    if jax.__version_info__ >= (0, 11):
        return kernel.T @ columns
    if 4 * columns.shape[1] <= kernel.shape[1]:
        return apart(apart(columns.T) @ kernel).T
    return apart(kernel.T) @ columns


def _kernel_tangent(tangent: Array, _: Array, kernel: Array, columns: Array) -> Array:
    """A product's last, partial block of columns can take longer than a full one, so it is filled.

    The filling adds zeros here. Transposed, it is a concatenation, which is quicker than a pad.
    """
    width = kernel.shape[1]
    if not 0 < (filling := -width % _BLOCK) < _BLOCK // 4:
        return (columns.T @ tangent).T
    real, zeros = jnp.split((columns.T @ jnp.pad(tangent, ((0, 0), (0, filling)))).T, [width])
    return real + jnp.pad(zeros, ((0, width - filling), (0, 0)))


_cpu_product.defjvps(_kernel_tangent, lambda t, _, kernel, __: jnp.tensordot(kernel, t, (0, 0)))


def stored(values: Array) -> Array:
    """`values`, which like their gradient are computed once and then read from memory.

    On a CPU, XLA repeats cheap arithmetic for each reader, so that a chain of it costs the square
    of its length, or more. It never repeats a division, and LLVM then drops this one.
    """
    return (
        values / jax.lax.optimization_barrier(jnp.ones((), values.dtype)) if _on_cpu() else values
    )


def _on_cpu() -> bool:
    """Only speed depends on it. `lax.platform_dependent` would take time to trace both forms."""
    return jax.default_backend() == "cpu"
