"""What `covjax.score` gives back."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import pandas as pd

from covjax.analyses.score.ranking import MEANS, League
from covjax.data.usage import Usage
from covjax.results import Result


@dataclasses.dataclass(frozen=True, repr=False)
class Scores(Result):
    """The scores of each forecast, the ranking, and what became of everything else.

    Attributes:
        rows: `scores`, but with its texts as categories, which take far less memory.
        computed: the `scores` of a baseline that covjax computed, or no rows.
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

    reported_by = "reports.score:report"

    rows: pd.DataFrame
    computed: pd.DataFrame
    baseline: str | None
    metric: str
    counts: dict[str, int]
    left_out: dict[str, str]
    skipped: dict[str, str]
    notes: list[str]
    data: dict[str, Any]
    own: list[str]
    usage: Usage | None = None
    seed: int = 0
    hashes: Callable[[], dict[str, str]] = dict

    @functools.cached_property
    def scores(self) -> pd.DataFrame:
        """A row per forecast. Those of one `task` answer one question from the same data.

        `baseline_wis` is the baseline's score there, and `ranked` says whether the forecast counts
        in the ranking, because another model has the task too.
        """
        return _with_texts(self.rows)

    def by(self, *columns: str) -> pd.DataFrame:
        """Each model's means over all its own forecasts, within columns such as "horizon"."""
        return _means(
            self.scores, [self.scores[name] for name in ("model", *columns)]
        ).reset_index()

    def ranking(self, *columns: str) -> pd.DataFrame:
        """The table that hubs publish, best first, overall or within columns such as "horizon".

        It counts the tasks that at least two models forecast.

        Returns:
            A row for each model and value of the columns. `relative_skill` and
            `relative_skill_log` are pairwise, over the baseline's; lower is better. `share` is
            the model's share of the tasks. The overall table has the 95% interval of the skill in
            `low` and `high`, and each model's score on the tasks that all forecast in `common`.
        """
        if not columns:
            return self._overall.copy()
        return self._league.within(self._tasks[list(columns)])

    def summary(self) -> dict[str, Any]:
        """The top-level scores are over all forecasts but the baseline's."""
        others = (self.rows["model"] != self.baseline).to_numpy()
        own = self.rows.filter([*MEANS, "baseline_wis", "baseline_wis_log"])
        overall = _means(own, [pd.Series(others, dtype="category")]).tail(1)
        return {
            "data": self.data,
            "used": self.usage and self.usage.summary(),
            **overall.to_dict("records")[0],
            "baseline": self.baseline,
            "metric": self.metric,
            "tasks": len(self._tasks),
            "rounds": self._tasks["round"].nunique(),
            "models": self._overall.set_index("model").to_dict("index"),
            "counts": self.counts,
            "left_out": self.left_out,
            "skipped_files": self.skipped,
        }

    @functools.cached_property
    def _overall(self) -> pd.DataFrame:
        return self._league.overall(self._tasks["round"], self.seed)

    @functools.cached_property
    def _league(self) -> League:
        rows = self.rows
        if len(self.computed):
            rows = pd.concat([self.scores, self.computed], ignore_index=True)
        return League(rows, self.baseline, self.metric)

    @functools.cached_property
    def _tasks(self) -> pd.DataFrame:
        """A forecast of each ranked task. None of them is by the computed baseline."""
        return _with_texts(self.rows.iloc[self._league.tasks])


def _with_texts(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with their categories as plain text."""
    texts = {
        name: pd.array(column.cat.categories, "str").take(column.cat.codes.to_numpy())
        for name, column in rows.select_dtypes("category").items()
    }
    return rows.assign(**texts)


def _means(scores: pd.DataFrame, keys: list[pd.Series]) -> pd.DataFrame:
    """Relative WIS is a ratio of sums, over the forecasts that the baseline made too."""
    shared = scores["wis"].notna() & scores["baseline_wis"].notna()
    paired = scores[["wis", "wis_log", "baseline_wis", "baseline_wis_log"]].where(shared)
    groups, sums = scores.groupby(keys), paired.groupby(keys).sum()
    relative = {f"relative_{s}": sums[s] / sums[f"baseline_{s}"] for s in ("wis", "wis_log")}
    means = groups[[name for name in MEANS if name in scores]].mean()
    return means.assign(**relative, forecasts=groups.size())
