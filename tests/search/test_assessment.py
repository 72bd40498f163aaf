import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from sklearn import linear_model, metrics

from covjax.analyses.search import calibration
from covjax.analyses.search.assessment import assess
from covjax.analyses.search.importance import permutation_importance
from covjax.analyses.search.intervals import fit_intervals
from covjax.analyses.search.outcomes import Outcome
from covjax.statistics.influence import interval

NUMBER, YES_NO = Outcome("number", ()), Outcome("yes/no", ("no", "yes"))


def both(risks):
    return np.column_stack([1 - risks, risks])


@pytest.fixture
def patients():
    rng = np.random.default_rng(0)
    risks = expit(rng.normal(-1, 1.5, 600))
    return risks, rng.random(600) < risks


def test_a_yes_or_no_is_scored_as_scikit_learn_scores_it(patients):
    risks, events = patients
    overconfident = expit(2 * logit(risks))
    found = assess(YES_NO, "log_loss", 1.0 * events, {"a": both(risks), "b": both(overconfident)})
    assert found.of("auroc").estimate == pytest.approx(metrics.roc_auc_score(events, risks))
    assert found.of("brier").estimate == pytest.approx(metrics.brier_score_loss(events, risks))
    gap = metrics.log_loss(events, overconfident) - metrics.log_loss(events, risks)
    assert found.difference("log_loss", "b").estimate == pytest.approx(gap)
    assert found.difference("log_loss", "b").low > 0
    assert found.difference("auroc", "b") == (0, 0, 0)
    peer = linear_model.LogisticRegression(C=1e9, tol=1e-9).fit(logit(risks)[:, None], events)
    assert found.of("calibration_slope", "b").estimate == pytest.approx(peer.coef_[0, 0] / 2, 1e-4)
    assert found.summary()["b"]["log_loss_difference"] == pytest.approx(gap)
    curve = found.calibration
    groups = np.split(np.argsort(risks), curve["rows"].cumsum()[:-1])
    assert curve["observed"].tolist() == [events[rows].mean() for rows in groups]
    parts = [(len(rows) / 600 + risks[rows].sum() / risks.sum()) / 2 for rows in groups]
    assert parts == pytest.approx([0.1] * 10, abs=0.005)


def test_net_benefit_by_counting(patients):
    risks, events = patients
    found = assess(YES_NO, "brier", 1.0 * events, {"a": both(risks)}).decisions
    row, treated = found.set_index("threshold").loc[0.2], risks >= 0.2
    assert row["net_benefit"] == pytest.approx(np.mean(treated * np.where(events, 1, -0.25)))
    assert row["treat_all"] == pytest.approx(np.mean(np.where(events, 1, -0.25)))
    assert row["sensitivity"] == pytest.approx(metrics.recall_score(events, treated))


def test_the_calibration_intervals_cover_a_known_miscalibration():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        odds = rng.normal(-1, 1.5, 200)
        events = rng.random(200) < expit(odds)
        shift = interval(calibration.calibration_intercept(expit(odds + 0.7), events))
        slope = interval(calibration.calibration_slope(expit(2 * odds), events))
        covered.append([shift.low < -0.7 < shift.high, slope.low < 0.5 < slope.high])
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.035)


def test_each_class_is_set_against_the_rest_even_if_one_is_absent():
    rng = np.random.default_rng(0)
    observed = rng.integers(3, size=200)
    risks = softmax(rng.normal(size=(200, 4)) + np.eye(4)[observed], axis=1)
    found = assess(Outcome("classes", tuple("abcd")), "log_loss", 1.0 * observed, {"m": risks})
    expected = metrics.roc_auc_score(observed == 2, risks[:, 2])
    assert found.of("auroc", label="c").estimate == pytest.approx(expected)
    assert found.of("accuracy").estimate == metrics.accuracy_score(observed, risks.argmax(axis=1))
    each = [metrics.roc_auc_score(observed == i, risks[:, i]) for i in range(3)]
    assert found.of("auroc").estimate == pytest.approx(np.mean(each))
    assert np.isnan(found.of("auroc", label="d")).all()
    assert set(found.decisions["label"]) == set("abc")


