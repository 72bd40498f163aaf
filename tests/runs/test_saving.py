import json
from typing import NamedTuple

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

import covjax
from covjax import MLP, InputError, Recipe, Variant, losses, saving
from covjax.saving.records import RECORDS, RecordType, attribute_names
from covjax.scaling import Scaler

X = np.random.default_rng(0).normal(size=(40, 2))


def trained(module):
    recipe = Recipe(
        module, losses.huber, optax.adam(0.01), 3, scale_inputs=True, scale_targets=True
    )
    return covjax.fit_many(recipe, X, X[:, :1] * 100, [Variant(0), Variant(1)])


@pytest.fixture(scope="module")
def fits():
    return trained(MLP([5], "tanh", outputs=1))


def test_fits_come_back_whole_and_are_never_overwritten(fits, tmp_path):
    covjax.save(fits, tmp_path)
    loaded = covjax.load(tmp_path)
    jax.tree.map(np.testing.assert_array_equal, loaded, fits)
    np.testing.assert_array_equal(loaded[1].predict(X), fits[1].predict(X))
    with pytest.raises(InputError, match="already holds"):
        covjax.save(fits[0], tmp_path)


def test_a_users_own_module_is_supplied_again(tmp_path):
    fit = trained(nn.Dense(1))[0]
    covjax.save(fit, tmp_path)
    with pytest.raises(InputError, match="module="):
        covjax.load(tmp_path)
    np.testing.assert_array_equal(covjax.load(tmp_path, nn.Dense(1)).predict(X), fit.predict(X))


def rewrite(folder, change):
    """Change the structure, as another release might have written it."""
    saved = json.loads((folder / "model.json").read_text())
    change(saved)
    saved["sha256"] = saving._checksum(saved["model"], (folder / "model.safetensors").read_bytes())
    (folder / "model.json").write_text(json.dumps(saved, indent=1), newline="\r\n")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved.update(format_version=3), "format version 3.*Upgrade"),
        (lambda saved: saved["model"].update(type="builtins:print"), "unknown.*Upgrade"),
        (lambda saved: saved["model"]["value"].update(newer=1), "unknown.*Upgrade"),
        (lambda saved: saved["model"].update(value={}), "damaged"),
    ],
)
def test_only_known_versions_and_records_are_loaded(fits, tmp_path, change, message):
    covjax.save(fits, tmp_path)
    rewrite(tmp_path, change)
    with pytest.raises(InputError, match=message):
        covjax.load(tmp_path)


@pytest.mark.parametrize("name", ["model.json", "model.safetensors"])
def test_any_changed_byte_or_lost_end_is_noticed(fits, tmp_path, name):
    covjax.save(fits, tmp_path)
    intact = (tmp_path / name).read_bytes()
    versions = [b"", intact[:-9], intact[:-200] + bytes(200)]
    for place in np.random.default_rng(0).integers(25, len(intact), 200):
        versions.append(intact[:place] + bytes([intact[place] ^ 1]) + intact[place + 1 :])
    for damaged in versions:
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            covjax.load(tmp_path)


class Moved(NamedTuple):
    middle: np.ndarray
    scale: np.ndarray
    added: bool = False


def test_a_class_can_move_be_renamed_and_grow(tmp_path, monkeypatch):
    covjax.save(Scaler(np.ones(2), np.full(2, 3.0)), tmp_path)
    monkeypatch.setattr("covjax.errors.Moved", Moved, raising=False)
    moved = RecordType("errors:Moved", "center scale added", {"center": "middle"})
    monkeypatch.setitem(RECORDS, "scaler", moved)
    loaded = covjax.load(tmp_path)
    assert (loaded.middle.tolist(), loaded.scale.tolist(), loaded.added) == ([1, 1], [3, 3], False)
    covjax.save(loaded, tmp_path / "again")
    assert '"center"' in (tmp_path / "again/model.json").read_text()


@pytest.mark.parametrize("kind", RECORDS.values(), ids=RECORDS)
def test_every_field_of_a_record_is_stored(kind):
    listed = {kind.attributes.get(name, name) for name in kind.fields.split()}
    assert listed == attribute_names(kind.cls)


def test_a_users_own_weights_are_not_replaced(fits, tmp_path):
    (tmp_path / "model.safetensors").write_text("mine")
    with pytest.raises(InputError, match="already holds"):
        covjax.save(fits, tmp_path)
