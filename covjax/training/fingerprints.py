"""Telling whether two modules or recipes are the same, which `==` cannot if they hold arrays."""

import dataclasses
import functools
import hashlib
import inspect
from collections.abc import Hashable, Mapping
from typing import Any

import jax
import numpy as np


def fingerprint(value: Any, within: tuple[int, ...] = ()) -> Hashable:
    """A key that is equal for values that compute the same.

    A module counts by its fields, and an array by its content. A function counts by its identity,
    as it may read variables that change. Those that optax makes do not, and count by what they
    enclose, so that two calls of `optax.adam(1e-3)` give one key.
    """
    if value is None or isinstance(value, int | float | str | type):
        return type(value), value
    if isinstance(value, jax.core.Tracer):
        return _Itself(value)
    if isinstance(value, np.ndarray | jax.Array) and isinstance(value.dtype, np.dtype):
        return value.dtype, value.shape, hashlib.blake2b(np.asarray(value).tobytes()).digest()
    if id(value) not in within and (parts := parts_of(value)) is not None:
        return type(value), *(fingerprint(part, (*within, id(value))) for part in parts)
    try:
        hash(value)
    except TypeError:
        return _Itself(value)
    return value


class _Itself:
    """Stands for a value that has no hash, and keeps it alive so that its id is not used again."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, _Itself) and other.value is self.value


def parts_of(value: Any) -> Any:
    """The values that `value` is made of, or None if it counts as a whole."""
    if isinstance(value, tuple | list):
        return value
    if inspect.isfunction(value):
        if not value.__globals__.get("__name__", "").startswith("optax."):
            return None
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, value.__defaults__, value.__kwdefaults__, enclosed
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return None


@dataclasses.dataclass(frozen=True, eq=False)
class Compared:
    """Equal to another if their values have one fingerprint."""

    value: Any

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, Compared):
            return False
        return self.value is other.value or fingerprint(self.value) == fingerprint(other.value)
