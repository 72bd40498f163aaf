import numpy as np
import pytest
from scipy import special, stats
from sklearn import calibration, linear_model, metrics

from covjax.solvers.logistic import logistic_regression
from covjax.statistics import classification
from covjax.statistics.classification import Outcomes


@pytest.fixture(params=range(3))
def people(request):
    """Two tied scores for 30 groups, their outcomes, and the same a row per person."""
    rng = np.random.default_rng(request.param)
    scores = rng.integers(1, 12, (2, 30)) / 12
    counts = rng.poisson(6, 30)
    positives = rng.binomial(counts, scores[0])
    outcomes = Outcomes(positives, counts - positives)
    repeats = np.concatenate(outcomes)
    return (
        scores,
        outcomes,
        np.tile(scores, 2).repeat(repeats, 1),
        np.repeat([1, 0], 30).repeat(repeats),
    )


def wins(scores, results):
    return (np.sign(scores[results == 1, None] - scores[results == 0]) + 1) / 2


def delong_error(pairs):
    return np.sqrt(sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1)))


def test_auroc_and_its_interval_match_a_count_of_all_pairs(people):
    scores, outcomes, each, results = people
    area, low, high = classification.auroc(scores[0], outcomes)
    assert area == pytest.approx(metrics.roc_auc_score(results, each[0]))
    error = delong_error(wins(each[0], results)) / (area * (1 - area))
    expected = special.expit(stats.norm.interval(0.95, special.logit(area), error))
    assert [low, high] == pytest.approx(expected)


def test_a_gain_in_auroc_is_paired(people):
    scores, outcomes, each, results = people
    pairs = wins(each[0], results) - wins(each[1], results)
    expected = pairs.mean(), *stats.norm.interval(0.95, pairs.mean(), delong_error(pairs))
    assert classification.auroc_gain(*scores, outcomes) == pytest.approx(expected)


def test_the_interval_covers_the_true_auroc():
    rng, scores = np.random.default_rng(0), np.arange(4.0)
    shares = Outcomes(np.array([0.1, 0.1, 0.2, 0.6]), np.array([0.7, 0.15, 0.1, 0.05]))
    truth = shares.positives @ wins(np.tile(scores, 2), np.repeat([1, 0], 4)) @ shares.negatives
    draws = zip(
        rng.multinomial(60, shares[0], 1000), rng.multinomial(500, shares[1], 1000), strict=True
    )
    found = [classification.auroc(scores, Outcomes(*draw)) for draw in draws]
    assert 0.93 < np.mean([low < truth < high for _, low, high in found]) < 0.97


def test_a_perfect_ranking_claims_no_certainty():
    found = classification.auroc(np.array([0.1, 0.9]), Outcomes(np.array([0, 3]), np.array([3, 0])))
    assert found.estimate == 1 and np.isnan(found.low)


def test_brier(people):
    scores, outcomes, each, results = people
    score = metrics.brier_score_loss(results, each[0])
    interval = stats.norm.interval(0.95, score, stats.sem((each[0] - results) ** 2))
    assert classification.brier(scores[0], outcomes) == pytest.approx((score, *interval))


def test_calibration(people):
    scores, outcomes, each, results = people
    found = classification.calibration(scores[0], outcomes, np.arange(1, 5) / 5)
    observed, expected = calibration.calibration_curve(results, each[0], n_bins=5)
    assert found.observed == pytest.approx(observed)
    assert found.expected == pytest.approx(expected)
    assert found.error == pytest.approx(np.abs(observed - expected) @ found.people / len(results))
    count = int(found.people[0])
    wilson = stats.binomtest(round(observed[0] * count), count).proportion_ci(method="wilson")
    assert (found.low[0], found.high[0]) == pytest.approx(tuple(wilson))


def test_sensitivity_and_specificity(people):
    scores, outcomes, each, results = people
    alarms, hits, thresholds = metrics.roc_curve(results, each[0], drop_intermediate=False)
    found = classification.sensitivity_specificity(scores[0], outcomes, thresholds)
    np.testing.assert_allclose(found, [hits, 1 - alarms], atol=1e-12)


def test_logistic_regression(people):
    scores, outcomes, each, results = people
    peer = linear_model.LogisticRegression(C=2, tol=1e-10).fit(each.T, results)
    design = np.insert(scores.T, 0, 1, axis=1)
    weights = logistic_regression(design, *outcomes, np.array([0, 0.5, 0.5]))
    assert weights == pytest.approx([*peer.intercept_, *peer.coef_[0]], abs=1e-5)


def test_logistic_regression_stays_finite_on_separated_groups():
    design, outcomes = np.array([[1, -0.5], [1, 0.5]]), Outcomes(*np.eye(2)[::-1] * 1e6)
    _, slope = logistic_regression(design, *outcomes, np.array([1e-6, 0.1]))
    assert 1e6 * special.expit(-slope / 2) == pytest.approx(0.1 * slope)
