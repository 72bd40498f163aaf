"""Computing any model's gradient in the form for which XLA has its best CPU kernels.

The traced gradient is replayed, an operation at a time, and some operations are spelt another way.
Above all, models are written for arrays of (rows, features). With few features, that leaves the
vector registers nearly empty, so each operation on such an array is done on its transpose. XLA
cancels the transposes between neighbouring operations. Gain: 1.35× to 1.8× for small models.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.extend import core

from covjax.xla.functions import FASTER
from covjax.xla.jaxprs import Equation, body_of, bound, needed

_ELEMENTWISE = {
    *("add", "add_any", "sub", "mul", "div", "neg", "abs", "sign", "max", "min", "clamp"),
    *("exp", "expm1", "log", "log1p", "logistic", "tanh", "sin", "cos", "erf", "erfc"),
    *("square", "sqrt", "rsqrt", "pow", "integer_pow", "convert_element_type", "stop_gradient"),
    *("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "not", "select_n"),
}
# A loop with at most this many operations, such as an ODE's, mostly waits for kernels to start.
# Taking four steps a round joins them. Gain: 1.45× for an SIR curve.
_SHORT_LOOP, _UNROLLED_STEPS = 64, 4
# The columns of a product that the matrix kernel computes at once, with AVX-512.
_BLOCK = 64


class _Value(NamedTuple):
    array: Any
    by_row: bool = False
    """Its first axis is known to be the rows of the batch. A matrix is then stored transposed."""


def rows_last(traced: Any, *batch: Array) -> list[Array]:
    """The results of a `traced` function for arrays of (rows, ...). They have no derivatives."""
    stored = [_transposed_copy(array).T if array.ndim == 2 else array for array in batch]
    results = _replay(traced, [_Value(array, by_row=True) for array in stored], len(batch[0]))
    return [result.array for result in results]


def _transposed_copy(matrix: Array) -> Array:
    """Without the barrier, XLA would pass the transposition on to a slower kernel.

    Gain: 4.8× for a network of 4 units, and 1.08× for the district network.
    """
    return matrix.T if 1 in matrix.shape else lax.optimization_barrier(matrix.T)


def _replay(traced: Any, arguments: Sequence[_Value], rows: int) -> list[_Value]:
    jaxpr = traced.jaxpr
    known = dict(zip(jaxpr.invars, arguments, strict=True))
    known |= zip(jaxpr.constvars, map(_Value, traced.consts), strict=True)

    def read(atom: Any) -> _Value:
        return _Value(atom.val) if isinstance(atom, core.Literal) else known[atom]

    equations = needed(jaxpr)
    transposed = {id(one.invars[0]) for one in equations if one.primitive is lax.transpose_p}
    for equation in equations:
        operands = [read(atom) for atom in equation.invars]
        if body := body_of(equation):
            results = _replay(body, operands, rows)
        elif _is_plain_product(equation):
            results = [_product(equation, operands, id(equation.outvars[0]) in transposed)]
        elif _is_sum_over_rows(equation, rows):
            results = [_sum(operands[0], *equation.params["axes"])]
        else:
            results = _apply(equation, operands, rows)
        known |= zip(equation.outvars, results, strict=True)
    return [read(atom) for atom in jaxpr.outvars]


def _apply(equation: Equation, operands: list[_Value], rows: int) -> list[_Value]:
    primitive, function = equation.primitive, _function(equation)
    arrays = [operand.array for operand in operands]
    by_row = any(operand.by_row for operand in operands) and primitive is not lax.transpose_p
    if primitive.multiple_results:
        results = function(*arrays)
    elif by_row and primitive.name in _ELEMENTWISE and equation.outvars[0].aval.ndim == 2:
        results = [function(*(x.T if jnp.ndim(x) else x for x in arrays)).T]
    else:
        results = [function(*arrays)]
    return [_Value(result, by_row and jnp.shape(result)[:1] == (rows,)) for result in results]


def _function(equation: Equation) -> Callable[..., Any]:
    primitive, params = equation.primitive, equation.params
    if primitive in FASTER and equation.invars[0].aval.dtype == jnp.float32:
        return FASTER[primitive]
    if primitive is lax.scan_p and len(params["jaxpr"].eqns) <= _SHORT_LOOP:
        return bound(equation, unroll=params["unroll"] and max(params["unroll"], _UNROLLED_STEPS))
    return bound(equation)


def _is_sum_over_rows(equation: Equation, rows: int) -> bool:
    if equation.primitive is not lax.reduce_sum_p:
        return False
    summed = equation.invars[0].aval
    lengths = [summed.shape[axis] for axis in equation.params["axes"]]
    return summed.ndim <= 2 and lengths == [rows] and summed.dtype.kind == "f"


def _sum(operand: _Value, axis: int) -> _Value:
    """As a product with ones, for which XLA has better kernels than for a sum. Gain: 1.4×."""
    array, stored_axis = _as_stored(operand, axis)
    ones = jnp.ones(array.shape[stored_axis], array.dtype)
    total = array @ ones if stored_axis == array.ndim - 1 else ones @ array
    return _Value(total, operand.by_row and axis != 0)


def _is_plain_product(equation: Equation) -> bool:
    if equation.primitive is not lax.dot_general_p:
        return False
    (contracted, _), (stacked, _) = equation.params["dimension_numbers"]
    return len(contracted) == 1 and not stacked and all(v.aval.ndim <= 2 for v in equation.invars)


def _product(equation: Equation, operands: list[_Value], to_be_transposed: bool) -> _Value:
    """A product of matrices or vectors, in which the fastest kernel wants two things.

    The rows must be the last axis of the result, and the left operand must not be transposed.
    """
    ((left_axis,), (right_axis,)), _ = equation.params["dimension_numbers"]
    left, right = operands
    by_row = left.by_row and left_axis == 1
    mirrored = by_row or (to_be_transposed and not right.by_row)
    factors = [_as_stored(left, left_axis), _as_stored(right, right_axis)]
    (first, first_axis), (second, second_axis) = factors[::-1] if mirrored else factors
    if first_axis != first.ndim - 1:
        first = _transposed_copy(first)
    fills = first.ndim == second.ndim == 2 and second_axis == 1
    product = lax.dot_general(
        first,
        _filled(second) if fills else second,
        (((first.ndim - 1,), (second_axis,)), ((), ())),
        equation.params["precision"],
        equation.params["preferred_element_type"],
    )
    if fills:
        product = product[:, : len(second)]
    return _Value(product.T if mirrored else product, by_row)


def _filled(matrix: Array) -> Array:
    """With rows repeated up to a whole block, if few are missing. A partial block is slower.

    Gain: 1.08× for the district network, whose layers have 50 units.
    """
    missing = -len(matrix) % _BLOCK
    return jnp.concatenate([matrix, matrix[:missing]]) if 0 < missing < _BLOCK // 4 else matrix


def _as_stored(operand: _Value, axis: int) -> tuple[Array, int]:
    """The array as it lies in memory, and where `axis` then is."""
    array = jnp.asarray(operand.array)
    return (array.T, array.ndim - 1 - axis) if operand.by_row else (array, axis)
