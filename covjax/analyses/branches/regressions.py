"""Mixtures of Bayesian regressions, fitted by EM from many starts at once.

The weights are integrated out in closed form. That gives each row a prediction made without it,
and each fit a lower bound on its marginal likelihood, with no folds and nothing to compile.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax, xlogy

from covjax.analyses.branches.terms import SimpleExperts, Term, plain_mixture, term_columns
from covjax.models.experts import MIN_SCALE, Mixture

# The density of a row that belongs to no branch: 1% of the rows, over 10 standard deviations.
_STRAY = 1e-3
# Each branch's noise is drawn toward that of all branches, as if by this many rows.
_PRIOR_ROWS = 6
# A branch's level may be anywhere within the target's range.
_LEVEL_VARIANCE = 2.0
# Chosen on development draws of `benchmarks.branch_tables`, at 100 rows.
_HARD_STEPS = 8
_HARD_VARIANCE = 0.3  # as a share of the mean squared distance to the nearest curve
_LAPS = (4, 5, 6, 6)


class Part(NamedTuple):
    """A term in a model. Each branch in `owners` has its own weights; with none, all share them."""

    term: Term
    owners: tuple[int, ...] = ()

    def users(self, count: int) -> np.ndarray:
        """For each set of the term's weights, a 1 for each of `count` branches that uses it."""
        return np.eye(count)[list(self.owners)] if self.owners else np.ones((1, count))


class Design(NamedTuple):
    """A model's parts as arrays. The first part is the branches' levels.

    Attributes:
        columns: (branches, rows, weights), zero where a weight is not the branch's.
        members: (weights, parts), true where a weight belongs to a part.
    """

    parts: Sequence[Part]
    columns: np.ndarray
    members: np.ndarray

    @classmethod
    def of(cls, parts: Sequence[Part], inputs: np.ndarray, count: int) -> "Design":
        blocks = []
        for part in parts:
            copies = part.users(count)[:, :, None, None] * term_columns(part.term, inputs)
            blocks.append(np.concatenate(copies, axis=2))
        places = np.repeat(np.arange(len(parts)), [block.shape[2] for block in blocks])
        members = places[:, None] == np.arange(len(parts))
        return cls(parts, np.concatenate(blocks, axis=2), members)


class State(NamedTuple):
    """What EM carries from step to step. The first axis of every field is the start.

    Attributes:
        chances: (starts, branches, rows). A stray row's chances add up to less than one.
        noise: (starts, branches), as variances.
        priors: (starts, parts), the variance of each part's weights.
    """

    chances: np.ndarray
    noise: np.ndarray
    priors: np.ndarray


class Posterior(NamedTuple):
    """The regressions that a state gives. The first axis of every field is the start.

    Attributes:
        errors, variances: (starts, branches, rows), of each row's prediction without that row.
        evidence: a lower bound on the log marginal likelihood, at the state's variances.
    """

    weights: np.ndarray
    shares: np.ndarray
    errors: np.ndarray
    variances: np.ndarray
    evidence: np.ndarray


def step(design: Design, targets: np.ndarray, state: State) -> tuple[State, Posterior]:
    """Fit the regressions, then assign each row by the predictions that were made without it."""
    solved = _solve(design, targets, state)
    errors, doubts = _leave_one_out(design, state, solved)
    variances = state.noise[:, :, None] + doubts
    sizes = state.chances.sum(axis=2) + 1
    shares = sizes / sizes.sum(axis=1, keepdims=True)

    density = shares[:, :, None] * normal_density(errors, variances)
    chances = density / (density.sum(axis=1, keepdims=True) + _STRAY)
    evidence = _evidence(design, state, solved, shares)
    following = State(chances, _noise(state, solved), _priors(design, state, solved))
    return following, Posterior(solved.weights, shares, errors, variances, evidence)


class _Solved(NamedTuple):
    """The weights' Gaussian posterior, and what it gives at each start, branch and row.

    Attributes:
        precisions: each row's weight in each branch's regression.
        spread: the design's columns times the covariance.
        doubts: the variance of each fitted value.
    """

    weights: np.ndarray
    covariance: np.ndarray
    precisions: np.ndarray
    residuals: np.ndarray
    spread: np.ndarray
    doubts: np.ndarray


def _solve(design: Design, targets: np.ndarray, state: State) -> _Solved:
    count, rows, size = design.columns.shape
    stacked, starts = design.columns.reshape(-1, size), len(state.noise)
    precisions = state.chances / state.noise[:, :, None]
    weighted = stacked.T * precisions.reshape(starts, 1, -1)
    information = weighted @ stacked
    information[:, range(size), range(size)] += 1 / (state.priors @ design.members.T)
    covariance = np.linalg.inv(information)
    weights = np.einsum("sij,sj->si", covariance, weighted @ np.tile(targets, count))
    residuals = targets - (weights @ stacked.T).reshape(starts, count, rows)
    spread = (stacked @ covariance).reshape(starts, count, rows, size)
    doubts = np.einsum("skrw,krw->skr", spread, design.columns)
    return _Solved(weights, covariance, precisions, residuals, spread, doubts)


