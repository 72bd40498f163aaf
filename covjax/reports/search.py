"""The report of `covjax search`."""

import json
from functools import partial

import numpy as np
import pandas as pd

from covjax.analyses.search import Search
from covjax.analyses.search.assessment import Assessment
from covjax.analyses.search.examination import BASELINE, Examination
from covjax.analyses.search.grids import BLEND
from covjax.analyses.search.learning import BEST_SINGLE, PLAIN_BOOSTING
from covjax.analyses.search.metrics import METRICS
from covjax.reports import search_figures as figures
from covjax.reports.figures import COLOURS
from covjax.reports.report import Figure, Report, Section
from covjax.reports.search_findings import describe, details, findings, with_interval

_MEASURES = METRICS | {
    "accuracy": "accuracy",
    "auroc": "AUROC",
    "calibration_intercept": "calibration intercept",
    "calibration_slope": "calibration slope",
}
_SHOWN_CANDIDATES, _SHOWN_COLUMNS = 15, 20
_SHOWN_THRESHOLDS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5]


def report(search: Search) -> Report:
    held, sections, opening = search.examination, [_candidates(search)], None
    files = {"results.csv": search.results, "rows.csv": search.rows}
    if held:
        opening = _opening(search, held)
        sections = [*_held_out_sections(search, held), *sections]
        files |= _held_out_files(held)
    return Report(
        title=f"Predicting {search.target} in {search.name}",
        findings=findings(search),
        table=_overview(search),
        summary=search.summary(),
        sections=sections,
        files=files,
        model=search.model,
        notes=[*search.usage.notes(), *search.notes, *_unscored(search.results)],
        opening=opening,
        details=details(search),
    )


def _scored(search: Search) -> pd.DataFrame:
    """The distinct candidates that have a score, a blend first."""
    return search.results[search.results["status"] == "ok"].drop_duplicates("fit")


def _overview(search: Search) -> pd.DataFrame:
    """The choice and what it is set beside, in the folds and on the held-out rows."""
    scored, metric, held = _scored(search), METRICS[search.metric], search.examination
    if search.best["model"] == BLEND:
        singles = scored[scored["model"] != BLEND]
        plain = singles[(singles["model"] == "boosting") & (singles["params"] == "{}")]
        in_folds = {BLEND: search.best["score"], BEST_SINGLE: singles["score"].iloc[0]}
        if len(plain):
            in_folds[PLAIN_BOOSTING] = plain["score"].iloc[0]
    else:
        in_folds = scored.drop_duplicates("model").set_index("model")["score"].to_dict()
    table = pd.DataFrame({f"{metric}, folds": in_folds | {BASELINE: search.baseline["score"]}})
    if held:
        scores = pd.DataFrame(held.assessment.summary()).T
        table[f"{metric}, held out"] = scores[search.metric]
        if held.labels:
            for measure in scores.filter(["auroc", "brier", "accuracy"]):
                table[_MEASURES[measure]] = scores[measure]
        else:
            table["95% low"] = scores[f"{search.metric}_low"]
            table["95% high"] = scores[f"{search.metric}_high"]
    return table.reset_index(names="model")


def _opening(search: Search, held: Examination) -> Figure:
    scores = held.assessment
    if not held.labels:
        rows = held.predictions.assign(observed=held.observed)
        caption = "The held-out rows, which took no part in choosing or fitting the model."
        return Figure("held_out", caption, partial(figures.draw_numbers, rows, search.target))
    caption = (
        "The held-out rows. On the right they are grouped by risk, with 95% intervals. On the "
        "diagonal, a risk of 20% comes true for one row in five."
    )
    if len(held.labels) > 2:
        caption += f" Each class is set against the rest; up to {len(COLOURS)} are drawn."
    draw = partial(figures.draw_roc_and_calibration, scores.roc, scores.calibration)
    return Figure("held_out", caption, draw)


def _held_out_sections(search: Search, held: Examination) -> list[Section]:
    sections = [_scores(search, held)]
    if held.assessment.decisions is not None:
        sections.append(_decisions(held.assessment.decisions))
    if held.importance is not None:
        sections.append(_importance(held.importance, METRICS[search.metric]))
    return sections


def _held_out_files(held: Examination) -> dict[str, pd.DataFrame]:
    tables = {
        "metrics.csv": held.assessment.scores,
        "roc.csv": held.assessment.roc,
        "calibration.csv": held.assessment.calibration,
        "decision_curve.csv": held.assessment.decisions,
        "importance.csv": held.importance,
    }
    return {name: table for name, table in tables.items() if table is not None}


