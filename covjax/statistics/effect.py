"""The difference between two groups at equal covariates, with an interval that holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from threadpoolctl import ThreadpoolController

from covjax.statistics import intervals, placebos
from covjax.statistics.diagnostics import EXTRAPOLATION_RULE, Overlap, measure_overlap, morans_i
from covjax.statistics.intervals import Interval, Spread
from covjax.statistics.regression import GlsRegression, Progress, regress
from covjax.statistics.units import Units, prepare_units

# Placebos of whole blocks need at least this many blocks. A judgement.
MIN_BLOCKS = 4
# A group counts as a contiguous region if its own Moran's I is above this. A judgement.
CONTIGUOUS = 0.25

# NumPy and SciPy each keep a pool of threads, and on small matrices the two fight for the cores.
THREADS = ThreadpoolController()


@dataclass(frozen=True)
class Effect:
    """The treated group minus the other, in the outcome's units.

    Attributes:
        estimate, low, high, p: The effect, its 95% interval and the p value for no effect. p is
            below 0.05 exactly when the interval excludes zero.
        method: The key in `intervals` of the widest interval, which is the one that stands.
        intervals: By method: "model" and "robust", and where they could be run,
            "placebo_regions" and "placebo_blocks".
        skipped: Why a placebo method that was asked for could not be run, by method.
        detectable: The smallest effect that would be found with 80% power.
        morans_i: Of what the group and covariates leave unexplained. None without coordinates,
            or if they leave nothing.
        overlap: Whether the groups share their covariates.
        approximate: Whether the table was large enough for the low-rank approximation.
        placebo_errors: The errors of estimation in placebo groups, for `power_curve`.
    """

    estimate: float
    low: float
    high: float
    p: float
    method: str
    intervals: dict[str, Interval]
    skipped: dict[str, str]
    detectable: float
    morans_i: float | None
    overlap: Overlap
    approximate: bool
    placebo_errors: np.ndarray = field(repr=False, compare=False)

    def summary(self) -> dict[str, Any]:
        """Everything but the placebo errors, as plain finite values for JSON."""
        return {name: value for name, value in vars(self).items() if name != "placebo_errors"} | {
            "intervals": {name: interval._asdict() for name, interval in self.intervals.items()},
            "overlap": self.overlap._asdict() | {"rule": EXTRAPOLATION_RULE},
        }


def estimate_effect(
    outcome: ArrayLike,
    treated: ArrayLike,
    covariates: ArrayLike,
    *,
    coordinates: ArrayLike | None = None,
    blocks: ArrayLike | None = None,
    seed: int = 0,
    linear: bool = False,
    group_names: Sequence[str] = ("reference", "treated"),
    covariate_names: Sequence[str] | None = None,
    progress: Progress = lambda share: None,
) -> Effect:
    """Estimate τ in `outcome = τ·treated + linear terms + f(covariates) + s(place) + noise`.

    f and s are Matérn Gaussian processes, fitted together with τ by restricted maximum likelihood.
    Taking f out first and τ afterwards would hand part of the effect to the covariates. The result
    is an association: it cannot rule out a covariate that is not in the table.

    Args:
        outcome: (units,). Reduce repeated rows to one for each unit first.
        treated: (units,), true in the group that is not the reference.
        covariates: (units, k), in any units; k may be 0.
        coordinates: (units, 2), longitude and latitude in degrees, or planar x and y if any lies
            beyond their range. Adds s, and calibration on contiguous placebo regions.
        blocks: (units,) labels, such as states. Adds calibration on placebos of whole blocks.
        seed: Draws the placebos, and the folds for the overlap.
        linear: Leave f out, which gives linear (spatial) GLS as a cross-check.
        group_names, covariate_names: For error messages; the reference group comes first.
        progress: Called now and then with the share of the work that is done.

    Returns:
        The effect in the outcome's units, with its intervals and diagnostics.

    Raises:
        InputError: If the table cannot answer the question; the message names the cause.

    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=200)
    >>> treated = x**2 + rng.normal(size=200) > 1
    >>> effect = estimate_effect(2 * treated + x**2 + rng.normal(size=200), treated, x[:, None])
    >>> effect.low < 2 < effect.high
    True
    """
    rng = np.random.default_rng(seed)
    with THREADS.limit(limits=1, user_api="blas"):
        progress(0.0)
        units = prepare_units(
            outcome, treated, covariates, coordinates, blocks, group_names, covariate_names, rng
        )
        progress(0.1)
        regression = regress(units, linear, progress)
        progress(0.7)
        overlap = measure_overlap(units.covariates, units.treated)
        progress(0.9)
        effect = judge_effect(regression, units, overlap, coordinates is not None, rng)
    progress(1.0)
    return effect


def judge_effect(
    regression: GlsRegression,
    units: Units,
    overlap: Overlap,
    has_coordinates: bool,
    rng: np.random.Generator,
) -> Effect:
    """Give a fitted effect its intervals and diagnostics."""
    spreads, statistics = _spreads(regression, units, rng)
    found = {name: spread.interval(regression) for name, spread in spreads.items()}
    method = max(found, key=lambda name: found[name].high - found[name].low)
    widest = found[method]
    null = _null_statistics(regression, units, statistics, method, rng)
    return Effect(
        estimate=float(regression.estimate),
        low=widest.low,
        high=widest.high,
        p=widest.p,
        method=method,
        intervals=found,
        skipped=_skipped(has_coordinates, units, found),
        detectable=widest.detectable,
        morans_i=_residual_correlation(regression, units),
        overlap=overlap,
        approximate=len(units.tiles) > 1,
        placebo_errors=widest.standard_error * null / max(1, np.sqrt(np.mean(null**2))),
    )


def _spreads(
    regression: GlsRegression, units: Units, rng: np.random.Generator
) -> tuple[dict[str, Spread], dict[str, np.ndarray]]:
    """The spread by every method that the table allows, and the placebo methods' statistics."""
    fit = regression.fit
    model = intervals.model_spread(fit)
    spreads = {"model": model, "robust": intervals.robust_spread(fit, model)}
    statistics = {}
    if units.positions is not None:
        drawn = placebos.run_placebos(fit, placebos.regions, units, rng)
        if drawn.groups.size:
            spreads["placebo_regions"] = intervals.region_spread(fit, drawn)
            statistics["placebo_regions"] = drawn.statistics
    if units.blocks is not None and units.blocks.max() + 1 >= MIN_BLOCKS:
        drawn = placebos.run_placebos(fit, placebos.whole_blocks, units, rng)
        if drawn.groups.size:
            spreads["placebo_blocks"] = intervals.block_spread(fit, drawn, units.blocks)
            statistics["placebo_blocks"] = drawn.statistics
    return spreads, statistics


