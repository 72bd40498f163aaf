"""The risk study's report."""

from functools import partial
from typing import Any

import pandas as pd

from covjax.analyses.risk.answers import QUESTIONS
from covjax.data.sources import file_hashes
from covjax.reports.figures import COLOURS, GREY
from covjax.reports.report import Figure, Report, Section, number
from covjax.studies.risk.records import Cohort
from covjax.studies.risk.study import RiskStudy

_NAMES = {
    "network": "trained network",
    "logistic": "logistic regression",
    "paper": "the paper's network",
    "baseline": "one risk for all",
}
_COLOURS = {"network": COLOURS[0], "logistic": COLOURS[2], "paper": COLOURS[1], "baseline": GREY}


def report(study: RiskStudy) -> Report:
    files = {
        "metrics.csv": study.metrics,
        "calibration.csv": study.calibration,
        "thresholds.csv": study.thresholds,
        "roc.csv": study.roc,
    }
    findings, details = _findings(study), _details(study)
    sections = [_ranking(study), _calibration(study)]
    if study.months is not None:
        files["months.csv"] = study.months
        details.append(_later_finding(study.months))
        sections.append(_later(study.months))
    coding = f"The codes for the paper's network are {study.paper.coding.origin}."
    credits = dict.fromkeys(source.credit for source in study.sources)
    return Report(
        title=f"Symptom risk: {study.name}",
        findings=findings,
        table=_overview(study.metrics),
        summary=study.summary(),
        sections=sections,
        files=files,
        model=study.model,
        notes=[*study.usage.notes(), *_unused(study)],
        details=details,
        background=[coding, *credits],
        data=file_hashes(study.sources),
    )


def _overview(metrics: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "model": metrics["model"].map(_NAMES),
            "AUROC": metrics["auroc"],
            "95% low": metrics["auroc_low"],
            "95% high": metrics["auroc_high"],
            "Brier": metrics["brier"],
            "calibration error": metrics["calibration_error"],
        }
    )


def _interval(row: pd.Series, key: str) -> str:
    low, high = row[f"{key}_low"], row[f"{key}_high"]
    return "undefined" if pd.isna(low) else f"{low:.3f} to {high:.3f}"


def _tests(records: Cohort) -> str:
    when = "from {} to {}".format(*records.period) if records.period else "drawn at random"
    return f"{records.people:,} tests {when} ({records.outcomes.prevalence:.1%} positive)"


def _findings(study: RiskStudy) -> list[str]:
    metrics = study.metrics.set_index("model")
    return [
        f"Trained on {_tests(study.training)}, and judged on {_tests(study.test)}.",
        *(_comparison(name, metrics.loc[name]) for name in ("paper", "logistic")),
    ]


def _details(study: RiskStudy) -> list[str]:
    summary = study.summary()
    network, paper, baseline = (summary["models"][m] for m in ("network", "paper", "baseline"))
    return [
        f"Answers used: {', '.join(summary['answers_used'])}.",
        f"The trained network's Brier score is {number(network['brier'])}, against "
        f"{number(baseline['brier'])} for giving everybody the same risk. It expected "
        f"{network['mean_risk']:.1%} to be positive.",
        f"Calling a risk of {network['threshold']:.1%} or more high, it {_catches(network)}. The "
        f"paper's threshold {_catches(paper)}, but that depends on the coding.",
    ]


def _comparison(name: str, row: pd.Series) -> str:
    verdict = "no clearly better or worse"
    if row["network_gain_low"] > 0:
        verdict = "better"
    elif row["network_gain_high"] < 0:
        verdict = "worse"
    return (
        f"The trained network ranks people {verdict} than {_NAMES[name]}: its AUROC differs by "
        f"{row['network_gain']:+.3f} (95% interval {_interval(row, 'network_gain')})."
    )


def _catches(model: dict[str, float]) -> str:
    return (
        f"finds {model['sensitivity']:.1%} of the positives and clears "
        f"{model['specificity']:.1%} of the negatives"
    )


def _later_finding(months: pd.DataFrame) -> str:
    network, baseline = (
        months[months["model"] == name].set_index("month") for name in ("network", "baseline")
    )
    wins = (network["brier"] < baseline["brier"]).sum()
    auroc, ratio = network["auroc"], network["mean_risk"] / network["positive"]
    return (
        f"In the later months its AUROC is between {auroc.min():.3f} ({auroc.idxmin()}) and "
        f"{auroc.max():.3f} ({auroc.idxmax()}), and it expects between {ratio.min():.2f} and "
        f"{ratio.max():.2f} times the positives that there were. Its Brier score beats one risk "
        f"for all in {wins} of {len(network)} months."
    )


