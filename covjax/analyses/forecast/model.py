"""The forecaster as it stood at the last origin, for use on newer data."""

import dataclasses

import numpy as np
import pandas as pd

from covjax.analyses.forecast.baselines import BASELINES
from covjax.analyses.forecast.blend import Blend
from covjax.analyses.forecast.history import STALE_WEEKS, History, clean, periods_until_ready
from covjax.analyses.forecast.panel import Panel, to_panel
from covjax.analyses.forecast.reading import Reading
from covjax.analyses.forecast.records import Columns, read_records
from covjax.analyses.forecast.releases import Releases
from covjax.analyses.forecast.revisions import Completed, complete
from covjax.analyses.forecast.rolling import Learnt, predict
from covjax.analyses.forecast.versions import Versions, read_versions
from covjax.analyses.forecast.windows import Cases, Windows, cases_at
from covjax.data import TableLike, as_table
from covjax.errors import InputError
from covjax.metrics import LEVELS, MEDIAN
from covjax.training import Fit

METHOD = 2
"""The edition of the method. In the first, a zero in a busy weekly series was a late report, the
networks saw no earlier years, and versions were not read. Models stored then still work so."""


@dataclasses.dataclass(frozen=True)
class ForecastModel:
    """The columns to read, and what was learnt.

    Attributes:
        name: one of `MODELS`.
        totals: whether the target, and then each feature, is a running total.
        step: the days in a period.
        networks, factors, blend: as in `rolling.Learnt`.
        fill_zeros: whether a date without a row counts as zero.
        method: the `METHOD` that it was made by.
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
    blend: Blend | None = None
    method: int = 1

    @property
    def table_share(self) -> float:
        """The weight in the forecast of the networks that were trained on the table."""
        if self.networks is None:
            return 0.0
        return self.blend.lessons.share if self.blend and self.blend.lessons else 1.0

    def predict(self, table: TableLike) -> pd.DataFrame:
        """Forecast from the table's last date, without training again.

        There is a row for each location, in the table's order, and horizon. `prediction` is the
        median, and is NaN where a location's history is too short or too old.
        """
        table = as_table(table)
        columns = Columns(self.target, self.time, self.unit, self.features, self.fill_zeros or None)
        versions = read_versions(table, columns)
        records = read_records(versions.latest() if versions else table, columns)
        panel, doubt = self._prepare(to_panel(records, table.name), versions, columns, table.name)
        history = clean(panel, self.totals, bridge_zeros=self.method == 1)
        require_ready(history, table.name)
        origin, windows = panel.length - 1, Windows(history, seasons=self.method > 1)
        cases = cases_at(history, origin, self.horizon)
        learnt = Learnt(self.networks, self.factors, self.blend)

        places, horizons = np.indices((len(panel.locations), self.horizon)).reshape(2, -1)
        quantiles = np.full((len(places), len(LEVELS)), np.nan)
        quantiles[history.ready[origin, places]] = predict(self.name, learnt, windows, cases, doubt)
        rows = describe(panel, Cases(np.full(len(places), origin), places, horizons + 1))
        levels = {f"quantile_{level:g}": quantiles[:, i] for i, level in enumerate(LEVELS)}
        first_rows = np.unique(records.codes, return_index=True)[1]
        order = np.argsort(first_rows[places], kind="stable")
        rows = rows.assign(prediction=quantiles[:, MEDIAN], **levels)
        return rows.take(order).reset_index(drop=True)

    def _prepare(
        self, given: Panel, versions: Versions | None, columns: Columns, name: str
    ) -> Completed:
        """The panel read as the model's own was, with its latest reports completed."""
        reading, weekly = Reading(self.totals, self.fill_zeros), self.step == 7
        panel, earlier = reading.apply(given, weekly), []
        if panel.step != self.step:
            raise InputError(f"{name} has a value per {given.period}, unlike the model's data.")
        if versions and self.method > 1 and self.name not in BASELINES:
            releases = Releases(versions, columns)
            earlier = releases.before(releases.dates[-1], self.step, reading, weekly)
        return complete(panel, earlier, self.totals)


def require_ready(history: History, name: str) -> None:
    if not history.ready[-1].any():
        raise InputError(
            f"No series in {name} can be forecast. One needs {periods_until_ready(history.week)} "
            f"{history.period}s of history, and a value in the last "
            f"{STALE_WEEKS * history.week} {history.period}s."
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
