"""The density of counts with an exposure, under a mixture of experts for their log rate."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax.numpy as jnp

from covjax.models.experts import Mixture

# An expected count's logarithm stays within these bounds, so that its square is a normal float32.
_LOG_BOUNDS = (-20.0, 25.0)


def count_moments(
    mixture: Mixture, offsets: Any, spreads: Any, xp: ModuleType = jnp
) -> tuple[Any, Any]:
    """Each branch's expected count at each row, and the count's variance.

    The expected count is exp(offset + spread · median). Beyond Poisson noise, a row's rate varies
    by spread · scale of its mean.
    """
    means = xp.exp(xp.clip(offsets + spreads * mixture.median, *_LOG_BOUNDS))
    return means, means + (spreads * mixture.scale * means) ** 2


def count_log_density(
    mixture: Mixture,
    cases: Any,
    offsets: Any,
    spreads: Any,
    total: Callable[[Any], Any],
    repeat: Callable[[Any], Any],
    xp: ModuleType = jnp,
) -> Any:
    """ln p(a unit's counts | branch).

    The unit's total is negative binomial, and is dealt to its rows by a Dirichlet-multinomial.
    The mixture's `correlation` is the part of the rates' variance that a unit's rows share.

    Args:
        offsets, spreads: as for `count_moments`.
        total: sums over each unit's rows.
        repeat: gives each row its unit's value.
    """
    means, _ = count_moments(mixture, offsets, spreads, xp)
    variation = spreads * mixture.scale
    unit_means = total(means)
    if unit_means.size == means.size:  # Each unit is one row.
        return total(_negative_binomial(cases, means, variation**-2, xp))

    parts = means / repeat(unit_means)
    own = total((1 - mixture.correlation) * (parts * variation) ** 2)
    shared = total(xp.sqrt(mixture.correlation) * parts * variation) ** 2
    unit_cases = total(cases + xp.zeros_like(means))
    # Negative binomials with sizes in the ratio of their means are Dirichlet-multinomial, given
    # their total.
    rows = total(_negative_binomial(cases, means, parts / repeat(own), xp))
    dealt = rows - _negative_binomial(unit_cases, unit_means, 1 / own, xp)
    return dealt + _negative_binomial(unit_cases, unit_means, 1 / (own + shared), xp)


def _negative_binomial(cases: Any, mean: Any, size: Any, xp: ModuleType = jnp) -> Any:
    """ln p(cases), with the variance mean + mean² / size. It is right to within 0.02.

    The usual form subtracts log factorials, which leaves no digits in float32 if the counts or
    the size are large. Here their leading terms have been cancelled by hand. Unlike
    `losses.negative_binomial`, this also runs in NumPy, where the held-out units are scored.
    """
    some = xp.maximum(cases, 1)  # keeps the unused logarithm finite where there is no case
    toward_mean = _log_ratio(mean * (some + size), some * (mean + size), size * (mean - some), xp)
    toward_cases = _log_ratio(cases + size, mean + size, cases - mean, xp)
    rests = _stirling_rest(cases + size, xp) - _stirling_rest(size, xp) - _stirling_rest(cases, xp)
    return cases * toward_mean + size * toward_cases - xp.log1p(cases / size) + rests


def _log_ratio(above: Any, below: Any, difference: Any, xp: ModuleType) -> Any:
    """ln(above / below), given their exact `difference`."""
    sign = xp.where(difference > 0, 1, -1)
    return sign * xp.log1p(sign * difference / xp.where(difference > 0, below, above))


def _stirling_rest(x: Any, xp: ModuleType) -> Any:
    """ln x! - (x ln x - x), by Ramanujan's formula, with the constant that is exact at zero."""
    step = 1 / (1 + x)  # The cubic is divided by (1 + x)³, so that it cannot overflow.
    rest = x * step
    cubic = 8 * rest**3 + 4 * rest**2 * step + rest * step**2 + step**3 / math.pi**3
    return (math.log(math.pi) + xp.log1p(x)) / 2 + xp.log(cubic) / 6
