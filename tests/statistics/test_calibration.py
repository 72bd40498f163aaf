"""A quick seeded run of the calibration benchmark, and the cases that defeat simpler methods."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from benchmarks.effect_calibration import calibrate
from covjax.statistics import estimate_effect, placebos


@pytest.mark.parametrize(
    ("kind", "num_tables"),
    [("independent", 40), ("panel", 40), ("nonlinear", 40), ("spatial", 30), ("clustered", 40)],
)
def test_false_alarms_and_width(kind, num_tables, monkeypatch):
    monkeypatch.setattr(placebos, "NUM_PLACEBOS", 200)
    figures = calibrate(kind, num_tables, seed=1)
    assert figures["false_alarms"] <= stats.binom.ppf(0.99, num_tables, 0.05) / num_tables
    assert 0.9 < figures["width"] < 1.3
    assert figures["recovered"] == pytest.approx(1, abs=0.25)


CONFOUNDERS = {
    "one bend among twenty": lambda x: (x, 2 * np.abs(x[:, 7])),
    "one product among twenty": lambda x: (x, x[:, 3] * x[:, 11]),
    "the log of a skewed covariate": lambda x: (np.exp(2 * x[:, :3]), 1.5 * x[:, 0]),
}


@pytest.mark.parametrize("confound", CONFOUNDERS.values(), ids=CONFOUNDERS)
def test_confounding_that_fools_the_linear_model_is_removed(confound):
    rng = np.random.default_rng(0)
    x, confounder = confound(rng.normal(size=(300, 20)))
    treated = confounder + rng.normal(size=300) > confounder.mean()
    outcome = confounder + 0.3 * rng.normal(size=300)
    effect = estimate_effect(outcome, treated, x)
    assert estimate_effect(outcome, treated, x, linear=True).low > 0.5
    assert -0.2 < effect.low < 0 < effect.high < 0.2


def test_the_approximation_agrees_with_the_exact_fit(monkeypatch):
    rng = np.random.default_rng(0)
    places, x = rng.uniform(0, 600, (1100, 2)), rng.normal(size=(1100, 2))
    field = np.linalg.cholesky(np.exp(-cdist(places, places) / 80)) @ rng.normal(size=1100)
    treated = places.sum(axis=1) > 800
    x[treated] += 1
    outcome = np.sin(2 * x[:, 0]) + 0.5 * field + 0.3 * rng.normal(size=1100)
    approximate = estimate_effect(outcome, treated, x, coordinates=places)
    monkeypatch.setattr("covjax.statistics.units.MAX_EXACT_UNITS", 1100)
    exact = estimate_effect(outcome, treated, x, coordinates=places)

    assert approximate.approximate and not exact.approximate
    width = exact.high - exact.low
    assert approximate.high - approximate.low == pytest.approx(width, rel=0.1)
    assert approximate.estimate == pytest.approx(exact.estimate, abs=0.1 * width)


def test_a_wide_table_keeps_its_bends_and_products_and_reports_progress():
    rng, shares = np.random.default_rng(0), []
    x = rng.normal(size=(600, 120))
    confounder = 2 * np.abs(x[:, 70]) + x[:, 3] * x[:, 111]
    treated = confounder + rng.normal(size=600) > confounder.mean()
    effect = estimate_effect(
        confounder + 0.3 * rng.normal(size=600), treated, x, progress=shares.append
    )
    assert -0.2 < effect.low < 0 < effect.high < 0.2
    assert shares == sorted(shares)
    assert shares[0] == 0 < shares[1] < shares[-1] == 1
