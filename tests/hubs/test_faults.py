"""Made-up files on which a careless scorer gives a wrong answer."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covjax
from covjax import InputError

FILES = Path(__file__).parent / "faults"


def score(forecasts, truth, **settings):
    return covjax.score([FILES / name for name in forecasts.split()], FILES / truth, **settings)


def test_the_same_forecasts_under_two_datings_are_equally_good():
    files = "same-covjax-dates.csv same-baseline.csv"
    with pytest.raises(InputError, match=r"'same-covjax-dates' start after it.*reference_date="):
        score(files, "rising.csv", cumulative=False)
    result = score(files, "rising.csv", cumulative=False, reference_date="last-data")
    own = result.summary()["models"]["same-covjax-dates"]
    assert (own["relative_skill"], own["relative_wis"], own["share"]) == (1, 1, 1)
    assert result.ranking("horizon")["relative_skill"].tolist() == [1] * 8


def test_a_model_of_another_target_does_not_vanish():
    with pytest.raises(InputError, match="The targets differ"):
        score("mine.csv hub-baseline.csv", "truth.csv")
    result = score("mine.csv hub-baseline.csv", "truth.csv", target="value", baseline="drift")
    assert list(result.left_out) == ["hub-baseline"]


def test_rows_side_by_side_are_on_the_same_tasks():
    summary = score("mine-renamed.csv hub-baseline.csv", "truth.csv").summary()
    own, other = (summary["models"][name] for name in ("mine-renamed", "hub-baseline"))
    assert own["forecasts"] == other["forecasts"] == summary["counts"]["not_ranked"] == 1
    assert own["relative_skill"] == pytest.approx(own["wis"] / other["wis"])


@pytest.mark.parametrize(
    ("forecasts", "truth", "wis", "count"),
    [
        ("as_of_forecast.csv", "as_of_truth.csv", 3.333, 1),
        ("month_forecast.csv", "month_truth_daily.csv", 16.5, 2),
        ("zeros_forecast.csv", "zeros_truth.csv", 19.778, 3),
        ("levels_0_1.csv", "levels_truth.csv", 8.2, 1),
    ],
)
def test_the_right_outcome_is_found(forecasts, truth, wis, count):
    summary = score(forecasts, truth).summary()
    assert (round(summary["wis"], 3), summary["forecasts"]) == (wis, count)


def test_samples_get_the_crps_and_points_the_absolute_error(cli):
    files = sorted(FILES.glob("2021-03-06-*.csv"))
    models = cli("score", *files, "--truth", FILES / "2021-truth.csv", "--json").json["models"]
    draws = pd.read_csv(FILES / "2021-03-06-sample.csv")["value"].to_numpy()
    crps = np.abs(draws - 12).mean() - np.abs(draws - draws[:, None]).mean() / 2
    assert models["alpha"]["wis"] == pytest.approx(4 / 3)
    assert (models["sample"]["crps"], models["sample"]["wis"]) == (pytest.approx(crps), None)
    assert (models["point"]["absolute_error"], models["point"]["wis"]) == (2, None)


def test_the_hubs_own_baseline_is_chosen_and_a_doubtful_one_is_a_question(hub):
    for seed, model in enumerate(["CMU-climate_baseline", "FluSight-baseline", "a-b"]):
        hub.enter(model, [31], seed)
    assert covjax.score(hub=hub.write()).baseline == "FluSight-baseline"
    hub.enter("Other-baseline", [31], 3)
    with pytest.raises(InputError, match="'FluSight-baseline' and 'Other-baseline' could each"):
        covjax.score(hub=hub.folder)


@pytest.mark.parametrize("with_horizon", [True, False])
def test_a_baseline_has_not_seen_a_horizon_that_ends_before_the_origin(with_horizon):
    dates = pd.date_range(end="2025-01-19", periods=12, freq="7D")
    truth = pd.DataFrame({"location": "AT", "date": dates, "value": [50] * 10 + [80, 70]})
    task = {"origin_date": "2025-01-15", "location": "AT", "output_type_id": 0.5, "value": 0}
    made = pd.DataFrame(task | {"horizon": [1, 2], "target_end_date": dates[-2:]})
    made = made if with_horizon else made.drop(columns="horizon")
    assert covjax.score(made, truth).scores["baseline_wis"].tolist() == [30, 20]
