"""Forecasts from users' tables, which come through the shared reader."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covjax.analyses.forecast.records import ONLY_LOCATION
from covjax.analyses.hubs.files import round_in_name
from covjax.analyses.hubs.observed import comparable
from covjax.analyses.score.gathering import (
    KEYS,
    SCORED_KINDS,
    Block,
    Gathered,
    Runs,
    first_rows,
    gather,
    given_twice,
    number_rows,
)
from covjax.analyses.score.layout import Layout, split_target
from covjax.data import Table
from covjax.errors import InputError
from covjax.threads import in_threads

FACTS = ["period", "in_round"]
"""What a file says of its forecasts: their period, and that it is named for their round."""


class Part(NamedTuple):
    """What one file or a few hold.

    Attributes:
        task_ids: the further columns that tell its forecasts apart.
        other_rows: how many rows hold nothing to score.
    """

    gathered: Gathered
    task_ids: tuple[str, ...]
    other_rows: int


class Submissions(NamedTuple):
    """All forecasts. `keys` has a row for each, and its texts are categories.

    `task_ids` are the further columns, such as an age group, that tell forecasts apart.
    """

    keys: pd.DataFrame
    blocks: list[Block]
    task_ids: list[str]

    def take(self, chosen: np.ndarray) -> "Submissions":
        """The forecasts for which `chosen` is true."""
        if chosen.all():
            return self
        positions, blocks = np.cumsum(chosen) - 1, []
        for block in self.blocks:
            if (own := chosen[block.rows]).any():
                values = block.values if own.all() else block.values[own]
                blocks.append(block._replace(rows=positions[block.rows[own]], values=values))
        return self._replace(keys=self.keys[chosen].reset_index(drop=True), blocks=blocks)


def read_part(table: Table, layout: Layout, model: str, made: np.datetime64 | None = None) -> Part:
    """A table's forecasts. `model` and the date `made` hold where it has no column for them."""
    every_row = len(table)
    table, heads, lengths = _scored_rows(table, layout)
    kinds = np.zeros(len(heads), int)
    if layout.kind:
        codes, texts = heads.levels(layout.kind)
        kinds = np.array([SCORED_KINDS.index(text.lower()) for text in texts])[codes]

    def level_ids() -> tuple[np.ndarray, np.ndarray]:
        return table.levels(layout.level) if layout.level else (0 * table.rows, np.array([""]))

    steps: list[Callable[[], Any]] = [
        lambda: _heads(heads, layout, model, made),
        lambda: table.numbers(layout.value),
        level_ids,
    ]
    keys, values, (ids, id_texts) = in_threads(operator.call, steps)
    task_ids: tuple[str, ...] = ()
    if layout.others:
        tasks = [kinds, *(heads.levels(name)[0] for name in layout.task_columns)]
        task_of_row = np.repeat(number_rows(tasks, len(heads)), lengths)
        task_ids = _further_task_ids(table, layout.others, task_of_row, ids)
    rows = Runs(keys, lengths, ids, list(id_texts), values)
    return Part(gather(rows, kinds, task_ids, table.name), task_ids, every_row - len(table))


def _scored_rows(table: Table, layout: Layout) -> tuple[Table, Table, np.ndarray]:
    """The rows that can be scored; of each run that shares a task, the first; and its length."""
    columns = [name for name in (layout.kind, *layout.task_columns, *layout.others) if name]
    heads, lengths = table.runs(columns)
    if layout.kind:
        codes, texts = heads.levels(layout.kind)
        scored = np.array([text.lower() in SCORED_KINDS for text in texts], bool)[codes]
        if not scored.any():
            raise InputError(f"{table.name} has no quantiles, samples or point forecasts to score.")
        if not scored.all():
            table = table.take(np.repeat(scored, lengths))
            heads, lengths = heads.take(scored), lengths[scored]
    dating = [name for name in (layout.made, layout.end, layout.horizon) if name]
    if table.missing(layout.value).any() or any(heads.missing(name).any() for name in dating):
        table, _ = table.complete([layout.value, *dating])
        heads, lengths = table.runs(columns)
    return table, heads, lengths


def _further_task_ids(
    table: Table, others: tuple[str, ...], tasks: np.ndarray, ids: np.ndarray
) -> tuple[str, ...]:
    """Those of the `others` that tell tasks apart, beyond the numbers in `tasks`.

    A column is a task id if it splits a forecast into several. One that merely differs from row
    to row, as row numbers do, is not.
    """
    found, codes = [], {name: table.levels(name)[0] for name in others}
    for name in sorted(others, key=lambda name: codes[name].max()):
        finer = number_rows([tasks, codes[name]], len(table))
        repeats = number_rows([tasks, ids], len(table)).max() + 1 < len(table)
        if finer.max() > tasks.max() and (repeats or finer.max() + 1 < len(table)):
            tasks = finer
            found.append(name)
    return tuple(found)


