"""Plain tables that come close to a rule for awkward ones, and must not set it off."""

import numpy as np
import pandas as pd
import pytest

import covjax
from covjax.analyses.branches.rounding import find_heaps
from covjax.analyses.forecast.reading import lacks_zero_rows
from covjax.data import as_table
from covjax.data.roles import find_roles, observations


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", ["distance_to_hospital", "days in hospital", "price_per_unit"])
def test_a_measurement_named_after_a_place_is_a_feature_and_no_group(name, rng):
    table = pd.DataFrame({name: rng.integers(80, size=500), "noise": rng.normal(size=500)})
    table["y"] = 3 * table[name] + rng.normal(size=500)
    found = covjax.search(table, "y", models=["linear"], metric="mae")
    assert found.cv == "shuffled"
    assert found.best["score"] < 1


@pytest.mark.parametrize("gap", [5, 10])
def test_evenly_spaced_branches_of_whole_numbers_are_no_heaps(gap, rng):
    targets = np.round(gap * rng.integers(3, size=3000) + rng.normal(size=3000))
    assert find_heaps(targets) is None


def test_scattered_gaps_cost_rows_and_no_feature(rng):
    table = pd.DataFrame(rng.normal(size=(2000, 10))).add_prefix("x")
    table = table.mask(rng.random(table.shape) < 0.1)
    roles = find_roles(as_table(table.assign(y=rng.normal(size=2000))), "y", {}, None)
    assert roles.encoding.columns == list(table)


def test_rows_that_are_absent_among_large_counts_are_no_zeros(rng):
    counts, absent = rng.integers(1, 100, (300, 10)), rng.random((300, 10)) < 0.02
    assert not lacks_zero_rows(np.where(absent, np.nan, counts), absent)


def test_many_hospitals_within_the_arms_become_the_clusters(rng):
    hospital = np.arange(600) % 30
    table = pd.DataFrame({"hospital": [f"h{i}" for i in hospital], "arm": hospital % 2})
    table = table.assign(age=rng.normal(size=600), y=rng.normal(size=600))
    assert covjax.compare(table, "y", "arm", networks=False).summary()["cluster"] == "hospital"


def test_bands_beside_a_zero_are_categories(rng):
    assert (
        as_table(pd.DataFrame({"dose": rng.choice(["0", "<10", ">=10"], 300)})).kind("dose")
        == "text"
    )


def test_the_months_of_a_long_series_are_an_input(rng):
    month = np.arange(300) % 12 + 1
    table = pd.DataFrame({"m": month, "y": rng.normal(size=13)[month] + rng.normal(size=300) / 5})
    assert find_roles(as_table(table), "y", {}, None).encoding.columns == ["m"]


def test_a_third_level_is_not_the_sum_of_the_first_two(rng):
    table = pd.DataFrame({"board": np.arange(900) // 3, "panel": np.arange(900) % 3 + 1})
    table = as_table(table.assign(y=rng.negative_binomial(1, 0.15, 900)))
    assert len(observations(table, "y")[0]) == 900
