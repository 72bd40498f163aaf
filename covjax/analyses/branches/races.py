"""From many starts of EM to one fitted mixture of regressions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from covjax.analyses.branches.regressions import EMState, Posterior, TermMatrix, step
from covjax.analyses.branches.sample import Observations
from covjax.analyses.branches.terms import SimpleExperts, plain_mixture
from covjax.models.experts import MIN_SCALE, Mixture

# These were chosen on development draws of `benchmarks.branch_tables`, at 100 rows.
#
# A race begins with this many steps in which each row goes almost wholly to its nearest curve.
_HARD_STEPS = 8
# Those steps take the noise to be this share of the mean squared distance to the nearest curve.
_HARD_VARIANCE = 0.3
# Each lap then has this many steps of EM.
_LAPS = (4, 5, 6, 6)


class Regressions(NamedTuple):
    """One fitted mixture: an `EMState` and a `Posterior` without their first axis."""

    matrix: TermMatrix
    state: EMState
    posterior: Posterior

    @property
    def branches(self) -> int:
        return len(self.state.noise)

    def held_out(self, targets: np.ndarray) -> Mixture:
        """The branches at each of the fitted rows, as predicted without that row."""
        _, errors, variances, log_shares, *_ = self.posterior
        return plain_mixture((targets - errors).T, np.sqrt(variances).T, log_shares.T)

    def experts(self) -> SimpleExperts:
        """The fit in the form that predicts other rows, and that is saved."""
        blocks = []
        for part, members in zip(self.matrix.parts, self.matrix.members.T, strict=True):
            users = part.users(self.branches)
            blocks.append(self.posterior.weights[members].reshape(len(users), -1).T @ users)
        terms = [part.term for part in self.matrix.parts]
        scales = np.sqrt(self.state.noise)
        return SimpleExperts(terms, np.vstack(blocks), scales, self.state.gate)


def race(matrix: TermMatrix, sample: Observations, state: EMState) -> Regressions:
    """The best of many starts. After each lap, the better third of them go on.

    EM alone soon blurs narrow branches into one wide one. So it begins with steps in which each
    row goes almost wholly to its nearest curve, as in k-means.
    """
    for _ in range(_HARD_STEPS):
        state, posterior = step(matrix, sample, state)
        squares, present = posterior.errors**2, state.chances.sum(axis=1)  # strays stay out
        nearest = np.average(squares.min(axis=1), axis=1, weights=present + 1e-12)
        variance = _HARD_VARIANCE * nearest[:, None, None] + MIN_SCALE**2
        chances = present[:, None] * softmax(-squares / variance / 2, axis=1)
        state = state._replace(chances=chances)
    return settle(matrix, sample, state, _LAPS)


def settle(
    matrix: TermMatrix, sample: Observations, state: EMState, laps: Sequence[int]
) -> Regressions:
    """Run EM for `laps` of so many steps each, and give the start with the most evidence."""
    for steps in laps:
        for _ in range(steps):
            state, posterior = step(matrix, sample, state)
        order = np.argsort(-posterior.evidence, kind="stable")
        state = EMState(*(field[order[: math.ceil(len(order) / 3)]] for field in state))
    best = EMState(*(field[0] for field in state))
    return Regressions(matrix, best, Posterior(*(field[order[0]] for field in posterior)))
