"""Saved models: `model.json` for the structure and `model.safetensors` for the arrays.

A model is a dataclass whose fields hold plain values, arrays, Flax modules and the records in
`RECORDS`. Loading builds only those types, so nothing in a file is ever executed. The names of
the records and of their fields are the format: changing one needs a new version and a migration.
"""

import dataclasses
import json
import os
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from covjax.errors import InputError

if TYPE_CHECKING:  # every run needs the format's version, but only one with a model needs Flax
    import flax.linen as nn

FORMAT_VERSION = 1

RECORDS = {
    "Scaler": "covjax.training.scaling",
    "Network": "covjax.training",
    "Fit": "covjax.training",
    "Feature": "covjax.data.features",
    "Encoding": "covjax.data",
    "Expansion": "covjax.analyses.ensemble",
    "Ensemble": "covjax.analyses.ensemble",
    "CompareModel": "covjax.analyses.compare",
    "GermanyModel": "covjax.studies.germany",
    "BranchModel": "covjax.analyses.branches",
    "SearchModel": "covjax.analyses.search",
    "VaccinationModel": "covjax.studies.vaccination",
    "ForecastModel": "covjax.analyses.forecast",
    "ChinaModel": "covjax.studies.china",
    "RiskModel": "covjax.analyses.risk",
}


def save(model: Any, folder: str | os.PathLike) -> None:
    """Write a `Fit`, or the `.model` of an analysis, into a folder that holds no model yet."""
    folder = Path(folder)
    if (folder / "model.json").exists():
        raise InputError(f"{folder} already holds a model. Choose another folder.")
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps({"format_version": FORMAT_VERSION, "model": _encode(model, arrays)})
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.safetensors").write_bytes(safetensors.numpy.save(arrays))
    (folder / "model.json").write_text(text, encoding="utf-8")


def load(folder: str | os.PathLike, module: "nn.Module | None" = None) -> Any:
    """The model in a run folder, or one written by `save`. It has a `predict` method.

    Code is never saved, so a model made from your own Flax module needs that `module` again.
    """
    folder = Path(folder).expanduser()
    if not (folder / "model.json").is_file():
        problem = "holds no saved model" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder} {problem}. Name the folder of a run that trained one.")
    try:
        saved = json.loads((folder / "model.json").read_bytes())
        if saved["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {saved['format_version']}, and this covjax reads up "
                f"to {FORMAT_VERSION}. Upgrade covjax to open it."
            )
        arrays = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
        return _decode(saved["model"], arrays, module)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"The model in {folder} is damaged ({error!r}).") from error


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Scalars and lists as they are; all else as {"type": …, "value": …}."""
    import flax.linen as nn
    import jax

    from covjax.models import MODULES

    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray | jax.Array):
        arrays[name := str(len(arrays))] = np.asarray(value, order="C")
        return {"type": "array", "value": name}
    kind = type(value).__name__
    if isinstance(value, nn.Module) and MODULES.get(kind) is not type(value):
        return {"type": "own module", "value": kind}
    if kind in RECORDS or kind in MODULES:
        names = getattr(value, "_fields", None) or [f.name for f in dataclasses.fields(value)]
        binding = ("parent", "name") if kind in MODULES else ()
        value = {name: getattr(value, name) for name in names if name not in binding}
    elif isinstance(value, tuple):
        return {"type": "tuple", "value": _encode(list(value), arrays)}
    elif isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        kind = "dict"
    else:
        raise InputError(f"A {kind} cannot be saved. Save a Fit, or the .model of an analysis.")
    return {"type": kind, "value": {key: _encode(item, arrays) for key, item in value.items()}}


def _decode(saved: Any, arrays: dict[str, np.ndarray], module: "nn.Module | None") -> Any:
    from covjax.models import MODULES

    if isinstance(saved, list):
        return [_decode(item, arrays, module) for item in saved]
    if not isinstance(saved, dict):
        return saved
    kind, value = saved["type"], saved["value"]
    if kind == "array":
        return arrays[value]
    if kind == "tuple":
        return tuple(_decode(value, arrays, module))
    if kind == "own module":
        if module is None:
            raise InputError(
                f"This model was made from your own module {value!r}, whose code is not saved. "
                "Open it from Python: covjax.load(folder, module=…)."
            )
        return module
    fields = {key: _decode(item, arrays, module) for key, item in value.items()}
    if kind == "dict":
        return fields
    return (MODULES.get(kind) or pkgutil.resolve_name(f"{RECORDS[kind]}:{kind}"))(**fields)
