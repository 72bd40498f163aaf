"""The paper's windows, and its networks as a saved model."""

import dataclasses

import numpy as np
import pandas as pd

from covjax.analyses.ensemble import Ensemble
from covjax.analyses.forecast.records import Columns, read_records
from covjax.data import Table, TableLike, as_table
from covjax.errors import InputError
from covjax.results import SavedModel
from covjax.scaling import Scaler
from covjax.training import Fit

COUNTS = ("confirmed", "deaths", "recovered")
WINDOW = 5


def daily_totals(table: Table) -> dict[str, pd.DataFrame]:
    """Each city's running totals by date."""
    records = read_records(table, Columns(COUNTS[0], "date", "city", COUNTS[1:], fill_zeros=False))
    totals = pd.DataFrame(records.values, pd.DatetimeIndex(records.dates), COUNTS)
    return {
        records.locations[code]: own.sort_index() for code, own in totals.groupby(records.codes)
    }


def windows(totals: pd.DataFrame, dates: pd.DatetimeIndex) -> np.ndarray:
    """The five days before each date, as (dates, days, inputs): three totals, then their rises."""
    days = [totals.reindex(dates - pd.Timedelta(days=ago)) for ago in range(WINDOW + 1, 0, -1)]
    values = np.stack(days, axis=1)
    return np.concatenate([values[:, 1:], np.diff(values, axis=1)], axis=-1)


def city_ensemble(networks: Fit, scaler: Scaler, city: int) -> Ensemble:
    """One city's networks. The target is scaled as the first input is, the confirmed total."""
    return Ensemble(networks, input_scaler=scaler.take(city), target_scaler=scaler.take((city, 0)))


@dataclasses.dataclass(frozen=True, repr=False)
class ChinaModel(SavedModel):
    """The six-input CNNs: the first city's seeds, then the next city's.

    `scaler` is (cities, inputs), and brings each city's training inputs to [0, 1].
    """

    cities: tuple[str, ...]
    scaler: Scaler
    networks: Fit

    def predict(self, table: TableLike) -> pd.DataFrame:
        """Each row's confirmed total from the six days before it, averaged over the seeds.

        It is NaN where one of those days is missing, and for a city that was not trained on.
        """
        table = as_table(table)
        cities, dates, totals = table.keys("city"), table.dates("date"), daily_totals(table)
        if totals.keys().isdisjoint(self.cities):
            raise InputError(f"{table.name} has none of this model's cities: {self.cities}.")
        predictions, seeds = np.full(len(table), np.nan), len(self.networks) // len(self.cities)
        for i, city in enumerate(self.cities):
            if city in totals:
                rows = cities == city
                inputs = windows(totals[city], pd.DatetimeIndex(dates[rows]))
                networks = self.networks[i * seeds : (i + 1) * seeds]
                predictions[rows] = city_ensemble(networks, self.scaler, i).predict(inputs)
        return table.aligned(
            pd.DataFrame({"city": cities, "date": dates, "prediction": predictions})
        )
