"""A compiled program must not outlive the variables that it was traced with."""

import sys
import types

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from flax import nnx

from covjax import Recipe, Runner, Variant, fit_many, losses, predict_many
from covjax.execution.readings import readings_of
from covjax.execution.store import Store

GAIN = 1.0
X = np.ones((4, 1), np.float32)


def gained(x):
    return GAIN * x


class Linen(nn.Module):
    @nn.compact
    def __call__(self, x):
        return gained(nn.Dense(1)(x))


class Nnx(nnx.Module):
    def __call__(self, x):
        return [gained(row) for row in x]


def test_fits_and_predictions_follow_an_array_that_is_changed_in_place():
    gain = np.ones(1)
    model = (lambda key: jnp.ones(1), lambda slope, x: x @ (gain * slope))
    recipe = Recipe(model, losses.squared, optax.sgd(0.0), 1)
    for value in 2, 3:
        gain[0] = value
        fits = fit_many(recipe, X, np.zeros(4), [Variant(0)])
        np.testing.assert_allclose(fits.loss, value**2, rtol=1e-6)
        np.testing.assert_allclose(predict_many(fits, X), value, rtol=1e-6)


@pytest.mark.parametrize("module", [Linen(), Nnx, (jnp.ones, lambda params, x: gained(x))])
def test_a_global_is_seen_through_any_model_and_its_helpers(module, monkeypatch):
    def digest():
        return readings_of(Recipe(module, losses.squared, optax.adam(0.1), 1))

    before = digest()
    assert digest() == before
    monkeypatch.setattr(sys.modules[__name__], "GAIN", 2.0)
    assert digest() != before


class Settings:
    def schedule(self, step):
        return self.rate


@pytest.mark.parametrize("settings", [Settings(), types.SimpleNamespace()])
def test_an_attribute_is_seen_through_an_optimiser(settings):
    settings.rate = 0.1
    optimizer = optax.sgd(getattr(settings, "schedule", lambda step: settings.rate))
    before = readings_of(optimizer)
    settings.rate = 0.2
    assert readings_of(optimizer) != before


def test_a_resumed_run_finds_its_chunks_though_its_functions_are_new_objects(tmp_path):
    models = [(lambda key: jnp.ones(1), lambda slope, x: x @ slope) for _ in range(2)]
    for model in models:
        recipe = Recipe(model, losses.squared, optax.sgd(0.1), 1)
        fit_many(recipe, X, np.zeros(4), [Variant(0)], runner=Runner(store=Store(tmp_path)))
    assert len(list(tmp_path.iterdir())) == 1


def test_a_table_counts_by_its_cells():
    table = pd.DataFrame({"place": ["north", "south"], "people": [1e3, 2e3]})
    before = readings_of(table)
    assert readings_of(table.copy()) == before
    table.loc[0, "people"] = 3e3
    assert readings_of(table) != before
