"""Ways in which a held-out row's outcome could reach the training rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, TimeSeriesSplit

import covjax
from covjax.errors import InputError

TREES = {"grid": {"boosting": {"min_child_samples": 2}}}


@pytest.fixture
def visits():
    """Each patient has a height, and an outcome that is a coin's toss."""
    rng, patient = np.random.default_rng(0), np.arange(900) % 150
    days = pd.to_timedelta(rng.integers(300, size=900), "D")
    table = pd.DataFrame({"patient_id": patient + 1, "date": pd.Timestamp("2024-01-01") + days})
    table["height"] = rng.normal(170, 9, 150).round(1)[patient]
    return table.assign(outcome=rng.integers(2, size=150)[patient])


@pytest.mark.parametrize("unit", [None, "patient_id"])
def test_later_visits_are_no_test_of_an_outcome_that_never_changes(visits, unit):
    found = covjax.search(visits, "outcome", time="date", unit=unit, **TREES)
    assert (found.rows.groupby(visits["patient_id"])["fold"].nunique() == 1).all()
    assert found.held_out["auroc"] < 0.75
    assert found.summary()["features"] == ["height"]
    with pytest.raises(InputError, match="stays the same for each 'patient_id'"):
        covjax.search(visits, "outcome", time="date", unit=unit, cv="forward", **TREES)


def test_later_visits_do_test_an_outcome_that_changes(visits):
    changing = visits.assign(outcome=np.random.default_rng(1).normal(size=900))
    found = covjax.search(changing, "outcome", time="date", unit="patient_id", models=["linear"])
    assert found.cv == "forward"


@pytest.mark.parametrize("unit", [None, "patient_id"])
def test_the_risk_study_holds_out_patients_and_not_their_later_days(visits, unit, monkeypatch):
    search = covjax.search
    monkeypatch.setattr("covjax.studies.risk.own.search", lambda *a, **k: search(*a, **k, **TREES))
    slips = np.random.default_rng(1).random(900) < 0.1
    table = visits.assign(outcome=visits["outcome"] ^ slips)
    found = covjax.train("risk", data=table, unit=unit).search
    assert (found.rows.groupby(visits["patient_id"])["fold"].nunique() == 1).all()
    assert found.summary()["features"] == ["height"]


def test_a_splitter_must_respect_the_named_unit_or_time(visits):
    with pytest.raises(InputError, match="one unit on both sides"):
        covjax.search(visits, "outcome", unit="patient_id", cv=KFold(3))
    options = {"features": ["height"], "time": "date", "cv": TimeSeriesSplit(3)}
    with pytest.raises(InputError, match="Sort the table by 'date'"):
        covjax.search(visits.sort_values("date", ascending=False), "outcome", **options)
    found = covjax.search(visits.sort_values("date"), "outcome", models=["linear"], **options)
    assert found.held_out["rows"] == 225


def test_a_class_that_only_the_held_out_days_have_is_refused():
    table = pd.DataFrame({"day": range(100), "dose": np.sin(range(100))})
    with pytest.raises(InputError, match="is 'yes' is held out"):
        covjax.search(table.assign(y=np.where(table["day"] < 90, "no", "yes")), "y", time="day")
