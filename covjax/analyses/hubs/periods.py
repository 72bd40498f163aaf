"""Arithmetic on days, weeks and months. Each period is known by its last day."""

from typing import Any, Literal

import numpy as np

from covjax.data.calendars import ONE_DAY, ONE_MONTH

Period = Literal["day", "week", "month"]

DAYS: dict[Period, int] = {"day": 1, "week": 7, "month": 30}


def shift(dates: Any, steps: Any, period: Period) -> np.ndarray:
    """The last day of the period that lies `steps` after each date's.

    >>> day = np.datetime64("2024-01-06")
    >>> str(shift(day, 1, "week")), str(shift(day, 1, "month"))
    ('2024-01-13', '2024-02-29')
    """
    dates, steps = np.asarray(dates, "datetime64[D]"), np.asarray(steps, np.int64)
    if period == "month":
        following = dates.astype("datetime64[M]") + (steps + 1) * ONE_MONTH
        return following.astype("datetime64[D]") - ONE_DAY
    return dates + steps * DAYS[period] * ONE_DAY


def steps_ahead(ends: Any, known: Any, period: Period) -> np.ndarray:
    """How many periods each of `ends` lies after the last one that had ended by the day `known`.

    >>> int(steps_ahead(np.datetime64("2024-01-13"), np.datetime64("2024-01-03"), "week"))
    2
    """
    ends, known = np.asarray(ends, "datetime64[D]"), np.asarray(known, "datetime64[D]")
    if period == "month":
        under_way = (known + ONE_DAY).astype("datetime64[M]")
        return (ends.astype("datetime64[M]") - under_way).astype(np.int64) + 1
    return -((known - ends).astype(np.int64) // DAYS[period])
