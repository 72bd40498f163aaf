"""Chaudhary and Sharma's symptom network beside a trained one, or a model on other predictors."""

from covjax.reports import Report
from covjax.studies.risk.own import OwnRiskStudy
from covjax.studies.risk.study import RiskStudy, run

__all__ = ["OwnRiskStudy", "RiskStudy", "report", "run"]


def report(study: RiskStudy | OwnRiskStudy) -> Report:
    """The report of either kind of study."""
    return study.report()
