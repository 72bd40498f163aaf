import subprocess
import sys

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

from covjax import (
    MLP,
    InputError,
    Recipe,
    Runner,
    Stages,
    Status,
    Variant,
    fit,
    fit_many,
    losses,
    predict_many,
)
from covjax.execution import Worker
from covjax.execution.compiling import Program

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 3))
Y = np.sin(X).sum(1)
RECIPE = Recipe(MLP([8]), losses.squared, optax.sgd, 5, 16, patience=2, scale_inputs=True)


def variant(name, rows, rate=0.05, **own):
    hyper = {"learning_rate": Stages([rate, rate / 2])}
    return Variant(
        (name, 1), hyper, np.arange(rows), np.arange(80, 90), np.arange(rows // 5), **own
    )


VARIANTS = [
    variant("small", 17),
    variant("large", 80, columns=np.array([True, False, True])),
    variant("wild", 50, rate=1e6),
    variant("weighted", 33, weights=np.linspace(1, 3, 90)),
    variant("slow", 64, rate=0.001),
]


@pytest.fixture(scope="module")
def fits():
    return fit_many(RECIPE, X, Y, VARIANTS)


def assert_same(a, b):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-5), a.params, b.params)
    np.testing.assert_allclose(a.validation_loss, b.validation_loss, rtol=1e-4)


@pytest.mark.parametrize("position", [0, 1, 3])
def test_a_mapped_fit_agrees_with_a_lone_one(fits, position):
    own = VARIANTS[position]._replace(inputs=X, targets=Y)
    lone = jax.jit(lambda: fit(RECIPE, **own._asdict()))()
    assert_same(fits[position], lone)
    tested = len(lone.test_predictions)
    np.testing.assert_allclose(
        fits.test_predictions[position, :tested], lone.test_predictions, atol=1e-5
    )
    assert np.isnan(fits.test_predictions[position, tested:]).all()


def test_neither_order_nor_vmap_changes_a_fit(fits):
    mapped = fit_many(RECIPE, X, Y, VARIANTS[::-1], runner=Runner(lanes=3))[::-1]
    np.testing.assert_array_equal(mapped.status, fits.status)
    assert_same(mapped[[0, 1, 3, 4]], fits[[0, 1, 3, 4]])


def test_a_diverged_fit_is_marked_and_never_wins(fits):
    assert [status == Status.DIVERGED for status in fits.status] == [0, 0, 1, 0, 0]
    assert fits.loss.argsort()[-1] == 2


def test_a_masked_column_has_no_influence(fits):
    np.testing.assert_array_equal(fits[1].predict(X), fits[1].predict(X * [1, np.nan, 1]))


def test_a_second_call_compiles_nothing_and_repeats_exactly(fits, compilations):
    fractions = []
    runner = Runner(progress=lambda _, fraction: fractions.append(fraction))
    again = fit_many(RECIPE.replace(module=MLP((8,))), X, Y, VARIANTS, runner=runner)
    jax.tree.map(np.testing.assert_array_equal, again, fits)
    assert not compilations
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_prediction_in_blocks_matches_the_module(fits):
    many = np.tile(X, (800, 1))[:70_001]
    found = predict_many(fits[[0, 4]], many)
    scaled = (many - X[:64].mean(0)) / X[:64].std(0)
    np.testing.assert_allclose(
        found[1], MLP([8]).apply({"params": fits[4].params}, scaled), atol=1e-5
    )
    np.testing.assert_allclose(fits[[0, 4]].predict(X), found[:, :90], atol=1e-6)


def test_full_batches_of_different_sizes():
    recipe = Recipe(MLP(()), losses.squared, optax.sgd(0.3), 200, batch_size=None)
    variants = [Variant(0, rows=np.arange(n), test_rows=np.arange(n, 90)) for n in (40, 70)]
    found = fit_many(recipe, X, Y, variants, keep_params=False)
    assert found.params is None
    design = np.c_[X, np.ones(90)]
    for n, predictions in zip((40, 70), found.test_predictions, strict=True):
        expected = design[n:] @ np.linalg.lstsq(design[:n], Y[:n])[0]
        np.testing.assert_allclose(predictions[: 90 - n], expected, atol=1e-4)


