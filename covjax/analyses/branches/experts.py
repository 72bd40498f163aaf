"""Training mixtures of experts. Every fold, count and restart is a variant of one recipe."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from covjax.analyses.branches.mixtures import Solution, evaluate, posterior
from covjax.analyses.branches.sample import Counts, Observations
from covjax.errors import InputError
from covjax.execution import Runner, fit_many
from covjax.models.counts import count_log_density
from covjax.models.experts import Experts, Mixture, censored_log_density, unit_log_density
from covjax.training import Fit, Recipe, Stages, Variant

# A branch with less than this share of the units, or fewer of them, is a few outliers.
MIN_SHARE = 0.02
MIN_UNITS = 3

# The steps, rates and sizes in this file were chosen on made-up development problems.
#
# A fit takes about this many steps.
_STEPS = 1500
# With fewer rows than this, the network's bumps are widened.
_ROWS_FOR_DETAIL = 400
# A unit with more rows than this is cut into pieces for training.
_PIECE_ROWS = 16
# Each of these learning rates serves for a tenth of the epochs.
RATES = Stages(0.02 * np.array([1, 1, 1, 0.7, 0.4, 0.2, 0.1, 0.04, 0.015, 0.005]))


class Start(NamedTuple):
    """A restart: the units to train on, and the branch in which each unit is held at first."""

    units: np.ndarray
    labels: np.ndarray
    branches: int
    guess: bool = True
    """Whether the labels are rough, and so should be let go early."""


class _Pieces(NamedTuple):
    """Units as rows of one length: a long unit is cut up, and a short one is padded."""

    targets: np.ndarray
    present: np.ndarray
    unit: np.ndarray
    sides: np.ndarray | None
    """None if no row is censored, which makes a cheaper program."""
    counts: Counts | None


@dataclass
class MixtureTrainer:
    """Fits mixtures of up to `most` branches to one sample, with one compiled program."""

    sample: Observations
    most: int
    seed: int
    runner: Runner
    fine: bool = False
    """Use narrower bumps and a weaker prior, for curves with much detail."""
    gated: bool = True
    """Let the shares depend on the inputs."""

    def best(self, groups: Sequence[Sequence[Start]], label: str) -> list[Solution]:
        """The best restart of each group. One that has lost a branch wins only if all have."""
        inputs, pieces = self._data
        variants = [
            self._variant(start, (self.seed, label, group, restart))
            for group, starts in enumerate(groups)
            for restart, start in enumerate(starts)
        ]
        fits = fit_many(
            self._recipe, inputs, pieces, variants, runner=self.runner, label=label, cpu_lanes=1
        )
        places = iter(range(len(variants)))
        return [self._choose(starts, fits[[next(places) for _ in starts]]) for starts in groups]

    def _choose(self, starts: Sequence[Start], fits: Fit) -> Solution:
        found = []
        for place in np.argsort(losses := fits.loss):
            if np.isfinite(float(losses[place])):
                networks, experts = fits[[place]], range(starts[place].branches)
                mixture = evaluate(networks, experts, self.sample.inputs)
                found.append(Solution(networks, experts, mixture, float(losses[place])))
                if not collapsed(mixture, self.sample, starts[place].units):
                    return found[-1]
        if not found:
            raise InputError("Every fit diverged. Look for wild values in the inputs and target.")
        return found[0]

    def _variant(self, start: Start, key: tuple) -> Variant:
        # Held-out units get no weight. Leaving them out would change the shape, and compile again.
        weights = start.units[self._data[1].unit].astype(np.float32)
        # Close branches would merge if they were let go while the steps are still long.
        held = 2 if start.guess and not self.fine else 5
        # Few rows support less detail. The prior weakens in step, as wide bumps need more weight.
        detail = min(np.sqrt(len(self.sample.targets) / _ROWS_FOR_DETAIL), 1.0)
        hyper = {
            "guided": Stages(np.arange(len(RATES.values)) < held),
            "labels": start.labels,
            "count": start.branches,
            "gate": float(self.gated),
            "sharpness": detail * (2.5 if self.fine else 1),
            "l2": detail * prior_precision(self.sample) / weights.sum() / (2 if self.fine else 1),
        }
        return Variant(key, hyper=hyper, weights=weights)

    @cached_property
    def _data(self) -> tuple[np.ndarray, _Pieces]:
        sample = self.sample
        length = min(int(np.quantile(sample.sizes, 0.9, method="higher")), _PIECE_ROWS)
        counts = -(-sample.sizes // length)
        turn, piece = np.divmod(sample.ranks, counts[sample.units])
        rows = np.full((counts.sum(), length), -1)
        rows[(counts.cumsum() - counts)[sample.units] + piece, turn] = np.arange(len(turn))
        sides = sample.sides[rows].astype(np.float32) if sample.sides.any() else None
        counts_of_rows = sample.counts and sample.counts.take(rows)
        units = sample.units[rows[:, 0]]
        pieces = _Pieces(sample.targets[rows], rows >= 0, units, sides, counts_of_rows)
        return sample.inputs[rows], pieces

    @cached_property
    def _recipe(self) -> Recipe:
        pieces, length = self._data[1].targets.shape
        hyper = {"learning_rate": RATES}
        # TF32 would round a curve by as much as the noise of a precise measurement.
        return Recipe(
            Experts(self.most), _loss, adam, *schedule(pieces, length), hyper, precision="float32"
        )


def collapsed(mixture: Mixture, sample: Observations, units: np.ndarray) -> bool:
    """Whether some branch holds too few of these units to count."""
    held = posterior(mixture, sample)[units].sum(axis=0)
    return bool(held.min() < max(MIN_SHARE * units.sum(), MIN_UNITS))


def prior_precision(sample: Observations) -> float:
    """The precision of the Gaussian prior on every weight.

    More inputs offer more ways to fit noise. But on few rows a tight prior prunes real bends too.
    """
    rows, inputs = sample.inputs.shape
    return 5 * inputs ** (0.3 * min(rows / 1500, 1))


def schedule(items: int, rows_each: int = 1) -> tuple[int, int]:
    """Epochs and batch size: a fixed number of steps, until ten epochs need more."""
    batch = min(max((64 if items * rows_each < 20_000 else 256) // rows_each, 8), items)
    batches = -(-items // batch)
    return 10 * max(round(_STEPS / batches / 10), 1), -(-items // batches)


def adam(learning_rate: float) -> optax.GradientTransformation:
    # b2 is below its usual 0.999, so that Adam keeps up with gradients that grow as noise falls.
    return optax.flatten(optax.adam(learning_rate, b2=0.99))


def _loss(mixture: Mixture, pieces: _Pieces, labels: Array, count: Array, guided: Array) -> Array:
    """The negative log likelihood of each piece; while `guided`, in its starting branch alone."""
    mixture = Mixture(*(field.T for field in mixture))  # rows last is the faster layout
    present = pieces.present.T

    def total(values: Array) -> Array:
        return jnp.sum(values * present, axis=1)

    def repeat(values: Array) -> Array:
        return values[:, None]

    if pieces.counts is not None:
        cases, offsets, spreads, _ = (field.T for field in pieces.counts)
        density = count_log_density(mixture, cases, offsets, spreads, total, repeat)
    elif pieces.sides is None:
        density = unit_log_density(mixture, pieces.targets.T, total)
    else:
        density = censored_log_density(mixture, pieces.targets.T, pieces.sides.T, total, repeat)
    branch = jnp.arange(len(mixture.logit))[:, None]
    logits = jnp.where(branch < count, total(mixture.logit) / present.sum(axis=0), -1e30)
    joint = density + jax.nn.log_softmax(logits, axis=0)
    barred = guided & (branch != labels[pieces.unit])
    return -jax.nn.logsumexp(jnp.where(barred, -1e30, joint), axis=0)
