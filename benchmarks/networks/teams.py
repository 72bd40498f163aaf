"""Contenders in processes of their own, which keep what they have compiled."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from benchmarks.networks.peers import by_keras, by_torch_ensemble, by_torch_layers
from benchmarks.networks.workloads import Train, Workload, by_covjax

CONTENDERS = {
    "covjax": by_covjax,
    "PyTorch, compiled ensemble": functools.partial(by_torch_ensemble, compiled=True),
    "PyTorch, eager ensemble": functools.partial(by_torch_ensemble, compiled=False),
    "PyTorch, own layers": by_torch_layers,
    "Keras": by_keras,
}


class Team:
    """Processes that each train all of a workload, at the same time."""

    def __init__(self, processes: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._pools = [ProcessPoolExecutor(1, context) for _ in range(processes)]

    def train(self, contender: str, work: Workload) -> int:
        """The model-steps taken. The first call with these arguments includes their set-up."""
        jobs = [pool.submit(_train, contender, work) for pool in self._pools]
        return sum(job.result() for job in jobs)

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown()


@functools.cache
def _set_up(contender: str, work: Workload) -> Train:
    return CONTENDERS[contender](work)


def _train(contender: str, work: Workload) -> int:
    return _set_up(contender, work)()
