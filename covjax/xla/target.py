"""The platform that a program is traced for, which need not be JAX's default one."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import jax

_platform: ContextVar[str | None] = ContextVar("platform", default=None)


@contextlib.contextmanager
def tracing_for(platform: str) -> Iterator[None]:
    """Within this block, layouts are chosen for `platform`. They change speed, not results."""
    token = _platform.set(platform)
    try:
        yield
    finally:
        _platform.reset(token)


def is_for_cpu() -> bool:
    return (_platform.get() or jax.default_backend()) == "cpu"
