"""How the ridge models and the networks see plain inputs and numeric targets."""

from typing import NamedTuple, Self

import numpy as np

from covjax.analyses.search.families.record import Params, Setup
from covjax.analyses.search.filling import InputLayout
from covjax.scaling import Scaler

# These quantiles lie 1/32 apart, which places a value's rank within about 3%.
_QUANTILES = np.linspace(0, 1, 33)
# Softened inputs approach this many standard deviations, and never pass it.
# The value is RealMLP's (Holzmüller, Grinsztajn and Steinwart, 2024).
_SOFT_LIMIT = 3.0
# A logarithmic link predicts at most e times the largest training target. A judgement.
_LOG_HEADROOM = 1.0


class Basis(NamedTuple):
    """Figures of the training rows, from which three views of the inputs follow.

    Attributes:
        center, gain: standardise each column. A constant one has no gain, and so no effect.
        measured: the places of the columns that hold measurements.
        quantiles: of each measured column.
    """

    center: np.ndarray
    gain: np.ndarray
    measured: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def of(cls, inputs: np.ndarray, setup: Setup) -> Self:
        measured = (setup.layout or InputLayout.of(inputs)).measured_places
        center, scale = Scaler.of(inputs)
        spans = np.ptp(inputs, axis=0)
        # An indicator's two values are put 2 apart, since standardising would favour rare ones.
        # Gelman (2008) scales measurements by two standard deviations for the same reason.
        gain = np.divide(2, spans, where=spans > 0, out=0 * spans)
        gain[measured] = (spans[measured] > 0) / scale[measured]
        return cls(center, gain, measured, np.quantile(inputs[:, measured], _QUANTILES, axis=0).T)

    @classmethod
    def within(cls, weights: dict[str, np.ndarray]) -> Self:
        return cls(*(weights[name] for name in cls._fields))

    def standardised(self, inputs: np.ndarray) -> np.ndarray:
        return (inputs - self.center) * self.gain

    def softened(self, inputs: np.ndarray) -> np.ndarray:
        """Standardised, with far values drawn in."""
        values = self.standardised(inputs)
        return values / np.hypot(1, values / _SOFT_LIMIT)

    def ranks(self, inputs: np.ndarray) -> np.ndarray:
        """Each measurement's place among the training rows, from 0 to 1. Ties take the middle."""
        ranks = np.empty((len(inputs), len(self.measured)))
        for i, (column, quantiles) in enumerate(zip(self.measured, self.quantiles, strict=True)):
            values, ties = np.unique(quantiles, return_inverse=True)
            places = np.bincount(ties, _QUANTILES) / np.bincount(ties)
            ranks[:, i] = np.interp(inputs[:, column], values, places)
        return ranks


def has_log_link(params: Params, targets: np.ndarray, setup: Setup) -> bool:
    """Whether the settings ask for a logarithmic link, and the targets allow one."""
    return bool(params["log_link"] and setup.outcome.is_never_negative and targets.max() > 0)


def highest_logarithm(targets: np.ndarray) -> np.ndarray:
    """The limit of a logarithmic link's output, for targets that were divided by their mean."""
    return np.asarray(np.log(targets.max() / targets.mean()) + _LOG_HEADROOM)
