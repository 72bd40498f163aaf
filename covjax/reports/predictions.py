"""The report of `covjax predict`."""

from pathlib import Path

import pandas as pd

from covjax.data import Encoding, Table
from covjax.data.cells import quote
from covjax.data.usage import Usage, listed
from covjax.reports.report import SHORT_ROWS, Report
from covjax.results import SavedModel

_MOST_COLUMNS = 6
_LIMITS = ["low", "high", "quantile_0.025", "quantile_0.975"]


def report(model: SavedModel, table: Table, run: Path) -> Report:
    predictions = model.predict(table)
    empty = int(predictions["prediction"].isna().sum())
    findings = [f"{len(predictions) - empty:,} predictions are in predictions.csv."]
    if empty:
        findings.append(f"Rows without one, being no data or lacking an input: {empty:,}.")
    encoding = getattr(model, "encoding", None)
    unseen = encoding.unseen(table) if isinstance(encoding, Encoding) else {}
    findings += unseen_categories(unseen)
    if notice := getattr(model, "notice", None):
        findings.append(notice)
    unneeded = dict.fromkeys(table.columns, "the model does not need it")
    usage = Usage(table, dict.fromkeys(table.columns_read, "input"), unneeded)
    return Report(
        title=f"Predictions for {table.name} from {run.resolve().name}",
        findings=findings,
        table=_first_rows(predictions),
        summary={
            "data": {"name": table.name, "rows": len(table)},
            "used": usage.summary(),
            "predictions": len(predictions) - empty,
            "rows_without_prediction": empty,
            "unseen_categories": unseen,
        },
        notes=usage.notes(),
        files={"predictions.csv": predictions},
    )


def unseen_categories(unseen: dict[str, dict[str, int]]) -> list[str]:
    """A sentence for each column that has categories which the model was not trained on.

    >>> unseen_categories({"ward": {"ICU": 3}})
    ["The model never saw these values of ward, and takes them as missing: 'ICU' (3 rows)."]
    """
    return [
        f"The model never saw these values of {column}, and takes them as missing: "
        + listed([f"{quote(name)} ({n:,} row{'s' * (n > 1)})" for name, n in counts.items()])
        + "."
        for column, counts in unseen.items()
    ]


def _first_rows(predictions: pd.DataFrame) -> pd.DataFrame:
    """What fits a terminal. Of many columns: what is predicted, the prediction and its limits."""
    if predictions.shape[1] > _MOST_COLUMNS:
        leading = predictions.loc[:, :"prediction"].columns
        predictions = predictions[[*leading, *predictions.columns.intersection(_LIMITS)]]
    return predictions.head(SHORT_ROWS)
