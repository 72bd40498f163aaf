"""Layers on (features, rows), XLA's faster layout on a CPU."""

from collections.abc import Iterable, Sequence
from numbers import Integral

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from covjax.errors import InputError

Widths = int | Sequence[int]

# Flax traces a layer's initialiser whenever it applies the layer. `jit` remembers the trace.
INITIALIZERS = {
    "glorot": jax.jit(nn.initializers.glorot_uniform(), static_argnums=1),
    "normal": jax.jit(nn.initializers.variance_scaling(1.0, "fan_in", "normal"), static_argnums=1),
}


def widths(layers: Widths) -> tuple[int, ...]:
    """Each layer's width, as a tuple, so that equal modules are equal. A number is one layer."""
    each = tuple(layers) if isinstance(layers, Iterable) else (layers,)
    if not all(isinstance(width, Integral) and width > 0 for width in each):
        raise InputError(f"layers need whole widths above 0, as in (32, 32), not {layers!r}")
    return tuple(map(int, each))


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
