"""The random draws that a simulation is made of."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covjax.training.rows import mix

# A `Chance` draws this many settings in advance, and can hand out no more.
_MOST_SETTINGS = 128
# Above this mean, a normal with a skew correction is as good as the Poisson distribution.
_LARGE_MEAN = 6


class Chance:
    """Hands out independent draws from one key, in the order in which they are asked for.

    It lives inside one call of a simulating function, which therefore stays pure.
    """

    def __init__(self, key: Array) -> None:
        self._key = key
        self._seed = jax.random.bits(key, (2,), jnp.uint32)
        self._count = itertools.count()
        self._settings = iter(self.uniform(_MOST_SETTINGS))

    def key(self) -> Array:
        return jax.random.fold_in(self._key, next(self._count))

    def between(self, low: float, high: float) -> Array:
        """A setting that is uniform between the two."""
        return low + (high - low) * next(self._settings)

    def scale(self, low: float, high: float) -> Array:
        """A setting whose logarithm is uniform."""
        return low * (high / low) ** next(self._settings)

    def sometimes(self, probability: float) -> Array:
        """A setting that is true with this probability."""
        return next(self._settings) < probability

    def uniform(self, *shape: int) -> Array:
        """Hashed counters. On a CPU, `jax.random` would take most of a simulation's time."""
        stream = mix(self._seed[0] + np.uint32(next(self._count)))
        bits = mix(mix(jnp.arange(math.prod(shape), dtype=jnp.uint32) + stream) ^ self._seed[1])
        return ((bits >> 9).astype(jnp.float32).reshape(shape) + 0.5) / 2**23

    def normal(self, *shape: int) -> Array:
        return _normal_quantile(self.uniform(*shape))

    def heavy(self, *shape: int) -> Array:
        """Like `normal`, with tails about as heavy as those of Student's t on 5 degrees."""
        share = self.uniform(*shape)
        logistic = jnp.log(share / (1 - share))
        return 0.45 * logistic + 0.004 * logistic**3

    def events(self, rate: Array | float, *shape: int) -> Array:
        """Zero, but for a share `rate` of the entries, which are uniform between 0 and 1."""
        draws = self.uniform(*shape)
        return jnp.where(draws < rate, draws / jnp.maximum(rate, 1e-9), 0)

    def counts(self, means: Array) -> Array:
        """Poisson counts, by inversion."""
        left = self.uniform(*means.shape)
        normal = _normal_quantile(left)
        large = jnp.round(means + jnp.sqrt(means) * normal + (normal**2 - 1) / 6)
        mass, small = jnp.exp(-means), jnp.zeros_like(means)
        for count in range(1, 3 * _LARGE_MEAN):
            left -= mass
            small += left > 0
            mass *= means / count
        return jnp.where(means < _LARGE_MEAN, small, jnp.maximum(large, 0))


def _normal_quantile(share: Array) -> Array:
    """Tukey's lambda distribution at 0.135, which is all but normal and quicker to invert."""
    return (jnp.exp(0.135 * jnp.log(share)) - jnp.exp(0.135 * jnp.log(1 - share))) / 0.1975


def fading(shocks: Array, memory: Array | float) -> Array:
    """The running sum of shocks along the first axis, each fading over `memory` steps."""
    kept = jnp.exp(-1 / memory)

    def step(total: Array, shock: Array) -> tuple[Array, Array]:
        total = kept * total + shock
        return total, total

    return jax.lax.scan(step, jnp.zeros_like(shocks[0]), shocks)[1]


def wander(shocks: Array, memory: Array | float) -> Array:
    """An autoregression with the variance of its shocks, which forgets over `memory` steps."""
    return fading(shocks * jnp.sqrt(-jnp.expm1(-2 / memory)), memory)
