import json

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import Lasso, LinearRegression

import covjax
from covjax import InputError
from covjax.analyses.search.metrics import best_constant, error
from covjax.solvers import linear

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RNG.normal(size=120), "b": RNG.normal(size=120)})
TABLE["y"] = 20 + 3 * TABLE["a"] + np.sin(2 * TABLE["b"]) + 0.1 * RNG.normal(size=120)
PANEL = TABLE.assign(
    date=np.repeat(pd.date_range("2021-01-01", periods=15), 8), site=np.tile(list("ABCDEFGH"), 15)
)
LINE = {"linear": {}}
PEERS = {
    "mape": metrics.mean_absolute_percentage_error,
    "mae": metrics.mean_absolute_error,
    "rmse": metrics.root_mean_squared_error,
}


@pytest.mark.parametrize("metric", PEERS)
def test_scores_agree_with_scikit_learn_scaled_inside_each_fold(metric):
    grid = {"lasso": {"alpha": 0.02, "normalize": True}}
    found = covjax.search(TABLE, "y", grid=grid, metric=metric)
    x, y, roles = TABLE[["a", "b"]].to_numpy(), TABLE["y"].to_numpy(), found.rows["fold"]

    def score(test):
        train = ~test & (roles != "held out")
        centred = x - x[train].mean(0)
        scaled = centred / np.linalg.norm(centred[train], axis=0)
        peer = Lasso(0.02, tol=1e-12).fit(scaled[train], y[train] / y[train].std())
        return PEERS[metric](y[test], peer.predict(scaled[test]) * y[train].std())

    folds = pd.Series([score(roles == fold) for fold in "12345"])
    assert found.best["score"] == pytest.approx(folds.mean())
    assert found.best["standard_error"] == pytest.approx(folds.sem())
    assert found.held_out["score"] == pytest.approx(score(roles == "held out"))
    assert found.held_out["rows"] == 24


@pytest.mark.parametrize("metric", PEERS)
def test_no_constant_beats_the_baseline_on_its_own_rows(metric):
    y = np.random.default_rng(1).lognormal(size=31)
    others = [PEERS[metric](y, np.full(31, value)) for value in [*y, y.mean()]]
    assert error(metric, y, best_constant(metric, y)) == pytest.approx(min(others))


def test_held_out_rows_change_the_saved_model_but_not_the_choice():
    models = ["linear", "lasso", "logistic", "svr"]
    first = covjax.search(TABLE, "y", models=models)
    changed = TABLE.assign(y=TABLE["y"] + 50 * (first.rows["fold"] == "held out"))
    second = covjax.search(changed, "y", models=models)
    pd.testing.assert_frame_equal(first.results, second.results)
    pd.testing.assert_series_equal(*(one.rows["held_out_prediction"] for one in (first, second)))
    assert not np.allclose(first.rows["prediction"], second.rows["prediction"])


def test_neither_the_order_of_rows_and_columns_nor_units_change_the_default_result():
    models = ["linear", "lasso", "logistic", "svr"]
    other = TABLE.sample(frac=1, random_state=1).iloc[:, ::-1] * [1e-4, 1e6, 1e-3]
    first, second = (covjax.search(table, "y", models=models).results for table in (TABLE, other))
    np.testing.assert_allclose(first["score"], second["score"], rtol=2e-3)


def test_with_a_time_every_fold_and_the_held_out_rows_lie_after_their_training_rows():
    panel = PANEL.sample(frac=1, random_state=0, ignore_index=True)
    found = covjax.search(panel, "y", grid=LINE, time="date", unit="site", metric="mae")
    spans = panel["date"].groupby(found.rows["fold"]).agg(["min", "max"])
    spans = spans.loc[["training only", *"12345", "held out"]]
    assert found.cv == "forward"
    assert (spans["max"].to_numpy()[:-1] < spans["min"].to_numpy()[1:]).all()
    past, third = panel[panel["date"] < spans["min"]["3"]], panel[found.rows["fold"] == "3"]
    peer = LinearRegression().fit(past[["a", "b"]], past["y"]).predict(third[["a", "b"]])
    assert found.results["fold_3"][0] == pytest.approx(np.abs(peer - third["y"]).mean())
    by_site = PANEL.pivot(index="date", columns="site", values="y").to_numpy()
    assert found.held_out["baseline"] == pytest.approx(np.abs(by_site[12:] - by_site[11]).mean())


def test_a_group_stays_in_one_fold():
    found = covjax.search(PANEL, "y", grid=LINE, unit="site")
    assert (found.rows["fold"].groupby(PANEL["site"]).nunique() == 1).all()
    assert found.rows["fold"].nunique() == 6
    assert found.model.encoding.columns == ["a", "b"]


def test_a_tie_goes_to_the_simpler_model():
    noise = TABLE.assign(y=20 + np.random.default_rng(1).normal(size=120))

    def ranked(alpha):
        found = covjax.search(noise, "y", grid={"lasso": {"alpha": alpha}, **LINE}, metric="rmse")
        assert found.results.set_index("model")["score"].idxmin() == "lasso"
        return list(found.results["model"])

    assert (ranked(1e-6), ranked(1.0)) == (["linear", "lasso"], ["lasso", "linear"])


def test_a_diverged_candidate_is_reported_and_never_wins():
    wild = {"hidden_layer_sizes": [[4, 4]], "learning_rate_init": [1e20, 0.01], "max_iter": 30}
    found = covjax.search(TABLE, "y", grid={"mlp": wild}, holdout=0)
    assert list(found.results["status"]) == ["ok", "diverged"]
    assert found.best["params"]["learning_rate_init"] == 0.01
    assert found.summary()["diverged"] == 1
    with pytest.raises(InputError, match="Every candidate diverged"):
        covjax.search(TABLE, "y", grid={"mlp": wild | {"learning_rate_init": 1e20}}, holdout=0)


