"""Rates of small counts that come without their exposure, and whose steps look like branches.

Such a rate gathers at one case, two cases and so on if its denominators are alike. If the
denominator is an input, each number of cases is a curve without any noise.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from covjax.analyses.branches.races import settle
from covjax.analyses.branches.regressions import EMState, OwnedTerm, TermMatrix
from covjax.analyses.branches.rounding import Ladder, Transform, transforms
from covjax.analyses.branches.sample import Observations
from covjax.analyses.branches.terms import INTERCEPT

# A constant that names no source is a judgement.
#
# A step is a candidate if the gaps between whole cases are this many standard errors too empty.
_CLEAR = 2.7
# This many of the clearest candidates are then fitted as counts.
_CLOSER_LOOKS = 8
# Higher counts lie too close together for one of them to pass for a branch.
_MOST_CASES = 16
# At one number of cases, the log of a rate may have at most this standard deviation.
# With more, no valley is left between one case and two.
_MOST_BLUR = 0.22
# If the denominator is an input, only the rounding of it and of the rate is allowed for.
_MOST_BLUR_IF_KNOWN = 0.04
# To bound the time, candidates are sought on this many rows, and fitted on this many.
_SCANNED_ROWS, _WEIGHED_ROWS = 5000, 600
# The next two are in log likelihood, and were chosen on made-up rates and levels.
# A ladder pays this price for its fitted step, blur and mean.
_PRICE = 3.0
# It may lose this much on each row, because real denominators are not lognormal.
_MISFIT = 0.02
# One fit is clearly better than another if it gains this much log likelihood.
_CLEARLY = 6.0


class _RateForm(NamedTuple):
    """A guess that each target is transform(origin + step · (cases + added) / size).

    Before a logarithm, users add a constant to the rate, or half a case to the count.

    Attributes:
        zeros: for each other row, how many lie exactly at the origin, and so had no case.
    """

    transform: Transform
    sizes: np.ndarray
    origin: float = 0.0
    added: float = 0.0
    zeros: float = 0.0

    def values(self, targets: np.ndarray) -> np.ndarray:
        """step · (cases + added), for the first so many rows."""
        return (self.transform.undo(targets) - self.origin) * self.sizes[: len(targets)]

    def targets(self, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return self.transform.apply(self.origin + values / sizes)

    @property
    def rungs(self) -> np.ndarray:
        """The values of one step, in order. No case at all is a rung only if half was added."""
        return np.arange(1, 4 * _MOST_CASES) - self.added


def find_rate(inputs: np.ndarray, targets: np.ndarray, smoothed: np.ndarray) -> Ladder | None:
    """The step of one case, if counts explain the targets as well as a few branches would.

    Args:
        inputs, targets: in their own units, and in random order.
        smoothed: the targets after `unrounded`, so that mere rounding shows no steps.
    """
    _, which, repeats = np.unique(targets, return_inverse=True, return_counts=True)
    smoothed = np.where(repeats[which] > 1, smoothed, targets)
    lowest = targets == targets.min()
    zero = targets.min() if lowest.sum() > 1 else None
    rows = np.flatnonzero(~lowest | (zero is None))[:_SCANNED_ROWS]
    guesses = []
    for transform, sizes in itertools.product(transforms(targets), _denominators(inputs)):
        plain = _RateForm(transform, sizes[rows])
        forms = [plain, plain._replace(added=0.5)]
        if zero is not None:
            odds = lowest.sum() / np.sum(~lowest)
            forms.append(plain._replace(origin=transform.undo(zero), zeros=odds))
        for form in forms:
            clarity, step = _clearest_step(form, smoothed[rows])
            # The share of zeros foretells the other counts, so fainter gaps will do.
            if form.zeros and step and not np.ptp(sizes):
                clarity += _CLEAR
            if clarity > _CLEAR:
                guesses.append((clarity, step, form, sizes))
    if not guesses:
        return None

    weighed, best, found = smoothed[rows[:_WEIGHED_ROWS]], -np.inf, None
    for _, step, form, sizes in sorted(guesses, key=lambda one: -one[0])[:_CLOSER_LOOKS]:
        likelihood, step = _as_counts(form, step, weighed)
        if likelihood > best:
            best, found = likelihood, Ladder(form.transform, step / sizes)
    if found is None:
        return None
    return found if best - _PRICE + _MISFIT * len(weighed) > _as_levels(weighed) else None


def _denominators(inputs: np.ndarray) -> Iterator[np.ndarray]:
    """One for all rows, then each input that could be a population or its logarithm."""
    yield np.ones(len(inputs))
    for column in inputs.T[(inputs > 0).all(axis=0)]:
        yield column
        if column.max() < 25:  # a larger logarithm would stand for more people than there are
            yield from (np.exp(column), 10**column)


def _clearest_step(form: _RateForm, targets: np.ndarray) -> tuple[float, float]:
    """How empty the gaps are, in standard errors, at the step that makes them emptiest."""
    values = np.sort(form.values(targets))
    if values[0] <= 0:
        return 0.0, 0.0
    # The least values are a few cases at most. The steps tried are 1.5% apart.
    steps = values[len(values) // 200] * np.geomspace(1 / 10, 2.5, 220)
    # Windows of half a step, on each rung and between the rungs in turn.
    edges = steps[:, None] * (form.rungs[:_MOST_CASES, None] + [-0.25, 0.25]).ravel()
    counts = np.diff(np.searchsorted(values, edges))
    # Valleys are sought in the target's own units, so the densities are taken in those.
    widths = np.diff(form.targets(edges, np.median(form.sizes))).clip(min=1e-100)
    density, variance = counts / widths, counts / widths**2
    left, gap, right = np.s_[:, :-1:2], np.s_[:, 1::2], np.s_[:, 2::2]
    # Without steps, a gap would be at least as dense as the emptier of the rungs beside it.
    on_left = density[left] < density[right]
    excess = np.where(on_left, density[left], density[right]) * widths[gap] - counts[gap]
    doubt = np.where(on_left, variance[left], variance[right]) * widths[gap] ** 2 + counts[gap]
    clarity = np.max(excess.cumsum(axis=1) / np.sqrt(doubt.cumsum(axis=1) + 1), axis=1)
    return float(clarity.max()), float(steps[clarity.argmax()])


def _as_counts(form: _RateForm, step: float, targets: np.ndarray) -> tuple[float, float]:
    """The log likelihood of negative binomial counts over lognormal denominators, and their step.

    It is fitted by EM. Two or three branches of like shares fit it badly, as counts have a tail.
    """
    values, sizes = form.values(targets), form.sizes[: len(targets)]
    distances = np.log(values / step)[:, None] - np.log(form.rungs)
    laws = _count_laws(form.rungs - form.added, form.zeros)
    chances = np.eye(len(form.rungs))[np.abs(distances).argmin(axis=1)]
    for _ in range(15):
        shift = np.sum(chances * distances) / len(values)
        blur = np.sum(chances * (distances - shift) ** 2) / len(values) + 1e-6
        law = laws[np.argmax(laws @ chances.sum(axis=0))]
        joint = law - ((distances - shift) ** 2 / blur + np.log(2 * np.pi * blur)) / 2
        chances = softmax(joint, axis=1)
    if np.sqrt(blur) > (_MOST_BLUR_IF_KNOWN if np.ptp(sizes) else _MOST_BLUR):
        return -np.inf, step
    # The rungs must matter: the same law, spread evenly between them, has to fit clearly worse.
    nearest = np.abs(distances - shift).argmin(axis=1)
    evenly = law[nearest] + np.log(values / step) - shift
    if np.sum(logsumexp(joint, axis=1) - evenly) < _CLEARLY:
        return -np.inf, step
    # From the density of the values' logarithms to that of the targets.
    slopes = (form.targets(1.001 * values, sizes) - targets) / 0.001
    likelihood = logsumexp(joint, axis=1) - np.log(slopes.clip(min=1e-100))
    return float(likelihood.sum()), float(step * np.exp(shift))


def _count_laws(cases: np.ndarray, zeros: float) -> np.ndarray:
    """Log probabilities of these counts, given that one occurs, under a grid of likely laws.

    If there are `zeros` for each such count, a law also pays for misjudging their share.
    """
    means, sizes = (
        grid.reshape(-1, 1) for grid in np.meshgrid(np.geomspace(0.1, 40, 50), [1, 3, 10, 1000])
    )
    logs = gammaln(cases + sizes) - gammaln(cases + 1) + cases * np.log(means / (means + sizes))
    logs -= logsumexp(logs, axis=1, keepdims=True)
    if zeros:
        expected, seen = (sizes / (means + sizes)) ** sizes, zeros / (1 + zeros)
        logs += zeros * np.log(expected / seen) + np.log((1 - expected) / (1 - seen))
    return logs


def _as_levels(targets: np.ndarray) -> float:
    """The held-out log likelihood of the targets as two to four Gaussian branches."""
    spread = targets.std() or 1.0
    scaled = (targets - targets.mean()) / spread
    sample = Observations.of(np.zeros((len(scaled), 1)), scaled, np.arange(len(scaled)))
    # Steps that do not clearly beat one Gaussian could not pass for branches either.
    best = _CLEARLY - len(targets) * (np.log(2 * np.pi) + 1) / 2
    for count in 2, 3, 4:
        shares = np.arange(1, count) / count
        low, high = np.quantile(scaled, [0.01, 0.99])
        cuts = np.quantile(scaled, shares), low + shares * (high - low)
        chances = np.array([np.eye(count)[np.digitize(scaled, cut)].T for cut in cuts])
        matrix = TermMatrix.of([OwnedTerm(INTERCEPT, tuple(range(count)))], sample.inputs, count)
        state = EMState.start(matrix, sample, chances)
        # Only the levels are held out, so the shares and the noise pay Akaike's price.
        likelihood = settle(matrix, sample, state, [25]).posterior.likelihoods.sum()
        best = max(best, likelihood - (2 * count - 1))
    return float(best - len(targets) * np.log(spread))
