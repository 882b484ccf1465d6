"""A design in a library's cells, with the RTL's names and blocks laid over it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from npu_compile.hardware.area.blocks import Place, block_of, in_order
from npu_compile.hardware.area.estimate import estimate
from npu_compile.hardware.area.model import Block
from npu_compile.hardware.silicon.logic import Numbers
from npu_compile.hardware.silicon.netlist import Instances, Netlist
from npu_compile.hardware.silicon.signals import Bit, Signals, from_the_driver
from npu_compile.hardware.silicon.twins import NONE, twins
from npu_compile.support import progress
from npu_compile.target.description import Npu
from npu_compile.target.existing import load_npu
from npu_compile.toolchain import flat
from npu_compile.toolchain.technologies import Liberty

# From so many transistors of logic, a PE with so many copies is mapped only once.
LARGE, MANY = 3_000_000, 4


def design_of(hw: Path) -> flat.Design:
    npu = load_npu(hw)
    top = npu.description.top_module
    prefix, modules = top.removesuffix("top"), {file.stem for file in npu.rtl}
    boxes = {flat.MEMORY: f"{prefix}sram"}
    if (gate := f"{prefix}clock_gate") in modules:  # The first generation has none.
        boxes[flat.GATE] = gate
    return flat.Design(npu.hw, npu.rtl, top, boxes, repeated_pes(npu.description))


def repeated_pes(npu: Npu) -> tuple[flat.Repeated, ...]:
    """The PEs that are mapped once. Only a pipelined NPU feeds its array from registers."""
    if not npu.pipelined or estimate(npu).logic < LARGE:
        return ()
    found = []
    if npu.matrix and npu.matrix.shape[0] * npu.matrix.shape[1] >= MANY:
        found.append(flat.Repeated(npu.matrix.pe_module, ("accumulator_i",)))
    if npu.vector and npu.vector.lanes >= MANY:
        found.append(flat.Repeated(npu.vector.pe_module, ("stream_*", "table_*")))
    return tuple(found)


class Chip:
    def __init__(self, design: flat.Design, liberty: Liberty) -> None:
        self.design, self.liberty = design, liberty
        self.netlists = flat.synthesise(design, liberty)
        with progress.step("reading the netlist"):
            self.named = Netlist(self.netlists / flat.NAMED, liberty)
            self.mapped = Netlist(self.netlists / flat.MAPPED, liberty)
            self.signals = Signals(design)
            self._twins = twins(self.mapped, self.named)

    @cached_property
    def sources(self) -> dict[str, tuple[Bit, bool]]:
        """The RTL's bit behind each of the netlist's sources, and whether it is inverted.

        A library may lack a flip-flop with the right output or reset. Inverters then follow one.
        """
        inverters = next((e.nets for e in self.named.instances if e.cell.name == "$_NOT_"), None)
        after = dict(zip(inverters["A"].tolist(), inverters["Y"].tolist())) if inverters else {}
        found = {}
        for place, net in self.named.sources.items():
            inverted = False
            while net != NONE:
                if bit := self.signals.best(self.named.names.get(net, ())):
                    found[place] = bit, inverted
                    break
                net, inverted = after.get(net, NONE), not inverted
        return found

    @cached_property
    def _registers(self) -> dict[str, Bit]:
        return {place.partition("/")[0]: bit for place, (bit, _) in self.sources.items()}

    def signal_at(self, place: str) -> tuple[str, Place]:
        """The name and the block of a port's bit, or of any pin of a flip-flop."""
        if bit := self._registers.get(place.partition("/")[0]):
            return str(bit), block_of(bit.variable)
        return place, block_of(place.partition("[")[0])

    def signal_through(self, place: str) -> Bit | None:
        """The signal that a gate's output carries, perhaps inverted."""
        twin = int(self._twins[self.mapped.net_at(place)])
        return self.signals.best(self.named.names.get(twin, ()))

    @cached_property
    def _drivers(self) -> dict[int, Place]:
        """The block that drives each net with a name, before mapping."""
        names = self.named.names.items()
        return {net: block_of(from_the_driver(each)[0].partition("(")[0]) for net, each in names}

    @cached_property
    def blocks(self) -> list[Place]:
        ends = (self.signal_at(place)[1] for place in (*self.mapped.sources, *self.mapped.outputs))
        return sorted({*ends, *self._drivers.values()}, key=in_order)

    def _number(self, place: str) -> int:
        return self.blocks.index(self.signal_at(place)[1])

    @cached_property
    def owners(self) -> Numbers:
        """Each mapped net's block: that of its twin, or else of the nearest net that it feeds."""
        known = np.full(self.named.size, NONE, np.int32)
        known[list(self._drivers)] = list(map(self.blocks.index, self._drivers.values()))
        before = self._spread(self.named, known)
        return self._spread(self.mapped, np.where(self._twins == NONE, NONE, before[self._twins]))

    def _spread(self, netlist: Netlist, known: Numbers) -> Numbers:
        """Passes the blocks of `known` nets, of flip-flops and of ports back through the gates."""
        count, logic = len(self.blocks), netlist.logic
        # A claim is a distance in gates, times `count`, plus a block. The least wins.
        claims = np.where(known == NONE, count << 20, known).astype(np.int32)

        def claim(nets: Sequence[int] | Numbers, places: Iterable[str]) -> None:
            np.minimum.at(claims, nets, np.fromiter(map(self._number, places), np.int32) + count)

        claim(list(netlist.outputs.values()), netlist.outputs)
        for each in netlist.flip_flops:
            for pin in each.cell.inputs:
                claim(each.nets[pin], each.names)
        for batch in reversed(list(logic.batches())):
            np.minimum.at(claims, logic.inputs[batch], claims[logic.outputs[batch], None] + count)
        claims[list(netlist.sources.values())] = list(map(self._number, netlist.sources))
        return np.array(claims % count, np.int32)

    def owners_of(self, instances: Instances) -> Numbers:
        nets: Numbers = np.max([instances.nets[pin] for pin in instances.cell.outputs], axis=0)
        return self.owners[nets]

    def total(self, figures: Mapping[str, float]) -> list[float]:
        """Sums a figure of each kind of cell over each block."""
        sums = np.zeros(len(self.blocks))
        for each in self.mapped.instances:
            np.add.at(sums, self.owners_of(each), figures.get(each.cell.name, 0))
        return [float(value) for value in sums]

    def areas(self, ends: Mapping[str, float]) -> list[Block]:
        """A block's depth is the period that the paths into it need."""
        cells = self.liberty.library.cells
        logic = self.total({name: cell.area for name, cell in cells.items()})
        flip_flops = self.total({name: 1 for name, cell in cells.items() if cell.clock})
        periods: list[float | None] = [None] * len(self.blocks)
        for place, period in ends.items():
            number = self._number(place)
            periods[number] = max(periods[number] or 0, round(period, 3))
        return [
            Block(name=name, kind=kind, logic=round(area, 3), flip_flops=int(count), depth=period)
            for (name, kind), area, count, period in zip(self.blocks, logic, flip_flops, periods)
            if area
        ]
