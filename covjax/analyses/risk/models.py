"""The trained model and the paper's, which score people in the same way."""

import abc
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np
import pandas as pd
from scipy.special import expit

from covjax.analyses.risk import patterns
from covjax.analyses.risk.answers import QUESTIONS, Answers, as_people, read_answers
from covjax.analyses.risk.coding import Coding
from covjax.analyses.risk.prevalence import MovableRisks, shifted
from covjax.data import TableLike
from covjax.models.symptoms import THRESHOLD, paper_network
from covjax.training import Network

LEVELS = ("low", "high", "not assessed")


def levels(
    risks: np.ndarray, threshold: float, is_blank: np.ndarray, is_flagged: np.ndarray
) -> pd.Categorical:
    """Each person's level. Nobody is low who is flagged, or of whom nothing is known."""
    codes = np.select([is_blank, risks >= threshold, is_flagged], [2, 1, 2], 0)
    return pd.Categorical.from_codes(codes, LEVELS)


class Scorer(abc.ABC):
    """A score for each pattern of answers, and how often each pattern occurs.

    Attributes:
        questions: those whose answers it uses, in the order of its inputs.
        age_edges: the ages at which a new band begins.
        threshold: the score from which the level is high.
    """

    questions: Sequence[str]
    age_edges: Sequence[int]
    threshold: float

    @abc.abstractmethod
    def scores_and_shares(self) -> tuple[np.ndarray, np.ndarray]:
        """Two arrays with an axis for each question."""

    def extended_scores(self) -> np.ndarray:
        """The score of every pattern, those with unknown answers included."""
        # Sums in another order differ in their last bits, which would break ties between people.
        return patterns.average_unknowns(*self.scores_and_shares()).round(12)

    @functools.cached_property
    def _scores(self) -> np.ndarray:
        return self.extended_scores().ravel()

    def score(self, answers: Answers) -> np.ndarray:
        """Each person's score, averaged over the answers that they did not give."""
        return self._scores[patterns.locate(answers, self.questions, self.age_edges)]

    def assess(self, answers: Answers) -> pd.DataFrame:
        """Each person's `risk`, its `level`, a `flag`, and their number of `unknown_answers`.

        Nobody is called low who said yes to something that the model has no data on, or who
        gave none of the answers that it uses.
        """
        risks, flags = self.score(answers), self._flags(answers)
        unknown = np.full(len(answers), len(self.questions), np.int8)
        for name in answers.values.keys() & self.questions:
            unknown -= ~np.isnan(answers.values[name])
        level = levels(risks, self.threshold, unknown == len(self.questions), flags.notna())
        return pd.DataFrame(
            {"risk": risks, "level": level, "flag": flags, "unknown_answers": unknown}
        )

    def predict(self, table: TableLike) -> pd.DataFrame:
        """`assess` for a table, with the risk named `prediction`."""
        people = as_people(table)
        risks = self.assess(read_answers(people))
        return people.aligned(risks.rename(columns={"risk": "prediction"}))

    def _flags(self, answers: Answers) -> pd.Categorical:
        blind = [name for name in answers.values if name not in (*self.questions, "age")]
        codes = np.zeros(len(answers), np.int16)
        for bit, name in enumerate(blind):
            codes += (answers.values[name] == 1) * np.int16(1 << bit)
        texts = [
            "no data on " + " and ".join(name for bit, name in enumerate(blind) if code >> bit & 1)
            for code in range(1, 1 << len(blind))
        ]
        return pd.Categorical.from_codes(codes - 1, pd.Index(texts, dtype=str))


@dataclass(eq=False, repr=False)
class RiskModel(Scorer, MovableRisks):
    """A trained network's probability of a positive test.

    Attributes:
        threshold: the share of positives among the people that it was trained on, or the one
            given to `at_prevalence`.
        network: the log odds, from `patterns.inputs_of`.
        chain: the weights of `patterns.shares_of`, by which unknown answers are averaged over.
        exclusive: travel and contact, if no training row had both, as when only one reason for a
            test is recorded. A person with both then gets the higher of the two risks.
        population: whom it was trained on, as in "people tested in Israel in 2020".
        monotone: whether a further yes never lowers a risk. The network then has no negative
            weight, and age has two bands, of which the older counts as a yes.
        shift: what `at_prevalence` has added to the log odds of every risk.
    """

    questions: Sequence[str]
    age_edges: Sequence[int]
    threshold: float
    network: Network
    chain: Sequence[np.ndarray]
    exclusive: Sequence[str]
    population: str
    monotone: bool = False
    shift: float = 0.0

    @property
    def notice(self) -> str:
        return self._notice("tests are positive")

    def scores_and_shares(self) -> tuple[np.ndarray, np.ndarray]:
        shares = patterns.shares_of(self.chain)
        with jax.default_matmul_precision("highest"):  # a GPU would keep only three digits
            odds = jax.jit(Network.predict)(self.network, patterns.inputs_of(shares.shape))
        risks = expit(np.asarray(odds, float)).reshape(shares.shape)
        if self.exclusive:
            pair = np.moveaxis(risks, [self.questions.index(q) for q in self.exclusive], [0, 1])
            pair[1, 1] = np.maximum(pair[0, 1], pair[1, 0])
        return risks, shares

    def extended_scores(self) -> np.ndarray:
        risks = super().extended_scores()
        if self.monotone:
            # A monotone network is not enough: one yes can make an unknown answer less likely.
            risks = patterns.make_monotone(risks)
        # After averaging, since the share of positives also changes how likely each answer is.
        return shifted(risks, self.shift)


class LogisticModel(Scorer):
    """Logistic regression on the inputs of a network, and with its chain."""

    def __init__(self, like: RiskModel, weights: np.ndarray) -> None:
        self.questions, self.age_edges = like.questions, like.age_edges
        self.threshold, self.chain, self.weights = like.threshold, like.chain, weights

    def scores_and_shares(self) -> tuple[np.ndarray, np.ndarray]:
        shares = patterns.shares_of(self.chain)
        return expit(patterns.design_of(shares.shape) @ self.weights).reshape(shares.shape), shares


class PaperModel(Scorer):
    """The paper's score under a coding. It has no data, so unknown levels count equally."""

    questions = tuple(QUESTIONS)
    threshold = THRESHOLD

    def __init__(self, coding: Coding) -> None:
        self.coding, self.age_edges = coding, coding.age_edges

    def scores_and_shares(self) -> tuple[np.ndarray, np.ndarray]:
        grids = np.meshgrid(*(self.coding.codes[name] for name in self.questions), indexing="ij")
        # Sorted, so that the same codes in another order give the very same sum.
        codes = np.sort(np.stack(grids, axis=-1))
        scores = np.asarray(jax.jit(paper_network)(codes), float)
        return scores, np.ones(scores.shape)
