"""The training loop: `init`, `advance` and `finish`."""

import dataclasses
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from covjax.errors import InputError
from covjax.training.batches import Batches
from covjax.training.epoch import Evaluate, Training, train_epoch, validation_loss
from covjax.training.hyper import Hyper, as_arrays, at_epoch
from covjax.training.lanes import greatest
from covjax.training.lbfgs import find_state
from covjax.training.modules import adapt
from covjax.training.network import Fit, Network, PyTree, Status, narrowed, take
from covjax.training.recipe import Recipe, Variant
from covjax.training.scaling import scalers


class State(NamedTuple):
    """One fit between two epochs."""

    network: Network
    opt_state: PyTree
    epoch: Array
    status: Array
    best: Network | None
    """The network to give back, if the fit can stop early and this may not be the latest one."""
    loss: Array
    """The watched loss of `best`, or else that of the last epoch."""
    epochs_without_gain: Array
    training_loss: Array
    validation_loss: Array | None


def init(recipe: Recipe, variant: Variant, inputs: PyTree, targets: PyTree) -> State:
    """The state before the first epoch, with scalers measured and starting weights drawn."""
    variant = _resolved(recipe, variant, inputs, targets)
    hyper = at_epoch(variant.hyper, 0, recipe.epochs)
    recipe.check(hyper)
    network = _first_network(recipe, variant, hyper)
    opt_state = recipe.build_optimizer(hyper).init(network.params)
    can_stop = recipe.patience is not None or find_state(opt_state) is not None
    history = jnp.full(recipe.epochs, jnp.nan, float)
    return State(
        network,
        opt_state,
        epoch=jnp.int32(0),
        status=jnp.int32(Status.RUNNING),
        best=network if can_stop else None,
        loss=jnp.full((), jnp.inf, float),
        epochs_without_gain=jnp.int32(0),
        training_loss=history,
        validation_loss=None if variant.validation_rows is None else history,
    )


def _first_network(recipe: Recipe, variant: Variant, hyper: Hyper) -> Network:
    model, start = adapt(recipe.module), variant.params
    own = {"module": recipe.module, "hyper": model.reads(hyper), "columns": variant.columns}
    if isinstance(start, Network):
        return _in_default_floats(start.replace(**own))
    network = Network(
        params=None,
        collections={},
        input_scaler=scalers(variant.inputs, variant.rows, recipe.scale_inputs),
        target_scaler=scalers(variant.targets, variant.rows, recipe.scale_targets),
        **own,
    )
    example = network.prepare(take(variant.inputs, variant.rows.numbers[:1]))
    try:
        drawn, state = model.init(jax.random.wrap_key_data(variant.key), example, network.hyper)
    except jax.errors.ConcretizationTypeError as error:
        if not network.hyper:
            raise
        raise InputError(
            f"the module branches on {' or '.join(network.hyper)}, which must then be a plain "
            "value, not a traced one or Stages"
        ) from error
    params = drawn if start is None else start
    if not jax.tree.leaves(params):
        raise InputError("the module has no floating-point parameters to train")
    return _in_default_floats(network.replace(params=params, collections=state))


def _in_default_floats(network: Network) -> Network:
    """Flax's layers draw float32 even in 64-bit mode. A loop also needs types that are not weak."""

    def convert(leaf: Any) -> Array:
        dtype = jnp.result_type(leaf)
        return jnp.asarray(leaf, jnp.result_type(float) if dtype == jnp.float32 else dtype)

    params, collections = jax.tree.map(convert, (network.params, network.collections))
    return network.replace(params=params, collections=collections)


def advance(
    state: State,
    epochs: int | Array,
    recipe: Recipe,
    variant: Variant,
    inputs: PyTree,
    targets: PyTree,
    *,
    stacked: bool = False,
    evaluate: Evaluate = operator.call,
) -> State:
    """Train for up to `epochs` more epochs. Advancing in parts equals advancing at once.

    A Python int makes a `scan`, which can be differentiated. An array makes a loop that serves
    any number of epochs with one compilation, and ends as soon as the fit does. Under `vmap`,
    `stacked` promises that all running fits are at the same epoch, which is much faster.
    `evaluate` is given each batch with the function that gives its gradient.
    """
    variant, fixed_length = _resolved(recipe, variant, inputs, targets), isinstance(epochs, int)
    batches, validation = (
        rows and Batches(variant, rows, recipe.batch_size, fixed_length)
        for rows in (variant.rows, variant.validation_rows)
    )
    training = Training(recipe, variant, batches, validation, evaluate)
    if fixed_length:

        def unless_ended(_: Array, state: State) -> State:
            running = state.status == Status.RUNNING
            return jax.lax.cond(running, lambda s: _epoch(training, s, s.epoch), lambda s: s, state)

        return jax.lax.fori_loop(0, epochs, unless_ended, state)

    of_all = greatest if stacked else jnp.asarray
    first = of_all(state.epoch)

    def goes_on(carry: tuple[Array, State]) -> Array:
        epoch, state = carry
        return of_all(state.status == Status.RUNNING) & (epoch - first < epochs)

    def one_epoch(carry: tuple[Array, State]) -> tuple[Array, State]:
        epoch, state = carry
        return epoch + 1, _epoch(training, state, epoch)

    return jax.lax.while_loop(goes_on, one_epoch, (first, state))[1]


