"""From a standardised sample to its branches: count them, then fit them on all units."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtrc

from covjax.analyses.branches import counting
from covjax.analyses.branches.counting import Count, HeldOut
from covjax.analyses.branches.crossings import gap_directions, most_plausible, readings
from covjax.analyses.branches.experts import MixtureTrainer, Solution, Start
from covjax.analyses.branches.logcosh import peel
from covjax.analyses.branches.mixtures import evaluate, log_likelihood, steadied
from covjax.analyses.branches.sample import Observations
from covjax.analyses.branches.starts import drawn, guesses
from covjax.execution import Runner
from covjax.models.experts import Mixture

Method = Literal["experts", "logcosh"]

# The folds and restarts see at most this much of a table, so their cost is bounded.
_SEARCH_UNITS = 5000
_SEARCH_ROWS = 10_000
_ROWS_OF_A_UNIT = 8

_FINAL_RESTARTS = 4
_GATE_LEVEL = 1e-4
_GATE_GAIN = 0.01  # in log likelihood per unit


class _Round(NamedTuple):
    """One count: each fold's best fit, and how they do on the units that they left out."""

    trainer: MixtureTrainer
    fits: list[Solution]
    scores: HeldOut


def find(
    whole: Observations, method: Method, most: int, fixed: bool, seed: int, runner: Runner
) -> tuple[Count, Solution]:
    """The count belongs to the data, so the experts make it whichever method draws the curves.

    Only measured rows make the count. What a limit leaves of one mode is still one mode, whereas
    a pile that the noise fits badly would pass for another. The curves are fitted to all rows.

    If the count is `fixed`, there are `most` branches, whatever the data say.
    """
    rng, sample = np.random.default_rng(seed), _thinned(whole)
    rounds = _grow(MixtureTrainer(_thinned(whole.measured()), most, seed, runner), fixed)
    count = Count.given(most) if fixed else counting.choose([each.scores for each in rounds], rng)
    if method == "logcosh":
        return count, peel(whole, count.branches, seed, runner)

    trainer, fits, _ = rounds[count.branches - 1]
    fits = [_applied(fit, sample) for fit in fits]
    best = _join(replace(trainer, sample=sample), fits, rng)
    final = replace(trainer, sample=whole, gated=_shares_vary(best.mixture, sample))
    start = drawn(evaluate(best.networks, best.experts, whole.inputs), whole, rng)
    return count, final.best([[start] * _FINAL_RESTARTS], "All rows")[0]


def _applied(fit: Solution, sample: Observations) -> Solution:
    """The same branches, with their mixture on other rows."""
    return fit._replace(mixture=evaluate(fit.networks, fit.experts, sample.inputs))


def _thinned(sample: Observations) -> Observations:
    rows_each = max(_SEARCH_ROWS // sample.num_units, _ROWS_OF_A_UNIT)
    if len(sample.targets) <= _SEARCH_ROWS:
        rows_each = _SEARCH_ROWS
    return sample.take((sample.units < _SEARCH_UNITS) & (sample.ranks < rows_each))


def _grow(smooth: MixtureTrainer, fixed: bool) -> list[_Round]:
    """Add a branch at a time. Fits with finer detail run alongside while they are better."""
    rounds: list[_Round] = []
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


def _starts(sample: Observations, rounds: list[_Round]) -> list[list[Start]]:
    """Each fold's restarts with a branch more. No fold borrows from another: that would leak."""
    folds = counting.training_units(sample)
    if not rounds:
        return [[Start(units, np.zeros(len(units), int), 1)] for units in folds]
    return [
        guesses(sample, units, single.mixture, fewer.mixture)
        for units, single, fewer in zip(folds, rounds[0].fits, rounds[-1].fits, strict=True)
    ]


def _round(trainer: MixtureTrainer, groups: list[list[Start]]) -> _Round:
    fits = trainer.best(groups, f"Branches: {groups[0][0].branches}" + ", in detail" * trainer.fine)
    return _Round(trainer, fits, counting.held_out(fits, trainer.sample))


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
    """A strict test, because where branches coincide a chance tilt flips whole regions."""
    gain = log_likelihood(mixture, sample) - log_likelihood(steadied(mixture, sample), sample)
    slopes = sample.inputs.shape[1] * max(mixture.logit.shape[1] - 1, 1)
    return bool(gain.mean() > _GATE_GAIN and chdtrc(slopes, 2 * gain.sum()) < _GATE_LEVEL)
