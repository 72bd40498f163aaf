"""`covjax score`."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from covjax.cli.common import Run, command_without_jax, credited, read_file_or_source
from covjax.errors import InputError

if TYPE_CHECKING:
    from covjax.data import Table
    from covjax.data.sources import Source
    from covjax.reports import Report


def _of_truth(help: str) -> typer.models.OptionInfo:
    return typer.Option(help=help, rich_help_panel="The truth's columns (only if a message asks)")


@command_without_jax
def score(
    run: Run,
    forecasts: Annotated[
        list[str], typer.Argument(help="Files of quantile forecasts, in a forecast hub's layout.")
    ],
    truth: Annotated[str, typer.Option(metavar="FILE", help="What happened: a file or a source.")],
    target: Annotated[
        str | None, typer.Option(help="Score this target alone, such as 'inc death'.")
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="MODEL|FILE", help="What to compare with; also persistence or drift."),
    ] = None,
    observed: Annotated[str | None, _of_truth("The observed values.")] = None,
    time: Annotated[str | None, _of_truth("The dates.")] = None,
    unit: Annotated[str | None, _of_truth("The locations.")] = None,
    cumulative: Annotated[bool | None, _of_truth("The values are running totals.")] = None,
) -> "Report":
    """Score quantile forecasts: WIS and its parts, coverage, and skill against a baseline."""
    from covjax.analyses.score import score
    from covjax.analyses.score.submissions import model_names
    from covjax.reports.score import report

    read = {name: _read_forecasts(run, name) for name in forecasts}
    truth_table, sources = read_file_or_source(run, truth)
    models: dict[str, list[Table]] = {}
    for model, (table, own) in zip(model_names(list(read)), read.values(), strict=True):
        models.setdefault(model, []).append(table)
        sources += own
    rival = _read_forecasts(run, baseline)[0] if baseline and Path(baseline).is_file() else baseline
    result = score(
        models,
        truth_table,
        target=target,
        baseline=rival,
        observed=observed,
        time=time,
        unit=unit,
        cumulative=cumulative,
    )
    return credited(report(result), sources)


def _read_forecasts(run: Run, name: str) -> tuple["Table", list["Source"]]:
    """The reading options are the truth's. Forecasts take them only if they fail without."""
    from covjax.analyses.score.submissions import read_submissions
    from covjax.data import read_table

    given = any(run.settings[option] for option in ("date_order", "decimal", "encoding", "sheet"))
    if given and Path(name).is_file():
        with contextlib.suppress(InputError):
            read_submissions([table := read_table(name)], [name], None)
            run.tables.append(table)
            return table, []
    return read_file_or_source(run, name)
