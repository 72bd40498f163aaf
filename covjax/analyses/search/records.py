"""What a search gives back."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from covjax.analyses.search.examination import Examination
from covjax.analyses.search.intervals import PredictionIntervals, describe_predictions
from covjax.analyses.search.outcomes import Outcome
from covjax.analyses.search.predictors import Predictor
from covjax.data import Encoding, TableLike, as_table
from covjax.data.usage import Usage
from covjax.results import Result, SavedModel

# The other metrics are pure numbers.
_UNITS = {"mape": "fraction", "mae": "the target's", "rmse": "the target's"}


@dataclass(frozen=True, repr=False)
class SearchModel(SavedModel):
    """The blend or the winner, refitted on every row.

    Attributes:
        family, params, weights: as in `Predictor`.
        outcome: what it predicts. It is None in a model of format 1, which predicts any number,
            gives NaN for a row that lacks an input, and refuses an unseen category.
        intervals: for numbers, how far a new value may lie from its prediction.
    """

    encoding: Encoding
    family: str
    params: dict[str, Any]
    weights: dict[str, Any]
    outcome: Outcome | None = None
    intervals: PredictionIntervals | None = None

    @property
    def predictor(self) -> Predictor:
        """The same model for a matrix of inputs."""
        return Predictor(self.outcome or Outcome(), self.family, self.params, self.weights)

    def predict(self, table: TableLike) -> pd.DataFrame:
        """Apply the model to new rows, matching columns by name.

        Args:
            table: a DataFrame, or the path of a file.

        Returns:
            A `prediction` for each row. Numbers also get a 95% prediction interval, `low` to
            `high`, and labels a `probability_LABEL` for each. For yes or no the prediction is
            the probability of yes, and for other labels the likeliest one.
        """
        table, predictor = as_table(table), self.predictor
        inputs = self.encoding.codes(table) if self.outcome else self.encoding.encode(table)
        predicted = predictor.predict(inputs)
        columns = describe_predictions(predictor.outcome, predicted, inputs, self.intervals)
        return table.aligned(columns)


@dataclass(frozen=True, repr=False)
class Search(Result):
    """Ranked candidates, their blend or winner, and its scores on rows that it has not seen.

    Attributes:
        results: a row for each candidate, best first. Those with one `fit` number cannot differ.
        best: the winner's `model`, `params`, cross-validated `score` and its `standard_error`.
        baseline: the trivial predictor's `name`, `score` and `standard_error` on the same folds.
        examination: the held-out scores and curves as tidy tables, if rows were held out.
        rows: each row's number, fold, and observed value; the `prediction` of `model`; and for
            held-out rows the `held_out_prediction`, made without them.
    """

    reported_by = "reports.search:report"

    name: str
    target: str
    cv: str
    folds: int
    metric: str
    results: pd.DataFrame
    best: dict[str, Any]
    baseline: dict[str, Any]
    examination: Examination | None
    rows: pd.DataFrame
    model: SearchModel
    missing: dict[str, int]
    usage: Usage
    notes: list[str]

    @property
    def held_out(self) -> dict[str, Any] | None:
        """The held-out figures, or None if no rows were held out.

        They are the number of `rows`, the choice's `score` with its interval from `low` to
        `high`, and the `baseline`'s score. Other measures have names such as `auroc` and
        `auroc_low`, and `measures` has them for each model that the choice is set beside.
        """
        return self.examination.summary(self.metric) if self.examination else None

    @property
    def importance(self) -> pd.DataFrame | None:
        """Each input's permutation importance on the held-out rows, largest first."""
        return self.examination.importance if self.examination else None

    @property
    def rows_left_out(self) -> int:
        return self.usage.table.rows_read - len(self.rows)

    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        importance = [] if self.importance is None else self.importance.to_dict("records")
        status, distinct = self.results["status"], int(self.results["fit"].nunique())
        return {
            "data": {"name": self.name, "rows": len(self.rows), "left_out": self.rows_left_out},
            "used": self.usage.summary(),
            "target": self.target,
            "outcome": self.model.outcome and self.model.outcome.kind,
            "features": self.model.encoding.columns,
            "cv": self.cv,
            "folds": self.folds,
            "metric": self.metric,
            "unit": _UNITS.get(self.metric),
            "candidates": len(self.results),
            "distinct": distinct,
            "fits": distinct * self.folds,
            "skipped": int((status == "skipped").sum()),
            "diverged": int((status == "diverged").sum()),
            "best": self.best,
            "baseline": self.baseline,
            "held_out": self.held_out,
            "importance": importance,
        }
