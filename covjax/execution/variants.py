"""Turning a list of variants into arrays, a field at a time, since there may be 100,000."""

import operator
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from covjax.errors import InputError
from covjax.execution.distinct import Distinct, joint_codes, zipped
from covjax.training import Stages, Variant
from covjax.training.hyper import Hyper
from covjax.training.network import PyTree, count_rows, narrowed, shaped_like
from covjax.training.recipe import checked_weights, host_key_data, row_sets, starting_point
from covjax.training.rows import Rows
from covjax.training.scaling import column_masks

ROW_FIELDS = ("rows", "validation_rows", "test_rows")
DATA_FIELDS = (*ROW_FIELDS, "inputs", "targets")
# Sets of rows are compared by their content up to this many bytes, which takes a tenth of a second.
_MOST_COMPARED_BYTES = 2**27


def by_field(variants: Sequence[Variant], inputs: PyTree, targets: PyTree) -> Variant:
    """One `Variant` whose fields are the `Distinct` values of all, checked and with their data."""
    variants = list(variants)
    if not variants:
        raise InputError("there are no variants to fit")
    if not all(issubclass(kind, Variant) for kind in set(map(type, variants))):
        raise InputError("the variants must be a list of Variant, such as [Variant(key=0)]")
    inputs, targets = narrowed((inputs, targets))
    keys, *others = ([variant[i] for variant in variants] for i in range(len(Variant._fields)))
    table = Variant(Distinct(host_key_data(keys), np.arange(len(keys))), *map(Distinct.of, others))
    table = table._replace(
        inputs=table.inputs.map(lambda own: inputs if own is None else own),
        targets=table.targets.map(lambda own: targets if own is None else own),
    )
    for name in "validation_rows", "test_rows", "params", "inputs", "targets":
        _require_all_or_none(name, getattr(table, name))
    example = Variant(None).data(table.inputs.values[0], table.targets.values[0])[0]
    totals = _totals(table.inputs, table.targets)
    table = table._replace(params=table.params.map(starting_point), **_rows(table, totals))
    if not _is_absent(table.weights):
        table = table._replace(weights=zipped(table.weights, totals).map(_weights))
    if not _is_absent(table.columns):
        table = table._replace(columns=table.columns.map(lambda own: column_masks(own, example)))
    return table


def _is_absent(column: Distinct) -> bool:
    return all(value is None for value in column.values)


def _require_all_or_none(name: str, column: Distinct) -> None:
    absent = column.each(lambda value: value is None)
    if absent.any() and not absent.all():
        other = np.argmax(absent != absent[0])
        raise InputError(f"variants 0 and {other} differ in {name}: give it to all or to none")


def _totals(inputs: Distinct, targets: Distinct) -> Distinct:
    """The number of rows in each variant's data."""
    totals = inputs.each(_length)
    if not _is_absent(targets) and (unequal := totals != targets.each(_length)).any():
        first = unequal.argmax()
        count_rows(*(column.values[column.codes[first]] for column in (inputs, targets)))
    values, codes = np.unique(totals, return_inverse=True)
    return Distinct(values.tolist(), codes)


def _length(data: PyTree) -> int:
    is_plain = isinstance(data, np.ndarray) and data.ndim and len(data)
    return len(data) if is_plain else count_rows(data)


def _rows(table: Variant, totals: Distinct) -> dict[str, Distinct]:
    """The three sets of rows, as `Rows`. Equal ones are shared, also if made for each variant."""
    given = [_merged_by_content(getattr(table, name)) for name in ROW_FIELDS]
    sets = zipped(*given, totals).map(lambda one: row_sets(*one))
    columns = [sets.map(operator.itemgetter(i)) for i in range(len(ROW_FIELDS))]
    return dict(zip(ROW_FIELDS, map(_merged_by_content, columns), strict=True))


def _merged_by_content(column: Distinct) -> Distinct:
    def as_array(rows: Any) -> np.ndarray:
        return np.asarray(rows.numbers if isinstance(rows, Rows) else rows)

    def content(rows: Any) -> Hashable:
        array = as_array(rows)
        return None if rows is None else (array.dtype, array.shape, array.tobytes())

    is_cheap = as_array(column.values[0]).nbytes * len(column.values) <= _MOST_COMPARED_BYTES
    return column.merged(content) if is_cheap else column


def _weights(given: tuple[Any, int]) -> np.ndarray:
    weights, total = given
    return np.ones(total, np.float32) if weights is None else checked_weights(weights, total)


def select(table: Variant, variants: np.ndarray) -> Variant:
    """The fields of some of the variants, given in rising order."""
    if len(variants) == len(table.key.codes):
        return table
    keys = Distinct(table.key.values[variants], np.arange(len(variants)))
    return Variant(keys, *(column.select(variants) for column in table[1:]))


