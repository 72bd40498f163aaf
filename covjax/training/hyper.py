"""Hyper-parameters: traced values that reach the module, loss or optimiser by their names."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

Hyper = Mapping[str, Any]


class Stages(NamedTuple):
    """A hyper-parameter that takes each of `values` for an equal share of the epochs.

    Over 45 epochs, `Stages([1e-3, 1e-4, 1e-5])` is each rate for 15. A value for every epoch
    gives any schedule.

    Example:
        >>> rates = {"learning_rate": Stages([0.5, 0.25])}
        >>> [float(at_epoch(rates, epoch, 4)["learning_rate"]) for epoch in range(4)]
        [0.5, 0.5, 0.25, 0.25]
    """

    values: Any


def at_epoch(hyper: Hyper, epoch: ArrayLike, epochs: int) -> dict[str, Any]:
    """Replace each `Stages` by its value in `epoch`, counted from zero."""

    def current(stages: Stages) -> ArrayLike:
        values = jnp.asarray(stages.values)
        # The product is formed on the host, where it cannot overflow 32 bits.
        starts = jnp.array([-(-stage * epochs // len(values)) for stage in range(len(values))])
        return values[jnp.sum(starts <= epoch) - 1]

    return {k: current(v) if isinstance(v, Stages) else v for k, v in hyper.items()}


def as_arrays(hyper: Hyper) -> dict[str, Any]:
    """Each value as one array, or as `Stages` of one."""

    def array(value: Any) -> Any:
        if isinstance(value, Stages):
            return Stages(array(value.values))
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))
        return jnp.asarray(value) if traced else np.asarray(value)

    return {name: array(value) for name, value in hyper.items()}


def arguments_for(function: Callable[..., Any], hyper: Hyper) -> dict[str, Any]:
    """The entries of `hyper` that `function` names as arguments."""
    names = inspect.signature(function).parameters
    return {name: value for name, value in hyper.items() if name in names}


def bound(function: Any, settings: Hyper) -> Any:
    """`function` with those of `settings` that it names. Anything else is given back as it is."""
    own = arguments_for(function, settings) if callable(function) else {}
    return functools.partial(function, **own) if own else function
