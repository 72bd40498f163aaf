"""Cross-validating a grid on any number of folds, and refitting its winners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import flax.linen as nn
import numpy as np

from covjax.analyses.search.convex import convex_errors, convex_weights, predict_convex
from covjax.analyses.search.families import Candidate
from covjax.analyses.search.folds import Fold
from covjax.analyses.search.grids import Grid, GridLike, make_grid
from covjax.analyses.search.networks import Trainer, predict_network
from covjax.analyses.search.ranking import Ranking
from covjax.errors import InputError
from covjax.execution import Runner

MAX_FITS = 2_000_000

Weights = dict[str, Any]


class Task(NamedTuple):
    """One search: the folds that rank the grid, and those on which its winner is refitted."""

    folds: Sequence[Fold]
    refits: Sequence[Fold] = ()


def search_many(
    tasks: Sequence[Task],
    grid: GridLike,
    metric: str,
    *,
    models: Sequence[str] | None = None,
    module: nn.Module | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> list[Ranking]:
    """Search one grid on each task, and give each one's `Ranking`. `search` is this for a table.

    The tasks may hold different data, but with one number of inputs. Their networks share
    compiled programs and train side by side, which is much faster than a search for each.
    """
    folds = [fold for task in tasks for fold in task.folds]
    candidates = make_grid(grid, max(len(fold.targets) for fold in folds), models, module)
    validator = Validator(candidates, metric, seed, runner or Runner(), module)
    ends = np.cumsum([len(task.folds) for task in tasks])
    errors = np.split(validator.errors(folds), ends[:-1], axis=1)
    return validator.refitted([Ranking(candidates, metric, own) for own in errors], tasks)


@dataclass(frozen=True)
class Validator:
    """A grid, and how to run it. Folds of different data are best given in one call."""

    grid: Grid
    metric: str
    seed: int
    runner: Runner
    module: nn.Module | None = None

    def errors(self, folds: Sequence[Fold]) -> np.ndarray:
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
            found = self._trainer(folds).errors(pairs, self.metric, "Cross-validating networks")
            errors[networks] = found.reshape(len(networks), len(folds))
        if others := [i for i, one in enumerate(distinct) if not one.is_network]:
            convex, label = [distinct[i] for i in others], "Cross-validating models"
            errors[others] = convex_errors(convex, folds, self.metric, self.runner, label)
        return errors[self.grid.fitted_as]

    def refitted(self, rankings: list[Ranking], tasks: Sequence[Task]) -> list[Ranking]:
        """With the winners' weights. If a winner diverges now, the next one takes its place."""
        owners = [i for i, task in enumerate(tasks) for _ in task.refits]
        folds = [fold for task in tasks for fold in task.refits]
        while True:
            weights = self._refit([rankings[owner].winner for owner in owners], folds)
            failed = {owner for owner, one in zip(owners, weights, strict=True) if one is None}
            if not failed:
                break
            rankings = [r.without_winner() if i in failed else r for i, r in enumerate(rankings)]
        found = iter(weights)
        return [
            replace(ranking, weights=[next(found) for _ in task.refits])
            for ranking, task in zip(rankings, tasks, strict=True)
        ]

    def _refit(
        self, candidates: Sequence[Candidate], folds: Sequence[Fold]
    ) -> list[Weights | None]:
        """Each candidate's weights on the training rows of its own fold; None if it diverges."""
        chosen = [candidate.effective() for candidate in candidates]
        folds = [fold._replace(test=fold.test[:0]) for fold in folds]
        pairs = [(one, k) for k, one in enumerate(chosen) if one.is_network]
        networks = iter(self._trainer(folds).weights(pairs, "Refitting") if pairs else [])
        others = [pair for pair in zip(chosen, folds, strict=True) if not pair[0].is_network]
        convex = iter(convex_weights(others))
        return [next(networks) if one.is_network else next(convex) for one in chosen]

    def _trainer(self, folds: Sequence[Fold]) -> Trainer:
        return Trainer(folds, self.module, self.seed, self.runner)


def predict(candidate: Candidate, weights: Weights, inputs: np.ndarray) -> np.ndarray:
    """Predictions in the target's units; NaN for a row that lacks an input."""
    complete, predictions = ~np.isnan(inputs).any(1), np.full(len(inputs), np.nan)
    if complete.any():
        function = predict_network if candidate.is_network else predict_convex
        predictions[complete] = function(candidate.effective(), weights, inputs[complete])
    return predictions
