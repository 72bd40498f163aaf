"""Mixtures of Bayesian regressions, fitted by EM from many starts at once.

The weights are integrated out in closed form. That gives each row a prediction made without it,
and each fit a lower bound on its marginal likelihood, with no folds and nothing to compile.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from covjax.analyses.branches.sample import Observations
from covjax.analyses.branches.terms import Term, term_columns
from covjax.models.counts import count_log_density
from covjax.models.experts import MIN_SCALE, Mixture

# The priors and limits below are judgements, in standardised units.
#
# The density of a row that belongs to no branch: 1% of the rows, over 10 standard deviations.
_STRAY = 1e-3
# Each branch's noise is drawn toward that of all branches, as if by this many rows.
_PRIOR_ROWS = 6
# This prior variance lets a branch's level lie anywhere within the target's range.
_LEVEL_VARIANCE = 2.0
# The log odds of a branch may change by about three over a standard deviation of an input.
_GATE_VARIANCE = 9.0
# Each step of EM improves the shares' coefficients this many times.
_GATE_STEPS = 3
# A count far above its curve pulls as if it were this many times the curve, or EM would overshoot.
_MOST_RATIO = 4.0
# The noise and the weights have this variance before anything is fitted.
_FIRST_VARIANCE = 0.1


class OwnedTerm(NamedTuple):
    """A term in a model. Each branch in `owners` has its own weights; with none, all share them."""

    term: Term
    owners: tuple[int, ...] = ()

    def users(self, count: int) -> np.ndarray:
        """For each set of the term's weights, a 1 for each of `count` branches that uses it."""
        return np.eye(count)[list(self.owners)] if self.owners else np.ones((1, count))


class TermMatrix(NamedTuple):
    """A model's parts as arrays. The first part is the branches' levels.

    Attributes:
        columns: (branches, rows, weights), zero where a weight is not the branch's.
        members: (weights, parts), true where a weight belongs to a part.
        gate: (rows, inputs), what the shares may depend on. It has no columns if they are constant.
    """

    parts: Sequence[OwnedTerm]
    columns: np.ndarray
    members: np.ndarray
    gate: np.ndarray

    @classmethod
    def of(
        cls, parts: Sequence[OwnedTerm], inputs: np.ndarray, count: int, gated: bool = False
    ) -> "TermMatrix":
        blocks = []
        for part in parts:
            copies = part.users(count)[:, :, None, None] * term_columns(part.term, inputs)
            blocks.append(np.concatenate(copies, axis=2))
        places = np.repeat(np.arange(len(parts)), [block.shape[2] for block in blocks])
        members = places[:, None] == np.arange(len(parts))
        return cls(
            parts, np.concatenate(blocks, axis=2), members, inputs if gated else inputs[:, :0]
        )


class EMState(NamedTuple):
    """What EM carries from step to step. The first axis of every field is the start.

    Attributes:
        chances: (starts, branches, rows). A stray row's chances add up to less than one.
        noise: (starts, branches), as variances.
        priors: (starts, parts), the variance of each part's weights.
        gate: (starts, branches, 1 + gate's inputs), the coefficients of the log shares.
        fitted: (starts, branches, rows), around which the likelihood of counts is made Gaussian.
    """

    chances: np.ndarray
    noise: np.ndarray
    priors: np.ndarray
    gate: np.ndarray
    fitted: np.ndarray

    @classmethod
    def start(cls, matrix: TermMatrix, sample: Observations, chances: np.ndarray) -> "EMState":
        """Starts from these chances, with nothing else fitted yet."""
        starts, count, _ = chances.shape
        return cls(
            chances,
            np.full((starts, count), _FIRST_VARIANCE),
            np.full((starts, len(matrix.parts)), _FIRST_VARIANCE),
            np.zeros((starts, count, 1 + matrix.gate.shape[1])),
            np.broadcast_to(sample.targets, chances.shape),
        )


class Posterior(NamedTuple):
    """The regressions that a state gives. The first axis of every field is the start.

    Attributes:
        errors, variances: (starts, branches, rows), of each row's prediction without that row.
            For counts, the variances leave out the Poisson noise.
        log_shares: (starts, branches, rows).
        likelihoods: (starts, rows), the log density of each row, predicted without it.
        evidence: a lower bound on the log marginal likelihood, at the state's variances.
    """

    weights: np.ndarray
    errors: np.ndarray
    variances: np.ndarray
    log_shares: np.ndarray
    likelihoods: np.ndarray
    evidence: np.ndarray


