"""The elementwise operators of several operands. They broadcast as NumPy does."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from npu_compile.importers.lower.rescale import HEADROOM, Ratio, left, rescaled, right, widened
from npu_compile.importers.lower.scalars import Scalar
from npu_compile.importers.lower.tables import each, tabulated
from npu_compile.importers.lower.tensors import Body, Tensor
from npu_compile.importers.network import is_float
from npu_compile.importers.tflite.model import Operator
from npu_compile.importers.tflite.operators.conversions import dequantised, quantised
from npu_compile.importers.tflite.operators.fixed_point import (
    leading_zeros,
    magnitude,
    reciprocal,
    times,
    times_power,
)
from npu_compile.importers.tflite.operators.rescale import activated, stored_as
from npu_compile.importers.tflite.operators.values import I32, Lowering, Value, as_in_onnx


def _on_one_scale(terms: Sequence[Value], bits: int) -> tuple[list[Tensor], Any]:
    """The terms in 32 bits, and their common scale."""
    scale = 2 * max(x.scale for x in terms)
    return [widened(x, x.zero, bits, x.scale / scale) for x in terms], scale / 2**bits


def _to_output(op: Operator, x: Tensor, scale: Any) -> Tensor:
    return rescaled(x, scale / op.output.scale, op.output.dtype, op.output.zero)


def _sum(body: Body, op: Operator, a: Value, b: Value) -> Tensor:
    if not a.is_quantised:
        total = each(body, a, b)
        is_ignored = op.kind == "ADD" and a.dtype == I32  # Micro leaves out this activation.
        return total if is_ignored else activated(total, op)
    terms, scale = _on_one_scale([a, b], HEADROOM if a.dtype.itemsize == 1 else 15)
    return activated(_to_output(op, each(body, *terms), scale), op)


def from_zero_point(op: Operator, sums: Tensor, x: Value) -> Tensor:
    """Finishes a sum of `widened(x, HEADROOM - 1)`. Micro takes the zero point off once more."""
    sums = each(lambda sum: sum - (x.zero << HEADROOM - 1), sums)
    return _to_output(op, sums, x.scale / 2 ** (HEADROOM - 1))


def _add_n(op: Operator, *terms: Value) -> Tensor:
    add = partial(each, Scalar.__add__)
    if not terms[0].is_quantised:
        return reduce(add, terms[1:], Tensor.laid_out(terms[0]))
    wide, _ = _on_one_scale(terms, HEADROOM)
    return from_zero_point(op, reduce(add, wide), max(terms, key=lambda x: x.scale))


def _multiply(op: Operator, a: Value, b: Value) -> Tensor:
    if not a.is_quantised or a.dtype == I32:
        return activated(each(Scalar.__mul__, a, b), op)
    products = each(Scalar.__mul__, widened(a, a.zero), widened(b, b.zero))
    return activated(_to_output(op, products, a.scale * b.scale), op)


def _squared_difference(op: Operator, a: Value, b: Value) -> Tensor:
    def body(a: Scalar, b: Scalar) -> Scalar:
        difference = a - b
        return difference * difference

    if not a.is_quantised:
        return each(body, a, b)
    terms, scale = _on_one_scale([a, b], 7 if a.dtype.itemsize == 1 else 0)
    return _to_output(op, each(body, *terms), scale * scale)


def _divide(op: Operator, a: Value, b: Value) -> Tensor:
    """Quantised, it multiplies by the divisor's reciprocal, with both shifted to the top bit."""
    if not a.is_quantised:
        return activated(each(Scalar.__truediv__, a, b), op)
    ratio = Ratio.of(a.scale / (b.scale * op.output.scale))

    def body(x: Scalar, y: Scalar, inverse: Scalar) -> Scalar:
        x, y = a.centred(x), b.centred(y)
        x = y.compare("lt", 0).select(-x, x)
        room = leading_zeros(x ^ right(x, 31)) - 1
        exponent = leading_zeros(magnitude(y)) - room + (ratio.exponent - 31)
        quotient = times(left(x, room), inverse)
        return stored_as(times_power(quotient, ratio.multiplier, exponent.min(0)), op.output)

    inverses = tabulated(lambda y: reciprocal(magnitude(b.centred(y))), b)
    return activated(each(body, a, b, inverses), op)


