"""Floors, ceilings and the zeros of rates. Tables share their shapes, to share their programs."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import covjax
from benchmarks.branches import accuracy
from covjax.analyses.branches.limits import find_limits
from covjax.analyses.branches.rates import find_rate
from covjax.models.experts import Mixture, censored_log_density

OUTCOMES = Path(__file__).parent / "outcomes"
ROWS = 600


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def gaussian(rows, correlation):
    return Mixture(*(np.full((rows, 1), value) for value in (0.5, 2, 0, 0, 1e-4, correlation)))


@pytest.mark.parametrize("xp", [np, jnp])
def test_a_censored_row_counts_by_its_tail(xp):
    y, sides = np.array([[-1.0], [0.2], [3.0]]), np.array([[-1], [0], [1]])
    found = censored_log_density(gaussian(3, 0.6), y, sides, lambda v: v, lambda v: v, xp)
    normal = stats.norm(0.5, 2)
    expected = [normal.logcdf(-1), normal.logpdf(0.2), normal.logsf(3)]
    np.testing.assert_allclose(found[:, 0], expected, rtol=1e-3)


@pytest.mark.parametrize("sides", [[0, 0, -1, -1], [0, -1, 1, -1], [-1, -1, -1, -1]])
def test_a_censored_unit_is_a_multivariate_normal_tail(sides):
    y, sides = np.array([0.3, 1.9, -0.8, -0.8]), np.array(sides)
    seen, hidden = sides == 0, sides != 0
    covariance = 4 * (0.5 + 0.5 * np.eye(4))
    among, across = covariance[seen][:, seen], covariance[hidden][:, seen]
    slopes = across @ np.linalg.inv(among)
    distance = y[hidden] - 0.5 - slopes @ (y[seen] - 0.5)
    rest, flip = covariance[hidden][:, hidden] - slopes @ across.T, -sides[hidden]
    expected = stats.multivariate_normal(cov=rest * np.outer(flip, flip)).logcdf(flip * distance)
    if seen.any():
        expected += stats.multivariate_normal(cov=among).logpdf(y[seen] - 0.5)

    def total(values):
        return values.sum(axis=0, keepdims=True)

    found = censored_log_density(
        gaussian(4, 0.5), y[:, None], sides[:, None], total, lambda v: v.repeat(4, axis=0), np
    )
    assert found.item() == pytest.approx(expected, abs=0.01)


def kinds(x, y):
    return [limit.kind for limit in find_limits(x[:, None], y, np.arange(len(y)))]


@pytest.mark.parametrize("share", [0.03, 0.1, 0.25, 0.5])
@pytest.mark.parametrize("noise", [0.02, 1])
def test_a_pile_is_a_limit_however_it_is_written(share, noise, rng):
    x = rng.normal(size=ROWS)
    y = 10 + x + rng.normal(0, noise, ROWS)
    low, high = np.quantile(y, [share, 0.9])
    for stand_in in low, low / 2, 0:
        floored = np.where(y < low, stand_in, y).round(2)
        assert kinds(x, floored) == ["floor"]
        assert kinds(x, -floored) == ["ceiling"]
    assert kinds(x, y.clip(low, high)) == ["floor", "ceiling"]


def test_ordinary_targets_and_an_exact_branch_have_no_limit(rng):
    x, noise = rng.normal(size=(2, ROWS))
    exact = (np.sin(2 * x) + 2 + noise / 10) * (rng.random(ROWS) < 0.7)
    ratings, counts = rng.integers(1, 6, ROWS), rng.poisson([[0.3], [2]], (2, ROWS))
    for y in noise, (15 * noise).round(), ratings, *counts, exact:
        assert kinds(x, y) == []


def test_a_rate_shows_its_denominator(rng):
    age, people = rng.uniform(20, 80, ROWS), rng.lognormal(9, 1, ROWS).round()
    rates = (rng.poisson(people / 5000) / people * 1e5).round(1)
    found = find_rate(np.column_stack([age, people]), rates, rates)
    np.testing.assert_allclose(found.step, 1e5 / people, rtol=0.01)
    assert find_rate(age[:, None], rates, rates) is None


def test_rates_of_rare_cases_show_their_step(rng):
    people = rng.lognormal(0, 0.15, 3000)
    rates = rng.poisson(people / 2) / people
    step = find_rate(np.zeros((3000, 1)), rates, rates).step
    assert step == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize(
    ("file", "target", "value", "rows"),
    [("rates.csv", "rate", 0, 180), ("detection_limit.csv", "log_copies", 2.1, 137)],
)
def test_a_pile_is_no_branch_and_the_output_says_so(cli, file, target, value, rows):
    options = "--target", target, "--max-branches", "2", "--out", "run", "--json"
    summary = cli("branches", str(OUTCOMES / file), *options).json
    (floor,) = summary["censored"]
    assert summary["branches"] == 1
    assert (floor["kind"], floor["value"], floor["rows"]) == ("floor", value, rows)
    assert "treated as censored" in Path("run/report.html").read_text(encoding="utf-8")


def clipped(x, y, floor, ceiling=0):
    """A table with these shares of its rows at either limit."""
    return pd.DataFrame({"x": x, "y": y.clip(*np.quantile(y, [floor, 1 - ceiling]))})


@pytest.mark.parametrize(("floor", "ceiling"), [(0.5, 0), (0, 0.5), (0.03, 0.47)])
def test_one_curve_is_fitted_as_if_it_had_no_limits(floor, ceiling, rng):
    x = rng.uniform(-2, 2, ROWS)
    frame = clipped(x, x + rng.normal(size=ROWS), floor, ceiling)
    found = covjax.branches(frame, "y", max_branches=2)
    assert found.branches == 1
    assert found.shares["noise"][0] == pytest.approx(1, abs=0.15)
    errors = found.assignments["curve_0"] - x.clip(frame["y"].min(), frame["y"].max())
    assert errors.abs().mean() < 0.12


@pytest.mark.slow
def test_a_rate_beside_its_denominator_is_one_branch(rng):
    people = rng.lognormal(9, 0.5, ROWS).round()
    rates = (rng.poisson(people / 7000) / people * 1e5).round(2)
    frame = pd.DataFrame({"people": people, "rate": rates})
    assert covjax.branches(frame, "rate", max_branches=2).branches == 1


@pytest.mark.slow
def test_a_second_branch_is_found_beside_a_floor(cli, rng):
    """The floor is written as 0, and the branches lie at a level and at twice that, as rates do."""
    x, truth = rng.uniform(-2, 2, ROWS), rng.random(ROWS) < 0.4
    y = 3 + 3 * truth + 0.2 * x + rng.normal(0, 0.5, ROWS)
    frame = pd.DataFrame({"x": x, "y": np.where(y < 2.7, 0, y)})
    frame.to_csv("t.csv", index=False)
    options = "--target", "y", "--max-branches", "2", "--out", "run", "--json"
    assert cli("branches", "t.csv", *options).json["branches"] == 2
    assigned = covjax.load("run").predict(frame)
    assert accuracy(assigned["branch"], truth) > 99
    np.testing.assert_allclose(assigned["noise_0"].mean(), 0.5, atol=0.1)
    saved = pd.read_csv("run/assignments.csv")
    np.testing.assert_allclose(assigned["probability"], saved["probability"], atol=1e-4)


@pytest.mark.slow
def test_the_papers_method_assigns_censored_rows_too(rng):
    x, truth = rng.uniform(-2, 2, ROWS), rng.random(ROWS) < 0.3
    frame = clipped(x, x + 5 * truth + rng.normal(0, 0.4, ROWS), 0.18)
    found = covjax.branches(frame, "y", method="logcosh", max_branches=2)
    assert accuracy(found.assignments["branch"], truth) > 97


def test_a_target_that_is_nearly_all_floor_is_refused(rng):
    frame = pd.DataFrame({"x": rng.normal(size=100), "y": np.r_[np.zeros(92), rng.random(8)]})
    with pytest.raises(covjax.InputError, match="lies at its floor of 0"):
        covjax.branches(frame, "y")


@pytest.mark.parametrize("divisor", [1, np.sqrt(2), 2])
def test_two_laboratories_have_two_limits(divisor, rng):
    x, y = rng.normal(size=ROWS), rng.lognormal(0, 0.5, ROWS)
    limits = rng.choice([0.6, 1.3], ROWS)
    written = np.where(y < limits, limits / divisor, y)
    low, high = find_limits(x[:, None], written, np.arange(ROWS))
    assert (low.kind, high.kind) == ("floor", "floor")
    # 600 rows cannot tell twice 0.65 from 0.65 + ln 2, which it would be for a logarithm.
    assert (low.edge, high.edge) == pytest.approx((0.6, 1.3), rel=0.04)


def test_an_imputed_mean_is_no_limit(rng):
    x, y = rng.normal(size=(2, ROWS))
    assert kinds(x, np.where(rng.random(ROWS) < 0.2, y.mean(), y)) == ["filler"]


@pytest.mark.slow
def test_a_second_limit_is_no_branch_and_leaves_the_curve_right(rng):
    x, limits = rng.uniform(-2, 2, ROWS), rng.choice([-2, 0.5], ROWS)
    frame = pd.DataFrame({"x": x, "y": np.maximum(x / 2 + rng.normal(size=ROWS), limits)})
    found = covjax.branches(frame, "y", max_branches=2)
    assert found.branches == 1 and [pile["value"] for pile in found.censored] == [-2, 0.5]
    assert (found.assignments["curve_0"] - x / 2).abs().mean() < 0.15
