"""A network for each group and a joint one, judged on units that they have not seen."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from covjax.analyses.compare import recipes, scores
from covjax.analyses.compare.sample import Sample
from covjax.analyses.compare.scores import HELD_OUT, TRAINED, Key
from covjax.analyses.ensemble import Ensemble, Expansion, fit_ensemble
from covjax.errors import check_seeds
from covjax.execution import Runner
from covjax.folds import make_folds
from covjax.training import Recipe, Status, Variant

FOLDS = 5
REFERENCE, OTHER, JOINT, FLAGGED = "reference", "other", "joint", "joint + flag"
_EVERY_UNIT = -1  # in place of a fold


class _Member(NamedTuple):
    network: str
    fold: int
    member: int


@dataclass(frozen=True)
class CrossFit:
    """The baseline, the default model and the paper's networks on one sample.

    Attributes:
        predictions: (seeds, rows, outputs) by (model, network, view). The view "trained on" is
            the paper's, with no unit withheld; in "held out" each row's unit was withheld.
        ensembles: the networks that withheld no unit, by (model, network).
        errors: each unit's mean signed and absolute error.
        scores: their means, and the shares over, accurate and under, by group of units.
        tolerance: the largest mean signed error that counts as accurate.
        batch_size: that of the paper's network.
        diverged: how many fits diverged, and are left out.
    """

    sample: Sample
    predictions: dict[Key, np.ndarray]
    ensembles: dict[tuple[str, str], Ensemble]
    errors: pd.DataFrame
    scores: pd.DataFrame
    tolerance: float
    batch_size: int | None
    diverged: int

    @property
    def held_out_mae(self) -> dict[str, float]:
        """Each model's held-out MAE by its joint network, with every unit counting equally."""
        chosen = self.scores.set_index(["network", "view", "group", "model"]).sort_index()["mae"]
        return chosen[JOINT, HELD_OUT, scores.ALL].to_dict()

    def losses(self) -> pd.DataFrame:
        """The training loss of every network that withheld no unit, by epoch."""
        rows = [
            (model, network, seed, epoch, loss)
            for (model, network), ensemble in self.ensembles.items()
            for seed, history in enumerate(ensemble.fits.training_loss.tolist())
            for epoch, loss in enumerate(history, 1)
        ]
        return pd.DataFrame(rows, columns=["model", "network", "seed", "epoch", "loss"])


def cross_fit(
    sample: Sample,
    paper: Recipe | None,
    networks: Sequence[str] = (REFERENCE, OTHER, JOINT),
    *,
    seeds: int = 1,
    seed: int = 0,
    runner: Runner | None = None,
    label: str = "Training",
) -> CrossFit:
    """Train each of `networks` on all its units, and again without each fold of units.

    The baseline and the default model always take part; the paper's, if its recipe is given.
    """
    check_seeds(seeds)
    folds = make_folds(sample.units, FOLDS, seed=seed, strata=sample.groups).numbers
    predictions = {("baseline", JOINT, view): p for view, p in _baseline(sample, folds).items()}
    ensembles, diverged = {}, 0
    models = {"default": _default_model(sample, networks)}
    if paper is not None:
        models = {
            "paper": _Contender("the paper's networks", paper, networks, seeds, Expansion()),
            **models,
        }
    for model, settings in models.items():
        jobs, ensemble = _fit(sample, folds, settings, seed, runner, label)
        diverged += int(np.sum(ensemble.fits.status == Status.DIVERGED))
        for network in dict.fromkeys(job.network for job in jobs):
            name = network_name(network, sample)
            own = [i for i, job in enumerate(jobs) if job.network == network]
            views = _collect([jobs[i] for i in own], ensemble[own], folds)
            predictions |= {(model, name, view): values for view, values in views.items()}
            whole = ensemble[[i for i in own if jobs[i].fold == _EVERY_UNIT]]
            ensembles[model, name] = replace(whole, fits=whole.fits.replace(test_predictions=None))
    tolerance = scores.tolerance(sample)
    errors = scores.unit_errors(sample, predictions)
    table = scores.summarise(sample, predictions, errors, tolerance)
    return CrossFit(
        sample,
        predictions,
        ensembles,
        errors,
        table,
        tolerance,
        paper.batch_size if paper else None,
        diverged,
    )


def network_name(network: str, sample: Sample) -> str:
    groups = dict(zip((REFERENCE, OTHER), sample.group_names, strict=True))
    return f"{groups[network]} only" if network in groups else network


