"""From a panel to what `compare` works on: a sample for each strategy, and the verdict."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.branches import Branches, branches
from covjax.analyses.compare import Comparison, Sample, Verdict, compare
from covjax.data.cells import fold, quote
from covjax.errors import InputError
from covjax.execution import Runner
from covjax.studies.germany.panel import DistrictPanel
from covjax.studies.germany.strategies import AGE_SHARES, Strategy

# With fewer districts, `branches` would call a finding of one branch inconclusive.
_FEWEST_FOR_BRANCHES = 50
RATE = "cases per inhabitant"


class Regions(NamedTuple):
    codes: np.ndarray
    """For each district: 0 for West, 1 for East, and -1 for neither."""
    names: tuple[str, str]


def regions(panel: DistrictPanel) -> Regions:
    """West and East, or else the panel's own two regions in sorted order."""
    labels = panel.labels("region")
    folded = np.array([fold(label) for label in labels])
    spellings = dict(zip(folded, labels, strict=True))
    spellings.pop("", None)
    if {"west", "east"} <= set(spellings):
        spellings |= {"west": "West", "east": "East"}
        # Berlin is neither. Any other name is more likely a typing error than a region.
        if stray := sorted(set(spellings) - {"west", "east", "berlin"}):
            row = np.searchsorted(panel.districts, np.argmax(folded == stray[0]))
            raise panel.table.error("region", row, "is not West, East or Berlin")
        first, second = "west", "east"
    elif len(spellings) == 2:
        first, second = sorted(spellings)
    else:
        raise InputError(
            f"Column 'region' of {panel.table.name} must hold West and East, or two names of your "
            f"own. It holds: {', '.join(map(quote, list(spellings.values())[:8]))}."
        )
    codes = np.select([folded == first, folded == second], [0, 1], -1)
    return Regions(codes, (spellings[first], spellings[second]))


class Selection(NamedTuple):
    """A strategy's sample, the panel's rows in it, and how many it wanted but could not use."""

    sample: Sample
    rows: np.ndarray
    unusable: int


def select(panel: DistrictPanel, strategy: Strategy) -> Selection:
    inputs, targets = panel.matrix(panel.expand(strategy.inputs)), panel.matrix(strategy.targets)
    wanted = panel.days >= 0 if strategy.series else panel.days == panel.days.max()
    if strategy.log:
        wanted &= ~panel.big_cities[panel.districts]
    counted = panel.days >= (panel[strategy.start] if strategy.start else 0)
    usable = wanted & np.isfinite(inputs).all(axis=1) & np.isfinite(targets).all(axis=1)
    usable &= np.isin(panel.districts, panel.districts[usable & counted])
    rows = np.flatnonzero(usable)
    districts, units = np.unique(panel.districts[rows], return_inverse=True)
    codes, names = regions(panel)
    for code, name in enumerate(names):
        if (count := np.sum(codes[districts] == code)) < 3:
            raise InputError(
                f"{name} has {count} districts with all values and a first day, and needs at "
                "least 3. Fill in the table, or choose a longer window."
            )
    sample = Sample(
        inputs=inputs[rows],
        targets=targets[rows],
        units=units,
        times=panel["day"][rows] if strategy.series else None,
        counted=counted[rows],
        keys=panel.keys[districts],
        groups=codes[districts],
        group_names=names,
        log=strategy.log,
        naive=panel[strategy.naive][rows, None] if strategy.naive else None,
    )
    return Selection(sample, rows, int(wanted.sum()) - len(rows))


def _rows_of_last_day(panel: DistrictPanel) -> np.ndarray:
    chosen = (regions(panel).codes >= 0) & ~panel.big_cities
    return (panel.days == panel.days.max()) & chosen[panel.districts]


def last_day(panel: DistrictPanel) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A row for each district in the verdict, and the roles of its columns.

    First day is not among the covariates: it is derived from the outcome.
    """
    codes, names = regions(panel)
    rows = _rows_of_last_day(panel)
    districts = panel.districts[rows]
    covariates = {f"log {name}": np.log(panel[name][rows]) for name in ("density", "income")}
    covariates |= {name: panel[name][rows] for name in panel.expand([AGE_SHARES])}
    table = pd.DataFrame({"district": panel.keys[districts], **covariates})
    table["region"] = np.array(names)[codes[districts]]
    table[RATE] = (panel["cases"] / panel["population"])[rows]
    roles: dict[str, Any] = {"features": list(covariates)}
    if panel.table.has("longitude") and panel.table.has("latitude"):
        roles["coords"] = ["longitude", "latitude"]
        table[roles["coords"]] = panel.matrix(roles["coords"])[rows]
    if panel.table.has("state"):
        roles["block"] = "state"
        table["state"] = panel.labels("state")[districts]
    return table, roles


def verdict(panel: DistrictPanel, seed: int, linear: bool = False) -> Comparison:
    """East against West in the logarithm of cases per inhabitant on the last day."""
    table, roles = last_day(panel)
    return _compare(panel, table, RATE, log=True, linear=linear, seed=seed, **roles)


def rate_ratio(panel: DistrictPanel, seed: int) -> Verdict | None:
    """The same from the counts of cases, zeros included. None if a region has no case at all."""
    table, roles = last_day(panel)
    rows = _rows_of_last_day(panel)
    table = table.drop(columns=RATE).assign(**{n: panel[n][rows] for n in ("cases", "population")})
    if not (table.groupby("region")["cases"].sum() > 0).all():
        return None
    roles |= {"ratio": True, "exposure": "population"}
    return _compare(panel, table, "cases", seed=seed, **roles).verdict


def _compare(panel: DistrictPanel, table: pd.DataFrame, target: str, **options: Any) -> Comparison:
    names = regions(panel).names
    options |= {"reference": names[0], "unit": "district", "networks": False}
    found = compare(table, target, "region", **options)
    return replace(found, verdict=replace(found.verdict, group_labels=names))


def hidden_branches(panel: DistrictPanel, seed: int, runner: Runner | None) -> Branches | None:
    """The paper's own question: do districts fall on two branches, and is the region the reason?

    None if the districts are too few to look.
    """
    table, roles = last_day(panel)
    table = table[table[RATE] > 0]
    if len(table) < _FEWEST_FOR_BRANCHES:
        return None
    table[target := f"log {RATE}"] = np.log(table[RATE])
    if "coords" not in roles:
        roles.pop("block", None)
    roles |= {"candidate": "region", "max_branches": 2}
    return branches(table, target, seed=seed, runner=runner, **roles)
