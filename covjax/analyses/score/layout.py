"""The columns of a table of forecasts, in the hubverse's layout or the older hubs'."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from covjax.analyses.hubs.files import round_in_name
from covjax.analyses.hubs.hub import Question
from covjax.analyses.hubs.observed import first_of, without
from covjax.analyses.hubs.tasks import ENDS_ON, ISO_DATE, MADE_ON
from covjax.data import Table
from covjax.errors import InputError
from covjax.options import option

TARGET_COLUMNS = ("target", "target_variable")

_OLD_TARGET = re.compile(r"(-?\d+) (wk|day) ahead (.+)")


class Layout(NamedTuple):
    """The column that plays each role, if any does.

    Attributes:
        targets: the columns that together name the target.
        others: further columns, which may be task ids such as an age group.
    """

    made: str | None
    horizon: str | None
    end: str | None
    targets: tuple[str, ...]
    location: str | None
    others: tuple[str, ...]
    model: str | None = None
    kind: str | None = "output_type"
    level: str | None = "output_type_id"
    value: str = "value"

    @property
    def task_columns(self) -> list[str]:
        named = self.model, self.made, self.horizon, self.end, *self.targets, self.location
        return [name for name in named if name]


def hub_layout(question: Question) -> Layout:
    units, keys = tuple(question.units), tuple(question.keys)
    location = units[0] if units else None
    return Layout(question.made, question.horizon, question.end, keys, location, units[1:])


def layout_of(table: Table, question: Question | None = None) -> Layout:
    """The hub's layout if the table has its columns, or else what the usual names show."""
    value = _required(table, "value", "prediction", "predicted")
    kind = first_of(table, "output_type", "type")
    level = first_of(table, "output_type_id", "type_id", "quantile", "quantile_level")
    if not (kind or level):
        _required(table, "output_type_id", "quantile")
    model = first_of(table, "model_id", "model")
    own = question and hub_layout(question)
    if own and all(map(table.has, (*own.task_columns, *own.others))):
        return own._replace(model=model, kind=kind, level=level, value=value)
    target = first_of(table, *TARGET_COLUMNS)
    made, end = _required(table, *MADE_ON), _required(table, *ENDS_ON)
    horizon, location = first_of(table, "horizon"), first_of(table, "location")
    others = without(table, [made, horizon, end, target, location, model, kind, level, value])
    targets = (target,) if target else ()
    return Layout(made, horizon, end, targets, location, tuple(others), model, kind, level, value)


def _required(table: Table, *names: str) -> str:
    if found := first_of(table, *names):
        return found
    raise InputError(
        f"{table.name} is not a file of forecasts: it has no column {' or '.join(names)}. Use the "
        "hubverse's columns, as `covjax forecast` writes them, or name the file's hub with "
        f"{option('hub')}."
    )


def split_target(text: str) -> tuple[str, float, str]:
    """The target, and the horizon and period that the older layout puts in front of it.

    >>> split_target("2 wk ahead inc case"), split_target("wk inc flu hosp")
    (('inc case', 2.0, 'week'), ('wk inc flu hosp', nan, 'week'))
    """
    if found := _OLD_TARGET.fullmatch(text):
        return found[3], float(found[1]), {"wk": "week", "day": "day"}[found[2]]
    return text, float("nan"), "week" if "wk" in text.split() else ""


def _stem(file: Path) -> str:
    """A file in a hub's layout, MODEL/ROUND-MODEL.csv, is named by its folder."""
    if file.name.startswith(f"{round_in_name(file.name)}-{file.parent.name}."):
        return file.parent.name
    return re.sub(f"^{ISO_DATE}-", "", Path(file.name.removesuffix(".gz")).stem)


def model_names(paths: Sequence[str | os.PathLike]) -> list[str]:
    """The files' names without a hub's date, and with their folders where names repeat.

    >>> model_names(["runs/a/forecast.csv", "runs/b/forecast.csv", "2021-03-08-team.csv"])
    ['a/forecast', 'b/forecast', 'team']
    """
    files = [Path(os.path.abspath(path)) for path in paths]
    stems = list(map(_stem, files))
    names = []
    for i, (file, stem) in enumerate(zip(files, stems, strict=True)):
        kin = {other for other, own in zip(files, stems, strict=True) if own == stem}
        if len({other.name for other in kin}) < len(kin):
            stem = (file.parent.relative_to(os.path.commonpath(list(kin))) / stem).as_posix()
        copies = files[: i + 1].count(file)
        names.append(f"{stem} ({copies})" if copies > 1 else stem)
    return names
