"""`covjax train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from covjax.cli.common import Run, command, names
from covjax.studies import Study, load_study

if TYPE_CHECKING:
    from covjax.reports import Report

_DATED = "germany, vaccination"


def _for(studies: str, help: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel=f"Studies: {studies}", **settings)


@command
def train(
    run: Run,
    study: Annotated[Study, typer.Option(help="Which paper.")],
    data: Annotated[
        str | None,
        typer.Option(metavar="NAME|FILE", help="A source from `covjax data list`, or your file."),
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, help="Seeds for the paper's networks.")
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, help="Epochs in place of the paper's, for a trial.")
    ] = None,
    strategy: Annotated[
        str | None, _for("germany", "One of the paper's strategies, or all.")
    ] = None,
    start: Annotated[str | None, _for(_DATED, "First day.", "--from", metavar="DATE")] = None,
    end: Annotated[str | None, _for(_DATED, "Last day.", "--to", metavar="DATE")] = None,
    country: Annotated[list[str] | None, _for("vaccination", "Repeat for several.")] = None,
    goal: Annotated[str | None, _for("vaccination", "Of VC,VD,FVC,FVD,BC,BD.")] = None,
    grid: Annotated[str | None, _for("vaccination", "paper, or a TOML file.")] = None,
    city: Annotated[list[str] | None, _for("china", "Repeat for several.")] = None,
    target: Annotated[str | None, _for("risk", "The outcome's column, if not outcome.")] = None,
    features: Annotated[
        str | None, _for("risk", "The predictors; by default, all.", metavar="A,B,…")
    ] = None,
    time: Annotated[str | None, _for("risk", "The column of dates, if not date.")] = None,
    unit: Annotated[str | None, _for("risk", "The column of ids that repeat.")] = None,
    event: Annotated[str | None, _for("risk", "Of two labels, the one at risk.")] = None,
    coding: Annotated[Path | None, _for("risk", "A TOML file of codes for the answers.")] = None,
) -> "Report":
    """Run a paper's study: its own protocol, and the sound one beside it.

    Example: covjax train --study germany

    Example: covjax train --study china --city Wuhan --seeds 2

    Example: covjax train --study risk --data patients.csv --target died
    """
    from covjax.data.sources import named_source

    options = {
        "data": run.read(Path(data)) if data and not named_source(data) else data,
        "seeds": seeds,
        "epochs": epochs,
        "strategy": strategy,
        "start": start,
        "end": end,
        "countries": country,
        "goals": names(goal),
        "grid": grid,
        "cities": city,
        "target": target,
        "features": names(features),
        "time": time,
        "unit": unit,
        "event": event,
        "coding": coding,
    }
    options = {name: value for name, value in options.items() if value is not None}
    module = load_study(study, options)
    report = module.report(module.run(**options, seed=run.seed, runner=run.runner))
    # A search, which the risk study may turn into, has no length of training to replace.
    if epochs is not None and "candidates" not in report.summary:
        trial = (
            f"This is a trial: --epochs {epochs} replaced the study's own length of training, so "
            "these networks say nothing about the paper's."
        )
        report.findings = [trial, *report.findings]
    return report
