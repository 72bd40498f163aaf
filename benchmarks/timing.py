"""What the benchmarks share: running contenders in fresh processes, and printing results."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
# The variable that tells a peer in another process whether covjax is on a "cpu" or a "gpu".
PLATFORM = "BENCHMARK_PLATFORM"


class Measured(NamedTuple):
    seconds: float
    peak_megabytes: float
    output: str


def measure(
    arguments: Sequence[str],
    cache: str | None = None,
    folder: str | Path = ROOT,
    python: str = sys.executable,
) -> Measured:
    """Run Python on `arguments` in `folder`. Without a `cache` folder, it starts cold.

    The peak memory is that of the largest process, if it starts others.
    """
    with (
        tempfile.TemporaryDirectory() as empty,
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as errors,
    ):
        caches = dict.fromkeys(
            ["JAX_COMPILATION_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"], cache or empty
        )
        environment = os.environ | caches | {"PYTHONPATH": str(ROOT)}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"  # as `configure` sets it
        start = time.perf_counter()
        process = subprocess.Popen(
            [python, *arguments], stdout=output, stderr=errors, env=environment, cwd=folder
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0), errors.seek(0)
        if process.returncode:
            raise ChildProcessError(f"{' '.join(arguments)} failed:\n{errors.read()[-1500:]}")
        unit = 1 if sys.platform == "darwin" else 1024  # macOS counts bytes, and Linux KiB
        return Measured(seconds, usage.ru_maxrss * unit / 2**20, output.read())


def show(results: Mapping[str, float], as_json: bool, unit: str = "") -> None:
    if as_json:
        print(json.dumps(results))
        return
    for name, value in results.items():
        print(f"{name:32s} {value:10.1f} {unit}")
