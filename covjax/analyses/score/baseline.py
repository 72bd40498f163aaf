"""The baseline: one of the models, or forecasts that are computed from the truth."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from covjax.analyses.forecast.baselines import BASELINES, baseline
from covjax.analyses.forecast.history import clean
from covjax.analyses.forecast.panel import Panel
from covjax.analyses.forecast.windows import Cases, constrain
from covjax.analyses.hubs.periods import DAYS, Period, shift, steps_ahead
from covjax.analyses.score.gathering import Block, level_sets
from covjax.analyses.score.levels import SHARED, SharedLevels, shared_levels
from covjax.analyses.score.pairing import ReferenceDate, days, how_to_settle
from covjax.analyses.score.scoring import score_blocks
from covjax.analyses.score.truth import Truth
from covjax.data.calendars import ONE_DAY
from covjax.data.cells import quote
from covjax.errors import InputError
from covjax.options import option

_BASELINE_SAMPLES = 100  # as many as FluSight asks of a model


def choose_baseline(wanted: str | None, models: Sequence[str]) -> str:
    """A hub's own baseline is named TEAM-baseline. Other names count only if there is none."""
    if wanted is not None:
        if wanted not in (*models, *BASELINES):
            known = ", ".join(map(quote, (*BASELINES, *models[:12])))
            raise InputError(
                f"There is no model {wanted!r} to be the baseline. Choose from {known}."
            )
        return wanted
    loosely = [model for model in models if "baseline" in model.lower()]
    named = [model for model in loosely if model.lower().split("-")[-1] == "baseline"] or loosely
    if len(named) > 1:
        raise InputError(
            f"{' and '.join(map(quote, named))} could each be the baseline. Choose with "
            f"{option('baseline')}."
        )
    return named[0] if named and len(models) > 1 else BASELINES[0]


def doubt(keys: pd.DataFrame, truth: Truth, meaning: ReferenceDate | None) -> str | None:
    """Why no baseline can be computed, if it is not clear which version its rivals saw."""
    if truth.versions is None or meaning:
        return None
    on_own_date = shift(days(keys["reference_date"]), 0, truth.period) == days(keys["seen"])
    for model in keys["model"][keys["open"] & on_own_date][:1]:
        return (
            f"No baseline can be computed, since the files of {quote(model)} do not show which "
            f"version of the truth it saw. {how_to_settle()}"
        )
    return None


def computed_scores(
    name: str, rows: pd.DataFrame, blocks: list[Block], truth: Truth, meaning: ReferenceDate | None
) -> pd.DataFrame:
    """A baseline's scores on every task with an outcome, for each kind that the others give."""
    known = rows[rows["observed"].notna()].sort_values("reference_date", kind="stable")
    tasks = known.drop_duplicates("task").assign(model=name)
    own: list[Block] = []
    shapes = {"median": np.array([0.5])}
    if counts := level_sets(blocks):
        shapes["quantile"] = np.array(max(counts, key=counts.__getitem__))
    if any(block.kind == "sample" for block in blocks):
        shapes["sample"] = (np.arange(_BASELINE_SAMPLES) + 0.5) / _BASELINE_SAMPLES
    dated_by_data = tasks.assign(open=tasks["open"] & (meaning == "last-data"))
    values = _quantiles(name, truth, dated_by_data, np.concatenate(list(shapes.values())))
    able, start = np.flatnonzero(~np.isnan(values[:, 0])), 0
    for kind, levels in shapes.items():
        columns = values[able, start : start + len(levels)]
        own.append(Block(kind, able, columns, levels if kind == "quantile" else None))
        start += len(levels)
    outcomes = tasks["observed"].to_numpy()
    scores = score_blocks(own, outcomes)
    if SHARED["wis"] in rows and counts:
        levels, held = shared_levels(blocks, rows["task"].to_numpy())
        shared = SharedLevels(levels, held[rows.index.get_indexer(tasks.index)])
        values = _quantiles(name, truth, dated_by_data, levels)
        scores |= shared.scores([Block("quantile", able, values[able], levels)], outcomes)
    return tasks.assign(**scores)


def _quantiles(name: str, truth: Truth, tasks: pd.DataFrame, levels: np.ndarray) -> np.ndarray:
    """A baseline's quantiles for each task, from what its forecasters saw; NaN if that is little.

    `tasks` are rows of forecasts, with the columns that `pair` gives. Where the truth has
    versions, a round gets the last one from before its date. A forecast that is dated by its last
    data, which is `open`, gets the first one that reported them.
    """
    quantiles = np.full((len(tasks), len(levels)), np.nan)
    ends = shift(days(tasks["target_end_date"]), 0, truth.period)
    # A period that was known already is forecast from the one before it.
    seen, places = (
        np.minimum(days(tasks["seen"]), shift(ends, -1, truth.period)),
        truth.places(tasks),
    )
    total = truth.total and not truth.rises
    for as_of, rows in _by_version(truth, tasks).items():
        series = truth.series(as_of)
        if series.size and len(rows):
            found = seen[rows], ends[rows], places[rows]
            quantiles[rows] = _from_series(name, series, truth.period, total, *found, levels)
    return quantiles


def _by_version(truth: Truth, tasks: pd.DataFrame) -> dict[np.datetime64 | None, np.ndarray]:
    """The tasks that each version of the truth serves."""
    if truth.versions is None:
        return {None: np.arange(len(tasks))}
    versions, dates = truth.versions, truth.versions.dates
    chosen = np.searchsorted(dates, days(tasks["reference_date"])) - 1
    if tasks["open"].any() and truth.columns.time:
        reported = pd.Series(shift(versions.table.dates(truth.columns.time), 0, truth.period))
        reach = reported.groupby(versions.published).max().cummax()
        first = np.searchsorted(days(reach), days(tasks["seen"]))
        # A date that was first reported together with later ones had no version of its own.
        alone = days(reach)[np.minimum(first, len(dates) - 1)] == days(tasks["seen"])
        chosen = np.where(tasks["open"], np.where(alone, first, -1), chosen)
    return {dates[i]: np.flatnonzero(chosen == i) for i in np.unique(chosen[chosen >= 0])}


def _from_series(
    name: str,
    series: pd.DataFrame,
    period: Period,
    total: bool,
    seen: np.ndarray,
    ends: np.ndarray,
    places: np.ndarray,
    levels: np.ndarray,
) -> np.ndarray:
    last = ends.max()
    before = np.datetime64(series.index[0].date()) - ONE_DAY
    length = max(int(steps_ahead(last, before, period)), 1)
    grid = pd.DatetimeIndex(shift(last, np.arange(1 - length, 1), period))
    origins, outcomes = grid.get_indexer(seen), grid.get_indexer(ends)
    start, values = np.datetime64(grid[0].date()), series.reindex(grid).to_numpy(float)
    panel = Panel(series.columns.to_numpy(), start, DAYS[period], values[None], {})
    history = clean(panel, [total])
    able = (origins >= 0) & (outcomes >= 0) & (places >= 0) & history.ready[origins, places]
    cases = Cases(origins[able], places[able], (outcomes - origins)[able])
    quantiles = np.full((len(ends), len(levels)), np.nan)
    quantiles[able] = constrain(baseline(name, history, cases, levels), history, cases)
    return quantiles
