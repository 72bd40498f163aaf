import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from covjax.scaling import standardise
from covjax.statistics import estimate_effect, placebos
from covjax.statistics.diagnostics import measure_overlap, morans_i
from covjax.statistics.units import Units


def test_morans_i_matches_the_double_sum():
    rng = np.random.default_rng(0)
    places = rng.random((40, 2))
    values = places[:, 0] + 0.3 * rng.normal(size=40)
    weights = np.isin(cdist(places, places).argsort().argsort(), range(1, 9))
    z = values - values.mean()
    expected = 40 / weights.sum() * (weights * np.outer(z, z)).sum() / (z @ z)
    assert morans_i(values, places) == pytest.approx(expected)


@pytest.mark.parametrize(("strength", "low", "high"), [(0, -0.1, 0.1), (3, 0.6, 1)])
def test_residual_correlation_is_what_covariates_leave_even_at_shared_sites(strength, low, high):
    rng = np.random.default_rng(0)
    places = np.repeat(rng.random((15, 2)), 12, axis=0)
    x = 4 * places[:, :1] - 2 + 0.3 * rng.normal(size=(180, 1))
    outcome = 2 * x[:, 0] ** 2 + strength * np.sin(9 * places[:, 1]) + rng.normal(size=180)
    effect = estimate_effect(outcome, rng.random(180) < 0.5, x, coordinates=places)
    assert low < effect.morans_i < high


@pytest.mark.parametrize("gap", [0, 1, 2.66])
def test_overlap_matches_theory_for_shifted_normals(gap):
    rng = np.random.default_rng(0)
    treated = rng.random(3000) < 0.25
    x = rng.normal(size=(3000, 3)) + np.outer(treated, [gap, 0, 0])
    overlap = measure_overlap(standardise(x), treated)
    log_odds = stats.norm(gap**2 / 2, gap + 1e-9)
    outside = log_odds.sf(np.log(19)) + log_odds.cdf(-np.log(19))
    assert overlap.auc == pytest.approx(stats.norm.cdf(gap / 2**0.5), abs=0.03)
    assert overlap.outside_support == pytest.approx(outside, abs=0.05)
    assert overlap.extrapolates == (gap > 2)


def test_overlap_is_held_out_and_sees_a_group_in_the_middle():
    x = standardise(np.random.default_rng(0).normal(size=(100, 30)))
    assert measure_overlap(x, np.arange(100) < 50).auc < 0.65
    assert measure_overlap(x[:, :2], np.abs(x[:, 0]) < 0.6).extrapolates


def test_placebos_are_contiguous_or_whole_blocks_and_as_large_as_the_smaller_group():
    index, rng = np.arange(60), np.random.default_rng(0)
    units = Units(
        index, index, index >= 21, np.empty((60, 0)), index[:, None] ** 1.1, index // 5, []
    )
    regions = placebos.draw_groups(placebos.regions, units, rng)
    assert {(len(run), np.ptp(run)) for run in map(np.flatnonzero, regions.T)} == {(21, 20)}
    by_block = placebos.draw_groups(placebos.whole_blocks, units, rng).reshape(12, 5, -1)
    assert (by_block == by_block[:, :1]).all()
    assert (by_block.sum(axis=(0, 1)) == 20).all()


def test_many_idle_covariates_do_not_pass_for_poor_overlap():
    rng = np.random.default_rng(0)
    overlap = measure_overlap(rng.normal(size=(400, 150)), rng.random(400) < 0.5)
    assert overlap.outside_support < 0.01
