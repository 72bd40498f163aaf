"""NumPy, Arrow and XLA release the interpreter's lock, so threads are enough to use the cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds its own temporaries, and beyond this many they mostly wait for memory.
_MOST = 8


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`function` of each item, in order. Of several errors, the first item's is raised."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST)) as pool:
        return list(pool.map(function, items))
