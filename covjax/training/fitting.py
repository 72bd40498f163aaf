"""`fit`, which composes the parts of the loop, and finds out what it can trace."""

import functools
from typing import Any

import jax

from covjax.training.hyper import Hyper, Stages, as_arrays
from covjax.training.loop import advance, finish, init
from covjax.training.network import Data, Fit, narrowed, run_once
from covjax.training.recipe import Recipe, Variant
from covjax.training.settings import fixed_names, separate


def fit(recipe: Recipe, inputs: Data, targets: Data, key: Any, **variant: Any) -> Fit:
    """Train one network. Pure: it works under `jit`, `vmap` and, but for line searches, `grad`.

    Args:
        recipe: the model, loss, optimiser and number of epochs.
        inputs: an array of (rows, ...), or a dict or tuple of such arrays.
        targets: the same, with as many rows.
        key: a seed, a JAX key, or an identity such as `("east", 3)`.
        **variant: any other field of `Variant`, such as `validation_rows` or `weights`.

    Returns:
        The trained network, with its status and its loss in each epoch. A fit that diverges
        raises no error, but has the status `DIVERGED` and an infinite loss.

    Example:
        >>> import jax.numpy as jnp, optax
        >>> from covjax import MLP, losses
        >>> x = jnp.linspace(-1, 1, 64)[:, None]
        >>> recipe = Recipe(MLP(hidden=()), losses.squared, optax.sgd(0.2), epochs=50)
        >>> line = fit(recipe, x, 2 * x[:, 0] + 1, key=0)
        >>> round(float(line.predict(jnp.array([[3.0]]))[0]), 2)
        7.0
    """
    resolved = Variant(key, **variant).resolve(recipe, inputs, targets)
    hyper = resolved.hyper
    try:
        return run_once(*_call(recipe, hyper, fixed_names(recipe, hyper), resolved))
    except Exception:  # perhaps a hyper-parameter decides a shape or a branch
        if not hyper:
            raise
    return run_once(*_call(recipe, hyper, untraceable_names(recipe, hyper, resolved), resolved))


def untraceable_names(recipe: Recipe, hyper: Hyper, variant: Variant) -> set[str]:
    """The names in `hyper` whose values must be known when a resolved `variant` is traced.

    Each is tried in turn. If training cannot be traced even with all known, that error is raised.
    """

    def can_be_fixed(name: str) -> bool:
        leaves = jax.tree.leaves(hyper[name], is_leaf=lambda node: isinstance(node, Stages))
        return name != "l2" and not any(isinstance(x, Stages | jax.core.Tracer) for x in leaves)

    certain = fixed_names(recipe, hyper)
    fixed = certain | set(filter(can_be_fixed, hyper))
    jax.eval_shape(*_call(recipe, hyper, fixed, variant))
    for name in sorted(fixed - certain):
        try:
            jax.eval_shape(*_call(recipe, hyper, fixed - {name}, variant))
        except Exception:  # a module may fail on a tracer in any way
            continue
        fixed.remove(name)
    return fixed


def _call(recipe: Recipe, hyper: Hyper, fixed: set[str], variant: Variant) -> tuple[Any, Variant]:
    """A function that trains with the `fixed` hyper-parameters built in, and its argument."""
    recipe, traced = separate(recipe, hyper, fixed)
    return functools.partial(_fit, recipe), narrowed(variant._replace(hyper=as_arrays(traced)))


def _fit(recipe: Recipe, variant: Variant) -> Fit:
    setup = (recipe, variant, None, None)
    return finish(advance(init(*setup), recipe.epochs, *setup), *setup)
