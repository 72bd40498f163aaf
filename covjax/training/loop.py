"""The training loop: `init`, `advance` and `finish`, and `fit`, which composes them."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from covjax.errors import InputError
from covjax.training.epoch import Problem, train_epoch, validation_loss
from covjax.training.hyper import at_epoch, fields_for
from covjax.training.lbfgs import LBFGSState
from covjax.training.network import (
    Fit,
    Network,
    PyTree,
    Status,
    count_rows,
    in_mode,
    narrowed,
    take,
)
from covjax.training.recipe import Recipe, Variant
from covjax.training.rows import mix
from covjax.training.scaling import measure


class State(NamedTuple):
    """One fit between two epochs."""

    network: Network
    opt_state: PyTree
    epoch: Array
    status: Array
    best: Network | None
    """The network of the best epoch so far, kept only for early stopping."""
    loss: Array
    """The watched loss of `best`, or without early stopping that of the last epoch."""
    epochs_without_gain: Array
    training_loss: Array
    validation_loss: Array | None


def fit(recipe: Recipe, inputs: PyTree, targets: PyTree, key: Any, **variant: Any) -> Fit:
    """Train one network. Pure: it works under `jit`, `vmap` and, but for line searches, `grad`.

    `key` and the keywords are the fields of `Variant`.

    >>> import optax
    >>> from covjax import MLP, losses
    >>> x = jnp.linspace(-1, 1, 64)[:, None]
    >>> recipe = Recipe(MLP(hidden=()), losses.squared, optax.sgd(0.2), epochs=50)
    >>> line = fit(recipe, x, 2 * x[:, 0] + 1, key=0)
    >>> round(float(line.predict(jnp.array([[3.0]]))[0]), 2)
    7.0
    """
    setup = (recipe, Variant(key, **variant), inputs, targets)
    return finish(advance(init(*setup), recipe.epochs, *setup), *setup)


def init(recipe: Recipe, variant: Variant, inputs: PyTree, targets: PyTree) -> State:
    """Measure the scalers and draw the starting weights."""
    _, variant, inputs, targets, _ = _problem(recipe, variant, inputs, targets)
    hyper = at_epoch(variant.hyper, 0, recipe.epochs)
    recipe.check(hyper)
    columns = variant.columns
    if columns is not None and (columns.dtype != bool or columns.shape != inputs.shape[-1:]):
        raise InputError(f"columns must be a boolean mask of shape {inputs.shape[-1:]}")
    network = Network(
        recipe.module,
        hyper=fields_for(recipe.module, hyper),
        params=None,
        collections={},
        columns=columns,
        input_scaler=measure(inputs, variant.rows) if recipe.scale_inputs else None,
        target_scaler=measure(targets, variant.rows) if recipe.scale_targets else None,
    )
    module, mode = in_mode(recipe.module, network.hyper, training=True)
    example = network.prepare(take(inputs, variant.rows.numbers[:1]))
    try:
        collections = dict(module.init(jax.random.wrap_key_data(variant.key), example, **mode))
    except jax.errors.ConcretizationTypeError as error:
        if not network.hyper:
            raise
        raise InputError(
            f"the module branches on {' or '.join(network.hyper)}, which therefore cannot be "
            "traced. Set it in the module, with a recipe for each value"
        ) from error
    network = _started(network, collections.pop("params"), collections, variant.params)
    history = jnp.full(recipe.epochs, jnp.nan, float)
    return State(
        network,
        recipe.build_optimizer(hyper).init(network.params),
        epoch=jnp.int32(0),
        status=jnp.int32(Status.RUNNING),
        best=None if recipe.patience is None else network,
        loss=jnp.full((), jnp.inf, float),
        epochs_without_gain=jnp.int32(0),
        training_loss=history,
        validation_loss=None if variant.validation_rows is None else history,
    )


def _started(network: Network, drawn: PyTree, collections: PyTree, start: Any) -> Network:
    if not isinstance(start, Network):
        return network.replace(params=drawn if start is None else start, collections=collections)
    kept = "params", "collections", "input_scaler", "target_scaler"
    return network.replace(**{name: getattr(start, name) for name in kept})


def advance(
    state: State,
    epochs: int | Array,
    recipe: Recipe,
    variant: Variant,
    inputs: PyTree,
    targets: PyTree,
    *,
    stacked: bool = False,
) -> State:
    """Train for up to `epochs` more epochs. Advancing in parts equals advancing at once.

    A Python int makes a `scan`, which can be differentiated. An array makes a loop that serves
    any number of epochs with one compilation, and ends as soon as the fit does. Under `vmap`,
    `stacked` gives all epochs one number of steps, so a GPU need not ask after each what is next.
    """
    problem = _problem(recipe, variant, inputs, targets, stacked or isinstance(epochs, int))

    def one_epoch(state: State) -> State:
        return _epoch(problem, state)

    if isinstance(epochs, int):

        def unless_ended(_: Array, state: State) -> State:
            return jax.lax.cond(state.status == Status.RUNNING, one_epoch, lambda s: s, state)

        return jax.lax.fori_loop(0, epochs, unless_ended, state)
    end = state.epoch + epochs
    return jax.lax.while_loop(
        lambda state: (state.status == Status.RUNNING) & (state.epoch < end), one_epoch, state
    )


def finish(state: State, recipe: Recipe, variant: Variant, inputs: PyTree, targets: PyTree) -> Fit:
    """Restore the best weights and predict the test rows."""
    _, variant, inputs, _, _ = _problem(recipe, variant, inputs, targets)
    network = state.network if state.best is None else state.best
    predictions = None
    if (rows := variant.test_rows) is not None:
        predictions = jax.tree.map(
            lambda y: jnp.where(jnp.expand_dims(rows.real, range(1, y.ndim)), y, jnp.nan),
            network.predict(take(inputs, rows.numbers)),
        )
    return Fit(
        **{field.name: getattr(network, field.name) for field in dataclasses.fields(network)},
        status=state.status,
        epochs=state.epoch,
        loss=jnp.where(state.status == Status.DIVERGED, jnp.inf, state.loss),
        training_loss=state.training_loss,
        validation_loss=state.validation_loss,
        test_predictions=predictions,
    )


def _problem(
    recipe: Recipe, variant: Variant, inputs: PyTree, targets: PyTree, fixed_length: bool = False
) -> Problem:
    variant = variant.resolve(recipe, count_rows(inputs, targets))
    variant, inputs, targets = jax.tree.map(jnp.asarray, (variant, *narrowed((inputs, targets))))
    return Problem(recipe, variant, inputs, targets, fixed_length)


def _epoch(problem: Problem, state: State) -> State:
    recipe, variant, epoch = problem.recipe, problem.variant, state.epoch
    hyper = at_epoch(variant.hyper, epoch, recipe.epochs)
    network, opt_state, loss = train_epoch(
        problem,
        hyper,
        state.network.replace(hyper=fields_for(recipe.module, hyper)),
        state.opt_state,
        seed=mix(mix(mix(variant.key[0]) ^ variant.key[1]) + epoch.astype(jnp.uint32)),
        key=jax.random.fold_in(jax.random.wrap_key_data(variant.key), epoch),
    )
    state = state._replace(
        network=network,
        opt_state=opt_state,
        epoch=epoch + 1,
        training_loss=state.training_loss.at[epoch].set(loss),
    )
    healthy = jnp.isfinite(loss + sum(jnp.sum(p) for p in jax.tree.leaves(network.params)))
    if state.validation_loss is not None:
        # The last stage's loss throughout, or an annealed one could not be compared over epochs.
        loss = validation_loss(
            problem, at_epoch(variant.hyper, recipe.epochs, recipe.epochs), network
        )
        state = state._replace(validation_loss=state.validation_loss.at[epoch].set(loss))
    return _judge(recipe, state, loss, healthy & jnp.isfinite(loss))


def _judge(recipe: Recipe, state: State, loss: Array, healthy: Array) -> State:
    """Keep the best weights, and decide whether the fit goes on."""
    status = jnp.where(state.epoch >= recipe.epochs, Status.COMPLETED, Status.RUNNING)
    if isinstance(state.opt_state, LBFGSState):
        status = jnp.where(state.opt_state.finished, Status.STOPPED_EARLY, status)
    if recipe.patience is None:
        state = state._replace(loss=loss)
    else:
        better = healthy & (loss < state.loss)
        waited = jnp.where(loss < state.loss - recipe.min_gain, 0, state.epochs_without_gain + 1)
        status = jnp.where(waited >= recipe.patience, Status.STOPPED_EARLY, status)
        best, loss = jax.tree.map(
            lambda new, old: jnp.where(better, new, old),
            (state.network, loss),
            (state.best, state.loss),
        )
        state = state._replace(best=best, loss=loss, epochs_without_gain=waited)
    return state._replace(status=jnp.where(healthy, status, Status.DIVERGED).astype(jnp.int32))
