"""One lane's PE as a CIRCT module."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from npu_compile.hardware import circt
from npu_compile.hardware.circt import comb, ir
from npu_compile.hardware.pe.float_units import float_unit
from npu_compile.hardware.pe.netlist import (
    REGISTER,
    STREAM,
    SWITCHES,
    Cell,
    Division,
    Netlist,
    Product,
)
from npu_compile.hardware.pe.stages import Staging, cut_into_stages
from npu_compile.hardware.pe.units import UNITS, Modes, Switch, multiplex
from npu_compile.kernel.bits import CONSTANT, ONE, Bits, Run, index_of, rewired, runs, source_of
from npu_compile.pe.datapath import MODE, OUTPUTS, Choice, Datapath, Port
from npu_compile.pe.float_units import FLOAT_KINDS

PREDICATES = {"eq": 0, "slt": 2}  # `comb.icmp` numbers them so.


@dataclass(frozen=True)
class Pe:
    op: ir.OpView
    stages: int
    depth: int  # The longest stage has about so many gate levels.
    landmarks: tuple[Product | Division, ...]  # These are hints for a proof, which checks them.
    cells: dict[int, ir.Value]  # The landmarks' wiring refers to these values.


def build_pe(datapath: Datapath, name: str, stages: int | None = None, depth: int = 48) -> Pe:
    """Builds a PE. If `stages` is None, it takes the fewest that stay within `depth` levels."""
    gates = GateBuilder(datapath, depth if stages is None else math.inf)
    if stages and any(unit.kind in FLOAT_KINDS for unit in datapath.units):
        whole = cut_into_stages(gates.net.cells, gates.results, 0, depth).levels
        gates = GateBuilder(datapath, whole / (stages + 1))
    cells = gates.net.cells
    staging = cut_into_stages(cells, gates.results, stages, depth)
    ports = {"clk_i": 1, "enable_i": staging.registers} if staging.registers else {}
    ports |= {cell.name: cell.width for cell in cells if not cell.operands}
    with circt.module(name, ports) as module:
        emitter = CellEmitter(module, cells, staging)
        results = emitter.emit(gates.results)
        module.outputs({f"result_{k}_o": value for k, value in enumerate(results)})
    return Pe(
        module.op, staging.registers, staging.levels, tuple(gates.net.landmarks), emitter.built
    )


class GateBuilder:
    """Builds the netlist of a datapath."""

    def __init__(self, datapath: Datapath, grain: float) -> None:
        self.net = net = Netlist(datapath.fixed_streams, grain)
        self.values = [
            net.input(kind, f"{kind}_{k}_i", width)
            for kind, widths in ((STREAM, datapath.streams), (REGISTER, datapath.registers))
            for k, width in enumerate(widths)
        ]
        bits = net.input(SWITCHES, "switches_i", datapath.switch_bits) if datapath.choices else ()
        ends = zip(datapath.choices, datapath.switches, accumulate(datapath.switches), strict=True)
        self.switches = {choice: bits[end - width : end] for choice, width, end in ends}
        for number, (name, unit) in enumerate(
            zip(datapath.unit_names, datapath.units, strict=True)
        ):
            operands = [
                self._port((number, k), port, f"{name}_{'abc'[k]}")
                for k, port in enumerate(unit.operands)
            ]
            net.begin(name)
            modes = Modes(unit.modes, self._switch((number, MODE)))
            build = float_unit if unit.kind in FLOAT_KINDS else UNITS[unit.kind]
            self.values.append(build(net, modes, unit.width, *operands))
        self.results = [
            self._port((OUTPUTS, k), port, f"result{k}") for k, port in enumerate(datapath.outputs)
        ]

    def _switch(self, choice: Choice) -> Switch:
        return Switch(self.net, self.switches.get(choice, ()))

    def _port(self, choice: Choice, port: Port, name: str) -> Bits:
        self.net.begin(name)
        options = tuple(rewired(option, self.values) for option in port)
        return multiplex(self.net, options, self._switch(choice))


class CellEmitter:
    """Builds the cells stage by stage. A register holds only the bits that are read later."""

    def __init__(self, module: circt.Module, cells: Sequence[Cell], staging: Staging) -> None:
        self.module, self.cells, self.staging = module, cells, staging
        # Each cell has a value in the current stage, which holds some of its bits.
        self.values: dict[int, tuple[ir.Value, Sequence[int]]] = {}
        self.built: dict[int, ir.Value] = {}  # These are the values in each cell's own stage.
        self.made: dict[Bits, ir.Value] = {}

    def emit(self, results: Sequence[Bits]) -> list[ir.Value]:
        stages, last = self.staging.stages, self.staging.registers
        order = sorted(stages, key=lambda number: (stages[number], number))
        reads = [(stages[n], bits) for n in order for bits in self.cells[n].operands]
        reads += [(last, bits) for bits in results]
        last_read = {bit & ~1: stage for stage, bits in reads for bit in bits if bit > ONE}
        held: dict[int, list[int]] = {}  # These bits of each cell are still to be read.
        wanted = {n: list(bits) for n, bits in groupby(sorted(last_read), source_of)}
        by_stage = {stage: list(cells) for stage, cells in groupby(order, stages.__getitem__)}
        for stage in range(last + 1):
            for number in by_stage.get(stage, ()):
                cell = self.cells[number]
                self.built[number] = self._cell(cell)
                self.values[number] = self.built[number], range(cell.width)
                held[number] = [] if cell.steady else wanted.get(number, [])
            later = ((n, [bit for bit in held[n] if last_read[bit] > stage]) for n in sorted(held))
            held = {number: bits for number, bits in later if bits}
            if stage < last:
                self._register(stage, held)
        return [self._vector(bits) for bits in results]

    def _register(self, stage: int, held: dict[int, list[int]]) -> None:
        enable = circt.extract(self.module["enable_i"], stage, 1)
        for number, bits in held.items():
            name = f"{self.cells[number].name.removesuffix('_i')}_q{stage}"
            value = circt.register(self._vector(tuple(bits)), self.module["clk_i"], enable, name)
            self.values[number] = value, [index_of(bit) for bit in bits]
        self.made = {}

    def _cell(self, cell: Cell) -> ir.Value:
        if not cell.operands:
            return self.module[cell.name]
        operands = [self._vector(bits) for bits in cell.operands]
        if cell.operation in PREDICATES:
            predicate = ir.IntegerAttr.get(circt.integer(64), PREDICATES[cell.operation])
            op = comb.ICmpOp(predicate, *operands)
        else:
            op = ir.Operation.create(
                f"comb.{cell.operation}", [circt.integer(cell.width)], operands
            )
        return circt.named(op.result, cell.name)

    def _vector(self, bits: Bits) -> ir.Value:
        if bits not in self.made:
            self.made[bits] = circt.concat([self._run(run) for run in runs(bits)])
        return self.made[bits]

    def _run(self, run: Run) -> ir.Value:
        length = len(run.bits)
        if run.source == CONSTANT:
            return circt.constant(length, run.pattern)
        whole, held = self.values[run.source]
        value = circt.extract(whole, held.index(run.low), 1 if run.repeats else length)
        if run.inverts:
            value = comb.XorOp([value, circt.constant(circt.width(value), -1)]).result
        return comb.ReplicateOp(circt.integer(length), value).result if run.repeats else value
