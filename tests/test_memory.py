from types import SimpleNamespace

import psutil
import pytest

from covjax import InputError, memory

GIB = 2**30
V1_UNLIMITED = 9223372036854771712


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """64 GiB free, of which this process has taken 1, and no cgroup or queue."""
    monkeypatch.setattr(memory, "_PROCESS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * GIB))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda self: SimpleNamespace(rss=GIB))
    for name in memory._SLURM_GRANTS:
        monkeypatch.delenv(name, raising=False)


def join(tmp_path, version, group, top="/"):
    line, kind = ("4:cpu,memory:", "cgroup") if version == 1 else ("0::", "cgroup2")
    (tmp_path / "cgroup").write_text(f"9:name=systemd:/\n{line}{group}\n")
    (tmp_path / "mountinfo").write_text(
        "20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
        f"40 36 0:36 {top} {tmp_path / 'groups'} rw,relatime shared:9 - {kind} {kind} rw\n"
    )


def limit(folder, version, most, used=1, cached=0):
    folder.mkdir(parents=True, exist_ok=True)
    half = cached * GIB // 2
    if version == 1:
        files = {"limit_in_bytes": most * GIB or V1_UNLIMITED, "usage_in_bytes": used * GIB}
        files["stat"] = f"inactive_file 0\ntotal_inactive_file {half}\ntotal_active_file {half}"
    else:
        files = {"max": most * GIB or "max", "current": used * GIB}
        files["stat"] = f"anon 5\ninactive_file {half}\nactive_file {half}"
    for name, value in files.items():
        (folder / f"memory.{name}").write_text(f"{value}\n")


def test_without_limits_the_machine_decides():
    assert memory.free_memory() == 64 * GIB


@pytest.mark.parametrize("version", [1, 2])
def test_the_tightest_of_nested_groups_decides_and_cached_files_are_free(tmp_path, version):
    join(tmp_path, version, "/slurm/job_7/step_0/task_0")
    limit(tmp_path / "groups/slurm", version, 40, used=20)
    limit(tmp_path / "groups/slurm/job_7", version, 8, used=7, cached=4)
    limit(tmp_path / "groups/slurm/job_7/step_0/task_0", version, 0)
    limit(tmp_path / "groups/slurm/job_8", version, 2)
    assert memory.free_memory() == 5 * GIB


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("below", ["", "/worker"])
def test_a_container_that_mounts_only_its_own_group(tmp_path, version, below):
    join(tmp_path, version, f"/docker/abc{below}", top="/docker/abc")
    limit(tmp_path / "groups", version, 16)
    limit(tmp_path / f"groups{below}", version, 4)
    assert memory.free_memory() == 3 * GIB


@pytest.mark.parametrize(
    ("variables", "free"),
    [
        ({"MEM_PER_NODE": "4096"}, 3),
        ({"MEM_PER_NODE": "0"}, 64),
        ({"MEM_PER_NODE": "512"}, 0),
        ({"MEM_PER_CPU": "2048", "CPUS_ON_NODE": "4"}, 7),
        ({"MEM_PER_GPU": "8192", "GPUS_ON_NODE": "2"}, 15),
    ],
)
def test_slurm_grants(monkeypatch, variables, free):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert memory.free_memory() == free * GIB


def test_the_refusal_gives_both_sizes_and_the_advice():
    memory.require_memory("This", 64 * GIB, "Do less.")
    with pytest.raises(InputError, match=r"This needs at least 66,560 .* 65,536 MiB .* Do less\."):
        memory.require_memory("This", 65 * GIB, "Do less.")
