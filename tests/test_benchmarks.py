"""The wide benchmark works, and gives its peers covjax's work. No time is asserted."""

import json
import subprocess
import sys

import jax
import numpy as np
import optax
import pytest

import covjax
from benchmarks.small import contenders
from benchmarks.small.cases import LEARNING_RATE, Case, flax_module
from benchmarks.timing import ROOT
from benchmarks.wide import inputs
from benchmarks.wide.cases import CASES
from benchmarks.wide.phases import PHASES
from covjax.metrics import SCORES


@pytest.mark.slow
def test_one_command_writes_json_and_a_chart(tmp_path):
    command = [sys.executable, "-m", "benchmarks", "score, small", f"--out={tmp_path}"]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    row = json.loads((tmp_path / "results.json").read_bytes())["results"]["score, small"]
    assert list(row["phases"]) == list(PHASES)
    assert np.isclose(sum(row["phases"].values()), row["cold"])
    fastest = min(peer["again"] for peer in row["peers"].values())
    assert np.isclose(row["called again"], fastest / row["again"], 1e-3)
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("library", ["pandas", "Polars"])
def test_a_scoring_peer_gets_all_of_covjax_s_scores(library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs.forecasts(3, 2)
    case = CASES["score, small"]
    own, peer = case.twin(None).scores, case.peers[library]()
    for name in SCORES:
        found = np.sort(peer[name].to_numpy().astype(float))
        np.testing.assert_allclose(found, np.sort(own[name].to_numpy(float)), atol=1e-9)


def test_the_peer_by_hand_trains_the_same_small_model():
    case = Case("poisson", (), variants=2, rows=20, batch=None, epochs=5)
    by_hand = contenders.by_hand(case)()["params"]
    inputs, targets = case.data()
    optimizer = optax.adam(LEARNING_RATE)
    recipe = covjax.Recipe(flax_module(case), covjax.losses.poisson, optimizer, 5, None)
    variants = [covjax.Variant(key) for key in jax.random.split(jax.random.key(0), 2)]
    own = covjax.fit_many(recipe, inputs, targets, variants).params
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), own, by_hand)
