from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import linear_model, metrics

import covjax
from covjax.analyses.risk import training
from covjax.analyses.risk.scoring import SHIPPED
from covjax.data import as_table
from covjax.data.sources import symptoms
from covjax.errors import InputError
from covjax.studies.risk.records import read_records, split

ANSWERS = ["contact", "fever", "smell_or_taste_loss"]


def true_risk(people):
    """Either contact or fever is enough, which logistic regression cannot express."""
    exposed = np.maximum(people["contact"], people["fever"])
    return expit(-3 + 3 * exposed + 1.5 * people["smell_or_taste_loss"])


def simulate(rows=20_000):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.random((rows, 3)) < 0.35, columns=ANSWERS).astype(float)
    people["fever"] = rng.binomial(1, 0.2 + 0.5 * people["smell_or_taste_loss"]).astype(float)
    people["date"] = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(10, size=rows), "D")
    return people.assign(outcome=rng.binomial(1, true_risk(people)))


@pytest.fixture(scope="module")
def tests():
    return simulate()


@pytest.fixture(scope="module")
def study(tests):
    return covjax.train("risk", data=tests)


def test_the_network_finds_a_planted_risk(tests, study):
    error = study.model.predict(tests)["prediction"] - true_risk(tests)
    assert error.abs().max() < 0.03
    scores = study.summary()["models"]
    assert scores["network"]["brier"] < scores["logistic"]["brier"] < scores["baseline"]["brier"]


def test_figures_from_counts_equal_those_from_rows(tests, study):
    later = tests["date"] >= "2021-01-09"
    earlier, held_out, summary = tests[~later], tests[later], study.summary()
    assert summary["test"]["period"] == ["2021-01-09", "2021-01-10"]
    assert summary["training"]["rows"] == len(earlier)
    peer = linear_model.LogisticRegression(C=len(earlier) / 5000, tol=1e-9)
    peer.fit(earlier[ANSWERS], earlier["outcome"])
    scores = {
        "network": study.model.predict(held_out)["prediction"],
        "logistic": peer.predict_proba(held_out[ANSWERS])[:, 1],
        "paper": covjax.risk(held_out, model="paper").people["risk"],
    }
    for name, score in scores.items():
        found, results = summary["models"][name], held_out["outcome"]
        assert found["auroc"] == pytest.approx(metrics.roc_auc_score(results, score))
        assert found["brier"] == pytest.approx(metrics.brier_score_loss(results, score))
        high = score >= found["threshold"]
        assert found["sensitivity"] == pytest.approx(metrics.recall_score(results, high))


def test_neither_held_out_results_nor_row_order_change_the_model(tests, study):
    flipped = tests["outcome"] ^ (tests["date"] >= "2021-01-09")
    other = covjax.train("risk", data=tests.assign(outcome=flipped)[::-1])
    pd.testing.assert_frame_equal(other.model.predict(tests), study.model.predict(tests))
    assert other.summary()["models"]["network"]["auroc"] < 0.5


def test_answers_that_are_missing_mostly_for_negatives_bias_nothing(tests):
    lost = np.random.default_rng(1).random(len(tests)) < np.where(tests["outcome"], 0.1, 0.6)
    gappy = tests.assign(smell_or_taste_loss=tests["smell_or_taste_loss"].mask(lost))
    model = covjax.train("risk", data=gappy).model
    assert (model.predict(tests)["prediction"] - true_risk(tests)).abs().mean() < 0.025
    for fever, people in tests.groupby("fever"):
        risk = model.predict(pd.DataFrame({"fever": [fever]}))["prediction"][0]
        assert risk == pytest.approx(true_risk(people).mean(), abs=0.02)


def test_a_small_table_with_idle_answers_is_not_overfitted(tests):
    idle = ["travel", "cough", "fatigue", "diarrhoea", "sore_throat", "other_disease"]
    noise = np.random.default_rng(2).integers(2, size=(len(idle), len(tests)))
    people = tests.assign(**dict(zip(idle, noise, strict=True)))
    model = covjax.train("risk", data=people[:500]).model
    error = model.predict(people)["prediction"] - true_risk(people)
    assert (error**2).mean() < 0.01


def test_an_answer_may_speak_against_the_disease_unless_that_is_ruled_out(tests):
    opposite = tests.assign(smell_or_taste_loss=1 - tests["smell_or_taste_loss"])
    pair = pd.DataFrame({"contact": 1, "fever": 0, "smell_or_taste_loss": [0, 1]})
    no, yes = covjax.train("risk", data=opposite).model.predict(pair)["prediction"]
    assert (no, yes) == pytest.approx(expit([1.5, 0]), abs=0.03)

    records = read_records(as_table(opposite), seed=0)[0]
    model = training.train(records.answers, records.outcomes, "anybody", monotone=True)[0]
    assert all(layer["kernel"].min() >= 0 for layer in model.network.params.values())
    no, yes = model.predict(pair)["prediction"]
    assert 0.5 < no <= yes < expit(1.5)


