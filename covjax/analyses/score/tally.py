"""From forecasts with their truth to a table of scores."""

import numpy as np
import pandas as pd

from covjax.analyses.score import accounts
from covjax.analyses.score.baseline import computed_scores, doubt
from covjax.analyses.score.gathering import KEYS, first_rows, level_sets, number_rows, with_columns
from covjax.analyses.score.levels import SHARED, shared_levels
from covjax.analyses.score.matching import Matched
from covjax.analyses.score.pairing import ReferenceDate
from covjax.analyses.score.ranking import METRICS
from covjax.analyses.score.results import Scores
from covjax.analyses.score.scoring import ALL_SCORES, score_blocks
from covjax.analyses.score.sources import Entries
from covjax.data.cells import quote
from covjax.errors import InputError
from covjax.options import option


def tally(
    matched: list[Matched],
    entries: Entries,
    baseline: str,
    baseline_is_named: bool,
    meaning: ReferenceDate | None,
    truth_name: str,
) -> Scores:
    """Score every forecast, and the baseline if it has to be computed."""
    frames = _score_targets(matched)
    every = _joined(frames)
    observed, scored = every["observed"].notna().to_numpy(), _is_scored(every)
    accounts.require_scores(every, observed, scored, truth_name)
    scores = every if scored.all() else every[scored]
    notes = [note for one in matched if one.truth for note in one.truth.notes]
    computed = scores.iloc[:0]
    if baseline not in entries.models:
        rivals, caveats = _compute(baseline, baseline_is_named, meaning, matched, frames)
        computed, notes = _joined(rivals or [computed]), notes + caveats
    elif not (scores["model"] == baseline).any():
        raise InputError(
            f"The baseline {quote(baseline)} has no forecast to score here. Choose another model, "
            f"or persistence, with {option('baseline')}."
        )
    metric = _metric(scores, computed, baseline)
    task_ids = list(dict.fromkeys(name for one in matched for name in one.made.task_ids))
    scores, computed = _with_baseline(scores, computed, baseline, metric, task_ids)
    counts = {
        "other_rows": entries.other_rows,
        "without_observation": int(np.sum(~observed)),
        "without_intervals": int(np.sum(observed & ~scored)),
        "crossing": int(every["cross"].sum()),
        "not_ranked": int(np.sum(~scores["ranked"])) if scores["ranked"].any() else 0,
    }
    return Scores(
        rows=scores,
        computed=computed,
        baseline=baseline if len(computed) or baseline in entries.models else None,
        metric=metric,
        counts=counts,
        left_out=accounts.left_out(entries, every, observed, scored),
        skipped=entries.skipped,
        notes=notes + accounts.remarks(every, observed, matched),
        data=entries.data,
        own=entries.own,
    )


def _score_targets(matched: list[Matched]) -> list[pd.DataFrame]:
    """Each target's forecasts with their outcomes and scores. No two targets share a task."""
    frames, first_task = [], 0
    levels_differ = any(len(level_sets(one.made.blocks)) > 1 for one in matched)
    for made, truth, _ in matched:
        outcomes, tasks = np.full(len(made.keys), np.nan), np.full(len(made.keys), -1)
        if truth:
            outcomes, tasks = truth.outcomes(made.keys), made.keys["task"].to_numpy() + first_task
            first_task = tasks.max() + 1
        columns = {"task": tasks, "observed": outcomes} | score_blocks(made.blocks, outcomes)
        if levels_differ:
            columns |= shared_levels(made.blocks, tasks).scores(made.blocks, outcomes)
        frames.append(with_columns(made.keys, columns))
    return frames


def _compute(
    name: str,
    is_named: bool,
    meaning: ReferenceDate | None,
    matched: list[Matched],
    frames: list[pd.DataFrame],
) -> tuple[list[pd.DataFrame], list[str]]:
    """A computed baseline's scores for each target that it can have, and notes on it."""
    found, notes = [], []
    for (made, _, history), rows in zip(matched, frames, strict=True):
        if history is None:
            continue
        if question := doubt(made.keys, history, meaning):
            if is_named:
                raise InputError(question)
            notes.append(question)
            continue
        own = computed_scores(name, rows, made.blocks, history, meaning)
        found.append(own[_is_scored(own)])
        if not len(found[-1]):
            notes.append(f"The truth has too little history for {name} to be the baseline.")
        elif history.versions is None:
            notes.append(f"The truth has no versions, so {name} saw any later revisions.")
    return found, notes


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


def _is_scored(rows: pd.DataFrame) -> np.ndarray:
    return np.any([rows[metric].notna() for metric in METRICS if metric in rows], axis=0)


def _metric(scores: pd.DataFrame, computed: pd.DataFrame, baseline: str) -> str:
    own = (scores["model"] == baseline).to_numpy()
    has = {metric: scores[metric].notna().to_numpy() for metric in METRICS if metric in scores}
    shared = [
        metric
        for metric, known in has.items()
        if known[~own].any()
        and (known[own].any() or (metric in computed and computed[metric].notna().any()))
    ]
    return (shared or [metric for metric in has if has[metric].any()])[0]


def _with_baseline(
    scores: pd.DataFrame, computed: pd.DataFrame, baseline: str, metric: str, task_ids: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both tables in their final columns, with the baseline's WIS and what counts in the ranking.

    Of a model's forecasts for one task, as from a Sunday and a Monday, the later one counts.
    """
    task, size = scores["task"].to_numpy(), scores["task"].max() + 1
    entry = number_rows([scores["model"], task], len(scores))
    counts = np.zeros(len(scores), bool)
    counts[len(scores) - 1 - first_rows(entry[::-1])] = True  # rows are in order of their dates
    rival = computed if len(computed) else scores[counts & (scores["model"] == baseline)]
    size = max(size, rival["task"].max() + 1) if len(rival) else size
    reference = np.full((2, size), np.nan)
    reference[:, rival["task"]] = rival[["wis", "wis_log"]].to_numpy().T
    entrants = np.bincount(np.append(task[counts], computed["task"]), minlength=size)
    shown = [name for name in (*ALL_SCORES, *SHARED.values()) if name in scores]
    if metric != "absolute_error":
        shown.remove("absolute_error_log")

    def finished(rows: pd.DataFrame, counted: np.ndarray | bool) -> pd.DataFrame:
        own = rows["task"].to_numpy()
        columns = {
            "horizon": _whole(rows["horizon"].to_numpy()),
            "baseline_wis": reference[0].take(own),
            "baseline_wis_log": reference[1].take(own),
            "round": rows["round"],
            "task": own,
            "ranked": counted & (entrants > 1).take(own),
        }
        table = rows.reindex(columns=[*KEYS, *task_ids, "observed", *shown])
        return with_columns(table, columns).reset_index(drop=True)

    computed = finished(computed[entrants[computed["task"]] > 1], True)
    texts = dict.fromkeys(["model", "target", "location", *task_ids], "str")
    return finished(scores, counts), computed.astype(texts)


def _whole(values: np.ndarray) -> np.ndarray:
    whole = values.astype(np.int32)
    return whole if np.array_equal(whole, values) else values
