"""Simulated tables with a known effect, and the interval of a GLS that knows their true terms."""

import csv
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, stdtrit

from benchmarks.timing import ROOT


class Map(NamedTuple):
    """Sites, and the eigendecompositions of exponential correlation at a ladder of ranges."""

    coordinates: np.ndarray
    spectra: list[tuple[np.ndarray, np.ndarray]]

    def field(self, rng: np.random.Generator) -> np.ndarray:
        """Spatial noise of variance 1, with a range from 30 to 240 km."""
        values, vectors = self.spectra[rng.integers(4, 11)]
        return vectors @ (np.sqrt(values) * rng.normal(size=len(values)))


class SimulatedTable(NamedTuple):
    """A table in which the effect is zero. `terms` are the true terms of the outcome's mean."""

    outcome: np.ndarray
    treated: np.ndarray
    covariates: np.ndarray
    terms: np.ndarray
    map: Map | None = None
    blocks: np.ndarray | None = None
    noise: np.ndarray | None = None  # each unit's SD, where they differ

    @property
    def options(self) -> dict:
        """Keyword arguments for `estimate_effect`."""
        return {"coordinates": self.map and self.map.coordinates, "blocks": self.blocks}


def independent(rng: np.random.Generator, size: int = 200) -> SimulatedTable:
    """Five correlated covariates, which confound linearly."""
    x = 0.8 * rng.normal(size=(size, 5)) + 0.6 * rng.normal(size=(size, 1))
    treated = rng.random(size) < expit(0.8 * x[:, 0] - 0.5 * x[:, 1] - 0.5)
    return SimulatedTable(x @ [1, -0.7, 0.4, 0, 0] + rng.normal(size=size), treated, x, x)


def panel(rng: np.random.Generator, size: int = 120) -> SimulatedTable:
    """Growth over 30 days with a level, a slope and a random walk for each unit.

    A unit is reduced to its last value in half of the tables, and to its mean in the others.
    """
    x = rng.normal(size=(size, 3))
    treated = rng.random(size) < expit(x[:, 0] + 0.5 * x[:, 2])
    level = x[:, :1] + 0.5 * rng.normal(size=(size, 1))
    slope = 2 + 0.6 * np.tanh(x[:, 2:]) + 0.3 * rng.normal(size=(size, 1))
    series = level + slope * np.linspace(0, 1, 30) + rng.normal(0, 0.1, (size, 30)).cumsum(axis=1)
    outcome = series[:, -1] if rng.random() < 0.5 else series.mean(axis=1)
    return SimulatedTable(outcome, treated, x, np.column_stack([x, np.tanh(x[:, 2])]))


def nonlinear(rng: np.random.Generator, size: int = 300) -> SimulatedTable:
    """A wave, a parabola, a hinge and a product drive both the group and the outcome."""
    x = rng.normal(size=(size, 4))
    a, b, c, _ = x.T
    bends = np.column_stack([np.sin(2 * a), b**2, np.maximum(c, 0), a * c])
    confounder = bends @ (rng.uniform(0.5, 1.5, 4) * [1, 0.5, 1, 0.4])
    treated = rng.random(size) < expit(confounder - confounder.mean())
    outcome = confounder + rng.normal(0, 0.7, size)
    return SimulatedTable(outcome, treated, x, np.column_stack([x, bends]))


def spatial(rng: np.random.Generator) -> SimulatedTable:
    """The German districts' centroids, covariates and East, under a simulated outcome."""
    sites, east, x = germany()
    return _on_map(rng, sites, east, x)


def large(rng: np.random.Generator) -> SimulatedTable:
    """The same on 2,000 simulated sites, which takes the low-rank approximation."""
    sites = _scattered_sites()
    treated = (sites.coordinates > (10.5, 50.5)).all(axis=1)
    x = rng.normal(size=(len(treated), 3)) + np.outer(treated, [-1.2, -1.8, 1.6])
    return _on_map(rng, sites, treated, x / x.std(axis=0))


def clustered(rng: np.random.Generator, size: int = 160) -> SimulatedTable:
    """The group is 5 of 16 unequal blocks, and the units of a block share noise."""
    blocks = np.r_[np.arange(16), rng.choice(16, size - 16, p=rng.dirichlet(np.full(16, 4)))]
    table = independent(rng, size)
    outcome = table.outcome + rng.normal(0, 0.6, 16)[blocks]
    return table._replace(outcome=outcome, treated=blocks < 5, blocks=blocks)


