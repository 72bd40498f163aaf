"""Compiling each program once, however many threads want it, and keeping only the latest."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from covjax.execution import disk_cache
from covjax.execution.devices import Device, TracingSettings
from covjax.execution.recent import Recent
from covjax.xla.copies import Copies
from covjax.xla.options import compile_for

# Only this many programs stay in memory. A judgement.
# Each takes about 16 MB, and 250 of the 65,530 memory maps that Linux allows a process.
KEPT_PROGRAMS = 40


class Program(NamedTuple):
    """A function compiled for arguments of one shape on one device."""

    run: jax.stages.Compiled
    scratch_bytes: int
    """The memory that a call takes beyond its arguments."""


_programs: Recent[Program] = Recent(KEPT_PROGRAMS)
# A GPU's programs are compiled ahead of time, and once for each card, so more are kept.
_gpu_programs: Recent[Program] = Recent(8 * KEPT_PROGRAMS)
_copies: Recent[Copies] = Recent(3)  # each holds a program for every core
_compilations = itertools.count(1)


def program(function: Callable[..., Any], device: Device, arguments: Any) -> Program:
    """`function`, compiled for pytrees of arrays like `arguments`."""
    leaves, structure = jax.tree.flatten(arguments)
    types = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    key = function, device, structure, types, TracingSettings.current()
    kept = _programs if device.platform == "cpu" else _gpu_programs
    return kept.get(key, lambda: _compile(function, device, arguments))


def with_copies(function: Callable[..., Any], device: Device, arguments: Any) -> Copies:
    """`program` for long work on a CPU, where each thread runs a copy of its own."""
    first, shapes = program(function, device, arguments).run, _shapes(arguments, device)
    return _copies.get(first, lambda: Copies(first, lambda: _compile(function, device, shapes).run))


def _shapes(arguments: Any, device: Device) -> Any:
    place = jax.sharding.make_single_device_sharding(device)
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place), arguments)


def _compile(function: Callable[..., Any], device: Device, arguments: Any) -> Program:
    # JAX keeps what it compiles for as long as the function lives, so it gets a new one.
    def own(*arguments: Any) -> Any:
        return function(*arguments)

    own.__name__ = getattr(function, "__name__", "program")
    lowered = jax.jit(own, keep_unused=True).lower(*_shapes(arguments, device))
    compiled = compile_for(device.platform, lowered)
    if next(_compilations) % KEPT_PROGRAMS == 0:
        disk_cache.tidy()
    memory = compiled.memory_analysis()
    scratch_bytes = memory.temp_size_in_bytes + memory.output_size_in_bytes if memory else 0
    return Program(compiled, scratch_bytes)
