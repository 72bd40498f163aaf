"""From a row per quantile or sample to a row per forecast, and from many files to one table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covjax.errors import InputError

KEYS = ["model", "reference_date", "target", "horizon", "target_end_date", "location"]
POINTS = ("median", "point", "mean")
SCORED_KINDS = ("quantile", "sample", *POINTS)


class Runs(NamedTuple):
    """The rows of a file. Neighbours mostly share a task, so each run of them is described once.

    Attributes:
        heads: the first row of each run.
        lengths: the number of rows in each run.
        ids: each row's `output_type_id`, as a position in `id_texts`.
    """

    heads: pa.Table
    lengths: np.ndarray
    ids: np.ndarray
    id_texts: Sequence[str]
    values: np.ndarray


class Block(NamedTuple):
    """Forecasts of one kind and shape. `values` is (forecasts, levels or samples or 1).

    `rows` are their positions in the table of keys. Only quantiles have `levels`.
    """

    kind: str
    rows: np.ndarray
    values: np.ndarray
    levels: np.ndarray | None = None

    @property
    def has_intervals(self) -> bool:
        """Whether these are quantiles whose levels pair up, as 0.1 does with 0.9."""
        return self.levels is not None and np.allclose(self.levels + self.levels[::-1], 1)

    def central(self) -> "Block":
        """Without the levels that lack a partner, as some that a hub allows may."""
        if self.levels is None or self.has_intervals:
            return self
        paired = np.isin(self.levels, (1 - self.levels).round(6))
        if not paired.any():
            return self
        return self._replace(values=self.values[:, paired], levels=self.levels[paired])


class Gathered(NamedTuple):
    """The forecasts of one file, or of a few: a row of `keys` for each."""

    keys: pa.Table
    blocks: list[Block]


def number_rows(columns: Iterable[np.ndarray | pd.Series], length: int) -> np.ndarray:
    """Each row's rank among the distinct rows of these columns."""
    numbers, size = np.zeros(length, np.intp), 1
    for column in columns:
        codes, count = _in_order(column)
        if size * count >= 2**62:
            numbers, size = pd.factorize(numbers, sort=True)[0], length
        if count > 1:
            numbers *= count
            numbers += codes
            size *= count
    return _ranks(numbers, size)


def _in_order(column: np.ndarray | pd.Series) -> tuple[np.ndarray, int]:
    """Numbers in the order of the values, and a number above them all.

    Whole numbers that lie close together are such numbers already.
    """
    if isinstance(column, pd.Series) and isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy(), len(column.cat.categories)
    if len(column) and column.dtype.kind in "iu":
        values = np.asarray(column, np.int64)
        if (span := int(values.max()) - int(values.min()) + 1) <= len(values):
            return values - values.min(), span
    codes, values = pd.factorize(column, sort=True, use_na_sentinel=False)
    return codes, len(values)


def _ranks(numbers: np.ndarray, size: int) -> np.ndarray:
    """Rank numbers below `size`: by marking them in an array if it is small, or else by sorting."""
    if size > 16 * len(numbers):
        return np.unique(numbers, return_inverse=True)[1]
    used = np.zeros(size, bool)
    used[numbers] = True
    if used.all():
        return numbers
    ranks, found = np.empty(size, np.intp), np.flatnonzero(used)
    ranks[found] = np.arange(len(found))
    return ranks.take(numbers)


