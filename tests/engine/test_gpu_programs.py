"""The programs that a GPU gets, run on the CPU or read from their lowered form."""

import re
import threading

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from benchmarks.h100.kernels import CompiledText
from covjax import LSTM, MLP, Recipe, Runner, Variant, fit_many, losses
from covjax.execution import Job, Worker, devices, planning, stacks, variants
from covjax.execution.grouping import Grouper
from covjax.training import lbfgs
from covjax.training.network import shaped_like
from covjax.xla import stacking
from covjax.xla.functions import elu_as_product

X = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
Y = np.sin(X).sum(1)
UNEQUAL = [Variant(i, rows=np.arange(n), validation_rows=[58, 59]) for i, n in enumerate([9, 50])]
DEEP = Recipe(MLP([5] * 5), losses.log_cosh, optax.adam(0.01), 2, 8, {"l2": 0.1})


def group_for(platform, recipe, inputs=X):
    table = variants.by_field(UNEQUAL, inputs, Y)
    (group,) = Grouper(recipe, True, platform).groups(table, np.arange(2))
    return group


def whole_stack(platform, recipe, inputs=X):
    """The traced program that trains both variants, its argument, and its result's layout."""
    group = group_for(platform, recipe, inputs)
    stack = jax.tree.map(lambda *each: np.stack(each), *map(group.arrays.one, (0, 1)))
    leaves = jax.tree.leaves(stack)
    program = group.engine.stacked("whole", (True,) * len(leaves))
    return jax.jit(program).trace(leaves), leaves, group.engine.fit


def for_cuda(traced):
    return traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_elu_as_a_product_is_elu(dtype):
    sizes = np.geomspace(1e-30, 1e25, 5001)
    z = np.concatenate([-sizes, sizes, [0, np.inf, -np.inf, np.nan]]).astype(dtype)
    with jax.enable_x64(dtype == "float64"):
        found, plain = jax.jit(lambda z: (elu_as_product(z), jnp.where(z > 0, z, jnp.expm1(z))))(z)
    np.testing.assert_allclose(found, plain, rtol=2 * np.finfo(dtype).eps)


def test_a_gpu_s_program_trains_as_a_cpu_s(monkeypatch):
    traced, leaves, layout = whole_stack("gpu", DEEP)
    found = shaped_like(layout, traced.lower().compile()(leaves))
    expected = fit_many(DEEP, X, Y, UNEQUAL)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, expected)
    monkeypatch.setattr(stacking, "_MOST_STACKED_BYTES", 500)  # one lane has 320, and two 640
    apart = for_cuda(whole_stack("gpu", DEEP.replace(epochs=3))[0])
    assert apart.count("dot_general") == for_cuda(traced).count("dot_general") + 3


def test_the_layout_follows_the_platform_that_is_compiled_for():
    recipe = Recipe(LSTM(2), losses.squared, optax.sgd(0.1), 1, 8)
    texts = {p: for_cuda(whole_stack(p, recipe, X[..., None])[0]) for p in ("cpu", "gpu")}
    assert "optimization_barrier" in texts["cpu"]
    assert "optimization_barrier" not in texts["gpu"]


def test_a_line_search_in_a_stack_has_only_full_products():
    recipe = Recipe(MLP([5] * 5), losses.squared, lbfgs, 3, None)
    with jax.default_matmul_precision("default"):
        text = for_cuda(whole_stack("gpu", recipe)[0])
    precisions = re.findall(r"dot_general.*precision = \[(\w+)", text)
    assert len(precisions) == text.count("dot_general") > 20
    assert set(precisions) == {"HIGHEST"}


@pytest.mark.parametrize("brief", [True, False])
def test_a_chunk_runs_the_programs_that_were_compiled_ahead(brief, compilations):
    group = group_for("cpu", Recipe(MLP(()), losses.squared, optax.sgd(0.1), 2 + brief, 8))
    shared, worker = (
        stacks.Shared(group.engine.blueprint, group.arrays, False),
        Worker(jax.devices("cpu")[0]),
    )
    chunk = planning.plan(group, 1, "cpu", 2)[0]._replace(brief=brief)
    programs = stacks.compile_chunk(worker, shared, chunk)
    stacks.train_chunk(worker, shared, chunk)
    assert compilations == [f"jit({name})" for name in programs]


def test_every_core_compiles_beside_one_gpu(monkeypatch):
    monkeypatch.setattr(devices, "cores", lambda: 3)
    monkeypatch.setattr(jax, "local_devices", lambda: [type("Card", (), {"platform": "gpu"})])
    monkeypatch.setattr(jax, "default_device", lambda _: threading.Lock())
    everyone = threading.Barrier(4, timeout=10)  # three that compile, and the first job

    def train(_, __, is_first):
        return [is_first and everyone.wait() >= 0]

    jobs = [Job(train, object(), i == 0, prepare=lambda *_: everyone.wait()) for i in range(3)]
    assert Runner().map(jobs) == [[True], [False], [False]]


COMPILED = """
%update (p: f32[100,8], i: s32[], q: f32[8]) -> f32[8] {
  %p = f32[100,8]{1,0} parameter(0)
  %i = s32[] parameter(1)
  %q = f32[8]{0} parameter(2)
  %row = f32[1,8]{1,0} dynamic-slice(%p, %i, %i), dynamic_slice_sizes={1,8}
  ROOT %sum = f32[8]{0} add(%row, %q), metadata={op_name="optimizer/add"}
}

%inner (x: bf16[5]) -> bf16[5] {
  %x = bf16[5]{0} parameter(0)
  ROOT %y = bf16[5]{0} copy(%x)
}

%body (a: f32[100,8]) -> f32[8] {
  %a = f32[100,8]{1,0} parameter(0)
  %scan = bf16[5]{0} while(%a), body=%inner, backend_config={"known_trip_count":{"n":"2"}}
  ROOT %f = f32[8]{0} fusion(%a, %a, %a), kind=kLoop, calls=%update
}

ENTRY %main (b: f32[100,8]) -> f32[8] {
  %b = f32[100,8]{1,0} parameter(0)
  ROOT %w = f32[8]{0} while(%b), body=%body
}
"""


def test_a_step_s_kernels_and_bytes_are_counted_as_by_hand():
    # Twice a copy of 10 bytes. Then a row, its index and a vector are read, and a vector written.
    assert CompiledText(COMPILED).step() == ([20, 20, 32 + 4 + 32 + 32], 1)