def step(matrix: TermMatrix, sample: Observations, state: EMState) -> tuple[EMState, Posterior]:
    """Fit the regressions, then assign each row by the predictions that were made without it."""
    solved = _solve(matrix, sample, state)
    shifts, doubts = _leave_one_out(matrix, state, solved)
    medians, variances = solved.fitted - shifts, state.noise[:, :, None] + doubts
    gate, log_shares = _gate(matrix, state)

    joint = np.exp(log_shares + _log_density(sample, medians, variances))
    density = joint.sum(axis=1) + _STRAY
    noise, priors = _noise(state, solved), _priors(matrix, state, solved)
    following = EMState(joint / density[:, None], noise, priors, gate, solved.fitted)
    fit = log_shares + _log_density(sample, solved.fitted, state.noise[:, :, None])
    evidence = _evidence(matrix, state, solved, fit) - _gate_price(matrix, gate, log_shares)
    errors = sample.targets - medians
    posterior = Posterior(solved.weights, errors, variances, log_shares, np.log(density), evidence)
    return following, posterior


def as_gaussian(sample: Observations, state: EMState) -> tuple[np.ndarray, np.ndarray]:
    """The targets that each branch is fitted to, and their variances.

    For counts, these are the working values of iteratively reweighted least squares.
    """
    noise = state.noise[..., None]
    if sample.counts is None:
        targets, variances = np.broadcast_arrays(sample.targets, noise)
        return targets, variances
    cases, offsets, spreads, _ = sample.counts
    means = np.exp(np.clip(offsets + spreads * state.fitted, -7, 25))
    ratios = np.minimum(cases / means, np.maximum(_MOST_RATIO, _MOST_RATIO / means))
    return state.fitted + (ratios - 1) / spreads, noise + 1 / (means * spreads**2)


