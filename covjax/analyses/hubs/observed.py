"""A table of observations: where a hub keeps it, and which of its columns hold what."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from covjax.analyses.forecast.records import ONLY_LOCATION, Columns, is_wide, row_names
from covjax.analyses.forecast.versions import AS_OF
from covjax.analyses.hubs.files import UNREADABLE, read_arrow
from covjax.analyses.hubs.hub import FORMATS, KINDS, Hub, Question
from covjax.analyses.hubs.tasks import ENDS_ON
from covjax.data import Table, as_table, read_table
from covjax.data.cells import quote
from covjax.data.usage import Usage
from covjax.errors import InputError
from covjax.options import option

TIME_SERIES, ORACLE = "time-series", "oracle-output"
SCENARIO = "scenario_id"
"""The hubverse's one task id that observations need not have."""

# The names that the hubverse, scoringutils and the older hubs give to the observed values.
_VALUES = ("observed", "observation", "oracle_value", "truth", "value")
_LARGEST_LIST_BYTES = 2**20  # a larger file is taken for data, and not searched for names


def first_of(table: Table, *names: str | None) -> str | None:
    return next((name for name in names if name and table.has(name)), None)


def without(table: Table, taken: Iterable[str | None]) -> list[str]:
    """The table's other columns."""
    used = [part for name in taken if name and table.has(name) for part in table.parts(name)]
    return [name for name in table.columns if name not in used]


def says_total(target: str) -> bool | None:
    """Whether the hubs' way of naming targets marks this one as a running total, or as new counts.

    >>> [says_total(name) for name in ("cum death", "wk inc flu hosp", "ili percent")]
    [True, False, None]
    """
    marks = {"cum": True, "inc": False, "incidence": False}
    return next((marks[word] for word in re.split("[ _]", target) if word in marks), None)


def hub_data(hub: Hub, question: Question, first: str, setting: str) -> Table:
    """The hub's observations of a target: those in the file `first` if it has them.

    Then come the hubverse's other file, and any one table in target-data. `setting` is how the
    user can name a file instead.
    """
    folder = hub.folder / "target-data"
    standard = [path for name in (first, TIME_SERIES, ORACLE) for path in folder.glob(f"{name}*")]
    standard = [path for path in standard if path.stem in (TIME_SERIES, ORACLE)]
    for path in dict.fromkeys(standard):
        if len(own := _of_hub_target(_read(path, hub), hub, question)):
            return own
    found = []
    for path in sorted(set(folder.glob("[!.]*.*")) - set(standard)):
        with contextlib.suppress(InputError):
            if path.suffix[1:] in FORMATS and len(
                own := _of_hub_target(_read(path, hub), hub, question)
            ):
                found.append(own)
    if len(found) == 1:
        return found[0]
    names = ", ".join(table.name for table in found)
    files = f"Each of {names}" if found else "No file"
    raise InputError(
        f"{files} in {folder} says that it holds {quote(question.name)}. Name the file to use "
        f"with {setting}."
    )


def _read(path: Path, hub: Hub) -> Table:
    """A file; or a folder of files, which may be split as in `target=flu/as_of=2025-01-08/`."""
    if path.is_file() and path.suffix != ".arrow":
        return read_table(path, **hub.conventions)
    files = [path] if path.is_file() else sorted(path.rglob("[!._]*.*"))
    try:
        tables = [read_arrow(file, path) for file in files if file.suffix[1:] in FORMATS]
        whole = pa.concat_tables(tables, promote_options="permissive")
    except UNREADABLE as error:
        raise InputError(f"Cannot read {path} ({error}). Get it from the hub again.") from None
    return as_table(whole.to_pandas(date_as_object=False), path.name, **hub.conventions)


def _of_hub_target(table: Table, hub: Hub, question: Question) -> Table:
    """A table that names no target can only be trusted where the hub has just one."""
    named = all(map(table.has, question.keys)) or table.has("target") or table.has(question.name)
    return of_target(table, question) if named or sum(hub.targets.values()) == 1 else table.take([])


