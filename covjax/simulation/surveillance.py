"""A whole table of surveillance data: an epidemic, a signal that leads it, and their reports."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from covjax.simulation.chance import Chance, fading, wander
from covjax.simulation.epidemics import WEEKS_PER_YEAR, incidence
from covjax.simulation.reporting import completeness, report

# The weeks in which an epidemic forgets how it was started.
_SETTLING = 104
# The weeks by which a signal can be ahead.
_LONGEST_LEAD = 4


class Surveillance(NamedTuple):
    """One simulated table.

    Attributes:
        counts: (periods, locations), as they finally stand, with NaN for gaps.
        signal: another count of the same shape, which mostly leads `counts`, as cases lead deaths.
        completeness: (periods, 4, locations): at each period, the share of its latest four counts
            that had been reported, the oldest first.
        years: the middle of each period, in years from a first of January.
    """

    counts: Array
    signal: Array
    completeness: Array
    years: Array


def simulate(key: Array, periods: int, locations: int, days: float = 7) -> Surveillance:
    """Draw a disease and a surveillance system, and give what that system would publish.

    It is pure, and works under `jit` and `vmap` with every argument but the key static.

    Args:
        key: a JAX key, which decides everything.
        periods: the length of the table.
        locations: the number of series.
        days: the length of a period: 1, 7, or 365.25 / 12 for months.
    """
    chance = Chance(key)
    weeks = _SETTLING + int(periods * days / 7) + 2 * _LONGEST_LEAD
    start = chance.between(0, 1)
    true = incidence(chance.key(), start + jnp.arange(weeks) / WEEKS_PER_YEAR, locations)
    middles = _SETTLING + jnp.arange(periods) * days / 7
    years = start + middles / WEEKS_PER_YEAR

    # The outcome follows infection after a spread of delays, and the signal follows it sooner.
    delay = chance.scale(0.15, 1.5)
    outcome = fading(true, delay) * -jnp.expm1(-1 / delay)
    lead = chance.between(-1, _LONGEST_LEAD - 1)
    severity = wander(wander(chance.normal(weeks, 1) + chance.normal(weeks, locations), 20.0), 3.0)
    early = true ** chance.between(0.7, 1.2) * jnp.exp(chance.scale(0.02, 0.3) * severity)

    spread = chance.between(0.3, 1.5) * chance.normal(locations)
    sizes = chance.scale(1.5, 2e4) * jnp.exp(spread) * (days / 7) ** 0.6
    counts = report(chance.key(), sizes * _at(outcome, middles, days), years, days)
    signal = sizes * chance.scale(0.5, 200) * _at(early, middles + lead, days)
    signal = report(chance.key(), signal, years, days)
    return Surveillance(counts, signal, completeness(chance.key(), counts), years)


def _at(weekly: Array, middles: Array, days: float) -> Array:
    """The mean of a weekly curve over the periods around `middles`, which are in weeks."""
    points = max(round(days / 7), 1)
    times = middles[:, None] + jnp.arange(points) - (points - 1) / 2
    interpolate = jax.vmap(jnp.interp, (None, None, 1), -1)
    logs = interpolate(times, jnp.arange(len(weekly)), jnp.log(weekly + 1e-9))
    return jnp.exp(logs).mean(1)