def finish(state: State, recipe: Recipe, variant: Variant, inputs: PyTree, targets: PyTree) -> Fit:
    """The `Fit` that a state has come to: its best weights, and their test predictions."""
    variant = _resolved(recipe, variant, inputs, targets)
    network = state.network if state.best is None else state.best
    predictions = None
    if (rows := variant.test_rows) is not None:
        predictions = jax.tree.map(
            lambda y: jnp.where(jnp.expand_dims(rows.real, range(1, y.ndim)), y, jnp.nan),
            network.predict(take(variant.inputs, rows.numbers)),
        )
    # The very last step may have overflowed, which no loss has shown yet.
    overflowed = ~jnp.isfinite(ravel_pytree(network.params)[0]).all()
    status = jnp.where(overflowed, np.int32(Status.DIVERGED), state.status)
    return Fit(
        **{field.name: getattr(network, field.name) for field in dataclasses.fields(network)},
        status=status,
        epochs=state.epoch,
        loss=jnp.where(status == Status.DIVERGED, jnp.inf, state.loss),
        training_loss=state.training_loss,
        validation_loss=state.validation_loss,
        test_predictions=predictions,
    )


def _resolved(recipe: Recipe, variant: Variant, inputs: PyTree, targets: PyTree) -> Variant:
    variant = variant.resolve(recipe, inputs, targets)
    return jax.tree.map(jnp.asarray, narrowed(variant._replace(hyper=as_arrays(variant.hyper))))


def _epoch(training: Training, state: State, epoch: Array) -> State:
    recipe, variant = training.recipe, training.variant
    hyper = at_epoch(variant.hyper, epoch, recipe.epochs)
    network = state.network.replace(hyper=adapt(recipe.module).reads(hyper))
    network, opt_state, loss = train_epoch(training, hyper, network, state.opt_state, epoch)
    state = state._replace(network=network, opt_state=opt_state)
    if search := find_state(opt_state):  # its parameters are only the next point to try
        network = network.replace(params=search.accepted_params(network.params))
        loss = search.accepted.loss

    def recorded(history: Array, loss: Array) -> Array:
        entry = jnp.where(state.status == Status.RUNNING, loss, jnp.nan).astype(history.dtype)
        return jax.lax.dynamic_update_index_in_dim(
            history, entry, epoch, 0, allow_negative_indices=False
        )

    state = state._replace(training_loss=recorded(state.training_loss, loss))
    healthy = jnp.isfinite(loss)
    if training.validation_batches is not None and state.validation_loss is not None:
        # The last stage's loss throughout, or an annealed one could not be compared over epochs.
        last_stage = at_epoch(variant.hyper, recipe.epochs, recipe.epochs)
        loss = validation_loss(training, training.validation_batches, last_stage, network)
        state = state._replace(validation_loss=recorded(state.validation_loss, loss))
        healthy &= jnp.isfinite(loss)
    return _judge(recipe, state, network, loss.astype(state.loss.dtype), healthy)


def _judge(recipe: Recipe, state: State, network: Network, loss: Array, healthy: Array) -> State:
    """Keep the best network, and decide whether the fit goes on.

    In a stack, a fit that has ended still takes steps beside the others, but none of them counts.
    """
    running = state.status == Status.RUNNING
    epoch, better = state.epoch + running, running & healthy
    status = jnp.where(epoch >= recipe.epochs, Status.COMPLETED, Status.RUNNING)
    if search := find_state(state.opt_state):
        status = jnp.where(search.finished, Status.STOPPED_EARLY, status)
    if recipe.patience is not None:
        waited = jnp.where(loss < state.loss - recipe.min_gain, 0, state.epochs_without_gain + 1)
        status = jnp.where(waited >= recipe.patience, Status.STOPPED_EARLY, status)
        state = state._replace(epochs_without_gain=waited)
        better &= loss < state.loss
    status = jnp.where(healthy, status, Status.DIVERGED).astype(jnp.int32)
    return state._replace(
        epoch=epoch,
        status=jnp.where(running, status, state.status),
        best=None if state.best is None else optax.tree.where(better, network, state.best),
        loss=jnp.where(better, loss, state.loss),
    )
