"""Compile every command's training programs for an H100, and list what a step takes.

    pip install ".[h100]"
    python -m benchmarks.h100 [WORD ...] [--plain] [--out FOLDER]

It needs Linux and Python 3.12, but no GPU. Each command first runs on the CPU, to find what it
trains. Kernels, bytes and memory are read from the compiled programs. The times are estimates: a
real card would also tune each matrix kernel, and may then fuse differently.
"""

import argparse
import contextlib
import dataclasses
import math
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
import pandas as pd

from benchmarks.h100.card import estimated_seconds, h100
from benchmarks.h100.kernels import CompiledText
from benchmarks.networks.__main__ import WORKLOADS
from benchmarks.networks.workloads import problem
from benchmarks.wide.cases import CASES
from benchmarks.wide.child import make_inputs
from covjax.execution import Job, Runner, Worker
from covjax.execution.grouping import Group, Grouper
from covjax.execution.planning import plan
from covjax.execution.stacks import Shared, compile_chunk, train_chunk
from covjax.execution.tracing import engine_for
from covjax.execution.variants import by_field
from covjax.models import activations
from covjax.xla import stacking

_STACKS = {
    f"{name}, {models:,} models": (name, models) for name in WORKLOADS for models in (3, 1056)
}
_COMMANDS = [name for name, case in CASES.items() if case.command and "large" not in name]


@dataclasses.dataclass
class Collector(Runner):
    """Trains as usual, and keeps each group of variants."""

    groups: dict[int, Shared] = dataclasses.field(default_factory=dict)

    def stream(self, jobs: Sequence[Job], label: str) -> Iterator[Any]:
        self.groups |= {id(job.shared): job.shared for job in jobs if job.function is train_chunk}
        return super().stream(jobs, label)


def groups_of(name: str) -> Iterator[Group]:
    """What a case trains, with its engines traced for a GPU."""
    if name in _STACKS:
        network, models = _STACKS[name]
        recipe, *data, variants = problem(WORKLOADS[network]._replace(models=models, epochs=45))
        yield from Grouper(recipe, True, "gpu").groups(by_field(variants, *data), np.arange(models))
        return
    runner = Collector()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        make_inputs(CASES[name])
        CASES[name].twin(runner)
    for blueprint, arrays, _ in runner.groups.values():
        places = np.arange(len(arrays.codes[0]))
        sizes = np.array([arrays.one(place).rows.size for place in places])
        yield Group(engine_for(blueprint, arrays.one(0), "gpu"), arrays, places, sizes, 0 * places)


def describe(group: Group, worker: Worker) -> dict[str, Any]:
    """The figures of the first stack that a GPU would get."""
    chunk, recipe = plan(group, 1, "gpu", None)[0], group.engine.recipe
    programs = compile_chunk(worker, Shared(group.engine.blueprint, group.arrays, False), chunk)
    program = programs.get("whole") or programs["advance"]
    text = program.run.as_text()
    step, products = CompiledText(text).step(), text.count(" dot(")
    held = program.scratch_bytes + program.run.memory_analysis().argument_size_in_bytes
    return {
        "model": type(recipe.module).__name__,
        "weights": sum(leaf.size for leaf in jax.tree.leaves(group.engine.state.network.params)),
        "stack": chunk.lanes,
        "kernels": len(step.kernels),
        "MB a step": sum(step.kernels) / 1e6,
        "host waits": step.waits,
        "TF32": products > text.count("operand_precision={highest,highest}"),
        "memory MB": held / 1e6,
        "estimated µs a model": estimated_seconds(step.kernels) * 1e6 / len(chunk.members),
    }


@contextlib.contextmanager
def without_work_arounds() -> Iterator[None]:
    with (
        mock.patch.object(activations, "is_for_cpu", lambda: True),
        mock.patch.object(stacking, "_FEWEST_STACKED", math.inf),
    ):
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--plain", action="store_true", help="without the work-arounds for a GPU")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark-h100"))
    options, known, rows = parser.parse_args(), [*_STACKS, *_COMMANDS], []
    names = [name for name in known if any(word in name for word in options.words or [""])]
    if not names:
        parser.error(f"no case has that word; there are: {'; '.join(known)}")
    # No cache of compiled programs is set up, because only a real card could load its entries.
    jax.config.update("jax_platforms", "cpu")
    worker = Worker(h100())
    with without_work_arounds() if options.plain else contextlib.nullcontext():
        for name in names:
            print(name, file=sys.stderr)
            rows += [{"case": name} | describe(group, worker) for group in groups_of(name)]
    if not rows:
        sys.exit("These cases train nothing.")
    table = pd.DataFrame(rows).drop_duplicates().round(2)
    print("Compiled for an H100, and not run on one. The last column is an estimate.")
    print(table.to_string(index=False))
    options.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(options.out / "programs.csv", index=False)
    print(f"Wrote programs.csv to {options.out}")


if __name__ == "__main__":
    main()
