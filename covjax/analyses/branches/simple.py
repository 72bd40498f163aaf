"""The search among simple experts: lines first, and a bend or an interaction where it pays."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from covjax.analyses.branches import labellings
from covjax.analyses.branches.races import Regressions, race, settle
from covjax.analyses.branches.regressions import EMState, OwnedTerm, TermMatrix, as_gaussian
from covjax.analyses.branches.sample import Observations
from covjax.analyses.branches.terms import INTERCEPT, SLOPES, curved_terms, term_columns

# All of these were chosen on development draws of `benchmarks.branch_tables`, at 100 rows.
#
# `_grown` adds at most this many terms, and `_best` shakes its winner at most this often.
_MOST_ADDED_TERMS = 8
_MOST_SHAKES = 4
# EM takes this many steps after each change to the model.
_STEPS_FOR_A_TERM = 10
# With at most this many measured inputs, the starts bend along all of them.
_FEW_INPUTS = 3
# A new term is tried with each of these variances of its weights, in standardised units.
_TRIAL_VARIANCES = np.array([0.003, 0.02, 0.1, 0.5])
# A term is tried if it promises at least this much log evidence.
# The bar is below zero, because a term may still pay once the rows have been assigned again.
_WORTH_A_TRIAL = -2.0


class SimpleSearch:
    """Fits mixtures of simple experts to a sample whose rows are independent and measured."""

    def __init__(self, sample: Observations, rng: np.random.Generator) -> None:
        self._sample, self._inputs, self._rng = sample, sample.inputs, rng
        curved = curved_terms(sample.inputs)
        self._columns = {term: term_columns(term, sample.inputs) for term in (SLOPES, *curved)}
        # A term is one choice among its kind, and brings a variance that is fitted to the data.
        kinds = Counter(map(len, curved))
        self._prices = {term: 1 + math.log(kinds[len(term)]) for term in curved}

    def single(self) -> Regressions:
        """The one curve with the most evidence."""
        matrix = TermMatrix.of([OwnedTerm(INTERCEPT), OwnedTerm(SLOPES)], self._inputs, 1)
        state = self._state(matrix, np.ones((1, 1, len(self._inputs))))
        return self._grown(settle(matrix, self._sample, state, [_STEPS_FOR_A_TERM]))

    def one_more(self, single: Regressions, fewer: Regressions) -> Regressions:
        """The mixture with the most evidence that has a branch more than `fewer`.

        It may have parallel curves, unrelated planes or, along few inputs, unrelated curves.
        Its shares may be constant, or depend on the inputs.
        """
        count, inputs = fewer.branches + 1, self._inputs
        each = tuple(range(count))
        bends = [term for term in self._prices if len(term) == 1]
        bends = bends if len(bends) <= _FEW_INPUTS else []
        shape = dict.fromkeys([*single.matrix.parts[1:], *map(OwnedTerm, bends)])
        layers = labellings.layered(inputs, single, count, self._rng)
        present = single.state.chances  # One wild row would spoil every start.
        fits = [self._best([OwnedTerm(INTERCEPT, each), *shape], present * layers)]

        planes = [OwnedTerm(INTERCEPT, each), OwnedTerm(SLOPES, each)]
        curves = planes + [OwnedTerm(term, each) for term in bends]
        # Unrelated curves are slow to fit, so they are not tried where several planes fit well.
        straight = not any(part.term in self._prices for part in fewer.matrix.parts)
        settled = straight and self.evidence(fewer) > self.evidence(single) + len(inputs) / 2
        weights = count * sum(self._columns[term].shape[1] for term in (SLOPES, *bends))
        worthwhile = bends and not settled and weights < len(inputs)
        for parts in [planes, curves] if worthwhile else [planes]:
            starts = labellings.crossed(inputs, single, fewer, self._rng)
            fits.append(self._best(parts, present * starts))
        if np.ptp(inputs) > 0:
            fits.append(self._gated(max(fits, key=self.evidence)))
            bands = present * labellings.levelled(self._sample.targets, count, self._rng)
            matrix = TermMatrix.of(planes, inputs, count, gated=True)
            fits.append(self._grown(race(matrix, self._sample, self._state(matrix, bands))))
        return max(fits, key=self.evidence)

    def evidence(self, fit: Regressions) -> float:
        """The log marginal likelihood, less the price of all that was chosen to fit the data."""
        shares = (fit.branches - 1) * math.log(len(self._inputs)) / 2  # as in Schwarz's criterion
        orders = math.lgamma(fit.branches + 1)  # the same fit, with its branches in another order
        terms = sum(self._prices.get(part.term, 0) for part in fit.matrix.parts)
        return float(fit.posterior.evidence) + orders - shares - terms

    def _best(self, parts: Sequence[OwnedTerm], starts: np.ndarray) -> Regressions:
        """Race the starts, then shake the winner for as long as that leads to a better fit."""
        matrix = TermMatrix.of(parts, self._inputs, starts.shape[1])
        best = self._grown(race(matrix, self._sample, self._state(matrix, starts)))
        for _ in range(_MOST_SHAKES):
            state = self._state(best.matrix, labellings.shaken(self._inputs, best, self._rng), best)
            rival = self._grown(race(best.matrix, self._sample, state))
            if self.evidence(rival) < self.evidence(best) + 1:
                break
            best = rival
        return best

    def _gated(self, fit: Regressions) -> Regressions:
        """The same fit, with shares that depend on the inputs."""
        matrix = fit.matrix._replace(gate=self._inputs)
        state = self._state(matrix, fit.state.chances[None], fit)
        return settle(matrix, self._sample, state, [_STEPS_FOR_A_TERM])

    def _state(
        self, matrix: TermMatrix, chances: np.ndarray, last: Regressions | None = None
    ) -> EMState:
        """Starts from `chances`, and from the `last` fit as far as it goes."""
        state = EMState.start(matrix, self._sample, chances)
        if last is None:
            return state
        state.noise[:] = last.state.noise.mean()
        state.priors[:, : len(last.state.priors)] = last.state.priors
        state.gate[..., : last.state.gate.shape[1]] = last.state.gate
        return state._replace(fitted=np.broadcast_to(last.state.fitted, chances.shape))

    def _grown(self, fit: Regressions) -> Regressions:
        """Add the most promising term for as long as that raises the evidence."""
        for _ in range(_MOST_ADDED_TERMS):
            gains = self._gains(fit)
            if max(gains.values(), default=-np.inf) < _WORTH_A_TRIAL:
                break
            parts = [*fit.matrix.parts, max(gains, key=gains.__getitem__)]
            matrix = TermMatrix.of(parts, self._inputs, fit.branches)._replace(gate=fit.matrix.gate)
            state = self._state(matrix, fit.state.chances[None], fit)
            larger = settle(matrix, self._sample, state, [_STEPS_FOR_A_TERM])
            if self.evidence(larger) <= self.evidence(fit):
                break
            fit = larger
        return fit

    def _gains(self, fit: Regressions) -> dict[OwnedTerm, float]:
        """The evidence that each further part would add, if no row changed its branch."""
        labels, targets, precision = _given_branches(fit, self._sample)
        each, present = tuple(range(fit.branches)), set(fit.matrix.parts)
        sharing = [(), *((branch,) for branch in each)] if fit.branches > 1 else [()]
        by_width: dict[int, list[OwnedTerm]] = {}
        for term, columns in self._columns.items():
            if OwnedTerm(term, each) not in present:
                new = [
                    OwnedTerm(term, owners) for owners in sharing if (term, owners) not in present
                ]
                by_width.setdefault(columns.shape[1], []).extend(new)
        masks = {owners: np.isin(labels, owners or each)[:, None] for owners in sharing}
        gains = {}
        for parts in filter(None, by_width.values()):
            columns = np.array([self._columns[term] * masks[owners] for term, owners in parts])
            for part, gain in zip(parts, _added(columns, precision, targets), strict=True):
                gains[part] = gain - self._prices.get(part.term, -_WORTH_A_TRIAL)
        return gains


def _given_branches(fit: Regressions, sample: Observations) -> tuple[np.ndarray, ...]:
    """Each row's likeliest branch and, given those, the targets and their inverse covariance."""
    labels = fit.state.chances.argmax(axis=0)
    own = labels, np.arange(len(labels))
    targets, variances = as_gaussian(sample, fit.state)
    columns, weights = fit.matrix.columns[own], fit.state.chances[own] / variances[own]
    weighted = columns.T * weights
    information = weighted @ columns + np.diag(1 / (fit.matrix.members @ fit.state.priors))
    precision = np.diag(weights) - weighted.T @ np.linalg.solve(information, weighted)
    return labels, targets[own], precision


def _added(columns: np.ndarray, precision: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The log marginal likelihood that each of (terms, rows, columns) adds to a Gaussian model."""
    weighted = columns.transpose(0, 2, 1) @ precision
    strengths, directions = np.linalg.eigh(weighted @ columns)
    pulls = np.einsum("tij,ti->tj", directions, weighted @ targets)
    variances = _TRIAL_VARIANCES[:, None, None]
    growth = 1 + variances * strengths.clip(min=0)
    return np.sum(variances * pulls**2 / growth - np.log(growth), axis=2).max(axis=0) / 2
