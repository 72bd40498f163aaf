"""`covjax.risk`: score a table of people."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.risk.answers import (
    QUESTIONS,
    Answers,
    as_people,
    read_answers,
)
from covjax.analyses.risk.coding import read_coding
from covjax.analyses.risk.models import PaperModel, RiskModel
from covjax.analyses.risk.own import OwnRiskModel
from covjax.data import Table, TableLike, as_table
from covjax.data.usage import Usage
from covjax.data.vocabulary import suggests
from covjax.errors import InputError
from covjax.options import either, option
from covjax.results import Result
from covjax.saving import load

SHIPPED = Path(__file__).with_name("israel")

Model = RiskModel | OwnRiskModel | PaperModel


@dataclass(frozen=True, repr=False)
class Risks(Result):
    """People's risks.

    Attributes:
        people: in the table's order, each person's `row`, their id if the table has one, and
            the columns of `Scorer.assess`.
        answers: for each question or predictor, how many answered it, and whether it was used.
    """

    reported_by = "reports.risk:report"

    name: str
    people: pd.DataFrame
    answers: pd.DataFrame
    model: Model
    usage: Usage

    @property
    def notes(self) -> list[str]:
        return self.usage.notes()

    @property
    def notice(self) -> str:
        """What the numbers are, and what they are not."""
        if not isinstance(self.model, PaperModel):
            return self.model.notice
        return (
            "This is the paper's score: a research figure, not a probability and not a diagnosis. "
            f"Its codes, on which low and high depend, are {self.model.coding.origin}."
        )

    def summary(self) -> dict[str, Any]:
        answered = self.answers[self.answers["answered"] > 0]
        summary = {
            "data": {"name": self.name, "rows": len(self.people)},
            "used": self.usage.summary(),
            "model": "paper" if isinstance(self.model, PaperModel) else "trained",
            "answers_used": answered["question"][answered["used"]].tolist(),
            "answers_not_used": answered["question"][~answered["used"]].tolist(),
            "threshold": self.model.threshold,
            "mean_risk": float(self.people["risk"].mean()),
            "levels": self.people["level"].value_counts(sort=False).to_dict(),
            "flagged": int(self.people["flag"].notna().sum()),
            "notice": self.notice,
        }
        if len(self.people) == 1:
            risk, level, flag = self.people.iloc[0][["risk", "level", "flag"]]
            flag = None if pd.isna(flag) else flag
            summary |= {"risk": float(risk), "level": level, "flag": flag}
        return summary


def risk(
    table: TableLike,
    *,
    model: str | os.PathLike | Model | None = None,
    coding: str | os.PathLike | None = None,
    prevalence: float | None = None,
) -> Risks:
    """Each person's risk of a positive test, from whichever of the eleven answers they gave.

    An unknown answer is averaged over, weighted by how likely it is given the known ones.
    A model that the risk study trained on other predictors reads those columns instead.

    Args:
        table: a DataFrame or the path of a file, with a row for each person.
        model: by default, the network trained on people tested in Israel in March 2020. Or
            "paper" for the paper's score, or the folder or the `.model` of a risk study.
        coding: a TOML file of codes for the paper's score.
        prevalence: the share of tests that are positive where these people are tested, such as
            0.03. The risks and the threshold move to it from the training records' share.

    Returns:
        `Risks`, whose `people` has each person's `risk` and `level`.

    >>> people = pd.DataFrame({"contact": ["no", "yes", "no"], "fatigue": ["no", "no", "yes"]})
    >>> risk(people).people["level"].tolist()
    ['low', 'high', 'not assessed']
    """
    model = open_model(model, coding, prevalence)
    if isinstance(model, OwnRiskModel):
        table = as_table(table)
        people, tally = model.assess(table), _tally_of_predictors(table, model)
        roles = dict.fromkeys(map(table.column, model.encoding.columns), "predictor")
        unneeded = "the model does not need it"
    else:
        table = as_people(table)
        answers = read_answers(table)
        people, tally = model.assess(answers), _tally(answers, model)
        roles = dict.fromkeys(answers.columns.values(), "answer")
        unneeded = "it is none of the questions"
    # An id is only copied beside the results, so its name can change none of them.
    identity = next((name for name in table.columns if suggests(name, "id")), None)
    if identity:
        people.insert(0, identity, table.texts(identity))
        roles.setdefault(identity, "id")
    people.insert(0, "row", table.row_numbers)
    usage = Usage(table, roles, dict.fromkeys(table.columns, unneeded))
    return Risks(table.name, people, tally, model, usage)


def open_model(
    model: str | os.PathLike | Model | None,
    coding: str | os.PathLike | None,
    prevalence: float | None = None,
) -> Model:
    """The model that the arguments of `risk` name."""
    found = _find_model(model, coding)
    if prevalence is None:
        return found
    if isinstance(found, PaperModel):
        raise InputError(
            f"The paper's score is no probability, so {option('prevalence')} cannot move it. "
            f"Leave out {option('prevalence')} or {option('model', 'paper')}."
        )
    return found.at_prevalence(prevalence)


def _find_model(model: str | os.PathLike | Model | None, coding: str | os.PathLike | None) -> Model:
    if model == "paper":
        return PaperModel(read_coding(coding))
    if coding is not None:
        raise InputError(
            f"{option('coding')} is for the paper's score. Add {option('model', 'paper')}, or "
            "leave it out."
        )
    if model is None or isinstance(model, str | os.PathLike):
        if model is not None and not Path(model).expanduser().is_dir():
            raise InputError(
                f"{option('model')} takes paper, or a risk study's folder. {model} is neither."
            )
        model = load(SHIPPED if model is None else model)
    if not isinstance(model, Model):
        call = either(python="covjax.train('risk')", command="covjax train --study risk")
        raise InputError(f"That is not a risk model. Train one with: {call}")
    return model


def _tally_of_predictors(table: Table, model: OwnRiskModel) -> pd.DataFrame:
    names = [feature.column for feature in model.encoding.features]
    gaps = np.isnan(model.encoding.codes(table)).sum(axis=0)
    tally = {"question": names, "answered": len(table) - gaps, "unknown": gaps, "used": True}
    return pd.DataFrame(tally).sort_values("question", ignore_index=True)


def _tally(answers: Answers, model: RiskModel | PaperModel) -> pd.DataFrame:
    known = {name: np.count_nonzero(~np.isnan(said)) for name, said in answers.values.items()}
    answered = np.array([known.get(name, 0) for name in QUESTIONS])
    return pd.DataFrame(
        {
            "question": list(QUESTIONS),
            "answered": answered,
            "unknown": len(answers) - answered,
            "used": [name in model.questions for name in QUESTIONS],
        }
    )
