"""One interface to the three kinds of model: Linen modules, NNX builders and function pairs.

Each kind says which hyper-parameters it reads, draws its variables, and applies them to a batch.
"""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import errors, traverse_util
from jax import Array

from covjax.errors import InputError
from covjax.training.hyper import Hyper, arguments_for, bound

PyTree = Any


class Applied(NamedTuple):
    """A model's outputs for a batch, its state afterwards, and what it has sown meanwhile."""

    outputs: PyTree
    collections: PyTree
    sown: PyTree


def adapt(module: Any) -> "LinenModel | NnxModel | FunctionPair":
    """The interface to a recipe's `module`."""
    if isinstance(module, nn.Module):
        return LinenModel(module)
    if isinstance(module, tuple | list) and len(module) == 2 and all(map(callable, module)):
        return FunctionPair(*module)
    if isinstance(module, type) and issubclass(module, nn.Module):
        raise InputError(f"give the recipe a module, {module.__name__}(…), not its class")
    if inspect.isroutine(module) or isinstance(module, type | functools.partial):
        return NnxModel(module)
    raise InputError(
        f"an instance of {type(module).__name__} cannot be trained. Give a Linen module; a class "
        "or function that builds an NNX module from nnx.Rngs, so that each key can draw its own "
        "weights; or a pair of functions (init, apply)"
    )


def _mode(training: bool) -> dict[str, bool]:
    """The usual names of the switch between training and predicting."""
    mode = dict.fromkeys(["train", "training", "is_training"], training)
    return mode | dict.fromkeys(["deterministic", "use_running_average"], not training)


class LinenModel(NamedTuple):
    """A Linen module. Hyper-parameters set its fields."""

    module: nn.Module

    def reads(self, hyper: Hyper) -> dict[str, Any]:
        names = {field.name for field in dataclasses.fields(self.module)}
        return {name: value for name, value in hyper.items() if name in names}

    def configured(self, settings: Hyper) -> nn.Module:
        return self.module.clone(**self.reads(settings))

    def init(self, key: Array, example: PyTree, hyper: Hyper) -> tuple[PyTree, PyTree]:
        module, mode = self._in_mode(hyper, training=True)
        variables = dict(module.init(key, example, **mode))

        def is_state(name: str) -> bool:
            """Sown values are no state, and the module runs without them."""
            others = {other: value for other, value in variables.items() if other != name}
            run = functools.partial(module.apply, rngs=key, mutable=list(others), **mode)
            try:
                jax.eval_shape(run, others, example)
            except errors.FlaxError:
                return True
            return False

        state = {name: variables[name] for name in variables if name != "params" and is_state(name)}
        return variables.get("params", {}), state

    def apply(
        self, params: PyTree, state: PyTree, inputs: PyTree, hyper: Hyper, key: Array, train: bool
    ) -> Applied:
        module, mode = self._in_mode(hyper, train)
        outputs, written = module.apply(
            {"params": params, **state},
            inputs,
            rngs={"params": key, "dropout": key},  # Flax draws any other stream from "params"
            mutable=nn.DenyList("params") if train else [],
            **mode,
        )
        sown = {name: value for name, value in written.items() if name not in state}
        return Applied(outputs, {name: written.get(name, state[name]) for name in state}, sown)

    def _in_mode(self, hyper: Hyper, training: bool) -> tuple[nn.Module, dict[str, Any]]:
        """The module with its fields set, and the arguments that put it in or out of training."""
        mode = _mode(training)
        arguments = arguments_for(self.module.__call__, mode)
        fields = {name: flag for name, flag in mode.items() if name not in arguments}
        return self.configured({**hyper, **fields}), arguments


