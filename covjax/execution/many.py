"""`fit_many`: the engine's pure functions, mapped over variants a chunk at a time."""

import collections
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from covjax.execution.grouping import Group, Grouper
from covjax.execution.planning import plan, size_in_bytes
from covjax.execution.runner import Arrays, Job, Runner, with_progress
from covjax.execution.stacks import UNCHECKED_BYTES, Shared, compile_chunk, train_chunk
from covjax.execution.sweep import Sweep, fill, room_for
from covjax.execution.variants import by_field
from covjax.memory import require_memory
from covjax.training import Fit, Recipe, Variant
from covjax.training.network import Data, PyTree, shaped_like

Task = tuple[Recipe, Sequence[Variant]]


def fit_many(
    recipe: Recipe,
    inputs: Data,
    targets: Data,
    variants: Sequence[Variant],
    *,
    keep_params: bool = True,
    runner: Runner | None = None,
    label: str = "Training",
    cpu_lanes: int | None = None,
    progress: bool = False,
) -> Fit:
    """Train each variant as `fit` would, on every core or GPU.

    Args:
        recipe: the model, loss, optimiser and number of epochs, which all variants share.
        inputs: an array of (rows, ...) that the variants share, or a dict or tuple of such
            arrays. It may be None if every variant has its own.
        targets: the same, with as many rows.
        variants: for each fit, its key and whatever else is its own.
        keep_params: if False the weights are dropped, which leaves losses and test predictions.
        runner: where the work runs, and who hears of its progress.
        label: the name of this work in reports of progress.
        cpu_lanes: how many variants a CPU core trains at once; by default, as many as pay.
            With 1, brief calls with different numbers of variants share a compiled program.
        progress: show a progress bar.

    Returns:
        One `Fit` of NumPy arrays with a leading axis over the variants; `fits[i]` picks one. If
        a hyper-parameter such as a width makes the modules differ, a `Sweep`, which is used alike.

    Example:
        >>> import optax
        >>> from covjax import MLP, Status, losses
        >>> x = np.linspace(-1, 1, 64)[:, None]
        >>> recipe = Recipe(MLP(hidden=()), losses.squared, optax.sgd, epochs=50)
        >>> rates = [Variant(key=0, hyper={"learning_rate": rate}) for rate in (1e-4, 0.2, 50.0)]
        >>> fits = fit_many(recipe, x, 2 * x[:, 0], rates)
        >>> int(fits.loss.argmin()), Status(fits.status[2]).name
        (1, 'DIVERGED')
    """
    tasks, runner = [(recipe, variants)], with_progress(runner, progress)
    return _Campaign(tasks, inputs, targets, keep_params, runner, cpu_lanes).results(label)[0]


def fit_recipes(
    tasks: Sequence[Task],
    inputs: PyTree,
    targets: PyTree,
    *,
    keep_params: bool = True,
    runner: Runner | None = None,
    label: str = "Training",
) -> list[Fit]:
    """`fit_many` for each recipe and its variants, with the recipes compiled side by side."""
    return _Campaign(tasks, inputs, targets, keep_params, runner).results(label)


def fit_in_parts(
    recipe: Recipe,
    inputs: Data,
    targets: Data,
    variants: Sequence[Variant],
    *,
    keep_params: bool = True,
    runner: Runner | None = None,
    label: str = "Training",
    progress: bool = False,
) -> Iterator[tuple[np.ndarray, Fit]]:
    """`fit_many`, with the same arguments, for results that are too large to keep together.

    Args:
        recipe: the model, loss, optimiser and number of epochs, which all variants share.
        inputs: an array of (rows, ...), or a dict or tuple of such arrays, or None.
        targets: the same, with as many rows.
        variants: for each fit, its key and whatever else is its own.
        keep_params: if False the weights are dropped, which leaves losses and test predictions.
        runner: where the work runs, and who hears of its progress.
        label: the name of this work in reports of progress.
        progress: show a progress bar.

    Yields:
        As each chunk of variants ends, their positions in `variants` and their fits.

    Example:
        >>> import optax
        >>> from covjax import MLP, losses
        >>> x = np.linspace(-1, 1, 64)[:, None]
        >>> recipe = Recipe(MLP(hidden=()), losses.squared, optax.sgd(0.2), epochs=50)
        >>> loss = np.empty(3)
        >>> for positions, fits in fit_in_parts(recipe, x, x[:, 0], [*map(Variant, range(3))]):
        ...     loss[positions] = fits.loss
        >>> bool(loss.max() < 1e-6)
        True
    """
    runner = with_progress(runner, progress)
    campaign = _Campaign([(recipe, variants)], inputs, targets, keep_params, runner)
    for _, group, members, leaves in campaign.run(label):
        yield group.positions[members], shaped_like(group.engine.fit, leaves)


