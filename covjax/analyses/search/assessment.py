"""How well several predictors do on the same held-out rows, with 95% intervals."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from covjax.analyses.search import calibration
from covjax.analyses.search.metrics import row_losses
from covjax.analyses.search.outcomes import Outcome
from covjax.statistics import influence
from covjax.statistics.classification import Estimate
from covjax.statistics.influence import Clusters, Score

# A measure's key (its name, and its label or ""), its score, and a function for its interval.
_Measure = tuple[tuple[str, str], Score, Callable[[], Estimate]]

_DIFFERENCE = ("difference", "difference_low", "difference_high")
_CALIBRATION = {
    "calibration_intercept": calibration.calibration_intercept,
    "calibration_slope": calibration.calibration_slope,
}


@dataclass(frozen=True)
class Assessment:
    """Predictors on held-out rows. The first of them is the model that is being reported.

    Attributes:
        scores: a row for each `model` and `measure`, with its `estimate`, `low` and `high`, and
            its `difference` from the first model's with a paired interval. With several classes,
            `label` names the one that was set against the rest; it is empty otherwise.
        calibration: for labels, the first model's calibration curve for each `label`.
        roc: for labels, the first model's `sensitivity` and `specificity` for each `label`, with
            its own risks as each `threshold`. It is None if only one label occurs.
        decisions: for labels, the first model's `sensitivity`, `specificity` and `net_benefit`
            for each `label` and `threshold`, beside the net benefits `treat_all` and `treat_none`.
            It is None if only one label occurs.
    """

    scores: pd.DataFrame
    calibration: pd.DataFrame | None = None
    roc: pd.DataFrame | None = None
    decisions: pd.DataFrame | None = None

    @property
    def models(self) -> list[str]:
        return list(self.scores["model"].unique())

    def of(self, measure: str, model: str | None = None, label: str = "") -> Estimate:
        """One measure with its interval, by default for the first model."""
        return Estimate(*self._row(measure, model, label)[list(Estimate._fields)])

    def difference(self, measure: str, model: str) -> Estimate:
        """A model's measure minus the first model's."""
        return Estimate(*self._row(measure, model, "")[list(_DIFFERENCE)])

    def summary(self) -> dict[str, dict[str, float]]:
        """By model, the scores that are about all labels, as in `auroc` and `auroc_low`."""
        models: dict[str, dict[str, float]] = {model: {} for model in self.models}
        for row in self.scores[self.scores["label"] == ""].to_dict("records"):
            measure, entry = row["measure"], models[row["model"]]
            parts = ("low", "high", *(() if row["model"] == self.models[0] else _DIFFERENCE))
            entry[measure] = row["estimate"]
            entry |= {f"{measure}_{part}": row[part] for part in parts}
        return models

    def _row(self, measure: str, model: str | None, label: str) -> pd.Series:
        key = [model or self.models[0], measure, label]
        found = (self.scores[["model", "measure", "label"]] == key).all(axis=1)
        return self.scores[found].iloc[0]


def assess(
    outcome: Outcome,
    metric: str,
    observed: np.ndarray,
    predictions: Mapping[str, np.ndarray],
    clusters: Clusters = (),
) -> Assessment:
    """Score each of the named predictions, and set it beside the first.

    Args:
        outcome: the kind of target.
        metric: the error that the search minimised. The usual measures are added to it.
        observed: the held-out targets.
        predictions: by name, predictions for those rows.
        clusters: for each way in which the rows belong together, each row's cluster.
    """
    measure = _label_measures if outcome.has_labels else _number_measures
    first: dict[tuple[str, str], Score] = {}
    rows = []
    for place, (model, predicted) in enumerate(predictions.items()):
        for key, score, bound in measure(metric, observed, predicted, outcome, clusters):
            row = {"model": model, "measure": key[0], "label": key[1], **bound()._asdict()}
            gap = influence.interval(score.minus(first.setdefault(key, score)), clusters)
            rows.append(row | dict(zip(_DIFFERENCE, gap if place else [np.nan] * 3, strict=True)))
    scores = pd.DataFrame(rows)
    if not outcome.has_labels:
        return Assessment(scores)
    return Assessment(
        scores, *_curves(outcome, observed, next(iter(predictions.values())), clusters)
    )


def metric_score(metric: str, observed: np.ndarray, predicted: np.ndarray) -> Score:
    """A search's metric, with each row's influence on it."""
    score = influence.mean_score(row_losses(metric, observed, predicted))
    return score.root() if metric == "rmse" else score


def _number_measures(
    metric: str, observed: np.ndarray, predicted: np.ndarray, _: Outcome, clusters: Clusters
) -> Iterator[_Measure]:
    for name in dict.fromkeys([metric, "rmse", "mae"]):
        score = metric_score(name, observed, predicted)
        yield (name, ""), score, partial(influence.positive_interval, score, clusters)


def _label_measures(
    metric: str, observed: np.ndarray, risks: np.ndarray, outcome: Outcome, clusters: Clusters
) -> Iterator[_Measure]:
    several = len(outcome.labels) > 2
    for name in dict.fromkeys([metric, "log_loss", "brier"]):
        score = metric_score(name, observed, risks)
        yield _loss((name, ""), score, np.ptp(observed) > 0, clusters)
    if several:
        hits = risks.argmax(axis=1) == observed
        bound = partial(influence.share_interval, hits, clusters)
        yield ("accuracy", ""), influence.mean_score(1.0 * hits), bound
        yield _mean_auroc(observed, risks, clusters)
    for position in _events(outcome):
        label = str(outcome.labels[position]) if several else ""
        risk, events = risks[:, position], observed == position
        area = influence.auroc_score(risk, events)
        yield ("auroc", label), area, partial(influence.auroc_interval, area, events, clusters)
        if several:
            brier = influence.mean_score(np.square(risk - events))
            yield _loss(("brier", label), brier, 0 < events.mean() < 1, clusters)
        for name, fit in _CALIBRATION.items():
            score = fit(risk, events)
            yield (name, label), score, partial(influence.interval, score, clusters)


def _mean_auroc(observed: np.ndarray, risks: np.ndarray, clusters: Clusters) -> _Measure:
    """The mean AUROC of each class against the rest, over the classes that occur."""
    present, counts = np.unique(observed.astype(int), return_counts=True)
    each = [influence.auroc_score(risks[:, label], observed == label) for label in present]
    values, influences = zip(*each, strict=True)
    score = Score(float(np.mean(values)), np.mean(influences, axis=0))
    rarest = observed == present[counts.argmin()]
    return ("auroc", ""), score, partial(influence.auroc_interval, score, rarest, clusters)


def _loss(key: tuple[str, str], score: Score, varied: bool, clusters: Clusters) -> _Measure:
    if not varied:  # rows without a single event say nothing of what an event would cost
        score = Score(score.value, np.full_like(score.influences, np.nan))
    return key, score, partial(influence.positive_interval, score, clusters)


def _events(outcome: Outcome) -> range:
    """The positions of the labels that are set against the rest: all, or the second of two."""
    return range(len(outcome.labels) == 2, len(outcome.labels))


def _curves(
    outcome: Outcome, observed: np.ndarray, risks: np.ndarray, clusters: Clusters
) -> list[pd.DataFrame | None]:
    groups, roc, decisions = {}, {}, {}
    for position in _events(outcome):
        label, risk, events = outcome.labels[position], risks[:, position], observed == position
        groups[label] = calibration.calibration_curve(risk, events, clusters)
        if 0 < events.mean() < 1:
            roc[label] = calibration.roc_curve(risk, events)
            everybody = calibration.decision_curve(np.ones(len(risk)), events)
            decisions[label] = calibration.decision_curve(risk, events).assign(
                treat_all=everybody["net_benefit"], treat_none=0.0
            )
    return [_by_label(tables) if tables else None for tables in (groups, roc, decisions)]


def _by_label(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["label", None]).reset_index("label").reset_index(drop=True)
