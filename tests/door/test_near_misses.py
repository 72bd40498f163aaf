"""Tables that come close to one of the door's rules, from either side."""

import numpy as np
import pandas as pd
import pytest

from covjax import InputError
from covjax.analyses.compare.reading import Design, prepare
from covjax.analyses.forecast.records import Columns, read_records
from covjax.analyses.forecast.totals import is_running_total
from covjax.analyses.search.problem import read_problem
from covjax.data import as_table, read_table
from covjax.data.patterns import codes_for_missing


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def read(tmp_path):
    def read(text, **conventions):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return read_table(tmp_path / "t.csv", **conventions)

    return read


def searched(table, features=None, time=None, group=None):
    return read_problem(as_table(table), "y", features, time, group)


def compared(table, unit=None):
    return prepare(as_table(table), Design(target="y", group="g", unit=unit))


@pytest.mark.parametrize(
    "labels", [["2016/17", "2017/18", "2018/19"], ["2010-11", "2011-12"], ["2000-1", "2001-2"]]
)
def test_seasons_and_terms_are_categories(labels):
    assert as_table(pd.DataFrame({"season": labels})).kind("season") == "text"


@pytest.mark.parametrize("seed", range(4))
def test_a_category_called_total_is_no_sum(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"knee": rng.choice(["Total", "Partial"], 120)})
    table = table.assign(clinic=rng.integers(30, size=120), age=rng.integers(40, 90, 120))
    assert (
        len(searched(table.assign(y=rng.poisson(5 + 5 * (table["knee"] == "Total")))).table) == 120
    )


def test_totals_that_are_rounded_or_have_a_suppressed_part(rng):
    parts = pd.DataFrame({"x": rng.normal(size=30), "y": rng.integers(500, 900, 30).astype(float)})
    table = pd.concat([pd.DataFrame({"x": [0.0], "y": parts["y"].sum() + 1}), parts])
    assert len(searched(table).table) == 30
    table.iloc[5, 1] = np.nan
    with pytest.raises(InputError, match=r"row 0.*keep_sums="):
        searched(table)


@pytest.mark.parametrize(("people", "visits"), [(10, 8), (20, 30)])
def test_few_patients_with_many_visits_stay_in_their_folds(people, visits, rng):
    who = np.arange(people).repeat(visits)
    table = pd.DataFrame(
        {"who": who, "w": rng.normal(size=people)[who], "x": rng.normal(size=len(who))}
    )
    table["y"] = 3 * rng.normal(size=people)[who] + table["x"]
    assert searched(table, ["x", "w"]).cv == "group"
    with pytest.raises(InputError, match=r"unit='patient'.*cv='shuffled'"):
        searched(table.rename(columns={"who": "patient"}).drop(columns="w"), ["x"])


@pytest.mark.parametrize(
    "text",
    [
        'a,temp\n"2,962","36,5"\n"3,410","37,1"\n',
        "a;rate\n1,234;1.5\n12,517;2.5\n",
        'a,Rate\n1.234,"1,5"\n12.517,"2,5"\n',
        "a\tb\n1.250\tx\n2\ty\n3.512\tz\n",
    ],
)
def test_a_file_that_breaks_its_formats_habit_is_a_question(read, text):
    with pytest.raises(InputError, match="decimal="):
        read(text).numbers("a")


def test_running_totals_with_few_rises_or_two_corrections(rng):
    corrected = np.cumsum([*rng.poisson(50, 30), -1, -2, *rng.poisson(50, 30)])
    for values in (corrected, np.repeat([30, 34, 35, 46, 57], 15)):
        assert is_running_total(values[:, None].astype(float))
    smoothed = np.round(500 * 1.04 ** np.arange(50))[:, None]
    assert not is_running_total(smoothed, "new_cases")


