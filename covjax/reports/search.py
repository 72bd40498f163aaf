"""The report of `covjax search`."""

import functools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.search import Search
from covjax.analyses.search.metrics import METRICS
from covjax.reports.figures import COLOURS, GREY
from covjax.reports.report import Figure, Report, Section, number

_FOLDS = {"shuffled": "shuffled", "forward": "forward-chained", "group": "grouped"}
_SHOWN, _POINTS = 15, 3000


def report(search: Search) -> Report:
    results = search.results
    scored = results[results["status"] == "ok"].drop_duplicates("fit")
    families = _table(search, scored.drop_duplicates("model"))
    baseline = search.baseline
    families.loc[len(families)] = [
        "baseline",
        baseline["score"],
        baseline["standard_error"],
        baseline["name"],
    ]
    caption = (
        "A dot for each distinct candidate's cross-validated score; the worst may lie off scale."
    )
    spread = Figure("scores", caption, functools.partial(_draw_scores, search, scored), (9, 3))
    sections = [Section("The grid", [spread, _table(search, scored.head(_SHOWN))])]
    if search.held_out:
        caption = "The winner's predictions for rows that took no part in choosing or fitting it."
        figure = Figure("held_out", caption, functools.partial(_draw_held_out, search))
        sections.append(Section("Held-out rows", [figure]))
    return Report(
        title=f"Grid search for {search.target} in {search.name}",
        findings=_findings(search),
        table=families,
        summary=search.summary(),
        sections=sections,
        files={"results.csv": results, "rows.csv": search.rows},
        model=search.model,
        notes=[*search.usage.notes(), *search.notes, *_unscored(results)],
    )


def describe(params: Mapping[str, Any]) -> str:
    """Settings as they would stand in a grid file."""
    return ", ".join(
        f"{k}={json.dumps(v, default=str)}".replace('"', "") for k, v in params.items()
    )


def percent(fraction: float) -> str:
    return f"{number(100 * fraction)}%"


def _table(search: Search, results: pd.DataFrame) -> pd.DataFrame:
    table = results[["model", "score", "standard_error"]].reset_index(drop=True)
    table.columns = ["model", METRICS[search.metric], "standard error"]
    return table.assign(settings=[describe(json.loads(params)) for params in results["params"]])


def _findings(search: Search) -> list[str]:
    summary, best, baseline = search.summary(), search.best, search.baseline
    metric, shown = search.metric.upper(), percent if search.metric == "mape" else number
    settings = describe(best["params"]) or "its defaults"
    findings = [
        f"The best of {summary['candidates']:,} candidates ({summary['distinct']:,} distinct, "
        f"{summary['fits']:,} fits) is {best['model']} with {settings}.",
        f"Over {search.folds} {_FOLDS[search.cv]} folds its {metric} is {shown(best['score'])} ± "
        f"{shown(best['standard_error'])} (standard error), against {shown(baseline['score'])} for "
        f"the baseline, the {baseline['name']}.",
    ]
    if not (held := search.held_out):
        return [*findings, "No rows were held out, and the best of many scores is optimistic."]
    verdict = "beats" if held["score"] < held["baseline"] else "does not beat"
    return [
        *findings,
        f"On {held['rows']:,} rows that took no part in choosing it, its {metric} is "
        f"{shown(held['score'])}, which {verdict} the baseline's {shown(held['baseline'])}.",
    ]


def _unscored(results: pd.DataFrame) -> list[str]:
    skipped = results.loc[results["status"] == "skipped", "reason"].value_counts()
    notes = [f"Candidates skipped because {why}: {count:,}." for why, count in skipped.items()]
    if diverged := (results["status"] == "diverged").sum():
        notes.append(f"Candidates that diverged, and so cannot win: {diverged:,} (results.csv).")
    return notes


def _draw_scores(search: Search, scored: pd.DataFrame, canvas: Any) -> None:
    axes, baseline = canvas.subplots(), search.baseline["score"]
    families = list(scored.groupby("model", sort=False)["score"])
    for place, (_, scores) in enumerate(families):
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(scores))
        axes.scatter(scores, place + jitter, 14, COLOURS[0], alpha=0.6, linewidths=0)
    axes.axvline(baseline, color=COLOURS[1], label=f"baseline: {search.baseline['name']}")
    bests = [baseline, *(scores.min() for _, scores in families)]
    if min(bests) > 0:
        axes.set(xscale="log", xlim=(min(bests) / 1.3, max(bests) * 3))
    axes.set_yticks(range(len(families)), [str(model) for model, _ in families])
    axes.set(xlabel=METRICS[search.metric], ylim=(len(families) - 0.5, -0.5))
    canvas.legend(loc="outside upper right")


def _draw_held_out(search: Search, canvas: Any) -> None:
    rows = search.rows[search.rows["fold"] == "held out"]
    rows, axes = rows.iloc[:: -(-len(rows) // _POINTS)], canvas.subplots()
    axes.scatter(rows["observed"], rows["held_out_prediction"], 12, alpha=0.7, linewidths=0)
    ends = rows["observed"].min(), rows["observed"].max()
    axes.plot(ends, ends, color=GREY, linewidth=1)
    axes.set(xlabel=f"observed {search.target}", ylabel="predicted")
