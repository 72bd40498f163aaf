"""Variants with their own data, and sweeps over fields that change shapes."""

import gc

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import psutil
import pytest

from covjax import (
    GRU,
    MLP,
    InputError,
    Recipe,
    Runner,
    Status,
    Sweep,
    Variant,
    fit,
    fit_many,
    losses,
    predict_many,
)
from covjax.execution import compiling, planning, variants
from covjax.execution.grouping import Grouper
from covjax.execution.recent import Recent

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(90, 2)))
Y = np.float32(X @ [1, -2] + RNG.normal(size=90))
LINE = (lambda key: jnp.zeros(2), lambda slopes, x: x @ slopes)


def descend(x, y, weights, epochs, rate=0.1):
    slopes = np.zeros(2)
    for _ in range(epochs):
        slopes -= rate * 2 * x.T @ (weights * (x @ slopes - y)) / weights.sum()
    return slopes


def test_thirty_lengths_share_a_few_programs(compilations):
    lengths, weights = range(3, 91, 3), np.linspace(1, 2, 90)
    own = [
        Variant(0, test_rows=[n - 1], weights=weights[:n], inputs=X[-n:], targets=Y[-n:])
        for n in lengths
    ]
    found = fit_many(Recipe(LINE, losses.squared, optax.sgd(0.1), 5, None), None, None, own)
    assert len(compilations) <= 3
    expected = [descend(X[-n:-1], Y[-n:-1], weights[: n - 1], 5) for n in lengths]
    np.testing.assert_allclose(found.params, expected, atol=1e-5)
    np.testing.assert_allclose(found.test_predictions[:, 0], expected @ X[-1], atol=1e-5)


@pytest.mark.parametrize(
    ("apply", "loss", "seen"),
    [
        (LINE[1], lambda p, y: jnp.mean((p - y) ** 2), lambda x: x),
        (lambda w, x: (x - x.mean(0)) @ w, losses.squared, lambda x: x - x.mean(0)),
        (lambda w, x: x @ w / len(x), losses.squared, lambda x: x / len(x)),
    ],
    ids=["the loss's own mean", "batch statistics", "the batch's length"],
)
def test_a_model_that_would_notice_padding_gets_none(apply, loss, seen):
    recipe = Recipe((LINE[0], apply), loss, optax.sgd(0.1), 3, None)
    found = fit_many(recipe, X, Y, [Variant(0, rows=np.arange(n)) for n in (7, 9)])
    expected = [descend(seen(X[:n]), Y[:n], np.ones(n), 3) for n in (7, 9)]
    np.testing.assert_allclose(found.params, expected, atol=1e-5)


def test_filler_that_overflows_a_growing_curve_changes_nothing():
    growth = (lambda _: {"rate": 1.0}, lambda p, x: jnp.log(jnp.cumprod(p["rate"] * x)))
    own = [
        Variant(0, inputs=x, targets=np.log(x).cumsum())
        for x in (np.array([1, 1, 1, 1, 1, 1e4]), np.ones(17), np.ones(17), np.ones(17))
    ]
    found = fit_many(Recipe(growth, losses.squared, optax.sgd(1e-3), 2, None), None, None, own)
    assert found.status.tolist() == [Status.COMPLETED] * 4
    np.testing.assert_allclose(found.params["rate"], 1, rtol=1e-6)