def _log_density(sample: Observations, medians: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The log density of each standardised target. A count's chance is spread over its step."""
    if sample.counts is None:
        squares = np.minimum((sample.targets - medians) ** 2 / variances, 1000)
        return -(squares + np.log(2 * np.pi * variances)) / 2
    cases, offsets, spreads, _ = sample.counts
    mixture = Mixture(medians, np.sqrt(variances), 0, 0, 0, 0)
    chances = count_log_density(mixture, cases, offsets, spreads, np.positive, np.positive, np)
    return chances + np.log((cases + 0.5) * spreads)


def _gate(matrix: TermMatrix, state: EMState) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of the log shares, and those at each row."""
    rows, inputs = matrix.gate.shape
    if not inputs:
        sizes = state.chances.sum(axis=2, keepdims=True) + 1
        logits = np.log(sizes / sizes.sum(axis=1, keepdims=True))
        return logits, np.broadcast_to(logits, state.chances.shape)
    # Böhning's bound on the curvature of a multinomial regression gives steps that always gain.
    columns, gate = np.column_stack([np.ones(rows), matrix.gate]), state.gate
    inverse = np.linalg.inv(columns.T @ columns / 2 + np.eye(1 + inputs) / _GATE_VARIANCE)
    present = state.chances.sum(axis=1, keepdims=True)
    for _ in range(_GATE_STEPS):
        surprise = state.chances - present * np.exp(_normalised(gate @ columns.T))
        gate = gate + (surprise @ columns - gate / _GATE_VARIANCE) @ inverse
    return gate, _normalised(gate @ columns.T)


def _gate_price(matrix: TermMatrix, gate: np.ndarray, log_shares: np.ndarray) -> np.ndarray:
    """What integrating out the gate's slopes costs, by Laplace's approximation for each."""
    count, shares = gate.shape[1], np.exp(log_shares)
    information = (shares * (1 - shares)) @ matrix.gate**2
    volume = np.log1p(2 * _GATE_VARIANCE * information) * (count - 1) / count
    return np.sum(gate[..., 1:] ** 2 / _GATE_VARIANCE + volume, axis=(1, 2)) / 2


def _normalised(logits: np.ndarray) -> np.ndarray:
    """Log probabilities over the branches."""
    logits = logits - logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


class _Solved(NamedTuple):
    """The weights' Gaussian posterior, and what it gives at each start, branch and row.

    Attributes:
        variances: each row's noise, with any Poisson noise.
        precisions: each row's weight in each branch's regression.
        spread: the matrix's columns times the covariance.
        doubts: the variance of each fitted value.
    """

    weights: np.ndarray
    covariance: np.ndarray
    variances: np.ndarray
    precisions: np.ndarray
    fitted: np.ndarray
    residuals: np.ndarray
    spread: np.ndarray
    doubts: np.ndarray


def _solve(matrix: TermMatrix, sample: Observations, state: EMState) -> _Solved:
    count, rows, size = matrix.columns.shape
    stacked, starts = matrix.columns.reshape(-1, size), len(state.noise)
    targets, variances = as_gaussian(sample, state)
    precisions = state.chances / variances
    weighted = stacked.T * precisions.reshape(starts, 1, -1)
    information = weighted @ stacked
    information[:, range(size), range(size)] += 1 / (state.priors @ matrix.members.T)
    covariance = np.linalg.inv(information)
    pulls = (precisions * targets).reshape(starts, -1) @ stacked
    weights = np.einsum("sij,sj->si", covariance, pulls)
    fitted = (weights @ stacked.T).reshape(starts, count, rows)
    spread = (stacked @ covariance).reshape(starts, count, rows, size)
    doubts = np.einsum("skrw,krw->skr", spread, matrix.columns)
    return _Solved(
        weights, covariance, variances, precisions, fitted, targets - fitted, spread, doubts
    )


def _leave_one_out(
    matrix: TermMatrix, state: EMState, solved: _Solved
) -> tuple[np.ndarray, np.ndarray]:
    """How far each row has pulled each branch, and the doubt there had the row been left out.

    This is Sherman and Morrison's formula, which is exact for a row that has just one branch.
    """
    own_columns = np.einsum("skr,krw->srw", state.chances, matrix.columns)
    overlap = np.einsum("skrw,srw->skr", solved.spread, own_columns)
    leverage = np.sum(solved.precisions * solved.doubts, axis=1, keepdims=True).clip(max=0.999)
    pull = np.einsum("skr,krw->srw", solved.precisions * solved.residuals, matrix.columns)
    shift = np.einsum("skrw,srw->skr", solved.spread, pull)
    lost = overlap**2 * solved.precisions.sum(axis=1, keepdims=True)
    return shift / (1 - leverage), solved.doubts + lost / (1 - leverage)


def _evidence(matrix: TermMatrix, state: EMState, solved: _Solved, fit: np.ndarray) -> np.ndarray:
    """The variational lower bound, with the weights at their best for these chances.

    `fit` is the log of each branch's share times its density, at each row.
    """
    priors = state.priors @ matrix.members.T
    strays = np.maximum(1 - state.chances.sum(axis=1), 0)
    rows = np.sum(state.chances * fit - xlogy(state.chances, state.chances), axis=1)
    rows += strays * math.log(_STRAY) - xlogy(strays, strays)
    penalty = np.sum(solved.weights**2 / priors + np.log(priors), axis=1)
    return rows.sum(axis=1) + (np.linalg.slogdet(solved.covariance)[1] - penalty) / 2


def _noise(state: EMState, solved: _Solved) -> np.ndarray:
    """Each branch's sum of squares over its degrees of freedom."""
    own = state.noise[:, :, None] / solved.variances  # the part that is not Poisson noise
    squares = np.sum(state.chances * (own * solved.residuals) ** 2, axis=2)
    freedom = np.sum(own * (state.chances - solved.precisions * solved.doubts), axis=2).clip(min=0)
    pooled = squares.sum(axis=1, keepdims=True) / freedom.sum(axis=1, keepdims=True).clip(min=1)
    return (squares + _PRIOR_ROWS * pooled) / (freedom + _PRIOR_ROWS) + MIN_SCALE**2


def _priors(matrix: TermMatrix, state: EMState, solved: _Solved) -> np.ndarray:
    """MacKay's update: each part's squared weights, over the number that the data determine."""
    variances = solved.covariance.diagonal(axis1=1, axis2=2) @ matrix.members
    determined = matrix.members.sum(axis=0) - variances / state.priors
    priors = (solved.weights**2 @ matrix.members / determined.clip(min=1e-6)).clip(1e-5, 10)
    priors[:, 0] = _LEVEL_VARIANCE
    return priors
