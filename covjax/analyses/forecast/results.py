"""What `covjax.forecast` gives back."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.forecast.baselines import BASELINES
from covjax.analyses.forecast.model import ForecastModel
from covjax.analyses.forecast.panel import Panel
from covjax.metrics import LEVELS, SCORES
from covjax.results import Result


@dataclasses.dataclass(frozen=True, repr=False)
class Forecasts(Result):
    """The forecasts from every origin, the last of which is the data's last date.

    Attributes:
        model: the forecaster as it stood on that date. `covjax.save` stores it.
        cases: a row for each reference date, location and horizon.
        quantiles: their forecasts, as (cases, `covjax.metrics.LEVELS`).
        scores: the backtest, with a row for each model and case whose outcome is known. Where the
            table has versions, `as_of` names the one that the forecast saw.
        panel: the series as they were read.
        rules: how often each rule for faulty data applied.
        data: the table's name and its number of rows.
        versions: the dates in the table's column `as_of`, if it has one.
    """

    reported_by = "reports.forecast:report"

    model: ForecastModel
    cases: pd.DataFrame
    quantiles: np.ndarray
    scores: pd.DataFrame
    panel: Panel
    rules: dict[str, int]
    data: dict[str, Any]
    versions: np.ndarray

    @functools.cached_property
    def forecast(self) -> pd.DataFrame:
        """A row for each quantile, in the hubverse's columns."""
        rows = self.cases.take(np.arange(len(self.cases)).repeat(len(LEVELS)))
        rows.insert(1, "target", self.model.target)
        return rows.reset_index(drop=True).assign(
            output_type="quantile",
            output_type_id=np.tile(LEVELS, len(self.cases)),
            value=self.quantiles.ravel(),
        )

    @property
    def locations_left_out(self) -> list[str]:
        """The series that have no forecast from the last date."""
        latest = self.cases[self.cases["reference_date"] == self.cases["reference_date"].max()]
        return sorted(set(self.panel.locations) - set(latest["location"]))

    def backtest(self, *by: str) -> pd.DataFrame:
        """The backtest's mean scores.

        Args:
            by: columns of `scores` by which to split them, such as "horizon" or "location".

        Returns:
            A row for the model and for each baseline, within each value of those columns.
            It is empty if no backtest was asked for.
        """
        groups = self.scores.groupby(["model", *by], sort=False)
        return groups[list(SCORES)].mean().assign(forecasts=groups.size()).reset_index()

    def summary(self) -> dict[str, Any]:
        """The settings, the rules that applied and the mean scores, as in `summary.json`."""
        means = self.backtest().set_index("model")
        summary = {
            "data": self.data,
            "used": self.panel.usage and self.panel.usage.summary(),
            "locations_left_out": self.locations_left_out,
            "model": self.model.name,
            "table_share": self.model.table_share,
            "period": self.panel.period,
            "cumulative": self.model.totals[0],
            "horizon": self.model.horizon,
            "maximum": self.model.maximum,
            "locations": self.cases["location"].nunique(),
            "reference_date": str(self.panel.date(self.panel.length - 1)),
            "origins": self.cases["reference_date"].nunique(),
            "versions": len(self.versions),
            "as_of": str(self.versions[-1]) if len(self.versions) else None,
            "rules": self.rules,
        }
        if len(means):
            own = means["wis"][self.model.name]
            relative = (own / means["wis"].filter(BASELINES)).to_dict()
            summary["backtest"] = {
                "models": means.to_dict("index"),
                "relative_wis": relative,
                "versioned": "as_of" in self.scores,
            }
        return summary
