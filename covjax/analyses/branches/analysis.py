"""`covjax.branches`: a table in, its branches out."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from covjax.analyses.branches.candidate import examine, read_groups
from covjax.analyses.branches.limits import excess_zeros
from covjax.analyses.branches.mixtures import posterior
from covjax.analyses.branches.model import (
    BranchModel,
    encode,
    read_cases,
    read_exposures,
    unit_numbers,
)
from covjax.analyses.branches.preparing import (
    MIN_UNITS,
    PreparedRows,
    prepare_counts,
    prepare_measurements,
)
from covjax.analyses.branches.result import Branches
from covjax.analyses.branches.sample import Observations
from covjax.analyses.branches.search import Method, Request, find
from covjax.data import Table, TableLike, as_table
from covjax.data.conventions import as_names
from covjax.data.roles import find_roles, observations
from covjax.errors import InputError
from covjax.execution import Runner, with_progress
from covjax.options import option

MOST_BRANCHES = 10

# With fewer units or rows than these, a finding of one branch is called inconclusive.
# Below them, clear branches were missed in a fifth or more of the development tables.
_UNITS_TO_SHOW = 50
_ROWS_FOR_EACH_INPUT, _ROWS_FOR_ANY_INPUTS = 25, 400
# The same holds if units have fewer cases than this on average.
# Two equal branches are then under five standard deviations apart, even if one has no case at all.
_CASES_TO_SHOW = 3


def branches(
    table: TableLike,
    target: str,
    features: Sequence[str] | None = None,
    *,
    unit: str | None = None,
    exposure: str | None = None,
    method: Method = "experts",
    max_branches: int = 4,
    branches: int | None = None,
    candidate: str | None = None,
    coords: Sequence[str] | None = None,
    block: str | None = None,
    seed: int = 0,
    runner: Runner | None = None,
    progress: bool = False,
) -> Branches:
    """Find hidden subgroups, and assign each row to one.

    A branch is a separated mode of the target among rows with equal features. Skewed or uneven
    noise around one curve is no branch, and neither are a detection limit or the zeros of a rate.

    Args:
        table: a DataFrame, or the path of a file.
        target: the column of measurements or counts.
        features: the inputs. By default, they are all other columns that look like inputs.
        unit: a column, such as a district or patient, whose rows all lie on one branch.
        exposure: for a target of counts, the column of populations or times at risk. The branches
            are then those of the rate.
        method: "experts", a mixture of regressions, or the paper's "logcosh" network.
        max_branches: the most to look for.
        branches: fit exactly this many. The count is then not tested, and has no confidence.
        candidate: a column to keep from the model, and then test as the branches' cause.
        coords: the columns of longitude and latitude, which calibrate that test.
        block: a column of larger regions, which calibrates it too.
        seed: fixes the folds and the starts.
        runner: where the networks are trained.
        progress: whether to show a progress bar.

    Returns:
        The number of branches with its confidence, each row's branch, and the fitted model.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> dose, carrier = rng.uniform(0, 10, 60), np.arange(60) < 20
        >>> level = 2 * dose + 8 * carrier + rng.normal(size=60)
        >>> found = branches(pd.DataFrame({"dose": dose, "level": level}), "level")
        >>> found.branches, found.shares["rows"].tolist()
        (2, [40, 20])
    """
    whole, coords = as_table(table), list(as_names(coords))
    most = max_branches if branches is None else branches
    asked = Request(method, most, branches is not None, seed, with_progress(runner, progress))
    _check_options(asked, exposure, candidate, bool(coords or block))
    target, unit, exposure = whole.column(target), whole.optional(unit), whole.optional(exposure)
    _check_different(whole, target=target, unit=unit, exposure=exposure, candidate=candidate)
    used, missing = observations(whole, target, [exposure], keys=[unit])
    named = {"unit": unit, "exposure": exposure, "candidate": candidate}
    found = find_roles(used, target, named | {"coordinate": coords, "block": block}, features)
    used, encoding, targets = found.table, found.encoding, found.targets
    inputs, units = encode(encoding, used), unit_numbers(used, unit)
    _check_data(targets, units, target, unit)
    groups = read_groups(used, candidate, unit, coords, block) if candidate else None

    # The matrices are small, and the threads of BLAS would spin on the cores that train.
    with threadpool_limits(1, "blas"):
        if exposure:
            cases, exposures = read_cases(used, target), read_exposures(used, exposure)
            prepared = prepare_counts(inputs, cases, exposures, units, seed)
        else:
            prepared = prepare_measurements(inputs, targets, units, seed)
        _check_measured(prepared, target, unit)
        count, best = find(prepared.sample, prepared.counted, asked)
    order = np.argsort(-posterior(best.mixture, prepared.sample).sum(axis=0), kind="stable")
    zeros = None if asked.fixed else excess_zeros(best.mixture, prepared.sample)
    experts = [best.experts[branch] for branch in order if branch != zeros]
    model = BranchModel(
        encoding, target, unit, prepared.scaler, best.networks, experts, prepared.limits, exposure
    )

    assignments = _assignments(model, whole, used)
    assigned = assignments.dropna(subset="branch")
    tested = None
    if groups:
        chances = assigned.filter(regex=r"^probability_").to_numpy()[groups.rows]
        means = pd.DataFrame(inputs).groupby(units).transform("mean").to_numpy()
        tested = examine(groups, chances, means[groups.rows], seed, asked.runner)
    inconclusive = None
    if len(experts) == 1 and most > 1:
        inconclusive = _too_little(prepared.sample.take(prepared.counted), unit)
    return Branches(
        branches=len(experts),
        confidence=None if inconclusive or most == 1 else count.confidence,
        evidence=count.evidence,
        assignments=assignments,
        shares=_shares(assigned, units, len(experts)),
        candidate=tested,
        model=model,
        method=method,
        max_branches=most,
        fixed=asked.fixed,
        inconclusive=inconclusive,
        steps=prepared.steps if zeros is None else "zeros",
        table=used,
        missing=missing | found.missing,
        usage=found.usage,
    )


def _check_options(
    asked: Request, exposure: str | None, candidate: str | None, placed: bool
) -> None:
    if asked.method not in get_args(Method):
        raise InputError(f"There is no method {asked.method!r}. Choose experts or logcosh.")
    if not 1 <= asked.most <= MOST_BRANCHES:
        name = option("branches" if asked.fixed else "max_branches")
        raise InputError(f"{name} must be from 1 to {MOST_BRANCHES}, not {asked.most}.")
    if exposure and asked.method == "logcosh":
        raise InputError(
            f"{option('method', 'logcosh')} fits measurements, and has no likelihood for counts. "
            f"Leave it out to use {option('exposure')}."
        )
    if placed and not candidate:
        raise InputError(
            f"{option('coords')} and {option('block')} serve the test of a column. Name it with "
            f"{option('candidate')}."
        )


def _check_different(table: Table, **named: str | None) -> None:
    keywords: dict[str, str] = {}
    for keyword, name in named.items():
        if name and (first := keywords.setdefault(table.column(name), keyword)) != keyword:
            raise InputError(f"{option(first)} and {option(keyword)} must name different columns.")


def _check_data(targets: np.ndarray, units: np.ndarray, target: str, unit: str | None) -> None:
    if (count := len(np.unique(units))) < MIN_UNITS:
        what = f"units in {unit!r}" if unit else "complete rows"
        raise InputError(
            f"Too few {what} to tell branches from noise: {count}, where {MIN_UNITS} are needed."
        )
    if (distinct := len(np.unique(targets))) < 3:
        what = "is constant" if distinct == 1 else "has only two values, which are classes already"
        raise InputError(
            f"The target {target!r} {what}. Name a measured quantity with {option('target')}."
        )


def _check_measured(prepared: PreparedRows, target: str, unit: str | None) -> None:
    if (count := len(np.unique(prepared.sample.units[prepared.counted]))) < MIN_UNITS:
        what = f"units in {unit!r}" if unit else "rows"
        piles = " and ".join(f"its {limit.kind} of {limit.value:g}" for limit in prepared.limits)
        raise InputError(
            f"Nearly all of {target!r} lies at {piles}. Too few {what} have another value to tell "
            f"branches from noise: {count}, where {MIN_UNITS} are needed."
        )


def _too_little(sample: Observations, unit: str | None) -> str | None:
    """Why a second branch would probably have been missed in this sample, if it would."""
    rows, inputs = sample.inputs.shape
    if sample.num_units < _UNITS_TO_SHOW:
        what = f"units in {unit}" if unit else "measured rows"
        return f"there are only {sample.num_units} {what}, where about {_UNITS_TO_SHOW} are needed"
    if rows < (needed := min(_ROWS_FOR_EACH_INPUT * (inputs + 1), _ROWS_FOR_ANY_INPUTS)):
        return f"there are only {rows} measured rows, where {inputs} inputs need about {needed}"
    if sample.counts and (mean := sample.counts.cases.sum() / sample.num_units) < _CASES_TO_SHOW:
        what = "unit" if unit else "row"
        return f"a {what} has only {mean:.2g} cases on average, where {_CASES_TO_SHOW} are needed"
    return None


def _assignments(model: BranchModel, table: Table, used: Table) -> pd.DataFrame:
    frame = model.describe(used).drop(columns="prediction")
    frame = frame.set_axis(used.rows).reindex(table.rows).reset_index(drop=True)
    verdict = frame.columns[frame.columns.get_loc("branch") :]
    names = {"row": table.row_numbers} | ({"unit": table.keys(model.unit)} if model.unit else {})
    return pd.concat([pd.DataFrame(names), frame[verdict], frame.drop(columns=verdict)], axis=1)


def _shares(assigned: pd.DataFrame, units: np.ndarray, count: int) -> pd.DataFrame:
    """A row for each branch. Its curve, noise and any rate are averaged over its own rows."""
    each = assigned.iloc[np.unique(units, return_index=True)[1]]
    rows = []
    for branch in range(count):
        weights = assigned[f"probability_{branch}"] + 1e-12
        row = {
            "branch": branch,
            "share": each[f"probability_{branch}"].mean(),
            "units": (each["branch"] == branch).sum(),
            "rows": (assigned["branch"] == branch).sum(),
        }
        for name, column in {"level": "curve", "noise": "noise", "rate": "rate"}.items():
            if f"{column}_{branch}" in assigned:
                row[name] = np.average(assigned[f"{column}_{branch}"], weights=weights)
        rows.append(row)
    return pd.DataFrame(rows)
