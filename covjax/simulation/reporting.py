"""What comes between true incidence and a published table. Arrays are (periods, locations)."""

import jax.numpy as jnp
from jax import Array

from covjax.simulation.chance import Chance, fading, wander

PROVISIONAL = 4
"""How many of the latest reports may still be revised."""

# Among so few cases nobody could tell a late report from a true fall, so none is simulated.
_FEW = 25


def report(key: Array, expected: Array, years: Array, days: float) -> Array:
    """Counts as they finally stand, with NaN for gaps.

    Args:
        expected: the mean count of each period and location.
        years: the middle of each period, in years from a first of January.
        days: the length of a period.
    """
    chance = Chance(key)
    shape = expected.shape
    expected *= _ascertainment(chance, shape, days) * _noise(chance, shape)
    expected *= _holidays(chance, years, shape[1], days)
    gaps = _gaps(chance, years, shape)
    if days == 1:
        shares = _weekdays(chance, shape)
        expected *= shares
        gaps |= (shares == 0) & chance.sometimes(0.3)
    counts = chance.counts(jnp.minimum(_late(chance, expected), 1e9))
    return jnp.where(gaps, jnp.nan, counts)


def completeness(key: Array, counts: Array) -> Array:
    """The share of the latest reports that is in, as (periods, PROVISIONAL, locations).

    At each period, the second axis ends with that period's own report.
    """
    chance = Chance(key)
    periods, locations = counts.shape
    usual = chance.scale(0.02, 0.25) * chance.sometimes(0.25)
    missing = usual * jnp.exp(0.6 * chance.normal(locations))
    missing *= 1 + 0.8 * chance.heavy(periods, 1, locations) + 0.4 * chance.normal(periods, 1, 1)
    ages = jnp.arange(PROVISIONAL)[::-1, None]
    shares = jnp.exp(-missing * chance.between(0.15, 0.55) ** ages)
    # A table is sometimes drawn before its last period is over, or before a location has reported.
    early = chance.events(0.012, periods, 1, 1) + chance.events(0.004, periods, 1, locations)
    return shares * jnp.where((ages == 0) & (counts[:, None] > _FEW), jnp.maximum(1 - early, 0), 1)


def _ascertainment(chance: Chance, shape: tuple[int, ...], days: float) -> Array:
    """The share of cases that is found drifts, and jumps when tests or definitions change."""
    weeks = days / 7
    steps = chance.normal(shape[0], 1) + chance.normal(*shape)
    steps *= chance.scale(0.003, 0.04) * weeks**0.5
    jumps = chance.events(0.01 * weeks * chance.sometimes(0.3), *shape)
    steps += jnp.where(jumps > 0, 2 * jumps - 1, 0) * chance.scale(0.2, 1.2)
    trend = chance.between(-0.004, 0.004) * chance.sometimes(0.4) * weeks
    return jnp.exp(fading(steps + trend, 200 / weeks))


def _noise(chance: Chance, shape: tuple[int, ...]) -> Array:
    size = chance.scale(0.012, 0.27) * jnp.exp(0.4 * chance.normal(shape[1]))
    own = size * wander(chance.heavy(*shape), chance.scale(0.2, 1.5))
    shared = chance.scale(0.005, 0.08) * chance.heavy(shape[0], 1)
    return jnp.exp(jnp.clip(own + shared, -2.5, 2.5))


def _holidays(chance: Chance, years: Array, locations: int, days: float) -> Array:
    """Fewer people are seen at the end of the year, and on a few other dates of each year."""
    dates = jnp.append(chance.between(-5, -2) / 365, chance.uniform(4))
    lengths = jnp.append(chance.between(7, 14), 1 + 12 * chance.uniform(4) ** 2)
    year_end = chance.between(0.05, 0.7) * chance.sometimes(0.45)
    depths = jnp.append(
        year_end, chance.uniform(4) * chance.scale(0.1, 0.6) * chance.sometimes(0.4)
    )
    apart = jnp.abs((years[:, None] - dates + 0.5) % 1 - 0.5) * 365
    overlap = jnp.clip((lengths + days) / 2 - apart, 0, jnp.minimum(lengths, days)) / days
    kept = jnp.prod(1 - depths * overlap, 1, keepdims=True)
    return kept ** jnp.exp(0.25 * chance.normal(locations))


def _weekdays(chance: Chance, shape: tuple[int, ...]) -> Array:
    """Each weekday's share. Some offices close at weekends, and a few report once a week."""
    periods, locations = shape
    weekend = jnp.array([0, 0, 0, 0, 0, 0.7, 1])[:, None]
    pattern = 0.4 * chance.normal(7, 1) + chance.scale(0.1, 0.6) * chance.normal(7, locations)
    shares = jnp.exp(chance.scale(0.1, 1.5) * chance.sometimes(0.85) * (pattern - weekend))
    habits = chance.uniform(locations) / (chance.scale(0.1, 2) * chance.sometimes(0.35) + 1e-9)
    closed = jnp.select([habits < 0.15, habits < 0.7, habits < 1], [6, 2, 1], 0)
    shares *= jnp.arange(7)[:, None] < 7 - closed
    shares = shares.at[0].mul(1 + closed * chance.between(0, 1))
    first = chance.between(0, 7).astype(int)
    return (shares / shares.mean(0))[(first + jnp.arange(periods)) % 7]


def _late(chance: Chance, expected: Array) -> Array:
    """Part or all of a report comes with the next, and old cases are entered in a batch."""
    rate = chance.scale(0.003, 0.08) * chance.sometimes(0.35)
    rate *= jnp.exp(chance.normal(expected.shape[1]) - 0.5)
    share = jnp.minimum(1.4 * chance.events(rate, *expected.shape), 1) * (expected > _FEW)
    held = expected * share
    arrives = jnp.roll(held, 1, 0) * chance.sometimes(0.75)
    batches = 5 * chance.events(rate / 2, *expected.shape) ** 3
    return expected * (1 + batches) - held + arrives


def _gaps(chance: Chance, years: Array, shape: tuple[int, ...]) -> Array:
    """Single missing reports, longer outages, and surveillance that pauses each summer."""
    single = chance.uniform(*shape) < chance.scale(0.005, 0.15) * chance.sometimes(0.25)
    starts = chance.events(0.005 * chance.sometimes(0.2), *shape)
    outage = fading(starts, chance.scale(1, 15)) > 0.1
    summer = jnp.abs(years % 1 - 0.57)[:, None] < 0.18
    pauses = chance.uniform(shape[1]) < chance.between(0.2, 1.5) * chance.sometimes(0.08)
    return single | outage | (summer & pauses)
