"""The study's report."""

import json

import pandas as pd

from covjax.reports.report import Figure, Report, Section
from covjax.reports.search_findings import describe, percent
from covjax.studies.vaccination import figures
from covjax.studies.vaccination.figures import CHECKS, by_country
from covjax.studies.vaccination.lags import MAX_LAG
from covjax.studies.vaccination.records import Vaccination
from covjax.studies.vaccination.tables import best_of_families

_KEYS = {"country": "country", "goal": "goal"}
_UNIT = "In tables and figures, MAPE is a fraction: 0.05 is 5%."
_MEDIANS = "The table has the median MAPE of each country's goals, as a fraction: 0.05 is 5%."


def report(study: Vaccination) -> Report:
    overview = {"score": "shuffled", "paper_score": "the paper"}
    overview |= {name: CHECKS[name] for name in list(CHECKS)[1:]}
    medians = _shown(study.goals, overview).drop(columns="goal").groupby("country", sort=False)
    findings, details = _findings(study.goals)
    return Report(
        title="Vaccinations against cases and deaths",
        findings=findings,
        details=details,
        table=medians.median().reset_index(),
        summary=study.summary(),
        sections=[_data(study), _correlation(study), _papers_protocol(study), _checks(study)],
        files={
            "goals.csv": study.goals,
            "scores.csv": study.scores,
            "results.csv": study.results,
            "cross_correlation.csv": study.cross_correlation,
            "series.csv": study.series,
        },
        model=study.model,
        notes=[_MEDIANS, *study.usage.notes(), *study.notes],
        background=study.credits,
        opening=_checks_figure(study),
        data=study.data,
    )


def _shown(goals: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    table = goals[[*_KEYS, *columns]].rename(columns=columns)
    return table.dropna(axis="columns", how="all")  # the paper's, for other countries


def _findings(goals: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The answer, and a further finding for the page."""

    def among(holds: pd.Series) -> str:
        return f"{holds.sum()} of {len(goals)} goals"

    def median(column: str) -> str:
        return percent(goals[column].median())

    forward, unseen = goals["forward_doses"], goals["held_out"] < goals["held_out_last_value"]
    useful = (forward < goals["forward_day"]) & (forward < goals["last_value"]) & unseen
    findings = [
        f"With the paper's shuffled folds, the best model's median MAPE is {median('score')}; it "
        f"is below 1% in {among(goals['score'] < 0.01)}.",
        "A placebo that knows only the number of the day does as well or better in "
        f"{among(goals['shuffled_day'] <= goals['shuffled_doses'])} (median "
        f"{median('shuffled_day')}, against {median('shuffled_doses')} from doses on its grid).",
        f"Tested on later days, the median MAPE is {median('forward_doses')} from doses, "
        f"{median('forward_day')} from the day, and {median('last_value')} from repeating the last "
        "value.",
        f"Doses pass all three tests on later days (the day, the last value, the last fold) in "
        f"{among(useful)}. " + _verdict(useful),
    ]
    last_fold = (
        "The best of a grid is optimistic. Chosen without the last fold, the model from doses "
        f"beats the last value there in {among(unseen)} (median {median('held_out')} against "
        f"{median('held_out_last_value')})."
    )
    return findings, [last_fold]


def _verdict(useful: pd.Series) -> str:
    caveat = "No result here says whether vaccines work: that needs a comparison group."
    if useful.all():
        return f"They carry information that the calendar lacks. {caveat}"
    where = "In the others" if useful.any() else "So"
    return f"{where} a low shuffled error shows only that both series move with time. {caveat}"


def _data(study: Vaccination) -> Section:
    key = (
        "A goal is a count of doses (V vaccinated, FV fully vaccinated, B boosters) and an outcome "
        "(C cases, D deaths)."
    )
    caption = "The series, from each country's first vaccination."
    return Section("Data", [key, by_country("series", caption, figures.counts, study.series)])


def _correlation(study: Vaccination) -> Section:
    text = (
        "The paper takes the lag at which its cross-correlation peaks, which is 0 in "
        f"{(study.goals['lag'] == 0).sum()} of {len(study.goals)} goals. For counts that only "
        "grow, that peak mostly measures how far the series overlap. The forward-chained folds "
        f"each choose a lag of 0 to {MAX_LAG} days on their own training days."
    )
    columns = {"lag": "lag", "r": "Pearson's r", "paper_r": "the paper's r"}
    columns |= {"r_day": "r with the day", "forward_lags": "lags in forward folds"}
    caption = "The paper's equation 1, normalised as in its equation 2."
    figure = by_country("cross_correlation", caption, figures.correlations, study.cross_correlation)
    return Section("Cross-correlation", [text, figure, _shown(study.goals, columns)])


def _papers_protocol(study: Vaccination) -> Section:
    text = f"Five shuffled folds; grid: {study.grid}. {_UNIT}"
    if len(reported := study.goals["paper_score"].dropna()):
        text += (
            " The paper claims errors below 1% throughout, but its equation 15 gives fractions: of "
            f"its {len(reported)} values here, those below 1% number {(reported < 0.01).sum()}."
        )
    scores = best_of_families(study.results).merge(study.goals[[*_KEYS, "paper_score"]])
    caption = "Each family's best score, with its standard error over the folds."
    goals = study.goals.assign(params=[describe(json.loads(p)) for p in study.goals["params"]])
    columns = {"model": "model", "score": "MAPE (fraction)", "standard_error": "standard error"}
    columns |= {"paper_model": "paper's model", "paper_score": "paper's MAPE", "params": "settings"}
    figure = by_country("families", caption, figures.families, scores)
    return Section("The paper's protocol", [text, figure, _shown(goals, columns)])


def _checks(study: Vaccination) -> Section:
    text = (
        "Shuffled folds test each day between its neighbours, so any input that grows with time "
        "can place it. Forward-chained folds train on earlier days only. The held-out columns are "
        "the last such fold, for the model chosen on the other four. Grid for all columns: "
        f"{study.check_grid}. {_UNIT}"
    )
    columns = CHECKS | {
        "held_out": "held out, doses",
        "held_out_last_value": "held out, last value",
    }
    return Section("Checks", [text, _shown(study.goals, columns)])


def _checks_figure(study: Vaccination) -> Figure:
    caption = "The best score from doses and from the day alone, with standard errors."
    return by_country("checks", caption, figures.checks, study.goals)
