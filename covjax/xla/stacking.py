"""Computing any model's gradient in fewer GPU kernels, each of which takes 1.5 µs to start.

A deep network has a product for each layer's weights that no other product waits for. Those of
one shape can be stacked into one. Gain: 12 of 69 kernels for three district networks.
"""

import collections
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.extend import core

from covjax.xla.jaxprs import Equation, bound, needed, variables

# Stacking takes three kernels: one for each factor, and the product.
_FEWEST_STACKED = 4
# It writes each factor and reads it again, and an H100 moves 4 MB while a kernel starts.
_MOST_STACKED_BYTES = 2**21


def with_stacked_products(traced: Any, *arguments: Array) -> list[Array]:
    """The results of a `traced` function. They have no derivatives."""
    jaxpr = traced.jaxpr
    known = dict(zip([*jaxpr.invars, *jaxpr.constvars], [*arguments, *traced.consts], strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else known[atom]

    def compute(equation: Equation) -> None:
        results = bound(equation)(*map(read, equation.invars))
        results = results if equation.primitive.multiple_results else [results]
        known.update(zip(equation.outvars, results, strict=True))

    equations = needed(jaxpr)
    groups = _stackable(equations)
    stacked, later = {id(equation) for group in groups for equation in group}, []
    for equation in equations:
        if id(equation) in stacked:
            continue
        if all(variable in known for variable in variables(equation.invars)):
            compute(equation)
        else:
            later.append(equation)
    for group in groups:
        factors = [tuple(map(read, equation.invars)) for equation in group]
        products = _products(bound(group[0]), factors)
        known.update(zip((equation.outvars[0] for equation in group), products, strict=True))
    for equation in later:
        compute(equation)
    return [read(atom) for atom in jaxpr.outvars]


def _stackable(equations: list[Equation]) -> list[list[Equation]]:
    """Groups of like matrix products whose results reach no further product."""
    awaited: set[core.Var] = set()
    alike = collections.defaultdict(list)
    for equation in reversed(equations):
        is_product = equation.primitive is lax.dot_general_p
        is_awaited = bool(awaited.intersection(equation.outvars))
        if is_product or is_awaited:
            awaited.update(variables(equation.invars))
        if is_product and not is_awaited and equation.outvars[0].aval.ndim > 1:
            types = tuple(variable.aval for variable in equation.invars)
            alike[types, tuple(equation.params.items())].append(equation)
    return [group for group in alike.values() if len(group) >= _FEWEST_STACKED]


def _products(multiply: Callable[..., Array], factors: list[tuple[Any, ...]]) -> list[Array]:
    """The product of each pair of `factors`. They are stacked unless `vmap` makes them large."""

    def products(factors: list[tuple[Array, ...]], lanes: int = 1) -> list[Array]:
        if lanes * sum(factor.nbytes for factor in factors[0]) > _MOST_STACKED_BYTES:
            return [multiply(*pair) for pair in factors]
        stacks = map(jnp.stack, zip(*factors, strict=True))
        # JAX goes on to transpose the gradient of a kernel. Done here, the product absorbs that.
        return [product.T for product in jax.vmap(lambda *pair: multiply(*pair).T)(*stacks)]

    def in_lanes(lanes: int, mapped: Any, factors: Any) -> tuple[list[Array], list[bool]]:
        axes = jax.tree.map(lambda is_mapped: 0 if is_mapped else None, mapped)
        each = jax.vmap(functools.partial(products, lanes=lanes), tuple(axes))
        return each(factors), [True] * len(factors)

    by_size = custom_vmap(lambda factors: products(factors))
    by_size.def_vmap(in_lanes)
    return by_size(factors)