def with_flag(inputs: np.ndarray, flag: np.ndarray | float = 0.0) -> np.ndarray:
    """All networks have the group as their first input; all but the flagged one see zeros."""
    return np.column_stack([np.broadcast_to(flag, len(inputs)), inputs])


class _Contender(NamedTuple):
    title: str
    recipe: Recipe
    networks: Sequence[str]
    members: int
    expansion: Expansion
    epoch_rows: int = 0
    """A smaller set of rows is repeated up to this many, to give the network steps enough."""


def _default_model(sample: Sample, networks: Sequence[str]) -> _Contender:
    # The numbers of members and of rows in an epoch are judgements. A step costs in proportion to
    # the inputs, so beyond 128 of them an epoch has fewer steps and takes the same time.
    epoch_rows = 25_600 * 128 // max(sample.inputs.shape[1], 128)
    return _Contender(
        "the default model",
        recipes.default_recipe(len(sample.keys), sample.targets.shape[1]),
        [network for network in networks if network != FLAGGED],
        members=5,
        expansion=Expansion.of(with_flag(sample.inputs), timed=sample.times is not None),
        epoch_rows=epoch_rows,
    )


def _fit(
    sample: Sample,
    folds: np.ndarray,
    model: _Contender,
    seed: int,
    runner: Runner | None,
    label: str,
) -> tuple[list[_Member], Ensemble]:
    groups, flagged = sample.groups[sample.units], FLAGGED in model.networks
    inputs = with_flag(sample.inputs, (groups == 1) & flagged)
    jobs, variants = [], []
    for network, fold in itertools.product(model.networks, [_EVERY_UNIT, *set(folds.tolist())]):
        members = {REFERENCE: groups == 0, OTHER: groups == 1}.get(network, True)
        rows = np.flatnonzero(members & (folds != fold))
        rows = np.tile(rows, max(1, round(model.epoch_rows / len(rows))))
        tested = np.flatnonzero((folds == fold) | (fold == _EVERY_UNIT))
        # The flag is the first column, and is masked for every network but the flagged one.
        columns = (np.arange(inputs.shape[1]) > 0) | (network == FLAGGED) if flagged else None
        for member in range(model.members):
            jobs.append(job := _Member(network, fold, member))
            variants.append(Variant((*job, seed), rows=rows, test_rows=tested, columns=columns))
    data = inputs, sample.targets, variants, model.expansion
    return jobs, fit_ensemble(model.recipe, *data, runner=runner, label=f"{label}: {model.title}")


def _collect(jobs: list[_Member], ensemble: Ensemble, folds: np.ndarray) -> dict[str, np.ndarray]:
    """One network's predictions in each view, as (seeds, rows, outputs)."""
    tested = ensemble.restore(ensemble.fits.test_predictions)
    trained = tested[[job.fold == _EVERY_UNIT for job in jobs]]
    held_out = np.empty_like(trained)
    for job, values in zip(jobs, tested, strict=True):
        rows = np.flatnonzero(folds == job.fold)
        held_out[job.member, rows] = values[: len(rows)]
    return {TRAINED: trained, HELD_OUT: held_out}


def _baseline(sample: Sample, folds: np.ndarray) -> dict[str, np.ndarray]:
    """The sample's naive prediction, or else the other units' mean at the same time."""
    if sample.naive is not None:
        return dict.fromkeys([TRAINED, HELD_OUT], sample.naive[None])
    held_out = np.empty_like(sample.targets)
    for fold in np.unique(folds):
        held_out[folds == fold] = _mean_curve(sample, folds != fold)[folds == fold]
    everything = np.ones(len(folds), bool)
    return {TRAINED: _mean_curve(sample, everything)[None], HELD_OUT: held_out[None]}


def _mean_curve(sample: Sample, rows: np.ndarray) -> np.ndarray:
    times = np.zeros(len(rows)) if sample.times is None else sample.times
    rows = rows & sample.counted
    distinct, bins = np.unique(times[rows], return_inverse=True)
    # Where each unit has times of its own, neighbouring times are pooled.
    most = max(1, rows.sum() // min(10, len(np.unique(sample.units[rows]))))
    bins = bins * min(most, len(distinct)) // len(distinct)
    centres, *means = (
        np.bincount(bins, values[rows]) / np.bincount(bins) for values in (times, *sample.targets.T)
    )
    return np.column_stack([np.interp(times, centres, mean) for mean in means])
