import datetime
import decimal
import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from covjax.data import as_table, read_table
from covjax.errors import InputError

NAN = np.nan
MARCH_4, APRIL_3 = datetime.date(2020, 3, 4), datetime.date(2020, 4, 3)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "t.csv").write_text(text, "utf-8")
        return read_table(tmp_path / "t.csv", **options)

    return read


def column(*values):
    return as_table(pd.DataFrame({"a": list(values)}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1.234,x\n2.345,y", [1.234, 2.345]),
        ('a,b\n"1,234",x\n"2,345",y', [1234, 2345]),
        ('a,b\n1.234,"1,2"\n2.345,3', [1.234, 2.345]),
        ("a;b\n1,234;x\n2,345;y", [1.234, 2.345]),
        ("a;b\n27.500;9.43\n7;10.1", [27500, 7]),
        ("a;b\n1,234;x\n0,345;y", [1.234, 0.345]),
        ("a;b\n1.234;x\n1.000.000;y", [1234, 1e6]),
        ("a;b\n1.200;x\n7;y", [1200, 7]),
        ("a;b\n48.13;1,5\n11.5;2,5\n9.125;3,5", [48.13, 11.5, 9.125]),
        ("a;b\n1'234.5;x\n12,34,567;y", [1234.5, 1234567]),
        ("a;b\n1,5E-3;x\n+2;y\n,5;z", [0.0015, 2, 0.5]),
        ("a\n987\n1.234\n12.500", [987, 1234, 12500]),
        ("a\n1,5\n2,25\n3", [1.5, 2.25, 3]),
        ("a;b, mg\n1;2,5\n2;3,5", [1, 2]),
        ("a\n1.234\n12.500", [1.234, 12.5]),
        ("a;b\n12,5 %;x\n0;y\n-50%;z\n#NV;w", [0.125, 0, -0.5, NAN]),
        ("a;b\n1.234,50 €;x\n-3\xa0€;y", [1234.5, -3]),
        ('a,b\n"$1,234",x\n-$3.50,y', [1234, -3.5]),
        ("a,b\nNA,x\n.,y\n#N/A,z\n,w\n 3 ,v", [NAN, NAN, NAN, NAN, 3]),
    ],
)
def test_numbers(read, text, expected):
    assert_array_equal(read(text).numbers("a"), expected)


@pytest.mark.parametrize(
    ("separator", "mark", "other"), [(";", ".", ","), ("\t", ".", ","), ("\t", ",", ".")]
)
def test_an_ambiguous_mark_names_the_option_that_settles_it(read, separator, mark, other):
    text = f"a{separator}b\n1{mark}234{separator}x\n56{mark}789{separator}y"
    with pytest.raises(InputError, match=r"row 2: '1.234'.*decimal="):
        read(text).numbers("a")
    assert read(text, decimal=mark).numbers("a").tolist() == [1.234, 56.789]
    assert read(text, decimal=other).numbers("a").tolist() == [1234, 56789]


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("n;lon\n27.596;9.43\n346;10.1", [27596, 346]),
        ("Fälle;lon\n27.596;9.43\n6.224;10.1", [27596, 6224]),
        ("n,lon\n27.596,9.43\n346,10.1", [27596, 346]),
    ],
)
def test_another_columns_points_do_not_turn_counts_into_decimals(read, text, counts):
    table = read(text)
    with pytest.raises(InputError, match=r"row 2: '27\.5.*decimal="):
        table.numbers(table.columns[0])
    table = read(text, decimal=",")
    assert [table.numbers(name).tolist() for name in table.columns] == [counts, [9.43, 10.1]]


@pytest.mark.parametrize(
    ("separator", "form"), [*itertools.product(",;\t", [None, "%g"]), (",", "%.3f")]
)
def test_honest_three_decimals_need_no_option(read, separator, form):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.uniform(1, 900, 200), "b": rng.normal(size=200)}).round(3)
    table = read(frame.to_csv(sep=separator, float_format=form, index=False))
    assert_array_equal(table.numbers("a"), frame["a"])


@pytest.mark.parametrize(("cell", "problem"), [("7", "lacks the %"), ("7 €", "is not a number")])
def test_a_cell_without_the_columns_unit_is_named(cell, problem):
    with pytest.raises(InputError, match=f"row 2: '{cell}' {problem}"):
        column("5%", "6%", cell).numbers("a")


def test_a_name_that_a_comma_has_cut_is_explained(read):
    with pytest.raises(InputError, match='"Alter, Jahre"'):
        read("Alter, Jahre;y;z\n1;2;3\n").column("Alter")


def test_one_slip_does_not_turn_thousands_into_decimals(read):
    table = read("a;b\n1.200;0,5\n35.000;1,5\n4.50;2,5\n")
    with pytest.raises(InputError, match="decimal="):
        table.numbers("a")
    with pytest.raises(InputError, match=r"row 4: '4\.50'"):
        table.written_with(decimal=",").numbers("a")


