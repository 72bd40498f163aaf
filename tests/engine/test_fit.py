import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.special

from covjax import MLP, InputError, Recipe, Stages, Status, Variant, fit, losses
from covjax.training import advance, init

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(50, 3)))
Y = np.float32(np.sin(X).sum(1) + 0.1 * RNG.normal(size=50))
LINE = MLP(hidden=())

# Each activation, and its slope as a function of the same argument.
ACTIVATIONS = {
    "elu": (lambda z: np.where(z > 0, z, np.expm1(z)), lambda z: np.exp(np.minimum(z, 0))),
    "relu": (lambda z: np.maximum(z, 0), lambda z: z > 0),
    "tanh": (np.tanh, lambda z: np.cosh(z) ** -2),
    "sigmoid": (scipy.special.expit, lambda z: np.cosh(z / 2) ** -2 / 4),
    "identity": (lambda z: z, np.ones_like),
}


def numpy_adam(params, activation, rates, l2):
    """Full-batch Adam on log-cosh for one hidden layer, with the backward pass by hand."""
    f, slope = ACTIVATIONS[activation]
    mean, square = [0] * 4, [0] * 4
    for t, rate in enumerate(rates, 1):
        w1, b1, w2, b2 = params
        z = X @ w1 + b1
        outer = np.tanh(f(z) @ w2 + b2 - Y[:, None]) / len(X)
        inner = outer @ w2.T * slope(z)
        grads = [X.T @ inner + l2 * w1, inner.sum(0), f(z).T @ outer + l2 * w2, outer.sum(0)]
        for i, g in enumerate(grads):
            mean[i], square[i] = 0.9 * mean[i] + 0.1 * g, 0.999 * square[i] + 0.001 * g**2
            size = np.sqrt(square[i] / (1 - 0.999**t)) + 1e-8
            params[i] = params[i] - rate * mean[i] / (1 - 0.9**t) / size
    return params


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_steps_agree_with_numpy(activation):
    rng = np.random.default_rng(1)
    start = [np.float32(rng.normal(size=shape)) for shape in [(3, 6), 6, (6, 1), 1]]

    def named(w1, b1, w2, b2):
        return {"hidden_0": {"kernel": w1, "bias": b1}, "output": {"kernel": w2, "bias": b2}}

    hyper = {"learning_rate": Stages([0.1, 0.01]), "l2": 0.05}
    recipe = Recipe(MLP([6], activation), losses.log_cosh, optax.adam, 6, 64, hyper)
    found = jax.jit(lambda: fit(recipe, X, Y, 0, params=named(*start)).params)()
    expected = named(*numpy_adam(list(start), activation, [0.1] * 3 + [0.01] * 3, 0.05))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), found, expected)


def test_an_epoch_visits_each_of_its_rows_once():
    # With one-hot inputs and this loss, each visit lowers that row's weight by 1 / batch rows.
    rows, start = np.arange(3, 13), {"output": {"kernel": np.zeros((20, 1)), "bias": np.zeros(1)}}
    recipe = Recipe(LINE, lambda predictions, _: predictions, optax.sgd(1.0), 1, batch_size=4)
    found = fit(recipe, np.eye(20), np.zeros(20), 0, rows=rows, params=start)
    visits = -np.asarray(found.params["output"]["kernel"][:, 0])
    assert sorted(visits[rows]) == [1 / 4] * 8 + [1 / 2] * 2
    assert not np.delete(visits, rows).any()


def test_lbfgs_finds_the_weighted_least_squares_solution():
    weights = np.linspace(0.1, 5, 50)
    recipe = Recipe(LINE, losses.squared, optax.lbfgs(), 40, None, patience=3)
    found = jax.jit(lambda: fit(recipe, X, Y, 0, weights=weights))()
    design, root = np.c_[X, np.ones(50)], np.sqrt(weights)
    solution = np.linalg.lstsq(design * root[:, None], Y * root)[0]
    np.testing.assert_allclose(found.predict(X), design @ solution, atol=2e-3)
    assert found.status == Status.STOPPED_EARLY


def test_early_stopping_restores_the_best_weights():
    recipe = Recipe(MLP([64]), losses.squared, optax.adam(0.03), 300, 8, patience=7)
    found = jax.jit(lambda: fit(recipe, X, Y, 0, validation_rows=np.arange(15, 50)))()
    best = np.nanargmin(found.validation_loss)
    assert (found.status, found.epochs) == (Status.STOPPED_EARLY, best + 1 + 7)
    assert np.isnan(found.training_loss[int(found.epochs) :]).all()
    error = np.mean((found.predict(X[15:]) - Y[15:]) ** 2)
    np.testing.assert_allclose([found.loss, found.validation_loss[best]], error, rtol=1e-5)


def test_rows_for_validation_and_testing_are_not_trained_on():
    recipe = Recipe(
        LINE, losses.squared, optax.sgd(0.1), 3, 8, scale_inputs=True, scale_targets=True
    )
    train = jax.jit(lambda x, y: fit(recipe, x, y, 0, validation_rows=[0, 1], test_rows=[2, 3]))
    changed = np.arange(50) < 4
    first, second = train(X, Y), train(X + 9 * changed[:, None], Y - 9 * changed)
    np.testing.assert_array_equal(first.predict(X), second.predict(X))
    np.testing.assert_allclose(first.test_predictions, first.predict(X[2:4]), rtol=1e-5)


