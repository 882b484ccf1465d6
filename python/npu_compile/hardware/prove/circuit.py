"""Reads a PE's CIRCT module back as the logic that one element passes through."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import NamedTuple

from npu_compile.hardware import circt
from npu_compile.hardware.circt import ir
from npu_compile.hardware.pe.emitter import PREDICATES
from npu_compile.hardware.pe.module import Pe
from npu_compile.hardware.pe.netlist import STREAM, Netlist
from npu_compile.hardware.pe.table_unit import picked
from npu_compile.kernel.bits import Bits, literal, rewired, sources
from npu_compile.support.errors import CompileError

UNKNOWN = "unknown"  # Nothing may be assumed about an input of this kind.
_WORD_WIDE = ("comb.add", "comb.sub", "comb.mul", "comb.shl", "comb.shru")
_BITWISE = ("comb.and", "comb.or", "comb.xor")


class Signal(NamedTuple):
    bits: Bits
    age: int | None  # It holds the element in this cycle. With None, all elements share it.


@dataclass
class Circuit:
    net: Netlist
    results: list[Bits]

    def rebuilt(self, replaced: Mapping[int, int]) -> "Circuit":
        """Replaces some bits by others, and keeps only the cells that are still needed."""
        cells = self.net.cells

        def swap(bits: Bits) -> Bits:
            return tuple(replaced.get(bit & ~1, bit & ~1) ^ bit & 1 for bit in bits)

        operands: dict[int, list[Bits]] = {}
        waiting = [number for bits in self.results for number in sources(swap(bits))]
        while waiting:
            if (number := waiting.pop()) not in operands:
                operands[number] = [swap(bits) for bits in cells[number].operands]
                waiting += sources(sum(operands[number], ()))
        net, made = Netlist(), dict[int, Bits]()
        order = TopologicalSorter({n: sources(sum(each, ())) for n, each in operands.items()})
        for number in order.static_order():
            cell = cells[number]
            if cell.operands:
                inputs = [rewired(bits, made) for bits in operands[number]]
                made[number] = _folded(net, cell.operation, inputs, cell.width)
            else:
                made[number] = net.input(cell.operation, cell.name, cell.width)
        return Circuit(net, [rewired(swap(bits), made) for bits in self.results])


def _folded(net: Netlist, operation: str, operands: Sequence[Bits], width: int) -> Bits:
    if operation in ("and", "or", "xor"):
        return net.gate(operation, *operands)
    if operation == "mux":
        return net.mux(operands[0][0], *operands[1:])
    if operation == "add":
        return net.sum(operands, width)
    if operation == "eq" and not sources(sum(operands, ())):
        return (int(operands[0] == operands[1]),)
    return net.cell(operation, operands, width)


class ModuleReader:
    """Follows one element through a module. `ages` gives the cycle in which it is at each port.

    Whatever mixes the values of two elements reads an unknown, so that no proof goes through.
    """

    def __init__(self, module: ir.OpView, ages: Mapping[str, int]) -> None:
        self.net = Netlist()
        self.signals: dict[ir.Value, Signal] = {}
        self.ports: dict[str, Bits] = {}
        block = module.entry_block
        for name, value in zip(module.type.input_names, block.arguments, strict=True):
            self.ports[name] = self.net.input("port", name, circt.width(value))
            self.signals[value] = Signal(self.ports[name], ages.get(name))
        *operations, output = (op.operation for op in block.operations)
        for op in operations:
            self.signals[op.result] = self._read(op)
        outputs = zip(module.type.output_names, output.operands, strict=True)
        results = [self._at(self.signals[value], ages[name]) for name, value in outputs]
        self.circuit = Circuit(self.net, results)

    def _unknown(self, width: int) -> Bits:
        return self.net.input(UNKNOWN, f"unknown_{len(self.net.cells)}", width)

    def _at(self, signal: Signal, age: int | None) -> Bits:
        return signal.bits if signal.age in (age, None) else self._unknown(len(signal.bits))

    def _read(self, op: ir.Operation) -> Signal:
        signals = [self.signals[value] for value in op.operands]
        if op.name in ("seq.to_clock", "hw.wire"):
            return signals[0]
        age = max((signal.age for signal in signals if signal.age is not None), default=None)
        return Signal(self._logic(op, [self._at(signal, age) for signal in signals]), age)

    def _logic(self, op: ir.Operation, operands: list[Bits]) -> Bits:
        width, name = circt.width(op.result), op.name.partition(".")[2]
        if op.name == "hw.constant":
            return literal(int(op.attributes["value"].value), width)
        if op.name == "comb.extract":
            return operands[0][op.attributes["lowBit"].value :][:width]
        if op.name == "comb.concat":
            return sum(reversed(operands), ())
        if op.name == "comb.replicate":
            return operands[0] * (width // len(operands[0]))
        if op.name == "comb.icmp":
            names = {number: predicate for predicate, number in PREDICATES.items()}
            if predicate := names.get(op.attributes["predicate"].value):
                return self.net.cell(predicate, operands, width)
        if op.name in (*_WORD_WIDE, *_BITWISE, "comb.mux"):
            return _folded(self.net, name, operands, width)
        raise CompileError(f"cannot prove a PE that holds this '{op.name}'")


class PeReader(ModuleReader):
    """In a PE, a register passes its value on only if it is loaded with its own stage."""

    def __init__(self, pe: Pe) -> None:
        self.pe, ports = pe, pe.op.type
        streams = {name: 0 for name in ports.input_names if name.startswith(STREAM)}
        super().__init__(pe.op, streams | dict.fromkeys(ports.output_names, pe.stages))

    def landmark(self, bits: Bits) -> Bits | None:
        """The generator's wiring in this circuit's terms; None if it was never built."""
        values = {number: self.pe.cells.get(number) for number in sources(bits)}
        if not all(value is not None and value in self.signals for value in values.values()):
            return None
        return rewired(bits, {number: self.signals[value].bits for number, value in values.items()})

    def _read(self, op: ir.Operation) -> Signal:
        if op.name == "seq.compreg.ce" and len(op.operands) == 3:
            return self._register(*(self.signals[value] for value in op.operands))
        if op.name == "hw.instance" and op.attributes["moduleName"].value.endswith("_table_ram"):
            return self._looked_up(*(self.signals[value] for value in op.operands))
        return super()._read(op)

    def _looked_up(self, clock: Signal, stores: Signal, index: Signal) -> Signal:
        """A copy in RAM is taken to hold the plane whose stores it gets."""
        port = next((name for name, bits in self.ports.items() if bits == stores.bits), None)
        if port is None or clock.bits != self.ports["clk_i"]:
            return Signal(self._unknown(8), None)
        plane = self.net.input("port", port, 8 << len(index.bits))
        return Signal(picked(self.net, plane, index.bits), index.age)

    def _register(self, data: Signal, clock: Signal, enable: Signal) -> Signal:
        enables = self.ports["enable_i"]
        if clock.bits != self.ports["clk_i"] or enable.bits[0] not in enables:
            return Signal(self._unknown(len(data.bits)), None)
        stage = enables.index(enable.bits[0])
        return Signal(self._at(data, stage), stage + 1)
