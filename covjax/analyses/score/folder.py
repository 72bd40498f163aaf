"""Every submission in a hub's folder. One that is broken is named and skipped.

A team's files are read together, straight from Arrow. If that fails, each goes through the shared
reader, which copes with more and can name the faulty cell.
"""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covjax.analyses.forecast.records import ONLY_LOCATION
from covjax.analyses.hubs.files import UNREADABLE, read_arrow, round_in_name
from covjax.analyses.hubs.hub import Hub, Question
from covjax.analyses.hubs.observed import rows_where
from covjax.analyses.score.gathering import SCORED_KINDS, Runs, gather, repeated
from covjax.analyses.score.layout import Layout, hub_layout, layout_of
from covjax.analyses.score.misdated import Entry
from covjax.analyses.score.runs import table_runs
from covjax.analyses.score.submissions import Part, read_part
from covjax.data import as_table, read_table
from covjax.errors import InputError
from covjax.progress import counting
from covjax.threads import in_threads

# A team's files are read about this many bytes at a time. Sizes from 8 to 40 MB were timed.
# Larger batches spread each call's fixed cost, but need more memory.
_BATCH_BYTES = 2**25
_OTHER_KINDS = ("pmf", "cdf")


class _File(NamedTuple):
    """`made` is the date of the round that the file is named for."""

    path: Path
    model: str
    made: np.datetime64 | None


class HubForecasts(NamedTuple):
    """What a hub's files hold.

    Attributes:
        skipped: the reason for each broken file, by its path in the hub.
        paths: each model's file for each round.
    """

    parts: list[Part]
    skipped: dict[str, str]
    files: int
    paths: dict[Entry, Path]


def read_hub(
    hub: Hub, question: Question, wanted: Callable[[np.datetime64], bool], progress: bool
) -> HubForecasts:
    """The forecasts of one target, from all files but those of rounds that are not `wanted`."""
    dates, skipped = {one.id: one.date for one in question.rounds}, {}
    batches: list[list[_File]] = []
    for model, paths in hub.model_files.items():
        files: dict[object, _File] = {}
        # A file with the hub's name for it comes before any copy or draft beside it.
        well_named = {path for path in paths if _is_well_named(path, model)}
        for path in sorted(paths, key=lambda path: path not in well_named):
            name = round_in_name(path.name)
            made = dates.get(name or "", _date_or_none(name))
            if name in files:
                skipped[path] = f"{files[name].path.name} is for the same round."
            elif made is None and well_named and path not in well_named:
                skipped[path] = "It is named for none of the hub's rounds."
            elif made is None or wanted(made):
                files[name or path] = _File(path, model, made)
        batches += _batches(list(files.values()))
    with counting("Reading the hub", len(batches), progress) as count_one:

        def read_batch(batch: list[_File]) -> tuple[list[Part], dict[Path, str]]:
            found = _read(batch, hub, question)
            count_one()
            return found

        results = in_threads(read_batch, batches)
    parts = []
    for found, faults in results:
        parts += found
        skipped |= faults
    named = {in_hub(path, hub): why for path, why in sorted(skipped.items())}
    read = [file for batch in batches for file in batch]
    entered = {(one.model, one.made): one.path for one in read if one.made is not None}
    return HubForecasts(parts, named, len(read), entered)


def in_hub(path: Path, hub: Hub) -> str:
    return path.relative_to(hub.folder).as_posix()


def _is_well_named(path: Path, model: str) -> bool:
    return path.name.startswith(f"{round_in_name(path.name)}-{model}.")


def _date_or_none(name: str | None) -> np.datetime64 | None:
    try:
        return np.datetime64(name, "D") if name and "-" in name else None
    except ValueError:
        return None