class NnxModel(NamedTuple):
    """A callable that builds an NNX module from `nnx.Rngs`. Hyper-parameters set its arguments.

    The module is built anew for each batch, which gives it fresh random streams and leaves only
    arrays to store. The compiler drops the weights that this draws, since they are replaced.
    """

    build: Callable[..., Any]

    def reads(self, hyper: Hyper) -> dict[str, Any]:
        return arguments_for(self._constructor, hyper)

    def configured(self, settings: Hyper) -> Callable[..., Any]:
        own = self.reads(settings)
        return functools.partial(self.build, **own) if own else self.build

    def init(self, key: Array, example: PyTree, hyper: Hyper) -> tuple[PyTree, PyTree]:
        if hyper:  # the module would keep it among its variables, where it could never change
            raise TypeError(f"the argument {min(hyper)!r} of an NNX module cannot be traced")
        params, state = _nnx_variables(self._built(key))
        return traverse_util.unflatten_dict(params), traverse_util.unflatten_dict(state)

    def apply(
        self, params: PyTree, state: PyTree, inputs: PyTree, hyper: Hyper, key: Array, train: bool
    ) -> Applied:
        from flax import nnx

        module, kept = self._built(key), traverse_util.flatten_dict(state)
        values = traverse_util.flatten_dict(params) | kept
        paths = {_text(path): path for path, _ in nnx.to_flat_state(nnx.state(module))}
        nnx.update(module, traverse_util.unflatten_dict({paths[p]: values[p] for p in values}))
        if train:
            module.train()
        else:
            module.eval()
        offered = _mode(train) | {"rngs": nnx.Rngs(jax.random.fold_in(key, 2**31))}
        outputs = module(inputs, **arguments_for(module.__call__, offered))
        _, written = _nnx_variables(module)
        sown = {path: value for path, value in written.items() if path not in kept}
        state = {path: written[path] for path in kept}
        return Applied(outputs, *map(traverse_util.unflatten_dict, (state, sown)))

    @property
    def _constructor(self) -> Callable[..., Any]:
        """Something with the builder's arguments, which NNX's metaclass hides from `inspect`."""
        target: Any = getattr(self.build, "func", self.build)
        is_class: bool = isinstance(target, type)
        return functools.partial(target.__init__, None) if is_class else target

    def _built(self, key: Array) -> Any:
        from flax import nnx  # takes a third of a second, which other models need not wait for

        rngs = nnx.Rngs(key)
        named = arguments_for(self._constructor, {"rngs": rngs})
        module = self.build(**named) if named else self.build(rngs)
        if not isinstance(module, nnx.Module):
            raise InputError(
                f"the recipe's module gave a {type(module).__name__}, not an NNX module. "
                "Any other model is a pair of functions: (init, apply)"
            )
        return module


def _nnx_variables(module: Any) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """An NNX module's parameters and its other variables but random streams, by their paths."""
    from flax import nnx

    def by_path(state: Any) -> dict[Any, Any]:
        flat = traverse_util.flatten_dict(nnx.to_pure_dict(state))
        return {_text(path): value for path, value in flat.items()}

    params, _, others = nnx.state(module, nnx.Param, nnx.RngState, ...)
    return by_path(params), by_path(others)


def _text(path: tuple[Any, ...]) -> tuple[str, ...]:
    return tuple(map(str, path))  # a list's positions are numbers, and saved keys are text


class FunctionPair(NamedTuple):
    """`draw(key)` or `draw(key, inputs)` gives parameters, and `run(params, inputs)` predictions.

    Hyper-parameters set their further arguments. `run` may also ask for a `key` and for `train`.
    """

    draw: Callable[..., PyTree]
    run: Callable[..., PyTree]

    def reads(self, hyper: Hyper) -> dict[str, Any]:
        return arguments_for(self.draw, hyper) | arguments_for(self.run, hyper)

    def configured(self, settings: Hyper) -> tuple[Any, Any]:
        return bound(self.draw, settings), bound(self.run, settings)

    def init(self, key: Array, example: PyTree, hyper: Hyper) -> tuple[PyTree, PyTree]:
        return trainable(self._drawn(key, example, hyper)), {}

    def apply(
        self, params: PyTree, state: PyTree, inputs: PyTree, hyper: Hyper, key: Array, train: bool
    ) -> Applied:
        if any(map(_is_none, jax.tree.leaves(params, _is_none))):
            example = jax.tree.map(lambda leaf: leaf[:1], inputs)
            whole = self._drawn(jax.random.key(0), example, hyper)
            params = jax.tree.map(_filled, params, whole, is_leaf=_is_none)
        offered = {**hyper, **_mode(train), "key": key, "rng": key}
        return Applied(self.run(params, inputs, **arguments_for(self.run, offered)), state, {})

    def needs_inputs(self, hyper: Hyper) -> bool:
        """Whether `draw` takes an example of the inputs beside the key."""
        unset = [
            parameter
            for parameter in inspect.signature(bound(self.draw, hyper)).parameters.values()
            if parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD
        ]
        return len(unset) > 1

    def _drawn(self, key: Array, example: PyTree, hyper: Hyper) -> PyTree:
        draw = bound(self.draw, hyper)
        return draw(key, example) if self.needs_inputs(hyper) else draw(key)


def trainable(params: PyTree) -> PyTree:
    """Numbers and floating-point arrays, with None for other leaves, such as functions."""
    equinox = sys.modules.get("equinox")

    def is_equinox(node: Any) -> bool:
        return equinox is not None and isinstance(node, equinox.Module)

    def keep(node: Any) -> Any:
        if equinox and is_equinox(node):  # its plain floats are settings, such as a dropout rate
            return equinox.filter(node, equinox.is_inexact_array)
        if isinstance(node, int | float) and not isinstance(node, bool):
            return jnp.asarray(node, float)
        return node if jnp.issubdtype(getattr(node, "dtype", int), jnp.inexact) else None

    return jax.tree.map(keep, params, is_leaf=is_equinox)


def _is_none(node: Any) -> bool:
    return node is None


def _filled(trained: Any, drawn: Any) -> Any:
    return drawn if trained is None else trained
