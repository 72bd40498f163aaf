"""The cases, their made-up data, and their models as a researcher would write them in Flax."""

from typing import Any, NamedTuple

import numpy as np

LEARNING_RATE = 1e-2


class Case(NamedTuple):
    """`variants` models, each trained by Adam from its own starting weights.

    `model` is "regression", "logistic" or "poisson", with tanh layers of `hidden` units. Or it is
    "sir", an SIR curve in daily Euler steps, fitted to each variant's own series of `rows` days.
    """

    model: str
    hidden: tuple[int, ...]
    variants: int
    rows: int
    batch: int | None
    epochs: int
    features: int = 4

    @property
    def name(self) -> str:
        layers = " " + "×".join(map(str, self.hidden)) if self.hidden else ""
        return f"{self.model}{layers}, batch {self.batch or 'all'}, {self.variants:,}"

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        """Inputs and targets. An SIR model's targets are a series of log cases for each variant."""
        rng = np.random.default_rng(0)
        if self.model == "sir":
            days = np.arange(self.rows, dtype=np.float32)
            peaks = rng.uniform(0.3, 0.6, (self.variants, 1)) * self.rows
            return days, np.float32(-4 - 10 * ((days - peaks) / self.rows) ** 2)
        inputs = rng.standard_normal((self.rows, self.features), np.float32)
        signal = np.sin(inputs).sum(1) / np.sqrt(self.features)
        targets = {
            "regression": signal,
            "logistic": rng.logistic(signal) > 0,
            "poisson": rng.poisson(np.exp(signal)),
        }
        return inputs, targets[self.model].astype(np.float32)


# The plan's constants and the compiler's work-arounds were chosen on these.
SEEN = [
    Case("regression", (), 10_000, 512, 32, 10),
    Case("regression", (), 10_000, 512, None, 50),
    Case("regression", (), 10, 1000, None, 1000),
    Case("logistic", (), 1000, 1000, None, 100, features=10),
    Case("poisson", (), 100, 2000, 64, 30, features=8),
    Case("sir", (), 400, 76, None, 300),
    Case("regression", (4,), 4000, 512, 32, 10),
    Case("regression", (16, 16), 1000, 512, 32, 10),
    Case("regression", (64, 64), 100, 512, 64, 20),
    Case("regression", (128,), 10, 512, None, 200),
]
# These were first run after that.
UNSEEN = [
    Case("regression", (), 100_000, 128, 16, 3, features=3),
    Case("regression", (), 10, 1024, 32, 100, features=6),
    Case("logistic", (), 10_000, 600, 50, 5, features=12),
    Case("poisson", (), 100_000, 100, None, 30, features=3),
    Case("sir", (), 10, 120, None, 500),
    Case("sir", (), 10_000, 50, None, 50),
    Case("regression", (2,), 1000, 300, None, 200, features=2),
    Case("logistic", (8,), 10, 2000, 100, 50, features=10),
    Case("regression", (32,), 100, 400, None, 200, features=7),
    Case("regression", (128, 128), 10, 2048, 128, 20, features=16),
]
CASES = {case.name: case for case in SEEN + UNSEEN}


def flax_module(case: Case) -> Any:
    import flax.linen as nn
    import jax
    import jax.numpy as jnp

    class Perceptron(nn.Module):
        @nn.compact
        def __call__(self, x: Any) -> Any:
            for width in case.hidden:
                x = nn.tanh(nn.Dense(width)(x))
            return nn.Dense(1)(x)[:, 0]

    class Sir(nn.Module):
        @nn.compact
        def __call__(self, days: Any) -> Any:
            logs = self.param("logs", nn.initializers.normal(0.1), (3,))
            contact, recovery, seed = jnp.exp(logs + jnp.array([-1.2, -2.0, -7.0]))

            def day(state: Any, _: Any) -> Any:
                susceptible, infectious = state
                new = contact * susceptible * infectious
                return (susceptible - new, infectious + new - recovery * infectious), new

            return jnp.log(jax.lax.scan(day, (1 - seed, seed), days)[1])

    return Sir() if case.model == "sir" else Perceptron()
