"""From a standardised sample to its branches: count them, then fit them on all units."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtrc

from covjax.analyses.branches import counting
from covjax.analyses.branches.counting import Count, HeldOut
from covjax.analyses.branches.crossings import gap_directions, most_plausible, readings
from covjax.analyses.branches.experts import MixtureTrainer, Start
from covjax.analyses.branches.logcosh import peel
from covjax.analyses.branches.mixtures import Solution, evaluate, log_likelihood, steadied
from covjax.analyses.branches.sample import Observations
from covjax.analyses.branches.small import SimpleCount, count_simply
from covjax.analyses.branches.starts import drawn, guesses
from covjax.execution import Runner
from covjax.models.experts import Mixture

Method = Literal["experts", "logcosh"]

# A constant that names no source is a judgement.
#
# The folds and restarts see at most this much of a table, so their cost is bounded.
_SEARCH_UNITS = 5000
_SEARCH_ROWS = 10_000
# A unit may keep this many of its rows, even if that makes more than `_SEARCH_ROWS`.
_ROWS_OF_A_UNIT = 8

# Simple experts alone count a small table. Up to the larger size they are a second opinion, and
# beyond it they take longer than the networks.
_SMALL_ROWS, _SIMPLE_ROWS = 200, 500
# A table with more inputs than this is left to the networks.
_SIMPLE_INPUTS = 40
# Branches that each keep to a region of the inputs may be one curve with a step, which only the
# networks can follow. So they take over if `SimpleCount.sorting` reaches this value.
# On development tables, such steps had a `sorting` above 0.75.
_SORTED = 0.65

_FINAL_RESTARTS = 4
# The shares may depend on the inputs if a likelihood-ratio test finds so at this level.
_GATE_LEVEL = 1e-4
# That must also gain this much log likelihood per unit.
_GATE_GAIN = 0.01


class _CountFits(NamedTuple):
    """One count: each fold's best fit, and how they do on the units that they left out."""

    trainer: MixtureTrainer
    fits: list[Solution]
    scores: HeldOut


class Request(NamedTuple):
    """What the user asked for. If the count is `fixed`, there are `most` branches."""

    method: Method
    most: int
    fixed: bool
    seed: int
    runner: Runner


def find(whole: Observations, counted: np.ndarray, asked: Request) -> tuple[Count, Solution]:
    """Count the branches on the `counted` rows, and fit them to all rows.

    The count belongs to the data, so the experts make it whichever method draws the curves.
    """
    sample = _thinned(whole.take(counted))
    small = len(sample.targets) <= _SMALL_ROWS
    if small and (simple := _try_simple_experts(sample, asked)):
        return simple.verdict, _from_simple(simple, whole, asked)

    rng = np.random.default_rng(asked.seed)
    rounds = _grow(MixtureTrainer(sample, asked.most, asked.seed, asked.runner), asked.fixed)
    scores = [each.scores for each in rounds]
    count = Count.given(asked.most) if asked.fixed else counting.choose(scores, rng)
    if not small and _may_have_missed(count.branches, scores):
        simple = _try_simple_experts(sample, asked)
        if simple and simple.verdict.branches > count.branches:
            return simple.verdict, _from_simple(simple, whole, asked)
    if asked.method == "logcosh":
        return count, peel(whole, count.branches, asked.seed, asked.runner)

    trainer, fits, _ = rounds[count.branches - 1]
    sample = _thinned(whole)
    best = _join(replace(trainer, sample=sample), [_applied(fit, sample) for fit in fits], rng)
    final = replace(trainer, sample=whole, gated=_shares_vary(best.mixture, sample))
    return count, _refitted(final, best, rng)


def _may_have_missed(branches: int, scores: list[HeldOut]) -> bool:
    """Whether the networks found no second branch, or a sign of more that they could not show."""
    chosen, further = scores[branches - 1], scores[branches:]
    return bool(further) and (branches == 1 or any(counting.improves(s, chosen) for s in further))


def _try_simple_experts(sample: Observations, asked: Request) -> SimpleCount | None:
    """Their count, unless the table or its branches are of a kind that needs the networks."""
    rows, inputs = sample.inputs.shape
    if sample.num_units < rows or rows > _SIMPLE_ROWS or inputs > _SIMPLE_INPUTS:
        return None
    simple = count_simply(sample, asked.most, asked.fixed, asked.seed)
    return simple if simple.sorting < _SORTED else None


