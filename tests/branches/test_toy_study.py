"""The toy study, on a problem small enough for a test."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covjax
from covjax.studies.toy import problems, study


def test_the_problems_have_the_papers_sizes():
    assert [(p.training_rows, p.rows, p.batch_size) for p in problems.PROBLEMS] == [
        (1600, 2000, 32),
        (128_000, 160_000, 200),
    ]
    first, second = problems.quartic(np.array([0, 3, 4, 6]))
    assert (first.tolist(), second.tolist()) == ([256, 49, 0, 400], [0, 0, 0, 400])


def test_the_mean_never_counts_as_the_majoritys_branch():
    shares = np.array(study.SHARES)
    assert not study.learnt(0.9 * np.minimum(shares, 1 - shares), shares).any()
    assert study.learnt(0.04, shares).all()


def test_each_loss_goes_where_theory_sends_it(cli, monkeypatch):
    """On a gap of 1, squared error and log-cosh find the mean, and absolute error the median."""
    levels = problems.ToyProblem("flat", ("x",), 1, lambda x: (x + 1, x), 0.5, (0.02,), 500, 32, 20)
    monkeypatch.setattr(study, "PROBLEMS", (levels,))
    summary = cli("train", "--study", "toy", "--out", "run", "--json").json
    assert (summary["data"]["rows"], summary["fits"]) == (500, 54)
    assert summary["accuracy"][0]["experts"] == summary["accuracy"][0]["bayes"] == 1

    position = pd.read_csv("run/fits.csv").pivot(index="share", columns="loss", values="position")
    for loss in "squared", "huber", "log_cosh":
        np.testing.assert_allclose(position[loss], position.index, atol=0.1)
    for loss in "absolute", "log_cosh_annealed":
        np.testing.assert_allclose(position[loss][[0.2, 0.8]], [0, 1], atol=0.07)
    assert "at no share with noise 0.02" in Path("run/report.html").read_text(encoding="utf-8")
    predicted = covjax.load("run").predict(pd.DataFrame({"x": [0.5]}))["prediction"]
    assert predicted.item() == pytest.approx(1.5, abs=0.02)
