"""The whole analysis. Tables share their shapes, and so their compiled programs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covjax
from benchmarks.branches import accuracy
from covjax.reports.branches import findings

ROWS = 400


def table(curves, shares, noise, seed=0):
    """A table, each row's branch, and the Bayes rule's verdict."""
    rng = np.random.default_rng(seed)
    x, truth = rng.uniform(-2, 2, ROWS), rng.choice(len(shares), ROWS, p=shares)
    means = np.column_stack(curves(x))
    y = rng.normal(means[np.arange(ROWS), truth], noise)
    bayes = np.argmax(np.log(shares) - ((y[:, None] - means) / noise) ** 2 / 2, axis=1)
    return pd.DataFrame({"x": x, "y": y}), truth, bayes


@pytest.fixture(scope="module")
def crossing():
    frame, truth, bayes = table(lambda x: (x, -x), [0.6, 0.4], 0.15)
    return frame, truth, bayes, covjax.branches(frame, "y")


def test_crossing_lines_are_assigned_nearly_as_by_bayes(crossing):
    frame, truth, bayes, found = crossing
    assert found.branches == 2 and found.confidence > 0.95
    assert np.mean(found.assignments["branch"] == truth) >= np.mean(bayes == truth) - 0.02
    np.testing.assert_allclose(found.assignments["curve_0"], frame["x"], atol=0.15)
    np.testing.assert_allclose(found.shares["share"], np.bincount(truth) / ROWS, atol=0.02)
    errors = frame["y"] - np.where(truth, -1, 1) * frame["x"]
    np.testing.assert_allclose(found.shares["noise"], errors.groupby(truth).std(), rtol=0.15)


def test_rows_at_the_crossing_are_marked(crossing):
    frame, *_, found = crossing
    close, distance = found.assignments["coincide"], frame["x"].abs()
    assert close[distance < 0.1].all() and not close[distance > 0.25].any()
    assert "mostly with x from -0.1" in findings(found)[2]


@pytest.mark.parametrize("factor", [1e-3, 1e6])
def test_units_and_row_order_change_nothing(crossing, factor):
    frame, *_, found = crossing
    other = covjax.branches(frame.assign(y=frame["y"] * factor)[::-1], "y").assignments[::-1]
    assert other["branch"].tolist() == found.assignments["branch"].tolist()
    np.testing.assert_allclose(other["curve_1"] / factor, found.assignments["curve_1"], atol=1e-5)


def test_three_branches():
    frame, truth, bayes = table(lambda x: (np.cos(2 * x), x / 2 + 3, -x), [0.4, 0.35, 0.25], 0.12)
    found = covjax.branches(frame, "y")
    assert found.branches == 3
    assert accuracy(found.assignments["branch"], truth) >= accuracy(bayes, truth) - 2


@pytest.mark.slow
def test_a_branch_without_noise_stays_finite():
    frame, truth, _ = table(lambda x: (x**2 + 1, 0 * x), [0.7, 0.3], 0.1)
    found = covjax.branches(frame.assign(y=frame["y"] * (truth == 0)), "y")
    assert found.assignments["branch"].tolist() == truth.tolist()
    assert 0 < found.shares["noise"][1] < 0.02


@pytest.mark.parametrize(
    "noise",
    [
        lambda x, rng: rng.lognormal(size=ROWS),
        lambda x, rng: rng.standard_t(1.5, ROWS) * np.exp(x),
        lambda x, rng: rng.poisson(1, ROWS) - x,
        lambda x, rng: rng.poisson(1.5, ROWS) / rng.uniform(0.9, 1.1, ROWS) - x,
        lambda x, rng: np.array([*map(round, rng.normal(size=ROWS), [0, 0, 0, 1] * 100)]) - x,
    ],
    ids=["skewed", "heavy and uneven", "counts", "rates", "heaps"],
)
@pytest.mark.slow
def test_awkward_noise_is_one_branch(noise):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, ROWS)
    frame = pd.DataFrame({"x": x, "y": (x + noise(x, rng)).round(6), "side": x > 1})
    found = covjax.branches(frame, "y", candidate="side", max_branches=2)
    assert found.branches == 1 and (found.assignments["branch"] == 0).all()
    assert found.summary()["candidate"]["tested"] is False
    assert "only one branch" in findings(found)[-1]


def test_the_papers_method_finds_the_majority_in_any_units():
    frame, truth, _ = table(lambda x: (np.sin(x), np.sin(x) + 1), [0.7, 0.3], 0.08)
    found = covjax.branches(frame.assign(y=frame["y"] / 1000), "y", method="logcosh")
    assert np.mean(found.assignments["branch"] == truth) > 0.99
    assert np.abs(found.assignments["curve_0"] * 1000 - np.sin(frame["x"])).mean() < 0.08


def test_a_fixed_count_is_fitted_and_claims_no_confidence(cli):
    frame, *_ = table(lambda x: (x,), [1], 0.3)
    frame.to_csv("t.csv", index=False)
    summary = cli("branches", "t.csv", "--target", "y", "--branches", "4", "--out", "run", "--json")
    found = [summary.json[key] for key in ("branches", "confidence", "evidence")]
    assert found == [4, None, []]
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert "It was not tested" in page and "resamples" not in page


def test_a_fixed_count_parts_lines_in_a_table_too_small_to_count():
    frame, truth, _ = table(lambda x: (x, x + 1.8), [0.5, 0.5], 0.3)
    found = covjax.branches(frame[:40], "y", branches=2)
    assert found.confidence is None
    assert accuracy(found.assignments["branch"], truth[:40]) >= 95


def panel(offsets):
    """Units of 12 or 30 rows, in no order."""
    rng = np.random.default_rng(0)
    unit = rng.permutation(np.repeat(np.arange(60), [12, 30] * 30))
    x = rng.uniform(-2, 2, len(unit))
    y = np.sin(x) + offsets[unit] + rng.normal(0, 0.4, len(unit))
    return pd.DataFrame({"patient": unit, "x": x, "y": y})


def test_units_show_branches_that_single_rows_cannot():
    second = np.arange(60) % 3 == 0
    frame = panel(0.7 * second)
    found = covjax.branches(frame, "y", unit="patient", max_branches=2)
    assert found.assignments["branch"].tolist() == second[frame["patient"]].tolist()
    assert found.shares["units"].tolist() == [40, 20]


@pytest.mark.slow
def test_units_with_continuous_offsets_are_one_branch():
    frame = panel(np.random.default_rng(1).uniform(-3, 3, 60))
    assert covjax.branches(frame, "y", unit="patient", max_branches=2).branches == 1


def test_the_command_writes_a_model_that_predict_applies(cli, crossing):
    frame, truth, *_ = crossing
    gap = pd.DataFrame({"x": [0.5], "y": [np.nan], "kind": ["a"]})
    frame = pd.concat([gap, frame.assign(kind=np.where(truth, "<b>$b", "a"))])
    frame.to_csv("t.csv", index=False)
    options = "--target", "Y", "--candidate", "kind", "--out", "run", "--json"
    summary = cli("branches", "t.csv", *options).json
    assert (summary["branches"], summary["features"], summary["data"]["rows"]) == (2, ["x"], ROWS)
    assert summary["candidate"]["explains"] and summary["candidate"]["agreement"] > 0.9
    assigned = pd.read_csv("run/assignments.csv")
    assert assigned["branch"].isna().tolist() == [True] + [False] * ROWS

    assert cli("predict", "run", "t.csv", "--out", "again").status == 0
    again = pd.read_csv("again/predictions.csv")
    pd.testing.assert_series_equal(again["branch"], assigned["branch"])
    np.testing.assert_allclose(again["prediction"][1:], assigned["curve_0"][1:], atol=1e-5)
    new = covjax.load("run").predict(pd.DataFrame({"x": [1.0, np.nan]}))
    assert new["prediction"].tolist() == pytest.approx([1, np.nan], abs=0.1, nan_ok=True)
    assert "branch" not in new


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "flat"}, "is constant"),
        ({"target": "pair"}, "only two values"),
        ({"unit": "pair"}, "Too few units in 'pair'"),
        ({"candidate": "y"}, "different columns"),
        ({"candidate": "flat"}, "only one value"),
        ({"candidate": "pair", "features": ["pair"]}, "cannot be a feature"),
        ({"candidate": "pair", "unit": "ward"}, "same unit"),
        ({"candidate": "pair", "coords": ["x"]}, "two columns"),
        ({"block": "ward"}, "candidate="),
        ({"max_branches": 0}, "from 1 to"),
        ({"branches": 0}, "branches= must be from 1 to"),
        ({"exposure": "y"}, "different columns"),
        ({"exposure": "x"}, "row .* is not above zero"),
        ({"target": "x", "exposure": "flat"}, "is not a count"),
        ({"exposure": "flat", "method": "logcosh"}, "no likelihood for counts"),
        ({"method": "median"}, "no method"),
    ],
)
def test_mistakes_are_named(options, message):
    rows = np.arange(40)
    frame = pd.DataFrame({"x": rows / 3, "y": rows**2, "flat": 1, "pair": rows % 2})
    with pytest.raises(covjax.InputError, match=message):
        covjax.branches(frame.assign(ward=rows // 2), **{"target": "y"} | options)
