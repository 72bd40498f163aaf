"""Dates as people write them. A time of day is dropped: the date stands as written."""

import datetime
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covjax.data import calendars
from covjax.data.cells import NO_VALUE, Parsed, among, spell
from covjax.data.conventions import Conventions
from covjax.errors import InputError
from covjax.options import option

_MONTH_NAMES = (
    "jan january januar jän jänner,feb february februar,mar march mär märz mrz,apr april,may mai,"
    "jun june juni,jul july juli,aug august,sep sept september,oct october okt oktober,"
    "nov november,dec december dez dezember"
)
_MONTHS = {name: i for i, names in enumerate(_MONTH_NAMES.split(","), 1) for name in names.split()}
_TIME = r"(?i)(?:T|,? +)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\pZ?[a-z]{1,4}){0,2} ?(?:[-+][\d:]+)?$"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_NAME = r"(?P<m>[a-zä]{3,9})\.?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:[a-z]{2,10}\.?,? )?"
# The forms that leave no doubt about the order of day and month.
_FIXED_FORMS = [
    re.compile(form)
    for form in (
        r"(?P<y>\d{4})(?:[-/.年]|, )(?P<m>\d\d?)(?:[-/.月]|, )(?P<d>\d\d?)日?",
        r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)",
        rf"{_WEEKDAY}{_DAY}[- /]?{_NAME}[- /,]*{_YEAR}",
        rf"{_WEEKDAY}{_NAME}[- /]{_DAY}[- /,]+{_YEAR}",
        rf"{_NAME}[- /,]+(?P<y>\d{{4}})",
        rf"(?P<y>\d{{4}})[- /,]+{_NAME}",
    )
]
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.]) ?(\d\d?)\2 ?{_YEAR}")
_SERIAL = re.compile(r"([2-5]\d{4})(?:\.\d+)?")  # a spreadsheet's day count, 1954 to 2064


def parse_dates(texts: pa.Array, given: Conventions, *, serials: bool, name: str = "") -> Parsed:
    """Distinct texts as datetime64[D].

    Args:
        serials: whether a spreadsheet's day counts and epoch times are dates.
        name: the column's, which can call a reading into question.
    """
    days = pc.utf8_lower(pc.replace_substring_regex(texts, _TIME, "")).dictionary_encode()
    parsed = _parse_days(days.dictionary.to_pylist(), given, serials, name)
    parsed = calendars.in_zone(parsed.take(days.indices.to_numpy()), texts, given, serials)
    undated = np.isnat(parsed.values) & ~parsed.unread & ~among(texts, NO_VALUE)
    return parsed.with_fault(undated, "is not a date. Write it like 2020-03-31")


def option_date(value: object, keyword: str) -> np.datetime64 | None:
    """The day that the setting `keyword` names, in any form that has just one reading.

    >>> str(option_date("01.04.2020", "start"))
    '2020-04-01'
    """
    if value is None:
        return None
    text = spell(value).strip()
    found = parse_dates(pa.array([text]), Conventions(), serials=False)
    if found.faults or np.isnat(found.values[0]) or calendars.PERIOD.fullmatch(text.lower()):
        raise InputError(f"{option(keyword)} takes a date such as 2020-10-01, not {text!r}.")
    return found.values[0]


def _parse_days(texts: list[str], given: Conventions, serials: bool, name: str) -> Parsed:
    readings = np.array([_readings(text, serials) for text in texts], "datetime64[D]")
    dmy, mdy, ymd = readings.reshape(-1, 3).T
    dated = ~(np.isnat(dmy) & np.isnat(mdy))
    if not dated.any():
        return calendars.parse_periods(texts, given, name)
    if not dated.all():  # among days, a month stands for its first
        months = [re.sub(r"^(\d{4}-\d\d)$", r"\1-01", text) for text in texts]
        if months != texts:
            return _parse_days(months, given, serials, name)
    doubtful = dated & (dmy != mdy)
    # 13/04/2020 tells the order. And nobody puts the month first in 03.04.2020.
    lead = int(np.isnat(mdy).sum()) - int(np.isnat(dmy).sum())
    lead = lead or all("." in texts[i] for i in np.flatnonzero(doubtful))
    order = given.date_order or ("mdy" if lead < 0 else "dmy")
    values = mdy if order == "mdy" else dmy
    problem = (
        f"is not a date in the order {order}. Correct the cell, or change {option('date_order')}"
    )
    parsed = Parsed(values).with_fault(dated & np.isnat(values), problem)
    if not (lead or given.date_order):
        problem = (
            "could have the day or the month first, and no other date in its column settles it. "
            f"Pass {option('date_order', 'dmy')} or {option('date_order', 'mdy')}"
        )
        return parsed.with_fault(doubtful, problem)
    span = np.ptp(values[~np.isnat(values)]).astype(int) if (~np.isnat(values)).any() else 0
    # 20-03-01, 20-03-02, … are days of one month rather than days a year apart.
    year_leads = not np.isnat(ymd[dated]).any() and 10 * np.ptp(ymd[dated]).astype(int) < span
    if year_leads and not given.date_order:
        problem = "could have the year first or last. Write years with four digits, or pass "
        return parsed.with_fault(dated, f"{problem}{option('date_order', order)}")
    # Dates that span most of a century may have been put into the wrong one.
    short = dated & np.array([not re.search(r"\d{4}", text) for text in texts])
    problem = "could lie in either century. Write years with four digits"
    return parsed.with_fault(short & (span > 60 * 365), problem)


def _readings(text: str, serials: bool) -> tuple[datetime.date | None, ...]:
    """The date if the day comes first, if the month does, and if a year of two digits does."""
    if found := _YEAR_LAST.fullmatch(text):
        first, mark, second, year = found.groups()
        in_pairs = len(first) == len(second) == len(year) and mark != "."
        year_first = _date(first, second, year) if in_pairs else None
        return _date(year, second, first), _date(year, first, second), year_first
    date = None
    if found := next(filter(None, (form.fullmatch(text) for form in _FIXED_FORMS)), None):
        date = _date(found["y"], found["m"], found.groupdict().get("d", "1"))
    elif serials and (found := _SERIAL.fullmatch(text)):
        date = datetime.date(1899, 12, 30) + datetime.timedelta(int(found[1]))
    return date, date, None


def _date(year: str, month: str, day: str) -> datetime.date | None:
    """A year of two digits is the latest such year, up to the next one."""
    latest = datetime.date.today().year + 1
    number = int(year) if len(year) == 4 else latest - (latest - int(year)) % 100
    try:
        date = datetime.date(number, _MONTHS.get(month) or int(month), int(day))
    except ValueError:
        return None
    return date if 1500 <= date.year < 2500 else None  # 0202 is a slip, and 9999 a placeholder
