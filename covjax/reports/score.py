"""The report of `covjax score`, and the parts that a backtest's report shares with it."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from covjax.data.usage import listed
from covjax.reports import score_figures
from covjax.reports.figures import COLOURS
from covjax.reports.report import Figure, Report, Section, number
from covjax.reports.score_figures import PART_NAMES, by_horizon

if TYPE_CHECKING:
    from covjax.analyses.score import Scores

SCORES_EXPLAINED = (
    "The weighted interval score (WIS) is an absolute error for a whole distribution, in the "
    "target's units. It is the sum of a forecast's spread and of penalties for being too high "
    "and too low. Large locations dominate it; on the log scale, all count alike."
)
_SKILL_EXPLAINED = (
    "Models forecast different tasks, so each pair is compared on the tasks that both forecast "
    "from the same data. A model's skill is the geometric mean of its ratios to all models, over "
    "the baseline's. At 0.8, its scores are typically 20% lower than the baseline's."
)

_METRICS = {"wis": "WIS", "crps": "CRPS", "absolute_error": "absolute error"}
_HEADINGS = {
    "relative_skill": "skill",
    "relative_skill_log": "log skill",
    **_METRICS,
    **PART_NAMES,
    "wis_log": "log WIS",
    "coverage_50": "in 50%",
    "coverage_95": "in 95%",
    "relative_wis": "relative",
    "relative_crps": "skill, CRPS",
    "relative_absolute_error": "skill, median",
}
_COUNTS = {
    "other_rows": "Rows that hold nothing to score, such as categories or missing values",
    "without_observation": "Forecasts left out for want of an observation",
    "without_intervals": "Forecasts left out because their levels do not pair up into intervals",
    "crossing": "Forecasts whose quantiles cross, scored as they are",
    "not_ranked": "Forecasts that are scored but not ranked, as no other model has their task",
}
# The findings name at most this many models, and the notes this many skipped files.
_MOST_TOLD, _MOST_SKIPPED_NOTES = 4, 3
# A hub's scores go into a Parquet file if they have more rows than this. A judgement.
# As CSV, they would take longer to write than to compute.
_MOST_CSV_ROWS = 250_000


def report(result: "Scores") -> Report:
    overall, targets = result.ranking(), ["target"] * (result.rows["target"].nunique() > 1)
    horizons, rounds = result.ranking("horizon"), result.ranking("round")
    locations = result.ranking(*targets, "location")
    shown = result.ranking(*targets) if targets else overall
    ranked = result.baseline is not None and overall["relative_skill"].count() > 1
    sections = _over_time(result, overall, {"round": rounds, "horizon": horizons}) if ranked else []
    if result.metric == "wis" and not targets and _on_same_tasks(overall):
        figure = by_horizon(horizons[horizons["wis"].notna()])
        sections.append(Section("The parts of the score", [figure, headed(_parts(overall))]))
    if not ranked and not sections:
        figure = score_figures.spread(result.rows, result.metric, _METRICS[result.metric])
        sections.append(Section("Each forecast's score", [figure]))
    sections.append(Section("The scores", [SCORES_EXPLAINED, _SKILL_EXPLAINED]))
    if result.skipped:
        faults = pd.DataFrame(result.skipped.items(), columns=["file", "fault"])
        sections.append(Section("Files that were skipped", [faults]))
    if not targets:
        locations.insert(0, "target", result.rows["target"].iloc[0])
    files = {"ranking.csv": shown, "horizons.csv": horizons, "rounds.csv": rounds}
    large = "files" in result.data and len(result.rows) > _MOST_CSV_ROWS
    files |= {"locations.csv": locations, "scores.parquet" if large else "scores.csv": result.rows}
    return Report(
        title=f"Scores of {result.data['name']}",
        findings=_findings(result, shown),
        table=_table(shown, result.metric),
        summary=result.summary(),
        sections=sections,
        files=files,
        notes=_notes(result),
        opening=main_figure(result) if ranked else None,
    )


def main_figure(result: "Scores") -> Figure:
    return score_figures.ranking(result.ranking(), result.baseline or "", result.own)


def _over_time(
    result: "Scores", overall: pd.DataFrame, cuts: dict[str, pd.DataFrame]
) -> list[Section]:
    cuts = {column: cut for column, cut in cuts.items() if cut[column].nunique() > 1}
    models = [m for m in overall.dropna(subset="relative_skill")["model"] if m != result.baseline]
    leaders = sorted(models, key=lambda model: model not in result.own)[: len(COLOURS) - 1]
    if not cuts:
        return []
    figure = score_figures.skill_lines(cuts, leaders, result.baseline or "")
    return [Section("Skill over time and by horizon", [figure])]


def _on_same_tasks(table: pd.DataFrame) -> bool:
    """Whether the models' means can be compared: they are on the same tasks and levels."""
    same_levels = "shared_wis" not in table or np.allclose(
        table["shared_wis"], table["wis"], equal_nan=True
    )
    return bool((table["share"] == 1).all() and same_levels)


