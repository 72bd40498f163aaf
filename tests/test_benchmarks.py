"""The wide benchmark works, and gives its peers covjax's work. No time is asserted."""

import json
import subprocess
import sys

import jax
import numpy as np
import optax

import covjax
from benchmarks.small import contenders
from benchmarks.small.cases import LEARNING_RATE, Case, flax_module
from benchmarks.timing import ROOT
from benchmarks.wide import inputs, peers
from benchmarks.wide.cases import CASES
from benchmarks.wide.phases import PHASES
from benchmarks.wide.recording import Recorder


def test_one_command_writes_json_and_a_chart(tmp_path):
    command = [sys.executable, "-m", "benchmarks", "score, small", f"--out={tmp_path}"]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    row = json.loads((tmp_path / "results.json").read_bytes())["results"]["score, small"]
    assert list(row["phases"]) == list(PHASES)
    assert np.isclose(sum(row["phases"].values()), row["cold"])
    assert np.isclose(row["called again"], row["peers"]["pandas"]["again"] / row["again"], 1e-3)
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_the_scoring_peer_gets_covjax_s_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs.forecasts(3, 2)
    own = CASES["score, small"].twin(None).scores["wis"]
    np.testing.assert_allclose(np.sort(own), np.sort(peers.weighted_interval_score()["wis"]))


def test_a_peer_trains_only_the_epochs_that_covjax_ran():
    x, runner = np.ones((40, 3)), Recorder()
    still = covjax.Recipe(covjax.MLP([5]), covjax.losses.squared, optax.sgd(0.0), 50, 8, patience=2)
    variants = [covjax.Variant(0, rows=np.arange(n), validation_rows=[39]) for n in (8, 24)]
    covjax.fit_many(still, x, x[:, 0], variants, runner=runner)
    (work,) = runner.workloads()
    assert work[:4] == ("mlp", (5,), 3, 8)
    assert work.steps == 3 * (1 + 3)


def test_the_peer_by_hand_trains_the_same_small_model():
    case = Case("poisson", (), variants=2, rows=20, batch=None, epochs=5)
    by_hand = contenders.by_hand(case)()["params"]
    inputs, targets = case.data()
    optimizer = optax.adam(LEARNING_RATE)
    recipe = covjax.Recipe(flax_module(case), covjax.losses.poisson, optimizer, 5, None)
    variants = [covjax.Variant(key) for key in jax.random.split(jax.random.key(0), 2)]
    own = covjax.fit_many(recipe, inputs, targets, variants).params
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), own, by_hand)
