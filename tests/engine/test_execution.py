"""Long fits, stacks as a GPU gets them, and the threads' copies of a program."""

import threading

import jax
import numpy as np
import optax
import pytest

from covjax import MLP, Recipe, Runner, Variant, fit_many, losses
from covjax.execution import Job, Worker, compiling, devices, planning, stacks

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
    monkeypatch.setattr(planning, "_BRIEF_COST", 0)


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.setattr(Runner, "capacity", lambda _: (1, "gpu"))


def assert_close(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, expected)


def test_a_fit_in_strides_equals_one_at_once(lone, long_fits):
    shares = []
    runner = Runner(progress=lambda _, share: shares.append(share))
    assert_close(fit_many(RECIPE, X, Y, VARIANTS, runner=runner), lone)
    assert shares == sorted(shares)


def test_a_stack_drops_finished_variants_whatever_the_clock_says(
    lone, long_fits, one_gpu, monkeypatch
):
    assert np.flatnonzero(lone.epochs > 4).tolist() == [2, 5]
    seen, proceed = [], stacks._proceed

    def watched(worker, engine, state, *rest):
        seen.append((len(state.epoch), int(np.max(state.epoch))))
        return proceed(worker, engine, state, *rest)

    monkeypatch.setattr(stacks, "_proceed", watched)
    monkeypatch.setattr(stacks, "STACK_COST", 0)
    for seconds in 0, 1e3:
        monkeypatch.setattr(stacks, "_REPORT_SECONDS", seconds)
        assert_close(fit_many(RECIPE, X, Y, VARIANTS), lone)
    assert seen == [(8, 0), (2, 4)] * 2


def test_brief_stacks_of_nearby_sizes_share_a_program(lone, one_gpu, caplog):
    fit_many(RECIPE, X, Y, VARIANTS[1:])
    with jax.log_compiles():
        assert_close(fit_many(RECIPE, X, Y, VARIANTS[3:]), lone[3:])
    assert "Compiling" not in caplog.text


def test_jobs_on_the_host_get_every_core_beside_a_gpu(monkeypatch):
    monkeypatch.setattr(devices, "cpu_count", lambda: 3)
    monkeypatch.setattr(jax, "local_devices", lambda: [type("Card", (), {"platform": "gpu"})])
    monkeypatch.setattr(jax, "default_device", lambda _: threading.Lock())
    everyone = threading.Barrier(3, timeout=10)
    job = Job(lambda *_: [everyone.wait()], None, None, on_host=True)
    assert sorted(Runner().map([job] * 3)) == [[0], [1], [2]]


@pytest.mark.parametrize("calls_back", [False, True])
def test_a_busy_program_is_copied_unless_it_calls_python(calls_back, monkeypatch):
    def double(x):
        return jax.pure_callback(lambda x: 2 * x, x, x) if calls_back else 2 * x

    monkeypatch.setattr(compiling, "_SHARED_SECONDS", 0)
    program = Worker(jax.local_devices()[0]).compile(double, X)
    taken = program._borrow()  # as if another thread were running it
    np.testing.assert_array_equal(program(X), 2 * X)
    other = program._borrow()
    assert other is None if calls_back else other not in (None, taken)
