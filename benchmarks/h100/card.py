"""An H100 as XLA describes one, which is all that its compiler needs."""

from importlib import util
from typing import Any

from jax.experimental import topologies

# The public specification of the H100 SXM, in the text form of XLA's GpuTargetConfigProto.
_DESCRIPTION = """
gpu_device_info {
  threads_per_block_limit: 1024
  threads_per_warp: 32
  shared_memory_per_block: 49152
  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  threads_per_core_limit: 2048
  core_count: 132
  fpus_per_core: 128
  block_dim_limit_x: 2147483647
  block_dim_limit_y: 65535
  block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000
  l2_cache_size: 52428800
  clock_rate_ghz: 1.98
  device_memory_size: 84929347584
  cuda_compute_capability { major: 9 }
  registers_per_core_limit: 65536
  registers_per_block_limit: 65536
}
platform_name: "CUDA"
dnn_version_info { major: 9 minor: 10 }
runtime_version { major: 13 minor: 0 patch: 0 }
device_description_str: "NVIDIA H100 80GB HBM3"
"""

# From timing a plain JAX loop for the district network on a real H100. For 3 models its 86 kernels
# took 126 µs a step, and for 1,056 models its 4.9 GB took 1.9 ms.
_SECONDS_PER_KERNEL, _BYTES_PER_SECOND = 1.5e-6, 2.6e12


def h100() -> Any:
    """A device that JAX can compile for, but not run on."""
    if not util.find_spec("jax_cuda13_plugin"):
        raise SystemExit('This needs Linux, Python 3.12 or later, and: pip install ".[h100]"')
    found = topologies.get_topology_desc(
        platform="cuda", target_config=_DESCRIPTION, topology="1x1x1"
    )
    return found.devices[0]


def estimated_seconds(kernel_bytes: list[int]) -> float:
    """Each kernel takes the time to start it or to move its bytes, whichever is longer."""
    return sum(max(_SECONDS_PER_KERNEL, size / _BYTES_PER_SECOND) for size in kernel_bytes)