def _batches(files: list[_File]) -> Iterator[list[_File]]:
    # Parquet and Arrow files unpack to many times their size.
    sizes = [_size(file.path) * (1 if file.path.suffix == ".csv" else 16) for file in files]
    turns = np.cumsum(sizes) // _BATCH_BYTES
    for _, group in itertools.groupby(zip(turns, files, strict=True), lambda pair: pair[0]):
        yield [file for _, file in group]


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0  # the error is reported when the file is read


def _read(files: list[_File], hub: Hub, question: Question) -> tuple[list[Part], dict[Path, str]]:
    """The files' forecasts and faults. A batch that fails is halved to find its broken files."""
    required = _required_levels(question)
    try:
        return _whole(_read_plainly(files, hub, question), required), {}
    except (*UNREADABLE, KeyError, InputError):
        if len(files) > 1:
            middle = len(files) // 2
            first, second = (
                _read(half, hub, question) for half in (files[:middle], files[middle:])
            )
            return first[0] + second[0], first[1] | second[1]
    try:
        return _whole(_read_carefully(files[0], hub, question), required), {}
    except InputError as error:
        return [], {files[0].path: str(error)}
    except UNREADABLE as error:
        return [], {files[0].path: f"It cannot be read ({error})."}


def _whole(parts: list[Part], required: np.ndarray) -> list[Part]:
    """The parts, if they have the `required` levels. A file that was cut short lacks some."""
    for part in parts:
        for block in part.gathered.blocks:
            for level in np.setdiff1d(required, block.levels) if block.levels is not None else ():
                place = part.gathered.keys["location"][block.rows[0]].as_py()
                raise InputError(f"A forecast for {place!r} lacks the quantile {level:g}.")
    return parts


def _required_levels(question: Question) -> np.ndarray:
    """The quantile levels that every round requires."""
    tasks = (task for round in question.rounds for task in question.tasks(round))
    sets = {task.outputs["quantile"].ids.required for task in tasks if "quantile" in task.outputs}
    return np.array(list(set.intersection(*map(set, sets or [()]))), float).round(6)


def _runs(paths: list[Path], hub: Hub, layout: Layout) -> tuple[Runs, np.ndarray]:
    tables = [read_arrow(path, hub.output_folder, (layout.value,)) for path in paths]
    if not all(map(len, tables)):
        raise InputError("A file is empty.")
    return table_runs(tables, [*layout.task_columns, *layout.others, "output_type"])


def _read_plainly(files: list[_File], hub: Hub, question: Question) -> list[Part]:
    """The fast path, for files as the hubverse specifies. Others raise, and are read singly."""
    layout = hub_layout(question)
    runs, file_of_run = _runs([file.path for file in files], hub, layout)
    heads, lengths, ids, id_texts, values = runs
    kinds = pc.index_in(_texts(heads, "output_type"), pa.array([*SCORED_KINDS, *_OTHER_KINDS]))
    if kinds.null_count:
        raise InputError("An output type is unknown.")
    kinds = kinds.to_numpy()
    wanted = kinds < len(SCORED_KINDS)
    for name, value in question.keys.items():
        if not set(_texts(heads, name).unique().to_pylist()) <= hub.allowed(name):
            raise InputError("A target is unknown.")
        wanted &= pc.equal(_texts(heads, name), value).to_numpy()
    if not wanted.any():
        return []
    if not wanted.all():
        chosen = np.repeat(wanted, lengths)
        heads, ids, values = heads.filter(wanted), ids[chosen], values[chosen]
    if not np.isfinite(values.sum()):
        raise InputError("A value is missing.")
    made = np.array([file.made for file in files], "datetime64[D]")[file_of_run[wanted]]
    for name in question.units:
        if any(
            text != text.strip() for text in _texts(heads, name).drop_null().unique().to_pylist()
        ):
            raise InputError("A task id has stray spaces.")
    keys = _keys(heads, layout, files[0].model, question.name, made)
    rows = Runs(keys, lengths[wanted], ids, id_texts, values)
    return [Part(gather(rows, kinds[wanted], layout.others, files[0].path.name), layout.others, 0)]


