"""The forecasts to score: users' tables and a hub's files, cut to the tasks that are wanted."""

import hashlib
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from covjax.analyses.hubs.dating import Calendar
from covjax.analyses.hubs.files import round_in_name
from covjax.analyses.hubs.hub import Hub, Question
from covjax.analyses.hubs.observed import positions
from covjax.analyses.score.folder import for_hub, in_hub, read_hub
from covjax.analyses.score.layout import layout_of, model_names, split_target
from covjax.analyses.score.misdated import misdated, rows_of
from covjax.analyses.score.pairing import days
from covjax.analyses.score.submissions import Part, Submissions, join, read_part
from covjax.data import Table, TableLike, as_table
from covjax.data.cells import fold, quote
from covjax.data.usage import listed
from covjax.errors import InputError
from covjax.options import either, option

Tables: TypeAlias = TableLike | Sequence[TableLike]

GIVEN_BASELINE = "the baseline file"


class Cut(NamedTuple):
    """The tasks that are wanted. `first` and `last` are reference dates."""

    horizons: Collection[int] | None
    locations: Collection[str] | None
    exclude: Collection[str]
    first: np.datetime64 | None
    last: np.datetime64 | None

    def wants(self, made: np.ndarray | np.datetime64) -> np.ndarray:
        """Whether these reference dates are wanted."""
        first = made if self.first is None else self.first
        return np.asarray((first <= made) & (made <= (made if self.last is None else self.last)))

    def of(self, keys: pd.DataFrame) -> np.ndarray:
        """Which forecasts are wanted, once they are paired."""
        wanted = self.wants(days(keys["round"]))
        if self.horizons is not None:
            wanted &= keys["horizon"].isin(self.horizons).to_numpy()
        return wanted

    def places(
        self, locations: pd.Series, question: Question | None, names: Callable[[], dict[str, str]]
    ) -> np.ndarray:
        """Which forecasts are for a location that is wanted.

        Args:
            names: gives each location's name by its code, if a code alone does not find it.
        """
        known = [*locations.cat.categories]
        # A hub may list further locations, for which nobody has made a forecast.
        codes = next(iter(question.units.values()), ()) if question else ()
        known += [
            code for code, at in zip(codes, positions([*known, ""], codes), strict=True) if at < 0
        ]
        wanted = np.full(len(known), self.locations is None)
        for place in self.locations or ():
            wanted[_find_location(place, known, names, "locations")] = True
        for place in self.exclude:
            wanted[_find_location(place, known, names, "exclude")] = False
        return wanted[locations.cat.codes]


def _find_location(
    place: str, known: list[str], names: Callable[[], dict[str, str]], keyword: str
) -> int:
    """The position among the `known` codes of the location with this code, or else this name."""
    # The empty label keeps `positions` from matching a lone location whatever it is called.
    labels = [*known, ""]
    if (position := positions(labels, [place])[0]) >= 0:
        return position
    named = [code for code, name in names().items() if fold(name) == fold(place)]
    named += [code for code in known if fold(code) == fold(place)]
    found = sorted(set(positions(labels, named)) - {-1})
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            f"{option(keyword)} names {quote(place)}, which could be any of "
            f"{', '.join(quote(known[position]) for position in found)}. Give its code."
        )
    raise InputError(
        f"{option(keyword)} names {quote(place)}, but no forecast is for that location. "
        f"They are for {listed([quote(code) for code in known])}."
    )


class Entries(NamedTuple):
    """All that was entered.

    Attributes:
        made: the forecasts of the targets that are wanted.
        own: the user's models, where they stand beside a hub's.
        models: every model, with or without forecasts.
        skipped: each broken file of the hub, and its fault.
    """

    made: Submissions
    own: list[str]
    models: list[str]
    skipped: dict[str, str]
    other_rows: int
    data: dict[str, object]


def named_tables(forecasts: Tables | Mapping[str, Tables] | None) -> list[tuple[Table, str]]:
    """The tables, each with the name of its model."""
    if forecasts is None:
        return []
    if isinstance(forecasts, Mapping):
        return [(t, str(name)) for name, own in forecasts.items() for t, _ in named_tables(own)]
    several = forecasts if isinstance(forecasts, list | tuple) else [forecasts]
    tables = [table for given in several for table in map(as_table, files_in(given))]
    return list(zip(tables, model_names([table.origin for table in tables]), strict=True))


def files_in(given: TableLike) -> list[TableLike]:
    """A table as it is; for a folder, such as a run's, the submissions in it."""
    if not (isinstance(given, str | os.PathLike) and os.path.isdir(given)):
        return [given]
    files = sorted(Path(given).glob("model-output/*/*")) or sorted(Path(given).iterdir())
    found: list[TableLike] = [
        file for file in files if round_in_name(file.name) and file.suffix in (".csv", ".parquet")
    ]
    if not found:
        raise InputError(f"The folder {given} has no file named ROUND-TEAM-MODEL.csv. Name files.")
    return found


