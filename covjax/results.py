"""What results and saved models can do: show themselves briefly, plot, and write a report."""

import os
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from covjax.data import TableLike
    from covjax.reports import Report


class Result:
    """The base of what covjax's functions return.

    In a terminal or a notebook, a result shows its answer and one small table.

    A subclass sets `reported_by` to the function that makes its report, as "module:function"
    within covjax. That is a name, not an import, because reports lie in a higher layer, and
    only those who look at a result should wait for them to load. A dataclass also needs
    `repr=False`.
    """

    reported_by: ClassVar[str]

    def report(self) -> "Report":
        """The findings, tables and figures from which the page is made. Nothing is written."""
        return _made_by(self.reported_by, self)

    def plot(self, name: str | None = None) -> "Figure":
        """Draw the main figure, or another one of the report.

        Args:
            name: which figure, by its file name in a run's `figures/`, without ".png".

        Returns:
            A matplotlib `Figure`. A notebook shows it if it is the last value of a cell.
            Elsewhere, write it with its `savefig`. pyplot does not know of it.
        """
        return self.report().plot(name)

    def write_report(self, folder: str | os.PathLike, *, overwrite: bool = False) -> Path:
        """Write a run folder, as the command does: the page, tables, figures and any model.

        Args:
            folder: a new or empty folder.
            overwrite: whether to replace an earlier run there. Other files are never replaced.

        Returns:
            The path of `report.html`.
        """
        return self.report().write(folder, overwrite=overwrite)

    def __repr__(self) -> str:
        return repr(self.report())

    def _repr_html_(self) -> str | None:
        return self.report()._repr_html_()


class SavedModel:
    """The base of the models that `covjax.load` opens, and that results hold as `.model`.

    In a terminal or a notebook, a model shows its settings. It keeps no data, so its figure and
    its report need rows to predict. A subclass is a dataclass with `repr=False`.
    """

    def predict(self, table: "TableLike") -> "pd.DataFrame":
        """A column `prediction` for the rows of a DataFrame or file, and what else it gives."""
        raise NotImplementedError

    def plot(self, table: "TableLike") -> "Figure":
        """Draw the predictions for a DataFrame or file, as a matplotlib `Figure`."""
        return _made_by("reports.models:applied", self, table).plot()

    def write_report(
        self, folder: str | os.PathLike, table: "TableLike", *, overwrite: bool = False
    ) -> Path:
        """Write a run folder with the model, its predictions for `table` and a page on them.

        Args:
            folder: a new or empty folder.
            table: a DataFrame or a file with the model's inputs.
            overwrite: whether to replace an earlier run there. Other files are never replaced.

        Returns:
            The path of `report.html`.
        """
        return _made_by("reports.models:applied", self, table).write(folder, overwrite=overwrite)

    def __repr__(self) -> str:
        return repr(_made_by("reports.models:description", self))

    def _repr_html_(self) -> str:
        return _made_by("reports.models:description", self)._repr_html_()


def _made_by(function: str, *arguments: object) -> "Report":
    return pkgutil.resolve_name(f"covjax.{function}")(*arguments)
