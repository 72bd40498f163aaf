"""What a search gives back."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from covjax.analyses.search.outcomes import Outcome
from covjax.analyses.search.predictors import Predictor
from covjax.data import Encoding, TableLike, as_table
from covjax.data.usage import Usage


@dataclass(frozen=True)
class SearchModel:
    """The blend or the winner, refitted on every row.

    Attributes:
        family, params, weights: as in `Predictor`.
        outcome: what it predicts. It is None in a model of format 1, which predicts any number,
            gives NaN for a row that lacks an input, and refuses an unseen category.
    """

    encoding: Encoding
    family: str
    params: dict[str, Any]
    weights: dict[str, Any]
    outcome: Outcome | None = None

    def predict(self, table: TableLike) -> pd.DataFrame:
        """A `prediction` for each row of the table, and for labels each one's probability."""
        table, outcome = as_table(table), self.outcome or Outcome()
        inputs = self.encoding.codes(table) if self.outcome else self.encoding.encode(table)
        predicted = Predictor(outcome, self.family, self.params, self.weights).predict(inputs)
        return table.aligned(outcome.columns(predicted))


@dataclass(frozen=True)
class Search:
    """A ranked grid, its winner, and the winner's error on rows that did not help to choose it.

    Attributes:
        results: a row for each candidate, best first. Those with one `fit` number cannot differ.
        best: the winner's `model`, `params`, cross-validated `score` and its `standard_error`.
        baseline: the trivial predictor's `name`, `score` and `standard_error` on the same folds.
        held_out: the number of held-out `rows`, and there the winner's `score` and the
            `baseline`'s. None if no rows were held out.
        rows: each row's number, fold, and observed value; the `prediction` of `model`; and for
            held-out rows the `held_out_prediction`, made without them.
    """

    name: str
    target: str
    cv: str
    folds: int
    metric: str
    results: pd.DataFrame
    best: dict[str, Any]
    baseline: dict[str, Any]
    held_out: dict[str, Any] | None
    rows: pd.DataFrame
    model: SearchModel
    missing: dict[str, int]
    usage: Usage
    notes: list[str]

    @property
    def rows_left_out(self) -> int:
        return self.usage.table.rows_read - len(self.rows)

    def summary(self) -> dict[str, Any]:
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
            "unit": "fraction" if self.metric == "mape" else "the target's",
            "candidates": len(self.results),
            "distinct": distinct,
            "fits": distinct * self.folds,
            "skipped": int((status == "skipped").sum()),
            "diverged": int((status == "diverged").sum()),
            "best": self.best,
            "baseline": self.baseline,
            "held_out": self.held_out,
        }
