"""`covjax.branches`: a table in, its branches out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pandas as pd

from covjax.analyses.branches.candidate import CandidateTest, examine, read_groups
from covjax.analyses.branches.counting import Count
from covjax.analyses.branches.limits import Limit, censor, find_limits
from covjax.analyses.branches.mixtures import posterior
from covjax.analyses.branches.model import BranchModel, encode, unit_numbers
from covjax.analyses.branches.rounding import denominator, unrounded
from covjax.analyses.branches.sample import (
    Observations,
    bounded,
    measure,
    shuffled,
    without_copies,
)
from covjax.analyses.branches.search import Method, find
from covjax.data import Table, TableLike, as_table
from covjax.data.conventions import as_names
from covjax.data.roles import find_roles, observations
from covjax.data.usage import Usage
from covjax.errors import InputError
from covjax.execution import Runner
from covjax.scaling import Scaler
from covjax.training import Network

MIN_UNITS = 12
MOST_BRANCHES = 10


@dataclass(frozen=True)
class Branches:
    """What `branches` found.

    Attributes:
        branches: how many there are.
        confidence: the share of bootstrap resamples of the held-out units that give that number,
            or None if the number was fixed.
        evidence: for each count that was tried, its held-out tests against a smaller one.
        assignments: a row for each row of the table, in its order; see `BranchModel.predict`.
        shares: a row for each branch.
        table: the rows that were used, and `missing` what the others lacked.
        usage: what became of each row and column.
    """

    branches: int
    confidence: float | None
    evidence: pd.DataFrame
    assignments: pd.DataFrame
    shares: pd.DataFrame
    candidate: CandidateTest | None
    model: BranchModel
    method: Method
    max_branches: int
    table: Table
    missing: dict[str, int]
    usage: Usage

    @property
    def ignored(self) -> dict[str, str]:
        """The columns that did not become features, with the reason."""
        return self.usage.columns_left_out

    @property
    def used(self) -> pd.DataFrame:
        """The assignments of the rows in `table`."""
        return self.assignments.dropna(subset="branch")

    @property
    def censored(self) -> list[dict[str, Any]]:
        """For a floor and for a ceiling: its `kind`, `value` and `edge`, and its `rows`."""
        targets = self.table.numbers(self.model.target)
        return [
            {
                "kind": limit.kind,
                "value": limit.value,
                "edge": limit.edge,
                "rows": int(limit.holds(targets).sum()),
            }
            for limit in self.model.limits
        ]

    def summary(self) -> dict[str, Any]:
        return {
            "data": {
                "name": self.table.name,
                "rows": len(self.table),
                "units": int(self.shares["units"].sum()),
                "rows_left_out": len(self.assignments) - len(self.table),
            },
            "used": self.usage.summary(),
            "target": self.model.target,
            "features": self.model.encoding.columns,
            "method": self.method,
            "branches": self.branches,
            "confidence": self.confidence,
            "censored": self.censored,
            "shares": self.shares["share"].tolist(),
            "coincide": float(self.used["coincide"].mean()),
            "expected_accuracy": float(self.used["probability"].mean()),
            "evidence": self.evidence.to_dict("records"),
            "candidate": self.candidate and self.candidate.summary(),
        }


def branches(
    table: TableLike,
    target: str,
    features: Sequence[str] | None = None,
    *,
    unit: str | None = None,
    method: Method = "experts",
    max_branches: int = 4,
    branches: int | None = None,
    candidate: str | None = None,
    coords: Sequence[str] | None = None,
    block: str | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> Branches:
    """Find the separated modes of `target` given `features`, and assign each row to one.

    Args:
        unit: a column, such as a district or patient, whose rows all lie on one branch.
        method: "experts", a mixture of neural experts, or the paper's "logcosh".
        max_branches: the most to look for.
        branches: fit exactly this many. The count is then not tested, and has no confidence.
        candidate: a column to keep from the model, and then test as the branches' cause.
        coords, block: longitude and latitude, and a larger region, to calibrate that test.
    """
    whole, coords = as_table(table), list(as_names(coords))
    fixed = branches is not None
    most = max_branches if branches is None else branches
    _check_options(method, most, fixed, candidate, bool(coords or block))
    target, unit = whole.column(target), whole.optional(unit)
    roles = [whole.column(name) for name in (target, unit, candidate) if name]
    if len(set(roles)) < len(roles):
        raise InputError("--target, --unit and --candidate must name different columns.")
    used, missing = observations(whole, target, keys=[unit])
    named = {"unit": unit, "candidate": candidate, "coordinate": coords, "block": block}
    found = find_roles(used, target, named, features)
    used, encoding, targets = found.table, found.encoding, found.targets
    inputs, units = encode(encoding, used), unit_numbers(used, unit)
    _check_data(targets, units, target, unit)
    groups = read_groups(used, candidate, unit, coords, block) if candidate else None

    limits = find_limits(bounded(measure(inputs).apply(inputs)), targets, units)
    sample, scaler = _sample(inputs, targets, units, limits, bool(unit), seed)
    _check_measured(sample, limits, target, unit)
    runner = runner or Runner()
    count, networks, experts = _fit(sample, method, most, fixed, seed, runner)
    model = BranchModel(encoding, target, unit, scaler, networks, experts, limits)

    assignments = _assignments(model, whole, used)
    assigned = assignments.dropna(subset="branch")
    tested = None
    if groups:
        chances = assigned.filter(regex=r"^probability_").to_numpy()[groups.rows]
        means = pd.DataFrame(inputs).groupby(units).transform("mean").to_numpy()
        tested = examine(groups, chances, means[groups.rows], seed, runner)
    return Branches(
        **count._asdict(),
        assignments=assignments,
        shares=_shares(assigned, units, count.branches),
        candidate=tested,
        model=model,
        method=method,
        max_branches=most,
        table=used,
        missing=missing | found.missing,
        usage=found.usage,
    )


def _check_options(
    method: str, most: int, fixed: bool, candidate: str | None, placed: bool
) -> None:
    if method not in get_args(Method):
        raise InputError(f"There is no method {method!r}. Choose experts or logcosh.")
    if not 1 <= most <= MOST_BRANCHES:
        option = "--branches" if fixed else "--max-branches"
        raise InputError(f"{option} must be from 1 to {MOST_BRANCHES}, not {most}.")
    if placed and not candidate:
        raise InputError(
            "--coords and --block serve the test of a column. Name it with --candidate."
        )


def _check_data(targets: np.ndarray, units: np.ndarray, target: str, unit: str | None) -> None:
    if (count := len(np.unique(units))) < MIN_UNITS:
        what = f"units in {unit!r}" if unit else "complete rows"
        raise InputError(
            f"Too few {what} to tell branches from noise: {count}, where {MIN_UNITS} are needed."
        )
    if (distinct := len(np.unique(targets))) < 3:
        what = "is constant" if distinct == 1 else "has only two values, which are classes already"
        raise InputError(f"The target {target!r} {what}. Name a measured quantity with --target.")


def _check_measured(
    sample: Observations, limits: list[Limit], target: str, unit: str | None
) -> None:
    if (count := len(np.unique(sample.units[sample.sides == 0]))) < MIN_UNITS:
        what = f"units in {unit!r}" if unit else "rows"
        piles = " and ".join(f"its {limit.kind} of {limit.value:g}" for limit in limits)
        raise InputError(
            f"Nearly all of {target!r} lies at {piles}. Too few {what} have another value to tell "
            f"branches from noise: {count}, where {MIN_UNITS} are needed."
        )


def _sample(
    inputs: np.ndarray,
    targets: np.ndarray,
    units: np.ndarray,
    limits: list[Limit],
    has_units: bool,
    seed: int,
) -> tuple[Observations, Scaler]:
    """The rows as the search sees them, and the scaler of the inputs and the target."""
    at_edges, sides = censor(targets, limits)
    scaler = measure(np.column_stack([inputs, at_edges]))
    scaled = bounded(scaler.apply(np.column_stack([inputs, targets])))
    sample = Observations.of(scaled[:, :-1], scaled[:, -1], units, sides)
    sample = sample if has_units else without_copies(sample, MIN_UNITS)
    rng = np.random.default_rng(seed)
    sample, one_case = shuffled(sample, rng), None
    if rate := denominator(inputs, targets):
        place, multiplier = rate
        sizes = scaler.take(place).undo(sample.inputs[:, place]).clip(inputs[:, place].min())
        one_case = multiplier / sizes / scaler.scale[-1]
    sample = unrounded(sample, rng, one_case)
    # A rate's step is told from its zeros, so they go to their edge only now.
    for limit in limits:
        edge = scaler.take(-1).apply(np.array([limit.edge]))
        sample.targets[sample.sides == limit.side] = bounded(edge)
    return sample, scaler


def _fit(
    sample: Observations, method: Method, most: int, fixed: bool, seed: int, runner: Runner
) -> tuple[Count, Network, list[int]]:
    """The count, the networks, and their experts by falling share."""
    count, best = find(sample, method, most, fixed, seed, runner)
    order = np.argsort(-posterior(best.mixture, sample).sum(axis=0), kind="stable")
    return count, best.networks, [best.experts[branch] for branch in order]


def _assignments(model: BranchModel, table: Table, used: Table) -> pd.DataFrame:
    frame = model.describe(used).drop(columns="prediction")
    frame = frame.set_axis(used.rows).reindex(table.rows).reset_index(drop=True)
    verdict = frame.columns[frame.columns.get_loc("branch") :]
    names = {"row": table.row_numbers} | ({"unit": table.keys(model.unit)} if model.unit else {})
    return pd.concat([pd.DataFrame(names), frame[verdict], frame.drop(columns=verdict)], axis=1)


def _shares(assigned: pd.DataFrame, units: np.ndarray, count: int) -> pd.DataFrame:
    each = assigned.iloc[np.unique(units, return_index=True)[1]]
    return pd.DataFrame(
        {
            "branch": branch,
            "share": each[f"probability_{branch}"].mean(),
            "units": (each["branch"] == branch).sum(),
            "rows": (assigned["branch"] == branch).sum(),
            "level": np.average(assigned[f"curve_{branch}"], weights=weights),
            "noise": np.average(assigned[f"noise_{branch}"], weights=weights),
        }
        for branch in range(count)
        for weights in [assigned[f"probability_{branch}"] + 1e-12]
    )
