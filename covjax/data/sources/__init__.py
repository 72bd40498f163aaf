"""Public data sets as tidy tables. A new one is a module here and a line in `SOURCES`."""

import os
import re
from collections.abc import Iterable, Sequence

from covjax.data import Table, TableLike, as_table
from covjax.data.sources import bundled, china, hub, rki, symptoms, vaccination
from covjax.data.sources.outlines import Outlines
from covjax.data.sources.source import Source
from covjax.errors import InputError
from covjax.options import option

__all__ = [
    "SOURCES",
    "Outlines",
    "Source",
    "file_hashes",
    "find_source",
    "load_outlines",
    "named_source",
    "open_data",
]

SOURCES: dict[str, Source] = {
    source.name: source
    for source in (
        bundled.BUNDLED,
        rki.RKI,
        rki.RKI_WAVES,
        vaccination.VACCINATION,
        china.CHINA,
        hub.HUB,
        hub.HUB_FORECASTS,
        symptoms.ISRAEL,
        symptoms.ISRAEL_LONG,
    )
}


def find_source(name: str) -> Source:
    """The source of that name, or an error that lists the names."""
    if name not in SOURCES:
        raise InputError(f"There is no data source {name!r}. Choose from {', '.join(SOURCES)}.")
    return SOURCES[name]


def named_source(data: TableLike) -> Source | None:
    """The source that `data` names, or None if it is a table or a file."""
    if not isinstance(data, str) or not re.fullmatch(r"[\w-]+", data):
        return None
    is_file = os.path.isfile(data)
    if is_file and data in SOURCES:
        raise InputError(
            f"{data} is both a source and a file here. Write ./{data} for the file, or rename it."
        )
    if not is_file and data not in SOURCES:
        raise InputError(f"{data!r} is no file, and none of the sources {', '.join(SOURCES)}.")
    return SOURCES.get(data)


def open_data(data: TableLike, usable: Sequence[str]) -> tuple[Table, Source | None]:
    """A study's table, and its source if `data` names one of the `usable` ones."""
    source = named_source(data)
    if source is None:
        return as_table(data), None
    if source.name not in usable:
        raise InputError(f"{option('data')} must be {', '.join(usable)} or a file, not {data!r}.")
    return as_table(source.load(), source.name), source


def file_hashes(sources: Iterable[Source | None]) -> dict[str, str]:
    """The SHA-256 of each published file, by name."""
    return {file.name: file.sha256 for source in sources if source for file in source.files}


def load_outlines(name: str) -> Outlines:
    """The district outlines of a German source, with the credit that a map must show."""
    outlines = find_source(name).outlines
    if outlines is None:
        mapped = ", ".join(source.name for source in SOURCES.values() if source.outlines)
        raise InputError(f"The source {name!r} has no outlines. These have: {mapped}.")
    return outlines()