@pytest.mark.parametrize("cell", ["12o", "inf", "1e999", "yes", "TRUE", "5%", "1.2.3", "<5", "1 2"])
def test_a_bad_number_is_named_by_file_column_row_and_value(read, cell):
    table = read(f"Title\nUnit,Cases\nA,1\n\nB,{cell}\nC,3\n")
    for rows in (table, table.take([2, 1])):
        with pytest.raises(InputError, match=f"t.csv, column 'Cases', row 5: '{cell}' is not"):
            rows.numbers("cases")
    assert table.take([0, 2]).numbers("cases").tolist() == [1, 3]


def test_a_bad_number_is_found_far_down_a_column():
    with pytest.raises(InputError, match="row 5000: 'x'"):
        column(*["1"] * 5000, "x").numbers("a")


@pytest.mark.parametrize(
    "cell",
    [
        *("2020-03-04", "2020/3/4", "04.03.2020", "4. 3. 20", "20200304", "2020年3月4日", "43894"),
        *("2020-03-04 23:59:59.5", "2020-03-04T01:00:00Z", "04.03.2020, 00:00 Uhr"),
        *("4 March 2020", "04-Mar-20", "4. März 2020", "March 4th, 2020", "04MAR2020"),
        *("Wed, 4 Mar 2020 11:00 PM", "Wednesday, March 4, 2020", "2020/03/04 00:00:00+00"),
    ],
)
def test_dates(cell):
    assert column(cell, "NA", None).dates("a").tolist() == [MARCH_4, None, None]


def test_weeks_and_months_stand_for_their_first_day():
    dates = np.append(column("2020-W53", "2021-W01").dates("a"), column("2020-03").dates("a"))
    assert dates.astype(str).tolist() == ["2020-12-28", "2021-01-04", "2020-03-01"]


@pytest.mark.parametrize("cell", ["2020-02-30", "0202-03-01", "2021-W53", "soon", "17"])
def test_a_bad_date_is_named(cell):
    with pytest.raises(InputError, match=f"row 1: '{cell}' is not a date"):
        column("2020-03-01", cell).dates("a")


def test_ambiguous_dates_name_the_option_that_settles_them(read):
    text = "a,b\n03/04/2020,1\n03/05/2020,2\n"
    with pytest.raises(InputError, match=r"row 2: '03/04/2020'.*date_order="):
        read(text).times("a")
    assert read(text, date_order="dmy").dates("a")[0] == APRIL_3
    assert read(text, date_order="mdy").dates("a")[0] == MARCH_4


def test_any_telling_date_settles_the_order_for_every_selection(read):
    assert read("a,b\n3/4/20,1\n3/25/20,2\n").take([0]).dates("a")[0] == MARCH_4
    with pytest.raises(InputError, match="date_order="):
        read("a,b\n3/4/20,25/4/20\n").dates("a")


def test_dates_in_both_orders_are_refused():
    with pytest.raises(InputError, match="'3/25/20' is not a date in the order dmy"):
        column("25/3/20", "26/3/20", "3/25/20").dates("a")


def test_a_leading_two_digit_year_is_not_taken_for_a_day():
    with pytest.raises(InputError, match="year first or last"):
        column("20-03-01", "20-03-02", "20-03-03").dates("a")
    assert column("20-03-20", "21-03-20").dates("a")[1] == np.datetime64("2020-03-21")


def test_times_are_dates_or_plain_numbers():
    frame = pd.DataFrame(
        {"day": [0, 1], "year": [2019, 2020], "t": [43894, 43924], "date": [43894, 43924]}
    )
    table = as_table(frame.assign(stamp=[20200304, 20200403]))
    for name in ("day", "year", "t"):
        assert table.times(name).tolist() == frame[name].tolist()
    for name in ("date", "stamp"):
        assert table.times(name).tolist() == [MARCH_4, APRIL_3]


def test_dates_in_the_header(read):
    table = read("Country,Lat,3/4/20,3/25/20\nChad,15.4,1,2\n")
    assert table.header_dates() == {"3/4/20": MARCH_4, "3/25/20": np.datetime64("2020-03-25")}
    with pytest.raises(InputError, match=r"header: '3/4/20'.*date_order="):
        read("Country,3/4/20,3/5/20\nChad,1,2\n").header_dates()
    with pytest.raises(InputError, match="two columns for 2020-03-04"):
        read("Country,2020-03-04,04.03.2020\nChad,1,2\n").header_dates()


def test_columns_are_found_in_any_case_and_the_nearest_is_suggested(read):
    table = read(" New  Cases ,x,X,y,y\n1,2,3,4,5\n")
    assert table.column("new cases") == table.column("new_cases") == "New  Cases"
    assert (table.numbers("x")[0], table.numbers("X")[0]) == (2, 3)
    assert not table.has("newcases")
    with pytest.raises(InputError, match="Did you mean 'New  Cases'"):
        table.column("newcases")
    with pytest.raises(InputError, match="2 columns named 'y'"):
        table.numbers("y")


def test_keys_are_trimmed_and_composed():
    table = column("Ko\u0308ln", " Köln\xa0", None, "NA", "007")
    assert table.keys("a").tolist() == ["Köln", "Köln", "", "NA", "007"]
    codes, levels = table.take([4, 0, 1]).levels("a")
    assert (codes.tolist(), levels.tolist()) == ([0, 1, 1], ["007", "Köln"])


