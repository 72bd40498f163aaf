"""What every result can do: show itself briefly, plot itself, and write its report."""

import os
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
        return pkgutil.resolve_name(f"covjax.{self.reported_by}")(self)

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

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()
