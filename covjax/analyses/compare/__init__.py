"""Do two groups differ at equal covariates?"""

from covjax.analyses.compare.analysis import CompareModel, Comparison, compare
from covjax.analyses.compare.crossfit import CrossFit, cross_fit
from covjax.analyses.compare.sample import Sample
from covjax.analyses.compare.verdict import Verdict

__all__ = [
    "CompareModel",
    "Comparison",
    "CrossFit",
    "Sample",
    "Verdict",
    "compare",
    "cross_fit",
]
