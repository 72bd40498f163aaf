"""A module with its weights and scalers, and the record of how it was trained."""

import dataclasses
import enum
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeAlias

import jax
import jax.numpy as jnp
import jaxtyping
import numpy as np
from flax.errors import ScopeParamShapeError
from jax import Array
from jaxtyping import ArrayLike, Float, Int, Shaped

from covjax.errors import InputError
from covjax.results import Result
from covjax.training.fingerprints import Compared
from covjax.training.hyper import Hyper
from covjax.training.modules import Applied, adapt
from covjax.training.scaling import scaled, unscaled

PyTree = Any
# Inputs or targets: an array, or a dict or tuple of arrays that have the same rows.
Data: TypeAlias = jaxtyping.PyTree[Shaped[ArrayLike, "rows ..."]]

# covjax's own modules predict a long table this many rows at a time. A judgement.
_PREDICTION_BLOCK = 2048


@jax.tree_util.register_pytree_with_keys_class
@dataclasses.dataclass(frozen=True)
class Network:
    """All that prediction needs. Several networks are one whose leaves have a leading axis.

    Attributes:
        module: the recipe's, with the settings that were not traced.
        hyper: the values of the module's traced fields.
        collections: the module's other variables, such as batch statistics.
        columns: the mask of columns in use for each array of the inputs, or None for all.
        input_scaler, target_scaler: a `Scaler` for each array that is standardised, or None.
    """

    module: Any
    hyper: Hyper
    params: PyTree
    collections: PyTree
    columns: PyTree
    input_scaler: PyTree
    target_scaler: PyTree

    def prepare(self, inputs: PyTree) -> PyTree:
        """Inputs as the module sees them."""
        inputs = scaled(self.input_scaler, inputs)
        if self.columns is None:
            return inputs
        return jax.tree.map(_masked, inputs, self.columns)

    def apply(self, inputs: PyTree, key: Array | None = None, bfloat16: bool = False) -> Applied:
        """Run the module on one batch: in training mode given a key, and else with a fixed one."""
        params, inputs, training = self.params, self.prepare(inputs), key is not None
        if bfloat16:
            params, inputs = _floats_as(jnp.bfloat16, (params, inputs))
        key = jax.random.wrap_key_data(jnp.zeros(2, np.uint32)) if key is None else key
        model = adapt(self.module)
        applied = model.apply(params, self.collections, inputs, self.hyper, key, training)
        if bfloat16:
            return applied._replace(outputs=_floats_as(jnp.float32, applied.outputs))
        return applied

    def predict(self, inputs: Data) -> PyTree:
        """One network's predictions for (rows, ...) of `inputs`, in the targets' units."""
        if self.params is None:
            raise InputError("this fit has no weights, since it was made with keep_params=False")
        return run_once(_predict, self, narrowed(inputs))

    def __getitem__(self, index: Any) -> Self:
        """Pick from several networks, by position, slice or mask."""
        return take(self, index)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, PyTree]], Compared]:
        """Every field is a branch of the pytree but the first, the module."""
        names = [field.name for field in dataclasses.fields(self)[1:]]
        branches = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in names]
        return branches, Compared(self.module)

    def tree_flatten(self) -> tuple[list[PyTree], Compared]:
        branches, module = self.tree_flatten_with_keys()
        return [branch for _, branch in branches], module

    @classmethod
    def tree_unflatten(cls, module: Compared, branches: Any) -> Self:
        return cls(module.value, *branches)


class Status(enum.IntEnum):
    """How a fit ended. It has `DIVERGED` if its loss or weights stopped being finite."""

    RUNNING = 0
    COMPLETED = 1
    STOPPED_EARLY = 2
    DIVERGED = 3


