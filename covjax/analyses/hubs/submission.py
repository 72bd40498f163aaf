"""`covjax.submit`: the files that a hub asks for, checked against its rules."""

import contextlib
import dataclasses
import datetime
import functools
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.forecast import forecast
from covjax.analyses.forecast.records import Columns
from covjax.analyses.hubs.checking import check, is_due
from covjax.analyses.hubs.dating import read_calendar
from covjax.analyses.hubs.hub import Hub, HubLike, as_hub
from covjax.analyses.hubs.observed import TIME_SERIES, hub_data, listed_names, of_target
from covjax.analyses.hubs.outputs import decode, encode, file_format, kinds_to_write, round_rows
from covjax.analyses.hubs.series import RoundOutlook, TargetSeries
from covjax.analyses.hubs.tasks import Round
from covjax.data import Table, TableLike, as_table
from covjax.data.cells import quote
from covjax.data.conventions import as_names
from covjax.data.dates import option_date
from covjax.errors import InputError
from covjax.execution import Runner, with_progress
from covjax.options import either, option
from covjax.results import Result

Date = str | datetime.date | np.datetime64


class RoundFile(NamedTuple):
    """One round's submission: its `path` in the hub, its `content`, and each target's outlook."""

    round: Round
    path: str
    content: bytes
    rows: pd.DataFrame
    outlooks: dict[str, RoundOutlook]


@dataclasses.dataclass(frozen=True, repr=False)
class Submission(Result):
    """The files for one round of a hub or several, each of which has passed the hub's checks.

    Attributes:
        rounds: in order of their dates.
        skipped: each round of a backtest that has no file, and why.
        not_forecast: the hub's other targets, and output types that were not written.
        names: each series' name, where the data have one.
        tables: the data that were used.
        folder: where the hub is.
    """

    reported_by = "reports.submission:report"

    hub: str
    model_id: str
    rounds: list[RoundFile]
    skipped: dict[str, str]
    not_forecast: list[str]
    names: dict[str, str]
    tables: list[Table]
    folder: Path

    @property
    def files(self) -> dict[str, bytes]:
        """Each file's content, by the path that it would have in the hub."""
        return {one.path: one.content for one in self.rounds}

    @property
    def forecast(self) -> pd.DataFrame:
        """The rows of all rounds, in the hub's columns."""
        return pd.concat([one.rows for one in self.rounds], ignore_index=True)

    @property
    def versioned(self) -> bool:
        """Whether each round saw the data as they were then."""
        return all(own.as_of is not None for one in self.rounds for own in one.outlooks.values())

    def summary(self) -> dict[str, Any]:
        def about(one: RoundFile) -> dict[str, Any]:
            first = next(iter(one.outlooks.values()))
            panel = first.forecasts.panel
            return {
                "file": one.path,
                "rows": len(one.rows),
                "last_data": str(panel.date(panel.length - 1)),
                "as_of": first.as_of and str(first.as_of),
                "locations": len(first.locations),
                "without_forecast": first.without_data,
            }

        last = self.rounds[-1]
        outlook = next(iter(last.outlooks.values()))
        return {
            "data": {"name": self.tables[0].name, "rows": sum(map(len, self.tables))},
            "used": outlook.usage and outlook.usage.summary(),
            "hub": self.hub,
            "model_id": self.model_id,
            "model": outlook.forecasts.model.name,
            "targets": list(last.outlooks),
            "round": last.round.id,
            "versioned": self.versioned,
            "rounds": {one.round.id: about(one) for one in self.rounds},
            "skipped_rounds": self.skipped,
            "not_forecast": self.not_forecast,
        }


def submit(
    hub: HubLike,
    table: TableLike | None = None,
    *,
    target: str | Sequence[str] | None = None,
    round: Date | None = None,
    backtest_from: Date | None = None,
    model_id: str | None = None,
    samples: bool = False,
    observed: str | None = None,
    time: str | None = None,
    unit: str | None = None,
    features: Sequence[str] | None = None,
    horizon_zero: int | None = None,
    seed: int = 0,
    runner: Runner | None = None,
    progress: bool = False,
    **settings: Any,
) -> Submission:
    """Forecast for a hubverse hub, in the file that it asks for. Nothing is written.

    Args:
        hub: the hub's folder.
        table: observations to use in place of the hub's.
        target: one of the hub's targets or several; by default, the only one that is a number for
            each period ahead. Any that the hub requires with it is added.
        round: a round's id or date; by default, the first round that may see the newest data.
        backtest_from: answer every round from this date on, each from the data as they were.
        model_id: TEAM-MODEL; by default, covjax- and the model's name.
        samples: add trajectories, if the hub takes them.
        observed, time, unit: the table's columns, where they cannot be told by name or content.
        horizon_zero: days from a round's date to the end of horizon 0, if the hub does not show it.
        features, seed, runner, progress, settings: as for `covjax.forecast`, such as `model`.

    Returns:
        The submission. Its `files` are each file's bytes by its path in the hub, and its
        `write_report` writes them into a run folder beside the page.

    Example:
        With a clone of a hub at hand:

        >>> made = submit("FluSight-forecast-hub", target="wk inc flu hosp")  # doctest: +SKIP
        >>> made.write_report("runs/this-week")  # doctest: +SKIP
    """
    if round is not None and backtest_from is not None:
        raise InputError(f"Give {option('round')} or {option('backtest_from')}, not both.")
    if model_id is not None and not re.fullmatch(r"\w+-\w+", model_id, re.ASCII):
        raise InputError(
            f"A hub would reject the model id {quote(model_id)}. Write {option('model_id')} as "
            "TEAM-MODEL, each of letters, digits and underscores."
        )
    runner = with_progress(runner, progress)
    folder, named = as_hub(hub), Columns(observed or "", time, unit, as_names(features))
    targets = _read_targets(folder, table, _targets(folder, target), named, horizon_zero)
    first = next(iter(targets.values()))
    rounds = _rounds(first, round, option_date(backtest_from, "backtest_from"))
    if samples and not any("sample" in task.outputs for task in first.question.tasks(rounds[-1])):
        raise InputError(
            f"{folder.name} takes no samples of {quote(first.question.name)}. Leave out "
            f"{option('samples', True)}."
        )
    run = functools.partial(forecast, seed=seed, runner=runner, **settings)
    files, skipped = [], {}
    for one in rounds:
        try:
            outlooks = {
                n: own.forecast(one, run) for n, own in targets.items() if own.question.tasks(one)
            }
            model_id = model_id or f"covjax-{outlooks[first.question.name].forecasts.model.name}"
            files.append(_round_file(folder, one, outlooks, model_id, samples, seed))
        except InputError as error:
            if one is rounds[-1] and not files:
                raise
            skipped[one.id] = str(error)
    assert model_id
    left = _not_forecast(files[-1], samples)
    names = first.names or listed_names(folder, first.question)
    tables = [own.table for own in targets.values()]
    return Submission(folder.name, model_id, files, skipped, left, names, tables, folder.folder)


