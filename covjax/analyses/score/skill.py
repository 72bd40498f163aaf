"""Pairwise relative skill (Cramer et al. 2022), as scoringutils computes it, with an interval.

For two models, the ratio of their summed scores is taken on the tasks that both forecast. A
model's skill is the geometric mean of its ratios to every model, itself included. Relative skill
divides that by the baseline's.
"""

import numpy as np

# Both are judgements. A thousand resamples are the usual number for a 95% interval, and fewer
# than five rounds have too few distinct resamples to give one.
DRAWS = 1000
FEWEST_ROUNDS = 5


def pair_sums(models: np.ndarray, tasks: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """Each model's summed score on the tasks that it shares with each other: (kinds, own, other).

    Args:
        models, tasks: each forecast's model, below `count`, and its task, as numbers.
        scores: (kinds, forecasts), NaN where a forecast has no score of a kind.
    """
    width = tasks.max() + 1
    cells, sums = models * width + tasks, []
    for own in scores:
        known, table, made = ~np.isnan(own), np.zeros(count * width), np.zeros(count * width)
        table[cells], made[cells] = np.where(known, own, 0), known
        sums.append(table.reshape(count, width) @ made.reshape(count, width).T)
    return np.array(sums)


def relative_skill(sums: np.ndarray, baseline: int) -> np.ndarray:
    """Each model's relative skill, from `pair_sums`: (..., own, other) to (..., own).

    A pair without shared tasks, or with a sum of zero, gives no ratio. A model without any ratio
    to another has no skill, unless it made no error where the baseline did.

    >>> relative_skill(np.array([[4.0, 4], [1, 3]]), baseline=0).round(6).tolist()
    [1.0, 0.25]
    """
    mirrored = np.swapaxes(sums, -1, -2)
    known = (sums > 0) & (mirrored > 0)
    logs = np.log(np.where(known, sums, 1))
    pairs = known.sum(-1)
    means = (logs.sum(-1) - logs.sum(-2)) / np.maximum(pairs, 1)
    skill = np.exp(means - means[..., baseline, None])
    skill[(pairs < 2) | (pairs[..., baseline, None] < 2)] = np.nan
    own = np.diagonal(sums, axis1=-2, axis2=-1)
    skill[(own == 0) & (sums[..., baseline, :] > 0)] = 0
    skill[..., baseline] = np.where(own[..., baseline] > 0, 1, np.nan)
    return skill


def linked(sums: np.ndarray, baseline: int) -> np.ndarray:
    """Which models a chain of shared tasks links to the baseline. Only they compare with it."""
    shares = (sums > 0) | (np.swapaxes(sums, -1, -2) > 0)
    found = np.broadcast_to(np.arange(sums.shape[-1]) == baseline, sums.shape[:-1])
    while (wider := found | np.any(shares & found[..., None, :], -1)).sum() > found.sum():
        found = wider
    return found


def skill_interval(rounds: np.ndarray, baseline: int, seed: int) -> np.ndarray:
    """The 95% interval of each model's relative skill, as (2, models).

    `rounds` holds each round's `pair_sums`, in order. Neighbouring rounds forecast the same weeks
    and so err alike. Hence they are resampled in runs: a circular block bootstrap.
    """
    count, models = len(rounds), rounds.shape[-1]
    run = int(np.sqrt(count))
    starts = np.random.default_rng(seed).integers(count, size=(DRAWS, -(-count // run), 1))
    chosen = ((starts + np.arange(run)) % count).reshape(DRAWS, -1)[:, :count]
    weights = np.zeros((DRAWS, count), np.float32)
    np.add.at(weights, (np.arange(DRAWS)[:, None], chosen), 1)
    flat = (rounds / max(rounds.max(), 1e-300)).reshape(count, -1).astype(np.float32)
    pieces = np.array_split(weights, 1 + DRAWS * models**2 // 2**17)
    draws = np.concatenate(
        [relative_skill((one @ flat).reshape(-1, models, models), baseline) for one in pieces]
    )
    own_rounds = np.sum(np.diagonal(rounds, axis1=1, axis2=2) > 0, axis=0)
    enough = (own_rounds >= FEWEST_ROUNDS) & ~np.isnan(draws).all(0)
    interval = np.full((2, models), np.nan)
    ends = np.nanquantile(draws[:, enough], [0.025, 0.975], axis=0).reshape(2, -1)
    skill = relative_skill(rounds.sum(0), baseline)[enough]
    ratios = np.divide(ends, skill, out=np.ones_like(ends), where=skill > 0)
    interval[:, enough] = skill * ratios ** _widening(own_rounds[enough] / run)
    return interval


def _widening(runs: np.ndarray) -> np.ndarray:
    """How much too narrow resampling is with so few runs of rounds, as Student's t has it.

    Runs that overlap have 1.5 times the degrees of freedom of separate ones. The series is Fisher's
    expansion of t's 97.5% quantile, divided by the normal distribution's.
    """
    runs = np.maximum(runs, 2)
    freedom = 1.5 * (runs - 1)
    return np.sqrt(runs / (runs - 1)) * (1 + 1.21 / freedom + 1.44 / freedom**2 + 1.3 / freedom**3)
