"""A PE with its switches set, as straight-line C++ over lib/model/units.h.

Each unit is a variable of a whole number of machine words, whose upper bits may hold anything.
The wiring that reads it picks the bits that count.
"""

from collections.abc import Sequence

from npu_compile.kernel.bits import ONE, Bits, ones, resized, runs, sources, trimmed
from npu_compile.kernel.formats import Format
from npu_compile.kernel.math.recipes import recipe
from npu_compile.kernel.operations import DIVISIONS, FUNCTIONS, SHIFTS
from npu_compile.pe.datapath import MODE, OUTPUTS, Datapath
from npu_compile.pe.float_units import FLOAT_MODES, FloatMode
from npu_compile.pe.lower import lower

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}
_RELATIONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


def carrier(bits: int) -> int:
    return 32 if bits <= 32 else -(-bits // 64) * 64


class Body:
    """The statements of one function. Source n is the variable `v{n}`, after the prefix."""

    def __init__(self, prefix: str = "v", entries: int = 0) -> None:
        self.prefix, self.entries = prefix, entries
        self.lines: list[str] = []

    def define(self, source: int, width: int, value: str) -> None:
        self.lines.append(f"const U<{carrier(width)}> {self.prefix}{source} = {value};")

    def signed(self, bits: Bits, size: int) -> str:
        bits = trimmed(bits[:size])
        return f"extended<{size}>({self._joined(bits, size)}, {len(bits)})"

    def unsigned(self, bits: Bits, size: int = 0) -> str:
        size = size or carrier(len(bits))
        return f"({self.signed(bits, size)} & {_literal(ones(len(bits)), size)})"

    def unit(self, source: int, mode: str, width: int, operands: Sequence[Bits]) -> None:
        if mode in FLOAT_MODES:
            value = self._float(source, FLOAT_MODES[mode], width, operands)
        else:
            value = self._integer(mode, width, operands)
        self.define(source, width, value)

    def _joined(self, bits: Bits, size: int) -> str:
        terms = []
        for run in runs(bits):
            mask = _literal(ones(len(run.bits)), size)
            value = f"U<{size}>({'~' * run.inverts}{self.prefix}{run.source} >> {run.low})"
            if run.bits[0] <= ONE:
                value = _literal(run.pattern, size)
            elif run.repeats:
                value = f"-({value} & U<{size}>(1))"
            terms.append(f"({value} & {mask}) << {run.position}")
        return " | ".join(terms)

    def _integer(self, mode: str, width: int, operands: Sequence[Bits]) -> str:
        size = carrier(width)
        if mode in _OPERATORS:
            return f" {_OPERATORS[mode]} ".join(self.signed(bits, size) for bits in operands)
        if mode == "select":
            condition, *choices = operands
            return f"{self.unsigned(condition[:1])} ? " + " : ".join(
                self.signed(x, size) for x in choices
            )
        if mode == "count":
            return f"__builtin_popcountg({self.unsigned(operands[0])})"
        if mode == "trailing":
            return f"__builtin_ctzg({self.unsigned(operands[0])}, 0)"
        if mode == "lookup":
            index = self.unsigned(operands[0][:-1]) if len(operands[0]) > 1 else "0"
            planes = range(-(-width // 8))
            return " | ".join(
                f"uint32_t(table[{k * self.entries} + {index}]) << {8 * k}" for k in planes
            )
        size = carrier(max(width, *(len(trimmed(bits)) for bits in operands)))
        if mode in DIVISIONS and size == 128:
            size = 192  # Clang divides 128 bits in a library that may be missing.
        a, b = (self.signed(bits, size) for bits in operands)
        if mode in DIVISIONS:
            return f"divide<{size}>(k{mode}, {a}, {b})"
        if mode in SHIFTS:
            return f"{mode}<{size}>({a}, {b})"
        return f"-U<{size}>(S<{size}>({a}) {_RELATIONS[mode]} S<{size}>({b}))"

    def _float(self, source: int, mode: FloatMode, width: int, operands: Sequence[Bits]) -> str:
        own = _float_type(mode.form)
        if mode.job == "from_int":
            size = carrier(len(trimmed(operands[0])))
            return f"{own}::from_int<{size}>({self.signed(operands[0], size)})"
        given = ", ".join(self.unsigned(resized(bits, mode.form.width)) for bits in operands)
        if mode.job in FUNCTIONS:
            return self._function(source, mode, given)
        if mode.job == "converter":
            return f"{_float_type(mode.target)}::rounded({own}::value({given}))"
        if mode.job == "to_int":
            return f"{own}::to_int<{carrier(max(64, width))}>({given})"
        return f"{own}::{mode.action}({given})"

    def _function(self, source: int, mode: FloatMode, argument: str) -> str:
        """A math function is integer units and tables, each looked up once its index is known."""
        made, inner = recipe(f"math.{mode.job}", mode.form), Body(f"f{source}_")
        graph = lower(made.kernel)
        result, *indices = graph.results
        waiting = list(enumerate(zip(made.tables, indices, strict=True), 1))
        inner.define(0, mode.form.width, argument)
        for number, node in enumerate(graph.nodes):
            if node.operands:
                inner.unit(number, node.mode, len(node.value), node.operands)
            while waiting and max(sources(waiting[0][1][1])) <= number:
                table, (entries, index) = waiting.pop(0)
                inner.look_up(table, len(graph.nodes[table].value), entries, index)
        self.lines += inner.lines
        return inner.unsigned(result)

    def look_up(self, source: int, width: int, entries: Sequence[int], index: Bits) -> None:
        size, name = carrier(width), f"{self.prefix}{source}_entries"
        listed = ", ".join(_literal(entry & ones(size), size) for entry in entries)
        self.lines.append(f"static const U<{size}> {name}[] = {{{listed}}};")
        self.define(source, width, f"{name}[uint32_t({self.unsigned(index)}) % {len(entries)}]")


def pe_body(
    datapath: Datapath, switches: int, streams: Sequence[str], first_scalar: int = 0
) -> tuple[str, list[str]]:
    """Gives the statements for the units that reach an output, and each output's expression."""
    picks = {}
    for choice, bits in zip(datapath.choices, datapath.switches, strict=True):
        picks[choice], switches = (switches & ones(bits)).bit_length(), switches >> bits
    outputs = [port[picks.get((OUTPUTS, k), 0)] for k, port in enumerate(datapath.outputs)]
    live = {source for bits in outputs for source in sources(bits)}
    wirings = {}
    for number, unit in reversed(list(enumerate(datapath.units))):
        if datapath.first_unit + number in live:
            ports = enumerate(unit.operands)
            wirings[number] = [port[picks.get((number, k), 0)] for k, port in ports]
            live.update(source for bits in wirings[number] for source in sources(bits))

    body = Body(entries=datapath.table.entries if datapath.table else 0)
    scalars = (f"scalars[{first_scalar + k}]" for k in range(len(datapath.registers)))
    for source, value in enumerate((*streams, *scalars)):
        if source in live:
            body.define(source, datapath.widths[source], value)
    for number, operands in sorted(wirings.items()):
        unit = datapath.units[number]
        mode = unit.modes[picks.get((number, MODE), 0)]
        body.unit(datapath.first_unit + number, mode, unit.width, operands)
    return "\n".join(body.lines), [body.unsigned(bits) for bits in outputs]


def _literal(value: int, size: int) -> str:
    return f"U<{size}>({value:#x}__uwb)"


def _float_type(form: Format) -> str:
    return f"Float<{form.exponent}, {form.fraction}>"
