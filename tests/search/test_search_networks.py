import jax
import numpy as np
import pytest
from sklearn.neural_network import MLPRegressor

from covjax import Runner
from covjax.analyses.search.families import Candidate, Setup
from covjax.analyses.search.folds import Fold, Task
from covjax.analyses.search.grids import make_grid
from covjax.analyses.search.validation import Validator, predict
from covjax.execution import Worker, planning
from covjax.execution.store import Store

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 2)) * [1e7, 1] + [1e9, 0]
Y = 1e6 * (5 + np.sin(X[:, 0] / 1e7) + X[:, 1] ** 2 / 3)
FOLD = Fold(X, Y, np.arange(70), np.arange(70, 90))
TASK = Task([FOLD, FOLD._replace(train=np.arange(41))])
ACTIVATIONS = ["relu", "identity", "logistic", "tanh"]


def scikit_learn(params):
    x, y = (X - X[:70].mean(0)) / X[:70].std(0), (Y - Y[:70].mean()) / Y[:70].std()
    peer = MLPRegressor(**params, random_state=3).fit(x[:70], y[:70])
    return Y[:70].mean() + Y[:70].std() * peer.predict(x[70:])


def assert_agree_with_scikit_learn(settings, tolerance):
    pairs = [(Candidate("mlp", params).effective(), 0) for params in settings]
    weights = Validator(None, [Task([], [FOLD])], Setup("mae", 3, Runner())).refit(pairs)
    for params, (candidate, _), own in zip(settings, pairs, weights, strict=True):
        found, expected = predict(candidate, own, X[70:]), scikit_learn(params)
        np.testing.assert_allclose(found, expected, atol=tolerance * Y.std(), err_msg=str(params))


def test_adam_follows_scikit_learn_step_for_step(compilations):
    # The loss falls throughout, so the best weights, which covjax keeps, are also the last.
    shared = {"alpha": 0.5, "max_iter": 40}
    settings = [
        {"hidden_layer_sizes": shape, "activation": activation, **shared}
        for shape in [(9, 7), (4, 6)]
        for activation in ACTIVATIONS
    ]
    # This one is too slow to gain 1e-4 in an epoch, so both stop after twelve.
    settings.append(settings[2] | {"learning_rate_init": 1e-5})
    assert_agree_with_scikit_learn(settings, 1e-4)
    assert compilations.count("jit(whole)") == 2  # the narrow ones train inside the wide ones


def test_a_linear_network_multiplied_out_follows_scikit_learn():
    shared = {"activation": "identity", "alpha": 0.5, "max_iter": 40}
    assert_agree_with_scikit_learn([{"hidden_layer_sizes": (n, 3), **shared} for n in (8, 2)], 1e-4)


def test_lbfgs_reaches_scikit_learns_minimum():
    shared = {"hidden_layer_sizes": (3,), "solver": "lbfgs", "alpha": 1.0}
    settings = [{"activation": name, **shared} for name in ("identity", "logistic", "tanh")]
    settings.append(settings[0] | {"hidden_layer_sizes": (6,)})  # which the others are padded to
    assert_agree_with_scikit_learn(settings, 0.02)


def test_rates_penalties_and_activations_share_a_program(compilations):
    settings = {"activation": ["relu", "tanh"], "alpha": [0, 1], "learning_rate_init": [0.1, 0.2]}
    grid = make_grid({"mlp": {"hidden_layer_sizes": [[2], [2, 2]], "max_iter": 3, **settings}}, 90)
    errors = Validator(grid, [TASK], Setup("mae", 0, Runner())).errors()
    assert len(np.unique(errors)) == 2 * 16
    assert len(compilations) == 2


@pytest.mark.slow
def test_vmap_long_fits_and_a_resumed_run_give_the_same_errors(tmp_path, monkeypatch):
    settings = {"hidden_layer_sizes": [[3], [5]], "solver": ["adam", "lbfgs"], "max_iter": 4}
    grid = make_grid({"mlp": settings, "linear": {}}, 90)

    def errors(**runner):
        return Validator(grid, [TASK], Setup("mae", 0, Runner(**runner))).errors()

    first = errors(store=Store(tmp_path))
    np.testing.assert_allclose(errors(lanes=4), first, rtol=1e-4)
    with monkeypatch.context() as patch:
        patch.setattr(planning, "_BRIEF_SECONDS", 0)
        np.testing.assert_allclose(errors(), first, rtol=1e-4)
    monkeypatch.delattr(Worker, "compile")
    np.testing.assert_array_equal(errors(store=Store(tmp_path)), first)


def test_networks_are_searched_in_64_bit_mode():
    shared = {"hidden_layer_sizes": (3,), "activation": "tanh", "max_iter": 3}
    with jax.enable_x64():
        assert_agree_with_scikit_learn([shared], 1e-5)
        assert_agree_with_scikit_learn(
            [shared | {"solver": "lbfgs", "max_iter": 200, "alpha": 1.0}], 0.02
        )