def row_counts(column: Distinct) -> np.ndarray:
    """For each variant, the size of its set of rows, or 0 if it has none."""
    return column.each(lambda rows: 0 if rows is None else rows.size)


class VariantArrays(NamedTuple):
    """Variants of one structure, padded to one shape.

    Attributes:
        values: a resolved variant whose leaves have a leading axis over their distinct values.
        codes: for each leaf, the value that each variant has.
    """

    values: Variant
    codes: list[np.ndarray]

    @classmethod
    def of(cls, table: Variant, shared: Hyper, names: Sequence[str]) -> "VariantArrays":
        """Of the hyper-parameters, it holds `names`, which default to those that are `shared`."""
        own = table.hyper.map(lambda hyper: hyper or {})
        fields = Variant(
            table.key,
            {name: _hyper_column(name, own, shared) for name in names},
            **{name: _padded_rows(getattr(table, name)) for name in ROW_FIELDS},
            columns=_arrays("columns", table.columns),
            weights=_arrays("weights", table.weights, any_length=True),
            params=_arrays("params", table.params),
            inputs=_arrays("inputs", table.inputs, any_length=True),
            targets=_arrays("targets", table.targets, any_length=True),
        )
        columns, structure = jax.tree.flatten(fields, is_leaf=lambda x: isinstance(x, Distinct))
        codes = [one.codes for one in columns for _ in jax.tree.leaves(one.values)]
        return cls(jax.tree.unflatten(structure, [one.values for one in columns]), codes)

    def one(self, index: int) -> Variant:
        columns = zip(jax.tree.leaves(self.values), self.codes, strict=True)
        return shaped_like(self.values, [values[codes[index]] for values, codes in columns])

    def differing(self, fields_in_common: Sequence[str] = ()) -> tuple[bool, ...]:
        """For each leaf, whether it can differ within a stack that has some fields in common."""
        return tuple(
            name == "key" or (len(leaf) > 1 and name not in fields_in_common)
            for name, field in zip(Variant._fields, self.values, strict=True)
            for leaf in jax.tree.leaves(field)
        )


def data_codes(table: Variant) -> np.ndarray:
    """Equal for variants that have the same rows of the same data."""
    return joint_codes([getattr(table, name) for name in DATA_FIELDS])


def _hyper_column(name: str, own: Distinct, shared: Hyper) -> Distinct:
    if not any(name in hyper for hyper in own.values):
        own = Distinct([{}], np.zeros_like(own.codes))
    values = [hyper[name] if name in hyper else shared[name] for hyper in own.values]
    if isinstance(values[0], Stages):
        return Distinct(Stages(narrowed(np.array([one.values for one in values]))), own.codes)
    return Distinct(narrowed(np.array(values)), own.codes)


def _padded_rows(column: Distinct) -> Distinct | None:
    if _is_absent(column):
        return None
    sizes = np.array([rows.size for rows in column.values], np.int32)
    numbers = _padded([rows.numbers for rows in column.values])
    return Distinct(Rows(numbers, None if sizes.min() == sizes.max() else sizes), column.codes)


def _arrays(name: str, column: Distinct, any_length: bool = False) -> Distinct | None:
    """The distinct pytrees as one, with a leading axis over them."""
    if _is_absent(column):
        return None
    count, structure = len(column.values), jax.tree.structure(column.values[0])
    leaves, found = jax.tree.flatten(list(column.values))
    width, stack = len(leaves) // count, _padded if any_length else np.array
    try:
        if operator.ne(found, jax.tree.structure([column.values[0]] * count)):
            raise ValueError("their structures differ")
        stacked = [stack(leaves[i::width]) for i in range(width)]
    except ValueError as error:
        raise InputError(f"the variants' {name} must be laid out alike, but {error}") from None
    return Distinct(narrowed(jax.tree.unflatten(structure, stacked)), column.codes)


def _padded(arrays: Sequence[Any]) -> np.ndarray:
    """Arrays of any length, stacked. A short one repeats its last row."""
    if len(arrays) == 1:
        return np.asarray(arrays[0])[None]
    lengths = np.fromiter(map(len, arrays), int, len(arrays))
    joined = np.concatenate(arrays)
    if lengths.min() == lengths.max():
        return joined.reshape(len(arrays), -1, *joined.shape[1:])
    repeats = np.ones(len(joined), np.int32)
    repeats[lengths.cumsum() - 1] += lengths.max() - lengths
    return joined.repeat(repeats, axis=0).reshape(len(arrays), lengths.max(), *joined.shape[1:])
