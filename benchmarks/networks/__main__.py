"""Microseconds per model and step, beside PyTorch and Keras, on all cores or the GPU.

    python -m benchmarks.networks [NAME ...] [--precision bfloat16] [--out FOLDER]

Compiling is not timed. Contenders take turns, and each keeps its best round. On a CPU, PyTorch
runs a process per core, and tries ensembles of several sizes. On a GPU, everyone trains 3 models
and then 1,000.
"""

import argparse
import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.networks.teams import CONTENDERS, Team
from benchmarks.networks.workloads import Workload
from benchmarks.results import Machine, publish, ratio_bars

WORKLOADS = {
    "district": Workload("mlp", (50,) * 15, features=7, batch=100, batches=450),
    **{
        network: Workload(network, (32, 32), features=6, batch=32, batches=200, window=5)
        for network in ("cnn", "lstm", "gru")
    },
}


def entries(contender: str, work: Workload, machine: Machine) -> Iterator[tuple[int, Workload]]:
    """A contender's set-ups, as processes and what each trains. A round takes seconds."""
    ensemble = "ensemble" in contender
    if contender == "Keras" and work.network != "mlp":
        return
    if machine.platform == "gpu":
        yield (
            1,
            work._replace(epochs=4, models=work.models if ensemble or contender == "covjax" else 1),
        )
    elif contender == "covjax":
        yield 1, work._replace(models=4 * machine.cores, epochs=4 if work.network == "mlp" else 40)
    elif ensemble:
        for models in (4, 8, 16) if work.network == "mlp" else (16, 64, 128):
            yield machine.cores, work._replace(models=models)
    else:
        yield 1 if contender == "Keras" else machine.cores, work._replace(epochs=2)


def race(work: Workload, contenders: list[str], rounds: int, machine: Machine) -> dict[str, float]:
    field = [(name, *entry) for name in contenders for entry in entries(name, work, machine)]
    teams = {name: Team(processes) for name, processes, _ in field}
    best: dict[str, float] = {}
    with contextlib.ExitStack() as stack:
        for team in teams.values():
            stack.callback(team.close)
        for name, _, own in field:
            teams[name].train(name, own)
        for name, _, own in field * rounds:
            start, steps = time.perf_counter(), teams[name].train(name, own)
            best[name] = min(best.get(name, 1e9), (time.perf_counter() - start) / steps * 1e6)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORKLOADS))
    parser.add_argument("--only", choices=CONTENDERS, action="append")
    parser.add_argument("--precision", choices=["default", "bfloat16"], default="default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark-networks"))
    options, rows = parser.parse_args(), {}
    if unknown := set(options.names) - set(WORKLOADS):
        parser.error(f"there is no {unknown.pop()!r}; choose from {', '.join(WORKLOADS)}")
    machine, contenders = Machine.find(), options.only or list(CONTENDERS)
    for name in options.names or WORKLOADS:
        for models in (3, 1000) if machine.platform == "gpu" else (1,):
            work = WORKLOADS[name]._replace(models=models, precision=options.precision)
            label = f"{name}, {models:,} models" if models > 1 else name
            rows[label] = race(work, contenders, options.rounds, machine)
    table = pd.DataFrame(rows).T
    peers = table.drop(columns="covjax", errors="ignore")
    table["ratio"] = peers.min(axis=1) / table.get("covjax", float("nan"))
    print("µs per model and step; ratio is the fastest peer's over covjax's")
    print(table.round(2).to_string(na_rep=""))
    ratios, inches = table[["ratio"]], (6, 1 + len(table) / 3)
    publish(options.out, machine, table, lambda f: ratio_bars(f.subplots(), ratios), inches)
    print(f"Wrote results.json and chart.png to {options.out}")


if __name__ == "__main__":
    main()
