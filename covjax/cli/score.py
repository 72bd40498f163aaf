"""`covjax score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from covjax.cli.common import Run, command_without_jax, credited, read_file_or_source

if TYPE_CHECKING:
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
) -> "Report":
    """Score quantile forecasts: WIS and its parts, coverage, and skill against a baseline."""
    from covjax.analyses.score import score
    from covjax.reports.score import report

    read = [read_file_or_source(run, name) for name in (*forecasts, truth)]
    *tables, truth_table = (table for table, _ in read)
    result = score(
        tables,
        truth_table,
        target=target,
        baseline=run.read(Path(baseline)) if baseline and Path(baseline).is_file() else baseline,
        observed=observed,
        time=time,
        unit=unit,
    )
    return credited(report(result), [source for _, sources in read for source in sources])
