"""The toy study's report."""

from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd

from covjax.reports.report import Figure, Report, Section
from covjax.studies.toy.problems import ToyProblem
from covjax.studies.toy.study import CLAIMED_SHARE, LOSSES, SHARES, Toy, learnt

_NAMES = {loss: loss.replace("log_cosh", "log-cosh").replace("_", ", ") for loss in LOSSES}
_PROBLEMS = (
    "The paper's formulas are lost, so the branches are ours. 1D: (x² − 16)², and the same with "
    "zero on [−4, 4]. 2D: the logistic function of (x² + y + 1) / 2 and of xy / 2 − 2."
)
_TABLE = (
    f"The table gives each loss's distance from the branch of a {CLAIMED_SHARE:.0%} majority, in "
    f"per cent of the gap. The mean lies at {100 * (1 - CLAIMED_SHARE):.0f}, and σ is the noise."
)


def report(toy: Toy) -> Report:
    accuracy = (
        f"With {CLAIMED_SHARE:.0%} of the rows on the first branch: the share of fresh rows that "
        "covjax branches assigns rightly where the branches differ, by each of its methods. The "
        "Bayes rule knows the true curves."
    )
    return Report(
        title="Does a log-cosh network learn the majority's branch?",
        findings=[*(_verdict(toy, problem) for problem in toy.problems), _assignments(toy)],
        table=_by_loss(toy),
        summary=toy.summary(),
        sections=[
            *(_section(toy, problem) for problem in toy.problems),
            Section("Assigning rows", [accuracy, toy.accuracy]),
        ],
        files={"fits.csv": toy.fits, "accuracy.csv": toy.accuracy},
        model=toy.model,
        notes=[_TABLE],
        background=[_PROBLEMS],
    )


def _by_loss(toy: Toy) -> pd.DataFrame:
    table = (100 * toy.claim).round().astype("Int64").T.rename(index=_NAMES)
    table.columns = [f"{problem}, σ {noise:g}" for problem, noise in table.columns]
    return table.reset_index()


def _distances(toy: Toy, problem: ToyProblem, by: str) -> pd.Series:
    fits = toy.fits[toy.fits["problem"] == problem.name]
    return fits.groupby(["noise", "loss", by])["distance"].mean()


def _verdict(toy: Toy, problem: ToyProblem) -> str:
    """From which majority upwards the paper's own loss learns the branch, at each noise level."""
    distances, parts = _distances(toy, problem, "majority"), []
    for noise in problem.noises:
        falling = distances[noise, "log_cosh"][::-1]
        holds = learnt(falling, falling.index.to_numpy()).cummin()
        share = f"from a share of {holds[holds].index[-1]:.0%}" if holds.any() else "at no share"
        parts.append(f"{share} with noise {noise:g}")
    return (
        f"{problem.name}: the paper's log-cosh network learns the majority's branch "
        f"{', '.join(parts)}."
    )


def _assignments(toy: Toy) -> str:
    behind = {
        m: 100 * (toy.accuracy["bayes"] - toy.accuracy[m]).max() for m in ("experts", "logcosh")
    }
    return (
        f"In assigning fresh rows, the mixture of experts is at worst {behind['experts']:.1f} "
        f"points behind the Bayes rule, and annealed log-cosh {behind['logcosh']:.1f}."
    )


def _section(toy: Toy, problem: ToyProblem) -> Section:
    name, levels = problem.name, len(problem.noises)
    where = " along the diagonal x = y" * (len(problem.inputs) > 1)
    fits = f"Each fit{where}, coloured by the first branch's share. The branches are dashed."
    claim = (
        "Distance from the majority's branch, in per cent of the gap. In bold, the branch counts "
        "as learnt: the fit is within 10%, and twice as near as the mean. At a "
        "share of 50% there is no majority."
    )
    return Section(
        f"The {name} problem",
        [
            Figure(f"fits_{name}", fits, partial(_fits, toy, problem), (11, 2 * levels + 0.4)),
            Figure(f"claim_{name}", claim, partial(_claim, toy, problem), (11, 2.8)),
        ],
    )


def _fits(toy: Toy, problem: ToyProblem, canvas: Any) -> None:
    grid = canvas.subplots(
        len(problem.noises), len(LOSSES), sharex=True, sharey=True, squeeze=False
    )
    line, colours = problem.diagonal(toy.curves.shape[1]), mpl.colormaps["coolwarm"]
    fits = toy.fits[toy.fits["problem"] == problem.name].drop_duplicates(["noise", "loss", "share"])
    for (noise, loss), group in fits.groupby(["noise", "loss"]):
        axes = grid[problem.noises.index(noise), LOSSES.index(loss)]
        for row, share in group["share"].items():
            axes.plot(line[:, 0], toy.curves[row], color=colours(share), lw=1)
        axes.plot(line[:, 0], np.column_stack(problem.branches(*line.T)), "k--", lw=0.8)
        axes.set(title=_NAMES[loss].replace(" ", "\n") * (noise == problem.noises[0]), xlabel="x")
        axes.set_ylabel(f"noise {noise:g}")
        axes.label_outer()
    canvas.colorbar(mpl.cm.ScalarMappable(cmap=colours), ax=grid, label="share", aspect=30)


def _claim(toy: Toy, problem: ToyProblem, canvas: Any) -> None:
    panels = canvas.subplots(1, len(problem.noises), sharey=True, squeeze=False)[0]
    distances = _distances(toy, problem, "share")
    for axes, noise in zip(panels, problem.noises, strict=True):
        cells = distances[noise].unstack().loc[list(LOSSES)].to_numpy()
        axes.imshow(cells, cmap="Oranges", vmin=0, vmax=0.7, aspect="auto")
        for row, column in np.argwhere(np.isfinite(cells)):
            value = cells[row, column]
            weight = "bold" if learnt(value, SHARES[column]) else "normal"
            axes.text(column, row, f"{100 * value:.0f}", ha="center", va="center", weight=weight)
        axes.set_xticks(range(len(SHARES)), [f"{100 * share:.0f}" for share in SHARES])
        axes.set_yticks(range(len(LOSSES)), _NAMES.values())
        axes.set(title=f"noise {noise:g}", xlabel="the first branch's share, in per cent")
