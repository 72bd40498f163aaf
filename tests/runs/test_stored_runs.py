"""Stored runs, from simulated tables. They must open for good: never rewrite them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covjax
from covjax import InputError

FORMAT_1 = sorted(Path(__file__).with_name("format-1").iterdir())
STORED = sorted(Path(__file__).parent.glob("format-*/*"))


def name(run):
    return f"{run.parent.name}/{run.name}"


@pytest.mark.parametrize("run", STORED, ids=name)
def test_a_stored_run_predicts_as_it_did(cli, run):
    assert cli("predict", run, run / "rows.csv", "--out=new").status == 0
    found, expected = pd.read_csv("new/predictions.csv"), pd.read_csv(run / "expected.csv")
    assert expected["prediction"].count() >= 2
    np.testing.assert_allclose(found["prediction"], expected["prediction"], rtol=1e-3)


@pytest.mark.parametrize("run", FORMAT_1, ids=name)
def test_a_migrated_model_can_be_saved_again(run, tmp_path):
    model, rows = covjax.load(run), covjax.read_table(run / "rows.csv")
    covjax.save(model, tmp_path)
    pd.testing.assert_frame_equal(covjax.load(tmp_path).predict(rows), model.predict(rows))


@pytest.mark.parametrize("run", FORMAT_1, ids=name)
def test_format_1_weights_that_end_in_zeros_are_damaged(run, tmp_path):
    shutil.copy(run / "model.json", tmp_path)
    weights = (run / "model.safetensors").read_bytes()
    header = 8 + int.from_bytes(weights[:8], "little")
    kept = header if run.name == "search-linear" else (header + len(weights)) // 2
    (tmp_path / "model.safetensors").write_bytes(weights[:kept].ljust(len(weights), b"\0"))
    with pytest.raises(InputError, match=r"damaged.*zeros"):
        covjax.load(tmp_path)


def test_a_format_1_lasso_may_be_zero_throughout(tmp_path):
    run = Path(__file__).with_name("format-1") / "search-linear"
    structure = (run / "model.json").read_text().replace('"linear"', '"lasso"')
    (tmp_path / "model.json").write_text(structure)
    weights = (run / "model.safetensors").read_bytes()
    (tmp_path / "model.safetensors").write_bytes(weights[:-32] + bytes(32))
    assert not covjax.load(tmp_path).predict(pd.read_csv(run / "rows.csv"))["prediction"].any()
