"""The options that programs are compiled with."""

from typing import Any

import jax

CPU_OPTIONS: dict[str, Any] = {
    # Gain: 1.1× to 1.4×.
    "xla_cpu_prefer_vector_width": 512,
    # Level 3 takes longer, and unrolls loops of 32 before it vectorises, which leaves them scalar.
    # Gain: up to 1.3×.
    "xla_backend_optimization_level": 2,
    # Each core has a fit of its own, so handing parts of a step to other threads only costs time.
    # Gain: up to 1.12× and 1.08×.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}

GPU_OPTIONS: dict[str, Any] = {
    # Despite its name, it lets any elementwise product join a matrix kernel: see `elu_as_product`.
    "xla_gpu_experimental_enable_subchannel_dequantisation_fusion": True,
}


def compile_for(platform: str, lowered: jax.stages.Lowered) -> jax.stages.Compiled:
    """Compile with the platform's options, less any that this release of XLA refuses."""
    options = dict({"cpu": CPU_OPTIONS, "gpu": GPU_OPTIONS}.get(platform, {}))
    while True:
        try:
            return lowered.compile(options)
        except jax.errors.JaxRuntimeError as error:
            refused = [name for name in options if name in str(error)]
            if not refused:
                raise
            del options[refused[0]]
