"""A report as HTML: the self-contained `report.html`, and the short form for a notebook."""

import base64
import functools
from pathlib import Path

import jinja2
import pandas as pd

from covjax.reports.report import Figure, Report, cells


def write_page(report: Report, folder: Path) -> None:
    """Write the page into `folder`, and each of its figures into `folder/figures`."""

    def embed(figure: Figure) -> str:
        png = figure.drawn().png()
        (folder / "figures").mkdir(exist_ok=True)
        (folder / "figures" / f"{figure.name}.png").write_bytes(png)
        return base64.b64encode(png).decode()

    page = _templates().get_template("page.html").render(report=report, embed=embed)
    (folder / "report.html").write_text(page, encoding="utf-8")


def short_html(report: Report) -> str:
    return _templates().get_template("short.html").render(report=report)


@functools.cache
def _templates() -> jinja2.Environment:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("covjax.reports", ""), autoescape=True)
    pages.tests["table"] = lambda item: isinstance(item, pd.DataFrame)
    pages.globals["cells"] = cells
    return pages
