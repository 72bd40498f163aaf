"""The table that hubs publish, overall and within horizons, rounds or locations."""

import functools

import numpy as np
import pandas as pd

from covjax.analyses.score import skill
from covjax.analyses.score.gathering import first_rows, number_rows
from covjax.analyses.score.levels import SHARED
from covjax.metrics import SCORES
from covjax.threads import in_threads

METRICS = ("wis", "crps", "absolute_error")
"""What can be ranked, best first."""
MEANS = (*SCORES, "crps", SHARED["wis"])


class League:
    """The forecasts that count in a ranking: those whose task another model has too.

    A model that shares no task is still shown, with all its forecasts.

    Attributes:
        tasks: for each task, the position of one of its forecasts among the given rows.
    """

    def __init__(self, rows: pd.DataFrame, baseline: str | None, metric: str) -> None:
        model, ranked = number_rows([rows["model"]], len(rows)), rows["ranked"].to_numpy()
        self.models = list(rows["model"].iloc[first_rows(model)])
        self.baseline = self.models.index(baseline) if baseline in self.models else None
        kept = ranked if ranked.all() else ranked | (np.bincount(model, ranked) == 0)[model]
        counted = slice(None) if kept.all() else kept
        self._model = model[counted]
        self._task = number_rows([rows["task"].to_numpy()[counted]], len(self._model))
        self.tasks = np.flatnonzero(kept)[first_rows(self._task)]
        others = [name for name in METRICS[1:] if name != metric and name in rows]
        # Each score that is ranked, and the name of its relative skill.
        plain, logs = (
            SHARED[name] if SHARED.get(name) in rows else name for name in (metric, f"{metric}_log")
        )
        self._skills = {plain: "relative_skill", logs: "relative_skill_log"}
        self._skills |= {name: f"relative_{name}" for name in others}
        wanted = dict.fromkeys([*self._skills, *(name for name in MEANS if name in rows)])
        self._scores = {name: rows[name].to_numpy()[counted] for name in wanted}
        self._metric, self._ranked_score = metric, plain

    def overall(self, rounds: pd.Series, seed: int) -> pd.DataFrame:
        """A row for each model, best first. `rounds` holds each task's."""
        sums = self._pair_sums(number_rows([rounds], len(rounds)), list(self._skills))
        table = self._table(np.zeros(len(rounds), int), sums.sum(0, keepdims=True))
        interval = np.full((2, len(self.models)), np.nan)
        if self.baseline is not None and len(sums) >= skill.FEWEST_ROUNDS:
            interval = skill.skill_interval(sums[:, 0], self.baseline, seed)
        low, high = np.where(table["relative_skill"].isna(), np.nan, interval)
        table.insert(2, "low", low)
        table.insert(3, "high", high)
        table["common"] = self._on_common_tasks()
        return table.sort_values(["relative_skill", self._metric], ignore_index=True)

    def within(self, labels: pd.DataFrame) -> pd.DataFrame:
        """A row for each model within each distinct row of `labels`, which has each task's."""
        group = number_rows((labels[name] for name in labels), len(labels))
        table = self._table(group, self._pair_sums(group, list(self._skills)[:2]))
        names = labels.iloc[first_rows(group).repeat(len(self.models))].reset_index(drop=True)
        table = pd.concat([names, table], axis=1)[table["forecasts"] > 0]
        return table.sort_values([*labels, "relative_skill"], ignore_index=True)

    def _pair_sums(self, group: np.ndarray, names: list[str]) -> np.ndarray:
        """`skill.pair_sums` within each `group` of tasks: (groups, names, own, other)."""
        column = pd.Series(group).groupby(group).cumcount().to_numpy()
        # In a narrow integer type, NumPy's stable sort takes linear time.
        of_row = group.astype(np.min_scalar_type(group.max()))[self._task]
        order = np.argsort(of_row, kind="stable")

        def sums(rows: np.ndarray) -> np.ndarray:
            scores = np.array([self._scores[name][rows] for name in names])
            models, tasks = self._model[rows], column[self._task[rows]]
            return skill.pair_sums(models, tasks, scores, len(self.models))

        return np.array(in_threads(sums, np.split(order, np.cumsum(np.bincount(of_row))[:-1])))

    def _table(self, group: np.ndarray, sums: np.ndarray) -> pd.DataFrame:
        """A row for each group of tasks and each model."""
        count, size = len(self.models), len(sums) * len(self.models)
        row = (group * count)[self._task] + self._model
        forecasts, nothing = np.bincount(row, minlength=size), np.full(size, np.nan)
        table = {"model": np.tile(np.array(self.models, object), len(sums))}
        for name, own in zip(self._skills.values(), sums.swapaxes(0, 1), strict=False):
            table[name] = nothing
            if self.baseline is not None:
                found, linked = (
                    f(own, self.baseline) for f in (skill.relative_skill, skill.linked)
                )
                table[name] = np.where(linked, found, np.nan).ravel()
        table |= {"forecasts": forecasts, "share": forecasts / np.bincount(group).repeat(count)}
        means = [name for name in MEANS if name in self._scores]
        mean = functools.partial(_mean_of_each, row, sizes=forecasts)
        table |= zip(means, in_threads(mean, map(self._scores.__getitem__, means)), strict=True)
        for name, own in zip(
            ("relative_wis", "relative_wis_log"), sums.swapaxes(0, 1), strict=False
        ):
            table[name] = nothing
            if self.baseline is not None and self._metric == "wis":
                with np.errstate(divide="ignore", invalid="ignore"):
                    table[name] = (own[:, :, self.baseline] / own[:, self.baseline]).ravel()
        return pd.DataFrame(table)

    def _on_common_tasks(self) -> np.ndarray:
        """Each model's mean score on the tasks that every model with such scores forecast."""
        scores = self._scores[self._ranked_score]
        known = ~np.isnan(scores)
        entrants = np.count_nonzero(np.bincount(self._model, known))
        common = (np.bincount(self._task, known) == entrants)[self._task]
        sizes = np.bincount(self._model[common], minlength=len(self.models))
        return _mean_of_each(self._model[common], scores[common], sizes)


def _mean_of_each(groups: np.ndarray, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The mean of each group's values that are not NaN. `sizes` counts them all."""
    if (gaps := np.isnan(values)).any():
        groups, values = groups[~gaps], values[~gaps]
        sizes = np.bincount(groups, minlength=len(sizes))
    return np.bincount(groups, values, len(sizes)) / np.where(sizes, sizes, np.nan)
