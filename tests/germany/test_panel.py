import numpy as np
import pandas as pd
import pytest

from covjax import InputError
from covjax.data import as_table
from covjax.data.sources import SOURCES
from covjax.studies.germany import run, samples
from covjax.studies.germany.panel import DistrictPanel
from covjax.studies.germany.strategies import STRATEGIES


def district(cases, **columns):
    dates = pd.date_range("2020-03-01", periods=len(cases))
    return pd.DataFrame({"district": "1001", "date": dates, "cases": cases, **columns})


def test_first_day_and_the_zero_fill_by_hand():
    table = district([0, 0, 1, 3, 9], population=250_000, area=50)[::-1]
    panel = DistrictPanel.read(as_table(table))
    assert panel.keys.tolist() == ["01001"]
    assert (panel["first_day"][0], panel["density"][0]) == (3, 5000)
    np.testing.assert_allclose(np.exp(panel["log_relative_cases"]) * 250_000, [3, 3, 1, 3, 9])
    np.testing.assert_allclose(np.exp(panel["log_cases"]), [1, 1, 1, 3, 9])


def test_active_cases_end_after_fourteen_days_and_lags_follow_the_calendar():
    table = district([10] * 18, deaths=1, recovered=8).drop(index=15)
    panel = DistrictPanel.read(as_table(table))
    assert panel["active"].tolist() == [9] * 14 + [1] * 3
    assert panel["active_lag_2"].tolist() == [0, 0] + [9] * 13 + [1, 1]
    assert panel["active_week_mean"][-1] == pytest.approx((4 * 9 + 3 * 1) / 7)


def test_a_window_counts_only_its_own_cases():
    window = np.datetime64("2020-03-03"), np.datetime64("2020-03-04")
    panel = DistrictPanel.read(as_table(district([5, 7, 8, 12, 30])), *window)
    assert panel["cases"][panel.days >= 0].tolist() == [1, 5]


@pytest.fixture(scope="module")
def bundled():
    return SOURCES["bundled"].load()


def test_the_bundled_sample(bundled):
    panel = DistrictPanel.read(as_table(bundled))
    sample = samples.select(panel, STRATEGIES["relative"]).sample
    assert sample.inputs.shape == (397 * 76, 5)
    assert np.bincount(sample.groups).tolist() == [322, 75]
    assert np.sum(sample.inputs[sample.starts, -2] == 0) == 324


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns="income"), {}, "no column 'income'"),
        (lambda t: t.assign(cases=t.groupby("district")["cases"].diff().fillna(0)), {}, "daily"),
        (lambda t: t.assign(area=t["area"].mask(t.index == 80, 0)), {}, "'area', row 80"),
        (lambda t: t.replace({"region": {"Berlin": "Wset"}}), {}, "'Wset' is not West"),
        (lambda t: t[t["region"] == "West"], {}, "must hold West and East"),
        (lambda t: t, {"strategy": "first-day-active"}, "data='rki' has it"),
        (lambda t: t, {"strategy": "best"}, "no strategy 'best'"),
        (lambda t: t, {"start": "2020-01-01"}, "begins on 2020-03-01"),
        (lambda t: t, {"end": "2021-01-01"}, "runs from 2020-03-01 to 2020-05-15"),
        (lambda t: t, {"end": "3/4/20"}, "end= takes a date"),
        (lambda t: t, {"end": "2020-04"}, "end= takes a date"),
        (lambda t: t, {"start": "01.02.2020"}, "begins on 2020-03-01"),
    ],
)
def test_mistakes_are_named(bundled, change, options, message):
    with pytest.raises(InputError, match=message):
        run(data=change(bundled), **options)


def test_every_strategy_has_its_rows_in_the_rki_panel(mirror):
    panel = DistrictPanel.read(as_table(SOURCES["rki"].load()))
    for name, strategy in STRATEGIES.items():
        sample, rows, unusable = samples.select(panel, strategy)
        assert len(rows) == (398 if strategy.log else 401) * (130 if strategy.series else 1), name
        assert unusable == 0
        assert not {*strategy.inputs} & {*strategy.targets}
    sample = samples.select(panel, STRATEGIES["relative"]).sample
    # The paper's zero fill makes its cumulative target fall in these districts.
    assert (np.diff(sample.targets.reshape(398, 130)) < 0).any(axis=1).sum() == 223
