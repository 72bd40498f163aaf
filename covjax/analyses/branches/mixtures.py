"""What a fitted mixture says about a sample, in float64 on the host."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from covjax.analyses.branches.sample import Observations
from covjax.analyses.branches.terms import SimpleExperts
from covjax.execution import predict_many
from covjax.models.counts import count_log_density, count_moments
from covjax.models.experts import Mixture, censored_log_density, unit_log_density
from covjax.training import Network

# Branches closer than this many standard deviations make a single mode.
APART = 2.0
# The next two serve `assign`, and were chosen on development problems.
# Branches within this many standard deviations of each other pool their likelihoods.
_BLUR = 1.5
# They do so in full only where their shares differ by more than these log odds.
_CLEAR_LOG_ODDS = 0.3


class Solution(NamedTuple):
    """Fitted branches, and the mixture that they give on the whole sample."""

    networks: Network | SimpleExperts
    experts: Sequence[int]
    mixture: Mixture
    loss: float


class Line(NamedTuple):
    """Each unit on the line from one branch (0) to another (1), and either branch's noise there."""

    position: np.ndarray
    first_noise: np.ndarray
    second_noise: np.ndarray


def evaluate(
    networks: Network | SimpleExperts, experts: Sequence[int], inputs: np.ndarray
) -> Mixture:
    """The mixture of `experts`, which are counted through all of the stacked `networks`."""
    if isinstance(networks, SimpleExperts):
        return Mixture(*(field[:, list(experts)] for field in networks.predict(inputs)))
    outputs = predict_many(networks, inputs)
    return Mixture(*(np.hstack(field)[:, list(experts)].astype(float) for field in outputs))


def log_shares(mixture: Mixture, sample: Observations) -> np.ndarray:
    """ln p(branch | inputs), as (units, branches)."""
    return log_softmax(sample.mean(mixture.logit), axis=1)


def log_joint(mixture: Mixture, sample: Observations) -> np.ndarray:
    """ln p(branch, targets | inputs), as (units, branches)."""
    targets, sides = sample.targets[:, None], sample.sides[:, None]

    def repeat(values: np.ndarray) -> np.ndarray:
        return values[sample.units]

    if sample.counts:
        cases, offsets, spreads, _ = (field[:, None] for field in sample.counts)
        density = count_log_density(mixture, cases, offsets, spreads, sample.total, repeat, np)
    elif sides.any():
        density = censored_log_density(mixture, targets, sides, sample.total, repeat, np)
    else:
        density = unit_log_density(mixture, targets, sample.total, np)
    return density + log_shares(mixture, sample)


def log_likelihood(mixture: Mixture, sample: Observations) -> np.ndarray:
    return logsumexp(log_joint(mixture, sample), axis=1)


def posterior(mixture: Mixture, sample: Observations) -> np.ndarray:
    """p(branch | inputs, targets), as (units, branches)."""
    return softmax(log_joint(mixture, sample), axis=1)


def steadied(mixture: Mixture, sample: Observations) -> Mixture:
    """The same branches, with shares that do not depend on the inputs."""
    shares = posterior(mixture, sample).mean(axis=0) + 1e-9
    return mixture._replace(logit=np.broadcast_to(np.log(shares), mixture.logit.shape))


def as_measured(mixture: Mixture, sample: Observations) -> tuple[Mixture, np.ndarray]:
    """The branches and the targets, on a scale where a gap can be set against the noise.

    Measurements stay as they are. Counts go to the scale on which negative binomial noise is even,
    which is the square root of small counts and the logarithm of large ones.
    """
    if sample.counts is None:
        return mixture, sample.targets
    _, offsets, spreads, _ = (field[:, None] for field in sample.counts)
    means, variances = count_moments(mixture, offsets, spreads, np)
    variations = spreads * mixture.scale
    common = variations.mean(axis=1, keepdims=True)

    def evened(counts: np.ndarray) -> np.ndarray:
        return np.arcsinh(common * np.sqrt(counts)) / common

    # The median of a gamma distribution is below its mean by about this factor.
    medians = evened(means * np.exp(-(variations**2) / 3) + 0.5)
    slopes = 1 / (2 * np.sqrt((means + 0.5) * (1 + common**2 * means)))
    scales = slopes * np.sqrt(variances + 1 / 12)
    shared = mixture.correlation * np.mean(1 - (means + 1e-9) / (variances + 1e-9), axis=0)
    measured = mixture._replace(median=medians, scale=scales, correlation=shared)
    return measured, evened((sample.counts.cases + sample.counts.fractions)[:, None])[:, 0]


def line_between(mixture: Mixture, sample: Observations, first: int, second: int) -> Line:
    """Regress each unit's distance from `first` on the gap, allowing for the unit's own offset."""
    mixture, targets = as_measured(mixture, sample)
    scales = mixture.scale[:, [first, second]]
    noise = scales.mean(axis=1)
    gap = (mixture.median[:, second] - mixture.median[:, first]) / noise + 1e-9
    distance = (targets - mixture.median[:, first]) / noise
    shared, sizes = mixture.correlation[0, first], sample.sizes
    offset = shared * sample.total(gap) / (1 + (sizes - 1) * shared)
    weights = gap - offset[sample.units]
    weights /= sample.total(weights * gap)[sample.units]
    loads = (weights / noise)[:, None] * scales
    spread = np.sqrt((1 - shared) * sample.total(loads**2) + shared * sample.total(loads) ** 2)
    return Line(sample.total(weights * distance), *spread.T)


def separations(mixture: Mixture, sample: Observations) -> np.ndarray:
    """How far apart each unit finds two branches, as (units, branches, branches).

    It is the gap in standard deviations, and more if the branches' noise differs.
    """
    count, scales = mixture.median.shape[1], as_measured(mixture, sample)[0].scale
    apart = np.zeros((sample.num_units, count, count))
    for pair in itertools.combinations(range(count), 2):
        _, first, second = line_between(mixture, sample, *pair)
        ratios = np.diff(np.log(scales[:, pair]))[:, 0]
        distance = np.hypot(2 / (first + second), np.sqrt(2 * sample.total(ratios**2)))
        apart[:, *pair] = apart[:, *pair[::-1]] = distance
    return apart


def assign(mixture: Mixture, sample: Observations) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's probabilities, and how far its likeliest branch is from the next.

    Where branches coincide, the fitted curves still differ by a fraction of the noise, which would
    sort rows by their noise alone. There the branches pool their likelihoods and leave it to the
    shares, but only as far as the shares differ enough to favour one of them.
    """
    apart, shares = separations(mixture, sample), log_shares(mixture, sample)
    blur = _BLUR * np.tanh(np.abs(shares[:, :, None] - shares[:, None]) / _CLEAR_LOG_ODDS) + 1e-6
    pooling = softmax(-((apart / blur) ** 4), axis=2)
    density = np.einsum("ujk,uk->uj", pooling, log_joint(mixture, sample) - shares)
    chances = softmax(density + shares, axis=1)
    others = apart + np.diag(np.full(len(apart.T), np.inf))
    return chances, others[np.arange(len(apart)), chances.argmax(axis=1)].min(axis=1)
