"""A round's forecasts as the rows, and then the file, that the hub takes."""

import io
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from covjax.analyses.hubs.checking import NO_VALUE, OUTPUT_COLUMNS
from covjax.analyses.hubs.distributions import at_levels, evenly, trajectories
from covjax.analyses.hubs.hub import FORMATS, KINDS, Hub
from covjax.analyses.hubs.series import TaskForecasts
from covjax.analyses.hubs.tasks import Choices, ModelTask, OutputType, Round
from covjax.errors import InputError

_USUAL_SAMPLES = 100  # where a hub allows a range
_VALUES_FOR_A_MEAN = 1000  # evenly spaced quantiles whose average is the mean; a judgement
_TYPES = {
    "character": pa.string(),
    "double": pa.float64(),
    "integer": pa.int32(),
    "Date": pa.date32(),
}


def kinds_to_write(task: ModelTask, samples: bool) -> list[str]:
    """The first output type that covjax can give, any that is required, and samples if wanted."""
    able = [kind for kind in KINDS if kind in task.outputs]
    wanted = {*able[:1], *["sample"] * samples}
    return [kind for kind in able if kind in wanted or task.outputs[kind].required]


def round_rows(
    round: Round,
    answers: list[tuple[TaskForecasts, bool]],
    samples: bool,
    random: np.random.Generator,
) -> pd.DataFrame:
    """The rows of a round's file, as text but for `value`.

    Each of the `answers` comes with whether it is of running totals.
    """
    frames, used = [], 0
    for own, total in answers:
        for kind in kinds_to_write(own.task, samples) if len(own.ids) else ():
            rules, tasks = own.task.outputs[kind], own.ids
            if kind == "sample":
                own = _whole_samples(own, rules)
                tasks, ids = own.ids, _sample_ids(own.ids, rules, used)
                values = trajectories(
                    own.quantiles, own.series, own.steps, ids.shape[1], random, total
                )
                used += len(np.unique(ids))
            else:
                ids, values = _summaries(kind, rules, own.quantiles)
            values = np.clip(
                values.round() if rules.integer else values, rules.minimum, rules.maximum
            )
            rows = tasks.take(np.arange(len(tasks)).repeat(values.shape[1]))
            ids = np.broadcast_to(ids, values.shape).ravel()
            frames.append(
                rows.assign(output_type=kind, output_type_id=ids, value=values.ravel() + 0.0)
            )
    if not frames:
        raise InputError(f"No series that the round {round.id} asks for could be forecast.")
    rows = pd.concat(frames).reindex(columns=[*round.task_ids, *OUTPUT_COLUMNS]).fillna(NO_VALUE)
    return rows.drop_duplicates([*round.task_ids, *OUTPUT_COLUMNS[:2]], ignore_index=True)


def _summaries(
    kind: str, rules: OutputType, quantiles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The ids of quantiles, a median or a mean, and their values as (tasks, ids)."""
    if kind == "quantile":
        ids = np.array(sorted(rules.ids.allowed, key=float))
        return ids, at_levels(quantiles, ids.astype(float))
    count = 1 if kind == "median" else _VALUES_FOR_A_MEAN
    return np.array([NO_VALUE]), evenly(quantiles, count).mean(1, keepdims=True)


def _compound(ids: pd.DataFrame, rules: OutputType) -> np.ndarray:
    """Each task's number among the groups of tasks that a sample spans."""
    compound = rules.samples and rules.samples.compound
    names = list(ids.columns if compound is None else ids.columns.intersection(list(compound)))
    return ids.groupby(names, sort=False).ngroup().to_numpy() if names else np.zeros(len(ids), int)


def _whole_samples(answers: TaskForecasts, rules: OutputType) -> TaskForecasts:
    """Every sample must span the same tasks, so a group that lacks one of its series gets none."""
    group = _compound(answers.ids, rules)
    whole = np.bincount(group)[group] == np.bincount(group).max()
    return TaskForecasts(answers.task, *(field[whole] for field in answers[1:]))


def _sample_ids(ids: pd.DataFrame, rules: OutputType, used: int) -> np.ndarray:
    """The ids as (tasks, samples). Each serves one group of tasks, unless the hub lists them."""
    if rules.samples is None:
        listed = rules.ids.required or rules.ids.optional[:_USUAL_SAMPLES]
        return np.tile(listed, (len(ids), 1))
    count = int(np.clip(_USUAL_SAMPLES, rules.samples.fewest, rules.samples.most))
    numbers = (used + 1 + count * _compound(ids, rules)[:, None] + np.arange(count)).astype(str)
    # A letter keeps readers from taking ids that the hub wants as text for numbers.
    roomy = len(str(used + numbers.size)) < rules.samples.longest_id
    return np.char.add("s", numbers) if roomy and not rules.samples.integer_ids else numbers


def file_format(hub: Hub, round: Round) -> str:
    accepted = round.formats or hub.admin.get("file_format") or FORMATS
    return next((name for name in FORMATS if name in accepted), FORMATS[0])


def encode(rows: pd.DataFrame, hub: Hub, format: str) -> bytes:
    """The file's bytes. Parquet and Arrow files have the types that the hub's tools expect."""
    if format == "csv":
        return rows.to_csv(index=False, float_format="%.10g", lineterminator="\n").encode()
    from pyarrow import feather, parquet

    columns = {}
    for name, kind in _schema(hub):
        if name in rows:
            texts = rows[name].mask((rows[name] == NO_VALUE) & (name != "location"))
            columns[name] = pa.array(texts, None if name == "value" else pa.string()).cast(kind)
    write = parquet.write_table if format == "parquet" else feather.write_feather
    write(pa.table(columns).select(list(rows.columns)), file := io.BytesIO())
    return file.getvalue()


def decode(content: bytes, format: str) -> pd.DataFrame:
    if format == "csv":
        return pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)
    return (pd.read_parquet if format == "parquet" else pd.read_feather)(io.BytesIO(content))


def _schema(hub: Hub) -> Iterator[tuple[str, pa.DataType]]:
    """For each column, the simplest type that holds its values in every round."""
    tasks = [task for round in hub.rounds for task in round.tasks]
    outputs = [rules for task in tasks for rules in task.outputs.values()]
    for name in dict.fromkeys(name for task in tasks for name in task.ids):
        yield name, _simplest({_type(own) for own in {t.ids.get(name, Choices()) for t in tasks}})
    kinds = {_type(rules.ids) for rules in outputs}
    kinds |= {pa.int32() if r.samples.integer_ids else pa.string() for r in outputs if r.samples}
    yield "output_type", pa.string()
    yield (
        "output_type_id",
        _TYPES.get(hub.config.get("output_type_id_datatype", ""), _simplest(kinds)),
    )
    yield "value", pa.int32() if all(rules.integer for rules in outputs) else pa.float64()


def _type(choices: Choices) -> pa.DataType | None:
    if not choices.allowed:
        return None
    if choices.numeric:
        return (
            pa.int32() if all(float(one).is_integer() for one in choices.allowed) else pa.float64()
        )
    return pa.date32() if choices.dated else pa.string()


def _simplest(kinds: set[pa.DataType | None]) -> pa.DataType:
    kinds = kinds - {None}
    if len(kinds) == 1:
        return kinds.pop()
    return pa.float64() if kinds == {pa.int32(), pa.float64()} else pa.string()
