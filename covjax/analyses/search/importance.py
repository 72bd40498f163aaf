"""Permutation importance: how much worse a model predicts once a column is shuffled."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from covjax.analyses.search.metrics import row_losses
from covjax.analyses.search.outcomes import Outcome
from covjax.statistics.influence import Clusters, Score, interval

# About this many shuffled rows are predicted in all, so that the time does not grow with the table.
_SHUFFLED_ROWS = 20_000
# A column gets at least this many of them, and at most this many shuffles. All are judgements.
_FEWEST_ROWS, _MOST_SHUFFLES = 20, 10


def permutation_importance(
    predict: Callable[[np.ndarray], np.ndarray],
    inputs: np.ndarray,
    observed: np.ndarray,
    columns: Sequence[str],
    outcome: Outcome,
    metric: str,
    clusters: Clusters = (),
    seed: int = 0,
) -> pd.DataFrame:
    """The rise in the metric when each row takes one column's value from another row.

    Args:
        predict: a fitted model. It is called once.
        inputs: two or more rows that the model has not seen, with a column for each of `columns`.
        observed: their targets.
        columns: the names of the inputs.
        outcome: the kind of target.
        metric: the error.
        clusters: for each way in which the rows belong together, each row's cluster.
        seed: for the shuffles.

    Returns:
        Each `column` with its `importance` and a 95% interval, `low` to `high`; largest first.

    >>> inputs = np.random.default_rng(0).normal(size=(200, 2))
    >>> found = permutation_importance(
    ...     lambda x: x[:, 1], inputs, inputs[:, 1], ["a", "b"], Outcome("number", ()), "mae"
    ... )
    >>> found.set_index("column")["importance"].round().to_dict()
    {'b': 1.0, 'a': 0.0}
    """
    rng, (total, width) = np.random.default_rng(seed), inputs.shape
    budget = max(_SHUFFLED_ROWS // width, _FEWEST_ROWS)
    rows, weights = _sample(observed if outcome.has_labels else np.zeros(total), budget, rng)
    shuffles = int(np.clip(budget // len(rows), 1, min(_MOST_SHUFFLES, total - 1)))
    # Rows stand in a random circle, and take values from those a few places further on.
    circle = rng.permutation(total)
    donors = circle[(np.argsort(circle)[rows] + np.arange(1, shuffles + 1)[:, None]) % total]
    shuffled = np.tile(inputs[rows], (width, shuffles, 1, 1))
    for column in range(width):
        shuffled[column, :, :, column] = inputs[donors, column]
    predicted = predict(np.concatenate([inputs[rows], shuffled.reshape(-1, width)]))
    losses = row_losses(metric, np.tile(observed[rows], 1 + width * shuffles), predicted)
    intact, losses = losses[: len(rows)], losses[len(rows) :].reshape(width, shuffles, -1)

    def spread(parts: np.ndarray, owners: np.ndarray) -> np.ndarray:
        return np.bincount(owners.ravel(), parts.ravel(), total)

    found = []
    before = Score(intact @ weights, spread((intact - intact @ weights) * weights, rows))
    for name, theirs in zip(columns, losses, strict=True):
        # A row sways the result twice: by its own loss, and by the value that it lends.
        # Both count a pair's own noise, so with few shuffles the interval errs on the wide side.
        rises = theirs - intact
        rise = float(rises.mean(axis=0) @ weights)
        parts = (rises - rise) * weights / shuffles
        influences = spread(parts.sum(axis=0), rows) + spread(parts, donors)
        after = Score(before.value + rise, before.influences + influences)
        gap = after.root().minus(before.root()) if metric == "rmse" else after.minus(before)
        found.append((name, *interval(gap, clusters)))
    table = pd.DataFrame(found, columns=["column", "importance", "low", "high"])
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _sample(
    strata: np.ndarray, budget: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `budget` rows and their weights. Rare labels are kept whole, as far as that goes."""
    labels, counts = np.unique(strata, return_counts=True)
    rows, weights = [], []
    for done, place in enumerate(np.argsort(counts)):
        size = min(counts[place], max(budget // (len(labels) - done), 1))
        rows.append(rng.choice(np.flatnonzero(strata == labels[place]), size, replace=False))
        weights.append(np.full(size, counts[place] / size / len(strata)))
        budget -= size
    return np.concatenate(rows), np.concatenate(weights)
