"""The multilayer perceptron."""

import flax.linen as nn
from jaxtyping import Array, Float, Real

from covjax.errors import InputError
from covjax.models.activations import ACTIVATIONS
from covjax.models.columns import INITIALIZERS, ColumnDense, Widths, widths


class MLP(nn.Module):
    """Dense layers and a linear output: (rows, ...) to (rows,), or to (rows, outputs).

    Attributes:
        hidden: the width of each hidden layer. One number is one layer, and () a linear model.
        activation: "elu", "relu", "tanh", "sigmoid" or "identity".
        outputs: the number of outputs, or None for one value per row.
        initializer: "glorot", or "normal" for normal weights of variance 1 / inputs.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> outputs, _ = MLP((8, 8), "tanh").init_with_output(jax.random.key(0), jnp.ones((5, 3)))
        >>> outputs.shape
        (5,)
    """

    hidden: Widths = (32, 32)
    activation: str = "elu"
    outputs: int | None = None
    initializer: str = "glorot"

    def __post_init__(self) -> None:
        for name, known in (self.activation, ACTIVATIONS), (self.initializer, INITIALIZERS):
            if name not in known:
                raise InputError(f"MLP has no {name!r}; choose from {', '.join(known)}")
        object.__setattr__(self, "hidden", widths(self.hidden))
        super().__post_init__()

    @nn.compact
    def __call__(self, inputs: Real[Array, "rows ..."]) -> Float[Array, " rows *outputs"]:
        columns = inputs.reshape(len(inputs), -1).T
        for depth, width in enumerate(widths(self.hidden)):
            layer = ColumnDense(width, self.initializer, name=f"hidden_{depth}")
            columns = ACTIVATIONS[self.activation](layer(columns))
        columns = ColumnDense(self.outputs or 1, self.initializer, name="output")(columns)
        return columns[0] if self.outputs is None else columns.T
