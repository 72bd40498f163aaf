import numpy as np
import pandas as pd
import pytest

import covjax
from covjax import InputError

COLUMNS = {"target": "count", "time": "date", "unit": "place", "model": "drift", "horizon": 2}


@pytest.fixture
def versions(long, waves):
    """Each Wednesday's table. The newest week is first reported at half of its size."""
    final, tables = long(waves("ab", 30), days=7), {}
    for last in final["date"].unique()[19:]:
        table = final[final["date"] <= last].copy()
        table.loc[table["date"] == last, "count"] //= 2
        tables[last + pd.Timedelta(days=4)] = table
    return tables


def stacked(versions):
    return pd.concat([table.assign(as_of=day) for day, table in versions.items()])


@pytest.mark.parametrize("changes_only", [False, True])
def test_each_origin_is_a_run_on_the_version_of_its_day(versions, changes_only):
    table = stacked(versions)
    if changes_only:
        table = table.drop_duplicates(["place", "date", "count"])
    table = table.sample(frac=1, random_state=0)
    result = covjax.forecast(table, **COLUMNS, backtest_from="2021-06-01")
    alone = [covjax.forecast(one, **COLUMNS).forecast for one in list(versions.values())[3:]]
    pd.testing.assert_frame_equal(result.forecast, pd.concat(alone, ignore_index=True))
    scores, latest = result.scores, versions[max(versions)].set_index(["place", "date"])["count"]
    outcomes = latest[list(zip(scores["location"], scores["target_end_date"], strict=True))]
    np.testing.assert_array_equal(scores["observed"], outcomes)
    assert (scores["as_of"] - scores["reference_date"] == pd.Timedelta(days=4)).all()


def test_a_week_without_a_release_is_no_origin(versions):
    del versions[pd.Timestamp("2021-06-16")]
    result = covjax.forecast(stacked(versions), **COLUMNS, backtest_from="2021-06-01")
    assert result.cases["reference_date"].dt.day.unique().tolist()[:3] == [5, 19, 26]


def test_a_backtest_says_whether_it_had_versions(cli, versions):
    stacked(versions).to_csv("all.csv", index=False)
    versions[max(versions)].to_csv("none.csv", index=False)
    versions[max(versions)].assign(as_of="2022-01-01").to_csv("one.csv", index=False)
    options = [f"--{name}={value}" for name, value in COLUMNS.items()]
    for file, words in ("all", "as they were"), ("none", "no versions"), ("one", "no versions"):
        out = cli("forecast", f"{file}.csv", *options, "--backtest-from", "2021-06-01").out
        assert words in " ".join(out.split())


def test_faulty_versions_are_named(versions):
    table = stacked(versions).reset_index(drop=True)
    with pytest.raises(InputError, match="both have"):
        covjax.forecast(pd.concat([table, table.tail(1)]), **COLUMNS)
    with pytest.raises(InputError, match="No earlier version"):
        covjax.forecast(table, **COLUMNS, backtest_from="2022-01-01")
    table.loc[3, "as_of"] = None
    with pytest.raises(InputError, match="'as_of', row 3"):
        covjax.forecast(table, **COLUMNS)
