"""Which forecasts answer the same question from the same data.

A horizon alone does not say. covjax dates a forecast by the last data that it saw, so that its
horizon 1 is the next period. FluSight dates a round by the week after its last data, and calls
that horizon 0. So forecasts are paired by what they forecast and by the last period they knew.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
import pandas as pd

from covjax.analyses.hubs.periods import DAYS, Period, shift, steps_ahead
from covjax.analyses.score.gathering import first_rows, number_rows
from covjax.data.calendars import ONE_DAY
from covjax.data.cells import quote
from covjax.errors import InputError
from covjax.options import option

ReferenceDate = Literal["round", "last-data"]


def how_to_settle() -> str:
    """The advice for a file whose reference date could mean either."""
    return (
        "If that model's reference date is the last date of its data, as in covjax's forecast.csv, "
        f"pass {option('reference_date', 'last-data')}. If it is a hub's date for the round, pass "
        f"{option('reference_date', 'round')}."
    )


def days(column: pd.Series) -> np.ndarray:
    """A column of dates, which pandas holds in seconds here, as NumPy's days."""
    return (column.to_numpy().view(np.int64) // 86_400).view("datetime64[D]")


def period_of(keys: pd.DataFrame) -> Period | None:
    """The period of one target's forecasts, if their dates or the target's name show it."""
    for period in DAYS:
        if (keys["period"] == period).any():
            return period
    stated = keys.dropna(subset="horizon")
    gaps = days(stated["target_end_date"]) - days(stated["reference_date"])
    ahead = pd.Series(gaps.astype(int)).groupby(stated["horizon"].to_numpy()).median()
    if len(ahead) > 1:
        step = np.median(np.diff(ahead) / np.diff(ahead.index))
    elif len(ahead) and ahead.index[0] > 0 and ahead.iloc[0] >= ahead.index[0]:
        step = ahead.iloc[0] / ahead.index[0]
    else:
        return None
    # A hub's week starts up to two days before its forecast date.
    lengths: dict[Period, tuple[int, int]] = {"day": (1, 1), "week": (4, 10), "month": (20, 40)}
    return next((name for name, (low, high) in lengths.items() if low <= step <= high), None)


def pair(
    keys: pd.DataFrame,
    units: list[str],
    period: Period,
    meaning: ReferenceDate | None,
    hub_lag: Callable[[pd.DataFrame], np.ndarray] | None = None,
) -> pd.DataFrame:
    """One target's forecasts, each with its task.

    Args:
        units: the columns that tell series apart.
        meaning: what the reference date is, where a model's files leave that open.
        hub_lag: in a hub, gives the days before forecasts' dates by which their data had to end.

    Returns:
        For each forecast: `task`, a number; `round`, the date of its round; `horizon`; `seen`, the
        last day of the data that it knew; and `open`, whether its files leave that in doubt.
    """
    # The dates repeat for every location, so each run of them is worked out once.
    dating = "reference_date", "horizon", "target_end_date", "in_round"
    cells = keys["model"].cat.codes.to_numpy(), *(keys[name].to_numpy() for name in dating)
    new = np.append(True, np.any([own[1:] != own[:-1] for own in cells], axis=0))
    dated = _pair_dates(keys[new], period, meaning, None if hub_lag is None else hub_lag(keys[new]))
    paired = dated.take(np.cumsum(new) - 1).set_axis(keys.index)
    paired["task"] = number_rows([paired["task"], *(keys[name] for name in units)], len(keys))
    return paired


def _pair_dates(
    keys: pd.DataFrame, period: Period, meaning: ReferenceDate | None, hub_lag: np.ndarray | None
) -> pd.DataFrame:
    """As `pair`, but here a task takes in every series."""
    made, end = days(keys["reference_date"]), shift(days(keys["target_end_date"]), 0, period)
    horizon = keys["horizon"].to_numpy()
    stated = ~np.isnan(horizon)
    zero = shift(end, -np.where(stated, horizon, 0), period)
    # Whether the reference date stands for a period: that of horizon 0, or one that ends on it.
    ends_a_period = steps_ahead(end, made - ONE_DAY, period) > steps_ahead(end, made, period)
    on_grid = np.where(stated, zero == shift(made, 0, period), ends_a_period)
    limit, is_open = _known_until(keys, on_grid, period, meaning, hub_lag)
    if not stated.all():  # without a horizon, a period that the round forecasts was not known
        zero = np.where(stated, zero, _for_each(made, end, "min") - ONE_DAY)
    ahead = steps_ahead(end, np.minimum(zero, limit), period)
    seen = shift(end, -ahead, period)
    task = number_rows([seen, end], len(keys))
    # Forecasts that were dated whole periods apart may have known more than their horizons show.
    waited = -steps_ahead(seen, made, period)
    if np.any(waited != waited[first_rows(task)][task]):
        task, waited = _by_waiting(keys, task, waited, is_open, meaning)
    horizon = np.where(stated, horizon, (end - made).astype(int))
    if is_open.any() and not is_open.all():  # tables by horizon follow the hub's count
        theirs = _for_each(task, np.where(is_open, np.nan, horizon), "min")
        horizon = np.where(is_open & ~np.isnan(theirs), theirs, horizon)
    round = _for_each(number_rows([seen, waited], len(keys)), made, "max")
    columns = {"task": task, "round": round, "horizon": horizon, "seen": seen, "open": is_open}
    return pd.DataFrame(columns, index=keys.index)


def _known_until(
    keys: pd.DataFrame,
    on_grid: np.ndarray,
    period: Period,
    meaning: ReferenceDate | None,
    hub_lag: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The last day that each forecast's reference date lets it know, and whether that is open.

    It is open if the date could be that of the last data: it stands for a period, the model
    forecasts only later ones, and the file is not named for a round.
    """
    made, end = days(keys["reference_date"]), shift(days(keys["target_end_date"]), 0, period)
    own_period, model = shift(made, 0, period), keys["model"].cat.codes.to_numpy()
    looks_back = on_grid & (end <= own_period)
    is_open = on_grid & ~np.isin(model, model[looks_back]) & ~keys["in_round"].to_numpy()
    lag = np.full(len(keys), int(looks_back.any() or meaning == "round"))
    if hub_lag is not None:
        lag = np.maximum(lag, hub_lag)
    if meaning is None and (np.any(end == own_period) or hub_lag is not None):
        for row in np.flatnonzero(is_open & (lag > 0))[:1]:
            raise InputError(
                f"Other forecasts had not seen the {period} that ends on their reference date, but "
                f"those of {quote(keys['model'].iloc[row])} start after it, and so may have. "
                + how_to_settle()
            )
    dated_by_data = is_open & (meaning == "last-data")
    if period == "month":  # months that are dated by their first day are so dated throughout
        firsts = (keys["reference_date"].dt.day == 1) & (keys["target_end_date"].dt.day == 1)
        dated_by_data |= is_open & (lag == 0) & firsts.to_numpy()
    return np.where(dated_by_data, own_period, made - lag * ONE_DAY), is_open


def _for_each(groups: np.ndarray, values: np.ndarray, how: str) -> np.ndarray:
    """For each row, the least or the greatest of its group's values."""
    return pd.Series(values).groupby(groups).transform(how).to_numpy().astype(values.dtype)


def _by_waiting(
    keys: pd.DataFrame,
    task: np.ndarray,
    waited: np.ndarray,
    is_open: np.ndarray,
    meaning: ReferenceDate | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Split the tasks by how long after their last data forecasts were dated."""
    longest = _for_each(task, waited, "max")
    if meaning == "last-data":
        waited = np.where(is_open, longest, waited)
    elif meaning is None:
        for row in np.flatnonzero(is_open & (waited != longest))[:1]:
            other = keys.iloc[np.argmax((task == task[row]) & (waited != waited[row]))]
            own = keys.iloc[row]
            raise InputError(
                f"For {own['target_end_date']:%Y-%m-%d}, {quote(other['model'])} has a forecast "
                f"dated {other['reference_date']:%Y-%m-%d}. It may have had more data than the "
                f"one dated {own['reference_date']:%Y-%m-%d} by {quote(own['model'])}. "
                f"{how_to_settle()}"
            )
    return number_rows([task, waited], len(keys)), waited