@pytest.mark.parametrize("column", ["patient_id", "Subject", "SampleID"])
def test_ids_that_repeat_stay_in_one_fold(column):
    table = TABLE.assign(**{column: [f"p{i // 8}" for i in range(120)]}, visit=[*range(8)] * 15)
    table["y"] += 20 * np.sin(table.index // 8 * 7) ** 2  # what the rows of one id share
    found = covjax.search(table, "y", grid=LINE)
    assert found.rows["fold"].groupby(table[column]).nunique().max() == 1
    assert column in found.notes[0] and column not in found.model.encoding.columns
    assert covjax.search(table, "y", grid=LINE, cv="shuffled").cv == "shuffled"
    table.loc[:19, column] = None
    found = covjax.search(table, "y", features=["a"], grid=LINE)
    assert (len(found.rows), found.cv) == (120, "group")
    assert found.rows["fold"][:20].nunique() > 3


def test_categories_and_ids_that_never_repeat_leave_the_folds_shuffled():
    assert covjax.search(PANEL.assign(id=range(120)), "y", grid=LINE).cv == "shuffled"


def test_a_winner_that_diverges_when_refitted_gives_way(monkeypatch):
    fit = linear.fit_linear

    def failing(inputs, targets, **params):
        refitted = "alpha" not in params and len(targets) >= 96
        return fit(inputs, targets, **params) | ({"intercept": np.nan} if refitted else {})

    monkeypatch.setattr(linear, "fit_linear", failing)
    found = covjax.search(TABLE, "y", grid={"lasso": {}, **LINE})
    assert (found.model.family, list(found.results["status"])) == ("lasso", ["ok", "diverged"])


def test_zero_targets_are_never_dropped_or_padded():
    table = TABLE.assign(y=TABLE["y"].mask(TABLE.index == 7, 0))
    with pytest.raises(InputError, match=r"row 7.*is zero.*metric='mae'"):
        covjax.search(table, "y", grid=LINE, metric="mape")
    found = covjax.search(table, "y", grid=LINE)
    assert (found.metric, len(found.rows)) == ("mae", 120)
    assert "zero or negative in 1 rows" in found.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": "group"}, "unit="),
        ({"cv": "random"}, "cv= must be"),
        ({"metric": "r2"}, "metric= must be"),
        ({"folds": 1}, "folds="),
        ({"holdout": 20}, "holdout="),
        ({"unit": "site", "folds": 7}, "8 groups"),
        ({"time": "y"}, "is the target"),
        ({"grid": {"lasso": {"alpha": range(30_000)}}, "folds": 90}, "2,700,000 fits"),
        ({"models": ["forest"]}, "Choose from linear"),
    ],
)
def test_mistakes_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        covjax.search(PANEL, "y", **options)


def test_a_network_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr("covjax.memory.free_memory", lambda: 2**30)
    with pytest.raises(InputError, match="smaller layers"):
        covjax.search(TABLE, "y", grid={"mlp": {"hidden_layer_sizes": [[2000] * 20]}})


class Own(nn.Module):
    width: int = 1

    @nn.compact
    def __call__(self, x, train):
        return nn.Dense(1)(
            nn.Dropout(0.01, deterministic=not train)(nn.tanh(nn.Dense(self.width)(x)))
        )


def test_a_users_module_is_searched_saved_and_loaded(tmp_path):
    grid = {"module": {"width": [1, 24], "learning_rate_init": 0.05, "batch_size": 32}, **LINE}
    found = covjax.search(TABLE, "y", grid=grid, module=Own(), folds=2)
    assert found.best["params"]["width"] == 24
    covjax.save(found.model, tmp_path)
    again = covjax.load(tmp_path, module=Own()).predict(TABLE)
    np.testing.assert_allclose(again["prediction"], found.rows["prediction"])


@pytest.mark.parametrize("model", ["linear", "lasso", "logistic", "svr", "mlp"])
def test_the_command_saves_a_model_that_predicts_as_in_training(cli, tmp_path, model):
    table = TABLE.assign(side=np.where(TABLE["a"] > 0, "East", "West"))
    table.loc[5, "b"] = np.nan
    table.to_csv("data.csv", index=False)
    table.drop(columns="y").iloc[::-1, ::-1].to_csv("new.csv", index=False)
    (tmp_path / "grid.toml").write_text(
        "[linear]\n[lasso]\nalpha = 0.01\n[logistic]\n[svr]\nkernel = ['poly', 'precomputed']\n"
        "[mlp]\nhidden_layer_sizes = [[5]]\nsolver = 'lbfgs'\nlearning_rate_init = [0.1, 0.5]"
    )
    options = "--target", "y", "--grid", "grid.toml", "--models", model, "--out", "run", "--json"
    summary = cli("search", "data.csv", *options).json
    results, rows = pd.read_csv("run/results.csv"), pd.read_csv("run/rows.csv")
    assert (summary["candidates"], summary["fits"]) == (len(results), 5)
    assert (summary["data"]["rows"], summary["unit"]) == (120, "fraction")
    assert summary["best"]["params"] == json.loads(results["params"][0])
    assert summary["best"]["score"] == pytest.approx(results["score"][0])
    assert summary["best"]["score"] < summary["baseline"]["score"]
    assert "each fold fills it by itself: b (1)" in (tmp_path / "run/report.html").read_text()
    assert cli("predict", "run", "new.csv", "--out", "new").status == 0
    predicted = pd.read_csv("new/predictions.csv", skip_blank_lines=False)["prediction"][::-1]
    np.testing.assert_allclose(predicted, rows["prediction"], rtol=1e-6)
