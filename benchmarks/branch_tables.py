"""Random tables with known branches, and tables with only one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import nbinom

FAMILIES = ("stacked", "planes", "curves")


class Known(NamedTuple):
    """A table, each row's branch, the Bayes rule's verdict, and the typical noise."""

    table: pd.DataFrame
    truth: np.ndarray
    bayes: np.ndarray
    noise: float


def branched(
    family: str, count: int, inputs: int, rows: int, rng: np.random.Generator, gaps: tuple = (5, 10)
) -> Known:
    """Branches of unequal shares and noise, with a median gap in `gaps` standard deviations.

    "stacked" branches share a shape and keep apart; "planes" and "curves" are unrelated, and cross.
    """
    x = _inputs(rows, inputs, rng)
    if family == "stacked":
        shape, spacing = _curve(x, rng), 1 + 0.3 * np.tanh(_plane(x, rng))
        curves = [shape + level * spacing for level in rng.permutation(count)]
    else:
        curves = [(_plane if family == "planes" else _curve)(x, rng) for _ in range(count)]
        curves = [rng.uniform(0.3, 2) * curve + rng.normal(0, 0.5) for curve in curves]
    means = np.column_stack(curves)
    noise = np.median(np.diff(np.sort(means)).min(axis=1)) / rng.uniform(*gaps)
    drift = np.exp(0.25 * np.tanh(x[:, :1]))
    scales = noise * drift * rng.uniform(0.7, 1.3, count)
    shares = 0.2 + (1 - 0.2 * count) * rng.dirichlet(np.ones(count))
    truth = rng.choice(count, rows, p=shares)
    y = rng.normal(means, scales)[np.arange(rows), truth]
    joint = np.log(shares / scales) - ((y[:, None] - means) / scales) ** 2 / 2
    return Known(_table(x, y), truth, joint.argmax(axis=1), noise)


_NOISES: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "normal": lambda x, rng: rng.normal(size=len(x)),
    "gamma": lambda x, rng: rng.gamma(rng.uniform(0.7, 3), size=len(x)),
    "pareto": lambda x, rng: -rng.pareto(2.5, len(x)),
    "cauchy": lambda x, rng: rng.standard_cauchy(len(x)) / 2,
    "flat": lambda x, rng: 4 * rng.beta(1.1, 1.1, len(x)),
    "uneven": lambda x, rng: rng.normal(0, 0.2 + 3 * expit(3 * x[:, 0] - 1)),
    "outliers": lambda x, rng: rng.normal(0, np.where(rng.random(len(x)) < 0.08, 10, 1)),
}
SINGLES = (*_NOISES, "counts", "unit offsets", "unit slopes")


def single(kind: str, inputs: int, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """One curve with awkward noise. The last two kinds have a `unit` column."""
    x = _inputs(rows, inputs, rng)
    curve = _curve(x, rng)
    if kind in _NOISES:
        return _table(x, curve + 0.3 * _NOISES[kind](x, rng))
    if kind == "counts":
        return _table(x, rng.negative_binomial(5, 5 / (5 + np.exp(1 + np.tanh(curve)))))
    unit = rng.integers(max(rows // 25, 20), size=rows)
    effect = rng.logistic(size=unit.max() + 1)[unit] * (x[:, 0] if kind == "unit slopes" else 1)
    return _table(x, curve + effect / 2 + rng.normal(0, 0.2, rows)).assign(unit=unit)


def parallel_lines(rows: int, share: float, rng: np.random.Generator) -> Known:
    """Two lines five standard deviations apart, of which the upper has `share` on average."""
    x, truth = rng.uniform(0, 10, rows), (rng.random(rows) < share).astype(int)
    height = 5 * truth + rng.normal(size=rows)
    bayes = height > 2.5 + np.log((1 - share) / share) / 5
    return Known(_table(x[:, None], rng.normal() * x + height), truth, bayes.astype(int), 1)


def counts(rows: int, mean: float, ratio: float, rng: np.random.Generator) -> Known:
    """Overdispersed counts of about `mean` in a `population`. Two in five have `ratio` times it."""
    x, population = _inputs(rows, 2, rng), rng.lognormal(9, 0.8, rows).round()
    rates = mean / population.mean() * np.exp(0.4 * _curve(x, rng))
    means, size = (population * rates)[:, None] * [1, ratio], 30
    truth = (rng.random(rows) < 0.4).astype(int)
    cases = rng.negative_binomial(size, size / (size + means[np.arange(rows), truth]))
    joint = np.log([0.6, 0.4]) + nbinom.logpmf(cases[:, None], size, size / (size + means))
    table = _table(x, cases).assign(population=population)
    return Known(table, truth * (ratio != 1), joint.argmax(axis=1), np.nan)


RECORDINGS = (
    "rate",
    "rate without zeros",
    "log rate",
    "log of 1 + rate",
    "log rate beside its denominator",
    "log count",
    "log of heaped values",
    "two detection limits",
    "two limits, halved",
    "imputed mean",
)


def recorded(kind: str, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """One branch, which is written down in a way that gives it several modes."""
    x = rng.normal(size=10 * rows)
    table = pd.DataFrame({"x": x})
    if "rate" in kind or "count" in kind:
        spread = 0.6 if "denominator" in kind else rng.uniform(0.02, 0.2)
        people = rng.lognormal(9, spread, len(x)).round()
        cases = rng.poisson(rng.uniform(0.8, 3) * people / 8000 * np.exp(0.2 * x))
        y = cases if "count" in kind else 1e5 * cases / people
        table = table.assign(people=people) if "denominator" in kind else table
        table = table.assign(y=y)[(cases > 0) | (kind in ("rate", "log of 1 + rate"))][:rows]
        transform = np.log1p if "1 +" in kind else np.log if "log" in kind else np.positive
        return table.assign(y=transform(table["y"]).round(3))
    y = 120 + 5 * x + rng.normal(0, 12, len(x))
    if "heaped" in kind:
        steps = rng.choice([10, 10, 2], len(x))
        y = np.log((y / steps).round() * steps)
    elif "imputed" in kind:
        y = np.where(rng.random(len(x)) < 0.2, y.mean(), y)
    else:
        limits = rng.choice(np.quantile(y, [0.1, rng.uniform(0.3, 0.7)]), len(x))
        y = np.where(y < limits, limits / (2 if "halved" in kind else 1), y)
    return table.assign(y=y.round(3))[:rows]


def _inputs(rows: int, inputs: int, rng: np.random.Generator) -> np.ndarray:
    """Standardised columns, each normal, skewed or bounded, and a little correlated."""
    draws = (rng.normal(size=rows), rng.gamma(4, size=rows), rng.beta(2, 2, rows))
    columns = [rng.permutation(draws[kind]) for kind in rng.integers(3, size=inputs)]
    x = np.column_stack([(column - column.mean()) / column.std() for column in columns])
    return (x + 0.3 * np.roll(x, 1, axis=1)) / np.std(x[:, 0] + 0.3 * x[:, -1])


def _plane(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    values = x @ rng.normal(size=x.shape[1])
    return values / values.std()


def _curve(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A plane through all inputs, plus a wave, a ramp and a product, each of one or two."""
    a, b, c, d = x[:, rng.integers(x.shape[1], size=4)].T
    terms = [
        _plane(x, rng) / 2,
        np.cos(rng.uniform(1, 2.5) * a + rng.uniform(0, 2 * np.pi)),
        2 * expit(rng.uniform(2, 5) * (b - rng.uniform(-1, 1))),
        c * np.tanh(d) / 2,
    ]
    values = rng.choice([-1, 1], 4) * rng.uniform(0.4, 1, 4) @ terms
    return (values - values.mean()) / values.std()


def _table(x: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x).add_prefix("x").assign(y=y)
