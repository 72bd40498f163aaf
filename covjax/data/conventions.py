"""What a user can say about how a table is written."""

import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from covjax.data.cells import spell
from covjax.errors import InputError
from covjax.options import option

_CHOICES = {"date_order": ("dmy", "mdy"), "decimal": (".", ","), "weeks": ("iso", "mmwr")}


@dataclass(frozen=True)
class Conventions:
    """The keywords of `read_table` and `as_table`. An error names the one that a table needs.

    Attributes:
        date_order: whether 03/04/2020 has the day or the month first.
        decimal: the decimal mark, in columns whose own numbers leave it open.
        encoding: for text that is not UTF-8, UTF-16 or Windows-1252.
        sheet: the worksheet, in a workbook with several tables.
        weeks: the calendar of week numbers.
        timezone: the zone whose days count, for times that are written in another.
        missing: further spellings of a missing value, such as -99 or "<3".
        real: values that look like such codes, but are measurements.
        categories: columns that are labels, whatever they look like.
        ignore: columns that take no part.
        keep_sums: whether a row that sums up others is data like any other.
    """

    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    weeks: Literal["iso", "mmwr"] | None = None
    timezone: str | None = None
    missing: Sequence[str] = ()
    real: Sequence[str] = ()
    categories: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep_sums: bool = False

    def __post_init__(self) -> None:
        for name in ("missing", "real", "categories", "ignore"):
            given = getattr(self, name)
            # Codes may come as one text, just as a message spells them: "-99,-88".
            joined = isinstance(given, str) and name in ("missing", "real")
            object.__setattr__(self, name, as_names(given.split(",") if joined else given))
        for name, choices in _CHOICES.items():
            if (given := getattr(self, name)) not in (None, *choices):
                listed = " or ".join(map(repr, choices))
                raise InputError(f"{option(name)} must be {listed}, not {given!r}.")
        if self.timezone and self.timezone not in zoneinfo.available_timezones():
            raise InputError(
                f"{option('timezone')} takes a name like Europe/Berlin, not {self.timezone!r}."
            )


def as_names(given: object) -> tuple[str, ...]:
    """One name, none, or any sequence of them, such as a frame's `columns`."""
    if given is None:
        return ()
    several = hasattr(given, "__iter__") and not isinstance(given, str)
    return tuple(spell(one).strip() for one in (given if several else [given]))  # type: ignore[attr-defined]
