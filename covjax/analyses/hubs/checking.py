"""The checks that a hub makes of a submission, after those of the hubverse's hubValidations."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from covjax.analyses.hubs.tasks import ENDS_ON, Choices, ModelTask, OutputType, Round
from covjax.data import Table
from covjax.data.cells import quote, spell

OUTPUT_COLUMNS = ["output_type", "output_type_id", "value"]
NO_VALUE = "NA"

_KIND, _ID, _VALUE = OUTPUT_COLUMNS


def check(table: Table, round: Round) -> list[str]:
    """Why the hub would reject this table for this round, as sentences; none if it would not."""
    columns = [*round.task_ids, *OUTPUT_COLUMNS]
    if sorted(table.columns) != sorted(columns):
        return [f"The columns must be {', '.join(columns)}."]
    rows = pd.DataFrame({name: table.keys(name) for name in columns[:-1]}).replace("", NO_VALUE)
    quantiles = rows[_KIND] == "quantile"
    levels = pd.to_numeric(rows.loc[quantiles, _ID], errors="coerce")
    rows.loc[quantiles, _ID] = levels.map({level: spell(level) for level in levels.unique()})
    problems = [f"{_first(twice)} is given twice." for twice in _some(rows[rows.duplicated()])]
    rows[_VALUE] = table.numbers(_VALUE)
    allowed = np.zeros(len(rows), bool)
    for task in round.tasks:
        own = _in_task(rows, task, round)
        allowed |= own
        problems += _missing(rows[own], task, round)
        for kind, given in rows[own].groupby(_KIND):
            problems += _faulty_values(given, task.outputs[str(kind)], round)
    strays = [f"tasks.json does not allow {_first(some)}." for some in _some(rows[~allowed])]
    return strays + problems


def _some(rows: pd.DataFrame) -> list[pd.DataFrame]:
    return [rows] if len(rows) else []


def _first(rows: pd.DataFrame) -> str:
    cells = rows.iloc[0].drop(_VALUE, errors="ignore").items()
    more = f" (and {len(rows) - 1:,} more)" * (len(rows) > 1)
    return ", ".join(f"{name} {quote(cell)}" for name, cell in cells if cell != NO_VALUE) + more


def _in_task(rows: pd.DataFrame, task: ModelTask, round: Round) -> np.ndarray:
    """Which rows hold a combination of values that the task allows."""
    fits = np.zeros(len(rows), bool)
    for kind, rules in task.outputs.items():
        named = rows[_ID].isin(rules.ids.allowed or [NO_VALUE]) | bool(rules.samples)
        fits |= ((rows[_KIND] == kind) & named).to_numpy()
    for name in round.task_ids:
        fits &= rows[name].isin(task.ids.get(name, Choices()).allowed or [NO_VALUE]).to_numpy()
    return fits


def _free_ids(task: ModelTask, round: Round) -> list[str]:
    """The task ids that have values and follow from no others, as a date does from a horizon."""
    used = [name for name in task.ids if task.ids[name].allowed]
    dates = [n for n in used if n in ENDS_ON or (task.ids[n].dated and task.ids[n].allowed[1:])]
    counted = any(task.ids[name].numeric for name in used if name != "location")
    return [name for name in used if name not in (*round.derived, *dates * counted)]


def is_due(task: ModelTask, round: Round) -> bool:
    """Whether every file needs rows of this task, because each of its ids has required values."""
    required = any(rules.required for rules in task.outputs.values())
    return required and all(task.ids[name].required for name in _free_ids(task, round))


def _missing(rows: pd.DataFrame, task: ModelTask, round: Round) -> Iterator[str]:
    """Each combination of optional values that is given needs every required value with it."""
    names = _free_ids(task, round)
    required = [name for name in names if task.ids[name].required]
    for kind, rules in task.outputs.items():
        own = rows[rows[_KIND] == kind]
        due = (rows if rules.required else own)[names].drop_duplicates()
        if rules.required and is_due(task, round):
            grid = itertools.product(*(task.ids[name].required for name in names))
            due = pd.concat([due, pd.DataFrame(grid, columns=names)])
        for name in required:
            values = pd.DataFrame({name: task.ids[name].required})
            others = due.drop(columns=name).drop_duplicates()
            due = pd.concat([due, others.merge(values, how="cross")]).drop_duplicates()
        due = due.assign(**{_KIND: kind})
        if rules.ids.required:
            due = due.merge(pd.DataFrame({_ID: rules.ids.required}), how="cross")
        given = pd.MultiIndex.from_frame(own[due.columns])
        for absent in _some(due[~pd.MultiIndex.from_frame(due).isin(given)]):
            yield f"The hub requires {_first(absent)}."


def _faulty_values(rows: pd.DataFrame, rules: OutputType, round: Round) -> Iterator[str]:
    values, kind = rows[_VALUE], rows[_KIND].iloc[0]
    for faulty in _some(rows[~values.between(rules.minimum, rules.maximum)]):
        yield f"{_first(faulty)} needs a value from {rules.minimum:g} to {rules.maximum:g}."
    for faulty in _some(rows[(values % 1 > 0) & rules.integer]):
        yield f"{_first(faulty)} needs a whole number."
    if kind == "quantile":
        ordered = rows.iloc[np.argsort(rows[_ID].astype(float).to_numpy(), kind="stable")]
        for faulty in _some(ordered[ordered.groupby(round.task_ids)[_VALUE].diff() < 0]):
            yield f"{_first(faulty)} is below the quantile before it."
    if rules.samples:
        yield from _faulty_samples(rows, rules, round)


def _faulty_samples(rows: pd.DataFrame, rules: OutputType, round: Round) -> Iterator[str]:
    assert rules.samples
    fewest, most, integer_ids, longest_id, compound = rules.samples
    counts = rows.groupby(round.task_ids)[_ID].transform("size")
    for faulty in _some(rows.loc[~counts.between(fewest, most), round.task_ids].drop_duplicates()):
        yield f"{_first(faulty)} needs from {fewest} to {most} samples."
    fitting = (
        rows[_ID].str.fullmatch(r"-?\d+") if integer_ids else rows[_ID].str.len() <= longest_id
    )
    for faulty in _some(rows[~fitting]):
        yield f"{_first(faulty)} has an id of the wrong type or length."
    if compound is None:
        return
    # A sample may span more than the hub asks, but no less, and all must span the same.
    dates = [name for name in ENDS_ON if "horizon" in compound]
    spanned = [name for name in round.task_ids if name not in (*compound, *round.derived, *dates)]
    if spanned:
        spans = rows.drop_duplicates([_ID, *spanned])
        whole = spans.groupby(_ID)[_ID].transform("size") == len(spans.drop_duplicates(spanned))
        for faulty in _some(spans.loc[~whole, [_ID]].drop_duplicates()):
            yield f"The sample with {_first(faulty)} must span every {' and '.join(spanned)}."