def of_target(table: Table, question: Question) -> Table:
    """The rows that observe the target: all of them, if the table names none."""
    keys = {name: value for name, value in question.keys.items() if table.has(name)}
    if not keys and table.has("target") and table.kind("target") == "text":
        keys = {"target": question.name}
    for name, value in keys.items():
        table = rows_where(table, name, value.__eq__)
    return table


def rows_where(table: Table, column: str, test: Callable[[str], object]) -> Table:
    codes, texts = table.levels(column)
    return table.take(np.array([bool(test(text)) for text in texts], bool)[codes])


def numeric_rows(table: Table) -> Table:
    """Without the rows of an oracle's output that answer a category or a threshold."""
    if not table.has("output_type"):
        return table
    return rows_where(table, "output_type", ("", *KINDS).__contains__)


def comparable(label: str) -> str:
    """A key in which codes of digits have lost their zeros, as a spreadsheet leaves them.

    >>> comparable("01001, 65+"), comparable("1001.0"), comparable("00+")
    ('1001, 65+', '1001', '00+')
    """
    return ", ".join(re.sub(r"^0*(\d+)(\.0+)?$", r"\1", part) for part in label.split(", "))


def positions(labels: Collection[str], wanted: Collection[str]) -> np.ndarray:
    """Where each of the `wanted` series stands among `labels`, or -1."""
    if len(labels) == len(wanted) == 1 and ONLY_LOCATION in (*labels, *wanted):
        return np.zeros(1, int)
    exact, taken = {label: place for place, label in enumerate(labels)}, set(wanted)
    loose = {comparable(label): place for label, place in exact.items() if label not in taken}
    return np.array([exact.get(one, loose.get(comparable(one), -1)) for one in wanted], int)


def find_columns(
    table: Table, named: Columns, units: Mapping[str, Collection[str]], dates: np.ndarray
) -> tuple[Columns, list[str]]:
    """Fill in the columns that the user did not name.

    Args:
        units: each task id that tells series apart, and the values that are wanted of it.
        dates: the dates that are wanted, which show the right one of several columns of dates.

    Returns:
        The columns, and the task ids that the unit's columns stand for, in their order.
    """
    time = named.time or first_of(table, *ENDS_ON, "date")
    if is_wide(table, time):
        labels = without(table, [*table.header_dates(), AS_OF])
        options = {"": row_names(table, labels)} | {n: table.levels(n)[1] for n in labels}
        first = list(units)[:1]
        unit = named.unit or (_best_match(options, units[first[0]]) if first else None)
        return named._replace(time=None, unit=unit or None), first
    time = time or _time_column(table, dates)
    value = named.target or first_of(table, *_VALUES)
    if named.unit:
        found = dict(zip(units, table.parts(named.unit), strict=False))
    else:
        found = _unit_columns(table, without(table, [time, value, AS_OF, *named.features]), units)
    unit = named.unit or ",".join(found.values()) or None
    if not value:
        others = without(table, [time, unit, AS_OF, *named.features])
        numbers = [name for name in others if table.kind(name) == "number"]
        value = _only(table, numbers, "numbers", "observed")
    return named._replace(target=value, time=time, unit=unit), list(found)


def _time_column(table: Table, wanted: np.ndarray) -> str:
    names = [name for name in without(table, [AS_OF]) if table.kind(name) == "date"]
    if len(names) > 1:
        fits = {name: np.isin(wanted, table.dates(name)).sum() for name in names}
        names = [name for name in names if fits[name] == max(fits.values())]
        if all(np.array_equal(table.dates(names[0]), table.dates(name)) for name in names):
            return names[0]
    return _only(table, names, "dates", "time")


def _only(table: Table, names: list[str], kind: str, keyword: str) -> str:
    if len(names) != 1:
        raise InputError(
            f"{table.name} has {len(names)} columns of {kind}. Name the right one with "
            f"{option(keyword)}."
        )
    return names[0]


