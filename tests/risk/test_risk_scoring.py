import dataclasses
import io
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import covjax
from covjax.analyses.risk.answers import QUESTIONS
from covjax.analyses.risk.scoring import SHIPPED
from covjax.errors import InputError

WELL = dict.fromkeys(QUESTIONS, "no") | {"age": 30}


@pytest.fixture(scope="module")
def model():
    return covjax.load(SHIPPED)


@pytest.fixture
def assess(model):
    return lambda *changes: (
        covjax.risk(pd.DataFrame([WELL | c for c in changes]), model=model).people
    )


def table(model, patterns):
    people = pd.DataFrame(patterns, columns=model.questions, dtype=float)
    return people.assign(age=59 + people["age"])


def test_complete_answers_get_the_networks_output(model):
    patterns = np.array(list(itertools.product([0, 1], repeat=7)))
    people = table(model, patterns)
    hidden, output = model.network.params["hidden_0"], model.network.params["output"]
    units = expit((patterns - 0.5) @ hidden["kernel"] + hidden["bias"])
    expected = expit(units @ output["kernel"] + output["bias"])[:, 0]
    seen = people["travel"] + people["contact"] < 2
    found = covjax.risk(people).people
    np.testing.assert_allclose(found["risk"][seen], expected[seen], atol=1e-5)
    assert (found["level"] == "high").equals(found["risk"] >= model.threshold)


def test_unknown_answers_are_averaged_given_the_known_ones(model):
    def share(pattern):
        first, *links = model.chain
        odds = [link @ [1, *(pattern[: len(link) - 1] - 0.5)] for link in links]
        return np.exp(first[pattern[0]]) * np.prod(expit((2 * pattern[1:] - 1) * odds))

    patterns = np.array(list(itertools.product([0, 1], repeat=7)))
    shares = np.array([share(pattern) for pattern in patterns])
    risks = model.predict(table(model, patterns))["prediction"].to_numpy()
    partial = np.random.default_rng(0).choice([0, 1, np.nan], (50, 7))
    fits = ((partial[:, None] == patterns) | np.isnan(partial)[:, None]).all(-1)
    plain = dataclasses.replace(model, monotone=False)
    found = covjax.risk(table(model, partial), model=plain).people
    np.testing.assert_allclose(found["risk"], fits @ (risks * shares) / (fits @ shares))
    assert found["unknown_answers"].tolist() == np.isnan(partial).sum(1).tolist()


@pytest.mark.parametrize("prevalence", [None, 0.03])
def test_a_further_yes_never_lowers_the_default_risk(prevalence):
    shape = (3,) * len(QUESTIONS)
    levels = np.indices(shape).reshape(len(shape), -1).T
    people = pd.DataFrame(np.array([0, np.nan, 1])[levels], columns=list(QUESTIONS))
    people = people.rename(columns={"age": "age_60_or_over"})
    found = covjax.risk(people, prevalence=prevalence).people
    risks = found["risk"].to_numpy().reshape(shape)
    for axis, question in enumerate(QUESTIONS):
        assert (np.diff(risks, axis=axis) >= 0).all(), question
    assert risks.min() < 0.02 and risks.max() > 0.8


def test_an_average_is_raised_only_to_that_of_a_person_with_fewer_yeses(model):
    levels = np.array(list(itertools.product(range(3), repeat=7)))
    people = table(model, np.array([0, np.nan, 1])[levels])
    plain = dataclasses.replace(model, monotone=False)
    averages = plain.predict(people)["prediction"].to_numpy()
    expected = [averages[(levels <= own).all(1)].max() for own in levels]
    np.testing.assert_array_equal(model.predict(people)["prediction"], expected)


