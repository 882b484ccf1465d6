"""What a kernel should compute, as SMT terms: the specification that a PE is proved against.

Each meaning is written here from the operation's name in MLIR. Nothing comes from the table in
kernel/operations.py, because the PE is built from that table and would share a wrong row with it.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce

import z3
from torch_mlir.dialects.arith import CmpIPredicate

from npu_compile.hardware.prove.terms import OpaqueArithmetic, Term, as_bit, resize
from npu_compile.kernel.bits import ones
from npu_compile.kernel.kernel import Constant, Kernel, Operation
from npu_compile.kernel.operations import bit_width


def _bits(a: Term) -> list[Term]:
    return [z3.Extract(i, i, a) for i in range(a.size())]


def _zeros_before_a_one(bits: Sequence[Term]) -> Term:
    count = z3.BitVecVal(len(bits), len(bits))
    for position, bit in reversed(list(enumerate(bits))):
        count = z3.If(bit == 1, position, count)
    return count


def _ones(a: Term) -> Term:
    return resize(
        reduce(operator.add, (resize(b, a.size().bit_length()) for b in _bits(a))), a.size()
    )


# On z3's terms, `<` and `>>` are signed.
_PLAIN: dict[str, Callable[..., Term]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.minsi": lambda a, b: z3.If(a < b, a, b),
    "arith.maxsi": lambda a, b: z3.If(a < b, b, a),
    "arith.minui": lambda a, b: z3.If(z3.ULT(a, b), a, b),
    "arith.maxui": lambda a, b: z3.If(z3.ULT(a, b), b, a),
    "arith.select": lambda condition, a, b: z3.If(condition == 1, a, b),
    "math.absi": lambda a: z3.If(a < 0, -a, a),
    "math.ctpop": _ones,
    "math.ctlz": lambda a: _zeros_before_a_one(_bits(a)[::-1]),
    "math.cttz": lambda a: _zeros_before_a_one(_bits(a)),
}
_SHIFTS = {"arith.shli": operator.lshift, "arith.shrsi": operator.rshift, "arith.shrui": z3.LShR}
_COMPARISONS = {
    "eq": operator.eq, "ne": operator.ne,
    "slt": operator.lt, "sle": operator.le, "sgt": operator.gt, "sge": operator.ge,
    "ult": z3.ULT, "ule": z3.ULE, "ugt": z3.UGT, "uge": z3.UGE,
}  # fmt: skip
_EXTENDS_THE_SIGN = {
    "arith.extsi": True,
    "arith.index_cast": True,
    "arith.extui": False,
    "arith.index_castui": False,
    **dict.fromkeys(("arith.trunci", "arith.bitcast", "builtin.unrealized_conversion_cast"), False),
}
_SIGNED_QUOTIENTS = ("arith.divsi", "arith.floordivsi", "arith.ceildivsi")
_DIVISIONS = (*_SIGNED_QUOTIENTS, "arith.divui", "arith.ceildivui", "arith.remsi", "arith.remui")


class KernelTerms:
    """A kernel's results, and the conditions under which MLIR defines them."""

    def __init__(
        self,
        kernel: Kernel,
        inputs: Sequence[Term],
        arithmetic: OpaqueArithmetic,
        table_byte: Callable[[int, int], Term] | None = None,
    ) -> None:
        """`table_byte` gives a byte of an entry of the table that firmware loads."""
        self.arithmetic, self.table_byte = arithmetic, table_byte
        self.defined: list[z3.BoolRef] = []  # If one is false, the whole kernel is undefined.
        values = dict(enumerate(inputs))
        poisoned = dict.fromkeys(range(len(kernel.nodes)), z3.BoolVal(False))
        for number in sorted(kernel.cone(kernel.results)):
            node = kernel.nodes[number]
            if isinstance(node, Constant):
                values[number] = z3.BitVecVal(node.bits, bit_width(node.type))
            elif isinstance(node, Operation):
                operands = [values[operand] for operand in node.operands]
                values[number] = self._operation(node, operands)
                poisoned[number] = _poison(node, operands, [poisoned[n] for n in node.operands])
        self.values = list(values.values())
        self.results = [(values[result], poisoned[result]) for result in kernel.results]

    def _operation(self, operation: Operation, operands: list[Term]) -> Term:
        name, a, b = operation.name, operands[0], operands[-1]
        if name == "arith.muli":
            return self.arithmetic.product(a, b)
        if name in _DIVISIONS:
            return self._division(name, a, b)
        if name == "arith.cmpi":
            predicate = CmpIPredicate(dict(operation.attributes)["predicate"])
            return as_bit(_COMPARISONS[predicate.name](a, b))
        if name in _SHIFTS:  # The amount's upper bits can only make the result poison.
            return _SHIFTS[name](a, b & ones((a.size() - 1).bit_length()))
        if name in _EXTENDS_THE_SIGN:
            return resize(a, bit_width(operation.type), _EXTENDS_THE_SIGN[name])
        if name == "npu.lookup":
            return self._entry(a, bit_width(operation.type))
        return _PLAIN[name](*operands)

    def _entry(self, index: Term, width: int) -> Term:
        assert self.table_byte, "only the vector PE has a table"
        found = z3.BitVecVal(0, width)
        for number in range(1 << index.size()):
            low, *higher = (self.table_byte(number, k) for k in range(-(-width // 8)))
            entry = reduce(lambda below, byte: z3.Concat(byte, below), higher, low)
            found = z3.If(index == number, resize(entry, width), found)
        return found

    def _division(self, name: str, a: Term, b: Term) -> Term:
        """Divides the magnitudes, as SMT-LIB defines signed division, and then rounds."""
        self.defined.append(b != 0)
        if name in _SIGNED_QUOTIENTS:
            self.defined.append(z3.Or(a != 1 << (a.size() - 1), b != -1))
        signed = name.endswith("si")
        a_negative, b_negative = (x < 0 if signed else z3.BoolVal(False) for x in (a, b))
        dividend, divisor = z3.If(a_negative, -a, a), z3.simplify(z3.If(b_negative, -b, b))
        quotient, remainder = self.arithmetic.division(dividend, divisor)
        if "rem" in name:
            return z3.If(a_negative, -remainder, remainder)
        negative = z3.Xor(a_negative, b_negative)
        outwards = negative if "floor" in name else z3.Not(negative) if "ceil" in name else False
        size = z3.If(z3.And(outwards, remainder != 0), quotient + 1, quotient)
        return z3.If(negative, -size, size)


def _poison(operation: Operation, operands: list[Term], poisoned: list[z3.BoolRef]) -> z3.BoolRef:
    """Too long a shift gives poison, which spreads to every user but a `select` that avoids it."""
    if operation.name == "arith.select":
        return z3.Or(poisoned[0], z3.If(operands[0] == 1, *poisoned[1:]))
    if operation.name in _SHIFTS:
        return z3.Or(*poisoned, z3.UGT(operands[1], operands[1].size() - 1))
    return z3.Or(poisoned)
