"""From forecasts with their truth to a table of scores, with an account of what is not in it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.hubs.periods import shift
from covjax.analyses.score.baseline import computed_quantiles
from covjax.analyses.score.gathering import KEYS, Block, first_rows, number_rows, with_columns
from covjax.analyses.score.matching import Matched
from covjax.analyses.score.pairing import SETTLE, ReferenceDate, days
from covjax.analyses.score.ranking import METRICS
from covjax.analyses.score.scoring import ALL_SCORES, score_blocks
from covjax.analyses.score.sources import Entries
from covjax.analyses.score.truth import Truth
from covjax.data.cells import quote
from covjax.data.usage import listed
from covjax.errors import InputError

_BASELINE_SAMPLES = 100


class Tally(NamedTuple):
    """The first fields of `Scores`."""

    rows: pd.DataFrame
    computed: pd.DataFrame
    baseline: str | None
    metric: str
    counts: dict[str, int]
    left_out: dict[str, str]
    skipped: dict[str, str]
    notes: list[str]


def tally(
    matched: list[Matched],
    entries: Entries,
    baseline: str,
    baseline_is_named: bool,
    meaning: ReferenceDate | None,
    truth_name: str,
) -> Tally:
    frames, rivals, notes, tasks = [], [], [], 0
    for made, truth, history in matched:
        outcomes = truth.outcomes(made.keys) if truth else np.full(len(made.keys), np.nan)
        keys = made.keys.assign(task=made.keys["task"] + tasks if truth else -1)
        tasks += len(keys) if not truth else made.keys["task"].max() + 1
        frames.append(
            with_columns(keys, {"observed": outcomes} | score_blocks(made.blocks, outcomes))
        )
        notes += truth.notes if truth else []
        if history and baseline not in entries.models:
            if doubt := _doubt(made.keys, history, meaning):
                if baseline_is_named:
                    raise InputError(doubt)
                notes.append(doubt)
                continue
            rivals.append(_computed(baseline, frames[-1], made.blocks, history, meaning))
            if history.versions is None:
                notes.append(f"The truth has no versions, so {baseline} saw any later revisions.")
    every = _joined(frames)
    observed, scored = every["observed"].notna().to_numpy(), _is_scored(every)
    _require_scores(every, observed, scored, truth_name)
    scores = every if scored.all() else every[scored]
    computed = _joined(rivals) if rivals else scores.iloc[:0]
    computed = computed[_is_scored(computed)]
    has_baseline = len(computed) > 0 or (scores["model"] == baseline).any()
    if not has_baseline and baseline in entries.models:
        raise InputError(
            f"The baseline {quote(baseline)} has no forecast to score here. Choose another model, "
            "or persistence, with --baseline."
        )
    if rivals and not has_baseline:
        notes.append(f"The truth has too little history for {baseline}, so there is no baseline.")
    metric = _metric(scores, computed, baseline)
    task_ids = list(dict.fromkeys(name for one in matched for name in one.made.task_ids))
    counts = {
        "other_rows": entries.other_rows,
        "without_observation": int(np.sum(~observed)),
        "without_intervals": int(np.sum(observed & ~scored)),
        "crossing": int(every["cross"].sum()),
    }
    left_out = _left_out(entries, every, observed, scored)
    scores, computed = _with_baseline(scores, computed, baseline, metric, task_ids)
    counts["not_ranked"] = int(np.sum(~scores["ranked"])) if scores["ranked"].any() else 0
    notes += _never_observed(every, observed) + _other_levels(matched)
    if counts["crossing"] and len(entries.models) > 1:
        notes.append(f"Quantiles cross in: {', '.join(every['model'][every['cross']].unique())}.")
    name = baseline if has_baseline else None
    return Tally(scores, computed, name, metric, counts, left_out, entries.skipped, notes)


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


def _is_scored(rows: pd.DataFrame) -> np.ndarray:
    return np.any([rows[metric].notna() for metric in METRICS if metric in rows], axis=0)


def _doubt(keys: pd.DataFrame, truth: Truth, meaning: ReferenceDate | None) -> str | None:
    """Why no baseline can be computed, if it is not clear which version its rivals saw."""
    if truth.versions is None or meaning:
        return None
    on_own_date = shift(days(keys["reference_date"]), 0, truth.period) == days(keys["seen"])
    for model in keys["model"][keys["open"] & on_own_date][:1]:
        return (
            f"No baseline can be computed, since the files of {quote(model)} do not show which "
            f"version of the truth it saw. {SETTLE}"
        )
    return None


def _computed(
    name: str, rows: pd.DataFrame, blocks: list[Block], truth: Truth, meaning: ReferenceDate | None
) -> pd.DataFrame:
    """A baseline's scores on every task with an outcome, for each kind that the others give."""
    rows = rows[rows["observed"].notna()].sort_values("reference_date", kind="stable")
    tasks = rows.drop_duplicates("task").assign(model=name)
    own: list[Block] = []
    shapes = {"median": np.array([0.5])}
    if level_sets := _level_sets(blocks):
        shapes["quantile"] = np.array(max(level_sets, key=level_sets.__getitem__))
    if any(block.kind == "sample" for block in blocks):
        shapes["sample"] = (np.arange(_BASELINE_SAMPLES) + 0.5) / _BASELINE_SAMPLES
    dated_by_data = tasks.assign(open=tasks["open"] & (meaning == "last-data"))
    values = computed_quantiles(name, truth, dated_by_data, np.concatenate(list(shapes.values())))
    able, start = np.flatnonzero(~np.isnan(values[:, 0])), 0
    for kind, levels in shapes.items():
        columns = values[able, start : start + len(levels)]
        own.append(Block(kind, able, columns, levels if kind == "quantile" else None))
        start += len(levels)
    return tasks.assign(**score_blocks(own, tasks["observed"].to_numpy()))


