import dataclasses
import json

import jax
import numpy as np
import pandas as pd
import pytest

import covjax
from covjax.data import read_table, write_csv
from covjax.metrics import LEVELS, MEDIAN

COLUMNS = {"target": "count", "time": "date", "unit": "place", "seeds": 1}
OPTIONS = [word for name, value in COLUMNS.items() for word in (f"--{name}", value)]


def spoil(values, random):
    """Missing reports, corrections and zeros."""
    faults = random.choice([np.nan, -30, 0, 1], len(values), p=[0.04, 0.02, 0.04, 0.9])
    return np.where(faults == 1, values, faults)


@pytest.mark.parametrize(
    ("days", "length", "start", "cut", "cumulative"),
    [(7, 24, 14, 17, False), (1, 60, 35, 49, True)],
)
def test_the_future_changes_no_earlier_forecast(long, waves, days, length, start, cut, cumulative):
    random = np.random.default_rng(1)
    series = {p: spoil(values, random) for p, values in waves("bcd", length).items()}
    if cumulative:
        series = {p: np.nancumsum(values) + 0 * values for p, values in series.items()}
    table = long(series, days).assign(lead=lambda t: random.poisson(100, len(t)).astype(float))
    first, last = table["date"][start], table["date"][cut]
    future = table["date"] > last
    changed = table.copy()
    changed.loc[future, ["count", "lead"]] = random.normal(0, 1e6, (future.sum(), 2))
    changed = pd.concat([changed, changed[future & (table["place"] == "b")].assign(place="a")])
    settings = COLUMNS | {"features": ["lead"], "horizon": 3, "cumulative": cumulative}
    before, after = (
        covjax.forecast(t, backtest_from=first, **settings).forecast for t in (table, changed)
    )
    early = before[before["reference_date"] <= last]
    pd.testing.assert_frame_equal(early, after[: len(early)], check_exact=True)
    assert not np.array_equal(before["value"].tail(23), after["value"].tail(23))
    # And the backtest's forecast is the one that a run on that day would have made.
    live = covjax.forecast(table[~future], **settings).forecast
    assert live["value"].tolist() == early["value"][early["reference_date"] == last].tolist()


@pytest.mark.slow
def test_a_leading_indicator_is_used_and_intervals_hold(long):
    random = np.random.default_rng(0)
    lead = 1000 * np.exp(random.normal(0, 0.3, (30, 41)).cumsum(1))
    table = long(dict(enumerate(random.poisson(lead[:, :-1]))), 7)
    table["lead"] = lead[:, 1:].round().ravel()
    settings = COLUMNS | {"horizon": 1, "backtest_from": table["date"][30]}
    alone, led = (
        covjax.forecast(table, features=features, **settings).backtest().iloc[0]
        for features in ([], ["lead"])
    )
    assert led["wis_log"] < alone["wis_log"] / 2
    assert 0.9 < alone["coverage_95"] < 0.99
    assert 0.4 < alone["coverage_50"] < 0.6


def test_weekends_and_their_backlog_are_forecast(long):
    expected = 200 * np.tile([0, 0, 3, 1, 1, 1, 1], 9) * np.exp(np.arange(63) / 50)
    table = long({p: np.random.default_rng(p).poisson(expected[:56]) for p in range(5)})
    result = covjax.forecast(table, horizon=7, **COLUMNS)
    np.testing.assert_allclose(result.quantiles[:7, MEDIAN], expected[56:], rtol=0.1)


def test_totals_never_fall_and_large_ones_keep_their_digits(long, waves):
    series = {p: values.cumsum() for p, values in waves("ab", 50).items()}
    series["b"][-3:] -= 2000
    series |= {"huge": 2**40 + 1 + 5 * np.arange(50), "zero": np.zeros(50)}
    paths = covjax.forecast(long(series), **COLUMNS).quantiles.reshape(4, 14, len(LEVELS))
    rises = paths - np.array([values[-1] for values in series.values()])[:, None, None]
    assert min(rises.min(), np.diff(rises, axis=1).min(), np.diff(rises, axis=2).min()) == 0
    assert 4 <= rises[2, 0, MEDIAN] <= 6
    assert not rises[3].any()


def test_a_table_of_zeros_is_forecast_as_zeros(long):
    assert not covjax.forecast(long({"a": [0] * 12}, 7), **COLUMNS).quantiles.any()


