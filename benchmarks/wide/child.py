"""One timed process: `python -m benchmarks.wide.child CASE ROLE`, in the case's folder.

The role is "inputs", "once", "twice" or a peer's name. The last line printed is JSON.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from typing import Any

from benchmarks.wide.cases import CASES, TimedFeature
from benchmarks.wide.phases import sampled


def make_inputs(case: TimedFeature) -> dict[str, Any]:
    if case.inputs:
        getattr(importlib.import_module("benchmarks.wide.inputs"), case.inputs[0])(*case.inputs[1:])
    return {}


def run_once(case: TimedFeature) -> dict[str, Any]:
    """The command, or the Python call of a feature that has none."""
    with sampled() as seconds:
        if case.command:
            _command(case.command)
        else:
            case.twin(None)
    return {"phases": seconds, "ended": time.time()}


def run_twice(case: TimedFeature) -> dict[str, Any]:
    """The same, and then the Python call, which finds everything imported and compiled."""
    return run_once(case) | {"again": _seconds(lambda: case.twin(None))}


def run_peer(peer: Callable[[], Any]) -> dict[str, Any]:
    """The first call writes its table, as a command does; the second does not, like a twin."""
    if (table := peer()) is not None:
        if hasattr(table, "write_csv"):  # Polars
            table.write_csv("peer.csv")
        else:
            table.to_csv("peer.csv", index=False)
    return {"ended": time.time(), "again": _seconds(peer)}


def _command(arguments: list[str]) -> None:
    from covjax.cli import main

    try:
        main([*arguments, "--out=run", "--overwrite"])
    except SystemExit as end:
        if end.code:
            raise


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
    own = {"inputs": make_inputs, "once": run_once, "twice": run_twice}
    print(json.dumps(own[role](case) if role in own else run_peer(case.peers[role])))
