"""Reading, cleaning and the baselines, none of which trains a network."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import covjax
from covjax import InputError
from covjax.analyses.forecast import calibration
from covjax.metrics import LEVELS, MEDIAN

COLUMNS = {"target": "count", "time": "date", "unit": "place"}
NAN = float("nan")


def drift(table, **settings):
    return covjax.forecast(table, **(COLUMNS | {"model": "drift"} | settings))


def medians(result):
    return result.quantiles[:, MEDIAN].tolist()


def test_weekly_baselines_by_hand(long):
    table = long({"a": [50, 40, 50, 40, 50, 40, 50, 40, 50, 56]}, days=7)
    assert medians(drift(table, horizon=2)) == [62, 68]
    persistence = drift(table, horizon=1, model="persistence").quantiles[0]
    assert persistence[[1, MEDIAN, -2]].tolist() == [46, 56, 66]


def test_daily_baselines_keep_the_weekday(long):
    week = np.array([0, 0, 300, 100, 100, 100, 100])
    result = drift(long({"a": np.tile(week, 6)}), horizon=9)
    assert medians(result) == [*week, 0, 0]


@pytest.mark.parametrize(("days", "year"), [(7, 52), (1, 364)])
def test_the_seasonal_baseline_repeats_last_year(long, days, year):
    values = np.random.default_rng(0).poisson(50, year + 20)
    amounts = drift(long({"a": values}, days), model="seasonal", horizon=3)
    assert medians(amounts) == values[20:23].tolist()
    totals = drift(long({"a": values.cumsum()}, days), model="seasonal", horizon=3)
    assert medians(totals) == (values.sum() + values[20:23].cumsum()).tolist()


def test_a_backtest_has_the_seasonal_baseline_if_it_has_a_year(long, waves):
    table = long(waves("a", 70, period=52), 7)
    settings = {"backtest_from": table["date"][45], "cumulative": False}
    assert "seasonal" in drift(table, **settings).summary()["backtest"]["relative_wis"]
    assert "seasonal" not in drift(table[:52], **settings).summary()["backtest"]["relative_wis"]
    with pytest.raises(InputError, match="more than a year"):
        drift(table[:52], model="seasonal")


def test_totals_above_float32_stay_exact(long):
    totals = 2**31 + 1 + 3 * np.arange(40)
    result = drift(long({"a": totals}), horizon=2)
    assert result.model.totals == (True,)
    assert medians(result) == [totals[-1] + 3, totals[-1] + 6]


@pytest.mark.parametrize(
    ("ending", "rule"),
    [([NAN, 100], "missing_values"), ([100, -40], "corrections")],
)
def test_a_faulty_week_is_counted_and_makes_no_trend(long, ending, rule):
    result = drift(long({"a": [100] * 10 + ending}, days=7))
    assert medians(result) == [100] * 4
    assert {name: count for name, count in result.rules.items() if count} == {rule: 1}


def test_a_zero_is_a_zero_except_to_a_model_stored_by_the_first_release(long):
    table = long({"a": [100] * 11 + [0]}, days=7)
    result = drift(table, model="persistence", horizon=1)
    assert medians(result) == [0]
    stored = dataclasses.replace(result.model, method=1)
    assert stored.predict(table)["prediction"].tolist() == [100]


def test_a_total_goes_on_from_its_correction_and_over_a_gap(long):
    totals = 10.0 * np.arange(30)
    corrected, gap = totals - 500 * (np.arange(30) == 29) + 1000, totals.copy()
    gap[[26, 27, 29]] = NAN
    result = drift(long({"corrected": corrected, "gap": gap}, 7), horizon=1, cumulative=True)
    assert medians(result) == [800, 300]


@pytest.mark.parametrize("days", [1, 7])
@pytest.mark.parametrize("slip", [[0, 1], [0, 0, 0, 1], [1, 0], [0.9, 1], [0.9, NAN, 1], [0.97, 1]])
def test_a_slip_in_a_total_is_no_wave(long, days, slip):
    totals = 100.0 * np.arange(1, 61)
    totals[-len(slip) :] *= slip
    assert medians(drift(long({"a": totals}, days), horizon=2, cumulative=True)) == [6100, 6200]


def test_growth_after_a_lasting_correction_is_no_rebound(long):
    totals = np.cumsum([100] * 30 + [-300, 100, 150, 250])
    result = drift(long({"a": totals}, 7), horizon=1, cumulative=True)
    assert (medians(result), result.rules["corrections"]) == ([totals[-1] + 250], 1)


@pytest.mark.parametrize(
    ("values", "days", "start", "weekly"),
    [
        (np.round(200 + 5000 * np.exp(-(((np.arange(90) - 60) / 25) ** 2))), 1, 40, False),
        (np.round(200 + 5000 * np.exp(-(((np.arange(120) - 85) / 40) ** 2))), 1, 70, True),
        (np.arange(30).cumsum(), 7, 13, False),
    ],
    ids=["wave", "wave in weeks", "weekly total"],
)
def test_every_origin_reads_the_table_as_a_run_on_that_day_would(long, values, days, start, weekly):
    table, settings = long({"a": values}, days), {"horizon": 2, "weekly": weekly}
    result = drift(table, backtest_from=table["date"][start], **settings)
    assert result.model.totals == (days == 7,)
    assert result.rules["origins_read_otherwise"] > 0
    for date, cases in result.cases.groupby("reference_date"):
        try:
            live = drift(table[table["date"] <= date], **settings)
        except InputError as question:  # steady growth leaves it open, and the user knows
            assert "cumulative=False" in str(question)
            live = drift(table[table["date"] <= date], cumulative=False, **settings)
        np.testing.assert_array_equal(result.quantiles[cases.index], live.quantiles)


def test_counts_from_a_list_of_cases_have_zeros_where_they_have_no_row(long):
    counts = np.random.default_rng(0).poisson(0.4, (8, 60))
    counts[:, 0] = counts[0, -1] = 1
    table = long(dict(enumerate(counts)))
    listed = table[table["count"] > 0]
    result = drift(listed)
    pd.testing.assert_frame_equal(result.forecast, drift(table).forecast)
    pd.testing.assert_frame_equal(result.model.predict(listed), drift(table).model.predict(table))
    assert result.rules["filled_zeros"] == np.sum(counts == 0)
    assert drift(listed, fill_zeros=False).rules["missing_values"] == np.sum(counts == 0)
    assert drift(table.drop(index=[20, 21])).rules["missing_values"] == 2


@pytest.mark.parametrize("total", [False, True])
def test_working_days_make_whole_weeks(long, total):
    table = long({"a": [10] * 7 * 15})
    table = table[table["date"].dt.day_of_week < 5]
    table["count"] = table["count"].cumsum() if total else table["count"]
    result = drift(table, weekly=True, horizon=1)
    assert (medians(result), result.rules["incomplete_weeks"]) == ([800 if total else 50], 0)
    assert result.summary()["reference_date"] == "2021-04-17"  # the day after the last Friday
    assert drift(table[:-1], weekly=True).summary()["reference_date"] == "2021-04-10"


def test_series_too_short_or_too_old_are_left_out_and_counted(long):
    series = {"ended": [5] * 7, "late": [NAN] * 11 + [5], "whole": [5] * 12, "zero": [0] * 12}
    result = drift(long(series, days=7))
    assert set(result.cases["location"]) == {"whole", "zero"}
    assert (result.rules["series_left_out"], result.rules["all_zero_series"]) == (2, 1)


def test_a_series_that_is_often_negative_may_stay_so(long):
    result = drift(long({"a": -np.arange(12) / 2}, days=7), horizon=1)
    assert (medians(result), result.rules["signed_series"]) == ([-6], 1)


def test_an_incomplete_last_week_is_left_out(long):
    table = long({"a": [70] * 12 + [20]}, days=7)
    table.loc[12, "date"] -= pd.Timedelta(days=2)
    daily = long({"a": [10] * (1 + 7 * 11 + 5)})
    for result in drift(table), drift(daily, weekly=True):
        assert (medians(result), result.rules["incomplete_weeks"]) == ([70] * 4, 1)
        assert result.summary()["reference_date"] == "2021-03-20"


def test_row_order_and_absent_rows_change_nothing(long, waves):
    table = long(waves("abc", 50))
    table.loc[[20, 70], "count"] = NAN
    pd.testing.assert_frame_equal(
        drift(table).forecast, drift(table.dropna().sample(frac=1, random_state=0)).forecast
    )


def test_a_jhu_table_is_read_by_row_or_summed_by_country():
    days = pd.date_range("2020-01-22", periods=40)
    labels = {"Province/State": ["", "X", "Y"], "Country/Region": ["A", "B", "B"], "Lat": [1, 2, 3]}
    counts = {f"{d.month}/{d.day}/20": i * np.array([1, 2, 5]) for i, d in enumerate(days)}
    table, settings = pd.DataFrame(labels | counts), {"model": "drift", "horizon": 1}
    rows = covjax.forecast(table, **settings)
    assert (list(rows.cases["location"]), medians(rows)) == (["A", "X, B", "Y, B"], [40, 80, 200])
    countries = covjax.forecast(table, unit="Country/Region", **settings)
    assert (medians(countries), countries.rules["summed_rows"]) == ([40, 280], 1)
    for unit in None, "Country/Region":
        past = covjax.forecast(table.iloc[:, :-1], unit=unit, **settings)
        assert covjax.score(past.forecast, table).summary()["absolute_error"] == 0


@pytest.mark.parametrize(("days", "horizon", "needed"), [(7, 4, 10), (1, 14, 35)])
def test_the_history_that_is_asked_for_is_enough(long, days, horizon, needed):
    with pytest.raises(InputError, match=f"needs {needed} .* has {needed - 1}"):
        drift(long({"a": [5] * (needed - 1)}, days), horizon=horizon)
    assert len(drift(long({"a": [5] * needed}, days), horizon=horizon).cases) == horizon


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"unit": None}, "tells them apart"),
        ({"time": None}, "time="),
        ({"time": "day"}, "need dates"),
        ({"features": ["count"]}, "named twice"),
        ({"horizon": 0}, "horizon="),
        ({"horizon": 10**9}, "lower horizon="),
        ({"model": "arima"}, "Choose from blend"),
        ({"backtest_from": "01/02/2021"}, "a date such as"),
        ({"backtest_from": "2021-01-05"}, "between 2021-02-05 and 2021-02-19"),
        ({"backtest_from": "2022-01-05"}, "between 2021-02-05 and 2021-02-19"),
    ],
)
def test_mistakes_are_named(long, waves, settings, message):
    with pytest.raises(InputError, match=message):
        drift(long(waves("ab", 50)).assign(day=np.arange(100)), **settings)


def test_other_calendars_are_refused(long):
    with pytest.raises(InputError, match="30 days apart"):
        drift(long({"a": [1] * 40}, days=30))
    table = long({"a": [1] * 20}, days=7)
    table.loc[5, "date"] += pd.Timedelta(days=1)
    with pytest.raises(InputError, match="Saturdays, but 'a' has 2021-02-07"):
        drift(table)


@pytest.mark.parametrize("too_narrow", [0.5, 1, 2.5])
def test_recalibration_finds_the_true_width(too_narrow):
    outcomes = np.random.default_rng(0).logistic(0, too_narrow, (4000, 1))
    quantiles = np.tile(np.log(LEVELS / (1 - LEVELS)), (4000, 1, 1))
    factors = calibration.factors_at(9, {8: calibration.tally(quantiles, outcomes)}, week=1)
    np.testing.assert_allclose(factors[[1, 6, -2]], too_narrow, rtol=0.15)
