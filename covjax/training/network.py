"""A module with its weights and scalers, and the record of how it was trained."""

import enum
from collections.abc import Iterator
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from covjax.errors import InputError
from covjax.scaling import Scaler
from covjax.training.hyper import Hyper, arguments_for, fields_for

PyTree = Any

_PREDICTION_BLOCK = 2048


def in_mode(module: nn.Module, hyper: Hyper, training: bool) -> tuple[nn.Module, dict[str, Any]]:
    """The module with its fields set, and the arguments that put it in or out of training."""
    mode = dict.fromkeys(["train", "training", "is_training"], training)
    mode |= dict.fromkeys(["deterministic", "use_running_average"], not training)
    arguments = arguments_for(module.__call__, mode)
    fields = {name: flag for name, flag in mode.items() if name not in arguments}
    return module.clone(**fields_for(module, {**hyper, **fields})), arguments


class Network(struct.PyTreeNode):
    """All that prediction needs. Several networks are one whose leaves have a leading axis.

    Attributes:
        hyper: the values of the module's traced fields.
        collections: Flax's other variables, such as batch statistics.
        columns: the mask of input columns in use, if there is one.
    """

    module: nn.Module = struct.field(pytree_node=False)
    hyper: Hyper
    params: PyTree
    collections: PyTree
    columns: Array | None
    input_scaler: Scaler | None
    target_scaler: Scaler | None

    def prepare(self, inputs: PyTree) -> PyTree:
        """Inputs as the module sees them."""
        if self.input_scaler is not None:
            inputs = self.input_scaler.apply(inputs)
        if self.columns is not None:
            inputs = jnp.where(jnp.broadcast_to(self.columns, inputs.shape), inputs, 0)
        return inputs

    def apply(
        self, inputs: PyTree, key: Array | None = None, bfloat16: bool = False
    ) -> tuple[PyTree, PyTree]:
        """The module's outputs and collections for one batch; in training mode given a key."""
        module, mode = in_mode(self.module, self.hyper, training=key is not None)
        params, inputs = self.params, self.prepare(inputs)
        if bfloat16:
            params, inputs = _floats_as(jnp.bfloat16, (params, inputs))
        outputs, collections = module.apply(
            {"params": params, **self.collections},
            inputs,
            rngs=None if key is None else {"params": key, "dropout": key},
            mutable=[] if key is None else list(self.collections),
            **mode,
        )
        return _floats_as(jnp.float32, outputs) if bfloat16 else outputs, collections

    # Statistics are computed from predictions, and a GPU would round the products to TF32.
    @jax.default_matmul_precision("highest")
    def predict(self, inputs: PyTree) -> PyTree:
        """One network's predictions in the targets' units, made a block of rows at a time."""
        if self.params is None:
            raise InputError("this fit has no weights, since it was made with keep_params=False")
        inputs = jax.tree.map(jnp.asarray, narrowed(inputs))
        total = count_rows(inputs)
        size = min(total, _PREDICTION_BLOCK)
        blocks = jnp.arange(-(-total // size) * size).reshape(-1, size) % total
        outputs = jax.lax.map(lambda rows: self.apply(take(inputs, rows))[0], blocks)
        outputs = jax.tree.map(lambda y: y.reshape(-1, *y.shape[2:])[:total], outputs)
        return outputs if self.target_scaler is None else self.target_scaler.undo(outputs)

    def __getitem__(self, index: Any) -> Self:
        """Pick from several networks, by position, slice or mask."""
        return take(self, index)


class Status(enum.IntEnum):
    RUNNING = 0
    COMPLETED = 1
    STOPPED_EARLY = 2
    DIVERGED = 3


class Fit(Network):
    """A trained network. With early stopping, its weights are those of the best epoch.

    Attributes:
        status: a `Status`.
        epochs: how many epochs ran.
        loss: the validation loss of these weights, or without validation rows their epoch's
            training loss. It is infinite for a diverged fit, which therefore never wins.
        training_loss: the mean over each epoch's batches, penalty included; NaN after the end.
        validation_loss: the same after each epoch on the validation rows, without the penalty.
        test_predictions: predictions for the test rows. Among several fits, the shorter
            ones are padded with NaN.
    """

    status: Array
    epochs: Array
    loss: Array
    training_loss: Array
    validation_loss: Array | None
    test_predictions: PyTree

    def predict(self, inputs: PyTree) -> PyTree:
        """Predictions as (rows, ...), or for several fits as (variants, rows, ...)."""
        if jnp.ndim(self.status):
            return jax.lax.map(lambda one: one.predict(inputs), self)
        return super().predict(inputs)

    def __len__(self) -> int:
        return len(self.status)

    def __bool__(self) -> bool:
        return True  # or else Python would ask a single fit for its length

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))


def take(tree: PyTree, index: Any) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def _floats_as(dtype: Any, tree: PyTree) -> PyTree:
    return jax.tree.map(
        lambda x: x.astype(dtype) if jnp.isdtype(x.dtype, "real floating") else x, tree
    )


def narrowed(tree: PyTree) -> PyTree:
    """Host arrays in the types that JAX computes in. Integers too large for those become floats."""

    def narrow(leaf: Any) -> Any:
        if isinstance(leaf, Array):
            return leaf
        array = np.asarray(leaf)
        if array.dtype.kind not in "biufc":
            raise InputError(f"expected numbers, not values of type {array.dtype}")
        result = array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
        if array.dtype.kind in "iu" and not np.array_equal(result, array):
            return array.astype(jax.dtypes.canonicalize_dtype(float))
        return result

    return jax.tree.map(narrow, tree)


def count_rows(*trees: PyTree) -> int:
    """The length that all arrays in `trees` must share."""
    leaves = jax.tree.leaves(trees)
    if not all(getattr(leaf, "ndim", 0) for leaf in leaves):
        raise InputError("inputs and targets must be arrays with a row axis, not lists of numbers")
    lengths = {len(leaf) for leaf in leaves}
    if len(lengths) != 1 or 0 in lengths:
        raise InputError(f"the arrays need one number of rows, above 0, not {sorted(lengths)}")
    return lengths.pop()
