"""An account of what has no score, and why."""

import numpy as np
import pandas as pd

from covjax.analyses.score.gathering import level_sets
from covjax.analyses.score.matching import Matched
from covjax.analyses.score.sources import Entries
from covjax.data.cells import quote
from covjax.data.usage import listed
from covjax.errors import InputError


def remarks(rows: pd.DataFrame, observed: np.ndarray, matched: list[Matched]) -> list[str]:
    """Sentences on forecasts that could not be scored, or only with a caveat."""
    notes = _never_observed(rows, observed) + _other_levels(matched)
    if rows["cross"].any():
        notes.append(f"Quantiles cross in: {listed(list(rows['model'][rows['cross']].unique()))}.")
    return notes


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
    """A note on models whose WIS is on other levels than most, and how they are still ranked."""
    models: set[str] = set()
    for made, _, _ in matched:
        counts = level_sets(made.blocks)
        odd = set(counts) - {max(counts, key=counts.__getitem__, default=())}
        for block in made.blocks:
            if block.levels is not None and tuple(block.levels) in odd:
                models.update(made.keys["model"].iloc[block.rows].unique())
    note = (
        f"Scored on other quantile levels than most forecasts have: {listed(sorted(models))}. "
        "So each task is ranked on the levels that all its forecasts have."
    )
    return [note] if models else []


def require_scores(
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


def left_out(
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
