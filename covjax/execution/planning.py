"""Cutting variants into chunks that share a compiled shape and suit the device."""

import collections
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from covjax.errors import InputError
from covjax.execution.runner import Runner
from covjax.memory import require_memory
from covjax.training import Fit, Recipe, Stages, State, Variant
from covjax.training.network import narrowed
from covjax.training.rows import Rows

_ROW_FIELDS = ("rows", "validation_rows", "test_rows")
# Parameters times row-visits: a second or two of one core, which is what a broken run can lose.
_CPU_CHUNK_COST = 2e10
_BRIEF_COST = _CPU_CHUNK_COST / 8
# The same for a stack on a GPU, where that is also about what compiling takes.
STACK_COST = 4e12
_GPU_CHUNK_BYTES = 2**32
_GPU_LANES = 4096


class Chunk(NamedTuple):
    """Variants that one worker trains, `lanes` at a time.

    `brief` fits need no progress report. A `lengthy` chunk is one of so many, or so dear, that
    each core gains from its own copy of the program.
    """

    positions: np.ndarray
    variants: list[Variant]
    capacities: dict[str, int]
    lanes: int
    cost: float
    brief: bool
    lengthy: bool

    def stack(self, first: int, lanes: int) -> Variant:
        """`lanes` variants along a new axis, the last one repeated if they run out; or just one."""
        padded = [
            v._replace(**{name: getattr(v, name).padded(n) for name, n in self.capacities.items()})
            for v in self.variants[first : first + lanes]
        ]
        padded += padded[-1:] * (lanes - len(padded))
        return padded[0] if lanes == 1 else jax.tree.map(lambda *leaves: np.stack(leaves), *padded)


def resolve(recipe: Recipe, variants: Sequence[Variant], total: int) -> list[Variant]:
    """Variants of NumPy arrays with one structure. Rows that they share are checked once."""
    known: dict[int, Rows] = {}

    def rows_of(rows: Any) -> Rows | None:
        if rows is not None and id(rows) not in known:
            known[id(rows)] = Rows.of(rows, total)
        return known.get(id(rows))

    variants = list(variants)  # keeps the rows alive, and so their ids distinct
    everything = np.arange(total)
    ones, columns = (
        np.ones(total, np.float32),
        [v.columns for v in variants if v.columns is not None],
    )
    weighted = any(variant.weights is not None for variant in variants)
    resolved = []
    for variant in variants:
        fields: dict[str, Any] = {name: getattr(variant, name) for name in _ROW_FIELDS}
        if all(rows is None for rows in fields.values()):
            fields["rows"] = everything
        fields = {name: rows_of(rows) for name, rows in fields.items()}
        if weighted and variant.weights is None:
            fields["weights"] = ones
        if columns and variant.columns is None:
            fields["columns"] = np.ones_like(columns[0])
        resolved.append(_as_arrays(variant._replace(**fields).resolve(recipe, total)))
    _check_alike(resolved)
    _promote([variant.hyper for variant in resolved])
    return resolved


def _as_arrays(variant: Variant) -> Variant:
    def array(value: Any) -> Any:
        if isinstance(value, Stages):
            return Stages(array(value.values))
        return narrowed(np.asarray(value))

    return variant._replace(
        key=np.asarray(variant.key),
        hyper={name: array(value) for name, value in (variant.hyper or {}).items()},
        columns=None if variant.columns is None else array(variant.columns),
        weights=None if variant.weights is None else array(variant.weights),
        params=jax.tree.map(array, variant.params),
    )


def _promote(hypers: list[dict[str, Any]]) -> None:
    """Give each name one type in all variants, so that 0.5 beside 1 is not cut down to 0."""
    for name in hypers[0]:
        types = {getattr(hyper[name], "values", hyper[name]).dtype for hyper in hypers}
        if len(types) > 1:
            common = jax.dtypes.canonicalize_dtype(np.result_type(*types))
            for hyper in hypers:
                hyper[name] = jax.tree.map(operator.methodcaller("astype", common), hyper[name])