@jax.tree_util.register_pytree_with_keys_class
@dataclasses.dataclass(frozen=True, repr=False)
class Fit(Network, Result):
    """A trained network. With early stopping, its weights are those of the best epoch.

    Attributes:
        status: a `Status`.
        epochs: how many epochs ran.
        loss: the validation loss of these weights, or without validation rows their epoch's
            training loss. It is infinite for a diverged fit, which therefore never wins, and
            whose weights mean nothing.
        training_loss: the mean over each epoch's batches, penalty included; NaN after the end.
        validation_loss: the same after each epoch on the validation rows, without the penalty.
        test_predictions: predictions for the test rows. Among several fits, the shorter
            ones are padded with NaN.
    """

    reported_by = "reports.fits:report"

    status: Int[Array, "*variants"]
    epochs: Int[Array, "*variants"]
    loss: Float[Array, "*variants"]
    training_loss: Float[Array, "*variants epochs"]
    validation_loss: Float[Array, "*variants epochs"] | None
    test_predictions: PyTree

    def predict(self, inputs: Data) -> PyTree:
        """Predict in the targets' units, out of training mode and at full precision.

        Args:
            inputs: (rows, ...), laid out as in training and in the data's own units.

        Returns:
            An array of (rows, ...), or for several fits of (variants, rows, ...).
        """
        if jnp.ndim(self.status):
            return run_once(_predict_each, self, narrowed(inputs))
        return super().predict(inputs)

    def __len__(self) -> int:
        return len(self.status)

    def __bool__(self) -> bool:
        return True  # or else Python would ask a single fit for its length

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        if self._has_values():
            return Result.__repr__(self)
        fields = (f"{one.name}={getattr(self, one.name)!r}" for one in dataclasses.fields(self))
        return f"Fit({', '.join(fields)})"

    def _repr_html_(self) -> str | None:
        return Result._repr_html_(self) if self._has_values() else None

    def _has_values(self) -> bool:
        """False while JAX traces it, and for a tree that was mapped to shapes or gradients."""
        arrays = self.status, self.epochs, self.loss
        return (
            all(isinstance(one, np.ndarray | np.generic | Array) for one in arrays)
            and not any(isinstance(one, jax.core.Tracer) for one in arrays)
            and self.status.dtype.kind in "iu"
            and self.status.shape == self.epochs.shape == self.loss.shape
        )


# Statistics are computed from predictions, and a GPU would round the products to TF32.
@jax.default_matmul_precision("highest")
def _predict(network: Network, inputs: PyTree) -> PyTree:
    try:
        return unscaled(network.target_scaler, _outputs(network, inputs))
    except InputError:
        raise
    except (TypeError, ValueError, IndexError, ScopeParamShapeError) as error:
        raise InputError(
            f"the network cannot predict inputs of shape {jax.tree.map(jnp.shape, inputs)}. They "
            "need the axes that it was trained on, with the rows first: for row i alone, give "
            f"inputs[i : i + 1]. The module said: {error}"
        ) from error


def _outputs(network: Network, inputs: PyTree) -> PyTree:
    total = count_rows(inputs)
    if total <= _PREDICTION_BLOCK or not has_separate_rows(network.module):
        return network.apply(inputs).outputs
    count = -(-total // _PREDICTION_BLOCK)
    blocks = jnp.arange(count * _PREDICTION_BLOCK).reshape(count, -1) % total
    outputs = jax.lax.map(lambda rows: network.apply(take(inputs, rows)).outputs, blocks)
    return jax.tree.map(lambda y: y.reshape(-1, *y.shape[2:])[:total], outputs)


def has_separate_rows(module: Any) -> bool:
    """Whether no row can change another's prediction. That is known only of covjax's modules."""
    return type(module).__module__.startswith("covjax.")


def _predict_each(fits: Fit, inputs: PyTree) -> PyTree:
    return jax.lax.map(lambda one: one.predict(inputs), fits)


def _masked(values: Array, mask: Array) -> Array:
    return jnp.where(jnp.broadcast_to(mask, values.shape), values, jnp.zeros_like(values))


def run_once(function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """Call `function` as one compiled program, which is freed afterwards.

    Outside `jit`, JAX would compile each loop by itself and keep it for good.
    """
    return jax.jit(lambda *traced: function(*traced), inline=True)(*arguments)


def take(tree: PyTree, index: Any) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def shaped_like(tree: PyTree, leaves: Any) -> PyTree:
    return jax.tree.unflatten(jax.tree.structure(tree), leaves)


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
    if len(lengths) != 1:
        raise InputError(f"all arrays need the same number of rows, not {sorted(lengths)}")
    if 0 in lengths:
        raise InputError("the data have no rows")
    return lengths.pop()
