"""Each person's risk: of a positive COVID-19 test from eleven answers, or by a user's own model."""

from covjax.analyses.risk.models import PaperModel, RiskModel
from covjax.analyses.risk.own import OwnRiskModel
from covjax.analyses.risk.scoring import Risks, risk

__all__ = ["OwnRiskModel", "PaperModel", "RiskModel", "Risks", "risk"]