def with_columns(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """As `frame.assign`, but without copying the new columns."""
    return pd.DataFrame({**frame, **columns}, frame.index, copy=False)


def first_rows(numbers: np.ndarray) -> np.ndarray:
    """The first position of each of the numbers 0, 1, 2, …"""
    first = np.empty(numbers.max(initial=-1) + 1, np.intp)
    first[numbers[::-1]] = np.arange(len(numbers))[::-1]
    return first


def gather(rows: Runs, kinds: np.ndarray, task_ids: Sequence[str], name: str) -> Gathered:
    """The forecasts that `KEYS` and `task_ids` tell apart.

    Args:
        rows: their heads have those columns, with texts as dictionaries.
        kinds: each run's position in `SCORED_KINDS`.
        name: what errors call the source.
    """
    codes = (_codes(rows.heads[column]) for column in (*KEYS, *task_ids))
    forecast = number_rows(codes, len(rows.heads))
    keys, blocks = rows.heads.take(first_rows(forecast)), []
    for kind in np.unique(kinds):
        own = kinds == kind
        ids, values = rows.ids, rows.values
        if not own.all():
            chosen = np.repeat(own, rows.lengths)
            ids, values = ids[chosen], values[chosen]
        ranks = _ranks(forecast[own], len(keys))
        order = first_rows(ranks)
        found, lengths = forecast[own][order], rows.lengths[own]
        if SCORED_KINDS[kind] == "quantile" and len(order) == len(ranks) and _alike(ids, lengths):
            # As in most files, each forecast is one run, and all list their levels in one order.
            columns, levels = _levels(ids[: lengths[0]], rows.id_texts, name)
            if np.array_equal(columns, np.arange(len(columns))):
                blocks.append(
                    Block("quantile", found, values.reshape(len(ranks), -1)[order], levels)
                )
                continue
        positions = np.repeat(ranks, lengths)
        if SCORED_KINDS[kind] == "quantile":
            columns, levels = _levels(ids, rows.id_texts, name)
            width, made = len(levels), _quantiles(found, positions, columns, values, levels)
        elif SCORED_KINDS[kind] == "sample":
            columns, width = ids, len(rows.id_texts)
            made = _samples(found, positions, columns, values)
        else:
            columns, width = np.zeros_like(ids), 1
            made = _points(SCORED_KINDS[kind], found, positions, values)
        new = list(made)
        if sum(block.values.size for block in new) < len(values):
            twice = pd.Index(positions * width + columns).duplicated().argmax()
            what = f"{SCORED_KINDS[kind]} {rows.id_texts[ids[twice]]}".strip()
            raise given_twice(keys.slice(found[positions[twice]], 1).to_pylist()[0], what, name)
        blocks += new
    return Gathered(keys, blocks)


def _alike(ids: np.ndarray, lengths: np.ndarray) -> bool:
    """Whether all runs have the same ids in the same order."""
    width = lengths[0]
    return bool((lengths == width).all() and (ids.reshape(-1, width) == ids[:width]).all())


def given_twice(key: dict, what: str, name: str) -> InputError:
    day = pd.Timestamp(key["target_end_date"] or key["reference_date"])
    return InputError(
        f"{name}: the {what} for {key['location']!r} on {day:%Y-%m-%d} is given twice by "
        f"{key['model']!r}. Remove one, or add the column that tells them apart."
    )


def repeated(text: str, length: int) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(np.zeros(length, np.int32), [text], safe=False)


def _codes(column: pa.ChunkedArray) -> np.ndarray:
    return pc.dictionary_encode(column.combine_chunks(), "encode").indices.to_numpy()


def _levels(ids: np.ndarray, texts: Sequence[str], name: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position among the distinct levels, and those. 0.1 and 0.100 are one level."""
    used = np.zeros(len(texts), bool)
    used[ids] = True
    numbers = np.array([_level(texts[i], name) for i in np.flatnonzero(used).tolist()])
    levels, ranks = np.unique(numbers.round(6), return_inverse=True)
    positions = np.zeros(len(texts), np.intp)
    positions[used] = ranks
    return positions.take(ids), levels


def _level(text: str, name: str) -> float:
    try:
        level = float(text.replace(",", "."))
    except ValueError:
        level = np.nan
    if not 0 <= level <= 1:
        raise InputError(f"{name}: {text!r} is not a quantile level. Write one between 0 and 1.")
    return level


def _quantiles(
    found: np.ndarray,
    positions: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    levels: np.ndarray,
) -> Iterator[Block]:
    """A block for each set of levels that forecasts have."""
    table = np.full((len(found), len(levels)), np.nan)
    table.ravel()[positions * len(levels) + columns] = values
    given = ~np.isnan(table)
    if given.all():
        yield Block("quantile", found, table, levels)
        return
    pattern = number_rows(np.packbits(given, axis=1).T, len(table))
    for number, first in enumerate(first_rows(pattern)):
        own = pattern == number
        yield Block("quantile", found[own], table[own][:, given[first]], levels[given[first]])


def _samples(
    found: np.ndarray, positions: np.ndarray, ids: np.ndarray, values: np.ndarray
) -> Iterator[Block]:
    """A block for each number of samples that forecasts have."""
    _, order = np.unique(positions * (ids.max() + 1) + ids, return_index=True)
    counts = np.bincount(positions[order])
    starts = np.cumsum(counts) - counts
    for count in np.unique(counts):
        own = counts == count
        yield Block("sample", found[own], values[order[starts[own, None] + np.arange(count)]])


def _points(
    kind: str, found: np.ndarray, positions: np.ndarray, values: np.ndarray
) -> Iterator[Block]:
    yield Block(kind, found, values[first_rows(positions), None])


def level_sets(blocks: list[Block]) -> dict[tuple[float, ...], int]:
    """How many forecasts have each set of levels that pair up into intervals."""
    counts: dict[tuple[float, ...], int] = {}
    for block in blocks:
        if block.levels is not None and block.has_intervals:
            counts[tuple(block.levels)] = counts.get(tuple(block.levels), 0) + len(block.rows)
    return counts
