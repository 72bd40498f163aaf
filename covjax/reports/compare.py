"""The report of `covjax compare`. The German study builds on its parts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.compare import Comparison, Verdict
from covjax.data.usage import listed
from covjax.reports import networks
from covjax.reports.figures import COLOURS, GREY
from covjax.reports.report import Figure, Report, Section, number
from covjax.statistics import EXTRAPOLATION_RULE

_METHODS = {
    "model": "the fitted model",
    "robust": "allowing unequal noise",
    "placebo_regions": "placebo regions",
    "placebo_blocks": "placebos of whole blocks",
}


def report(found: Comparison, power: bool = False) -> Report:
    verdict, fitted = found.verdict, found.networks
    reference, other = verdict.group_names
    subject = found.target
    if found.prepared.sample.times is not None:
        subject += " at the last time" if found.over == "last" else " over time"
    result = Report(
        title=f"{other} against {reference}: {found.target} in {found.prepared.table.name}",
        findings=findings(verdict, subject),
        table=intervals(verdict),
        summary=found.summary(),
        sections=[effect_section(verdict, subject, power)],
        model=found.model,
        notes=_notes(found),
        files={"intervals.csv": intervals(verdict)},
    )
    if power:
        result.summary["power"] = verdict.power().to_dict("list")
        result.files = {**result.files, "power.csv": verdict.power()}
        result.findings = [*result.findings, _power_finding(verdict)]
    if fitted:
        result.table = networks.compact_table(fitted)
        result.findings = [*result.findings, networks.error_finding(fitted)]
        result.sections = [*result.sections, *networks.sections(fitted)]
        result.files = {**result.files, **networks.files(fitted)}
        result.notes = [*result.notes, *networks.notes(fitted)]
    return result


def shown(verdict: Verdict, value: Any) -> Any:
    """A difference as a reader wants it: as a ratio if it is one of logarithms."""
    return np.exp(np.minimum(value, 700)) if verdict.log else value


def findings(verdict: Verdict, subject: str) -> list[str]:
    effect, (reference, other) = verdict.effect, verdict.group_names
    estimate, low, high, crude, detectable = (
        number(shown(verdict, value))
        for value in (effect.estimate, effect.low, effect.high, verdict.crude, effect.detectable)
    )
    held = f"At equal {listed(sorted(verdict.covariates))}" if verdict.covariates else "Unadjusted"
    size = f"{other} {'÷' if verdict.log else '−'} {reference} in {subject} is {estimate}"
    p = "p < 0.001" if effect.p < 0.001 else f"p = {effect.p:.3f}"
    sentences = [f"{held}, {size} (95% interval {low} to {high}, {p}; crude {crude})."]
    if effect.low > 0 or effect.high < 0:
        direction = "higher" if effect.estimate > 0 else "lower"
        sentences.append(
            f"Belonging to {other} is associated with {direction} values. That is no evidence of "
            "a cause: the groups may differ in ways that the table does not record."
        )
    else:
        sentences.append(
            "These data show no clear association with the group, which is not to say that there "
            "is none."
        )
    gap = f"a factor of {detectable}" if verdict.log else detectable
    sentences[-1] += f" The smallest gap that would be found four times in five is {gap}."
    if effect.overlap.extrapolates:
        sentences.append(
            "The estimate rests on extrapolation: the covariates alone tell the groups apart "
            f"(AUC {effect.overlap.auc:.2f}), so few units have a counterpart in the other group."
        )
    return sentences


def _power_finding(verdict: Verdict) -> str:
    shares = (
        f"{number(shown(verdict, size))} in {share:.0%}"
        for size, share in verdict.power().itertuples(index=False)
    )
    return f"Gaps planted in these data were found: {'; '.join(shares)}."


def intervals(verdict: Verdict) -> pd.DataFrame:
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


def effect_section(verdict: Verdict, subject: str, power: bool) -> Section:
    effect = verdict.effect
    diagnostics = (
        f"The covariates predict the group of a held-out unit with AUC {effect.overlap.auc:.2f}, "
        f"and {effect.overlap.outside_support:.0%} of the units lie outside the range that the "
        f"groups share. {EXTRAPOLATION_RULE}"
    )
    if effect.morans_i is not None:
        diagnostics += (
            f" Moran's I of the residuals is {effect.morans_i:.2f}; it is near zero where "
            "neighbours are no more alike than strangers."
        )
    items: list[Any] = [
        "Each unit gives one value. The effect of the group is estimated together with a smooth "
        "function of the covariates and, given coordinates, of place. The widest interval stands.",
        intervals(verdict),
        *effect.skipped.values(),
        diagnostics,
        Figure(
            "effect",
            f"Left: {subject} in each unit, before any adjustment. Right: the crude gap, and the "
            "adjusted one with its 95% intervals.",
            lambda figure: _draw_effect(figure, verdict),
            (9, 3),
        ),
    ]
    if power:
        caption = "The share of gaps found when they are planted in placebo groups of these data."
        items.append(Figure("power", caption, lambda figure: _draw_power(figure, verdict), (6, 3)))
    return Section("The gap at equal covariates", items)


def _draw_effect(figure: Any, verdict: Verdict) -> None:
    left, right = figure.subplots(1, 2)
    edges, handles = np.histogram_bin_edges(verdict.outcome, 30), []
    for code, colour in enumerate(COLOURS[:2]):
        values = verdict.outcome[verdict.treated == code]
        handles.append(left.hist(values, edges, density=True, color=colour, alpha=0.55)[2][0])
    left.legend(handles, verdict.group_names)
    left.set(yticks=[], xlabel="natural logarithm" if verdict.log else "value")
    rows = {"crude": (verdict.crude,) * 3} | {
        _METHODS[name]: (verdict.effect.estimate, one.low, one.high)
        for name, one in verdict.effect.intervals.items()
    }
    draw_intervals(right, verdict, rows, _METHODS[verdict.effect.method])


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
    reference, other = verdict.group_names
    axes.set_yticks(range(len(rows)), rows)
    axes.set(
        xscale="log" if verdict.log else "linear",
        xlabel=f"{other} {'÷' if verdict.log else '−'} {reference}",
        ylim=(len(rows) - 0.5, -0.5),
    )


def _draw_power(figure: Any, verdict: Verdict) -> None:
    axes, curve = figure.subplots(), verdict.power()
    axes.plot(shown(verdict, curve["planted_effect"]), curve["detected"], "o-")
    axes.axhline(0.8, color=GREY, linestyle=":")
    label = "planted factor" if verdict.log else "planted difference"
    axes.set(xlabel=label, ylabel="share found", ylim=(0, 1.02))


def _notes(found: Comparison) -> list[str]:
    prepared = found.prepared
    counts = {
        "Zeros, counted as half the smallest positive value at their time": prepared.zeros,
        "Units with no row at the last time, left out of the effect": found.units_not_at_end,
    }
    notes = prepared.usage.notes()
    notes += [f"{what}: {count:,}." for what, count in counts.items() if count]
    if prepared.cluster:
        notes.append(
            f"Each {prepared.cluster} lies within one group, so the interval allows for what its "
            "units share. --block names another column."
        )
    return notes
