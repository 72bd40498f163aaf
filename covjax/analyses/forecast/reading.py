"""What a table's numbers stand for: running totals or amounts, and zeros that have no row."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.forecast.panel import Panel, to_weeks
from covjax.analyses.forecast.totals import looks_cumulative
from covjax.data.patterns import omits_zeros

# Counts up to this are small. A Poisson count of a higher mean is zero under once in a hundred.
_SMALL = 5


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
            fill_zeros = panel.absent is not None and lacks_zero_rows(target, panel.absent[:known])
        return cls((total, *map(looks_cumulative, features)), fill_zeros and not total)

    def apply(self, panel: Panel, weekly: bool) -> Panel:
        if self.fill_zeros and panel.absent is not None:
            values = panel.values.copy()
            values[0, panel.absent] = 0
            filled = panel.counts.get("filled_zeros", 0) + int(panel.absent.sum())
            counts = panel.counts | {"filled_zeros": filled}
            panel = panel._replace(values=values, counts=counts)
        return to_weeks(panel, self.totals) if weekly and panel.step == 1 else panel


def lacks_zero_rows(values: np.ndarray, absent: np.ndarray) -> bool:
    """Whether these are small counts, as from a list of cases, whose zeros are the absent rows."""
    if not omits_zeros(values, absent.sum()):
        return False
    before = pd.DataFrame(values).ffill().to_numpy()[absent]
    return bool(np.mean(before <= _SMALL) > 0.5)
