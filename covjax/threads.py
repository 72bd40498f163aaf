"""NumPy, Arrow and XLA release the interpreter's lock, so threads are enough to use the cores."""

import functools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# At most this many threads run. A judgement.
# Each holds its own temporaries, and more of them would mostly wait for memory.
_MOST = 8


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`function` of each item, in order. Of several errors, the first item's is raised."""
    items = list(items)
    if len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(min(cores(), _MOST)) as pool:
        return list(pool.map(function, items))


@functools.cache
def cores() -> int:
    """How many cores this process may use. Finding out takes as long as a small fit."""
    return cpu_count()
