"""Each forecast's scores, whichever of quantiles, samples and points it gives."""

from collections.abc import Iterator

import numpy as np

from covjax.analyses.score.gathering import SCORED_KINDS, Block
from covjax.metrics import SCORES, interval_scores, point_scores, sample_scores
from covjax.threads import in_threads

ALL_SCORES = (*SCORES, "crps", "crps_log", "absolute_error_log")

_PIECE_VALUES = 2**16  # so that the temporaries stay in the processor's cache


def score_blocks(blocks: list[Block], outcomes: np.ndarray) -> dict[str, np.ndarray]:
    """Every score for each forecast, NaN where it has none, and whether its quantiles `cross`.

    Where several kinds give a score, such as the median's error, quantiles come first.
    """
    sampled = any(block.kind == "sample" for block in blocks)
    names = [name for name in ALL_SCORES if sampled or not name.startswith("crps")]
    scores = dict(
        zip(names, in_threads(lambda _: np.full(len(outcomes), np.nan), names), strict=True)
    )
    scores["cross"] = np.zeros(len(outcomes), bool)

    def fill(block: Block) -> None:
        for rows, values in _pieces(block, outcomes):
            for name, found in _scores(block, outcomes[rows], values).items():
                scores[name][rows] = found

    for kind in reversed(SCORED_KINDS):
        in_threads(fill, [block for block in blocks if block.kind == kind])
    return scores


def _pieces(block: Block, outcomes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    size = max(_PIECE_VALUES // block.values.shape[1], 1)
    for start in range(0, len(block.rows), size):
        rows, values = block.rows[start : start + size], block.values[start : start + size]
        known = ~np.isnan(outcomes[rows])
        yield (rows, values) if known.all() else (rows[known], values[known])


def _scores(block: Block, observed: np.ndarray, values: np.ndarray) -> dict[str, np.ndarray]:
    if block.kind == "sample":
        return sample_scores(observed, values)
    if block.levels is None:
        return point_scores(observed, values[:, 0])
    if not block.has_intervals:
        return {}
    found = interval_scores(observed, values, block.levels)
    if 0.5 in block.levels:
        found |= point_scores(observed, values[:, len(block.levels) // 2])
    cross = values[:, 1:] < values[:, :-1]
    # A score that these levels cannot give must not hide that of the samples.
    given = {name: own for name, own in found.items() if not np.isnan(own[:1]).any()}
    if cross.any():
        given["cross"] = np.asarray(cross.any(axis=1))
    return given
