"""`covjax forecast`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from covjax.cli.common import Run, command, credited, names, read_file_or_source
from covjax.errors import InputError

if TYPE_CHECKING:
    from covjax.data import Table
    from covjax.reports import Report

Model = Literal["blend", "prior", "mlp", "cnn", "lstm", "gru", "persistence", "drift", "seasonal"]

HORIZON_ZERO = "Days from a round's date to the end of its horizon 0, if a message asks."


def for_hub(help: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel="A forecast hub")


@command
def forecast(
    run: Run,
    file: Annotated[
        str | None,
        typer.Argument(help="A table with a row or a column per date, or a source's name."),
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="The column to forecast, or a hub's target.")
    ] = None,
    time: Annotated[str | None, typer.Option(help="The column of dates.")] = None,
    unit: Annotated[str | None, typer.Option(help="The column that tells series apart.")] = None,
    horizon: Annotated[
        int | None, typer.Option(min=1, help="Days, weeks or months ahead; by default, 14, 4 or 3.")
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
    maximum: Annotated[
        float | None, typer.Option(help="A value that the target cannot exceed, such as 100.")
    ] = None,
    weekly: Annotated[bool, typer.Option("--weekly", help="Sum days into weeks.")] = False,
    model: Annotated[
        Model, typer.Option(help="The blend, one of its parts, another network, or a baseline.")
    ] = "blend",
    backtest_from: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Forecast from this date on too, and score that."),
    ] = None,
    every: Annotated[
        int | None,
        typer.Option(min=1, help="Periods between those forecasts; by default, a week or month."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="The networks in the ensemble.")] = 4,
    hub: Annotated[Path | None, for_hub("Write this hub's submission.", metavar="DIR")] = None,
    round: Annotated[
        str | None, for_hub("The round; by default, that of the newest data.", metavar="DATE")
    ] = None,
    model_id: Annotated[str | None, for_hub("Names the file.", metavar="TEAM-MODEL")] = None,
    samples: Annotated[
        bool, for_hub("Add the trajectories that it asks for.", "--samples")
    ] = False,
    observed: Annotated[
        str | None, for_hub("The data's column of values, if a message asks.")
    ] = None,
    horizon_zero: Annotated[int | None, for_hub(HORIZON_ZERO, metavar="DAYS")] = None,
) -> "Report":
    """Forecast daily, weekly or monthly series, with intervals, in the forecast hubs' format.

    Example: covjax forecast weeks.csv --target cases --time date --unit region
    """
    table, sources = read_file_or_source(run, file) if file else (None, [])
    settings: dict[str, Any] = {
        "time": time,
        "unit": unit,
        "features": names(features),
        "cumulative": cumulative,
        "fill_zeros": fill_zeros,
        "model": model,
        "backtest_from": backtest_from,
        "seeds": seeds,
        "seed": run.seed,
    }
    of_hub: dict[str, Any] = {
        "round": round,
        "model_id": model_id,
        "samples": samples,
        "observed": observed,
        "horizon_zero": horizon_zero,
    }
    of_table: dict[str, Any] = {"horizon": horizon, "weekly": weekly, "every": every}
    if hub:
        _refuse(of_table, "does not go with --hub, whose tasks.json sets the dates")
        _refuse({"maximum": maximum}, "does not go with --hub")
        return credited(_submit(run, hub, table, target, settings | of_hub), sources)
    _refuse(of_hub, "needs --hub")
    if table is None:
        raise InputError("Name a FILE to forecast, or a hub's folder with --hub.")
    from covjax.analyses.forecast import forecast
    from covjax.analyses.hubs.observed import location_names
    from covjax.reports.forecast import report

    result = forecast(table, target, maximum=maximum, runner=run.runner, **settings, **of_table)
    return credited(report(result, location_names(table, unit)), sources)


def _refuse(options: dict[str, Any], why: str) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise InputError(f"--{name.replace('_', '-')} {why}.")


def _submit(
    run: Run, folder: Path, table: "Table | None", target: str | None, settings: dict[str, Any]
) -> "Report":
    from covjax.analyses.hubs import submit
    from covjax.analyses.hubs.hub import Hub
    from covjax.reports.submission import report

    hub = Hub(folder, **run.conventions)
    if run.folder.is_relative_to(hub.folder.resolve()):
        raise InputError("covjax never writes into a hub. Name a folder outside it with --out.")
    targets = target if target in hub.targets else names(target)
    result = submit(hub, table, target=targets, runner=run.runner, **settings)
    run.tables += [] if table else result.tables
    return report(result)
