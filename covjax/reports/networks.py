"""Tables, sentences and figures for the group and joint networks of a comparison."""

from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.compare import CrossFit
from covjax.analyses.compare.crossfit import FOLDS, JOINT
from covjax.analyses.compare.scores import ALL, HELD_OUT, TRAINED
from covjax.analyses.ensemble import mean_of_healthy
from covjax.reports.figures import COLOURS, GREY
from covjax.reports.report import Figure, Section, number

_SHARES = ["over", "accurate", "under"]


def baseline_name(fitted: CrossFit) -> str:
    if fitted.sample.naive is not None:
        return "yesterday's value"
    return "mean" if fitted.sample.times is None else "mean curve"


def error_table(fitted: CrossFit) -> pd.DataFrame:
    """A row for each of the paper's networks, the default model and the baseline."""
    papers = [network for model, network in fitted.ensembles if model == "paper"]
    names = _names_for_readers(fitted)
    labels = {("paper", network): f"paper: {names.get(network, network)}" for network in papers}
    labels |= {("default", JOINT): "covjax default", ("baseline", JOINT): baseline_name(fitted)}
    rows = []
    for key, label in labels.items():
        seen, unseen = (score(fitted, *key, view) for view in (TRAINED, HELD_OUT))
        rows.append((label, seen["mae"], unseen["mae"], 100 * unseen["accurate"]))
    columns = ["model", "error, trained on", "error, held out", "% accurate, held out"]
    return pd.DataFrame(rows, columns=columns)


def _names_for_readers(fitted: CrossFit) -> dict[str, str]:
    """The label of each group, and of the network that saw only that group."""
    labels = dict(zip(fitted.sample.group_names, fitted.sample.labels, strict=True))
    return labels | {f"{name} only": f"{label} only" for name, label in labels.items()}


def _group_scores(fitted: CrossFit) -> pd.DataFrame:
    scores, names = fitted.scores.query("group != @ALL"), _names_for_readers(fitted)
    return scores.replace({"group": names, "network": names})


def error_finding(fitted: CrossFit, units: str = "units") -> str:
    errors = fitted.held_out_mae
    seen = score(fitted, "paper", JOINT, TRAINED)["mae"]
    scale = " (natural-log units)" if fitted.sample.log else ""
    return (
        f"On held-out {units} the mean absolute error{scale} is {number(errors['default'])} for "
        f"covjax's default model, {number(errors['baseline'])} for the {baseline_name(fitted)} "
        f"and {number(errors['paper'])} for the paper's joint network, which scores "
        f"{number(seen)} on the {units} that it was trained on."
    )


def score(fitted: CrossFit, *key: str) -> pd.Series:
    """The scores of a model, network, view and, unless it is all units, group."""
    return fitted.scores.set_index(["model", "network", "view", "group"]).loc[(*key, ALL)[:4]]


def notes(fitted: CrossFit) -> list[str]:
    lines = []
    if fitted.batch_size not in (8, 100):  # the paper's own two sizes; see `paper_recipe`
        lines.append(
            f"For this large table the paper's network has batches of {fitted.batch_size}."
        )
    if fitted.diverged:
        lines.append(f"Fits that diverged, and are left out: {fitted.diverged}.")
    return lines


def files(fitted: CrossFit, prefix: str = "") -> dict[str, pd.DataFrame]:
    tables = {"scores": fitted.scores, "errors": fitted.errors, "losses": fitted.losses()}
    return {f"{prefix}{name}.csv": table for name, table in tables.items()}


