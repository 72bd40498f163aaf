"""What each work-around in `covjax.xla` gains on a CPU, measured by taking it out.

    python -m benchmarks.tricks [WORD]

The figure is the time without it over the time with it, once compiled. One that is under 1.05 on
all of its cases should be deleted.
"""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from jax import lax

import covjax
from benchmarks.networks import workloads
from benchmarks.networks.__main__ import WORKLOADS
from benchmarks.small import contenders
from benchmarks.small.cases import SEEN
from covjax.execution import compiling, planning, tracing
from covjax.execution.recent import Recent
from covjax.models import sequence
from covjax.xla import functions, layout, options

CASES = {
    "linear": lambda: contenders.by_covjax(SEEN[1]),
    "logistic": lambda: contenders.by_covjax(SEEN[3]),
    "sir": lambda: contenders.by_covjax(SEEN[5]),
    "4 units": lambda: contenders.by_covjax(SEEN[6]),
    "district": lambda: workloads.by_covjax(WORKLOADS["district"]._replace(models=2, epochs=6)),
    "lstm": lambda: workloads.by_covjax(WORKLOADS["lstm"]._replace(models=2, epochs=15)),
}


def without_key(mapping: dict[Any, Any], key: Any) -> Callable[[], Any]:
    rest = {other: value for other, value in mapping.items() if other != key}
    return lambda: mock.patch.dict(mapping, rest, clear=True)


def replaced(module: Any, name: str, value: Any) -> Callable[[], Any]:
    return functools.partial(mock.patch.object, module, name, value)


def rows_first(traced: Any, *batch: Any) -> list[Any]:
    results = layout._replay(traced, [layout._Value(array) for array in batch], len(batch[0]))
    return [result.array for result in results]


# How to take each one out, and the cases that it is meant for.
TRICKS = {
    "rows last": (replaced(tracing, "rows_last", rows_first), ["linear", "4 units"]),
    "barriers": (replaced(layout, "_transposed_copy", lambda x: x.T), ["4 units", "district"]),
    "sums as products": (replaced(layout, "_is_sum_over_rows", lambda *_: False), ["linear"]),
    "whole blocks": (replaced(layout, "_filled", lambda x: x), ["district"]),
    "unrolling": (replaced(layout, "_SHORT_LOOP", 0), ["sir"]),
    "expm1": (without_key(functions.FASTER, lax.expm1_p), ["district"]),
    "log1p": (without_key(functions.FASTER, lax.log1p_p), ["logistic"]),
    "stored": (replaced(sequence, "stored", lambda x: x), ["lstm"]),
    "copies": (replaced(planning, "copying_pays", lambda _: False), ["district"]),
} | {
    name: (without_key(options.CPU_OPTIONS, name), ["logistic", "4 units", "lstm"])
    for name in options.CPU_OPTIONS
}


def arm(remove: Callable[[], Any]) -> Callable[[], Any]:
    """A context in which a trick is removed, with programs of its own."""
    engines, programs = Recent(9), Recent(9)

    @contextlib.contextmanager
    def context() -> Iterator[None]:
        with (
            mock.patch.object(tracing, "_engines", engines),
            mock.patch.object(compiling, "_programs", programs),
            mock.patch.object(planning, "copying_pays", bool),  # as in a long run
            remove(),
        ):
            yield

    return context


def gain(train: Callable[[], Any], whole: Callable[[], Any], lacking: Callable[[], Any]) -> float:
    best = dict.fromkeys([whole, lacking], float("inf"))
    for context in [whole, lacking] * 6:
        with context():
            start = time.perf_counter()
            train()
            best[context] = min(best[context], time.perf_counter() - start)
    return best[lacking] / best[whole]


def main() -> None:
    covjax.configure()
    whole = arm(contextlib.nullcontext)
    for name, (remove, cases) in TRICKS.items():
        if all(word in name for word in sys.argv[1:]):
            gains = [f"{case} {gain(CASES[case](), whole, arm(remove)):.2f}" for case in cases]
            print(f"{name:38}", ", ".join(gains), flush=True)


if __name__ == "__main__":
    main()
