import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covjax
from covjax import InputError

RATE = {"exposure": "years"}


@pytest.fixture
def cohort():
    rng = np.random.default_rng(0)
    age, years = rng.normal(size=300), rng.uniform(1, 5, 300)
    smoker = 1.0 * (age + 2 * rng.normal(size=300) > 0)
    attacks = rng.poisson(0.15 * years * np.exp(age / 2) * (1 + smoker))
    return pd.DataFrame({"age": age, "smoker": smoker, "years": years, "y": attacks})


def ratio(table, **options):
    return covjax.compare(table, "y", "smoker", ratio=True, **options)


def test_the_british_doctors_have_the_mantel_haenszel_rate_ratio():
    # Doll and Hill's coronary deaths by age, for which that ratio is 1.42.
    table = pd.DataFrame({"age": [40, 50, 60, 70, 80] * 2, "smoker": np.repeat([0, 1], 5)})
    table["years"] = [18790, 10673, 5710, 2585, 1462, 52407, 43248, 28612, 12663, 5317]
    table["y"] = [2, 12, 28, 28, 31, 32, 104, 206, 186, 102]
    found = ratio(table, features=["age"], **RATE)
    assert np.exp(found.effect.estimate) == pytest.approx(1.42, abs=0.02)
    assert np.exp(found.verdict.crude) == pytest.approx((630 / 142247) / (101 / 39220))


def test_the_command_names_the_groups_and_shows_each_table_once(cli, cohort):
    cohort.to_csv("t.csv", index=False)
    options = "--target y --group smoker --ratio --exposure years --out run"
    out = cli("compare", "t.csv", *options.split()).out
    assert len(out.splitlines()) <= 20
    assert "The rate of y for smoker = 1 is" in out
    assert "adjusted rate per 100 years" in out
    assert Path("run/report.html").read_text().count("interval from") == 1
    effect = json.loads(Path("run/summary.json").read_text())["effect"]
    assert effect["low"] < np.log(2) < effect["high"]
    assert effect["adjusted"]["1"] / effect["adjusted"]["0"] == pytest.approx(effect["ratio"])
    assert 1 < effect["e_value_limit"] < effect["e_value"]


def test_yes_and_no_are_ones_and_zeros(cohort):
    numbers = ratio(cohort.assign(y=1 * (cohort["y"] > 0))).effect
    words = ratio(cohort.assign(y=np.where(cohort["y"] > 0, "Yes", "no"))).effect
    assert (words.measure, words.estimate) == ("risk", numbers.estimate)


def test_rows_without_exposure_are_left_out_and_named(cohort):
    idle = pd.DataFrame({"age": [0.1, 0.2], "smoker": 1.0, "years": [0, np.nan], "y": [0, 2]})
    found = ratio(pd.concat([cohort, idle], ignore_index=True), **RATE)
    assert found.effect.estimate == pytest.approx(ratio(cohort, **RATE).effect.estimate)
    assert [part["count"] for part in found.summary()["used"]["rows_left_out"]] == [1, 1]


def test_a_units_events_and_exposure_add_up_over_its_rows(cohort):
    whole = cohort.assign(who=[f"p{i}" for i in cohort.index])
    first = whole.assign(visit=1, years=whole["years"] / 4, y=whole["y"] // 2)
    second = whole.assign(visit=2, years=whole["years"] * 0.75, y=whole["y"] - first["y"])
    panel, options = pd.concat([first, second]), RATE | {"unit": "who", "features": ["age"]}
    for over, same in ("mean", whole), ("last", second):
        found, expected = ratio(panel, time="visit", over=over, **options), ratio(same, **options)
        assert found.effect.high == pytest.approx(expected.effect.high)


def test_repeating_an_answer_adds_no_certainty(cohort):
    once = cohort.assign(y=1 * (cohort["y"] > 0), who=[f"p{i}" for i in cohort.index])
    expected, found = (ratio(pd.concat([once] * n), unit="who").effect for n in (1, 5))
    assert found.measure == "risk"
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high), abs=0.02)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, {"log": True}, "not both"),
        (lambda t: t, RATE | {"ratio": False}, "Add ratio=True"),
        (lambda t: t, {"exposure": "y"}, "is the target"),
        (lambda t: t.assign(y=t["age"].round(2)), {"features": ["years"]}, "is negative"),
        (lambda t: t.assign(y=1 + (t["y"] > 0)), {}, "only 1 and 2"),
        (lambda t: t.assign(y=t["y"] * t["smoker"]), {}, "'smoker = 0' has no events"),
        (lambda t: t.assign(years=t["years"] - 2), RATE, "exposure cannot be"),
        (lambda t: t.assign(years=t["years"] * (t["y"] < 3)), RATE, "the row has an event"),
    ],
)
def test_a_table_that_has_no_ratio_says_why(cohort, change, options, message):
    with pytest.raises(InputError, match=message):
        covjax.compare(change(cohort), "y", "smoker", **{"ratio": True} | options)
