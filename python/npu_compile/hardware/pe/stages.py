"""Cuts a netlist into stages: first the shortest longest stage, then the fewest register bits."""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from npu_compile.hardware.pe.netlist import Cell, cone
from npu_compile.kernel.bits import ONE, Bits, source_of

OUTPUT = -1  # Among a cell's readers, this stands for the result ports.
_UNCUTTABLE = 1 << 40

Capacities = dict[Hashable, dict[Hashable, int]]  # Each edge has so much capacity left.


@dataclass(frozen=True)
class Staging:
    stages: dict[int, int]  # So many registers lie before each live cell.
    registers: int
    levels: int  # The longest stage has so many gate levels.


def cut_into_stages(
    cells: Sequence[Cell], results: Sequence[Bits], registers: int | None, depth: int
) -> Staging:
    """If `registers` is None, it takes the fewest that keep each stage within `depth` levels."""
    graph = CellGraph(cells, results)
    slowest = max(graph.levels.values(), default=0)
    if registers is None:
        registers = graph.registers_for(max(depth, slowest))
    limits = range(slowest, sum(graph.levels.values()) + 1)
    limit = limits[bisect_left(limits, True, key=lambda n: graph.registers_for(n) <= registers)]
    # Packing from the results back tells how many registers must follow each cell.
    following = _packed(reversed(graph.inputs), graph.readers, graph.levels, limit)
    stages = {n: 0 for n in graph.live if cells[n].steady or not cells[n].operands}
    for stage in range(registers):
        open_cells = [n for n in graph.inputs if n not in stages]
        soonest = _packed(open_cells, graph.inputs, graph.levels, limit)
        may = {n for n in open_cells if soonest[n] == 0}
        must = {n for n in may if following[n] >= registers - stage}
        stages |= dict.fromkeys(graph.cheapest_cut(stages.keys() | must, may - must) | must, stage)
    return Staging(dict.fromkeys(graph.live, registers) | stages, registers, limit)


class CellGraph:
    """The live cells whose values change with each element, and who reads which of their bits."""

    def __init__(self, cells: Sequence[Cell], results: Sequence[Bits]) -> None:
        self.live = sorted(cone(cells, results))
        moving = {n: cells[n].operands for n in self.live if not cells[n].steady}
        self.levels = {n: cells[n].levels for n in moving}
        self.inputs: dict[int, set[int]] = {n: set() for n in moving}
        self.readers: dict[int, set[int]] = {n: set() for n in moving}
        bit_readers: dict[int, set[int]] = {}
        for reader, operands in {**moving, OUTPUT: results}.items():
            for bit in {bit & ~1 for bits in operands for bit in bits if bit > ONE}:
                if (source := source_of(bit)) in moving:
                    bit_readers.setdefault(bit, set()).add(reader)
                    self.readers[source].add(reader)
                    self.inputs.get(reader, set()).add(source)
        # The bits of a cell that have the same readers cross a stage's border together.
        self.bundles = Counter((source_of(b), frozenset(r)) for b, r in sorted(bit_readers.items()))

    def registers_for(self, limit: int) -> int:
        return max(_packed(self.inputs, self.inputs, self.levels, limit).values(), default=0)

    def cheapest_cut(self, before: set[int], free: set[int]) -> set[int]:
        """Picks the `free` cells to put before the border, so that the fewest bits cross it."""
        start, end = "start", "end"
        network: Capacities = defaultdict(dict)

        def link(tail: Hashable, head: Hashable, capacity: int) -> None:
            network[tail][head] = network[tail].get(head, 0) + capacity
            network[head].setdefault(tail, 0)

        def side(cell: int) -> Hashable:
            return start if cell in before else cell if cell in free else end

        for number, ((source, readers), bits) in enumerate(self.bundles.items()):
            if source in free or (source in before and not free.isdisjoint(readers)):
                link(side(source), ("bundle", number), bits)
                for reader in sorted(readers - before):
                    link(("bundle", number), side(reader), _UNCUTTABLE)
                    if reader in free and source in free:
                        link(reader, source, _UNCUTTABLE)
        reached = _minimum_cut(network, start, end)
        return {cell for cell in free if cell in reached}


def _packed(
    order: Iterable[int], before: Mapping[int, set[int]], levels: Mapping[int, int], limit: int
) -> dict[int, int]:
    """The stage of each cell when all go as early in `order` as `limit` allows."""
    finish: dict[int, tuple[int, int]] = {}
    for cell in order:
        stage, time = max((finish[n] for n in before[cell] if n in finish), default=(0, 0))
        time += levels[cell]
        finish[cell] = (stage, time) if time <= limit else (stage + 1, levels[cell])
    return {cell: stage for cell, (stage, _) in finish.items()}


def _minimum_cut(network: Capacities, start: Hashable, end: Hashable) -> Container[Hashable]:
    """The nodes on the side of `start`, by Edmonds and Karp's augmenting paths."""
    while True:
        parents: dict[Hashable, Hashable] = {start: start}
        queue = deque([start])
        while queue and end not in parents:
            tail = queue.popleft()
            for head, capacity in network[tail].items():
                if capacity and head not in parents:
                    parents[head] = tail
                    queue.append(head)
        if end not in parents:
            return parents
        path = [(parents[end], end)]
        while path[-1][0] != start:
            path.append((parents[path[-1][0]], path[-1][0]))
        flow = min(network[tail][head] for tail, head in path)
        for tail, head in path:
            network[tail][head] -= flow
            network[head][tail] += flow
