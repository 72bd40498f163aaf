"""Reading a training step's kernels, and the bytes that they move, from a compiled program."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

# These start no kernel.
_FREE = {"parameter", "get-tuple-element", "tuple", "bitcast", "constant", "opt-barrier"}
# These read only as much of their first operand as they give.
_SLICES = {"slice", "dynamic-slice", "gather"}
_COMPUTATION = re.compile(r"^(?:ENTRY )?%(\S+) \(.*\{\n((?:.*\n)*?)\}", re.MULTILINE)
_INSTRUCTION = re.compile(r"%(\S+) = (.*?) ([\w-]+)\((.*?)\)(.*)")


class Instruction(NamedTuple):
    """A line of XLA's text form. `size` is its result's, in bytes."""

    name: str
    size: int
    operation: str
    operands: list[str]
    attributes: str

    @property
    def callees(self) -> list[str]:
        """The computations that it runs, without a loop's condition."""
        found = re.search(r"(?:calls|to_apply|body)=(%\S+)|computations=\{(.*?)\}", self.attributes)
        return _names(found[0]) if found else []


class Step(NamedTuple):
    """`kernels` has the bytes of each. `waits` counts the times that the host must decide."""

    kernels: list[int]
    waits: int


class CompiledText:
    """A program as XLA prints it once it is compiled."""

    def __init__(self, text: str) -> None:
        self._computations = {
            name: {line.name: line for line in map(_parsed, _INSTRUCTION.findall(body))}
            for name, body in _COMPUTATION.findall(text)
        }

    def step(self) -> Step:
        """One round of the loop that runs the optimiser."""
        lines = [line for lines in self._computations.values() for line in lines.values()]
        loops = [line for line in lines if line.operation == "while"]
        loop = max(loops, key=lambda loop: self._optimiser_lines(*loop.callees))
        kernels, waits = self._run(*loop.callees)
        return Step(kernels, waits + (_rounds(loop) is None))

    def _optimiser_lines(self, name: str) -> int:
        """How many of a computation's lines, outside its loops, are in the optimiser's scope."""
        return sum(
            ("optimizer" in line.attributes) + sum(map(self._optimiser_lines, line.callees))
            for line in self._computations[name].values()
            if line.operation != "while"
        )

    def _run(self, name: str) -> Step:
        """Of several branches, the dearest counts. A loop of unknown length counts once."""
        lines, kernels, waits = self._computations[name], [], 0
        for line in lines.values():
            if line.operation in ("while", "conditional", "call"):
                inner = max(map(self._run, line.callees), key=lambda step: sum(step.kernels))
                rounds = 1 if line.operation == "call" else _rounds(line)
                kernels += inner.kernels * (rounds or 1)
                waits += inner.waits * (rounds or 1) + (rounds is None)
            elif line.operation == "fusion":
                kernels.append(_fusion_bytes(self._computations[line.callees[0]], line.size))
            elif line.operation not in _FREE:
                kernels.append(line.size + sum(lines[name].size for name in line.operands))
        return Step(kernels, waits)


def _fusion_bytes(lines: dict[str, Instruction], written: int) -> int:
    """What a fused kernel reads and writes. Of a sliced array, only the slices count."""

    def readers(name: str) -> Iterator[tuple[Instruction, bool]]:
        """Each line that reads an array, and whether as its first operand."""
        for line in lines.values():
            if name in line.operands and line.operation == "bitcast":
                yield from readers(line.name)
            elif name in line.operands:
                yield line, line.operands[0] == name

    total = written
    for array in (line for line in lines.values() if line.operation == "parameter"):
        read = 0
        for line, is_first in readers(array.name):
            if is_first and line.operation == "dynamic-update-slice":  # it is changed in place
                total += lines[line.operands[1]].size - array.size
            else:
                read += line.size if is_first and line.operation in _SLICES else array.size
        total += min(read, array.size)
    return total


def _rounds(loop: Instruction) -> int | None:
    found = re.search(r'"known_trip_count":\{"n":"(\d+)"', loop.attributes)
    return int(found[1]) if found else None


def _parsed(parts: tuple[str, ...]) -> Instruction:
    name, types, operation, operands, attributes = parts
    size = sum(
        int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", shape)))
        for bits, shape in re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", types)
    )
    return Instruction(name, size, operation, _names(operands), attributes)


def _names(text: str) -> list[str]:
    return re.findall(r"%([\w.-]+)", text)