def _null_statistics(
    regression: GlsRegression,
    units: Units,
    statistics: dict[str, np.ndarray],
    method: str,
    rng: np.random.Generator,
) -> np.ndarray:
    """The statistics of the placebos that are shaped most like the real group."""
    if method == "placebo_blocks":
        return statistics[method]
    contiguous = units.positions is not None and (
        morans_i(units.treated.astype(float), units.positions) > CONTIGUOUS
    )
    if contiguous and "placebo_regions" in statistics:
        return statistics["placebo_regions"]
    if len(units.tiles) > 1:
        # Among this many units, scattered placebos are normal by the central limit theorem.
        return ndtri((np.arange(placebos.NUM_PLACEBOS) + 0.5) / placebos.NUM_PLACEBOS)
    return placebos.run_placebos(regression.fit, placebos.scattered, units, rng).statistics


def _skipped(has_coordinates: bool, units: Units, found: dict[str, Interval]) -> dict[str, str]:
    reasons = {}
    if has_coordinates and "placebo_regions" not in found:
        reasons["placebo_regions"] = "The units lie at too few places to form placebo regions."
    if units.blocks is not None and "placebo_blocks" not in found:
        count = units.blocks.max() + 1
        reasons["placebo_blocks"] = (
            f"Too few blocks for placebos: {count}, where {MIN_BLOCKS} are needed."
            if count < MIN_BLOCKS
            else "The covariates already tell the blocks apart, which leaves no placebo to test."
        )
    return reasons


def _residual_correlation(regression: GlsRegression, units: Units) -> float | None:
    if units.positions is None or regression.scale <= regression.rounding:
        return None
    fit = regression.fit
    spatial = fit.parts[:, fit.model.sources == "space"].sum(axis=1)
    return morans_i(spatial + fit.noise * fit.scores, units.positions)