def _unused(study: RiskStudy) -> list[str]:
    given = study.training.answers.values
    names = [name for name in QUESTIONS if name in given and name not in study.model.questions]
    reason = "Not used, because they do not vary in the training rows"
    return [f"{reason}: {', '.join(names)}."] if names else []


def _ranking(study: RiskStudy) -> Section:
    rows = study.thresholds[study.thresholds["model"] != "logistic"]
    table = rows.drop(columns="own").assign(
        model=rows["model"].map(_NAMES),
        threshold=rows["threshold"].map("{:.4f}".format) + rows["own"].map({True: " *", False: ""}),
    )
    caption = "Each model at every threshold, on the held-out tests. A dot marks its own."
    return Section(
        "Sensitivity and specificity",
        [
            "AUROC is the chance that a person who tested positive has a higher score than one "
            "who tested negative. Below, a star marks the threshold from which the level is high.",
            Figure("roc", caption, partial(_draw_roc, study.roc), (6, 4.2)),
            table,
        ],
    )


def _calibration(study: RiskStudy) -> Section:
    caption = (
        "People binned by risk, with 95% intervals. On the diagonal, a risk of 20% means that one "
        "in five tested positive. The paper's score is no probability."
    )
    draw = partial(_draw_calibration, study.calibration)
    return Section("Calibration", [Figure("calibration", caption, draw, (6, 4.2))])


def _later(months: pd.DataFrame) -> Section:
    wide = months.pivot(index="month", columns="model")
    table = pd.DataFrame(
        {
            "tests": wide["people", "network"].map("{:,}".format),
            "positive": wide["positive", "network"],
            "expected": wide["mean_risk", "network"],
            "AUROC": wide["auroc", "network"],
            "AUROC, logistic": wide["auroc", "logistic"],
            "AUROC, paper": wide["auroc", "paper"],
            "Brier": wide["brier", "network"],
            "Brier, one risk": wide["brier", "baseline"],
        }
    )
    text = "The same models, not trained again, on the tests of israel-long after the test week."
    figure = Figure("months", "Bands are 95% intervals.", partial(_draw_months, months), (9, 3.4))
    return Section("Later months", [text, figure, table.reset_index()])


def _by_model(table: pd.DataFrame) -> list[tuple[pd.DataFrame, dict[str, str]]]:
    """Each model's rows and its style."""
    groups = table.groupby("model", sort=False)
    return [(rows, {"color": _COLOURS[name], "label": _NAMES[name]}) for name, rows in groups]


def _unit_square(figure: Any, xlabel: str, ylabel: str) -> Any:
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    axes.set(xlabel=xlabel, ylabel=ylabel)
    return axes


def _draw_roc(roc: pd.DataFrame, figure: Any) -> None:
    axes = _unit_square(figure, "1 − specificity", "sensitivity")
    for rows, style in _by_model(roc):
        x, y = [*(1 - rows["specificity"]), 0], [*rows["sensitivity"], 0]
        axes.plot(x, y, marker="o", markevery=[*rows["own"], False], **style)
    axes.legend(loc="lower right")


def _draw_calibration(calibration: pd.DataFrame, figure: Any) -> None:
    axes = _unit_square(figure, "mean risk", "share that tested positive")
    for rows, style in _by_model(calibration):
        axes.plot(rows["expected"], rows["observed"], marker="o", markersize=4, **style)
        axes.vlines(rows["expected"], rows["low"], rows["high"], color=style["color"])
    axes.legend(loc="upper left")


def _draw_months(months: pd.DataFrame, figure: Any) -> None:
    months = months.assign(month=pd.to_datetime(months["month"]).dt.strftime("%b"))
    left, right = figure.subplots(1, 2)
    for rows, style in _by_model(months[months["model"] != "baseline"]):
        left.plot(rows["month"], rows["auroc"], marker=".", **style)
        band = rows["month"], rows["auroc_low"], rows["auroc_high"]
        left.fill_between(*band, color=style["color"], alpha=0.2, linewidth=0)
    network = months[months["model"] == "network"]
    right.plot(network["month"], network["mean_risk"], marker=".", label="trained network")
    right.plot(network["month"], network["positive"], marker=".", color="black", label="observed")
    left.set(title="AUROC")
    right.set(title="Share positive", ylim=(0, None))
    left.legend()
    right.legend()
