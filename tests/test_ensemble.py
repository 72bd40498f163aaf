import jax
import numpy as np
import optax
import pytest
from sklearn.preprocessing import StandardScaler

import covjax
from covjax import MLP, InputError, Recipe, Status, Variant, losses
from covjax.analyses.ensemble import Ensemble
from covjax.scaling import Scaler, standardise

X = np.random.default_rng(0).normal(size=(40, 3))


def test_the_scaler_is_scikit_learns_on_counts_that_float32_would_blur():
    counts = np.column_stack([10**9 + np.arange(40), np.full(40, 7), 1000 * X[:, 0]])
    scaler = Scaler.of(counts)
    expected = StandardScaler().fit_transform(counts)
    np.testing.assert_allclose(scaler.apply(counts), expected, atol=1e-9)
    np.testing.assert_allclose(scaler.undo(expected), counts, rtol=1e-12)


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_units_do_not_matter_however_extreme(unit):
    np.testing.assert_allclose(standardise(X * unit), standardise(X), atol=1e-12)


def test_a_scaler_refuses_other_columns_and_broadcasts_explicitly():
    with pytest.raises(InputError, match="shape"):
        Scaler.of(X).apply(X[:, :1])
    with jax.numpy_rank_promotion("raise"):
        scaled = jax.jit(Scaler.apply)(Scaler.of(X), X)
    np.testing.assert_allclose(scaled, standardise(X), atol=1e-5)


def test_a_diverged_member_is_left_out_of_the_mean():
    recipe = Recipe(MLP(hidden=(4,)), losses.squared, optax.sgd, epochs=20)
    variants = [Variant(i, {"learning_rate": rate}) for i, rate in enumerate([0.01, 1e9, 0.02])]
    fits = covjax.fit_many(recipe, X, X[:, 0], variants)
    assert (fits.status == Status.DIVERGED).tolist() == [False, True, False]
    expected = (fits[0].predict(X) + fits[2].predict(X)) / 2
    np.testing.assert_allclose(Ensemble(fits).predict(X), expected, atol=1e-5)
    assert np.isnan(Ensemble(fits)[[1]].predict(X)).all()