class _Campaign:
    """The groups of several tasks' variants, each with its task's number."""

    def __init__(
        self,
        tasks: Sequence[Task],
        inputs: PyTree,
        targets: PyTree,
        keep_params: bool,
        runner: Runner | None,
        cpu_lanes: int | None = None,
    ) -> None:
        self._runner, self._tasks = runner or Runner(), len(tasks)
        self._workers, self._platform = self._runner.capacity()
        self._lanes = self._runner.lanes or (cpu_lanes if self._platform == "cpu" else None)
        self.groups: list[tuple[int, Group]] = []
        for task, (recipe, variants) in enumerate(tasks):
            table = by_field(variants, inputs, targets)
            grouper = Grouper(recipe, keep_params, self._platform)
            found = grouper.groups(table, np.arange(len(table.key.codes)))
            self.groups += [(task, group) for group in found]

    def results(self, label: str) -> list[Any]:
        """The fits of each task. If they would not fit in memory, they are refused beforehand."""
        needed = sum(len(g.positions) * size_in_bytes(g.engine.fit) for _, g in self.groups)
        if needed > UNCHECKED_BYTES:
            require_memory(
                f"Keeping {sum(len(group.positions) for _, group in self.groups):,} fits",
                needed,
                "Train fewer variants (seeds, folds or candidates), or smaller networks.",
            )
        results = [_Results([g for t, g in self.groups if t == i]) for i in range(self._tasks)]
        for task, group, members, leaves in self.run(label):
            results[task].add(group, members, leaves)
        return [result.joined() for result in results]

    def run(self, label: str) -> Iterator[tuple[int, Group, np.ndarray, Arrays]]:
        """For each chunk as it ends: its task, group, places in the group, and fits' leaves."""
        jobs, owners = [], []
        for task, group in self.groups:
            shared = Shared(group.engine.blueprint, group.arrays, group.may_overflow)
            for chunk in plan(group, self._workers, self._platform, self._lanes):
                jobs.append(Job(train_chunk, shared, chunk, chunk.seconds, prepare=compile_chunk))
                owners.append((task, group, chunk.members))
        for index, leaves in self._runner.stream(jobs, label):
            yield *owners[index], leaves


class _Results:
    """The fits of one task, filled in as they arrive. Groups with like networks are one part."""

    def __init__(self, groups: list[Group]) -> None:
        alike = collections.defaultdict(list)
        for group in groups:
            alike[_network_outline(group.engine.fit) if len(groups) > 1 else None].append(group)
        count = sum(len(group.positions) for group in groups)
        self._part_of, self._places = np.empty(count, int), np.empty(count, int)
        self._parts = []
        for part, members in enumerate(alike.values()):
            positions = np.sort(np.concatenate([group.positions for group in members]))
            self._part_of[positions], self._places[positions] = part, np.arange(len(positions))
            shapes = zip(*(jax.tree.leaves(group.engine.fit) for group in members), strict=True)
            leaves = [room_for([(x.shape, x.dtype) for x in one], len(positions)) for one in shapes]
            self._parts.append((jax.tree.structure(members[0].engine.fit), leaves))

    def add(self, group: Group, members: np.ndarray, leaves: Arrays) -> None:
        _, rooms = self._parts[self._part_of[group.positions[0]]]
        places = self._places[group.positions[members]]
        for room, leaf in zip(rooms, leaves, strict=True):
            fill(room, places, leaf)

    def joined(self) -> Any:
        fits = [jax.tree.unflatten(structure, leaves) for structure, leaves in self._parts]
        return fits[0] if len(fits) == 1 else Sweep(fits, self._part_of, self._places)


def _network_outline(fit: Fit) -> Hashable:
    """Equal for fits that can be stacked, once their histories and test rows are padded."""
    bare = fit.replace(training_loss=None, validation_loss=None, test_predictions=None)
    leaves, structure = jax.tree.flatten(bare)
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)
