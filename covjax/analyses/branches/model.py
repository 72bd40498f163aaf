"""The saved model: every branch's curve, and the branch of any row whose target is known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from covjax.analyses.branches.limits import Limit, censor
from covjax.analyses.branches.mixtures import APART, assign, evaluate
from covjax.analyses.branches.sample import Counts, Observations, bounded, log_rates
from covjax.analyses.branches.terms import SimpleExperts
from covjax.data import Encoding, Table, TableLike, as_table
from covjax.models.counts import count_moments
from covjax.models.experts import Mixture
from covjax.options import option
from covjax.results import SavedModel
from covjax.scaling import Scaler
from covjax.training import Network


@dataclass(frozen=True, repr=False)
class BranchModel(SavedModel):
    """The fitted branches, which are numbered from 0, by falling share.

    Attributes:
        scaler: of the inputs and, in its last column, of the target, or of its log rate.
        experts: each branch's place among the outputs of the stacked `networks`.
        limits: the piles of the target, such as a floor at which values are censored.
        exposure: for counts, the column of their populations or times at risk.
    """

    encoding: Encoding
    target: str
    unit: str | None
    scaler: Scaler
    networks: Network | SimpleExperts
    experts: list[int]
    limits: Sequence[Limit] = ()
    exposure: str | None = None

    def predict(self, table: TableLike) -> pd.DataFrame:
        """Give each row every branch's curve and, if its target is known, its branch.

        Args:
            table: a DataFrame or a file with the model's inputs, and any exposure.

        Returns:
            A row for each of the table's. `prediction` is the majority's curve, and branch K has
            `curve_K`, `noise_K` and `share_K`. With an exposure the curves are expected counts,
            and `rate_K` is per unit of exposure. If the table has the target, there are also
            `branch`, its `probability`, every `probability_K`, and `coincide`, which is true where
            another branch is too close to tell.
        """
        table = as_table(table)
        return table.aligned(self.describe(table))

    def describe(self, table: Table) -> pd.DataFrame:
        """The columns of `predict`, for just the table's rows and in their order."""
        inputs = encode(self.encoding, table)
        complete = np.isfinite(inputs).all(axis=1)
        inputs = bounded(self.scaler.take(slice(-1)).apply(np.nan_to_num(inputs)))
        mixture = evaluate(self.networks, self.experts, inputs)
        exposures = read_exposures(table, self.exposure) if self.exposure else None
        if exposures is None:
            columns = self._measurements(mixture)
        else:
            complete &= np.isfinite(exposures)
            columns = self._counts(mixture, exposures)
        shares = _columns("share", softmax(mixture.logit, axis=1))
        frame = pd.DataFrame({"prediction": columns["curve_0"]} | columns | shares)
        frame.loc[~complete] = np.nan
        if not table.has(self.target):
            return frame
        return frame.join(self._assign(table, inputs, exposures, mixture, complete))

    def _measurements(self, mixture: Mixture) -> dict[str, np.ndarray]:
        curves = self.scaler.take(-1).undo(mixture.median)
        for limit in self.limits:
            if not limit.inner:  # Nothing was seen beyond it, so no curve goes there.
                curves = np.where(limit.holds(curves), limit.value, curves)
        return _columns("curve", curves) | _columns("noise", mixture.scale * self.scaler.scale[-1])

    def _counts(self, mixture: Mixture, exposures: np.ndarray) -> dict[str, np.ndarray]:
        centre, spread = self.scaler.take(-1)
        means, variances = count_moments(mixture, np.log(exposures)[:, None] + centre, spread, np)
        rates = _columns("rate", means / exposures[:, None])
        return _columns("curve", means) | _columns("noise", np.sqrt(variances)) | rates

    def _assign(
        self,
        table: Table,
        inputs: np.ndarray,
        exposures: np.ndarray | None,
        mixture: Mixture,
        complete: np.ndarray,
    ) -> pd.DataFrame:
        targets, sides = censor(table.numbers(self.target), self.limits)
        counts = None
        if exposures is not None:
            counts = Counts.of(read_cases(table, self.target), exposures, self.scaler.take(-1))
            targets = log_rates(counts.cases, exposures)
        targets = bounded(self.scaler.take(-1).apply(targets))
        units = unit_numbers(table, self.unit if self.unit and table.has(self.unit) else None)
        rows = np.flatnonzero(complete & np.isfinite(targets) & (units >= 0))
        rows = rows[np.argsort(units[rows], kind="stable")]
        chances = np.full((len(table), len(self.experts)), np.nan)
        apart = np.full(len(table), np.nan)
        if rows.size:
            sample = Observations(inputs, targets, units, sides, counts).take(rows)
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


def read_cases(table: Table, column: str) -> np.ndarray:
    """The target beside an exposure, which must hold counts."""
    cases = table.numbers(column)
    if (wrong := (cases < 0) | (cases % 1 > 0)).any():
        advice = f"With {option('exposure')}, the target is the number of cases, and not their rate"
        raise table.error(column, wrong.argmax(), f"is not a count. {advice}")
    return cases


def read_exposures(table: Table, column: str) -> np.ndarray:
    exposures = table.numbers(column)
    if (wrong := exposures <= 0).any():
        advice = "An exposure is a population or a time at risk. Correct the row, or remove it"
        raise table.error(column, wrong.argmax(), f"is not above zero. {advice}")
    return exposures


def unit_numbers(table: Table, unit: str | None) -> np.ndarray:
    """A number for each row's unit, or -1 if its cell is empty."""
    if unit is None:
        return np.arange(len(table))
    codes, levels = table.levels(unit)
    return np.where((levels == "")[codes], -1, codes)


def _columns(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{name}_{branch}": column for branch, column in enumerate(values.T)}
