"""Noticing that a variable which a user's model reads has changed since the model was compiled.

A compiled program keeps the values that it was traced with. In a notebook, a global, an enclosed
variable or an attribute often changes between two calls while the function stays the same object.
"""

import argparse
import dataclasses
import dis
import functools
import hashlib
import inspect
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from covjax.training.fingerprints import parts_of


@dataclasses.dataclass(frozen=True)
class Readings:
    """A digest that holds in one process only. As an object, it is no part of a chunk's name."""

    digest: bytes


def readings_of(value: Any) -> Readings:
    """A digest of all that `value` holds, and of all that the user's code in it refers to."""
    digest, waiting = hashlib.blake2b(), [value]
    # Each value with its place in the walk. It is kept alive, so that no id is used again.
    seen: dict[int, tuple[int, Any]] = {}
    while waiting:
        value = waiting.pop()
        if value is None or isinstance(value, int | float | str):
            digest.update(f"{value!r},".encode())
        elif id(value) in seen:
            digest.update(f"as {seen[id(value)][0]},".encode())
        elif not isinstance(value, type) and hasattr(type(value), "__array__"):
            digest.update(_content(value))
        else:
            seen[id(value)] = len(seen), value
            parts = parts_of(value)
            digest.update(f"{_identity(value) if parts is None else len(parts)},".encode())
            waiting += [*(parts or ()), *_referred_to(value)]
    return Readings(digest.digest())


def _content(array: Any) -> bytes:
    if isinstance(array, jax.Array) and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    array = np.asarray(array)
    if array.dtype == object:  # its bytes are addresses, which a table of text draws anew each time
        return repr(array.tolist()).encode()
    return f"{array.dtype}{array.shape}".encode() + array.tobytes()


def _identity(value: Any) -> int:
    try:
        return hash(value)
    except TypeError:
        return id(value)


def _referred_to(value: Any) -> Iterable[Any]:
    """What the user's code can read through `value`. Installed code is taken to stay as it is."""
    if inspect.ismethod(value):
        return value.__self__, value.__func__
    if isinstance(value, property):
        return [value.fget]
    if inspect.isfunction(value) and _is_users(value.__globals__.get("__name__", "")):
        return _variables(value)
    if isinstance(value, type):
        classes = [one for one in value.__mro__ if _is_users(one.__module__)]
        return [
            member
            for one in classes
            for name, member in vars(one).items()
            if callable(member) or not name.startswith("__")
        ]
    attributes = getattr(value, "__dict__", {})
    is_namespace = isinstance(value, types.SimpleNamespace | argparse.Namespace)
    if is_namespace or _is_users(type(value).__module__):
        return type(value), *attributes.values()
    return [attributes.get("__wrapped__")]  # as in a method that Flax has decorated


def _variables(function: Any) -> Iterator[Any]:
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # the variable has no value yet
            continue
    global_names, attribute_names = _names(function.__code__)
    for value in map(function.__globals__.get, global_names):
        yield value
        if inspect.ismodule(value) and _is_users(value.__name__):
            yield from map(vars(value).get, attribute_names)


@functools.lru_cache(1024)
def _names(code: types.CodeType) -> tuple[list[str], list[str]]:
    """The globals that some code reads, and all names in it, with those of its inner functions."""
    loaded = [one.argval for one in dis.get_instructions(code) if one.opname == "LOAD_GLOBAL"]
    names = list(code.co_names)
    for inner_loaded, inner_names in map(_names, filter(inspect.iscode, code.co_consts)):
        loaded += inner_loaded
        names += inner_names
    return loaded, names


def _is_users(module: str) -> bool:
    """Whether the module of this name is no part of Python, covjax or an installed package."""
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    if package in sys.stdlib_module_names or package in ("covjax", "jax", "jaxlib", "flax"):
        return False
    return package == "__main__" or "-packages" not in file
