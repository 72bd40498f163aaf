"""The report of `covjax branches`."""

from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.branches import Branches, CandidateTest
from covjax.analyses.branches.mixtures import APART
from covjax.options import option
from covjax.reports.branches_figures import figures, quantity, sole_input
from covjax.reports.report import Report, Section, number

# These judgements decide only the wording.
#
# From these confidences up, a count is called "firm" and "fairly firm".
_SURE, _FAIRLY_SURE = 0.95, 0.8
# With fewer units, the report warns that a small or close branch would be missed.
_FEW_UNITS = 100
# To say where branches coincide, the rows are smoothed over one of this many stretches.
_STRETCHES = 30

_TESTS = (
    "A count stands if it predicts held-out {what} better than the count that it would replace, "
    "and if they leave a valley between its closest branches. Both p values must be below "
    "{level:.2g}. The gain is in log likelihood, averaged over the {what}."
)
_EXPERTS = {
    "simple": "The curves are Bayesian regressions: straight, with a bend or an interaction only "
    "where the data call for one. Each branch has constant noise.",
    "networks": "The curves are small neural networks. A branch's noise may change along them.",
}


def report(found: Branches) -> Report:
    """The answer, the table of branches, and the evidence behind them."""
    main, *others = figures(found)
    sections = [Section("The rows around their branches", others)] if others else []
    files = {"assignments.csv": found.assignments, "branches.csv": found.shares}
    if len(found.evidence):
        sections.append(_evidence_section(found))
        files["evidence.csv"] = found.evidence
    if found.candidate and found.candidate.p is not None:
        sections.append(_candidate_section(found, found.candidate))
        files["candidate.csv"] = found.candidate.effects
    return Report(
        title=f"Branches of {found.model.target} in {found.table.name}",
        findings=findings(found),
        table=_table(found),
        summary=found.summary(),
        sections=sections,
        files=files,
        model=found.model,
        notes=[*_recording(found), *found.usage.notes()],
        opening=main,
        background=[_EXPERTS[found.experts]],
    )


def findings(found: Branches) -> list[str]:
    """The result in plain sentences."""
    sentences = [_count(found), *_certainty(found)]
    if found.branches > 1:
        sentences += [_assignment(found)]
    return sentences + ([_verdict(found.candidate)] if found.candidate else [])


def _table(found: Branches) -> pd.DataFrame:
    """`found.shares`, in the words of the user's table."""
    shares, model = found.shares, found.model
    columns = {"branch": shares["branch"], "share, %": (100 * shares["share"])}
    if model.unit:
        columns[f"units ({model.unit})"] = shares["units"]
    columns["rows"] = shares["rows"]
    if model.exposure:
        name, factor = quantity(found)
        columns[name] = factor * shares["rate"]
    else:
        columns |= {f"mean {model.target}": shares["level"], "noise (SD)": shares["noise"]}
    return pd.DataFrame(columns)


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"


def _what(found: Branches) -> str:
    return "units" if found.model.unit else "rows"


def _count(found: Branches) -> str:
    model = found.model
    target = f"{model.target} per {model.exposure}" if model.exposure else model.target
    if found.max_branches == 1:
        return f"One curve was fitted to {target}."
    if found.inconclusive:
        return (
            f"No second branch of {target} was found, but these data could hardly have shown "
            f"one: {found.inconclusive}."
        )
    if found.branches == 1:
        return (
            f"{target} has one branch: at equal inputs, no second mode was found. Groups that "
            "differ by less than about three standard deviations would not make one."
        )
    *shares, last = (f"{share:.0%}" for share in found.shares["share"])
    verb = "was fitted with" if found.fixed else "has"
    return (
        f"{target} {verb} {found.branches} branches, which hold {', '.join(shares)} and {last} of "
        f"the {_what(found)}."
    )


def _certainty(found: Branches) -> list[str]:
    if found.inconclusive:
        return [
            "So the count has no confidence. If you know it from elsewhere, give it with "
            f"{option('branches')}."
        ]
    if found.confidence is None:
        setting = option("branches" if found.fixed else "max_branches", found.branches)
        return [f"That count was fixed by {setting}. It was not tested, and is no finding."]
    firm = found.confidence
    word = "firm" if firm >= _SURE else "fairly firm" if firm >= _FAIRLY_SURE else "uncertain"
    sentence = (
        f"That count is {word}: {firm:.0%} of resamples of the held-out {_what(found)} give it."
    )
    if found.branches == found.max_branches:
        sentence += f" There may be more: raise {option('max_branches')} to look."
    elif (units := found.shares["units"].sum()) < _FEW_UNITS:
        sentence += f" With {units} {_what(found)}, a small or close branch would be missed."
    return [sentence]


