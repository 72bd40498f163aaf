import re

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

from covjax import GRU, MLP, InputError, Recipe, Variant, fit, fit_many, losses
from covjax.training import lbfgs

X = np.random.default_rng(0).normal(size=(400, 2, 2)).astype(np.float32)
Y = np.sin(X).sum((1, 2))


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(not train, momentum=0.9)(nn.Dense(16)(x.reshape(len(x), -1)))
        return nn.Dense(1)(nn.tanh(x))[:, 0]


def recipe(module, precision):
    return Recipe(module, losses.squared, optax.adam(1e-2), 30, precision=precision)


def products_on_a_gpu(function):
    """(operand type, precision) of every matrix product, as NVIDIA's compiler would get it."""
    with jax.default_matmul_precision("default"):
        text = jax.jit(function).trace().lower(lowering_platforms=("cuda",)).as_text()
    found = re.findall(r"dot_general.*precision = \[(\w+).*: \(tensor<[\dx]*(\w+)>", text)
    assert len(found) == text.count("dot_general")
    return {(dtype, precision) for precision, dtype in found}


@pytest.mark.parametrize(
    ("precision", "expected"),
    [
        ("default", ("f32", "DEFAULT")),
        ("float32", ("f32", "HIGHEST")),
        ("bfloat16", ("bf16", "DEFAULT")),
    ],
)
@pytest.mark.parametrize("module", [MLP([8]), GRU((4,))])
def test_precision_reaches_every_product_of_training(module, precision, expected):
    assert products_on_a_gpu(lambda: fit(recipe(module, precision), X, Y, 0).params) == {expected}


@pytest.mark.parametrize("module", [MLP([16]), Normalised()])
@pytest.mark.slow
def test_bfloat16_trains_as_well_and_predicts_in_full(module):
    variants = [Variant(0, validation_rows=np.arange(300, 400))]
    full, half = (fit_many(recipe(module, p), X, Y, variants)[0] for p in ("default", "bfloat16"))
    assert half.loss != full.loss
    assert half.loss == pytest.approx(full.loss, rel=0.2)
    assert {leaf.dtype.name for leaf in jax.tree.leaves((half.params, half.collections))} == {
        "float32"
    }
    assert products_on_a_gpu(lambda: half.predict(X)) == {("f32", "HIGHEST")}


def test_the_validation_loss_has_full_products():
    setup = recipe(MLP(()), "default").replace(batch_size=None), X, Y, 0
    found = products_on_a_gpu(lambda: fit(*setup, validation_rows=[0, 1]).loss)
    assert found == {("f32", "DEFAULT"), ("f32", "HIGHEST")}


def test_an_unknown_precision_is_refused():
    with pytest.raises(InputError, match="default, float32, bfloat16"):
        fit(recipe(MLP(), "float16"), X, Y, 0)


@jax.custom_vjp
def own_product(slopes, x):
    return x @ slopes


own_product.defvjp(lambda slopes, x: (x @ slopes, x), lambda x, pull: (pull @ x, None))


@pytest.mark.parametrize(
    ("optimizer", "precision"),
    [(optax.sgd(0.1), "float32"), (lbfgs, "default"), (optax.lbfgs(), "default")],
)
def test_full_products_reach_line_searches_and_a_backward_pass_by_hand(optimizer, precision):
    pair = (lambda _: np.zeros(2, np.float32), own_product)
    exact = Recipe(pair, losses.squared, optimizer, 3, None, precision=precision)
    assert products_on_a_gpu(lambda: fit(exact, X[:, 0], Y, 0).params) == {("f32", "HIGHEST")}
