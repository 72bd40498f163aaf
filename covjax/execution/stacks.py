"""Training one chunk: its stacks in turn, each under `vmap`."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from covjax.errors import InputError
from covjax.execution.compiling import Program, with_copies
from covjax.execution.devices import local_slots
from covjax.execution.planning import GPU_SPEED, Chunk
from covjax.execution.runner import Arrays, Worker
from covjax.execution.tracing import Blueprint, Engine, Leaves, engine_for
from covjax.execution.variants import VariantArrays
from covjax.memory import require_memory
from covjax.training import Status
from covjax.training.network import shaped_like
from covjax.training.rows import Rows

# The constants in this file are judgements.
#
# A long fit first reports its progress after about this long, and then at this interval.
_FIRST_SECONDS, _REPORT_SECONDS = 0.1, 0.5
# A stack is reviewed this often, and goes on with a quarter of its lanes if the others are done.
_REVIEWS, _SHRINK = 16, 4
# That needs a program of its own, which pays if more is left than a core does in this time.
_SHRINKING_SECONDS = 2.0
# Smaller needs are not checked, since asking for the free memory takes longer than a small fit.
UNCHECKED_BYTES = 2**25
# Shared data up to this size are copied for each stack. Larger data go to the device once a chunk.
_COPIED_BYTES = 2**16


class Shared(NamedTuple):
    """What all chunks of a group have in common."""

    blueprint: Blueprint
    arrays: VariantArrays
    may_overflow: bool


def train_chunk(worker: Worker, shared: Shared, chunk: Chunk) -> Arrays:
    """The leaves of the chunk's fits. A stack that exhausts the device's memory is halved."""
    trainer, lanes, done = _StackTrainer(worker, shared, chunk), chunk.lanes, 0
    parts: list[Arrays] = []
    for end in chunk.ends.tolist():
        while done < end:
            members = chunk.members[done : min(done + lanes, end)]
            try:
                parts.append(trainer.train(members, lanes, done))
                done += len(members)
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                # JAX raises the first on a program's first call, and the second on later ones.
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                if lanes == 1:
                    raise InputError(
                        "one fit does not fit in the device's memory; use a smaller batch or model"
                    ) from error
                lanes = -(-lanes // 2)
    leaves = [np.concatenate(leaf) for leaf in zip(*parts, strict=True)]
    if shared.may_overflow:
        _retry_without_filler(worker, shared, chunk.members, trainer.engine, leaves)
    return leaves


def compile_chunk(worker: Worker, shared: Shared, chunk: Chunk) -> dict[str, Program]:
    """The programs that `train_chunk` starts with, by name. Nothing is put on the device."""
    example, lanes = shared.arrays.one(0), chunk.lanes
    engine = engine_for(shared.blueprint, example, worker.device.platform)

    def in_stack(leaf: Any, is_mapped: bool = True) -> Any:
        axis = (lanes,) if is_mapped and lanes > 1 else ()
        return jax.ShapeDtypeStruct((*axis, *leaf.shape), leaf.dtype)

    variant = list(map(in_stack, jax.tree.leaves(example), chunk.mapped))
    state = list(map(in_stack, jax.tree.leaves(engine.state)))
    in_parts: dict[str, list[Any]] = {
        "init": [],
        "advance": [state, np.int32(0)],
        "finish": [state],
    }
    mapped = chunk.mapped if lanes > 1 else None
    return {
        name: worker.compile(engine.stacked(name, mapped), *before, variant)
        for name, before in ({"whole": []} if chunk.brief else in_parts).items()
    }


class _StackTrainer:
    """Trains the stacks of one chunk."""

    def __init__(self, worker: Worker, shared: Shared, chunk: Chunk) -> None:
        self.worker, self.chunk = worker, chunk
        self.engine = engine_for(shared.blueprint, shared.arrays.one(0), worker.device.platform)
        leaves = jax.tree.leaves(shared.arrays.values)
        self._columns = list(zip(leaves, shared.arrays.codes, chunk.mapped, strict=True))
        self._variants = len(shared.arrays.codes[0])
        self._placed: dict[int, tuple[int, Any]] = {}
        self._programs: dict[tuple[str, int], Callable[..., Leaves]] = {}

    def train(self, members: np.ndarray, lanes: int, done: int) -> Arrays:
        """The leaves of one stack's fits, after `done` variants of the chunk."""

        def report(share: float) -> None:
            self.worker.report((done + share * len(members)) / len(self.chunk.members))

        report(0)
        variant = self._stack(members, lanes)
        if self.chunk.brief:
            fits = self._call("whole", lanes, variant)
        else:
            variant = jax.device_put(variant, self.worker.device)
            state = self._proceed(self._call("init", lanes, variant), variant, lanes, report)
            fits = self._call("finish", lanes, state, variant)
        arrays = map(np.asarray, fits)
        return [leaf[None] if lanes == 1 else leaf[: len(members)] for leaf in arrays]

    def _stack(self, members: np.ndarray, lanes: int) -> Leaves:
        """The variants' leaves. The last variant fills any spare lanes."""
        filled = members[np.minimum(np.arange(lanes), len(members) - 1)]
        leaves = []
        for place, (values, codes, is_mapped) in enumerate(self._columns):
            leaves.append(values[codes[filled if is_mapped and lanes > 1 else members[0]]])
            if not is_mapped and leaves[-1].nbytes > _COPIED_BYTES:
                code = codes[members[0]]
                if self._placed.get(place, (None,))[0] != code:
                    self._placed[place] = code, jax.device_put(leaves[-1], self.worker.device)
                leaves[-1] = self._placed[place][1]
        return leaves

    def _call(self, name: str, lanes: int, *arguments: Any) -> Leaves:
        if (name, lanes) not in self._programs:
            self._programs[name, lanes] = self._compile(name, lanes, arguments)
        return self._programs[name, lanes](*arguments)

    def _compile(self, name: str, lanes: int, arguments: Any) -> Callable[..., Leaves]:
        function = self.engine.stacked(name, self.chunk.mapped if lanes > 1 else None)
        program = self.worker.compile(function, *arguments)
        if self.worker.device.platform != "cpu":
            return program.run
        if program.scratch_bytes > UNCHECKED_BYTES:
            at_once = min(len(local_slots()), -(-self._variants // lanes))
            advice = "Use smaller batches or smaller layers."
            require_memory("Training this model", at_once * program.scratch_bytes, advice)
        if self.chunk.lengthy and name in ("advance", "whole"):
            return with_copies(function, self.worker.device, arguments)
        return program.run

    def _proceed(
        self, state: Leaves, variant: Leaves, lanes: int, report: Callable[[float], None]
    ) -> Leaves:
        """Train to the end, pausing to report progress and to drop finished variants.

        The clock decides when to report, but never when to drop: a stack's size affects rounding.
        """
        shapes, total = self.engine.state, self.engine.recipe.epochs
        seconds = self.chunk.seconds / len(self.chunk.ends) * lanes / self.chunk.lanes
        seconds /= 1 if self.worker.device.platform == "cpu" else GPU_SPEED
        review = -(-total // _REVIEWS) if lanes >= 2 * _SHRINK else total
        stride = max(1, int(total * _FIRST_SECONDS / seconds))
        epoch = int(np.max(np.asarray(shaped_like(shapes, state).epoch)))
        while True:
            began, epochs = time.perf_counter(), min(stride, review - epoch % review)
            state = self._call("advance", lanes, state, np.int32(epochs), variant)
            epoch += epochs
            running = np.asarray(shaped_like(shapes, state).status) == Status.RUNNING
            report(np.where(running, epoch / total, 1).mean())
            if not running.any():
                return state
            stride = max(1, int(epochs * _REPORT_SECONDS / (time.perf_counter() - began)))
            pays = seconds * (1 - epoch / total) > _SHRINKING_SECONDS
            if epoch % review == 0 and running.sum() <= lanes // _SHRINK and pays:
                break
        kept = np.argsort(~running, kind="stable")[: lanes // _SHRINK].astype(np.int32)
        few = self.worker.call(_take, state, kept)
        pairs = zip(variant, self.chunk.mapped, strict=True)
        own = [leaf[kept] if is_mapped else leaf for leaf, is_mapped in pairs]
        few = self._proceed(few, own, len(kept), lambda share: report(1 - (1 - share) / _SHRINK))
        return self.worker.call(_put, state, kept, few)


def _take(state: Leaves, lanes: jax.Array) -> Leaves:
    return [leaf[lanes] for leaf in state]


def _put(state: Leaves, lanes: jax.Array, few: Leaves) -> Leaves:
    return [leaf.at[lanes].set(new) for leaf, new in zip(state, few, strict=True)]


def _retry_without_filler(
    worker: Worker, shared: Shared, members: np.ndarray, engine: Engine, leaves: Arrays
) -> None:
    """Train each diverged fit again on its own rows alone, in case only its filler overflowed."""

    def exact(rows: Rows | None) -> Rows | None:
        return rows and Rows(rows.numbers[: rows.size])

    status = shaped_like(engine.fit, leaves).status
    for place in np.flatnonzero(status == Status.DIVERGED):
        variant = shared.arrays.one(members[place])
        variant = variant._replace(
            rows=exact(variant.rows), validation_rows=exact(variant.validation_rows)
        )
        own = engine_for(shared.blueprint._replace(lengths=()), variant, worker.device.platform)
        alone = worker.call(own.whole, jax.tree.leaves(variant))
        for leaf, value in zip(leaves, alone, strict=True):
            leaf[place] = value
