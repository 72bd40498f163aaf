import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr
from sklearn.base import clone
from sklearn.inspection import partial_dependence
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from covjax import Classifier, InputError, Regressor

CHEAP = {"models": ["ridge"]}


@pytest.fixture(scope="module")
def ward():
    """Inputs of every kind, and the mean that they give."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "dose": rng.uniform(0, 4, 400),
            "site": rng.choice(["north", "south", "east"], 400),
            "grade": pd.Categorical(rng.choice([10, 20, 30], 400)),
            "smoker": pd.array(rng.choice([True, False, None], 400), "boolean"),
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=400), "D"),
        }
    )
    return people, 2 * people["dose"] + 3 * (people["site"] == "north") + (people["grade"] == 20)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_scikit_learns_own_checks(kind):
    estimator = kind(grid={"ridge": {}}, cv=2)
    estimator_checks.check_estimator(estimator)
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, estimator)


def test_a_frame_with_text_and_gaps_is_learnt_and_survives_pickling(ward):
    people, mean = ward
    rng = np.random.default_rng(1)
    model = pickle.loads(pickle.dumps(Regressor(**CHEAP).fit(people, rng.normal(mean + 5, 0.2))))
    np.testing.assert_allclose(model.predict(people), mean + 5, atol=0.25)
    low, high = model.predict_interval(people).T
    chances = ndtr((high - mean - 5) / 0.2) - ndtr((low - mean - 5) / 0.2)
    assert chances.mean() == pytest.approx(0.95, abs=0.04)
    unseen, gap = (model.predict(people[:3].assign(site=site)) for site in ("west", None))
    assert np.isfinite(gap).all() and (unseen == gap).all()
    # A category is known by its value, and not by its code in this frame.
    alone = people[people["grade"] == 20].assign(grade=20)
    np.testing.assert_allclose(model.predict(alone), model.predict(people)[people["grade"] == 20])
    with pytest.raises(InputError, match="DataFrame"):
        model.predict(np.zeros((2, 5)))


def test_partial_dependence_shows_the_planted_effects(ward):
    people, mean = ward
    model = Regressor(**CHEAP).fit(people, mean)
    curve = partial_dependence(model, people, ["dose"], grid_resolution=4)
    assert np.polyfit(curve["grid_values"][0], curve["average"][0], 1)[0] == pytest.approx(2, 0.02)
    sites = partial_dependence(model, people, ["site"], categorical_features=["site"])
    east, north, south = sites["average"][0]
    assert (north - east, south - east) == pytest.approx((3, 0), abs=0.1)


def test_a_classifier_in_a_pipeline_nears_the_best_log_loss():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(600, 3))
    risks = expit(2 * inputs[:, 0])
    labels = np.where(rng.random(600) < risks, "ill", "well")
    inputs[::7, 1] = np.nan
    pipeline = make_pipeline(StandardScaler(), Classifier(models=["ridge", "boosting"]))
    found = -cross_val_score(clone(pipeline), inputs, labels, cv=3, scoring="neg_log_loss").mean()
    assert found == pytest.approx(-np.log(np.where(labels == "ill", risks, 1 - risks)).mean(), 0.05)


def test_groups_stay_together_in_the_folds():
    rng, who = np.random.default_rng(0), np.arange(200) // 25
    inputs, targets = pd.DataFrame({"who": who.astype(str)}), rng.normal(size=8)[who]
    leaky = Regressor(**CHEAP).fit(inputs, targets).results_["score"][0]
    for cv in 4, LeaveOneGroupOut():
        assert Regressor(cv=cv, **CHEAP).fit(inputs, targets, who).results_["score"][0] > 5 * leaky


def test_a_metric_that_does_not_suit_the_targets_is_refused():
    with pytest.raises(InputError, match="one of rmse, mae, not 'mape'"):
        Regressor(metric="mape").fit(np.eye(3), [-1, 0, 1])


def test_measurements_that_pandas_read_as_text_are_not_taken_for_categories(ward):
    people, mean = ward
    typed = people[["dose"]].astype(str)
    typed.loc[7, "dose"] = "<5"
    with pytest.raises(InputError, match="'dose' holds numbers as text, such as '<5'"):
        Regressor(**CHEAP).fit(typed, mean)
