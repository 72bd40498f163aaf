"""A copy of a compiled program for each thread that runs it.

Threads that share a program also share its matrix kernels' scratch space, which then moves between
their cores' caches. Gain: up to 1.08× for the district network.
"""

import queue
from collections.abc import Callable
from typing import Any

import jax


class Copies:
    """Calls a program in a copy that no other thread is running. Copies are made as needed."""

    def __init__(self, first: Callable[..., Any], compile_again: Callable[[], Any]) -> None:
        self._copy = compile_again
        self._idle: queue.SimpleQueue[Callable[..., Any]] = queue.SimpleQueue()
        self._idle.put(first)

    def __call__(self, *arguments: Any) -> Any:
        try:
            own = self._idle.get_nowait()
        except queue.Empty:
            own = self._copy()
        try:
            return jax.block_until_ready(own(*arguments))
        finally:
            self._idle.put(own)


def copying_pays(seconds: float) -> bool:
    """Whether a core with this much work gains more than a copy takes to load, or to compile."""
    return seconds > (2 if jax.config.values["jax_compilation_cache_dir"] else 15)
