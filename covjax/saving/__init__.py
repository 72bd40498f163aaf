"""Saved models: `model.json` for the structure and `model.safetensors` for the arrays.

A model holds plain values, arrays and the records of `records.py`. Loading builds only those, so
nothing in a file is ever executed. One checksum covers both files.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from covjax.errors import InputError
from covjax.saving import format_1
from covjax.saving.records import RECORDS, tag_of
from covjax.writing import whole

if TYPE_CHECKING:  # every run needs the format's version, but only one with a model needs Flax
    import flax.linen as nn

FORMAT_VERSION = 2

_STRUCTURE, _WEIGHTS = "model.json", "model.safetensors"
_UPGRADE = "Upgrade covjax to open it."
# What reading raises if the files are not as they were written.
_DAMAGE = OSError, ValueError, LookupError, TypeError, AttributeError, safetensors.SafetensorError


def save(model: Any, folder: str | os.PathLike) -> None:
    """Write a `Fit`, or the `.model` of an analysis, into a folder that holds no model yet.

    Args:
        model: a `Fit`, or the `.model` of a result.
        folder: where to write `model.json` and `model.safetensors`. It is made if need be.

    Raises:
        InputError: if the folder holds a model already, or `model` is of a kind that is not saved.

    Example:
        >>> import tempfile, covjax, pandas as pd
        >>> model = covjax.risk(pd.DataFrame({"fever": ["yes"]})).model
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     save(model, folder)
        ...     sorted(os.listdir(folder))
        ['model.json', 'model.safetensors']
    """
    folder = Path(folder).expanduser()
    if (folder / _STRUCTURE).exists() or (folder / _WEIGHTS).exists():
        raise InputError(f"{folder} already holds a model. Choose another folder.")
    arrays: dict[str, np.ndarray] = {}
    structure = _encode(model, arrays)
    weights = safetensors.numpy.save(arrays)
    saved = {"format_version": FORMAT_VERSION, "sha256": _checksum(structure, weights)}
    # Both are written before either appears. The structure marks a model, and appears last.
    with whole(folder / _STRUCTURE) as structure_file, whole(folder / _WEIGHTS) as weights_file:
        structure_file.write_text(json.dumps(saved | {"model": structure}), encoding="utf-8")
        weights_file.write_bytes(weights)


def load(folder: str | os.PathLike, module: Any = None) -> Any:
    """Open the model in a run folder, or one written by `save`. Nothing in it is executed.

    Args:
        folder: the run's folder, of this covjax or an earlier one.
        module: code is never saved, so a model made from your own module needs it again.

    Returns:
        What was saved: a `Fit`, whose `predict` takes arrays, or a `SavedModel`, whose `predict`
        takes a table.

    Raises:
        InputError: if the folder holds no model, or a damaged one, or one of a newer covjax.

    Example:
        >>> import tempfile, covjax, pandas as pd
        >>> people = pd.DataFrame({"contact": ["no", "yes"]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     save(covjax.risk(people).model, folder)
        ...     load(folder).predict(people)["level"].tolist()
        ['low', 'high']
    """
    folder = Path(folder).expanduser()
    if not (folder / _STRUCTURE).is_file():
        problem = "holds no saved model" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder} {problem}. Name the folder of a run that trained one.")
    try:
        return _decode(*_read(folder), module)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    except _DAMAGE as error:
        raise InputError(
            f"The model in {folder} is damaged ({error}). Copy it again, or train it again."
        ) from error


def _read(folder: Path) -> tuple[Any, dict[str, np.ndarray]]:
    """The structure and the arrays, checked and in today's format."""
    saved = json.loads((folder / _STRUCTURE).read_bytes())
    if (version := saved["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {version}, and this covjax reads up to "
            f"{FORMAT_VERSION}. {_UPGRADE}"
        )
    structure, weights = saved["model"], (folder / _WEIGHTS).read_bytes()
    if version != 1 and saved["sha256"] != _checksum(structure, weights):
        raise ValueError("its checksum does not match")
    arrays = safetensors.numpy.load(weights)
    if version == 1:
        if format_1.ends_in_zeros(structure, weights):
            raise ValueError("its weights end in zeros")
        structure = format_1.migrate(structure, arrays)
    return structure, arrays


def _checksum(structure: Any, weights: bytes) -> str:
    """Of the parsed structure, so that a change of line ends or indentation does no harm."""
    return hashlib.sha256(json.dumps(structure).encode() + weights).hexdigest()


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Scalars and lists as they are; all else as {"type": …, "value": …}."""
    import jax

    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray | jax.Array):
        arrays[name := str(len(arrays))] = np.asarray(value, order="C")
        return {"type": "array", "value": name}
    if tag := tag_of(value):
        fields = RECORDS[tag].take_apart(value)
        return {"type": tag, "value": {k: _encode_field(k, fields, arrays) for k in fields}}
    if isinstance(value, tuple):
        return {"type": "tuple", "value": _encode(list(value), arrays)}
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"type": "dict", "value": {k: _encode(item, arrays) for k, item in value.items()}}
    raise InputError(
        f"A {type(value).__name__} cannot be saved. Save a Fit, or the .model of an analysis."
    )


def _encode_field(name: str, fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    """Of a user's own model, whatever kind it is, only the name and the settings are kept."""
    import jax

    from covjax.saving import own_models

    value = fields[name]
    if name in ("module", "body") and not tag_of(value):
        return {
            "type": "own module",
            "value": getattr(value, "__name__", type(value).__name__),
            "settings": _encode(own_models.plain_settings(value), arrays),
            "functions": own_models.function_names(value),
        }
    if name == "params" and "module" in fields and own_models.has_own_classes(value):
        own_models.layout(fields)  # refuses now what could not be loaded later
        return {"type": "leaves", "value": _encode(jax.tree.leaves(value), arrays)}
    return _encode(value, arrays)


def _decode(saved: Any, arrays: dict[str, np.ndarray], module: "nn.Module | None") -> Any:
    if isinstance(saved, list):
        return [_decode(item, arrays, module) for item in saved]
    if not isinstance(saved, dict):
        return saved
    tag, value = saved["type"], saved["value"]
    if tag == "array":
        return arrays[value]
    if tag == "tuple":
        return tuple(_decode(value, arrays, module))
    if tag == "leaves":
        return _decode(value, arrays, module)
    if tag == "own module":
        from covjax.saving import own_models

        if module is None:
            raise InputError(
                f"This model was made from your own module {value!r}, whose code is not saved. "
                "Open it from Python: covjax.load(folder, module=…)."
            )
        settings = _decode(saved.get("settings"), arrays, module) or {}
        return own_models.as_trained(module, settings, saved.get("functions", {}))
    fields = {name: _decode(item, arrays, module) for name, item in value.items()}
    if tag == "dict":
        return fields
    if tag not in RECORDS or not fields.keys() <= set(RECORDS[tag].fields.split()):
        raise InputError(f"This model holds a kind of {tag!r} that is unknown here. {_UPGRADE}")
    if isinstance(params := value.get("params"), dict) and params["type"] == "leaves":
        from covjax.saving import own_models

        fields["params"] = own_models.layout(fields).unflatten(fields["params"])
    return RECORDS[tag].build(fields)
