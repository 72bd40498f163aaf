"""The report of `covjax branches`."""

import numpy as np
import pandas as pd

from covjax.analyses.branches import Branches, CandidateTest
from covjax.analyses.branches.counting import LEVEL
from covjax.analyses.branches.mixtures import APART
from covjax.reports.branches_figures import figures, sole_input
from covjax.reports.report import Report, Section, number

_SURE, _FAIRLY_SURE = 0.95, 0.8
_FEW_UNITS = 100
_STRETCHES = 30


def report(found: Branches) -> Report:
    sections = [Section("The branches", figures(found))]
    files = {"assignments.csv": found.assignments, "branches.csv": found.shares}
    if len(found.evidence):
        sections.append(Section("How many", [_RULE, found.evidence]))
        files["evidence.csv"] = found.evidence
    if found.candidate and found.candidate.p is not None:
        sections.append(_candidate_section(found.candidate))
        files["candidate.csv"] = found.candidate.effects
    return Report(
        title=f"Branches of {found.model.target} in {found.table.name}",
        findings=findings(found),
        table=found.shares,
        summary=found.summary(),
        sections=sections,
        files=files,
        model=found.model,
        notes=found.usage.notes(),
    )


def findings(found: Branches) -> list[str]:
    """The result in plain sentences."""
    sentences = [_count(found), *_certainty(found), *_censoring(found)]
    if found.branches > 1:
        sentences += [_assignment(found)]
    return sentences + ([_verdict(found.candidate)] if found.candidate else [])


_RULE = (
    "Each count is fitted on several folds and judged on the units left out. It stands if it "
    "predicts them better than the count it would replace (gain, in log likelihood per unit), and "
    f"if they leave a valley between its closest branches, both at p < {LEVEL}. A branch's noise "
    "may be skewed, heavy-tailed and uneven."
)


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"


def _what(found: Branches) -> str:
    return "units" if found.model.unit else "rows"


def _count(found: Branches) -> str:
    target = found.model.target
    if found.confidence is None and found.branches == 1:
        return f"One curve was fitted to {target}."
    if found.max_branches == 1:
        return f"One curve was fitted to {target}; --max-branches 1 allows no more."
    if found.branches == 1:
        return (
            f"{target} has one branch: at equal inputs, no second mode was found. Groups that "
            "differ by less than about three standard deviations would not make one."
        )
    *shares, last = (f"{share:.0%}" for share in found.shares["share"])
    verb = "was fitted with" if found.confidence is None else "has"
    return (
        f"{target} {verb} {found.branches} branches, which hold {', '.join(shares)} and {last} of "
        f"the {_what(found)}."
    )


def _certainty(found: Branches) -> list[str]:
    if found.confidence is None:
        return ["That count was fixed by --branches. It was not tested, and is no finding."]
    if found.max_branches == 1:
        return []
    firm = found.confidence
    word = "firm" if firm >= _SURE else "fairly firm" if firm >= _FAIRLY_SURE else "uncertain"
    sentences = [
        f"That count is {word}: {firm:.0%} of resamples of the held-out {_what(found)} give it."
    ]
    if found.branches == found.max_branches:
        sentences.append("There may be more: raise --max-branches to look.")
    elif (units := found.shares["units"].sum()) < _FEW_UNITS:
        sentences.append(f"With {units} {_what(found)}, a small or close branch would be missed.")
    return sentences


def _censoring(found: Branches) -> list[str]:
    sentences = []
    for limit in found.censored:
        end, beyond = ("least", "below") if limit["kind"] == "floor" else ("greatest", "above")
        sentences.append(
            f"{limit['rows']:,} rows ({_percent(limit['rows'] / len(found.table))}) have the {end} "
            f"value of {found.model.target}, {limit['value']:g}. That was taken for a "
            f"{limit['kind']}, and is no branch: these rows are treated as censored, and say only "
            f"that the value is {beyond} {number(limit['edge'])}."
        )
    return sentences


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


def _candidate_section(test: CandidateTest) -> Section:
    text = (
        "Each estimate says by how much a level is likelier than the rest to be in a branch, at "
        "equal inputs. The column's p value is the smallest of these, times their number. A "
        "numeric column is cut into thirds. An association is not a cause."
    )
    counts = test.counts.add_prefix("branch ").reset_index()
    return Section(f"Does {test.column} explain them?", [counts, text, test.effects])
