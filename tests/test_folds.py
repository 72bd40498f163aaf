import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

from covjax.folds import make_folds


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("stratified", [False, True])
def test_each_unit_is_held_out_or_tested_once_and_never_trained_on_then(seed, stratified):
    rng = np.random.default_rng(seed)
    units = rng.permutation(np.repeat(np.arange(43), rng.integers(1, 5, 43)))
    strata = rng.integers(3, size=43) if stratified else None
    folds = make_folds(units, 4, seed=seed, strata=strata, held_out=6)
    held, tested = set(units[folds.held_out]), []
    for train, test in folds.splits():
        assert set(units[train]) == set(units) - held - set(units[test])
        tested.append(set(units[test]))
    assert (len(held), sorted(map(len, tested))) == (6, [9, 9, 9, 10])
    assert set().union(held, *tested) == set(range(43))


def test_each_stratum_is_dealt_out_evenly():
    groups = np.repeat([0, 1], [52, 8])
    counts = pd.crosstab(groups, make_folds(np.arange(60), 5, seed=3, strata=groups).numbers)
    assert counts.shape == (2, 5)
    assert np.ptp(counts.to_numpy(), axis=1).max() <= 1


def test_forward_folds_are_scikit_learns_and_hold_out_the_latest():
    folds = make_folds(np.arange(50), 4, seed=1, forward=True, held_out=7)
    np.testing.assert_equal(folds.splits(), list(TimeSeriesSplit(4).split(np.arange(43))))
    assert folds.held_out.tolist() == list(range(43, 50))