def section(fitted: CrossFit, errors: pd.DataFrame | None, units: str = "units") -> Section:
    """`errors` is the `error_table`, or None if the page has it elsewhere."""
    held_out = _group_scores(fitted).query("view == @HELD_OUT").drop(columns="view")
    for name in _SHARES:
        held_out[name] = held_out[name].map("{:.0%}".format)
    held_out.columns = held_out.columns.str.replace("_seed_sd", " SD").str.replace("mae", "error")
    items: list[Any] = [
        f"Each network is trained on all of its {units}, which is the paper's view, and {FOLDS} "
        f"more times with a fifth of the {units} held out. Bias is predicted minus observed. The "
        "SD is over seeds: those of the default model's members, and the paper's if it has "
        "several. A network that has seen one group only must extrapolate to the other, so its "
        "bias there is no estimate of the gap. A prediction is accurate if its mean signed error "
        f"is within ±{fitted.tolerance:.3g}, and otherwise over or under.",
        *([] if errors is None else [errors]),
        Figure(
            "shares",
            f"The share of {units} that each of the paper's networks gets right.",
            lambda figure: _draw_shares(figure, fitted),
            (9, 3.6),
        ),
        held_out,
        held_out_figure(fitted, "held-out"),
        Figure(
            "losses",
            f"The training loss of the networks that saw all their {units}. Its scale differs "
            "between the two models.",
            lambda figure: _draw_losses(figure, fitted),
            (9, 3),
        ),
    ]
    return Section("The networks", items)


def network_colours(fitted: CrossFit) -> dict[str, str]:
    names = [*(f"{group} only" for group in fitted.sample.group_names), JOINT, f"{JOINT} + flag"]
    return dict(zip(names, COLOURS, strict=False))


def held_out_figure(fitted: CrossFit, name: str) -> Figure:
    def draw(figure: Any) -> None:
        sample = fitted.sample
        observed = sample.unit_means(sample.targets).sum(-1)
        titles = {"baseline": baseline_name(fitted), "paper": "paper", "default": "covjax default"}
        panels = figure.subplots(1, 3, sharex=True, sharey=True)
        for axes, (model, title) in zip(panels, titles.items(), strict=True):
            predicted = mean_of_healthy(fitted.predictions[model, JOINT, HELD_OUT])
            predicted = sample.unit_means(predicted).sum(-1)
            axes.axline((observed[0],) * 2, slope=1, color=GREY, linewidth=0.8)
            points = [
                axes.plot(*(v[sample.groups == code] for v in (observed, predicted)), ".", ms=3)[0]
                for code in (0, 1)
            ]
            axes.set(title=title, xlabel="observed")
        panels[0].set_ylabel("predicted")
        panels[0].legend(points, sample.labels, markerscale=3)

    return Figure(name, "Held-out predictions of the joint models: a mean for each.", draw, (9, 3))


def _draw_shares(figure: Any, fitted: CrossFit) -> None:
    scores = _group_scores(fitted).query("model == 'paper'")
    for axes, view in zip(figure.subplots(1, 2, sharey=True), (TRAINED, HELD_OUT), strict=True):
        part = scores[scores["view"] == view]
        positions, start = np.arange(len(part)), np.zeros(len(part))
        for name, colour in zip(_SHARES, ("#C97B63", "#D9D9D9", "#6B93B5"), strict=True):
            axes.barh(positions, 100 * part[name], left=start, color=colour, label=name)
            start = start + 100 * part[name].to_numpy()
        axes.set_yticks(positions, part["network"] + " → " + part["group"])
        axes.set(title=view, xlabel="%", xlim=(0, 100), ylim=(len(part) - 0.5, -0.5))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")


def _draw_losses(figure: Any, fitted: CrossFit) -> None:
    panels = dict(zip(("paper", "default"), figure.subplots(1, 2), strict=True))
    colours, lines = network_colours(fitted), {}
    for (model, network), ensemble in fitted.ensembles.items():
        history = ensemble.fits.training_loss.T
        epochs = np.arange(1, len(history) + 1)
        lines[network] = panels[model].plot(epochs, history, color=colours[network], lw=1.2)[0]
    panels["paper"].set(title="paper", xlabel="epoch", ylabel="loss", yscale="log")
    panels["default"].set(title="covjax default", xlabel="epoch")
    names = _names_for_readers(fitted)
    panels["paper"].legend(lines.values(), [names.get(network, network) for network in lines])
