"""Times as surveillance systems publish them: numbered weeks and months, and instants in UTC."""

import re

import epiweeks
import numpy as np
import pandas as pd
import pyarrow as pa

from covjax.data.cells import Parsed, matching
from covjax.data.conventions import Conventions
from covjax.data.vocabulary import suggests
from covjax.options import option

# A year and the number of a week or month, in either order. Two columns are joined by ", ".
_NUMBER = r"(?:k?w(?:eek)? ?|m)?\d\d?"
PERIOD = re.compile(
    rf"(?P<y>(?:19|20)\d\d)(?:(?:[-/_ ]|, )(?P<a>{_NUMBER})|(?P<b>\d\d|(?:k?w|m)\d\d?))(?:\.0)?"
    rf"|(?P<c>{_NUMBER})(?:[-/ ]|, )(?P<z>(?:19|20)\d\d)"
)
_CLOCK = r"[T ](?P<hour>\d\d):(?P<minute>\d\d)[\d:.]* ?"
_UTC, _OFFSET = r"Z|UTC|GMT|\+00(?::?00)?", r"(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?"
# Seconds since 1970, or thousandths of them and so on, from 1973 to 2096.
_EPOCH = r"(?:[1-9]\d{8}|[1-3]\d{9})(?:\d{3}){0,3}(?:\.0+)?"
_NAT = np.datetime64("NaT", "D")
ONE_DAY, ONE_MONTH, ONE_YEAR = (
    np.timedelta64(1, "D"),
    np.timedelta64(1, "M"),
    np.timedelta64(1, "Y"),
)


def parse_periods(texts: list[str], given: Conventions, name: str) -> Parsed:
    """Texts like 2020-03, 202053 or 2020-w29 as dates, and any others as NaT.

    A month stands for its first day, an ISO week for its Monday, and an MMWR week for the
    Saturday by which the CDC dates it.
    """
    found = [PERIOD.fullmatch(text) for text in texts]
    numbered = np.array([bool(one) for one in found], bool)
    parts = [(one["y"] or one["z"], one["a"] or one["b"] or one["c"]) for one in found if one]
    periods = [(int(year), int(re.sub(r"\D", "", number))) for year, number in parts]
    marked = any("w" in number for _, number in parts)
    values, last = np.full(len(texts), _NAT), max((number for _, number in periods), default=0)
    if not marked and len(periods) > 1 and all(n == (year + 1) % 100 for year, n in periods):
        return Parsed(values)  # seasons such as 2016/17 are labels
    if not (marked or given.weeks) and len({year for year, _ in periods}) > 1 and last < 5:
        return Parsed(values)  # and so are quarters and terms
    if given.weeks or marked or last > 12:
        values[numbered], settled = _weeks(periods, given.weeks, marked, suggests(name, "mmwr"))
        problem = (
            f"is an ISO or an MMWR week, which differ that year. Pass {option('weeks', 'iso')} or "
            f"{option('weeks', 'mmwr')}"
        )
        return Parsed(values).with_fault(numbered & (not settled), problem)
    values[numbered] = [f"{year}-{number:02}-01" if number else "NaT" for year, number in periods]
    # Weeks 1 to 12 of one year look just like its months.
    problem = (
        f"could be a week or a month. Pass {option('weeks', 'iso')} or {option('weeks', 'mmwr')}, "
        "or write months like Mar 2020"
    )
    return Parsed(values).with_fault(numbered & suggests(name, "week"), problem)


def _weeks(
    periods: list[tuple[int, int]], system: str | None, marked: bool, named_mmwr: bool
) -> tuple[np.ndarray, bool]:
    """The weeks' dates, and whether their calendar is known or makes no difference."""
    iso, mmwr = (np.array([_week(*one, s) for one in periods], "M8[D]") for s in ("iso", "cdc"))
    if system or not periods:
        return (mmwr if system == "mmwr" else iso), True
    # The calendars give a 53rd week to different years. The wrong one lacks it or leaves a gap.
    misfit_iso, misfit_mmwr = (
        (np.isnat(days).sum(), np.ptp(np.append(days[~np.isnat(days)], days[:1])).astype(int))
        for days in (iso, mmwr)
    )
    if misfit_mmwr < misfit_iso or (misfit_mmwr == misfit_iso and named_mmwr):
        return mmwr, True
    same_weeks = not np.any(np.abs(mmwr - iso - np.timedelta64(5, "D")) > np.timedelta64(0, "D"))
    return iso, marked or same_weeks or bool(misfit_iso < misfit_mmwr)


def _week(year: int, number: int, system: str) -> object:
    try:
        week = epiweeks.Week(year, number, system)
    except ValueError:
        return None
    return week.startdate() if system == "iso" else week.enddate()


def in_zone(parsed: Parsed, texts: pa.Array, given: Conventions, epochs: bool) -> Parsed:
    """`parsed`, with the instants among the texts on the day that they have in the user's zone."""
    zones = f"{_OFFSET}|{_UTC}" if given.timezone else _UTC
    stamped = matching(texts, f".*{_CLOCK}(?:{zones})") & ~np.isnat(parsed.values)
    counted = matching(texts, _EPOCH) & epochs
    if not (chosen := counted if counted.any() else stamped).any():
        return parsed
    written = texts.filter(chosen).to_pandas()
    if counted.any():
        counts = written.astype(float)
        seconds = (counts / 1000 ** (np.log10(counts / 1e8) // 3)).round()
    else:
        seconds = 86_400 * parsed.values[chosen].astype(int) + 60 * _minutes_in_utc(written)
    instants = pd.to_datetime(seconds, unit="s", utc=True)
    local = instants.dt.tz_convert(given.timezone or "UTC").dt.tz_localize(None)
    values = parsed.values.copy()
    values[chosen] = local.to_numpy("datetime64[D]")
    problem = (
        "could be a local midnight, written in UTC, and so stand for the next day. Name the zone "
        f"whose days count, as in {option('timezone', 'Europe/Berlin')} or "
        f"{option('timezone', 'UTC')}"
    )
    doubtful = chosen & (not given.timezone and _may_be_midnights(seconds % 86_400 / 3600))
    return Parsed(values, parsed.faults).with_fault(doubtful, problem)


def _minutes_in_utc(written: pd.Series) -> pd.Series:
    """The minutes from the written day's start in UTC."""
    parts = written.str.extract(f"{_CLOCK}(?:{_OFFSET}|{_UTC})$")
    clock = parts.drop(columns="sign").astype(float).fillna(0)
    offset = np.where(parts["sign"] == "-", -1, 1) * (60 * clock["hours"] + clock["minutes"])
    return 60 * clock["hour"] + clock["minute"] - offset


def _may_be_midnights(hours: pd.Series) -> bool:
    """In the east, midnight falls on the day before in UTC. Summer time makes it two times."""
    usual = hours.value_counts(normalize=True)[:2]
    usual = usual[usual > 0.05]
    on_the_clock = np.all(usual.index % 0.25 == 0)
    return bool(usual.sum() > 0.9 and on_the_clock and usual.index.max() >= 11)
