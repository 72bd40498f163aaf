"""Letting variants with different numbers of rows share a few compiled shapes."""

import enum
import functools
from collections.abc import Hashable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from covjax.execution.readings import readings_of
from covjax.execution.recent import Recent
from covjax.training import Recipe, Variant, init
from covjax.training.batches import Batches
from covjax.training.fingerprints import fingerprint
from covjax.training.hyper import at_epoch
from covjax.training.network import has_separate_rows, run_once
from covjax.training.objective import objective
from covjax.training.rows import Rows

# Rounding changes a float32 result by less than this share of its size.
_ROUNDING = 1e-4


class Reach(enum.Enum):
    """Which rows of a full batch can change a row's part in the objective."""

    OWN_ROW = enum.auto()
    EARLIER_ROWS = enum.auto()
    """As in a renewal equation. Filler rows at the end are harmless, unless they overflow."""
    ALL_ROWS = enum.auto()
    """As with batch statistics, or a loss that takes its own mean. Nothing may be padded."""


_known: Recent[Reach] = Recent(32)


def reach(recipe: Recipe, variant: Variant) -> Reach:
    """Find the reach by trying the `variant`'s rows as they are, with filler, and in reverse."""
    is_own_loss = getattr(recipe.loss, "__module__", None) == "covjax.losses"
    if has_separate_rows(recipe.module) and is_own_loss and recipe.penalty is None:
        return Reach.OWN_ROW
    key = _key(recipe, variant)
    return _known.get((key, True), lambda: _try_rows(recipe, variant, variant.rows, training=True))


def reach_of_predictions(recipe: Recipe, variant: Variant) -> Reach:
    """The same for predictions alone, tried on the `variant`'s test rows."""
    if has_separate_rows(recipe.module):
        return Reach.OWN_ROW
    key, rows = _key(recipe, variant), variant.test_rows
    return _known.get((key, False), lambda: _try_rows(recipe, variant, rows, training=False))


def _key(recipe: Recipe, variant: Variant) -> Hashable:
    shapes = tuple(leaf.shape for leaf in jax.tree.leaves(variant))
    return fingerprint(recipe), readings_of(recipe), shapes


def _try_rows(recipe: Recipe, variant: Variant, rows: Rows, training: bool) -> Reach:
    rows = Rows(rows.numbers[: rows.size])
    layouts = rows, rows.padded(2 * rows.size + 1), Rows(rows.numbers[::-1])
    try:
        outcomes = functools.partial(_outcomes, recipe, training)
        found = jax.device_get(run_once(outcomes, variant, layouts))
    except Exception:  # the model refuses a padded batch; any other error recurs in training
        return Reach.ALL_ROWS
    (trained, predicted), padded, (_, backwards) = found
    if not _agree((trained, predicted), padded):
        return Reach.ALL_ROWS
    in_order = jax.tree.map(lambda y: y[::-1] if y.ndim else y, backwards)
    return Reach.OWN_ROW if _agree(predicted, in_order) else Reach.EARLIER_ROWS


@jax.default_matmul_precision("highest")
def _outcomes(
    recipe: Recipe, training: bool, variant: Variant, layouts: tuple[Rows, ...]
) -> list[Any]:
    """For each layout of the rows, all that `training` computes if asked, and the predictions."""
    network = init(recipe, variant, None, None).network
    # Weights that start at zero would hide what they multiply.
    network = network.replace(params=jax.tree.map(_nudged, network.params))
    hyper, key = at_epoch(variant.hyper, 0, recipe.epochs), jax.random.key(0)
    outcomes = []
    for rows in layouts:
        batch, trained = Batches(variant, rows, None, fixed_length=False).first, None
        if training:
            value, applied = objective(recipe, variant, hyper, network, batch, key)
            trained = value, applied.outputs, applied.collections
        outcomes.append((trained, network.apply(batch.inputs).outputs))
    return outcomes


def _nudged(weights: jax.Array) -> jax.Array:
    nudges = 0.1 * np.random.default_rng(weights.size).uniform(size=min(weights.size, 997))
    return weights + jnp.resize(nudges, weights.shape).astype(weights.dtype)


def _agree(exact: Any, other: Any) -> bool:
    """Whether each array is the same in `other`, which may have further rows."""

    def agree(a: np.ndarray, b: np.ndarray) -> bool:
        a, b = np.asarray(a, float), np.asarray(b[: len(a)] if a.ndim else b, float)
        return a.shape == b.shape and bool(np.all(abs(a - b) <= _ROUNDING * abs(a).max(initial=0)))

    return jax.tree.all(jax.tree.map(agree, exact, other))


def similar_sizes(sizes: np.ndarray, worth_a_shape: float) -> Iterator[np.ndarray]:
    """Groups of the positions in `sizes`, each to be padded to its largest.

    A group is split as long as that saves more rows than are `worth_a_shape`.
    """
    falling = np.sort(sizes)[::-1]
    savings = (falling[0] - falling) * np.arange(len(sizes), 0, -1)
    if savings.max() <= worth_a_shape:
        yield np.arange(len(sizes))
        return
    is_small = sizes <= falling[savings.argmax()]
    for part in np.flatnonzero(~is_small), np.flatnonzero(is_small):
        yield from (part[group] for group in similar_sizes(sizes[part], worth_a_shape))
