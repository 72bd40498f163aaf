"""The ranking as a picture, and skill over time and by horizon."""

from typing import Any

import numpy as np
import pandas as pd

from covjax.metrics import PARTS
from covjax.reports.figures import COLOURS, GREY
from covjax.reports.report import Figure

PART_NAMES = {"dispersion": "spread", "overprediction": "too high", "underprediction": "too low"}

_LIGHT = "#CCCCCC"
# The user's own model comes first, and keeps the colour that it has in the ranking.
_LINE_COLOURS = (COLOURS[1], COLOURS[0], *COLOURS[2:])


def ranking(table: pd.DataFrame, baseline: str, own: list[str]) -> Figure:
    """`table` is `Scores.ranking()`. The user's `own` models stand out in colour."""
    table = table[table["relative_skill"] > 0]
    rows, models = np.arange(len(table)), table["model"]
    colours = np.select([models == baseline, models.isin(own)], [GREY, COLOURS[1]], COLOURS[0])

    def draw(figure: Any) -> None:
        skill, coverage, share = figure.subplots(1, 3, width_ratios=(3.2, 1.3, 1))
        skill.axvline(1, color=GREY, lw=0.8)
        skill.hlines(rows, table["low"], table["high"], colors=colours, lw=1.5)
        skill.scatter(table["relative_skill"], rows, 28, colours, zorder=3)
        skill.scatter(
            table["relative_skill_log"],
            rows + 0.22,
            16,
            "white",
            marker="D",
            edgecolors=colours,
            lw=0.8,
            zorder=2,
        )
        skill.set(xscale="log", title="Relative skill (lower is better)")
        skill.set_yticks(rows, [model[:40] for model in models])
        skill.tick_params(axis="y", length=0)
        for nominal, column, marker in (0.5, "coverage_50", "s"), (0.95, "coverage_95", "o"):
            coverage.axvline(nominal, color=GREY, lw=0.8)
            coverage.scatter(table[column], rows, 16, colours, marker=marker, clip_on=False)
        coverage.set(title="Outcomes in the intervals", xlim=(0, 1), yticks=[])
        coverage.set_xticks([0, 0.5, 0.95], ["0", "50%", "95%"])
        share.hlines(rows, 0, table["share"], colors=_LIGHT, lw=7)
        share.set(title="Share of the tasks", xlim=(0, 1), yticks=[])
        share.set_xticks([0, 1], ["0", "all"])
        for axes in skill, coverage, share:
            axes.set_ylim(len(table) - 0.4, -0.6)
            axes.spines["left"].set_visible(False)

    lines = ", with its 95% interval from resampling rounds" * bool(table["low"].notna().any())
    caption = (
        f"A dot is a model's pairwise skill relative to {baseline}{lines}. A diamond is the same "
        "on the log scale, where small locations count as much as large ones. In the middle, a "
        "square is the share of outcomes in the 50% interval, and a dot that in the 95% interval."
    )
    return Figure(
        "ranking", caption, draw, (9, 0.9 + max(0.19 * len(table), min(0.35 * len(table), 3)))
    )


def spread(scores: pd.DataFrame, metric: str, label: str) -> Figure:
    """Each model's single scores, for when there is no baseline to rank the models against."""

    def draw(figure: Any) -> None:
        groups = scores.dropna(subset=metric).groupby(["target", "model"], observed=True)[metric]
        axes, names = figure.subplots(), []
        for row, ((target, model), own) in enumerate(groups):
            low, median, high = own.quantile([0.1, 0.5, 0.9])
            axes.hlines(row, low, high, COLOURS[0], lw=1.5)
            axes.plot(median, row, "o", color=COLOURS[0])
            names.append(f"{model[:40]}, {target[:30]}".removesuffix(", "))
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel=f"{label} (lower is better)", xlim=(0, None), ylim=(len(names) - 0.5, -0.5))

    caption = "A dot is a model's median score. Its line spans the middle 80% of its forecasts."
    return Figure("spread", caption, draw, (9, 3))


def skill_lines(cuts: dict[str, pd.DataFrame], leaders: list[str], baseline: str) -> Figure:
    """A panel for each of `cuts`, which are rankings by the column that names them."""
    titles = {"round": "Relative skill in each round", "horizon": "By horizon"}

    def draw(figure: Any) -> None:
        widths = [2.6 if column == "round" else 1 for column in cuts]
        panels = figure.subplots(1, len(cuts), width_ratios=widths, squeeze=False)[0]
        for axes, (column, cut) in zip(panels, cuts.items(), strict=True):
            skill = cut.pivot(index=column, columns="model", values="relative_skill")
            skill = _with_gaps(skill.where(skill > 0))
            places = _places(axes, skill.index)
            others = skill.drop(columns=[*leaders, baseline], errors="ignore")
            # One line with breaks draws far faster than one for each model.
            broken = np.vstack([others, np.full(others.shape[1], np.nan)]).T.ravel()
            axes.plot(
                np.tile(np.append(places, places[-1]), others.shape[1]),
                broken,
                color=_LIGHT,
                lw=0.6,
            )
            axes.axhline(1, color=GREY, lw=0.8)
            shown = skill.reindex(columns=leaders)
            lines = axes.plot(places, shown.to_numpy(), ".-", lw=1.2, ms=4)
            for line, colour in zip(lines, _LINE_COLOURS, strict=False):
                line.set_color(colour)
            axes.set(yscale="log", title=titles[column])
        figure.legend(lines, [model[:40] for model in leaders], loc="outside lower center", ncols=3)

    caption = f"Skill relative to {baseline}, which is the line at 1. Any further models are grey."
    return Figure("skill", caption, draw, (9, 3.8))


def _with_gaps(skill: pd.DataFrame) -> pd.DataFrame:
    """An empty row in each long pause between rounds, so that no line crosses a summer."""
    if not isinstance(skill.index, pd.DatetimeIndex):
        return skill
    gaps = skill.index.diff()
    return skill.reindex(skill.index.union(skill.index[gaps > 4 * gaps.median()] - gaps.median()))


def _places(axes: Any, index: pd.Index) -> np.ndarray:
    if not isinstance(index, pd.DatetimeIndex):
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        axes.set_xlabel("horizon")
    return index.to_numpy()


def by_horizon(means: pd.DataFrame, name: str = "horizons") -> Figure:
    """`means` has each model's mean scores at each horizon, on the same tasks."""
    overall = means.groupby("model")["wis"].mean().nsmallest(len(COLOURS))

    def draw(figure: Any) -> None:
        scores, coverage, parts = figure.subplots(1, 3)
        lines = []
        for model in overall.index:
            own = means[means["model"] == model].sort_values("horizon")
            lines += scores.plot(own["horizon"], own["wis"], ".-")
            coverage.plot(own["horizon"], own["coverage_95"], ".-")
        coverage.axhline(0.95, color=GREY, ls=":")
        best, bottom = means[means["model"] == overall.index[0]], 0
        for part, colour in zip(PARTS, ("#BBBBBB", COLOURS[4], COLOURS[5]), strict=True):
            parts.bar(
                best["horizon"], best[part], bottom=bottom, color=colour, label=PART_NAMES[part]
            )
            bottom += best[part]
        parts.legend()
        titles = "WIS", "Share of outcomes in the 95% interval", "Parts of the lowest WIS"
        for axes, title in zip((scores, coverage, parts), titles, strict=True):
            axes.set(title=title, xlabel="horizon")
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        scores.set_ylim(bottom=0)
        figure.legend(lines, [m[:40] for m in overall.index], loc="outside lower center", ncols=3)

    return Figure(name, "Mean scores by horizon.", draw, (9, 3.5))
