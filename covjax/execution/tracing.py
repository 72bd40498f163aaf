"""Tracing the engine once for a recipe, to plan with and to make stacks of any size from."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from covjax.execution.costs import StepCost
from covjax.execution.devices import TracingSettings
from covjax.execution.readings import Readings
from covjax.execution.recent import Recent
from covjax.training import Fit, Recipe, State, Variant, advance, finish, init
from covjax.training.batches import Batch
from covjax.training.fingerprints import fingerprint
from covjax.training.lanes import greatest
from covjax.training.network import shaped_like, take
from covjax.xla.layout import rows_last
from covjax.xla.stacking import with_stacked_products
from covjax.xla.target import is_for_cpu, tracing_for

Leaves = list[Any]


class Blueprint(NamedTuple):
    """What an engine is made from, beside the shapes of a variant.

    Attributes:
        lengths: in rising order. A full batch is cut to the first that holds its stack's rows.
        readings: a digest of the variables that the recipe's code reads, which may change.
    """

    recipe: Recipe
    keep_params: bool
    lengths: tuple[int, ...] = ()
    readings: Readings | None = None


class Engine:
    """`init`, `advance` and `finish` for variants like `example`, as functions of their leaves.

    Attributes:
        state, fit: the shapes of one variant's state and result.
        cost: the cost of one step on the longest batch.
    """

    cost: StepCost

    def __init__(self, blueprint: Blueprint, example: Variant, platform: str) -> None:
        recipe, keep_params = blueprint.recipe, blueprint.keep_params
        self.blueprint, self.recipe, self._platform = blueprint, recipe, platform
        self._stacks: dict[Any, Callable[..., Leaves]] = {}

        def start(variant: Variant) -> State:
            return init(recipe, variant, None, None)

        def proceed(state: State, epochs: Any, variant: Variant) -> State:
            setup = recipe, variant, None, None
            evaluate = functools.partial(self._on_enough_rows, variant.rows.size)
            return advance(state, epochs, *setup, stacked=True, evaluate=evaluate)

        def end(state: State, variant: Variant) -> Fit:
            fit = finish(state, recipe, variant, None, None)
            return fit if keep_params else fit.replace(params=None, collections=None)

        with tracing_for(platform):
            self._init, self.state = _trace(start, example)
            self._advance, _ = _trace(proceed, self.state, np.int32(0), example)
            self._finish, self.fit = _trace(end, self.state, example)

    def _on_enough_rows(self, size: Any, gradient: Callable[[Batch], Any], batch: Batch) -> Any:
        """The gradient without most of the filler. Only it is compiled for each length."""

        def on_first(length: int) -> Any:
            return self._evaluate(gradient, take(batch, slice(length)))

        if not (lengths := self.blueprint.lengths):
            return self._evaluate(gradient, batch)
        choice = (greatest(size) > np.array(lengths[:-1])).sum()
        return jax.lax.switch(choice, [functools.partial(on_first, n) for n in lengths])

    def _evaluate(self, gradient: Callable[[Batch], Any], batch: Batch) -> Any:
        traced, shapes = jax.make_jaxpr(gradient, return_shape=True)(batch)
        self.cost = StepCost.of(traced.jaxpr, self.state.network.params)
        replay = rows_last if is_for_cpu() else with_stacked_products
        # `vmap` goes over a loop's body several times, but maps a `jit` within it only once.
        replayed = jax.jit(functools.partial(replay, traced))
        return shaped_like(shapes, replayed(*jax.tree.leaves(batch)))

    def init(self, variant: Leaves) -> Leaves:
        return self._init(*variant)

    def advance(self, state: Leaves, epochs: Any, variant: Leaves) -> Leaves:
        return self._advance(*state, epochs, *variant)

    def finish(self, state: Leaves, variant: Leaves) -> Leaves:
        return self._finish(*state, *variant)

    def whole(self, variant: Leaves) -> Leaves:
        state = self.advance(self.init(variant), np.int32(self.recipe.epochs), variant)
        return self.finish(state, variant)

    def stacked(self, name: str, mapped: tuple[bool, ...] | None) -> Callable[..., Leaves]:
        """The method `name` for a stack in which the `mapped` leaves differ; None for one fit."""
        if mapped is None:
            return getattr(self, name)
        if (name, mapped) not in self._stacks:
            self._stacks.setdefault((name, mapped), self._mapped(name, mapped))
        return self._stacks[name, mapped]

    def _mapped(self, name: str, mapped: tuple[bool, ...]) -> Callable[..., Leaves]:
        def whole(variant: Leaves) -> Leaves:
            state = self.stacked("init", mapped)(variant)
            state = self.stacked("advance", mapped)(state, np.int32(self.recipe.epochs), variant)
            return self.stacked("finish", mapped)(state, variant)

        if name == "whole" and self._platform != "cpu":
            # Mapped in parts, each lane has its own count of steps. XLA then joins the optimiser's
            # kernels, since they all read that array. Gain: 13 kernels for district networks.
            return whole
        before = {"advance": (0, None), "finish": (0,)}.get(name, ())
        axes = [0 if is_mapped else None for is_mapped in mapped]
        return jax.vmap(getattr(self, name), (*before, axes))


def _trace(function: Callable[..., Any], *arguments: Any) -> tuple[Callable[..., Leaves], Any]:
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    # While its float32 form of an enclosed NumPy array lives, JAX ignores changes to that array.
    copies = [np.array(x) if isinstance(x, np.ndarray) and x.ndim else x for x in traced.consts]
    return jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, copies)), shapes


# A trace takes far less memory than its program, and a large sweep needs one for each shape.
_engines: Recent[Engine] = Recent(128)


def engine_for(blueprint: Blueprint, example: Variant, platform: str) -> Engine:
    """The engine for variants of the same shapes as `example`. It is traced on first use."""
    leaves, structure = jax.tree.flatten(example)
    types = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    key = fingerprint(blueprint), structure, types, platform, TracingSettings.current()
    shapes = jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(*one) for one in types])
    return _engines.get(key, lambda: Engine(blueprint, shapes, platform))
