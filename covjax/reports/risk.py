"""The report of `covjax risk`."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.risk import OwnRiskModel, PaperModel, Risks
from covjax.reports.predictions import unseen_categories
from covjax.reports.report import Figure, Report, Section


def report(risks: Risks) -> Report:
    summary, alone = risks.summary(), len(risks.people) == 1
    findings = [
        *(_one_person(risks, summary) if alone else _many_people(risks, summary)),
        *_answers(risks, summary),
        risks.notice,
    ]
    caption = "The dotted line parts low from high."
    figure = Figure("risks", caption, partial(_draw, risks), (9, 3))
    return Report(
        title=f"{'Risk' if _is_own(risks) else 'Symptom risk'}: {risks.name}",
        findings=findings,
        table=_tally(risks),
        summary=summary,
        sections=[Section("The risk" if alone else "All people", [figure])],
        files={"risk.csv": risks.people},
        model=risks.model if _is_trained(risks) else None,
        notes=risks.notes,
    )


def _is_trained(risks: Risks) -> bool:
    return not isinstance(risks.model, PaperModel)


def _is_own(risks: Risks) -> bool:
    return isinstance(risks.model, OwnRiskModel)


def _spelt(risks: Risks, value: float) -> str:
    if not _is_trained(risks):
        return f"{value:.4f}"
    # At a low prevalence, one decimal would show both a risk and the threshold as 0.0%.
    return f"{value:.1%}" if value >= 0.01 else f"{100 * value:.2g}%"


def _meaning(risks: Risks) -> str:
    if isinstance(risks.model, OwnRiskModel):
        return f"Chance of {risks.model.event}"
    return "Chance of a positive test" if _is_trained(risks) else "The paper's score"


def _one_person(risks: Risks, summary: dict[str, Any]) -> list[str]:
    findings = [
        f"{_meaning(risks)}: {_spelt(risks, summary['risk'])}. Level: {summary['level']} "
        f"(high is {_spelt(risks, summary['threshold'])} or more)."
    ]
    if summary["flag"]:
        findings.append(f"The model has {summary['flag']}, so the risk may be higher.")
    return findings


def _many_people(risks: Risks, summary: dict[str, Any]) -> list[str]:
    levels = ", ".join(f"{count:,} {level}" for level, count in summary["levels"].items())
    findings = [
        f"{len(risks.people):,} people are scored in risk.csv: {levels}.",
        f"{_meaning(risks)}: {_spelt(risks, summary['mean_risk'])} on average. High is "
        f"{_spelt(risks, summary['threshold'])} or more.",
    ]
    if summary["flagged"]:
        what = "a category" if _is_own(risks) else "a yes"
        findings.append(
            f"Flagged for {what} that the model has no data on: {summary['flagged']:,}. Their "
            "risk may be higher, so none of them is called low."
        )
    return findings


def _answers(risks: Risks, summary: dict[str, Any]) -> list[str]:
    if isinstance(risks.model, OwnRiskModel):
        return unseen_categories(risks.model.encoding.unseen(risks.usage.table))
    findings = [f"Answers used: {', '.join(summary['answers_used']) or 'none'}."]
    if summary["answers_not_used"]:
        findings[0] += f" Not used, for lack of data: {', '.join(summary['answers_not_used'])}."
    if risks.people["unknown_answers"].any():
        findings.append("Unknown answers were averaged over, not taken as no.")
    return findings


def _tally(risks: Risks) -> pd.DataFrame:
    if _is_own(risks):
        names = {"question": "predictor", "answered": "known"}
        return risks.answers.drop(columns="used").rename(columns=names)
    used = risks.answers["used"].map({True: "yes", False: "no"})
    return risks.answers.drop(columns="used").assign(**{"the model uses it": used})


def _draw(risks: Risks, figure: Any) -> None:
    values, threshold = risks.people["risk"].to_numpy(), risks.model.threshold
    # The paper reports scores from 0.5070 to 0.5127, and the axis shows at least that range.
    span = (0, 1) if _is_trained(risks) else (min(0.5069, values.min()), max(0.5128, values.max()))
    axes = figure.subplots()
    axes.stairs(*np.histogram(values, 50, span), fill=True)
    axes.axvline(threshold, color="black", linestyle=":")
    axes.set(xlabel=_meaning(risks), ylabel="People")
    axes.locator_params(axis="y", integer=True)
