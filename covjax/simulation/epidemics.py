"""True incidence by week, in coupled locations.

Three unlike mechanisms make it, so that a forecaster cannot lean on the quirks of one. Times are
in years from a first of January, and arrays are (weeks, locations).
"""

import jax
import jax.numpy as jnp
from jax import Array

from covjax.simulation.chance import Chance, fading, wander

WEEKS_PER_YEAR = 365.25 / 7
_STEPS_PER_WEEK = 3

_Three = tuple[Array, Array, Array]


def incidence(key: Array, years: Array, locations: int) -> Array:
    """One disease's incidence at the weekly times `years`, with a mean near one."""
    chance = Chance(key)
    # Most of what is under surveillance peaks in the northern winter.
    peak = jnp.where(chance.sometimes(0.65), chance.between(-0.07, 0.15), chance.between(0, 1))
    seasons = years[:, None] - peak - chance.scale(0.004, 0.05) * chance.normal(locations)
    mechanism = jnp.digitize(chance.between(0, 1), jnp.array([0.3, 0.7]))
    epidemic = jax.lax.switch(
        mechanism, [transmission, yearly_outbreaks, waves], chance.key(), seasons
    )
    epidemic /= epidemic.mean() + 1e-12
    epidemic *= _year_end(chance, years)[:, None] * _lockdown(chance, len(years))[:, None]
    background = chance.scale(0.003, 8) * chance.sometimes(0.7)
    background = jnp.where(chance.sometimes(0.08), 100, background)
    return (epidemic + background * _endemic(chance, seasons)) / (1 + background)


def transmission(key: Array, seasons: Array) -> Array:
    """An SIRS model with seasonal forcing, new variants, and people who react to prevalence.

    `seasons` is the time in years since a seasonal peak. Some diseases only emerge on the way.
    """
    chance = Chance(key)
    weeks, locations = seasons.shape
    emerges = chance.sometimes(0.25)
    arrived = jnp.arange(weeks) >= emerges * chance.between(0.55, 0.9) * weeks
    basic = 1 + chance.scale(0.3, 4)
    recovery = -jnp.expm1(-7 / _STEPS_PER_WEEK / chance.scale(2, 12))
    waning = 1 / _STEPS_PER_WEEK / chance.scale(15, 250)
    imports = chance.scale(1e-7, 2e-4) * arrived
    mixing = chance.scale(0.002, 0.1)
    caution = chance.scale(3, 2000) * (emerges | chance.sometimes(0.4))
    habit = 1 / _STEPS_PER_WEEK / chance.scale(1, 8)
    variants = 0.6 * chance.events(chance.scale(0.003, 0.05) * chance.sometimes(0.5), weeks)

    # Transmission peaks about a tenth of a year before incidence does.
    angle = 2 * jnp.pi * (seasons + 0.1)
    summer = chance.between(0, 1) * chance.sometimes(0.35) * jnp.cos(2 * angle)
    forcing = chance.scale(0.05, 0.45) * chance.sometimes(0.8) * (jnp.cos(angle) + summer)
    shocks = chance.scale(0.02, 0.25) * chance.heavy(weeks, 1)
    shocks += chance.scale(0.02, 0.15) * chance.normal(weeks, locations)
    contacts = wander(shocks, chance.scale(2, 25)) + 0.05 * chance.normal(locations)
    reproduction = basic * jnp.exp(forcing + contacts)

    def week(state: _Three, given: _Three) -> tuple[_Three, Array]:
        susceptible, infectious, alarm = state
        number, imported, escape = given
        susceptible += escape * (1 - susceptible - infectious)
        cases = jnp.zeros(locations)
        for _ in range(_STEPS_PER_WEEK):
            met = (1 - mixing) * infectious + mixing * infectious.mean() + imported
            new = -susceptible * jnp.expm1(-number * recovery * met / (1 + caution * alarm))
            susceptible += waning * (1 - susceptible - infectious) - new
            infectious += new - recovery * infectious
            alarm += habit * (infectious - alarm)
            cases += new
        return (susceptible, infectious, alarm), cases

    susceptible = jnp.full(locations, jnp.where(emerges, 1, 1 / basic))
    start = susceptible, jnp.full(locations, 1e-4) * ~emerges, jnp.zeros(locations)
    return jax.lax.scan(week, start, (reproduction, imports, variants))[1]


