"""The figures of a search. Each takes tidy tables, and last the matplotlib figure to fill."""

from typing import Any

import numpy as np
import pandas as pd

from covjax.reports.figures import COLOURS, GREY

_MOST_POINTS, _LONGEST_NAME = 1500, 32


def draw_candidates(scored: pd.DataFrame, baseline: float, metric: str, canvas: Any) -> None:
    """A dot for each candidate's cross-validated score, in a row for each family."""
    axes = canvas.subplots()
    families = list(scored.groupby("model", sort=False)["score"])
    for place, (_, scores) in enumerate(families):
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(scores))
        axes.scatter(scores, place + jitter, 14, COLOURS[0], alpha=0.6, linewidths=0)
    axes.axvline(baseline, color=COLOURS[1], label="baseline")
    bests = [baseline, *(scores.min() for _, scores in families)]
    if min(bests) > 0:
        worst = min(max(baseline, scored["score"].max()) * 1.03, max(bests) * 3)
        axes.set(xscale="log", xlim=(min(bests) / 1.03, worst))
    axes.set_yticks(range(len(families)), [str(model) for model, _ in families])
    axes.set(xlabel=metric, ylim=(len(families) - 0.5, -0.5))
    canvas.legend(loc="outside upper right")


def draw_numbers(rows: pd.DataFrame, target: str, canvas: Any) -> None:
    """Rows' `observed` values against their `prediction`, each with its `low` and `high`."""
    rows, axes = rows.iloc[:: -(-len(rows) // _MOST_POINTS)], canvas.subplots()
    predicted, observed = rows["prediction"], rows["observed"]
    outside = np.zeros(len(rows), bool)
    if "low" in rows:
        outside = (observed < rows["low"]) | (observed > rows["high"])
        style = {"color": COLOURS[5], "alpha": 0.35, "linewidth": 1, "zorder": 0}
        axes.vlines(predicted, rows["low"], rows["high"], label="95% interval", **style)
    axes.scatter(predicted[~outside], observed[~outside], 12, COLOURS[0], alpha=0.7, linewidths=0)
    if outside.any():
        style = {"linewidths": 0, "label": "outside its interval"}
        axes.scatter(predicted[outside], observed[outside], 14, COLOURS[1], **style)
    ends = predicted.min(), predicted.max()
    axes.plot(ends, ends, color=GREY, linewidth=1, label="observed = predicted")
    axes.set(xlabel=f"predicted {target}", ylabel=f"observed {target}")
    canvas.legend(loc="outside upper right", ncols=3)


def draw_roc_and_calibration(
    roc: pd.DataFrame | None, calibration: pd.DataFrame, canvas: Any
) -> None:
    """Side by side, how well risks rank the rows, and whether they are the right size."""
    left, right = canvas.subplots(1, 2)
    colours = _colours(calibration)
    for label, curve in [] if roc is None else _shown(roc, colours):
        left.plot(1 - curve["specificity"], curve["sensitivity"], color=colours[label])
    left.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    left.set(title="ROC curve", xlabel="1 − specificity", ylabel="sensitivity")
    lines = []
    for label, groups in _shown(calibration, colours):
        style = {"color": colours[label], "linewidth": 1}
        lines += right.plot(groups["expected"], groups["observed"], "o-", markersize=4, **style)
        right.vlines(groups["expected"], groups["low"], groups["high"], alpha=0.6, **style)
    top = min(1.05 * calibration[["expected", "observed", "high"]].max(axis=None), 1)
    right.plot([0, top], [0, top], color=GREY, linewidth=0.8, linestyle=":")
    right.set(title="Calibration", xlabel="predicted risk", ylabel="observed share")
    if len(colours) > 1:
        canvas.legend(lines, map(_short, colours), loc="outside right upper")


def draw_decisions(decisions: pd.DataFrame, canvas: Any) -> None:
    """The decision curve of each label, in a panel of its own."""
    curves = _shown(decisions, _colours(decisions))
    columns = min(len(curves), 4)
    for place, (label, curve) in enumerate(curves, 1):
        axes = canvas.add_subplot(-(-len(curves) // columns), columns, place)
        # Past the highest risk nobody is treated, and there is nothing to see.
        treated = curve["threshold"][(curve["sensitivity"] > 0) | (curve["specificity"] < 1)]
        curve = curve[curve["threshold"] <= 1.2 * np.max(treated.to_numpy(), initial=0.02)]
        axes.plot(curve["threshold"], curve["net_benefit"], label="treat by the model")
        axes.plot(curve["threshold"], curve["treat_all"], label="treat all")
        axes.plot(curve["threshold"], curve["treat_none"], color=GREY, label="treat none")
        top = max(curve["net_benefit"].max(), curve["treat_all"].max(), 1e-3)
        axes.set(ylim=(-0.2 * top, 1.1 * top), title=_short(label) if len(curves) > 1 else None)
    canvas.supxlabel("risk from which one would treat", fontsize="medium")
    canvas.supylabel("net benefit", fontsize="medium")
    canvas.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=3)


def draw_importance(importance: pd.DataFrame, metric: str, canvas: Any) -> None:
    """Each column's importance with its interval, the largest on top."""
    axes, places = canvas.subplots(), np.arange(len(importance))
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(places, importance["low"], importance["high"], color=COLOURS[0])
    axes.plot(importance["importance"], places, "o", color=COLOURS[0], markersize=5)
    axes.set_yticks(places, map(_short, importance["column"]))
    axes.set(xlabel=f"rise in {metric} when the column is shuffled", ylim=(len(places) - 0.5, -0.5))


def _colours(table: pd.DataFrame) -> dict[str, str]:
    """A colour for each of the first labels. More curves than that could not be told apart."""
    return dict(zip(table["label"].unique(), COLOURS, strict=False))


def _shown(table: pd.DataFrame, colours: dict[str, str]) -> list[tuple[Any, pd.DataFrame]]:
    return list(table[table["label"].isin(colours)].groupby("label", sort=False))


def _short(name: object) -> str:
    text = str(name)
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"
