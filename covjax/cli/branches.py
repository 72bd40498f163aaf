"""`covjax branches`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from covjax.cli.common import Features, File, Run, Target, command, names

if TYPE_CHECKING:
    from covjax.reports import Report


@command
def branches(
    run: Run,
    file: File,
    target: Target,
    features: Features = None,
    unit: Annotated[
        str | None, typer.Option(help="A column, such as a patient, whose rows share a branch.")
    ] = None,
    exposure: Annotated[
        str | None,
        typer.Option(help="For a target of counts: the column of populations or times at risk."),
    ] = None,
    method: Annotated[
        Literal["experts", "logcosh"],
        typer.Option(help="A mixture of regressions, or the paper's log-cosh network."),
    ] = "experts",
    max_branches: Annotated[int, typer.Option(help="The most branches to look for.")] = 4,
    branches: Annotated[
        int | None, typer.Option(metavar="K", help="Fit exactly K branches, and do not count them.")
    ] = None,
    candidate: Annotated[
        str | None, typer.Option(help="A column to keep from the model, and test as the cause.")
    ] = None,
    coords: Annotated[
        str | None, typer.Option(metavar="LON,LAT", help="Places, for the candidate's test.")
    ] = None,
    block: Annotated[
        str | None, typer.Option(help="Larger regions, such as states, for the candidate's test.")
    ] = None,
) -> "Report":
    """Find hidden branches in a table, and assign each row to one.

    Example: covjax branches visits.csv --target pressure --features age,dose --unit patient

    Example: covjax branches districts.csv --target cases --exposure population
    """
    from covjax.analyses.branches import branches as analyse
    from covjax.reports.branches import report

    found = analyse(
        run.read(file),
        target,
        features=names(features),
        unit=unit,
        exposure=exposure,
        method=method,
        max_branches=max_branches,
        branches=branches,
        candidate=candidate,
        coords=names(coords),
        block=block,
        seed=run.seed,
        runner=run.runner,
    )
    return report(found)
