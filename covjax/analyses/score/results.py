"""What `covjax.score` gives back."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from covjax.analyses.score import skill
from covjax.analyses.score.gathering import first_rows, number_rows
from covjax.data.usage import Usage
from covjax.metrics import SCORES
from covjax.threads import in_threads

METRICS = ("wis", "crps", "absolute_error")
"""What can be ranked, best first."""

_MEANS = (*SCORES, "crps")


@dataclasses.dataclass(frozen=True, repr=False)
class Scores:
    """The scores of each forecast, the ranking, and what became of everything else.

    Attributes:
        scores: a row per forecast. Those of one `task` answer one question from the same data.
            `baseline_wis` is the baseline's score there, and `ranked` says whether it counts in
            the ranking: another model has the task too.
        computed: the same for a baseline that covjax computed, or no rows.
        baseline: its name, or None if there could be none.
        metric: what the ranking is on: the first of WIS, CRPS and absolute error that the baseline
            and another model have.
        counts: rows and forecasts that were left out, and forecasts whose quantiles cross.
        left_out: each model without any score, and why.
        skipped: each broken file of a hub, and its fault.
        notes: how the truth was converted, and what else a reader should know.
        usage: what was used of the truth, for the first target.
        own: the models in the user's files, where they stand beside a hub's.
        seed: decides the resampling behind the intervals.
        hashes: gives the SHA-256 of what was read from a hub, by name.
    """

    scores: pd.DataFrame
    computed: pd.DataFrame
    baseline: str | None
    metric: str
    counts: dict[str, int]
    left_out: dict[str, str]
    skipped: dict[str, str]
    notes: list[str]
    data: dict[str, Any]
    usage: Usage | None
    own: list[str]
    seed: int
    hashes: Callable[[], dict[str, str]]

    def by(self, *columns: str) -> pd.DataFrame:
        """Each model's means over all its own forecasts, within columns such as "horizon"."""
        return _means(self.scores, ["model", *columns]).reset_index()

    def ranking(self, *columns: str) -> pd.DataFrame:
        """The table that hubs publish, best first, overall or within columns such as "horizon".

        It counts the tasks that at least two models forecast.

        Returns:
            A row for each model and value of the columns. `relative_skill` and
            `relative_skill_log` are pairwise, over the baseline's; lower is better. `share` is
            the model's share of the tasks. The overall table has the 95% interval of the skill in
            `low` and `high`, and each model's score on the tasks that all forecast in `common`.
        """
        return self._cut(list(columns)) if columns else self._overall.copy()

    def summary(self) -> dict[str, Any]:
        """The top-level scores are over all forecasts but the baseline's."""
        others = (self.scores["model"] != self.baseline).to_numpy()
        own = self.scores.filter([*_MEANS, "baseline_wis", "baseline_wis_log"])
        overall = _means((own[others] if others.any() else own).assign(all=0), ["all"])
        return {
            "data": self.data,
            "used": self.usage and self.usage.summary(),
            **overall.to_dict("records")[0],
            "baseline": self.baseline,
            "metric": self.metric,
            "tasks": int(self._overall.attrs["tasks"]),
            "rounds": int(self._overall.attrs["rounds"]),
            "models": self._overall.set_index("model").to_dict("index"),
            "counts": self.counts,
            "left_out": self.left_out,
            "skipped_files": self.skipped,
        }

    @functools.cached_property
    def _overall(self) -> pd.DataFrame:
        arena = self._arena
        rounds = _groups(number_rows([arena.rows["round"]], len(arena.rows)))
        sums = np.array(in_threads(functools.partial(arena.sums, kinds=arena.kinds), rounds))
        table = arena.table(np.arange(len(arena.rows)), sums.sum(0), _MEANS)
        table["low"] = table["high"] = np.full(len(arena.models), np.nan)
        if arena.baseline is not None and len(rounds) >= skill.FEWEST_ROUNDS:
            interval = skill.skill_interval(sums[:, 0], arena.baseline, self.seed)
            table["low"], table["high"] = np.where(
                np.isnan(table["relative_skill"]), np.nan, interval
            )
        table["common"] = arena.on_common_tasks()
        first = ["model", "relative_skill", "low", "high"]
        frame = pd.DataFrame(table)[[*first, *(name for name in table if name not in first)]]
        frame = frame.sort_values(["relative_skill", self.metric], ignore_index=True)
        frame.attrs = {"tasks": arena.tasks.max() + 1, "rounds": len(rounds)}
        return frame

    @functools.cached_property
    def _arena(self) -> "_Arena":
        rows = self.scores
        if len(self.computed):
            rows = pd.concat([rows, self.computed], ignore_index=True)
        return _Arena(rows, self.baseline, self.metric)

    def _cut(self, columns: list[str]) -> pd.DataFrame:
        arena, tables = self._arena, []
        if unknown := [name for name in columns if name not in arena.rows]:
            raise KeyError(f"The scores have no column {unknown[0]!r}.")
        number = number_rows((arena.rows[name] for name in columns), len(arena.rows))
        for rows in _groups(number):
            tables.append(arena.table(rows, arena.sums(rows, arena.kinds[:2]), _MEANS))
        cut = pd.DataFrame({n: np.concatenate([one[n] for one in tables]) for n in tables[0]})
        group = np.arange(len(tables)).repeat(len(arena.models))
        labels = arena.rows[columns].iloc[first_rows(number)[group]].reset_index(drop=True)
        cut = pd.concat([labels, cut], axis=1)[cut["forecasts"] > 0]
        return cut.sort_values([*columns, "relative_skill"], ignore_index=True)


