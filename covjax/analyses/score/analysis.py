"""`covjax.score`: match forecasts with observations, and score them beside a baseline."""

import os
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from covjax.analyses.forecast.baselines import BASELINES, baseline
from covjax.analyses.forecast.history import clean
from covjax.analyses.forecast.panel import Columns, Panel
from covjax.analyses.forecast.windows import Cases, constrain
from covjax.analyses.score.results import Scores
from covjax.analyses.score.submissions import (
    GIVEN_BASELINE,
    KEYS,
    Submissions,
    bare_target,
    model_names,
    read_submissions,
)
from covjax.analyses.score.truth import Truth, read_truth, require_matchable
from covjax.data import Table, TableLike, as_table
from covjax.errors import InputError
from covjax.metrics import SCORES, interval_scores

Forecasts = TableLike | Sequence[TableLike]

_TASK = ["target", "horizon", "target_end_date", "location"]


def score(
    forecasts: Forecasts | Mapping[str, Forecasts],
    truth: TableLike,
    *,
    target: str | None = None,
    baseline: str | Table | pd.DataFrame | None = None,
    observed: str | None = None,
    time: str | None = None,
    unit: str | None = None,
    cumulative: bool | None = None,
) -> Scores:
    """The weighted interval score, its parts and coverage, for each forecast with an outcome.

    Args:
        forecasts: one table or several, in the hubverse's layout or the older hubs'. A mapping's
            keys name the models of tables that have no column for that.
        truth: observations, with a row per location and date or a column per date.
        target: score this target alone, such as "inc death".
        baseline: a model among the forecasts, "persistence", "drift", or a table of forecasts.
            By default, the model with "baseline" in its name, or else persistence.
        observed, time, unit: the truth's columns, where they cannot be told by name or content.
        cumulative: whether the truth is a running total, where that cannot be told.
    """
    (tables, names), truth = _named(forecasts), as_table(truth)
    rival = None if isinstance(baseline, str | None) else as_table(baseline)
    made, other_rows = read_submissions(tables, names, rival)
    made = _of_target(made, target)
    wanted = baseline if isinstance(baseline, str | None) else GIVEN_BASELINE
    name = _baseline_name(wanted, list(made.keys["model"].unique()))
    simple = None if name in made.keys["model"].array else name
    named = Columns(observed or "", time, unit)
    outcomes, naive, notes = _match(made, truth, named, cumulative, simple)
    scores = _score_each(made, outcomes)
    _require_scores(made, outcomes, scores, truth.name)
    reference = _score_each(naive, outcomes) if simple else _same_tasks(scores, name)
    scores[["baseline_wis", "baseline_wis_log"]] = reference[["wis", "wis_log"]].to_numpy()
    scored = scores["wis"].notna().to_numpy()
    counts = {
        "rows_without_quantile": other_rows,
        "without_observation": int(np.isnan(outcomes).sum()),
        "without_intervals": int(np.sum(~scored & ~np.isnan(outcomes))),
        "crossing": int(np.any(made.quantiles < np.fmax.accumulate(made.quantiles, 1), 1).sum()),
    }
    data = {"name": ", ".join(table.name for table in tables), "rows": sum(map(len, tables))}
    return Scores(scores[scored].reset_index(drop=True), name, counts, notes, data)


def _named(forecasts: Forecasts | Mapping[str, Forecasts]) -> tuple[list[Table], list[str]]:
    """The tables, and the name of each one's model."""
    if isinstance(forecasts, Mapping):
        pairs = [(table, str(name)) for name, own in forecasts.items() for table in _named(own)[0]]
        return [table for table, _ in pairs], [name for _, name in pairs]
    several = forecasts if isinstance(forecasts, list | tuple) else [forecasts]
    tables = [as_table(table) for table in several]
    paths = [
        given if isinstance(given, str | os.PathLike) else table.name
        for given, table in zip(several, tables, strict=True)
    ]
    return tables, model_names(paths)


def _match(
    made: Submissions, truth: Table, named: Columns, cumulative: bool | None, simple: str | None
) -> tuple[np.ndarray, Submissions, list[str]]:
    """Each forecast's outcome, the `simple` baseline's forecast of it, and notes on the truth."""
    groups = made.keys.groupby("target").indices
    require_matchable(truth, list(groups), named)
    outcomes, naive = np.full(len(made.keys), np.nan), np.full(made.quantiles.shape, np.nan)
    notes = []
    for rows in groups.values():
        own = made.take(rows)
        found = read_truth(truth, own, len(groups) == 1, named, cumulative)
        outcomes[rows] = found.of(own.keys)
        notes += found.notes
        if simple and (known := ~np.isnan(outcomes[rows])).any():
            naive[rows[known]] = _naive(simple, found, _last_known(own.keys)[known], made.levels)
    naive[np.isnan(made.quantiles)] = np.nan
    return outcomes, made._replace(quantiles=naive), notes


