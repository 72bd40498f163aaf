import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy.special import logit

from covjax import MLP
from covjax.metrics import LEVELS
from covjax.models.sequence import CNN, GRU, LSTM, QuantileNetwork

WINDOWS = np.random.default_rng(0).normal(size=(7, 5, 3)).astype(np.float32)


def randomised(module, inputs, scale=0.5):
    """Random biases too, which start at zero and would hide a mistake."""
    random = np.random.default_rng(1)
    shapes = jax.eval_shape(module.init, jax.random.key(0), inputs)
    variables = jax.tree.map(lambda s: np.float32(random.normal(0, scale, s.shape)), shapes)
    return variables["params"], np.asarray(jax.jit(module.apply)(variables, inputs))


def dense(params, x):
    return x @ params["kernel"] + params["bias"]


def test_cnn_matches_flax_convolutions():
    params, outputs = randomised(CNN((4, 6), kernel=2, hidden=(), outputs=2), WINDOWS)
    x = WINDOWS
    for layer in params["convolution_0"], params["convolution_1"]:
        own = layer | {"kernel": layer["kernel"].reshape(2, x.shape[-1], -1)}
        x = np.maximum(nn.Conv(len(layer["bias"]), 2, padding="VALID").apply({"params": own}, x), 0)
    expected = dense(params["head"]["output"], x.transpose(0, 2, 1).reshape(7, -1))
    np.testing.assert_allclose(outputs, expected, atol=1e-5)


def as_flax(kind, inputs, recurrent):
    """Flax's own cell, and a layer's parameters under its names."""
    gates, size = ("ifgo" if kind is LSTM else "rzn"), len(recurrent)
    params = {}
    for i, gate in enumerate(gates):
        own = np.s_[..., i * size : (i + 1) * size]
        params[f"i{gate}"] = {"kernel": inputs[:-1][own]}
        params[f"h{gate}"] = {"kernel": recurrent[own]}
        params[f"{'h' if kind is LSTM else 'i'}{gate}"]["bias"] = inputs[-1][own]
    if kind is LSTM:
        return nn.LSTMCell(size), params
    params["hn"]["bias"] = np.zeros(size, np.float32)
    return nn.GRUCell(size), params


@pytest.mark.parametrize(("kind", "steps"), [(LSTM, 5), (GRU, 1), (LSTM, 37), (GRU, 36)])
def test_recurrent_networks_and_their_gradients_match_flax_cells(kind, steps):
    windows = np.random.default_rng(0).normal(size=(7, steps, 3)).astype(np.float32)
    module = kind((4, 6))
    params, _ = randomised(module, windows)

    def by_flax(variables, x):
        params = variables["params"]
        for depth in 0, 1:
            cell, own = as_flax(kind, params[f"input_{depth}"], params[f"recurrent_{depth}"])
            x = nn.RNN(cell).apply({"params": {"cell": own}}, x)
        return dense(params["head"]["output"], x[:, -1])[:, 0]

    def with_gradient(apply):
        outputs, pull_back = jax.vjp(apply, {"params": params}, windows)
        return outputs, pull_back(outputs)

    found, expected = jax.jit(lambda: (with_gradient(module.apply), with_gradient(by_flax)))()
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), found, expected)


def test_the_program_does_not_grow_with_a_long_window():
    def size(steps):
        return len(jax.make_jaxpr(LSTM().init)(jax.random.key(0), np.ones((2, steps, 3))).eqns)

    assert size(600) == size(60) < size(24)


def test_quantiles_never_cross_and_decay_to_a_logistic():
    module = QuantileNetwork(MLP((), outputs=8), tuple(LEVELS))
    inputs = WINDOWS, WINDOWS[:, 0]
    assert (np.diff(randomised(module, inputs, scale=1)[1]) > 0).all()
    np.testing.assert_allclose(randomised(module, inputs, 0)[1][0], logit(LEVELS) / 2, atol=1e-6)


def test_a_window_too_short_for_the_convolutions_is_refused():
    with pytest.raises(ValueError, match="at least 7 steps"):
        randomised(CNN((4, 4), kernel=4), WINDOWS)