def _texts(table: pa.Table, name: str) -> pa.ChunkedArray:
    return table[name].cast(pa.string())


def _keys(heads: pa.Table, layout: Layout, model: str, target: str, made: np.ndarray) -> pa.Table:
    """The task ids in their types. `made` holds the dates that the files are named for, or NaT."""

    def typed(name: str | None, kind: pa.DataType, default: object = None) -> pa.ChunkedArray:
        if not name:
            return pa.repeat(pa.scalar(default, kind), len(heads))
        if heads[name].null_count:
            raise InputError("A task id is missing.")
        return heads[name].cast(kind)

    stated = typed(layout.made, pa.date32()).to_numpy() if layout.made else made
    if np.any((stated != made) & ~np.isnat(made)) or np.isnat(stated).any():
        raise InputError("A row is for another round.")
    columns = {
        "model": repeated(model, len(heads)),
        "reference_date": pa.array(stated, pa.date32()),
        "target": repeated(target, len(heads)),
        "horizon": typed(layout.horizon, pa.float64(), np.nan),
        "target_end_date": typed(layout.end, pa.date32()),
        "location": typed(layout.location, pa.string(), ONLY_LOCATION).dictionary_encode(),
        "period": repeated("", len(heads)),
        "in_round": typed(None, pa.bool_(), True),
    }
    return pa.table(
        {name: typed(name, pa.string()).dictionary_encode() for name in layout.others} | columns
    )


def _read_carefully(file: _File, hub: Hub, question: Question) -> list[Part]:
    path = file.path
    if path.suffix == ".csv":
        table = read_table(path)
    else:
        table = as_table(read_arrow(path, hub.output_folder).to_pandas(), path.name)
    own = hub_layout(question)
    for name in *own.task_columns, *own.others:
        table.column(name)  # names the one that is missing
    layout = layout_of(table, question)._replace(model=None)
    for name, value in question.keys.items():
        for row in np.flatnonzero(~np.isin(table.keys(name), list(hub.allowed(name)))):
            raise table.error(name, row, "is not among the hub's targets")
        table = table.take(table.keys(name) == value)
    if layout.kind:
        table = rows_where(table, layout.kind, lambda kind: kind.lower() not in _OTHER_KINDS)
        unknown = rows_where(table, layout.kind, lambda kind: kind.lower() not in SCORED_KINDS)
        if len(unknown):
            raise unknown.error(layout.kind, 0, "is not an output type")
    if not len(table):
        return []
    for name in filter(None, (layout.value, layout.made, layout.horizon, layout.end)):
        for row in np.flatnonzero(table.missing(name)):
            raise table.error(name, row, "is missing")
    if layout.made and file.made is not None:
        for row in np.flatnonzero(table.dates(layout.made) != file.made):
            raise table.error(layout.made, row, "is not the round that the file is named for")
    if not layout.made and file.made is None:
        raise InputError("It is named for none of the hub's rounds.")
    part = read_part(table, layout, file.model, file.made)
    return [for_hub(part, question, in_round=True)]


def for_hub(part: Part, question: Question, in_round: bool = False) -> Part:
    """The part with the hub's name for its target, which several task ids, or none, may spell."""
    keys = part.gathered.keys
    targets = _texts(keys, "target")
    spelt = pc.is_in(targets, pa.array([" ".join(question.keys.values()), ""]))
    changes = {"target": pc.if_else(spelt, question.name, targets).dictionary_encode()}
    if in_round:
        changes["in_round"] = pa.repeat(True, len(keys))
    for name, column in changes.items():
        keys = keys.set_column(keys.column_names.index(name), name, column)
    task_ids = tuple(name for name in list(question.units)[1:] if name in keys.column_names)
    return Part(part.gathered._replace(keys=keys), task_ids or part.task_ids, part.other_rows)
