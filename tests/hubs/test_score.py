import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import covjax
from covjax import InputError
from covjax.data.sources import SOURCES
from covjax.metrics import LEVELS, PARTS, interval_scores

TRUTH = pd.DataFrame({"location": ["NA"], "date": ["2021-03-13"], "value": [9]})


def hubverse(values=(2, 4, 6), levels=(0.25, 0.5, 0.75), **columns):
    task = {
        "reference_date": "2021-03-06",
        "target": "inc death",
        "horizon": 1,
        "target_end_date": "2021-03-13",
        "location": "NA",
        "output_type": "quantile",
    }
    return pd.DataFrame(task | {"output_type_id": levels, "value": values} | columns)


def test_wis_and_its_parts_follow_the_interval_form():
    random = np.random.default_rng(0)
    y, q = random.normal(size=200), np.sort(random.normal(size=(200, 23)))
    alpha, low, high, median = 2 * LEVELS[:11], q[:, :11], q[:, :11:-1], q[:, 11]
    expected = {
        "dispersion": (alpha / 2 * (high - low)).sum(1),
        "overprediction": (low - y[:, None]).clip(0).sum(1) + (median - y).clip(0) / 2,
        "underprediction": (y[:, None] - high).clip(0).sum(1) + (y - median).clip(0) / 2,
    }
    scores = interval_scores(y, q, LEVELS)
    for part in PARTS:
        np.testing.assert_allclose(scores[part], expected[part] / 11.5)
    np.testing.assert_allclose(scores["wis"], sum(expected.values()) / 11.5)
    assert (scores["coverage_95"] == ((q[:, 1] <= y) & (y <= q[:, 21]))).all()
    logs = interval_scores(np.expm1(y + 9), np.expm1(q + 9), LEVELS)["wis_log"]
    np.testing.assert_allclose(logs, scores["wis"])


def test_both_layouts_give_the_same_score():
    older = pd.DataFrame(
        {
            "forecast_date": "2021-03-08",
            "target": "1 wk ahead inc death",
            "target_end_date": "2021-03-13",
            "location": "NA",
            "type": ["point", "quantile", "quantile", "quantile"],
            "quantile": ["NA", "0.750", "0.5", "0.25"],
            "value": [100, 6, 4, 2],
        }
    )
    summary = covjax.score(older, TRUTH, baseline=hubverse()).summary()
    assert summary["wis"] == pytest.approx(13 / 3)
    assert (summary["relative_wis"], summary["coverage_50"]) == (1, 0)
    assert np.isnan(summary["coverage_95"])


def test_skill_is_relative_on_shared_forecasts_only():
    earlier = {"reference_date": "2021-02-27", "horizon": 2}
    own = [hubverse([7], [0.5], model_id="a"), hubverse([109], [0.5], model_id="a", **earlier)]
    forecasts = pd.concat([*own, hubverse([1], [0.5], model_id="Hub-baseline")])
    summary = covjax.score(forecasts, TRUTH).summary()
    assert (summary["wis"], summary["relative_wis"]) == (51, 2 / 8)


@pytest.mark.parametrize("days", [25, 60])
@pytest.mark.parametrize(
    ("column", "total"), [("deaths", False), ("deaths", True), ("total deaths", True)]
)
def test_daily_truth_is_turned_into_the_weeks_that_were_forecast(column, total, days):
    new = np.random.default_rng(0).poisson(10, days)
    dates = pd.date_range(end="2021-03-13", periods=days)
    truth = pd.DataFrame({"Land": "NA", "Tag": dates, column: 500 + new.cumsum() if total else new})
    week = new[-7:].sum()
    scores = covjax.score(hubverse(week * np.array([0.4, 0.6, 0.9])), truth).scores
    assert scores["observed"].tolist() == [week]


def test_a_rising_truth_that_fits_neither_reading_is_asked_about():
    dates = pd.date_range(end="2021-03-13", periods=40)
    counts = np.random.default_rng(0).poisson(100 * 1.25 ** np.arange(40))
    truth = pd.DataFrame({"location": "NA", "date": dates, "deaths": counts})
    with pytest.raises(InputError, match="cumulative=True or cumulative=False"):
        covjax.score(hubverse(), truth)
    for cumulative, observed in (True, counts[-1] - counts[-8]), (False, counts[-7:].sum()):
        assert (
            covjax.score(hubverse(), truth, cumulative=cumulative).scores["observed"][0] == observed
        )
    with pytest.raises(InputError, match="often fall"):
        covjax.score(hubverse(target="cum death"), truth.assign(deaths=[3, 5] * 20))


def test_a_truth_without_rows_for_zeros_is_summed_with_them():
    new, dates = np.resize([1, 0, 0, 1, 2, 0, 1], 70), pd.date_range(end="2021-03-13", periods=70)
    truth = pd.DataFrame({"location": "NA", "date": dates, "deaths": new})
    assert covjax.score(hubverse(), truth[new > 0]).scores["observed"].tolist() == [5]


