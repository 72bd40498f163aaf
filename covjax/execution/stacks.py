"""Training one chunk: a variant at a time on a CPU core, or stacks of them under `vmap`."""

import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from covjax.errors import InputError
from covjax.execution.planning import STACK_COST, Chunk
from covjax.execution.runner import Arrays, Worker
from covjax.training import Fit, Recipe, State, Status, Variant, advance, finish, init
from covjax.training.network import PyTree, take

# A long fit goes this far at first, and then as far as fills the time between reports.
_FIRST_ROW_VISITS, _REPORT_SECONDS = 2**18, 0.5
# A stack is reviewed this often, and goes on with a quarter of its lanes if the others are done.
_REVIEWS, _SHRINK = 16, 4


class Shared(NamedTuple):
    """What all chunks of a recipe have in common."""

    recipe: Recipe
    inputs: PyTree
    targets: PyTree
    keep_params: bool


class _Engine(NamedTuple):
    init: Callable[..., State]
    advance: Callable[..., State]
    finish: Callable[..., Fit]
    whole: Callable[..., Fit]


def trimmed(fit: Fit, keep_params: bool) -> Fit:
    return fit if keep_params else fit.replace(params=None, collections=None)


def compile_chunk(worker: Worker, shared: Shared, chunk: Chunk) -> Arrays:
    if chunk.brief:  # beside longer fits, compiling hardly counts
        data = jax.device_put((shared.inputs, shared.targets), worker.device)
        whole = _engine(chunk.lanes > 1, shared.keep_params).whole
        worker.compile(whole, shared.recipe, chunk.stack(0, chunk.lanes), *data)
    return []


def train_chunk(worker: Worker, shared: Shared, chunk: Chunk) -> Arrays:
    """The leaves of the chunk's fits. A stack that exhausts the device's memory is halved."""
    data = jax.device_put((shared.inputs, shared.targets), worker.device)
    lanes, total = chunk.lanes, len(chunk.variants)
    parts: list[Arrays] = []
    done = 0
    while done < total:

        def report(fraction: float, done: int = done, lanes: int = lanes) -> None:
            worker.report(min((done + fraction * lanes) / total, 1))

        engine = _engine(lanes > 1, shared.keep_params)
        try:
            variants = chunk.stack(done, lanes)
            if chunk.brief:
                report(0)
                setup = (shared.recipe, variants, *data)
                fits = _compiled(worker, chunk, engine.whole, *setup)(*setup)
            else:
                setup = (shared.recipe, jax.device_put(variants, worker.device), *data)
                state = worker.call(engine.init, *setup)
                state = _proceed(worker, engine, state, setup, chunk, report)
                fits = worker.call(engine.finish, state, *setup)
            parts.append([*map(np.asarray, jax.tree.leaves(fits))])
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            if lanes == 1:
                raise InputError(
                    "one fit does not fit in the device's memory; use a smaller batch or network"
                ) from error
            lanes //= 2
            continue
        if lanes == 1:
            parts[-1] = [leaf[None] for leaf in parts[-1]]
        done += lanes
    return [np.concatenate(leaves)[:total] for leaves in zip(*parts, strict=True)]


def _proceed(
    worker: Worker,
    engine: _Engine,
    state: State,
    setup: tuple[Any, ...],
    chunk: Chunk,
    report: Callable[[float], None],
) -> State:
    """Train to the end, coming up for air to report progress and to drop finished variants.

    The clock decides when to report, but never when to drop: a stack's size affects rounding.
    """
    recipe, variants, *data = setup
    program = _compiled(worker, chunk, engine.advance, state, np.int32(0), *setup)
    lanes, epoch = state.status.size, int(np.max(np.asarray(state.epoch)))
    review = -(-recipe.epochs // _REVIEWS) if lanes >= 2 * _SHRINK else recipe.epochs
    stride = max(1, _FIRST_ROW_VISITS // variants.rows.numbers.size)
    while True:
        began, epochs = time.perf_counter(), min(stride, review - epoch % review)
        state, epoch = program(state, np.int32(epochs), *setup), epoch + epochs
        running, share = np.asarray(state.status) == Status.RUNNING, epoch / recipe.epochs
        report(np.where(running, share, 1).mean())
        if not running.any():
            return state
        stride = max(1, int(epochs * _REPORT_SECONDS / (time.perf_counter() - began)))
        worth_compiling = chunk.cost / len(chunk.variants) * lanes * (1 - share) > STACK_COST
        if epoch % review == 0 and running.sum() <= lanes // _SHRINK and worth_compiling:
            break
    kept = np.argsort(~running, kind="stable")[: lanes // _SHRINK].astype(np.int32)
    few, own = worker.call(take, (state, variants), kept)
    few = _proceed(
        worker, engine, few, (recipe, own, *data), chunk, lambda f: report(1 - (1 - f) / _SHRINK)
    )
    return worker.call(_put, state, kept, few)


def _compiled(
    worker: Worker, chunk: Chunk, function: Callable[..., Any], *arguments: Any
) -> Callable[..., Any]:
    program = worker.compile(function, *arguments)
    return program.alone if chunk.lengthy else program


def _put(state: State, lanes: jax.Array, few: State) -> State:
    return jax.tree.map(lambda leaf, new: leaf.at[lanes].set(new), state, few)


@functools.cache
def _engine(stacked: bool, keep_params: bool) -> _Engine:
    proceed = functools.partial(advance, stacked=stacked)

    def end(state: State, *setup: Any) -> Fit:
        return trimmed(finish(state, *setup), keep_params)

    def whole(recipe: Recipe, variant: Variant, inputs: PyTree, targets: PyTree) -> Fit:
        """`fit` with loops that end as soon as their work does."""
        setup = (recipe, variant, inputs, targets)
        return end(proceed(init(*setup), jnp.int32(recipe.epochs), *setup), *setup)

    if not stacked:
        return _Engine(init, proceed, end, whole)
    axes = (None, 0, None, None)
    return _Engine(
        jax.vmap(init, axes),
        jax.vmap(proceed, (0, None, *axes)),
        jax.vmap(end, (0, *axes)),
        jax.vmap(whole, axes),
    )
