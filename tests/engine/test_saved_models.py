"""Fits of a user's own models predict the same after saving and loading."""

import functools
from typing import Any, NamedTuple

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from covjax import InputError, Recipe, Variant, fit, fit_many, load, losses, save

X = np.float32(np.random.default_rng(0).normal(size=(8, 2)))


class Linen(nn.Module):
    link: Any = "tanh"

    @nn.compact
    def __call__(self, x):
        link = self.link if callable(self.link) else getattr(jnp, self.link)
        return link(nn.Dense(1)(x))[:, 0]


class Nnx(nnx.Module):
    def __init__(self, rngs, link="tanh"):
        self.layer, self.link = nnx.Linear(2, 1, rngs=rngs), link

    def __call__(self, x):
        return getattr(jnp, self.link)(self.layer(x))[:, 0]


class Line(NamedTuple):
    slope: float


def run_line(line, x, link="tanh"):
    return getattr(jnp, link)(line.slope * x[:, 0])


def trained(module, **hyper):
    return fit(Recipe(module, losses.squared, optax.sgd(0.1), 1, None, hyper), X, X[:, 0], key=0)


@pytest.mark.parametrize("module", [Linen(), Nnx, (lambda key: Line(1.0), run_line)])
def test_a_setting_from_a_hyper_parameter_is_restored(module, tmp_path):
    found = trained(module, link="cos")
    save(found, tmp_path)
    np.testing.assert_array_equal(load(tmp_path, module).predict(X), found.predict(X))


def test_a_module_with_another_function_is_refused(tmp_path):
    save(trained(Linen(jnp.tanh), link=jnp.cos), tmp_path)
    with pytest.raises(InputError, match="cos as its link"):
        load(tmp_path, Linen(jnp.tanh))
    assert load(tmp_path, Linen(jnp.cos)).module.link is jnp.cos


def test_equinox_fits_come_back_as_equinox_models(tmp_path):
    def draw(key, depth=0):
        return eqx.nn.MLP(2, "scalar", 3, depth, key=key)

    model = draw, lambda mlp, x: jax.vmap(mlp)(x)
    recipe = Recipe(model, losses.squared, optax.sgd(0.1), 1, None, {"depth": 1})
    fits = fit_many(recipe, X, X[:, 0], [Variant(0), Variant(1)])
    save(fits, tmp_path)
    loaded = load(tmp_path, model)
    assert isinstance(loaded.params, eqx.nn.MLP)
    np.testing.assert_array_equal(loaded.predict(X), fits.predict(X))


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    found = trained((lambda key, x: Line(1.0), functools.partial(run_line, link="sin")))
    with pytest.raises(InputError, match="dicts and lists"):
        save(found, tmp_path)
