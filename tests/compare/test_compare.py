import numpy as np
import pandas as pd
import pytest

import covjax
from covjax import InputError

PANEL = {"unit": "unit", "time": "day"}


def cross_section(units=200, effect=1.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=units)
    treated = x + rng.normal(size=units) > 0.5
    y = effect * treated + x + x**2 / 2 + rng.normal(0, 0.5, units)
    return pd.DataFrame({"x": x, "arm": np.where(treated, "treated", "control"), "y": y})


def panel(units=60, days=6, effect=1.0):
    table = cross_section(units, effect).assign(unit=[f"u{i:03}" for i in range(units)])
    table = table.merge(pd.DataFrame({"day": range(days)}), how="cross")
    return table.assign(y=table["y"] + table["day"])


def effect(table, **options):
    return covjax.compare(table, "y", "arm", networks=False, **options).effect


def test_a_planted_effect_is_found_behind_confounding():
    found = covjax.compare(cross_section(), "y", "arm", networks=False)
    assert found.effect.low < 1 < found.effect.high < found.verdict.crude
    assert effect(cross_section(effect=0)).p > 0.05


def test_the_linear_estimate_is_that_of_least_squares():
    table = cross_section().assign(y=lambda t: t["y"] - t["x"] ** 2 / 2)
    design = np.column_stack([table["arm"] == "treated", table["x"], np.ones(len(table))])
    expected = np.linalg.lstsq(design, table["y"])[0][0]
    assert effect(table, linear=True).estimate == pytest.approx(expected, abs=0.01)


def test_the_reference_is_subtracted_and_labels_may_be_untidy():
    table = cross_section()
    expected = effect(table).estimate
    assert effect(table, reference=" Treated").estimate == pytest.approx(-expected, abs=1e-3)
    untidy = table.assign(arm=table["arm"].mask(table.index % 3 == 0, table["arm"].str.upper()))
    assert effect(untidy.sample(frac=1, random_state=0)).estimate == pytest.approx(expected)
    numbered = table.assign(arm=table["arm"].map({"control": 2, "treated": 10}))
    assert effect(numbered).estimate == pytest.approx(expected)


@pytest.mark.parametrize("options", [PANEL, PANEL | {"over": "mean"}, {"unit": "unit"}])
def test_a_units_repeated_rows_count_once(options):
    once = effect(cross_section(60))
    repeated = effect(panel(), features=["x"], **options)
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high), abs=1e-3)


def test_last_and_mean_differ_when_the_gap_grows():
    table = panel(effect=0)
    table["y"] += (table["arm"] == "treated") * table["day"]
    gap = effect(table, **PANEL).estimate - effect(table, **PANEL, over="mean").estimate
    assert gap == pytest.approx(5 - 2.5, abs=0.01)


def test_a_group_that_was_seen_later_is_not_credited_with_the_trend():
    table = panel(200, 10, effect=0)
    entry = table["unit"].str[1:].astype(int) % 6 + 3 * (table["arm"] == "treated")
    found = effect(table[table["day"] >= entry], **PANEL, over="mean")
    assert found.low < 0 < found.high < 1


def test_log_gives_the_ratio_and_counts_zeros():
    table = cross_section()
    rates = table.assign(y=np.exp(table["y"]))
    assert effect(rates, log=True).estimate == pytest.approx(effect(table).estimate, abs=1e-4)
    rates.loc[:2, "y"] = 0
    found = covjax.compare(rates, "y", "arm", log=True, networks=False)
    assert found.summary()["data"]["zeros_under_log"] == 3
    assert np.exp(found.verdict.outcome.min()) == pytest.approx(rates["y"][3:].min() / 2)


def test_inputs_derived_from_the_outcome_stay_out_of_the_effect():
    table = panel()
    table["y"] = np.exp(table["y"] / 3)
    expected = effect(table, **PANEL).estimate
    start = table.groupby("unit")["y"].transform("first")
    table = table.assign(first_day=-start, deaths=table["y"] / 50, echo=start**2)
    with pytest.raises(InputError, match=r"derived=\['deaths'"):
        effect(table, **PANEL, derived=["echo", "first_day"])
    derived = ["echo", "first_day", "deaths"]
    found = covjax.compare(table, "y", "arm", **PANEL, derived=derived, networks=False)
    assert sorted(found.prepared.derived) == ["deaths", "echo", "first_day"]
    assert found.effect.estimate == pytest.approx(expected)


