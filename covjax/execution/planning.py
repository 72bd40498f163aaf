"""Cutting a group of variants into stacks that suit the device, and the stacks into chunks.

A stack's size affects rounding. So on a CPU it follows from the work alone, never from the clock
or the number of workers, and a resumed or distributed run gives the same bytes.
"""

import itertools
from typing import Any, NamedTuple

import jax
import numpy as np

from covjax.execution.costs import StepCost
from covjax.execution.grouping import Group
from covjax.execution.recent import Recent
from covjax.execution.variants import DATA_FIELDS
from covjax.training.fingerprints import fingerprint
from covjax.xla.copies import copying_pays

# The figures for a CPU come from the seen cases of `benchmarks.small`. A GPU's are estimates.
#
# A chunk takes one core at most about this long, which is the work that a broken run can lose.
_CHUNK_SECONDS = 1.5
# A stack that takes one core no longer than this is brief, and needs no progress report.
_BRIEF_SECONDS = 0.5
# A GPU gets through about this many times as much work as a core.
GPU_SPEED = 200
# Python takes this long to start a stack, and a thread to start a chunk.
_CALL_SECONDS, _LEAST_CHUNK_SECONDS = 300e-6, 0.01
# A stack whose step computes more values than this no longer stays in a core's cache.
_CACHED_VALUES = 2**21
# Smaller stacks leave work for more cores, so they may take this many times as long on two.
_TOLERANCE = 1.1
# A stack waits for its slowest fit. Each doubling adds about this share, if fits can stop early.
_WAITING = 0.15
# With this many variants to a set of rows, each stack is given one set, which its lanes share.
_SHARERS = 8
# A stack on a GPU takes at most about this much memory, and has at most this many lanes.
_GPU_CHUNK_BYTES, _GPU_LANES = 2**32, 4096

_chosen_lanes: Recent[int] = Recent(128)  # choosing takes as long as a small fit


class Chunk(NamedTuple):
    """Stacks that one worker trains in turn.

    Attributes:
        members: the variants, by their places in the group.
        ends: where in `members` each stack ends.
        lanes: the size that each stack is filled up to.
        mapped: for each leaf of a variant, whether it differs within a stack.
        seconds: roughly what one core needs.
        brief: a stack is trained in one call, without reports of its progress.
        lengthy: the group keeps each core so busy that it gains from its own copy of the program.
    """

    members: np.ndarray
    ends: np.ndarray
    lanes: int
    mapped: tuple[bool, ...]
    seconds: float
    brief: bool
    lengthy: bool


