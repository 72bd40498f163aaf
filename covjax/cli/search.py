"""`covjax search`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from covjax.cli.common import Features, File, Run, Target, command, names

if TYPE_CHECKING:
    from covjax.reports import Report


@command
def search(
    run: Run,
    file: File,
    target: Target,
    features: Features = None,
    grid: Annotated[
        str | None,
        typer.Option(metavar="blend|compact|paper|FILE", help="A built-in grid, or yours as TOML."),
    ] = None,
    models: Annotated[
        str | None,
        typer.Option(metavar="A,B,…", help="Only these families, such as ridge,boosting."),
    ] = None,
    time: Annotated[str | None, typer.Option(help="The column of dates or times.")] = None,
    unit: Annotated[
        str | None,
        typer.Option("--unit", "--group", help="The column of units that belong in one fold."),
    ] = None,
    cv: Annotated[
        Literal["shuffled", "forward", "group"] | None,
        typer.Option(help="The folds; by default forward with --time, else group if ids repeat."),
    ] = None,
    folds: Annotated[int, typer.Option(help="How many folds.")] = 5,
    holdout: Annotated[
        float, typer.Option(help="The share that is set aside to test the winner.")
    ] = 0.2,
    metric: Annotated[
        Literal["rmse", "mae", "mape", "poisson", "log_loss", "brier"] | None,
        typer.Option(help="By default, the one that suits the outcome and the grid."),
    ] = None,
    outcome: Annotated[
        Literal["number", "amount", "count", "yes/no", "classes"] | None,
        typer.Option(help="The kind of target; by default its values decide."),
    ] = None,
    event: Annotated[
        str | None, typer.Option(help="Of two classes, the one at risk; by default the rarer.")
    ] = None,
) -> "Report":
    """Predict a number, a count, a yes or no or a class, and test that on rows set aside.

    Example: covjax search patients.csv --target died --unit patient

    Example: covjax search days.csv --target deaths --time date --grid paper
    """
    import covjax

    found = covjax.search(
        run.read(file),
        target,
        features=names(features),
        grid=grid,
        models=names(models),
        time=time,
        unit=unit,
        outcome=outcome,
        event=event,
        cv=cv,
        folds=folds,
        holdout=holdout,
        metric=metric,
        seed=run.seed,
        runner=run.runner,
    )
    return found.report()
