"""Counts with an exposure."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import covjax
from benchmarks.branch_tables import counts
from benchmarks.branches import accuracy
from covjax.models.counts import count_log_density
from covjax.models.experts import Mixture


def density(cases, means, variation, correlation=0.0, total=None, xp=np):
    """Of one branch whose rate is 1, so that the exposures are the expected counts."""
    rows = len(cases)
    fields = 0, variation, 0, 0, 0, correlation
    mixture = Mixture(*(xp.full((rows, 1), float(value)) for value in fields))
    cases, offsets = (xp.asarray(v, float)[:, None] for v in (cases, np.log(means)))
    total = total or (lambda values: values)
    return count_log_density(mixture, cases, offsets, 1, total, lambda values: values, xp)[:, 0]


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize("variation", [1e-3, 0.2, 2])
def test_a_rows_count_is_negative_binomial_even_in_the_millions(variation, xp):
    cases, means = [0, 0, 1, 7, 300, 2_000_000], np.array([1e-4, 30, 0.5, 3, 280, 2.002e6])
    size = variation**-2
    expected = stats.nbinom.logpmf(cases, size, size / (size + means))
    np.testing.assert_allclose(density(cases, means, variation, xp=xp), expected, atol=0.02)


def test_a_units_total_is_negative_binomial_and_dealt_by_a_dirichlet_multinomial():
    cases, means = np.array([3, 0, 11]), np.array([2.0, 1, 7])
    parts = means / 10
    own, shared = 0.4 * 0.25 * np.sum(parts**2), 0.6 * 0.25
    size = 1 / (own + shared)
    expected = stats.nbinom.logpmf(14, size, size / (size + 10))
    expected += stats.dirichlet_multinomial.logpmf(cases, parts / own, 14)
    found = density(cases, means, 0.5, 0.6, lambda values: values.sum(axis=0, keepdims=True))
    assert found.item() == pytest.approx(expected, abs=0.01)


def test_two_rates_are_found_saved_and_applied(cli):
    known = counts(400, 10, 6, np.random.default_rng(0))
    known.table.to_csv("t.csv", index=False)
    options = "--target", "y", "--exposure", "population", "--max-branches", "2", "--out", "run"
    summary = cli("branches", "t.csv", *options, "--json").json
    assert (summary["branches"], sorted(summary["features"])) == (2, ["x0", "x1"])
    assert "y per 1,000 population" in Path("run/report.html").read_text(encoding="utf-8")

    model = covjax.load("run")
    assigned = model.predict(known.table)
    assert accuracy(assigned["branch"], known.truth) > accuracy(known.bayes, known.truth) - 2
    assert (assigned["rate_1"] / assigned["rate_0"]).median() == pytest.approx(6, rel=0.1)
    saved = pd.read_csv("run/assignments.csv")
    np.testing.assert_allclose(assigned["probability"], saved["probability"], atol=1e-4)
    doubled = model.predict(known.table.assign(population=2 * known.table["population"]))
    np.testing.assert_allclose(doubled["prediction"], 2 * assigned["prediction"])


def test_rare_cases_are_one_branch_without_confidence():
    table = counts(400, 0.8, 1, np.random.default_rng(0)).table
    found = covjax.branches(table, "y", exposure="population", max_branches=2)
    assert (found.branches, found.confidence, found.censored) == (1, None, [])
    assert "cases on average" in found.inconclusive
    assert found.assignments["curve_0"].sum() == pytest.approx(table["y"].sum(), rel=0.05)


@pytest.mark.parametrize(("mean", "expected"), [(6, (1, "zeros")), (60, (2, None))])
def test_extra_zeros_are_a_branch_only_if_they_are_far_from_the_rest(mean, expected):
    rng = np.random.default_rng(0)
    people = rng.uniform(800, 1200, 200)
    cases = rng.poisson(mean * people / 1000) * (rng.random(200) < 0.7)
    found = covjax.branches(pd.DataFrame({"y": cases, "people": people}), "y", exposure="people")
    assert (found.branches, found.steps) == expected
    assert 1000 * found.shares["rate"][0] == pytest.approx(mean, rel=0.07)
