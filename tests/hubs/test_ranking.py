import csv
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean

import covjax
from benchmarks.ranking.made_up import write_hub
from covjax import InputError
from covjax.analyses.score import skill

TASK = ["reference_date", "horizon", "location"]


@pytest.fixture
def entered(hub):
    """Four models that cover different rounds, and all their rows with their outcomes."""
    weeks = {"hub-baseline": range(30, 38), "a-x": range(30, 38), "b-x": range(30, 33)}
    weeks["c-x"] = range(34, 38)
    rows = pd.concat(hub.enter(model, own, seed) for seed, (model, own) in enumerate(weeks.items()))
    hub.write()
    truth = hub.data.assign(target_end_date=hub.days(hub.data["target_end_date"]))
    return rows.merge(truth)


def by_definition(rows, scale=lambda x: x):
    excess = scale(rows["value"]) - scale(rows["observation"])
    rows = rows.assign(loss=2 * ((excess > 0) - rows["output_type_id"]) * excess)
    scores = rows.pivot_table("loss", TASK, "model_id")
    ratios = {model: [] for model in scores}
    for own, other in itertools.product(scores, repeat=2):
        if (both := scores[own].notna() & scores[other].notna()).any():
            ratios[own].append(scores[own][both].sum() / scores[other][both].sum())
    theta = pd.Series({model: gmean(own) for model, own in ratios.items()})
    return (theta / theta["hub-baseline"]).to_dict()


def skills(table, column="relative_skill"):
    return table.set_index("model")[column].to_dict()


def test_skill_follows_its_definition_overall_and_in_every_cut(hub, entered):
    result = covjax.score(hub=hub.folder)
    table = result.ranking()
    assert skills(table) == pytest.approx(by_definition(entered))
    assert skills(table, "relative_skill_log") == pytest.approx(by_definition(entered, np.log1p))
    assert skills(table, "share") == {"hub-baseline": 1, "a-x": 1, "b-x": 3 / 8, "c-x": 4 / 8}
    for column, own in ("horizon",) * 2, ("location",) * 2, ("round", "reference_date"):
        for value, cut in result.ranking(column).astype({column: str}).groupby(column):
            expected = by_definition(entered[entered[own].astype(str) == value])
            assert skills(cut) == pytest.approx(expected)


def test_skill_is_what_scoringutils_gives(hub, entered):
    """From scoringutils' functions for pairwise comparisons (0258d86), run in R on these rows."""
    expected = {"hub-baseline": 1, "a-x": 0.976963215672, "b-x": 0.971671364947}
    expected["c-x"] = 0.980372231376
    assert skills(covjax.score(hub=hub.folder).ranking()) == pytest.approx(expected, 1e-9)


def test_skill_is_what_hubevals_publishes_from_scoringutils():
    """Its exp_pairwise_scores.csv has these mean scores and skills for three models in Texas."""
    wis = np.array([[478.964285714286, 467.791071428571, 316.535714285714]])
    sums = skill.pair_sums(np.arange(3), np.zeros(3, int), wis, 3)[0]
    expected = [1, 0.976672134814704, 0.660875400790396]
    np.testing.assert_allclose(skill.relative_skill(sums, 0), expected, 1e-12)


def test_the_command_cuts_by_horizon_location_and_date(cli, hub, entered):
    options = "--horizons 0,2 --exclude US --from 2024-08-10 --to 2024-09-07 --json --out run"
    models = cli("score", "--hub", hub.folder, *options.split()).json["models"]
    rows = entered.query("horizon != 1 and location != 'US'")
    expected = by_definition(rows[rows["reference_date"].between("2024-08-10", "2024-09-07")])
    assert {name: own["relative_skill"] for name, own in models.items()} == pytest.approx(expected)
    page = (hub.folder.parent / "run/report.html").read_text()
    assert page.index("<img") < page.index("<table") < page.index("Skill over time")
    assert (
        "no forecast is for that location" in cli("score", "--hub", hub.folder, "--exclude=X").err
    )


def test_a_location_is_found_by_its_code_or_its_name(hub, entered):
    for given in "2", "02", "Borland", " borland":
        assert set(covjax.score(hub=hub.folder, exclude=given).scores["location"]) == {"01", "US"}
    only = covjax.score(hub=hub.folder, locations=["us", "Aland"])
    assert set(only.scores["location"]) == {"01", "US"}
    with pytest.raises(covjax.InputError, match="exclude= names 'Corland', but no forecast"):
        covjax.score(hub=hub.folder, exclude="Corland")
    with pytest.raises(covjax.InputError, match="No forecast is left"):
        covjax.score(hub=hub.folder, exclude=["01", "02", "All"])


