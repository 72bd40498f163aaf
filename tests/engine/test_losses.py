from decimal import Decimal, getcontext

import jax
import numpy as np
import pytest
import scipy.special
import scipy.stats
import sklearn.metrics

from covjax import InputError, losses
from covjax.models.activations import elu

ERRORS = np.float32(np.geomspace(1e-4, 1e8, 97) * (-1.0) ** np.arange(97))


def exact_log_cosh(z):
    getcontext().prec = 50
    z = abs(Decimal(float(z)))
    return float(z + ((1 + (-2 * z).exp()) / 2).ln()) if z < 1000 else float(z) - np.log(2)


@pytest.mark.parametrize("scale", [1.0, 0.01, 50.0])
def test_log_cosh_and_its_slope_are_accurate_in_float32(scale):
    zeros = np.zeros_like(ERRORS)
    expected = [scale * exact_log_cosh(error / scale) for error in ERRORS.astype(float)]
    np.testing.assert_allclose(losses.log_cosh(ERRORS, zeros, scale), expected, rtol=2e-6)
    slopes = jax.grad(lambda e: losses.log_cosh(e, zeros, scale).sum())(ERRORS)
    np.testing.assert_allclose(slopes, np.tanh(ERRORS.astype(float) / scale), rtol=2e-6)


def test_the_other_losses_match_their_definitions():
    zeros, errors = np.zeros_like(ERRORS), ERRORS.astype(float)
    np.testing.assert_allclose(losses.squared(ERRORS, zeros), errors**2, rtol=1e-6)
    np.testing.assert_allclose(losses.absolute(ERRORS, zeros), abs(errors), rtol=1e-6)
    expected = scipy.special.huber(3.0, errors)
    np.testing.assert_allclose(losses.huber(ERRORS, zeros, delta=3.0), expected, rtol=1e-6)


@pytest.mark.parametrize("loss", [losses.squared, losses.absolute, losses.huber, losses.log_cosh])
def test_no_loss_broadcasts(loss):
    with pytest.raises(ValueError, match=r"\(4, 1\).*\(4,\)"):
        loss(np.zeros((4, 1)), np.zeros(4))


def test_elu_and_its_slope():
    z = np.float32([*np.linspace(-20, 20, 401), -1e-7, -1e-4, -1e-3, 100, -1e30])
    exact = np.where(z > 0, z, np.expm1(np.minimum(z, 0).astype(float)))
    np.testing.assert_allclose(elu(z), exact, atol=1e-7)
    np.testing.assert_allclose(elu(z), exact, rtol=3e-4)
    slopes = jax.grad(lambda z: elu(z).sum())(z)
    np.testing.assert_allclose(slopes, np.exp(np.minimum(z, 0)), atol=2e-7)


COUNTS = np.array([0, 1, 2, 3, 17, 400, 90_000, 3_000_000], np.float32)
OFFSETS = np.float32(np.log(COUNTS + 0.5))
LOG_RATES = np.float32([0.5, -1, 2, 0, 0.3, -0.1, 0.01, 0.001])
MEANS = np.exp(np.float64(LOG_RATES + OFFSETS))


def test_poisson_is_scipys_also_for_large_counts():
    found = jax.jit(losses.poisson)(LOG_RATES, (COUNTS, OFFSETS))
    expected = -scipy.stats.poisson.logpmf(np.float64(COUNTS), MEANS)
    np.testing.assert_allclose(found[:6], expected[:6], rtol=1e-5)
    np.testing.assert_allclose(found[6:], expected[6:], rtol=2e-3)


@pytest.mark.parametrize("dispersion", [1e-3, 0.3, 20])
def test_the_negative_binomial_is_scipys(dispersion):
    chance = 1 / (1 + dispersion * MEANS)
    expected = -scipy.stats.nbinom.logpmf(np.float64(COUNTS), 1 / dispersion, chance)
    loss, targets = jax.jit(losses.negative_binomial), (COUNTS, OFFSETS)
    np.testing.assert_allclose(loss(LOG_RATES, targets, dispersion), expected, rtol=1e-3)
    np.testing.assert_allclose(loss((LOG_RATES, np.log(dispersion)), targets), expected, rtol=1e-3)


def test_cross_entropy_is_scikit_learns():
    logits, labels = np.float32([[1, 2, -3], [0, 9, 1], [4, 4, 4]]), np.array([2, 1, 0])
    expected = sklearn.metrics.log_loss(labels, scipy.special.softmax(np.float64(logits), 1))
    loss = jax.jit(losses.cross_entropy)
    for targets in labels, np.eye(3)[labels]:
        assert loss(logits, targets).mean() == pytest.approx(expected, rel=1e-5)
    yes_or_no = loss(np.float32([700, -700, 1]), np.array([False, False, True]))
    np.testing.assert_allclose(yes_or_no, [700, 0, np.log1p(np.exp(-1))], rtol=1e-6)
    assert np.isnan(loss(logits, labels + 1)).tolist() == [True, False, False]


def test_the_quantile_loss_is_scikit_learns():
    predictions, targets = np.float32([[0, 1], [2, 5], [-1, 0]]), np.float32([0.5, 1, 3])
    found = jax.jit(losses.quantile)(predictions, targets, np.array([0.1, 0.8])).mean(0)
    for level, column, loss in zip((0.1, 0.8), predictions.T, found, strict=True):
        assert loss == pytest.approx(
            sklearn.metrics.mean_pinball_loss(targets, column, alpha=level)
        )


def test_offsets_are_never_broadcast():
    with pytest.raises(InputError, match="shape"):
        losses.poisson(LOG_RATES, (COUNTS, OFFSETS[:, None]))
