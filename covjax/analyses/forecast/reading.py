"""What a table's numbers stand for: running totals or amounts, and zeros that have no row."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.forecast.panel import Panel, to_weeks

SURE_RISES = 20
_SMALL = 5  # a Poisson count of this mean is zero less than once in a hundred


class Reading(NamedTuple):
    """Whether each column is a running total, and whether a date without a row counts as zero."""

    totals: tuple[bool, ...]
    fill_zeros: bool

    @classmethod
    def at(
        cls, date: np.ndarray, panel: Panel, cumulative: bool | None, fill_zeros: bool | None
    ) -> "Reading":
        """What the user has not settled is judged on the data up to `date`."""
        known = np.searchsorted(panel.date(np.arange(panel.length)), date, "right")
        target, *features = panel.values[:, :known]
        total = looks_cumulative(target) if cumulative is None else cumulative
        if fill_zeros is None:
            fill_zeros = panel.absent is not None and omits_zeros(target, panel.absent[:known])
        return cls((total, *map(looks_cumulative, features)), fill_zeros and not total)

    def apply(self, panel: Panel, weekly: bool) -> Panel:
        if self.fill_zeros and panel.absent is not None:
            values = panel.values.copy()
            values[0, panel.absent] = 0
            counts = panel.counts | {"filled_zeros": int(panel.absent.sum())}
            panel = panel._replace(values=values, counts=counts)
        return to_weeks(panel, self.totals) if weekly and panel.step == 1 else panel


def rises_and_falls(values: np.ndarray) -> tuple[int, int]:
    """Of series as (times, locations), from each report to the next."""
    changes = np.diff(pd.DataFrame(values).ffill(), axis=0)
    return int(np.sum(changes > 0)), int(np.sum(changes < 0))


def looks_cumulative(values: np.ndarray, fewest_rises: int = SURE_RISES) -> bool:
    """Whether the series rise often and all but never fall."""
    rises, falls = rises_and_falls(values)
    return rises >= fewest_rises and falls <= 0.03 * rises


def omits_zeros(values: np.ndarray, absent: np.ndarray) -> bool:
    """Whether these are counts, as from a list of cases, whose zeros are the `absent` rows.

    Any mixture of Poisson counts has at least ones² / (2 · twos) zeros (Chao 1984). Here several
    are due, none is written, and enough rows are absent to be them, among small counts.
    """
    if not absent.any() or np.any(values < 1) or np.any(values % 1 > 0):
        return False
    due = np.sum(values == 1) ** 2 / (2 * np.sum(values == 2) + 2)
    before = pd.DataFrame(values).ffill().to_numpy()[absent]
    return bool(3 <= due <= 3 * absent.sum() and np.mean(before <= _SMALL) > 0.5)
