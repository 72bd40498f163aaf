"""NNX, Linen and plain functions through the one loop, each against a loop written by hand."""

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import covjax
from covjax import GRU, LSTM, MLP, InputError, Recipe, Status, Variant, fit, fit_many, losses
from covjax.training import init, lbfgs
from covjax.training.batches import Batch
from covjax.training.objective import objective

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(40, 3)))
Y = np.float32(X @ [1, -2, 0.5] + 0.1 * RNG.normal(size=40))
LINE = (lambda key, x: jnp.zeros(x.shape[1]), lambda slopes, x: x @ slopes)


class Stateful(nnx.Module):
    def __init__(self, rngs, width=8, rate=0.0):
        self.layers = nnx.List([nnx.Linear(3, width, rngs=rngs), nnx.Linear(width, 1, rngs=rngs)])
        self.norm = nnx.BatchNorm(3, momentum=0.5, rngs=rngs)
        self.dropout = nnx.Dropout(rate, rngs=rngs)

    def __call__(self, x):
        return self.layers[1](self.dropout(nnx.tanh(self.layers[0](self.norm(x)))))[:, 0]


def test_an_nnx_module_trains_as_it_does_by_hand_and_is_saved(tmp_path):
    recipe = Recipe(Stateful, losses.squared, optax.sgd(0.1), 4, None)
    found = fit_many(recipe, X + 5, Y, [Variant(7), Variant(8)])
    model = Stateful(nnx.Rngs(jax.random.key(7)))
    optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)

    @nnx.jit
    def step(model, optimizer):
        optimizer.update(model, nnx.grad(lambda m: jnp.mean((m(X + 5) - Y) ** 2))(model))

    for _ in range(4):
        step(model, optimizer)
    model.eval()
    covjax.save(found, tmp_path)
    predictions = covjax.load(tmp_path, module=Stateful).predict(X + 5)
    np.testing.assert_allclose(predictions[0], nnx.jit(Stateful.__call__)(model, X + 5), atol=1e-4)
    assert found.loss[0] != found.loss[1]


def test_nnx_dropout_differs_in_each_step_and_is_off_afterwards():
    recipe = Recipe(Stateful, losses.squared, optax.sgd(0.0), 5, None, {"rate": 0.5})
    found = fit_many(recipe, X, Y, [Variant(0, rows=np.arange(40), test_rows=[0, 0])])[0]
    assert len(set(found.training_loss)) == 5
    assert found.test_predictions[0] == found.test_predictions[1]


class Variational(nn.Module):
    @nn.compact
    def __call__(self, x):
        mean = nn.Dense(1)(x)[:, 0]
        self.sow("intermediates", "mean", mean)
        self.sow("losses", "size", jnp.mean(mean**2), reduce_fn=jnp.add, init_fn=float)
        return mean + 1e-3 * jax.random.normal(self.make_rng("latent"), mean.shape)


def test_a_linen_module_may_sow_for_the_penalty_and_draw_its_own_stream():
    def penalty(params, sown, strength):
        return strength * sown["losses"]["size"]

    recipe = Recipe(Variational(), losses.squared, optax.sgd(0.1), 80, None, penalty=penalty)
    found = fit_many(recipe, X, Y, [Variant(0, {"strength": s}) for s in (0.0, 1.0)])
    design = np.c_[X, np.ones(40)]
    line = design @ np.linalg.lstsq(design, Y)[0]
    np.testing.assert_allclose(found.predict(X), [line, line / 2], atol=0.01)
    assert found.collections == {}


def test_a_pair_of_functions_with_a_prior_gives_the_posterior_mode():
    def prior(slopes, num_rows):
        return 10 * slopes @ slopes / num_rows

    recipe = Recipe(LINE, losses.squared, lbfgs(tolerance=1e-6), 40, None, penalty=prior)
    found = fit_many(
        recipe, None, None, [Variant(0, inputs=X[:n], targets=Y[:n]) for n in (31, 40)]
    )
    for n, slopes in zip((31, 40), found.params, strict=True):
        ridge = np.linalg.solve(X[:n].T @ X[:n] + 10 * np.eye(3), X[:n].T @ Y[:n])
        np.testing.assert_allclose(slopes, ridge, atol=1e-3)


def test_an_equinox_model_keeps_its_functions_and_settings():
    def build(key):
        layers = [
            eqx.nn.MLP(3, "scalar", 4, 1, jnp.tanh, key=key),
            eqx.nn.Dropout(0.5, inference=True),
        ]
        return eqx.nn.Sequential(layers)

    def apply(model, x):
        return jax.vmap(model)(x)

    found = fit_many(
        Recipe((build, apply), losses.squared, optax.sgd(0.1), 1, None), X, Y, [Variant(3)]
    )

    @jax.jit
    def by_hand(key):
        model = build(key)
        grads = eqx.filter_grad(lambda m: jnp.mean((apply(m, X) - Y) ** 2))(model)
        return apply(eqx.apply_updates(model, jax.tree.map(lambda g: -0.1 * g, grads)), X)

    np.testing.assert_allclose(found[0].predict(X), by_hand(jax.random.key(3)), atol=1e-5)


