"""The report of `covjax predict`."""

from pathlib import Path

import pandas as pd

from covjax.data import Table
from covjax.data.usage import Usage
from covjax.reports.report import Report

_SHOWN = 10


def report(predictions: pd.DataFrame, table: Table, run: Path, notice: str | None) -> Report:
    empty = int(predictions["prediction"].isna().sum())
    findings = [f"{len(predictions) - empty:,} predictions are in predictions.csv."]
    if empty:
        findings.append(f"Rows without one, being no data or lacking an input: {empty:,}.")
    unneeded = dict.fromkeys(table.columns, "the model does not need it")
    usage = Usage(table, dict.fromkeys(table.columns_read, "input"), unneeded)
    return Report(
        title=f"Predictions for {table.name} from {run.resolve().name}",
        findings=[*findings, notice] if notice else findings,
        table=predictions.head(_SHOWN),
        summary={
            "data": {"name": table.name, "rows": len(table)},
            "used": usage.summary(),
            "predictions": len(predictions) - empty,
            "rows_without_prediction": empty,
        },
        notes=usage.notes(),
        files={"predictions.csv": predictions},
    )
