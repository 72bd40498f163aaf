"""The count of a small table, made by simple experts on rows that are left out one at a time."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from covjax.analyses.branches import counting
from covjax.analyses.branches.counting import Count, HeldOut
from covjax.analyses.branches.mixtures import Solution
from covjax.analyses.branches.races import Regressions
from covjax.analyses.branches.sample import Observations
from covjax.analyses.branches.simple import SimpleSearch
from covjax.analyses.branches.valleys import neighbours_branch, valley_scores

# Settings for small tables were chosen on development draws of `benchmarks.branch_tables`.
#
# The tests have these levels at so many rows. At 100, 2% of the one-branch tables were split.
# A small table would show few of its valleys at the stricter level.
# False branches stay rare at the looser one, since they must also raise the evidence.
_LEVELS = {60: 0.1, 100: 0.06, 200: counting.LEVEL}
# A branch needs this many rows.
# On development tables, the stragglers of skewed noise passed for branches of up to five.
_FEWEST_ROWS = 6
# `_uneven_noise` tries these changes in the log of the noise, from an input's middle to its end.
_DRIFTS = np.linspace(-2, 2, 17)
# A further branch is tried only if the last one added more than this much log evidence.
_HELPS = 2


class SimpleCount(NamedTuple):
    """A count, its fitted branches, and how far the inputs alone decide a row's branch.

    Attributes:
        sorting: Cohen's kappa between the branches of neighbouring rows. It is 0 if the branches
            are mixed everywhere, and 1 if each has a region of the inputs to itself.
    """

    verdict: Count
    solution: Solution
    sorting: float


def count_simply(sample: Observations, most: int, fixed: bool, seed: int) -> SimpleCount:
    """Fit one branch, two and so on up to `most`, and keep the largest count that stands."""
    rng = np.random.default_rng(seed)
    search = SimpleSearch(sample, rng)
    fits = [search.single()]
    evidence = [search.evidence(fits[0]) + _uneven_noise(fits[0], sample)]
    # Three are always tried, since two branches may fit three no better than one does.
    while len(fits) < most and (fixed or len(fits) < 3 or _helped(evidence)):
        fits.append(search.one_more(fits[0], fits[-1]))
        evidence.append(search.evidence(fits[-1]))

    if fixed:
        count = Count.given(most)
    else:
        scores = [_held_out(*pair, sample) for pair in zip(fits, evidence, strict=True)]
        strictness = np.interp(len(sample.targets), list(_LEVELS), ndtri(list(_LEVELS.values())))
        count = counting.choose(scores, rng, float(ndtr(strictness)), counting.evidence_z)
    best = fits[count.branches - 1]
    experts = best.experts()
    solution = Solution(experts, range(best.branches), experts.predict(sample.inputs), np.nan)
    return SimpleCount(count, solution, _sorting(best, sample))


def _helped(evidence: list[float]) -> bool:
    return evidence[-1] > max(evidence[:-1]) + _HELPS


def _uneven_noise(single: Regressions, sample: Observations) -> float:
    """The evidence that one curve gains if its noise may grow along an input, or 0.

    Without this, a fan of rows would be fitted better by two lines that part.
    """
    if sample.counts:  # Their noise is mostly Poisson, which the likelihood knows.
        return 0.0
    rows, width = sample.inputs.shape
    squares = single.posterior.errors[0] ** 2 / single.posterior.variances[0]
    squares = squares * single.state.chances[0] + 1e-12  # a stray row has no say
    places = 2 * ndtr(sample.inputs) - 1
    log_noise = _DRIFTS[:, None, None] * (places - places.mean(axis=0)).T
    least = np.min(np.exp(-2 * log_noise) @ squares)
    price = np.log(rows) / 2 + np.log(width)
    return max(float(rows / 2 * np.log(squares.sum() / least) - price), 0.0)


def _held_out(fit: Regressions, evidence: float, sample: Observations) -> HeldOut:
    """Each row's scores. The likelihoods add up to the evidence, which has paid for the search."""
    unpaid = fit.posterior.likelihoods
    likelihoods = unpaid + (evidence - unpaid.sum()) / len(unpaid)
    sizes = np.bincount(fit.state.chances.argmax(axis=0), minlength=fit.branches)
    if fit.branches == 1 or sizes.min() < _FEWEST_ROWS:
        return HeldOut(likelihoods, np.zeros((len(likelihoods), 3)))
    mixture = fit.held_out(sample.targets)
    return HeldOut(likelihoods, valley_scores(mixture, sample, _neighbours(fit, sample)))


def _neighbours(fit: Regressions, sample: Observations) -> np.ndarray:
    everyone, evenly = np.ones(sample.num_units, bool), np.ones(sample.inputs.shape[1])
    return neighbours_branch(fit.held_out(sample.targets), sample, everyone, evenly)


def _sorting(fit: Regressions, sample: Observations) -> float:
    if fit.branches == 1:
        return 0.0
    differ = np.mean(_neighbours(fit, sample) != fit.state.chances.argmax(axis=0))
    return float(1 - differ / (1 - np.sum(np.exp(fit.posterior.log_shares).mean(axis=1) ** 2)))
