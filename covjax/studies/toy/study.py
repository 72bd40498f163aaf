"""Every share, noise level and loss as variants of one network, and `branches` beside them."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jax import Array

from covjax import losses
from covjax.analyses.branches import BranchModel, Method, branches
from covjax.errors import check_seeds
from covjax.execution import Runner, fit_many, with_progress
from covjax.models import MLP
from covjax.results import Result
from covjax.studies.toy.problems import PROBLEMS, Points, ToyProblem
from covjax.training import Recipe, Stages, Variant

SHARES = tuple(tenths / 10 for tenths in range(1, 10))
CLAIMED_SHARE = 0.6  # the paper finds the majority's branch from this share up

# The paper's four losses, then log-cosh with its scale at, and falling from, the target's spread.
LOSSES = (*losses.LOSSES, "log_cosh_standardised", "log_cosh_annealed")

_PATIENCE = 10
_ANNEALING_EPOCHS = 20  # any slower, and early stopping ends it half-way
_BRANCH_ROWS = 10_000
_FRESH_ROWS = 4000
_LINE_ROWS = 200


class Condition(NamedTuple):
    noise: float
    loss: str
    share: float
    seed: int


@dataclass(frozen=True, repr=False)
class Toy(Result):
    """The study's results.

    Attributes:
        fits: a row for each network. Where the branches are apart, `position` is 0 on the second
            and 1 on the first, and `distance` is from the majority's, both as shares of the gap.
        curves: each network's predictions along the diagonal, in the order of `fits`.
        accuracy: how `covjax.branches` assigns fresh rows, beside the Bayes rule.
        model: the experts' model of the first problem, at its lowest noise.
    """

    reported_by = "studies.toy.page:report"

    problems: tuple[ToyProblem, ...]
    fits: pd.DataFrame
    curves: np.ndarray
    accuracy: pd.DataFrame
    model: BranchModel

    @property
    def claim(self) -> pd.DataFrame:
        """The distance at a majority of 60%, on either branch, by problem and noise and by loss."""
        fits = self.fits[np.isclose(self.fits["majority"], CLAIMED_SHARE)]
        table = fits.pivot_table("distance", ["problem", "noise"], "loss")
        return table.reindex(columns=list(LOSSES))

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        return {
            "data": {"name": "toy", "rows": sum(problem.rows for problem in self.problems)},
            "fits": len(self.fits),
            "distance_at_60_percent": self.claim.reset_index().to_dict("records"),
            "accuracy": self.accuracy.to_dict("records"),
        }


def learnt(distance: Any, share: Any) -> Any:
    """Whether a fit is within a tenth of the gap of the majority, and twice as near as the mean."""
    return distance < np.minimum(0.1, np.minimum(share, 1 - share) / 2)


def run(
    *,
    seeds: int = 1,
    epochs: int | None = None,
    seed: int = 0,
    runner: Runner | None = None,
    progress: bool = False,
) -> Toy:
    """Test whether a log-cosh network learns the majority's branch, on the paper's two problems.

    Args:
        seeds: how many networks to train for each loss, share and noise level.
        epochs: the most epochs, in place of each problem's own number.
        seed: fixes the points and the starting weights.
        runner: where the networks are trained.
        progress: whether to show a progress bar.

    Returns:
        Each network's distance from the majority's branch, and the accuracy of `covjax.branches`.
    """
    check_seeds(seeds)
    runner, rng = with_progress(runner, progress), np.random.default_rng(seed)
    problems = tuple(p if epochs is None else p._replace(epochs=epochs) for p in PROBLEMS)
    swept, assigned = [], []
    for problem in problems:
        scattered = problem.scatter(problem.rows + _FRESH_ROWS, rng)
        inputs = np.vstack([scattered, problem.diagonal(_LINE_ROWS)])
        points = problem.draw(inputs, rng)
        swept.append(_sweep(problem, inputs, points, range(seed, seed + seeds), runner))
        for noise in problem.noises:
            assigned.append(_assign(problem, inputs, points, noise, seed, runner))
    fits, curves = zip(*swept, strict=True)
    scores, models = zip(*assigned, strict=True)
    tables = pd.concat(fits, ignore_index=True), np.vstack(curves), pd.DataFrame(scores)
    return Toy(problems, *tables, models[0])


def _sweep(
    problem: ToyProblem, inputs: np.ndarray, points: Points, seeds: range, runner: Runner
) -> tuple[pd.DataFrame, np.ndarray]:
    """The paper's protocol: 4×50 ELU and Adam on raw inputs and targets, stopped early."""
    settings = [Condition(*s) for s in itertools.product(problem.noises, LOSSES, SHARES, seeds)]
    rows = np.split(np.arange(len(inputs)), [problem.training_rows, problem.rows])
    variants = [Variant((problem.name, *s), _hyper(problem, points, s), *rows) for s in settings]
    recipe = Recipe(
        MLP(hidden=(50,) * 4),
        _loss,
        optax.adam,
        problem.epochs,
        problem.batch_size,
        {"learning_rate": 1e-3},
        patience=_PATIENCE,
    )
    label = f"{problem.name} networks"
    fits = fit_many(recipe, inputs, points, variants, keep_params=False, runner=runner, label=label)
    fresh, curves = np.split(np.asarray(fits.test_predictions, float), [_FRESH_ROWS], axis=1)
    table = pd.DataFrame(settings).assign(epochs=fits.epochs)
    table.insert(0, "problem", problem.name)
    return _locate(table, fresh, problem, points), curves