def from_tables(tables: list[tuple[Table, str]], target: str | None) -> Entries:
    parts = [_part(table, model) for table, model in tables]
    made = join(parts)
    models, known = list(made.keys["model"].cat.categories), made.keys["target"].cat.categories
    if target is not None:
        if (bare := split_target(target)[0]) not in known:
            others = listed([quote(name) for name in known])
            raise InputError(f"The forecasts have no target {target!r}. They have {others}.")
        made = made.take((made.keys["target"] == bare).to_numpy())
    own = [table for table, model in tables if model != GIVEN_BASELINE]
    names = [table.name for table in own]
    name = ", ".join(names) if len(names) <= 4 else f"{len(names):,} files"
    data = {"name": name, "rows": sum(map(len, own))}
    return Entries(made, [], models, {}, sum(part.other_rows for part in parts), data)


def from_hub(
    hub: Hub,
    question: Question,
    tables: list[tuple[Table, str]],
    cut: Cut,
    horizon_zero: int,
    progress: bool,
) -> Entries:
    parts = [_part(table, model, question) for table, model in tables]
    own = sorted({m for part in parts for m in part.gathered.keys["model"].unique().to_pylist()})
    for model in set(own) & set(hub.model_files):
        raise InputError(
            f"{hub.name} has a model {quote(model)} already. Give your files another name, or "
            "leave them out."
        )
    found = read_hub(hub, question, lambda made: bool(cut.wants(made)), progress)
    if not found.parts + parts:
        faults = [f" {path}: {fault}" for path, fault in found.skipped.items()][:1]
        raise InputError(
            f"{hub.output_folder} has no forecast of {quote(question.name)} to score, in the "
            f"rounds that are wanted.{''.join(faults)}"
        )
    made = join(found.parts + parts)
    chosen = (made.keys["target"] == question.name).to_numpy()
    for model in sorted(set(own) - set(made.keys["model"][chosen].unique())) if own else ():
        theirs = made.keys["target"][made.keys["model"] == model].iloc[0]
        writer = either(python="covjax.submit", command="`covjax forecast --hub`")
        raise InputError(
            f"{quote(model)} forecasts {quote(theirs)}, not {quote(question.name)}. "
            f"{writer} writes forecasts in the hub's terms."
        )
    made = made.take(chosen)
    wrong = misdated(made.keys, question.period)
    for model, date in (entry for entry in wrong if entry[0] in own):
        raise InputError(
            f"{hub.name} would reject the file of {quote(model)} for {date}. {wrong[model, date]}"
        )
    broken = [entry for entry in wrong if entry in found.paths]
    skipped = found.skipped | {in_hub(found.paths[entry], hub): wrong[entry] for entry in broken}
    made = made.take(~rows_of(made.keys, broken))
    made = made._replace(blocks=[block.central() for block in made.blocks])
    if not question.end:
        ends = Calendar(question, horizon_zero).ends(
            days(made.keys["reference_date"]), made.keys["horizon"]
        )
        made.keys["target_end_date"] = made.keys["target_end_date"].fillna(pd.Series(ends))
    rows = sum(block.values.size for block in made.blocks)
    data = {"name": hub.name, "rows": rows, "files": found.files + len(tables)}
    other_rows = sum(part.other_rows for part in parts)
    return Entries(made, own, [*hub.model_files, *own], skipped, other_rows, data)


def _part(table: Table, model: str, question: Question | None = None) -> Part:
    layout = layout_of(table, question)
    layout = layout._replace(model=None) if model == GIVEN_BASELINE else layout
    if not question:
        return read_part(table, layout, model)
    made = {one.id: one.date for one in question.rounds}.get(round_in_name(table.name) or "")
    if made is None and not layout.made:
        raise InputError(f"{table.name} must be named for a round, as in ROUND-TEAM-MODEL.csv.")
    part = read_part(table, layout, model, made)
    dates = part.gathered.keys["reference_date"].to_numpy()
    return for_hub(part, question, in_round=bool(np.all(dates == made)))


def digest(made: Submissions) -> str:
    """The SHA-256 of the forecasts as they were read: far less to hash than their files."""
    sha = hashlib.sha256()
    for _, column in made.keys.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            sha.update(repr(list(column.cat.categories)).encode())
            column = column.cat.codes
        sha.update(np.ascontiguousarray(column).view(np.uint8).data)
    for block in made.blocks:
        sha.update(f"{block.kind} {block.levels}".encode())
        sha.update(np.ascontiguousarray(block.rows).data)
        sha.update(np.ascontiguousarray(block.values).data)
    return sha.hexdigest()
