"""The one ensemble: networks that work in the data's own units, and outlive a diverged member."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from covjax.execution import Runner, fit_many, predict_many
from covjax.scaling import Scaler
from covjax.training import Fit, Recipe, Status, Variant

# Time enters as this many smooth steps. A judgement.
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

    def apply(self, inputs: Any) -> Any:
        expanded = inputs
        if self.floors is not None:
            logarithms = np.log(np.maximum(inputs, self.floors))
            expanded = np.where(np.isnan(self.floors), inputs, logarithms)
        if self.knots is not None:
            steps = np.tanh((inputs[:, -1:] - self.knots) * _KNOTS / np.ptp(self.knots))
            expanded = np.hstack([expanded, steps])
        return expanded


@dataclass(frozen=True)
class Ensemble:
    """Several fits, with the float64 steps before and after them."""

    fits: Fit
    expansion: Expansion = field(default_factory=Expansion)
    input_scaler: Scaler | None = None
    target_scaler: Scaler | None = None

    def predict(self, inputs: Any) -> np.ndarray:
        """The mean of the members that did not diverge, as (rows, ...); NaN if all did."""
        scaled = _scaled(self.expansion.apply(inputs), self.input_scaler)
        return mean_of_healthy(self.restore(predict_many(self.fits, scaled)))

    def restore(self, predictions: np.ndarray) -> np.ndarray:
        """The fits' own (fits, rows, ...) in the targets' units; NaN for a fit that diverged."""
        predictions = np.array(predictions, np.float64)
        predictions[np.asarray(self.fits.status) == Status.DIVERGED] = np.nan
        return self.target_scaler.undo(predictions) if self.target_scaler else predictions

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
    """`fit_many` on float64 columns.

    Columns are brought near zero before they become float32, which would blur large counts.
    Each fit's own scalers undo that step, so it tells no fit about rows it has not seen. Only a
    column that is constant in a fit's rows, and so has no size there, keeps the whole table's.
    """
    inputs = expansion.apply(inputs)
    input_scaler = Scaler.of(inputs) if recipe.scale_inputs else None
    target_scaler = Scaler.of(targets) if recipe.scale_targets else None
    data = _scaled(inputs, input_scaler), _scaled(targets, target_scaler)
    fits = fit_many(recipe, *data, variants, runner=runner, label=label)
    return Ensemble(fits, expansion, input_scaler, target_scaler)


def mean_of_healthy(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis of what is not NaN; NaN if nothing is."""
    count = np.sum(~np.isnan(values), axis=0)
    return np.nansum(values, axis=0) / np.where(count, count, np.nan)


def _scaled(values: Any, scaler: Scaler | None) -> Any:
    return scaler.apply(values) if scaler else values
