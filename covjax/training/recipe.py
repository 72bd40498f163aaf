"""What to train: a recipe that all fits share, and a variant for what is each one's own."""

import dataclasses
import hashlib
import inspect
import json
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, get_args

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct

from covjax.errors import InputError
from covjax.training.hyper import Hyper, arguments_for, fields_for
from covjax.training.rows import Rows

Precision = Literal["default", "float32", "bfloat16"]


def static(default: Any = dataclasses.MISSING) -> Any:
    """A field that shapes the compiled program instead of being traced."""
    return struct.field(pytree_node=False, default=default)


class Recipe(struct.PyTreeNode):
    """How to train. It is a pytree whose only leaves are the hyper-parameters.

    Attributes:
        module: any Flax module of a batch of inputs. An argument or field named `train`,
            `training`, `deterministic` or `use_running_average` is set as the moment requires.
        loss: `loss(predictions, targets)`, best with a value per row; further axes are averaged.
        optimizer: an optax optimiser, or a function such as `optax.adam` that makes one from
            hyper-parameters.
        epochs: the most passes over the training rows.
        batch_size: rows per step, or None for all of them, as L-BFGS needs.
        hyper: numbers, arrays or `Stages`. Each goes to the arguments of `loss` and `optimizer`
            and the field of `module` that bear its name. "l2" adds l2/2 times the sum of the
            squared weights, biases aside, to the loss. A module whose weights are not simply its
            matrices gives that sum with a method `squared_weights(params)`.
        patience: stop after this many epochs without a gain of `min_gain`, and restore the best
            weights. It watches the validation loss, or without validation rows the training loss.
        scale_inputs: standardise the inputs by the training rows.
        scale_targets: the same for the targets; predictions come back in the targets' units.
        precision: of the module while it trains. "default" is the device's: float32, but with
            TF32 products on recent NVIDIA cards. "float32" rules those out. "bfloat16" runs the
            module in that type, and keeps weights, optimiser, loss and predictions in float32.
    """

    module: nn.Module = static()
    loss: Callable[..., Any] = static()
    optimizer: optax.GradientTransformation | Callable[..., Any] = static()
    epochs: int = static()
    batch_size: int | None = static(32)
    hyper: Hyper = struct.field(default_factory=dict)
    patience: int | None = static(None)
    min_gain: float = static(0.0)
    scale_inputs: bool = static(False)
    scale_targets: bool = static(False)
    precision: Precision = static("default")

    def build_optimizer(self, hyper: Hyper) -> optax.GradientTransformationExtraArgs:
        optimizer = self.optimizer
        if callable(optimizer):
            optimizer = optimizer(**arguments_for(optimizer, hyper))
        return optax.with_extra_args_support(optimizer)

    def check(self, hyper: Hyper) -> None:
        """Refuse settings that cannot work, and hyper-parameters that nothing would read."""
        for name in "epochs", "batch_size", "patience":
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{name} must be at least 1, not {value}")
        if self.precision not in (known := get_args(Precision)):
            raise InputError(f"precision is one of {', '.join(known)}, not {self.precision!r}")
        read = {"l2", *arguments_for(self.loss, hyper), *fields_for(self.module, hyper)}
        if callable(self.optimizer):
            read |= set(given := arguments_for(self.optimizer, hyper))
            try:
                inspect.signature(self.optimizer).bind(**given)
            except TypeError as error:
                raise InputError(f"the optimiser is {error}; give it in `hyper`") from None
        if unread := sorted(set(hyper) - read):
            raise InputError(
                f"nothing reads the hyper-parameter {unread[0]!r}: it must name an argument of the "
                "loss, a field of the module, or an argument of an optimiser that is passed as a "
                "function (optax.adam, not optax.adam(1e-3))"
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
        columns: a mask over the inputs' last axis. The module sees zeros in the other columns.
        weights: a weight for each row of the data.
        params: starting parameters; or an earlier fit, to go on with its scalers and batch
            statistics too.
    """

    key: Any
    hyper: Any = None
    rows: Any = None
    validation_rows: Any = None
    test_rows: Any = None
    columns: Any = None
    weights: Any = None
    params: Any = None

    def resolve(self, recipe: Recipe, total: int) -> "Variant":
        """The same variant as arrays only, with defaults filled in, for data of `total` rows."""
        hyper = {**recipe.hyper, **(self.hyper or {})}
        if functions := [name for name, value in hyper.items() if callable(value)]:
            raise InputError(
                f"the hyper-parameter {functions[0]!r} is a function; use Stages, or build the "
                "schedule into the optimiser"
            )
        if self.weights is not None and np.shape(self.weights) != (total,):
            raise InputError(f"weights need shape ({total},), not {np.shape(self.weights)}")
        validation, test = (
            None if rows is None else Rows.of(rows, total)
            for rows in (self.validation_rows, self.test_rows)
        )
        rows = _remaining([validation, test], total) if self.rows is None else self.rows
        return self._replace(
            key=key_data(self.key),
            hyper=hyper,
            rows=Rows.of(rows, total),
            validation_rows=validation,
            test_rows=test,
        )


def _remaining(taken: list[Rows | None], total: int) -> Any:
    numbers = [rows.numbers for rows in taken if rows is not None]
    xp = jnp if any(isinstance(part, jax.core.Tracer) for part in numbers) else np
    return ~xp.isin(np.arange(total), xp.concatenate([np.zeros(0, int), *numbers]))


def key_data(key: Any) -> Any:
    """The two 32-bit words of a JAX key, a seed or an identity."""
    if isinstance(key, int | np.integer):  # on the host, as there may be a million of them
        return np.array(divmod(int(key) % 2**64, 2**32), np.uint32)
    if isinstance(key, jax.Array | np.ndarray):
        if jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
            return jax.random.key_data(key)
        return key if key.ndim else jax.random.key_data(jax.random.key(key))
    text = json.dumps(key, sort_keys=True, default=lambda scalar: scalar.item())
    return np.frombuffer(hashlib.blake2b(text.encode(), digest_size=8).digest(), "<u4")
