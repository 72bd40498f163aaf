import jax
import numpy as np
import optax
import pandas as pd
import pytest

import covjax
from covjax import MLP, Recipe, Variant, losses

X = np.linspace(-1, 1, 64)[:, None]
RECIPE = Recipe(MLP(hidden=()), losses.squared, optax.sgd, epochs=30)
RATES = [1e-4, 50.0, 0.2, *np.geomspace(1e-3, 1e-2, 7)]


@pytest.fixture(scope="module")
def fits():
    variants = [
        Variant(0, hyper={"learning_rate": rate}, validation_rows=np.arange(0, 64, 4))
        for rate in RATES
    ]
    return covjax.fit_many(RECIPE, X, 2 * X[:, 0], variants)


def test_ten_fits_print_a_dozen_lines(fits):
    lines = repr(fits).splitlines()
    assert len(lines) <= 12
    assert lines[:2] == ["10 fits of MLP", "Status: 9 completed, 1 diverged."]
    assert lines[2].startswith("Variant 2 has the lowest loss")
    assert "diverged at epoch" in repr(fits[1])
    assert repr(fits[:0]) == "0 fits of MLP"


def test_the_figure_has_the_best_curve_and_no_diverged_one(fits):
    training, validation = fits.plot().axes
    assert len(training.lines) == 9
    np.testing.assert_array_equal(validation.lines[-1].get_ydata(), fits.validation_loss[2])
    assert fits[1].plot().png()


def test_the_report_holds_every_fit(fits, tmp_path):
    folder = fits.write_report(tmp_path / "run").parent
    np.testing.assert_allclose(pd.read_csv(folder / "fits.csv")["loss"], fits.loss)
    np.testing.assert_array_equal(covjax.load(folder).loss, fits.loss)


def test_a_fit_without_values_prints_its_fields(fits):
    shapes = jax.tree.map(np.shape, fits)
    assert "loss=(10,)" in repr(shapes)
    assert shapes._repr_html_() is None
    printed = []
    jax.eval_shape(lambda traced: printed.append(repr(traced)), fits)
    assert printed[0].startswith("Fit(module=")


def test_a_sweep_shows_itself_like_a_fit(fits):
    sweep = covjax.Sweep([fits[:5], fits[5:]], np.repeat([0, 1], 5), np.tile(np.arange(5), 2))
    assert repr(sweep).splitlines()[1:] == repr(fits).splitlines()[1:]
    assert len(sweep.plot().axes) == 2
