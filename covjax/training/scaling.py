"""Measuring a variant's own rows inside its compiled program."""

import jax.numpy as jnp
from jax import Array

from covjax.errors import InputError
from covjax.scaling import Scaler
from covjax.training.rows import Rows


def measure(values: Array, rows: Rows) -> Scaler:
    """`Scaler.of` for traced values, on `rows` alone and over all axes but the last."""
    if not isinstance(values, Array):
        raise InputError("only a single array can be standardised; scale the parts yourself")
    chosen = values[rows.numbers].astype(jnp.result_type(values, float))
    axes = tuple(range(max(chosen.ndim - 1, 1)))
    real = jnp.expand_dims(rows.real, range(1, chosen.ndim))
    # Measuring from one of the values makes a constant column's variance exactly zero.
    origin = chosen[(0,) * len(axes)]
    offsets = chosen - jnp.broadcast_to(origin, chosen.shape)
    variance = jnp.var(offsets, axes, where=real)
    scale = jnp.sqrt(jnp.where(variance > 0, variance, 1))
    return Scaler(origin + jnp.mean(offsets, axes, where=real), scale)
