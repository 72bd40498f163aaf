"""Networks that take and give values in the data's own units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from covjax.execution import Runner, fit_many, predict_many
from covjax.solvers.scaling import moments
from covjax.training import Fit, Recipe, Status, Variant

_KNOTS = 8


class Expansion(NamedTuple):
    """Inputs in a form that a small, penalised network can use. By default, as they are.

    Attributes:
        floors: for each input that enters by its logarithm, the least value admitted; else NaN.
        knots: the last input is time, and also enters as a smooth step at each knot. A curve's
            shape then needs no large weights, which the penalty would hold back.
    """

    floors: np.ndarray | None = None
    knots: np.ndarray | None = None

    @classmethod
    def of(cls, inputs: np.ndarray, timed: bool) -> "Expansion":
        """Logarithms go to positive columns whose top tail is thrice as long as their bottom."""
        least, low, median, high, most = np.quantile(inputs, [0, 0.02, 0.5, 0.98, 1], axis=0)
        floors = np.where((least > 0) & (high - median > 3 * (median - low)), least / 2, np.nan)
        timed = timed and most[-1] > least[-1]
        return cls(floors, np.linspace(least[-1], most[-1], _KNOTS) if timed else None)

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        parts = [inputs]
        if self.floors is not None:
            parts = [
                np.where(np.isnan(self.floors), inputs, np.log(np.maximum(inputs, self.floors)))
            ]
        if self.knots is not None:
            parts.append(np.tanh((inputs[:, -1:] - self.knots) * _KNOTS / np.ptp(self.knots)))
        return np.hstack(parts)


@dataclass(frozen=True)
class Ensemble:
    """Fits of (rows, inputs) to (rows, outputs), with the float64 steps around them.

    Columns are brought near zero before they become float32, which would blur large counts.
    Each fit's own scalers undo that step, so it tells no fit about rows it has not seen. Only a
    column that is constant in a fit's rows, and so has no size there, keeps the whole table's.

    Attributes:
        input_units, target_units: each column's origin and size, as (2, columns).
    """

    fits: Fit
    expansion: Expansion
    input_units: np.ndarray
    target_units: np.ndarray

    def members(self, inputs: np.ndarray) -> np.ndarray:
        """Predictions as (fits, rows, outputs), NaN for a fit that diverged."""
        scaled = _to_units(self.expansion.apply(inputs), self.input_units)
        return self.restore(predict_many(self.fits, scaled))

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return mean_of_healthy(self.members(inputs))

    def restore(self, predictions: np.ndarray) -> np.ndarray:
        """The fits' own (fits, rows, outputs) in the targets' units."""
        origin, size = self.target_units
        diverged = self.fits.status[:, None, None] == Status.DIVERGED
        return np.where(diverged, np.nan, predictions * size + origin)

    def __getitem__(self, members: Sequence[int]) -> "Ensemble":
        return replace(self, fits=self.fits[np.asarray(members)])


def fit_ensemble(
    recipe: Recipe,
    inputs: np.ndarray,
    targets: np.ndarray,
    variants: Sequence[Variant],
    expansion: Expansion,
    *,
    runner: Runner | None,
    label: str,
) -> Ensemble:
    """`fit_many` on float64 columns."""
    inputs = expansion.apply(inputs)
    input_units = _units(inputs, recipe.scale_inputs)
    target_units = _units(targets, recipe.scale_targets)
    data = _to_units(inputs, input_units), _to_units(targets, target_units)
    fits = fit_many(recipe, *data, variants, runner=runner, label=label)
    return Ensemble(fits, expansion, input_units, target_units)


def mean_of_healthy(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis of what is not NaN; NaN if nothing is."""
    count = np.sum(~np.isnan(values), axis=0)
    return np.nansum(values, axis=0) / np.where(count, count, np.nan)


def _units(values: np.ndarray, wanted: bool) -> np.ndarray:
    if not wanted:
        return np.array([np.zeros(values.shape[1]), np.ones(values.shape[1])])
    return np.array(moments(values))


def _to_units(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    return (values - units[0]) / units[1]
