"""Series that move less than epidemics do, whose future is known by construction."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import covjax
from covjax import InputError
from covjax.analyses.forecast import patterns, rolling
from covjax.data.sources import SOURCES
from covjax.metrics import MEDIAN

LOW, HIGH = 1, -2


def table(values, frequency):
    dates = pd.date_range("2021-01-01", periods=len(values), freq=frequency)
    return pd.DataFrame({"date": dates, "value": values})


def forecast(values, frequency="MS", **settings):
    settings = {"horizon": 12, "cumulative": False, "seeds": 1} | settings
    return covjax.forecast(table(values, frequency), "value", time="date", **settings)


def coverage(length):
    return 97 / (1 + np.exp(-(np.arange(length) / length - 0.35) * 11))


@pytest.mark.parametrize("frequency", ["D", "7D", "MS"])
@pytest.mark.parametrize("cumulative", [False, True])
@pytest.mark.parametrize(("length", "unit"), [(14, 1), (24, 0.01), (36, 1000)])
def test_a_series_that_levels_off_stays_level(frequency, cumulative, length, unit):
    values = coverage(length).round(1) * unit
    medians = forecast(values, frequency, cumulative=cumulative).quantiles[:, MEDIAN]
    np.testing.assert_allclose(medians / unit, 97, atol=1.5)


@pytest.mark.parametrize("seed", range(4))
def test_a_noisy_plateau_with_gaps_stays_level(seed):
    values = (coverage(36) + np.random.default_rng(seed).normal(0, 0.3, 36)).clip(0).round(1)
    values[[20, 29, 30]] = np.nan
    np.testing.assert_allclose(forecast(values).quantiles[:, MEDIAN], 97, atol=2)


@pytest.mark.parametrize("frequency", ["D", "7D", "MS"])
def test_a_smooth_series_gets_narrow_intervals_that_hold(frequency):
    values = 1000 + 5 * np.arange(52) + np.random.default_rng(0).normal(0, 2, 52)
    quantiles = forecast(values[:40], frequency).quantiles
    assert np.all((quantiles[:, LOW] < values[40:]) & (values[40:] < quantiles[:, HIGH]))
    assert np.all(quantiles[:, HIGH] - quantiles[:, LOW] < 0.08 * values[40:])


def test_steady_daily_growth_goes_on():
    means = 100 * np.exp(0.1 * np.arange(35))
    counts = np.random.default_rng(0).poisson(means[:21], (8, 21))
    medians = [forecast(own, "D", horizon=14).quantiles[-1, MEDIAN] for own in counts]
    assert np.median(medians) == pytest.approx(means[-1], rel=0.2)


@pytest.mark.parametrize("horizon", [12, 60])
def test_a_regular_season_is_repeated(horizon):
    season = 9000 + 900 * np.sin(np.arange(12) / 2) + 400 * (np.arange(12) == 6)
    values = np.resize(season, 60) + np.random.default_rng(0).normal(0, 60, 60)
    medians = forecast(values, horizon=horizon).quantiles[:, MEDIAN]
    np.testing.assert_allclose(medians, np.resize(season, horizon), rtol=0.02)


def test_each_series_is_judged_alone_and_a_late_one_reaches_further(long, waves):
    line = 500.0 + 10 * np.arange(30)
    series = waves("abc", 30) | {"line": line, "late": [*line[:-2], np.nan, np.nan]}
    result = covjax.forecast(long(series, 7), "count", time="date", unit="place", seeds=1)
    for place in ("line", "late"):
        medians = result.quantiles[result.cases["location"] == place, MEDIAN]
        np.testing.assert_allclose(medians, [800, 810, 820, 830], rtol=0.01)
    wave = result.quantiles[result.cases["location"] == "a"]
    assert np.all(wave[:, HIGH] > 1.2 * wave[:, LOW])


def test_the_patterns_agree_with_the_textbook_formulas():
    changes, count = np.random.default_rng(0).normal(0.02, 0.01, (1, 9)), 9
    covariances = patterns._covariance("week", np.r_[np.arange(count), -1, -2])
    fits, means = [], []
    for covariance in covariances:
        past = covariance[:count, :count]
        # Student's t with next to no degrees of freedom has Jeffreys' prior on its size.
        fits.append(scipy.stats.multivariate_t(shape=past, df=1e-14).logpdf(changes[0]))
        means.append(np.cumsum(covariance[count:, :count] @ np.linalg.solve(past, changes[0])))
    expected = scipy.special.softmax(fits) @ np.array(means)
    fitted = patterns.patterns("week", 2).newest(count)
    found, _ = fitted.predict(changes, np.array([count]), np.zeros(1))
    np.testing.assert_allclose(found[0, :2], expected, rtol=1e-3)


def test_a_maximum_holds_in_backtests_and_stored_models(tmp_path):
    values = 40.5 + 2 * np.arange(30)
    result = forecast(values, maximum=100, backtest_from="2023-01-01")
    assert result.quantiles.max() == result.quantiles[-1, MEDIAN] == 100
    covjax.save(result.model, tmp_path)
    assert covjax.load(tmp_path).predict(table(values, "MS"))["quantile_0.99"].max() == 100
    with pytest.raises(InputError, match=r"a month with 98\.5, which maximum=90 rules out"):
        forecast(values, maximum=90)


def test_months_cannot_be_made_weekly():
    with pytest.raises(InputError, match="cannot be split into weeks"):
        forecast(coverage(24), weekly=True)


@pytest.mark.slow
def test_a_table_of_daily_epidemics_loses_nothing(monkeypatch):
    districts = SOURCES["bundled"].load().query("state == '05' and date <= '2020-05-10'")
    settings = {"time": "date", "unit": "name", "backtest_from": "2020-04-12", "seeds": 1}

    def score():
        return covjax.forecast(districts, "cases", **settings).backtest()["wis"][0]

    found = score()
    monkeypatch.setattr(rolling, "steadied", lambda quantiles, *_: quantiles)
    assert found < 1.03 * score()
