"""The layers' fast forms against the plain ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from covjax.models import activations, columns


def test_elu_has_full_relative_precision_at_every_size():
    sizes = np.geomspace(1e-30, 1e30, 20_001)
    z = np.concatenate([-sizes, sizes, np.linspace(-20, 0, 20_001), [np.inf, -np.inf, np.nan]])
    z = z.astype(np.float32)
    expected = np.where(z > 0, z, np.expm1(np.minimum(z, 0), dtype=float))
    np.testing.assert_allclose(jax.jit(activations.elu)(z), expected, rtol=6e-7)


def test_elu_keeps_the_type_that_it_is_given():
    assert activations.elu(jnp.array(-1, jnp.bfloat16)).dtype == jnp.bfloat16
    with jax.enable_x64():
        assert float(activations.elu(jnp.array(-1.0))) == pytest.approx(np.expm1(-1), rel=1e-14)


@pytest.mark.parametrize("on_cpu", [True, False])
@pytest.mark.parametrize("width", [1, 48, 50, 63, 64, 120])
def test_a_product_and_both_its_derivatives_are_those_of_numpy(width, on_cpu, monkeypatch):
    monkeypatch.setattr(columns, "_on_cpu", lambda: on_cpu)
    rng = np.random.default_rng(width)
    shapes = (5, width), (5, width), (5, 9), (5, 9), (width, 9)
    kernel, nudge, x, shift, pull = (rng.normal(size=s).astype(np.float32) for s in shapes)

    def derivatives():
        forward = jax.jvp(columns.product, (kernel, x), (nudge, shift))
        return *forward, *jax.vjp(columns.product, kernel, x)[1](pull)

    with jax.default_matmul_precision("highest"):
        found = jax.jit(derivatives)()
    expected = kernel.T @ x, nudge.T @ x + kernel.T @ shift, x @ pull.T, kernel @ pull
    for own, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(own, plain, atol=2e-5)
