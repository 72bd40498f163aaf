"""The versions of a table as panels: those to backtest on, and those that show its revisions."""

import contextlib
from collections.abc import Iterator

import numpy as np

from covjax.analyses.forecast.panel import Panel, to_panel
from covjax.analyses.forecast.reading import Reading
from covjax.analyses.forecast.records import Columns, read_records
from covjax.analyses.forecast.versions import Versions
from covjax.data.calendars import ONE_DAY
from covjax.errors import InputError

# Revisions are learnt from this many earlier versions. A judgement.
_EARLIER = 10


class Releases:
    """Reads each version once, when it is first needed."""

    def __init__(self, versions: Versions, columns: Columns) -> None:
        self.versions, self.columns, self.dates = versions, columns, versions.dates
        self._panels: dict[np.datetime64, Panel] = {}

    def panel(self, as_of: np.datetime64) -> Panel:
        if as_of not in self._panels:
            try:
                records = read_records(self.versions.at(as_of), self.columns)
                self._panels[as_of] = to_panel(records, self.versions.table.name)
            except InputError as error:
                raise InputError(f"In the version of {as_of}: {error}") from None
        return self._panels[as_of]

    def before(
        self, as_of: np.datetime64, step: int, reading: Reading, weekly: bool
    ) -> list[Panel]:
        """Earlier versions, from about the same day of their week or month as `as_of`."""
        panels: list[Panel] = []
        apart = np.timedelta64(max(step, 7) - 2, "D")
        for date in self.dates[::-1]:
            if date <= as_of - apart and len(panels) < _EARLIER:
                as_of = date
                # A faulty old version teaches nothing, and is no reason to refuse today's.
                with contextlib.suppress(InputError):
                    panels.append(reading.apply(self.panel(date), weekly))
        return panels

    def to_backtest(
        self, today: Panel, weekly: bool, start: np.datetime64, every: int
    ) -> Iterator[tuple[np.datetime64, Panel, np.ndarray]]:
        """The versions to backtest on: each one's date, its panel, and the last date in that.

        An origin sees the version that first reported it. A date that was first reported together
        with later ones is no origin, because nobody could have forecast from it.
        """
        begin, turn = time_of(today, start), -1
        # A week may be dated by its end and be published before then, but by a period at most.
        for as_of in self.dates[self.dates >= start - today.step * ONE_DAY][:-1]:
            old = self.panel(as_of)
            grid = on_grid(old, weekly)
            last = grid.date(grid.length - 1)
            time = time_of(today, last)
            if grid.step != today.step or last < start or time >= today.length - 1:
                continue
            if (time - begin) // every > turn:
                turn = (time - begin) // every
                yield as_of, old, last


def on_grid(given: Panel, weekly: bool) -> Panel:
    """The panel on the dates that are forecast, whatever its values stand for."""
    return Reading((False,) * len(given.values), False).apply(given, weekly)


def time_of(panel: Panel, date: np.datetime64 | np.ndarray) -> int:
    """The panel's first time on or after `date`."""
    return int(np.searchsorted(panel.date(np.arange(panel.length)), date))
