"""What a training step costs, read from its traced gradient."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import jax
from jax.extend import core

from covjax.xla.jaxprs import Equation, needed

# These operations only change how an array is read, and so are counted as free.
_VIEWS = {"broadcast_in_dim", "reshape", "squeeze", "transpose", "convert_element_type", "slice"}

# These times were fitted by eye to the seen cases of `benchmarks.small`, on an AMD EPYC.
# Only their ratios decide a stack's size.
#
# Starting an operation takes this long, for any number of lanes.
_SECONDS_PER_OPERATION = 25e-9
# Starting a matrix product takes as long as starting this many further operations.
_OPERATIONS_PER_PRODUCT = 25
# Each lane takes this long to compute a value, to start a matrix product, and to add up one term.
_SECONDS_PER_VALUE, _SECONDS_PER_PRODUCT, _SECONDS_PER_TERM = 0.05e-9, 40e-9, 0.015e-9
# Adam updates each array of parameters with about this many operations.
_OPTIMISER_OPERATIONS = 10


@dataclasses.dataclass(frozen=True)
class StepCost:
    """A step of a stack takes `fixed` + lanes × `per_lane` seconds of a core.

    `values` counts the numbers that one lane computes, those in a loop only once.
    """

    fixed: float
    per_lane: float
    values: int

    @classmethod
    def of(cls, gradient: core.Jaxpr, params: Any) -> "StepCost":
        sizes = [leaf.size for leaf in jax.tree.leaves(params)]
        # The loop's own bookkeeping costs about as much as three more arrays of parameters.
        operations = _OPTIMISER_OPERATIONS * (len(sizes) + 3)
        values = _OPTIMISER_OPERATIONS * sum(sizes)
        per_lane = values * _SECONDS_PER_VALUE
        for equation, repeats in _operations(gradient):
            size = sum(math.prod(getattr(v.aval, "shape", ())) for v in equation.outvars)
            values += size
            operations += repeats
            per_lane += repeats * size * _SECONDS_PER_VALUE
            if terms := _terms(equation):
                operations += repeats * _OPERATIONS_PER_PRODUCT
                per_lane += repeats * (_SECONDS_PER_PRODUCT + size * terms * _SECONDS_PER_TERM)
        return cls(operations * _SECONDS_PER_OPERATION, per_lane, values)


def _operations(jaxpr: core.Jaxpr, repeats: int = 1) -> Iterator[tuple[Equation, int]]:
    """Each operation, and how often it runs. A loop of unknown length counts once."""
    for equation in needed(jaxpr):
        bodies = list(core.jaxprs_in_params(equation.params))
        for body in bodies:
            yield from _operations(body, repeats * equation.params.get("length", 1))
        is_view = equation.primitive.name in _VIEWS
        if equation.primitive.name == "scan" or not (bodies or is_view):
            yield equation, repeats


def _terms(equation: Equation) -> int:
    """How many terms each value of a matrix product or convolution adds up; else 0."""
    if equation.primitive.name == "dot_general":
        (axes, _), _ = equation.params["dimension_numbers"]
        return math.prod(equation.invars[0].aval.shape[axis] for axis in axes)
    if equation.primitive.name == "conv_general_dilated":
        kernel, outputs = equation.invars[1].aval, equation.params["dimension_numbers"].rhs_spec[0]
        return kernel.size // kernel.shape[outputs]
    return 0