def test_own_data_in_batches_train_as_the_same_rows_of_shared_data():
    recipe = Recipe(LINE, losses.squared, optax.adam(0.1), 3, 8)
    spans = [np.arange(5), np.arange(20, 61), np.arange(50, 90)]
    shared = fit_many(
        recipe, X, Y, [Variant(1, rows=rows) for rows in spans], runner=Runner(lanes=1)
    )
    own = [Variant(1, inputs=X[rows], targets=Y[rows]) for rows in spans]
    found = fit_many(recipe, None, None, own, runner=Runner(lanes=3))
    np.testing.assert_allclose(found.params, shared.params, atol=1e-5)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"inputs": X[:5], "targets": Y[:4]}, "number of rows"),
        ({"inputs": X[:0], "targets": Y[:0]}, "no rows"),
        ({"inputs": X[:5, :1], "targets": Y[:5]}, "inputs must be laid out alike"),
        ({"inputs": {"x": X}, "targets": Y}, "inputs must be laid out alike"),
        ({"inputs": X[:5], "targets": Y[:5], "rows": [7]}, "from 0 to 4"),
        ({"targets": Y}, "differ in inputs"),
    ],
)
def test_own_data_that_do_not_fit_are_refused(second, message):
    own = [Variant(0, inputs=X, targets=Y), Variant(1, **second)]
    with pytest.raises(InputError, match=message):
        fit_many(Recipe(LINE, losses.squared, optax.sgd(0.1), 1), None, None, own)


def test_variants_with_equal_rows_share_them_within_a_stack():
    folds = np.arange(90) % 3
    many = [Variant(i, rows=folds != i % 3) for i in range(3000)]
    recipe = Recipe(LINE, losses.squared, optax.sgd(0.1), 4, None)
    (group,) = Grouper(recipe, True, "cpu").groups(variants.by_field(many, X, Y), np.arange(3000))
    plans = [planning.plan(group, workers, "cpu", None) for workers in (1, 64)]
    assert {chunk.lanes for chunks in plans for chunk in chunks} == {plans[0][0].lanes} != {1}
    assert sum(plans[0][0].mapped) == 1  # only the keys differ
    expected = [descend(X[folds != k], Y[folds != k], np.ones(60), 4) for k in range(3)]
    np.testing.assert_allclose(fit_many(recipe, X, Y, many).params, expected * 1000, atol=1e-5)


class Wide(nn.Module):
    width: int = 1
    gain: float = 1.0

    @nn.compact
    def __call__(self, x):
        kernel = self.param("kernel", lambda _: jnp.arange(2.0 * self.width).reshape(2, -1) / 9)
        return self.gain * jnp.tanh(x @ kernel).sum(1)


def test_a_sweep_over_a_width_is_one_call(compilations):
    recipe = Recipe(Wide(), losses.squared, optax.sgd(0.05), 3, None)
    settings = [{"width": width, "gain": gain} for gain in (1, 2) for width in (3, 2)]
    sweep = fit_many(recipe, X, Y, [Variant(0, hyper) for hyper in settings])
    assert isinstance(sweep, Sweep)
    assert len(compilations) == 2  # the gain is traced
    assert [fit.module.width for fit in sweep] == [3, 2, 3, 2]
    lone = fit(recipe, X, Y, 0, hyper=settings[2])
    np.testing.assert_allclose(sweep.training_loss[2], lone.training_loss, rtol=1e-5)
    np.testing.assert_allclose(sweep.params[2]["kernel"], lone.params["kernel"], atol=1e-5)
    np.testing.assert_allclose(predict_many(sweep[1:], X)[1], lone.predict(X), atol=1e-5)


def test_a_hyper_parameter_that_nothing_reads_is_refused_in_a_sweep():
    recipe = Recipe(MLP(), losses.squared, optax.sgd(0.05), 3)
    with pytest.raises(InputError, match=r"nothing reads.*activaton"):
        fit_many(recipe, X, Y, [Variant(0, {"activaton": "relu"})])


def test_a_fresh_optimiser_with_the_same_settings_compiles_nothing(compilations):
    def slopes(rate):
        return fit_many(Recipe(LINE, losses.squared, optax.sgd(rate), 2, None), X, Y, [Variant(0)])

    for rate in 0.11, 0.11, 0.12:
        np.testing.assert_allclose(
            slopes(rate).params[0], descend(X, Y, np.ones(90), 2, rate), 1e-5
        )
    assert len(compilations) == 2