def _read_targets(
    hub: Hub, table: TableLike | None, names: list[str], named: Columns, horizon_zero: int | None
) -> dict[str, TargetSeries]:
    """Each target's observations, from the user's table or else from the hub."""
    given, found = None if table is None else as_table(table), {}
    for question in map(hub.question, names):
        if given is None:
            own = hub_data(
                hub, question, TIME_SERIES, either(python="table=", command="the argument FILE")
            )
        else:
            own = of_target(given, question)
            if len(names) > 1 and len(own) == len(given) and not given.has(question.name):
                raise InputError(f"{own.name} needs a column target, to tell the targets apart.")
        found[question.name] = TargetSeries(own, read_calendar(hub, question, horizon_zero), named)
    return found


def _targets(hub: Hub, wanted: str | Sequence[str] | None) -> list[str]:
    """The targets that are wanted, and then those that the hub requires with them."""
    listed = [wanted] if isinstance(wanted, str | None) else list(wanted)
    questions = [hub.question(name) for name in listed or [None]]
    names, round = [question.name for question in questions], questions[0].rounds[-1]
    for task in round.tasks:
        if any(map(task.has, names)) or is_due(task, round):
            for other in task.targets:
                required = all(value in task.ids[key].required for key, value in other.keys.items())
                names += [other.name] * (required and hub.targets[other.name])
    return list(dict.fromkeys(names))


def _rounds(series: TargetSeries, wanted: Date | None, start: np.datetime64 | None) -> list[Round]:
    rounds = series.question.rounds
    if wanted is not None:
        chosen = [one for one in rounds if one.id == wanted]
        date = chosen[0].date if chosen else option_date(wanted, "round")
        assert date is not None
        if chosen := chosen or [one for one in rounds if one.date == date]:
            return chosen[:1]
        nearest = sorted(rounds, key=lambda one: abs(int((one.date - date).astype(int))))[:2]
        raise InputError(
            f"The hub has no round {date} for {quote(series.question.name)}. The nearest are "
            f"{' and '.join(sorted(one.id for one in nearest))}."
        )
    reach = {}
    for position, one in enumerate(rounds):
        with contextlib.suppress(InputError):
            reach[position] = series.last_date(one)
    if not reach:
        series.last_date(rounds[-1])  # raises the error that says why no round has data
    last = max(reach, key=lambda position: str(reach[position]))
    if start is None:
        return [rounds[last]]
    if chosen := [one for one in rounds[: last + 1] if one.date >= start]:
        return chosen
    raise InputError(
        f"The data reach up to the round {rounds[last].id}. Choose an earlier "
        f"{option('backtest_from')}."
    )


def _round_file(
    hub: Hub,
    round: Round,
    outlooks: dict[str, RoundOutlook],
    model_id: str,
    samples: bool,
    seed: int,
) -> RoundFile:
    """The round's file, once its very bytes have been read back and have passed the checks."""
    answers = [
        (one, own.forecasts.model.totals[0]) for own in outlooks.values() for one in own.answers
    ]
    # A round's samples are the same alone and in a backtest.
    rows = round_rows(
        round, answers, samples, np.random.default_rng([seed, zlib.crc32(round.id.encode())])
    )
    format = file_format(hub, round)
    name, content = f"{round.id}-{model_id}.{format}", encode(rows, hub, format)
    if problems := check(as_table(decode(content, format), name), round):
        raise InputError(
            f"{hub.name} would reject the file for {round.id}. {' '.join(problems[:3])}"
        )
    return RoundFile(round, f"model-output/{model_id}/{name}", content, rows, outlooks)


def _not_forecast(file: RoundFile, samples: bool) -> list[str]:
    found, round, targets = [], file.round, file.outlooks
    tasks = file.rows.drop(columns=["output_type_id", "value"]).drop_duplicates()
    counts = tasks["output_type"].value_counts()
    if 0 < counts.get("sample", 0) < counts.max():
        lacking = counts.max() - counts["sample"]
        found.append(f"samples for {lacking:,} tasks, since each must span the same series")
    for task in round.tasks:
        for target in task.targets:
            left = [kind for kind in task.outputs if kind not in kinds_to_write(task, samples)]
            if target.name not in targets:
                found.append(target.name)
            else:
                found += [f"{target.name} as {kind}" for kind in left]
    return list(dict.fromkeys(found))
