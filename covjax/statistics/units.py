"""Check a table of units, and put it in a standard order and scale."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from covjax.errors import InputError
from covjax.scaling import standardise

# These judgements are the fewest units in a group, and the fewest degrees of freedom for noise.
MIN_GROUP = 3
MIN_RESIDUAL_DOF = 2
# The exact fit's time grows with the cube of the units, so a larger table is cut into tiles.
# Both sizes are judgements.
MAX_EXACT_UNITS = 1000
MAX_TILE_UNITS = 128
ROUNDING = 1e-13  # relative differences below this are arithmetic, not data
COLLINEAR = 1e-6  # a column is redundant when the others leave this share of its spread


class Units(NamedTuple):
    """One row per unit, in an order that does not depend on the order given."""

    outcome: np.ndarray
    exposure: np.ndarray  # what a risk or rate is out of; otherwise ones
    treated: np.ndarray
    covariates: np.ndarray  # standardised, without constant or collinear columns
    positions: np.ndarray | None  # Euclidean; None unless units lie at different places
    blocks: np.ndarray | None  # integer codes
    tiles: list[slice]  # runs of neighbouring units; a single one for a small table


def prepare_units(
    outcome: ArrayLike,
    treated: ArrayLike,
    covariates: ArrayLike,
    coordinates: ArrayLike | None,
    blocks: ArrayLike | None,
    group_names: Sequence[str],
    covariate_names: Sequence[str] | None,
    rng: np.random.Generator,
    exposure: np.ndarray | None = None,
) -> Units:
    """Validate, drop redundant covariates, and order the rows into tiles of neighbours."""
    size = np.size(outcome)
    y = checked_numbers(outcome, "outcome", size)[:, 0]
    group = _groups(treated, size, group_names)
    if _is_constant(y):
        raise InputError(
            f"The outcome is constant ({y[0]:g} in every unit), so there is no difference to "
            "estimate. Choose a target that varies."
        )
    x = checked_numbers(covariates, "covariates", size)
    places = _positions(coordinates, size)
    exposure = np.ones(size) if exposure is None else exposure
    codes = None if blocks is None else _codes(blocks, size)

    # Sorting forgets the given order; shuffling then keeps the outcome from breaking any tie.
    parts = y, exposure, group, codes, x, places
    keys = np.column_stack([part for part in parts if part is not None])
    order = np.lexsort(keys.T)[rng.permutation(size)]
    x = _independent_covariates(x, group, covariate_names)
    tiles = _tiles(x if places is None else places, order)
    order = np.concatenate(tiles)
    edges = np.cumsum([0, *map(len, tiles)])
    return Units(
        y[order],
        exposure[order],
        group[order],
        x[order],
        None if places is None else places[order],
        None if codes is None else codes[order],
        [slice(start, stop) for start, stop in pairwise(edges)],
    )


def _is_constant(values: np.ndarray) -> np.ndarray:
    return np.ptp(values, axis=0) <= ROUNDING * np.abs(values).max(axis=0)


def checked_numbers(values: ArrayLike, name: str, size: int) -> np.ndarray:
    """Finite numbers as (units, columns)."""
    array = np.asarray(values, dtype=np.float64)
    if array.ndim not in (1, 2) or len(array) != size:
        raise InputError(f"Give the {name} one row for each of {size} units, not {array.shape}.")
    if missing := np.count_nonzero(~np.isfinite(array)):
        raise InputError(
            f"Missing or infinite values in the {name}: {missing}. Fill them or drop those units."
        )
    return array[:, None] if array.ndim == 1 else array


def _groups(treated: ArrayLike, size: int, names: Sequence[str]) -> np.ndarray:
    group = checked_numbers(treated, "group", size)[:, 0]
    if not np.isin(group, (0, 1)).all():
        raise InputError("Give the group as true or false (1 or 0) for each unit.")
    counts = np.bincount(group.astype(int), minlength=2)
    name, count = names[int(counts.argmin())], counts.min()
    if count == 0:
        raise InputError(f"There is only one group: no unit is in {name!r}. Compare two groups.")
    if count < MIN_GROUP:
        raise InputError(
            f"Group {name!r} has only {count} unit{'s' * int(count > 1)}, too few to tell an "
            f"effect from noise. Each group needs at least {MIN_GROUP}."
        )
    return group == 1


def _codes(blocks: ArrayLike, size: int) -> np.ndarray:
    codes = np.unique(np.asarray(blocks).astype(str), return_inverse=True)[1]
    return checked_numbers(codes, "blocks", size)[:, 0].astype(int)


def _positions(coordinates: ArrayLike | None, size: int) -> np.ndarray | None:
    """Points on the unit sphere for degrees; the plane for values beyond their range."""
    if coordinates is None:
        return None
    points = checked_numbers(coordinates, "coordinates", size)
    if points.shape[1] != 2:
        raise InputError(f"Give two coordinates, longitude and latitude, not {points.shape[1]}.")
    if _is_constant(points).all():
        return None
    if (np.abs(points) > (360, 90)).any():
        return points
    lon, lat = np.radians(points).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def _independent_covariates(
    covariates: np.ndarray, treated: np.ndarray, names: Sequence[str] | None
) -> np.ndarray:
    """Standardise, keeping each column that adds something to those before it."""
    size, width = covariates.shape
    columns = np.flatnonzero(~_is_constant(covariates))
    scaled = standardise(covariates[:, columns])
    # The triangular factor has the columns' lengths and angles, in far fewer rows.
    both = np.column_stack([scaled, standardise(treated.astype(float))])
    triangle = np.linalg.qr(both, mode="r") / np.sqrt(size)
    independent = _independent_columns(triangle)
    kept = np.flatnonzero(independent[:-1])
    if len(kept) > (most := size - 2 - MIN_RESIDUAL_DOF):
        raise InputError(
            f"{width} covariates are too many for {size} units: nothing is left to estimate the "
            f"noise from. Use at most {most}."
        )
    if not independent[-1]:
        weights = np.linalg.lstsq(triangle[:, kept], triangle[:, -1])[0]
        names = [f"covariate {i + 1}" for i in range(width)] if names is None else names
        culprits = [repr(names[i]) for i in columns[kept][np.abs(weights) > 100 * COLLINEAR]]
        raise InputError(
            f"The group is determined exactly by {', '.join(culprits)}, so the groups cannot be "
            f"compared at equal covariates. Leave {'one of them' if culprits[1:] else 'it'} out."
        )
    return scaled[:, kept]


def _independent_columns(matrix: np.ndarray) -> np.ndarray:
    """Mark each column, of length one, that those before it do not add up to (Gram–Schmidt)."""
    basis = np.empty(matrix.shape[::-1])
    independent = np.zeros(matrix.shape[1], bool)
    for index, rest in enumerate(matrix.T):
        found = basis[: independent.sum()]
        for _ in range(2):  # the second pass removes what rounding left
            rest = rest - (found @ rest) @ found
        if (length := np.linalg.norm(rest)) >= COLLINEAR:
            basis[len(found)], independent[index] = rest / length, True
    return independent


def _tiles(points: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Halve a large table along its widest axis until every part is small."""
    tiles = [rows]
    while len(rows) > MAX_EXACT_UNITS and len(tiles[0]) > MAX_TILE_UNITS:
        tiles = [half for tile in tiles for half in np.array_split(_line_up(points, tile), 2)]
    return tiles


def _line_up(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if not points.shape[1]:
        return rows
    # Standardised columns tie for the widest, and rounding must not be what decides.
    spread = points[rows].std(axis=0)
    axis = np.argmax(spread >= 0.999 * spread.max())
    return rows[np.argsort(points[rows, axis], kind="stable")]
