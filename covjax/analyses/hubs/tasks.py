"""What a hub asks for, from its `tasks.json` in any version of the hubverse's schema."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from covjax.data.calendars import ONE_DAY
from covjax.data.cells import spell

ISO_DATE = r"\d{4}-\d\d-\d\d"
MADE_ON = ("reference_date", "origin_date", "forecast_date")
"""The hubverse's names for the date from which horizons count."""
ENDS_ON = ("target_end_date", "target_date")


class Choices(NamedTuple):
    """The values of a column, as a CSV file spells them. With none, the column stays empty."""

    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    numeric: bool = False

    @property
    def allowed(self) -> tuple[str, ...]:
        return self.required + self.optional

    @property
    def dated(self) -> bool:
        return bool(self.allowed) and all(re.fullmatch(ISO_DATE, one) for one in self.allowed)


class SampleRules(NamedTuple):
    """How many samples a task has, and how they are named.

    Attributes:
        compound: the task ids within which a sample stays, or None for all of them.
    """

    fewest: int
    most: int
    integer_ids: bool
    longest_id: float
    compound: tuple[str, ...] | None


class OutputType(NamedTuple):
    """The rules for one kind of row, such as quantiles. Before schema 3, samples have `ids`."""

    required: bool
    ids: Choices
    integer: bool
    minimum: float
    maximum: float
    samples: SampleRules | None


class HubTarget(NamedTuple):
    """`keys` holds the task ids that select the target, and `period` is its step, if it has one."""

    name: str
    keys: dict[str, str]
    period: str | None


class ModelTask(NamedTuple):
    ids: dict[str, Choices]
    outputs: dict[str, OutputType]
    targets: tuple[HubTarget, ...]

    def has(self, target: str) -> bool:
        return any(own.name == target for own in self.targets)


class Round(NamedTuple):
    """One round. In its tasks, the column `variable` allows the round's own id alone.

    Attributes:
        date: the day from which horizons count, or NaT.
        due: the last day for submissions, or NaT.
        derived: task ids that follow from the others.
    """

    id: str
    variable: str | None
    date: np.datetime64
    due: np.datetime64
    tasks: tuple[ModelTask, ...]
    derived: tuple[str, ...]
    formats: tuple[str, ...]

    @property
    def task_ids(self) -> list[str]:
        return list(dict.fromkeys(name for task in self.tasks for name in task.ids))


def read_rounds(config: Mapping[str, Any]) -> list[Round]:
    """Every round of a parsed `tasks.json`."""
    config = _resolved(config, config)
    return [one for entry in config["rounds"] for one in _rounds(entry, config)]


def _resolved(node: Any, root: Mapping[str, Any]) -> Any:
    """Early hubs list their locations once, and point to them with `$ref`."""
    if isinstance(node, list):
        return [_resolved(item, root) if isinstance(item, dict) else item for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        found: Any = root
        for key in node["$ref"].removeprefix("#/").split("/"):
            found = found[key]
        return _resolved(found, root)
    return {key: _resolved(value, root) for key, value in node.items()}


def _rounds(entry: Mapping[str, Any], config: Mapping[str, Any]) -> Iterator[Round]:
    """An entry stands for many rounds if it takes their ids from a task id."""
    tasks = [_model_task(task) for task in entry["model_tasks"]]
    derived = tuple(entry.get("derived_task_ids", config.get("derived_task_ids")) or ())
    formats = tuple(entry.get("file_format") or ())
    variable = entry["round_id"] if entry.get("round_id_from_variable") else None
    names = [entry["round_id"]]
    if variable:
        names = list(dict.fromkeys(name for task in tasks for name in task.ids[variable].allowed))
    window = entry.get("submissions_due") or {}
    for name in names:
        own = tasks
        if variable:
            only = {variable: Choices((name,), (), tasks[0].ids[variable].numeric)}
            own = [t._replace(ids=t.ids | only) for t in tasks if name in t.ids[variable].allowed]
        date = _date(name, own, (variable, window.get("relative_to"), *MADE_ON))
        end = window.get("end")  # a date, or a number of days
        due = date + end * ONE_DAY if isinstance(end, int) else np.datetime64(end, "D")
        yield Round(name, variable, date, due, tuple(own), derived, formats)


def _date(name: str, tasks: list[ModelTask], likeliest: tuple[Any, ...]) -> np.datetime64:
    """The one value of the task id that dates the round; or else its id, if that is a date."""
    others = [column for task in tasks for column in task.ids if column not in ENDS_ON]
    for column in (*likeliest, *others):
        values = {one for task in tasks for one in task.ids.get(column, Choices()).allowed}
        if len(values) == 1 and re.fullmatch(ISO_DATE, only := values.pop()):
            return np.datetime64(only, "D")
    return np.datetime64(name if re.fullmatch(ISO_DATE, name) else "NaT", "D")


def _model_task(task: Mapping[str, Any]) -> ModelTask:
    ids = {name: _choices(values) for name, values in task["task_ids"].items()}
    outputs = {kind: _output_type(rules) for kind, rules in task["output_type"].items()}
    targets = tuple(
        HubTarget(
            about["target_id"],
            {name: spell(value) for name, value in (about.get("target_keys") or {}).items()},
            about.get("time_unit") if about.get("is_step_ahead", True) else None,
        )
        for about in task["target_metadata"]
    )
    return ModelTask(ids, outputs, targets)


def _choices(values: Mapping[str, Any]) -> Choices:
    required, optional = (values.get(key) or [] for key in ("required", "optional"))
    # Before schema 4, a column that stays empty has the one value "NA".
    # Beside other values, "NA" is the code of Namibia.
    if [*required, *optional] == ["NA"]:
        return Choices()
    numeric = not any(isinstance(value, str) for value in (*required, *optional))
    return Choices(tuple(map(spell, required)), tuple(map(spell, optional)), numeric)


def _output_type(rules: Mapping[str, Any]) -> OutputType:
    ids = rules.get("output_type_id") or rules.get("type_id") or {}
    given, value, samples = rules.get("output_type_id_params") or {}, rules["value"], None
    if given:
        compound = given.get("compound_taskid_set")
        samples = SampleRules(
            given["min_samples_per_task"],
            given["max_samples_per_task"],
            given["type"] == "integer",
            given.get("max_length", np.inf),
            None if compound is None else tuple(compound),
        )
    # Before schema 4, an output type is required if any of its ids is.
    required = rules.get("is_required", given.get("is_required", bool(ids.get("required"))))
    limits = value.get("minimum", -np.inf), value.get("maximum", np.inf)
    return OutputType(required, _choices(ids), value.get("type") == "integer", *limits, samples)
