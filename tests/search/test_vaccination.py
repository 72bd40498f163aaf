import numpy as np
import pandas as pd
import pytest

import covjax
from covjax import InputError
from covjax.analyses.search import grids
from covjax.data import as_table
from covjax.data.sources import SOURCES
from covjax.studies.vaccination import lags, report
from covjax.studies.vaccination.protocols import FORWARD, folds_of
from covjax.studies.vaccination.series import read_goals

LINE = {"linear": {}}
RNG = np.random.default_rng(0)
DOSES = np.cumsum(RNG.integers(1, 10, 400) ** 4).astype(float)


def owid(place="location", lag=9):
    """A country whose cases follow its doses exactly, and whose deaths follow the calendar."""
    return pd.DataFrame(
        {
            place: "Erewhon",
            "date": pd.date_range("2021-01-01", periods=400),
            "people_vaccinated": DOSES,
            "total_cases": 1000 + 2 * lags.delayed(DOSES, lag),
            "total_deaths": 50 + 3 * np.arange(400),
        }
    )


def test_the_checks_tell_a_planted_effect_from_a_shared_trend():
    study = covjax.train("vaccination", data=owid(), grid=LINE)
    cases, deaths = study.goals.to_dict("records")
    assert cases["forward_lags"] == "9, 9, 9, 9, 9"
    assert max(cases["forward_doses"], cases["held_out"]) < 1e-9 < cases["forward_day"]
    assert max(deaths["forward_day"], deaths["shuffled_day"]) < 1e-9 < deaths["shuffled_doses"]
    y = owid()["total_deaths"].to_numpy()
    folds = [np.mean(1 - y[first - 1] / y[first : first + 66]) for first in range(70, 400, 66)]
    assert deaths["last_value"] == pytest.approx(np.mean(folds))
    assert "in 1 of 2 goals. In the others" in report(study).findings[-1]


def test_the_papers_grid_serves_its_protocol_and_the_compact_one_the_checks(monkeypatch):
    presets = {"paper": {"svr": {"kernel": ["rbf", "precomputed"]}}, "compact": LINE}
    monkeypatch.setattr(grids, "_PRESETS", presets)
    study = covjax.train("vaccination", data=owid(), goals=["VC"], grid="paper")
    assert list(study.results["status"]) == ["ok", "skipped"]
    assert (study.goals["model"][0], set(study.scores["model"])) == ("svr", {"linear"})
    assert (study.summary()["candidates"], study.fits) == (2, 5 + 4 * 5)


def test_a_users_file_is_cut_only_where_asked():
    late = owid().assign(date=pd.date_range("2022-01-01", periods=400))
    for window, days in ({}, 400), ({"start": "01.02.2022", "end": "31 Mar 2022"}, 59):
        study = covjax.train("vaccination", data=late, goals=["VD"], grid=LINE, **window)
        assert study.summary()["data"]["rows"] == days


def test_a_folds_lag_ignores_later_days_and_is_never_negative():
    [goal] = read_goals(as_table(owid()), None, ["VC"], slice(None), [])
    later = np.where(np.arange(400) < 70, goal.outcome, 1000 + 2 * lags.delayed(DOSES, 40))
    assert folds_of(goal._replace(outcome=later), FORWARD, 0)[1][0] == 9
    assert 0 <= lags.sound_lag(DOSES, lags.delayed(DOSES, -20), np.arange(300)) <= 60


def test_cross_correlation_is_equation_one():
    doses, outcome = np.array([0.0, 3, 4, 0]), np.array([0.0, 0, 6, 8])
    assert (lags.cross_correlation(doses, outcome) * 50).to_dict() == pytest.approx(
        {-3: 0, -2: 0, -1: 0, 0: 24, 1: 50, 2: 24, 3: 0}
    )
    assert lags.paper_lag(doses, outcome) == 1


