"""The default forecaster, on tables whose future is known by construction."""

import numpy as np
import pandas as pd
import pytest

import covjax
from covjax import InputError
from covjax.analyses.forecast import blend
from covjax.metrics import LEVELS, MEDIAN

COLUMNS = {"target": "count", "time": "date", "unit": "place", "seeds": 1}
LOW, HIGH = 1, -2


def one(long, values, days=7, **settings):
    return covjax.forecast(long({"a": values}, days), **COLUMNS | settings).quantiles


@pytest.mark.parametrize(
    "outbreak",
    [[1, 0, 2, 1, 0, 1, 3, 8, 20, 45, 60, 48, 30, 18, 11], [2, 9, 31, 70, 66, 40, 21, 12]],
)
def test_a_zero_in_a_falling_outbreak_is_a_zero(long, outbreak):
    zero, single = (one(long, [*outbreak, last]) for last in (0, 1))
    assert np.all(zero <= single)
    assert zero[:, MEDIAN].max() < 5


@pytest.mark.parametrize("places", ["a", "abcdefghijkl"])
@pytest.mark.parametrize("last", [0, 400])
def test_a_last_report_may_be_incomplete(long, places, last):
    random = np.random.default_rng(0)
    table = long({place: [*random.poisson(1000, 39), last] for place in places}, 7)
    quantiles = covjax.forecast(table, **COLUMNS).quantiles
    assert np.all((quantiles[:, LOW] < 1000) & (quantiles[:, HIGH] > 1000))


@pytest.mark.parametrize("frequency", ["D", "7D", "MS"])
def test_six_observations_are_enough(frequency):
    dates = pd.date_range("2024-01-01", periods=6, freq=frequency)
    table = pd.DataFrame({"date": dates, "count": [52, 47, 55, 49, 44, 51]})
    quantiles = covjax.forecast(table, target="count", time="date").quantiles
    assert 40 < quantiles[0, MEDIAN] < 60
    assert np.all((quantiles[:, LOW] < 40) & (quantiles[:, HIGH] > 60))
    with pytest.raises(InputError, match=r"needs 6 .* has 5"):
        covjax.forecast(table[1:], target="count", time="date")


def test_a_monthly_season_is_forecast_a_year_ahead():
    expected = 200 * np.exp(np.cos(2 * np.pi * np.arange(72) / 12 + 2))
    dates = pd.date_range("2015-01-01", periods=60, freq="MS")
    table = pd.DataFrame({"date": dates, "count": np.random.default_rng(0).poisson(expected[:60])})
    result = covjax.forecast(table, target="count", time="date", horizon=12)
    np.testing.assert_allclose(result.quantiles[:, MEDIAN], expected[60:], rtol=0.2)


def test_a_holiday_that_returns_each_year_is_expected(long):
    dates = pd.date_range("2021-01-02", "2026-12-19", freq="7D")
    expected = np.where(
        (dates.month == 12) & (dates.day >= 22) | (dates.day_of_year <= 4), 500, 1000
    )
    medians = one(long, np.random.default_rng(0).poisson(expected))[:, MEDIAN]
    assert medians[:2].max() < 750
    np.testing.assert_allclose(medians[2:], 1000, rtol=0.1)


def stacked_versions(final, shares):
    """Twelve weekly versions, in which a place's newest count is only `shares[place]` complete."""
    versions = []
    for last in final["date"].unique()[-12:]:
        table = final[final["date"] <= last].assign(as_of=last + pd.Timedelta(days=4))
        newest = table["date"] == last
        table.loc[newest, "count"] = (table["count"] * table["place"].map(shares)).round()
        versions.append(table)
    return pd.concat(versions, ignore_index=True)


@pytest.mark.parametrize("cumulative", [False, True])
def test_versions_teach_how_each_location_is_revised(long, waves, cumulative):
    final = long(waves("abc", 30), 7)
    table = stacked_versions(final, {"a": 0.5, "b": 0.75, "c": 1})
    if cumulative:
        final["count"] = final.groupby("place")["count"].cumsum()
        table["count"] = table.groupby(["as_of", "place"])["count"].cumsum()
    settings = COLUMNS | {"cumulative": cumulative, "horizon": 1}
    start = final.groupby("place")["count"].last().to_numpy() * cumulative
    found, ideal = (covjax.forecast(one, **settings) for one in (table, final))
    rises = [result.quantiles[:, MEDIAN] - start for result in (found, ideal)]
    np.testing.assert_allclose(*rises, rtol=0.06, atol=2)
    assert found.model.predict(table)["prediction"].tolist() == found.quantiles[:, MEDIAN].tolist()


def test_a_restated_history_is_no_late_report(long, waves):
    final = long(waves("abc", 30), 7)
    table = stacked_versions(final, dict.fromkeys("abc", 1))
    older = table["as_of"] < table["as_of"].max()
    table.loc[older, "count"] = (table["count"] * 0.7).round()
    found, ideal = (covjax.forecast(one, **COLUMNS).quantiles for one in (table, final))
    np.testing.assert_allclose(found[:, MEDIAN], ideal[:, MEDIAN], rtol=0.03)


def test_a_backtest_on_versions_learns_no_revision_from_its_future(long, waves):
    table = stacked_versions(long(waves("ab", 30), 7), {"a": 0.5, "b": 0.9})
    day = table["as_of"].unique()[8]
    live = covjax.forecast(table[table["as_of"] <= day], **COLUMNS)
    result = covjax.forecast(table, **COLUMNS, backtest_from=live.cases["reference_date"][0])
    np.testing.assert_array_equal(result.quantiles[: len(live.cases)], live.quantiles)


def test_a_stored_blend_needs_no_shipped_weights(long, waves, tmp_path, monkeypatch):
    table = long(waves("abcdefghijkl", 40), 7)
    result = covjax.forecast(table, **COLUMNS)
    assert result.model.networks is not None
    covjax.save(result.model, tmp_path)
    monkeypatch.setattr(blend, "read_weights", None)
    predicted = covjax.load(tmp_path).predict(table)
    columns = [f"quantile_{level:g}" for level in LEVELS]
    np.testing.assert_array_equal(predicted[columns], result.quantiles)


def test_a_series_that_crosses_zero_is_followed(long):
    values = 5 * np.sin(np.arange(60) / 6) + np.random.default_rng(0).normal(0, 0.3, 60)
    quantiles = one(long, values[:-8], horizon=1)
    assert quantiles[0, LOW] < values[-8] < quantiles[0, HIGH] < quantiles[0, LOW] + 8
    assert one(long, values[:28], horizon=1)[0, HIGH] < 0


@pytest.mark.parametrize("model", ["blend", "prior"])
def test_the_first_cases_of_a_rare_disease_are_not_forecast_as_millions(long, model):
    quantiles = one(long, [0] * 79 + [3], model=model)
    assert 20 < quantiles.max() < 2000
    rates = one(long, [0] * 79 + [3e-4], model=model)
    assert 2e-3 < rates.max() < 0.2


def test_a_fast_outbreak_may_go_far_beyond_its_record(long):
    quantiles = one(long, [1, 3, 9, 27, 81, 243], cumulative=False)
    assert np.all(quantiles[:, -1] > 243 * 3 ** np.arange(1, 5))


def test_a_value_is_refused_before_it_overflows(long):
    assert np.isfinite(one(long, [*[30, 27] * 10, 1e30, 31, 28])).all()
    with pytest.raises(InputError, match=r"has 1e\+40 on 2021-05-22, which is too large"):
        one(long, [*[30, 27] * 10, 1e40, 31, 28])