def _recording(found: Branches) -> list[str]:
    """What was put down to the way in which the target was recorded, and not to branches."""
    target, notes = found.model.target, [_pile(found, pile) for pile in found.censored]
    if found.steps == "heaps":
        notes.append(f"{target} is often rounded to favourite values, which are no branches.")
    if found.steps == "zeros":
        notes.append(
            f"{target} is 0 more often than counts should be. Those zeros were fitted apart, and "
            "are no branch. The rates are those of the other rows."
        )
    if found.steps == "cases":
        notes.append(
            f"{target} gathers at steps, as a rate of one, two and more cases does. The steps are "
            f"no branches. For a sharper answer, give the cases themselves, and their population "
            f"with {option('exposure')}."
        )
    return notes


def _pile(found: Branches, pile: dict[str, Any]) -> str:
    share = _percent(pile["rows"] / len(found.table))
    rows = f"{pile['rows']:,} rows ({share}) have {found.model.target} = {pile['value']:g}"
    if pile["kind"] == "filler":
        return (
            f"{rows}, far more than any value near it, as if it had been filled in. They are no "
            "branch, and had no say in the curves."
        )
    beyond = "below" if pile["kind"] == "floor" else "above"
    return (
        f"{rows}. That is a {pile['kind']} and no branch: they are treated as censored, and say "
        f"only that the value is {beyond} {number(pile['edge'])}."
    )


def _assignment(found: Branches) -> str:
    expected, close = found.used["probability"].mean(), found.used["coincide"].to_numpy(bool)
    sentence = f"The model expects {_percent(expected)} of the rows to be assigned rightly."
    if not close.any():
        return sentence
    return sentence + (
        f" For {_percent(close.mean())} of them{_where(found, close)}, branches coincide: they are "
        f"under {APART:g} standard deviations apart, and cannot be told from each other."
    )


def _where(found: Branches, close: np.ndarray) -> str:
    """The stretches of a sole input in which most rows are `close`."""
    if (values := sole_input(found)) is None or found.model.unit:
        return ""
    rows = pd.DataFrame({"value": values, "close": close}).sort_values("value", ignore_index=True)
    window = len(rows) // _STRETCHES | 1
    mostly = rows["close"].rolling(window, center=True, min_periods=1).mean() > 0.5
    ends = rows["value"][mostly].groupby((~mostly).cumsum()).agg(["min", "max"])
    if not 0 < len(ends) <= 4:
        return ""
    spans = " and ".join(f"from {number(low)} to {number(high)}" for low, high in ends.to_numpy())
    return f", mostly with {found.model.encoding.columns[0]} {spans}"


def _verdict(test: CandidateTest) -> str:
    if test.p is None:
        return f"{test.column} was not tested. {test.reason}"
    p = "p < 0.001" if test.p < 0.001 else f"p = {test.p:.2g}"
    p += ", allowing for space" * test.spatial
    if not test.explains:
        return f"There is no evidence that {test.column} explains the branches ({p})."
    return (
        f"{test.column} goes with the branches, at equal inputs ({p}). Knowing it gives the "
        f"branch in {test.agreement:.0%} of cases, against {test.baseline:.0%} without it."
    )


def _evidence_section(found: Branches) -> Section:
    text = _TESTS.format(what=_what(found), level=found.evidence["level"].iloc[0])
    names = {"p_gain": "p, predicts better", "p_valley": "p, has a valley"}
    return Section("How many", [text, found.evidence.drop(columns="level").rename(columns=names)])


def _candidate_section(found: Branches, test: CandidateTest) -> Section:
    text = (
        f"Each difference is in percentage points: how much likelier a group's {_what(found)} are "
        f"to be in a branch than the others, at equal inputs. The p value of {test.column} is the "
        "smallest below, times their number. A numeric column is cut into thirds. An association "
        "is not a cause."
    )
    counts = test.counts.add_prefix(f"{_what(found)} in branch ").rename_axis(index=test.column)
    effects = pd.DataFrame(
        {
            "group": [f"{test.column} = {level}" for level in test.effects["level"]],
            "branch": test.effects["branch"],
            "difference": 100 * test.effects["estimate"],
            "95% from": 100 * test.effects["low"],
            "to": 100 * test.effects["high"],
            "p": test.effects["p"],
        }
    )
    return Section(f"Does {test.column} explain them?", [counts.reset_index(), text, effects])
