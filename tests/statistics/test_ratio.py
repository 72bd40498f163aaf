"""Ratios against textbook formulas, and against scikit-learn's regressions standardised by hand."""

import json

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from benchmarks.ratio_calibration import calibrate
from benchmarks.ratio_tables import KINDS
from covjax.errors import InputError
from covjax.statistics import e_value, estimate_ratio, placebos, power_curve

pytestmark = pytest.mark.filterwarnings("error")
SIZE = 200


def figures(ratio):
    return np.array([ratio.estimate, ratio.low, ratio.high])


def two_by_two(first, second, size=SIZE):
    """So many events among `size` treated units, and among as many others."""
    index = np.arange(size)
    return np.r_[index < first, index < second], np.arange(2 * size) < size, np.empty((2 * size, 0))


@pytest.mark.parametrize(("first", "second"), [(40, 16), (3, 9), (SIZE, 150)])
def test_without_covariates_it_is_the_risk_ratio_with_katzs_interval(first, second):
    ratio = estimate_ratio(*two_by_two(first, second))
    assert ratio.measure == "risk"
    assert ratio.adjusted == pytest.approx((second / SIZE, first / SIZE), rel=1e-3)
    katz = np.sqrt(1 / first + 1 / second - 2 / SIZE)
    assert ratio.intervals["model"].standard_error == pytest.approx(katz, rel=0.02)


def test_deaths_that_end_their_follow_up_give_events_over_person_time():
    rng = np.random.default_rng(0)
    treated = np.arange(600) < 200
    lifetimes = rng.exponential(np.where(treated, 2, 4))
    died, years = lifetimes < 3, np.minimum(lifetimes, 3)
    ratio = estimate_ratio(died, treated, np.empty((600, 0)), exposure=years)
    rates = [died[group].sum() / years[group].sum() for group in (~treated, treated)]
    assert ratio.adjusted == pytest.approx(rates, rel=1e-3)
    error = np.sqrt(1 / died[treated].sum() + 1 / died[~treated].sum())
    assert ratio.intervals["model"].standard_error == pytest.approx(error, rel=0.01)


@pytest.mark.parametrize("measure", ["risk", "rate"])
def test_the_linear_model_is_a_glm_standardised_by_hand(measure):
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=(800, 3)), rng.uniform(0.5, 2, 800)
    treated = x[:, 0] + 2 * rng.normal(size=800) > 0
    design, predictor = np.column_stack([treated, x]), x @ [0.6, -0.4, 0] + 0.5 * treated - 1
    both = [np.column_stack([np.full(800, group), x]) for group in (0, 1)]
    if measure == "risk":
        events, years = rng.random(800) < expit(predictor), None
        glm = LogisticRegression(tol=1e-9).fit(design, events, np.full(800, 1e9))  # unpenalised
        expected = [glm.predict_proba(rows)[:, 1].mean() for rows in both]
    else:
        events = rng.poisson(years * np.exp(predictor))
        glm = PoissonRegressor(alpha=0, tol=1e-9).fit(design, events / years, years)
        expected = [np.average(glm.predict(rows), weights=years) for rows in both]
    ratio = estimate_ratio(events, treated, x, exposure=years, linear=True)
    assert ratio.adjusted == pytest.approx(expected, rel=0.005)
    assert ratio.estimate == pytest.approx(np.log(ratio.adjusted[1] / ratio.adjusted[0]))


def test_a_varying_effect_is_averaged_over_all_units():
    # The treatment triples the risk of the old, who seldom get it, and does nothing to the young.
    cells = {(0, 0): (200, 2000), (0, 1): (200, 2000), (1, 0): (720, 3600), (1, 1): (240, 400)}
    rows = [(i < n, *cell) for cell, (n, size) in cells.items() for i in range(size)]
    events, old, treated = np.transpose(rows)
    ratio = estimate_ratio(events, treated, old[:, None])
    assert ratio.population == "all"
    assert ratio.adjusted == pytest.approx([(0.1 + 0.2) / 2, (0.1 + 0.6) / 2], rel=0.01)
    # The delta method on the four cells.
    variance = (0.09 / 2000 + 0.16 / 3600) / 0.3**2 + (0.09 / 2000 + 0.24 / 400) / 0.7**2
    assert ratio.intervals["model"].standard_error == pytest.approx(variance**0.5, rel=0.03)


def test_groups_that_hardly_overlap_are_compared_where_they_do():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    chance = expit(5 * x - 4)
    treated = rng.random(3000) < chance
    effects = np.exp(0.5 * x)
    ratio = estimate_ratio(rng.poisson(np.where(treated, 2 * effects, 2)), treated, x[:, None])
    assert ratio.population == "overlap"
    truth = np.log(np.average(effects, weights=chance * (1 - chance)))
    assert np.log(effects.mean()) < ratio.low < truth < ratio.high


