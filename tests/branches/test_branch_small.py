"""Small tables, which simple experts count."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import covjax
from benchmarks.branch_tables import RECORDINGS, parallel_lines, recorded, single
from benchmarks.branches import accuracy
from covjax.analyses.branches.regressions import EMState, OwnedTerm, TermMatrix, step
from covjax.analyses.branches.sample import Observations
from covjax.analyses.branches.terms import INTERCEPT, SLOPES


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def test_errors_and_evidence_are_those_of_a_gaussian_process(rng):
    """With each row's branch given, the targets are multivariate normal."""
    rows, noise, priors = 20, np.array([0.2, 0.5]), np.array([2, 0.7, 0.3])
    x, y, labels = rng.normal(size=(rows, 2)), rng.normal(size=rows), np.arange(rows) % 2
    matrix = TermMatrix.of(
        [OwnedTerm(INTERCEPT, (0, 1)), OwnedTerm(SLOPES), OwnedTerm((0,), (1,))], x, 2
    )
    sample = Observations.of(x, y, np.arange(rows))
    state = EMState.start(matrix, sample, np.eye(2)[labels].T[None])
    _, found = step(matrix, sample, state._replace(noise=noise[None], priors=priors[None]))

    variances, own = matrix.members @ priors, matrix.columns[labels, np.arange(rows)]
    covariance = own * variances @ own.T + np.diag(noise[labels])
    evidence = stats.multivariate_normal(cov=covariance).logpdf(y) + rows * np.log(0.5)
    assert found.evidence.item() == pytest.approx(evidence)
    for branch, columns in enumerate(matrix.columns):  # the first row, without itself
        across = columns[0] * variances @ own[1:].T
        slopes = np.linalg.solve(covariance[1:, 1:], across)
        variance = columns[0] ** 2 @ variances - slopes @ across + noise[branch]
        assert found.errors[0, branch, 0] == pytest.approx(y[0] - slopes @ y[1:])
        assert found.variances[0, branch, 0] == pytest.approx(variance)


def test_parallel_lines_in_56_rows_are_found(rng):
    tables = [parallel_lines(56, 0.5, rng) for _ in range(10)]
    found = [covjax.branches(known.table, "y", max_branches=2) for known in tables]
    assert sum(one.branches == 2 for one in found) >= 9


@pytest.mark.parametrize("kind", ["normal", "gamma", "cauchy", "flat", "uneven", "counts"])
def test_awkward_noise_in_a_small_table_is_one_branch(kind, rng):
    assert covjax.branches(single(kind, 1, 56, rng), "y").branches == 1


@pytest.mark.parametrize("kind", [kind for kind in RECORDINGS if "limit" not in kind][1:])
def test_the_way_a_value_is_recorded_makes_no_branch(kind, rng):
    assert covjax.branches(recorded(kind, 150, rng), "y").branches == 1


def test_three_planes_are_saved_and_predict_other_rows(cli, rng):
    x, truth = rng.normal(size=(200, 3)), rng.choice(3, 200, p=[0.45, 0.3, 0.25])
    planes = x @ np.array([[2, 0, -2], [0, 2, 1], [1, -1, 0]]) + [0, 2, -2]
    frame = pd.DataFrame(x).add_prefix("x")
    frame["y"] = planes[np.arange(200), truth] + rng.normal(0, 0.15, 200)
    frame[:100].to_csv("t.csv", index=False)
    summary = cli("branches", "t.csv", "--target", "y", "--out", "run", "--json").json
    assert (summary["branches"], summary["experts"]) == (3, "simple")
    fresh = covjax.load("run").predict(frame[100:])
    assert accuracy(fresh["branch"], truth[100:]) > 90
    errors = np.sort(fresh.filter(like="curve_")) - np.sort(planes[100:])
    assert np.abs(errors).mean() < 0.1


def test_units_and_row_order_change_nothing_in_a_small_table(rng):
    table = parallel_lines(80, 0.4, rng).table
    first = covjax.branches(table, "y").assignments
    other = covjax.branches(table.assign(y=1e4 * table["y"])[::-1], "y").assignments[::-1]
    np.testing.assert_allclose(other["curve_1"] / 1e4, first["curve_1"], atol=1e-4)


@pytest.mark.parametrize(("rows", "inputs"), [(25, 1), (80, 10)])
def test_a_table_that_could_show_no_branch_gives_no_confidence(rows, inputs, rng):
    found = covjax.branches(single("normal", inputs, rows, rng), "y")
    assert (found.branches, found.confidence, found.summary()["confidence"]) == (1, None, None)
    assert f"could hardly have shown one: there are only {rows}" in found.report().findings[0]


def test_a_table_that_could_show_a_branch_keeps_its_confidence(rng):
    found = covjax.branches(single("normal", 1, 100, rng), "y")
    assert found.branches == 1 and found.confidence > 0.9 and found.inconclusive is None


def test_a_wild_input_and_a_wild_target_hide_no_branch(rng):
    known = parallel_lines(120, 0.4, rng)
    known.table.loc[0, "x0"], known.table.loc[1, "y"] = 1e4, 1e6
    found = covjax.branches(known.table, "y", max_branches=2)
    assert found.branches == 2 and accuracy(found.assignments["branch"], known.truth) > 95
