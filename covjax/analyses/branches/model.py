"""The saved model: every branch's curve, and the branch of any row whose target is known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from covjax.analyses.branches.limits import Limit, censor
from covjax.analyses.branches.mixtures import APART, assign, evaluate
from covjax.analyses.branches.sample import Observations, bounded
from covjax.data import Encoding, Table, TableLike, as_table
from covjax.models.experts import Mixture
from covjax.scaling import Scaler
from covjax.training import Network


@dataclass(frozen=True)
class BranchModel:
    """Branches are numbered from 0, by falling share.

    Attributes:
        scaler: of the inputs and, in its last column, of the target.
        experts: each branch's place among the outputs of the stacked `networks`.
        limits: the target's floor and ceiling, at which values are censored.
    """

    encoding: Encoding
    target: str
    unit: str | None
    scaler: Scaler
    networks: Network
    experts: list[int]
    limits: Sequence[Limit] = ()

    def predict(self, table: TableLike) -> pd.DataFrame:
        """`prediction`, the majority's curve, and each branch's `curve_K`, `noise_K` and `share_K`.

        If the table has the target, its rows are assigned too: `branch`, its `probability`, every
        `probability_K`, and `coincide`, which is true where another branch is too close to tell.
        """
        table = as_table(table)
        return table.aligned(self.describe(table))

    def describe(self, table: Table) -> pd.DataFrame:
        """The columns of `predict`, for just the table's rows and in their order."""
        inputs = encode(self.encoding, table)
        complete = np.isfinite(inputs).all(axis=1)
        inputs = bounded(self.scaler.take(slice(-1)).apply(np.nan_to_num(inputs)))
        mixture = evaluate(self.networks, self.experts, inputs)
        curves = self.scaler.take(-1).undo(mixture.median)
        for limit in self.limits:  # Nothing was seen beyond a limit, so no curve goes there.
            curves = np.where(limit.holds(curves), limit.value, curves)
        frame = pd.DataFrame(
            {"prediction": curves[:, 0]}
            | _columns("curve", curves)
            | _columns("noise", mixture.scale * self.scaler.scale[-1])
            | _columns("share", softmax(mixture.logit, axis=1))
        )
        frame.loc[~complete] = np.nan
        if not table.has(self.target):
            return frame
        return frame.join(self._assign(table, inputs, mixture, complete))

    def _assign(
        self, table: Table, inputs: np.ndarray, mixture: Mixture, complete: np.ndarray
    ) -> pd.DataFrame:
        targets, sides = censor(table.numbers(self.target), self.limits)
        targets = bounded(self.scaler.take(-1).apply(targets))
        units = unit_numbers(table, self.unit if self.unit and table.has(self.unit) else None)
        rows = np.flatnonzero(complete & np.isfinite(targets) & (units >= 0))
        rows = rows[np.argsort(units[rows], kind="stable")]
        chances = np.full((len(table), len(self.experts)), np.nan)
        apart = np.full(len(table), np.nan)
        if rows.size:
            sample = Observations.of(inputs[rows], targets[rows], units[rows], sides[rows])
            found = assign(Mixture(*(field[rows] for field in mixture)), sample)
            chances[rows], apart[rows] = (values[sample.units] for values in found)
        unknown = np.isnan(apart)
        return pd.DataFrame(
            {
                "branch": pd.arrays.IntegerArray(chances.argmax(axis=1), unknown),
                "probability": chances.max(axis=1),
                "coincide": pd.arrays.BooleanArray(apart < APART, unknown),
            }
            | _columns("probability", chances)
        )


def encode(encoding: Encoding, table: Table) -> np.ndarray:
    """The inputs. With no features, one constant column makes every branch a level."""
    return encoding.encode(table) if encoding.features else np.zeros((len(table), 1))


def unit_numbers(table: Table, unit: str | None) -> np.ndarray:
    """A number for each row's unit, or -1 if its cell is empty."""
    if unit is None:
        return np.arange(len(table))
    codes, levels = table.levels(unit)
    return np.where((levels == "")[codes], -1, codes)


def _columns(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{name}_{branch}": column for branch, column in enumerate(values.T)}