def test_flags():
    assert_array_equal(column("Yes", "NEIN", " true", "0", "", 1).flags("a"), [1, 0, 1, 0, NAN, 1])
    with pytest.raises(InputError, match="row 1: 'maybe'"):
        column("yes", "maybe").flags("a")


def test_missing_values_are_counted(read):
    table = read("iso,y,pain,region\nNA,1,none,NA\nDE,NA,mild,EU\n,3,NA,EU\nFR,-,mild,AS\n")
    kept, counts = table.complete(["Y", "pain", "region"], keys=["ISO"])
    assert counts == {"iso": 1, "y": 2, "pain": 1}
    assert kept.rows.tolist() == [0]
    with pytest.raises(InputError, match=r"No row.*'y' in 2"):
        table.take([1, 3]).complete(["y"])


def test_a_typo_does_not_count_as_missing():
    assert column("1", "2", "x").complete(["a"])[1] == {}


def test_repeated_unit_and_date_name_both_rows(read):
    table = read("u,d\n01,2020-03-04\n2,2020-03-04\n01,2020-03-05\n 1,04.03.2020\n")
    table.take([0, 1, 2]).require_unique("u", "d")
    with pytest.raises(InputError, match="rows 2 and 5 both have"):
        table.require_unique("u", "d")
    with pytest.raises(InputError, match="rows 0 and 2"):
        column("1", "2", "1.0").require_unique("a")


def test_control_characters_in_a_value_never_reach_the_terminal():
    assert "\x1b" not in str(column("\x1b[2J").error("a", 0, "is odd"))


@pytest.mark.parametrize(
    "values",
    [
        [1.0, NAN, 0.0],
        pd.array([1, None, 0], "Int64"),
        pd.array([1, None, 0], "Float32"),
        pd.array([1, None, 0], "int8[pyarrow]"),
        pd.array([True, None, False], "boolean"),
        pd.array(["1", None, "0"], "string"),
        pd.Categorical(["1", None, "0"]),
        pd.Categorical([1, None, 0]),
        pd.arrays.SparseArray([1.0, NAN, 0.0]),
        np.array([1, NAN, 0], np.float16),
        np.array([1, pd.NA, "0"], object),
        [decimal.Decimal("1.000"), None, decimal.Decimal("0.000")],
    ],
)
def test_numbers_of_any_dtype(values):
    table = as_table(pd.DataFrame({7: values}))
    assert table.is_numeric("7")
    assert_array_equal(table.numbers("7"), [1, NAN, 0])


def test_dates_of_any_dtype():
    stamps = pd.to_datetime(["2020-03-04 23:30", None])
    for values in (
        stamps,
        stamps.tz_localize("America/New_York"),
        stamps.to_period("D"),
        pd.Categorical(stamps),
        [MARCH_4, None],
    ):
        table = as_table(pd.DataFrame({"a": values}))
        assert table.times("a").tolist() == [MARCH_4, None]
        assert not table.is_numeric("a")


def test_typed_keys_are_spelt_as_in_a_file():
    assert column(1001.0, NAN, 1e12).keys("a").tolist() == ["1001", "", "1000000000000"]
    assert column(2**70, (1, 2)).keys("a").tolist() == [str(2**70), "(1, 2)"]
    stamps = pd.to_datetime(["2020-03-04 00:00", "2020-03-04 10:00"])
    assert column(*stamps).keys("a").tolist() == ["2020-03-04", "2020-03-04 10:00:00"]
    assert column(*pd.cut([1, 9], [0, 5, 10])).keys("a").tolist() == ["(0, 5]", "(5, 10]"]


def test_a_named_index_is_a_column():
    frame = pd.DataFrame({"u": ["a"], "t": [1], "y": [2]})
    assert as_table(frame.set_index(["u", "t"])).columns == ["u", "t", "y"]
    assert as_table(frame.set_index("u", drop=False)).columns == ["u", "t", "y"]


def test_a_frame_is_hashed_by_content_and_later_edits_do_not_reach_the_table():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": ["x", "y"]})
    table, same = as_table(frame), as_table(frame.copy())
    frame.loc[0, "a"] = 5.0
    assert table.sha256 == same.sha256 != as_table(frame).sha256
    table.numbers("a")[:] = 0
    assert table.numbers("a").tolist() == [1, 2]


@pytest.mark.parametrize("seed", range(5))
def test_runs_repeat_to_the_rows_they_stand_for(seed):
    random = np.random.default_rng(seed)
    columns = {"a": ["x", "y", None], "b": [1.5, np.nan], "c": [None]}
    frame = pd.DataFrame({name: random.choice(values, 20) for name, values in columns.items()})
    table = as_table(frame.loc[frame.index.repeat(random.integers(1, 4, 20))])
    for rows in table, table.take(random.random(len(table)) < 0.7):
        heads, lengths = rows.runs(list(columns))
        assert len(heads) <= 20
        for name in columns:
            assert np.repeat(heads.keys(name), lengths).tolist() == rows.keys(name).tolist()
