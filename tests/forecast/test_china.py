import jax
import numpy as np
import pandas as pd
import pytest

import covjax
from covjax import InputError, Status
from covjax.data import write_csv
from covjax.data.sources import SOURCES
from covjax.studies.china import study
from covjax.studies.china.model import windows


def cities(days=30):
    day = np.tile(np.arange(days), 2)
    return pd.DataFrame(
        {
            "city": np.repeat(["Linear", "Square"], days),
            "date": pd.Timestamp("2020-01-22") + pd.to_timedelta(day, "D"),
            "confirmed": np.r_[10 * day[:days], day[:days] ** 2],
            "deaths": day // 4,
            "recovered": 2 * day,
        }
    )


def test_a_window_ends_the_day_before():
    totals = cities().query("city == 'Square'").set_index("date").drop(columns="city")
    window = windows(totals, totals.index[[10]])[0]
    assert window[:, 0].tolist() == [25, 36, 49, 64, 81]
    assert window[-1].tolist() == [81, 2, 18, 17, 0, 2]


def test_the_study_on_a_file_and_its_saved_model(cli, tmp_path):
    table = cities().sample(frac=1, random_state=0)
    write_csv(table, tmp_path / "cities.csv")
    options = ["--data", "cities.csv", "--seeds", 2, "--epochs", 2, "--out", "run"]
    assert cli("train", "--study", "china", *options).status == 0
    errors = pd.read_csv(tmp_path / "run/errors.csv").set_index(["model", "city"]).sort_index()
    assert len(errors) == 2 * (4 * 2 + 3)
    assert errors.loc["drift", "mae"].tolist() == [0, 2]
    assert errors.loc["persistence", "mae"].tolist() == [10, 51]
    assert (errors.loc["CNN", "mae_sd"] > 0).all()

    model = covjax.load(tmp_path / "run")
    assert model.scaler.scale[:, 0].tolist() == [21**2 - 1, 200]  # the test days scale nothing
    assert cli("predict", "run", "cities.csv", "--out", "again").status == 0
    again = pd.read_csv(tmp_path / "again/predictions.csv")
    assert again["prediction"].isna().tolist() == (table["date"] < "2020-01-28").tolist()
    trained = pd.read_csv(tmp_path / "run/predictions.csv").query("model == 'CNN' and inputs == 6")
    expected = trained.groupby(["city", "date"])["prediction"].mean()
    found = again.set_index(["city", "date"])["prediction"][expected.index]
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-2)


def test_a_diverged_seed_harms_neither_the_errors_nor_the_model(monkeypatch):
    def first_diverges(*arguments, **options):
        return [
            fits.replace(
                status=np.r_[Status.DIVERGED, fits.status[1:]],
                params=jax.tree.map(lambda w: np.r_[w[:1] * np.nan, w[1:]], fits.params),
            )
            for fits in fit_recipes(*arguments, **options)
        ]

    fit_recipes = study.fit_recipes
    monkeypatch.setattr(study, "fit_recipes", first_diverges)
    monkeypatch.setattr(study, "NETWORKS", {"CNN": covjax.CNN()})
    monkeypatch.setattr(study, "_default", lambda *_: None)
    found = covjax.train("china", data=cities(), seeds=2, epochs=2)
    assert found.diverged == 1
    assert found.summary()["used"]["rows_used"] == len(cities())
    assert found.errors()["mae"].notna().all()
    healthy = found.predictions.query("model == 'CNN' and inputs == 6").dropna()
    expected = healthy.groupby(["city", "date"])["prediction"].mean()
    again = found.model.predict(cities()).set_index(["city", "date"])["prediction"]
    np.testing.assert_allclose(again[expected.index], expected, rtol=1e-4, atol=1e-2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data": cities(), "cities": ["squire"]}, "nearest are .Square"),
        ({"data": cities(29)}, "needs 30 days"),
        ({"data": cities().drop(3)}, "'Linear' on 2020-01-25"),
        ({"data": "bundled"}, "must be china or a file"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        covjax.train("china", **settings)


def test_the_source_gives_the_published_totals(mirror):
    totals = SOURCES["china"].load().set_index(["date", "city"]).drop(columns="chinese_name")
    assert totals.index.is_unique
    assert totals.loc[("2020-01-23", "Wuhan"), "confirmed"] == 425
    last = totals.loc["2020-03-02"]
    assert last.loc[["Wuhan", "Ezhou", "Shenzhen"]].to_numpy().tolist() == [
        [49315, 2227, 21185],
        [1391, 48, 814],
        [417, 3, 320],
    ]
    assert {"Suzhou (Anhui)", "Suzhou (Jiangsu)"} < set(last.index)