def _unit_columns(
    table: Table, names: list[str], units: Mapping[str, Collection[str]]
) -> dict[str, str]:
    """For each task id, the column of its name or with its values. One value needs no column."""
    options, found = {name: table.levels(name)[1] for name in names}, {}
    for unit, wanted in units.items():
        own = table.column(unit) if table.has(unit) and table.column(unit) in options else None
        fitting = own and _best_match({own: options[own]}, wanted)
        if column := fitting or (unit != SCENARIO and _best_match(options, wanted)) or own:
            found[unit] = column
            del options[column]
            continue
        texts = [name for name in options if name != "target" and _is_label(table, name)]
        labelled = unit == "location" and set(wanted) != {ONLY_LOCATION} and texts
        if unit != SCENARIO and (len(wanted) > 1 or labelled):
            raise InputError(
                f"No column of {table.name} holds the forecasts' {unit}, such as "
                f"{quote(min(wanted))}. Spell them alike, and name that column with "
                f"{option('unit')}."
            )
    return found


def _is_label(table: Table, name: str) -> bool:
    return table.kind(name) not in ("number", "date") and any(table.levels(name)[1])


def _best_match(columns: Mapping[str, np.ndarray], wanted: Collection[str]) -> str | None:
    """The column that holds most of the wanted values, if any holds one."""
    keys = set(map(comparable, wanted))
    # A column of counts may hold the codes 1, 2 and 3 by chance. So in a tie, the column with
    # fewer distinct values wins.
    fits = {
        n: (len(keys.intersection(map(comparable, own))), -len(own)) for n, own in columns.items()
    }
    return max((name for name in fits if fits[name][0]), key=fits.__getitem__, default=None)


def without_copies(table: Table, columns: Columns) -> Table:
    """A hub's files repeat an observation for each horizon. Rows that disagree stay an error."""
    if not columns.time:
        return table
    names = columns.target, columns.time, columns.unit, first_of(table, AS_OF), *columns.features
    copies = pd.DataFrame({name: table.levels(name)[0] for name in names if name}).duplicated()
    return table.take(~copies.to_numpy()) if copies.any() else table


def with_hub_roles(usage: Usage | None, question: Question | None) -> Usage | None:
    """The record of what was used, with the columns that chose the version and the target."""
    if usage is None:
        return None
    chose = dict.fromkeys(["target", *(question.keys if question else ())], "target's name")
    table, chose = usage.table, chose | {AS_OF: "version"}
    more = {table.column(name): role for name, role in chose.items() if table.has(name)}
    more = {name: role for name, role in more.items() if name not in usage.roles}
    return dataclasses.replace(usage, roles=usage.roles | more)


def listed_names(hub: Hub, question: Question) -> dict[str, str]:
    """The names in a table of locations that the hub keeps beside its data."""
    for path in sorted(hub.folder.glob("auxiliary-data/*.csv")) if len(question.units) == 1 else ():
        with contextlib.suppress(InputError):
            if path.stat().st_size < _LARGEST_LIST_BYTES and (
                names := location_names(read_table(path), next(iter(question.units)))
            ):
                return names
    return {}


def location_names(table: Table, unit: str | None) -> dict[str, str]:
    """Each series' name, if a column that is called a name has just one for each location."""
    if not unit or not table.has(unit):
        return {}
    location, *others = table.parts(unit)
    places = table.levels(location)[0]
    for column in without(table, [unit]):
        if "name" in column.lower() and table.kind(column) == "text":
            codes, texts = table.levels(column)
            pairs = pd.DataFrame({"place": places, "name": codes})[texts[codes] != ""]
            pairs = pairs.drop_duplicates()
            # A few places may share a name. If most do, the column names their state instead.
            if pairs["place"].is_unique and 2 * pairs["name"].nunique() > len(pairs):
                first = table.take(np.unique(table.levels(unit)[0], return_index=True)[1])
                parts = zip(*map(first.keys, (column, *others)), strict=True)
                named = zip(first.keys(unit), parts, strict=True)
                return {key: ", ".join(own) for key, own in named if own[0]}
    return {}