def _leave_one_out(design: Design, state: State, solved: _Solved) -> tuple[np.ndarray, np.ndarray]:
    """Each row's error and doubt in each branch, had the row been left out.

    This is Sherman and Morrison's formula, which is exact for a row that has just one branch.
    """
    own_columns = np.einsum("skr,krw->srw", state.chances, design.columns)
    overlap = np.einsum("skrw,srw->skr", solved.spread, own_columns)
    leverage = np.sum(solved.precisions * solved.doubts, axis=1, keepdims=True).clip(max=0.999)
    pull = np.einsum("skr,krw->srw", solved.precisions * solved.residuals, design.columns)
    shift = np.einsum("skrw,srw->skr", solved.spread, pull)
    lost = overlap**2 * solved.precisions.sum(axis=1, keepdims=True)
    return solved.residuals + shift / (1 - leverage), solved.doubts + lost / (1 - leverage)


def _evidence(design: Design, state: State, solved: _Solved, shares: np.ndarray) -> np.ndarray:
    """The variational lower bound, with the weights at their best for these chances."""
    priors = state.priors @ design.members.T
    strays = np.maximum(1 - state.chances.sum(axis=1), 0)
    constants = np.log(shares / np.sqrt(2 * np.pi * state.noise))
    fit = state.chances * constants[:, :, None] - solved.precisions * solved.residuals**2 / 2
    rows = np.sum(fit - xlogy(state.chances, state.chances), axis=1)
    rows += strays * math.log(_STRAY) - xlogy(strays, strays)
    penalty = np.sum(solved.weights**2 / priors + np.log(priors), axis=1)
    return rows.sum(axis=1) + (np.linalg.slogdet(solved.covariance)[1] - penalty) / 2


def _noise(state: State, solved: _Solved) -> np.ndarray:
    """Each branch's sum of squares over its degrees of freedom."""
    squares = np.sum(state.chances * solved.residuals**2, axis=2)
    freedom = np.sum(state.chances - solved.precisions * solved.doubts, axis=2).clip(min=0)
    pooled = squares.sum(axis=1, keepdims=True) / freedom.sum(axis=1, keepdims=True).clip(min=1)
    return (squares + _PRIOR_ROWS * pooled) / (freedom + _PRIOR_ROWS) + MIN_SCALE**2


def _priors(design: Design, state: State, solved: _Solved) -> np.ndarray:
    """MacKay's update: each part's squared weights, over the number that the data determine."""
    variances = solved.covariance.diagonal(axis1=1, axis2=2) @ design.members
    determined = design.members.sum(axis=0) - variances / state.priors
    priors = (solved.weights**2 @ design.members / determined.clip(min=1e-6)).clip(1e-5, 10)
    priors[:, 0] = _LEVEL_VARIANCE
    return priors


def normal_density(errors: np.ndarray, variances: np.ndarray) -> np.ndarray:
    return np.exp(-np.minimum(errors**2 / variances, 200) / 2) / np.sqrt(2 * np.pi * variances)


class Regressions(NamedTuple):
    """One fitted mixture: a `State` and a `Posterior` without their first axis."""

    design: Design
    state: State
    posterior: Posterior

    @property
    def branches(self) -> int:
        return len(self.state.noise)

    @property
    def row_likelihoods(self) -> np.ndarray:
        """The log density of each row, predicted without it."""
        density = normal_density(self.posterior.errors, self.posterior.variances)
        return np.log(self.posterior.shares @ density + _STRAY)

    def held_out(self, targets: np.ndarray) -> Mixture:
        """The branches at each of the fitted rows, as predicted without that row."""
        _, shares, errors, variances, _ = self.posterior
        return plain_mixture((targets - errors).T, np.sqrt(variances).T, shares)

    def experts(self) -> SimpleExperts:
        """The fit in the form that predicts other rows, and that is saved."""
        blocks = []
        for part, members in zip(self.design.parts, self.design.members.T, strict=True):
            users = part.users(self.branches)
            blocks.append(self.posterior.weights[members].reshape(len(users), -1).T @ users)
        terms = [part.term for part in self.design.parts]
        scales = np.sqrt(self.state.noise)
        return SimpleExperts(terms, np.vstack(blocks), scales, self.posterior.shares)


def race(design: Design, targets: np.ndarray, state: State) -> Regressions:
    """The best of many starts. After each lap, the better third of them go on.

    EM alone soon blurs narrow branches into one wide one. So it begins with steps in which each
    row goes almost wholly to its nearest curve, as in k-means.
    """
    for _ in range(_HARD_STEPS):
        state, posterior = step(design, targets, state)
        squares = posterior.errors**2
        variance = _HARD_VARIANCE * squares.min(axis=1).mean(axis=1) + MIN_SCALE**2
        state = state._replace(chances=softmax(-squares / variance[:, None, None] / 2, axis=1))
    return settle(design, targets, state, _LAPS)


def settle(design: Design, targets: np.ndarray, state: State, laps: Sequence[int]) -> Regressions:
    """Run EM for `laps` of so many steps each, and give the start with the most evidence."""
    for steps in laps:
        for _ in range(steps):
            state, posterior = step(design, targets, state)
        order = np.argsort(-posterior.evidence, kind="stable")
        state = State(*(field[order[: math.ceil(len(order) / 3)]] for field in state))
    best = State(*(field[0] for field in state))
    return Regressions(design, best, Posterior(*(field[order[0]] for field in posterior)))
