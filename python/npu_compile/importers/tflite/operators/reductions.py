"""Reductions along chosen axes, running sums and L2_NORMALIZATION."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, linalg

from npu_compile.importers.lower.reductions import extremes, largest, reduced, smallest, total
from npu_compile.importers.lower.rescale import HEADROOM, Ratio, saturated, widened
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError
from npu_compile.importers.lower.tables import each
from npu_compile.importers.lower.tensors import Tensor, integers
from npu_compile.importers.network import is_float
from npu_compile.importers.tflite.model import Operator
from npu_compile.importers.tflite.operators.arithmetic import from_zero_point
from npu_compile.importers.tflite.operators.fixed_point import inverse_root, times_power
from npu_compile.importers.tflite.operators.rescale import activated, stored_as
from npu_compile.importers.tflite.operators.values import I32, Lowering, Value, as_in_onnx
from npu_compile.importers.tflite.operators.windows import filled
from npu_compile.nest.access import Access
from npu_compile.nest.write import build_generic

Axes = Sequence[int]


def _reduction(compute: Callable[[Operator, Value, Axes], Tensor]) -> Lowering:
    def lower(op: Operator, x: Value, axes: Value) -> Tensor:
        chosen = sorted({range(x.rank)[axis] for axis in integers(axes)}) if x.rank else []
        result = compute(op, x, chosen)
        kept = [size for axis, size in enumerate(x.shape) if axis not in chosen]
        return result if op.options["KeepDims"] else result.reshaped(kept)

    return lower


def _sum(is_mean: bool, op: Operator, x: Value, axes: Axes) -> Tensor:
    count = prod(x.shape[axis] for axis in axes)
    if not x.is_quantised:
        sums: Tensor = x
        for axis in axes:
            sums = total(sums, [axis])
        if is_mean:
            sums = each(lambda n: n * (1 / count) if is_float(x.dtype) else n / count, sums)
        return sums.to(x.dtype)
    zero = Tensor.constant(0, I32)
    sums = reduced(x, axes, zero, lambda n, sum: sum + (n.to(I32) - x.zero))
    sums = sums if axes else widened(x, x.zero)
    ratio = Ratio.of(x.scale / op.output.scale)
    if is_mean:  # The division goes into the multiplier, which is first shifted to keep its bits.
        bits = min(count.bit_length() - 1, 31 + ratio.exponent)
        ratio = Ratio((ratio.multiplier << bits) // count, ratio.exponent - bits)
    return each(lambda sum: stored_as(ratio.apply(sum), op.output), sums)


def _product(_: Operator, x: Value, axes: Axes) -> Tensor:
    if x.is_quantised:
        raise UnsupportedError("it is not supported on quantised tensors")
    if x.is_constant:  # Exporters compute sizes with it.
        return Tensor.constant(x.array.prod(tuple(axes), x.dtype, keepdims=True))
    return reduced(x, axes, Tensor.constant(1, x.dtype), lambda x, so_far: so_far * x)


def _extreme(find: Callable[[Tensor, Axes], Tensor]) -> Lowering:
    return _reduction(lambda _, x, axes: find(x, axes))


def _place(is_max: bool, op: Operator, x: Value, axis: Value) -> Tensor:
    """The first index of the extreme value. One reduction carries both of them."""
    along = range(x.rank)[axis.array.item()]
    loops = [Access.index(loop, x.rank) for loop in range(x.rank)]
    shape, kept = np.delete(x.shape, along).tolist(), loops[:along] + loops[along + 1 :]
    firsts = Scalar.constant(0, I32), Scalar.constant(extremes(x.dtype)[not is_max], x.dtype)

    def body(arguments: list[ir.Value]) -> list[ir.Value]:
        new, place, best = map(Scalar, arguments, (x.dtype, I32, x.dtype))
        here = Scalar(arith.index_cast(place.value.type, linalg.IndexOp(along).result), I32)
        is_better = new.compare("gt" if is_max else "lt", best)
        extreme = new.max(best) if is_max else new.min(best)
        return [is_better.select(here, place).value, extreme.value]

    outs = [(filled(shape, first.value), kept) for first in firsts]
    search = build_generic([(x.stored(), loops)], outs, [n == along for n in range(x.rank)], body)
    return Tensor.of(search.results[0], I32).to(op.output.dtype)


def _running_sum(op: Operator, x: Value, axis: Value) -> Tensor:
    terms = widened(x, x.zero, HEADROOM - 1) if x.is_quantised else x
    flags = {key.lower(): int(op.options[key]) for key in ("Exclusive", "Reverse")}
    sums = as_in_onnx("CumSum", terms, axis.reshaped([]), **flags)
    return from_zero_point(op, sums, x) if x.is_quantised else sums


def _unit_length(op: Operator, x: Value) -> Tensor:
    """A quantised result has the scale 1/128."""
    terms = widened(x, x.zero) if x.is_quantised else x
    squares = total(terms, [x.rank - 1], lambda x: x * x)
    if not x.is_quantised:
        lengths = each(lambda sum: sum.math("sqrt").max(1e-6), squares)
        return activated(each(Scalar.__truediv__, x, lengths), op)

    def body(term: Scalar, multiplier: Scalar, exponent: Scalar) -> Scalar:
        y = times_power(term, multiplier, exponent + 7)
        return saturated(y, x.dtype, 128 if x.dtype.kind == "u" else 0)

    return each(body, terms, *inverse_root(squares))


OPERATORS: dict[str, Lowering] = {
    "SUM": _reduction(partial(_sum, False)),
    "MEAN": _reduction(partial(_sum, True)),
    "REDUCE_PROD": _reduction(_product),
    "REDUCE_MAX": _extreme(largest),
    "REDUCE_MIN": _extreme(smallest),
    "REDUCE_ANY": _extreme(largest),
    "REDUCE_ALL": _extreme(smallest),
    "ARG_MAX": partial(_place, True),
    "ARG_MIN": partial(_place, False),
    "CUMSUM": _running_sum,
    "L2_NORMALIZATION": _unit_length,
}
