"""What the held-out rows show of a search's choice."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.search.assessment import Assessment, assess
from covjax.analyses.search.importance import permutation_importance
from covjax.analyses.search.intervals import PredictionIntervals, describe_predictions
from covjax.analyses.search.predictors import Predictor
from covjax.analyses.search.problem import SearchProblem
from covjax.statistics import influence
from covjax.statistics.classification import Estimate

BASELINE = "baseline"


@dataclass(frozen=True)
class Examination:
    """The choice, its rivals and the baseline, on rows that none of them has seen.

    Attributes:
        observed: the held-out targets, with each label as its position.
        predictions: for each held-out row, the choice's columns of `SearchModel.predict`.
        assessment: the scores of all of them, and the curves of the choice.
        importance: each input's permutation importance; None for a single held-out row.
        coverage: the share of rows within their prediction interval, if there are intervals.
        labels: how many held-out rows have each label.
        clusters: how many "units" and "stretches of time" the 95% intervals take as independent.
    """

    observed: np.ndarray
    predictions: pd.DataFrame
    assessment: Assessment
    importance: pd.DataFrame | None
    coverage: Estimate | None
    labels: dict[str, int]
    clusters: dict[str, int]

    def summary(self, metric: str) -> dict[str, Any]:
        measures, score = self.assessment.summary(), self.assessment.of(metric)
        summary = {
            "rows": len(self.predictions),
            "score": score.estimate,
            "low": score.low,
            "high": score.high,
            "baseline": measures[BASELINE][metric],
            "models": {name: own[metric] for name, own in measures.items() if name != BASELINE},
            **measures[self.assessment.models[0]],
        }
        if self.coverage:
            summary |= zip(
                ("coverage", "coverage_low", "coverage_high"), self.coverage, strict=True
            )
        if self.labels:
            summary["labels"] = self.labels
        return summary | {"measures": measures}


def examine(
    problem: SearchProblem,
    rows: np.ndarray,
    rivals: Mapping[str, Predictor],
    baseline: np.ndarray,
    intervals: PredictionIntervals | None,
    metric: str,
    seed: int,
) -> Examination:
    """Test the `rivals`, of which the first is the choice, on the held-out `rows`."""
    outcome, inputs, observed = problem.outcome, problem.inputs[rows], problem.targets[rows]
    choice, ways = next(iter(rivals)), _clusters(problem, rows)
    clusters = list(ways.values())
    predicted = {name: rival.predict(inputs) for name, rival in rivals.items()}
    predictions = describe_predictions(outcome, predicted[choice], inputs, intervals)
    importance = coverage = None
    if len(rows) > 1:
        columns = [feature.column for feature in problem.encoding.features]
        importance = permutation_importance(
            rivals[choice].predict, inputs, observed, columns, outcome, metric, clusters, seed
        )
    if intervals:
        within = (predictions["low"] <= observed) & (observed <= predictions["high"])
        coverage = influence.share_interval(within.to_numpy(), clusters)
    return Examination(
        observed=observed,
        predictions=predictions.set_axis(rows),
        assessment=assess(outcome, metric, observed, predicted | {BASELINE: baseline}, clusters),
        importance=importance,
        coverage=coverage,
        labels={label: int(np.sum(observed == i)) for i, label in enumerate(outcome.labels)},
        clusters={way: len(np.unique(members)) for way, members in ways.items()},
    )


def _clusters(problem: SearchProblem, rows: np.ndarray) -> dict[str, np.ndarray]:
    """For each way in which these rows belong together, each one's cluster."""
    ways = {} if problem.groups is None else {"units": problem.groups[rows]}
    if problem.cv == "forward":
        ways["stretches of time"] = influence.time_blocks(problem.units[rows])
    return ways