def test_a_run_on_a_file_serves_risk_and_predict(cli):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"age": rng.integers(20, 80, 6000), "cough": "no"})
    positive = rng.random(6000) < expit((people["age"] - 50) / 10)
    people["fatigue"] = rng.choice(["ja", "nein", ""], 6000)
    people["Result"] = np.where(positive, "Positive", "negative")
    people.loc[:9, "Result"] = "other"
    people.to_csv("tests.csv", index=False)
    summary = cli("train", "--study", "risk", "--data", "tests.csv", "--out", "run", "--json").json
    assert summary["data"] == {"name": "tests.csv", "rows": 6000}
    assert summary["answers_used"] == ["fatigue", "age"]
    assert summary["training"]["rows"] + summary["test"]["rows"] == 5990
    assert "drawn at random" in Path("run/report.html").read_text()

    Path("new.csv").write_text("age,fatigue,cough\n25,yes,no\n45,no,\n75,,no\n99,,no\n25,no,yes")
    scored = cli("risk", "new.csv", "--model", "run", "--out", "scored", "--json").json
    assert "people like those in tests.csv" in scored["notice"]
    assert cli("predict", "run", "new.csv", "--out", "predicted").status == 0
    risks = pd.read_csv("scored/risk.csv")
    assert risks["risk"].equals(pd.read_csv("predicted/predictions.csv")["prediction"])
    np.testing.assert_allclose(risks["risk"][:4], expit([-2.5, -0.5, 2.5, 2.5]), atol=0.05)
    assert risks["level"].tolist() == ["low", "low", "high", "high", "not assessed"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="outcome"), "no column named outcome"),
        (lambda t: t.assign(outcome="ill"), "column 'outcome', row 0: 'ill'"),
        (lambda t: t.assign(outcome=None), "No row"),
        (lambda t: t.assign(outcome=0), "training tests are negative"),
        (lambda t: t.assign(outcome=t["outcome"] | (t["date"] > "2021-01-07")), "are positive"),
        (lambda t: t.assign(date="2021-01-01"), "from one day"),
        (lambda t: t.rename(columns={"date": "born"}), "dates in 'born'"),
        (lambda t: t.assign(**dict.fromkeys(ANSWERS, 0)), "nothing to learn"),
        (lambda t: "rki", "or a file, not 'rki'"),
    ],
)
def test_records_that_cannot_serve_are_explained(tests, change, message):
    with pytest.raises(InputError, match=message):
        covjax.train("risk", data=change(tests[:200]))


def test_days_may_be_numbers():
    tests = pd.DataFrame({"day": np.repeat([10, 9, 2, 1, 3], 2), "fever": 1, "outcome": [0, 1] * 5})
    earlier, later = split(read_records(as_table(tests), seed=0)[0])
    assert (earlier.period, later.period) == (["1", "9"], ["10", "10"])


def test_the_ministrys_layout_is_tidied():
    published = pd.DataFrame(
        {
            "test_date": "2030-01-02",
            "cough": ["1", "None", "0"],
            **dict.fromkeys(["fever", "sore_throat", "head_ache"], "0"),
            "shortness_of_breath": ["0", "1", "0"],
            "corona_result": ["positive", "other", "negative"],
            "age_60_and_above": ["Yes", "No", ""],
            "gender": ["male", "None", "female"],
            "test_indication": ["Abroad", "Contact with confirmed", "Other"],
        }
    )
    assert symptoms.has_published_layout(as_table(published))
    tidy = symptoms.tidy(as_table(published))
    expected = {
        "travel": [1, 0, 0],
        "contact": [0, 1, 0],
        "cough": [1, np.nan, 0],
        "breathing_difficulty": [0, 1, 0],
        "age_60_or_over": [1, 0, np.nan],
        "female": [0, np.nan, 1],
        "outcome": [1, np.nan, 0],
    }
    np.testing.assert_array_equal(tidy[list(expected)], pd.DataFrame(expected))


@pytest.fixture(scope="module")
def israel(mirror):
    return covjax.train("risk")


def test_the_network_reaches_its_figures_on_the_israeli_week(israel):
    summary = israel.summary()
    assert summary["data"] == {"name": "israel", "rows": 278_848}
    counts = [(summary[part]["rows"], summary[part]["positives"]) for part in ("training", "test")]
    assert counts == [(53_020, 4_795), (48_462, 3_641)]
    scores = summary["models"]
    assert scores["network"]["auroc"] >= 0.89 and scores["network"]["brier"] <= 0.0395
    assert scores["paper"]["auroc"] == pytest.approx(0.836, abs=0.002)
    assert israel.months["month"].unique().tolist() == [f"2020-{m:02}" for m in range(4, 12)]


def test_the_shipped_weights_match_a_fresh_training(israel):
    shipped, fresh = covjax.load(SHIPPED), israel.model
    for name in "questions", "age_edges", "threshold", "exclusive", "population", "monotone":
        assert getattr(shipped, name) == getattr(fresh, name)
    # Hidden units can swap places or signs, so the networks are compared on every pattern.
    (risks, shares), (new_risks, new_shares) = (
        shipped.scores_and_shares(),
        fresh.scores_and_shares(),
    )
    np.testing.assert_allclose(risks, new_risks, atol=5e-3)
    np.testing.assert_allclose(shares, new_shares, rtol=1e-5)


def test_rows_and_columns_that_are_not_used_are_named(tests):
    table = tests[:50].assign(crp=1.5)
    table.loc[[3, 4], "outcome"] = np.nan
    used = read_records(as_table(table), seed=0)[1].summary()
    assert (used["rows_used"], list(used["columns_left_out"])) == (48, ["crp"])
