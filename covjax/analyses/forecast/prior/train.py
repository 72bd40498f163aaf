"""Train the networks that ship with covjax, on simulations alone.

python -m covjax.analyses.forecast.prior.train [--out FOLDER] [--only week] [--share 0.1]
"""

import argparse
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from covjax.analyses.forecast.prior.examples import Followed, draw_examples
from covjax.analyses.forecast.prior.network import NETWORKS, WEIGHTS, write_weights
from covjax.metrics import LEVELS, quantile_score
from covjax.training import Recipe, Variant, advance, init

# Each round draws new examples and passes over them twice, since drawing costs as much as a pass.
ROUNDS = {"week": 60, "day": 14, "month": 8}
_EXAMPLES = 2**17
_PASSES = 2
_BATCH = 512


def _loss(predictions: np.ndarray, targets: Followed) -> np.ndarray:
    scores = quantile_score(targets.growth, predictions, LEVELS.astype(np.float32))
    return scores * targets.weights[..., None]


def pretrain(period: str, rounds: int, examples: int = _EXAMPLES) -> Any:
    """The parameters of the network for "day", "week" or "month". The same arguments repeat it."""
    steps = rounds * _PASSES * examples // _BATCH
    rate = optax.warmup_cosine_decay_schedule(0, 3e-3, steps // 30, steps, 2e-5)
    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.adamw(rate, weight_decay=0.03))
    recipe = Recipe(NETWORKS[period], _loss, optimizer, rounds * _PASSES, _BATCH)
    variant = Variant(("prior", period))
    train_on = jax.jit(lambda state, data: advance(state, _PASSES, recipe, variant, *data))
    data = draw_examples(period, examples, seed=0)
    state = jax.jit(lambda data: init(recipe, variant, *data))(data)
    for done in range(1, rounds + 1):
        state = train_on(state, data)
        loss = float(state.loss)
        print(f"{period} {done}/{rounds}: loss {loss:.4f}, {time.process_time():.0f} CPU seconds")
        if not np.isfinite(loss):
            raise FloatingPointError(f"The network for {period}s diverged.")
        if done < rounds:
            data = draw_examples(period, examples, seed=done)
    return state.network.params


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    parser.add_argument("--only", choices=ROUNDS, action="append")
    parser.add_argument("--share", type=float, default=1, help="of the full training, for trials")
    options = parser.parse_args()
    for period in options.only or ROUNDS:
        params = pretrain(period, max(round(options.share * ROUNDS[period]), 1))
        write_weights(params, period, options.out)


if __name__ == "__main__":
    main()
