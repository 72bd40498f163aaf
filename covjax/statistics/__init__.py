"""Whether two groups differ at equal covariates: arrays in, records out, in float64.

Ranks and simple tests are written out, since importing scipy.stats adds 0.3 s to a comparison.
"""

from covjax.statistics.diagnostics import EXTRAPOLATION_RULE, Overlap
from covjax.statistics.effect import Effect, estimate_effect
from covjax.statistics.intervals import Interval
from covjax.statistics.power import PowerCurve, power_curve
from covjax.statistics.ratio import Ratio, e_value, estimate_ratio

__all__ = [
    "EXTRAPOLATION_RULE",
    "Effect",
    "Interval",
    "Overlap",
    "PowerCurve",
    "Ratio",
    "e_value",
    "estimate_effect",
    "estimate_ratio",
    "power_curve",
]
