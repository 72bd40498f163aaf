"""A grid's errors on the folds of one search, and what follows from them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.search.families import Candidate
from covjax.analyses.search.grids import BLEND, Grid
from covjax.analyses.search.metrics import METRICS, standard_error
from covjax.errors import InputError

# Scores that differ by less than this share of the lower one are a tie. A judgement.
# They most likely come from one model that was found in two ways.
_TIE = 1e-4


@dataclass(frozen=True)
class Ranking:
    """The candidates of a grid, from best to worst.

    Attributes:
        errors: the test errors as (candidates, folds); NaN if skipped or diverged.
        weights: the winner's, on each of the refits that were asked for.
    """

    grid: Grid
    metric: str
    errors: np.ndarray
    weights: Sequence[Any] = ()

    @cached_property
    def order(self) -> np.ndarray:
        """The candidates that have a score, best first. Among ties, the simplest leads."""
        scores = self.errors.mean(1)
        scored = np.flatnonzero(np.isfinite(scores))
        if not len(scored):
            raise InputError(
                "Every candidate diverged. Add a lower learning rate or another model to the grid."
            )
        levels, level = {}, -1.0
        for i in scored[scores[scored].argsort()]:
            levels[i] = level = scores[i] if scores[i] > level * (1 + _TIE) else level
        named = self.grid.candidates
        return np.array(sorted(scored, key=lambda i: (levels[i], named[i].complexity())))

    @property
    def winner(self) -> Candidate:
        return self.grid.candidates[self.order[0]]

    @property
    def best_errors(self) -> np.ndarray:
        """The winner's error on each fold."""
        return self.errors[self.order[0]]

    @property
    def fits(self) -> int:
        return len(self.grid.distinct) * self.errors.shape[1]

    def without(self, candidate: int) -> "Ranking":
        """As if the candidate at this place, under all of its names, had diverged."""
        struck = self.grid.fitted_as == self.grid.fitted_as[candidate]
        return replace(self, errors=np.where(struck[:, None], np.nan, self.errors))

    def last_fold_error(self) -> float:
        """The error on the last fold of the candidate that wins the others, and so never saw it."""
        earlier = replace(self, errors=self.errors[:, :-1])
        return self.errors[earlier.order[0], -1]

    def results_with_blend(self, shares: np.ndarray, errors: np.ndarray) -> pd.DataFrame:
        """`results` with each candidate's `share`, below a row for the blend with these errors."""
        table = self.results()
        table.insert(table.columns.get_loc("score"), "share", 0.0)
        table.loc[: len(self.order) - 1, "share"] = shares[self.order]
        blend = table.iloc[:1].assign(
            model=BLEND,
            params="{}",
            share=1.0,
            score=errors.mean(),
            standard_error=standard_error(errors),
            fit=pd.array([None], "Int64"),
            **{f"fold_{k}": error for k, error in enumerate(errors, 1)},
        )
        return pd.concat([blend, table.assign(rank=table["rank"] + 1)], ignore_index=True)

    def results(self) -> pd.DataFrame:
        """A row for each candidate, best first."""
        grid, scores = self.grid, self.errors.mean(1)
        skipped = grid.fitted_as < 0
        table = pd.DataFrame(
            {
                "rank": pd.Series(np.arange(1, len(self.order) + 1), self.order, "Int64"),
                "model": [candidate.model for candidate in grid.candidates],
                "params": [json.dumps(one.params, default=str) for one in grid.candidates],
                "score": scores,
                "standard_error": standard_error(self.errors),
                "metric": METRICS[self.metric],
                "status": np.select([skipped, np.isnan(scores)], ["skipped", "diverged"], "ok"),
                "reason": grid.reasons,
                "fit": pd.Series(grid.fitted_as + 1, dtype="Int64").mask(skipped),
                **{f"fold_{k}": column for k, column in enumerate(self.errors.T, 1)},
            },
            index=range(len(scores)),
        )
        return table.sort_values("rank", kind="stable", ignore_index=True)
