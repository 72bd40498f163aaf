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
        str, typer.Option(metavar="compact|paper|FILE", help="A built-in grid, or yours as TOML.")
    ] = "compact",
    models: Annotated[
        str | None,
        typer.Option(metavar="A,B,…", help="Only these of linear, lasso, logistic, mlp, svr."),
    ] = None,
    time: Annotated[str | None, typer.Option(help="The column of dates or times.")] = None,
    group: Annotated[
        str | None, typer.Option(help="The column of units that belong in one fold.")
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
        Literal["mape", "mae", "rmse"] | None,
        typer.Option(help="By default MAPE, as a fraction, if all targets are positive; else MAE."),
    ] = None,
) -> "Report":
    """Search a grid of regression models, and test the winner on rows set aside."""
    import covjax
    from covjax.reports.search import report

    found = covjax.search(
        run.read(file),
        target,
        features=names(features),
        grid=grid,
        models=names(models),
        time=time,
        group=group,
        cv=cv,
        folds=folds,
        holdout=holdout,
        metric=metric,
        seed=run.seed,
        runner=run.runner,
    )
    return report(found)
