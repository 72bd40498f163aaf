"""Training on counts of patterns, at a cost that does not grow with the number of people."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np
import optax

from covjax.analyses.risk import patterns
from covjax.analyses.risk.answers import OLD_AGE, Answers
from covjax.analyses.risk.models import LogisticModel, RiskModel
from covjax.errors import InputError
from covjax.execution import Runner, fit_many
from covjax.models import MLP
from covjax.solvers.logistic import logistic_regression
from covjax.statistics.classification import Outcomes
from covjax.training import Network, Recipe, Stages, Variant

# The network is trained from this many starts, for this many epochs. Both are judgements.
STARTS = 8
EPOCHS = 3000

# With Adam's usual b2 of 0.999, the starts need four times the epochs to settle on a minimum.
_ADAM = {"learning_rate": Stages([0.1, 0.05, 0.03, 0.01, 0.003]), "b2": 0.99}
# An intercept's prior has this precision, which leaves it all but free.
_FLAT_PRECISION = 1e-6
# People with unknown answers are shared out among the patterns in at most this many rounds.
_EM_ROUNDS = 100
# A pattern that is expected to hold no more people than this is not trained on.
_FEWEST_PEOPLE = 1e-3


def train(
    answers: Answers,
    outcomes: Outcomes,
    population: str,
    *,
    monotone: bool = False,
    starts: int = STARTS,
    epochs: int = EPOCHS,
    seed: int = 0,
    runner: Runner | None = None,
) -> tuple[RiskModel, LogisticModel]:
    """The paper's architecture with trained weights, and logistic regression.

    Both use the questions whose answers vary. Of the network's `starts`, the one with the least
    penalised training loss is kept. If `monotone`, a further yes never lowers the network's risk,
    and age must be a yes or no too.
    """
    age_edges = _age_edges(answers)
    questions = _varying(answers, age_edges)
    counts = _count(answers, outcomes, questions, age_edges)
    precision = _precision(counts.sum())
    chain, complete = _fit_chain_with_unknowns(counts, precision)
    recipe = Recipe(
        MLP(hidden=(3,), activation="sigmoid"),
        optax.losses.sigmoid_binary_cross_entropy,
        _adam_without_negative_weights if monotone else optax.adam,
        epochs,
        batch_size=None,
        hyper={**_ADAM, "l2": precision / complete.sum()},
    )
    network = _fit_network(recipe, complete, [("risk", seed, i) for i in range(starts)], runner)
    exclusive = _exclusive(answers, questions)
    model = RiskModel(
        questions,
        age_edges,
        outcomes.prevalence,
        network,
        chain[:-1],
        exclusive,
        population,
        monotone,
    )
    return model, LogisticModel(model, chain[-1])


def _adam_without_negative_weights(learning_rate: float, b2: float) -> optax.GradientTransformation:
    """Adam whose steps stop at zero. A sigmoid rises, so the network then rises in every input."""

    def is_weight(params: optax.Params) -> optax.Params:
        return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)

    stop_at_zero = optax.masked(optax.keep_params_nonnegative(), is_weight)
    return optax.chain(optax.adam(learning_rate, b2=b2), stop_at_zero)


def _precision(people: float) -> float:
    """The precision of each weight's prior: 1 up to 5,000 people, falling to 0.1 at 50,000.

    Under a weaker prior the network overfits a few hundred people; under a stronger one it
    blunts the sharp interactions that a large table shows.
    """
    return float(np.clip(5000 / people, 0.1, 1))


def _age_edges(answers: Answers) -> tuple[int, ...]:
    """The decades within the range of the ages, so that no age is extrapolated to."""
    ages = answers.values.get("age", np.zeros(0))
    ages = ages[~np.isnan(ages)]
    edges = [OLD_AGE] if answers.age_is_a_flag else range(10, 100, 10)
    return tuple(edge for edge in edges if ages.size and ages.min() < edge <= ages.max())


def _varying(answers: Answers, age_edges: Sequence[int]) -> list[str]:
    """Age comes first, since only the first link of a chain may have more than two levels."""
    questions = ["age"] * bool(age_edges) + [
        name
        for name, values in answers.values.items()
        if name != "age" and (values == 0).any() and (values == 1).any()
    ]
    if not questions:
        raise InputError(
            "Everybody in the training rows gave the same answers, so there is nothing to learn "
            "from. Add rows, or columns with further answers."
        )
    return questions


def _exclusive(answers: Answers, questions: Sequence[str]) -> list[str]:
    pair = [name for name in ("travel", "contact") if name in questions]
    both = np.all([answers.values[name] == 1 for name in pair], axis=0)
    return pair if len(pair) == 2 and not both.any() else []


def _count(
    answers: Answers, outcomes: Outcomes, questions: Sequence[str], age_edges: Sequence[int]
) -> np.ndarray:
    """An extended array of people, whose last axis is the outcome."""
    shape = np.add(patterns.shape_of(questions, age_edges), 1)
    merged = outcomes.merge(patterns.locate(answers, questions, age_edges), shape.prod())
    untested = np.zeros_like(merged.positives)
    return np.stack([merged.negatives, merged.positives, untested], -1).reshape(*shape, 3)


def _fit_chain_with_unknowns(
    counts: np.ndarray, precision: float
) -> tuple[list[np.ndarray], np.ndarray]:
    """A chain over answers and outcome, and the people expected in each complete pattern.

    Expectation-maximisation: a person with unknown answers is divided among the patterns that
    they could have, as the chain finds likely given their other answers and their outcome.
    """
    complete = patterns.share_out(counts, np.ones(np.subtract(counts.shape, 1)))
    for _ in range(_EM_ROUNDS):
        chain = _fit_chain(complete, precision)
        before, complete = complete, patterns.share_out(counts, patterns.shares_of(chain))
        if np.abs(complete - before).sum() < 1e-5 * complete.sum():
            break
    return chain, complete


def _fit_chain(counts: np.ndarray, precision: float) -> list[np.ndarray]:
    if counts.ndim == 1:
        return [np.log((counts + 0.5) / counts.sum())]  # no band of age is ruled out
    outcomes = Outcomes(counts[..., 1].ravel(), counts[..., 0].ravel())
    ridge = np.append(_FLAT_PRECISION, np.full(counts.ndim - 1, precision))
    weights = logistic_regression(patterns.design_of(counts.shape[:-1]), *outcomes, ridge)
    return [*_fit_chain(counts.sum(-1), precision), weights]


def _fit_network(
    recipe: Recipe, counts: np.ndarray, keys: Sequence[tuple], runner: Runner | None
) -> Network:
    """A row per pattern, weighted by its people, gives the loss that a row per person would."""
    people = counts.sum(-1).ravel()
    seen = people > _FEWEST_PEOPLE
    inputs = patterns.inputs_of(counts.shape[:-1])[seen]
    targets = counts[..., 1].ravel()[seen] / people[seen]
    variants = [Variant(key, weights=people[seen]) for key in keys]
    fits = fit_many(recipe, inputs, targets, variants, runner=runner)
    best = fits[int(fits.loss.argmin())]
    return Network(**{part.name: getattr(best, part.name) for part in dataclasses.fields(Network)})
