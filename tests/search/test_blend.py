"""The default blend: its shares, its families, and the honesty of its scores."""

import itertools

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.model_selection import PredefinedSplit

import covjax
from covjax.analyses.search.blending import blend_shares, cross_fitted


def curved(rows, seed):
    """A jump for the trees, a product for the networks, and noise with a deviation of 0.3."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(-2, 2, (rows, 3)), columns=[*"abc"])
    table["site"] = rng.choice(["north", "south", "east"], rows)
    signal = table["a"] * table["b"] + (table["c"] > 0.5) + (table["site"] == "east")
    return table.assign(y=signal + rng.normal(0, 0.3, rows))


@pytest.fixture(scope="module")
def found():
    return covjax.search(curved(600, seed=0), "y")


@pytest.mark.parametrize("seed", range(5))
def test_the_shares_are_about_as_good_as_the_best_that_enumeration_finds(seed):
    rng = np.random.default_rng(seed)
    observed = rng.normal(size=200)
    guesses = observed + rng.normal(size=(3, 200)) * rng.uniform(0.5, 2, (3, 1))
    tenths = [one for one in itertools.product(range(11), repeat=3) if sum(one) == 10]
    least = np.mean((np.array(tenths) / 10 @ guesses - observed) ** 2, axis=1).min()
    shares = blend_shares("rmse", observed, guesses)
    assert np.mean((shares @ guesses - observed) ** 2) == pytest.approx(least, rel=0.01)


def test_a_folds_targets_have_no_say_in_its_own_blend():
    rng, folds = np.random.default_rng(0), np.arange(100) % 5
    observed, guesses = rng.normal(size=100), rng.normal(size=(20, 100))
    before = cross_fitted("rmse", observed, guesses, folds)
    after = cross_fitted("rmse", np.where(folds == 0, 9 * guesses[7], observed), guesses, folds)
    np.testing.assert_array_equal(after[folds == 0], before[folds == 0])
    assert not np.allclose(after, before)


def test_the_blend_nears_the_noise_and_beats_plain_boosting_on_new_rows(found):
    known, new = (curved(*one).astype({"site": "category"}) for one in [(600, 0), (2000, 1)])
    plain = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(known.drop(columns="y"), known["y"])
    error = np.std(found.model.predict(new)["prediction"] - new["y"])
    assert error < 0.4 < np.std(plain.predict(new.drop(columns="y")) - new["y"])
    assert found.held_out["score"] == pytest.approx(error, rel=0.2)
    assert set(found.results["model"]) == {"blend", "ridge", "boosting", "network"}


def test_a_saved_blend_predicts_each_row_as_before_in_any_company(found, tmp_path):
    new = curved(700, seed=2)
    covjax.save(found.model, tmp_path / "model")
    some = covjax.load(tmp_path / "model").predict(new.iloc[::-50])
    pd.testing.assert_frame_equal(some, found.model.predict(new).iloc[::-50], atol=1e-5)


def test_the_held_out_targets_change_no_prediction_of_them():
    table, folds = curved(600, seed=0), PredefinedSplit(np.arange(600) % 6)
    spoilt = table.assign(y=table["y"].mask(folds.test_fold == 5, table["y"] + 1e-6))
    before, after = (
        covjax.search(one, "y", cv=folds, models=["ridge", "boosting"]).rows
        for one in (table, spoilt)
    )
    assert before["held_out_prediction"].count() == 100
    pd.testing.assert_series_equal(
        after["held_out_prediction"], before["held_out_prediction"], check_exact=True
    )


@pytest.mark.parametrize("model", ["ridge", "boosting", "network"])
def test_a_logarithmic_link_finds_the_mean_of_counts(model):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dose": rng.uniform(-2, 2, 1000)})
    table["cases"] = rng.poisson(3 * np.exp(table["dose"]))
    grid = {model: {"log_link": True}}
    fitted = covjax.search(table, "cases", grid=grid, metric="poisson", holdout=0).model
    errors = fitted.predict(table)["prediction"] / (3 * np.exp(table["dose"])) - 1
    assert errors.abs().median() < 0.12


@pytest.mark.parametrize("alpha", [0.1, 30])
def test_ridge_on_labels_minimises_the_summed_log_loss_and_its_penalty(alpha):
    rng = np.random.default_rng(0)
    dose = rng.normal(size=200)
    table = pd.DataFrame({"dose": dose, "died": dose + rng.normal(size=200) > 1})
    design = np.column_stack([np.ones(200), (dose - dose.mean()) / dose.std()])

    def loss(line):
        odds = design @ line
        return np.sum(np.logaddexp(0, odds) - table["died"] * odds) + alpha * line[1] ** 2 / 2

    model = covjax.search(table, "died", grid={"ridge": {"alpha": alpha}}, holdout=0).model
    expected = expit(design @ minimize(loss, [0, 0]).x)
    np.testing.assert_allclose(model.predict(table)["prediction"], expected, atol=2e-3)
