"""One lane's PE as a CIRCT module."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from npu_compile.hardware import circt
from npu_compile.hardware.circt import ir
from npu_compile.hardware.pe.delays import DELAYS, SHORTEST, VECTOR_MARGINS, Margins, logic_levels
from npu_compile.hardware.pe.emitter import CellEmitter
from npu_compile.hardware.pe.float_units import float_unit
from npu_compile.hardware.pe.multiplier import add_to_product
from npu_compile.hardware.pe.netlist import (
    RAM,
    REGISTER,
    STREAM,
    SWITCHES,
    Division,
    Netlist,
    Product,
)
from npu_compile.hardware.pe.stages import cut_into_stages, whole_delay
from npu_compile.hardware.pe.table_unit import look_up, table_inputs
from npu_compile.hardware.pe.timing import Timing
from npu_compile.hardware.pe.units import UNITS, Modes, Switch, multiplex
from npu_compile.kernel.bits import Bits, rewired, source_of, sources
from npu_compile.pe.datapath import MODE, OUTPUTS, ArithmeticUnit, Choice, Datapath, Port
from npu_compile.pe.float_units import FLOAT_KINDS


@dataclass(frozen=True)
class Pe:
    op: ir.OpView
    stages: int
    depth: int  # The longest stage has about so many levels, with its register and margins.
    first: float  # So many levels of logic lie between the streams and the first register.
    last: float  # So many lie between the last register and the results.
    landmarks: tuple[Product | Division, ...]  # These are hints for a proof, which checks them.
    cells: dict[int, ir.Value]  # The landmarks' wiring refers to these values.


def build_pe(
    datapath: Datapath,
    name: str,
    stages: int | None = None,
    depth: int = 48,
    margins: Margins | None = None,
    fpga: bool = False,
) -> Pe:
    """Builds a PE. If `stages` is None, it takes the fewest that meet the delay target `depth`."""
    enabled = not datapath.fixed_streams
    margins = margins or (VECTOR_MARGINS if enabled else Margins())
    gates = GateBuilder(datapath, math.inf if stages == 0 else logic_levels(depth, enabled), fpga)
    if stages and _has_floats(datapath):
        share = whole_delay(Timing(gates.net, gates.results, margins)) / (stages + 1)
        gates = GateBuilder(datapath, max(share, logic_levels(SHORTEST, enabled)), fpga)
    return pipelined(gates.net, gates.results, name, stages, depth, margins)


def _has_floats(datapath: Datapath) -> bool:
    return any(unit.kind in FLOAT_KINDS for unit in datapath.units)


def pipelined(
    net: Netlist,
    results: Sequence[Bits],
    name: str,
    stages: int | None,
    depth: int,
    margins: Margins,
) -> Pe:
    """Builds any netlist. The matrix array never stalls, so its enables cost no time."""
    enabled = not net.in_array
    limit = logic_levels(depth, enabled)
    if stages is not None:  # A gate or two at the streams is not worth a register on each of them.
        limit = max(logic_levels(SHORTEST, enabled), margins.before + 2 * DELAYS.xor)
    staging = cut_into_stages(Timing(net, results, margins), stages, limit)
    ports = {"clk_i": 1, "enable_i": staging.registers} if staging.registers else {}
    ports |= {cell.name: cell.width for cell in net.cells if not cell.operands}
    ram = None
    if cell := next((cell for cell in net.cells if cell.operation == RAM), None):
        ports, (index, store) = {"clk_i": 1} | ports, map(len, cell.operands)
        inputs = {"clk_i": 1, "store_i": store, "index_i": index}
        prefix = name.removesuffix("_vector_pe")
        ram = circt.extern(f"{prefix}_table_ram", inputs, {"byte_o": 8}, ["Entries"])
    with circt.module(name, ports) as module:
        emitter = CellEmitter(module, net.cells, staging, ram)
        module.outputs({f"result_{k}_o": value for k, value in enumerate(emitter.emit(results))})
    period = math.ceil(staging.longest + DELAYS.overhead(enabled))
    hints = tuple(net.landmarks)
    return Pe(
        module.op, staging.registers, period, staging.first, staging.last, hints, emitter.built
    )


class GateBuilder:
    """Builds the netlist of a datapath."""

    def __init__(self, datapath: Datapath, grain: float, fpga: bool = False) -> None:
        self.datapath = datapath
        stretches = _has_floats(datapath) and not (datapath.fixed_streams or fpga)
        delays = DELAYS.stretched() if stretches else DELAYS
        self.net = net = Netlist(datapath.fixed_streams, grain, fpga, delays)
        self.values = [
            net.input(kind, f"{kind}_{k}_i", width)
            for kind, widths in ((STREAM, datapath.streams), (REGISTER, datapath.registers))
            for k, width in enumerate(widths)
        ]
        units = UNITS | {
            "table": partial(look_up, datapath.table, table_inputs(net, datapath.table))
        }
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
            build = float_unit if unit.kind in FLOAT_KINDS else units[unit.kind]
            if unit.modes == ("add",) and (k := self._own_product(unit)) is not None:
                self.values.append(add_to_product(net, operands[k], operands[1 - k], unit.width))
            else:
                self.values.append(build(net, modes, unit.width, *operands))
        self.results = [
            self._port((OUTPUTS, k), port, f"result{k}") for k, port in enumerate(datapath.outputs)
        ]

    def _own_product(self, adder: ArithmeticUnit) -> int | None:
        """The port of `adder` that is the only reader of a multiplier, if it has one."""
        units = self.datapath.units
        ports = [*(port for unit in units for port in unit.operands), *self.datapath.outputs]
        first = len(self.datapath.streams) + len(self.datapath.registers)
        for k, port in enumerate(adder.operands):
            source = source_of(port[0][0])
            if source >= first and units[source - first].kind == "multiplier":
                readers = [each for each in ports if any(source in sources(bits) for bits in each)]
                if len(readers) == 1:
                    return k
        return None

    def _switch(self, choice: Choice) -> Switch:
        return Switch(self.net, self.switches.get(choice, ()))

    def _port(self, choice: Choice, port: Port, name: str) -> Bits:
        self.net.begin(name)
        options = tuple(rewired(option, self.values) for option in port)
        return multiplex(self.net, options, self._switch(choice))
