"""Letting a narrow perceptron train in a wider one's program, where that saves time."""

import itertools
from collections.abc import Mapping

Shape = tuple[int, ...]

# This much work, in rows × iterations × `_effort`, takes as long as a compilation.
# On the vaccination paper's grid, a core compiles a program in 1.4 s and does about 2e10 a second.
_WORTH_A_PROGRAM = 3e10


def rooms_for(work: Mapping[Shape, float], features: int, linear: bool) -> dict[Shape, Shape]:
    """For each shape of hidden layers, the shape that it is padded to.

    Args:
        work: for each shape, rows × iterations summed over its fits.
        linear: the layers are multiplied out before they meet the rows.

    >>> rooms_for({(50,): 1e5, (5,): 1e5, (10,): 1e9, (5, 5): 1e5}, features=1, linear=False)
    {(50,): (50,), (5, 5): (5, 5), (10,): (10,), (5,): (10,)}
    """
    effort = {shape: _effort(shape, features, linear) for shape in work}
    rooms: dict[Shape, Shape] = {}
    for shape in sorted(work, key=lambda shape: (-effort[shape], shape)):
        affordable = effort[shape] + _WORTH_A_PROGRAM / work[shape]
        hosts = [
            room for room in rooms.values() if _holds(room, shape) and effort[room] < affordable
        ]
        rooms[shape] = min(hosts, key=effort.__getitem__, default=shape)
    return rooms


def _effort(shape: Shape, features: int, linear: bool) -> float:
    """The time that a row takes, counted in weights. The factors come from the paper's grid."""
    weights = sum(a * b for a, b in itertools.pairwise([features, *shape]))
    return weights / 8 if linear else weights + 10 * sum(shape)


def _holds(room: Shape, shape: Shape) -> bool:
    return len(room) == len(shape) and all(a >= b for a, b in zip(room, shape, strict=True))
