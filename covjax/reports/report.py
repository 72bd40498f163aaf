"""What a command has to show, apart from where it is shown."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Figure(NamedTuple):
    """A plot for the page and for `figures/NAME.png`. `draw` fills a matplotlib figure."""

    name: str
    caption: str
    draw: Callable[[Any], None]
    inches: tuple[float, float] = (9, 4)


class Section(NamedTuple):
    """A heading, and under it paragraphs, tables and figures in order."""

    title: str
    items: Sequence[str | pd.DataFrame | Figure]


@dataclass
class Report:
    """All text here is plain: the page, figures and terminal escape it.

    Attributes:
        findings: the results in plain words, first on the page and in the terminal.
        table: the one compact table for the terminal.
        summary: the content of `summary.json`.
        files: tidy tables, or a file's very bytes, by path within the run folder.
        model: what `covjax predict` applies.
        notes: rows that were left out, rules that were applied, and credits.
        data: the SHA-256 of each data set that was used, by name.
        opening: a figure with which the page opens.
    """

    title: str
    findings: Sequence[str]
    table: pd.DataFrame
    summary: dict[str, Any]
    sections: Sequence[Section] = ()
    files: Mapping[str, pd.DataFrame | bytes] = field(default_factory=dict)
    model: Any = None
    notes: Sequence[str] = ()
    data: Mapping[str, str] = field(default_factory=dict)
    opening: Figure | None = None


def plain(value: Any) -> Any:
    """`value` as strict JSON holds it: what is missing or not finite becomes None."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return [plain(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def number(value: float) -> str:
    """Three significant digits, but every digit before the point.

    >>> [number(value) for value in (0.41862, 12.0, 179890.4, 2e-7, float("nan"))]
    ['0.419', '12.0', '179,890', '2.00e-07', '–']
    """
    if math.isnan(value):
        return "–"
    return f"{value:,.0f}" if value == 0 or 99.95 <= abs(value) < 1e15 else f"{value:#.3g}"


def cells(table: pd.DataFrame) -> tuple[list[tuple[str, bool]], list[list[str]]]:
    """A table for display: each column's name and whether it is numeric, and the rows as text."""

    def text(value: Any) -> str:
        if isinstance(value, float | np.floating):
            return number(float(value))
        if isinstance(value, pd.Timestamp):
            return str(value.date())
        return "–" if value is None or value is pd.NA else str(value)

    columns = [(str(name), dtype.kind in "iuf") for name, dtype in table.dtypes.items()]
    return columns, [list(map(text, row)) for row in table.itertuples(index=False)]
