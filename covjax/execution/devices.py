"""JAX's process-wide settings, and the devices that work runs on."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import jax

from covjax.errors import InputError
from covjax.execution import disk_cache
from covjax.threads import cores

Device = Any


def configure(device: Literal["auto", "cpu", "gpu"] | str = "auto") -> None:
    """Choose the device, take GPU memory as needed, and keep compiled programs between runs.

    Call it before JAX computes anything. Nothing else in covjax changes a JAX setting.

    Args:
        device: "auto" takes a GPU if JAX finds one. "gpu" insists on one, and "cpu" takes none.

    Example:
        >>> configure("auto")  # doctest: +SKIP
    """
    if device not in ("auto", "cpu", "gpu"):
        raise InputError(f"there is no device {device!r}; choose auto, cpu or gpu")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    disk_cache.enable()
    if device == "gpu" and jax.default_backend() != "gpu":
        raise InputError(
            'JAX finds no GPU. For an NVIDIA card, run: pip install "jax[cuda13]". If nvidia-smi '
            'shows CUDA 12, or the card is a V100 or older, take "jax[cuda12]" instead. '
            "To go on without a GPU, choose the device cpu."
        )


class TracingSettings(NamedTuple):
    """JAX's settings that change a program. A `with` block sets them for its own thread only."""

    x64: bool
    matmul_precision: str | None

    @classmethod
    def current(cls) -> "TracingSettings":
        return cls(jax.enable_x64.value, jax.default_matmul_precision.value)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        with jax.enable_x64(self.x64), jax.default_matmul_precision(self.matmul_precision):
            yield


def local_slots(on_host: bool = False) -> list[Device]:
    """A device for each thread: every GPU once, or the CPU once per core that may be used.

    Threads run side by side on one CPU device, and share its compiled programs; with a device
    per core, each program would be compiled once per core. Work `on_host` uses no device, and so
    gets a thread per core beside a GPU too.
    """
    devices = jax.local_devices()
    return [devices[0]] * cores() if on_host or devices[0].platform == "cpu" else devices
