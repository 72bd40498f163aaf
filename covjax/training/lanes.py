"""Keeping the fits of a stack in step. Each is a lane of `vmap`.

If the lanes of a loop disagree on when it ends, JAX copies the loop's whole state in every round.
With these functions they agree. Outside `vmap`, they cost nothing.
"""

import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap


@custom_vmap
def greatest(value: Array) -> Array:
    """The greatest `value` of any lane."""
    return value


@custom_vmap
def is_own_round(wanted: Array) -> Array:
    """Whether this lane `wanted` a round of a loop that runs for the `greatest` number."""
    return jnp.ones_like(wanted)


greatest.def_vmap(lambda _lanes, _mapped, values: (greatest(values.max(0)), False))
is_own_round.def_vmap(lambda _lanes, _mapped, wanted: (wanted, True))
