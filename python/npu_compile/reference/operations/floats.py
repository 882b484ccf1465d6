"""IEEE 754 arithmetic with subnormals, on scalars or on each element of a vector or a tensor."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import error_at, source_location
from npu_compile.reference.interpreter import Cause, Interpreter, Meaning, Run
from npu_compile.reference.native import compiled_alone
from npu_compile.reference.operations.rounding import NEAREST_EVEN, bits_of, fused, rounded
from npu_compile.reference.operations.table import means
from npu_compile.reference.values import (
    ANY_LOOSE,
    FLOATS,
    LOOSE,
    Data,
    Integers,
    Value,
    doubts_of,
    dtype_of,
    element_of,
)

_REORDERING = {"reassoc", "contract", "arcp", "fast"}
_FUSED = ("math.fma", "vector.fma")
_FAST_MATH = ("arith.addf", "arith.subf", "arith.mulf")  # --fast-math flags these.


def _sign(x: Data) -> Data:
    return bits_of(x).dtype.type(1 << 8 * x.itemsize - 1)


def _widened(x: Data) -> Data:
    """An f32 has over twice the digits of a 16-bit float, so rounding twice through it is exact."""
    return x.astype(np.float32) if x.itemsize == 2 else x


def _extreme(pick: Callable[..., Data], of_zeros: Callable[..., Data]) -> Callable[..., Data]:
    """Equal operands differ only if they are zeros, and then -0 is the lesser."""
    return lambda a, b: np.where(a == b, of_zeros(bits_of(a), bits_of(b)).view(a.dtype), pick(a, b))


_maximum, _minimum = _extreme(np.maximum, np.bitwise_and), _extreme(np.minimum, np.bitwise_or)

_ARITHMETIC: dict[str, Callable[..., Data]] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": operator.truediv,
    "arith.remf": np.fmod,
    "arith.maximumf": _maximum,
    "arith.minimumf": _minimum,
    "arith.maxnumf": _extreme(np.fmax, np.bitwise_and),
    "arith.minnumf": _extreme(np.fmin, np.bitwise_or),
    "math.clampf": lambda x, low, high: _maximum(_minimum(x, high), low),
    "math.sqrt": np.sqrt,
    "math.floor": np.floor,
    "math.ceil": np.ceil,
    "math.trunc": np.trunc,
    "math.roundeven": np.rint,
    "math.round": lambda x: np.copysign(np.trunc(abs(x)) + (abs(x - np.trunc(x)) >= 0.5), x),
    "math.isnan": np.isnan,
    "math.isinf": np.isinf,
    "math.isfinite": np.isfinite,
}
_SIGNS: dict[str, Callable[..., Data]] = {  # These keep every other bit, even of a NaN.
    "arith.negf": lambda x: bits_of(x) ^ _sign(x),
    "math.absf": lambda x: bits_of(x) & ~_sign(x),
    "math.copysign": lambda x, y: bits_of(x) & ~_sign(x) | bits_of(y) & _sign(y),
}
# For which outcomes each predicate of `cmpf` holds: less, equal, greater, and "?" for unordered.
_PREDICATES = (
    *("", "=", ">", ">=", "<", "<=", "<>", "<=>"),
    *("=?", ">?", ">=?", "<?", "<=?", "<>?", "?", "<=>?"),
)


def arithmetic(name: str, dtype: np.dtype[Any]) -> Callable[..., Data]:
    function = _ARITHMETIC[name]
    if dtype.itemsize > 2:
        return function
    return lambda *operands: function(*map(_widened, operands)).astype(dtype, copy=False)


def looseness(interpreter: Interpreter, op: ir.Operation) -> int:
    """The doubt that an operation adds if a compiler may reorder it, or else 0."""
    flags = str(op.attributes["fastmath"]) if "fastmath" in op.attributes else ""
    flagged = _REORDERING & set(flags.partition("<")[2].rstrip(">").replace(",", " ").split())
    if flagged or (interpreter.fast_math and op.name in _FAST_MATH):
        return LOOSE.get(str(element_of(op.results[0].type)), 0)
    return 0


def _means_on_floats(
    *names: str,
) -> Callable[[Callable[[ir.Operation], Callable[..., Data]]], Meaning]:
    """Enters a function of the operands' data. NumPy lacks some formats, which LLVM then does."""

    def enter(reader: Callable[[ir.Operation], Callable[..., Data]]) -> Meaning:
        def meaning(interpreter: Interpreter, op: ir.Operation) -> Run:
            types = [value.type for value in (*op.operands, *op.results)]
            lacking = any(dtype_of(t).hasobject or dtype_of(t).type is np.void for t in types)
            lacking |= op.name in _FUSED and dtype_of(types[0]) == FLOATS["f64"]
            if lacking:
                return compiled_alone(interpreter, op)
            compute, loose = reader(op), looseness(interpreter, op)
            # A value that may differ already differs by more once a narrower format has held it.
            narrower = LOOSE[str(element_of(types[-1]))] if op.name == "arith.truncf" else 0

            def run(*operands: Value) -> Value:
                doubts = doubts_of(operands) | loose
                if narrower:
                    doubts = doubts | (doubts & ANY_LOOSE != 0) * np.uint32(narrower)
                return Value(compute(*[each.data for each in operands]), doubts)

            return run

        return means(*names)(meaning)

    return enter


