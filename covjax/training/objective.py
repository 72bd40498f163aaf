"""What training minimises: the mean loss on a batch, and the penalties."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from covjax.errors import InputError
from covjax.losses import residuals
from covjax.models.sequence import without_bias_row
from covjax.training.batches import Batch
from covjax.training.hyper import Hyper, arguments_for
from covjax.training.modules import Applied
from covjax.training.network import Network, PyTree
from covjax.training.recipe import Recipe, Variant
from covjax.training.scaling import scaled


def objective(
    recipe: Recipe, variant: Variant, hyper: Hyper, network: Network, batch: Batch, key: Array
) -> tuple[Array, Applied]:
    """The penalised loss of a batch in training mode, and what the module gave."""
    applied = network.apply(batch.inputs, key, bfloat16=recipe.precision == "bfloat16")
    value = mean_loss(recipe, variant, hyper, network, batch, applied.outputs)
    if "l2" in hyper:
        value += hyper["l2"] / 2 * _squared_weights(network)
    if recipe.penalty is not None:
        offered = {**hyper, "num_rows": variant.rows.size, "sown": applied.sown}
        penalty = recipe.penalty(network.params, **arguments_for(recipe.penalty, offered))
        if jnp.ndim(penalty):
            raise InputError(f"the penalty must be one number, not shape {jnp.shape(penalty)}")
        value += penalty
    return value, applied


def mean_loss(
    recipe: Recipe, variant: Variant, hyper: Hyper, network: Network, batch: Batch, outputs: PyTree
) -> Array:
    """The loss of `outputs`, averaged over the real rows of their batch."""
    targets = scaled(network.target_scaler, batch.targets)
    if _differ_by_a_unit_axis(outputs, targets):
        residuals(outputs, targets)  # refuses them, which a user's own loss may not do
    losses = recipe.loss(outputs, targets, **arguments_for(recipe.loss, hyper))
    if jnp.ndim(losses) == 0 and variant.weights is None:
        return losses
    if jnp.shape(losses)[:1] != batch.weights.shape:
        raise InputError(f"the loss must give a value for each row, not shape {jnp.shape(losses)}")
    if losses.ndim > 1:
        losses = losses.reshape(len(losses), -1).mean(1)
    return jnp.sum(losses * batch.weights)


def _differ_by_a_unit_axis(a: Any, b: Any) -> bool:
    if not (isinstance(a, jax.Array) and isinstance(b, jax.Array)):
        return False
    return a.shape == (*b.shape, 1) or b.shape == (*a.shape, 1)


def _squared_weights(network: Network) -> Array | float:
    """Weights are the parameters with several axes, unless they are called "bias"."""
    if hasattr(network.module, "squared_weights"):
        return network.module.squared_weights(network.params)
    named = jax.tree.leaves_with_path(without_bias_row(network.params))
    return sum(
        jnp.vdot(leaf, leaf)
        for path, leaf in named
        if leaf.ndim > 1 and jax.tree_util.keystr(path[-1:], simple=True) != "bias"
    )
