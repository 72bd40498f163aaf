"""The pretrained networks, one each for days, weeks and months, and their weights on disk."""

import functools
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import traverse_util
from jax import Array

from covjax.analyses.forecast.prior.inputs import Described
from covjax.metrics import LEVELS, MEDIAN

WEIGHTS = Path(__file__).with_name("weights")


class PriorNetwork(nn.Module):
    """From a description of series to quantiles of log growth, as (series, leads, 2, levels).

    Of the two sets of quantiles, the first is for the amount at the lead. The second is for the
    mean amount up to the lead, from which a running total follows.
    """

    width: int
    head: int

    @nn.compact
    def __call__(self, inputs: Described) -> Array:
        past, ahead, guesses = inputs
        state = nn.Dense(self.width)(past)
        for _ in range(2):
            hidden = nn.relu(nn.Dense(self.width)(nn.RMSNorm()(state)))
            state += nn.Dense(self.width, kernel_init=nn.initializers.zeros)(hidden)
        state = nn.relu(nn.Dense(self.head)(state)[:, None] + nn.Dense(self.head)(ahead))
        state += nn.relu(nn.Dense(self.head)(state))

        count = guesses.shape[-1]
        size = 2 * (count + 1 + len(LEVELS))
        outputs = nn.Dense(size, kernel_init=nn.initializers.zeros)(state)
        outputs = outputs.reshape(*state.shape[:2], 2, -1) / 4
        weights, shift, spread, gaps = jnp.split(outputs, [count, count + 1, count + 2], -1)
        median = shift + jnp.sum(weights * guesses[:, :, None], -1, keepdims=True) / 2
        return median + jnp.exp(jnp.minimum(2 * spread + gaps, 5)) @ _steps()


def _steps() -> np.ndarray:
    """The matrix that adds up a narrow logistic's gaps from the median out to each level."""
    gaps = np.diff(np.log(LEVELS / (1 - LEVELS))) / 5
    below = np.arange(len(gaps))[:, None] < np.arange(len(LEVELS))
    return (gaps[:, None] * (1.0 * below - below[:, [MEDIAN]])).astype(np.float32)


NETWORKS = {
    "day": PriorNetwork(width=128, head=96),
    "week": PriorNetwork(width=224, head=96),
    "month": PriorNetwork(width=128, head=64),
}


def write_weights(params: Any, period: str, folder: Path) -> None:
    """Store them in half precision, which halves their size in the package."""
    flat = traverse_util.flatten_dict(params, sep="/")
    arrays = {name: np.asarray(array, np.float16) for name, array in flat.items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{period}.safetensors").write_bytes(safetensors.numpy.save(arrays))


@functools.cache
def read_weights(period: str) -> Any:
    """The parameters that ship with covjax for "day", "week" or "month"."""
    arrays = safetensors.numpy.load_file(WEIGHTS / f"{period}.safetensors")
    flat = {name: array.astype(np.float32) for name, array in arrays.items()}
    return traverse_util.unflatten_dict(flat, sep="/")