def test_rates_are_forecast_alike_in_any_unit(long, waves):
    table = long(waves("ab", 14), 7)
    small, large = (
        covjax.forecast(table.assign(count=(table["count"] + 0.3) * k), **COLUMNS).quantiles / k
        for k in (2.0**-20, 1)
    )
    np.testing.assert_allclose(small, large, rtol=1e-3)


@pytest.mark.parametrize("model", ["cnn", "lstm", pytest.param("gru", marks=pytest.mark.slow)])
def test_every_network_follows_growth_and_can_be_saved(long, tmp_path, model):
    expected = 1000 * np.exp(0.2 * np.arange(13))
    table = long({p: np.random.default_rng(p).poisson(expected[:12]) for p in range(20)}, 7)
    result = covjax.forecast(table, horizon=1, model=model, cumulative=False, **COLUMNS)
    np.testing.assert_allclose(result.quantiles[:, MEDIAN], expected[-1], rtol=0.06)
    covjax.save(result.model, tmp_path)
    again = covjax.load(tmp_path).predict(table).set_index("location")["prediction"]
    assert again[result.cases["location"]].tolist() == result.quantiles[:, MEDIAN].tolist()


def test_forecast_score_and_predict_agree_on_awkward_locations(cli, long, waves, tmp_path):
    places = ["NA", "=1+1", "01001", "1001", "<b>$x^$</b>"]
    write_csv(long(waves(places, 20), 7), tmp_path / "counts.csv")
    run = ["forecast", "counts.csv", *OPTIONS, "--backtest-from", "2021-04-17", "--out", "f"]
    summary = cli(*run, "--json").json
    written = read_table(tmp_path / "f/forecast.csv")
    assert ",".join(written.columns) == (
        "reference_date,target,horizon,target_end_date,location,output_type,output_type_id,value"
    )
    assert set(written.keys("location")) == set(places)
    assert written.numbers("value").min() >= 0
    assert "<b>$" not in (tmp_path / "f/report.html").read_text()

    scored = cli("score", "f/forecast.csv", "--truth", "counts.csv", "--json").json
    backtest = summary["backtest"]
    assert scored["forecasts"] == backtest["models"]["blend"]["forecasts"] == 5 * (4 + 3 + 2 + 1)
    assert scored["wis"] == pytest.approx(backtest["models"]["blend"]["wis"])
    assert scored["relative_wis"] == pytest.approx(backtest["relative_wis"]["persistence"])

    assert cli("predict", "f", "counts.csv", "--out", "p").status == 0
    predicted = read_table(tmp_path / "p/predictions.csv")
    last = written.take(np.arange(len(written) - 20 * 23 + MEDIAN, len(written), 23))
    assert list(predicted.keys("location")[::4]) == places
    assert sorted(
        zip(predicted.keys("location"), predicted.numbers("prediction"), strict=True)
    ) == (sorted(zip(last.keys("location"), last.numbers("value"), strict=True)))


def test_a_source_stands_in_for_a_file(cli, tmp_path):
    columns = ["--target", "cases", "--time", "date", "--unit", "district"]
    cli("forecast", "bundled", *columns, "--model", "drift", "--horizon", 2, "--out", "f")
    summary = json.loads((tmp_path / "f/summary.json").read_text())
    assert (summary["data"], summary["cumulative"]) == ({"name": "bundled", "rows": 30400}, True)
    assert "Wieland" in (tmp_path / "f/report.html").read_text(encoding="utf-8")
    assert read_table(tmp_path / "f/forecast.csv").keys("location")[0] == "01001"


def test_a_diverged_member_leaves_the_forecast_to_the_others(long, waves):
    table = long(waves("ab", 14), 7)
    model = covjax.forecast(table, model="mlp", **COLUMNS | {"seeds": 2}).model
    first_only = np.array([np.nan, 1], np.float32)
    broken = model.networks.replace(
        params=jax.tree.map(lambda leaf: (leaf.T * first_only).T, model.networks.params),
        status=np.array([covjax.Status.DIVERGED, covjax.Status.COMPLETED]),
    )
    found, healthy, none = (
        dataclasses.replace(model, networks=networks).predict(table)["prediction"]
        for networks in (broken, model.networks[1:], broken[:1])
    )
    assert found.tolist() == healthy.tolist()
    assert none.notna().all()


def test_a_jump_from_nothing_is_not_repeated(long):
    result = covjax.forecast(long({"a": [0] * 10 + [3, 30_000]}, 7), horizon=1, **COLUMNS)
    assert result.quantiles[0, 0] < 30_000 < result.quantiles[0, -1] < 100 * 30_000
