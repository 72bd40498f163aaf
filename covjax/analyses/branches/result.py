"""What `covjax.branches` returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from covjax.analyses.branches.candidate import CandidateTest
from covjax.analyses.branches.model import BranchModel
from covjax.analyses.branches.search import Method
from covjax.analyses.branches.terms import SimpleExperts
from covjax.data import Table
from covjax.data.usage import Usage
from covjax.results import Result


@dataclass(frozen=True, repr=False)
class Branches(Result):
    """What `branches` found.

    Attributes:
        branches: how many there are.
        confidence: the share of bootstrap resamples of the held-out units that give that number.
            It is None if the number was fixed, or if a second branch could not have shown.
        evidence: for each count that was tried, its held-out tests against a smaller one.
        assignments: a row for each row of the table, in its order; see `BranchModel.predict`.
        shares: a row for each branch, with its share, units, rows, mean level and noise. With an
            exposure, it also has the branch's rate.
        candidate: the test of the candidate column, if one was named.
        model: the fitted branches, whose `predict` takes new rows.
        fixed: whether the user gave the number of branches.
        inconclusive: why these data could not have shown a second branch, or None if they could.
        steps: what the target gathers at, if that was found to be no branch: "heaps" of rounded
            values, the whole "cases" of a rate, or more "zeros" than its counts should have.
        table: the rows that were used.
        missing: for each column with gaps, how many rows were left out for lack of it.
        usage: what became of each row and column.
    """

    reported_by = "reports.branches:report"

    branches: int
    confidence: float | None
    evidence: pd.DataFrame
    assignments: pd.DataFrame
    shares: pd.DataFrame
    candidate: CandidateTest | None
    model: BranchModel
    method: Method
    max_branches: int
    fixed: bool
    inconclusive: str | None
    steps: str | None
    table: Table
    missing: dict[str, int]
    usage: Usage

    @property
    def ignored(self) -> dict[str, str]:
        """The columns that did not become features, with the reason."""
        return self.usage.columns_left_out

    @property
    def used(self) -> pd.DataFrame:
        """The assignments of the rows in `table`."""
        return self.assignments.dropna(subset="branch")

    @property
    def censored(self) -> list[dict[str, Any]]:
        """For each floor, ceiling or filler: its `kind`, `value` and `edge`, and its `rows`."""
        targets = self.table.numbers(self.model.target)
        return [
            {
                "kind": limit.kind,
                "value": limit.value,
                "edge": limit.edge,
                "rows": int(limit.holds(targets).sum()),
            }
            for limit in self.model.limits
        ]

    @property
    def experts(self) -> str:
        """Which kind of expert drew the curves: "simple" regressions, or "networks"."""
        return "simple" if isinstance(self.model.networks, SimpleExperts) else "networks"

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        return {
            "data": {
                "name": self.table.name,
                "rows": len(self.table),
                "units": int(self.shares["units"].sum()),
                "rows_left_out": len(self.assignments) - len(self.table),
            },
            "used": self.usage.summary(),
            "target": self.model.target,
            "exposure": self.model.exposure,
            "features": self.model.encoding.columns,
            "method": self.method,
            "experts": self.experts,
            "branches": self.branches,
            "confidence": self.confidence,
            "inconclusive": self.inconclusive,
            "steps": self.steps,
            "censored": self.censored,
            "shares": self.shares["share"].tolist(),
            "coincide": float(self.used["coincide"].mean()),
            "expected_accuracy": float(self.used["probability"].mean()),
            "evidence": self.evidence.to_dict("records"),
            "candidate": self.candidate and self.candidate.summary(),
        }
