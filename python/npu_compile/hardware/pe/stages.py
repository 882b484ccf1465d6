"""Cuts a netlist into stages that meet a delay, with the fewest register bits in all."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from heapq import heappop, heappush
from math import ceil, inf

from npu_compile.hardware.pe.retiming import cheapest
from npu_compile.hardware.pe.timing import OUTPUT, Timing
from npu_compile.kernel.bits import source_of


@dataclass(frozen=True)
class Staging:
    stages: dict[int, int]  # So many registers lie before each live cell.
    steady: frozenset[int]  # These cells hold still, and every stage reads them directly.
    last_reads: dict[int, int]  # Each bit that is not steady is carried up to this stage.
    registers: int
    longest: float  # The longest stage has so many levels of logic, with the margins.
    first: float  # The first and the last stage have so many, without the margins.
    last: float


def cut_into_stages(timing: Timing, registers: int | None, limit: float) -> Staging:
    """Stages have `limit` levels, unless one cell is slower or the `registers` are too few.

    If `registers` is None, it takes the fewest.
    """
    limit = max(limit, *timing.alone.values())
    if registers is not None:
        limit = _shortest(timing, registers, limit)
    stages = timing.earliest(limit)
    if registers is not None:
        stages[OUTPUT] = registers
    if stages[OUTPUT]:
        stages = _narrowest(timing, stages, limit)
    ends, margins = timing.ends(stages), timing.margins
    first = max((end for cell, end in ends.items() if stages[cell] == 0), default=0)
    last_reads = {bit: max(stages[n] for n in readers) for bit, readers in timing.readers.items()}
    registers = stages.pop(OUTPUT)
    first = max(0, first - margins.before - (0 if registers else margins.after))
    last = max(0, ends[OUTPUT] - margins.after) if registers else first
    stages |= dict.fromkeys(timing.steady, 0)
    return Staging(
        stages, frozenset(timing.steady), last_reads, registers, max(ends.values()), first, last
    )


def whole_delay(timing: Timing) -> float:
    return timing.ends(timing.earliest(inf))[OUTPUT]


def _shortest(timing: Timing, registers: int, least: float) -> float:
    limits = range(ceil(least), ceil(max(least, whole_delay(timing))) + 1)
    return limits[bisect_left(limits, True, key=lambda n: timing.earliest(n)[OUTPUT] <= registers)]


def _narrowest(timing: Timing, earliest: Mapping[int, int], limit: float) -> dict[int, int]:
    """A bit costs the stage of its last reader, less the stage of its source. The bits that have
    the same readers share a node, which is in no earlier stage than any of them."""
    readers: dict[int, dict[int, float]] = {cell: {} for cell in earliest}
    for cell, inputs in timing.inputs.items():
        for source, delay in inputs.items():
            readers[source][cell] = delay
    gaps = {
        cell: dict.fromkeys(readers[cell], 0)
        | dict.fromkeys(_out_of_reach(readers, cell, timing.alone[cell], limit), 1)
        for cell in earliest
    }
    lowest, weights = dict(earliest), Counter[int]()
    weights.subtract(map(source_of, timing.readers))
    bundles = Counter(tuple(sorted(cells)) for cells in timing.readers.values())
    for number, (cells, bits) in enumerate(bundles.items(), 1):
        node = cells[0] if len(cells) == 1 else OUTPUT - number
        weights[node] += bits
        if len(cells) > 1:
            lowest[node], gaps[node] = max(earliest[cell] for cell in cells), {}
            for cell in cells:
                gaps[cell][node] = 0
    stages = cheapest(lowest, weights, gaps, fixed={OUTPUT, *timing.streams})
    return {cell: stages[cell] for cell in earliest}


def _out_of_reach(
    readers: Mapping[int, Mapping[int, float]], start: int, time: float, limit: float
) -> list[int]:
    """The nearest cells that cannot share a stage with `start`, which ends at `time` at best."""
    ends, waiting = {start: time}, [start]
    while waiting:
        cell = heappop(waiting)  # Cells are numbered in order of definition.
        if ends[cell] <= limit:
            for reader, delay in readers[cell].items():
                if reader not in ends:
                    heappush(waiting, reader)
                ends[reader] = max(ends.get(reader, 0), ends[cell] + delay)
    return [cell for cell, end in ends.items() if end > limit]