@pytest.mark.parametrize("prevalence", [0.001, 0.03, 0.6])
def test_a_prevalence_gives_the_risks_of_a_population_with_that_share(model, prevalence):
    plain = dataclasses.replace(model, monotone=False)
    risks, shares = (array.ravel() for array in plain.scores_and_shares())
    positives = shares * risks * prevalence / model.threshold
    negatives = shares * (1 - risks) * (1 - prevalence) / (1 - model.threshold)
    patterns = np.array(list(itertools.product([0, 1], repeat=7)))
    partial = np.random.default_rng(0).choice([0, 1, np.nan], (200, 7))
    fits = ((partial[:, None] == patterns) | np.isnan(partial)[:, None]).all(-1)
    people = table(model, partial)
    moved = covjax.risk(people, model=plain, prevalence=prevalence)
    expected = fits @ positives / (fits @ (positives + negatives))
    np.testing.assert_allclose(moved.people["risk"], expected)
    assert moved.summary()["threshold"] == prevalence
    assert moved.people["level"].equals(covjax.risk(people, model=plain).people["level"])


def test_a_run_keeps_its_prevalence_and_can_be_moved_back(cli, model):
    Path("one.csv").write_text("fever,contact\nno,no")
    outcome = cli("risk", "one.csv", "--prevalence", "0.0004", "--out", "run")
    assert "0.04% of tests" in Path("run/report.html").read_text()
    assert outcome.status == 0 and "0.0%" not in outcome.out
    usual, moved = model.predict("one.csv")["prediction"][0], pd.read_csv("run/risk.csv")["risk"][0]
    assert moved < usual / 100
    assert covjax.load("run").predict("one.csv")["prediction"][0] == pytest.approx(moved)
    back = covjax.risk("one.csv", model="run", prevalence=model.threshold)
    assert back.summary()["risk"] == pytest.approx(usual)


@pytest.mark.parametrize("share", ["0", "1", "5", "-0.1", "nan"])
def test_a_prevalence_that_is_no_share_is_refused(cli, share):
    outcome = cli("risk", f"--prevalence={share}")
    assert outcome.status == 2 and "For 5%, write 0.05" in outcome.err


def test_the_papers_score_takes_no_prevalence():
    with pytest.raises(InputError, match="no probability"):
        covjax.risk(pd.DataFrame([WELL]), model="paper", prevalence=0.1)


def test_an_empty_answer_is_not_no_and_equals_an_absent_column(model, assess):
    no, empty, yes = assess({}, {"fever": ""}, {"fever": "yes"})["risk"]
    assert no < empty < yes
    assert model.predict(pd.DataFrame([WELL]).drop(columns="fever"))["prediction"][0] == empty


def test_every_spelling_of_an_answer_scores_the_same(assess):
    for words in ["yes", "JA", " True", "1", "Y"], ["no", "Nein", "FALSE", "0", "n"]:
        assert assess(*({"cough": word} for word in words))["risk"].nunique() == 1


def test_travel_with_contact_gets_the_higher_risk(assess):
    people = assess({"travel": "yes"}, {"contact": "yes"}, {"travel": "yes", "contact": "yes"})
    assert people["risk"][2] == people["risk"][:2].max()


def test_nobody_is_called_low_on_what_the_model_cannot_judge(assess):
    people = assess(
        {},
        {"smell_or_taste_loss": "yes"},
        {"fatigue": "yes", "other_disease": "yes", "contact": "yes"},
        dict.fromkeys(QUESTIONS, ""),
    )
    assert people["level"].tolist() == ["low", "not assessed", "high", "not assessed"]
    assert people["flag"][1] == "no data on smell_or_taste_loss"
    assert people["flag"][2] == "no data on fatigue and other_disease"
    assert people["flag"][[0, 3]].isna().all()