def plan(group: Group, workers: int, platform: str, lanes: int | None) -> list[Chunk]:
    """Chunks of like cost, with `lanes` variants to a stack, or else as many as pay."""
    engine, count, on_cpu = group.engine, len(group.sizes), platform == "cpu"
    sharing = on_cpu and count >= _SHARERS * (group.data.max() + 1)
    # Neighbours have about as many rows, so that no lane waits long for another.
    order = np.lexsort((group.data, -group.sizes))
    sets = group.data[order] if sharing else np.zeros(count, int)
    sizes, lengths = group.sizes[order], np.array(engine.blueprint.lengths or [group.sizes.max()])
    work = _Work(
        steps=engine.recipe.epochs * -(-sizes // (engine.recipe.batch_size or sizes[0])),
        shares=lengths[lengths.searchsorted(sizes)] / lengths[-1],
        ends=np.flatnonzero(np.diff(sets, append=-1)) + 1,
    )
    if lanes:
        lanes = work.even(lanes)
    elif on_cpu:
        problem = work, engine.cost, engine.state.best is not None
        lanes = _chosen_lanes.get(fingerprint(problem), lambda: _cpu_lanes(*problem))
    else:
        lanes = _gpu_lanes(group, work, workers)
    starts = work.starts(lanes)
    seconds = work.seconds(starts, lanes, engine.cost)
    brief = bool(seconds.max() <= _BRIEF_SECONDS * (1 if on_cpu else GPU_SPEED))
    mapped = group.arrays.differing(DATA_FIELDS if sharing else ())
    lengthy = on_cpu and copying_pays(seconds.sum() / workers)
    bounds, chunks = np.append(starts, count), []
    for first, end in _cuts(seconds, workers, on_cpu):
        members, ends = order[bounds[first] : bounds[end]], bounds[first + 1 : end + 1]
        cost = seconds[first:end].sum()
        chunks.append(Chunk(members, ends - bounds[first], lanes, mapped, cost, brief, lengthy))
    return chunks


def _cuts(seconds: np.ndarray, workers: int, on_cpu: bool) -> list[tuple[int, int]]:
    """Each chunk's first stack and the next one's. Small chunks let the workers end together."""
    total = seconds.sum()
    budget = min(max(total / (16 * workers), _LEAST_CHUNK_SECONDS), _CHUNK_SECONDS, total / workers)
    middles = np.cumsum(seconds) - seconds / 2
    chunk_of = middles // budget if on_cpu else np.arange(len(seconds))
    firsts = np.flatnonzero(np.diff(chunk_of, prepend=-1)).tolist()
    return list(zip(firsts, [*firsts[1:], len(seconds)], strict=True))


class _Work(NamedTuple):
    """The variants' work, in falling order.

    Attributes:
        steps: how many each takes.
        shares: the length of each one's batch, as a share of the longest.
        ends: of the runs of variants that no stack may cross.
    """

    steps: np.ndarray
    shares: np.ndarray
    ends: np.ndarray

    def starts(self, lanes: int) -> np.ndarray:
        """Where each stack starts."""
        runs = itertools.pairwise([0, *self.ends])
        return np.concatenate([np.arange(first, end, lanes) for first, end in runs])

    def seconds(self, starts: np.ndarray, lanes: int, cost: StepCost) -> np.ndarray:
        step = cost.fixed + lanes * cost.per_lane * self.shares[starts]
        return _CALL_SECONDS + self.steps[starts] * step

    def even(self, most: int) -> int:
        """The fewest lanes that make no more stacks than `most` lanes would."""
        longest = int(np.diff(self.ends, prepend=0).max())
        return -(-longest // -(-longest // most))


def _cpu_lanes(work: _Work, cost: StepCost, can_stop: bool) -> int:
    """The smallest stacks with which two cores are done about as soon as with any."""
    count, most = len(work.steps), max(_CACHED_VALUES // cost.values, 1)
    doubling = [2**power for power in range(most.bit_length())]
    candidates = {*doubling, *(-(-count // stacks) for stacks in (2, 4, 6, 8))}

    def duration(lanes: int) -> float:
        seconds = work.seconds(work.starts(lanes), lanes, cost)
        odd_one = seconds[-1] * (len(seconds) % 2)  # beside which the other core is idle
        waiting = 1 + can_stop * _WAITING * np.log2(lanes)
        return waiting * max(seconds[0], (seconds.sum() + odd_one) / 2)

    sizes = {work.even(lanes) for lanes in candidates if lanes <= most}
    durations = {lanes: duration(lanes) for lanes in sizes}
    limit = _TOLERANCE * min(durations.values())
    return min(lanes for lanes, seconds in durations.items() if seconds <= limit)


def _gpu_lanes(group: Group, work: _Work, workers: int) -> int:
    """As many as a GPU holds, with a stack for each. A stack that is too large is halved."""
    engine, count = group.engine, len(group.sizes)
    # Beside the state: its copy, the shuffled row numbers, and what a step holds at a time.
    each = 2 * size_in_bytes(engine.state) + 16 * int(group.sizes.max()) + engine.cost.values
    most = int(np.clip(_GPU_CHUNK_BYTES // each, 1, _GPU_LANES))
    lanes = work.even(min(most, -(-count // workers)))
    # Calls of nearby sizes share a power of two, if the idle lanes cost less than a program.
    shared = min(most, 1 << (lanes - 1).bit_length())
    lane_seconds = work.steps[0] * engine.cost.per_lane
    is_cheap = lane_seconds * max(1, (shared - lanes) / GPU_SPEED) <= _BRIEF_SECONDS
    return shared if is_cheap else lanes


def size_in_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