def _same_tasks(scores: pd.DataFrame, model: str) -> pd.DataFrame:
    """For each row, that model's scores on the same task."""
    own = scores[scores["model"] == model].groupby(_TASK)[["wis", "wis_log"]].mean()
    return own.reindex(pd.MultiIndex.from_frame(scores[_TASK]))


def _of_target(made: Submissions, target: str | None) -> Submissions:
    if target is None:
        return made
    chosen = (made.keys["target"] == bare_target(target)).to_numpy()
    if not chosen.any():
        known = ", ".join(map(repr, made.keys["target"].unique()[:12]))
        raise InputError(f"The forecasts have no target {target!r}. They have {known}.")
    return made.take(chosen)


def _baseline_name(name: str | None, models: list[str]) -> str:
    if name is None:
        named = [model for model in models if "baseline" in model.lower()]
        return named[0] if named and len(models) > 1 else BASELINES[0]
    if name not in (*models, *BASELINES):
        known = ", ".join(map(repr, (*BASELINES, *models[:12])))
        raise InputError(f"There is no model {name!r} to be the baseline. Choose from {known}.")
    return name


def _last_known(keys: pd.DataFrame) -> pd.DataFrame:
    """Where the reference date is itself forecast, as in FluSight, no horizon has seen it."""
    unseen = (keys["target_end_date"] == keys["reference_date"]).any()
    return keys.assign(last_known=keys["reference_date"] - pd.Timedelta(days=int(unseen)))


def _naive(name: str, truth: Truth, keys: pd.DataFrame, levels: np.ndarray) -> np.ndarray:
    """A baseline's quantiles from the truth up to each `last_known`; NaN where it is short."""
    series, total, _ = truth
    step, ends = 7 if keys["weekly"].any() else 1, keys["target_end_date"]
    grid = pd.date_range(ends.max(), series.index[0], freq=f"-{step}D")[::-1]
    values, start = series.reindex(grid).to_numpy(), np.datetime64(grid[0].date())
    history = clean(Panel(series.columns.to_numpy(), start, step, values[None], {}), [total])
    end, places = grid.get_indexer(ends), series.columns.get_indexer(keys["location"])
    origin = np.minimum(grid.searchsorted(keys["last_known"], "right") - 1, end - 1)
    able = (origin >= 0) & history.ready[origin.clip(0), places]
    cases = Cases(origin[able], places[able], (end - origin)[able])
    quantiles = np.full((len(keys), len(levels)), np.nan)
    quantiles[able] = constrain(baseline(name, history, cases, levels), history, cases)
    return quantiles


def _score_each(made: Submissions, outcomes: np.ndarray) -> pd.DataFrame:
    """Each forecast is scored on its own levels, if they pair up into central intervals."""
    scores = np.full((len(outcomes), len(SCORES)), np.nan)
    given = pd.DataFrame(~np.isnan(made.quantiles))
    for rows in given.groupby(list(given.columns)).indices.values():
        own = given.iloc[rows[0]].to_numpy()
        levels, rows = made.levels[own], rows[~np.isnan(outcomes[rows])]
        if own.any() and np.allclose(levels + levels[::-1], 1):
            found = interval_scores(outcomes[rows], made.quantiles[rows][:, own], levels)
            scores[rows] = np.column_stack([found[name] for name in SCORES])
    return made.keys[KEYS].assign(observed=outcomes, **dict(zip(SCORES, scores.T, strict=True)))


def _require_scores(
    made: Submissions, outcomes: np.ndarray, scores: pd.DataFrame, truth: str
) -> None:
    if np.isnan(outcomes).all():
        first = made.keys.sort_values("target_end_date").iloc[0]
        raise InputError(
            f"{truth} has no observation for any of the {len(outcomes):,} forecasts, the first of "
            f"which is of {first['target']!r} for {first['location']!r} on "
            f"{first['target_end_date']:%Y-%m-%d}. Check that the truth reaches that date, and "
            "spells targets and locations alike."
        )
    if scores["wis"].isna().all():
        raise InputError(
            "No forecast has levels that pair up into central intervals, as 0.1 does with 0.9. "
            "Add the missing quantiles."
        )
