"""The tiled solver against the textbook's dense formulas."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import minimize
from sklearn.gaussian_process.kernels import Matern

from covjax.statistics import process
from covjax.statistics.reml import LOG_BOUNDS, Model, RemlFit, improve_fit, start_fit
from covjax.statistics.screening import added_columns

SIZE = 60
KNOWN = np.linspace(0, 0.1, SIZE)


@pytest.fixture(params=[1, 20, 0], ids=["one tile", "many tiles", "no blocks"])
def model(request, monkeypatch):
    monkeypatch.setattr(process, "NUM_LANDMARKS", 12)
    rng = np.random.default_rng(0)
    step = SIZE // max(request.param, 1)
    tiles = [slice(start, start + step) for start in range(0, SIZE, step)]
    x, places, treated = rng.normal(size=(SIZE, 2)), rng.random((SIZE, 2)), rng.random(SIZE) < 0.4
    terms = process.curve_terms(x)
    if request.param:
        terms += [process.surface_term(x, tiles, 150), *process.spatial_terms(places, tiles)]
    terms += [process.noise_term(group) for group in (treated, ~treated)]
    outcome = np.sin(2 * x[:, 0]) + places[:, 0] + 0.5 * rng.normal(size=SIZE)
    return Model(outcome, np.column_stack([treated, np.ones(SIZE), x]), terms, tiles, KNOWN)


@pytest.fixture
def fit(model):
    return RemlFit(model, np.random.default_rng(1).uniform(-3, 0, len(model.terms)))


def dense(term):
    local = block_diag(*term.local) if term.local else term.diagonal * np.eye(len(term.features))
    return term.features @ term.features.T + local


def covariance(fit):
    pairs = zip(fit.variances, fit.model.terms, strict=True)
    return np.diag(KNOWN) + sum(variance * dense(term) for variance, term in pairs)


def gls(design, covariance):
    """The weights of each coefficient, and the coefficients' covariance."""
    solved = np.linalg.solve(covariance, design)
    variance = np.linalg.inv(design.T @ solved)
    return variance @ solved.T, variance


def test_likelihood_weights_and_projection_match_dense_gls(fit):
    x, y, v = fit.model.fixed, fit.model.outcome, covariance(fit)
    weights, variance = gls(x, v)
    projection = np.linalg.solve(v, np.eye(SIZE) - x @ weights)
    deviance = np.linalg.slogdet(v)[1] - np.linalg.slogdet(variance)[1] + y @ projection @ y
    prior = fit.model.prior_weights @ np.log((1 + fit.variances) ** 2 / fit.variances)

    assert fit.loss == pytest.approx(deviance / 2 + prior)
    assert fit.coefficient(0)[1] == pytest.approx(variance[0, 0])
    np.testing.assert_allclose(fit.coefficient(0)[0], weights[0], atol=1e-9)
    np.testing.assert_allclose(fit.project(np.eye(SIZE)), projection, atol=1e-9)
    np.testing.assert_allclose(fit.precisions, projection.diagonal())
    residuals = fit.parts.sum(axis=1) + KNOWN * fit.scores
    np.testing.assert_allclose(residuals, y - x @ weights @ y, atol=1e-9)


def test_gradient_matches_finite_differences(fit):
    steps = 1e-5 * np.eye(len(fit.variances))
    up, down = (
        [RemlFit(fit.model, fit.log_variances + s).loss for s in d] for d in (steps, -steps)
    )
    np.testing.assert_allclose(fit.gradient, np.subtract(up, down) / 2e-5, atol=1e-6)


def test_newton_steps_reach_the_minimum_that_scipy_finds(model):
    def objective(point):
        fit = RemlFit(model, point)
        return fit.loss, fit.gradient

    start = start_fit(model)
    bounds = [LOG_BOUNDS] * len(model.terms)
    best = minimize(objective, start.log_variances, jac=True, bounds=bounds)
    assert improve_fit(start, 2e-5).loss == pytest.approx(best.fun, abs=0.01)


def test_an_added_column_gets_its_gls_statistic_or_nan_if_redundant(fit):
    x, column = fit.model.fixed, np.arange(SIZE) % 3 == 0
    weights, variance = gls(np.column_stack([column, x]), covariance(fit))
    statistics = added_columns(fit, np.column_stack([column, 1 - x[:, 0]]))[0]
    assert statistics[0] == pytest.approx(weights[0] @ fit.model.outcome / variance[0, 0] ** 0.5)
    assert np.isnan(statistics[1])


@pytest.mark.parametrize(("kernel", "nu"), [(process.matern, 2.5), (process.exponential, 0.5)])
def test_kernels_match_scikit_learn(kernel, nu):
    points = np.random.default_rng(0).normal(size=(9, 3))
    np.testing.assert_allclose(kernel(points, points), Matern(nu=nu)(points))


def test_low_rank_terms_are_exact_within_tiles_and_close_between_them():
    x = np.random.default_rng(0).normal(size=(500, 2))
    curve = process.curve_terms(x)[0]
    surface = process.surface_term(x, [slice(0, 250), slice(250, 500)], 150)
    exact = Matern(2 * 2**0.5, nu=2.5)(x)
    np.testing.assert_allclose(dense(surface)[:250, :250], exact[:250, :250])
    np.testing.assert_allclose(dense(surface), exact, atol=0.01)
    np.testing.assert_allclose(dense(curve), Matern(2, nu=2.5)(x[:, :1]), atol=0.01)