def test_the_baseline_has_not_seen_a_reference_week_that_is_itself_forecast():
    dates = pd.date_range(end="2021-03-13", periods=12, freq="7D")
    truth = pd.DataFrame({"location": "NA", "date": dates, "value": [50] * 10 + [80, 70]})
    ahead, now = hubverse([0], [0.5]), hubverse([0], [0.5], horizon=0, target_end_date="2021-03-06")
    assert covjax.score(ahead, truth).scores["baseline_wis"].tolist() == [10]
    assert covjax.score(pd.concat([now, ahead]), truth).scores["baseline_wis"].tolist() == [30, 20]


def test_reading_options_are_the_truths_and_folders_name_the_models(cli, tmp_path):
    for folder, style in {"a": {}, "b": {"sep": ";", "decimal": ","}}.items():
        (tmp_path / folder).mkdir()
        hubverse([1230.5], [0.5], location="Köln").to_csv(f"{folder}/f.csv", index=False, **style)
    truth = "location;date;value\nKöln;13.03.2021;1.234\n"
    (tmp_path / "t.csv").write_text(truth, "cp850")
    options = "--truth t.csv --decimal , --encoding cp850 --json"
    models = cli("score", "a/f.csv", "b/f.csv", *options.split()).json["models"]
    assert {name: model["wis"] for name, model in models.items()} == {"a/f": 3.5, "b/f": 3.5}


def test_scoring_imports_no_jax():
    code = "import sys, covjax.analyses.score, covjax.reports.score; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_targets_are_never_mixed_up():
    forecasts = pd.concat([hubverse(), hubverse(target="inc case"), hubverse(target="inc hosp")])
    with pytest.raises(InputError, match="target=: 'inc case', 'inc death'"):
        covjax.score(forecasts, TRUTH)
    assert len(covjax.score(forecasts, TRUTH, target="inc death").scores) == 1
    by_column = TRUTH.rename(columns={"value": "deaths"}).assign(cases=500)
    by_row = pd.concat(
        [TRUTH.assign(target="inc death"), TRUTH.assign(target="inc case", value=500)]
    )
    for truth in by_column, by_row:
        result = covjax.score(forecasts, truth)
        assert result.scores["observed"].tolist() == [500, 9]
        assert result.counts["without_observation"] == 1
        assert "The truth has nothing for the target 'inc hosp'." in result.notes


def test_odd_forecasts_are_counted():
    odd = [hubverse((6, 4, 2)), hubverse(levels=(0.1, 0.5, 0.75), horizon=2)]
    result = covjax.score(pd.concat(odd), TRUTH)
    assert (len(result.scores), result.counts["crossing"]) == (1, 1)
    assert result.counts["without_intervals"] == 1


@pytest.mark.parametrize(
    ("forecasts", "truth", "message"),
    [
        (TRUTH, TRUTH, "not a file of forecasts"),
        (hubverse(output_type="pmf"), TRUTH, "no quantiles, samples or point"),
        (hubverse(levels=(25, 50, 75)), TRUTH, "between 0 and 1"),
        (hubverse(levels=(0.5, 0.5, 0.75)), TRUTH, "given twice"),
        (hubverse(levels=(0.1, 0.5, 0.75)), TRUTH, "pair up"),
        (hubverse(location="DE"), TRUTH, "no observation .* 'DE' on 2021-03-13"),
        (hubverse(location="DE"), TRUTH.rename(columns={"location": "land"}), "unit="),
        (hubverse(), pd.concat([TRUTH, TRUTH.assign(value=1)]), "both have"),
        (hubverse(), TRUTH.rename(columns={"value": "a"}).assign(b=1), "observed="),
    ],
)
def test_mistakes_are_named(forecasts, truth, message):
    with pytest.raises(InputError, match=message):
        covjax.score(forecasts, truth)


def test_the_german_hubs_32_scores_are_reproduced(mirror):
    published = pd.read_csv(mirror / "hub/additional_evaluation-ECDC.csv")
    published = published.query("model == 'FIAS_FZJ-Epi1Ger' and forecast_date == '2021-02-22'")
    files = sorted(mirror.glob("hub/2021-02-22-Germany-FIAS*.csv"))
    scores = covjax.score(files, mirror / "hub/additional_evaluation-ECDC.csv").scores
    scores["target"] = scores["horizon"].map("{:.0f} wk ahead ".format) + scores["target"]
    both = scores.merge(published, on=["target", "location"], suffixes=("", "_published"))
    assert len(both) == 32
    np.testing.assert_allclose(
        both[["wis", *PARTS]], both[["wis_published", "wgt_iw", "wgt_pen_l", "wgt_pen_u"]], 1e-12
    )


def test_the_european_hubs_german_scores_are_reproduced(mirror):
    forecasts = SOURCES["hub-forecasts"].load().query("location == 'DE'")
    result = covjax.score(forecasts, SOURCES["hub"].load())
    ensemble = result.by("horizon").query("model == 'EuroCOVIDhub-ensemble'")
    assert ensemble["forecasts"].tolist() == [103, 102, 101, 100]
    assert ensemble["wis"].round(2).tolist() == [69.72, 104.60, 128.71, 168.11]
    assert ensemble["relative_wis"].round(2).tolist() == [0.78, 0.72, 0.69, 0.74]
