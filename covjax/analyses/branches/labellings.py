"""Random starts for the simple experts. Each is every row's chance of each branch."""

import numpy as np

from covjax.analyses.branches.races import Regressions

# A race has this many starts.
# Three times as many found no more branches on development tables of 100 rows.
_STARTS = 27
# `shaken` makes this many starts. A judgement.
_SHAKES = 18
# A forgotten row gets this chance of each branch, and so has almost no weight. A judgement.
_FORGOTTEN = 0.02


def layered(
    inputs: np.ndarray, single: Regressions, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Starts for parallel branches: layers around the single curve, as (starts, branches, rows).

    That curve bends toward whichever branch has more rows nearby, so the layers are disturbed.
    """
    errors = single.posterior.errors[0]
    labels = [_layers(errors, np.full(count, 1 / count))]
    for start in range(1, _STARTS):
        scatter = rng.normal(0, 0.4, len(errors)) * (start % 2)
        offset = rng.normal(0, 0.7) * _random_side(inputs, rng)
        heights = errors / (errors.std() or 1) + scatter + offset
        labels.append(_layers(heights, rng.dirichlet(np.full(count, 4))))
    return _as_chances(labels, count)


def crossed(
    inputs: np.ndarray, single: Regressions, fewer: Regressions, rng: np.random.Generator
) -> np.ndarray:
    """Starts with a branch more than `fewer`, for branches that may cross.

    Most are layers that change places across random planes. A third divide a branch of `fewer`.
    """
    count, labels = fewer.branches + 1, []
    for start in range(_STARTS):
        if start % 3 == 2 and count > 2:
            labels.append(_divided(inputs, fewer, rng))
            continue
        layers = _layers(single.posterior.errors[0], rng.dirichlet(np.full(count, 6)))
        crossings = 0 if start < 4 else rng.integers(1, count + 1)
        for _ in range(crossings):
            layers = np.where(_random_side(inputs, rng), _exchange(count, rng)[layers], layers)
        labels.append(layers)
    return _as_chances(labels, count)


def levelled(targets: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Starts for branches that take over from each other along an input: bands of the target."""
    shares = rng.dirichlet(np.full(count, 4), _STARTS // 3)
    return _as_chances([_layers(targets, each) for each in shares], count)


def shaken(inputs: np.ndarray, fit: Regressions, rng: np.random.Generator) -> np.ndarray:
    """Starts near a fit: two of its branches change places on one side, or rows are forgotten."""
    chances, starts = fit.state.chances, []
    for start in range(_SHAKES):
        side = _random_side(inputs, rng)
        if start % 2:
            starts.append(np.where(side, chances[_exchange(fit.branches, rng)], chances))
        else:
            forgotten = side if start % 4 else rng.random(len(side)) < 0.4
            starts.append(np.where(forgotten, _FORGOTTEN, chances))
    return np.array(starts)


def _layers(heights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.digitize(heights, np.quantile(heights, shares.cumsum()[:-1]))


def _divided(inputs: np.ndarray, fit: Regressions, rng: np.random.Generator) -> np.ndarray:
    """Split a random branch into an upper and a lower one, or into two that cross."""
    labels, branch = fit.state.chances.argmax(axis=0), rng.integers(fit.branches)
    above = fit.posterior.errors[branch] > 0
    if rng.random() < 0.6:
        above ^= _random_side(inputs, rng)
    return np.where((labels == branch) & above, fit.branches, labels)


def _exchange(count: int, rng: np.random.Generator) -> np.ndarray:
    """The branches in order, but for two that have changed places."""
    order, pair = np.arange(count), rng.choice(count, 2, replace=False)
    order[pair] = pair[::-1]
    return order


def _random_side(inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rows beyond a random plane. Cubing its direction favours a few of the inputs."""
    along = inputs @ rng.normal(size=inputs.shape[1]) ** 3
    return along > rng.choice(along)


def _as_chances(labels: list[np.ndarray], count: int) -> np.ndarray:
    return np.eye(count)[np.array(labels)].transpose(0, 2, 1)
