"""Sentences, tables and figures for the gap between two groups, for any report that has one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.compare import Verdict
from covjax.data.usage import listed
from covjax.reports.figures import COLOURS, GREY
from covjax.reports.report import Figure, Section, number
from covjax.statistics import EXTRAPOLATION_RULE, Ratio

_METHODS = {
    "model": "the fitted model",
    "robust": "allowing unequal noise",
    "placebo_regions": "placebo regions",
    "placebo_blocks": "placebos of whole blocks",
}
_POPULATIONS = {"all": "all units", "overlap": "the units that could be in either group"}


def shown(verdict: Verdict, value: Any) -> Any:
    """A difference as a reader wants it: as a ratio if it is one of logarithms."""
    # The limit keeps `exp` from overflowing, which in float64 it does near 710.
    return np.exp(np.minimum(value, 700)) if verdict.log else value


def findings(verdict: Verdict, subject: str) -> list[str]:
    """The size of the gap, what it does and does not show, and a warning if it extrapolates."""
    sentences = [size_finding(verdict, subject), reading(verdict)]
    if isinstance(ratio := verdict.effect, Ratio):
        if verdict.held_equal:
            sentences[0] += f" It is standardised to {_POPULATIONS[ratio.population]}."
        sentences.append(e_value_finding(ratio))
    return sentences + overlap_findings(verdict)


def size_finding(verdict: Verdict, subject: str) -> str:
    effect, (reference, other) = verdict.effect, verdict.group_labels
    size = number(shown(verdict, effect.estimate))
    if verdict.log:
        measure = effect.measure if isinstance(effect, Ratio) else "geometric mean"
        claim = f"The {measure} of {subject} for {other} is {size} times that for {reference}"
    else:
        claim = f"The difference in {subject}, {other} minus {reference}, is {size}"
    p = "p < 0.001" if effect.p < 0.001 else f"p = {effect.p:.3f}"
    interval = f"95% interval {limits(verdict)}, {p}"
    if not verdict.held_equal:
        return f"{claim} ({interval}), without covariates."
    crude = number(shown(verdict, verdict.crude))
    return f"{claim} ({interval}; crude {crude}), at equal {listed(verdict.held_equal)}."


def limits(verdict: Verdict) -> str:
    effect = verdict.effect
    return f"{number(shown(verdict, effect.low))} to {number(shown(verdict, effect.high))}"


def reading(verdict: Verdict) -> str:
    """What the interval allows one to say."""
    effect = verdict.effect
    if effect.low > 0 or effect.high < 0:
        direction = "higher" if effect.estimate > 0 else "lower"
        return (
            f"{verdict.group_labels[1]} is associated with {direction} values. That is no evidence "
            "of a cause: the groups may differ in ways that the table does not record."
        )
    return (
        "These data show no clear association, which is not to say that there is none. "
        + _detectable(verdict)
    )


def overlap_findings(verdict: Verdict) -> list[str]:
    overlap = verdict.effect.overlap
    warning = (
        "The estimate rests on extrapolation: the covariates alone tell the groups apart "
        f"(AUC {overlap.auc:.2f}), so few units have a counterpart in the other group."
    )
    return [warning] if overlap.extrapolates else []


def power_finding(verdict: Verdict) -> str:
    shares = (
        f"{number(shown(verdict, size))} in {share:.0%}"
        for size, share in verdict.power().itertuples(index=False)
    )
    return f"Gaps planted in these data were found: {'; '.join(shares)}."


def _detectable(verdict: Verdict) -> str:
    size = number(shown(verdict, verdict.effect.detectable))
    gap = f"a factor of {size}" if verdict.log else size
    return f"The smallest gap that would be found four times in five is {gap}."


def e_value_finding(ratio: Ratio) -> str:
    sentence = (
        f"The E-value is {number(ratio.e_value)}: to explain the estimate away, an unmeasured "
        "confounder needs a risk ratio that large with both the group and the outcome."
    )
    if ratio.e_value_limit > 1:
        sentence += f" To make the interval include 1, {number(ratio.e_value_limit)} would do."
    return sentence


def group_table(verdict: Verdict, per: str | None) -> pd.DataFrame:
    """A row for each group. `per` names the exposure of a rate."""
    table = pd.DataFrame({"group": verdict.group_labels, "units": np.bincount(verdict.treated)})
    if not isinstance(ratio := verdict.effect, Ratio):
        mean = "geometric mean" if verdict.log else "mean"
        return table.assign(**{mean: shown(verdict, verdict.means)})
    events = verdict.totals(verdict.outcome * verdict.exposure)
    if np.allclose(events, events.round(), rtol=0):
        table["events"] = events.round().astype(int)
    name, factor = _scale(verdict, ratio, per)
    table[f"crude {name}"] = factor * verdict.means
    table[f"adjusted {name}"] = factor * np.array(ratio.adjusted)
    return table


def _scale(verdict: Verdict, ratio: Ratio, per: str | None) -> tuple[str, int]:
    """A readable unit for the groups' risks or rates, and the factor that gives it."""
    if ratio.measure != "rate":
        return ("risk, %", 100) if ratio.measure == "risk" else ("mean", 1)
    if per is None:  # a unit's several counts, without an exposure
        return "rate per row", 1
    lower = verdict.means.min()
    factor = next((factor for factor in (1, 100, 1000) if factor * lower >= 1), 100_000)
    return f"rate per {per}" if factor == 1 else f"rate per {factor:,} {per}", factor


