"""Whether a series is a running total, or an amount for each period."""

import numpy as np
import pandas as pd
import scipy

from covjax.data.cells import quote
from covjax.data.vocabulary import suggests
from covjax.errors import InputError
from covjax.options import option

# Amounts seldom rise this often, or in one series for this long, without a fall.
# Like the other thresholds in this file, these are judgements that the tests' series bear out.
_MANY_RISES, _LONG_RISE = 20, 60


def is_running_total(values: np.ndarray, name: str = "", matters: bool = True) -> bool:
    """The reading of series as (times, locations), or a question if it is in doubt.

    Args:
        name: the column's. It can confirm the reading or call it into question, but not change it.
        matters: whether taking a total for amounts would spoil the result, as it would a sum.
    """
    total, sure = _judge(values)
    if sure and not total:
        return False
    said = {True: suggests(name, "running total"), False: suggests(name, "amount")}
    if said[total] or not (said[not total] or (not sure and (total or matters))):
        return total
    raise InputError(
        f"{quote(name) if name else 'The series'} all but never falls, as a running total does, "
        f"but so do new counts while they grow. Pass {option('cumulative', True)} or "
        f"{option('cumulative', False)}."
    )


def looks_cumulative(values: np.ndarray) -> bool:
    """The likelier reading, where nobody can be asked."""
    return _judge(values)[0]


def _judge(values: np.ndarray) -> tuple[bool, bool]:
    """Whether these are running totals, and whether the values leave no doubt."""
    changes = pd.DataFrame(values).ffill().diff().where(~np.isnan(values))
    rises, falls = (changes > 0).to_numpy(), (changes < 0).to_numpy()
    # A total falls only by a correction, and not for several reports in a row.
    declines = np.sum(falls[1:] & falls[:-1]) > max(2, falls.sum() / 3, 0.01 * rises.sum())
    if not rises.any() or falls.sum() > 0.15 * rises.sum() or declines:
        return False, True
    changes = changes.where(changes >= 0)
    trend = changes.rolling(5, min_periods=3, center=True).mean()
    noise = changes - trend
    spread = np.sqrt((noise**2).rolling(9, min_periods=1, center=True).mean())
    spread = spread.where(spread > 0)
    # Counts vary by at least their square root. A total varies only as much as its rises do.
    variances = (noise**2 / np.where(values > 0, 2 * values, np.nan)).stack().dropna()
    countable = len(variances) >= _MANY_RISES and not np.any(values % 1 > 0)
    quiet = countable and variances.quantile(0.75) < 0.1
    # Amounts with this much noise would have fallen far more often.
    falls_due = np.nansum(scipy.special.ndtr(-trend / spread).to_numpy())
    # A smoothed count is quiet too, and only fading growth would set a total apart from it.
    if (quiet and not _grows_steadily(values)) or falls_due > 5 + 3 * falls.sum():
        return True, True
    steady = rises.sum() >= _MANY_RISES and falls.sum() <= 0.03 * rises.sum()
    total = bool(steady and not _grows_steadily(values))
    return total, bool(total and rises.sum(axis=0).max() >= _LONG_RISE)


def _grows_steadily(values: np.ndarray) -> bool:
    """Whether growth is exponential, which looks the same in a total and in its amounts."""
    growth = pd.DataFrame(np.log1p(np.abs(values))).diff().mean(axis=1).dropna()
    third = max(len(growth) // 3, 1)
    early, late = growth.iloc[:third].mean(), growth.iloc[-third:].mean()
    return bool(late > max(0.7 * early, 0.02))
