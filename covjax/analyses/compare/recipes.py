"""The German paper's two networks, and covjax's default."""

import math

import numpy as np
import optax

from covjax.losses import log_cosh
from covjax.models import MLP
from covjax.training import Recipe, Stages

# An epoch has at most this many steps. A judgement, a little above the 450 of the paper's table.
_MOST_STEPS = 600


def paper_recipe(rows: int, outputs: int, panel: bool, epochs: int | None = None) -> Recipe:
    """Section 4.3 of the paper: 15×50 for a time series, 5×100 for accumulated data.

    On a table much larger than the paper's, the batch grows to keep the number of steps.
    """
    hidden, batch, rates, paper_epochs = (
        ((50,) * 15, 100, [1e-3, 1e-4, 1e-5], 45) if panel else ((100,) * 5, 8, [1e-3], 25)
    )
    return Recipe(
        MLP(hidden, "elu", outputs, "normal"),
        log_cosh,
        optax.adam,
        epochs=epochs or paper_epochs,
        batch_size=batch * math.ceil(rows / batch / _MOST_STEPS),
        hyper={"learning_rate": Stages(rates)},
        scale_inputs=True,
    )


def default_recipe(units: int, outputs: int) -> Recipe:
    """A 2×32 network on standardised targets, with nearly the absolute error as its loss.

    The penalty falls with the number of units, not of rows: a unit's rows share what the inputs
    leave unexplained, and a network that fits it has only learnt which unit it is.
    """
    epochs = 8
    rates = 0.01 * (1 + np.cos(np.pi * np.arange(epochs) / (epochs - 0.5))) / 2
    return Recipe(
        MLP((32, 32), "elu", outputs),
        log_cosh,
        optax.adam,
        epochs=epochs,
        batch_size=128,
        hyper={"learning_rate": Stages(rates), "l2": 1 / units, "scale": 0.1},
        scale_inputs=True,
        scale_targets=True,
    )
