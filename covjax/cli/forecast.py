"""`covjax forecast`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from covjax.cli.common import Run, command, credited, names, read_file_or_source

if TYPE_CHECKING:
    from covjax.reports import Report

Model = Literal["mlp", "cnn", "lstm", "gru", "persistence", "drift"]


@command
def forecast(
    run: Run,
    file: Annotated[
        str,
        typer.Argument(help="A table with a row or a column per date, or a source's name."),
    ],
    target: Annotated[str | None, typer.Option(help="The column to forecast.")] = None,
    time: Annotated[str | None, typer.Option(help="The column of dates.")] = None,
    unit: Annotated[str | None, typer.Option(help="The column that tells series apart.")] = None,
    horizon: Annotated[
        int | None, typer.Option(min=1, help="Days or weeks ahead; by default, 14 or 4.")
    ] = None,
    features: Annotated[
        str | None, typer.Option(metavar="A,B,…", help="Columns that lead the target.")
    ] = None,
    cumulative: Annotated[
        bool | None,
        typer.Option(help="The target is a running total; by default, if it all but never falls."),
    ] = None,
    fill_zeros: Annotated[
        bool | None,
        typer.Option(
            help="A date without a row is a zero; by default, if small counts lack zeros."
        ),
    ] = None,
    weekly: Annotated[bool, typer.Option("--weekly", help="Sum days into weeks.")] = False,
    model: Annotated[Model, typer.Option(help="A network, or a baseline.")] = "mlp",
    backtest_from: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Forecast from this date on too, and score that."),
    ] = None,
    every: Annotated[
        int | None,
        typer.Option(min=1, help="Days or weeks between those forecasts; by default, a week."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="The networks in the ensemble.")] = 4,
) -> "Report":
    """Forecast daily or weekly series, with intervals, in the forecast hubs' format."""
    from covjax.analyses.forecast import forecast
    from covjax.reports.forecast import report

    table, sources = read_file_or_source(run, file)
    result = forecast(
        table,
        target=target,
        time=time,
        unit=unit,
        horizon=horizon,
        features=names(features),
        cumulative=cumulative,
        fill_zeros=fill_zeros,
        weekly=weekly,
        model=model,
        backtest_from=backtest_from,
        every=every,
        seeds=seeds,
        seed=run.seed,
        runner=run.runner,
    )
    return credited(report(result), sources)
