"""Several networks' predictions for a table of any size."""

import dataclasses

import jax
import numpy as np

from covjax.errors import InputError
from covjax.execution.devices import TracingSettings
from covjax.execution.readings import Readings, readings_of
from covjax.execution.runner import Worker
from covjax.execution.sweep import Sweep
from covjax.threads import in_threads
from covjax.training import Fit, Network
from covjax.training.network import Data, PyTree, count_rows, has_separate_rows, narrowed, take

# A network predicts at most this many rows in one call, which bounds its memory. A judgement.
_SLAB_ROWS = 65_536


@dataclasses.dataclass(frozen=True)
class _TracedPrediction:
    """`Network.predict`, which is compiled again once a variable that the module reads changes."""

    readings: Readings

    def __call__(self, network: Network, inputs: PyTree) -> PyTree:
        return Network.predict(network, inputs)


def predict_many(networks: Network | Sweep, inputs: Data) -> PyTree:
    """Predict a table of any size with each of several networks, on every core.

    Each thread holds one network and one slab of rows at a time. Unlike `Fit.predict`, a second
    call compiles nothing.

    Args:
        networks: what `fit_many` gave, or a part of it.
        inputs: (rows, ...), laid out as in training.

    Returns:
        A NumPy array of (networks, rows, ...), in the targets' units.

    Example:
        >>> import optax
        >>> from covjax import MLP, Recipe, Variant, fit_many, losses
        >>> x = np.linspace(-1, 1, 64)[:, None]
        >>> recipe = Recipe(MLP(hidden=()), losses.squared, optax.sgd(0.2), epochs=50)
        >>> fits = fit_many(recipe, x, x[:, 0], [*map(Variant, range(3))])
        >>> predict_many(fits, x[:10]).shape
        (3, 10)
    """
    if isinstance(networks, Sweep):
        return networks.collect(lambda alike: predict_many(alike, inputs))
    if isinstance(networks, Fit) and not np.ndim(networks.status):
        raise InputError("predict_many takes several fits; for this one, call its predict")
    worker, total = Worker(jax.local_devices()[0]), count_rows(inputs)
    inputs = narrowed(jax.device_get(inputs))
    module, settings = networks.module, TracingSettings.current()
    # With few sizes there are few compilations, but the filler could reach a user's model.
    size = min(_SLAB_ROWS, 1 << (total - 1).bit_length() if has_separate_rows(module) else total)
    slabs = [take(inputs, np.arange(row, row + size) % total) for row in range(0, total, size)]
    predictor = _TracedPrediction(readings_of(module))

    def predict(position: int) -> PyTree:
        with settings.applied():
            network = narrowed(networks[position])
            parts = jax.device_get([worker.call(predictor, network, x) for x in slabs])
        return jax.tree.map(lambda *slab: np.concatenate(slab)[:total], *parts)

    each = in_threads(predict, range(count_rows(networks.params)))
    return jax.tree.map(lambda *leaves: np.stack(leaves), *each)
