"""Simulated events and counts with a known ratio, and the interval of the true model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from benchmarks import effect_tables
from benchmarks.effect_tables import Map


class EventTable(NamedTuple):
    """A table, and the truth behind it.

    Attributes:
        means: (2, units), each unit's expected events in the reference and in the other group.
        terms, modifiers: the true terms of the linear predictor, and those of the group's effect.
        link: the true link, "log" or "logit".
        variance: an outcome's variance, given its mean.
        shared: the covariance of what units share, on the link's scale.
    """

    events: np.ndarray
    treated: np.ndarray
    covariates: np.ndarray
    means: np.ndarray
    terms: np.ndarray
    modifiers: np.ndarray
    link: str
    variance: Callable[[np.ndarray], np.ndarray]
    exposure: np.ndarray | None = None
    map: Map | None = None
    blocks: np.ndarray | None = None
    shared: np.ndarray | None = None

    @property
    def truth(self) -> float:
        """The logarithm of the ratio, standardised to all units."""
        return float(np.log(self.means[1].sum() / self.means[0].sum()))

    @property
    def options(self) -> dict:
        """Keyword arguments for `estimate_ratio`."""
        coordinates = self.map and self.map.coordinates
        return {"exposure": self.exposure, "coordinates": coordinates, "blocks": self.blocks}


def common(rng: np.random.Generator, effect: float, size: int = 500) -> EventTable:
    """An event in a third of the units; five covariates confound linearly."""
    x, treated = _linear(rng, size)
    return _risks(rng, x, treated, x, -0.9 + x @ [0.7, -0.5, 0.3, 0, 0], effect)


def rare(rng: np.random.Generator, effect: float, size: int = 2000) -> EventTable:
    """The same with an event in about 2% of the units."""
    x, treated = _linear(rng, size)
    return _risks(rng, x, treated, x, -4.2 + x @ [0.7, -0.5, 0.3, 0, 0], effect)


def nonlinear(rng: np.random.Generator, effect: float, size: int = 1000) -> EventTable:
    """A wave, a parabola, a hinge and a product drive both the group and the risk."""
    x, treated, terms, confounder = _bent(rng, size)
    return _risks(rng, x, treated, terms, -1.8 + 0.8 * confounder, effect)


def varying(rng: np.random.Generator, effect: float, size: int = 1500) -> EventTable:
    """The effect on a risk of about 15% grows with a confounder, and jumps with a second one."""
    x, treated = _linear(rng, size)
    modifiers = np.column_stack([x[:, 0], x[:, 1] > 0])
    effects = effect * (1 + modifiers @ [1.2, -1.2])
    return _risks(rng, x, treated, x, -2 + x @ [0.7, -0.5, 0.3, 0, 0], effects, modifiers)


def counts(rng: np.random.Generator, effect: float, size: int = 600) -> EventTable:
    """Overdispersed counts, two thirds of them zero, with bent confounding and uneven exposure."""
    x, treated, terms, confounder = _bent(rng, size)
    return _counts(rng, x, treated, terms, -0.7 + 0.5 * confounder, effect)


def varying_counts(rng: np.random.Generator, effect: float, size: int = 1000) -> EventTable:
    """Such counts with linear confounding, and an effect that grows with a confounder."""
    x, treated = _linear(rng, size)
    base, effects = -0.5 + x @ [0.5, -0.3, 0.2, 0, 0], effect * (1 + 0.8 * x[:, 0])
    return _counts(rng, x, treated, x, base, effects, x[:, :1])


def strong(rng: np.random.Generator, effect: float, size: int = 1000) -> EventTable:
    """A risk of about 20%, and covariates that tell the groups apart with an AUC near 0.88."""
    x = rng.normal(size=(size, 5))
    treated = rng.random(size) < expit(1.8 * x[:, 0] - x[:, 1] - 0.5)
    return _risks(rng, x, treated, x, -1.7 + x @ [0.7, -0.5, 0.3, 0, 0], effect)


def wide(rng: np.random.Generator, effect: float, size: int = 600) -> EventTable:
    """A risk of about 25% and 150 covariates, of which one confounds strongly and ten weakly."""
    x = rng.normal(size=(size, 150))
    confounder = x[:, 0] + 0.3 * x[:, 1:11].sum(axis=1)
    treated = rng.random(size) < expit(0.7 * confounder)
    return _risks(rng, x, treated, x[:, :11], confounder - 1.5, effect)


def small(rng: np.random.Generator, effect: float, size: int = 40) -> EventTable:
    """Forty units with overdispersed counts near ten, and two covariates."""
    x, treated = _linear(rng, size)
    x = x[:, :2]
    return _counts(rng, x, treated, x, 2 + 0.4 * x[:, 0], effect, spread=0.3, zeros=0)


def clustered(rng: np.random.Generator, effect: float, size: int = 320) -> EventTable:
    """Counts in 16 unequal blocks that share noise, of which the group is 5."""
    blocks = np.r_[np.arange(16), rng.choice(16, size - 16, p=rng.dirichlet(np.full(16, 4)))]
    x, _ = _linear(rng, size)
    base = 0.5 + x @ [0.5, -0.3, 0.2, 0, 0] + rng.normal(0, 0.4, 16)[blocks]
    table = _counts(rng, x, blocks < 5, x, base, effect, spread=0.3, zeros=0.1)
    return table._replace(blocks=blocks, shared=0.4**2 * np.equal.outer(blocks, blocks))


def spatial(rng: np.random.Generator, effect: float) -> EventTable:
    """Counts near five in the German districts, with their covariates, East and spatial noise."""
    sites, east, x = effect_tables.germany()
    terms, mean = effect_tables.bent_mean(rng, x)
    values, vectors = sites.spectra[rng.integers(4, 11)]
    field = 0.5 * vectors @ (np.sqrt(values) * rng.normal(size=len(values)))
    table = _counts(rng, x, east, terms, 1.3 + mean + field, effect, spread=0.06, zeros=0)
    return table._replace(map=sites, shared=0.5**2 * (vectors * values) @ vectors.T)


KINDS: dict[str, Callable[..., EventTable]] = {
    kind.__name__: kind
    for kind in (
        common,
        rare,
        nonlinear,
        varying,
        counts,
        varying_counts,
        strong,
        wide,
        small,
        clustered,
        spatial,
    )
}


def oracle_width(table: EventTable) -> float:
    """The width of the true model's 95% interval for the logarithm of the standardised ratio.

    It comes from the information at the true values, by the delta method. So this oracle is told
    the terms, the link, the dispersion and the covariance. No code is shared with covjax.
    """
    size = len(table.events)

    def design(group: np.ndarray) -> np.ndarray:
        effect = group[:, None] * np.column_stack([np.ones(size), table.modifiers])
        return np.column_stack([np.ones(size), table.terms, effect])

    slopes = table.means * (1 - table.means) if table.link == "logit" else table.means
    reference, other = (
        slopes[group] @ design(np.full(size, group)) / table.means[group].sum() for group in (0, 1)
    )
    own = table.treated.astype(int), np.arange(size)
    noise = table.variance(table.means[own]) / slopes[own] ** 2
    x = design(table.treated)
    if table.shared is None:
        information = (x.T / noise) @ x
    else:
        information = x.T @ np.linalg.solve(table.shared + np.diag(noise), x)
    contrast = other - reference
    return 2 * ndtri(0.975) * np.sqrt(contrast @ np.linalg.solve(information, contrast))


def _linear(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    table = effect_tables.independent(rng, size)
    return table.covariates, table.treated


def _bent(rng: np.random.Generator, size: int) -> tuple[np.ndarray, ...]:
    x = rng.normal(size=(size, 4))
    a, b, c, _ = x.T
    bends = np.column_stack([np.sin(2 * a), b**2, np.maximum(c, 0), a * c])
    confounder = bends @ (rng.uniform(0.5, 1.5, 4) * [1, 0.5, 1, 0.4])
    confounder -= confounder.mean()
    treated = rng.random(size) < expit(confounder)
    return x, treated, np.column_stack([x, bends]), confounder


def _risks(rng, x, treated, terms, base, effects, modifiers=None) -> EventTable:
    means = expit(np.array([base, base + effects]))
    events = 1.0 * (rng.random(len(x)) < np.where(treated, means[1], means[0]))
    modifiers = x[:, :0] if modifiers is None else modifiers
    return EventTable(events, treated, x, means, terms, modifiers, "logit", lambda p: p * (1 - p))


def _counts(
    rng, x, treated, terms, base, effects, modifiers=None, spread=1.0, zeros=0.3
) -> EventTable:
    """Negative binomial counts of dispersion `spread`, of which a share is set to zero."""
    size = len(x)
    exposure = rng.lognormal(0, 0.6, size)
    means = exposure * np.exp([base, base + effects])
    frailty = rng.gamma(1 / spread, spread, size) * (rng.random(size) >= zeros) / (1 - zeros)
    events = 1.0 * rng.poisson(frailty * np.where(treated, means[1], means[0]))
    modifiers = x[:, :0] if modifiers is None else modifiers

    def variance(mean: np.ndarray) -> np.ndarray:
        return mean + mean**2 * ((1 + spread) / (1 - zeros) - 1)

    return EventTable(events, treated, x, means, terms, modifiers, "log", variance, exposure)
