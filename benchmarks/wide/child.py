"""One timed process: `python -m benchmarks.wide.child CASE ROLE`, in the case's folder.

The role is "inputs", "command", "python" or a peer's name. The last line printed is JSON.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.wide.cases import CASES, Case
from benchmarks.wide.files import WORKLOADS
from benchmarks.wide.phases import sampled


def make_inputs(case: Case) -> dict[str, Any]:
    if case.inputs:
        getattr(importlib.import_module("benchmarks.wide.inputs"), case.inputs[0])(*case.inputs[1:])
    return {}


def run_command(case: Case) -> dict[str, Any]:
    with sampled() as seconds:
        from covjax.cli import main

        try:
            main([*case.command, "--out=run", "--overwrite"])
        except SystemExit as end:
            if end.code:
                raise
    return {"phases": seconds}


def run_python(case: Case) -> dict[str, Any]:
    with sampled() as seconds:
        case.twin(None)
    ended, compilations = time.time(), []
    import jax.monitoring

    from benchmarks.wide.recording import Recorder

    jax.monitoring.register_event_duration_secs_listener(
        lambda name, *_, **__: compilations.append(name)
    )
    runners: list[Recorder] = []

    def record() -> None:
        runners.append(Recorder())
        case.twin(runners[-1])

    again, runner = _seconds(record), runners[0]
    cores, platform = runner.capacity()
    workloads = [work._asdict() for work in runner.workloads()]
    listed = {"cores": cores, "platform": platform, "workloads": workloads}
    Path(WORKLOADS).write_text(json.dumps(listed))
    compiled = sum(name.endswith("backend_compile_duration") for name in compilations)
    return {"ended": ended, "again": again, "compiled": compiled, "phases": seconds}


def run_peer(peer: Callable[[], Any]) -> dict[str, Any]:
    """The first call writes its table, as a command does; the second does not, like a twin."""
    if (table := peer()) is not None:
        table.to_csv("peer.csv", index=False)
    return {"ended": time.time(), "again": _seconds(peer)}


def _seconds(call: Callable[[], Any]) -> float:
    """The best of as many calls as fit into a second."""
    times: list[float] = []
    while sum(times) < 1:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    case, role = CASES[sys.argv[1]], sys.argv[2]
    own = {"inputs": make_inputs, "command": run_command, "python": run_python}
    print(json.dumps(own[role](case) if role in own else run_peer(case.peers[role])))