def unequal(rng: np.random.Generator, size: int = 150) -> SimulatedTable:
    """One unit in ten is treated, with three times or a third of the others' heavy-tailed noise."""
    x = rng.normal(size=(size, 2))
    treated = np.argsort(np.argsort(x[:, 0] + 2 * rng.normal(size=size))) < size // 10
    noise = np.where(treated, rng.choice([3, 1 / 3]), 1)
    return SimulatedTable(x[:, 0] + noise * rng.standard_t(4, size), treated, x, x, noise=noise)


def binary(rng: np.random.Generator, size: int = 150) -> SimulatedTable:
    """A 0/1 outcome, 1 in about a fifth of the units."""
    table = independent(rng, size)
    chance = expit(table.covariates[:, 0] - 1.6)
    return table._replace(outcome=1.0 * (rng.random(size) < chance), terms=chance[:, None])


def small(rng: np.random.Generator, size: int = 12) -> SimulatedTable:
    """Twelve units and two covariates."""
    x = rng.normal(size=(size, 2))
    treated = np.argsort(np.argsort(x[:, 0] + 2 * rng.normal(size=size))) < 5
    return SimulatedTable(x[:, 0] + rng.normal(size=size), treated, x, x)


KINDS: dict[str, Callable[[np.random.Generator], SimulatedTable]] = {
    kind.__name__: kind
    for kind in (independent, panel, nonlinear, spatial, clustered, unequal, binary, small, large)
}


def oracle_width(table: SimulatedTable) -> float:
    """The width of the 95% interval of GLS on the true terms, with its covariance by REML.

    The covariance is noise plus the true family (exponential, or shared within blocks), fitted by
    searching a grid of ranges and shares. No code is shared with covjax.
    """
    size = len(table.outcome)
    data = np.column_stack([np.ones(size), table.terms, table.treated, table.outcome])
    if table.map is not None:
        rotations = [(values, vectors.T @ data) for values, vectors in table.map.spectra]
    elif table.blocks is not None:
        values, vectors = np.linalg.eigh(1.0 * np.equal.outer(table.blocks, table.blocks))
        rotations = [(values, vectors.T @ data)]
    else:
        rotations = [(np.ones(size), data if table.noise is None else data / table.noise[:, None])]
    return min(
        _gls(rotated, share * values + 1 - share)
        for values, rotated in rotations
        for share in expit(np.linspace(-4, 4, 25))
    )[1]


def _gls(data: np.ndarray, variances: np.ndarray) -> tuple[float, float]:
    """REML deviance and interval width, where the last columns are the group and the outcome."""
    dof = len(data) - data.shape[1] + 1
    pivots = np.linalg.cholesky((data.T / variances) @ data).diagonal()
    deviance = np.log(variances).sum() + 2 * (np.log(pivots[:-1]).sum() + dof * np.log(pivots[-1]))
    return deviance, 2 * stdtrit(dof, 0.975) * pivots[-1] / pivots[-2] / np.sqrt(dof)


def bent_mean(rng: np.random.Generator, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Straight and bent terms of three covariates, and a random sum of them."""
    a, b, c = x.T
    bends = np.column_stack([np.sin(1.5 * a), b**2, np.maximum(c, 0), a * b])
    terms = np.column_stack([x, bends])
    return terms, terms @ (rng.uniform(0.5, 1.5, 7) * [0.1, 0.2, -0.1, 0.3, 0.1, -0.5, 0.1])


def _on_map(
    rng: np.random.Generator, sites: Map, treated: np.ndarray, x: np.ndarray
) -> SimulatedTable:
    terms, mean = bent_mean(rng, x)
    outcome = mean + 0.5 * sites.field(rng) + rng.normal(0, 0.25, len(x))
    return SimulatedTable(outcome, treated, x, terms, sites)


def _map(coordinates: np.ndarray) -> Map:
    kilometres = 111.2 * coordinates * (np.cos(np.radians(coordinates[:, 1].mean())), 1)
    distances = cdist(kilometres, kilometres)
    ranges = np.geomspace(7.5, 960, 15)
    return Map(coordinates, [np.linalg.eigh(np.exp(-distances / reach)) for reach in ranges])


@cache
def germany() -> tuple[Map, np.ndarray, np.ndarray]:
    """The districts' map, which of them are in the East, and three covariates."""
    with open(ROOT / "data" / "districts.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    table = {key: np.array([float(row[key]) for row in rows]) for key in rows[0] if key != "name"}
    density = table["population"] / table["area"]
    x = np.column_stack([np.log(density), np.log(table["income"]), table["share_65_plus"]])
    sites = _map(np.column_stack([table["longitude"], table["latitude"]]))
    return sites, table["district"] >= 12000, (x - x.mean(axis=0)) / x.std(axis=0)


@cache
def _scattered_sites() -> Map:
    return _map(np.random.default_rng(0).uniform((6, 47.5), (15, 55), (2000, 2)))
