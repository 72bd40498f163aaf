"""One pass over a variant's rows, to train or to measure."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from covjax.errors import InputError
from covjax.training.batches import Batch, Batches
from covjax.training.hyper import Hyper
from covjax.training.lbfgs import find_state
from covjax.training.network import Network, PyTree
from covjax.training.objective import mean_loss, objective
from covjax.training.recipe import Recipe, Variant
from covjax.training.rows import mix

# Calls a function on a batch. It may change how the result is computed, but not the result.
Evaluate = Callable[[Callable[[Batch], PyTree], Batch], PyTree]

# `_off_zero` keeps a gradient at least this far from zero.
# That is far below Adam's epsilon, and yet its square times 1 - b2 is still a normal float32.
_LEAST_GRADIENT = 1e-16


class Training(NamedTuple):
    """What stays fixed while one resolved variant trains."""

    recipe: Recipe
    variant: Variant
    batches: Batches
    validation_batches: Batches | None
    evaluate: Evaluate


def train_epoch(
    training: Training, hyper: Hyper, network: Network, opt_state: PyTree, epoch: Array
) -> tuple[Network, PyTree, Array]:
    """Take a step on each batch. Gives the new network, optimiser state and mean loss."""
    recipe, variant, batches, _, evaluate = training
    optimizer = recipe.build_optimizer(hyper)
    on_trial = find_state(opt_state) is not None
    if on_trial and not batches.single:
        raise InputError("lbfgs needs all rows in one batch: set batch_size=None")
    # Optax's line searches end with the value and gradient at their last point. On a single batch
    # that is what the next step starts from.
    searches = bool(optax.tree.get_all_with_path(opt_state, "grad"))
    reuse = searches and batches.single and not network.collections

    def step(index: Array, batch: Batch, carry: PyTree) -> tuple[PyTree, Array]:
        network, opt_state = carry

        def value_of(params: PyTree, batch: Batch) -> tuple[Array, PyTree]:
            key = jax.random.wrap_key_data(variant.key)
            key = jax.random.fold_in(jax.random.fold_in(key, epoch), index)
            trial = network.replace(params=params)
            value, applied = objective(recipe, variant, hyper, trial, batch, key)
            return value, applied.collections

        def compute() -> PyTree:
            gradient = jax.value_and_grad(value_of, has_aux=True)
            return evaluate(lambda batch: gradient(network.params, batch), batch)

        if reuse:
            value, grad = (optax.tree.get(opt_state, name) for name in ("value", "grad"))
            known = (value.astype(float), network.collections), grad
            (value, collections), grad = jax.lax.cond(jnp.isfinite(value), lambda: known, compute)
        else:
            (value, collections), grad = compute()
        with jax.named_scope("optimizer"):  # for profilers, and for `benchmarks.h100`
            updates, opt_state = optimizer.update(
                jax.tree.map(_off_zero, grad),
                opt_state,
                network.params,
                value=value,
                grad=grad,
                value_fn=lambda params: value_of(params, batch)[0],
            )
            params = optax.apply_updates(network.params, updates)
        updated = network.replace(params=params, collections=collections), opt_state
        # In 64-bit mode the data would promote a layer's float32 state, which a loop forbids.
        return jax.tree.map(_keep_dtype, updated, carry), value

    seed = mix(mix(mix(variant.key[0]) ^ variant.key[1]) + epoch.astype(jnp.uint32))
    # A line search compares losses that differ by less than TF32 resolves.
    with _products(exact=recipe.precision == "float32" or on_trial or searches):
        (network, opt_state), loss = batches.average(
            step, (network, opt_state), None if reuse or on_trial else seed
        )
    return network, opt_state, loss


def validation_loss(training: Training, batches: Batches, hyper: Hyper, network: Network) -> Array:
    """The mean loss over `batches`, out of training mode and without penalties."""
    recipe, variant = training.recipe, training.variant

    def loss_of(batch: Batch) -> Array:
        outputs = network.apply(batch.inputs).outputs
        return mean_loss(recipe, variant, hyper, network, batch, outputs)

    # Fits are ranked and stopped by it, so it is as exact as their predictions.
    with _products(exact=True):
        return batches.average(lambda _, batch, __: (None, loss_of(batch)), None)[1]


def _products(exact: bool) -> AbstractContextManager:
    """A context in which matrix products have full precision, if `exact`.

    It must enclose the tracing of the gradient, so that it reaches the backward pass too.
    """
    return jax.default_matmul_precision("highest") if exact else nullcontext()


@jax.custom_jvp
def _off_zero(gradient: Array) -> Array:
    """The gradient, which is kept from zero while training itself is differentiated.

    A dead unit's gradient is zero, where the square root in Adam has an infinite slope.
    """
    return gradient


@_off_zero.defjvp
def _off_zero_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (gradient,), (tangent,) = primals, tangents
    nudge = jnp.where(abs(gradient) < _LEAST_GRADIENT, 2 * _LEAST_GRADIENT, 0)
    return gradient + nudge.astype(gradient.dtype), tangent


def _keep_dtype(new: Array, old: Array) -> Array:
    return new if jnp.result_type(new) == jnp.result_type(old) else new.astype(old.dtype)
