"""`fit_many`: the engine's pure functions, mapped over variants a chunk at a time."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from covjax.errors import InputError
from covjax.execution.planning import Chunk, plan, resolve
from covjax.execution.runner import Arrays, Job, Runner
from covjax.execution.stacks import Shared, compile_chunk, train_chunk, trimmed
from covjax.training import Fit, Recipe, Variant, finish, init
from covjax.training.network import PyTree, count_rows, narrowed


def fit_many(
    recipe: Recipe,
    inputs: PyTree,
    targets: PyTree,
    variants: Sequence[Variant],
    *,
    keep_params: bool = True,
    runner: Runner | None = None,
    label: str = "Training",
) -> Fit:
    """Train each variant as `fit` would, on every core or GPU.

    Gives one `Fit` of NumPy arrays with a leading axis over the variants; `fits[i]` picks one.
    Without `keep_params` the weights are dropped, which leaves losses and test predictions.

    >>> import optax
    >>> from covjax import MLP, Status, losses
    >>> x = np.linspace(-1, 1, 64)[:, None]
    >>> recipe = Recipe(MLP(hidden=()), losses.squared, optax.sgd, epochs=50)
    >>> rates = [Variant(key=0, hyper={"learning_rate": rate}) for rate in (1e-4, 0.2, 50.0)]
    >>> fits = fit_many(recipe, x, 2 * x[:, 0], rates)
    >>> int(fits.loss.argmin()), Status(fits.status[2]).name
    (1, 'DIVERGED')
    """
    settings: dict[str, Any] = {"keep_params": keep_params, "runner": runner, "label": label}
    return fit_recipes([(recipe, variants)], inputs, targets, **settings)[0]


def fit_recipes(
    tasks: Sequence[tuple[Recipe, Sequence[Variant]]],
    inputs: PyTree,
    targets: PyTree,
    *,
    keep_params: bool = True,
    runner: Runner | None = None,
    label: str = "Training",
) -> list[Fit]:
    """`fit_many` for each recipe and its variants, with the recipes compiled side by side."""
    runner = runner or Runner()
    inputs, targets = narrowed(jax.device_get((inputs, targets)))
    plans = [_plan(Shared(r, inputs, targets, keep_params), v, runner) for r, v in tasks]
    if len(plans) > 1:  # or else every worker would wait for the same compilation
        runner.map([Job(compile_chunk, shared, c[0]) for shared, c, _ in plans], "Compiling")
    jobs = [Job(train_chunk, shared, c, c.cost) for shared, chunks, _ in plans for c in chunks]
    results = iter(runner.map(jobs, label))
    return [
        structure.unflatten(_gather(chunks, [next(results) for _ in chunks]))
        for _, chunks, structure in plans
    ]


def _plan(
    shared: Shared, variants: Sequence[Variant], runner: Runner
) -> tuple[Shared, list[Chunk], Any]:
    """What the chunks share, the chunks, and the structure of their result."""
    if not len(variants):
        raise InputError("there are no variants to fit")
    recipe, inputs, targets, keep_params = shared
    variants = resolve(recipe, variants, count_rows(inputs, targets))
    recipe = recipe.replace(hyper={}, module=_comparable(recipe.module))
    setup = (recipe, variants[0], inputs, targets)
    state = jax.eval_shape(init, *setup)
    shape = trimmed(jax.eval_shape(finish, state, *setup), keep_params)
    steps = max(math.prod(leaf.shape[1:-1]) for leaf in jax.tree.leaves(inputs))
    chunks = plan(recipe, variants, state, shape, steps, runner)
    return shared._replace(recipe=recipe), chunks, jax.tree.structure(shape)


def _comparable(module: nn.Module) -> nn.Module:
    """Programs are looked up by comparing modules, which fails on an array among their fields.

    Such a module gets a class of its own, and so equals only itself.
    """

    def fields(module: nn.Module) -> dict[str, Any]:
        names = {field.name for field in dataclasses.fields(module)} - {"parent"}
        return {name: getattr(module, name) for name in names}

    def holds_array(value: Any) -> bool:
        if isinstance(value, nn.Module):
            return any(map(holds_array, jax.tree.leaves(fields(value))))
        return isinstance(value, np.ndarray | jax.Array)

    if not holds_array(module):
        return module
    return type(type(module).__name__, (type(module),), {})(**fields(module))


def _gather(chunks: list[Chunk], results: list[Arrays]) -> Arrays:
    """Put each leaf's parts in the order of the variants, padding test predictions with NaN."""
    leaves = []
    for parts in zip(*results, strict=True):
        shape = sum(map(len, parts)), *max(part.shape[1:] for part in parts)
        leaf: Any = np.empty(shape, parts[0].dtype)
        if any(part.shape[1:] != shape[1:] for part in parts):
            leaf.fill(np.nan)
        for chunk, part in zip(chunks, parts, strict=True):
            leaf[chunk.positions, *map(slice, part.shape[1:])] = part
        leaves.append(leaf)
    return leaves
