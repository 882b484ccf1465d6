"""Finds operands that the lanes would read an element a cycle, and that a shuffle can lay out.

The lanes lie along the result's innermost loops. An operand that is transposed, mirrored or strided
along those is first copied in the result's order. So are the short rows of a reduction: the sums of
4,096 rows of 3 become the sum of 3 rows of 4,096.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil, prod
from typing import NamedTuple

from npu_compile.dialects.elements import storage_bits
from npu_compile.kernel.operations import bit_width
from npu_compile.kernel.queries import reduction_identity
from npu_compile.nest.access import Access, Level, coalesce
from npu_compile.nest.contraction import separate
from npu_compile.nest.moves import LONGEST_PERIOD, SHORTEST_SHUFFLE
from npu_compile.nest.nest import Nest
from npu_compile.nest.tables import Index, Table, Tensor

SHUFFLED_BYTES = 4  # The DMA shuffles one element a cycle for so many bytes of the bus.
TRIP = 250  # A trip through main memory takes so many cycles beyond its beats.
GATHERING = 12  # Gathering the lanes' shares of one result takes at most so many cycles.
MARGIN = 1.5  # These estimates are rough, so the copies must win by this factor.
LARGEST_COPY = 1 << 20  # A copy with more elements must not be larger than its source.


class Copy(NamedTuple):
    loops: list[int]  # The outermost comes first.
    access: Access  # The nest reads the copy with this.


class Rearrangement(NamedTuple):
    copies: dict[int, Copy]  # The keys are inputs of the nest.
    cycles_saved: float


@dataclass(frozen=True)
class Rates:
    lanes: int
    latency: int  # An accumulator takes its next term after so many cycles.
    bus_bytes: int

    def rearrangement(self, nest: Nest[Tensor]) -> Rearrangement | None:
        nest = _as_written_in_planes(nest)
        now, best = self._as_it_lies(nest), None
        written = nest.outputs[0].access.within(nest.bounds)
        run: list[int] = []
        for loop in sorted(written.moving(), key=lambda n: abs(written.strides[n])):
            if written.strides[loop] != prod(nest.bounds[n] for n in run):
                break
            run.append(loop)
            copies = {n: copy for n in _in_memory(nest) if (copy := _copy(nest, n, run))}
            cycles = self._cycles(nest, {n: copy.access for n, copy in copies.items()})
            cycles += sum(self._copying(nest, n, copy) for n, copy in copies.items())
            if copies and MARGIN * cycles < now and (not best or now - cycles > best.cycles_saved):
                best = Rearrangement(copies, now - cycles)
        return best

    def turns_its_result(self, nest: Nest[Tensor]) -> bool:
        """The planner shuffles a result on its way out, which moves less if that is narrower."""
        if nest.reduced or nest.size < SHORTEST_SHUFFLE or len(inputs := _in_memory(nest)) != 1:
            return False
        read, kernel = nest.inputs[inputs[0]].access, nest.kernel
        written = sum(storage_bits(bit_width(kernel.nodes[n].type)) // 8 for n in kernel.results)
        along = any(step == 1 and n >= self.lanes for step, n in zip(read.strides, nest.bounds))
        once = read.elements(nest.bounds) == nest.size
        return along and once and written < _bytes(nest, inputs[0])

    def _as_it_lies(self, nest: Nest[Tensor]) -> float:
        """The planner can share the terms of a long row among the lanes."""
        cycles, parts = self._cycles(nest, {}), separate(nest)
        if parts and reduction_identity(parts.reduce) is not None:
            terms, streams = prod(nest.reduction_bounds), _in_memory(nest)
            for loop in nest.reduced:
                if all(nest.inputs[n].access.strides[loop] in (0, 1) for n in streams):
                    each = terms / min(self.lanes, nest.bounds[loop]) + min(terms, GATHERING)
                    cycles = min(cycles, each * nest.size / terms)
        return cycles

    def _cycles(self, nest: Nest[Tensor], changed: Mapping[int, Access]) -> float:
        """Constants keep loops from merging, but the planner stores them as the lanes need."""
        memory = _in_memory(nest)
        numbers = [*memory, *(n for n in nest.streamed if n not in memory)]
        accesses = [changed.get(n, nest.inputs[n].access) for n in numbers]
        accesses += [output.access for output in nest.outputs]
        levels = [
            Level(nest.bounds[n], tuple(a.strides[n] for a in accesses)) for n in nest.parallel
        ]
        widths = [
            level.bound / ceil(level.bound / self.lanes)
            for level in coalesce(levels, nest.size)
            if set(level.strides[: len(memory)]) <= {0, 1}
            and (nest.reduced or level.strides[-1] == 1)
        ]
        moved = sum(a.elements(nest.bounds) * _bytes(nest, n) for a, n in zip(accesses, memory))
        waiting = prod(nest.reduction_bounds) * self.latency
        return max(nest.size / max(widths, default=1), waiting, moved / self.bus_bytes)

    def _copying(self, nest: Nest[Tensor], number: int, copy: Copy) -> float:
        read, item = nest.inputs[number].access, _bytes(nest, number)
        count, (low, high) = copy.access.elements(nest.bounds), read.span(nest.bounds)
        if count > max(LARGEST_COPY, high + 1 - low):
            return float("inf")
        loading = min(read.elements(nest.bounds), (high - low) * item / self.bus_bytes)
        return TRIP + max(loading, count * max(item, SHUFFLED_BYTES) / self.bus_bytes)


def _as_written_in_planes(nest: Nest[Tensor]) -> Nest[Tensor]:
    """The planner has the lanes write an interleaved result without its gaps."""
    output, *others = nest.outputs
    steps = (abs(stride) for stride in output.access.within(nest.bounds).strides if stride)
    is_scattered = 1 < min(steps, default=0) <= LONGEST_PERIOD and nest.size >= SHORTEST_SHUFFLE
    if nest.reduced or others or not is_scattered:
        return nest
    dense = Access.dense_like(output.access, nest.bounds)
    return replace(nest, outputs=(replace(output, access=dense),))


def _in_memory(nest: Nest[Tensor]) -> list[int]:
    return [n for n in nest.streamed if not isinstance(nest.inputs[n].source, Table | Index)]


def _bytes(nest: Nest[Tensor], number: int) -> int:
    return storage_bits(bit_width(nest.kernel.inputs[number].type)) // 8


def _copy(nest: Nest[Tensor], number: int, run: list[int]) -> Copy | None:
    """None if the input is contiguous along the `run` already, or stands still on it."""
    read, written = nest.inputs[number].access.within(nest.bounds), nest.outputs[0].access
    along = [read.strides[loop] for loop in run]
    if not any(along) or along == [written.strides[loop] for loop in run]:
        return None
    others = [loop for loop in read.moving() if loop not in run]
    loops = sorted(others, key=lambda loop: -abs(read.strides[loop])) + run[::-1]
    places = [Access.index(loop, len(nest.bounds)) for loop in loops]
    dense = Access.row_major([nest.bounds[loop] for loop in loops])
    return Copy(loops, dense.through(places, len(nest.bounds)))
