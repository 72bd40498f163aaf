"""Train on earlier tests, and judge on later ones."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.risk import PaperModel, RiskModel, training
from covjax.analyses.risk.answers import QUESTIONS
from covjax.analyses.risk.coding import read_coding
from covjax.data import TableLike, as_table
from covjax.data.sources import Source, open_data
from covjax.data.sources.symptoms import ISRAEL, ISRAEL_LONG, has_published_layout
from covjax.data.usage import Usage
from covjax.errors import check_seeds
from covjax.execution import Runner, with_progress
from covjax.options import option
from covjax.results import Result
from covjax.studies.risk import evaluation
from covjax.studies.risk.own import NamedColumns, OwnRiskStudy, run_if_own
from covjax.studies.risk.records import Cohort, read_records, split

# The split of Zoabi, Deri-Rozov and Shomron, who published these records in English.
TRAINING_DAYS = "2020-03-22", "2020-03-31"
TEST_DAYS = "2020-04-01", "2020-04-07"
LATER_DAYS = "2020-04-08", "2020-11-12"


@dataclass(frozen=True, repr=False)
class RiskStudy(Result):
    """The models "network", "logistic", "paper" and "baseline" on the held-out tests.

    Attributes:
        model: the trained network.
        metrics: AUROC, Brier score, and the network's gain in AUROC, with 95% intervals.
        thresholds: sensitivity and specificity at a few thresholds; `roc` has them at all.
        months: for the source israel, `metrics` in each later month of israel-long.
    """

    reported_by = "studies.risk.page:report"

    name: str
    rows: int
    training: Cohort
    test: Cohort
    model: RiskModel
    paper: PaperModel
    metrics: pd.DataFrame
    calibration: pd.DataFrame
    thresholds: pd.DataFrame
    roc: pd.DataFrame
    months: pd.DataFrame | None
    sources: list[Source]
    usage: Usage

    def summary(self) -> dict[str, Any]:
        own = self.thresholds[self.thresholds["own"]].drop(columns="own").set_index("model")
        models = self.metrics.set_index("model").join(own)
        return {
            "data": {"name": self.name, "rows": self.rows},
            "used": self.usage.summary(),
            "answers_used": [name for name in QUESTIONS if name in self.model.questions],
            "training": _describe(self.training),
            "test": _describe(self.test),
            "models": models.to_dict("index"),
            "later_months": [] if self.months is None else self.months.to_dict("records"),
        }


def run(
    *,
    data: TableLike = ISRAEL.name,
    target: str | None = None,
    features: Sequence[str] | None = None,
    time: str | None = None,
    unit: str | None = None,
    event: str | None = None,
    seeds: int = training.STARTS,
    epochs: int = training.EPOCHS,
    coding: str | os.PathLike | None = None,
    seed: int = 0,
    runner: Runner | None = None,
    progress: bool = False,
) -> RiskStudy | OwnRiskStudy:
    """Train a risk model on earlier people, and judge it on people whom it has not seen.

    On the paper's eleven answers, this trains the paper's architecture and logistic regression,
    and sets them beside the paper's fixed network. A table with any other predictor goes through
    `covjax.search` instead. So does any table, once one of its columns or its `event` is named.

    Args:
        data: "israel", which is trained on 22 to 31 March 2020 and tested on 1 to 7 April. Or
            "israel-long" or your own table, whose last days are tested if it has dates.
        target: the outcome; by default, the column named outcome, result or positive.
        features: the predictors; by default, all columns of measurements or categories.
        time: the dates; by default, the column named date, test_date or day.
        unit: a column, such as a patient's id, whose rows belong in one fold.
        event: of the outcome's two labels, the one whose risk is wanted; by default yes, 1 or
            positive, and else the rarer.
        seeds: how many starts the symptom network gets.
        epochs: how long the symptom network is trained.
        coding: a TOML file of codes for the paper's network.
        seed: of the held-out rows and of every model.
        runner: where the work runs.
        progress: whether to show a progress bar.

    Returns:
        The study's record, whose `model` serves `covjax.risk`.

    Example:
        >>> study = run(data="patients.csv", target="died")  # doctest: +SKIP
        >>> study.summary()["models"]["blend"]["auroc"]  # doctest: +SKIP
    """
    check_seeds(seeds)
    paper, runner = PaperModel(read_coding(coding)), with_progress(runner, progress)
    table, source = open_data(data, [ISRAEL.name, ISRAEL_LONG.name])
    named = NamedColumns(target, features, time, unit, event)
    is_users = named.names_any or not (source or has_published_layout(table))
    if is_users and (own := run_if_own(table, named, seed, runner)):
        if (seeds, epochs, coding) != (training.STARTS, training.EPOCHS, None):
            settings = f"{option('seeds')}, {option('epochs')} and {option('coding')}"
            own.search.notes.append(f"{settings} are for the symptom network, and had no effect.")
        return own
    records, usage = read_records(table, seed)
    if source is ISRAEL:
        earlier, test = records.between(*TRAINING_DAYS), records.between(*TEST_DAYS)
        within = np.isin(usage.table.dates("date"), np.union1d(earlier.days, test.days))
        usage = replace(usage, table=usage.table.take(within, "they lie outside the study's days"))
    else:
        earlier, test = split(records)
    who = "people tested in Israel in 2020" if source else f"people like those in {table.name}"
    network, logistic = training.train(
        earlier.answers,
        earlier.outcomes,
        who,
        # Where a yes goes with fewer positives in Israel, that shows who was tested and what was
        # written down. In other records an answer may truly speak against the disease.
        monotone=source is not None,
        starts=seeds,
        epochs=epochs,
        seed=seed,
        runner=runner,
    )
    models = {"network": network, "logistic": logistic, "paper": paper}
    return RiskStudy(
        name=table.name,
        rows=len(table),
        training=earlier,
        test=test,
        model=network,
        paper=paper,
        metrics=evaluation.metrics(models, test),
        calibration=evaluation.calibration(models, test),
        thresholds=evaluation.by_threshold(models, test, every=False),
        roc=evaluation.by_threshold(models, test, every=True),
        months=evaluation.by_month(models, _later_records()) if source is ISRAEL else None,
        sources=[ISRAEL, ISRAEL_LONG] if source is ISRAEL else [source] if source else [],
        usage=usage,
    )


def _later_records() -> Cohort:
    # The long file revises the short one's days, so only days after both weeks are new.
    return read_records(as_table(ISRAEL_LONG.load()), seed=0)[0].between(*LATER_DAYS)


def _describe(records: Cohort) -> dict[str, Any]:
    positives = int(records.outcomes.positives.sum())
    return {"period": records.period, "rows": records.people, "positives": positives}
