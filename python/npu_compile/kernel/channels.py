"""
Writes a fixed-point rescale by constants in the form that has a scale for each channel.

With a constant shift, canonicalization folds the rounding. A PE that was made only for streamed
scales has no way round the units for that, but its streams can carry constants.
"""

from itertools import permutations
from typing import NamedTuple

from npu_compile.kernel.bits import as_signed, ones, signed_width
from npu_compile.kernel.kernel import Constant, Input, Kernel, KernelBuilder, Operation
from npu_compile.kernel.notation import parse_kernel
from npu_compile.kernel.operations import bit_width, spelling

FIRST_ROUNDING = 31  # A longer shift rounds after so many bits, and again at its end.
# It takes the value, the multiplier and the shift.
_PER_CHANNEL = parse_kernel(
    "i32 stream; i32 stream; i8 stream; i32 arith.extui 2; i64 arith.extsi 0; i64 arith.extsi 1;"
    " i64 arith.muli 4 5; i64 arith.extui 2; i64 1; i64 arith.shli 8 7; i64 arith.shrui 9 8;"
    f" i64 arith.addi 6 10; i32 0; i1 arith.cmpi sge 0 12; i64 {2**30}; i64 {2**64 - 2**30};"
    " i64 arith.select 13 14 15; i64 arith.addi 16 11; i32 31; i1 arith.cmpi sgt 3 18;"
    " i64 arith.select 19 17 11; i64 arith.shrsi 20 7; yield 21"
)


class Rescale(NamedTuple):
    operand: int
    multiplier: int
    shift: int


def with_streamed_scale(kernel: Kernel) -> tuple[Kernel, list[int]] | None:
    """The kernel with two further inputs for its one rescale, and their bits."""
    found = {n: each for n in kernel.operations_by_number if (each := _rescale(kernel, n))}
    if len(found) != 1:
        return None
    ((root, rescale),) = found.items()
    b = KernelBuilder()
    numbers = [b.add(kind) for kind in kernel.inputs]
    scale = b.add(Input("i32")), b.add(Input("i8"))
    for number in range(len(numbers), len(kernel.nodes)):
        if number == root:
            numbers += b.inline(_PER_CHANNEL, [numbers[rescale.operand], *scale])
        else:
            numbers += b.inline(Kernel(kernel.nodes[: number + 1], (number,)), numbers)
    made = b.finish([numbers[result] for result in kernel.results])
    return made, [rescale.multiplier & ones(32), rescale.shift]


def _rescale(kernel: Kernel, number: int) -> Rescale | None:
    """Matches `(x * multiplier + half) >> shift`, with one more addend if it rounds twice."""
    if kernel.nodes[number].type != "i64" or not _operands(kernel, number, "arith.shrsi"):
        return None
    total, amount = _operands(kernel, number, "arith.shrsi")
    if (shift := _value(kernel, amount)) is None or not 0 < shift < 64:
        return None
    signed = None
    if shift > FIRST_ROUNDING:
        pairs = permutations(_operands(kernel, total, "arith.addi"), 2)
        signs = [(x, rest) for nudge, rest in pairs if (x := _nudged(kernel, nudge)) is not None]
        if not signs:
            return None
        signed, total = signs[0]
    for product, half in permutations(_operands(kernel, total, "arith.addi"), 2):
        for wide, factor in permutations(_operands(kernel, product, "arith.muli"), 2):
            multiplier, narrow = _value(kernel, factor), _operands(kernel, wide, "arith.extsi")
            if multiplier is None or not narrow or _value(kernel, half) != 1 << shift - 1:
                continue
            fits = kernel.nodes[narrow[0]].type == "i32" and signed_width(multiplier) <= 32
            if fits and signed in (None, narrow[0]):
                return Rescale(narrow[0], multiplier, shift)
    return None


def _nudged(kernel: Kernel, number: int) -> int | None:
    """Finds the `x` of `x >= 0 ? 2**30 : -2**30`."""
    test, *sides = _operands(kernel, number, "arith.select") or (0,)
    compared = _operands(kernel, test, "arith.cmpi sge")
    values = [_value(kernel, each) for each in (*sides, *compared[1:])]
    return compared[0] if values == [2**30, -(2**30), 0] else None


def _operands(kernel: Kernel, number: int, name: str) -> tuple[int, ...]:
    node = kernel.nodes[number]
    return node.operands if isinstance(node, Operation) and spelling(node) == name else ()


def _value(kernel: Kernel, number: int) -> int | None:
    node = kernel.nodes[number]
    return as_signed(node.bits, bit_width(node.type)) if isinstance(node, Constant) else None
