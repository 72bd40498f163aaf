"""The simulator, and the training of the pretrained networks on it."""

import jax
import numpy as np
import pytest
from scipy import stats

from covjax.analyses.forecast.prior import network
from covjax.analyses.forecast.prior.examples import draw_examples
from covjax.analyses.forecast.prior.inputs import pool
from covjax.analyses.forecast.prior.train import pretrain
from covjax.metrics import LEVELS
from covjax.simulation.chance import Chance


@pytest.fixture(scope="module")
def examples():
    """From a seed that the shipped networks were not trained on."""
    return draw_examples("week", 8000, seed=10_000)


@pytest.mark.parametrize("mean", [0.2, 5.5, 7, 300])
def test_counts_are_poisson(mean):
    counts = np.asarray(Chance(jax.random.key(0)).counts(np.full(40_000, mean, np.float32)))
    values = np.unique(counts)
    found = np.mean(counts[:, None] <= values, 0)
    np.testing.assert_allclose(found, stats.poisson.cdf(values, mean), atol=0.012)


def test_draws_are_independent_and_repeat_with_their_key():
    chance, again, other = (Chance(jax.random.key(seed)) for seed in (0, 0, 1))
    first = chance.normal(20_000)
    np.testing.assert_array_equal(first, again.normal(20_000))
    draws = [first, np.roll(first, 1), chance.normal(20_000), other.normal(20_000)]
    np.testing.assert_allclose(np.cov(draws), np.eye(4), atol=0.03)


def test_the_shipped_network_is_calibrated_on_new_simulations(examples):
    """This fails if the simulator or the inputs change and the weights are not trained again."""
    inputs, outcomes = examples
    quantiles = jax.jit(network.NETWORKS["week"].apply)(
        {"params": network.read_weights("week")}, inputs
    )
    below = (outcomes.growth[..., None] <= np.asarray(quantiles))[outcomes.weights > 0]
    np.testing.assert_allclose(below.mean(0), LEVELS, atol=0.06)


@pytest.mark.slow
def test_training_learns_and_its_weights_can_be_stored(examples, tmp_path, monkeypatch):
    network.write_weights(pretrain("week", rounds=2, examples=2048), "week", tmp_path)
    monkeypatch.setattr(network, "WEIGHTS", tmp_path)
    params = network.read_weights.__wrapped__("week")
    inputs, outcomes = examples
    medians = jax.jit(network.NETWORKS["week"].apply)({"params": params}, inputs)[..., 11]
    error, unchanged = (np.sum(outcomes.weights * abs(outcomes.growth - m)) for m in (medians, 0))
    assert error < 0.95 * unchanged


def test_the_weights_stay_under_three_megabytes():
    files = list(network.WEIGHTS.iterdir())
    assert len(files) == 3
    assert sum(file.stat().st_size for file in files) < 3e6


def test_a_pool_leaves_out_its_own_series_and_makes_up_for_gaps():
    amounts = np.array([[1, 500, 1], [10, 10, 10], [30, np.nan, 30]], np.float32)
    np.testing.assert_allclose(pool(amounts)[0], 40, rtol=1e-3)
    assert np.isnan(pool(amounts[:1])).all()
