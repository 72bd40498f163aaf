"""Cross-validating a grid on any number of folds, ranking it, and refitting its winners."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import numpy as np
import pandas as pd

from covjax.analyses.search.convex import convex_errors, convex_weights, predict_convex
from covjax.analyses.search.families import Candidate
from covjax.analyses.search.folds import Fold
from covjax.analyses.search.grids import Grid
from covjax.analyses.search.metrics import METRICS, standard_error
from covjax.analyses.search.networks import Trainer, predict_network
from covjax.errors import InputError
from covjax.execution import Runner

MAX_FITS = 2_000_000
# Scores this close, as a share of the lower, are one model found in two ways.
_TIE = 1e-4

Weights = dict[str, Any]


@dataclass(frozen=True)
class Validator:
    """A grid, and how to run it. Folds of different data are best given in one call."""

    grid: Grid
    metric: str
    seed: int
    runner: Runner
    module: nn.Module | None = None

    def errors(self, folds: Sequence[Fold], label: str = "Cross-validating") -> np.ndarray:
        """Test errors as (candidates, folds); NaN for a candidate that is skipped or diverged."""
        distinct = self.grid.distinct
        if (fits := len(distinct) * len(folds)) > MAX_FITS:
            raise InputError(
                f"{len(distinct):,} distinct candidates on {len(folds):,} folds make {fits:,} "
                f"fits, and a search takes at most {MAX_FITS:,}. Use fewer of either."
            )
        errors = np.full((len(distinct) + 1, len(folds)), np.nan)  # the last row is for skipped
        if networks := [i for i, one in enumerate(distinct) if one.is_network]:
            pairs = [(distinct[i], fold) for i in networks for fold in range(len(folds))]
            found = self._trainer(folds).errors(pairs, self.metric, f"{label} networks")
            errors[networks] = found.reshape(len(networks), len(folds))
        if others := [i for i, one in enumerate(distinct) if not one.is_network]:
            errors[others] = convex_errors(
                [distinct[i] for i in others], folds, self.metric, self.runner, f"{label} models"
            )
        return errors[self.grid.fitted_as]

    def ranking(self, errors: np.ndarray) -> np.ndarray:
        """The candidates that have a score, best first. Among ties, the simplest leads."""
        scores = errors.mean(1)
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

    def results(self, errors: np.ndarray) -> pd.DataFrame:
        """A row for each candidate, best first, indexed by its position in the grid."""
        grid, ranking, scores = self.grid, self.ranking(errors), errors.mean(1)
        skipped = grid.fitted_as < 0
        table = pd.DataFrame(
            {
                "rank": pd.Series(np.arange(1, len(ranking) + 1), ranking, "Int64"),
                "model": [candidate.model for candidate in grid.candidates],
                "params": [json.dumps(one.params, default=str) for one in grid.candidates],
                "score": scores,
                "standard_error": standard_error(errors),
                "metric": METRICS[self.metric],
                "status": np.select([skipped, np.isnan(scores)], ["skipped", "diverged"], "ok"),
                "reason": grid.reasons,
                "fit": pd.Series(grid.fitted_as + 1, dtype="Int64").mask(skipped),
                **{f"fold_{k}": column for k, column in enumerate(errors.T, 1)},
            },
            index=range(len(scores)),
        )
        return table.sort_values("rank", kind="stable")

    def winners(
        self, errors: Sequence[np.ndarray], folds: Sequence[Sequence[Fold]]
    ) -> list[tuple[int, list[Any]]]:
        """For each search's errors: its winner, and that one's weights on each of its `folds`.

        A winner that diverges now is struck from `errors`, and the next one takes its place.
        """
        fitted_as, owners = self.grid.fitted_as, np.repeat(range(len(folds)), [*map(len, folds)])
        while True:
            best = np.array([self.ranking(one)[0] for one in errors])
            weights = self._refit(best[owners], [fold for own in folds for fold in own])
            failed = {owner for owner, one in zip(owners, weights, strict=True) if one is None}
            for owner in failed:
                errors[owner][fitted_as == fitted_as[best[owner]]] = np.nan
            if not failed:
                found = iter(weights)
                return [(i, [next(found) for _ in own]) for i, own in zip(best, folds, strict=True)]

    def _refit(self, candidates: np.ndarray, folds: Sequence[Fold]) -> list[Weights | None]:
        """Each candidate's weights on the training rows of its own fold; None if it diverges."""
        chosen = [self.grid.candidates[i].effective() for i in candidates]
        folds = [fold._replace(test=fold.test[:0]) for fold in folds]
        pairs = [(one, k) for k, one in enumerate(chosen) if one.is_network]
        networks = iter(self._trainer(folds).weights(pairs, "Refitting") if pairs else [])
        others = [pair for pair in zip(chosen, folds, strict=True) if not pair[0].is_network]
        convex = iter(convex_weights(others, self.runner, "Refitting") if others else [])
        return [next(networks) if one.is_network else _if_finite(next(convex)) for one in chosen]

    def _trainer(self, folds: Sequence[Fold]) -> Trainer:
        return Trainer(folds, self.module, self.seed, self.runner)


def predict(candidate: Candidate, weights: Weights, inputs: np.ndarray) -> np.ndarray:
    """Predictions in the target's units; NaN for a row that lacks an input."""
    complete, predictions = ~np.isnan(inputs).any(1), np.full(len(inputs), np.nan)
    if complete.any():
        function = predict_network if candidate.is_network else predict_convex
        predictions[complete] = function(candidate.effective(), weights, inputs[complete])
    return predictions


def _if_finite(weights: Weights) -> Weights | None:
    return weights if np.isfinite(weights["intercept"]) else None
