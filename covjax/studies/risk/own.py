"""The study of a table that has predictors of its own, which `covjax.search` carries out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from covjax.analyses.risk import OwnRiskModel
from covjax.analyses.risk.answers import answer_columns
from covjax.analyses.search import Search, search
from covjax.analyses.search.problem import read_problem
from covjax.data import Table
from covjax.data.cells import fold, quote
from covjax.data.conventions import as_names
from covjax.data.usage import listed
from covjax.errors import InputError
from covjax.execution import Runner
from covjax.options import option
from covjax.reports.report import Report
from covjax.results import Result
from covjax.studies.risk.records import NO_RESULT, RESULTS, date_column, outcome_column


class NamedColumns(NamedTuple):
    """What the user said of the table's columns, as `covjax.search` takes it."""

    target: str | None
    features: Sequence[str] | None
    time: str | None
    unit: str | None
    event: str | None

    @property
    def names_any(self) -> bool:
        return any(value is not None for value in self)


@dataclass(frozen=True, repr=False)
class OwnRiskStudy(Result):
    """A blend on the table's own predictors, and how it does on held-out people.

    Attributes:
        search: the candidates, the held-out scores and curves, and the predictors' importance.
        model: the blend, refitted on every row, for `covjax.risk`.
    """

    reported_by = "studies.risk.own:report"

    search: Search
    model: OwnRiskModel

    def summary(self) -> dict[str, Any]:
        summary, held = self.search.summary(), self.search.examination
        assert held is not None
        events = held.observed == 1
        high = held.predictions.iloc[:, -1].to_numpy() >= self.model.threshold
        models = held.assessment.summary()
        models["blend"] |= {
            "threshold": self.model.threshold,
            "sensitivity": high[events].mean() if events.any() else np.nan,
            "specificity": 1 - high[~events].mean() if not events.all() else np.nan,
        }
        return summary | {
            "data": {"name": self.search.name, "rows": self.search.usage.table.rows_read},
            "answers_used": summary["features"],
            "test": {"rows": len(events), "positives": int(events.sum())},
            "models": models,
        }


def run_if_own(table: Table, named: NamedColumns, seed: int, runner: Runner) -> OwnRiskStudy | None:
    """The study, or None if the table's only predictors are answers for the symptom network."""
    target = table.column(named.target) if named.target else outcome_column(table)
    time = table.column(named.time) if named.time else date_column(table)
    answers = set(answer_columns(table).values())
    if not named.names_any and answers.issuperset(set(table.columns) - {target, time}):
        return None
    codes, levels = table.levels(target)
    words = np.array([fold(level) for level in levels])
    table = table.take(~np.isin(words, list(NO_RESULT))[codes], "they have no result")
    positive = (level for level, word in zip(levels, words, strict=True) if RESULTS.get(word))
    event = named.event or next(positive, None)
    is_guessed = time and not named.time and time not in as_names(named.features)
    # A risk model is for new people. So a patient's rows stay together, unless a time is named.
    undated = table.written_with(ignore=(*table.conventions.ignore, time)) if is_guessed else table
    problem = read_problem(undated, target, named.features, named.time, named.unit, event=event)
    by_unit = problem.cv == "group" and not named.time
    clusters = [name for name, role in problem.usage.roles.items() if role == "cluster"]
    unit = named.unit or (clusters[0] if by_unit and time else None)
    # The other columns may all be ids or free text.
    if not named.names_any and answers.issuperset(problem.encoding.columns):
        return None
    labels = problem.outcome.labels
    if len(labels) != 2:
        held = listed([quote(label) for label in labels]) or "other numbers"
        raise InputError(
            f"{table.name}: a risk needs an outcome with two values, such as 1 and 0, but "
            f"{quote(target)} has {held}. If it has two codes, name the one at risk with "
            f"{option('event')}. Or name another {option('target')}, or use covjax's search, "
            "which predicts any outcome."
        )
    roles = named._replace(target=target, time=time, unit=unit, event=event)._asdict()
    found = search(
        table, **roles, cv="group" if unit and by_unit else None, seed=seed, runner=runner
    )
    population, share = f"people like those in {table.name}", float(problem.targets.mean())
    model = OwnRiskModel(found.model, f"{target} = {labels[1]}", population, share)
    return OwnRiskStudy(found, model)


def report(study: OwnRiskStudy) -> Report:
    """The search's report, with the risk model and what its threshold does."""
    summary, searched = study.summary(), study.search.report()
    blend, findings = summary["models"]["blend"], list(searched.findings)
    if not np.isnan(blend["sensitivity"] + blend["specificity"]):
        findings.append(
            f"Calling a risk of {blend['threshold']:.1%} or more high, it finds "
            f"{blend['sensitivity']:.1%} of the cases and clears {blend['specificity']:.1%} of "
            "the others."
        )
    return replace(
        searched,
        title=f"Risk of {study.model.event} in {study.search.name}",
        findings=findings,
        summary=summary,
        model=study.model,
    )
