"""Completing the latest reports, by how earlier versions of the table were revised."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.forecast.history import weighted_mean
from covjax.analyses.forecast.panel import Panel

# These are round numbers, which were checked on FluSight 2023/24.
#
# The weeks, or months, for which a report counts as provisional.
_OPEN = 4
# Locations differ this much in their log revisions, even where the mean revision is zero.
_LOCAL_SD = 0.05
# One location's log revisions are taken to scatter by at least this much.
_LEAST_SD = 0.03


class Completed(NamedTuple):
    """A panel with its latest values as they are expected to end up.

    Attributes:
        doubt: for each location, the standard deviation of the log of its completed last value.
    """

    panel: Panel
    doubt: np.ndarray


def complete(panel: Panel, earlier: Sequence[Panel], totals: Sequence[bool]) -> Completed:
    """Multiply each of the latest amounts by what reports of its age have grown by since.

    Args:
        panel: the table as it stands.
        earlier: earlier versions of it.
        totals: whether each column is a running total.
    """
    span = _OPEN * (7 if panel.period == "day" else 1)
    ends = panel.date(np.arange(panel.length - 1))
    earlier = [old for old in earlier if old.step == panel.step and _end(old) in ends]
    if not earlier:
        return Completed(panel, np.zeros(len(panel.locations)))
    values, doubts = panel.values.copy(), []
    for column, total in enumerate(totals):
        then = [_amounts(old, column, total, _end(old), 3 * span, panel) for old in earlier]
        now = [_amounts(panel, column, total, _end(old), 3 * span, panel) for old in earlier]
        growth, doubt = _growth(np.stack(then), np.stack(now), span)
        latest = _amounts(panel, column, total, _end(panel), span, panel)
        missing = np.nan_to_num(latest * np.expm1(growth))
        whole = ~np.any(values[column] % 1 > 0, 0)
        missing = np.where(whole, missing.round(), missing)
        missing = missing.cumsum(0) if total else missing
        values[column, -span:] += missing[-panel.length :]
        doubts.append(doubt)
    return Completed(panel._replace(values=values), doubts[0])


def _end(panel: Panel) -> np.ndarray:
    return panel.date(panel.length - 1)


def _amounts(
    panel: Panel, column: int, total: bool, end: np.ndarray, count: int, today: Panel
) -> np.ndarray:
    """The `count` amounts up to `end` in today's locations, with NaN for what is no amount."""
    stop = np.searchsorted(panel.date(np.arange(panel.length)), end) + 1
    values = panel.values[column, max(stop - count - 1, 0) : stop]
    values = np.pad(values, ((count + 1 - len(values), 0), (0, 1)), constant_values=np.nan)
    values = values[:, pd.Index(panel.locations).get_indexer(today.locations)]
    amounts = np.diff(values, axis=0) if total else values[1:]
    return np.where(amounts >= 0, amounts, np.nan)


def _growth(then: np.ndarray, now: np.ndarray, span: int) -> tuple[np.ndarray, np.ndarray]:
    """The expected log revision as (ages, locations), and the doubt about the newest report.

    `then` and `now` are (versions, ages, locations), with the newest report last.
    """
    both = ~np.isnan(then + now)
    then, now = np.where(both, then, 0), np.where(both, now, 0)
    size = now.sum((0, 1)) / np.maximum(both.sum((0, 1)), 1)
    # One case, or for rates a hundredth of their size: below this, a ratio is mostly chance.
    unit = np.where(np.any(now % 1 > 0, (0, 1)), size / 100, 1) + 1e-12
    then, now, size = then / unit, now / unit, size / unit
    # A restatement of the whole history says nothing about late reports, so it is taken out.
    restated = (now[:, :span].sum(1) + 10) / (then[:, :span].sum(1) + 10)
    then, now, both = then[:, -span:] * restated[:, None], now[:, -span:], both[:, -span:]

    weights = (size + 1) ** -0.5
    each_version = np.log((now @ weights + 1) / (then @ weights + 1))
    shared = np.median(each_version, 0)[:, None]
    surprises = np.log((now + 1) / (then * np.exp(shared) + 1)).clip(-1, 1)
    evidence = both * now / (now + 10)
    own = weighted_mean(surprises, evidence, 0)
    scatter = weighted_mean((surprises - own) ** 2, evidence, 0) + _LEAST_SD**2
    between = _LOCAL_SD**2 + (shared / 2) ** 2
    # A version's own mean leaves no scatter, so the first one is not counted.
    count = np.maximum(evidence.sum(0) - 1, 0)
    own *= count * between / (count * between + scatter)
    doubt = np.sqrt(weighted_mean((surprises - own) ** 2, evidence, 0))
    return shared + own, doubt[-1]
