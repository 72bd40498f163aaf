"""Each contender sets a case up, and gives a function that trains it and returns the weights.

    python -m benchmarks.small.contenders CONTENDER CASE

prints the seconds of the first call and of the best later one. The peers get the easier job: they
draw batches with replacement, and keep no history and no status.
"""

import functools
import importlib
import itertools
import json
import sys
import time
from collections.abc import Callable
from typing import Any

from benchmarks.small.cases import CASES, LEARNING_RATE, Case, flax_module

Train = Callable[[], Any]


def by_covjax(case: Case, runner: Any = None) -> Train:
    import optax

    from covjax import Recipe, Variant, fit_many, losses

    loss = {"logistic": losses.cross_entropy, "poisson": losses.poisson}.get(case.model)
    optimizer = optax.adam(LEARNING_RATE)
    recipe = Recipe(flax_module(case), loss or losses.squared, optimizer, case.epochs, case.batch)
    inputs, targets = case.data()
    if case.model == "sir":
        variants = [Variant(key, targets=series) for key, series in enumerate(targets)]
        return lambda: fit_many(recipe, inputs, None, variants, runner=runner).params
    variants = [Variant(key) for key in range(case.variants)]
    return lambda: fit_many(recipe, inputs, targets, variants, runner=runner).params


def by_hand(case: Case) -> Train:
    """`jit(vmap(scan))`."""
    import jax
    import jax.numpy as jnp
    import optax

    module, optimizer = flax_module(case), optax.adam(LEARNING_RATE)
    loss = {
        "logistic": optax.sigmoid_binary_cross_entropy,
        "poisson": lambda eta, y: jnp.exp(eta) - y * eta,
    }.get(case.model, optax.squared_error)

    def train(key: Any, x: Any, y: Any) -> Any:
        def step(carry: Any, rows: Any) -> Any:
            params, state = carry
            inputs, targets = (x, y) if rows is None else (x[rows], y[rows])
            grads = jax.grad(lambda p: loss(module.apply(p, inputs), targets).mean())(params)
            updates, state = optimizer.update(grads, state)
            return (optax.apply_updates(params, updates), state), None

        def epoch(carry: Any, key: Any) -> Any:
            shape = case.rows // case.batch, case.batch
            return jax.lax.scan(step, carry, jax.random.randint(key, shape, 0, case.rows))[0], None

        params = module.init(key, x[:1])
        start = params, optimizer.init(params)
        if case.batch is None:
            return jax.lax.scan(step, start, length=case.epochs)[0][0]
        return jax.lax.scan(epoch, start, jax.random.split(key, case.epochs))[0][0]

    many = jax.jit(jax.vmap(train, (0, None, 0 if case.model == "sir" else None)))
    arguments = jax.device_put((jax.random.split(jax.random.key(0), case.variants), *case.data()))
    return lambda: jax.block_until_ready(many(*arguments))


def by_torch(case: Case, compiled: bool) -> Train:
    """All models side by side, on (models, features, rows), with fused Adam on all cores."""
    import torch
    from torch.nn import functional

    importlib.import_module("torch._dynamo")  # or else the first optimiser would import it
    torch.set_flush_denormal(True)  # as XLA does
    x, y = map(torch.from_numpy, case.data())
    count, sizes = case.variants, list(itertools.pairwise([case.features, *case.hidden, 1]))

    def perceptron(params: list[Any], inputs: Any) -> Any:
        units = inputs.mT
        for depth, (kernel, bias) in enumerate(zip(params[::2], params[1::2], strict=True)):
            units = kernel @ (units.tanh() if depth else units) + bias
        return units[:, 0]

    def sir(params: list[Any], days: Any) -> Any:
        contact, recovery, infectious = (params[0] + torch.tensor([[-1.2], [-2.0], [-7.0]])).exp()
        susceptible, cases = 1 - infectious, []
        for _ in range(len(days)):
            cases.append(new := contact * susceptible * infectious)
            susceptible, infectious = susceptible - new, infectious + new - recovery * infectious
        return torch.stack(cases, 1).log()

    def objective(params: list[Any], rows: Any) -> Any:
        inputs, targets = (x, y) if rows is None else (x[rows], y[rows])
        eta = (sir if case.model == "sir" else perceptron)(params, inputs)
        if case.model == "logistic":
            return (functional.softplus(eta) - targets * eta).mean(1).sum()
        losses = eta.exp() - targets * eta if case.model == "poisson" else (eta - targets) ** 2
        return losses.mean(1).sum()

    def draw() -> list[Any]:
        if case.model == "sir":
            return [0.1 * torch.randn(3, count)]
        layers = [(torch.randn(count, b, a) / a**0.5, torch.zeros(count, b, 1)) for a, b in sizes]
        return [part for layer in layers for part in layer]

    loss = torch.compile(objective, dynamic=False) if compiled else objective

    def train() -> Any:
        params = [part.requires_grad_() for part in draw()]
        optimizer = torch.optim.Adam(params, LEARNING_RATE, fused=True)
        for _ in range(case.epochs * (case.rows // (case.batch or case.rows))):
            rows = torch.randint(case.rows, (count, case.batch)) if case.batch else None
            optimizer.zero_grad()
            loss(params, rows).backward()
            optimizer.step()
        return params

    return train


CONTENDERS: dict[str, Callable[[Case], Train]] = {
    "covjax": by_covjax,
    "by hand": by_hand,
    "PyTorch": functools.partial(by_torch, compiled=False),
    "PyTorch, compiled": functools.partial(by_torch, compiled=True),
}


def seconds(train: Train) -> dict[str, float]:
    """The first call, and the best of the calls that fill another second."""
    times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) < 1 and len(times) < 30):
        start = time.perf_counter()
        train()
        times.append(time.perf_counter() - start)
    return {"first": times[0], "again": min(times[1:])}


if __name__ == "__main__":
    print(json.dumps(seconds(CONTENDERS[sys.argv[1]](CASES[sys.argv[2]]))))
