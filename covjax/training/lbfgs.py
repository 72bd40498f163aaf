"""L-BFGS as a sequence of single gradient evaluations."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

# SciPy's constants: the Wolfe conditions, trials per line search, and the least relative gain.
_DECREASE, _CURVATURE, _MAX_TRIALS, _MIN_GAIN = 1e-3, 0.9, 20, 2.2e-9


class _Point(NamedTuple):
    position: Array
    gradient: Array
    loss: Array


class _Memory(NamedTuple):
    """The latest steps S and changes of gradient Y, a row each, in a ring.

    With R the part of S Yᵀ in which the step is no newer than the change, the two-loop
    recursion is a few products with R⁻¹ (Byrd, Nocedal and Schnabel, 1994).
    """

    steps: Array
    changes: Array
    inverse: Array
    curvatures: Array
    scale: Array
    added: Array

    def add(self, step: Array, change: Array, wanted: Array) -> "_Memory":
        """Put a pair in the oldest one's place. R⁻¹ loses a row and a column, and gains one."""
        curvature, length = jnp.stack([step, change]) @ change
        wanted &= curvature > 0
        slot = self.added % len(self.steps)
        here = jnp.arange(len(self.steps)) == slot
        steps = self.steps.at[slot].set(jnp.where(wanted, step, self.steps[slot]))
        changes = self.changes.at[slot].set(jnp.where(wanted, change, self.changes[slot]))
        kept = jnp.where(here[None] | here[:, None], 0, self.inverse)
        column = jnp.where(here, 1, -kept @ (steps @ change)) / curvature
        return _Memory(
            steps,
            changes,
            jnp.where(wanted, jnp.where(here[None], column[:, None], kept), self.inverse),
            jnp.where(wanted & here, curvature, self.curvatures),
            jnp.where(wanted, curvature / length, self.scale),
            self.added + wanted,
        )

    def direction(self, gradient: Array) -> Array:
        """Minus the approximate inverse Hessian times `gradient`; at first, of unit length."""
        scale = jnp.where(self.added > 0, self.scale, jax.lax.rsqrt(gradient @ gradient))
        first = self.inverse @ (self.steps @ gradient)
        scaled = scale * (gradient - first @ self.changes)
        second = (self.curvatures * first - self.changes @ scaled) @ self.inverse
        return -(scaled + second @ self.steps)


class _LineSearch(NamedTuple):
    """The step length on trial, between one known to be too short and one too long."""

    length: Any = 1.0
    short: Any = 0.0
    long: Any = jnp.inf
    trials: Any = 0.0

    def retry(self, too_long: Array, rise: Array, slope: Array) -> "_LineSearch":
        """Shorten to the lowest point of a parabola; or bisect, or lengthen fourfold."""
        short = jnp.where(too_long, self.short, self.length)
        long = jnp.where(too_long, self.length, self.long)
        lowest = jnp.fmin(jnp.fmax(slope / (2 * (slope - rise)), 0.1), 0.5) * self.length
        length = jnp.where(short > 0, jnp.minimum((short + long) / 2, 4 * short), lowest)
        return _LineSearch(length, short, long, self.trials + 1)


class LBFGSState(NamedTuple):
    """`accepted` is the best point so far. Once `finished`, the parameters are that point's."""

    accepted: _Point
    memory: _Memory
    search: _LineSearch
    iterations: Array
    evaluations: Array
    finished: Array

    def accepted_params(self, like: Any) -> Any:
        """The best point, laid out `like` the parameters."""
        return ravel_pytree(like)[1](self.accepted.position)


def find_state(opt_state: Any) -> LBFGSState | None:
    """The state of `lbfgs` in an optimiser's state, also inside `optax.chain` and the like."""
    nodes = jax.tree.leaves(opt_state, is_leaf=lambda node: isinstance(node, LBFGSState))
    return next((node for node in nodes if isinstance(node, LBFGSState)), None)


def lbfgs(
    max_iterations: ArrayLike = 200,
    max_evaluations: ArrayLike = 15_000,
    tolerance: ArrayLike = 1e-4,
    memory_size: int = 10,
) -> optax.GradientTransformationExtraArgs:
    """Full-batch L-BFGS with a Wolfe line search and the stopping rule of SciPy's L-BFGS-B.

    Each update judges one trial point and moves to the next, so an epoch is one evaluation,
    and a fit that runs out of epochs gives the last point that was accepted. Unlike
    `optax.lbfgs` it has no inner loop: the gradient is compiled once, and under `vmap` no fit
    waits for another's line search. The fit ends when no element of the gradient exceeds
    `tolerance`.
    """

    def init(params: Any) -> LBFGSState:
        position, zero = ravel_pytree(params)[0], jnp.int32(0)
        pairs, square = jnp.zeros((memory_size, len(position))), jnp.zeros((memory_size,) * 2)
        return LBFGSState(
            _Point(position, jnp.zeros_like(position), jnp.full((), jnp.inf, position.dtype)),
            _Memory(pairs, pairs, square, square[0], square[0, 0], zero),
            _LineSearch(*jnp.array(_LineSearch())),
            iterations=zero,
            evaluations=zero,
            finished=jnp.array(False),
        )

    @jax.default_matmul_precision("highest")
    def update(grads: Any, state: LBFGSState, params: Any, *, value: Array, **_: Any) -> Any:
        position, unravel = ravel_pytree(params)
        state, settled = _judge(state, _Point(position, ravel_pytree(grads)[0], value))
        point = state.accepted
        finished = (
            settled
            | (jnp.abs(point.gradient).max() <= tolerance)
            | (state.iterations >= max_iterations)
            | (state.evaluations >= max_evaluations)
        )
        step = jnp.where(finished, 0, state.search.length * state.memory.direction(point.gradient))
        return unravel(point.position - position + step), state._replace(finished=finished)

    return optax.GradientTransformationExtraArgs(init, update)


def _judge(state: LBFGSState, trial: _Point) -> tuple[LBFGSState, Array]:
    """Accept the trial or go on searching. Also says whether the loss has stopped falling."""
    last, first = state.accepted, state.evaluations == 0
    step, rise = trial.position - last.position, trial.loss - last.loss
    slope, new_slope = jnp.stack([last.gradient, trial.gradient]) @ step
    fell = rise <= jnp.minimum(_DECREASE * slope, 0)  # false for a loss that overflowed
    exhausted = state.search.trials + 1 >= _MAX_TRIALS
    accept = first | (fell & ((new_slope >= _CURVATURE * slope) | exhausted))
    point, search = optax.tree.where(
        accept, (trial, _LineSearch()), (last, state.search.retry(~fell, rise, slope))
    )
    state = state._replace(
        accepted=point,
        memory=state.memory.add(step, trial.gradient - last.gradient, accept),
        search=search,
        iterations=state.iterations + (accept & ~first),
        evaluations=state.evaluations + 1,
    )
    return state, jnp.where(accept, -rise <= _MIN_GAIN * jnp.maximum(trial.loss, 1), exhausted)
