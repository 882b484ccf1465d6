"""A unit's mode and a port's wiring, spelled out in `arith` for the cases of a `phs.choose`."""

from collections.abc import Iterator, Sequence

from npu_compile.kernel.bits import CONSTANT, Bits, Run, ones, runs
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Constant, Input, Kernel, KernelBuilder
from npu_compile.kernel.lookups import index_type, lookup
from npu_compile.kernel.operations import DIVISIONS, SHIFTS, bit_width, spelled
from npu_compile.pe.float_units import FLOAT_MODES
from npu_compile.pe.units import KINDS, SPELLINGS


class Spelling(KernelBuilder):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        for width in widths:
            self.add(Input(f"i{width}"))

    def resize(self, value: int, width: int, signed: bool = False) -> int:
        have = bit_width(self.nodes[value].type)
        name = "trunci" if width < have else "extsi" if signed else "extui"
        return value if have == width else self.add(spelled(f"arith.{name}", (value,), f"i{width}"))

    def with_constant(self, name: str, value: int, constant: int) -> int:
        """An operation for which a constant of zero changes nothing."""
        kind = self.nodes[value].type
        if not constant:
            return value
        return self.add(spelled(name, (value, self.add(Constant(kind, constant))), kind))


def mode_kernel(mode: str, operands: tuple[int, ...], width: int) -> Kernel:
    """The operation at a width where it is exact, between operands and a result of these widths."""
    if mode in FLOAT_MODES:
        return _float_kernel(mode, operands, width)
    if mode == "lookup":
        return _lookup_kernel(operands[0], width)
    inner = width
    if KINDS[mode] in ("comparator", "shifter", "divider", "counter", "encoder"):
        inner = max(width, operands[0] + (mode in DIVISIONS), operands[-1])
    if mode in SHIFTS:
        inner = max(inner, 1 << operands[1] - 1)  # This leaves no amount undefined.
    text = Spelling(operands)
    widths = [1, inner, inner] if mode == "select" else [inner] * len(operands)
    values = tuple(text.resize(number, bits, signed=True) for number, bits in enumerate(widths))
    result = "i1" if KINDS[mode] == "comparator" else f"i{inner}"
    made = text.add(spelled(SPELLINGS[mode], values, result))
    return text.finish([text.resize(made, width, signed=True)])


def _lookup_kernel(operand: int, width: int) -> Kernel:
    """Entry n is spelled as n, and stands for whatever firmware loads."""
    text, entries = Spelling([operand]), range(1 << operand - 1)
    index = text.resize(0, bit_width(index_type(len(entries))))
    return text.finish([text.add(lookup(index, entries, f"i{width}"))])


def _float_kernel(mode: str, operands: tuple[int, ...], width: int) -> Kernel:
    given, result = FLOAT_MODES[mode].types
    text, values = Spelling(operands), list(range(len(operands)))
    if given in FORMATS:
        values = [text.resize(value, bit_width(given), signed=True) for value in values]
        values = [text.add(spelled("arith.bitcast", (value,), given)) for value in values]
    made = text.add(spelled(SPELLINGS[mode], tuple(values), result))
    if result in FORMATS:
        made = text.add(spelled("arith.bitcast", (made,), f"i{bit_width(result)}"))
    return text.finish([text.resize(made, width, signed=True)])


def wiring_kernel(bits: Bits, widths: Sequence[int]) -> Kernel:
    """Makes a kernel that computes `bits` from inputs of these widths."""
    text, width = Spelling(widths), len(bits)
    parts = []
    for run, extended in _fields(bits):
        length = 1 if run.repeats else len(run.bits)
        field = text.resize(text.with_constant("arith.shrui", run.source, run.low), length)
        field = text.with_constant("arith.xori", field, ones(length) * run.inverts)
        field = text.resize(text.resize(field, extended, signed=True), width)
        parts.append(text.with_constant("arith.shli", field, run.position))
    constant = sum(run.pattern << run.position for run in runs(bits) if run.source == CONSTANT)
    if constant or not parts:
        parts.append(text.add(Constant(f"i{width}", constant)))
    while len(parts) > 1:
        parts.append(text.add(spelled("arith.ori", (parts.pop(0), parts.pop(0)), f"i{width}")))
    return text.finish(parts)


def _fields(bits: Bits) -> Iterator[tuple[Run, int]]:
    """Each run of wires, and its length with the copies of its sign that follow it."""
    end = 0
    for run in runs(bits):
        if run.source != CONSTANT and run.position + len(run.bits) > end:
            end = run.position + len(run.bits)
            while end < len(bits) and bits[end] == run.bits[-1]:
                end += 1
            yield run, end - run.position
