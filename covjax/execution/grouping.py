"""Sorting variants into groups, each of which is one compiled shape."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from covjax.execution.distinct import zipped
from covjax.execution.padding import Reach, reach, reach_of_predictions, similar_sizes
from covjax.execution.readings import readings_of
from covjax.execution.recent import Recent
from covjax.execution.tracing import Blueprint, Engine, engine_for
from covjax.execution.variants import ROW_FIELDS, VariantArrays, data_codes, row_counts, select
from covjax.training import Recipe, Stages, Variant
from covjax.training.fingerprints import fingerprint
from covjax.training.fitting import untraceable_names
from covjax.training.hyper import Hyper
from covjax.training.settings import RECIPE_FIELDS, fixed_names, is_numeric, separate

# Padding is copied and shuffled, though hardly trained on.
# So shorter variants get a program of their own if that saves this many rows of padding.
# They also do if it saves this many shuffled rows over all epochs, which is a second at 2 ns a row.
_WORTHWHILE_ROWS, _WORTHWHILE_SHUFFLES = 2_000_000, 500_000_000
# A program is compiled for a further length of full batch if that saves this share of all rows.
# The rows and the share are judgements.
_WORTHWHILE_SHARE = 0.3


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
        kinds = table.hyper.merged(lambda own: _outline(own or {}, by_value))
        for own, members in kinds.groups():
            hyper, part = {**self.recipe.hyper, **(own or {})}, select(table, members)
            recipe, traced = separate(self.recipe, hyper, fixed_names(self.recipe, hyper) | fixed)
            # Empty, unless tracing this recipe has failed before.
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
        sizes, readings = row_counts(table.rows), readings_of(recipe)

        def group(members: np.ndarray, lengths: tuple[int, ...] = ()) -> Group:
            part = select(table, members)
            arrays = VariantArrays.of(part, self.recipe.hyper, names)
            blueprint = Blueprint(recipe, self.keep_params, lengths, readings)
            engine = engine_for(blueprint, arrays.one(0), self.platform)
            return Group(engine, arrays, positions[members], sizes[members], data_codes(part))

        def largest(counts: np.ndarray) -> Variant:
            chosen = select(table, counts.argsort()[-1:])
            return VariantArrays.of(chosen, self.recipe.hyper, names).one(0)

        worth = min(_WORTHWHILE_ROWS, _WORTHWHILE_SHUFFLES / max(recipe.epochs, 1))
        parts = list(similar_sizes(sizes, worth))
        columns = [getattr(table, name) for name in ROW_FIELDS]
        exact = zipped(*(column.merged(lambda rows: rows and rows.size) for column in columns))
        if len(exact.values) == 1:
            return [group(part) for part in parts]
        if recipe.batch_size is not None:
            # Batches never hold padding, but all test rows are predicted at once.
            tests = row_counts(table.test_rows)
            if np.ptp(tests) and reach_of_predictions(recipe, largest(tests)) is Reach.ALL_ROWS:
                parts = [part[tests[part] == n] for part in parts for n in np.unique(tests[part])]
            return [group(part) for part in parts]
        found = reach(recipe, largest(sizes))
        if found is Reach.ALL_ROWS:
            return [group(members) for _, members in exact.groups()]
        groups = [group(part, _lengths(sizes[part])) for part in parts]
        return [one._replace(may_overflow=found is Reach.EARLIER_ROWS) for one in groups]


def _lengths(sizes: np.ndarray) -> tuple[int, ...]:
    """The lengths that a full batch is compiled for, or none if the longest serves all."""
    lengths = [sizes[part].max() for part in similar_sizes(sizes, _WORTHWHILE_SHARE * sizes.sum())]
    return tuple(sorted(map(int, lengths))) if len(lengths) > 1 else ()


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
