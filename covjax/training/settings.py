"""Hyper-parameters that cannot be traced, such as a width, and so become part of the recipe."""

import dataclasses
from typing import Any

import jax
import numpy as np

from covjax.errors import InputError
from covjax.training.hyper import Hyper, Stages, bound
from covjax.training.modules import adapt
from covjax.training.recipe import Recipe

RECIPE_FIELDS = {field.name for field in dataclasses.fields(Recipe)} - {"hyper"}


def is_numeric(value: Any) -> bool:
    """Whether `value` could be traced: a number, an array, a regular list of them, or `Stages`."""
    if isinstance(value, int | float | Stages | jax.Array):
        return True
    if isinstance(value, tuple | list):
        return all(map(is_numeric, value)) and len(set(map(np.shape, value))) == 1
    return np.asarray(value).dtype.kind in "biufc" if hasattr(value, "__array__") else False


def fixed_names(recipe: Recipe, hyper: Hyper) -> set[str]:
    """The names that are known not to be traced: fields of the recipe, and what is no number."""
    return _own_fields(recipe, hyper) | {name for name in hyper if not is_numeric(hyper[name])}


def separate(recipe: Recipe, hyper: Hyper, fixed: set[str]) -> tuple[Recipe, Hyper]:
    """The recipe with the `fixed` hyper-parameters built in, and the others."""
    settings = {name: value for name, value in hyper.items() if name in fixed}
    traced = {name: value for name, value in hyper.items() if name not in fixed}
    own = _own_fields(recipe, settings)
    recipe = recipe.replace(hyper={}, **{name: settings.pop(name) for name in own})
    if "l2" in settings:
        raise InputError("l2 must be a number; to change it over the epochs, use Stages")
    if not settings:
        return recipe, traced
    recipe.check(traced | settings)
    functions = {
        name: bound(getattr(recipe, name), settings) for name in ("loss", "penalty", "optimizer")
    }
    return recipe.replace(module=adapt(recipe.module).configured(settings), **functions), traced


def _own_fields(recipe: Recipe, hyper: Hyper) -> set[str]:
    """The names that replace a field of the recipe, since none of its parts reads them."""
    named = {name: hyper[name] for name in RECIPE_FIELDS & hyper.keys()}
    return named.keys() - recipe.reads(named) if named else set()
