from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics

import covjax

CHEAP = ["ridge", "boosting"]


def ward(rows, seed=0):
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"crp": rng.normal(size=rows), "noise": rng.normal(size=rows)})
    people["site"] = rng.choice(["north", "<b>$south$", "east"], rows)
    people["stay"] = np.exp(people["crp"] + rng.normal(0, 0.3, rows))
    people["died"] = np.where(rng.random(rows) < expit(2 * people["crp"] - 1), "yes", "no")
    people["stage"] = pd.cut(people["crp"] + rng.normal(size=rows), [-9, -1, 1, 9], labels=[*"abc"])
    return people


def only(target, rows=400, seed=0):
    return ward(rows, seed)[["crp", "noise", "site", target]]


def test_a_yes_or_no_gets_what_a_clinical_paper_needs(cli):
    only("died", 1000).to_csv("ward.csv", index=False)
    options = "--target", "died", "--models", ",".join(CHEAP), "--out", "run", "--json"
    summary = cli("search", "ward.csv", *options).json
    held, rows = summary["held_out"], pd.read_csv("run/rows.csv").query("fold == 'held out'")
    pair = rows["observed"], rows["held_out_prediction"]
    assert held["auroc_low"] < held["auroc"] == pytest.approx(metrics.roc_auc_score(*pair))
    assert held["brier_high"] > held["brier"] == pytest.approx(metrics.brier_score_loss(*pair))
    assert list(held["measures"]) == ["blend", "best single model", "plain boosting", "baseline"]
    assert held["measures"]["baseline"]["log_loss_difference_low"] > 0
    assert summary["importance"][0]["column"] == "crp"
    roc = pd.read_csv("run/roc.csv")
    assert np.trapezoid(roc["sensitivity"], roc["specificity"]) == pytest.approx(held["auroc"])
    assert pd.read_csv("run/calibration.csv")["rows"].sum() == held["rows"]
    drawn = {path.stem for path in Path("run/figures").iterdir()}
    assert drawn == {"held_out", "decision_curve", "importance", "scores"}
    assert "beats the baseline" in Path("run/report.html").read_text()


def test_saved_intervals_hold_new_values_and_new_categories_are_named(cli):
    found = covjax.search(only("stay", 1000), "stay", models=CHEAP)
    rows = found.rows.query("fold == 'held out'")
    within = rows["observed"].between(rows["held_out_low"], rows["held_out_high"])
    assert found.held_out["coverage"] == pytest.approx(within.mean())
    assert found.plot().axes[0].get_ylabel() == "observed stay"
    covjax.save(found.model, "run")
    new = only("stay", 3000, seed=1)
    new.loc[:1, "site"] = "west"
    new.to_csv("new.csv", index=False)
    summary = cli("predict", "run", "new.csv", "--out", "new", "--json").json
    assert summary["unseen_categories"] == {"site": {"west": 2}}
    assert "never saw these values of site" in Path("new/report.html").read_text()
    predicted = pd.read_csv("new/predictions.csv")
    assert new["stay"].between(predicted["low"], predicted["high"]).mean() == pytest.approx(
        0.95, abs=0.025
    )
    assert predicted["low"].min() >= 0


def test_several_classes_are_each_set_against_the_rest():
    found = covjax.search(only("stage"), "stage", models=["ridge"])
    rows = found.rows.query("fold == 'held out'")
    risks = rows.filter(like="held_out_probability")
    expected = metrics.roc_auc_score(rows["observed"], risks, multi_class="ovr")
    assert found.held_out["auroc"] == pytest.approx(expected)
    assert [axes.get_title() for axes in found.plot("decision_curve").axes] == [*"abc"]


def test_repeated_rows_of_a_unit_do_not_narrow_the_interval():
    people = only("stay", 200).assign(who=[f"p{i}" for i in range(200)])

    def width(table):
        found = covjax.search(table, "stay", unit="who", grid={"linear": {}}, metric="mae")
        return np.log(found.held_out["high"] / found.held_out["low"])

    assert width(pd.concat([people] * 9)) == pytest.approx(width(people), rel=0.1)


@pytest.mark.parametrize(
    ("target", "rows", "options", "text"),
    [
        ("stay", 100, {"holdout": 0}, "No rows were held out"),
        ("stay", 7, {}, "no prediction intervals"),
        ("died", 100, {"time": "day"}, "there is no AUROC"),
    ],
)
def test_what_cannot_be_measured_is_said(target, rows, options, text):
    people = ward(rows)[["crp", target]]
    if "time" in options:
        people = people.assign(day=range(rows), died=people["died"].mask(people.index > 70, "no"))
    found = covjax.search(people, target, models=["ridge"], **options)
    assert text in " ".join(repr(found).split())
    assert found.plot().axes
