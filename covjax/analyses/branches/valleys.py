"""Whether held-out units leave a valley between two branches.

Take three windows of one width: on a branch, on its neighbour, and between them. Under any density
with a single mode, the middle one holds at least as much as the emptier of the other two. The
model only places the windows and weighs the units, so the count is valid however wrong it is.
"""

import itertools

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr

from covjax.analyses.branches.mixtures import APART, Line, assign, line_between, log_shares
from covjax.analyses.branches.sample import Observations
from covjax.models.experts import Mixture

# Each pair is the middle window's centre and every window's width, as shares of the gap.
# Those off the centre suit branches of unequal noise. The pairs are judgements.
_WINDOWS = np.array(
    [
        (0.5, 0.5),
        (0.5, 0.35),
        (0.4, 0.4),
        (0.6, 0.4),
        (0.35, 0.25),
        (0.65, 0.25),
        (0.2, 0.2),
        (0.8, 0.2),
    ]
)


def valley_scores(mixture: Mixture, sample: Observations, nearby: np.ndarray) -> np.ndarray:
    """Each unit's evidence for the valley that the model is least sure of, as (units, 3).

    A score is negative in the valley and positive on a peak. The columns are for the lower peak,
    the higher one, and the one that is not the branch of the unit's neighbour, `nearby`. That last
    stays empty if the branches are only the crests and troughs of one curve.
    """
    shares = np.exp(log_shares(mixture, sample))
    promises, scores = zip(
        *(
            _score(line_between(mixture, sample, *pair), shares[:, pair], nearby[:, None] == pair)
            for pair in itertools.combinations(range(shares.shape[1]), 2)
        ),
        strict=True,
    )
    return np.array(scores)[np.argmin(promises, axis=0), np.arange(len(shares))]


def _score(line: Line, shares: np.ndarray, nearby: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The evidence that the model expects of each unit in the best windows, and what it gives."""
    (first, second), (middle, width) = shares.T, _WINDOWS.T[:, :, None]
    centres = np.stack([np.zeros_like(middle), np.ones_like(middle), middle])

    def below(edge: np.ndarray) -> np.ndarray:
        return first * ndtr(edge / line.first_noise) + second * ndtr((edge - 1) / line.second_noise)

    expected = below(centres + width / 2) - below(centres - width / 2)
    peak, valley = expected[:2].min(axis=0), expected[2]
    promise = (peak - valley) / np.sqrt(peak + valley + 1e-12)
    best = promise.argmax(axis=0), np.arange(len(first))
    weight = np.maximum(peak - valley, 0) / (peak + valley + 1e-12)
    inside = (np.abs(line.position - centres) < width / 2)[:, *best].astype(float)
    lower, higher = expected[:2, *best].argsort(axis=0)
    other = np.where(nearby.any(axis=1), nearby[:, 0], lower)
    peaks = np.take_along_axis(inside, np.stack([lower, higher, other]), axis=0)
    return promise[best], (weight[best] * (peaks - inside[2])).T


def neighbours_branch(
    mixture: Mixture, sample: Observations, trained: np.ndarray, relevance: np.ndarray
) -> np.ndarray:
    """For each unit, the branch of the nearest other trained one whose branch is clear.

    Distance is along one input, or along all of them by `relevance`: whichever makes trained
    neighbours agree most often.
    """
    (chances, apart), points = assign(mixture, sample), sample.mean(sample.inputs)
    known = trained & (apart >= min(APART, np.sort(apart[trained])[-2]))
    seen, labels = points[known], chances[known].argmax(axis=1)
    lined_up = labels[seen.argsort(axis=0, kind="stable")]
    along_one = np.mean(lined_up[1:] == lined_up[:-1], axis=0)
    pairs = KDTree(seen * relevance).query(seen * relevance, k=2)[1]
    if along_one.max() > np.mean(labels[pairs[:, 0]] == labels[pairs[:, 1]]):
        relevance = np.eye(len(relevance))[along_one.argmax()]
    nearest, second = KDTree(seen * relevance).query(points * relevance, k=2)[1].T
    itself = np.flatnonzero(known)[nearest] == np.arange(len(points))
    return labels[np.where(itself, second, nearest)]
