"""Every pattern of answers at once, as an array with an axis for each question.

There are few patterns and many people, so models work on the array and people are looked up in
it. An *extended* array has one more level on each axis, the last, for an unknown answer.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, softmax

from covjax.analyses.risk.answers import Answers

Shape = tuple[int, ...]


def shape_of(questions: Sequence[str], age_edges: Sequence[int]) -> Shape:
    return tuple(len(age_edges) + 1 if name == "age" else 2 for name in questions)


def inputs_of(shape: Shape) -> np.ndarray:
    """Each pattern as a row of centred levels: ∓½ for no and yes, and a unit per band of age."""
    return np.indices(shape).reshape(len(shape), -1).T - (np.array(shape) - 1) / 2


def design_of(shape: Shape) -> np.ndarray:
    """The inputs after a column of ones."""
    return np.insert(inputs_of(shape), 0, 1, axis=1)


def locate(answers: Answers, questions: Sequence[str], age_edges: Sequence[int]) -> np.ndarray:
    """Each person's position in the flattened extended array."""
    positions = np.zeros(len(answers), np.int32)
    for name, size in zip(questions, shape_of(questions, age_edges), strict=True):
        positions *= size + 1
        positions += answers.levels(name, age_edges)
    return positions


def extend(values: np.ndarray) -> np.ndarray:
    """Give each pattern with unknowns the sum over the complete patterns that it could be.

    >>> extend(np.array([[1, 2], [3, 4]])).tolist()
    [[1, 2, 3], [3, 4, 7], [4, 6, 10]]
    """
    for axis in reversed(range(values.ndim)):
        values = np.concatenate([values, values.sum(axis, keepdims=True)], axis)
    return values


def average_unknowns(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Extend `values` by their mean given the known answers, if patterns occur in `shares`."""
    return extend(values * shares) / extend(shares)


def make_monotone(extended: np.ndarray) -> np.ndarray:
    """The least values, none below its own, that never fall from no to unknown to yes.

    Every axis must be that of a yes-or-no answer.

    >>> make_monotone(np.array([3, 5, 2])).tolist()
    [3, 5, 3]
    """
    for axis in range(extended.ndim):
        no, yes, unknown = np.split(extended, 3, axis)
        unknown = np.maximum(unknown, no)
        extended = np.concatenate([no, np.maximum(yes, unknown), unknown], axis)
    return extended


def share_out(counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Divide extended `counts` among the complete patterns, in proportion to their `shares`."""
    ratios = counts / extend(shares)
    for axis in range(ratios.ndim):
        known, unknown = np.split(ratios, [-1], axis)
        ratios = known + unknown
    return ratios * shares


def shares_of(chain: Sequence[np.ndarray]) -> np.ndarray:
    """How often each pattern occurs, by a chain of regressions.

    The first link holds the logits of the first answer's levels. Each further link holds the
    weights of a logistic regression of one yes-or-no answer on all before it.
    """
    shares = softmax(chain[0])
    for weights in chain[1:]:
        odds = (design_of(shares.shape) @ weights).reshape(shares.shape)
        shares = np.stack([shares * expit(-odds), shares * expit(odds)], axis=-1)
    return shares
