"""The forecaster as it stood at the last origin, for use on newer data."""

import dataclasses

import numpy as np
import pandas as pd

from covjax.analyses.forecast import calibration, ensemble
from covjax.analyses.forecast.history import STALE_WEEKS, WARM_UP_WEEKS, History, clean
from covjax.analyses.forecast.panel import Columns, Panel, read_records, to_panel
from covjax.analyses.forecast.reading import Reading
from covjax.analyses.forecast.rolling import roll_baseline, settle
from covjax.analyses.forecast.windows import Cases, Windows, cases_at
from covjax.data import TableLike, as_table
from covjax.errors import InputError
from covjax.metrics import LEVELS, MEDIAN
from covjax.training import Fit


@dataclasses.dataclass(frozen=True)
class ForecastModel:
    """The columns to read, and the ensemble with its recalibration.

    Attributes:
        name: a network's or a baseline's. A baseline has no `networks` or `factors`.
        totals: whether the target, and then each feature, is a running total.
        step: the days in a period.
        factors: how far each quantile is moved from the median.
        fill_zeros: whether a date without a row counts as zero.
    """

    name: str
    target: str
    time: str | None
    unit: str | None
    features: tuple[str, ...]
    totals: tuple[bool, ...]
    step: int
    horizon: int
    networks: Fit | None
    factors: np.ndarray | None
    fill_zeros: bool = False

    def predict(self, table: TableLike) -> pd.DataFrame:
        """Forecast from the table's last date, without training again.

        There is a row for each location, in the table's order, and horizon. `prediction` is the
        median, and is NaN where a location's history is too short or too old.
        """
        table = as_table(table)
        columns = Columns(self.target, self.time, self.unit, self.features, self.fill_zeros or None)
        records = read_records(table, columns)
        panel = to_panel(records, table.name)
        if panel.step != self.step and (panel.step, self.step) != (1, 7):
            raise InputError(
                f"{table.name} has a value per {panel.period}, unlike the model's data."
            )
        panel = Reading(self.totals, self.fill_zeros).apply(panel, weekly=self.step == 7)
        history, origin = clean(panel, self.totals), panel.length - 1
        require_ready(history, table.name)
        places, horizons = np.indices((len(panel.locations), self.horizon)).reshape(2, -1)
        quantiles = np.full((len(places), len(LEVELS)), np.nan)
        quantiles[history.ready[origin, places]] = self._quantiles(history, origin)
        rows = describe(panel, Cases(np.full(len(places), origin), places, horizons + 1))
        levels = {f"quantile_{level:g}": quantiles[:, i] for i, level in enumerate(LEVELS)}
        first_rows = np.unique(records.codes, return_index=True)[1]
        order = np.argsort(first_rows[places], kind="stable")
        rows = rows.assign(prediction=quantiles[:, MEDIAN], **levels)
        return rows.take(order).reset_index(drop=True)

    def _quantiles(self, history: History, origin: int) -> np.ndarray:
        cases = cases_at(history, origin, self.horizon)
        if self.networks is None or self.factors is None:
            return roll_baseline(self.name, history, cases)
        raw, frame = ensemble.predict(self.networks, Windows(history), cases)
        return settle(frame.restore(calibration.recalibrate(raw, self.factors)), history, cases)


def require_ready(history: History, name: str) -> None:
    if not history.ready[-1].any():
        raise InputError(
            f"No series in {name} can be forecast. One needs {WARM_UP_WEEKS} weeks of history, "
            f"and a value in the last {STALE_WEEKS} weeks."
        )


def describe(panel: Panel, cases: Cases) -> pd.DataFrame:
    """The hubverse columns that tell cases apart."""
    return pd.DataFrame(
        {
            "reference_date": panel.date(cases.times),
            "horizon": cases.horizons,
            "target_end_date": panel.date(cases.times + cases.horizons),
            "location": pd.array(panel.locations, "str").take(cases.places),
        }
    )
