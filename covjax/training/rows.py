"""A variant's rows, and their order in each epoch."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covjax.errors import InputError

# Each round of `permute` halves the chance that two rows have kept their distance.
_SHUFFLE_ROUNDS = 16


class Rows(NamedTuple):
    """Row numbers, padded so that sets of different sizes can share a compiled program."""

    numbers: Any
    used: Any = None
    """How many of `numbers` are real, or None if all are."""

    @classmethod
    def of(cls, rows: Any, total: int) -> Self:
        """From row numbers, or from a mask over all `total` rows."""
        if isinstance(rows, cls):
            return rows
        if not isinstance(rows, jax.core.Tracer):
            return cls(_checked(np.asarray(rows), total))
        if rows.dtype == bool:
            numbers = jnp.nonzero(rows, size=total, fill_value=jnp.argmax(rows))[0]
            return cls(numbers, rows.sum())
        return cls(rows)

    @property
    def size(self) -> Any:
        """The number of real rows: an int, or an array if there is padding."""
        return len(self.numbers) if self.used is None else self.used

    @property
    def real(self) -> Array:
        return jnp.arange(len(self.numbers)) < self.size

    def padded(self, capacity: int) -> "Rows":
        """The same rows in room for `capacity`. The last one fills the rest."""
        return Rows(np.pad(self.numbers, (0, capacity - self.size), "edge"), np.int32(self.size))

    def slots(self, batch_size: int) -> Array:
        """Positions among the rows, as (batches, batch_size).

        The last batch is filled up from the first, so that it holds real data.
        """
        count = -(-len(self.numbers) // batch_size)
        return jnp.arange(count * batch_size).reshape(count, batch_size) % self.size


def _checked(rows: np.ndarray, total: int) -> np.ndarray:
    # JAX clamps an index that is out of range, which would train on the wrong rows unnoticed.
    if rows.dtype == bool:
        if rows.shape != (total,):
            raise InputError(f"a mask of rows needs shape ({total},), not {rows.shape}")
        rows = np.flatnonzero(rows)
    if rows.size == 0:
        raise InputError("a set of rows is empty")
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= total:
        raise InputError(f"rows must be a boolean mask, or whole numbers from 0 to {total - 1}")
    return rows.astype(np.int32, copy=False)


def permute(positions: Array, size: Any, seed: Array) -> Array:
    """Where a random permutation of range(size) sends `positions`.

    This is the swap-or-not shuffle of Hoang, Morris and Rogaway (2012). Unlike
    `jax.random.permutation` it takes a traced size, and needs no sort, which on a CPU costs
    more than a small network's whole epoch.
    """
    size = jnp.asarray(size, jnp.uint32)
    salts = mix(seed + mix(jnp.arange(_SHUFFLE_ROUNDS, dtype=jnp.uint32)))

    def swap_or_not(x: Array, round_: tuple[Array, Array]) -> tuple[Array, None]:
        pivot, salt = round_
        partner = jnp.where(x <= pivot, pivot - x, pivot + size - x)
        return jnp.where(mix(jnp.maximum(x, partner) ^ salt) >> 31, partner, x), None

    start = positions.astype(jnp.uint32)
    return jax.lax.scan(swap_or_not, start, (salts % size, mix(salts)))[0].astype(jnp.int32)


def mix(x: Array) -> Array:
    """Scramble 32 bits with MurmurHash3's finaliser."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