def test_progress_is_shown_only_when_asked(hub, entered, capsys):
    covjax.score(hub=hub.folder)
    assert capsys.readouterr().err == ""
    covjax.score(hub=hub.folder, progress=True)
    assert "Reading the hub" in capsys.readouterr().err


def test_a_name_that_two_locations_share_is_refused(hub, entered):
    hub.data = hub.data.replace({"Borland": "Aland"})
    with pytest.raises(covjax.InputError, match="could be any of '01', '02'"):
        covjax.score(hub=hub.write(), exclude="Aland")


def test_the_interval_holds_the_true_skill_and_needs_several_rounds(hub, entered):
    table = covjax.score(hub=hub.folder).ranking().set_index("model")
    assert table["low"]["a-x"] < table["relative_skill"]["a-x"] < table["high"]["a-x"]
    assert table["low"][["b-x", "c-x"]].isna().all()
    random, held = np.random.default_rng(0), []
    for seed in range(200):
        sums = random.gamma(8, size=(30, 2, 1)) * [[1], [0.8]] * np.ones(2)
        low, high = skill.skill_interval(sums, 0, seed)[:, 1]
        held.append(low < 0.8 < high)
    assert 0.9 <= np.mean(held) <= 0.99


def _reversed(frame):
    return frame.iloc[::-1, ::-1]


