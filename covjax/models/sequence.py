"""Networks on windows of (rows, steps, features), and a head that gives quantiles.

On a CPU, a matrix product beats XLA's convolution, whose gradient is slow.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from covjax.errors import InputError
from covjax.models.activations import elu, sigmoid, tanh
from covjax.models.columns import INITIALIZERS, ColumnDense, Widths, affine, product, widths
from covjax.models.mlp import MLP
from covjax.xla.functions import stored

# Unrolled steps run faster than a `scan`, but each is compiled.
# So a window of more than this many steps is scanned, in blocks of this many. Both are judgements.
_UNROLLED, _BLOCK = 32, 6

_Carry = tuple[Array, Array]
Windows: TypeAlias = Float[Array, "rows steps features"]
Outputs: TypeAlias = Float[Array, " rows *outputs"]


class CNN(nn.Module):
    """Convolutions over time with ReLU, then dense layers: to (rows,), or to (rows, outputs).

    Every feature is an input channel. There is no padding, so a layer shortens the window by
    `kernel` - 1 steps.

    Attributes:
        filters: the number of channels of each convolution.
        kernel: how many steps a convolution sees.
        hidden: the width of each dense layer.
        outputs: the number of outputs, or None for one value per row.

    Example:
        >>> windows = jnp.ones((5, 3, 2))  # 5 rows of 3 steps and 2 features
        >>> jax.eval_shape(CNN(outputs=7).init_with_output, jax.random.key(0), windows)[0].shape
        (5, 7)
    """

    filters: Widths = (32, 32)
    kernel: int = 2
    hidden: Widths = (32,)
    outputs: int | None = None

    @nn.compact
    def __call__(self, windows: Windows) -> Outputs:
        _require_windows(self, windows)
        filters = widths(self.filters)
        steps, needed = windows.T, len(filters) * (self.kernel - 1) + 1
        if steps.shape[1] < needed:
            raise InputError(f"This CNN needs windows of at least {needed} steps.")
        for depth, width in enumerate(filters):
            length = steps.shape[1] - self.kernel + 1
            patches = jnp.concatenate([steps[:, k : k + length] for k in range(self.kernel)])
            layer = ColumnDense(width, "glorot", name=f"convolution_{depth}")
            steps = nn.relu(layer(patches.reshape(len(patches), -1))).reshape(width, length, -1)
        rows = steps.reshape(-1, len(windows)).T
        return MLP(self.hidden, "relu", self.outputs, name="head")(rows)


def _require_windows(module: nn.Module, windows: Array) -> None:
    if windows.ndim != 3:
        raise InputError(
            f"{type(module).__name__} takes inputs of (rows, steps, features), but these have "
            f"{windows.ndim} axes. For a single feature, add an axis: inputs[..., None]"
        )


class _Recurrent(nn.Module):
    """Stacked recurrent layers, and a linear output from the top one's last state."""

    hidden: Widths = (32, 32)
    outputs: int | None = None
    gates: ClassVar[int]

    @staticmethod
    def cell(fed: Array, recalled: Array, memory: Array) -> _Carry:
        """The output and the new memory, from W x + b and U h for every gate."""
        raise NotImplementedError

    @nn.compact
    def __call__(self, windows: Windows) -> Outputs:
        _require_windows(self, windows)
        rows, length, features = windows.shape
        draw, layers = INITIALIZERS["glorot"], []
        sizes = [features, *widths(self.hidden)]
        if len(sizes) == 1:
            raise InputError(f"{type(self).__name__} needs at least one hidden layer")
        for depth, (inputs, width) in enumerate(itertools.pairwise(sizes)):
            size = self.gates * width
            kernel = self.param(f"input_{depth}", draw, (inputs + 1, size))  # ends with the bias
            layers.append((kernel, self.param(f"recurrent_{depth}", draw, (width, size))))
        advance = functools.partial(_advance, self.cell, layers)
        first = length if length <= _UNROLLED else _BLOCK + length % _BLOCK
        carries = advance([None] * len(layers), windows[:, :first])
        if first < length:
            blocks = windows[:, first:].reshape(rows, -1, _BLOCK, features).swapaxes(0, 1)
            carries, _ = jax.lax.scan(lambda c, block: (advance(c, block), None), carries, blocks)
        return MLP((), outputs=self.outputs, name="head")(carries[-1][0].T)


def without_bias_row(params: Any) -> Any:
    """Any module's parameters, less the biases that end the input kernels of recurrent layers."""
    if not isinstance(params, Mapping):
        return params
    depths = itertools.takewhile(lambda depth: f"recurrent_{depth}" in params, itertools.count())
    kernels = {f"input_{depth}" for depth in depths if "head" in params}
    return {k: v[:-1] if k in kernels else without_bias_row(v) for k, v in params.items()}


