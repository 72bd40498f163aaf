"""What happened, from a hub's truth file or from the table that was forecast."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.forecast.panel import (
    ONLY_LOCATION,
    Columns,
    holes,
    is_wide,
    read_records,
    row_names,
)
from covjax.analyses.forecast.reading import lacks_zero_rows
from covjax.analyses.score.submissions import TARGET_COLUMNS, Submissions, bare_target, first_of
from covjax.data import Table
from covjax.data.cells import quote
from covjax.errors import InputError

_TOTAL = re.compile("cum|total", re.IGNORECASE)
_VALUES = ("observed", "observation", "oracle_value", "truth", "value")
_FEWEST_RISES = 5


class Truth(NamedTuple):
    """Observations as dates × locations, whether they are running totals, and notes on how."""

    series: pd.DataFrame
    total: bool
    notes: list[str]

    def of(self, keys: pd.DataFrame) -> np.ndarray:
        """Each forecast's outcome, or NaN."""
        rows = self.series.index.get_indexer(keys["target_end_date"])
        places = self.series.columns.get_indexer(keys["location"])
        # What is not found has the position -1, which is the padding.
        return np.pad(self.series.to_numpy(float), (0, 1), constant_values=np.nan)[rows, places]


def require_matchable(table: Table, targets: list[str], named: Columns) -> None:
    """Refuse to score deaths and cases against the same numbers."""
    by_name = not named.target and any(_column_for(table, target) for target in targets)
    if len(targets) > 1 and not (by_name or first_of(table, *TARGET_COLUMNS)):
        raise InputError(
            f"{table.name} does not say which of the forecasts' targets it holds. Choose that one "
            f"with --target: {', '.join(map(quote, targets[:12]))}."
        )


def read_truth(
    table: Table, made: Submissions, only_target: bool, named: Columns, cumulative: bool | None
) -> Truth:
    """One target's observations, in the terms of its forecasts, `made`.

    `named` holds the columns that the user named, if any.
    """
    keys, target = made.keys, made.keys["target"].iloc[0]
    own = named.target or _column_for(table, target)
    if (labels := first_of(table, *TARGET_COLUMNS)) and target and (named.target or not own):
        codes, texts = table.levels(labels)
        table = table.take(np.array([bare_target(text) == target for text in texts])[codes])
        if cumulative is None and "inc" in target.split():
            cumulative = False  # the rows say so themselves
    if not (len(table) and (only_target or labels or own)):
        return Truth(pd.DataFrame(), False, [])
    columns = _columns(table, named._replace(target=own or ""), set(keys["location"].unique()))
    series, notes = _observations(table, columns, keys), list[str]()
    if columns.time and not cumulative and not table.missing(columns.target).any():
        series, notes = _with_zeros(series)
    if cumulative is None:
        cumulative = _is_total(table, series, columns, made)
    truth = _as_forecast(series, cumulative, keys)
    return truth._replace(notes=notes + truth.notes)


def _column_for(table: Table, target: str) -> str | None:
    """The column named as the target: for the hubs' "inc death", also "deaths"."""
    return first_of(table, target, target.removeprefix("inc ") + "s") if target else None


def _columns(table: Table, named: Columns, wanted: set[str]) -> Columns:
    """Fill in what the user did not name. `wanted` are the forecasts' locations."""
    time = named.time or first_of(table, "target_end_date", "date")
    if is_wide(table, time):
        dates = table.header_dates()
        labels = [name for name in table.columns if name not in dates]
        names = {"": row_names(table, labels)} | {n: table.levels(n)[1] for n in labels}
        return Columns(named.target, None, named.unit or _best_match(names, wanted) or None)
    time = time or _only(table, "date", [], "--time")
    value = named.target or first_of(table, *_VALUES)
    unit = named.unit or _unit(table, _without(table, [time, value]), wanted)
    return Columns(value or _only(table, "number", [time, unit], "--observed"), time, unit)


def _unit(table: Table, names: list[str], wanted: set[str]) -> str | None:
    found = _best_match({name: table.levels(name)[1] for name in names}, wanted)
    found = found or first_of(table, "location")
    texts = [name for name in names if name not in TARGET_COLUMNS and not table.is_numeric(name)]
    labelled = any(any(table.levels(name)[1]) for name in texts)
    if not found and wanted != {ONLY_LOCATION} and (labelled or len(wanted) > 1):
        raise InputError(
            f"No column of {table.name} holds the forecasts' locations, such as "
            f"{quote(min(wanted))}. Spell them alike, and name that column with --unit."
        )
    return found


def _without(table: Table, taken: list[str | None]) -> list[str]:
    used = [table.column(name) for name in taken if name]
    return [name for name in table.columns if name not in used]


def _only(table: Table, kind: str, taken: list[str | None], option: str) -> str:
    found = [name for name in _without(table, taken) if table.kind(name) == kind]
    if len(found) != 1:
        raise InputError(
            f"{table.name} has {len(found)} columns of {kind}s. Name the right one with {option}."
        )
    return found[0]


