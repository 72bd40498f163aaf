"""Reading a traced function as one flat list of the operations that it needs."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jax.extend import core

# Calls, by the parameter that holds their body. Inlining one drops its rule for derivatives.
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


# `core.JaxprEqn`, whose annotations do not tell that its variables have shapes.
Equation = Any


def needed(jaxpr: core.Jaxpr) -> list[Equation]:
    """The equations that lead to an output or have an effect, in order."""
    wanted, kept = set(variables(jaxpr.outvars)), []
    for equation in reversed(jaxpr.eqns):
        if equation.effects or wanted.intersection(equation.outvars):
            wanted.update(variables(equation.invars))
            kept.append(equation)
    return kept[::-1]


def variables(atoms: Sequence[Any]) -> Iterator[core.Var]:
    return (atom for atom in atoms if not isinstance(atom, core.Literal))


def bound(equation: Equation, **changes: Any) -> Callable[..., Any]:
    """The equation's operation as a function of its operands, with some parameters changed."""
    primitive = equation.primitive
    return functools.partial(primitive.bind, **primitive.get_bind_params(equation.params | changes))


def body_of(equation: Equation) -> Any:
    """The function that an equation calls once, or None if it is no such call."""
    return equation.params.get(_CALLS.get(equation.primitive.name, ""))
