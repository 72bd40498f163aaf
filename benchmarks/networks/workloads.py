"""What to train, and covjax training it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# A contender sets itself up and gives a function that trains and returns the model-steps taken.
Train = Callable[[], int]


class Workload(NamedTuple):
    """`models` networks, each trained by Adam on log-cosh, with its own shuffled batches.

    An MLP has ELU units. A CNN has kernels of 2 and ReLU, and ends with a dense layer as wide as
    its last one. `window` is the number of time steps that all but an MLP see.
    """

    network: str
    hidden: tuple[int, ...]
    features: int
    batch: int
    batches: int
    window: int = 1
    outputs: int = 1
    epochs: int = 1
    models: int = 1
    precision: str = "default"

    @property
    def steps(self) -> int:
        return self.models * self.epochs * self.batches

    def table(self) -> tuple[np.ndarray, np.ndarray]:
        shape = self.batches * self.batch, self.window, self.features
        windows = np.random.default_rng(0).standard_normal(shape, np.float32)
        targets = np.sin(windows[:, -2:]).sum((1, 2))[:, None].repeat(self.outputs, 1)
        return windows[:, 0] if self.network == "mlp" else windows, targets


def problem(work: Workload) -> tuple[Any, ...]:
    """The arguments of `fit_many`."""
    import optax

    import covjax

    hidden, outputs = tuple(work.hidden), work.outputs
    module = {
        "mlp": covjax.MLP(hidden, "elu", outputs),
        "cnn": covjax.CNN(hidden, 2, hidden[-1:], outputs),
        "lstm": covjax.LSTM(hidden, outputs),
        "gru": covjax.GRU(hidden, outputs),
    }[work.network]
    settings = work.epochs, work.batch, {"learning_rate": 1e-3}
    recipe = covjax.Recipe(
        module, covjax.losses.log_cosh, optax.adam, *settings, precision=work.precision
    )
    return recipe, *work.table(), [covjax.Variant(seed) for seed in range(work.models)]


def by_covjax(work: Workload, runner: object = None) -> Train:
    import covjax

    covjax.configure()
    arguments = problem(work)
    return lambda: int(covjax.fit_many(*arguments, runner=runner).epochs.sum()) * work.batches
