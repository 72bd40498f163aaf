"""How many branches there are, judged on units that the fits have not seen."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from covjax.analyses.branches.mixtures import Solution, log_likelihood
from covjax.analyses.branches.sample import Observations
from covjax.analyses.branches.valleys import neighbours_branch, valley_scores
from covjax.folds import make_folds
from covjax.models.experts import Mixture, relevance
from covjax.training import Network

# The constants in this file are judgements.
#
# A further branch must pass two one-sided tests at this level: a gain, and a valley.
LEVEL = 0.025

_EVIDENCE = ["branches", "against", "gain", "p_gain", "p_valley", "level"]
# A count's confidence is the share of this many bootstrap resamples that agree with it.
_RESAMPLES = 200
# `held_out` tries these factors on a fit's noise.
_WIDENINGS = (1, 1.15, 1.3, 1.5, 2)
# A unit's gain in log likelihood is cut off at this size, so that a few units cannot decide.
_MOST_GAIN = 3.0


class HeldOut(NamedTuple):
    """Each unit's log likelihood and valley scores, under the fit that left it out."""

    likelihood: np.ndarray
    valleys: np.ndarray


class Count(NamedTuple):
    """The number of branches, the share of resamples that agree, and the tests behind it."""

    branches: int
    confidence: float | None
    evidence: pd.DataFrame

    @classmethod
    def given(cls, branches: int) -> "Count":
        """A count that the user has fixed, and that nothing was tested for."""
        return cls(branches, None, pd.DataFrame(columns=_EVIDENCE))


def training_units(sample: Observations) -> list[np.ndarray]:
    """For each fold, a mask of the units to train on. The sample is already shuffled."""
    # A small table can spare fewer units for each test, and so gets more folds.
    count = int(np.clip(2400 // sample.num_units, 4, 10))
    folds = make_folds(np.arange(sample.num_units), count, strata=np.zeros(sample.num_units))
    return [folds.numbers != fold for fold in range(count)]


def held_out(fits: Sequence[Solution], sample: Observations) -> HeldOut:
    """Score each fold's fit on the units that it left out.

    A fit to few rows understates its noise, and more so with more branches. So the noise is
    widened by whichever of a few factors predicts best.
    """
    likelihoods = np.zeros((len(_WIDENINGS), sample.num_units))
    valleys = np.zeros((sample.num_units, 3))
    for fit, trained in zip(fits, training_units(sample), strict=True):
        rows = ~trained[sample.units]
        unseen, part = Mixture(*(field[rows] for field in fit.mixture)), sample.take(rows)
        for row, factor in zip(likelihoods, _WIDENINGS, strict=True):
            row[~trained] = log_likelihood(unseen._replace(scale=factor * unseen.scale), part)
        if len(fit.experts) > 1:
            assert isinstance(fit.networks, Network)
            nearby = neighbours_branch(fit.mixture, sample, trained, relevance(fit.networks.params))
            valleys[~trained] = valley_scores(unseen, part, nearby[~trained])
    return HeldOut(likelihoods[likelihoods.sum(axis=1).argmax()], valleys)


def improves(new: HeldOut, old: HeldOut) -> bool:
    """Whether `new` predicts better by more than a standard error."""
    return bool(gain_z(new.likelihood - old.likelihood, np.ones(len(new.likelihood))) > 1)


def promising(scores: Sequence[HeldOut]) -> bool:
    """Whether the last branch helped, so that a further one is worth trying.

    Three are always tried, since two branches may fit three no better than one does.
    """
    return len(scores) < 3 or improves(scores[-1], scores[-2])


def gain_z(gains: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sum of the units' gains in standard errors, under each weighting of the units."""
    return _z(np.clip(gains, -_MOST_GAIN, _MOST_GAIN), weights)


def evidence_z(gains: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`gain_z` for gains that add up to a log Bayes factor: the signed root of twice their sum."""
    totals = weights @ gains
    return np.sign(totals) * np.sqrt(2 * np.abs(totals))


def choose(
    scores: Sequence[HeldOut],
    rng: np.random.Generator,
    level: float = LEVEL,
    test: Callable[[np.ndarray, np.ndarray], np.ndarray] = gain_z,
) -> Count:
    """The largest count that predicts better than the one it replaces, and shows its valleys."""
    size = len(scores[0].likelihood)
    # The first weighting is the sample itself; the others are a Poisson bootstrap.
    weights = np.vstack([np.ones(size), rng.poisson(size=(_RESAMPLES, size))])
    chosen, everyone = np.zeros(len(weights), int), np.arange(len(weights))
    tests = []
    for index, score in enumerate(scores[1:], 1):
        gains = np.column_stack([score.likelihood - fewer.likelihood for fewer in scores[:index]])
        better = test(gains, weights)[everyone, chosen]
        valley = _z(score.valleys, weights).min(axis=1)
        rival = chosen[0]
        gain = gains[:, rival].clip(-_MOST_GAIN, _MOST_GAIN).mean()
        tests.append((index + 1, rival + 1, gain, ndtr(-better[0]), ndtr(-valley[0]), level))
        chosen = np.where(np.minimum(better, valley) > ndtri(1 - level), index, chosen)
    evidence = pd.DataFrame(tests, columns=_EVIDENCE)
    return Count(int(chosen[0]) + 1, float(np.mean(chosen[1:] == chosen[0])), evidence)


def _z(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each column's sum in standard errors, were its mean zero, under each weighting."""
    return weights @ scores / np.sqrt(weights @ scores**2 + 1e-12)