def _advance(
    cell: Callable[[Array, Array, Array], _Carry],
    layers: list[tuple[Array, Array]],
    carries: Sequence[_Carry | None],
    windows: Array,
) -> list[_Carry]:
    """Each layer's output and memory after these steps. A carry of None stands for zeros."""
    steps, ends = list(jnp.unstack(windows.T, axis=1)), []
    for (kernel, recurrent), carry in zip(layers, carries, strict=True):
        # All steps' inputs share one product.
        inputs = affine(kernel[:-1], kernel[-1], jnp.concatenate(steps, axis=1))
        output, memory = carry or (None, jnp.zeros((len(recurrent), len(windows)), inputs.dtype))
        for step, fed in enumerate(jnp.split(inputs, len(steps), axis=1)):
            recalled = jnp.zeros_like(fed) if output is None else product(recurrent, output)
            output, memory = cell(fed, recalled, memory)
            steps[step] = output
        ends.append((steps[-1], memory))
    return ends


class LSTM(_Recurrent):
    """A deep long short-term memory: to (rows,), or to (rows, outputs).

    c' = σ(f) c + σ(i) tanh(g) and h' = σ(o) tanh(c'), where i, f, g and o are affine in the
    step's input and h.

    Attributes:
        hidden: the width of each recurrent layer.
        outputs: the number of outputs, or None for one value per row.

    Example:
        >>> windows = jnp.ones((5, 3, 2))  # 5 rows of 3 steps and 2 features
        >>> jax.eval_shape(LSTM(8, outputs=7).init_with_output, jax.random.key(0), windows)[0].shape
        (5, 7)
    """

    gates = 4

    @staticmethod
    def cell(fed: Array, recalled: Array, memory: Array) -> _Carry:
        i, f, g, o = jnp.split(fed + recalled, 4)
        memory = stored(sigmoid(f) * memory + sigmoid(i) * tanh(g))
        return sigmoid(o) * tanh(memory), memory


class GRU(_Recurrent):
    """A deep gated recurrent network: to (rows,), or to (rows, outputs).

    h' = (1 - z) n + z h with n = tanh(W x + b + r U h), where the reset gate r and the update
    gate z are sigmoids of affine maps of x and h. Keras and PyTorch place r there too.

    Attributes:
        hidden: the width of each recurrent layer.
        outputs: the number of outputs, or None for one value per row.

    Example:
        >>> windows = jnp.ones((5, 3, 2))  # 5 rows of 3 steps and 2 features
        >>> jax.eval_shape(GRU(8, outputs=7).init_with_output, jax.random.key(0), windows)[0].shape
        (5, 7)
    """

    gates = 3

    @staticmethod
    def cell(fed: Array, recalled: Array, memory: Array) -> _Carry:
        (x_r, x_z, x_n), (h_r, h_z, h_n) = jnp.split(fed, 3), jnp.split(recalled, 3)
        new, kept = tanh(x_n + sigmoid(x_r + h_r) * h_n), sigmoid(x_z + h_z)
        memory = stored((1 - kept) * new + kept * memory)
        return memory, memory


class QuantileNetwork(nn.Module):
    """(windows, context) to (rows, levels): quantiles that cannot cross.

    `body` sums up a window in a vector, to which the context is added. The head gives the median
    and the gaps between neighbouring quantiles. With all weights at zero, the quantiles are
    those of a logistic distribution of scale 1/2, so weight decay pulls towards that.
    The context's first column also moves the median directly, by a slope that does not decay.
    `levels` rise, with the median in the middle.
    """

    body: nn.Module
    levels: tuple[float, ...]
    hidden: tuple[int, ...] = (64,)

    @nn.compact
    def __call__(self, inputs: tuple[Windows, Float[Array, "rows context"]]) -> Outputs:
        windows, context = inputs
        summary = self.body(windows)
        summary = elu(summary + MLP((), outputs=summary.shape[1], name="context")(context))
        raw = MLP(self.hidden, outputs=len(self.levels), name="head")(summary).T / 4
        middle = len(self.levels) // 2
        gaps = jax.nn.squareplus(2 * raw)
        median = 4 * raw[middle] + self.param("slope", nn.initializers.zeros, ()) * context[:, 0]
        return (median + _sums_of_gaps(np.array(self.levels)) @ gaps).T


def _sums_of_gaps(levels: np.ndarray) -> np.ndarray:
    """The matrix that adds up the logistic's gaps from the median out to each level."""
    logits, middle = np.log(levels / (1 - levels)) / 2, len(levels) // 2
    gaps = np.insert(np.diff(logits), middle, 0)
    level, gap = np.indices((len(levels), len(levels)))
    return gaps * (1.0 * ((middle < gap) & (gap <= level)) - ((level <= gap) & (gap < middle)))
