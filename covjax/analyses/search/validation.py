"""Cross-validating a grid on any number of folds, and refitting what it chose."""

import collections
from collections.abc import Sequence
from dataclasses import replace

import flax.linen as nn
import numpy as np

from covjax.analyses.search.families import FAMILIES, Candidate, Family, Setup, Weights
from covjax.analyses.search.families.record import Trainer
from covjax.analyses.search.filling import Filling
from covjax.analyses.search.folds import Fold, Task
from covjax.analyses.search.grids import Grid, GridLike, make_grid
from covjax.analyses.search.ranking import Ranking
from covjax.errors import InputError
from covjax.execution import Runner
from covjax.memory import require_memory

# A search of more fits than this is refused before it starts. A judgement.
MAX_FITS = 2_000_000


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
    """Search one grid of regression models on each task, and give each one's `Ranking`.

    The tasks may hold different data, but with one number of inputs. Their networks share
    compiled programs and train side by side, which is much faster than a search for each.
    """
    rows = max(len(fold.targets) for task in tasks for fold in task.folds)
    candidates = make_grid(grid, rows, models, module)
    validator = Validator(candidates, tasks, Setup(metric, seed, runner or Runner(), module=module))
    ends = np.cumsum([len(task.folds) for task in tasks])
    errors = np.split(validator.errors(), ends[:-1], axis=1)
    return validator.refitted([Ranking(candidates, metric, own) for own in errors])


class Validator:
    """Runs a grid on some tasks. Folds are numbered across all tasks, and so are refits.

    Attributes:
        predictions: if `errors` kept them, those of each distinct candidate on each fold.
    """

    def __init__(self, grid: Grid, tasks: Sequence[Task], setup: Setup) -> None:
        self._grid, self._tasks, self._setup = grid, tasks, setup
        self._trainers: dict[str, Trainer] = {}
        self._filled: dict[int | None, tuple[list[Task], list[Filling]]] = {}
        self.predictions: dict[tuple[int, int], np.ndarray] = {}

    def errors(self, keep_predictions: bool = False) -> np.ndarray:
        """Test errors as (candidates, folds); NaN for a candidate that is skipped or diverged."""
        distinct, folds = self._grid.distinct, [one for task in self._tasks for one in task.folds]
        self._check_size(folds, keep_predictions)
        # Skipped candidates have the position -1, and so read the extra row of NaN at the end.
        errors = np.full((len(distinct) + 1, len(folds)), np.nan)
        for model, places in _by_family(distinct).items():
            settings = [distinct[place].params for place in places]
            for i, fold, predicted in self._trainer(model).test(settings):
                predicted = self._setup.outcome.bounded(predicted)
                errors[places[i], fold] = folds[fold].error(self._setup.metric, predicted)
                if keep_predictions:
                    self.predictions[places[i], fold] = predicted
        return errors[self._grid.fitted_as]

    def refit(self, pairs: Sequence[tuple[Candidate, int]]) -> list[Weights | None]:
        """Each tested candidate's weights on the training rows of a refit; None if it diverges."""
        found: list[Weights | None] = [None] * len(pairs)
        for model, places in _by_family([candidate for candidate, _ in pairs]).items():
            own = [(pairs[place][0].effective().params, pairs[place][1]) for place in places]
            fillings = self._prepared(FAMILIES[model])[1]
            for place, weights in zip(places, self._trainer(model).refit(own), strict=True):
                if weights is not None and fillings:
                    weights = weights | {"filling": fillings[pairs[place][1]]._asdict()}
                found[place] = weights
        return found

    def refitted(self, rankings: list[Ranking]) -> list[Ranking]:
        """With the winners' weights. If a winner diverges now, the next one takes its place."""
        owners = [i for i, task in enumerate(self._tasks) for _ in task.refits]
        while True:
            weights = self.refit([(rankings[owner].winner, k) for k, owner in enumerate(owners)])
            failed = {owner for owner, one in zip(owners, weights, strict=True) if one is None}
            if not failed:
                break
            rankings = [r.without(r.order[0]) if i in failed else r for i, r in enumerate(rankings)]
        found = iter(weights)
        return [
            replace(ranking, weights=[next(found) for _ in task.refits])
            for ranking, task in zip(rankings, self._tasks, strict=True)
        ]

    def _check_size(self, folds: Sequence[Fold], keep_predictions: bool) -> None:
        count = len(self._grid.distinct)
        if (fits := count * len(folds)) > MAX_FITS:
            raise InputError(
                f"{count:,} distinct candidates on {len(folds):,} folds make {fits:,} "
                f"fits, and a search takes at most {MAX_FITS:,}. Use fewer of either."
            )
        if keep_predictions:
            values = sum(len(fold.test) for fold in folds) * (len(self._setup.outcome.labels) or 1)
            what = f"Keeping the predictions of {count:,} candidates"
            require_memory(what, 8 * count * values, "List fewer values in the grid.")

    def _trainer(self, model: str) -> Trainer:
        if model not in self._trainers:
            family = FAMILIES[model]
            self._trainers[model] = family.trainer(self._prepared(family)[0], self._setup)
        return self._trainers[model]

    def _prepared(self, family: Family) -> tuple[Sequence[Task], list[Filling]]:
        """The tasks as this family needs them, and the filling of each refit if it needs one."""
        if family.takes_codes or self._setup.layout is None:
            return self._tasks, []
        if family.most_rows not in self._filled:
            tasks, fillings = [], []
            for task in self._tasks:
                folds = [self._fill(fold, family.most_rows)[0] for fold in task.folds]
                untested = (fold._replace(test=fold.test[:0]) for fold in task.refits)
                refits = [self._fill(fold, family.most_rows) for fold in untested]
                tasks.append(Task(folds, [fold for fold, _ in refits]))
                fillings += [filling for _, filling in refits]
            self._filled[family.most_rows] = tasks, fillings
        return self._filled[family.most_rows]

    def _fill(self, fold: Fold, most_rows: int | None) -> tuple[Fold, Filling]:
        """The fold with plain inputs. Only its training rows decide what fills a gap."""
        assert self._setup.layout is not None
        fold = fold if most_rows is None else fold.thinned(most_rows).compact()
        filling = Filling.of(fold.inputs[fold.train], self._setup.layout)
        return fold._replace(inputs=filling.apply(fold.inputs)), filling


def _by_family(candidates: Sequence[Candidate]) -> dict[str, list[int]]:
    places = collections.defaultdict(list)
    for place, candidate in enumerate(candidates):
        places[candidate.model].append(place)
    return places


def predict(candidate: Candidate, weights: Weights, inputs: np.ndarray) -> np.ndarray:
    """A refitted candidate's output. If it has no way to fill a gap, such a row gets NaN."""
    family, params = candidate.family, candidate.effective().params
    if "filling" in weights:
        return family.predict(params, weights, Filling(**weights["filling"]).apply(inputs))
    if family.takes_codes:
        return family.predict(params, weights, inputs)
    complete, predictions = ~np.isnan(inputs).any(1), np.full(len(inputs), np.nan)
    if complete.any():
        predictions[complete] = family.predict(params, weights, inputs[complete])
    return predictions
