"""Which bits of a netlist matter, who reads them, and how long each connection takes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import log2

from npu_compile.hardware.pe.delays import Delays, Margins
from npu_compile.hardware.pe.netlist import BITWISE, RAM, SHIFTS, STREAM, TABLE, Cell, Netlist
from npu_compile.kernel.bits import ONE, ZERO, Bits, source_of, sources, trimmed, wire

OUTPUT = -1  # This stands for the result ports, as one more cell.
SHALLOW = 6  # So many levels of logic on scalars alone are read directly by every stage.

Reads = Counter[int]  # Each bit drives so many gates.


class Timing:
    """The live cells in order of definition, with OUTPUT last."""

    def __init__(
        self, net: Netlist, results: Sequence[Bits], margins: Margins, delays: Delays | None = None
    ) -> None:
        self.margins, delays = margins, delays or net.delays
        self.steady: dict[int, float] = {}  # These hold still, and are ready at such a time.
        self.inputs: dict[int, dict[int, float]] = {}  # These are the other cells' connections.
        self.alone: dict[int, float] = {}  # A cell ends then if it is the first of its stage.
        self.readers: dict[int, set[int]] = {}  # These cells read each bit that is not steady.
        live = _live_cells(net, results)
        self.streams = {n for n in live if n != OUTPUT and net.cells[n].operation == STREAM}
        loads = Reads()
        for _, reads in live.values():
            loads.update(reads)
        for number, (width, reads) in live.items():
            cell = None if number == OUTPUT else net.cells[number]
            heaviest: dict[int, int] = {}
            for bit in reads:
                heaviest[source_of(bit)] = max(heaviest.get(source_of(bit), 0), loads[bit])
            own = _delay(cell, width, delays) if cell else margins.after
            edges = {source: own + delays.fan_out(load) for source, load in heaviest.items()}
            self._add(number, cell, edges)
            for bit in reads:
                if source_of(bit) not in self.steady:
                    self.readers.setdefault(bit, set()).add(number)

    def _add(self, number: int, cell: Cell | None, edges: Mapping[int, float]) -> None:
        moving = {source: delay for source, delay in edges.items() if source not in self.steady}
        streams = number in self.streams
        port = self.margins.before if streams else self.margins.settings if cell else 0
        end = max((self.steady.get(n, 0) + delay for n, delay in edges.items()), default=port)
        shallow = end <= self.margins.settings + SHALLOW
        if cell and not streams and not moving and (cell.decodes or shallow):
            self.steady[number] = end
        else:
            self.inputs[number], self.alone[number] = moving, end

    def earliest(self, limit: float) -> dict[int, int]:
        """The stage of each cell when all go as early as stages of `limit` levels allow."""
        stages: dict[int, int] = {}
        ends: dict[int, float] = {}
        for cell, inputs in self.inputs.items():
            stages[cell] = max((stages[source] for source in inputs), default=0)
            ends[cell] = self._end(cell, stages, ends)
            if ends[cell] > limit:
                stages[cell], ends[cell] = stages[cell] + 1, self.alone[cell]
        return stages

    def ends(self, stages: Mapping[int, int]) -> dict[int, float]:
        """When each cell is done, counted from the registers before its stage."""
        ends: dict[int, float] = {}
        for cell in self.inputs:
            ends[cell] = self._end(cell, stages, ends)
        return ends

    def _end(self, cell: int, stages: Mapping[int, int], ends: Mapping[int, float]) -> float:
        near = (
            ends[n] + delay for n, delay in self.inputs[cell].items() if stages[n] == stages[cell]
        )
        return max((self.alone[cell], *near))


def _live_cells(net: Netlist, results: Sequence[Bits]) -> dict[int, tuple[int, Reads]]:
    """Gives the width up to each cell's last live bit, and what its live bits are made from."""
    outputs = Reads(bit & ~1 for bits in results for bit in bits if bit > ONE)
    hinted = {bit & ~1 for landmark in net.landmarks for bit in landmark.bits}
    live, found = set(outputs), {OUTPUT: (0, outputs)}
    for number, cell in reversed(list(enumerate(net.cells))):
        own = wire(number, cell.width)
        if not live.isdisjoint(own):
            # A proof needs a product or a remainder whole, even if some of it is never read.
            wanted = [i for i, bit in enumerate(own) if bit in live or bit in hinted]
            reads = Reads()
            for bit, gates in _pins(cell, wanted):
                if bit > ONE:
                    reads[bit & ~1] += gates
            found[number] = wanted[-1] + 1, reads
            live.update(reads)
    return dict(reversed(found.items()))


def _pins(cell: Cell, wanted: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The operand bits behind the `wanted` bits of a cell, and how many gates each drives."""
    for k, operand in enumerate(cell.operands):
        if (cell.operation, k) == ("mux", 0) or (cell.operation in SHIFTS and k):
            bits, gates = operand, len(wanted)
        elif cell.operation in BITWISE:
            bits, gates = tuple(operand[i] for i in wanted), 1
        elif cell.operation in ("add", "sub"):
            bits, gates = operand[: wanted[-1] + 1], 2
        elif cell.operation == "mul":
            bits, gates = trimmed(operand[: wanted[-1] + 1]), _digits(cell.operands[1 - k])
        else:
            bits, gates = operand, len(wanted) if cell.operation == TABLE else 1
        yield from ((bit, gates) for bit in bits)


def _digits(bits: Bits) -> int:
    return sum(bit != ZERO for bit in trimmed(bits))


def _delay(cell: Cell, width: int, delays: Delays) -> float:
    operation, operands = cell.operation, cell.operands
    if operation in ("add", "sub"):
        return _sum_delay([operand[:width] for operand in operands], delays)
    if operation == "mul":
        return delays.multiplier(min(map(_digits, operands)), width)
    if operation in SHIFTS:
        return delays.shifter(sum(bit > ONE for bit in operands[1]))
    if operation in (TABLE, RAM):
        return delays.table_step * len(operands[0])
    if operation == "slt":
        return delays.gate + delays.compare_step * log2(len(operands[0]))
    if operation == "eq":
        both = all(sources(operand) for operand in operands)
        return both * delays.xor + delays.reduce_step * log2(len(operands[0]))
    return {"xor": delays.xor, "mux": delays.mux}.get(operation, delays.gate)


def _sum_delay(rows: Sequence[Bits], delays: Delays) -> float:
    """A carry in is free, and so are the columns below the first that can carry."""
    columns = list(zip(*rows, strict=True))
    low = next((i for i, column in enumerate(columns) if sum(map(bool, column)) > 1), 0)
    wide = sum(any(row[1:]) for row in rows)
    if wide == 1 and len(rows) == 2:
        return delays.xor + delays.increment_step * log2(len(columns) - low)
    return delays.rows(max(wide, len(rows) - 1)) + delays.adder(len(columns) - low)