@pytest.mark.parametrize("kind", ["rare", "counts", "varying_counts", "clustered"])
def test_false_alarms_coverage_and_width(kind, monkeypatch):
    monkeypatch.setattr(placebos, "NUM_PLACEBOS", 200)
    found = calibrate(kind, 15, seed=1)
    most = stats.binom.ppf(0.99, 30, 0.05) / 15
    assert found["false_alarms"] + 1 - found["coverage"] <= most + 1e-9
    assert 0.85 < found["width"] < 1.3


def test_order_units_and_the_choice_of_reference_do_not_matter():
    table = KINDS["counts"](np.random.default_rng(0), 0.5, SIZE)
    events, treated, x, exposure = table.events, table.treated, table.covariates, table.exposure
    expected = estimate_ratio(events, treated, x, exposure=exposure)
    swapped = estimate_ratio(events, ~treated, x, exposure=exposure)
    assert -figures(swapped)[[0, 2, 1]] == pytest.approx(figures(expected), abs=1e-6)
    other = estimate_ratio(events[::-1], treated[::-1], 9 * x[::-1], exposure=1e6 * exposure[::-1])
    assert figures(other) == pytest.approx(figures(expected), abs=1e-6)
    assert other.adjusted == pytest.approx(np.divide(expected.adjusted, 1e6))
    small, large = (estimate_ratio(events * unit, treated, x) for unit in (1e-7, 1e7 * np.pi))
    assert small.measure == "mean"
    assert figures(small) == pytest.approx(figures(large), abs=1e-6)


AWKWARD = {
    "a covariate separates": lambda t, rng: {"events": t["covariates"][:, 0] > 0},
    "one event in each group": lambda t, rng: {"events": np.arange(SIZE) < 2},
    "all of a group have it": lambda t, rng: {"events": t["treated"] | (rng.random(SIZE) < 0.5)},
    "categories without events": lambda t, rng: {"covariates": np.eye(50)[np.arange(SIZE) // 4]},
    "one giant count": lambda t, rng: {"events": np.r_[1e6, rng.poisson(1, SIZE - 1)]},
    "huge counts": lambda t, rng: {"events": rng.poisson(1e9, SIZE)},
    "wild exposure": lambda t, rng: {"exposure": np.exp(rng.normal(0, 5, SIZE))},
    "cauchy covariates": lambda t, rng: {"covariates": rng.standard_cauchy((SIZE, 3))},
    "several trials": lambda t, rng: {"trials": rng.integers(1, 9, SIZE)},
    "a map": lambda t, rng: {"coordinates": rng.random((SIZE, 2)), "blocks": np.arange(SIZE) % 7},
}


@pytest.mark.parametrize("change", AWKWARD.values(), ids=AWKWARD)
def test_awkward_tables_give_a_finite_record(change):
    rng = np.random.default_rng(0)
    table = {"events": rng.random(SIZE) < 0.2, "treated": np.arange(SIZE) % 2 == 1}
    table["covariates"] = rng.normal(size=(SIZE, 3))
    ratio = estimate_ratio(**table | change(table, rng))
    summary = json.loads(json.dumps(ratio.summary(), allow_nan=False))
    assert -30 < summary["low"] < summary["estimate"] < summary["high"] < 30
    assert (ratio.p < 0.05) == (ratio.low > 0 or ratio.high < 0)
    assert ratio.measure != "risk" or max(ratio.adjusted) <= 1
    assert np.isfinite(power_curve(ratio).detected).all()


def test_a_group_without_events_gets_the_exact_limit_and_no_estimate():
    share = stats.binomtest(0, 15).proportion_ci().high
    with pytest.raises(InputError, match=f"'treated' has no events.*0 to {share / (1 - share):.3}"):
        estimate_ratio(*two_by_two(0, 15))


def test_e_values_are_those_of_vanderweele_and_ding():
    # Their examples: 3.9 (1.8 to 8.7) has 7.2 and 3.0, and 0.80 (0.71 to 0.91) has 1.8 and 1.4.
    found = [e_value(ratio) for ratio in (3.9, 1.8, 0.8, 0.91, 1)]
    assert found == pytest.approx([7.2, 3.0, 1.8, 1.4, 1], abs=0.07)
    clear, unclear = estimate_ratio(*two_by_two(16, 40)), estimate_ratio(*two_by_two(20, 16))
    assert clear.e_value_limit == e_value(np.exp(clear.high)) < clear.e_value
    assert unclear.e_value_limit == 1


def test_a_threshold_that_confounds_is_not_smoothed_over():
    rng = np.random.default_rng(0)
    age = rng.uniform(40, 90, 2000)
    treated = rng.random(2000) < np.where(age >= 65, 0.8, 0.2)
    ratio = estimate_ratio(rng.poisson(np.where(age >= 65, 60, 10)), treated, age[:, None])
    assert -0.04 < ratio.low < 0 < ratio.high < 0.04