def test_fit_works_under_jit_vmap_and_grad():
    recipe = Recipe(MLP([4], "tanh"), losses.squared, optax.sgd, epochs=4, batch_size=16)

    def final_error(rate, mask):
        found = fit(recipe, X, Y, jax.random.key(3), hyper={"learning_rate": rate}, rows=mask)
        return jnp.mean((found.predict(X) - Y) ** 2)

    rates, masks = jnp.array([0.049, 0.05, 0.051]), jnp.tile(jnp.arange(50) % 3 > 0, (3, 1))
    errors, slopes = jax.jit(jax.vmap(jax.value_and_grad(final_error)))(rates, masks)
    np.testing.assert_allclose(slopes[1], (errors[2] - errors[0]) / 0.002, rtol=0.01)
    lone = jax.jit(lambda: final_error(0.05, np.arange(50) % 3 > 0))()
    np.testing.assert_allclose(errors[1], lone, rtol=1e-5)


def test_advancing_in_parts_equals_advancing_at_once():
    setup = Recipe(MLP([4]), losses.huber, optax.adam(0.01), 6, 16), Variant(0), X, Y
    start = jax.jit(lambda: init(*setup))()
    step = jax.jit(lambda state, epochs: advance(state, epochs, *setup))
    jax.tree.map(np.testing.assert_array_equal, step(step(start, 2), 9), step(start, 6))


class Regularised(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.8)(x)
        x = nn.Dropout(0.1, deterministic=not train)(nn.tanh(nn.Dense(16)(x)))
        return {"sum": nn.Dense(1)(x)[:, 0], "copy": nn.Dense(3)(x)}


def test_dropout_batch_statistics_several_outputs_and_a_scalar_loss():
    def loss(outputs, targets):
        return sum(jnp.mean((outputs[name] - targets[name]) ** 2) for name in targets)

    recipe = Recipe(Regularised(), loss, optax.adamw(0.02, weight_decay=1e-3), 80, 25)
    found = jax.jit(lambda: fit(recipe, X + 100, {"sum": Y, "copy": X}, "mine"))()
    statistics = found.collections["batch_stats"]["BatchNorm_0"]
    np.testing.assert_allclose(statistics["mean"], 100 + X.mean(0), atol=0.1)
    predictions = found.predict(X + 100)
    assert np.mean((predictions["sum"] - Y) ** 2) < 0.2 * Y.var()
    np.testing.assert_allclose(
        found.predict(X[:1] + 100)["copy"], predictions["copy"][:1], atol=1e-4
    )


def test_going_on_from_a_fit_keeps_its_statistics_and_scalers():
    recipe = Recipe(
        Regularised(), lambda p, y: (p["sum"] - y) ** 2, optax.sgd, 5, scale_inputs=True
    )
    first = jax.jit(lambda: fit(recipe, X, Y, 0, hyper={"learning_rate": 0.05}))()
    variant = Variant(1, {"learning_rate": 0.0}, rows=X[:, 0] > 0, params=first)
    network = init(recipe, variant, X, Y).network
    np.testing.assert_array_equal(network.predict(X)["sum"], first.predict(X)["sum"])


def test_fit_traces_in_64_bit_mode_without_rank_promotion():
    recipe = Recipe(
        Regularised(), lambda p, y: (p["sum"] - y) ** 2, optax.sgd, 2, scale_inputs=True
    )
    hyper = {"learning_rate": 0.1, "momentum": 0.9}
    with jax.enable_x64(), jax.numpy_rank_promotion("raise"):
        found = jax.eval_shape(lambda: fit(recipe, np.float64(X), np.float64(Y), 0, hyper=hyper))
    assert found.loss.dtype == np.float64


@pytest.mark.parametrize(
    ("changes", "targets", "message"),
    [
        ({"module": nn.Dense(1), "loss": lambda p, y: jnp.mean((p - y) ** 2)}, Y, "shape"),
        ({"loss": lambda p, y: (p - y) ** 2}, Y[:, None], "shape"),
        ({"hyper": {"learning_rate": 0.1}}, Y, "nothing reads.*learning_rate"),
        ({"optimizer": optax.adam}, Y, "missing.*learning_rate"),
        ({"hyper": {"l2": optax.constant_schedule(1)}}, Y, "use Stages"),
        ({"module": nn.Dropout(0.5), "hyper": {"rate": Stages([0.1])}}, X, "branches on rate"),
        ({}, list(Y), "not lists"),
        ({"epochs": 0}, Y, "epochs"),
        ({}, Y[:-1], "number of rows"),
    ],
)
def test_mistakes_are_refused(changes, targets, message):
    recipe = Recipe(LINE, losses.squared, optax.sgd(0.1), 1).replace(**changes)
    with pytest.raises(InputError, match=message):
        jax.eval_shape(lambda: fit(recipe, X, targets, 0))


def test_an_unknown_activation_lists_the_known():
    with pytest.raises(InputError, match="elu, relu"):
        MLP(activation="gelu")
