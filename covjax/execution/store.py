"""Finished chunks on disk, so that a broken run can be resumed."""

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from covjax.writing import whole

_CHECKSUM_BYTES = hashlib.sha256().digest_size


@dataclasses.dataclass
class Store:
    """A folder of chunks for one run. The caller vouches that code and settings are unchanged.

    A chunk is known by the place of its call in the run and by the values that it was given, so
    one from another chunk plan is never mistaken for it.
    """

    folder: Path
    _calls: int = dataclasses.field(default=0, init=False)

    def names(self, label: str, jobs: Sequence[Any]) -> list[str]:
        self._calls += 1
        common = {id(job.shared): job.shared for job in jobs}
        shared = {key: _digest(value) for key, value in common.items()}
        return [
            f"{self._calls}-{i}-{_digest((label, shared[id(job.shared)], job.chunk))}"
            for i, job in enumerate(jobs)
        ]

    def get(self, name: str) -> list[np.ndarray] | None:
        """The chunk's arrays, or None if it is missing or damaged and must be computed again."""
        if not (path := self.folder / name).exists():
            return None
        stored = path.read_bytes()
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() != checksum:
            return None
        arrays = safetensors.numpy.load(content)
        return [arrays[str(i)] for i in range(len(arrays))]

    def put(self, name: str, arrays: list[np.ndarray]) -> None:
        """Keep a chunk. It appears whole or not at all."""
        named = {str(i): np.asarray(array, order="C") for i, array in enumerate(arrays)}
        content = safetensors.numpy.save(named)
        with whole(self.folder / name) as draft:
            draft.write_bytes(hashlib.sha256(content).digest() + content)


def _digest(tree: Any) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        array = np.asarray(leaf)
        if array.dtype != object:  # an object's bytes are its address, which differs each run
            digest.update(array.tobytes())
    return digest.hexdigest()[:32]
