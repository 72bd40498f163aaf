import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import covjax
from covjax.data import Encoding, as_table
from covjax.data.roles import find_roles, observations
from covjax.errors import InputError

ROWS = 60
COUNT = np.arange(ROWS)
NOISE = np.random.default_rng(0).normal(size=ROWS)
SHUFFLED = np.random.default_rng(1).permutation(ROWS)


def table_of(**columns):
    return as_table(pd.DataFrame(columns))


def choose_features(table, requested=None, target="y"):
    roles = find_roles(observations(table, target)[0], target, {}, requested)
    features = [name for name, role in roles.usage.roles.items() if role == "feature"]
    return features, dict(roles.usage.reasons)


def choose(name, values, y=NOISE):
    return choose_features(table_of(**{name: values}, noise=NOISE[::-1], y=y), None, "Y")


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("", COUNT * 3, "no name"),
        ("", NOISE, "no name"),
        ("ferritin", np.where(COUNT < 20, NOISE, np.nan), "no value in 40 of 60 rows"),
        ("status", ["late", "checked", *[None] * 4] * 10, "no value in 40 of 60 rows"),
        ("ID", SHUFFLED * 7, "ids"),
        ("case", 100_000 + SHUFFLED**3, "ids"),
        ("city_code", [*map(str, 1100 + COUNT[1:]), "11xx"], "ids"),
        ("kreis", [f"{1001 + i // 2:05}" for i in COUNT], "leading zeros"),
        ("lfd", COUNT + 1, "numbers the rows"),
        ("proband", SHUFFLED + 1001, "numbers the rows"),
        ("X", COUNT + 1, "numbers the rows"),
        ("town", [f"town {i}" for i in COUNT], "names"),
        ("seen", pd.date_range("2020-03-01", periods=ROWS).strftime("%d.%m.%Y"), "dates"),
        ("date", 20200301 + COUNT // 2, "dates"),
        ("one", np.ones(ROWS), "constant"),
        ("country", ["Chad", "Chad "] * 30, "constant"),
        ("nothing", [None] * ROWS, "empty"),
    ],
)
def test_what_is_no_measurement_is_left_out_with_a_reason(name, values, reason):
    features, left_out = choose(name, values)
    assert features == ["noise"]
    assert reason in next(iter(left_out.values()))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", COUNT),
        ("day", COUNT + 1),
        ("year", 1950 + COUNT),
        ("Name", ["Ann", "Bob"] * 30),
        ("PID", COUNT % 2),
        ("position", np.linspace(-6, 6, ROWS)),
        ("altitude", COUNT * 10),
        ("population", 50_000 + COUNT**2),
        ("covid", COUNT**2),
        ("stringency_index", SHUFFLED**2),
        ("index", NOISE),
        ("sex_code", COUNT % 2),
        ("month", [f"{1 + i % 12:02}" for i in COUNT]),
        ("state", [f"state {i % 16}" for i in COUNT]),
        ("smoker", COUNT % 2 == 0),
        ("vaccinated", [f"{i}.5%" for i in COUNT]),
        ("age", ["<18", "18-64", ">64"] * 20),
        ("ferritin", np.where(COUNT < 40, NOISE, np.nan)),
    ],
)
def test_a_measurement_is_never_mistaken_for_an_id(name, values):
    assert choose(name, values, y=COUNT + NOISE) == ([name, "noise"], {})


