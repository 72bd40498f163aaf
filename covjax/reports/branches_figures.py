"""Plots of branches over one, two or many inputs."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.branches import Branches
from covjax.reports.figures import COLOURS, GREY
from covjax.reports.report import Figure

# A figure shows at most this many rows and inputs, and draws a curve through this many points.
_POINTS = 4000
_PANELS = 6
_GRID = 300


def figures(found: Branches) -> list[Figure]:
    """A plot that suits the number of inputs, and the rows' distances from the majority."""
    target, names = quantity(found)[0], found.model.encoding.names
    grey = " Grey rows lie where branches coincide." * bool(found.used["coincide"].any())
    if sole_input(found) is not None:
        band = "" if found.model.exposure else ", with a band of two noise scales"
        caption = f"Each branch's curve of {target}{band}, where the branch has rows."
        plots = [Figure("branches", caption + grey, partial(_curves, found))]
    elif len(names) == 2:
        caption = f"Each branch's fitted {target} at its own rows, on one colour scale."
        plots = [Figure("branches", caption, partial(_surfaces, found))]
    else:
        plots = []
    if len(names) > (sole_input(found) is not None):
        caption = f"{target} minus the majority's curve, along the inputs that move it most.{grey}"
        height = 2.8 * -(-min(len(names), _PANELS) // 3)
        plots.append(Figure("inputs", caption, partial(_along_inputs, found), (9, height)))
    caption = f"Left: {target} minus the majority's curve. Right: " + (
        "the same against the gap to the nearest other curve. The majority lies level, and the "
        "others on the diagonal."
        if found.branches > 1
        else "the same against the curve."
    )
    return [*plots, Figure("residuals", caption, partial(_residuals, found), (9, 3.4))]


def quantity(found: Branches) -> tuple[str, float]:
    """The name of what is plotted and, for a rate, the round exposure that it is given for."""
    model = found.model
    if not model.exposure:
        return model.target, 1
    overall = found.table.numbers(model.target).sum() / found.table.numbers(model.exposure).sum()
    factor = next((factor for factor in (1, 1000, 100_000) if factor * overall >= 1), 10**6)
    return f"{model.target} per {f'{factor:,} ' * (factor > 1)}{model.exposure}", factor


def sole_input(found: Branches) -> np.ndarray | None:
    """The input's values, if there is just one and it is a number."""
    features = found.model.encoding.features
    if [feature.kind for feature in features] != ["number"]:
        return None
    return found.table.numbers(features[0].column)


def _shown(found: Branches) -> tuple[pd.DataFrame, np.ndarray]:
    """As many rows as a plot can hold, with their target and colour, and their inputs."""
    chosen = np.random.default_rng(0).permutation(len(found.table))[:_POINTS]
    rows, table = found.used.iloc[chosen], found.table.take(chosen)
    branch = rows["branch"].to_numpy(int)
    rows = rows.assign(target=table.numbers(found.model.target))
    if found.model.exposure:  # Counts and their curves are shown as rates.
        factors = quantity(found)[1] / table.numbers(found.model.exposure)
        rows = rows.assign(**rows.filter(regex="^(curve_|target$)").mul(factors, axis=0))
    rows = rows.assign(
        own=rows.filter(regex="^curve_").to_numpy()[np.arange(len(rows)), branch],
        colour=np.where(rows["coincide"], GREY, _colour(branch)),
    )
    return rows, found.model.encoding.encode(table)


def _colour(branch: Any) -> Any:
    return np.take(COLOURS, branch, mode="wrap")


def _dots(axes: Any, x: Any, y: Any, colours: Any) -> None:
    size = np.clip(8000 / len(x), 4, 20)
    axes.scatter(x, y, s=size, c=list(colours), alpha=0.5, linewidths=0)


def _curves(found: Branches, canvas: Any) -> None:
    (rows, inputs), name, axes = _shown(found), found.model.encoding.names[0], canvas.subplots()
    _dots(axes, inputs[:, 0], rows["target"], rows["colour"])
    grid = np.linspace(inputs.min(), inputs.max(), _GRID)
    (label, factor), exposure = quantity(found), found.model.exposure
    columns = {exposure: np.ones(_GRID)} if exposure else {}
    fitted = found.model.predict(pd.DataFrame(columns | {name: grid}))
    for branch, share in enumerate(found.shares["share"]):
        present = fitted[f"share_{branch}"] > share / 20
        curve = factor * fitted[f"rate_{branch}" if exposure else f"curve_{branch}"].where(present)
        axes.plot(grid, curve, color=_colour(branch), label=f"branch {branch} ({share:.0%})")
        if not exposure:  # A rate's noise depends on each row's exposure.
            band = 2 * fitted[f"noise_{branch}"]
            style = {"color": _colour(branch), "alpha": 0.12, "lw": 0}
            axes.fill_between(grid, curve - band, curve + band, **style)
    axes.set(xlabel=name, ylabel=label)
    canvas.legend(loc="outside upper center", ncols=5)


def _surfaces(found: Branches, canvas: Any) -> None:
    (rows, inputs), names = _shown(found), found.model.encoding.names
    panels = canvas.subplots(1, found.branches, sharex=True, sharey=True, squeeze=False)[0]
    scale = {"vmin": rows["own"].min(), "vmax": rows["own"].max()}
    for branch, axes in enumerate(panels):
        own = (rows["branch"] == branch).to_numpy(bool)
        dots = axes.scatter(*inputs[own].T, c=rows["own"][own], s=14, linewidths=0, **scale)
        axes.set(title=f"branch {branch}", xlabel=names[0])
    panels[0].set_ylabel(names[1])
    canvas.colorbar(dots, ax=panels, label=quantity(found)[0])


def _along_inputs(found: Branches, canvas: Any) -> None:
    (rows, inputs), names = _shown(found), found.model.encoding.names
    residuals = rows["target"] - rows["curve_0"]
    order = np.argsort([-_movement(column, rows) for column in inputs.T])[:_PANELS]
    for place, column in enumerate(order):
        axes = canvas.add_subplot(-(-len(order) // 3), min(len(order), 3), place + 1)
        _dots(axes, inputs[:, column], residuals, rows["colour"])
        label = f"{quantity(found)[0]}\nminus branch 0"
        axes.set(xlabel=names[column], ylabel=label * (place % 3 == 0))


def _movement(values: np.ndarray, rows: pd.DataFrame) -> float:
    """How far the curves' means differ among the tenths of an input."""
    tenths = np.digitize(values, np.quantile(values, np.arange(1, 10) / 10), right=True)
    return float(rows.filter(regex="^curve_").groupby(tenths).transform("mean").std().sum())


def _residuals(found: Branches, canvas: Any) -> None:
    (rows, _), (left, right) = _shown(found), canvas.subplots(1, 2)
    residuals = rows["target"] - rows["curve_0"]
    branches = np.arange(found.branches)
    left.hist(
        [residuals[rows["branch"] == branch] for branch in branches],
        bins=int(np.clip(2 * np.sqrt(len(rows)), 10, 80)),
        range=tuple(residuals.quantile([0.002, 0.998])),
        stacked=True,
        color=list(_colour(branches)),
        label=[f"branch {branch}" for branch in branches],
    )
    left.set(xlabel=f"{quantity(found)[0]} minus branch 0", ylabel="rows")
    left.legend()
    along, label = rows["curve_0"], "fitted curve"
    if found.branches > 1:
        gaps = rows.filter(regex="^curve_").sub(along, axis=0).to_numpy()[:, 1:]
        nearest = np.abs(gaps - residuals.to_numpy()[:, None]).argmin(axis=1)
        along, label = gaps[np.arange(len(gaps)), nearest], "other curve minus branch 0"
        for slope in 0, 1:
            right.axline((0, 0), slope=slope, color=GREY, lw=0.6)
    _dots(right, along, residuals, rows["colour"])
    right.set(xlabel=label, ylabel=left.get_xlabel())
