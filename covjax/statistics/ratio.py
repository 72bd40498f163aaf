"""The ratio of two groups' risks or rates at equal covariates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from covjax.errors import InputError
from covjax.statistics.diagnostics import measure_overlap, overlap_weights
from covjax.statistics.effect import THREADS, Effect, judge_effect
from covjax.statistics.events import regress_events
from covjax.statistics.families import Family, RateFamily, RiskFamily
from covjax.statistics.intervals import LEVEL
from covjax.statistics.regression import Progress
from covjax.statistics.units import Units, checked_numbers, prepare_units

Measure = Literal["risk", "rate", "mean"]


@dataclass(frozen=True)
class Ratio(Effect):
    """An `Effect` whose estimate and limits are natural logarithms of a ratio.

    Attributes:
        measure: What is divided: risks, rates for each unit of exposure, or means.
        population: The units that the averages are of. It is "all", unless the groups overlap too
            little for that. In "overlap", a unit counts as far as it could be in either group.
        adjusted: The reference's and the other group's average, if the whole population were in
            that group. Their quotient is the ratio.
        e_value: How strongly an unmeasured confounder would have to go with both the group and
            the outcome, as a risk ratio, to explain the estimate away.
        e_value_limit: The same, to make the interval include 1.
    """

    measure: Measure
    population: Literal["all", "overlap"]
    adjusted: tuple[float, float]
    e_value: float
    e_value_limit: float


def estimate_ratio(
    events: ArrayLike,
    treated: ArrayLike,
    covariates: ArrayLike,
    *,
    exposure: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    coordinates: ArrayLike | None = None,
    blocks: ArrayLike | None = None,
    seed: int = 0,
    linear: bool = False,
    group_names: Sequence[str] = ("reference", "treated"),
    covariate_names: Sequence[str] | None = None,
    progress: Progress = lambda share: None,
) -> Ratio:
    """Estimate the risk or rate ratio, standardised to all units.

    It is the number of events expected if every unit were treated, over the number expected if
    none were. The effect may differ between units. Where the groups hardly overlap, the table
    cannot tell that, and the ratio is of the units that have counterparts. Arguments that are not
    listed here are those of `estimate_effect`.

    Args:
        events: (units,), 0 or 1 for a risk; otherwise counts, or any amounts from zero up.
        exposure: (units,), such as person-years or inhabitants. It makes the measure a rate.
        trials: (units,), how many answers of yes or no each unit's events are out of.
        linear: Fit a plain logistic or log-linear model with one effect, as a cross-check.

    Returns:
        The logarithm of the ratio with its intervals, each group's adjusted risk or rate, and the
        E-values.

    Raises:
        InputError: If the table cannot answer the question, as when a group has no events.

    >>> rng = np.random.default_rng(0)
    >>> age = rng.normal(size=400)
    >>> smokes = age + rng.normal(size=400) > 0
    >>> years = rng.uniform(1, 5, 400)
    >>> attacks = rng.poisson(years * 0.2 * np.exp(age / 2) * np.where(smokes, 2, 1))
    >>> ratio = estimate_ratio(attacks, smokes, age[:, None], exposure=years)
    >>> ratio.measure, bool(ratio.low < np.log(2) < ratio.high)
    ('rate', True)
    """
    rng = np.random.default_rng(seed)
    counts, sizes, measure = _checked(events, exposure, trials)
    whole = bool((counts == counts.round()).all())
    family: Family = (
        RiskFamily() if measure == "risk" else RateFamily(whole, whole and counts.max() <= 1)
    )
    with THREADS.limit(limits=1, user_api="blas"):
        progress(0.0)
        table = counts / sizes, treated, covariates, coordinates, blocks
        units = prepare_units(*table, group_names, covariate_names, rng, sizes)
        _require_events(units, group_names, whole)
        progress(0.1)
        overlap = measure_overlap(units.covariates, units.treated)
        population = units.exposure
        if overlap.extrapolates:
            population = population * overlap_weights(units.covariates, units.treated)
        progress(0.3)
        regression, adjusted = regress_events(units, family, population, linear, progress)
        progress(0.9)
        effect = judge_effect(regression, units, overlap, coordinates is not None, rng)
    progress(1.0)
    nearest_to_none = np.clip(0, effect.low, effect.high)
    return Ratio(
        **vars(effect),
        measure=measure,
        population="overlap" if overlap.extrapolates else "all",
        adjusted=(float(adjusted[0]), float(adjusted[1])),
        e_value=e_value(np.exp(effect.estimate)),
        e_value_limit=e_value(np.exp(nearest_to_none)),
    )


def e_value(ratio: float) -> float:
    """The least risk ratio, with both the group and the outcome, of a confounder that explains it.

    Args:
        ratio: A risk or rate ratio, on either side of 1.

    Returns:
        r + √(r (r − 1)), where r is the ratio or its inverse, whichever is above 1 (VanderWeele
        and Ding 2017).

    >>> round(e_value(3.9), 2)
    7.26
    """
    above = max(ratio, 1 / ratio)
    return float(above + np.sqrt(above * (above - 1)))


def _checked(
    events: ArrayLike, exposure: ArrayLike | None, trials: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, Measure]:
    """The events, what they are out of, and the measure that this makes."""
    size = np.size(events)
    counts = checked_numbers(events, "events", size)[:, 0]
    if (counts < 0).any():
        raise InputError(f"A ratio needs events from zero up, not {counts.min():g}.")
    if exposure is not None and trials is not None:
        raise InputError("Give an exposure for a rate, or trials for a risk, but not both.")
    name, given = ("exposure", exposure) if trials is None else ("trials", trials)
    if given is None:
        return counts, np.ones(size), "risk" if np.isin(counts, (0, 1)).all() else "mean"
    sizes = checked_numbers(given, name, size)[:, 0]
    if (sizes <= 0).any():
        raise InputError(f"The {name} must be above zero in every unit, not {sizes.min():g}.")
    if trials is not None and (np.maximum(counts, 1) > sizes).any():
        raise InputError("Each unit needs at least one trial, and no more events than trials.")
    return counts, sizes, "rate" if trials is None else "risk"


def _require_events(units: Units, names: Sequence[str], whole: bool) -> None:
    """Stop if a group has no events, and give the one bound that the table supports."""
    for members, (name, other) in (~units.treated, names), (units.treated, names[::-1]):
        if units.outcome[members].any():
            continue
        message = f"Group {name!r} has no events, so there is no ratio to adjust."
        if whole:
            # Given the total, the events that fall in one group are binomial (Clopper–Pearson).
            total = units.outcome @ units.exposure
            odds = (LEVEL / 2) ** (-1 / total) - 1
            limit = odds * units.exposure[~members].sum() / units.exposure[members].sum()
            message += (
                f" Unadjusted, and for independent events, {name!r} ÷ {other!r} is 0 (exact 95% "
                f"interval 0 to {limit:.3g})."
            )
        raise InputError(f"{message} Compare the groups by their difference instead.")
