"""Integer arithmetic, on scalars or on each element of a vector or a tensor."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import source_location
from npu_compile.reference.interpreter import Cause, Interpreter, Run
from npu_compile.reference.native import compiled_alone
from npu_compile.reference.operations.table import means
from npu_compile.reference.values import Data, Integers, Value, chosen, dtype_of, some


def _toward_zero(a: Data, b: Data) -> Data:
    return a // b + ((a % b != 0) & ((a < 0) != (b < 0)))


def _power(base: Data, exponent: Data) -> Data:
    """By squaring. A negative exponent leaves nothing of any base but 1 and -1."""
    result, left = np.ones_like(base), np.where(exponent < 0, exponent & 1, exponent)
    vanishes = (exponent < 0) & (base != 1) & (base != -1)
    while np.any(left):
        result, base, left = np.where(left & 1, result * base, result), base * base, left >> 1
    return np.where(vanishes, 0, result)


# Each has its name in `arith` and in `index`, and says whether it takes its operands as signed.
_Table = dict[tuple[str, str], tuple[bool, Callable[[Data, Data], Data]]]
_TOTAL: _Table = {
    ("addi", "add"): (False, operator.add),
    ("subi", "sub"): (False, operator.sub),
    ("muli", "mul"): (False, operator.mul),
    ("andi", "and"): (False, operator.and_),
    ("ori", "or"): (False, operator.or_),
    ("xori", "xor"): (False, operator.xor),
    ("maxsi", "maxs"): (True, np.maximum),
    ("maxui", "maxu"): (False, np.maximum),
    ("minsi", "mins"): (True, np.minimum),
    ("minui", "minu"): (False, np.minimum),
}
_DIVISIONS: _Table = {
    ("divsi", "divs"): (True, _toward_zero),
    ("divui", "divu"): (False, operator.floordiv),
    ("remsi", "rems"): (True, lambda a, b: a - _toward_zero(a, b) * b),
    ("remui", "remu"): (False, operator.mod),
    ("floordivsi", "floordivs"): (True, operator.floordiv),
    ("ceildivsi", "ceildivs"): (True, lambda a, b: a // b + (a % b != 0)),
    ("ceildivui", "ceildivu"): (False, lambda a, b: a // b + (a % b != 0)),
}
_SHIFTS: _Table = {
    ("shli", "shl"): (False, operator.lshift),
    ("shrsi", "shrs"): (True, operator.rshift),
    ("shrui", "shru"): (False, operator.rshift),
}
# Compiled alone, a division by zero would end the process.
_IN_LLVM = {
    f"llvm.{sign}{name}": f"arith.{name}{sign}i" for name in ("div", "rem") for sign in "su"
}
_ORDERS = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


def _by_name(table: _Table) -> dict[str, tuple[bool, Callable[[Data, Data], Data]]]:
    return {name: row for (a, b), row in table.items() for name in (f"arith.{a}", f"index.{b}")}


_BINARY = _by_name(_TOTAL | _DIVISIONS | _SHIFTS) | {"math.ipowi": (True, _power)}


def _in_arrays(function: Callable[..., Data], kind: Integers) -> Callable[..., Data]:
    """NumPy turns a wide scalar into a Python integer, which it then fails to mix with its own."""
    if kind.bits <= 64:
        return function
    return lambda *operands: function(*(each[..., None] for each in operands))[..., 0]


def _on_bits(name: str, kind: Integers) -> Callable[[Data, Data], Data]:
    is_signed, function = _BINARY[name]
    function = _in_arrays(function, kind)
    if is_signed:
        return lambda a, b: kind.wrapped(function(kind.signed(a), kind.signed(b)))
    return lambda a, b: kind.wrapped(function(a, b))


def binary(name: str, kind: Integers) -> Run:
    """An operation that is defined on all operands."""
    compute = _on_bits(name, kind)
    # An operand with this value decides the result alone, whatever the other one is.
    decisive = {"arith.muli": 0, "arith.andi": 0, "arith.ori": kind.ones}.get(name)

    def run(a: Value, b: Value) -> Value:
        doubts = a.doubts | b.doubts
        if decisive is not None and some(doubts):
            decides = [(each.data == decisive) & (each.doubts == 0) for each in (a, b)]
            doubts = np.where(decides[0] | decides[1], np.uint32(0), np.uint32(doubts))
        return Value(compute(a.data, b.data), doubts)

    return run


@means(*_by_name(_TOTAL))
def _total(_: Interpreter, op: ir.Operation) -> Run:
    return binary(op.name, Integers.of(op.result.type))


@means(*_by_name(_DIVISIONS | _SHIFTS), *_IN_LLVM, "math.ipowi")
def _partial(interpreter: Interpreter, op: ir.Operation) -> Run:
    name, kind = _IN_LLVM.get(op.name, op.name), Integers.of(op.result.type)
    compute, is_shift = _on_bits(name, kind), name in _by_name(_SHIFTS)
    overflows = _BINARY[name][0] and name in _by_name(_DIVISIONS)
    what = "a division by zero" + ", or of the least integer by -1" * overflows
    what = f"a shift by {kind.bits} bits or more" if is_shift else what
    cause, harmless = Cause(what, source_location(op.location)), kind.wrapped(int(not is_shift))

    def undefined(a: Data, b: Data) -> Data:
        if name == "math.ipowi":
            return (a == 0) & (b >= kind.sign)
        if is_shift:
            return b >= kind.bits
        return (b == 0) | ((a == kind.sign) & (b == kind.ones) if overflows else False)

    def run(a: Value, b: Value) -> Value:
        bad = undefined(a.data, b.data)
        data = compute(a.data, np.where(bad, harmless, b.data) if some(bad) else b.data)
        return Value(data, a.doubts | b.doubts | interpreter.undefined(bad, cause))

    return run


@means("arith.cmpi", "index.cmp")
def _compare(_: Interpreter, op: ir.Operation) -> Run:
    kind = Integers.of(op.operands[0].type)
    if op.name == "index.cmp":
        order = str(op.attributes["pred"]).split()[-1].rstrip(">")
    else:
        order = _ORDERS[op.attributes["predicate"].value]
    holds, read = getattr(operator, order[-2:]), kind.signed if order[0] == "s" else np.asarray
    return lambda a, b: Value(
        np.asarray(holds(read(a.data), read(b.data)), np.uint8), a.doubts | b.doubts
    )


@means("arith.select")
def _select(_: Interpreter, op: ir.Operation) -> Run:
    if isinstance(op.result.type, ir.MemRefType | ir.UnrankedMemRefType | ir.FunctionType):
        return lambda condition, a, b: a if condition.data else b
    return chosen


@means("arith.extsi", "arith.index_cast", "index.casts")
def _resize_signed(_: Interpreter, op: ir.Operation) -> Run:
    source, target = Integers.of(op.operands[0].type), Integers.of(op.result.type)
    return lambda x: Value(target.wrapped(source.signed(x.data)), x.doubts)


@means("arith.extui", "arith.trunci", "arith.index_castui", "index.castu")
def _resize_unsigned(_: Interpreter, op: ir.Operation) -> Run:
    target = Integers.of(op.result.type)
    return lambda x: Value(target.wrapped(x.data), x.doubts)


@means("arith.bitcast", "tensor.bitcast", "builtin.unrealized_conversion_cast", "llvm.freeze")
def _same_bits(interpreter: Interpreter, op: ir.Operation) -> Run:
    if isinstance(op.result.type, ir.MemRefType):
        return lambda buffer: buffer
    dtype = dtype_of(op.result.type)
    if dtype.hasobject != dtype_of(op.operands[0].type).hasobject:
        return compiled_alone(interpreter, op)
    return lambda x: Value(x.data.view(dtype), x.doubts)


@means(*(f"arith.{name}_extended" for name in ("addui", "subui", "mulsi", "mului")))
def _extended(_: Interpreter, op: ir.Operation) -> Run:
    """The first result has the low bits of the exact one, and the second the carry or the rest."""
    kind, upper = (Integers.of(result.type) for result in op.results)
    wide, read = Integers(2 * kind.bits), kind.signed if "mulsi" in op.name else np.asarray
    compute = _on_bits(f"arith.{op.name[6:9]}i", wide)

    def run(a: Value, b: Value) -> list[Value]:
        exact = compute(wide.wrapped(read(a.data)), wide.wrapped(read(b.data)))
        parts = kind.wrapped(exact), upper.wrapped(exact >> kind.bits)
        return [Value(part, a.doubts | b.doubts) for part in parts]

    return run


@means("math.absi", "math.ctpop", "math.ctlz", "math.cttz")
def _unary(_: Interpreter, op: ir.Operation) -> Run:
    kind = Integers.of(op.result.type)

    def ones_in(bits: Data) -> Any:
        return np.bitwise_count(kind.wrapped(bits))

    def leading_zeros(bits: Data) -> Any:
        """Smears the highest one downwards, and counts what is still zero."""
        for step in range(kind.bits.bit_length()):
            bits = bits | bits >> (1 << step)
        return ones_in(~bits)

    compute: Callable[[Data], Data] = {
        "math.absi": lambda bits: np.abs(kind.signed(bits)),
        "math.ctpop": ones_in,
        "math.ctlz": leading_zeros,
        "math.cttz": lambda bits: ones_in(~bits & bits - 1),
    }[op.name]
    compute = _in_arrays(compute, kind)
    return lambda x: Value(kind.wrapped(compute(x.data)), x.doubts)
