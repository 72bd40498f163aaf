"""A search on arrays: rank a grid, choose its winner or a blend, and refit that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.search.blending import blend_shares, cross_fitted
from covjax.analyses.search.families import Candidate, Setup
from covjax.analyses.search.folds import Fold, Split, Task
from covjax.analyses.search.grids import BLEND, GridLike, make_grid
from covjax.analyses.search.predictors import Predictor
from covjax.analyses.search.ranking import Ranking
from covjax.analyses.search.validation import Validator

BEST_SINGLE, PLAIN_BOOSTING = "best single model", "plain boosting"
# To bound the time, the blend's folds are samples of at most this many rows. A judgement.
# Refits are not sampled here, though a family may set its own `most_rows`.
_FOLD_TRAINING_ROWS, _FOLD_TEST_ROWS = 20_000, 8_000


class Selected(NamedTuple):
    """What a search found.

    Attributes:
        folds: those that were used, which for a blend on a large table are samples.
        shares: of each candidate in the choice. A single winner has 1.
        out_of_fold: the choice's predictions for the folds' test rows, one fold after another.
        model: the choice, refitted on every row.
        rivals: by name, models that never saw the held-out rows: first the choice, and beside a
            blend `BEST_SINGLE` and `PLAIN_BOOSTING`. Empty if no rows are held out.
    """

    folds: Sequence[Fold]
    ranking: Ranking
    shares: np.ndarray
    out_of_fold: np.ndarray
    model: Predictor
    rivals: dict[str, Predictor]

    @property
    def tested_rows(self) -> np.ndarray:
        """The rows of `out_of_fold`."""
        return np.concatenate([fold.test for fold in self.folds])

    @property
    def errors(self) -> np.ndarray:
        """The choice's error on each fold."""
        ends = np.cumsum([len(fold.test) for fold in self.folds])
        parts = zip(self.folds, np.split(self.out_of_fold, ends[:-1]), strict=True)
        return np.array([fold.error(self.ranking.metric, own) for fold, own in parts])

    def results(self) -> pd.DataFrame:
        """A row for each candidate, best first. A blend has the first row."""
        if self.model.family == BLEND:
            return self.ranking.results_with_blend(self.shares, self.errors)
        return self.ranking.results()


def learn(
    inputs: np.ndarray,
    targets: np.ndarray,
    splits: Sequence[Split],
    final: Split | None,
    setup: Setup,
    grid: GridLike = BLEND,
    models: Sequence[str] | None = None,
) -> Selected:
    """Cross-validate a grid on `splits`, and refit what it chose.

    Args:
        inputs: (rows, features), as `setup.layout` describes them.
        final: the rows for a second refit, and the held-out rows; or None.
    """
    is_blend, everything = grid == BLEND, np.arange(len(targets))
    folds = [Fold(inputs, targets, *split) for split in splits]
    if is_blend:
        folds = [fold.thinned(_FOLD_TRAINING_ROWS, _FOLD_TEST_ROWS) for fold in folds]
    # Refit 0 has every row, and is kept. Refit 1 lacks the held-out rows, and is tested on them.
    refits = [Fold(inputs, targets, everything, everything[:0])]
    if final is not None and len(final[1]):
        refits.append(Fold(inputs, targets, final[0], everything[:0]))
    candidates = make_grid(grid, len(targets), models, setup.module, setup.outcome)
    task = Task([fold.compact() for fold in folds] if is_blend else folds, refits)
    validator = Validator(candidates, [task], setup)
    ranking = Ranking(candidates, setup.metric, validator.errors(keep_predictions=True))
    while True:
        shares, out_of_fold = _choose(ranking, validator, folds, is_blend)
        chosen = np.flatnonzero(shares).tolist()
        others = _rivals(ranking) if is_blend and len(refits) > 1 else {}
        wanted = [(place, k) for k in range(len(refits)) for place in chosen]
        wanted += [(place, 1) for place in sorted(set(others.values()) - set(chosen))]
        fitted = _refit(validator, ranking, wanted, setup)
        if not (diverged := [place for place, k in wanted if (place, k) not in fitted]):
            break
        ranking = ranking.without(diverged[0])  # and the others choose again

    def choice(refit: int) -> Predictor:
        members = [fitted[place, refit] for place in chosen]
        return Predictor.blend(shares[chosen].tolist(), members) if is_blend else members[0]

    rivals = {choice(1).family: choice(1)} if len(refits) > 1 else {}
    rivals |= {name: fitted[place, 1] for name, place in others.items()}
    return Selected(folds, ranking, shares, out_of_fold, choice(0), rivals)


def _choose(
    ranking: Ranking, validator: Validator, folds: Sequence[Fold], is_blend: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's share, and the out-of-fold predictions of that choice."""
    usable = ranking.order if is_blend else ranking.order[:1]
    predictions = np.stack(
        [
            np.concatenate([validator.predictions[distinct, k] for k in range(len(folds))])
            for distinct in ranking.grid.fitted_as[usable]
        ]
    )
    shares = np.zeros(len(ranking.grid.candidates))
    if not is_blend:
        shares[usable] = 1
        return shares, predictions[0]
    observed = np.concatenate([fold.targets[fold.test] for fold in folds])
    numbers = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
    shares[usable] = blend_shares(ranking.metric, observed, predictions)
    return shares, cross_fitted(ranking.metric, observed, predictions, numbers)


def _rivals(ranking: Ranking) -> dict[str, int]:
    """The places of the candidates that a blend is set beside."""
    named, rivals = ranking.grid.candidates, {BEST_SINGLE: int(ranking.order[0])}
    plain = [int(place) for place in ranking.order if named[place] == Candidate("boosting", {})]
    return rivals | ({PLAIN_BOOSTING: plain[0]} if plain else {})


def _refit(
    validator: Validator, ranking: Ranking, wanted: Sequence[tuple[int, int]], setup: Setup
) -> dict[tuple[int, int], Predictor]:
    """By a candidate's place and a refit's number, those that did not diverge."""
    pairs = [(ranking.grid.candidates[place], k) for place, k in wanted]
    return {
        key: Predictor(setup.outcome, candidate.model, candidate.filled(), weights)
        for key, (candidate, _), weights in zip(wanted, pairs, validator.refit(pairs), strict=True)
        if weights is not None
    }
