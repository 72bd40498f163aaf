"""The effect of the group, from one value for each unit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.compare.design import Design
from covjax.analyses.compare.reading import Prepared, per_unit
from covjax.errors import InputError
from covjax.options import option
from covjax.statistics import Effect, Ratio, estimate_effect, estimate_ratio, power_curve
from covjax.statistics.regression import Progress

_MEAN_TIME = "mean time"


@dataclass(frozen=True)
class Verdict:
    """The other group against the reference.

    Attributes:
        effect: at equal covariates, with its interval and diagnostics.
        group_names: the groups as the table spells them, the reference first.
        group_labels: the same for a reader, as in "smoker = 1".
        covariates: the columns of the covariates' matrix, with one for each category.
        held_equal: the table's columns behind them.
        log: whether effects are differences of natural logarithms, and so stand for ratios.
        outcome, treated: the value and the group of each unit.
        exposure: what each unit's risk or rate is out of; ones for any other outcome.
    """

    effect: Effect
    group_names: tuple[str, str]
    group_labels: tuple[str, str]
    covariates: list[str]
    held_equal: list[str]
    log: bool
    outcome: np.ndarray
    treated: np.ndarray
    exposure: np.ndarray

    @property
    def means(self) -> np.ndarray:
        """Each group's mean outcome before any adjustment, the reference first."""
        return self.totals(self.outcome * self.exposure) / self.totals(self.exposure)

    @property
    def crude(self) -> float:
        """The effect before any adjustment."""
        reference, other = np.log(self.means) if isinstance(self.effect, Ratio) else self.means
        return float(other - reference)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum in each group of a value for each unit, the reference first."""
        return np.array([values[~self.treated].sum(), values[self.treated].sum()])

    def power(self) -> pd.DataFrame:
        """The share of effects of each size that is found when they are planted in these data."""
        curve = power_curve(self.effect)
        return pd.DataFrame({"planted_effect": curve.sizes, "detected": curve.detected})

    def summary(self) -> dict[str, Any]:
        def by_group(values: Any) -> dict[str, Any]:
            return dict(zip(self.group_names, np.asarray(values).tolist(), strict=True))

        reference, other = self.group_names
        summary = self.effect.summary() | {
            "reference": reference,
            "other": other,
            "scale": "log" if self.log else "target",
            "crude": self.crude,
            "covariates": self.covariates,
            "units": by_group(np.bincount(self.treated)),
        }
        if isinstance(self.effect, Ratio):
            summary["ratio"] = float(np.exp(self.effect.estimate))
            summary["adjusted"] = by_group(self.effect.adjusted)
            summary["observed"] = by_group(self.means)
        return summary


def reach_verdict(prepared: Prepared, design: Design, seed: int, progress: Progress) -> Verdict:
    """Reduce each unit to one row, and estimate the effect."""
    sample = prepared.sample
    rows = _rows_compared(prepared, design)
    units, starts, lengths = np.unique(sample.units[rows], return_index=True, return_counts=True)

    def sums(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values[rows], starts)

    def means(values: np.ndarray) -> np.ndarray:
        return sums(values) / lengths[:, None]

    names, values = _covariates(prepared, design)
    treated, covariates = sample.groups[units] == 1, means(values)
    options: dict[str, Any] = {"group_names": sample.labels, "covariate_names": names}
    options |= {"linear": design.linear, "seed": seed, "progress": progress}
    if design.coords is not None:
        points = np.column_stack([prepared.table.numbers(name) for name in design.coords])
        options["coordinates"] = sample.unit_means(points)[units]
    if block := design.block or prepared.cluster:
        labels = prepared.table.keys(block)
        options["blocks"] = per_unit(prepared.table, block, labels, sample.units)[units]

    effect: Effect
    if design.ratio:
        events, exposure = sums(prepared.events), sums(prepared.exposure)
        if design.exposure or lengths.max() > 1:
            answers = not design.exposure and np.isin(prepared.events, (0, 1)).all()
            options["trials" if answers else "exposure"] = exposure
        outcome, effect = events / exposure, estimate_ratio(events, treated, covariates, **options)
    else:
        outcome, exposure = means(sample.targets)[:, 0], np.ones(len(units))
        effect = estimate_effect(outcome, treated, covariates, **options)
    return Verdict(
        effect=effect,
        group_names=sample.group_names,
        group_labels=sample.labels,
        covariates=names,
        held_equal=prepared.covariates + [_MEAN_TIME] * _times_differ(prepared, design),
        log=design.log or design.ratio,
        outcome=outcome,
        treated=treated,
        exposure=exposure,
    )


def _rows_compared(prepared: Prepared, design: Design) -> np.ndarray:
    """A mask of the rows at the last time, or of all rows if means over time are compared."""
    sample = prepared.sample
    if design.over == "mean" or sample.times is None:
        return np.ones(len(sample.units), bool)
    at_end = sample.times == sample.times.max()
    if at_end.sum() < len(sample.keys) / 2:
        raise InputError(
            f"Only {at_end.sum():,} of {len(sample.keys):,} units have a row at the last time. "
            f"End the table at a time that most of them share, or use {option('over', 'mean')}."
        )
    return at_end


def _covariates(prepared: Prepared, design: Design) -> tuple[list[str], np.ndarray]:
    """Their names, and their values in each row."""
    encoding = prepared.encoding.only(prepared.covariates)
    names, values = encoding.names, encoding.encode(prepared.table)
    if _times_differ(prepared, design):
        # Units seen at different times would otherwise differ by the trend alone.
        return [*names, _MEAN_TIME], np.column_stack([values, np.asarray(prepared.sample.times)])
    return names, values


def _times_differ(prepared: Prepared, design: Design) -> bool:
    sample = prepared.sample
    if design.over == "last" or sample.times is None:
        return False
    return len(sample.times) < len(sample.keys) * len(np.unique(sample.times))