def _floor_divide(a: Scalar, b: Scalar) -> Scalar:
    if not is_float(a.dtype):
        return a.apply(None, "arith.floordivsi", "arith.divui", b)
    # A quotient just below a whole number may round up to it. The exact remainder shows that.
    whole = (a / b).math("floor")
    rest = (-whole).apply("math.fma", None, None, b, a)
    is_over = b.compare("lt", 0).select(rest.compare("gt", 0), rest.compare("lt", 0))
    return is_over.select(whole - 1, whole)


def _on_reals(compute: Any) -> Lowering:
    """Micro has no quantised form of these, so that goes through floats."""

    def lower(op: Operator, a: Value, b: Value) -> Tensor:
        if not a.is_quantised:
            return Tensor.laid_out(compute(a, b))
        return each(lambda x: quantised(x, op.output), compute(dequantised(a), dequantised(b)))

    return lower


def _compare(relation: str, op: Operator, a: Value, b: Value) -> Tensor:
    sides: Sequence[Tensor] = a, b
    if a.is_quantised and a.dtype.itemsize == 1:
        sides = [widened(x, x.zero, 8, x.scale) for x in (a, b)]
    elif a.is_quantised and (a.scale, a.zero) != (b.scale, b.zero):
        sides, _ = _on_one_scale([a, b], 15 if a.dtype.itemsize == 2 else 0)
    return each(lambda a, b: a.compare(relation, b), *sides)


def _select(_: Operator, condition: Value, a: Value, b: Value) -> Tensor:
    """In the older operator, a vector of conditions picks along the first axis."""
    rows = condition.along(0, a.rank) if condition.rank == 1 else condition
    return each(Scalar.select, rows, a, b)


def _shift_right(x: Scalar, bits: Scalar) -> Scalar:
    return right(x, bits.max(0).min(8 * x.dtype.itemsize - 1))


def _plain(body: Body) -> Lowering:
    return lambda _, *operands: each(body, *operands)


OPERATORS: dict[str, Lowering] = {
    "ADD": partial(_sum, Scalar.__add__),
    "SUB": partial(_sum, Scalar.__sub__),
    "ADD_N": _add_n,
    "MUL": _multiply,
    "DIV": _divide,
    "SQUARED_DIFFERENCE": _squared_difference,
    "FLOOR_DIV": _on_reals(partial(each, _floor_divide)),
    "FLOOR_MOD": _on_reals(partial(as_in_onnx, "Mod")),
    "POW": _on_reals(partial(as_in_onnx, "Pow")),
    "ATAN2": _on_reals(partial(each, lambda y, x: y.apply("math.atan2", None, None, x))),
    "MAXIMUM": _plain(Scalar.max),
    "MINIMUM": _plain(Scalar.min),
    "EQUAL": partial(_compare, "eq"),
    "NOT_EQUAL": partial(_compare, "ne"),
    "LESS": partial(_compare, "lt"),
    "LESS_EQUAL": partial(_compare, "le"),
    "GREATER": partial(_compare, "gt"),
    "GREATER_EQUAL": partial(_compare, "ge"),
    "LOGICAL_AND": _plain(Scalar.__and__),
    "LOGICAL_OR": _plain(Scalar.__or__),
    "LOGICAL_NOT": _plain(lambda x: x ^ True),
    "BITWISE_XOR": _plain(Scalar.__xor__),
    "RIGHT_SHIFT": _plain(_shift_right),
    "SELECT": _select,
    "SELECT_V2": _plain(Scalar.select),
}
