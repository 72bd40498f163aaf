"""A refitted candidate or blend, which predicts from a matrix of inputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covjax.analyses.search.families import Candidate, Params, Weights
from covjax.analyses.search.grids import BLEND
from covjax.analyses.search.outcomes import Outcome
from covjax.analyses.search.validation import predict
from covjax.threads import in_threads

# This many rows are predicted at a time, since a model may expand them to ten times their size.
_BLOCK = 20_000


class Predictor(NamedTuple):
    """One model, or a blend of several.

    Attributes:
        family: a family's name, or "blend".
        params: all of its settings. A blend has `members`, each with a `model`, its `params`
            and its `share`.
        weights: what was learnt. A blend has its `members`' weights.
    """

    outcome: Outcome
    family: str
    params: Params
    weights: Weights

    @classmethod
    def blend(cls, shares: Sequence[float], members: Sequence["Predictor"]) -> "Predictor":
        described = [
            {"model": one.family, "params": one.params, "share": float(share)}
            for share, one in zip(shares, members, strict=True)
        ]
        weights = {"members": [one.weights for one in members]}
        return cls(members[0].outcome, BLEND, {"members": described}, weights)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """Numbers as (rows,), or probabilities as (rows, labels), from `Encoding.codes`."""
        members = self._members()
        blocks = [inputs[row : row + _BLOCK] for row in range(0, len(inputs), _BLOCK)]

        def part(pair: tuple[np.ndarray, tuple[float, Candidate, Weights]]) -> np.ndarray:
            block, (share, candidate, weights) = pair
            return share * self.outcome.bounded(predict(candidate, weights, block))

        parts = in_threads(part, [(block, member) for block in blocks for member in members])
        firsts = range(0, len(parts), len(members))
        return np.concatenate([np.sum(parts[i : i + len(members)], axis=0) for i in firsts])

    def _members(self) -> list[tuple[float, Candidate, Weights]]:
        if self.family != BLEND:
            return [(1.0, Candidate(self.family, self.params), self.weights)]
        pairs = zip(self.params["members"], self.weights["members"], strict=True)
        return [(one["share"], Candidate(one["model"], one["params"]), own) for one, own in pairs]