def test_rows_without_an_event_claim_no_precision():
    found = assess(YES_NO, "log_loss", np.zeros(30), {"m": both(np.linspace(0, 0.2, 30))})
    assert found.scores[["low", "high"]].isna().all(axis=None) and found.decisions is None


def noisy(rng, kind, rows):
    """Observed values, predictions and inputs. Errors grow with the mean, or in a small group."""
    inputs = rng.normal(size=(rows, 5))
    inputs[:, 2] = np.where(inputs[:, 2] > 1, np.nan, inputs[:, 3])
    mean = 3 * np.exp(inputs[:, 0])
    observed = {
        "number": mean + rng.normal(size=rows) * np.where(np.isnan(inputs[:, 2]), 5, 1),
        "amount": mean * rng.lognormal(-0.125, 0.5, rows),
        "count": rng.poisson(mean).astype(float),
    }
    return observed[kind], mean, inputs


@pytest.mark.parametrize("kind", ["number", "amount", "count"])
def test_prediction_intervals_hold_new_values_where_errors_are_large_too(kind):
    rng = np.random.default_rng(0)
    intervals = fit_intervals(Outcome(kind, ()), *noisy(rng, kind, 3000))
    observed, predicted, inputs = noisy(rng, kind, 20_000)
    low, high = intervals.around(predicted, inputs)
    held = (low <= observed) & (observed <= high)
    for rows in slice(None), np.isnan(inputs[:, 2]), inputs[:, 0] > 1.3:
        assert 0.92 < held[rows].mean() < 0.985
    assert (low <= predicted).all() and (predicted <= high).all()
    assert (low.min() < 0) == (kind == "number")
    assert [widening.column for widening in intervals.widenings] == [2] * (kind == "number")
    if kind == "amount":
        assert np.median((high - predicted) / (predicted - low)) == pytest.approx(2, rel=0.15)


def test_prediction_intervals_at_the_edges():
    values, inputs = np.arange(50.0), np.zeros((50, 1))
    assert fit_intervals(NUMBER, values[:38], values[:38], inputs[:38]) is None
    exact = fit_intervals(NUMBER, values, values, inputs).around(values, inputs)
    np.testing.assert_allclose(exact, [values, values])


def test_importance_is_the_known_rise_in_error():
    rng, calls, covered = np.random.default_rng(0), [], []

    def predict(inputs):
        calls.append(len(inputs))
        return inputs[:, 1]

    for _ in range(100):
        inputs = rng.normal(size=(80, 2))
        observed = inputs[:, 1] + rng.normal(size=80)
        found = permutation_importance(predict, inputs, observed, ["a", "b"], NUMBER, "rmse")
        assert found.iloc[1].tolist() == ["a", 0, 0, 0]
        covered.append(found["low"][0] < np.sqrt(3) - 1 < found["high"][0])
    assert np.mean(covered) > 0.9 and len(calls) == 100


def test_importance_of_a_rare_event_in_a_large_table_is_cheap_and_right():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(50_000, 40))
    risks = expit(2 * inputs[:, 7] - 6)
    events = 1.0 * (rng.random(len(risks)) < risks)

    def predict(inputs):
        assert len(inputs) < 21_000
        return both(expit(2 * inputs[:, 7] - 6))

    problem = predict, inputs, events, range(40), YES_NO, "log_loss"
    tops = np.array([permutation_importance(*problem, seed=seed).iloc[0] for seed in range(10)])
    rise = metrics.log_loss(events, rng.permutation(risks)) - metrics.log_loss(events, risks)
    assert (tops[:, 0] == 7).all() and (tops[:, 2] > 0).all()
    assert tops[:, 1].mean() == pytest.approx(rise, rel=0.1)
