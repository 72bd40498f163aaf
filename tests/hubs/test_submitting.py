import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import covjax
from covjax import InputError
from covjax.analyses.hubs.checking import check
from covjax.analyses.hubs.hub import Hub
from covjax.data import as_table


def submit(folder, *table, **settings):
    """Persistence, whose median shows the last value that a round saw."""
    return covjax.submit(folder, *table, model="persistence", model_id="my-model", **settings)


def read(submission):
    (content,) = submission.files.values()
    return pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False).astype(
        {"value": float}
    )


def medians(rows, **where):
    for name, value in (where | {"output_type_id": "0.5"}).items():
        rows = rows[rows[name] == value]
    return rows["value"].tolist()


def observed(hub, week, place="02"):
    rows = hub.data[
        (hub.data["location"] == place) & (hub.data["target_end_date"] == hub.weeks[week])
    ]
    return rows["observation"].iloc[-1]


def test_the_command_writes_the_hubs_file_outside_the_hub_and_can_rank_it(cli, hub):
    peak = {"target_metadata": [hub.target("peak", unit=None)]}
    peak["task_ids"] = hub.task["task_ids"] | {"target": hub.optional(["peak"])}
    hub.round["model_tasks"].append(hub.task | peak)
    hub.enter("hub-baseline", range(36, 39), 0)
    options = ["--hub", hub.write(), "--model", "drift", "--model-id", "my-model"]
    before = sorted(hub.folder.rglob("*"))
    summary = cli("forecast", *options, "--backtest-from=2024-09-14", "--out=run", "--json").json
    assert (summary["not_forecast"], summary["versioned"]) == (
        ["wk inc hosp as sample", "peak"],
        False,
    )
    files = sorted(hub.folder.parent.glob("run/model-output/my-model/*"))
    assert [file.name for file in files] == [
        f"{day}-my-model.csv" for day in hub.days(hub.weeks[36:41])
    ]
    assert (
        files[0]
        .read_text()
        .startswith(
            "reference_date,target,horizon,target_end_date,location,output_type,output_type_id,value\n"
            "2024-09-14,wk inc hosp,0,2024-09-14,01,quantile,0.025,"
        )
    )
    assert (
        cli("score", "run", "--hub", hub.folder, "--json").json["models"]["my-model"]["share"] == 1
    )
    assert "<td>Borland</td>" in (hub.folder.parent / "run/report.html").read_text()
    assert "never writes into a hub" in cli("forecast", *options, "--out", hub.folder / "x").err
    assert sorted(hub.folder.rglob("*")) == before


def test_a_round_sees_neither_its_own_week_nor_a_later_version(hub):
    assert (
        medians(read(submit(hub.write(), round="2024-09-07")), location="02")
        == [observed(hub, 34)] * 3
    )
    first_report = observed(hub, 34) // 2
    hub.versions()
    # A version that is dated on the round's own day has come too late.
    late = hub.data[hub.data["as_of"] == "2025-06-01"].assign(as_of=hub.weeks[35])
    hub.data = pd.concat([hub.data, late[late["target_end_date"] <= hub.weeks[35]]])
    alone = submit(hub.write(), round="2024-09-07", samples=True)
    assert medians(read(alone), location="02") == [first_report] * 3
    backtest = submit(hub.folder, backtest_from="2024-08-31", samples=True)
    assert backtest.versioned
    assert alone.files.items() <= backtest.files.items()


def test_samples_are_trajectories_with_the_quantiles_as_their_margins(hub):
    rows = read(submit(hub.write(), samples=True))
    samples = rows[rows["output_type"] == "sample"]
    assert (samples.groupby("output_type_id")["location"].nunique() == 1).all()
    for place, own in samples.groupby("location"):
        paths = own.pivot(index="output_type_id", columns="horizon", values="value")
        assert paths.shape == (100, 3)
        assert paths.corr("spearman")["0"]["1"] > 0.5
        wanted = rows[(rows["output_type"] == "quantile") & (rows["location"] == place)]
        for horizon, level, value in wanted[["horizon", "output_type_id", "value"]].to_numpy():
            assert np.mean(paths[horizon] < value) - 0.011 <= float(level)
            assert np.mean(paths[horizon] <= value) + 0.011 >= float(level)