@pytest.mark.parametrize("seed", range(8))
def test_a_population_that_confounds_is_never_dropped_unasked(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(100_000, 999_999, 40)
    table = pd.DataFrame({"population": size, "g": size + rng.normal(0, 3e5, 40) > 5e5})
    try:
        assert compared(table.assign(y=size / 4e5 + rng.normal(size=40))).covariates == [
            "population"
        ]
    except InputError as question:
        assert "features=" in str(question)


@pytest.mark.parametrize(
    ("odd", "codes"),
    [
        ([-99, -98], [-99, -98]),
        ([-99, -99, -3], [-99]),
        ([-99.9] * 3, [-99.9]),
        ([-5] * 10, [-5]),
        ([9999], [9999]),
        ([777, 777, 999, 999], [777, 999]),
        ([-3, -1], []),
        ([77] * 40, []),
        ([-1] * 3 + [0] * 5, []),
    ],
)
def test_codes_for_missing(odd, codes):
    assert codes_for_missing(np.array([*range(1, 13), *odd], float)) == codes


@pytest.mark.parametrize("numbers", [2001 + np.arange(60), 10 * np.arange(60), np.arange(60) ** 2])
def test_any_serial_number_of_a_sorted_target_is_a_question(numbers, rng):
    table = pd.DataFrame({"case_no": numbers, "x": rng.normal(size=60)})
    with pytest.raises(InputError, match="looks like a numbering"):
        searched(table.assign(y=np.sort(rng.normal(size=60))))


def test_a_numbered_week_is_an_axis(rng):
    table = pd.DataFrame({"week_no": np.arange(60), "x": rng.normal(size=60)})
    assert "week_no" in searched(table.eval("y = week_no + 5 * x")).encoding.columns


@pytest.mark.parametrize("zone", ["Europe/London", "Pacific/Auckland", "Asia/Kolkata"])
@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%SZ", "%a, %d %b %Y %H:%M:%S GMT"])
def test_midnights_of_any_zone(zone, form):
    days = pd.date_range("2021-06-01", periods=200, tz=zone)
    frame = pd.DataFrame({"t": days.tz_convert("UTC").strftime(form)})
    with pytest.raises(InputError, match="timezone="):
        as_table(frame).dates("t")
    assert as_table(frame, timezone=zone).dates("t").tolist() == list(days.date)


@pytest.mark.parametrize("first", ["under five,NA", "Infant,s", "*,*"])
def test_a_first_row_without_numbers_is_not_always_units(read, first):
    assert len(read(f"age,cases\n{first}\n5-9,2\n10-14,4\n")) == 3


def test_keys_that_differ_stay_apart():
    table = as_table(pd.DataFrame({"a": ["N", ""], "b": ["", "N"], "c": ["01", "00001"]}))
    assert len(set(table.keys("a,b"))) == len(set(table.keys("c"))) == 2


def test_sites_confound_whether_or_not_patients_are_named(rng):
    site, sick = np.arange(700) % 70, rng.random(70)
    table = pd.DataFrame({"p": np.arange(700), "site": [f"s{i}" for i in site]})
    table = table.assign(g=rng.random(700) < sick[site], y=9 * sick[site] + rng.normal(size=700))
    with pytest.raises(InputError, match="categories='site'"):
        compared(table, unit="p")


def test_blanks_after_the_last_report_are_not_zeros_unasked(rng):
    counts = np.append(rng.poisson(1, 80), [2, 0, 0]).astype(float)
    table = pd.DataFrame({"t": pd.date_range("2021-01-01", periods=83), "y": counts})
    values = read_records(as_table(table.replace(0, np.nan)), Columns("y", "t")).values[:, 0]
    np.testing.assert_array_equal(values, [*counts[:-2], np.nan, np.nan])


def test_python_takes_lists_as_the_command_line_spells_them(rng):
    table = pd.DataFrame(rng.normal(size=(30, 4)), columns=list("abcy")).assign(u=np.arange(30) % 9)
    assert searched(table, "a,b").encoding.columns == ["a", "b"]
    assert searched(as_table(table, ignore="a,B"), group=table.columns[-1:]).encoding.columns == [
        "c"
    ]
    assert as_table(table, missing="-99,-88").conventions.missing == ("-99", "-88")


def test_odd_dtypes_and_lists_do_not_stop_the_other_columns(rng):
    table = pd.DataFrame({"a": rng.normal(size=30).astype(">f8"), "b": 1e300 * rng.random(30)})
    table = table.assign(y=rng.normal(size=30).astype(np.longdouble), c=list(rng.random((30, 2))))
    assert searched(table).encoding.columns == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('a,b\n"x\n\nz",2\n,\nz,4\n', [2, 3, 4]),
        ("a,b\n1,2\n\n5,6\r", [2, 4]),
        ("a,b\n1,2\n  \n5,6\n", [2, 4]),
    ],
)
def test_rows_keep_their_numbers_where_lines_are_not_rows(read, text, rows):
    table = read(text)
    assert table.aligned(pd.DataFrame({"b": table.numbers("b")}))["row"].tolist() == rows


def test_a_year_without_its_week_is_missing():
    table = as_table(pd.DataFrame({"MMWR_YEAR": [2022, 2022], "MMWR_WEEK": [20, None]}))
    assert table.dates("MMWR_YEAR,MMWR_WEEK").astype(str).tolist() == ["2022-05-21", "NaT"]
