"""What to train: a recipe that all fits share, and a variant for what is each one's own."""

import dataclasses
import hashlib
import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct

from covjax.errors import InputError
from covjax.training.hyper import Hyper, arguments_for
from covjax.training.modules import adapt, trainable
from covjax.training.network import Data, Network, count_rows, narrowed
from covjax.training.rows import Rows
from covjax.training.scaling import column_masks

Precision = Literal["default", "float32", "bfloat16"]


def static(default: Any = dataclasses.MISSING) -> Any:
    """A field that shapes the compiled program instead of being traced."""
    return struct.field(pytree_node=False, default=default)


class Recipe(struct.PyTreeNode):
    """How to train. It is a pytree whose only leaves are the hyper-parameters.

    Attributes:
        module: the model of a batch of inputs: a Linen module; a class or function that builds
            an NNX module from `nnx.Rngs`; or a pair of functions `init(key, inputs)` and
            `apply(params, inputs)`. An argument or field named `train`, `training`,
            `deterministic` or `use_running_average` is set as the moment requires.
        loss: `loss(predictions, targets)`, best with a value per row; further axes are averaged.
        optimizer: an optax optimiser, or a function such as `optax.adam` that makes one from
            hyper-parameters.
        epochs: the most passes over the training rows.
        batch_size: rows per step, or None for all of them, as L-BFGS needs.
        hyper: values by name. Each goes to the arguments of `loss`, `penalty` and `optimizer`
            and the field of `module` that bear its name, or else replaces that field of the
            recipe. Numbers, arrays and `Stages` are traced wherever they can be. "l2" adds l2/2
            times the sum of the squared weights, biases aside, to the loss. A module whose
            weights are not simply its matrices gives that sum by `squared_weights(params)`.
        patience: stop after this many epochs without a gain of `min_gain`, and restore the best
            weights. It watches the validation loss, or without validation rows the training loss.
        scale_inputs: standardise the inputs by the training rows. Of several arrays, True takes
            those with floating-point values; or choose, as in {"weather": True}.
        scale_targets: the same for the targets; predictions come back in the targets' units.
        precision: of the module while it trains. "default" is the device's: float32, but with
            TF32 products on recent NVIDIA cards. "float32" rules those out. "bfloat16" runs the
            module in that type, and keeps weights, optimiser, loss and predictions in float32.
            With a line search, "default" means "float32".
        penalty: `penalty(params)`, a number that is added to the mean training loss. It may also
            ask for `num_rows`, by which a log prior is divided, and for `sown`, the values that
            the module has sown on this batch.

    Example:
        >>> from covjax import MLP, losses
        >>> hyper = {"learning_rate": 1e-2, "l2": 1e-4}
        >>> recipe = Recipe(MLP((16, 16)), losses.huber, optax.adam, epochs=100, hyper=hyper)
        >>> recipe.replace(patience=10).patience
        10
    """

    module: Any = static()
    loss: Callable[..., Any] = static()
    optimizer: optax.GradientTransformation | Callable[..., Any] = static()
    epochs: int = static()
    batch_size: int | None = static(32)
    hyper: Hyper = struct.field(default_factory=dict)
    patience: int | None = static(None)
    min_gain: float = static(0.0)
    scale_inputs: Any = static(False)
    scale_targets: Any = static(False)
    precision: Precision = static("default")
    penalty: Callable[..., Any] | None = static(None)

    def build_optimizer(self, hyper: Hyper) -> optax.GradientTransformationExtraArgs:
        optimizer = self.optimizer
        if callable(optimizer):
            optimizer = optimizer(**arguments_for(optimizer, hyper))
        return optax.with_extra_args_support(optimizer)

    def reads(self, hyper: Hyper) -> set[str]:
        """The names in `hyper` that the module, loss, penalty or optimiser take."""
        functions = filter(callable, (self.loss, self.penalty, self.optimizer))
        named = {name for function in functions for name in arguments_for(function, hyper)}
        return named | set(adapt(self.module).reads(hyper)) | ({"l2"} & set(hyper))

    def check(self, hyper: Hyper) -> None:
        """Refuse settings that cannot work, and hyper-parameters that nothing would read."""
        for name in "epochs", "batch_size", "patience":
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{name} must be at least 1, not {value}")
        if self.precision not in (known := get_args(Precision)):
            raise InputError(f"precision is one of {', '.join(known)}, not {self.precision!r}")
        if callable(self.optimizer):
            try:
                inspect.signature(self.optimizer).bind(**arguments_for(self.optimizer, hyper))
            except TypeError as error:
                raise InputError(f"the optimiser is {error}; give it in `hyper`") from None
        if unread := sorted(set(hyper) - self.reads(hyper)):
            raise InputError(
                f"nothing reads the hyper-parameter {unread[0]!r}: it must name an argument of the "
                "loss or penalty, a field of the module or recipe, or an argument of an optimiser "
                "that is passed as a function (optax.adam, not optax.adam(1e-3))"
            )


