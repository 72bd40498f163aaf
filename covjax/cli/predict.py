"""`covjax predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from covjax.cli.common import File, Run, command
from covjax.errors import InputError

if TYPE_CHECKING:
    from covjax.reports import Report


@command
def predict(
    run: Run,
    folder: Annotated[Path, typer.Argument(metavar="RUN", help="The folder of an earlier run.")],
    file: File,
) -> "Report":
    """Apply a saved model to new rows, matching columns by name.

    Example: covjax predict runs/search new_patients.csv
    """
    from covjax.reports.predictions import report
    from covjax.saving import load
    from covjax.training import Network

    model, table = load(folder), run.read(file)
    if isinstance(model, Network):
        raise InputError(f"The model in {folder} takes arrays. Open it with covjax.load in Python.")
    return report(model, table, folder)