@pytest.mark.parametrize(
    ("module", "message"),
    [(nn.Dense, "not its class"), (LINE[1:], "pair of functions"), (lambda _: 3, "not an NNX")],
)
def test_what_is_no_model_is_refused(module, message):
    with pytest.raises(InputError, match=message):
        fit(Recipe(module, losses.squared, optax.sgd(0.1), 1), X, Y, 0)


def test_several_inputs_are_scaled_and_masked_one_by_one():
    def apply(params, inputs):
        return inputs["x"] @ params["slopes"] + params["levels"][inputs["site"]]

    pair = (lambda _: {"slopes": jnp.zeros(3), "levels": jnp.zeros(2)}, apply)
    inputs = {"x": 1e3 * X + 5e3, "site": np.arange(40) % 2}
    recipe = Recipe(pair, losses.squared, optax.sgd(0.3), 99, None, scale_inputs=True)
    mask = np.array([True, False, True])
    variants = [Variant(0), Variant(0, columns={"x": mask}), Variant(0, columns=mask)]
    found = fit_many(recipe, inputs, Y, variants).predict(inputs)
    for used, predictions in zip((X, X[:, mask], X[:, mask]), found, strict=True):
        design = np.c_[used, np.eye(2)[inputs["site"]]]
        np.testing.assert_allclose(predictions, design @ np.linalg.lstsq(design, Y)[0], atol=1e-3)
    with pytest.raises(InputError, match="laid out like the data"):
        fit_many(recipe, inputs, Y, [Variant(0, columns={"z": mask})])


def test_64_bit_mode_reaches_the_threads_and_the_weights():
    x, y = np.float64(X), np.float64(Y)[:, None]
    recipe = Recipe(nn.Dense(1), losses.squared, optax.sgd(0.3), 200, None)
    with jax.enable_x64():
        predictions = covjax.predict_many(fit_many(recipe, x, y, [Variant(0)]), x)[0]
    design = np.c_[x, np.ones(40)]
    np.testing.assert_allclose(predictions, design @ np.linalg.lstsq(design, y)[0], atol=1e-12)


def test_the_gradient_through_adam_is_right_with_dead_units():
    recipe = Recipe(MLP([6], "relu"), losses.squared, optax.adam, 5, None)

    def error(rate):
        found = fit(recipe, abs(X) + 1, Y, 0, hyper={"learning_rate": rate})
        hidden = found.params["hidden_0"]
        return jnp.mean((found.predict(abs(X) + 1) - Y) ** 2), abs(hidden["bias"]).min()

    rates = jnp.array([0.0099, 0.01, 0.0101])
    (errors, least), slopes = jax.jit(jax.vmap(jax.value_and_grad(error, has_aux=True)))(rates)
    assert least[1] < 1e-8  # a dead unit's bias has not moved
    np.testing.assert_allclose(slopes[1], (errors[2] - errors[0]) / 0.0002, rtol=0.02)


class Wrapped(nn.Module):
    body: nn.Module

    def __call__(self, windows):
        return self.body(windows)


@pytest.mark.parametrize("module", [LSTM((2, 2)), Wrapped(GRU((2, 2)))])
def test_l2_leaves_out_the_biases_of_recurrent_layers(module):
    recipe = Recipe(module, lambda p, y: 0 * p, optax.sgd(0.1), 1)
    variant = Variant(0).resolve(recipe, X[:, :1, None], Y)
    network = jax.eval_shape(lambda: init(recipe, variant, None, None).network)
    network = jax.tree.map(lambda shape: np.ones(shape.shape, shape.dtype), network)
    batch, key = Batch(variant.inputs, Y, np.ones(40)), jax.random.key(0)
    value = jax.jit(lambda: objective(recipe, variant, {"l2": 2.0}, network, batch, key)[0])()
    units = 2 * getattr(module, "body", module).gates
    assert value == (1 + 2) * units + (2 + 2) * units + 2  # two layers' weights, and the head's


def test_lbfgs_ends_on_a_tried_point_also_inside_a_chain():
    recipe = Recipe(LINE, losses.squared, optax.chain(optax.identity(), lbfgs()), 2, None)
    short, long = fit_many(recipe, 30 * X, Y, [Variant(0), Variant(0, {"epochs": 99})])
    assert (short.status, long.status) == (Status.COMPLETED, Status.STOPPED_EARLY)
    for found in short, long:
        np.testing.assert_allclose(found.loss, np.mean((30 * X @ found.params - Y) ** 2), rtol=1e-4)
