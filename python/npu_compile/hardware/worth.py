"""Rough area and time of a program on an NPU that is not made yet, to choose between its forms."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import zip_longest
from math import prod

from torch_mlir import ir

from npu_compile.dialects.elements import storage_bits
from npu_compile.fusion.graph import NestGraph, NestNode
from npu_compile.fusion.intents import Intent, work_for_the_core
from npu_compile.fusion.narrowing import needless_steps
from npu_compile.fusion.weights import weights_of
from npu_compile.hardware.area.model import TRANSISTORS_PER_BIT
from npu_compile.hardware.sizing import DEFAULT_SHAPES
from npu_compile.kernel.canonical import template
from npu_compile.kernel.kernel import Kernel
from npu_compile.kernel.operations import bit_width
from npu_compile.nest.limits import read_limited
from npu_compile.nest.read import ANY_SIZE, UnreadableError, has_static_shapes
from npu_compile.pe.lower import lower
from npu_compile.pe.merge.draft import RESULT, Slot, demands_of
from npu_compile.pe.unit_graph import REGISTER, STREAM
from npu_compile.support.units import Unit
from npu_compile.target.architecture import Architecture

# These are transistors, rounded from syntheses of NPUs for ResNet-8.
FABRIC = 330_000  # The DMA, the interconnect and the control port.
MATRIX_ENGINE, MAC = 490_000, 6_000
STREAMER, STREAMED_BYTE = 65_000, 1_700
QUEUED_BIT = 100
PIPELINED = 1.6  # Pipeline registers make a PE so many times as large as its units.

JOB_LATENCY = 30
CORE_PER_JOB = 130  # The core takes so many cycles to set up a job between jobs of other shapes.
MOST_TILES = 16


@dataclass(frozen=True)
class Weigher:
    """Weighs the forms of one program. `graph` is any of them."""

    architecture: Architecture
    graph: NestGraph
    intents: Mapping[ir.Operation, Intent]

    def area(self, kernels: Iterable[Kernel]) -> float:
        """The transistors of the whole NPU, if its vector PE is made for these kernels.

        They are taken to share perfectly: the largest multiplier of each is one unit, and so on.
        """
        slots: dict[str, list[float]] = defaultdict(list)
        for kernel in dict.fromkeys(kernels):
            for kind, areas in _slots(kernel, self.architecture.vector.lanes).items():
                slots[kind] = list(map(max, zip_longest(slots[kind], areas, fillvalue=0)))
        matrix = MATRIX_ENGINE + MAC * self._macs if self._macs else 0
        memory = TRANSISTORS_PER_BIT * 8 * 1024 * self.architecture.scratchpad.kib
        return FABRIC + matrix + memory + sum(map(sum, slots.values()))

    def cycles(self, graph: NestGraph) -> float:
        """Adds up the groups: an elementwise job, with all that is computed only for it."""
        readers = Counter(read for node in graph.nodes.values() for read in set(node.reads()))
        groups: dict[ir.Operation, list[NestNode]] = {}
        for op, node in graph.nodes.items():
            groups[op] = [node]
            for source in node.reads() if self._is_elementwise(node) else ():
                if readers[source] == 1 and (found := graph.producer(source)):
                    maker = found[0]
                    if self._is_elementwise(maker) or self._unit(maker) == Unit.MATRIX:
                        groups[op] += groups.pop(maker.op, [])
        return sum(self._group_cycles(graph, group) for group in groups.values())

    def further_job(self, node: NestNode) -> float:
        """The cycles that it costs to cut the node's own body once."""
        return max(CORE_PER_JOB, self._alone(node) + JOB_LATENCY)

    def _group_cycles(self, graph: NestGraph, group: list[NestNode]) -> float:
        """Either the epilogues hide behind their contractions, or all jobs do but a tile's."""
        vector = {n.op: self._alone(n) for n in group if self._unit(n) != Unit.MATRIX}
        matrix = {n.op: self._alone(n) for n in group if self._unit(n) == Unit.MATRIX}
        shorter, longer = sorted((sum(vector.values()), sum(matrix.values())))
        hidden, jobs = 0.0, len(group)
        for node in group:
            makers = (found[0].op for found in map(graph.producer, node.reads()) if found)
            if handing := [matrix[op] for op in makers if op in matrix]:
                hidden, jobs = hidden + min(vector[node.op], handing[0]), jobs - 1
        tiles = min(MOST_TILES, max(1, longer / (CORE_PER_JOB * len(group))))
        handed_over = shorter + longer - hidden + JOB_LATENCY * jobs
        return min(handed_over, longer + shorter / tiles + JOB_LATENCY * len(group))

    def _alone(self, node: NestNode) -> float:
        return self._at_its_largest(node) * self._usual_shares.get(node.op, 1)

    @cached_property
    def _usual_shares(self) -> dict[ir.Operation, float]:
        """A size that only the run knows counts as ANY_SIZE, however long a cache may grow."""
        shares: dict[ir.Operation, float] = {}
        for op, node in self.graph.originals.items():
            if not has_static_shapes(op):
                with suppress(UnreadableError):
                    bounds = (node.nest.bounds[loop] for loop in read_limited(op)[1])
                    shares[op] = prod(min(1, ANY_SIZE / bound) for bound in bounds)
        for op, (_, need) in needless_steps(self.graph.function).items() if shares else ():
            shares[op] = min(1, ANY_SIZE / need.axis.extent)
        return shares

    def _at_its_largest(self, node: NestNode) -> float:
        nest, unit = node.nest, self._unit(node)
        if unit == Unit.CORE:
            return work_for_the_core(nest) * (len(nest.kernel.operations) + len(nest.inputs))
        if unit != Unit.MATRIX:
            return 0 if unit == Unit.DMA else nest.size / self.architecture.vector.lanes
        fetched = 0
        if (weights := weights_of(nest)) is not None:
            fetched = nest.inputs[weights].access.elements(nest.bounds) * _bits(node, weights)
        return max(nest.size / self._macs, fetched / self.architecture.memory.bus_bits)

    @cached_property
    def _macs(self) -> int:
        products = [node for node in self.graph.nodes.values() if self._unit(node) == Unit.MATRIX]
        if not products:
            return 0
        if shape := self.architecture.matrix.shape:
            return prod(map(int, shape.split("x")))
        widest = max((_bits(node, n) for node in products for n in node.nest.streamed), default=8)
        return prod(DEFAULT_SHAPES[min(widest // 8, max(DEFAULT_SHAPES))])

    def _unit(self, node: NestNode) -> Unit:
        return self.intents[node.op].unit

    def _is_elementwise(self, node: NestNode) -> bool:
        return self._unit(node) == Unit.VECTOR and not node.nest.reduced


def _bits(node: NestNode, number: int) -> int:
    return storage_bits(bit_width(node.nest.kernel.inputs[number].type))


@lru_cache(maxsize=1 << 10)
def _slots(kernel: Kernel, lanes: int) -> dict[str, list[float]]:
    """The transistors of each unit and port that the kernel needs, by kind, the largest first."""
    found: dict[str, list[float]] = defaultdict(list)
    for demand in demands_of(lower(template(kernel)[0])).values():
        bits = demand.used.bit_length()
        if demand.kind in (STREAM, RESULT):
            area: float = STREAMER + STREAMED_BYTE * lanes * storage_bits(bits) // 8
        elif demand.kind == REGISTER:
            area = QUEUED_BIT * bits
        else:
            area = PIPELINED * lanes * Slot.empty(demand).own_cost_with(demand, 0)
        found[demand.kind].append(area)
    return {kind: sorted(areas, reverse=True) for kind, areas in found.items()}
