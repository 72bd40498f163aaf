"""Compiling each program once, however many threads want it."""

import functools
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
    """A function for arguments of one shape on one device, compiled on first use."""

    def __init__(self, function: Callable[..., Any], device: Device, structure: Any, types: Any):
        place = jax.sharding.make_single_device_sharding(device)
        self.device = device
        self._function = jax.jit(function, keep_unused=True)
        self._arguments = structure.unflatten(
            jax.ShapeDtypeStruct(shape, dtype, sharding=place) for shape, dtype in types
        )
        self._lock = threading.Lock()
        self._compiled: Any = None

    def compiled(self) -> Callable[..., Any]:
        with self._lock:
            if self._compiled is None:
                lowered = self._function.lower(*self._arguments)
                self._compiled = lowered.compile(_options(self.device))
        return self._compiled


def program(function: Callable[..., Any], device: Device, arguments: Any) -> Program:
    leaves, structure = jax.tree.flatten(arguments)
    types = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    with _lookup:
        return _programs(function, device, structure, types)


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
