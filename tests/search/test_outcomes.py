"""What `search` makes of each kind of target, of gaps, and of categories that it never saw."""

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection

import covjax
from covjax.errors import InputError

RIDGE = {"models": ["ridge"]}


def doses(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"dose": rng.normal(size=rows)}), rng


@pytest.mark.parametrize(
    ("values", "kind", "metric"),
    [
        ([-1.5, 0.2, 3.0], "number", "rmse"),
        ([110, 125, 140], "amount", "rmse"),
        ([0, 2, 7], "count", "poisson"),
        ([0, 1], "yes/no", "log_loss"),
        ([True, False], "yes/no", "log_loss"),
        (["Yes", "no ", "NO"], "yes/no", "log_loss"),
        (["mild", "severe", "Mild", "fatal"], "classes", "log_loss"),
    ],
)
def test_the_values_decide_the_outcome(values, kind, metric):
    table, _ = doses(60)
    found = covjax.search(table.assign(y=values * (60 // len(values))), "y", **RIDGE)
    assert (found.model.outcome.kind, found.metric) == (kind, metric)


@pytest.mark.parametrize("options", [RIDGE, {"models": ["linear"]}])
def test_far_inputs_give_no_negative_count_and_no_impossible_probability(options):
    table, rng = doses()
    far = pd.DataFrame({"dose": [-50, 50]})
    counts = table.assign(y=rng.poisson(np.exp(table["dose"])))
    low, high = covjax.search(counts, "y", **options).model.predict(far)["prediction"]
    assert 0 <= low < 0.5 < high
    events = table.assign(y=table["dose"] + rng.normal(size=200) > 0)
    low, high = covjax.search(events, "y", **options).model.predict(far)["prediction"]
    assert 0 < low < 0.2 and 0.8 < high < 1


def test_every_fold_gets_its_share_of_a_rare_class():
    table, _ = doses(250)
    table["y"] = np.repeat(["mild", "severe", "fatal"], [150, 75, 25])
    found = covjax.search(table, "y", **RIDGE)
    sizes = pd.crosstab(found.rows["fold"], found.rows["observed"])
    assert sizes["fatal"].tolist() == [4] * 5 + [5]
    predicted = found.model.predict(table)
    chances = predicted.filter(like="probability_")
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert ("probability_" + predicted["prediction"] == chances.idxmax(axis=1)).all()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["mild"] * 30 + ["severe"] * 27 + ["sevre"] * 3, r"fewer: 'sevre' \(3\)"),
        ([f"felt ill on day {day}" for day in range(60)], "free text"),
    ],
)
def test_a_target_that_cannot_be_learnt_is_refused_with_its_cause(labels, message):
    with pytest.raises(InputError, match=message):
        covjax.search(doses(60)[0].assign(y=labels), "y")


@pytest.mark.parametrize("model", ["ridge", "boosting", "linear"])
def test_a_gap_is_information_and_a_new_category_is_a_gap(model):
    table, rng = doses(400)
    table["site"] = rng.choice(["north", "south", "east"], 400)
    is_untested = rng.random(400) < 0.3
    table["y"] = np.where(is_untested, -10, table["dose"]) + rng.normal(0, 0.1, 400)
    found = covjax.search(table.assign(dose=table["dose"].mask(is_untested)), "y", models=[model])
    assert len(found.rows.dropna(subset="prediction")) == 400
    new = pd.DataFrame({"dose": [np.nan, 1, 1], "site": ["north", "west", None]})
    gap, unseen, blank = found.model.predict(new)["prediction"]
    assert gap == pytest.approx(-10, abs=0.3)
    assert unseen == blank == pytest.approx(1, abs=0.3)


def test_gaps_are_filled_from_each_folds_own_training_rows():
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LinearRegression
    from sklearn.pipeline import make_pipeline

    table, rng = doses(90)
    table = np.exp(table).sort_values("dose", ignore_index=True)  # so the folds' medians differ
    table["y"] = table["dose"] + rng.normal(size=90)
    table.loc[::4, "dose"] = np.nan
    splitter = model_selection.KFold(3)
    oracle = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), LinearRegression())
    expected = model_selection.cross_val_score(
        oracle, table[["dose"]], table["y"], cv=splitter, scoring="neg_mean_absolute_error"
    )
    found = covjax.search(table, "y", grid={"linear": {}}, cv=splitter, holdout=0, metric="mae")
    assert found.best["score"] == pytest.approx(-expected.mean())


def test_a_splitters_last_split_is_held_out_and_it_gets_the_groups():
    table, rng = doses(120)
    table = table.assign(ward=rng.integers(12, size=120), y=rng.normal(size=120))
    splitter = model_selection.GroupKFold(4)
    rows = covjax.search(table, "y", unit="ward", cv=splitter, **RIDGE).rows
    assert (rows.groupby(table["ward"])["fold"].nunique() == 1).all()
    assert rows["fold"].nunique() == 5
    rows = covjax.search(table, "y", cv=model_selection.TimeSeriesSplit(3), **RIDGE).rows
    assert np.flatnonzero(rows["fold"] == "held out").tolist() == list(range(90, 120))
    with pytest.raises(InputError, match="GroupKFold needs groups"):
        covjax.search(table, "y", cv=splitter)


def test_a_label_typed_in_capitals_changes_nothing():
    table, rng = doses(90)
    table["y"] = rng.choice(["fatal", "mild", "severe"], 90)
    typed = table.copy()
    typed.loc[np.argmax(table["y"] == "severe"), "y"] = "SEVERE"
    clean, found = (covjax.search(one, "y", **RIDGE).rows for one in (table, typed))
    pd.testing.assert_frame_equal(found, clean)


def test_classes_that_are_numbers_keep_their_order_and_sign():
    table = doses(80)[0].assign(y=[10, 2, -2, 0.5] * 20)
    found = covjax.search(table, "y", outcome="classes", **RIDGE)
    assert found.model.outcome.labels == ("-2", "0.5", "2", "10")


@pytest.mark.parametrize(("tick", "no"), [("yes", "no"), (1, 0)])
def test_a_no_is_an_empty_box_if_training_had_only_ticks(tick, no):
    table, rng = doses()
    ticked = rng.random(200) < 0.3
    table = table.assign(diabetes=pd.Series(tick, range(200)).where(ticked))
    model = covjax.search(table.assign(y=5 * ticked + table["dose"]), "y", **RIDGE).model
    predicted = model.predict(pd.DataFrame({"dose": 0, "diabetes": [tick, None, no]}))
    assert predicted["prediction"].tolist() == pytest.approx([5, 0, 0], abs=0.1)


def test_a_code_for_a_missing_value_in_new_rows_is_asked_about(tmp_path):
    table = pd.DataFrame({"age": np.linspace(40, 80, 60).round(1)})
    covjax.save(covjax.search(table.assign(y=2 * table["age"]), "y", **RIDGE).model, tmp_path)
    model, new = covjax.load(tmp_path), pd.DataFrame({"age": [99, -99]})
    with pytest.raises(InputError, match=r"row 1: '-99'.* like a code"):
        model.predict(new)
    predicted = model.predict(covjax.read_table(new, missing=[-99]))["prediction"]
    assert predicted.tolist() == pytest.approx([198, 120], rel=0.02)


@pytest.mark.parametrize(("values", "event"), [([1, 2], 2), ([2, 1], 1), (["no", "yes"], "yes")])
def test_the_named_event_is_the_one_whose_risk_is_judged(values, event):
    table, _ = doses()
    found = covjax.search(table.assign(y=values * 100), "y", event=event, **RIDGE)
    assert found.model.outcome.labels[1] == str(event)