def _scores(search: Search, held: Examination) -> Section:
    scores, metric = held.assessment, search.metric
    first, *others = scores.models
    table = pd.DataFrame({model: _column(scores, model) for model in scores.models})
    gaps = (with_interval(scores.difference(metric, model)) for model in others)
    table.loc[f"{METRICS[metric]} minus the {first}'s"] = ["", *gaps]
    text = (
        "Brackets hold 95% intervals. The last row compares the models on the same rows, so it "
        "can show a difference even where their own intervals overlap."
    )
    items: list[str | pd.DataFrame] = [text, table.reset_index(names="measure")]
    if len(held.labels) > 2:
        classes = pd.DataFrame({label: _column(scores, first, label) for label in held.labels}).T
        classes.insert(0, "rows", pd.Series(held.labels))
        items += ["Each class against the rest:", classes.reset_index(names="class")]
    return Section("Held-out scores", items)


def _column(assessment: Assessment, model: str, label: str = "") -> dict[str, str]:
    """One model's measures as text."""
    scores = assessment.scores
    measures = scores.loc[(scores["model"] == model) & (scores["label"] == label), "measure"]
    return {_MEASURES[one]: with_interval(assessment.of(one, model, label)) for one in measures}


def _decisions(decisions: pd.DataFrame) -> Section:
    text = (
        "Suppose that you treat everybody whose risk reaches a threshold. A threshold of 10% says "
        "that finding one case is worth treating nine people needlessly. The net benefit is the "
        "share of people who are rightly treated, less that cost. The model helps at the "
        "thresholds where its curve lies above both others."
    )
    labels = min(decisions["label"].nunique(), len(COLOURS))
    draw = partial(figures.draw_decisions, decisions)
    inches = (7, 3.6) if labels == 1 else (9, 3 if labels <= 4 else 5.5)
    items: list[str | pd.DataFrame | Figure] = [
        text,
        Figure("decision_curve", "Net benefit on the held-out rows.", draw, inches),
    ]
    if labels == 1:
        table = decisions[np.isin(decisions["threshold"], _SHOWN_THRESHOLDS)]
        table = table.drop(columns=["label", "treat_none"])
        table["threshold"] = table["threshold"].map("{:.0%}".format)
        names = {"net_benefit": "net benefit", "treat_all": "net benefit of treating all"}
        items.append(table.rename(columns=names))
    return Section("Decision curve", items)


def _importance(importance: pd.DataFrame, metric: str) -> Section:
    text = (
        "Each column is shuffled among the held-out rows in turn. The rise in error shows what "
        "this model relies on, and not what causes the outcome. Columns that say the same thing "
        "share their importance. Check that each one near the top is known before the outcome is."
    )
    shown = importance.head(_SHOWN_COLUMNS)
    caption = "With 95% intervals."
    if len(shown) < len(importance):
        caption += f" All {len(importance):,} columns are in importance.csv."
    draw = partial(figures.draw_importance, shown, metric)
    figure = Figure("importance", caption, draw, (7, 1 + 0.22 * len(shown)))
    return Section("Permutation importance", [text, figure])


def _candidates(search: Search) -> Section:
    scored, metric = _scored(search), METRICS[search.metric]
    caption = "A dot for each candidate's cross-validated score; the worst may lie off scale."
    draw = partial(figures.draw_candidates, scored, search.baseline["score"], metric)
    # The best of each family and the members of a blend are shown wherever they rank.
    is_shown = (np.arange(len(scored)) < _SHOWN_CANDIDATES) | ~scored["model"].duplicated()
    if "share" in scored:
        is_shown |= scored["share"] > 0
    shown = scored[is_shown]
    table = shown.filter(["model", "score", "standard_error", "share"])
    table = table.rename(columns={"score": metric, "standard_error": "standard error"})
    table["settings"] = [
        "" if model == BLEND else describe(json.loads(params))
        for model, params in zip(shown["model"], shown["params"], strict=True)
    ]
    return Section("Candidates in the folds", [Figure("scores", caption, draw, (9, 3)), table])


def _unscored(results: pd.DataFrame) -> list[str]:
    skipped = results.loc[results["status"] == "skipped", "reason"].value_counts()
    notes = [f"Candidates skipped because {why}: {count:,}." for why, count in skipped.items()]
    if diverged := (results["status"] == "diverged").sum():
        notes.append(f"Candidates that diverged, and so cannot win: {diverged:,} (results.csv).")
    return notes