def _hyper(problem: ToyProblem, points: Points, setting: Condition) -> dict[str, Any]:
    spread = points.targets(setting.share, setting.noise)[: problem.training_rows].std()
    first, last = {
        "log_cosh_standardised": (spread, spread),
        "log_cosh_annealed": (spread, spread / 100),
    }.get(setting.loss, (1, 1))
    scales = np.geomspace(last, first, min(problem.epochs, _ANNEALING_EPOCHS))[::-1]
    return {
        "share": setting.share,
        "noise": float(setting.noise),
        "which": min(LOSSES.index(setting.loss), LOSSES.index("log_cosh")),
        "scale": Stages(np.pad(scales, (0, problem.epochs - len(scales)), "edge")),
    }


def _loss(
    predictions: Array, points: Points, share: float, noise: float, which: Array, scale: Array
) -> Array:
    """Making the targets and choosing the loss here lets all settings share one program."""
    targets = points.targets(share, noise)
    each = [
        loss(predictions, targets, **({"scale": scale} if loss is losses.log_cosh else {}))
        for loss in losses.LOSSES.values()
    ]
    return jnp.stack(each)[which]


def _locate(
    fits: pd.DataFrame, predictions: np.ndarray, problem: ToyProblem, points: Points
) -> pd.DataFrame:
    first, second = (branch[problem.rows :][:_FRESH_ROWS] for branch in points[:2])
    apart = np.abs(first - second) >= problem.apart
    positions = (predictions - second)[:, apart] / (first - second)[apart]
    share = fits["share"].to_numpy()
    distance = np.abs(positions - (share > 0.5)[:, None]).mean(axis=1)
    return fits.assign(
        majority=np.maximum(share, 1 - share).round(2),
        position=positions.mean(axis=1),
        distance=np.where(share == 0.5, np.nan, distance),
    )


def _assign(
    problem: ToyProblem, inputs: np.ndarray, points: Points, noise: float, seed: int, runner: Runner
) -> tuple[dict[str, Any], BranchModel]:
    """Each method's accuracy on fresh rows at which the branches differ."""
    targets, truth = points.targets(CLAIMED_SHARE, noise), points.on_first(CLAIMED_SHARE)
    table = pd.DataFrame(inputs, columns=list(problem.inputs)).assign(target=targets)
    fresh = np.arange(problem.rows, problem.rows + _FRESH_ROWS)
    fresh = fresh[points.first[fresh] != points.second[fresh]]
    surprise = ((targets - points.first) ** 2 - (targets - points.second) ** 2) / (2 * noise**2)
    bayes = surprise < np.log(CLAIMED_SHARE / (1 - CLAIMED_SHARE))
    row = {"problem": problem.name, "noise": noise, "bayes": np.mean((bayes == truth)[fresh])}
    training, models = table[: min(problem.training_rows, _BRANCH_ROWS)], {}
    for method in get_args(Method):
        found = branches(
            training, "target", features=problem.inputs, method=method, seed=seed, runner=runner
        )
        in_majority = found.model.predict(table.iloc[fresh])["branch"].to_numpy(int) == 0
        row[method], models[method] = np.mean(in_majority == truth[fresh]), found.model
    return row | {"branches": found.branches}, models["experts"]