@pytest.mark.parametrize("error", [jax.errors.JaxRuntimeError, ValueError])
def test_a_stack_that_exhausts_memory_is_split(error, monkeypatch):
    compile_, room = Worker.compile, [1]

    def small_device(worker, function, variant):
        def run_out(*_):
            raise error("RESOURCE_EXHAUSTED: Out of memory allocating 99 bytes.")

        lanes = variant[0].size // 2  # the first leaf is the keys
        return compile_(worker, function, variant) if lanes <= room[0] else Program(run_out, 0)

    alone = fit_many(RECIPE, X, Y, VARIANTS, runner=Runner(lanes=1))
    monkeypatch.setattr(Worker, "compile", small_device)
    split = fit_many(RECIPE, X, Y, VARIANTS, runner=Runner(lanes=3))
    jax.tree.map(np.testing.assert_array_equal, split, alone)
    room[0] = 0
    with pytest.raises(InputError, match="one fit does not fit"):
        fit_many(RECIPE, X, Y, VARIANTS, runner=Runner(lanes=3))


def test_variants_of_different_structure_are_refused():
    with pytest.raises(InputError, match="differ in validation_rows"):
        fit_many(RECIPE, X, Y, [VARIANTS[0], VARIANTS[0]._replace(validation_rows=None)])


def test_results_too_large_for_memory_are_refused_before_training():
    recipe = Recipe(MLP([20_000] * 3), losses.squared, optax.sgd(0.1), 1)
    with pytest.raises(InputError, match="fewer variants"):
        fit_many(recipe, X, Y, [Variant(seed) for seed in range(5000)])


def test_importing_touches_no_device_and_no_setting():
    code = """
import sys, covjax.cli
assert not {"jax", "pandas"} & set(sys.modules)
import jax, flax.linen
before = dict(jax.config.values)
from covjax import *
assert {name: jax.config.values[name] for name in before} == before
jax.config.update("jax_num_cpu_devices", 3)  # an error once a device is in use
"""
    subprocess.run([sys.executable, "-c", code], check=True)


class Gained(nn.Module):
    mixing: np.ndarray
    gain: float = 1.0

    @nn.compact
    def __call__(self, x):
        return self.gain * nn.Dense(1)(x @ self.mixing)[:, 0]


def test_module_fields_may_be_arrays_and_mix_ints_with_floats():
    variants = [Variant(0, {"gain": gain}, test_rows=[0, 1]) for gain in (1, 0.5)]
    for mixing in np.eye(3), np.eye(3)[::-1]:
        found = fit_many(Recipe(Gained(mixing), losses.squared, optax.sgd(0.1), 1), X, Y, variants)
        assert found.hyper["gain"].tolist() == [1, 0.5]
        np.testing.assert_allclose(found.predict(X[:2]), found.test_predictions, atol=1e-5)


def test_integers_beyond_32_bits_do_not_wrap():
    line = np.linspace(1, 20, 40)
    counts = (line * 1e9).astype(np.int64)[:, None]
    recipe = Recipe(MLP(()), losses.squared, optax.sgd(0.3), 50, None, scale_inputs=True)
    np.testing.assert_allclose(
        fit_many(recipe, counts, line, [Variant(0)])[0].predict(counts), line, atol=1e-3
    )


def test_a_model_too_large_for_the_memory_limit_is_refused(monkeypatch):
    monkeypatch.setattr("covjax.memory.free_memory", lambda: 2**25)
    recipe = Recipe(MLP([100_000]), losses.squared, optax.sgd(0.1), 1, None)
    with pytest.raises(InputError, match="smaller layers"):
        fit_many(recipe, X, Y, [Variant(0)])
