"""The two problems. The sizes are the paper's; its formulas are lost, so these are ours."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

TRAINING_SHARE = 0.8


class Points(NamedTuple):
    """The draws from which the targets for any share and noise level are made."""

    first: np.ndarray
    second: np.ndarray
    lot: np.ndarray
    error: np.ndarray

    def on_first(self, share: float) -> np.ndarray:
        return self.lot < share

    def targets(self, share: float, noise: float) -> np.ndarray:
        return self.second + self.on_first(share) * (self.first - self.second) + noise * self.error


class ToyProblem(NamedTuple):
    """Two branches on a cube of side 2 · `reach`. They count as apart from a gap of `apart`."""

    name: str
    inputs: tuple[str, ...]
    reach: float
    branches: Callable[..., tuple[np.ndarray, np.ndarray]]
    apart: float
    noises: tuple[float, ...]
    rows: int
    batch_size: int
    epochs: int

    @property
    def training_rows(self) -> int:
        return round(TRAINING_SHARE * self.rows)

    def scatter(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-self.reach, self.reach, (rows, len(self.inputs)))

    def diagonal(self, rows: int) -> np.ndarray:
        """Inputs on the line along which fits are drawn."""
        return np.linspace([-self.reach] * len(self.inputs), self.reach, rows)

    def draw(self, inputs: np.ndarray, rng: np.random.Generator) -> Points:
        size = len(inputs)
        return Points(*self.branches(*inputs.T), rng.random(size), rng.normal(size=size))


def quartic(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(x² - 16)², and the same with zero on [-4, 4]."""
    first = (x**2 - 16) ** 2
    return first, np.where(np.abs(x) <= 4, 0, first)


def sigmoids(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two polynomials, each kept within (0, 1) by the logistic function."""
    return expit((x**2 + y + 1) / 2), expit(x * y / 2 - 2)


PROBLEMS = (
    ToyProblem("1D", ("x",), 6, quartic, 49, (5, 20, 50), rows=2000, batch_size=32, epochs=100),
    # The paper names no number of epochs here. Four are 2,560 steps.
    ToyProblem(
        "2D", ("x", "y"), 2, sigmoids, 0.2, (0.02, 0.2), rows=160_000, batch_size=200, epochs=4
    ),
)