SAVED_AS = {
    "by R": lambda frame, path: frame.to_csv(path, quoting=csv.QUOTE_NONNUMERIC),
    "all quoted": lambda frame, path: frame.to_csv(path, index=False, quoting=csv.QUOTE_ALL),
    "on Windows": lambda f, path: f.to_csv(
        path, index=False, lineterminator="\r\n", encoding="utf-8-sig"
    ),
    "backwards": lambda frame, path: _reversed(frame).to_csv(path, index=False),
    "shuffled": lambda frame, path: frame.sample(frac=1, random_state=0).to_csv(path, index=False),
    "with commas": lambda frame, path: frame.assign(note="a, b").to_csv(path, index=False),
    "with spaces": lambda f, path: path.write_text(f.to_csv(index=False).replace(",US,", ", US,")),
    "unfinished": lambda frame, path: path.write_text(frame.to_csv(index=False).strip()),
    "with blank lines": lambda frame, path: frame.to_csv(path, index=False, lineterminator="\n\n"),
    "by Excel": lambda frame, path: frame.assign(location=frame["location"].str.lstrip("0")).to_csv(
        path, index=False, sep=";", decimal=","
    ),
    "Parquet": lambda frame, path: (path.unlink(), frame.to_parquet(path.with_suffix(".parquet"))),
    "Arrow": lambda frame, path: (path.unlink(), frame.to_feather(path.with_suffix(".arrow"))),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_scores_the_same_however_it_was_saved(hub, entered, save):
    for week in 31, 32, 33:
        save(hub.forecasts(week, seed=1), hub.file("a-x", week))
    result = covjax.score(hub=hub.folder)
    assert not result.skipped
    assert skills(result.ranking()) == pytest.approx(by_definition(entered))


BROKEN = {
    "is empty": lambda text: "",
    "no rows of data": lambda text: text.splitlines()[0] + "\n",
    "no column 'location'": lambda text: text.replace("location", "place"),
    "row 46: '' is missing": lambda text: text[: text.rindex(",")],
    "row 46: 'high'": lambda text: text[: text.rindex(",")] + ",high\n",
    "'US' lacks the quantile 0.975": lambda text: text[: text.strip().rindex("\n") + 1],
    "not among the hub's targets": lambda text: text.replace("wk inc hosp", "hosp"),
    "row 2: 'quantiles' is not an output type": lambda t: t.replace("quantile", "quantiles", 5),
    "dated 2024-08-31, but in the hub's other files it ends on 2024-08-24": lambda text: (
        text.replace("2024-08-24", "2024-08-31")
    ),
    "horizon 3 is dated 2024-08-24": lambda text: text.replace("hosp,2,", "hosp,3,"),
    "given twice": lambda text: text + text.splitlines()[-1] + "\n",
    "'97.5' is not a quantile level": lambda text: text.replace("0.975", "97.5"),
    "not the round that the file is named for": lambda text: text.replace("\n2024-08", "\n2024-09"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_file_is_named_and_the_others_are_scored(hub, entered, fault):
    path = hub.file("a-x", 31)
    path.write_text(BROKEN[fault](path.read_text()))
    hub.file("d-x", 31, "parquet").write_bytes(b"not Parquet")
    hub.path("model-output/e-x/README.md").write_text("soon")
    result = covjax.score(hub=hub.folder)
    assert fault in result.skipped["model-output/a-x/2024-08-10-a-x.csv"]
    assert len(result.skipped) == 2
    assert result.left_out["d-x"] == "its files are broken"
    assert "e-x" in result.left_out
    rest = entered.query("model_id != 'a-x' or reference_date != '2024-08-10'")
    assert skills(result.ranking()) == pytest.approx(by_definition(rest))


def test_a_copy_or_draft_beside_a_submission_is_not_the_one_that_is_scored(hub, entered):
    strays = "2024-08-10-a-x copy.csv", "draft.csv"
    for name in strays:
        hub.forecasts(31, seed=9).to_csv(hub.path(f"model-output/a-x/{name}"), index=False)
    result = covjax.score(hub=hub.folder)
    assert set(result.skipped) == {f"model-output/a-x/{name}" for name in strays}
    assert skills(result.ranking()) == pytest.approx(by_definition(entered))


def test_miscounted_horizons_are_outvoted_by_other_rounds_and_stop_ones_own_file(hub):
    for seed, model in enumerate(["hub-baseline", "a-x"]):
        hub.enter(model, [31, 32], seed)
    miscounted = hub.forecasts(31).eval("horizon = horizon + 1")
    miscounted.to_csv(own := hub.folder.parent / "2024-08-10-my-x.csv", index=False)
    with pytest.raises(InputError, match=r"'my-x' for 2024-08-10\. Its horizon 1 is dated"):
        covjax.score(own, hub=hub.write())
    miscounted.to_csv(hub.file("a-x", 31), index=False)
    assert list(covjax.score(hub=hub.folder).skipped) == ["model-output/a-x/2024-08-10-a-x.csv"]


@pytest.mark.parametrize("horizon", ["lead", None])
def test_numbered_regions_are_not_taken_for_horizons(hub, horizon):
    expected = covjax.score(hub.forecasts(31), hub.data).summary()["wis"]
    numbers, ids = {"01": 1, "02": 2, "US": 3}, hub.task["task_ids"]
    ids["region"], steps = hub.optional([1, 2, 3]), ids.pop("horizon")
    del ids["location"]
    made, hub.data = (
        frame.assign(region=frame["location"].map(numbers)).drop(columns="location")
        for frame in (hub.forecasts(31), hub.data)
    )
    if horizon:
        ids[horizon], made[horizon] = steps, made["horizon"]
    made.drop(columns="horizon").to_csv(hub.file("a-x", 31), index=False)
    assert covjax.score(hub=hub.write()).summary()["wis"] == pytest.approx(expected)
    assert set(covjax.submit(hub.folder, model="drift").forecast["region"]) == {"1", "2", "3"}


def test_a_hub_without_end_dates_asks_where_its_weeks_end(hub):
    made, monday = hub.forecasts(31), "2024-08-12"
    expected = covjax.score(made, hub.data).summary()["wis"]
    hub.task["task_ids"]["reference_date"] = hub.optional([monday])
    del hub.task["task_ids"]["target_end_date"]
    made = made.drop(columns="target_end_date").assign(reference_date=monday)
    made.to_csv(hub.path(f"model-output/a-x/{monday}-a-x.csv"), index=False)
    with pytest.raises(InputError, match=r"Saturdays.*Mondays.*horizon_zero="):
        covjax.score(hub=hub.write())
    assert covjax.score(hub=hub.folder, horizon_zero=-2).summary()["wis"] == pytest.approx(expected)


@pytest.mark.parametrize("baseline", ["hub-baseline", "persistence"])
def test_a_forecast_gains_nothing_from_its_choice_of_levels(cli, hub, baseline):
    full = pd.concat(hub.forecasts(week, seed=1) for week in (31, 32))
    rival = pd.concat(hub.forecasts(week, seed=5) for week in (31, 32))
    tails = "output_type_id in (0.025, 0.5, 0.975)"
    made = {"full": full, "tails": full.query(tails), "hub-baseline": rival}
    result = covjax.score(made, hub.data, baseline=baseline)
    alike = {name: rows.query(tails) for name, rows in made.items()}
    expected = covjax.score(alike, hub.data, baseline=baseline).ranking()
    for column in "relative_skill", "relative_skill_log", "common":
        assert skills(result.ranking(), column) == pytest.approx(skills(expected, column))
    own = covjax.score(full, hub.data).summary()["wis"]
    assert skills(result.by(), "wis")["full"] == pytest.approx(own)
    for name, rows in made.items():
        rows.to_csv(hub.path(f"{name}.csv"), index=False)
    truth = hub.write() / "target-data/time-series.csv"
    assert "WIS, common" in cli("score", *hub.folder.glob("*.csv"), "--truth", truth).out


def test_samples_alone_are_ranked_by_their_crps(hub):
    for seed, model in enumerate(["hub-baseline", "a-x"]):
        rows = hub.forecasts(31, seed).assign(output_type="sample")
        rows.assign(output_type_id=range(len(rows))).to_csv(hub.file(model, 31), index=False)
    result = covjax.score(hub=hub.write())
    crps = result.scores.groupby("model")["crps"].mean()
    assert (result.metric, len(result.scores)) == ("crps", 18)
    assert skills(result.ranking())["a-x"] == pytest.approx(crps["a-x"] / crps["hub-baseline"])


def test_own_forecasts_are_only_paired_on_the_same_data(hub, entered):
    theirs = entered.query("model_id == 'a-x'")[list(hub.forecasts(30))]
    own = covjax.score({"mine": theirs}, hub=hub.folder).ranking()
    assert skills(own)["mine"] == pytest.approx(skills(own)["a-x"])
    week_before = pd.to_datetime(theirs["reference_date"]) - pd.Timedelta(days=7)
    redated = {"mine": theirs.assign(reference_date=week_before, horizon=theirs["horizon"] + 1)}
    with pytest.raises(InputError, match="reference_date='last-data'"):
        covjax.score(redated, hub=hub.folder)
    same = covjax.score(redated, hub=hub.folder, reference_date="last-data", horizons=[0, 1, 2])
    pd.testing.assert_frame_equal(same.ranking(), own)
    with pytest.raises(InputError, match="'mine' forecasts 'cases', not 'wk inc hosp'"):
        covjax.score({"mine": theirs.assign(target="cases")}, hub=hub.folder)


def test_a_computed_baseline_sees_the_version_that_the_round_saw(hub):
    final = hub.data.set_index(["location", "target_end_date"])["observation"]
    hub.versions()
    hub.enter("a-x", [35], 0)
    result = covjax.score(hub=hub.write())
    error = result.computed.query("location == '02' and horizon == 0")["absolute_error"].item()
    assert error == final["02", hub.weeks[35]] - final["02", hub.weeks[34]] // 2
    ahead = hub.forecasts(35, horizons=[1, 2])
    assert covjax.score(ahead, hub.data).baseline is None
    with pytest.raises(InputError, match="which version"):
        covjax.score(ahead, hub.data, baseline="persistence")
    for meaning, seen in ("round", 34), ("last-data", 35):
        computed = covjax.score(ahead, hub.data, reference_date=meaning).computed
        error = computed.query("location == '02' and horizon == 1")["absolute_error"].item()
        assert error == final["02", hub.weeks[36]] - final["02", hub.weeks[seen]] // 2


def test_an_oracles_output_is_the_truth(hub, entered):
    oracle = hub.data.rename(columns={"observation": "oracle_value"})
    kinds = [
        oracle.assign(output_type=kind, output_type_id=None) for kind in ("quantile", "sample")
    ]
    kinds.append(oracle.assign(output_type="cdf", output_type_id=100, oracle_value=1))
    repeated = pd.concat(kinds).merge(pd.DataFrame({"horizon": [0, 1, 2]}), how="cross")
    repeated.to_parquet(
        hub.path("target-data/oracle-output"), partition_cols=["target", "location"]
    )
    hub.data["observation"] = 0
    assert skills(covjax.score(hub=hub.write()).ranking()) == pytest.approx(by_definition(entered))


def test_a_further_task_id_is_matched_with_the_truth(hub):
    ages = pd.DataFrame({"age": ["0-17", "18+"], "more": [0, 100]})
    made = hub.forecasts(31).merge(ages, how="cross").eval("value = value + more")
    truth = hub.data.merge(ages, how="cross").eval("observation = observation + more")
    made, truth = made.drop(columns="more"), truth.drop(columns="more")
    alone = covjax.score(hub.forecasts(31), hub.data).summary()["wis"]
    for own in made, made.query("age == '18+'"), made.rename_axis("row").reset_index():
        assert covjax.score(own, truth).summary()["wis"] == pytest.approx(alone)
    with pytest.raises(InputError, match="holds the forecasts' age"):
        covjax.score(made, hub.data)


def test_the_benchmarks_hub_is_ranked_whole(tmp_path):
    write_hub(tmp_path, files=8, rounds=2)
    result = covjax.score(hub=tmp_path)
    rows = pd.concat(map(pd.read_csv, tmp_path.glob("model-output/*/*.csv")))
    assert (result.data["rows"], result.skipped) == ((rows["output_type"] == "quantile").sum(), {})