def interval_table(verdict: Verdict) -> pd.DataFrame:
    effect = verdict.effect
    rows = [
        (_METHODS[name], *shown(verdict, np.array([effect.estimate, one.low, one.high])), one.p)
        for name, one in effect.intervals.items()
    ]
    size = "ratio" if verdict.log else "difference"
    table = pd.DataFrame(rows, columns=["interval from", size, "low", "high", "p"])
    return table.assign(
        stands=["yes" if name == effect.method else "" for name in effect.intervals]
    )


def section(verdict: Verdict, subject: str, power: bool, per: str | None = None) -> Section:
    effect = verdict.effect
    if isinstance(effect, Ratio):
        left = f"each group's {effect.measure} of {subject}, as observed and adjusted"
    else:
        left = f"{subject} in each unit, before any adjustment"
    items: list[Any] = [
        Figure(
            "effect",
            f"Left: {left}. Right: the crude gap, and the adjusted one with its 95% intervals.",
            lambda figure: _draw_effect(figure, verdict, subject, per),
            (9, 3),
        ),
        "Each unit gives one value. The effect of the group is estimated together with a smooth "
        "function of the covariates and, given coordinates, of place. The widest interval stands.",
        *([ratio_method(effect)] if isinstance(effect, Ratio) else []),
        interval_table(verdict),
        *effect.skipped.values(),
        _diagnostics(verdict),
    ]
    if power:
        caption = "The share of gaps found when they are planted in placebo groups of these data."
        items.append(Figure("power", caption, lambda figure: _draw_power(figure, verdict), (6, 3)))
    return Section("The gap at equal covariates", items)


def ratio_method(ratio: Ratio) -> str:
    """Which average the ratio is."""
    text = (
        f"The effect may differ between units. A group's adjusted {ratio.measure} is what the "
        f"model expects if {_POPULATIONS[ratio.population]} were in that group, each with its own "
        "covariates. The ratio is the quotient of these two, and not a mean of the units' ratios."
    )
    if ratio.measure == "rate":
        text += (
            " Where counts vary more than chance allows, a large unit tells little more than a "
            "small one. If their rates may differ, name the exposure among the features too."
        )
    if ratio.population == "overlap":
        text += (
            " The groups overlap too little for an average over all units. So a unit counts by "
            "e × (1 − e), where e is its chance of being in one group, given its covariates."
        )
    return text