def _level_sets(blocks: list[Block]) -> dict[tuple[float, ...], int]:
    """How many forecasts have each set of levels that pair up into intervals."""
    counts: dict[tuple[float, ...], int] = {}
    for block in blocks:
        if block.levels is not None and block.has_intervals:
            counts[tuple(block.levels)] = counts.get(tuple(block.levels), 0) + len(block.rows)
    return counts


def _never_observed(rows: pd.DataFrame, observed: np.ndarray) -> list[str]:
    """Notes on targets and locations without any outcome, which may be spelt otherwise."""
    notes = []
    for column in ("target", "location") if not observed.all() else ():
        if lost := sorted(
            set(rows[column][~observed].unique()) - set(rows[column][observed].unique())
        ):
            notes.append(
                f"The truth has nothing for the {column} {listed(list(map(quote, lost)))}."
            )
    return notes


def _other_levels(matched: list[Matched]) -> list[str]:
    """A note on models whose WIS is on other levels than most, and so not quite comparable."""
    models: set[str] = set()
    for made, _, _ in matched:
        counts = _level_sets(made.blocks)
        odd = set(counts) - {max(counts, key=counts.__getitem__, default=())}
        for block in made.blocks:
            if block.levels is not None and tuple(block.levels) in odd:
                models.update(made.keys["model"].iloc[block.rows].unique())
    listed = ", ".join(sorted(models))
    return [f"Scored on other quantile levels than most forecasts have: {listed}."] * bool(models)


def _require_scores(
    rows: pd.DataFrame, observed: np.ndarray, scored: np.ndarray, truth: str
) -> None:
    if not observed.any():
        first = rows.iloc[rows["target_end_date"].argmin()]
        raise InputError(
            f"{truth} has no observation for any of the {len(rows):,} forecasts, the first of "
            f"which is of {first['target']!r} for {first['location']!r} on "
            f"{first['target_end_date']:%Y-%m-%d}. Check that the truth reaches that date, and "
            "spells targets and locations alike."
        )
    if not scored.any():
        raise InputError(
            "No forecast has levels that pair up into central intervals, as 0.1 does with 0.9. "
            "Add the missing quantiles."
        )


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


def _left_out(
    entries: Entries, rows: pd.DataFrame, observed: np.ndarray, scored: np.ndarray
) -> dict[str, str]:
    """Each model without any score, and the step at which it lost its last forecast."""
    broken = {path.split("/")[-2].removeprefix("model_id=") for path in entries.skipped}
    steps = {
        "its quantile levels do not pair up into intervals": rows["model"][observed],
        "the truth has no observation for its forecasts": rows["model"],
        "it has no forecast for these horizons, locations and dates": entries.made.keys["model"],
        "its files are broken": pd.Series(list(broken)),
    }
    lost = sorted(set(entries.models) - set(rows["model"][scored].unique()))
    if not lost:
        return {}
    reached = {why: set(models.unique()) for why, models in steps.items()}
    otherwise = "it has no forecast of this target in these rounds"
    return {m: next((why for why in reached if m in reached[why]), otherwise) for m in lost}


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
    shown = [name for name in ALL_SCORES if name in scores]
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
