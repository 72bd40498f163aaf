"""A network for tables of mixed measurements and categories."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covjax.models.columns import ColumnDense

# A measurement's curve is a broken line of this many pieces. A judgement.
PIECES = 8


def ramps(ranks: Any) -> Any:
    """Ranks from 0 to 1, as (columns, rows), to piecewise-linear codes (columns · PIECES, rows).

    Each code rises by 1 over its own share of the ranks, and has a mean of about zero. A weighted
    sum of them is any broken line (Gorishniy, Rubachev and Babenko, 2022).

    >>> ramps(np.array([[0.0, 1.0]]))[0]
    array([-0.9375,  0.0625])
    """
    starts = np.arange(PIECES, dtype=ranks.dtype)[None, :, None]
    codes = (PIECES * ranks[:, None, :] - starts).clip(0, 1) - (1 - (starts + 0.5) / PIECES)
    return codes.reshape(-1, ranks.shape[1])


class TableNetwork(nn.Module):
    """Two hidden layers, from (rows, ranked + features) to (rows, outputs).

    As in RealMLP, each input has a learnt gate, by which the network can turn it off.

    Attributes:
        ranked: how many of the first columns are ranks, which enter as `ramps`.
        curves: the weight of those ramps beside the other columns.
    """

    ranked: int
    outputs: int = 1
    width: int = 64
    curves: Any = 1.0
    dropout: Any = 0.0

    @nn.compact
    def __call__(self, inputs: Array, train: bool = False) -> Array:
        gates = 3 * self.param("gates", nn.initializers.constant(1 / 3), (inputs.shape[1], 1))
        ranks, plain = inputs.T[: self.ranked], inputs.T[self.ranked :]
        units = ColumnDense(self.width, "normal", name="plain")(plain * gates[self.ranked :])
        if self.ranked:
            codes = ramps(ranks) * (self.curves * gates[: self.ranked]).repeat(PIECES, 0)
            units += ColumnDense(self.width, "normal", name="ramps")(codes)
        units = ColumnDense(self.width, "normal", name="hidden")(self._activate(units, train))
        return ColumnDense(self.outputs, "normal", name="output")(self._activate(units, train)).T

    def _activate(self, units: Array, train: bool) -> Array:
        units = nn.silu(units)
        if not train:
            return units
        kept = jax.random.uniform(self.make_rng("dropout"), units.shape) >= self.dropout
        return jnp.where(kept, units / (1 - self.dropout), 0)