@pytest.mark.parametrize("name", ["subject", "g"])
def test_repeated_numbers_are_ids_if_their_rows_belong_together(name):
    assert choose(name, COUNT // 3, y=NOISE[COUNT // 3] + NOISE / 9)[1] == {name: "it holds ids"}


@pytest.mark.parametrize(("name", "values"), [("lfd", COUNT + 1), ("patientId", COUNT // 10)])
def test_a_column_with_two_readings_that_matter_is_a_question(name, values):
    with pytest.raises(InputError, match=f"ignore='{name}'.*features="):
        choose(name, values, y=COUNT + NOISE)


def test_a_lone_counter_is_the_axis():
    assert choose_features(table_of(k=COUNT, one=1, y=NOISE), None)[0] == ["k"]


def test_a_typo_is_an_error_and_not_a_category():
    values = [*map(str, COUNT[1:] % 3), "2o"]
    with pytest.raises(InputError, match="column 'dose', row 59: '2o'"):
        choose("dose", values)
    table = table_of(dose=values)
    with pytest.raises(InputError, match="'2o'"):
        Encoding.fit(table, ["dose"]).encode(table)


@pytest.mark.parametrize(
    ("values", "cell"),
    [
        (["<5", "<5", "<5", "7", "12.5"] * 12, "<5"),
        (["<1%", "<1%", "7%"] * 20, "<1%"),
        ([f"{i}.5 kg" for i in COUNT], "0.5 kg"),
    ],
)
def test_measurements_never_become_text(values, cell):
    with pytest.raises(InputError, match=f"row 0: '{cell}'"):
        choose("crp", values)


def test_gaps_together_never_cost_nearly_all_rows():
    a, b = np.where(COUNT < 28, np.nan, NOISE), np.where(COUNT > 30, np.nan, NOISE)
    features, left_out = choose_features(table_of(b=b, a=a, y=NOISE), None)
    assert (features, list(left_out)) == (["a"], ["b"])
    # Where the target is missing too, a gap costs nothing.
    rare = np.where(COUNT < 20, NOISE, np.nan)
    assert choose_features(table_of(x=rare, y=rare), None) == (["x"], {})
    assert choose_features(table_of(x=rare, y=NOISE), ["x"]) == (["x"], {})


def test_requested_features_are_taken_as_they_are_but_never_the_target():
    table = table_of(id=COUNT, y=NOISE)
    assert choose_features(table, [" ID", "id"]) == (["id"], {})
    with pytest.raises(InputError, match="'y' cannot be a feature"):
        choose_features(table, ["id", "Y"])


def test_encoding_by_hand():
    table = table_of(
        age=[30, None, 50, 60],
        sex=["F", "m", "M ", None],
        pain=["none", "Mild", "severe", "NA"],
        smoker=["ja", "Nein", "", "yes"],
        seen=["1970-01-03", "02.01.1970", None, "1970-01-01"],
    )
    encoding = Encoding.fit(table, table.columns)
    pain = ["pain=Mild", "pain=none", "pain=severe"]
    assert encoding.names == ["age", "sex=M", *pain, "smoker", "seen"]
    nan = np.nan
    expected = [
        [30, 0, 0, 1, 0, 1, 2],
        [nan, 1, 1, 0, 0, 0, 1],
        [50, 1, 0, 0, 1, nan, nan],
        [60, nan, nan, nan, nan, 1, 0],
    ]
    assert_array_equal(encoding.encode(table), expected)


def test_a_saved_encoding_matches_new_rows_by_name(tmp_path):
    table = table_of(region=["EU", "NA", "AS"], ill=[True, False, True], x=[1, 2, 3])
    encoding = Encoding.fit(table, table.columns)
    covjax.save(encoding, tmp_path)
    loaded = covjax.load(tmp_path)
    assert loaded == encoding
    assert loaded.encode(table_of(X=["2"], ILL=["False"], Region=["NA"])).tolist() == [
        [0, 0, 1, 0, 2]
    ]
    with pytest.raises(InputError, match=r"row 1: 'AF' is not a category.*'AS', 'EU', 'NA'"):
        loaded.encode(table_of(x=[1, 1], ill=[0, 1], region=["eu", "AF"]))


def test_too_many_categories_are_refused():
    with pytest.raises(InputError, match="1,001 categories"):
        Encoding.fit(table_of(town=[f"town {i}" for i in range(1001)]), ["town"])
