"""A hub's folder: its rounds, its targets, and the role of each of its task ids."""

import contextlib
import functools
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from covjax.analyses.hubs.files import UNREADABLE, read_arrow
from covjax.analyses.hubs.periods import DAYS, Period
from covjax.analyses.hubs.tasks import ENDS_ON, MADE_ON, Choices, ModelTask, Round, read_rounds
from covjax.data.cells import fold, quote
from covjax.errors import InputError
from covjax.options import option

KINDS = ("quantile", "sample", "median", "mean")
"""The output types that covjax writes and scores."""
FORMATS = ("csv", "parquet", "arrow")


class Question(NamedTuple):
    """One target as a hub asks for it, with the task id that plays each role.

    Attributes:
        keys: the task ids that select the target, and their values.
        made: the task id that holds the round's date.
        end: the task id that holds the date that is forecast.
        units: the task ids that tell series apart, and their values. The location comes first.
        rounds: the rounds that ask for the target, in order.
    """

    name: str
    keys: dict[str, str]
    period: Period
    made: str | None
    horizon: str | None
    end: str | None
    units: dict[str, tuple[str, ...]]
    rounds: tuple[Round, ...]

    def tasks(self, round: Round) -> list[ModelTask]:
        return [task for task in round.tasks if task.has(self.name)]

    def values(self, round: Round, column: str | None) -> list[str]:
        """What the round allows in a task id."""
        own = (task.ids.get(column or "", Choices()).allowed for task in self.tasks(round))
        return list(dict.fromkeys(value for values in own for value in values))

    def lag(self, round: Round) -> int:
        """The days before the round's date by which a period must have ended to be known.

        It must end before the deadline. Nor is the round's own date known if it is forecast.
        """
        early = 0 if np.isnat(round.due) else 1 + int((round.date - round.due).astype(int))
        forecast = "0" in self.values(round, self.horizon) or not self.horizon
        return max(early, int(forecast))


class Hub:
    """A hub on disk. It is only ever read.

    `conventions` are `read_table`'s keywords for its target data, such as `missing`.
    """

    def __init__(self, folder: str | os.PathLike, **conventions: Any) -> None:
        self.folder, self.conventions = Path(folder).expanduser(), conventions
        self.tasks_file = self.folder / "hub-config" / "tasks.json"
        if not self.tasks_file.is_file():
            raise InputError(
                f"{folder} is not a hub: it has no hub-config/tasks.json. Name the folder that "
                "holds hub-config, model-output and target-data."
            )
        self.config, self.admin = self.settings("tasks"), self.settings("admin")
        self.name = self.admin.get("name") or self.folder.resolve().name
        try:
            self.rounds = read_rounds(self.config)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"{self.tasks_file} does not follow the hubverse's schema "
                f"({type(error).__name__}: {error}). Get it from the hub again."
            ) from None

    def settings(self, name: str) -> dict[str, Any]:
        """The content of hub-config/NAME.json, or nothing if there is no such file."""
        path = self.folder / "hub-config" / f"{name}.json"
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else {}
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"Cannot read {path} as JSON ({error}). Correct it.") from None

    @property
    def output_folder(self) -> Path:
        return self.folder / self.admin.get("model_output_dir", "model-output")

    @functools.cached_property
    def model_files(self) -> dict[str, list[Path]]:
        """The files in each model's folder, but for hidden ones and notes."""
        found = {}
        for folder in sorted(self.output_folder.glob("[!.]*/")):
            files = [Path(top, name) for top, _, names in os.walk(folder) for name in names]
            kept = [file for file in files if not re.match(r"[._]|.*\.(md|txt|ya?ml)$", file.name)]
            found[folder.name.removeprefix("model_id=")] = sorted(kept, key=str)
        return found

    @functools.cached_property
    def targets(self) -> dict[str, bool]:
        """Every target, and whether it is a number for each day, week or month ahead."""
        found: dict[str, bool] = {}
        for task in (task for round in self.rounds for task in round.tasks):
            for target in task.targets:
                able = target.period in DAYS and any(kind in KINDS for kind in task.outputs)
                found[target.name] = found.get(target.name, False) or able
        return found

    def allowed(self, task_id: str) -> set[str]:
        """Every value that any round allows in a task id."""
        own = {task.ids.get(task_id, Choices()) for round in self.rounds for task in round.tasks}
        return {value for choices in own for value in choices.allowed or ("", "NA")}

    def question(self, target: str | None) -> Question:
        """How the hub asks for a target; by default, for the only one that covjax can handle."""
        name = self._target_name(target)
        rounds = [one for one in self.rounds if any(task.has(name) for task in one.tasks)]
        for undated in (one for one in rounds if np.isnat(one.date)):
            raise InputError(
                f"The round {quote(undated.id)} of {self.name} has no date: neither its id nor a "
                "task id is one. covjax needs the date from which horizons count."
            )
        rounds.sort(key=lambda one: str(one.date))
        tasks = [task for one in rounds for task in one.tasks if task.has(name)]
        about = next(own for task in tasks for own in task.targets if own.name == name)
        ids = {key: one for key, one in _merged(tasks).items() if key not in about.keys}
        made, horizon, end = _time_ids(ids, rounds[-1], name, self._is_observed)
        taken = made, horizon, end, *(one.variable for one in rounds)
        units = {key: one.allowed for key, one in ids.items() if key not in taken}
        order = sorted(units, key=lambda key: (key != "location", -len(units[key])))
        period = next(period for period in DAYS if period == about.period)
        units = {key: units[key] for key in order}
        return Question(name, about.keys, period, made, horizon, end, units, tuple(rounds))

    def _is_observed(self, task_id: str) -> bool:
        """Whether the hub's observations have this task id, as they have a region but no horizon.

        An oracle's output does not count, because it repeats the observations for each horizon.
        """
        for path in sorted(self.folder.glob("target-data/[!.]*")):
            files = sorted(path.rglob("[!._]*.*"))[:1] if path.is_dir() else [path]
            for file in files if not path.name.startswith("oracle-output") else ():
                with contextlib.suppress(*UNREADABLE):
                    if task_id in read_arrow(file, path).column_names:
                        return True
        return False

    def _target_name(self, wanted: str | None) -> str:
        able = [name for name in self.targets if self.targets[name]]
        listed = f"Choose with {option('target')} from {', '.join(map(quote, able))}."
        listed = listed if able else ""
        if wanted is None:
            if len(able) == 1:
                return able[0]
            raise InputError(f"{self.name} has {len(able)} targets that covjax handles. {listed}")
        for name in self.targets:
            if fold(name) == fold(wanted):
                if name in able:
                    return name
                raise InputError(
                    f"{quote(name)} is not a number for each day, week or month ahead, as peaks "
                    f"and categories are not. covjax neither forecasts nor scores it. {listed}"
                )
        raise InputError(f"{self.name} has no target {quote(wanted)}. {listed}")