def _parts(overall: pd.DataFrame) -> pd.DataFrame:
    return overall[["model", "wis", *PART_NAMES, "wis_log"]].dropna(subset="wis")


def _table(ranking: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Mean scores stand side by side only if they are on the same tasks."""
    skills = ["relative_skill", "low", "high", "relative_skill_log"]
    if ranking[metric].isna().any():
        skills += ["relative_crps", "relative_absolute_error"]
    comparable = _on_same_tasks(ranking) or ranking["relative_skill"].isna().all()
    kinds = list(_METRICS) if ranking[metric].isna().any() else [metric]
    means = kinds if comparable else ["common"]
    last = ["coverage_50", "coverage_95", "share", "forecasts"]
    table = ranking.filter(["target", "model", *skills, *means, *last]).dropna(axis=1, how="all")
    return table.rename(columns=_HEADINGS | {"common": f"{_METRICS[metric]}, common"})


def _findings(result: "Scores", shown: pd.DataFrame) -> list[str]:
    others = shown[shown["model"] != result.baseline]
    others = others if len(others) else shown
    told = others["model"].isin(result.own) | (others.index == others.index[0])
    # The table has the others. Targets are ranked apart, so each has a leader of its own.
    told |= ~others["target"].duplicated() if "target" in others else False
    rows = others[told].head(_MOST_TOLD)
    findings = [_finding(row, result, shown) for _, row in rows.iterrows()]
    findings += [
        f"{model} has no score: {why}."
        for model, why in result.left_out.items()
        if model in result.own
    ]
    if result.skipped:
        findings.append(f"Broken files that were skipped: {len(result.skipped):,}.")
    return findings


def _finding(row: pd.Series, result: "Scores", table: pd.DataFrame) -> str:
    metric = next(name for name in (result.metric, *_METRICS) if pd.notna(row.get(name)))
    what = f" of {row['target']}" if "target" in row else ""
    count = f"{row['forecasts']:,} forecast{'s' * (row['forecasts'] > 1)}{what}"
    # Means on different tasks would invite a comparison that they cannot bear.
    alone = _on_same_tasks(table) or pd.isna(row["relative_skill"])
    text = f"{row['model']}: " + f"{_METRICS[metric]} {number(row[metric])} over " * alone + count
    rivals = table[table["target"] == row["target"]] if what else table
    if pd.notna(skill := row["relative_skill"]) and row["model"] != result.baseline:
        rank, size = (rivals["relative_skill"] < skill).sum() + 1, rivals["relative_skill"].count()
        text += f", ranked {rank} of {size}, with a skill of {skill:.2f}"
        if pd.notna(row.get("low")):
            text += f" (95% interval {row['low']:.2f} to {row['high']:.2f})"
        text += f" relative to {result.baseline}"
    if pd.notna(row["coverage_95"]):
        text += f". Its 95% intervals held {row['coverage_95']:.0%} of the outcomes"
    return text + "."


def _notes(result: "Scores") -> list[str]:
    notes, counts, reasons = [], result.counts, dict[str, list[str]]()
    if result.baseline:
        notes.append(
            f"Skill is on the {_METRICS[result.metric]}, pairwise and relative to "
            f"{result.baseline}. Lower is better."
        )
    overall = result.ranking()
    if not _on_same_tasks(overall) and overall["common"].notna().any():
        notes.append("The mean score is on the common tasks: those that every model forecast.")
    if result.baseline and (apart := list(overall["model"][overall["relative_skill"].isna()])):
        notes.append(f"Not ranked, for want of such scores on the others' tasks: {listed(apart)}.")
    for model, why in result.left_out.items():
        reasons.setdefault(why, []).append(model)
    notes += [f"No score for {', '.join(models)}: {why}." for why, models in reasons.items()]
    skipped = [f"Skipped {path}: {why}" for path, why in result.skipped.items()]
    notes += skipped[:_MOST_SKIPPED_NOTES]
    if result.usage:
        notes.append(f"The truth: {' '.join(result.usage.notes())}")
    notes += dict.fromkeys(result.notes)
    return notes + [f"{text}: {counts[key]:,}." for key, text in _COUNTS.items() if counts[key]]


def compared(own: float, other: float) -> str:
    """How one score stands to another, to go before that one's name.

    >>> compared(3, 4), compared(5, 4), compared(0, 0), compared(1, 0)
    ('25% below', '25% above', 'equal to', 'above')
    """
    if own == other:
        return "equal to"
    size = f"{abs(own / other - 1):.0%} " if other and own < float("inf") else ""
    return size + ("below" if own < other else "above")


def headed(means: pd.DataFrame) -> pd.DataFrame:
    """Mean scores under headings short enough for a terminal."""
    shown = means.drop(columns=["absolute_error", "relative_wis_log"], errors="ignore")
    return shown.rename(columns=_HEADINGS)