class Variant(NamedTuple):
    """What is one fit's own. Rows are row numbers or boolean masks.

    Attributes:
        key: a JAX key, a seed, or an identity such as `("east", fold, seed)`. It decides the
            starting weights, the order of batches and dropout.
        hyper: hyper-parameters that add to the recipe's, or replace them.
        rows: the training rows; by default, every row that is not for validation or testing.
        validation_rows: rows whose loss is recorded after each epoch, for early stopping.
        test_rows: rows to predict at the end, into `Fit.test_predictions`.
        columns: (features,), a mask over the inputs' last axis. The module sees zeros in the other
            columns. For several arrays, masks laid out like the inputs.
        weights: (rows,), a weight of at least 0 for each row of the data. A row of weight 0 may
            have a missing (NaN) target. The module still sees its inputs.
        params: starting parameters; or an earlier fit, to go on with its scalers and batch
            statistics too.
        inputs, targets: the variant's own data, of any length, in place of the shared ones. Its
            rows and weights then refer to these.

    Example:
        Five folds of 100 rows, each with two seeds:

        >>> fold_of = np.arange(100) % 5
        >>> variants = [
        ...     Variant((fold, seed), test_rows=fold_of == fold)
        ...     for fold in range(5)
        ...     for seed in range(2)
        ... ]
        >>> variants[3].key
        (1, 1)
    """

    key: Any
    hyper: Any = None
    rows: Any = None
    validation_rows: Any = None
    test_rows: Any = None
    columns: Any = None
    weights: Any = None
    params: Any = None
    inputs: Data = None
    targets: Data = None

    def data(self, inputs: Any, targets: Any) -> tuple[Any, Any]:
        """The inputs and targets to train on, given those that all variants share."""
        inputs = inputs if self.inputs is None else self.inputs
        targets = targets if self.targets is None else self.targets
        if inputs is None:
            raise InputError("there are no inputs; give them to the call, or to every variant")
        return inputs, targets

    def resolve(self, recipe: Recipe, inputs: Any, targets: Any) -> "Variant":
        """The same variant as arrays only, with its data and with defaults filled in."""
        inputs, targets = self.data(inputs, targets)
        total = count_rows(inputs, targets)
        return Variant(
            key_data(self.key),
            {**recipe.hyper, **(self.hyper or {})},
            *row_sets(self.rows, self.validation_rows, self.test_rows, total),
            None if self.columns is None else column_masks(self.columns, inputs),
            None if self.weights is None else checked_weights(self.weights, total),
            starting_point(self.params),
            inputs,
            targets,
        )


def checked_weights(weights: Any, total: int) -> Any:
    """A variant's `weights` as an array, if they suit data of `total` rows."""
    is_traced = isinstance(weights, jax.core.Tracer)
    weights = weights if is_traced else narrowed(np.asarray(weights))
    if weights.shape != (total,):
        raise InputError(f"weights need shape ({total},), not {weights.shape}")
    if not is_traced and not 0 <= weights.min() <= weights.max() < np.inf:
        row = np.argmin((weights >= 0) & (weights < np.inf))
        raise InputError(f"weights must be finite and at least 0, but row {row} has {weights[row]}")
    return weights


def starting_point(params: Any) -> Any:
    """The arrays in a variant's `params` that a fit starts from."""
    if not isinstance(params, Network):
        return trainable(params)
    scalers = params.input_scaler, params.target_scaler
    return Network(None, {}, params.params, params.collections, None, *scalers)


def row_sets(rows: Any, validation: Any, test: Any, total: int) -> tuple[Any, Any, Any]:
    """Each as checked `Rows`. By default, training takes what the other two leave."""
    validation = None if validation is None else Rows.of(validation, total)
    test = None if test is None else Rows.of(test, total)
    if rows is None:
        rows = np.ones(total, bool)
        for taken in filter(None, (validation, test)):
            if isinstance(taken.numbers, jax.core.Tracer) or isinstance(rows, jax.core.Tracer):
                rows = jnp.asarray(rows).at[taken.numbers].set(False)
            else:
                rows[taken.numbers] = False
    return Rows.of(rows, total), validation, test


def key_data(key: Any) -> Any:
    """The two 32-bit words of a JAX key, a seed or an identity."""
    if isinstance(key, jax.Array | np.ndarray):
        if jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
            return jax.random.key_data(key)
        return key if key.ndim else jax.random.key_data(jax.random.key(key))
    return host_key_data([key])[0]


def host_key_data(keys: Sequence[Any]) -> np.ndarray:
    """`key_data` for each key, as (keys, 2). There may be a million seeds or identities."""

    def as_bytes(key: Any) -> bytes:
        if isinstance(key, (int, np.integer)):
            return (int(key) % 2**64).to_bytes(8)
        if isinstance(key, (jax.Array, np.ndarray)):
            return np.asarray(key_data(key), ">u4").tobytes()
        digest = hashlib.blake2b(_identity_text(key).encode(), digest_size=8).digest()
        return digest[3::-1] + digest[:3:-1]  # its two words are little-endian

    return np.frombuffer(b"".join(map(as_bytes, keys)), ">u4").reshape(len(keys), 2).astype("u4")


_identity_text = json.JSONEncoder(sort_keys=True, default=lambda scalar: scalar.item()).encode