def test_gaps_repeats_and_zeros_are_handled_openly():
    table = owid("country")
    table.loc[:4, "people_vaccinated"] = np.nan
    table.loc[:11, "total_cases"] = 0
    table = pd.concat([table.drop(index=[100, 101]), table[200:210]])[::-1]
    [goal] = read_goals(as_table(table), ["EREWHON"], ["vc"], slice(None), notes := [])
    assert (len(goal.dates), len(goal.days)) == (395, 386)
    assert list(goal.doses[94:98]) == [DOSES[99]] * 3 + [DOSES[102]]
    assert [note[-2:] for note in notes] == ["2.", "9."]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (owid(), {"countries": ["Erewon"]}, "nearest are .Erewhon"),
        (owid(), {"goals": ["XC"]}, "no goal 'XC'"),
        (owid(), {"goals": ["BC"]}, "total_boosters"),
        (owid(), {"end": "2021-01-10"}, "10 days"),
        (owid(), {"end": "soon"}, "end= takes a date"),
        (owid().iloc[:, :3], {}, "total_cases"),
        (pd.concat([owid(), owid(lag=3)]), {}, "both have date"),
        ("rki", {}, "must be vaccination or a file"),
    ],
)
def test_mistakes_are_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        covjax.train("vaccination", data=table, grid=LINE, **options)


def test_the_command_saves_models_that_apply_their_lag_to_new_days(cli, tmp_path):
    table = owid("country")
    table[:350].to_csv("owid.csv", index=False)
    (tmp_path / "grid.toml").write_text("[linear]")
    options = "--data", "owid.csv", "--grid", "grid.toml", "--out", "run", "--json"
    summary = cli("train", "--study", "vaccination", *options).json
    assert summary["data"] == {"name": "owid.csv", "rows": 350}
    table[350:][::-1].drop(columns="total_cases").to_csv("new.csv", index=False)
    assert cli("predict", "run", "new.csv", "--out", "new").status == 0
    predicted = pd.read_csv("new/predictions.csv")["prediction"]
    np.testing.assert_allclose(predicted[::-1], table["total_cases"][350:])
    model, series = covjax.load("run"), pd.read_csv("run/series.csv")
    np.testing.assert_allclose(model.predict(table[:350])["VD"], series["prediction"][350:])
    # Days 350 to 379 are neither in the model nor in these rows.
    assert list(model.predict(table[380:])["VC"].isna()) == [True] * 9 + [False] * 11


def test_the_source_has_the_published_totals(mirror):
    countries = SOURCES["vaccination"].load().groupby("location")
    assert list(countries.size()) == [563, 543, 549, 577]
    assert list(countries["total_cases"].last()) == [29180489, 43669850, 22883995, 88959681]
    assert list(countries["total_boosters"].last()) == [57477178, 49241128, 40093177, 127080901]


def test_the_papers_correlations_are_reproduced(mirror):
    goals = covjax.train("vaccination", grid=LINE).goals
    assert list(goals["lag"]) == [0] * 24
    off = goals[(goals["r"] - goals["paper_r"]).abs() > 0.002]
    assert list(off["country"] + " " + off["goal"]) == ["United Kingdom VD", "United Kingdom FVD"]


def test_the_summary_names_what_was_not_used_and_a_code_is_asked_about():
    table = pd.concat([owid(), owid().assign(location="Utopia")], ignore_index=True)
    options = {"countries": "erewhon", "goals": "VC", "start": "2021-01-11", "grid": LINE}
    used = covjax.train("vaccination", data=table, **options).summary()["used"]
    assert [rows["count"] for rows in used["rows_left_out"]] == [400, 10]
    assert (used["rows_used"], list(used["columns_left_out"])) == (390, ["total_deaths"])
    table.loc[[50, 90], "people_vaccinated"] = -99
    with pytest.raises(InputError, match="missing='-99'"):
        covjax.train("vaccination", data=table, **options)


def test_the_study_shows_and_plots_itself_like_any_result():
    study = covjax.train("vaccination", data=owid(), grid=LINE, progress=True)
    assert isinstance(study, covjax.Result) and isinstance(study.model, covjax.SavedModel)
    assert len(repr(study).splitlines()) < 25
    assert study.plot().axes
    assert repr(study.model).startswith("Vaccination model")
