"""A user's own model. Its code is never saved, so the user gives it again when loading.

A sweep or a hyper-parameter may have changed its settings, such as an activation. Those are saved,
since the weights would predict something else without them.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from covjax.errors import InputError
from covjax.training.modules import FunctionPair, adapt


def plain_settings(module: Any) -> dict[str, Any]:
    """The settings that are numbers, text or sequences of them."""
    return {name: value for name, value in _settings(module).items() if _is_plain(value)}


def function_names(module: Any) -> dict[str, str]:
    """The names of the settings that are functions, which can be checked but not saved."""
    settings = _settings(module).items()
    return {name: value.__name__ for name, value in settings if hasattr(value, "__name__")}


def as_trained(module: Any, settings: Mapping[str, Any], functions: Mapping[str, str]) -> Any:
    """The user's `module` with the saved `settings`. Its `functions` must be those saved."""
    given = function_names(module)
    for name, function in functions.items():
        if given.get(name) != function:
            raise InputError(
                f"This model was trained with the function {function} as its {name}. Give a module "
                f"with that {name}, as a field or through functools.partial."
            )
    given = plain_settings(module)
    changed = {name: value for name, value in settings.items() if given.get(name, ...) != value}
    return adapt(module).configured(changed) if changed else module


def _settings(module: Any) -> dict[str, Any]:
    if isinstance(module, nn.Module):
        names = [field.name for field in dataclasses.fields(module) if field.init]
        return {name: getattr(module, name) for name in names if name not in ("parent", "name")}
    if isinstance(module, tuple | list):
        return {name: value for part in module for name, value in _settings(part).items()}
    return module.keywords if isinstance(module, functools.partial) else {}


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str) or _is_numpy_scalar(value)


def _is_numpy_scalar(value: Any) -> bool:
    return isinstance(value, np.generic) and value.dtype.kind in "biufU"


def has_own_classes(params: Any) -> bool:
    """Whether parameters are held in more than lists and dicts, as an Equinox model's are."""
    if type(params) in (tuple, list):
        return any(map(has_own_classes, params))
    if isinstance(params, Mapping):
        named = all(isinstance(key, str) for key in params)
        return not named or any(map(has_own_classes, params.values()))
    return not (params is None or jax.tree_util.all_leaves([params]))


def layout(fields: Mapping[str, Any]) -> Any:
    """The structure of a network's parameters, as its `init` function gives them."""
    model, hyper = adapt(fields["module"]), fields["hyper"]
    if not isinstance(model, FunctionPair) or model.needs_inputs(hyper):
        raise InputError(
            "Parameters in classes of your own need a model (init, apply) whose init takes no "
            "inputs, to be saved and loaded. Or else keep them in dicts and lists."
        )
    if np.ndim(fields.get("status", 0)):
        hyper = jax.tree.map(lambda values: values[0], hyper)
    drawn = jax.eval_shape(lambda: model.init(jax.random.key(0), None, hyper)[0])
    return jax.tree.structure(drawn)
