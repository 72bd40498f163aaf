"""What the engine keeps on disk: finished chunks and compiled programs."""

import errno
import os
import subprocess
import sys
import zlib
from pathlib import Path

import jax
import numpy as np
import pytest

from covjax import Runner
from covjax.execution import Job, disk_cache
from covjax.execution.store import Store

DAMAGE = {
    "emptied": lambda content: b"",
    "cut short": lambda content: content[:-9],
    "ending in zeros": lambda content: content[:-16] + bytes(16),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_chunk_is_computed_again(damage, tmp_path):
    computed = []

    def compute(worker, shared, chunk):
        computed.append(chunk)
        return [np.full(9, chunk + 0.1)]

    jobs = [Job(compute, None, chunk) for chunk in range(3)]
    first = Runner(store=Store(tmp_path)).map(jobs)
    victim = sorted(tmp_path.iterdir())[1]
    victim.write_bytes(DAMAGE[damage](victim.read_bytes()))
    for _ in range(2):
        np.testing.assert_array_equal(Runner(store=Store(tmp_path)).map(jobs), first)
    assert computed[3:] == [1]


def test_a_full_disk_leaves_no_part_of_a_chunk(tmp_path, monkeypatch):
    def write_half(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(OSError, match="No space"):
        Store(tmp_path).put("chunk", [np.ones(9)])
    assert not list(tmp_path.iterdir())


def test_damaged_compiled_programs_heal(tmp_path):
    code = "import covjax, jax; covjax.configure(); [jax.jit(lambda: n)() for n in range(3)]"
    settings = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    settings["COVJAX_CACHE_DIR"] = str(tmp_path)
    run = [sys.executable, "-W", "error::UserWarning", "-c", code]
    subprocess.run(run, env=settings, check=True)
    entries = list(tmp_path.glob("compiled/*-cache"))
    for entry, damage in zip(entries, DAMAGE.values(), strict=True):
        entry.write_bytes(damage(entry.read_bytes()))
    subprocess.run(run, env=settings, check=True)
    assert all(disk_cache.decompress_executable(entry.read_bytes()) for entry in entries)


def test_the_oldest_compiled_programs_go_beyond_the_limit(tmp_path, monkeypatch):
    folder, content = tmp_path / "compiled", zlib.compress(b"a program")
    folder.mkdir()
    (folder / "checked").touch()
    for age in range(5):
        (folder / f"{age}-cache").write_bytes(content)
        os.utime(folder / f"{age}-cache", (1000 - age, 1000 - age))
    monkeypatch.setenv("COVJAX_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 2 * len(content))
    before = jax.config.values["jax_compilation_cache_dir"]
    try:
        jax.config.update("jax_compilation_cache_dir", str(folder))
        disk_cache.tidy()
    finally:
        jax.config.update("jax_compilation_cache_dir", before)
    assert sorted(path.name for path in folder.glob("*-cache")) == ["0-cache", "1-cache"]
