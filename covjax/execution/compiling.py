"""Compiling each program once, however many threads want it."""

import functools
import itertools
import queue
import threading
from collections.abc import Callable
from typing import Any

import jax

from covjax.execution.devices import Device

_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # Level 3 takes longer, and unrolls loops of 32 before it vectorises, which leaves them scalar.
    "xla_backend_optimization_level": 2,
    # YNNPACK starts a small product sooner than Eigen, but its other kernels are for large arrays.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # Each core has a fit of its own, so handing parts of a step to other threads only costs time.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}

_lookup = threading.Lock()


class Program:
    """A function compiled for arguments of one shape on one device."""

    def __init__(self, function: Callable[..., Any], device: Device, structure: Any, types: Any):
        place = jax.sharding.make_single_device_sharding(device)
        self._device = device
        self._function = jax.jit(function, keep_unused=True)
        self._arguments = structure.unflatten(
            jax.ShapeDtypeStruct(shape, dtype, sharding=place) for shape, dtype in types
        )
        self._lock = threading.Lock()
        self._first: Any = None
        self._copies = itertools.count()
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def compile(self) -> "Program":
        with self._lock:
            if self._first is None:
                self._first = self._copy()
                self._idle.put(self._first)
        return self

    def __call__(self, *arguments: Any) -> Any:
        return self._first(*arguments)

    def alone(self, *arguments: Any) -> Any:
        """The same, in a copy that no other thread is running.

        Threads that share one contend for its scratch space, which costs a twentieth on two cores.
        """
        try:
            own = self._idle.get_nowait()
        except queue.Empty:
            own = self._copy()
        try:
            return jax.block_until_ready(own(*arguments))
        finally:
            self._idle.put(own)

    def _copy(self) -> Any:
        # An idle option, which JAX's cache in memory tells apart and its cache on disk does not.
        options: Any = _options(self._device) | {"xla_dump_max_hlo_modules": next(self._copies)}
        return self._function.lower(*self._arguments).compile(options)


def program(function: Callable[..., Any], device: Device, arguments: Any) -> Program:
    leaves, structure = jax.tree.flatten(arguments)
    types = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    with _lookup:
        found = _programs(function, device, structure, types)
    return found.compile()


_programs = functools.lru_cache(maxsize=1024)(Program)


@functools.cache
def _options(device: Device) -> dict[str, Any]:
    wanted = _CPU_OPTIONS if device.platform == "cpu" else {}
    return {name: value for name, value in wanted.items() if _is_known(name, value)}


def _is_known(name: str, value: Any) -> bool:
    try:  # XLA's options come and go between releases, and an unknown one is an error.
        jax.jit(lambda: 0).lower().compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True
