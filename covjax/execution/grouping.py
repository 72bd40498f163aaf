"""Sorting variants into groups, each of which is one compiled shape."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from covjax.execution.distinct import Distinct, joint_codes
from covjax.execution.padding import Reach, reach, similar_sizes
from covjax.execution.recent import Recent
from covjax.execution.tracing import Engine, engine_for
from covjax.execution.variants import ROW_FIELDS, VariantArrays, data_codes, row_counts, select
from covjax.training import Recipe, Stages, Variant
from covjax.training.fingerprints import fingerprint
from covjax.training.fitting import untraceable_names
from covjax.training.hyper import Hyper
from covjax.training.settings import (
    RECIPE_FIELDS,
    fixed_names,
    is_numeric,
    separate,
)

# A core compiles a small model in about a second, and shuffles a row in about 2 ns.
_COMPILING_SECONDS, _SHUFFLING_SECONDS = 1.0, 2e-9
# A shape is worth compiling, whatever the time, if it saves this share of a full batch's rows.
_WORTHWHILE_SHARE = 0.6
# The same if it saves this many rows in memory.
_WORTHWHILE_ROWS = 10_000_000


class Group(NamedTuple):
    """Variants that share an engine.

    Attributes:
        positions: their places in the caller's list.
        sizes: the number of training rows of each.
        data: equal for those with the same rows of the same data.
        may_overflow: filler rows could make a fit diverge that otherwise would not.
    """

    engine: Engine
    arrays: VariantArrays
    positions: np.ndarray
    sizes: np.ndarray
    data: np.ndarray
    may_overflow: bool = False


_untraceable: Recent[set[str]] = Recent(128)


class Grouper(NamedTuple):
    """Groups the variants of one recipe, for a platform."""

    recipe: Recipe
    keep_params: bool
    platform: str

    def groups(
        self, table: Variant, positions: np.ndarray, fixed: frozenset[str] = frozenset()
    ) -> Iterator[Group]:
        """Group by the hyper-parameters that cannot be traced, of which `fixed` are known."""
        by_value = fixed | RECIPE_FIELDS
        for own, members in table.hyper.merged(lambda h: _outline(h or {}, by_value)).groups():
            hyper, part = {**self.recipe.hyper, **(own or {})}, select(table, members)
            recipe, traced = separate(self.recipe, hyper, fixed_names(self.recipe, hyper) | fixed)
            untraceable = _untraceable.get((fingerprint(recipe), _outline(traced, set())), set)
            if not untraceable:
                try:
                    yield from self._by_size(recipe, list(traced), part, positions[members])
                    continue
                except Exception:  # perhaps a hyper-parameter decides a shape or a branch
                    untraceable |= _find_untraceable(recipe, traced, part)
                    if not untraceable:
                        raise
            yield from self.groups(part, positions[members], fixed | untraceable)

    def _by_size(
        self, recipe: Recipe, names: list[str], table: Variant, positions: np.ndarray
    ) -> list[Group]:
        """Group by the number of rows, as coarsely as leaves the results unchanged and pays."""
        sizes = row_counts(table.rows)

        def group(members: np.ndarray) -> Group:
            part = select(table, members)
            arrays = VariantArrays.of(part, self.recipe.hyper, names)
            engine = engine_for(recipe, arrays.one(0), self.keep_params, self.platform)
            return Group(engine, arrays, positions[members], sizes[members], data_codes(part))

        if recipe.batch_size is not None:
            worth = min(_COMPILING_SECONDS / _SHUFFLING_SECONDS / recipe.epochs, _WORTHWHILE_ROWS)
            return [group(members) for members in similar_sizes(sizes, worth)]
        columns = [getattr(table, name) for name in ROW_FIELDS]
        exact = joint_codes([one.merged(lambda rows: rows and rows.size) for one in columns])
        if not exact.any():
            return [group(np.arange(len(sizes)))]
        worth = min(_WORTHWHILE_SHARE * sizes.sum(), _WORTHWHILE_ROWS)
        longest = group(next(similar_sizes(sizes, worth)))
        shortest = VariantArrays.of(select(table, sizes.argsort()[:1]), self.recipe.hyper, names)
        found = reach(longest.engine, shortest.one(0))
        if found is Reach.ALL_ROWS:
            return [
                group(members) for _, members in Distinct(range(exact.max() + 1), exact).groups()
            ]
        row_seconds = recipe.epochs * longest.engine.cost.per_lane / sizes.max()
        parts = similar_sizes(sizes, min(worth, _COMPILING_SECONDS / row_seconds))
        return [group(part)._replace(may_overflow=found is Reach.EARLIER_ROWS) for part in parts]


def _outline(hyper: Hyper, by_value: Any) -> Hashable:
    """Equal for hyper-parameters that can share a program."""

    def kind(name: str, value: Any) -> Hashable:
        if name in by_value or not is_numeric(value):
            return "fixed", fingerprint(value)
        if isinstance(value, Stages):
            return "staged", np.shape(value.values)
        return np.shape(value)

    # Most values are plain floats, and there may be a million.
    kinds = {
        name: () if type(value) is float and name not in by_value else kind(name, value)
        for name, value in hyper.items()
    }
    return frozenset(kinds.items())


def _find_untraceable(recipe: Recipe, hyper: Hyper, table: Variant) -> set[str]:
    if not hyper:
        return set()
    variant = VariantArrays.of(select(table, np.zeros(1, int)), {}, []).one(0)
    return untraceable_names(recipe, hyper, variant)
