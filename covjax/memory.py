"""The one check that a job fits in memory, so that it is refused instead of killed.

The machine, a container and a batch queue may each set a limit, and the tightest one counts.
"""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from covjax.errors import InputError

_PROCESS = Path("/proc/self")
# By the kernel's name for cgroups v1 and v2: the file with a group's limit, the file with its
# use, and the prefix of the lines in memory.stat that include the groups below it.
_CGROUP_FILES = {
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}
# Slurm grants MiB for each node, CPU or GPU. Each grant is listed with the variable that counts.
_SLURM_GRANTS = {
    "SLURM_MEM_PER_NODE": "",
    "SLURM_MEM_PER_CPU": "SLURM_CPUS_ON_NODE",
    "SLURM_MEM_PER_GPU": "SLURM_GPUS_ON_NODE",
}


def require_memory(what: str, needed: int, advice: str) -> None:
    """Raise an `InputError` unless `needed` more bytes fit.

    `what` is the subject of the message ("Keeping 900 fits"), and `advice` its last sentence.
    """
    free = free_memory()
    if needed > free:
        raise InputError(
            f"{what} needs at least {math.ceil(needed / 2**20):,} MiB of memory, and "
            f"{free // 2**20:,} MiB is free. {advice}"
        )


def free_memory() -> int:
    """The bytes that this process can still take, within its cgroups' and Slurm's limits."""
    return max(0, min([psutil.virtual_memory().available, *_cgroup_room(), *_slurm_room()]))


def _slurm_room() -> Iterator[int]:
    """What is left of the job's grant. Slurm may enforce it by polling, without any cgroup."""
    for grant, counter in _SLURM_GRANTS.items():
        each, count = os.environ.get(grant, ""), os.environ.get(counter, "1")
        if each.isdecimal() and count.isdecimal() and int(each):  # 0 grants the whole node
            yield int(each) * int(count) * 2**20 - psutil.Process().memory_info().rss


def _cgroup_room() -> Iterator[int]:
    """What is left in each group that holds this process and has a limit."""
    for version, folder in _cgroups():
        limit_file, usage_file, prefix = _CGROUP_FILES[version]
        # A group without a limit has no such file, or says "max" in it.
        with contextlib.suppress(OSError, ValueError):
            limit = int((folder / limit_file).read_text())
            used = int((folder / usage_file).read_text())
            lines = (folder / "memory.stat").read_text().splitlines()
            sizes = dict(line.split() for line in lines)
            # Cached files count as use, but the kernel drops them before it kills anything.
            cached = sum(int(sizes.get(prefix + k, 0)) for k in ("active_file", "inactive_file"))
            yield limit - used + cached


def _cgroups() -> Iterator[tuple[str, Path]]:
    """The version and folder of this process's memory group, and of every group above it."""
    try:
        memberships = os.fsdecode((_PROCESS / "cgroup").read_bytes()).splitlines()
        mounts = os.fsdecode((_PROCESS / "mountinfo").read_bytes()).splitlines()
    except OSError:  # not Linux
        return
    groups = {}
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:
            groups["cgroup2"] = Path(group)
        elif "memory" in controllers.split(","):
            groups["cgroup"] = Path(group)
    for mount in mounts:
        place, _, filesystem = mount.partition(" - ")
        version = filesystem.split()[0]
        # A container often mounts its own group, `top`, and none of those above it.
        top, mount_point = place.split()[3:5]
        if version in groups and groups[version].is_relative_to(top):
            own = groups[version].relative_to(top)
            yield from ((version, mount_point / group) for group in (own, *own.parents))
