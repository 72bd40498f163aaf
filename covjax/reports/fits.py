"""The report of one `Fit` or of many: how training ended, and the learning curves."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covjax.reports.figures import COLOURS, GREY
from covjax.reports.report import Figure, Report, number
from covjax.training import Fit, Status

if TYPE_CHECKING:
    from covjax.execution import Sweep

_BEST_SHOWN = 5
_MOST_CURVES = 50  # more lines would only fill the figure with grey
_ENDINGS = {status.value: status.name.lower().replace("_", " ") for status in Status}


def report(fits: "Fit | Sweep") -> Report:
    table = _table(fits)
    ranked = table.sort_values("loss", kind="stable")
    alone = np.ndim(fits.status) == 0
    caption = "The loss after each epoch." + " The best variant is in colour." * (not alone)
    draw = functools.partial(_draw, fits, ranked["variant"].to_numpy())
    return Report(
        title=_title(fits, len(table)),
        findings=_one(ranked) if alone else _several(ranked),
        table=table[:0] if alone else ranked.head(_BEST_SHOWN),
        summary={
            "fits": len(table),
            "status": table["status"].value_counts().to_dict(),
            "best": ranked.head(1).to_dict("records"),
        },
        files={"fits.csv": table},
        model=fits if isinstance(fits, Fit) and fits.params is not None else None,
        opening=Figure("losses", caption, draw, (7, 3.5)),
    )


def _table(fits: "Fit | Sweep") -> pd.DataFrame:
    losses = np.ravel(fits.loss).astype(float)
    return pd.DataFrame(
        {
            "variant": np.arange(len(losses)),
            "status": pd.Series(np.ravel(fits.status)).map(_ENDINGS),
            "epochs": np.ravel(fits.epochs),
            "loss": losses,
        }
    )


def _title(fits: "Fit | Sweep", count: int) -> str:
    what = "One fit" if count == 1 else f"{count:,} fits"
    if not isinstance(fits, Fit):
        return f"{what} of models with different shapes"
    # A partial of an NNX class has that class as its `func`.
    module = getattr(fits.module, "func", fits.module)
    name = getattr(module, "__name__", type(module).__name__)
    return f"{what} of {'a pair of functions' if isinstance(module, tuple) else name}"


def _one(table: pd.DataFrame) -> list[str]:
    status, epochs, loss = table.iloc[0][["status", "epochs", "loss"]]
    if status == _ENDINGS[Status.DIVERGED]:
        return [f"It diverged at epoch {epochs:,}, so its weights mean nothing."]
    return [f"Status: {status}. Epochs: {epochs:,}. Loss: {number(loss)}."]


def _several(ranked: pd.DataFrame) -> list[str]:
    if ranked.empty:
        return []
    counts = ", ".join(f"{n:,} {status}" for status, n in ranked["status"].value_counts().items())
    findings = [f"Status: {counts}."]
    if np.isfinite(loss := ranked["loss"].iloc[0]):
        findings.append(f"Variant {ranked['variant'].iloc[0]} has the lowest loss, {number(loss)}.")
    return findings


def _draw(fits: "Fit | Sweep", order: np.ndarray, canvas: Any) -> None:
    """`order` lists the variants from best to worst."""
    histories = {"Training loss": fits.training_loss, "Validation loss": fits.validation_loss}
    curves = {
        title: np.asarray(history, float).reshape(len(order), -1)
        for title, history in histories.items()
        if history is not None
    }
    # Where there are too many, those that are drawn run evenly from the best to the worst.
    best, *others = order[:: -(-len(order) // _MOST_CURVES)]
    finished = np.isfinite(np.ravel(fits.loss))
    # A diverged curve would squeeze all others into one line.
    others = [variant for variant in others if finished[variant]]
    panels = canvas.subplots(1, len(curves), sharey=True, squeeze=False)[0]
    for axes, (title, losses) in zip(panels, curves.items(), strict=True):
        epochs = 1 + np.arange(losses.shape[1])
        if others:
            axes.plot(epochs, losses[others].T, color=GREY, lw=0.6, alpha=0.5)
        axes.plot(epochs, losses[best], color=COLOURS[0], marker="." if len(epochs) < 20 else "")
        axes.set(title=title, xlabel="epoch")
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    drawn = np.concatenate([losses[[best, *others]].ravel() for losses in curves.values()])
    drawn = drawn[np.isfinite(drawn)]
    if drawn.size and drawn.min() > 0:
        panels[0].set_yscale("log")