def test_a_hub_whose_horizon_1_ends_before_its_round(hub):
    hub.task["task_ids"]["reference_date"] = hub.optional(
        hub.days(hub.weeks[30:41] + pd.Timedelta(days=3))
    )
    hub.round["submissions_due"]["end"] = 0
    hub.data = hub.data.rename(columns={"target_end_date": "truth_date", "observation": "value"})
    with pytest.raises(InputError, match="horizon_zero="):
        submit(hub.write("latest.csv"))
    told = submit(hub.folder, round="2024-09-10", horizon_zero=-10)
    calendar = "reference_date,horizon,target_end_date\n2024-08-06,1,2024-08-03\n"
    hub.path("supporting-files/weeks.csv").write_text(calendar)
    found = submit(hub.folder, round="2024-09-10")
    assert found.files == told.files
    last = hub.data.set_index(["location", "truth_date"])["value"]["02", hub.weeks[34]]
    assert medians(read(found), location="02", horizon="1", target_end_date="2024-09-07") == [last]
    assert set(read(found)["horizon"]) == {"1", "2"}


def test_other_task_ids_round_ids_and_an_older_schema(hub):
    ages = pd.DataFrame({"age_group": ["0-17", "18+"], "factor": [1, 3]})
    last = observed(hub, 34)
    data = hub.data.merge(ages, how="cross").eval("observation = observation * factor")
    data = data.rename(columns={"location": "region", "target_end_date": "date"})
    data = data.drop(columns=["target", "factor"]).assign(disease="flu", outcome="hosp")
    other = data.assign(outcome="death", observation=1)
    pd.concat([data, other]).to_parquet(
        hub.path("target-data/time-series"), partition_cols=["outcome", "region"]
    )
    ids = {
        "origin_date": {"required": ["2024-09-07"], "optional": None},
        "disease": hub.optional(["flu"]),
        "outcome": hub.optional(["hosp"]),
        "weeks_ahead": {"required": [0, 1], "optional": [2]},
        "region": {"$ref": "#/$defs/regions"},
        "age_group": hub.optional(["0-17", "18+"]),
    }
    whole = {"type": "integer", "minimum": 0}
    outputs = {
        "quantile": {"type_id": {"required": [0.1, 0.5, 0.9], "optional": [0.33]}, "value": whole},
        "mean": {"type_id": {"required": ["NA"], "optional": None}, "value": whole},
        "sample": {"type_id": {"required": None, "optional": [1, 2, 3]}, "value": whole},
    }
    about = [hub.target("flu hosp", disease="flu", outcome="hosp")]
    task = {"task_ids": ids, "output_type": outputs, "target_metadata": about}
    only = {"round_id_from_variable": False, "round_id": "round_1", "model_tasks": [task]}
    only["submissions_due"] = {"start": "2024-09-08", "end": "2024-09-10"}
    hub.config = {"rounds": [only], "$defs": {"regions": hub.optional(["01", "02", "77"])}}
    result = submit(hub.write(data=None), samples=True)
    rows, path = read(result), "model-output/my-model/round_1-my-model.csv"
    assert list(result.files) == [path]
    assert result.summary()["rounds"]["round_1"]["without_forecast"] == ["77, 0-17", "77, 18+"]
    assert rows.groupby("output_type").size().to_dict() == {
        "mean": 12,
        "quantile": 48,
        "sample": 36,
    }
    assert medians(rows, region="02", age_group="18+", weeks_ahead="1") == [3 * last]
    assert (rows["value"] % 1 == 0).all()
    hub.path(path).write_bytes(result.files[path])
    scores = covjax.score(hub=hub.folder, horizons=[1], locations=["02"]).scores
    assert scores["observed"].tolist() == [observed(hub, 36), 3 * observed(hub, 36)]
    assert scores[["wis", "crps"]].notna().all(axis=None)


@pytest.mark.parametrize(("unit", "step"), [("day", "D"), ("month", "MS"), ("month", "ME")])
def test_daily_and_monthly_hubs(hub, unit, step):
    dates = pd.date_range("2019-01-01", periods=70, freq=step)
    counts = np.random.default_rng(0).poisson(300, 70)
    hub.data = pd.DataFrame({"date": dates, "location": "01", "observation": counts})
    made = dates[60] if unit == "day" else dates[60].replace(day=10)
    hub.task["target_metadata"] = [hub.target("wk inc hosp", unit)]
    hub.task["task_ids"]["reference_date"] = hub.optional(hub.days([made]))
    hub.task["task_ids"]["target_end_date"] = hub.optional(hub.days(dates))
    hub.task["task_ids"]["location"] = hub.optional(["01"])
    hub.round["submissions_due"]["end"] = 0
    result = submit(hub.write())
    rows = read(result).drop_duplicates("horizon")
    assert rows["target_end_date"].tolist() == hub.days(dates[60:63])
    assert result.summary()["rounds"][str(made.date())]["last_data"] == str(dates[59].date())
    scores = covjax.score(result.forecast, hub=hub.folder).scores
    assert scores["observed"].tolist() == counts[60:63].tolist()
    np.testing.assert_allclose(scores["wis"], scores["baseline_wis"], 0.05)


