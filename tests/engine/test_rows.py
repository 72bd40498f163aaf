import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from covjax import InputError, Variant
from covjax.training.batches import Batches
from covjax.training.hyper import Stages, at_epoch
from covjax.training.rows import Rows, permute
from covjax.training.scaling import measure


def test_a_shuffle_is_a_permutation_of_any_size():
    shuffle = jax.jit(lambda size, seed: permute(jnp.arange(1000) % size, size, seed))
    for seed, size in enumerate([1, 2, 3, 16, 17, 999, 1000]):
        assert sorted(np.asarray(shuffle(size, np.uint32(seed)))[:size]) == list(range(size))


def test_every_order_is_equally_likely():
    seeds = jnp.arange(24_000, dtype=jnp.uint32)
    orders = jax.vmap(lambda seed: permute(jnp.arange(5), 5, seed))(seeds)
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 120
    assert scipy.stats.chisquare(counts).pvalue > 0.001


def test_neighbouring_rows_part():
    order = np.asarray(permute(jnp.arange(50_000), 50_000, jnp.uint32(1)))
    assert abs(np.corrcoef(order[:-1], order[1:])[0, 1]) < 0.02
    assert np.sum(abs(np.diff(order)) == 1) < 12  # two are expected


def test_batch_order_ignores_padding():
    def visits(rows):
        def note(index, batch, seen):
            return seen.at[index].set(batch.inputs), 0.0

        batches = Batches(Variant(0, inputs=jnp.arange(30)), jax.device_put(rows), 5, False)
        return batches.average(note, jnp.zeros((130, 5), int), jnp.uint32(5))[0]

    rows = Rows.of(np.arange(7, 30), 30)
    assert set(np.unique(visits(rows))) == {0, *range(7, 30)}
    np.testing.assert_array_equal(visits(rows.padded(99)), visits(rows))
    many = Rows(np.arange(590) % 30)
    np.testing.assert_array_equal(visits(many.padded(600)), visits(many))


@pytest.mark.parametrize("rows", [[], [0, 10], [-1], [0.5], [True] * 9, [False] * 10])
def test_rows_outside_the_data_are_refused(rows):
    with pytest.raises(InputError, match="rows"):
        Rows.of(rows, 10)


def test_a_scaler_sees_its_own_rows_only():
    values = np.float32(np.random.default_rng(0).normal(5, 3, (20, 3)))
    values[:, 2], values[12:] = 0.1, np.nan
    scaler = measure(jnp.asarray(values), Rows.of(np.arange(12), 20).padded(20))
    np.testing.assert_allclose(scaler.center, values[:12].mean(0), rtol=1e-5)
    np.testing.assert_allclose(scaler.scale, [*values[:12, :2].std(0), 1], rtol=1e-5)


def test_stages_share_the_epochs_equally():
    rates = [at_epoch({"rate": Stages([3, 2, 1])}, epoch, 45)["rate"] for epoch in range(46)]
    assert rates == [3] * 15 + [2] * 15 + [1] * 16
