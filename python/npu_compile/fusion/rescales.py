"""Gives fixed-point rescales one form, whatever their constants happen to be."""

from dataclasses import replace

from npu_compile.fusion.weights import operands_of
from npu_compile.kernel.kernel import Constant, Kernel, KernelBuilder, Operation
from npu_compile.kernel.operations import bit_width


def with_plain_rescales(kernel: Kernel) -> Kernel:
    """Turns a rescale that loses no bits into a shift, which needs no wide multiplier."""
    builder = KernelBuilder()
    numbers: list[int] = []
    for number, node in enumerate(kernel.nodes):
        if found := _exact_rescale(kernel, number):
            value, amount = numbers[found[0]], builder.add(Constant(node.type, found[1]))
            shift = Operation("arith.shli", (value, amount), node.type)
            numbers.append(builder.add(shift) if found[1] else value)
            continue
        if isinstance(node, Operation):
            node = replace(node, operands=tuple(numbers[operand] for operand in node.operands))
            if _drops_the_sign(kernel, number):
                node = replace(node, name="arith.shrsi")
        numbers.append(builder.add(node))
    return builder.finish([numbers[result] for result in kernel.results])


def _exact_rescale(kernel: Kernel, number: int) -> tuple[int, int] | None:
    """`trunc((ext(x) * 2**a + c) >> s)` is `x << (a - s)`, if `s <= a` and `c < 2**s`."""
    narrow = kernel.nodes[number].type
    constants = []
    if not (wide := operands_of(kernel, number, "arith.trunci")):
        return None
    (value,) = wide
    for names in (("arith.shrsi", "arith.shrui"), ("arith.addi",), ("arith.muli",)):
        operands = [n for name in names for n in operands_of(kernel, value, name)]
        if not operands or not isinstance(constant := kernel.nodes[operands[1]], Constant):
            return None
        value = operands[0]
        constants.append(constant.bits)
    shift, rounding, factor = constants
    source = operands_of(kernel, value, "arith.extsi")
    if not source or kernel.nodes[source[0]].type != narrow or factor.bit_count() != 1:
        return None
    left, width = factor.bit_length() - 1 - shift, bit_width(narrow)
    fits = shift + width <= bit_width(kernel.nodes[value].type)
    return (source[0], left) if fits and 0 <= left < width and rounding >> shift == 0 else None


def _drops_the_sign(kernel: Kernel, number: int) -> bool:
    """Canonicalization makes a signed shift unsigned where it keeps just the upper half."""
    operands = operands_of(kernel, number, "arith.shrui")
    amount = kernel.nodes[operands[1]] if operands else None
    if not isinstance(amount, Constant) or number in kernel.results:
        return False
    kept = bit_width(amount.type) - amount.bits
    users = [user for user in kernel.operations if number in user.operands]
    halves = 2 * kept == bit_width(amount.type) == 64
    return halves and all(u.name == "arith.trunci" and bit_width(u.type) <= kept for u in users)