def test_a_parquet_hub_gets_its_types_and_a_file_can_stand_in(hub):
    hub.admin["file_format"] = ["parquet"]
    own = hub.data.assign(location=hub.data["location"].str.lstrip("0"))
    own = own[["location", "target_end_date", "observation"]].set_axis(
        ["FIPS", "Woche", "n"], axis=1
    )
    ((path, content),) = submit(hub.write(data=None), own).files.items()
    table = parquet.read_table(pa.BufferReader(content))
    text, day = pa.string(), pa.date32()
    assert path.endswith("2024-10-12-my-model.parquet")
    assert table.schema.types == [day, text, pa.int32(), day, text, text, text, pa.float64()]
    assert medians(table.to_pandas(), location="02") == [observed(hub, 39)] * 3


def test_a_target_that_is_required_too_is_added(hub):
    hub.task["task_ids"]["target"] = {"required": ["wk inc hosp", "wk inc ed"], "optional": None}
    hub.task["target_metadata"].append(hub.target("wk inc ed"))
    hub.data = pd.concat([hub.data.assign(target="wk inc ed", observation=7), hub.data])
    rows = read(submit(hub.write(), target="wk inc hosp"))
    assert medians(rows, location="02") == [observed(hub, 39)] * 3 + [7] * 3


def test_mistakes_are_named(hub):
    hub.task["task_ids"]["location"]["required"] = ["99"]
    cases = {
        "would reject .* requires .*location '99'": {},
        "no target 'deaths'. Choose with target= from 'wk inc hosp'": {"target": "deaths"},
        "nearest are 2024-08-31 and 2024-09-07": {"round": "2024-09-04"},
    }
    for message, settings in cases.items():
        with pytest.raises(InputError, match=message):
            submit(hub.write(), **settings)
    with pytest.raises(InputError, match="TEAM-MODEL"):
        covjax.submit(hub.folder, model_id="../model")
    with pytest.raises(InputError, match="too long before"):
        submit(hub.folder, hub.data[hub.data["target_end_date"] < "2024-06"], round="2024-09-07")
    with pytest.raises(InputError, match="is not a hub"):
        submit(hub.folder.parent)


REJECTED = {
    "The columns must be": lambda rows: rows.drop(columns="horizon"),
    "does not allow .*horizon '3'": lambda rows: rows.replace({"horizon": {"2": "3"}}),
    "does not allow reference_date": lambda rows: rows.assign(reference_date="2024-09-07"),
    "given twice": lambda rows: pd.concat([rows, rows.head(1)]),
    "requires .*output_type_id '0.025'": lambda rows: rows.iloc[1:],
    "requires .*'quantile'": lambda rows: rows[rows["output_type"] == "sample"],
    "from 0 to inf": lambda rows: rows.assign(value=rows["value"] - 1000),
    "whole number": lambda rows: rows.assign(value=rows["value"] + 0.5),
    "below the quantile before": lambda rows: rows.assign(value=1000 - rows["value"]),
    "from 100 to 100 samples": lambda rows: rows.iloc[:-1],
    "wrong type or length": lambda rows: rows.replace({"output_type_id": {"s1": "sample1"}}),
    "must span every horizon": lambda rows: rows.assign(
        output_type_id=[*rows["output_type_id"][:-1], "other"]
    ),
}


def test_the_check_rejects_what_the_hub_would(hub):
    rows, round = read(submit(hub.write(), samples=True)), Hub(hub.folder).rounds[-1]
    assert check(as_table(rows), round) == []
    for message, spoil in REJECTED.items():
        problems = pd.Series(check(as_table(spoil(rows)), round), dtype=str)
        assert problems.str.contains(message).any(), (message, list(problems))


def test_a_forecasts_page_shows_every_location_by_name(cli, hub):
    places = pd.DataFrame({"code": range(12), "place name": [f"Town <{i}>" for i in range(12)]})
    hub.data.query("location == '01'").merge(places, how="cross").to_csv("t.csv", index=False)
    options = "--target observation --time target_end_date --unit code --model drift --out run"
    assert cli("forecast", "t.csv", *options.split()).status == 0
    run = hub.folder.parent / "run"
    assert all(f"Town &lt;{i}&gt;" in (run / "report.html").read_text() for i in range(12))
    assert (run / "figures/forecast-all.png").exists()
