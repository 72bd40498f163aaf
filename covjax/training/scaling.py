"""Scaling and masking the arrays of a pytree, by a variant's own rows and columns."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covjax.errors import InputError
from covjax.scaling import Scaler
from covjax.training.rows import Rows

PyTree = Any


def scalers(data: PyTree, rows: Rows, wanted: Any) -> PyTree:
    """A `Scaler` or None for each array in `data`, given a recipe's `scale_inputs` or the like."""
    if not isinstance(wanted, Mapping | tuple | list):
        if not wanted:
            return None
        if isinstance(data, Array):
            return measure(data, rows)
        # Among several arrays, whole numbers and booleans are codes or masks.
        wanted = jax.tree.map(lambda values: jnp.issubdtype(values.dtype, jnp.floating), data)
    wanted = _for_each_array(wanted, data, "scale_inputs or scale_targets")
    return jax.tree.map(lambda values, flag: measure(values, rows) if flag else None, data, wanted)


def scaled(scalers: PyTree, data: PyTree) -> PyTree:
    return jax.tree.map(lambda s, x: s.apply(x) if s else x, scalers, data, is_leaf=_is_scaler)


def unscaled(scalers: PyTree, data: PyTree) -> PyTree:
    return jax.tree.map(lambda s, x: s.undo(x) if s else x, scalers, data, is_leaf=_is_scaler)


def _is_scaler(node: Any) -> bool:
    return node is None or isinstance(node, Scaler)


def column_masks(columns: Any, inputs: PyTree) -> PyTree:
    """A checked mask for each array in `inputs`. None stands for all columns."""

    def checked(values: Any, mask: Any) -> Any:
        shape = np.shape(values)[1:][-1:]
        if mask is None:
            return np.ones(shape, bool)
        mask = mask if isinstance(mask, Array) else np.asarray(mask)
        if mask.dtype != bool or mask.shape != shape:
            raise InputError(f"columns must be a boolean mask of shape {shape}")
        return mask

    tables = sum(np.ndim(values) > 1 for values in jax.tree.leaves(inputs))
    if columns is None or (hasattr(columns, "shape") and tables == 1):
        columns = jax.tree.map(lambda x: columns if np.ndim(x) > 1 else None, inputs)
    return jax.tree.map(checked, inputs, _for_each_array(columns, inputs, "columns"))


def _for_each_array(choices: Any, data: PyTree, name: str) -> PyTree:
    """`choices` in the structure of `data`. A dict may leave names out."""
    if isinstance(choices, Mapping) and isinstance(data, Mapping):
        choices = {**jax.tree.map(lambda _: None, data), **choices}
    structure: Any = jax.tree.structure(data)
    try:
        structure.flatten_up_to(choices)
    except ValueError:
        raise InputError(f"{name} must be laid out like the data: {structure}") from None
    return choices


def measure(values: Array, rows: Rows) -> Scaler:
    """`Scaler.of` for traced values, over all axes but the last. Missing ones are left out."""
    chosen = values[rows.numbers].astype(jnp.result_type(values, float))
    axes = tuple(range(max(chosen.ndim - 1, 1)))
    real = jnp.expand_dims(rows.real, range(1, chosen.ndim)) & jnp.isfinite(chosen)
    # Measuring from one of the values makes a constant column's variance exactly zero.
    origin = jnp.min(chosen, axes, where=real, initial=jnp.inf)
    offsets = jnp.where(real, chosen - jnp.broadcast_to(origin, chosen.shape), 0)
    variance = jnp.var(offsets, axes, where=real)
    scale = jnp.sqrt(jnp.where(variance > 0, variance, 1))
    return Scaler(origin + jnp.mean(offsets, axes, where=real), scale)
