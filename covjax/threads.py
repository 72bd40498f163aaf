"""NumPy, Arrow and XLA release the interpreter's lock, so threads are enough to use the cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds its own temporaries, and beyond this many they mostly wait for memory.
_MOST = 8


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`function` of each item, in order. Of several errors, the first item's is raised."""
    with ThreadPoolExecutor(min(cpu_count(), _MOST)) as pool:
        return list(pool.map(function, items))
