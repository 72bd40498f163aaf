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
from covjax.options import option
from covjax.results import SavedModel
from covjax.training import Fit

METHOD = 2
"""The edition of the method, which a stored model keeps so that its forecasts never change.

A model of edition 1, from covjax 0.1.0, takes a zero in a busy weekly series for a late report. Its
networks see no earlier years, and it reads only the latest version of a table.
"""


@dataclasses.dataclass(frozen=True, repr=False)
class ForecastModel(SavedModel):
    """A forecaster as it stood on its table's last date, which can forecast from newer data.

    Attributes:
        name: the model, such as "blend".
        target: the column to forecast.
        time: the column of dates.
        unit: the column that tells the series apart.
        features: the columns that may lead the target.
        totals: whether the target, and then each feature, is a running total.
        step: the days in a period, with 30 for a month.
        horizon: how many periods ahead it forecasts.
        networks: those that were trained on the table, if any.
        factors: how far each of their quantiles is moved from the median, if they forecast alone.
        fill_zeros: whether a date without a row counts as zero.
        blend: the pretrained network and its corrections, if it uses them.
        method: the edition of the method that it was made by.
        maximum: a value that no forecast exceeds.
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
    maximum: float | None = None

    @property
    def table_share(self) -> float:
        """The weight in the forecast of the networks that were trained on the table."""
        if self.networks is None:
            return 0.0
        return self.blend.lessons.share if self.blend and self.blend.lessons else 1.0

    def predict(self, table: TableLike) -> pd.DataFrame:
        """Forecast from the table's last date, without training again.

        Args:
            table: a DataFrame or a file with the columns that the model was made from.

        Returns:
            A row for each location, in the table's order, and horizon, with a column for each
            quantile. `prediction` is the median. It is NaN where a location's history is too
            short or too old.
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
        quantiles = capped(quantiles, self.maximum)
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
        require_at_most(panel, self.maximum, name)
        if versions and self.method > 1 and self.name not in BASELINES:
            releases = Releases(versions, columns)
            earlier = releases.before(releases.dates[-1], self.step, reading, weekly)
        return complete(panel, earlier, self.totals)


def capped(quantiles: np.ndarray, maximum: float | None) -> np.ndarray:
    return quantiles if maximum is None else np.minimum(quantiles, maximum)


def require_at_most(panel: Panel, maximum: float | None, name: str) -> None:
    if maximum is None:
        return
    highest = np.nanmax(panel.values[0])
    if not highest <= maximum:  # written so, it refuses a maximum of NaN too
        raise InputError(
            f"{name} has a {panel.period} with {highest:g}, which {option('maximum', maximum)} "
            "rules out. Correct the value, or raise the maximum."
        )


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
