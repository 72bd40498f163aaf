"""JAX's process-wide settings, and the devices that work runs on."""

import os
from typing import Any, Literal

import jax
from joblib import cpu_count

from covjax.errors import InputError
from covjax.execution import disk_cache

Device = Any


def configure(device: Literal["auto", "cpu", "gpu"] | str = "auto") -> None:
    """Choose the device, take GPU memory as needed, and keep compiled programs between runs.

    Call it before JAX computes anything. Nothing else in covjax changes a JAX setting.
    """
    if device not in ("auto", "cpu", "gpu"):
        raise InputError(f"there is no device {device!r}; choose auto, cpu or gpu")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    disk_cache.enable()
    if device == "gpu" and jax.default_backend() != "gpu":
        raise InputError(
            'JAX finds no GPU. For an NVIDIA card, run: pip install "jax[cuda13]" '
            "(or use --device cpu)"
        )


def local_slots(on_host: bool = False) -> list[Device]:
    """A device for each thread: every GPU once, or the CPU once per core that may be used.

    Threads run side by side on one CPU device, and share its compiled programs; with a device
    per core, each program would be compiled once per core. Work `on_host` uses no device, and so
    gets a thread per core beside a GPU too.
    """
    devices = jax.local_devices()
    return [devices[0]] * cpu_count() if on_host or devices[0].platform == "cpu" else devices
