"""The study's figures: the paper's three kinds, and one for the checks."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.search.families import FAMILIES
from covjax.reports.figures import COLOURS, GREY
from covjax.reports.report import Figure
from covjax.studies.vaccination.paper import GOALS

_MAPE = "MAPE (fraction)"
CHECKS = {
    "shuffled_doses": "shuffled, doses",
    "shuffled_day": "shuffled, day",
    "forward_doses": "forward, doses",
    "forward_day": "forward, day",
    "last_value": "forward, last value",
}
_COLUMNS = list(dict.fromkeys(column for pair in GOALS.values() for column in pair))


def by_country(
    name: str, caption: str, panel: Callable[[Any, pd.DataFrame], None], table: pd.DataFrame
) -> Figure:
    """A figure with a `panel` of each country's rows, and one legend."""
    countries = list(table.groupby("country", sort=False))
    columns = min(len(countries), 2)
    rows = -(-len(countries) // columns)

    def draw(canvas: Any) -> None:
        legend: dict[str, Any] = {}
        for place, (country, own) in enumerate(countries, 1):
            axes = canvas.add_subplot(rows, columns, place, title=country)
            panel(axes, own)
            legend |= dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
        canvas.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=6)

    return Figure(name, caption, draw, (9, 0.6 + 2.7 * rows))


def counts(axes: Any, series: pd.DataFrame) -> None:
    lines = {}
    for goal, days in series.groupby("goal", sort=False):
        for column, role in zip(GOALS[str(goal)], ("doses", "outcome"), strict=True):
            lines[column] = days["date"], days[role].where(days[role] > 0)
    for column, line in lines.items():
        axes.plot(*line, color=COLOURS[_COLUMNS.index(column)], label=column.replace("_", " "))
    axes.set(yscale="log", ylabel="people, cumulative")


def correlations(axes: Any, table: pd.DataFrame) -> None:
    for goal, own in table.groupby("goal", sort=False):
        colour = COLOURS[list(GOALS).index(str(goal))]
        axes.plot(own["lag"], own["cross_correlation"], color=colour, label=goal)
    axes.set(xlabel="days by which the outcome follows the doses", ylabel="cross-correlation")


def families(axes: Any, scores: pd.DataFrame) -> None:
    """Bars of each family's best score, and a mark at the paper's."""
    goals = scores.drop_duplicates("goal")
    table = scores.pivot(index="goal", columns="model").reindex(goals["goal"])
    models = [model for model in FAMILIES if model in table["score"]]
    for place, model in enumerate(models):
        x = np.arange(len(goals)) + 0.8 * ((place + 0.5) / len(models) - 0.5)
        colour = COLOURS[place % len(COLOURS)]
        heights, errors = table["score", model], table["standard_error", model]
        axes.bar(x, heights, 0.8 / len(models), yerr=errors, color=colour, ecolor=GREY, label=model)
    if goals["paper_score"].notna().any():
        ends = np.arange(len(goals)) + np.array([[-0.45], [0.45]])
        axes.hlines(goals["paper_score"], *ends, "black", label="the paper's best")
    axes.set(yscale="log", ylabel=_MAPE, xticks=range(len(goals)), xticklabels=goals["goal"])


def checks(axes: Any, goals: pd.DataFrame) -> None:
    for place, (column, label) in enumerate(CHECKS.items()):
        colour = "black" if column == "last_value" else COLOURS[place // 2]
        face = "white" if column.endswith("_day") else colour
        x = np.arange(len(goals)) + (place - 2) * 0.13
        errors = goals[f"{column}_standard_error"]
        axes.errorbar(x, goals[column], errors, fmt="o", color=colour, mfc=face, ms=4, label=label)
    axes.set(yscale="log", ylabel=_MAPE, xticks=range(len(goals)), xticklabels=goals["goal"])