def _best_match(columns: Mapping[str, np.ndarray], wanted: set[str]) -> str | None:
    """The column that holds most of the forecasts' locations, if any holds one."""
    # Among equals, the one with the fewest other values: counts could pass for locations 1, 2, 3.
    fits = {name: (len(wanted & set(texts)), -len(texts)) for name, texts in columns.items()}
    return max((name for name in fits if fits[name][0]), key=fits.__getitem__, default=None)


def _observations(table: Table, columns: Columns, keys: pd.DataFrame) -> pd.DataFrame:
    if columns.time:
        table = _without_copies(table, columns)
    records = read_records(table, columns)
    dates, rows = np.unique(records.dates, return_inverse=True)
    values = np.full((len(dates), len(records.locations)), np.nan)
    values[rows, records.codes] = records.values[:, 0]
    locations, wanted = list(records.locations), keys["location"].unique()
    if len(locations) == len(wanted) == 1 and ONLY_LOCATION in (*locations, *wanted):
        locations = list(wanted)
    return pd.DataFrame(values, pd.DatetimeIndex(dates), locations)


def _without_copies(table: Table, columns: Columns) -> Table:
    """A hub's files repeat an observation for each horizon. Rows that disagree stay an error."""
    table, _ = table.complete([columns.target])
    names = [name for name in (columns.target, columns.time, columns.unit) if name]
    return table.take(~pd.DataFrame({n: table.levels(n)[0] for n in names}).duplicated().to_numpy())


def _is_daily(series: pd.DataFrame) -> bool:
    return bool(np.any(np.diff(series.index) == np.timedelta64(1, "D")))


def _with_zeros(series: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Counts from a list of cases have no row where there was none."""
    grid = series.asfreq("D" if _is_daily(series) else "7D")
    absent = holes(grid.notna().to_numpy())
    if not lacks_zero_rows(grid.to_numpy(), absent) or looks_cumulative(grid.to_numpy()):
        return series, []
    note = f"The truth has small counts but no zero, so {absent.sum():,} absent rows count as zero."
    return series.combine_first(grid.mask(absent, 0)), [note]


def rises_and_falls(values: np.ndarray) -> tuple[int, int]:
    changes = np.diff(pd.DataFrame(values).ffill(), axis=0)
    return int(np.sum(changes > 0)), int(np.sum(changes < 0))


def looks_cumulative(values: np.ndarray, fewest_rises: int = 20) -> bool:
    rises, falls = rises_and_falls(values)
    return rises >= fewest_rises and falls <= 0.03 * rises


def _is_total(table: Table, series: pd.DataFrame, columns: Columns, made: Submissions) -> bool:
    """New counts can rise for weeks too, so the name, the layout or the size must agree."""
    values, target = series.to_numpy(), made.keys["target"].iloc[0]
    if "cum" in target.split():
        rises, falls = rises_and_falls(values)
        if falls >= max(rises / 2, _FEWEST_RISES):
            raise InputError(
                f"{quote(target)} is a running total, but the values in {table.name} often fall. "
                "Name its totals with --observed; or if these are they, pass --cumulative."
            )
        return True
    if "inc" not in target.split():
        return looks_cumulative(values)
    if columns.time is None or _TOTAL.search(columns.target):
        return looks_cumulative(values, 1)
    if not looks_cumulative(values, _FEWEST_RISES):
        return False
    as_new, as_total = (_misfit(_as_forecast(series, t, made.keys), made) for t in (False, True))
    if min(as_new, as_total) < np.log(3) and abs(as_new - as_total) > np.log(1.5):
        return as_total < as_new
    if looks_cumulative(values) and np.isfinite(min(as_new, as_total)):
        raise InputError(
            f"{quote(columns.target)} in {table.name} all but never falls. If it is a running "
            "total, pass --cumulative; if it holds new counts, --no-cumulative."
        )
    return False


def _misfit(truth: Truth, made: Submissions) -> float:
    """The median log ratio of the forecasts to the truth, as a distance; infinite without any."""
    outcomes, middles = truth.of(made.keys), np.nanmedian(made.quantiles, axis=1)
    ratios = np.log1p(np.abs(middles)) - np.log1p(np.abs(outcomes))
    return np.inf if np.isnan(ratios).all() else abs(float(np.nanmedian(ratios)))


def _as_forecast(series: pd.DataFrame, total: bool, keys: pd.DataFrame) -> Truth:
    """Turn totals into new counts, and days into weeks, where the forecasts are of those."""
    target, weekly = keys["target"].iloc[0], keys["weekly"].any()
    if total and "inc" in target.split():
        before = series.shift(7 if weekly else 1, freq="D").reindex(series.index)
        note = f"The truth is read as a running total, so {target} is its rise."
        return Truth(series - before, False, [note])
    if weekly and not total and _is_daily(series):
        note = "The truth is daily and the forecasts weekly, so it is summed over 7 days."
        return Truth(series.asfreq("D").rolling(7).sum(), False, [note])
    return Truth(series, total, [])