def test_rows_that_are_left_out_are_counted(cli):
    table = cross_section()
    table.loc[:3, "x"], table.loc[10:11, "arm"] = np.nan, "pilot"
    table.to_csv("t.csv", index=False)
    options = "--target=y --group=arm --groups=control,treated --no-networks --power"
    out = " ".join(cli("compare", "t.csv", *options.split()).out.split())
    assert "values are missing (x in 4): 4 (rows 2–5)" in out
    assert "in neither group: 2 (rows 12–13)" in out
    assert "associated with higher" in out
    assert pd.read_csv("runs/compare/power.csv")["detected"].iloc[[0, -1]].round().tolist() == [
        0,
        1,
    ]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(arm="a"), PANEL, "only one group"),
        (lambda t: t.assign(arm=t["unit"] < "u002"), PANEL, "only 2 units"),
        (lambda t: t.assign(y=3), PANEL, "constant"),
        (lambda t: t.assign(arm=t["unit"].str[-1]), PANEL, "10 groups.*groups="),
        (lambda t: t.assign(arm=t["day"] > 2), PANEL, "row 3.*same unit"),
        (lambda t: pd.concat([t, t[:1]]), PANEL, "both have"),
        (lambda t: t, PANEL | {"log": True}, "negative"),
        (lambda t: t, PANEL | {"reference": "placebo"}, "no group 'placebo'"),
        (lambda t: t[(t["day"] < 5) | (t["unit"] < "u009")], PANEL, "9 of 60.*over='mean'"),
        (lambda t: t, {"time": "day"}, "needs unit="),
        (lambda t: t, {}, "Add unit='unit'"),
        (lambda t: t.drop(columns="x"), {}, "Add unit='unit'"),
        (lambda t: t, {"features": ["x"]}, "Add unit='unit'"),
    ],
)
def test_a_table_that_cannot_answer_says_why(change, options, message):
    with pytest.raises(InputError, match=message):
        effect(change(panel()), **options)


def hospitals(seed, count=12):
    rng, hospital = np.random.default_rng(seed), np.arange(count).repeat(10)
    age, noise = rng.normal(size=(2, len(hospital)))
    y = rng.normal(size=count)[hospital] + noise
    return pd.DataFrame({"hospital": hospital, "arm": hospital % 2, "age": age, "y": y})


def test_clusters_that_fix_the_group_raise_no_false_alarms():
    assert sum(effect(hospitals(seed), features=["age"]).p < 0.05 for seed in range(12)) <= 2


def test_clusters_are_found_by_their_values_and_only_within_groups():
    def cluster(table, **options):
        return covjax.compare(table, "y", "arm", networks=False, **options).prepared.cluster

    table = hospitals(0)
    assert cluster(table.assign(hospital="H" + table["hospital"].astype(str))) == "hospital"
    assert cluster(pd.concat([table, table]).rename_axis("who"), unit="who") == "hospital"
    assert cluster(table.assign(arm=table.index % 2)) is None
    assert cluster(table.rename(columns={"hospital": "h"}), features=["age"]) == "h"


@pytest.mark.parametrize("words", [("no", "yes"), ("False", "True"), ("N", "Y")])
def test_a_target_of_answers_counts_as_ones_and_zeros(words):
    table = cross_section(60).assign(y=lambda t: (t["y"] > 0.5).astype(int))
    assert effect(table.assign(y=np.take(words, table["y"]))).estimate == effect(table).estimate


@pytest.fixture(scope="module")
def fitted():
    # Counts beyond float32's whole numbers, to show that scaling comes first.
    return covjax.compare(cross_section().eval("y = y + 1e9"), "y", "arm", seeds=2)


def test_the_networks_beat_the_mean_and_see_the_gap(fitted):
    errors = fitted.summary()["held_out_mae"]
    table = cross_section()
    assert errors["baseline"] == pytest.approx(abs(table["y"] - table["y"].mean()).mean(), rel=0.02)
    assert max(errors["default"], errors["paper"]) < 0.6 * errors["baseline"]
    scores = fitted.networks.scores.set_index(["model", "network", "view", "group"])
    across = scores.loc["default", "control only", "held out", "treated"]
    assert across["bias"] < -0.5
    assert across["over"] + across["accurate"] + across["under"] == pytest.approx(1)
    assert scores.loc["paper", "joint", "held out", "all units"]["mae_seed_sd"] > 0


def test_a_units_own_target_never_reaches_its_held_out_prediction(fitted):
    table = cross_section().eval("y = y + 1e9")
    table.loc[table["x"].idxmin(), "y"] += 50  # the first row, once they are sorted
    changed = covjax.compare(table, "y", "arm", seeds=2).networks.predictions
    for (*name, view), values in fitted.networks.predictions.items():
        moved = abs(changed[*name, view] - values)[:, 0].max()
        if view == "held out":
            assert moved < 0.01, name
        elif name[1] == "joint":
            assert moved > 0.01, name


def test_a_saved_model_repeats_the_training_predictions(fitted, tmp_path):
    covjax.save(fitted.model, tmp_path)
    table = cross_section().sort_values("x").rename(columns={"x": " X"})
    table.iloc[5, 0] = np.nan
    found = covjax.load(tmp_path).predict(table)["prediction"].to_numpy()
    expected = fitted.networks.predictions["default", "joint", "trained on"].mean(0)[:, 0]
    expected[5] = np.nan
    np.testing.assert_allclose(found - 1e9, expected - 1e9, atol=1e-4)
