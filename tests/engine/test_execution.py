"""Long fits, and stacks as a GPU gets them."""

import threading

import jax
import numpy as np
import optax
import pytest

from covjax import MLP, Recipe, Runner, Variant, fit_many, losses
from covjax.execution import Job, devices, planning, stacks

X = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
Y = np.sin(X).sum(1)
RECIPE = Recipe(MLP([4]), losses.squared, optax.sgd, 32, 16, patience=2)
# A rate of zero gains nothing, and stops after three epochs.
VARIANTS = [
    Variant(i, {"learning_rate": 0.01 * (i in (2, 5))}, np.arange(30 + 2 * i), np.arange(50, 60))
    for i in range(8)
]


@pytest.fixture(scope="module")
def lone():
    return fit_many(RECIPE, X, Y, VARIANTS)


@pytest.fixture
def long_fits(monkeypatch):
    monkeypatch.setattr(planning, "_BRIEF_SECONDS", 0)


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.setattr(Runner, "capacity", lambda _: (1, "gpu"))


def assert_close(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, expected)


def test_a_fit_in_strides_equals_one_at_once(lone, long_fits, monkeypatch):
    monkeypatch.setattr(stacks, "_FIRST_SECONDS", 0)
    monkeypatch.setattr(stacks, "_REPORT_SECONDS", 0)
    monkeypatch.setattr(planning, "copying_pays", bool)
    shares = []
    runner = Runner(progress=lambda _, share: shares.append(share), lanes=1)
    assert_close(fit_many(RECIPE, X, Y, VARIANTS, runner=runner), lone)
    assert shares == sorted(shares)
    assert len(shares) >= lone.epochs.sum()


def test_a_stack_drops_finished_variants_whatever_the_clock_says(
    lone, long_fits, one_gpu, monkeypatch
):
    assert np.flatnonzero(lone.epochs > 4).tolist() == [2, 5]
    seen, proceed = [], stacks._StackTrainer._proceed

    def watched(trainer, state, variant, lanes, report):
        epoch = jax.tree.structure(trainer.engine.state).unflatten(state).epoch
        seen.append((lanes, int(np.max(epoch))))
        return proceed(trainer, state, variant, lanes, report)

    monkeypatch.setattr(stacks._StackTrainer, "_proceed", watched)
    monkeypatch.setattr(stacks, "_SHRINKING_SECONDS", 0)
    for seconds in 0, 1e3:
        monkeypatch.setattr(stacks, "_REPORT_SECONDS", seconds)
        assert_close(fit_many(RECIPE, X, Y, VARIANTS), lone)
    assert seen == [(8, 0), (2, 4)] * 2


def test_brief_stacks_of_nearby_sizes_share_a_program(lone, one_gpu, compilations):
    for first in 1, 3:
        assert_close(fit_many(RECIPE, X, Y, VARIANTS[first:]), lone[first:])
    assert compilations == ["jit(whole)"]


def test_jobs_on_the_host_get_every_core_beside_a_gpu(monkeypatch):
    monkeypatch.setattr(devices, "cores", lambda: 3)
    monkeypatch.setattr(jax, "local_devices", lambda: [type("Card", (), {"platform": "gpu"})])
    monkeypatch.setattr(jax, "default_device", lambda _: threading.Lock())
    everyone = threading.Barrier(3, timeout=10)
    job = Job(lambda *_: [everyone.wait()], None, None, on_host=True)
    assert sorted(Runner().map([job] * 3)) == [[0], [1], [2]]
