"""The mixture's arithmetic, against SciPy and by hand."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from covjax.analyses.branches import counting
from covjax.analyses.branches.crossings import readings
from covjax.analyses.branches.experts import collapsed
from covjax.analyses.branches.mixtures import assign, line_between, posterior
from covjax.analyses.branches.rates import find_rate
from covjax.analyses.branches.rounding import find_heaps, unrounded
from covjax.analyses.branches.sample import Observations, measure, without_copies
from covjax.analyses.branches.starts import divide
from covjax.analyses.branches.valleys import neighbours_branch, valley_scores
from covjax.models.experts import Mixture, unit_log_density


def mixture(medians, rows, scale=1.0, shares=1.0, skew=0.0, tail=1e-4, correlation=0.0):
    fields = medians, scale, np.log(shares), skew, tail, correlation
    return Mixture(*(np.broadcast_to(f, (rows, np.shape(medians)[-1])) for f in fields))


def sample(targets, inputs=None, units=None):
    size = len(targets)
    inputs = np.zeros((size, 1)) if inputs is None else np.reshape(inputs, (size, -1))
    return Observations.of(
        inputs, np.asarray(targets, float), np.arange(size) if units is None else units
    )


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize(("skew", "tail"), [(0.0, 0.05), (1.5, 0.4), (-0.7, 1.8)])
def test_a_rows_density_is_johnsons_su(skew, tail, xp):
    y, width = np.array([-100, -3, 0.4, 1, 2.5, 40.0]), 2 / (tail * np.cosh(skew))
    expected = stats.johnsonsu(-skew / tail, 1 / tail, 1 - width * np.sinh(skew), width).logpdf(y)
    one = mixture([1.0], 6, scale=2.0, skew=skew, tail=tail, correlation=0.6)
    found = unit_log_density(one, y[:, None], lambda values: values, xp)
    np.testing.assert_allclose(found[:, 0], expected, rtol=1e-4)


def test_a_units_density_is_that_of_a_random_intercept():
    y, scales = np.array([0.3, 1.9, -0.8, 2.2]), np.array([1, 2, 0.5, 1.5])
    covariance = np.outer(scales, scales) * (0.7 + 0.3 * np.eye(4))
    one = mixture([0.5], 4, scale=scales[:, None], correlation=0.7)
    found = unit_log_density(one, y[:, None], sample(y, units=np.zeros(4, int)).total, np)
    assert found.item() == pytest.approx(stats.multivariate_normal([0.5] * 4, covariance).logpdf(y))


def test_probabilities_follow_bayes_rule_where_branches_are_apart():
    y = np.linspace(-2, 6, 9)
    joint = [0.7, 0.3] * stats.norm([0, 4], [1, 0.5]).pdf(y[:, None])
    two = mixture([0.0, 4.0], 9, scale=[1, 0.5], shares=[0.7, 0.3])
    chances, _ = assign(two, sample(y))
    np.testing.assert_allclose(chances, joint / joint.sum(axis=1, keepdims=True), atol=1e-6)


def test_shares_decide_where_branches_coincide():
    close, rows = mixture([0.0, 0.4], 2, shares=[0.6, 0.4]), sample([-3, 3])
    assert posterior(close, rows).argmax(axis=1).tolist() == [0, 1]
    chances, apart = assign(close, rows)
    np.testing.assert_allclose(chances, [[0.6, 0.4]] * 2, atol=0.01)
    np.testing.assert_allclose(apart, 0.4)


def test_a_units_place_between_branches_is_its_gls_slope():
    rng = np.random.default_rng(0)
    gap, y = rng.normal(size=(2, 5))
    precision = np.linalg.inv(0.4 + 0.6 * np.eye(5))
    two = mixture(np.column_stack([0 * gap, gap]), 5, correlation=0.4)
    line = line_between(two, sample(y, units=np.zeros(5, int)), 0, 1)
    assert line.position.item() == pytest.approx(gap @ precision @ y / (gap @ precision @ gap))
    assert line.first_noise.item() == pytest.approx((gap @ precision @ gap) ** -0.5)


def valley_z(model, y, nearby):
    scores = valley_scores(model, sample(y), nearby)
    return scores.sum(axis=0) / np.sqrt(np.sum(scores**2, axis=0) + 1e-12)


def test_flat_noise_shows_a_valley_no_more_often_than_the_level():
    rng, two = np.random.default_rng(0), mixture([0.0, 4.0], 200)
    z = [valley_z(two, rng.uniform(-2, 6, 200), rng.integers(2, size=200)) for _ in range(300)]
    assert np.mean(np.min(z, axis=1) > stats.norm.isf(counting.LEVEL)) <= counting.LEVEL


def test_the_weakest_valley_is_the_one_tested():
    rng = np.random.default_rng(0)
    y, nearby = rng.normal(6 * rng.integers(2, size=400)), rng.integers(2, size=400)
    assert valley_z(mixture([0.0, 6.0], 400), y, nearby).min() > 5
    assert valley_z(mixture([-1.0, 1.0, 6.0], 400, scale=0.5), y, nearby).min() < 0


def test_crests_and_troughs_of_one_curve_make_no_valley():
    x = np.random.default_rng(0).uniform(size=(1000, 3))
    y, trained = np.tanh(3 * np.sin(40 * x[:, 1])), np.arange(1000) >= 250
    nearby = neighbours_branch(mixture([-1, 1], 1000, 0.2), sample(y, x), trained, np.ones(3))
    lower, higher, other = valley_z(mixture([-1, 1], 250, 0.2), y[:250], nearby[:250])
    assert min(lower, higher) > 5 and other < 0


@pytest.mark.parametrize(
    ("gains", "valleys", "expected"),
    [((1, 2), (1, 1), 3), ((1, 2), (1, -1), 2), ((1, 2), (-1, 1), 3), ((-1, -1), (1, 1), 1)],
)
def test_a_count_needs_both_a_gain_and_a_valley(gains, valleys, expected):
    rng = np.random.default_rng(0)
    scores = [
        counting.HeldOut(rng.normal(gain, size=200), rng.normal(valley, size=(200, 3)))
        for gain, valley in zip((0, *gains), (0, *valleys), strict=True)
    ]
    assert counting.choose(scores, rng)[:2] == (expected, 1.0)


def test_a_count_on_the_threshold_is_uncertain():
    valleys = np.repeat([[1.0] * 3, [-1.0] * 3], [220, 180], axis=0)  # z = 2
    scores = [counting.HeldOut(np.full(400, level), valleys) for level in (0.0, 1.0)]
    count = counting.choose(scores, np.random.default_rng(0))
    assert count.branches == 2 and 0.35 < count.confidence < 0.65


@pytest.mark.parametrize("count", [2, 3])
def test_sorted_curves_are_led_through_their_crossings(count):
    x = np.linspace(-1.7, 1.7, 400)[:, None]
    curves = np.sin(2.5 * x + 2 * np.pi * np.arange(count) / count)
    found = readings(mixture(np.sort(curves), 400, scale=0.05), x, np.random.default_rng(0))
    errors = [np.abs(m.median[:, :, None] - curves[:, None]).mean(0).min(0).max() for m in found]
    assert len(found) == 2 and errors[0] > 0.3 and errors[1] < 0.005


def test_a_branch_of_two_rows_has_collapsed():
    two, everyone = mixture([0.0, 9.0], 100), np.ones(100, bool)
    assert collapsed(two, sample([0] * 98 + [9] * 2), everyone)
    assert not collapsed(two, sample([0] * 95 + [9] * 5), everyone)


def test_divide_minimises_the_sum_of_squares():
    values = np.random.default_rng(0).lognormal(size=40)

    def squares(cut):
        return sum(part.var() * len(part) for part in (values[values <= cut], values[values > cut]))

    assert divide(values) == min(np.sort(values)[:-1], key=squares)


def test_counts_are_spread_out_but_an_exact_branch_is_not():
    rng = np.random.default_rng(0)
    spread = unrounded(np.repeat([0.0, 1, 2], 300), rng)
    assert stats.kstest(spread, stats.uniform(-0.5, 3).cdf).pvalue > 0.05
    exact = unrounded(np.r_[np.zeros(300), rng.uniform(5, 6, 300)], rng)
    assert np.abs(exact[:300]).max() < 0.05


def ladder(y):
    y = np.asarray(y, float)
    smoothed = unrounded(y, np.random.default_rng(0))
    found = find_heaps(y) or find_rate(np.zeros((len(y), 1)), y, smoothed)
    return np.median(found.step) if found else 0


def test_heaps_and_rates_of_small_counts_show_their_step():
    rng = np.random.default_rng(0)
    pressure, people = rng.normal(125, 15, 2000), rng.uniform(9e4, 1.1e5, 2000)
    for grids in [10, 10, 10, 2, 2], [10, 5, 1], [10, 1e-6]:
        grid = rng.choice(grids, 2000)
        assert ladder(((pressure / grid).round() * grid).round(6)) == pytest.approx(10)
    for mean in 0.4, 1.5, 4:
        assert ladder(rng.poisson(mean, 2000) / people * 1e5) == pytest.approx(1, rel=0.05)


def test_narrow_branches_and_plain_counts_show_no_step():
    rng = np.random.default_rng(0)
    level, noise = 10.0 * rng.integers(4, size=2000), rng.normal(0, 0.5, 2000)
    exact_zero = np.where(level > 10, 10 + noise, 0)
    for y in level + noise, (level + noise).round(), exact_zero, rng.poisson(2, 2000):
        assert ladder(y) == 0
    assert not any(ladder(y.round(1)) for y in rng.normal(size=(100, 1000)))


def test_copies_go_but_chance_repeats_stay():
    rng = np.random.default_rng(0)
    x, y = np.tile(rng.normal(size=(2, 50)), 3)
    assert without_copies(sample(y, x), 12).num_units == 50
    assert without_copies(sample(*rng.integers(6, size=(2, 150))), 12).num_units == 150


def test_a_wild_value_does_not_set_the_spread():
    y = np.r_[np.random.default_rng(0).normal(size=999), 1e12]
    centre, spread = measure(np.column_stack([np.full(1000, 0.1), y]))
    np.testing.assert_allclose([*centre, *spread], [0.1, 0, 1, 1], atol=0.06)
