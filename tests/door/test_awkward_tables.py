"""Made-up tables on which a guess from a name or a label once gave a wrong answer."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covjax
from covjax import InputError
from covjax.data import as_table, read_table
from covjax.data.roles import observations

TABLES = Path(__file__).with_name("tables")
LINE = {"linear": {}}


def effect(table, target="y", group="group", **options):
    table = TABLES / table if isinstance(table, str) else table
    return covjax.compare(table, target, group, networks=False, **options).effect.estimate


def search(table, target, **options):
    table = TABLES / table if isinstance(table, str) else table
    return covjax.search(table, target, **({"grid": LINE} | options))


@pytest.mark.parametrize(
    ("file", "features"),
    [
        ("conf_vaccine.csv", None),
        ("conf_onset.csv", ["onset", "age"]),
        ("conf_onset.csv", None),
        ("conf_genotype.csv", ["genotype", "age"]),
        ("conf_genotype.csv", None),
        ("conf_vaccine_name.csv", None),
    ],
)
def test_a_confounder_is_adjusted_for_whatever_it_is_called(file, features):
    assert effect(file, features=features) == pytest.approx(0.29, abs=0.01)


def test_two_levels_are_no_id():
    table = pd.read_csv(TABLES / "conf_vaccine.csv")
    table["PID"] = (table.pop("vaccine") == "Pfizer").astype(int)
    assert effect(table) == pytest.approx(0.29, abs=0.01)


def test_letter_case_is_a_category_where_the_outcome_says_so():
    table = pd.read_csv(TABLES / "conf_genotype.csv")
    table.loc[:9, "genotype"] = "unknown"
    assert "genotype=aa" in search(table, "y").model.encoding.names
    untidy = pd.read_csv(TABLES / "conf_vaccine.csv")
    untidy.loc[::3, "vaccine"] = untidy["vaccine"].str.upper()
    assert effect(untidy) == effect("conf_vaccine.csv")


def test_a_duration_counts_in_days():
    assert effect("duration.parquet") == effect("duration.xlsx")


def test_an_age_is_no_running_total():
    found = effect("children.csv", "height", "arm", unit="child", time="visit")
    assert found == pytest.approx(-0.35, abs=0.01)


@pytest.mark.parametrize("name", ["village", "community", "anything"])
def test_clusters_are_known_by_their_values(name):
    rng, cluster = np.random.default_rng(0), np.arange(160) // 10
    table = pd.DataFrame({name: [f"c{i}" for i in cluster], "group": cluster % 2})
    table = table.assign(age=rng.normal(size=160), y=rng.normal(size=160) + np.sin(cluster))
    assert covjax.compare(table, "y", "group", networks=False).prepared.cluster == name


@pytest.mark.parametrize("label", ["Total", "S99", None])
def test_subtotals_are_no_observations(label):
    table = pd.read_csv(TABLES / "regions_subtotals.csv").replace({"site": {"Total": label}})
    assert effect(table, "cases", "region") == effect("regions.csv", "cases", "region")


@pytest.mark.parametrize("file", ["sites_unlabelled.csv", "sites_total.csv", "sites_total.parquet"])
def test_a_total_is_no_observation(file):
    assert search(file, "cases").best == search("sites.csv", "cases").best


def test_a_total_can_be_kept_and_is_named_otherwise():
    file = TABLES / "sites_unlabelled.csv"
    assert len(search(read_table(file, keep_sums=True), "cases").rows) == 41
    [left_out] = search(file, "cases").summary()["used"]["rows_left_out"]
    assert (left_out["rows"], left_out["count"]) == ("42", 1)


def test_a_total_that_does_not_add_up_is_a_question():
    table = pd.read_csv(TABLES / "sites_total.csv")
    table.iloc[-1, 1:] *= 2
    with pytest.raises(InputError, match=r"row 40: 'Total'.*keep_sums="):
        search(table, "cases")


@pytest.mark.parametrize("direction", [1, -1])
def test_subtotals_with_labels_of_their_own_are_found_by_their_runs(direction):
    table = pd.read_csv(TABLES / "sites.csv")
    runs = [table[i : i + 8] for i in range(0, 40, 8)]
    parts = [pd.concat([run, run.iloc[:, 1:].sum().to_frame().T]) for run in runs]
    whole = pd.concat([*parts, table.iloc[:, 1:].sum().to_frame().T], ignore_index=True)
    assert search(whole[::direction], "cases").best == search(table, "cases").best


def test_a_serial_number_never_predicts_a_sorted_target():
    table = pd.read_csv(TABLES / "serial.csv")
    assert search(table, "y").model.encoding.columns == ["age"]
    with pytest.raises(InputError, match=r"'lfd' looks like a numbering.*ignore=.*features="):
        search(table.rename(columns={"No.": "lfd"}), "y")
    with pytest.raises(InputError, match="looks like a numbering"):
        search(table.rename(columns={"No.": "day"}), "y")
    ignored = as_table(table.rename(columns={"No.": "lfd"}), ignore="lfd")
    assert search(ignored, "y").best == search(table, "y").best


def test_a_mouse_stays_in_one_fold():
    mice = search("mice.csv", "y")
    assert (mice.cv, mice.best) == ("group", search("animals.csv", "y").best)
    assert mice.rows["fold"].groupby(pd.read_csv(TABLES / "mice.csv")["mouse"]).nunique().max() == 1


def test_predict_gives_every_row_with_its_number(cli):
    cli("search", TABLES / "dose.csv", "--target=y", "--models=linear", "--out=m")
    assert cli("predict", "m", TABLES / "dose_new.csv", "--out=p").status == 0
    found = pd.read_csv("p/predictions.csv")
    assert found["row"].tolist() == [2, 3, 4, 5]
    np.testing.assert_allclose(found["prediction"], [10, np.nan, 30, 40], atol=1)
    used = cli("predict", "m", TABLES / "dose.csv", "--json").json["used"]
    assert (used["columns"], list(used["columns_left_out"])) == ({"dose": "input"}, ["y"])


def test_predict_keeps_a_frames_index_and_features_take_any_sequence():
    frame = pd.read_csv(TABLES / "sites_total.csv").iloc[:, 1:].set_axis(range(100, 141))
    model = search(frame, "cases", features=frame.columns[:2]).model
    shuffled = model.predict(frame.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(shuffled.sort_index(), model.predict(frame))
    assert shuffled.index.sort_values().equals(frame.index)


def test_stages_can_be_categories():
    table = pd.concat([pd.read_csv(TABLES / "stage.csv")] * 6)
    with pytest.raises(InputError, match=r"'3a' is not a number.*categories="):
        search(table, "y")
    assert "stage=3a" in search(as_table(table, categories="stage"), "y").model.encoding.names


def test_a_code_for_missing_is_asked_about_and_stored_with_the_model():
    table = pd.read_csv(TABLES / "dose.csv")
    coded = table.assign(dose=table["dose"].mask(table.index < 3, -99))
    with pytest.raises(InputError, match=r"row 0: '-99'.*missing='-99'.*real='-99'"):
        search(coded, "y")
    found = search(as_table(coded, missing=[-99]), "y")
    emptied = coded.replace(-99, np.nan)
    assert found.best == search(emptied, "y").best
    assert found.model.predict(coded).equals(found.model.predict(emptied))
    assert len(search(as_table(coded, real=[-99]), "y").rows) == 60


def test_a_column_is_typed_by_its_own_values():
    assert read_table(TABLES / "multiselect.csv").numbers("weight_kg")[0] == 2.962
    with pytest.raises(InputError, match="decimal="):
        read_table(TABLES / "german_counts.csv").numbers("Infektionen")
    table = read_table(TABLES / "german_counts.csv", decimal=",")
    assert (table.numbers("Infektionen")[0], table.numbers("lat")[0]) == (1234, 52.52)


def test_a_suppressed_first_row_is_a_row():
    table = read_table(TABLES / "suppressed_first.csv", missing="(D)")
    assert table.keys("county")[0] == "Adams"
    assert table.missing("cases").tolist() == [True, False, False]


def test_a_short_year_is_not_in_the_future():
    assert str(read_table(TABLES / "dob.csv").dates("dob")[0]) == "1955-03-25"
    with pytest.raises(InputError, match="either century"):
        as_table(pd.DataFrame({"dob": ["25-Mar-21", "14-Jul-52"]})).dates("dob")


def test_parquet_is_the_frame_that_pandas_reads():
    assert str(read_table(TABLES / "period.parquet").times("week")[0]) == "2020-03-02"
    assert read_table(TABLES / "range_index.parquet").numbers("day").tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("file", ["xlsxwriter_formulas.xlsx", "formula_lastrows.xlsx"])
def test_formulas_that_were_never_computed_stop_the_reading(file):
    with pytest.raises(InputError, match="never computed"):
        read_table(TABLES / file)


@pytest.mark.parametrize(
    ("command", "rows", "gap"),
    [
        ("search --models=linear", 40, "beds (1)"),
        ("compare --group=region --no-networks", 39, "(row 5)"),
    ],
)
def test_every_output_says_what_was_used(cli, command, rows, gap):
    table = pd.read_csv(TABLES / "regions_subtotals.csv").assign(beds=lambda t: t.index % 7 + 0.5)
    table.loc[3, "beds"] = None
    table.to_csv("t.csv", index=False)
    out = " ".join(cli(*command.split(), "t.csv", "--target=cases", "--out=run").out.split())
    for text in (out, Path("run/report.html").read_text()):
        assert f"Used {rows} of 42 rows" in text
        assert "(rows 12, 43)" in text and gap in text
        assert "site (it holds names" in text
    used = pd.read_json("run/summary.json", typ="series")["used"]
    assert (used["columns"]["beds"], list(used["columns_left_out"])) == ("feature", ["site"])


@pytest.mark.parametrize("form", ["({})", "{}-", "minus {}"])
def test_numbers_in_an_odd_form_never_pass_for_free_text(form):
    table = pd.read_csv(TABLES / "dose.csv")
    odd = [form.format(x) if i % 3 else x for i, x in enumerate(table["dose"] + table.index / 1000)]
    with pytest.raises(InputError, match=r"column 'odd', row 1.*not a number"):
        search(table.assign(odd=odd), "y")


def test_a_label_with_a_full_stop_or_wide_letters_is_the_same_label():
    table = pd.read_csv(TABLES / "conf_vaccine.csv")
    table.loc[:1, "vaccine"] = ["Pfizer.", "Ｐｆｉｚｅｒ"]
    assert effect(table) == effect("conf_vaccine.csv")


def test_site_codes_that_confound_are_never_dropped_unasked():
    rng, site = np.random.default_rng(0), np.arange(400) // 20
    sick = rng.random(20)[site]
    table = pd.DataFrame({"site": site, "beds": sick.round(3), "group": rng.random(400) < sick})
    with pytest.raises(InputError, match="'site' has 20 labels, which go with both"):
        effect(table.assign(y=5 * sick + rng.normal(size=400)))


@pytest.mark.parametrize("large", [1e6, 1e27])
def test_values_of_wildly_different_sizes_are_no_sums(large):
    table = pd.DataFrame({"x": [1, 2, 3, large, large, 1e-3, 4, 9] * 2, "y": np.sin(np.arange(16))})
    for rows in (table, table[:8]):
        assert len(observations(as_table(rows), "y")[0]) == len(rows)


def test_a_confounder_with_two_rows_for_each_label_is_not_taken_for_names():
    rng = np.random.default_rng(0)
    job = rng.permutation(1000) % 475
    hazard = rng.normal(size=475)[job]
    table = pd.DataFrame({"job": [f"job {one}" for one in job], "age": rng.normal(size=1000)})
    table["group"] = hazard + 2 * rng.normal(size=1000) > 0
    with pytest.raises(InputError, match="'job' has 475 labels, which go with both"):
        effect(table.assign(y=hazard + rng.normal(size=1000)))


def test_hospitals_that_are_numbered_confound_like_those_that_are_named():
    rng, hospital = np.random.default_rng(0), np.arange(800) // 40
    sick = rng.random(20)[hospital]
    table = pd.DataFrame({"hospital": hospital + 1, "group": rng.random(800) < sick})
    table["y"] = 5 * sick + rng.normal(size=800)
    named = effect(table.assign(hospital=[f"H{one:02}" for one in hospital]))
    assert named == pytest.approx(0, abs=0.2)
    assert effect(table.astype({"hospital": "category"})) == pytest.approx(named, abs=0.02)
    with pytest.raises(InputError, match=r"categories=\) to adjust|categories='hospital'") as error:
        effect(table)
    assert "unit=" not in str(error.value)


def test_villages_that_show_only_in_their_longitude_are_clusters():
    rng, village = np.random.default_rng(0), np.arange(400) // 20
    table = pd.DataFrame({"lon": rng.uniform(6, 14, 20).round(3)[village], "group": village % 2})
    table["y"] = rng.normal(size=20)[village] + rng.normal(size=400)
    found, told = (
        covjax.compare(one, "y", "group", networks=False, block=block).effect
        for one, block in [(table, None), (table.assign(village=village), "village")]
    )
    assert found.high - found.low == pytest.approx(told.high - told.low, rel=0.1)