def _heads(table: Table, layout: Layout, model: str, made: np.datetime64 | None) -> pa.Table:
    def texts(name: str | None, default: str = "") -> pa.Array:
        if not name:
            return pa.repeat(default, len(table))
        codes, levels = table.levels(name)
        return pa.array(levels, pa.string()).take(codes)

    def dates(name: str | None, default: np.datetime64 | None = None) -> np.ndarray:
        return table.dates(name) if name else np.full(len(table), default, "datetime64[D]")

    named = pc.binary_join_element_wise(*map(texts, layout.targets or [None]), " ")
    named = named.dictionary_encode()
    split = zip(*map(split_target, named.dictionary.to_pylist()), strict=True)
    target, horizon, period = (pa.array(part).take(named.indices) for part in split)
    made_on = dates(layout.made, made)
    in_round = not layout.made or {*np.unique(made_on).astype(str)} == {round_in_name(table.name)}
    columns = {
        "model": texts(layout.model, model),
        "reference_date": pa.array(made_on, pa.date32()),
        "target": target,
        "horizon": table.numbers(layout.horizon) if layout.horizon else horizon,
        "target_end_date": pa.array(dates(layout.end), pa.date32()),
        "location": texts(layout.location, ONLY_LOCATION),
        "period": period,
        "in_round": pa.repeat(in_round, len(table)),
    }
    columns = {name: texts(name) for name in layout.others} | columns
    labels = [*layout.others, "model", "target", "location", "period"]
    return pa.table(columns | {name: columns[name].dictionary_encode() for name in labels})


def join(parts: list[Part]) -> Submissions:
    """The parts as one table. A forecast whose quantiles and samples come apart has one row."""
    table = pa.concat_tables((part.gathered.keys for part in parts), promote_options="default")
    columns = in_threads(_column, table.columns)
    keys = pd.DataFrame(dict(zip(table.column_names, columns, strict=True)), copy=False)
    for name in keys.columns.drop([*KEYS[:-1], *FACTS]):
        keys[name] = _one_spelling(keys, name)
    forecast = number_rows((keys[name] for name in KEYS), len(keys))
    told_apart, task_ids = {name for part in parts for name in part.task_ids}, []
    for name in sorted(keys.columns.drop([*KEYS, *FACTS]), key=lambda name: name not in told_apart):
        finer = number_rows([forecast, keys[name]], len(keys))
        if name in told_apart or finer.max() > forecast.max():
            forecast = finer
            task_ids.append(name)
    keys = keys.take(first_rows(forecast)).reset_index(drop=True)
    blocks, start = [], 0
    for part in parts:
        blocks += [one._replace(rows=forecast[start + one.rows]) for one in part.gathered.blocks]
        start += len(part.gathered.keys)
    for kind in {block.kind for block in blocks} if len(keys) < len(table) else ():
        counts = np.bincount(np.concatenate([one.rows for one in blocks if one.kind == kind]))
        if counts.max() > 1:
            twice = keys.iloc[counts.argmax()].to_dict()
            raise given_twice(twice, f"{kind} forecast", "Among the files")
    return Submissions(keys, blocks, task_ids)


def _column(cells: pa.ChunkedArray) -> pd.Categorical | np.ndarray:
    if cells.type == pa.date32():
        return cells.cast(pa.timestamp("s")).to_numpy()
    if not pa.types.is_dictionary(cells.type):
        return cells.to_numpy()
    if cells.null_count:  # a column that only some files have
        cells = cells.cast(pa.string()).fill_null("").dictionary_encode()
    encoded = cells.combine_chunks()
    return _categories(encoded.indices.to_numpy(), encoded.dictionary.to_pylist())


def _categories(codes: np.ndarray, texts: list[str]) -> pd.Categorical:
    """`texts[codes]`, with the distinct texts as categories in order."""
    ranks, distinct = pd.factorize(pd.array(texts, "str"), sort=True)
    ranks = ranks.astype(np.min_scalar_type(-len(texts) - 1))
    return pd.Categorical.from_codes(ranks.take(codes), distinct, validate=False)


def _one_spelling(keys: pd.DataFrame, name: str) -> pd.Series | pd.Categorical:
    """Codes that one file writes as 01 and another as 1 get the longer spelling.

    They stay apart if a model has forecasts for both.
    """
    column, texts = keys[name], list(keys[name].cat.categories)
    longest = {comparable(text): text for text in sorted(texts, key=len)}
    if len(longest) == len(texts):
        return column
    merged = _categories(column.cat.codes.to_numpy(), [longest[comparable(t)] for t in texts])
    rest = keys.drop(columns=[name, *FACTS])
    before, after = (rest.assign(own=own).duplicated().sum() for own in (column, merged))
    return merged if before == after else column