def test_column_names_may_be_spelt_as_people_do(model):
    people = pd.DataFrame({"Sore Throat": [1], "Diarrhea": [1], "Age (years)": [70], "town": "X"})
    risks = covjax.risk(people, model=model)
    assert risks.summary()["answers_used"] == ["sore_throat", "age"]
    assert risks.summary()["flag"] == "no data on diarrhoea"
    assert risks.notes[1:] == ["Columns left out: town (it is none of the questions)."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fever,age\nno,3\nmaybe,4", "column 'fever', row 3: 'maybe'"),
        ("fever,fatigue\nno,2", "column 'fatigue', row 2: '2'"),
        ("fever,age\nno,3\nno,old", "column 'age', row 3: 'old'"),
        ("fever,age\nno,-0.5", "column 'age', row 2: '-0.5' is not an age"),
        ("fever,age\nno,1980", "column 'age', row 2: '1980' is not an age"),
        ("fevr,age\nyes,30", "'fevr', but none named fever"),
        ("sore throat,sore_throat\nyes,no", "has both"),
        ("a,b\n1,2", "none of the answers"),
    ],
)
def test_what_cannot_be_read_is_named(cli, text, message):
    Path("people.csv").write_text(text)
    outcome = cli("risk", "people.csv")
    assert outcome.status == 2 and message in outcome.err


def test_the_command_scores_a_file_in_its_order(cli, model):
    Path("people.csv").write_text("ID;Contact;smell_or_taste_loss\n007;ja;\n=2;nein;ja\n3;nein;")
    outcome = cli("risk", "people.csv", "--out", "run")
    written = pd.read_csv("run/risk.csv", dtype={"ID": str})
    assert written["ID"].tolist() == ["007", "'=2", "3"]
    assert written["level"].tolist() == ["high", "not assessed", "low"]
    np.testing.assert_allclose(written["risk"], model.predict("people.csv")["prediction"])
    for text in outcome.out, Path("run/report.html").read_text():
        assert "Answers used: contact." in text
        assert "research estimate for people tested in Israel in 2020, not a diagnosis" in text


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("fever,cough\n,\nyes,\n\n,\nno,no\n,\n\n", [2, 3, 5, 6, 7]),
        ("fever;cough\r\nyes;\r\n;\r\n\r\nno;no\r\n;\r\nSource: a survey;\r\n", [2, 3, 5]),
        ('fever\nyes\n""\nno', [2, 3, 4]),
        ("fever,cough\n,", [2]),
        ("fever,cough,age\n,,\nno,no,\nyes,,", [2, 3, 4]),
        ("id,fever\n1,yes\n,\n2,\n,", [2, 4]),
    ],
)
def test_a_row_of_empty_answers_is_a_person(tmp_path, model, text, rows):
    (tmp_path / "people.csv").write_bytes(text.encode())
    assert covjax.risk(tmp_path / "people.csv", model=model).people["row"].tolist() == rows


def test_the_command_keeps_a_workbooks_row_of_empty_answers(cli):
    pd.DataFrame({"fever": ["no", None, "yes"], "age": [3, None, 5]}).to_excel(
        "a.xlsx", index=False
    )
    assert cli("risk", "a.xlsx", "--json").json["levels"] == {
        "low": 1,
        "high": 1,
        "not assessed": 1,
    }


def test_without_a_file_it_asks_on_standard_error(cli, monkeypatch, assess):
    lines = "no\nperhaps\nNein\n\nno\nno\nno\n0\nno\nja\n-3\n71\nno\n"
    monkeypatch.setattr("sys.stdin", io.StringIO(lines))
    outcome = cli("risk", "--json")
    assert outcome.out.startswith("{")
    assert all(question in outcome.err for question in QUESTIONS.values())
    assert outcome.err.count("Please answer") == 2
    assert outcome.json["risk"] == assess({"fever": "", "age": 71})["risk"][0]
    assert outcome.json["level"] == "not assessed"


def test_too_few_lines_are_no_answers(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("no\nno\n"))
    outcome = cli("risk")
    assert outcome.status == 2 and "before the answer on fever" in outcome.err


def test_a_wrong_model_is_refused_before_any_question(cli):
    for options in ["--model", "papre"], ["--model", "."], ["--coding", "mine.toml"]:
        outcome = cli("risk", *options)
        assert outcome.status == 2 and outcome.err.startswith("Error")


def test_another_kind_of_model_is_refused(model):
    with pytest.raises(InputError, match="not a risk model"):
        covjax.risk(pd.DataFrame([WELL]), model=model.network)
