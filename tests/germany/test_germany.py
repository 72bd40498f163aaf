import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covjax
from covjax.data.sources import SOURCES
from covjax.studies.germany import report


def test_the_main_job_and_predicting_from_it(cli):
    summary = cli("train", "--study=germany", "--epochs=3", "--out=run", "--json").json
    assert summary == json.loads(Path("run/summary.json").read_text())
    assert (summary["data"]["name"], summary["data"]["rows"]) == ("bundled", 30_400)
    errors, effect = summary["held_out_mae"], summary["effect"]
    assert errors["baseline"] == pytest.approx(0.567, abs=0.005)
    assert errors["default"] < 0.45
    assert 0.6 < np.exp(effect["estimate"]) < 0.85
    assert effect["low"] < effect["estimate"] < effect["high"]
    assert not any("first" in name for name in effect["covariates"])
    page = Path("run/report.html").read_text()
    assert "shorter than the paper" in page
    assert "censored" in page
    assert "This is a trial: --epochs 3" in page
    assert "memorises" not in page
    assert {"curves", "losses", "residual-map"} <= {p.stem for p in Path("run/figures").iterdir()}

    fitted = pd.read_csv("run/fitted.csv", dtype={"district": str})
    counted = fitted.query("day >= first_day")
    by_district = abs(counted["default_held_out"] - counted["observed"]).groupby(
        counted["district"]
    )
    assert by_district.mean().mean() == pytest.approx(errors["default"], rel=1e-5)

    panel = SOURCES["bundled"].load().sample(frac=1, random_state=0)
    panel.to_csv("panel.csv", index=False)
    assert cli("predict", "run", "panel.csv", "--out=new").status == 0
    predicted = pd.read_csv("new/predictions.csv", dtype={"district": str})
    assert predicted["district"].tolist() == panel["district"].tolist()
    both = fitted.merge(predicted, on=["district", "date"])
    assert len(both) == 397 * 76
    np.testing.assert_allclose(both["prediction"], both["default"], atol=1e-4)
    np.testing.assert_allclose(both["paper: joint"], both["paper"], atol=1e-4)

    model = covjax.load("run")
    np.testing.assert_allclose(
        model.predict(fitted[-3:])["prediction"], fitted["default"][-3:], atol=1e-4
    )
    with pytest.raises(covjax.InputError, match="needs its rows from 2020-03-01"):
        model.predict(panel[panel["date"] > "2020-04-01"])


def test_a_planted_gap_moves_the_verdict_by_its_size():
    panel = SOURCES["bundled"].load()
    planted = panel.assign(cases=panel["cases"] / np.where(panel["region"] == "East", 4, 1))
    before, after = (
        covjax.train("germany", data=t, strategy="correlations") for t in (panel, planted)
    )
    shift = after.comparison.effect.estimate - before.comparison.effect.estimate
    assert shift == pytest.approx(-np.log(4), abs=0.01)
    assert after.comparison.effect.p < 0.001
    rates = [study.summary()["rate_ratio"]["ratio"] for study in (before, after)]
    assert rates[1] / rates[0] == pytest.approx(1 / 4, rel=0.05)
    last = panel[panel["date"] == "2020-05-15"]
    r = before.correlations["vaccine-ages"].loc["income", "cases"]
    assert r == pytest.approx(np.corrcoef(last["income"], last["cases"])[0, 1])


@pytest.mark.slow
def test_several_outputs_and_the_two_waves_on_rki(mirror):
    study = covjax.train("germany", data="rki", strategy="deaths-by-age", epochs=2)
    summary = study.summary()
    assert summary["held_out_mae"]["default"] < 0.6 * summary["held_out_mae"]["baseline"]
    ratios = [np.exp(wave["linear"]["estimate"]) for wave in summary["waves"].values()]
    assert ratios == pytest.approx([0.66, 1.36], abs=0.06)
    predicted = study.model.predict(SOURCES["rki"].load()[-2:])
    parts = predicted.filter(like="prediction: deaths_")
    assert parts.shape[1] == 3
    np.testing.assert_allclose(parts.sum(axis=1), predicted["prediction"])
    assert any("second wave" in finding for finding in report(study).details)


@pytest.mark.slow
def test_a_users_own_panel_keeps_its_keys_and_its_window():
    panel = SOURCES["bundled"].load().query("date < '2020-03-15'")
    panel = panel[panel["district"].isin(panel["district"].unique()[::20])]
    panel = panel.drop(columns=["longitude", "latitude", "state", "name", "share_65_plus"])
    number = panel["district"].factorize()[0]
    panel = panel.assign(
        district=1000 * (number + 1), region=np.where(number % 2, "South", "North")
    )
    study = covjax.train("germany", data=panel, start="2020-03-04", epochs=1)
    assert set(study.trials["relative"].networks.sample.keys) == set(panel["district"].astype(str))
    assert "Berlin" not in " ".join(report(study).notes)
    whole = study.model.predict(panel)["prediction"]
    assert whole.isna().tolist() == (panel["date"] < "2020-03-04").tolist()
    shorter = study.model.predict(panel[panel["date"] >= "2020-03-03"])["prediction"]
    np.testing.assert_allclose(shorter.dropna(), whole.dropna(), atol=1e-5)
    with pytest.raises(covjax.InputError, match="rows from 2020-03-03"):
        study.model.predict(panel[panel["date"] >= "2020-03-04"])


def test_headings_in_words_change_nothing():
    panel = SOURCES["bundled"].load().query("date >= '2020-05-14'")
    typed = panel.rename(columns=lambda name: name.replace("_", " ").title())
    plain, worded = (
        covjax.train("germany", data=t, strategy="correlations") for t in (panel, typed)
    )
    assert worded.comparison.effect.estimate == plain.comparison.effect.estimate


def test_totals_beside_the_districts_change_nothing_and_are_named():
    panel = SOURCES["bundled"].load().query("date >= '2020-05-06'").assign(remark="none")
    sums = panel.groupby(["region", "date"], as_index=False).agg(
        dict.fromkeys(["cases", "population", "area"], "sum")
        | dict.fromkeys(["income", "share_65_plus", "longitude", "latitude"], "mean")
    )
    sums = sums.query("region != 'Berlin'").assign(district=sums["region"], state="00")
    clean, summed = (
        covjax.train("germany", data=table, strategy="correlations").summary()
        for table in (panel, pd.concat([panel, sums], ignore_index=True))
    )
    assert summed["effect"] == clean["effect"]
    assert [rows["count"] for rows in summed["used"]["rows_left_out"]] == [20]
    assert list(clean["used"]["columns_left_out"]) == ["remark"]