def _from_simple(simple: SimpleCount, whole: Observations, asked: Request) -> Solution:
    """The simple experts' branches, which networks refit if rows are censored."""
    if asked.method == "logcosh":
        return peel(whole, simple.verdict.branches, asked.seed, asked.runner)
    if not whole.sides.any():
        return _applied(simple.solution, whole)
    gated = bool(np.ptp(simple.solution.mixture.logit, axis=0).any())
    trainer = MixtureTrainer(whole, asked.most, asked.seed, asked.runner, gated=gated)
    return _refitted(trainer, simple.solution, np.random.default_rng(asked.seed))


def _refitted(trainer: MixtureTrainer, fit: Solution, rng: np.random.Generator) -> Solution:
    start = drawn(_applied(fit, trainer.sample).mixture, trainer.sample, rng)
    return trainer.best([[start] * _FINAL_RESTARTS], "All rows")[0]


def _applied(fit: Solution, sample: Observations) -> Solution:
    """The same branches, with their mixture on other rows."""
    return fit._replace(mixture=evaluate(fit.networks, fit.experts, sample.inputs))


def _thinned(sample: Observations) -> Observations:
    rows_each = max(_SEARCH_ROWS // sample.num_units, _ROWS_OF_A_UNIT)
    if len(sample.targets) <= _SEARCH_ROWS:
        rows_each = _SEARCH_ROWS
    return sample.take((sample.units < _SEARCH_UNITS) & (sample.ranks < rows_each))


def _grow(smooth: MixtureTrainer, fixed: bool) -> list[_CountFits]:
    """Add a branch at a time. Fits with finer detail run alongside while they are better."""
    rounds: list[_CountFits] = []
    fine = True
    while len(rounds) < smooth.most:
        if not fixed and not counting.promising([each.scores for each in rounds]):
            break
        groups = _starts(smooth.sample, rounds)
        best = _round(smooth, groups)
        if fine:
            rival = _round(replace(smooth, fine=True), groups)
            fine = counting.improves(rival.scores, best.scores)
            best = rival if fine else best
        rounds.append(best)
    return rounds


def _starts(sample: Observations, rounds: list[_CountFits]) -> list[list[Start]]:
    """Each fold's restarts with a branch more. No fold borrows from another: that would leak."""
    folds = counting.training_units(sample)
    if not rounds:
        return [[Start(units, np.zeros(len(units), int), 1)] for units in folds]
    return [
        guesses(sample, units, single.mixture, fewer.mixture)
        for units, single, fewer in zip(folds, rounds[0].fits, rounds[-1].fits, strict=True)
    ]


def _round(trainer: MixtureTrainer, groups: list[list[Start]]) -> _CountFits:
    fits = trainer.best(groups, f"Branches: {groups[0][0].branches}" + ", in detail" * trainer.fine)
    return _CountFits(trainer, fits, counting.held_out(fits, trainer.sample))


def _join(trainer: MixtureTrainer, folds: list[Solution], rng: np.random.Generator) -> Solution:
    """Carry the folds' fits over to all units, and settle how the best one's branches cross."""
    sample = trainer.sample
    if len(folds[0].experts) == 1:
        return folds[0]
    best = trainer.best([[drawn(fit.mixture, sample, rng) for fit in folds]], "All folds")[0]
    for turn in 1, 2:  # a better fit shows its crossings more clearly
        points = gap_directions(best, sample)
        groups = [[drawn(m, sample, rng)] * 2 for m in readings(best.mixture, points, rng)]
        fits = [best, *trainer.best(groups, f"Crossings, pass {turn}")]
        best = fits[most_plausible([fit.mixture for fit in fits], sample, points)]
        if best is fits[0]:
            break
    return best


def _shares_vary(mixture: Mixture, sample: Observations) -> bool:
    """Whether the shares clearly depend on the inputs.

    The test is strict, because where branches coincide a chance tilt would flip whole regions.
    """
    gain = log_likelihood(mixture, sample) - log_likelihood(steadied(mixture, sample), sample)
    slopes = sample.inputs.shape[1] * max(mixture.logit.shape[1] - 1, 1)
    return bool(gain.mean() > _GATE_GAIN and chdtrc(slopes, 2 * gain.sum()) < _GATE_LEVEL)
