"""`covjax compare`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from covjax.cli.common import Features, File, Run, Target, command, names

if TYPE_CHECKING:
    from covjax.reports import Report


@command
def compare(
    run: Run,
    file: File,
    target: Target,
    group: Annotated[str, typer.Option(help="The column with the two groups.")],
    reference: Annotated[
        str | None, typer.Option(help="The group to subtract; by default, the first when sorted.")
    ] = None,
    groups: Annotated[
        str | None, typer.Option(metavar="A,B", help="Which two, if there are more.")
    ] = None,
    features: Features = None,
    derived: Annotated[
        str | None,
        typer.Option(metavar="A,B,…", help="Inputs made from the outcome: not adjusted for."),
    ] = None,
    unit: Annotated[str | None, typer.Option(help="Whose rows count as one unit.")] = None,
    time: Annotated[str | None, typer.Option(help="A panel's date or time column.")] = None,
    over: Annotated[
        Literal["last", "mean"], typer.Option(help="Compare at the last time, or the means.")
    ] = "last",
    coords: Annotated[
        str | None, typer.Option(metavar="LON,LAT", help="Allow for spatial correlation.")
    ] = None,
    block: Annotated[
        str | None, typer.Option(help="A column such as the state, for placebos of whole blocks.")
    ] = None,
    log: Annotated[
        bool, typer.Option("--log", help="Compare logarithms: give a ratio of geometric means.")
    ] = False,
    ratio: Annotated[
        bool, typer.Option("--ratio", help="Give a risk ratio for yes/no, or a ratio of counts.")
    ] = False,
    exposure: Annotated[
        str | None, typer.Option(help="With --ratio: person-time or population, for a rate ratio.")
    ] = None,
    power: Annotated[
        bool, typer.Option("--power", help="Plant gaps in these data and count how many are found.")
    ] = False,
    networks: Annotated[
        bool | None,
        typer.Option(help="Train the group and joint networks; by default, unless --ratio."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Seeds for the paper's networks.")] = 1,
) -> "Report":
    """Ask whether two groups differ at equal covariates.

    Example: covjax compare cohort.csv --target died --group smoker --ratio

    Example: covjax compare towns.csv --target cases --group region --ratio --exposure population
    """
    from covjax.analyses.compare import compare
    from covjax.reports.compare import report

    found = compare(
        run.read(file),
        target,
        group,
        reference=reference,
        groups=names(groups),
        features=names(features),
        derived=names(derived),
        unit=unit,
        time=time,
        over=over,
        coords=names(coords),
        block=block,
        log=log,
        ratio=ratio,
        exposure=exposure,
        networks=networks,
        seeds=seeds,
        seed=run.seed,
        runner=run.runner,
    )
    return report(found, power)
