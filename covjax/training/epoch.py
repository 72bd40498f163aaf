"""One pass over a variant's rows, to train or to measure."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from covjax.errors import InputError
from covjax.losses import residuals
from covjax.training.hyper import Hyper, arguments_for
from covjax.training.lbfgs import LBFGSState
from covjax.training.network import Network, PyTree, take
from covjax.training.recipe import Recipe, Variant
from covjax.training.rows import Rows


class Problem(NamedTuple):
    """What stays fixed while one resolved variant trains."""

    recipe: Recipe
    variant: Variant
    inputs: PyTree
    targets: PyTree
    fixed_length: bool
    """The loop over batches runs through the padding too, as reverse mode needs."""


class Batch(NamedTuple):
    inputs: PyTree
    targets: PyTree
    weights: Array
    """Zero for filler rows, and such that a weighted sum estimates the mean over all rows."""


def train_epoch(
    problem: Problem, hyper: Hyper, network: Network, opt_state: PyTree, seed: Array, key: Array
) -> tuple[Network, PyTree, Array]:
    """Take a step on each batch. Gives the new network, optimiser state and mean loss."""
    recipe, rows = problem.recipe, problem.variant.rows
    optimizer = recipe.build_optimizer(hyper)
    # A line search ends with the value and gradient at its last point. On a single batch that
    # is what the next step starts from.
    single = recipe.batch_size is None or recipe.batch_size >= len(rows.numbers)
    reuse = single and _keeps_gradient(opt_state)
    on_trial = isinstance(opt_state, LBFGSState)
    if on_trial and not single:
        raise InputError("lbfgs needs all rows in one batch: set batch_size=None")

    def step(index: Array, batch: Batch, carry: PyTree) -> tuple[PyTree, Array]:
        network, opt_state = carry

        def objective(params: PyTree) -> tuple[Array, PyTree]:
            trial = network.replace(params=params)
            loss, collections = _loss(problem, hyper, trial, batch, jax.random.fold_in(key, index))
            return loss + _penalty(trial, hyper), collections

        def value_fn(params: PyTree) -> Array:
            return objective(params)[0]

        if reuse and not network.collections:
            value, grad = optax.value_and_grad_from_state(value_fn)(network.params, state=opt_state)
            collections = network.collections
        else:
            (value, collections), grad = jax.value_and_grad(objective, has_aux=True)(network.params)
        updates, opt_state = optimizer.update(
            grad, opt_state, network.params, value=value, grad=grad, value_fn=value_fn
        )
        params = optax.apply_updates(network.params, updates)
        updated = network.replace(params=params, collections=collections), opt_state
        # In 64-bit mode the data would promote a layer's float32 state, which a loop forbids.
        return jax.tree.map(_keep_dtype, updated, carry), value

    shuffle = None if reuse or on_trial or recipe.batch_size is None else seed
    (network, opt_state), loss = _over_batches(problem, rows, shuffle, step, (network, opt_state))
    return network, opt_state, opt_state.accepted.loss if on_trial else loss


def validation_loss(problem: Problem, hyper: Hyper, network: Network) -> Array:
    def step(_: Array, batch: Batch, carry: None) -> tuple[None, Array]:
        return carry, _loss(problem, hyper, network, batch)[0]

    return _over_batches(problem, problem.variant.validation_rows, None, step, None)[1]


def _over_batches(
    problem: Problem,
    rows: Rows,
    seed: Array | None,
    step: Callable[[Array, Batch, PyTree], tuple[PyTree, Array]],
    carry: PyTree,
) -> tuple[PyTree, Array]:
    """Thread `carry` through `step` on each batch, and average the losses over the rows."""
    size = problem.recipe.batch_size or len(rows.numbers)
    batches = rows.batches(size, seed)
    weights = problem.variant.weights
    if weights is not None:
        mean_weight = jnp.mean(weights[rows.numbers], where=rows.real)

    def visit(index: Array, state: PyTree) -> PyTree:
        carry, mean = state
        numbers = batches[index]
        count = jnp.minimum(rows.size - index * size, size)
        shares = jnp.where(jnp.arange(size) < count, 1 / count, 0)
        if weights is not None:
            shares *= weights[numbers] / mean_weight
        batch = Batch(take(problem.inputs, numbers), take(problem.targets, numbers), shares)
        carry, loss = step(index, batch, carry)
        return carry, mean + loss * (count / rows.size)

    start, needed = (carry, jnp.zeros(())), -(-rows.size // size)
    if len(batches) == 1:
        return visit(jnp.int32(0), start)
    if problem.fixed_length and rows.used is not None:
        return jax.lax.fori_loop(
            0,
            len(batches),
            lambda i, s: jax.lax.cond(i < needed, visit, lambda _, s: s, i, s),
            start,
        )
    return jax.lax.fori_loop(0, needed, visit, start)


def _loss(
    problem: Problem, hyper: Hyper, network: Network, batch: Batch, key: Array | None = None
) -> tuple[Array, PyTree]:
    precision = problem.recipe.precision
    halved = precision == "bfloat16" and key is not None
    with jax.default_matmul_precision("highest") if precision == "float32" else nullcontext():
        predictions, collections = network.apply(batch.inputs, key, bfloat16=halved)
    scaler, loss = network.target_scaler, problem.recipe.loss
    targets = batch.targets if scaler is None else scaler.apply(batch.targets)
    if _differ_by_a_unit_axis(predictions, targets):
        residuals(predictions, targets)  # refuses them, which a user's own loss may not do
    losses = loss(predictions, targets, **arguments_for(loss, hyper))
    if jnp.ndim(losses) == 0 and problem.variant.weights is None:
        return losses, collections
    if jnp.shape(losses)[:1] != batch.weights.shape:
        raise InputError(f"the loss must give a value for each row, not shape {jnp.shape(losses)}")
    return jnp.sum(losses.reshape(len(losses), -1).mean(1) * batch.weights), collections


def _differ_by_a_unit_axis(a: Any, b: Any) -> bool:
    if not (isinstance(a, jax.Array) and isinstance(b, jax.Array)):
        return False
    return a.shape == (*b.shape, 1) or b.shape == (*a.shape, 1)


def _penalty(network: Network, hyper: Hyper) -> Array | float:
    if "l2" not in hyper:
        return 0.0
    params = network.params
    if hasattr(network.module, "squared_weights"):
        return hyper["l2"] / 2 * network.module.squared_weights(params)
    squares = (jnp.vdot(leaf, leaf) for leaf in jax.tree.leaves(params) if leaf.ndim > 1)
    return hyper["l2"] / 2 * sum(squares)


def _keep_dtype(new: Array, old: Array) -> Array:
    return new if jnp.result_type(new) == jnp.result_type(old) else new.astype(old.dtype)


def _keeps_gradient(opt_state: PyTree) -> bool:
    return optax.tree.get(opt_state, "grad") is not None
