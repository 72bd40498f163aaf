"""A risk model on a user's own predictors."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from covjax.analyses.risk.models import levels
from covjax.analyses.risk.prevalence import MovableRisks, shifted
from covjax.data import Encoding, Table, TableLike, as_table

if TYPE_CHECKING:
    from covjax.analyses.search import SearchModel


@dataclass(frozen=True, repr=False)
class OwnRiskModel(MovableRisks):
    """A search's model of an outcome with two labels, whose risks can move to another prevalence.

    Attributes:
        blend: the model that gives the risks.
        event: what they are the risks of, as in "died = yes".
        population: whom it was trained on, as in "people like those in patients.csv".
        threshold: the event's share in the training rows, or the one given to `at_prevalence`.
        shift: what `at_prevalence` has added to the log odds of every risk.
    """

    blend: "SearchModel"
    event: str
    population: str
    threshold: float
    shift: float = 0.0

    @property
    def encoding(self) -> Encoding:
        return self.blend.encoding

    @property
    def notice(self) -> str:
        return self._notice(f"them have {self.event}")

    def assess(self, table: Table) -> pd.DataFrame:
        """Each person's `risk`, its `level`, a `flag`, and their number of `unknown_answers`.

        The flag names each column in which the person has a category that the model never saw.
        """
        inputs = self.encoding.codes(table)
        risks = shifted(self.blend.predictor.predict(inputs)[:, 1], self.shift)
        flags, gaps = self._flags(table), np.isnan(inputs)
        level = levels(risks, self.threshold, gaps.all(axis=1), flags.notna())
        return pd.DataFrame(
            {"risk": risks, "level": level, "flag": flags, "unknown_answers": gaps.sum(axis=1)}
        )

    def predict(self, table: TableLike) -> pd.DataFrame:
        """`assess` for a DataFrame or file, with the risk named `prediction`."""
        people = as_table(table)
        return people.aligned(self.assess(people).rename(columns={"risk": "prediction"}))

    def _flags(self, table: Table) -> pd.Categorical:
        flags = pd.Series("", range(len(table)))
        for column, unseen in self.encoding.unseen(table).items():
            values = pd.Series(table.keys(column), dtype=str)
            flags += (f" and {column} = " + values).where(values.isin(unseen), "")
        return pd.Categorical(("no data on " + flags.str.removeprefix(" and ")).where(flags != ""))
