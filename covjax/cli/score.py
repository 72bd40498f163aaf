"""`covjax score`."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from covjax.cli.common import Run, command_without_jax, credited, names, read_file_or_source
from covjax.cli.forecast import HORIZON_ZERO
from covjax.errors import InputError

if TYPE_CHECKING:
    from covjax.data import Table
    from covjax.data.sources import Source
    from covjax.reports import Report


def _cut(help: str, metavar: str, *flags: str) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel="The tasks to score")


def _if_asked(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Only if a message asks")


@command_without_jax
def score(
    run: Run,
    forecasts: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE|RUN]…",
            help="Forecasts in a hub's layout: files, or runs of `forecast --hub`.",
        ),
    ] = None,
    truth: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="What happened: a file or a source; by default, the hub's."
        ),
    ] = None,
    hub: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Rank this hub's submissions too.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="Score this target alone, such as 'inc death'.")
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL|FILE", help="What to compare with; or persistence, drift, seasonal."
        ),
    ] = None,
    horizons: Annotated[str | None, _cut("Only these horizons.", "0,1,…")] = None,
    locations: Annotated[
        str | None, _cut("Only these locations, by code or name.", "LOCATION,…")
    ] = None,
    exclude: Annotated[str | None, _cut("Not these, such as a total.", "LOCATION,…")] = None,
    start: Annotated[str | None, _cut("The first reference date.", "DATE", "--from")] = None,
    end: Annotated[str | None, _cut("The last reference date.", "DATE", "--to")] = None,
    observed: Annotated[str | None, _if_asked("The truth's column of values.")] = None,
    time: Annotated[str | None, _if_asked("The truth's column of dates.")] = None,
    unit: Annotated[str | None, _if_asked("The truth's column of locations.")] = None,
    cumulative: Annotated[bool | None, _if_asked("The truth holds running totals.")] = None,
    period: Annotated[
        Literal["day", "week", "month"] | None, _if_asked("What each forecast is of.")
    ] = None,
    reference_date: Annotated[
        Literal["round", "last-data"] | None,
        _if_asked("What that column is, in files that leave it open."),
    ] = None,
    horizon_zero: Annotated[int, _if_asked(HORIZON_ZERO, "DAYS")] = 0,
) -> "Report":
    """Score forecasts and rank their models: WIS, coverage, and pairwise relative skill.

    Example: covjax score forecast.csv --truth cases.csv

    Example: covjax score --hub FluSight-forecast-hub --target "wk inc flu hosp" --exclude US
    """
    from covjax.analyses.hubs.hub import Hub
    from covjax.analyses.score import score
    from covjax.analyses.score.layout import model_names
    from covjax.analyses.score.sources import files_in
    from covjax.reports.score import report

    files = [str(file) for given in forecasts or () for file in files_in(given)]
    read = {name: _read_forecasts(run, name) for name in files}
    truth_table, sources = read_file_or_source(run, truth) if truth else (None, [])
    models: dict[str, list[Table]] = {}
    for model, (table, own) in zip(model_names(list(read)), read.values(), strict=True):
        models.setdefault(model, []).append(table)
        sources += own
    rival = _read_forecasts(run, baseline)[0] if baseline and Path(baseline).is_file() else baseline
    result = score(
        models,
        truth_table,
        hub=hub and Hub(hub, **run.conventions),
        target=target,
        baseline=rival,
        horizons=_whole_numbers(horizons),
        locations=names(locations),
        exclude=names(exclude) or (),
        start=start,
        end=end,
        observed=observed,
        time=time,
        unit=unit,
        cumulative=cumulative,
        period=period,
        reference_date=reference_date,
        horizon_zero=horizon_zero,
        seed=run.seed,
    )
    found = credited(report(result), sources)
    found.data = {**found.data, **result.hashes()}
    return found


def _whole_numbers(listed: str | None) -> list[int] | None:
    try:
        return None if listed is None else [int(name) for name in names(listed) or ()]
    except ValueError:
        raise InputError(f"--horizons takes whole numbers, as in 0,1,2, not {listed!r}.") from None


def _read_forecasts(run: Run, name: str) -> tuple["Table", list["Source"]]:
    """The reading options are the truth's. Forecasts take them only if they fail without."""
    from covjax.analyses.score.layout import layout_of
    from covjax.analyses.score.submissions import read_part
    from covjax.data import read_table

    if any(run.conventions.values()) and Path(name).is_file():
        with contextlib.suppress(InputError):
            read_part(table := read_table(name), layout_of(table), name)
            run.tables.append(table)
            return table, []
    return read_file_or_source(run, name)
