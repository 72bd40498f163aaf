from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn import linear_model, metrics

import covjax
from covjax.studies.risk import RiskStudy

PATIENTS = pd.read_csv(Path(__file__).with_name("outcomes") / "patients.csv")


@pytest.fixture(autouse=True)
def without_networks(monkeypatch):
    """They would take most of the time, and the search's own tests cover them."""
    search = covjax.search
    monkeypatch.setattr(
        "covjax.studies.risk.own.search", lambda *a, **k: search(*a, **k, models=["ridge"])
    )


def test_own_predictors_are_used_and_serve_risk_and_predict(cli):
    people = PATIENTS.assign(smoker=PATIENTS["smoker"].map({0: "never", 1: "daily"}))
    people.to_csv("patients.csv", index=False)
    summary = cli("train", "--study", "risk", "--data", "patients.csv", "--out", "m", "--json").json
    assert summary["data"] == {"name": "patients.csv", "rows": 1500}
    assert summary["features"] == ["age", "crp", "smoker"]
    assert summary["models"]["blend"]["auroc"] == pytest.approx(0.93, abs=0.03)
    held, blend = pd.read_csv("m/rows.csv").query("fold == 'held out'"), summary["models"]["blend"]
    high = held["held_out_prediction"] >= PATIENTS["outcome"].mean()
    assert blend["sensitivity"] == pytest.approx(metrics.recall_score(held["observed"], high))

    Path("new.csv").write_text("id,smoker,crp,age\na,daily,90,60\nb,never,3,60\nc,ex,3,60\nd,,,")
    assert cli("risk", "new.csv", "--model", "m", "--out", "r").status == 0
    assert cli("risk", "new.csv", "--model", "m", "--prevalence", "0.02", "--out", "p").status == 0
    assert cli("predict", "p", "new.csv", "--out", "q").status == 0
    risks, moved = pd.read_csv("r/risk.csv"), pd.read_csv("p/risk.csv")
    peer = linear_model.LogisticRegression().fit(PATIENTS.iloc[:, :3].values, PATIENTS["outcome"])
    expected = peer.predict_proba([[60, 90, 1], [60, 3, 0]])[:, 1]
    np.testing.assert_allclose(risks["risk"][:2], expected, atol=0.03)
    assert risks["level"].tolist() == ["high", "low", "not assessed", "not assessed"]
    assert risks["flag"].fillna("").tolist() == ["", "", "no data on smoker = ex", ""]
    shift = logit(0.02) - logit(PATIENTS["outcome"].mean())
    np.testing.assert_allclose(logit(moved["risk"]) - logit(risks["risk"]), shift, rtol=1e-4)
    assert moved["level"].equals(risks["level"])
    assert pd.read_csv("q/predictions.csv")["prediction"].equals(moved["risk"])
    assert cli("risk", "--model", "m").status == 2


def test_positive_is_the_event_even_where_it_is_common_and_later_days_are_held_out():
    tests = PATIENTS.assign(outcome=PATIENTS["outcome"].map({0: "Positive", 1: "negative"}))
    tests = tests.assign(date=pd.Timestamp("2024-01-01") + pd.to_timedelta(tests.index // 15, "D"))
    tests.loc[:4, "outcome"] = "inconclusive"
    study = covjax.train("risk", data=tests)
    assert study.model.event == "outcome = Positive" and study.search.rows_left_out == 5
    assert study.search.rows.query("fold == 'held out'")["row"].min() == 1200
    risks = covjax.risk(tests, model=study.model).people["risk"]
    assert metrics.roc_auc_score(tests["outcome"] == "Positive", risks) > 0.9


def test_named_columns_stand():
    people = PATIENTS.rename(columns={"outcome": "died"})
    study = covjax.train("risk", data=people, target="died", features=["age"], seeds=2)
    assert study.model.encoding.columns == ["age"] and "had no effect" in study.search.notes[-1]
    with pytest.raises(covjax.InputError, match="two values"):
        covjax.train("risk", data=people, target="crp")


def test_an_id_beside_the_answers_leaves_the_symptom_network_in_charge():
    people = PATIENTS[["age", "outcome"]].assign(id=[f"P{i}" for i in range(1500)])
    assert isinstance(covjax.train("risk", data=people, epochs=5, seeds=1), RiskStudy)
