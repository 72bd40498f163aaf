"""A runner that notes which networks it trains, so that a peer can train the same."""

import collections
import dataclasses
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks.networks.workloads import Workload
from covjax import CNN, GRU, LSTM, MLP, Runner
from covjax.execution import Job
from covjax.execution.stacks import Shared, train_chunk
from covjax.models import Experts


@dataclasses.dataclass
class Recorder(Runner):
    """`fits` holds each fit's batches in an epoch, and the epochs that it ran."""

    fits: dict[Workload, list[tuple[int, int]]] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(list)
    )

    def stream(self, jobs: Sequence[Job], label: str) -> Iterator[Any]:
        for index, leaves in super().stream(jobs, label):
            job = jobs[index]
            if job.function is train_chunk and (kind := _kind(job.shared)):
                sizes = [int(job.shared.arrays.one(i).rows.size) for i in job.chunk.members]
                batches = [-(-size // job.shared.blueprint.recipe.batch_size) for size in sizes]
                epochs = [leaf for leaf in leaves if leaf.dtype.kind == "i"][-1]  # a Fit's last
                self.fits[kind] += zip(batches, epochs.tolist(), strict=True)
            yield index, leaves

    def workloads(self) -> list[Workload]:
        """Like networks as one workload, which suits an ensemble better than their real order."""
        found = []
        for kind, fits in self.fits.items():
            epochs = round(statistics.mean(ran for _, ran in fits))
            batches = round(statistics.mean(map(math.prod, fits)) / epochs)
            found.append(kind._replace(models=len(fits), epochs=epochs, batches=batches))
        return found


def _kind(shared: Shared) -> Workload | None:
    recipe, module = shared.blueprint.recipe, shared.blueprint.recipe.module
    if not isinstance(module, MLP | CNN | LSTM | GRU | Experts) or not recipe.batch_size:
        return None
    _, *middle, features = shared.arrays.one(0).inputs.shape
    batch, window = recipe.batch_size, math.prod(middle)
    if isinstance(module, Experts):  # as the perceptron within; its rows come in pieces
        sizes = (module.width,), features, batch * window, 0, 1, 2 * module.branches + 2
    elif isinstance(module, MLP):
        sizes = module.hidden, features * window, batch, 0, 1, module.outputs or 1
    else:
        hidden = module.filters if isinstance(module, CNN) else module.hidden
        sizes = hidden, features, batch, 0, window, module.outputs or 1
    network = "mlp" if isinstance(module, Experts) else type(module).__name__.lower()
    return Workload(network, *sizes, epochs=recipe.epochs)