class _Arena:
    """The forecasts that count in a ranking, as arrays."""

    def __init__(self, rows: pd.DataFrame, baseline: str | None, metric: str) -> None:
        codes, names = pd.factorize(rows["model"], sort=True)
        # A model that shares no task is still shown, with all its forecasts.
        lone = np.bincount(codes, rows["ranked"]) == 0
        kept = rows["ranked"].to_numpy() | lone[codes]
        self.rows = rows if kept.all() else rows[kept]
        self.codes, self.models = codes[kept], np.asarray(names, object)
        self.tasks = number_rows([self.rows["task"]], len(self.rows))
        self.baseline = names.get_loc(baseline) if baseline in names else None
        others = [name for name in METRICS if name != metric and name != "wis" and name in rows]
        self.kinds = [metric, f"{metric}_log", *others]
        self.values = {name: self.rows[name].to_numpy() for name in rows.select_dtypes(float)}

    def sums(self, rows: np.ndarray, kinds: list[str]) -> np.ndarray:
        scores = np.array([self.values[kind][rows] for kind in kinds])
        return skill.pair_sums(self.codes[rows], self.tasks[rows], scores, len(self.models))

    def table(self, rows: np.ndarray, sums: np.ndarray, means: tuple[str, ...]) -> dict[str, Any]:
        """The columns of the ranking on these rows, whose `skill.pair_sums` are `sums`."""
        codes, count = self.codes[rows], len(self.models)
        names = ["relative_skill", "relative_skill_log", *(f"relative_{k}" for k in self.kinds[2:])]
        table: dict[str, Any] = {"model": self.models}
        for name, own in zip(names, sums, strict=False):
            table[name] = np.full(count, np.nan)
            if self.baseline is not None:
                found = skill.relative_skill(own, self.baseline)
                table[name] = np.where(skill.linked(own, self.baseline), found, np.nan)
        table["forecasts"] = np.bincount(codes, minlength=count)
        table["share"] = table["forecasts"] / np.count_nonzero(np.bincount(self.tasks[rows]))
        for name in filter(self.values.__contains__, means):
            table[name] = _mean_of_each(codes, self.values[name][rows], count)
        for name, own in zip(("relative_wis", "relative_wis_log"), sums, strict=False):
            table[name] = np.full(count, np.nan)
            if self.baseline is not None and self.kinds[0] == "wis":
                with np.errstate(divide="ignore", invalid="ignore"):
                    table[name] = own[:, self.baseline] / own[self.baseline]
        return table

    def on_common_tasks(self) -> np.ndarray:
        """Each model's mean score on the tasks that every model with such scores forecast."""
        scores = self.values[self.kinds[0]]
        known = ~np.isnan(scores)
        models = np.count_nonzero(np.bincount(self.codes, known))
        common = (np.bincount(self.tasks, known) == models)[self.tasks]
        return _mean_of_each(self.codes[common], scores[common], len(self.models))


def _groups(numbers: np.ndarray) -> list[np.ndarray]:
    """The rows of each of the numbers 0, 1, 2, …"""
    small = numbers.astype(np.min_scalar_type(numbers.max()))  # these are sorted by counting
    return np.split(np.argsort(small, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])


def _mean_of_each(codes: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    if (gaps := np.isnan(values)).any():
        codes, values = codes[~gaps], values[~gaps]
    sizes = np.bincount(codes, minlength=count)
    return np.bincount(codes, values, count) / np.where(sizes, sizes, np.nan)


def _means(scores: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Relative WIS is a ratio of sums, over the forecasts that the baseline made too."""
    shared = scores["wis"].notna() & scores["baseline_wis"].notna()
    paired = scores[["wis", "wis_log", "baseline_wis", "baseline_wis_log"]].where(shared)
    keys = [scores[name] for name in by]
    groups, sums = scores.groupby(keys), paired.groupby(keys).sum()
    relative = {f"relative_{s}": sums[s] / sums[f"baseline_{s}"] for s in ("wis", "wis_log")}
    means = groups[[name for name in _MEANS if name in scores]].mean()
    return means.assign(**relative, forecasts=groups.size())
