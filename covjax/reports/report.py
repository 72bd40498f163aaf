"""What a command has to show, apart from where it is shown."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from covjax.errors import InputError

if TYPE_CHECKING:
    from covjax.reports.canvas import Canvas

# With a few findings and notes, this many rows keep a command's ending to about twenty lines.
SHORT_ROWS = 10


class Figure(NamedTuple):
    """A plot for the page and for `figures/NAME.png`. `draw` fills a matplotlib figure."""

    name: str
    caption: str
    draw: Callable[[Any], None]
    inches: tuple[float, float] = (9, 4)

    def drawn(self) -> "Canvas":
        from covjax.reports.canvas import drawn

        return drawn(self)


class Section(NamedTuple):
    """A heading, and under it paragraphs, tables and figures in order."""

    title: str
    items: Sequence[str | pd.DataFrame | Figure]


@dataclass(repr=False)
class Report:
    """All text here is plain: the page, figures and terminal escape it.

    Its short form is the title, findings, table and notes. A command ends with that, and a result
    shows it in Python. The page has everything.

    Attributes:
        findings: the answer, in a few plain sentences.
        table: the one small table. The short form has its first `SHORT_ROWS` rows.
        summary: the content of `summary.json`.
        files: tidy tables, or a file's very bytes, by path within the run folder.
        model: what `covjax predict` applies.
        notes: what was used and left out, and choices that were made for the user.
        data: the SHA-256 of each data set that was used, by name.
        opening: a figure with which the page opens.
        details: further findings, for the page alone.
        background: the method and the credits, for the page alone.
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
    details: Sequence[str] = ()
    background: Sequence[str] = ()

    @property
    def figures(self) -> dict[str, Figure]:
        """The figures by name, in the page's order. The first is the main one."""
        items = [self.opening, *(item for section in self.sections for item in section.items)]
        return {item.name: item for item in items if isinstance(item, Figure)}

    def plot(self, name: str | None = None) -> "Canvas":
        figures = self.figures
        if not figures:
            raise InputError("This result has no figure.")
        if name is not None and name not in figures:
            raise InputError(f"There is no figure {name!r}. Choose from {', '.join(figures)}.")
        return figures[name or next(iter(figures))].drawn()

    def write(self, folder: str | os.PathLike, *, overwrite: bool = False) -> Path:
        """Write a run folder, and give the path of its page."""
        from covjax.reports import runs

        with runs.draft(Path(folder), "report", overwrite) as draft:
            draft.publish(self, {"data": self.data})
        return draft.folder / "report.html"

    def short_table(self) -> tuple[pd.DataFrame, str]:
        """The rows for the short form, and a sentence on the others, if there are any."""
        if len(self.table) <= SHORT_ROWS + 1:  # the sentence would take the last row's line
            return self.table, ""
        more = len(self.table) - SHORT_ROWS
        return self.table.head(SHORT_ROWS), f"The report has {more:,} more rows."

    def __repr__(self) -> str:
        from covjax.reports.terminal import short_text

        return short_text(self)

    def _repr_html_(self) -> str:
        from covjax.reports.page import short_html

        return short_html(self)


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