HubLike = str | os.PathLike | Hub


def as_hub(hub: HubLike) -> Hub:
    return hub if isinstance(hub, Hub) else Hub(hub)


def _merged(tasks: list[ModelTask]) -> dict[str, Choices]:
    """Each task id that has values, with all that any of the tasks allows."""
    found: dict[str, Choices] = {}
    for name, own in dict.fromkeys(pair for task in tasks for pair in task.ids.items()):
        if own.allowed:
            before = found.get(name, Choices()).allowed
            found[name] = Choices((), tuple(dict.fromkeys(before + own.allowed)), own.numeric)
    return found


def _time_ids(
    ids: dict[str, Choices], round: Round, target: str, is_observed: Callable[[str], bool]
) -> tuple[str | None, str | None, str | None]:
    """The task ids of the round's date, the horizon and the date that is forecast.

    Their values tell them apart, whatever the hub calls them. The hubverse's names settle a tie.
    Regions may be numbered as horizons are, and `is_observed` tells which task ids are such.
    """

    def only(names: list[str], usual: tuple[str | None, ...], role: str) -> str | None:
        names = [name for name in usual if name in names][:1] or names
        if len(names) > 1:
            raise InputError(
                f"For {quote(target)}, tasks.json does not show which of the task ids "
                f"{' and '.join(map(quote, names))} is {role}."
            )
        return names[0] if names else None

    dates = [name for name in ids if ids[name].dated]
    own = [task.ids for task in round.tasks if task.has(target)]
    fixed = [
        n for n in dates if any(t.get(n, Choices()).allowed == (str(round.date),) for t in own)
    ]
    made = only(fixed, (round.variable, *MADE_ON), "the round's date")
    end = only([name for name in dates if name != made], ENDS_ON, "the date that is forecast")
    counts = [name for name in ids if name != round.variable and _counts_steps(name, ids[name])]
    if "horizon" not in counts:
        counts = [name for name in counts if not is_observed(name)]
    horizon = only(counts, ("horizon",), "the horizon")
    if not (horizon or end):
        raise InputError(
            f"For {quote(target)}, tasks.json has neither a horizon nor a target date."
        )
    return made, horizon, end


def _counts_steps(name: str, choices: Choices) -> bool:
    whole = all(re.fullmatch(r"-?\d+", value) for value in choices.allowed)
    if not whole or name == "location":
        return False
    return name == "horizon" or (choices.numeric and np.array(choices.allowed, int).min() <= 1)
