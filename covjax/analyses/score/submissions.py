"""Quantile forecasts from a table in the hubverse's layout or the older hubs'."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.forecast.panel import ONLY_LOCATION
from covjax.data import Table
from covjax.errors import InputError

KEYS = ["model", "reference_date", "target", "horizon", "target_end_date", "location"]
TARGET_COLUMNS = ("target", "target_variable")
GIVEN_BASELINE = "the baseline file"

_TEXTS = ("model", "target", "location")
_OLD_TARGET = re.compile(r"(-?\d+) (?:wk|day) ahead (.+)")


class Submissions(NamedTuple):
    """`keys` has a row per forecast, and `quantiles` is (forecasts, levels), NaN if not given."""

    keys: pd.DataFrame
    quantiles: np.ndarray
    levels: np.ndarray

    def take(self, chosen: np.ndarray) -> "Submissions":
        keys = self.keys.iloc[chosen].reset_index(drop=True)
        return Submissions(keys, self.quantiles[chosen], self.levels)


def first_of(table: Table, *names: str) -> str | None:
    return next((name for name in names if table.has(name)), None)


def bare_target(target: str) -> str:
    """The target without the horizon, which the older layout puts in front of it.

    >>> bare_target("2 wk ahead inc case")
    'inc case'
    """
    found = _OLD_TARGET.fullmatch(target)
    return found[2] if found else target


def model_names(paths: Sequence[str | os.PathLike]) -> list[str]:
    """The files' names without a hub's date, and with their folders where names repeat.

    >>> model_names(["runs/a/forecast.csv", "runs/b/forecast.csv", "2021-03-08-team.csv"])
    ['a/forecast', 'b/forecast', 'team']
    """
    files = [Path(os.path.abspath(path)) for path in paths]
    stems = [re.sub(r"^\d{4}-\d\d-\d\d-", "", Path(f.name.removesuffix(".gz")).stem) for f in files]
    names = []
    for i, (file, stem) in enumerate(zip(files, stems, strict=True)):
        kin = {other for other, own in zip(files, stems, strict=True) if own == stem}
        if len({other.name for other in kin}) < len(kin):
            stem = (file.parent.relative_to(os.path.commonpath(list(kin))) / stem).as_posix()
        copies = files[: i + 1].count(file)
        names.append(f"{stem} ({copies})" if copies > 1 else stem)
    return names


def read_submissions(
    tables: list[Table], names: list[str], baseline: Table | None
) -> tuple[Submissions, int]:
    """All the tables' forecasts, and how many rows held no quantile."""
    parts = list(map(_rows, tables, names))
    unused = sum(map(len, tables)) - sum(map(len, parts))
    if baseline is not None:
        parts.append(
            _rows(baseline, GIVEN_BASELINE)
            .assign(model=GIVEN_BASELINE)
            .astype({"model": "category"})
        )
    rows = _joined(parts)
    forecast = rows.groupby(KEYS, dropna=False, observed=True).ngroup().to_numpy()
    level, levels = pd.factorize(rows["level"].to_numpy(), sort=True)
    cells = forecast * len(levels) + level
    if np.bincount(cells).max() > 1:
        row = rows.iloc[pd.Index(cells).duplicated().argmax()]
        raise InputError(
            f"The quantile {row['level']:g} for {row['location']!r} on "
            f"{row['target_end_date']:%Y-%m-%d} is given twice by {row['model']!r}, the second "
            f"time in row {row['row']}. Check the location column, and score one scenario or "
            "age group at a time."
        )
    first = np.full(forecast.max() + 1, len(rows))
    np.minimum.at(first, forecast, np.arange(len(rows)))
    quantiles = np.full((len(first), len(levels)), np.nan)
    quantiles[forecast, level] = rows["value"]
    keys = rows.iloc[first][[*KEYS, "weekly"]].reset_index(drop=True)
    return Submissions(keys.astype(dict.fromkeys(_TEXTS, "str")), quantiles, levels), unused


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Texts stay codes, which are far quicker to group by, and for that need shared categories."""
    known = {
        name: sorted({text for p in parts for text in p[name].cat.categories}) for name in _TEXTS
    }
    types = {name: pd.CategoricalDtype(pd.Index(known[name], "str")) for name in _TEXTS}
    return pd.concat([part.astype(types) for part in parts], ignore_index=True)


def _rows(table: Table, name: str) -> pd.DataFrame:
    level = _required(table, "output_type_id", "quantile", "quantile_level")
    value = _required(table, "value", "prediction", "predicted")
    if kind := first_of(table, "output_type", "type"):
        kinds = _texts(table, kind, "")
        if not (wanted := kinds.categories.str.lower() == "quantile").all():
            table = table.take(wanted[kinds.codes])
    if not len(table):
        raise InputError(f"{table.name} has no rows whose {kind} is 'quantile'. WIS needs them.")
    made = _required(table, "reference_date", "origin_date", "forecast_date")
    stated = ["horizon"] if table.has("horizon") else []
    table, _ = table.complete([level, value, made, "target_end_date", *stated])
    levels = table.numbers(level).round(6)
    for row in np.flatnonzero((levels <= 0) | (levels >= 1)):
        raise table.error(level, row, "is not a quantile level. Write one between 0 and 1")
    return pd.DataFrame(
        {
            "model": _texts(table, first_of(table, "model_id", "model"), name),
            "location": _texts(table, first_of(table, "location"), ONLY_LOCATION),
            **_timing(table, table.dates(made)),
            "level": levels,
            "value": table.numbers(value),
            "row": table.row_numbers,
        }
    )


def _timing(table: Table, made: np.ndarray) -> dict[str, np.ndarray | pd.Categorical]:
    """The target, the dates and the horizon, and whether that counts weeks."""
    end = table.dates("target_end_date")
    days = (end - made) / np.timedelta64(1, "D")
    named = _texts(table, first_of(table, *TARGET_COLUMNS), "")
    codes, targets = named.codes.astype(np.intp), named.categories
    stated = [float(found[1]) if (found := _OLD_TARGET.fullmatch(t)) else np.nan for t in targets]
    horizon = table.numbers("horizon") if table.has("horizon") else np.take(stated, codes)
    horizon = np.where(np.isnan(horizon), days, horizon)
    # A hub's week starts up to two days before its forecast date.
    weeks = np.bincount(codes, (horizon > 0) & (days > horizon + 2) & (days <= 7 * horizon)) > 0
    weeks |= np.asarray(targets.str.contains(r"\bwk\b"))
    return {
        "reference_date": made,
        "target": pd.Categorical(targets.map(bare_target)).take(codes),
        "horizon": pd.to_numeric(horizon, downcast="integer"),
        "target_end_date": end,
        "weekly": weeks[codes],
    }


def _texts(table: Table, column: str | None, default: str) -> pd.Categorical:
    codes, texts = table.levels(column) if column else (np.zeros(len(table), int), [default])
    return pd.Categorical.from_codes(codes, pd.Index(texts, dtype="str"))


def _required(table: Table, *names: str) -> str:
    if found := first_of(table, *names):
        return found
    raise InputError(
        f"{table.name} is not a file of quantile forecasts: it has no column {' or '.join(names)}. "
        "Use the hubverse's columns, as `covjax forecast` writes them."
    )
