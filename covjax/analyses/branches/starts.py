"""Starting branches for the restarts: guesses from the residuals of a fit with fewer branches."""

import numpy as np

from covjax.analyses.branches.experts import Start
from covjax.analyses.branches.mixtures import as_measured, posterior
from covjax.analyses.branches.sample import Observations
from covjax.models.experts import Mixture

# Values within this many standard deviations are never pulled in as outliers. A judgement.
_WILD = 4


def guesses(
    sample: Observations, units: np.ndarray, single: Mixture, fewer: Mixture
) -> list[Start]:
    """Four starts with a branch more than `fewer`. Only `units` have a say in them.

    One stacks equal layers around the single curve. The others divide the widest branch: into an
    upper and a lower part, into two that cross, and at a level of the target, which finds branches
    that take over from each other along an input.
    """
    count = fewer.median.shape[1] + 1
    heights = sample.mean(_residuals(sample, single, 0))
    layers = np.digitize(heights, np.quantile(heights[units], np.arange(1, count) / count))

    labels = posterior(fewer, sample).argmax(axis=1)
    noise = as_measured(fewer, sample)[0].scale.mean(axis=0)
    widths = np.bincount(labels[units], minlength=count - 1) * noise
    widest = int(widths.argmax())
    inside, residuals = labels == widest, _residuals(sample, fewer, widest)
    tilted = residuals * _side(sample, residuals, units & inside)
    splits = [
        np.where(inside & (score > divide(score[units & inside])), count - 1, labels)
        for score in map(sample.mean, (residuals, tilted, _tamed(sample.targets)))
    ]
    return [Start(units, start, count) for start in (layers, *splits)]


def drawn(mixture: Mixture, sample: Observations, rng: np.random.Generator) -> Start:
    """A start on all units that leads back to `mixture`.

    The labels are drawn: the likeliest ones would prise apart branches that coincide.
    """
    chances = posterior(mixture, sample)
    labels = (rng.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return Start(np.ones(len(labels), bool), labels, chances.shape[1], guess=False)


def _residuals(sample: Observations, mixture: Mixture, branch: int) -> np.ndarray:
    mixture, targets = as_measured(mixture, sample)
    return _tamed((targets - mixture.median[:, branch]) / mixture.scale[:, branch])


def _tamed(values: np.ndarray) -> np.ndarray:
    """Outliers pulled in, unless they are enough to be a branch."""
    reach = max(np.quantile(np.abs(values), 0.97), _WILD)
    return np.clip(values, -reach, reach)


def _side(sample: Observations, residuals: np.ndarray, units: np.ndarray) -> np.ndarray:
    """On which side of a crossing each row lies, as ±1.

    Two planes that cross fan out along the difference of their slopes, which is therefore the
    leading direction of the rows' inputs weighted by their residuals (Yi et al., 2014).
    """
    inputs = sample.inputs - sample.inputs[units[sample.units]].mean(axis=0)
    moments = sample.total(residuals[:, None] * inputs)[units]
    direction = np.linalg.eigh(moments.T @ moments)[1][:, -1]
    return np.sign(inputs @ direction)


def divide(values: np.ndarray) -> float:
    """The threshold that divides `values` into the two tightest groups."""
    ordered, sizes = np.sort(values), np.arange(1, len(values) + 1)
    sums_below = np.cumsum(ordered - ordered.mean())
    between = sums_below**2 / (sizes * np.maximum(len(values) - sizes, 1))
    return ordered[between.argmax()]