def _mode(op: ir.Operation) -> int:
    return int(op.attributes["roundingmode"].value) if "roundingmode" in op.attributes else 0


@_means_on_floats(*_ARITHMETIC, *_FUSED)
def _arithmetic(op: ir.Operation) -> Callable[..., Data]:
    if _mode(op) != NEAREST_EVEN:
        raise error_at(op, f"the host cannot run '{op.name}' with this rounding mode")
    return fused if op.name in _FUSED else arithmetic(op.name, dtype_of(op.result.type))


@_means_on_floats(*_SIGNS)
def _signs(op: ir.Operation) -> Callable[..., Data]:
    function, dtype = _SIGNS[op.name], dtype_of(op.result.type)
    return lambda *operands: function(*operands).view(dtype)


@_means_on_floats("arith.cmpf")
def _compare(op: ir.Operation) -> Callable[..., Data]:
    outcomes = _PREDICATES[op.attributes["predicate"].value]
    holds = np.array([outcome in outcomes for outcome in "?<=>"], np.uint8)

    def compare(a: Data, b: Data) -> Data:
        a, b = _widened(a), _widened(b)
        return holds[(a < b) + np.uint8(2) * (a == b) + np.uint8(3) * (a > b)]

    return compare


@_means_on_floats("arith.extf", "arith.truncf", "arith.convertf")
def _convert(op: ir.Operation) -> Callable[..., Data]:
    dtype, mode = dtype_of(op.result.type), _mode(op)
    return lambda x: rounded(_widened(x), dtype, mode)


@_means_on_floats("arith.sitofp", "arith.uitofp")
def _from_integer(op: ir.Operation) -> Callable[..., Data]:
    kind, dtype = Integers.of(op.operands[0].type), dtype_of(op.result.type)
    read = kind.signed if op.name == "arith.sitofp" else np.asarray
    exact = np.float64 if kind.bits <= 53 else np.longdouble  # x86's has 64 digits.
    return lambda bits: rounded(read(bits).astype(exact), dtype)


@means("arith.fptosi", "arith.fptoui")
def _to_integer(interpreter: Interpreter, op: ir.Operation) -> Run:
    kind, is_signed = Integers.of(op.result.type), op.name == "arith.fptosi"
    if kind.bits > 64 or str(element_of(op.operands[0].type)) not in FLOATS:
        return compiled_alone(interpreter, op)
    least, end = (-kind.sign, kind.sign) if is_signed else (0, 2 * kind.sign)
    what = f"a conversion of a float that does not fit i{kind.bits}"
    cause = Cause(what, source_location(op.location))

    def run(x: Value) -> Value:
        whole = np.trunc(x.data.astype(np.float64))
        fits = (whole >= float(least)) & (whole < float(end))
        data = np.where(fits, whole, 0).astype(np.int64 if is_signed else np.uint64)
        return Value(kind.wrapped(data), x.doubts | interpreter.undefined(~fits, cause))

    return run