def _check_alike(variants: list[Variant]) -> None:
    def outline(variant: Variant) -> dict[str, Any]:
        hyper = (variant.hyper or {}).items()
        given = {name: True for name, value in variant._asdict().items() if value is not None}
        return given | {f"hyper[{k!r}]": (type(v), np.shape(v)) for k, v in hyper}

    first = outline(variants[0])
    for position, variant in enumerate(variants):
        if differences := outline(variant).items() ^ first.items():
            raise InputError(
                f"variants 0 and {position} differ in {min(name for name, _ in differences)}: "
                "give it to all or to none, and in one shape"
            )


def plan(
    recipe: Recipe, variants: list[Variant], state: State, fit: Fit, steps: int, runner: Runner
) -> list[Chunk]:
    """Chunks of like cost, given the shapes of one variant's state and result.

    `steps` is the number of time steps in a row of the inputs, at each of which weights are used.
    A CPU core trains one variant at a time, which stays in its cache and costs only its own
    rows and epochs. A GPU trains thousands under `vmap`.
    """
    _check_memory(len(variants), _bytes(fit))
    workers, platform = runner.capacity()
    size = sum(leaf.size for leaf in jax.tree.leaves(state.network.params))
    costs = np.array([v.rows.size for v in variants], float) * recipe.epochs * (size + 500)
    chunks = []
    for group in _groups(recipe, variants):
        members = group[np.argsort(-costs[group], kind="stable")]
        capacities = {
            name: max(getattr(variants[i], name).size for i in members)
            for name in _ROW_FIELDS
            if getattr(variants[0], name) is not None
        }
        dearest = costs[members[0]]
        if runner.lanes or platform != "cpu":
            most = runner.lanes or _most_lanes(recipe, state, capacities["rows"])
            count = min(max(-(-len(members) // most), workers), len(members))
            parts = np.array_split(members, count)
            lanes = len(parts[0])
            if dearest <= _BRIEF_COST:  # idle lanes cost less than a program for each size
                lanes = min(most, 1 << (lanes - 1).bit_length())
        else:
            budget = min(_CPU_CHUNK_COST, costs.sum() / (16 * workers))
            starts = np.diff((np.cumsum(costs[members]) - costs[members]) // budget)
            parts, lanes = np.split(members, np.flatnonzero(starts) + 1), 1
        brief = bool(dearest <= _BRIEF_COST and dearest * lanes <= STACK_COST)
        lengthy = platform == "cpu" and bool(steps * costs[members].sum() / workers > _copy_cost())
        form = brief, lengthy
        chunks += [
            Chunk(part, [variants[i] for i in part], capacities, lanes, costs[part].sum(), *form)
            for part in parts
        ]
    return chunks


def _copy_cost() -> float:
    """The work after which a copy has paid: loaded from the cache folder, or compiled anew."""
    return _CPU_CHUNK_COST * (1 if jax.config.values["jax_compilation_cache_dir"] else 20)


def _most_lanes(recipe: Recipe, state: State, rows: int) -> int:
    """How many variants a GPU is given at once."""
    weights = jax.tree.leaves(state.network.params)
    # Exact for square layers, up to a small factor; a stack that is too large is halved.
    units = (len(weights) * sum(leaf.size for leaf in weights)) ** 0.5
    # Beside the state: its copy, the gradients, the shuffled row numbers and the activations.
    each = 4 * _bytes(state) + 16 * rows + 4 * units * min(recipe.batch_size or rows, rows)
    return int(np.clip(_GPU_CHUNK_BYTES // each, 1, _GPU_LANES))


def _groups(recipe: Recipe, variants: list[Variant]) -> list[np.ndarray]:
    """The variants that can share a program. A full batch's shape is its number of rows."""
    if recipe.batch_size is not None:
        return [np.arange(len(variants))]
    groups = collections.defaultdict(list)
    for position, variant in enumerate(variants):
        validation = variant.validation_rows
        groups[variant.rows.size, validation and validation.size].append(position)
    return [np.array(group) for group in groups.values()]


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _check_memory(count: int, each: int) -> None:
    advice = "Train fewer variants (seeds, folds or candidates), or smaller networks."
    require_memory(f"Keeping {count:,} fits", 2 * count * each, advice)  # chunks, then joined