@pytest.mark.parametrize("train", [fit, fit_many])
def test_fresh_recipes_leave_no_programs_behind(train, monkeypatch):
    monkeypatch.setattr(compiling, "_programs", Recent(1))

    def memory_maps_after(calls):
        for _ in range(calls):
            recipe = Recipe(LINE, lambda p, y: (p - y) ** 2, optax.sgd(0.1), 2, None)
            train(recipe, X, Y, 0 if train is fit else [Variant(0)])
        gc.collect()
        return len(psutil.Process().memory_maps(grouped=False))

    before = memory_maps_after(2)
    assert memory_maps_after(3) - before < 60  # each program has about 60


def test_a_model_that_mixes_rows_predicts_its_test_rows_without_padding():
    centred = (lambda _: jnp.ones(2), lambda w, x: (x - x.mean(0)) @ w)
    recipe = Recipe(centred, losses.squared, optax.sgd(0.05), 2, batch_size=8)
    found = fit_many(recipe, X, Y, [Variant(0, test_rows=np.arange(n)) for n in (3, 9, 3)])
    for one, n in zip(found, (3, 9, 3), strict=True):
        expected = (X[:n] - X[:n].mean(0)) @ one.params
        np.testing.assert_allclose(one.test_predictions[:n], expected, atol=1e-5)
        assert np.isnan(one.test_predictions[n:]).all()


@pytest.mark.parametrize("scaled", [False, True])
def test_a_missing_target_is_harmless_only_with_weight_zero(scaled):
    known = np.arange(90) % 3 > 0
    recipe = Recipe(LINE, losses.squared, optax.sgd(0.1), 4, None, scale_targets=scaled)
    own = [Variant(0, weights=known), Variant(0, weights=np.arange(90) > 0)]
    found = fit_many(recipe, X, np.where(known, Y, np.nan), own)
    assert found.status.tolist() == [Status.COMPLETED, Status.DIVERGED]
    y = (Y[known] - Y[known].mean()) / Y[known].std() if scaled else Y[known]
    np.testing.assert_allclose(found.params[0], descend(X[known], y, np.ones(60), 4), atol=1e-5)


@pytest.mark.parametrize("weight", [-0.5, np.nan, np.inf])
def test_a_weight_that_means_nothing_is_refused(weight):
    recipe, weights = Recipe(LINE, losses.squared, optax.sgd(0.1), 1), np.ones(90)
    weights[7] = weight
    with pytest.raises(InputError, match=f"row 7 has {weight}"):
        fit(recipe, X, Y, 0, weights=weights)
    with pytest.raises(InputError, match=f"row 7 has {weight}"):
        fit_many(recipe, X, Y, [Variant(0), Variant(1, weights=weights)])


def test_a_traced_negative_weight_makes_the_fit_diverge():
    recipe = Recipe(LINE, losses.squared, optax.sgd(0.1), 1, None)
    status = jax.jit(lambda weights: fit(recipe, X, Y, 0, weights=weights).status)
    assert status(np.arange(90.0)) == Status.COMPLETED
    assert status(np.arange(90.0) - 1) == Status.DIVERGED


def test_widths_and_shapes_that_cannot_work_get_a_message():
    assert MLP(8) == MLP([8])
    for hidden in 0, (8, -1), 2.5, "wide":
        with pytest.raises(InputError, match="whole widths"):
            MLP(hidden)
    with pytest.raises(InputError, match="rows, steps, features"):
        fit(Recipe(GRU(2), losses.squared, optax.sgd(0.1), 1), X, Y, 0)
    found = fit_many(Recipe(MLP(2), losses.squared, optax.sgd(0.1), 1), X, Y, [Variant(0)])
    for predict in found.predict, found[0].predict, lambda x: predict_many(found, x):
        with pytest.raises(InputError, match="rows first"):
            predict(X[0])
