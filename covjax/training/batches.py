"""Going through a set of rows, a batch at a time."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from covjax.training.lanes import greatest, is_own_round
from covjax.training.network import PyTree
from covjax.training.recipe import Variant
from covjax.training.rows import Rows, permute
from covjax.xla.target import is_for_cpu

# Padded rows are shuffled this many at a time, so that a short series does not pay for a long one.
# The number is a judgement.
_SHUFFLED_AT_ONCE = 256


class Batch(NamedTuple):
    inputs: PyTree
    targets: PyTree
    weights: Array
    """Zero for filler rows, and such that a weighted sum estimates the mean over all rows."""


# From a batch's number, the batch and a carry, to the new carry and the batch's loss.
Step = Callable[[Array, Batch, PyTree], tuple[PyTree, Array]]


class Batches:
    """Some `rows` of a resolved variant's data. What no epoch changes is computed here, once.

    With `fixed_length` the loop also runs through the padding, as reverse mode needs.
    """

    def __init__(self, variant: Variant, rows: Rows, size: int | None, fixed_length: bool) -> None:
        self._variant, self._rows, self._fixed_length = variant, rows, fixed_length
        self._size = size or len(rows.numbers)
        self.single = self._size >= len(rows.numbers)
        if variant.weights is not None:
            weights = variant.weights[rows.numbers]
            # A traced weight cannot be refused for being negative, so the fit diverges instead.
            self._mean_weight = jnp.mean(jnp.where(weights < 0, jnp.nan, weights), where=rows.real)
            self._stand_in = _pick(variant.targets, jnp.asarray(rows.numbers)[weights.argmax()])
        self._slots = None if size is None else rows.slots(size)
        slots = self._slots
        self._in_order = rows.numbers[None] if slots is None else _pick(rows.numbers, slots)
        self.first = self._batch(self._in_order[0], self._count(0))

    def average(self, step: Step, carry: PyTree, seed: Array | None = None) -> tuple[PyTree, Array]:
        """Thread `carry` through `step` on each batch, and average the losses over the rows.

        A `seed` shuffles the rows. Their order depends on their number, never on the padding.
        """
        rows, order = self._rows, self._in_order
        if seed is not None and self._slots is not None:
            order = self._shuffled(self._slots, seed)
        elif self.single:
            return step(jnp.int32(0), self.first, carry)

        def visit(index: Array, state: PyTree) -> PyTree:
            (carry, mean), count = state, self._count(index)
            numbers = jax.lax.dynamic_index_in_dim(order, index, keepdims=False)
            carry, loss = step(index, self._batch(numbers, count), carry)
            return carry, mean + loss * (count / rows.size)

        def visit_or_skip(index: Array, state: PyTree) -> PyTree:
            return jax.lax.cond(index < needed, visit, lambda _, same: same, index, state)

        def visit_in_step(index: Array, state: PyTree) -> PyTree:
            return optax.tree.where(is_own_round(index < needed), visit(index, state), state)

        def visit_and_choose(index: Array, state: PyTree) -> PyTree:
            return optax.tree.where(index < needed, visit(index, state), state)

        start, needed = (carry, jnp.zeros(())), -(-rows.size // self._size)
        if self.single:
            return visit(jnp.int32(0), start)
        if rows.used is None:
            return jax.lax.fori_loop(0, needed, visit, start)
        if self._fixed_length:
            return jax.lax.fori_loop(0, len(order), visit_or_skip, start)
        if not is_for_cpu():  # a GPU stops for the host in each round of a loop of unknown length
            return jax.lax.fori_loop(0, len(order), visit_and_choose, start)
        return jax.lax.fori_loop(0, greatest(needed), visit_in_step, start)

    def _shuffled(self, slots: Array, seed: Array) -> Array:
        """Row numbers as (batches, size). Batches of nothing but padding may stay unshuffled."""
        rows = self._rows

        def numbers_for(slots: Array) -> Array:
            shuffled = permute(slots.ravel(), rows.size, seed)
            return _pick(rows.numbers, shuffled).reshape(slots.shape)

        batches = -(-_SHUFFLED_AT_ONCE // self._size)
        at_once = rows.used is None or self._fixed_length or not is_for_cpu()
        if at_once or len(slots) <= 2 * batches:
            return numbers_for(slots)

        def shuffle_part(part: Array, order: Array) -> Array:
            own = jax.lax.dynamic_slice_in_dim(slots, part * batches, batches)
            return jax.lax.dynamic_update_slice_in_dim(order, numbers_for(own), part * batches, 0)

        parts = -(-greatest(rows.size) // (batches * self._size))
        return jax.lax.fori_loop(0, parts, shuffle_part, self._in_order)

    def _count(self, index: Array | int) -> Array | int:
        """How many rows of a batch are no filler."""
        rows = self._rows
        if rows.used is None and rows.size % self._size == 0:
            return self._size
        return jnp.minimum(rows.size - index * self._size, self._size)

    def _batch(self, numbers: Array, count: Array | int) -> Batch:
        variant = self._variant
        shares = jnp.where(jnp.arange(self._size) < count, 1 / count, 0)
        targets = _pick(variant.targets, numbers)
        if variant.weights is not None:
            weights = _pick(variant.weights, numbers)
            shares *= weights / self._mean_weight
            targets = jax.tree.map(partial(_filled_in, weights == 0), targets, self._stand_in)
        return Batch(_pick(variant.inputs, numbers), targets, shares)


def _filled_in(ignored: Array, targets: Array, stand_in: Array) -> Array:
    """`targets`, with a stand-in for those that the `ignored` rows lack: 0 × NaN would be NaN."""
    if not jnp.issubdtype(targets.dtype, jnp.floating):
        return targets
    missing = jnp.expand_dims(ignored, range(1, targets.ndim)) & ~jnp.isfinite(targets)
    return jnp.where(missing, stand_in[None], targets)


def _pick(data: PyTree, rows: Array) -> PyTree:
    return jax.tree.map(lambda leaf: leaf.at[rows].get(wrap_negative_indices=False), data)
