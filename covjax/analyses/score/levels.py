"""The WIS on the quantile levels that all of a task's forecasts have.

The WIS is a mean over levels, and extreme levels cost little. So the same forecast scores lower if
it lists more of its tails, and only scores on the same levels can be ranked.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from covjax.analyses.score.gathering import Block, first_rows, level_sets, number_rows
from covjax.analyses.score.scoring import score_blocks

SHARED = {"wis": "shared_wis", "wis_log": "shared_wis_log"}
"""The column that holds each score on the shared levels."""


class SharedLevels(NamedTuple):
    """`held` is (forecasts, `levels`): whether all forecasts of that one's task have the level."""

    levels: np.ndarray
    held: np.ndarray

    def scores(self, blocks: list[Block], outcomes: np.ndarray) -> dict[str, np.ndarray]:
        """The `SHARED` columns for these forecasts, whose quantiles include the shared levels."""
        cut = [piece for block in blocks if block.has_intervals for piece in self._cut(block)]
        found = score_blocks(cut, outcomes)
        return {column: found[name] for name, column in SHARED.items()}

    def _cut(self, block: Block) -> Iterator[Block]:
        assert block.levels is not None
        kept = self.held[block.rows][:, np.searchsorted(self.levels, block.levels)]
        pattern = number_rows(np.packbits(kept, axis=1).T, len(kept))
        for number, first in enumerate(first_rows(pattern)):
            own, columns = pattern == number, kept[first]
            if columns.any():
                values = block.values[own][:, columns]
                yield Block(block.kind, block.rows[own], values, block.levels[columns])


def shared_levels(blocks: list[Block], tasks: np.ndarray) -> SharedLevels:
    """The levels that forecasts share. `tasks` holds each forecast's, as a number."""
    levels = np.unique([level for own in level_sets(blocks) for level in own])
    tasks = number_rows([tasks], len(tasks))
    held = np.ones((tasks.max() + 1, len(levels)), bool)
    for block in blocks:
        if block.levels is not None and block.has_intervals:
            held[tasks[block.rows]] &= np.isin(levels, block.levels)
    return SharedLevels(levels, held[tasks])
