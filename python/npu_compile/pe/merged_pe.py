"""A datapath as a `phs.pe`. A unit is a choice of modes, and a port is a choice of wirings."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError
from torch_mlir import ir

from npu_compile.dialects import phs
from npu_compile.dialects.base import error_at, i64
from npu_compile.kernel.bits import Bits, literal, renumbered, resized, sources, wire
from npu_compile.kernel.bodies import build_body, constant_of, operation_of, read_body
from npu_compile.kernel.kernel import Kernel
from npu_compile.kernel.operations import INTEGER_OPERATIONS, bit_width, spelling
from npu_compile.pe.cases import mode_kernel, wiring_kernel
from npu_compile.pe.datapath import ArithmeticUnit, Datapath, Port, Supported
from npu_compile.pe.float_units import FLOAT_MODES
from npu_compile.pe.lower import POWERS_OF_TWO, apply
from npu_compile.pe.unit_graph import GraphBuilder
from npu_compile.pe.units import SCALARS, SPELLINGS
from npu_compile.support.errors import CompileError

KERNELS = "phs.kernels"  # This lists the kernels with their settings, as `npu.json` has them.
STREAMS = "phs.streams"  # So many of the inputs are streams, and registers follow them.
_SUPPORTED = TypeAdapter(Supported)


def write_pe(datapath: Datapath, name: str) -> ir.Operation:
    """Builds the `phs.pe` of the engine `name`."""
    inputs = [_integer(bits) for bits in (*datapath.streams, *datapath.registers)]
    switches = len(datapath.choices) + sum(len(unit.modes) == 1 for unit in datapath.units)
    pe = phs.pe(name, inputs, [_integer(bits) for bits in datapath.results], switches)
    pe.attributes["phs.engine"] = ir.StringAttr.get(name)
    pe.attributes[STREAMS] = i64(len(datapath.streams))
    records = [_SUPPORTED.dump_python(each, mode="json") for each in datapath.kernels]
    pe.attributes[KERNELS] = _attribute(records)
    with ir.InsertionPoint(pe.body.blocks[0]):
        Writer(datapath, list(pe.body.blocks[0].arguments)).write()
    return pe.operation


class Writer:
    def __init__(self, datapath: Datapath, arguments: list[ir.Value]) -> None:
        self.datapath = datapath
        self.values = arguments[: datapath.first_unit]
        self.switches = iter(arguments[datapath.first_unit :])

    def write(self) -> None:
        for name, unit in zip(self.datapath.unit_names, self.datapath.units, strict=True):
            operands = [self._port(p, f"{name}_{'abc'[k]}") for k, p in enumerate(unit.operands)]
            widths = tuple(len(port[0]) for port in unit.operands)
            cases = [mode_kernel(mode, widths, unit.width) for mode in unit.modes]
            self.values.append(self._choose(name, unit.width, operands, cases))
        phs.yield_([self._port(port, f"result{k}") for k, port in enumerate(self.datapath.outputs)])

    def _port(self, port: Port, name: str) -> ir.Value:
        used = sources([bit for option in port for bit in option])
        data, widths = [self.values[n] for n in used], [self.datapath.widths[n] for n in used]
        cases = [wiring_kernel(renumbered(option, used.index), widths) for option in port]
        if len(cases) > 2:
            return self._choose(name, len(port[0]), data, cases)
        first, *second = (build_body(case, data)[0] for case in cases)
        return phs.mux(first, second[0], next(self.switches)) if second else first

    def _choose(self, name: str, bits: int, data: list[ir.Value], cases: list[Kernel]) -> ir.Value:
        choice = phs.choose(name, [_integer(bits)], data, next(self.switches), len(cases))
        for region, case in zip(choice.regions, cases, strict=True):
            with ir.InsertionPoint(region.blocks[0]):
                phs.yield_(build_body(case, list(region.blocks[0].arguments)))
        return choice.results[0]


def read_merged(pe: ir.Operation, fixed_streams: bool) -> Datapath:
    """The inverse of `write_pe`."""
    block = pe.regions[0].blocks[0]
    inputs = list(block.arguments)[: len(block.arguments) - pe.attributes["switch_no"].value]
    widths = tuple(bit_width(str(value.type)) for value in inputs)
    reader = Reader(inputs, widths)
    outputs = reader.read(block)
    try:
        streams = int(pe.attributes[STREAMS].value)
        records = _data(pe.attributes[KERNELS])
        kernels = tuple(_SUPPORTED.validate_json(json.dumps(record)) for record in records)
        units = tuple(reader.units)
        return Datapath(widths[:streams], widths[streams:], units, outputs, kernels, fixed_streams)
    except (ValueError, KeyError, TypeError, AttributeError) as fault:
        reason = fault.errors()[0]["msg"] if isinstance(fault, ValidationError) else fault
        raise _edited(pe, f"its record of kernels is wrong: {reason}") from None


class Reader:
    def __init__(self, inputs: list[ir.Value], widths: tuple[int, ...]) -> None:
        self.first_unit = len(inputs)
        self.units: list[ArithmeticUnit] = []
        self.ports: dict[ir.Value, Port] = {
            value: (wire(number, widths[number]),) for number, value in enumerate(inputs)
        }

    def read(self, block: ir.Block) -> tuple[Port, ...]:
        *operations, last = (op.operation for op in block.operations)
        for op in operations:
            if len(op.results) != 1:
                raise _edited(op, f"'{op.name}' does not have one result")
            self.ports[op.result] = self._port(op)
        return tuple(self.ports[value] for value in last.operands)

    def _port(self, op: ir.Operation) -> Port:
        if not op.name.startswith("phs."):
            return (self._wiring(op),)
        data = list(op.operands)[:-1]
        if op.name == "phs.mux":
            return tuple(self._plain(op, data))
        width = bit_width(str(op.result.type))
        cases = [region.blocks[0] for region in op.regions]
        modes = [mode for case in cases if (mode := _mode(case, width))]
        if len(modes) == len(cases):
            self.units.append(
                ArithmeticUnit(width, tuple(modes), tuple(self.ports[each] for each in data))
            )
            return (wire(self.first_unit + len(self.units) - 1, width),)
        options: Port = ()
        for case in cases:
            wirings = zip(case.arguments, self._plain(op, data), strict=False)
            self.ports.update((argument, (bits,)) for argument, bits in wirings)
            options += self.read(case)[0]
        return options

    def _plain(self, op: ir.Operation, values: Sequence[ir.Value]) -> list[Bits]:
        if any(len(self.ports[value]) > 1 for value in values):
            raise _edited(op, "only a unit or a result may take a multiplexer's value")
        return [self.ports[value][0] for value in values]

    def _wiring(self, op: ir.Operation) -> Bits:
        width = bit_width(str(op.result.type))
        if constant := constant_of(op):
            return literal(constant.bits, width)
        builder = GraphBuilder()
        if scalar := INTEGER_OPERATIONS.get(spelling(operation_of(op, ()))):
            bits = apply(builder, scalar, self._plain(op, list(op.operands)), POWERS_OF_TWO)
            if not builder.nodes:
                return resized(bits, width)
        raise _edited(op, f"'{op.name}' is neither wiring nor a unit's mode")


def _mode(case: ir.Block, width: int) -> str | None:
    """The mode of a unit that this case spells out, if it does."""
    kernel, _ = read_body(case) or (Kernel((), ()), ())
    widths = tuple(bit_width(each.type) for each in kernel.inputs)
    keys = set(map(spelling, kernel.operations))
    types = {node.type for node in kernel.nodes}
    for mode in (mode for mode, key in SPELLINGS.items() if key in keys):
        if mode in FLOAT_MODES and FLOAT_MODES[mode].form.name not in types:
            continue
        if SCALARS[mode].arity == len(widths) and kernel == mode_kernel(mode, widths, width):
            return mode
    return None


def _edited(op: ir.Operation, reason: str) -> CompileError:
    return error_at(
        op,
        f"this PE is not as phs-aggregate writes one: {reason}",
        f"remove its attribute '{KERNELS}' to have it read as a handwritten PE",
    )


def _integer(bits: int) -> ir.Type:
    return ir.IntegerType.get_signless(bits)


def _attribute(data: Any) -> ir.Attribute:
    """JSON's values as attributes."""
    if isinstance(data, dict):
        return ir.DictAttr.get({key: _attribute(value) for key, value in data.items()})
    if isinstance(data, list):
        return ir.ArrayAttr.get([_attribute(each) for each in data])
    if isinstance(data, str):
        return ir.StringAttr.get(data)
    return ir.UnitAttr.get() if data is None else ir.Attribute.parse(f"{data} : ui64")


def _data(attribute: ir.Attribute) -> Any:
    if isinstance(attribute, ir.DictAttr):
        return {each.name: _data(each.attr) for each in attribute}
    if isinstance(attribute, ir.ArrayAttr):
        return [_data(each) for each in attribute]
    return None if isinstance(attribute, ir.UnitAttr) else attribute.value
