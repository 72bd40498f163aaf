"""Tidy tables of how models score people whom they were not trained on."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from covjax.analyses.risk.models import Scorer
from covjax.statistics import classification
from covjax.studies.common import stack
from covjax.studies.risk.records import Cohort

_RISKS = np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8])


def metrics(models: Mapping[str, Scorer], records: Cohort) -> pd.DataFrame:
    """A row per model, and one for giving everybody the training share of positives."""
    outcomes, rows = records.outcomes, []
    scores = {name: model.score(records.answers) for name, model in models.items()}
    scores["baseline"] = np.full(len(records.days), models["network"].threshold)
    for name, score in scores.items():
        estimates = {
            "auroc": classification.auroc(score, outcomes),
            "brier": classification.brier(score, outcomes),
            "network_gain": classification.auroc_gain(scores["network"], score, outcomes),
        }
        row: dict[str, object] = {"model": name}
        for key, estimate in estimates.items():
            row |= zip((key, f"{key}_low", f"{key}_high"), estimate, strict=True)
        row["mean_risk"] = np.average(score, weights=outcomes.people)
        row["calibration_error"] = classification.calibration(score, outcomes, _RISKS).error
        rows.append(row)
    return pd.DataFrame(rows)


def calibration(models: Mapping[str, Scorer], records: Cohort) -> pd.DataFrame:
    """A row per model and bin of risk."""

    def bins(model: Scorer) -> pd.DataFrame:
        found = classification.calibration(model.score(records.answers), records.outcomes, _RISKS)
        return pd.DataFrame(found._asdict()).astype({"people": int})

    return stack({name: bins(model) for name, model in models.items()}, "model")


def by_threshold(models: Mapping[str, Scorer], records: Cohort, every: bool) -> pd.DataFrame:
    """Sensitivity and specificity at a model's `own` threshold, and a few others or `every` one."""

    def rates(name: str, model: Scorer) -> pd.DataFrame:
        scores = model.score(records.answers)
        usual = model.threshold + np.arange(-3, 3) * 5e-4 if name == "paper" else _RISKS
        thresholds = np.union1d(scores if every else usual, [model.threshold])
        found = classification.sensitivity_specificity(scores, records.outcomes, thresholds)
        columns = {"threshold": thresholds, "own": thresholds == model.threshold}
        return pd.DataFrame(columns | {"sensitivity": found[0], "specificity": found[1]})

    return stack({name: rates(name, model) for name, model in models.items()}, "model")


def by_month(models: Mapping[str, Scorer], records: Cohort) -> pd.DataFrame:
    """`metrics` for each calendar month, with its number of people and share of positives."""
    months = records.days.astype("datetime64[M]")
    parts = {str(month): records.take(months == month) for month in np.unique(months)}
    tables = {
        month: metrics(models, part).assign(people=part.people, positive=part.outcomes.prevalence)
        for month, part in parts.items()
    }
    return stack(tables, "month")
