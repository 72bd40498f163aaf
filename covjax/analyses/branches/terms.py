"""The simple experts: curves that are sums of a few terms, each of one or two inputs."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from covjax.models.experts import Mixture

Term = tuple[int, ...]
"""The places of a term's inputs: one for a bend, and two for an interaction."""

# Every curve has a level, and a slope along each input. They are written as terms too.
INTERCEPT: Term = (-1,)
SLOPES: Term = ()

# The constants below are judgements.
#
# Eight cosines follow up to four waves over an input's range, which is all that few rows can show.
_FREQUENCIES = np.arange(1, 9)
# Bends flatten out beyond about twice this many standard deviations of an input.
_REACH = 1.5
# Inputs are cut off at this many standard deviations, or a wild one would decide a slope alone.
_FARTHEST = 8
# With this `Mixture.tail`, noise is nearly Gaussian in the middle.
# Its tails are heavy enough that a wild row does not simply go to the widest branch.
_TAIL = 0.2
# With more inputs than this, no interaction is tried: the pairs would outnumber the rows.
_MOST_PAIRED = 12


class SimpleExperts(NamedTuple):
    """Fitted branches with constant noise, in standardised units.

    Attributes:
        weights: (columns of all the terms, branches).
        scales: (branches,).
        gate: (branches, 1 + inputs), the coefficients of the log shares. If the shares are
            constant, it has the first column only.
    """

    terms: Sequence[Term]
    weights: np.ndarray
    scales: np.ndarray
    gate: np.ndarray

    def predict(self, inputs: np.ndarray) -> Mixture:
        columns = np.hstack([term_columns(term, inputs) for term in self.terms])
        slopes = self.gate[:, 1:]
        logits = self.gate[:, 0] + inputs[:, : slopes.shape[1]] @ slopes.T
        return plain_mixture(columns @ self.weights, self.scales, logits)


def plain_mixture(medians: np.ndarray, scales: np.ndarray, logits: np.ndarray) -> Mixture:
    """Branches with symmetric noise, whose rows are independent."""
    fields = medians, scales, logits, 0.0, _TAIL, 0.0
    return Mixture(*(np.broadcast_to(field, medians.shape) for field in fields))


def term_columns(term: Term, inputs: np.ndarray) -> np.ndarray:
    """The term's basis functions, as (rows, columns). Saved models depend on these."""
    if tuple(term) == INTERCEPT:
        return np.ones((len(inputs), 1))
    if tuple(term) == SLOPES:
        return _tamed(inputs) / np.sqrt(inputs.shape[1])
    values = _tamed(inputs[:, list(term)])
    angles = np.pi * ndtr(values / _REACH)
    if len(term) == 1:
        # Quicker waves are smaller, so that one prior for all columns favours smooth curves.
        return np.cos(angles * _FREQUENCIES) / np.maximum(_FREQUENCIES / 2, 1) ** 1.5
    first, second = (np.column_stack(pair) for pair in zip(values.T, np.cos(angles.T), strict=True))
    return (first[:, :, None] * second[:, None]).reshape(len(inputs), -1) / 2


def _tamed(inputs: np.ndarray) -> np.ndarray:
    return inputs.clip(-_FARTHEST, _FARTHEST)


def curved_terms(inputs: np.ndarray) -> list[Term]:
    """A bend for each input with more than two values, and an interaction for each pair."""
    distinct = np.array([len(np.unique(column)) for column in inputs.T])
    paired = np.flatnonzero(distinct > 1).tolist()
    pairs = itertools.combinations(paired, 2) if len(paired) <= _MOST_PAIRED else ()
    return [*((place,) for place in np.flatnonzero(distinct > 2).tolist()), *pairs]
