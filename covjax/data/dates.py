"""Dates as people write them. A time of day is dropped: the date stands as written."""

import datetime
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covjax.data.cells import NO_VALUE, Parsed, among, spell
from covjax.errors import InputError

DateOrder = Literal["dmy", "mdy"]

_MONTH_NAMES = (
    "jan january januar jän jänner",
    "feb february februar",
    "mar march mär märz mrz",
    "apr april",
    "may mai",
    "jun june juni",
    "jul july juli",
    "aug august",
    "sep sept september",
    "oct october okt oktober",
    "nov november",
    "dec december dez dezember",
)
_MONTHS = {name: i for i, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_TIME = r"(?i)(?:T|,? +)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\pZ?[a-z]{1,4}){0,2} ?(?:[-+][\d:]+)?$"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_NAME = r"(?P<m>[a-zä]{3,9})\.?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:[a-z]{2,10}\.?,? )?"
_FIXED_FORMS = [
    re.compile(form)
    for form in (
        r"(?P<y>\d{4})[-/.年](?P<m>\d\d?)[-/.月](?P<d>\d\d?)日?",
        r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)",
        r"(?P<y>(?:19|20)\d\d)[-/](?P<m>\d\d)",
        rf"{_WEEKDAY}{_DAY}[- /]?{_NAME}[- /,]*{_YEAR}",
        rf"{_WEEKDAY}{_NAME}[- /]{_DAY}[- /,]+{_YEAR}",
    )
]
_WEEK = re.compile(r"(\d{4})-?k?w(\d\d?)")
_MONTH_OR_WEEK = re.compile(r"(?i)\d{4}[-/]?k?w?\d\d?")
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.]) ?(\d\d?)\2 ?{_YEAR}")
_SERIAL = re.compile(r"([2-5]\d{4})(?:\.\d+)?")  # a spreadsheet's day count, 1954 to 2064
_NOT_A_DATE = "is not a date. Write it like 2020-03-31"
_DAY_OR_MONTH = (
    "could have the day or the month first, and no other date settles it. "
    "Pass --date-order dmy or --date-order mdy"
)
_YEAR_OR_DAY = (
    "could have the year first or last. Write years with four digits, or pass --date-order"
)


class Readings(NamedTuple):
    """Each text's date with the day first and with the month first; NaT where there is none."""

    dmy: np.ndarray
    mdy: np.ndarray
    ymd: np.ndarray  # only for 20-03-01, whose year could also come first
    dotted: bool
    empty: np.ndarray

    @property
    def dated(self) -> np.ndarray:
        return ~(np.isnat(self.dmy) & np.isnat(self.mdy))


def _date(year: str, month: str, day: str) -> datetime.date | None:
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    try:
        date = datetime.date(century + int(year), _MONTHS.get(month) or int(month), int(day))
    except ValueError:
        return None
    return date if 1500 <= date.year < 2500 else None  # 0202 is a slip, and 9999 a placeholder


def _fixed_date(text: str, serials: bool) -> datetime.date | None:
    """A date in one of the forms that leave no doubt about the order of day and month."""
    for form in _FIXED_FORMS:
        if found := form.fullmatch(text):
            return _date(found["y"], found["m"], found.groupdict().get("d", "1"))
    if (found := _WEEK.fullmatch(text)) and (fourth := _date(found[1], "1", "4")):
        monday = fourth + datetime.timedelta(7 * (int(found[2]) - 1) - fourth.weekday())
        return monday if monday.isocalendar().week == int(found[2]) else None
    if serials and (found := _SERIAL.fullmatch(text)):
        return datetime.date(1899, 12, 30) + datetime.timedelta(int(found[1]))
    return None


def _read(text: str, serials: bool) -> tuple[datetime.date | None, ...]:
    if found := _YEAR_LAST.fullmatch(text):
        first, mark, second, year = found.groups()
        in_pairs = len(first) == len(second) == len(year) and mark != "."
        year_first = _date(first, second, year) if in_pairs else None
        return _date(year, second, first), _date(year, first, second), year_first
    date = _fixed_date(text, serials)
    return date, date, None


def read_dates(texts: pa.Array, *, serials: bool = False) -> Readings:
    days = pc.utf8_lower(pc.replace_substring_regex(texts, _TIME, "")).dictionary_encode()
    spellings = days.dictionary.to_pylist()
    dates = np.array([_read(text, serials) for text in spellings], "datetime64[D]").reshape(-1, 3)
    in_doubt = ~np.isnat(dates[:, 0]) & (dates[:, 0] != dates[:, 1])
    dotted = all("." in spellings[i] for i in np.flatnonzero(in_doubt))
    dmy, mdy, ymd = dates[days.indices.to_numpy()].T
    return Readings(dmy, mdy, ymd, dotted, among(texts, NO_VALUE))


def option_date(value: object, option: str) -> np.datetime64 | None:
    """The day that an option names, in any form that has just one reading.

    >>> str(option_date("01.04.2020", "--from"))
    '2020-04-01'
    """
    if value is None:
        return None
    text = spell(value).strip()
    found = read_dates(pa.array([text]))
    readings = np.concatenate([found.dmy, found.dmy if "." in text else found.mdy, found.ymd])
    days = set(readings[~np.isnat(readings)])
    if len(days) != 1 or _MONTH_OR_WEEK.fullmatch(text):
        raise InputError(f"{option} takes a date such as 2020-10-01, not {text!r}.")
    return days.pop()


def shown_order(columns: Iterable[Readings]) -> DateOrder | None:
    """The order that most telling cells use: 13/04/2020 tells, 03/04/2020 does not."""
    lead = sum(int(np.isnat(one.mdy).sum()) - int(np.isnat(one.dmy).sum()) for one in columns)
    return None if lead == 0 else "dmy" if lead > 0 else "mdy"


def _year_may_lead(readings: Readings, values: np.ndarray) -> bool:
    """Whether 20-03-01, 20-03-02, … are days of one month rather than days a year apart."""
    as_read, ymd = values[~np.isnat(values)], readings.ymd[~np.isnat(values)]
    return bool(len(ymd) and not np.isnat(ymd).any() and 10 * np.ptp(ymd) < np.ptp(as_read))


def in_order(readings: Readings, order: DateOrder | None, *, given: bool) -> Parsed:
    """The dates in an order that the user gave, or the file showed, or that nothing settles."""
    values = readings.mdy if order == "mdy" else readings.dmy
    parsed = Parsed(values).with_fault(~readings.dated & ~readings.empty, _NOT_A_DATE)
    if order is None:
        return parsed.with_fault(readings.dated & (readings.dmy != readings.mdy), _DAY_OR_MONTH)
    if not given and _year_may_lead(readings, values):
        return parsed.with_fault(readings.dated, f"{_YEAR_OR_DAY} {order}")
    problem = f"is not a date in the order {order}. Correct the cell, or pass another --date-order"
    return parsed.with_fault(readings.dated & np.isnat(values), problem)
