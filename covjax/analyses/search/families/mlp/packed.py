"""A perceptron laid out for grids of very many small fits."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# Each activation is three numbers, (offset, scale, floor), so that it can be traced.
# They stand for offset + scale · tanh(scale · z), or for max(z, floor) if the scale is 0.
FORMS = {
    "identity": np.array([0, 0, -np.inf], np.float32),
    "relu": np.array([0, 0, 0], np.float32),
    "logistic": np.array([0.5, 0.5, 0], np.float32),
    "tanh": np.array([0, 1, 0], np.float32),
}
# With this bias, a logistic unit gives exactly 0.
_LOGISTIC_OFF = -100

Layers = list[tuple[np.ndarray, np.ndarray]]


class PackedMLP(nn.Module):
    """A perceptron from (rows, features) to (rows,), with any of the activations.

    A small network costs more in compiling and launching kernels than in arithmetic. So the
    activation is traced, and all parameters are one vector. Start it from `pack`.

    Attributes:
        widths: the units in each hidden layer.
        linear: the activation is the identity, so the layers are multiplied out before they
            meet the rows. Function and gradient stay the same.
        form: one of `FORMS`.
    """

    features: int
    widths: tuple[int, ...]
    linear: bool = False
    form: Any = None

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        size = sum(map(math.prod, self._shapes()))
        *hidden, (last, offset) = self._layers(self.param("packed", nn.initializers.zeros, (size,)))
        units, form = inputs.T, tuple(self.form)
        if self.linear:
            for matrix, bias in reversed(hidden):
                last, offset = last @ matrix, last @ bias + offset
        else:
            for matrix, bias in hidden:
                units = _activate(matrix @ units + bias, *form)
        return (last @ units + offset)[0]

    @nn.nowrap
    def squared_weights(self, params: Any) -> Array:
        """The sum that an L2 penalty charges for, which leaves out the biases."""
        sizes = np.prod(self._shapes(), 1)
        mask = np.repeat(np.arange(len(sizes)) % 2 == 0, sizes)
        return jnp.vdot(params["packed"] * mask, params["packed"])

    @nn.nowrap
    def pack(self, layers: Layers, activation: str) -> dict[str, np.ndarray]:
        """Parameters from each layer's kernel (inputs, outputs) and bias, which may be narrower.

        A spare unit has no weights and gives 0, so it gets no gradient and never comes to life.
        """
        parts = [np.zeros(shape, np.float32) for shape in self._shapes()]
        for matrix, column, (kernel, bias) in zip(parts[::2], parts[1::2], layers, strict=True):
            matrix[: len(bias), : len(kernel)] = kernel.T
            column[: len(bias), 0] = bias
            column[len(bias) :] = _LOGISTIC_OFF if activation == "logistic" else 0
        return {"packed": np.concatenate(parts, axis=None)}

    @nn.nowrap
    def unpack(self, params: Any, widths: Sequence[int]) -> Layers:
        """The layers of a perceptron of these `widths`, without the spare units."""
        sizes = itertools.pairwise([self.features, *widths, 1])
        return [
            (matrix[:outputs, :inputs].T, bias[:outputs, 0])
            for (matrix, bias), (inputs, outputs) in zip(
                self._layers(params["packed"]), sizes, strict=True
            )
        ]

    @nn.nowrap
    def _shapes(self) -> list[tuple[int, int]]:
        """The shape of each layer's matrix, and then that of its bias as a column."""
        sizes = itertools.pairwise([self.features, *self.widths, 1])
        return [(outputs, columns) for inputs, outputs in sizes for columns in (inputs, 1)]

    @nn.nowrap
    def _layers(self, packed: Any) -> list[tuple[Any, Any]]:
        shapes = self._shapes()
        split: Any = np.split if isinstance(packed, np.ndarray) else jnp.split
        pieces = split(packed, np.cumsum(np.prod(shapes, 1))[:-1])
        parts = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
        return list(zip(parts[::2], parts[1::2], strict=True))


def draw(sizes: Sequence[int], activation: str, seed: int) -> Layers:
    """The starting weights of `MLPRegressor(random_state=seed)`: Glorot's, for biases too.

    They are drawn on the host because JAX's generator would add a quarter to each compilation.
    """
    generator, layers = np.random.RandomState(seed), []
    for shape in itertools.pairwise(sizes):
        bound = np.sqrt((2 if activation == "logistic" else 6) / sum(shape))
        kernel = generator.uniform(-bound, bound, shape)
        layers.append((kernel, generator.uniform(-bound, bound, shape[1])))
    return layers


@jax.custom_jvp
def _activate(z: Array, offset: Array, scale: Array, floor: Array) -> Array:
    return jnp.where(scale > 0, offset + scale * jnp.tanh(scale * z), jnp.maximum(z, floor))


def _activate_tangent(tangent: Array, output: Array, z: Array, *form: Array) -> Array:
    offset, scale, floor = form
    return tangent * jnp.where(scale > 0, scale**2 - (output - offset) ** 2, output > floor)


_activate.defjvps(_activate_tangent, None, None, None)
