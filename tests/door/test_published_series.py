"""Made-up series in the forms in which surveillance data are published."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covjax
from covjax import InputError
from covjax.analyses.forecast.totals import is_running_total
from covjax.data import as_table, read_table
from covjax.metrics import MEDIAN

HERE = Path(__file__).parent


def forecast(table, time="date", target="cases", reading=None, **options):
    if isinstance(table, str):
        table = read_table(next(HERE.glob(f"*/{table}")), **(reading or {}))
    options = {"model": "persistence", "horizon": 1} | options
    return covjax.forecast(table, target=target, time=time, **options)


def medians(result):
    return dict(zip(result.cases["location"], result.quantiles[:, MEDIAN], strict=True))


def dates(*cells, name="t", **conventions):
    table = as_table(pd.DataFrame({name: cells}), **conventions)
    return table.dates(name).astype(str).tolist()


@pytest.mark.parametrize(("file", "code"), [("minus99.csv", "-99"), ("less.csv", "<3")])
def test_suppression_codes_are_a_question_and_then_missing(file, code):
    with pytest.raises(InputError, match=f"'{code}'.*missing="):
        forecast(file, unit="location")
    result = forecast(file, unit="location", reading={"missing": code})
    assert all(1 <= median <= 8 for median in medians(result).values())


@pytest.mark.parametrize("unit", ["region,age", ["region", "age"]])
def test_a_key_can_have_several_columns(unit):
    found = medians(forecast("strata.csv", "week", unit=unit))
    assert (len(found), found["South, 00+"]) == (8, 110)
    with pytest.raises(InputError, match="unit='region,age'"):
        forecast("strata.csv", "week", unit="region")


@pytest.mark.parametrize("label", ["Total", "All"])
def test_a_total_is_never_added_to_its_parts(label):
    provinces = pd.read_csv(HERE / "tables/wide_subtotals.csv").replace("Total", label)
    assert forecast(provinces, None, unit="country").panel.values[0, 0].tolist() == [161, 161]


def test_a_total_that_its_parts_only_come_near_needs_its_label():
    wide = pd.read_csv(HERE / "series/strata_wide.csv")
    assert forecast(wide, None, unit="region").panel.values[0, -1, 0] == 120
    wide.iloc[0, 2:] = wide.iloc[1:4, 2:].sum() + 3  # some cases have no known age
    with pytest.raises(InputError, match=r"row 0.*keep_sums="):
        forecast(wide.replace("Total", "00+"), None, unit="region")


@pytest.mark.parametrize(
    ("file", "time"),
    [
        ("year_dash_week.csv", "year_week"),
        ("yearweek.csv", "epiweek"),
        ("year_and_week.csv", "year,week"),
    ],
)
def test_numbered_weeks(file, time):
    panel = forecast(file, time).panel
    assert (panel.period, panel.length) == ("week", 40)
    assert panel.date(39) == datetime.date.fromisocalendar(2021, 15, 1)
    assert str(forecast(file, time, reading={"weeks": "mmwr"}).panel.date(39)) == "2021-04-17"


def test_the_53rd_week_tells_the_calendar():
    assert dates(201452, 201453, 201501) == ["2014-12-27", "2015-01-03", "2015-01-10"]
    assert dates(201552, 201553, 201601) == ["2015-12-21", "2015-12-28", "2016-01-04"]
    assert dates(201551, 201552, 201601) == ["2015-12-26", "2016-01-02", "2016-01-09"]
    with pytest.raises(InputError, match="weeks="):
        dates(201520, 201521)
    with pytest.raises(InputError, match="week or a month"):
        dates("2021-01", "2021-02", name="year_week")


def test_a_search_does_not_ignore_the_year():
    file, options = HERE / "series/year_and_week.csv", {"models": ["linear"]}
    with pytest.raises(InputError, match="time='year,week'"):
        covjax.search(file, "cases", time="week", **options)
    rows = covjax.search(file, "cases", time="year,week", **options).rows
    assert rows["fold"].tolist()[-8:] == ["held out"] * 8


@pytest.mark.parametrize(
    ("file", "time", "following"),
    [
        ("weeks-from-1-jan.csv", "week", ["2023-01-01", "2023-01-08"]),
        ("monthly.csv", "month", ["2023-01-01", "2023-02-01"]),
        ("epoch.csv", "Meldedatum", ["2020-05-19", "2020-05-20"]),
    ],
)
def test_other_calendars(file, time, following):
    result = forecast(file, time, horizon=2)
    assert result.cases["target_end_date"].astype(str).tolist() == following
    assert not np.isnan(result.panel.values).any()


def test_months_in_other_spellings():
    for cells in (["Dec 2020", "Jan 2021"], ["12/2020", "1/2021"], [202012, 202101]):
        assert dates(*cells) == ["2020-12-01", "2021-01-01"]
    ends = pd.DataFrame({"date": pd.date_range("2019-01-31", periods=25, freq="ME"), "cases": 5})
    assert str(forecast(ends).cases["target_end_date"][0].date()) == "2021-02-28"


def test_midnights_in_utc_need_their_zone():
    with pytest.raises(InputError, match="timezone="):
        forecast("berlin_utc.csv")
    panel = forecast("berlin_utc.csv", reading={"timezone": "Europe/Berlin"}).panel
    dips = pd.DatetimeIndex(panel.date(np.flatnonzero(panel.values[0, :, 0] < 50)))
    assert set(dips.day_name()) == {"Sunday"}
    assert dates(1585519200, timezone="Europe/Berlin") == ["2020-03-30"]


def test_a_key_that_lost_its_zero_is_the_same_key():
    assert list(medians(forecast("lost_zeros.csv", unit="fips"))) == ["01001", "06037"]


@pytest.mark.parametrize("fill_zeros", [True, None])
def test_blanks_that_mean_zero(fill_zeros):
    blank = forecast("blank_is_zero.csv", None, fill_zeros=fill_zeros).panel
    np.testing.assert_array_equal(
        blank.values, forecast("blank_is_zero_clean.csv", None).panel.values
    )


def test_a_closed_province_does_not_end_its_country():
    assert (
        forecast("stopped_province.csv", None, unit="Country/Region").panel.values[0, -1, 0] == 9146
    )
    table = pd.read_csv(HERE / "series/stopped_province.csv")
    table.iloc[0, 30:] = np.nan
    assert forecast(table, None, unit="Country/Region").locations_left_out == ["Aland"]


@pytest.mark.parametrize(
    ("file", "target", "low", "high"),
    [
        ("three_corrections.csv", "total_cases", 2665, 2900),
        ("few_rises.csv", "cumulative_deaths", 51, 53),
        ("rising_new.csv", "new_cases", 238_330, 400_000),
    ],
)
def test_running_totals_are_told_from_growing_counts(file, target, low, high):
    options = {"weekly": True, "model": "drift"}
    [median] = medians(forecast(file, target=target, **options)).values()
    assert low <= median <= high
    for name in ("y", "new_cases", "total_cases"):
        table = pd.read_csv(HERE / "tables" / file).rename(columns={target: name})
        try:
            assert medians(forecast(table, target=name, **options)) == {"all": median}
        except InputError as error:
            assert "cumulative=True or cumulative=False" in str(error)


@pytest.mark.parametrize("seed", range(30))
def test_a_wave_and_its_running_total_are_never_confused(seed):
    rng = np.random.default_rng(seed)
    days = np.arange(rng.integers(40, 200))
    wave = 10 ** rng.uniform(0.5, 4) * np.exp(-(((days / len(days) - 0.5) / 0.25) ** 2))
    counts = rng.poisson(wave * rng.gamma(20, 1 / 20, len(days)))[:, None].astype(float)
    assert not is_running_total(counts)
    assert is_running_total(counts.cumsum(axis=0), "cumulative")


def test_a_location_in_two_spellings_is_not_two_series():
    table = pd.read_csv(HERE / "series/strata.csv").query("age == '00+'")
    table.iloc[5, 1] = "NORTH"
    with pytest.raises(InputError, match="'NORTH' continues the series 'North'"):
        forecast(table, "week", unit="region")
