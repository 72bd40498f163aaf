"""The work-arounds for XLA's CPU compiler, against the plain forms."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from covjax import CNN, GRU, MLP
from covjax.execution.compiling import with_copies
from covjax.xla import functions, options
from covjax.xla.layout import rows_last

SIZES = np.geomspace(1e-30, 1e30, 20_001)
EXTREMES = [0, -1, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize(("name", "tolerance"), [("expm1", 4e-6), ("log1p", 6e-7)])
def test_functions_have_full_relative_precision_at_every_size(name, tolerance):
    x = np.float32(np.concatenate([-SIZES, SIZES, np.linspace(-20, 20, 20_001), EXTREMES]))
    x = x[(x <= 88) | ~(x < 89)]  # in between, float32 overflows a little later than expm1 does
    with np.errstate(all="ignore"):
        expected = np.float32(getattr(np, name)(np.float64(x)))
    found = jax.jit(getattr(functions, name))(x)
    np.testing.assert_allclose(found, expected, rtol=tolerance)
    np.testing.assert_allclose(found[x < 1], expected[x < 1], rtol=6e-7)


class Awkward(nn.Module):
    """As wide as the batch is long, so that no axis can be told by its length."""

    @nn.compact
    def __call__(self, x):
        x = x.reshape(len(x), -1)
        h = nn.LayerNorm()(nn.elu(nn.Dense(len(x))(x)))
        h = nn.softmax(h @ h.T) @ nn.gelu(h - h.mean(0)) + h.T
        left, right = jnp.split(nn.softplus(nn.Dense(4)(h)), 2, axis=1)
        slope = self.param("slope", nn.initializers.normal(), (2,))
        steps = jax.lax.scan(lambda total, row: (total / 2 + row,) * 2, 0.0, left @ slope)[1]
        return steps + right.sum(1) + x.sum(0) @ x.T


@pytest.mark.parametrize("rows", [1, 6])
@pytest.mark.parametrize("module", [Awkward(), MLP([6, 50, 60]), CNN((3,), 2, (6,)), GRU((6,))])
def test_a_replayed_gradient_is_the_plain_one(module, rows):
    rng = np.random.default_rng(rows)
    x, y = np.float32(rng.normal(size=(rows, 3, 2))), np.float32(rng.normal(size=rows))
    x = x.reshape(rows, -1) if isinstance(module, Awkward | MLP) else x
    shapes = jax.eval_shape(module.init, jax.random.key(0), x)
    params = jax.tree.map(lambda s: np.float32(rng.normal(size=s.shape) / 2), shapes)

    def gradient(x, y):
        return jax.value_and_grad(lambda p: jnp.sum((module.apply(p, x) - y) ** 2))(params)

    found = jax.jit(lambda x, y: rows_last(jax.make_jaxpr(gradient)(x, y), x, y))(x, y)
    for own, plain in zip(found, jax.tree.leaves(jax.jit(gradient)(x, y)), strict=True):
        np.testing.assert_allclose(own, plain, rtol=1e-4, atol=1e-5 * (1 + abs(plain).max()))


@pytest.mark.parametrize("name", ["xla_no_such_option", "xla_cpu_scheduler_type"])
def test_an_option_that_xla_refuses_is_left_out(name, monkeypatch):
    monkeypatch.setitem(options.CPU_OPTIONS, name, "NO_SUCH_VALUE")
    assert options.compile_for("cpu", jax.jit(lambda: 7).lower())() == 7


def test_a_busy_program_is_copied():
    x = np.arange(3, dtype=np.float32)
    copies = with_copies(lambda x: 2 * x, jax.devices()[0], (x,))
    taken = copies._idle.get()  # as if another thread were running it
    assert copies(x).tolist() == [0, 2, 4]
    assert copies._idle.get().runtime_executable() is not taken.runtime_executable()
