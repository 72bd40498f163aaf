"""District curves, the residual map and the heat maps."""

from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.compare import CrossFit
from covjax.analyses.compare.crossfit import FLAGGED, JOINT
from covjax.analyses.compare.scores import HELD_OUT, TRAINED
from covjax.analyses.ensemble import mean_of_healthy
from covjax.data.sources import load_outlines
from covjax.reports import Figure
from covjax.reports.networks import network_colours
from covjax.studies.germany.panel import DistrictPanel
from covjax.studies.germany.study import GermanStudy, Trial

# Erding, Donau-Ries, Saale-Holzland-Kreis and Weimarer Land, which the paper shows.
_SHOWN = ("09177", "09779", "16074", "16071")


def curves(panel: DistrictPanel, fitted: CrossFit) -> Figure:
    sample = fitted.sample
    labels = panel.labels("name") if panel.table.has("name") else panel.keys
    names = dict(zip(panel.keys, labels, strict=True))
    preferred = np.argsort(~np.isin(sample.keys, _SHOWN), kind="stable")
    units = [unit for code in (0, 1) for unit in preferred[sample.groups[preferred] == code][:2]]
    drawn = [
        (model, name) for model, name in fitted.ensembles if model == "paper" and name != FLAGGED
    ]

    def draw(figure: Any) -> None:
        grid, colours, lines = (
            figure.subplots(2, 4, sharex=True, sharey=True),
            network_colours(fitted),
            {},
        )
        for row, view in zip(grid, (TRAINED, HELD_OUT), strict=True):
            row[0].set_ylabel(view)
            for axes, unit in zip(row, units, strict=True):
                rows = sample.units == unit
                days = np.asarray(sample.times)[rows]
                lines["observed"] = axes.plot(days, sample.targets[rows], "k.", ms=2.5, zorder=3)[0]
                for model, name in [*drawn, ("default", JOINT)]:
                    values = mean_of_healthy(fitted.predictions[model, name, view][:, rows])
                    style = (
                        {"color": colours[name]}
                        if model == "paper"
                        else {"color": "#555", "ls": "--"}
                    )
                    label = f"paper: {name}" if model == "paper" else "covjax default"
                    lines[label] = axes.plot(days, values, lw=1.3, **style)[0]
        for top, bottom, unit in zip(*grid, units, strict=True):
            top.set_title(f"{names[sample.keys[unit]]}\n{sample.group_names[sample.groups[unit]]}")
            bottom.set_xlabel("day")
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=len(lines))

    caption = "The target in four districts. Above, no district was held out; below, this one was."
    return Figure("curves", caption, draw, (9, 5))


def residual_map(study: GermanStudy, trial: Trial) -> list[Figure]:
    """On outlines where the districts are Germany's, else on their coordinates, else not at all."""
    from matplotlib import colors  # only here, because `predict` loads this package too
    from matplotlib.collections import PolyCollection

    fitted, panel = trial.networks, study.panel
    keys = fitted.sample.keys
    rings, credit = load_outlines(study.name if study.source else "bundled")
    outlined = set(keys) <= set(rings)
    if not (outlined or (panel.table.has("longitude") and panel.table.has("latitude"))):
        return []
    errors = fitted.errors.groupby(["model", "network", "view", "unit"])["signed_error"].mean()
    panels = {
        "paper, trained on": errors["paper", JOINT, TRAINED],
        "paper, held out": errors["paper", JOINT, HELD_OUT],
        "covjax default, held out": errors["default", JOINT, HELD_OUT],
    }
    limit = np.nanquantile(np.abs(list(panels.values())[1:]), 0.95)
    style: dict[str, Any] = {"cmap": "RdBu_r", "norm": colors.Normalize(-limit, limit)}

    def draw(figure: Any) -> None:
        for axes, (title, values) in zip(figure.subplots(1, 3), panels.items(), strict=True):
            if outlined:
                owners = [key for key, parts in rings.items() for _ in parts]
                shapes = PolyCollection(
                    [ring for parts in rings.values() for ring in parts],
                    array=values.reindex(owners).to_numpy(),
                    edgecolors="#888",
                    linewidths=0.15,
                    **style,
                )
                shapes.set_cmap(shapes.get_cmap().with_extremes(bad="#bbb"))
                axes.add_collection(shapes)
                axes.autoscale_view()
                axes.set_aspect(1 / np.cos(np.radians(51)))
            else:
                points = panel.matrix(["longitude", "latitude"])[trial.rows][fitted.sample.starts]
                shapes = axes.scatter(*points.T, c=values[keys], s=14, ec="#888", lw=0.3, **style)
            axes.set_title(title)
            axes.set_axis_off()
        figure.colorbar(
            shapes, ax=figure.axes, shrink=0.7, label="predicted − observed", extend="both"
        )
        if outlined:
            figure.supxlabel(credit, fontsize=7)

    caption = "Each district's mean error under the joint models. Grey districts are not used."
    return [Figure("residual-map", caption, draw, (9, 4.2))]


def heat_map(title: str, matrix: pd.DataFrame) -> Figure:
    def draw(figure: Any) -> None:
        axes, ticks = figure.subplots(), range(len(matrix))
        figure.colorbar(axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1), shrink=0.8)
        axes.set_xticks(ticks, matrix.columns, rotation=45, ha="right")
        axes.set_yticks(ticks, matrix.index)
        for (row, column), r in np.ndenumerate(matrix):
            colour = "white" if abs(r) > 0.6 else "black"
            axes.text(column, row, f"{r:.2f}", ha="center", va="center", color=colour, fontsize=7)

    caption = "Pearson's r between districts, with counts as of the last day."
    return Figure(f"correlations-{title}", caption, draw, (7.5, 6))
