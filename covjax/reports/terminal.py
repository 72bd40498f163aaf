"""A report as text: the answer, one small table and the notes. A command ends with this."""

import contextlib
import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as Grid

from covjax.errors import printable
from covjax.progress import ProgressBar
from covjax.reports.report import Report, cells

_WIDTH_IN_A_FILE = 120
_WIDTH_IN_PYTHON = 100


def show(report: Report, folder: Path) -> None:
    console = Console(markup=False, emoji=False, highlight=False, force_jupyter=False)
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_FILE
    _print(report, console)
    console.print(f"Report: {printable(str(folder / 'report.html'))}", soft_wrap=True)


def short_text(report: Report) -> str:
    file = io.StringIO()
    console = Console(
        file=file,
        width=_WIDTH_IN_PYTHON,
        markup=False,
        emoji=False,
        color_system=None,
        force_jupyter=False,
    )
    _print(report, console)
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines()).rstrip()


def _print(report: Report, console: Console) -> None:
    console.print(printable(report.title), style="bold")
    for finding in report.findings:
        console.print(printable(finding))
    table, left_out = report.short_table()
    if len(table):
        console.print(_grid(table))
    for note in filter(None, [left_out, *report.notes]):
        console.print(printable(note), style="dim")


def _grid(table: pd.DataFrame) -> Grid:
    columns, rows = cells(table)
    grid = Grid(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name, numeric in columns:
        grid.add_column(printable(name), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(printable, row))
    return grid


@contextlib.contextmanager
def progress_bars() -> Iterator[Callable[[str, float], None]]:
    """A callback for `Runner`. Where there is no terminal, it writes a line for each stage."""
    if sys.stderr.isatty():
        with contextlib.closing(ProgressBar()) as bar:
            yield bar
        return
    stages = set()

    def announce(label: str, _: float) -> None:
        if label not in stages:
            stages.add(label)
            print(printable(label), file=sys.stderr, flush=True)

    yield announce
