"""Whether a column that the model never saw explains the branches."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from covjax.analyses.branches.model import unit_numbers
from covjax.data import Encoding, Table
from covjax.data.cells import fold
from covjax.errors import InputError
from covjax.execution import Job, Runner, Worker
from covjax.options import option
from covjax.statistics import estimate_effect

LEVEL = 0.05

# Only the largest few levels are tested, on a sample of the units. Both limits are judgements.
_MOST_LEVELS = 8
_MOST_UNITS = 5000


class Groups(NamedTuple):
    """The candidate and the places, with a row for each unit that has them all."""

    column: str
    rows: np.ndarray  # a row of the table for each unit
    levels: pd.Categorical
    coordinates: np.ndarray | None
    blocks: np.ndarray | None


@dataclass(frozen=True)
class CandidateTest:
    """The test of a candidate column, or in `reason` why there is none.

    Attributes:
        p: the smallest p value in `effects`, times their number (Bonferroni).
        effects: for a level and a branch, by how much the level's units are likelier than other
            units with equal inputs to be in that branch, with its own 95% interval and p value.
        counts: the units by level and branch.
        agreement: the share of units that are in their level's commonest branch.
        baseline: the share that are in the commonest branch of all.
        spatial: whether the test allows for neighbours being alike.
    """

    column: str
    reason: str | None = None
    p: float | None = None
    effects: pd.DataFrame = field(default_factory=pd.DataFrame)
    counts: pd.DataFrame = field(default_factory=pd.DataFrame)
    agreement: float | None = None
    baseline: float | None = None
    spatial: bool = False

    @property
    def explains(self) -> bool | None:
        return None if self.p is None else self.p < LEVEL

    def summary(self) -> dict[str, Any]:
        plain = {k: v for k, v in vars(self).items() if not isinstance(v, pd.DataFrame)}
        tested = {"tested": self.p is not None, "explains": self.explains}
        return plain | tested | {"effects": self.effects.to_dict("records")}


def read_groups(
    table: Table, column: str, unit: str | None, coords: Sequence[str], block: str | None
) -> Groups:
    """Check the candidate before anything is trained. Numbers are averaged over a unit's rows."""
    if len(coords) not in (0, 2):
        raise InputError(
            f"Name two columns, longitude and latitude, as in {option('coords', ['LON', 'LAT'])}."
        )
    keys = [block] if block else []
    known = table.complete([column, *coords], keys)[0]
    units = unit_numbers(known, unit)
    _, first, units = np.unique(units, return_index=True, return_inverse=True)
    values = _values(known, column)
    places = [np.bincount(units, known.numbers(name)) / np.bincount(units) for name in coords]
    if known.kind(column) in ("number", "date") and len(np.unique(values)) > _MOST_LEVELS:
        levels = _thirds(np.bincount(units, values) / np.bincount(units))
    else:
        if (changes := values != values[first][units]).any():
            problem = "differs from an earlier row of the same unit. Name a column that is fixed"
            raise known.error(column, changes.argmax(), problem + " for each unit")
        _, example, codes = np.unique(values[first], return_index=True, return_inverse=True)
        levels = pd.Categorical(known.keys(column)[first][example][codes])
    if len(levels.categories) < 2:
        raise InputError(
            f"The candidate {table.column(column)!r} has only one value. Name a column that varies."
        )
    return Groups(
        table.column(column),
        np.flatnonzero(np.isin(table.rows, known.rows))[first],
        levels,
        np.column_stack(places) if coords else None,
        known.keys(block)[first] if block else None,
    )


def _values(table: Table, column: str) -> np.ndarray:
    if table.kind(column) != "text":
        return Encoding.fit(table, [column]).encode(table)[:, 0]
    codes, levels = table.levels(column)
    return np.unique([fold(level) for level in levels], return_inverse=True)[1][codes]


def _thirds(values: np.ndarray) -> pd.Categorical:
    """Three groups, unlike a slope, also show a branch that prefers the middle."""
    low, high = np.quantile(values, [1 / 3, 2 / 3])
    codes = (values > low).astype(int) + ((values >= high) & (values > low))
    return pd.Categorical.from_codes(codes, ["low", "middle", "high"]).remove_unused_categories()


def examine(
    groups: Groups, chances: np.ndarray, inputs: np.ndarray, seed: int, runner: Runner | None = None
) -> CandidateTest:
    """Test the candidate. `chances` and `inputs` have a row for each of the groups' units."""
    if chances.shape[1] == 1:
        return CandidateTest(
            groups.column, "There is only one branch, so there is nothing to explain."
        )
    try:
        effects = _effects(groups, chances, inputs, seed, runner or Runner())
    except InputError as error:
        return CandidateTest(groups.column, str(error))
    counts = pd.crosstab(groups.levels, chances.argmax(axis=1), colnames=["branch"])
    return CandidateTest(
        groups.column,
        p=min(float(effects["p"].min()) * len(effects), 1.0),
        effects=effects,
        counts=counts.rename_axis(index="level"),
        agreement=float(counts.max(axis=1).sum() / len(chances)),
        baseline=float(counts.sum().max() / len(chances)),
        spatial=groups.coordinates is not None or groups.blocks is not None,
    )


def _effects(
    groups: Groups, chances: np.ndarray, inputs: np.ndarray, seed: int, runner: Runner
) -> pd.DataFrame:
    """Each level against the rest, in each branch.

    Of two levels or branches, one mirrors the other and is not tested.
    """
    units = np.random.default_rng(seed).permutation(len(chances))[:_MOST_UNITS]
    sizes = pd.Series(groups.levels[units]).value_counts()
    levels = sizes.index[1:] if len(sizes) == 2 else sizes.index[:_MOST_LEVELS]
    coordinates = None if groups.coordinates is None else groups.coordinates[units]
    blocks = None if groups.blocks is None else groups.blocks[units]
    shared = _Memberships(chances[units], inputs[units], coordinates, blocks, seed)
    branches = range(chances.shape[1] == 2, chances.shape[1])
    tests = [_Test(level, b, groups.levels[units] == level) for level in levels for b in branches]
    with threadpool_limits(1):  # the runner has a thread on each core already
        jobs = [Job(_unless_refused, shared, test, on_host=True) for test in tests]
        found = runner.map(jobs, "The candidate")
    rows = [(*test[:2], *one[0]) for test, one in zip(tests, found, strict=True) if one]
    if not rows:
        _effect(shared, tests[0])  # every test was refused, so this raises the first one's error
    return pd.DataFrame(rows, columns=["level", "branch", "estimate", "low", "high", "p"])


class _Memberships(NamedTuple):
    chances: np.ndarray
    inputs: np.ndarray
    coordinates: np.ndarray | None
    blocks: np.ndarray | None
    seed: int


class _Test(NamedTuple):
    level: str
    branch: int
    members: np.ndarray


def _effect(shared: _Memberships, test: _Test) -> np.ndarray:
    effect = estimate_effect(
        shared.chances[:, test.branch],
        test.members,
        shared.inputs,
        coordinates=shared.coordinates,
        blocks=shared.blocks,
        seed=shared.seed,
        group_names=("the rest", test.level),
    )
    return np.array([effect.estimate, effect.low, effect.high, effect.p])


def _unless_refused(_: Worker, shared: _Memberships, test: _Test) -> list[np.ndarray]:
    try:
        return [_effect(shared, test)]
    except InputError:  # such as a level that is too small
        return []