def _diagnostics(verdict: Verdict) -> str:
    effect = verdict.effect
    text = (
        f"The covariates predict the group of a held-out unit with AUC {effect.overlap.auc:.2f}, "
        f"and {effect.overlap.outside_support:.0%} of the units lie outside the range that the "
        f"groups share. {EXTRAPOLATION_RULE}"
    )
    if effect.morans_i is not None:
        text += (
            f" Moran's I of the residuals is {effect.morans_i:.2f}; it is near zero where "
            "neighbours are no more alike than strangers."
        )
    return text if effect.low <= 0 <= effect.high else f"{text} {_detectable(verdict)}"


def _draw_effect(figure: Any, verdict: Verdict, subject: str, per: str | None) -> None:
    left, right = figure.subplots(1, 2)
    if isinstance(verdict.effect, Ratio):
        _draw_levels(left, verdict, verdict.effect, per)
    else:
        _draw_outcomes(left, verdict, subject)
    rows = {"crude": (verdict.crude,) * 3} | {
        _METHODS[name]: (verdict.effect.estimate, one.low, one.high)
        for name, one in verdict.effect.intervals.items()
    }
    draw_intervals(right, verdict, rows, _METHODS[verdict.effect.method])


def _draw_outcomes(axes: Any, verdict: Verdict, subject: str) -> None:
    edges, handles = np.histogram_bin_edges(verdict.outcome, 30), []
    for code, colour in enumerate(COLOURS[:2]):
        values = verdict.outcome[verdict.treated == code]
        handles.append(axes.hist(values, edges, density=True, color=colour, alpha=0.55)[2][0])
    axes.legend(handles, verdict.group_labels)
    axes.set(yticks=[], xlabel=f"ln({subject})" if verdict.log else subject)


def _draw_levels(axes: Any, verdict: Verdict, ratio: Ratio, per: str | None) -> None:
    (name, factor), handles = _scale(verdict, ratio, per), []
    for code, colour in enumerate(COLOURS[:2]):
        heights = factor * np.array([verdict.means[code], ratio.adjusted[code]])
        handles.append(axes.bar(np.arange(2) + 0.36 * (code - 0.5), heights, 0.34, color=colour))
        axes.bar_label(handles[-1], list(map(number, heights)))
    axes.legend(handles, verdict.group_labels, loc="upper center", ncols=2)
    axes.set_xticks(range(2), ["crude", "adjusted"])
    axes.set(ylabel=name, ymargin=0.35)


def draw_intervals(
    axes: Any, verdict: Verdict, rows: Mapping[str, tuple[float, ...]], stands: str = ""
) -> None:
    """A forest plot of (estimate, low, high) by label."""
    for position, (label, values) in enumerate(rows.items()):
        estimate, *ends = shown(verdict, np.array(values))
        colour = GREY if stands and label != stands else COLOURS[0]
        axes.plot(ends, [position] * 2, color=colour, linewidth=2)
        axes.plot(estimate, position, "o", color=colour)
    axes.axvline(shown(verdict, 0.0), color="black", linewidth=0.8)
    reference, other = verdict.group_labels
    axes.set_yticks(range(len(rows)), rows)
    axes.set(
        xscale="log" if verdict.log else "linear",
        xlabel=f"{'ratio' if verdict.log else 'difference'}, {other} against {reference}",
        ylim=(len(rows) - 0.5, -0.5),
    )


def _draw_power(figure: Any, verdict: Verdict) -> None:
    axes, curve = figure.subplots(), verdict.power()
    axes.plot(shown(verdict, curve["planted_effect"]), curve["detected"], "o-")
    axes.axhline(0.8, color=GREY, linestyle=":")
    label = "planted factor" if verdict.log else "planted difference"
    axes.set(xlabel=label, ylabel="share found", ylim=(0, 1.02))