def yearly_outbreaks(key: Array, seasons: Array) -> Array:
    """A main outbreak each year and often a second, of varying time, size and shape."""
    chance = Chance(key)
    weeks, locations = seasons.shape
    count = int(weeks / WEEKS_PER_YEAR) + 3
    time = (seasons - jnp.floor(seasons[0, 0]) - jnp.arange(count)[:, None, None]) * WEEKS_PER_YEAR
    rise = chance.scale(1.3, 6)
    fall = rise * chance.scale(0.9, 2.2)
    timing, sizes, local = chance.scale(1.2, 6.5), chance.scale(0.15, 0.9), chance.scale(0.3, 2)

    def outbreak(delay: Array | float) -> Array:
        shared, own = chance.normal(4, count, 1, 1), chance.normal(3, count, 1, locations)
        since = time - delay - timing * shared[0] - local * own[0]
        pace = since * jnp.exp(0.25 * shared[1] + 0.12 * own[1])
        size = jnp.exp(sizes * shared[2] + 0.2 * local * own[2])
        # Exponential on both flanks, and round at the top.
        shape = 1 / (jnp.exp(-pace / rise) + jnp.exp(pace / fall / jnp.exp(0.2 * shared[3])))
        return jnp.sum(size * shape, 0)

    delay = jnp.where(chance.sometimes(0.7), chance.between(3, 12), chance.between(-26, 26))
    second = chance.scale(0.1, 1) * chance.sometimes(0.7)
    curve = outbreak(0) + second * outbreak(delay)
    shocks = chance.scale(0.06, 0.4) * chance.normal(weeks, 1)
    shocks += chance.scale(0.04, 0.3) * chance.normal(weeks, locations)
    return curve * jnp.exp(wander(wander(shocks, chance.scale(2, 10)), 1.0))


def waves(key: Array, seasons: Array) -> Array:
    """Irregular waves: the growth rate wanders, and is pulled back when the level strays."""
    chance = Chance(key)
    weeks, locations = seasons.shape
    memory = chance.scale(1.5, 12)
    pull = (2 * jnp.pi / chance.scale(18, 120)) ** 2
    shared = chance.between(0, 1) ** 0.5

    def mixed(draw_all: Array, draw_each: Array) -> Array:
        return jnp.sqrt(shared) * draw_all + jnp.sqrt(1 - shared) * draw_each

    shocks = mixed(chance.heavy(weeks, 1), chance.heavy(weeks, locations))
    shocks *= jnp.exp(chance.between(0, 0.5) * wander(chance.normal(weeks, 1), 20.0))
    # A new variant takes over within a few weeks, and only ever speeds growth up.
    variants = chance.events(0.03 * chance.sometimes(0.5), weeks, 1)
    shocks += 2.5 * fading(variants - variants.mean(), 2.0)
    shocks *= chance.scale(0.05, 0.35) * jnp.sqrt(-jnp.expm1(-2 / memory))

    def week(state: tuple[Array, Array], shock: Array) -> tuple[tuple[Array, Array], Array]:
        level, growth = state
        # High levels turn sooner than low ones, as immunity and caution build up.
        strayed = jnp.where(level > 0, level + level**2 / 4, level * 0.7)
        growth = growth * jnp.exp(-1 / memory) - pull * strayed + shock
        level = jnp.clip(level + growth, -9, 6)
        return (level, growth), level

    levels = jax.lax.scan(week, (jnp.zeros(locations), jnp.zeros(locations)), shocks)[1]
    season = chance.scale(0.1, 1.5) * chance.sometimes(0.5) * jnp.cos(2 * jnp.pi * seasons)
    return jnp.exp(levels + season)


def _endemic(chance: Chance, seasons: Array) -> Array:
    """A background with a mild season of any shape, and local clusters."""
    angle = 2 * jnp.pi * seasons
    # School terms and the weather give a season finer features, which return each year.
    orders = jnp.arange(2, 9)
    phases = orders * angle[:, :1] + 2 * jnp.pi * chance.uniform(len(orders))
    overtones = chance.between(0, 0.7) * jnp.cos(phases) @ (chance.normal(len(orders)) / orders)
    season = jnp.cos(angle) + overtones[:, None]
    season *= chance.scale(0.15, 1.3) * chance.sometimes(0.8)
    starts = chance.events(chance.scale(0.002, 0.03) * chance.sometimes(0.3), *seasons.shape)
    length = chance.scale(0.7, 4)
    clusters = fading(fading(starts**2, length), length) * chance.scale(1, 20) / length
    return jnp.exp(season) + clusters


def _year_end(chance: Chance, years: Array) -> Array:
    """Families meet at the end of the year, and closed schools then slow transmission."""
    since = ((years + 0.5) % 1 - 0.5) * WEEKS_PER_YEAR
    meetings = chance.between(0, 0.3) * jnp.exp(-(((since + 0.3) / 1.3) ** 2))
    after = jnp.maximum(since, 0) / chance.between(1.8, 3.5)
    closures = chance.between(0, 0.45) * after**2 * jnp.exp(2 - 2 * after)
    return jnp.exp(chance.sometimes(0.55) * (meetings - closures))


def _lockdown(chance: Chance, weeks: int) -> Array:
    """Measures that suppress a disease for months or years, and so break its seasons."""
    since = jnp.arange(weeks) - chance.between(0, weeks)
    begun = jax.nn.sigmoid(since / chance.scale(1, 3))
    ended = jax.nn.sigmoid((since - chance.scale(10, 110)) / chance.scale(3, 12))
    return jnp.exp(-chance.between(0.5, 5) * chance.sometimes(0.3) * begun * (1 - ended))
