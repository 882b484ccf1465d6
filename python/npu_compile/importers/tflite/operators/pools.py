"""The pools. A quantised one keeps its input's scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch_mlir.dialects import tensor

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.reductions import extremes
from npu_compile.importers.lower.rescale import right, rounded_once, rounded_twice, saturated
from npu_compile.importers.lower.scalars import Scalar, element_type
from npu_compile.importers.lower.tables import each
from npu_compile.importers.lower.tensors import Body, Tensor
from npu_compile.importers.lower.windows import Slide
from npu_compile.importers.network import is_float
from npu_compile.importers.tflite.model import Operator
from npu_compile.importers.tflite.operators.rescale import activated
from npu_compile.importers.tflite.operators.values import I32, Lowering, Value, as_in_onnx
from npu_compile.importers.tflite.operators.windows import (
    accumulate,
    filled,
    plainly,
    through,
    window_of,
)


def _window(op: Operator, x: Tensor) -> list[Slide]:
    return window_of(op, x, [op.options["FilterHeight"], op.options["FilterWidth"]])


def _pooled(
    x: Tensor, window: Sequence[Slide], start: Any, dtype: np.dtype[Any], body: Body
) -> Tensor:
    image = through(window, x, start, 4, {3: 1})
    # Only an operand can bound the window's loops.
    taps = Tensor.of(tensor.empty([s.taps for s in window], element_type(dtype)), dtype)
    shape = [x.shape[0], *(s.steps for s in window), x.shape[3]]
    first = filled(shape, Scalar.constant(start, dtype).value)
    reads = [image, plainly(taps, 4, 5)]
    result = accumulate(first, reads, 2, lambda x, _, so_far: body(Scalar(so_far, dtype), x).value)
    return Tensor.of(result, dtype)


def _counts(window: Sequence[Slide]) -> Array:
    """How many pixels each window holds, as [row, column, 1], or as one number if all agree."""
    counts = np.multiply.outer(*(s.counts(with_padding=False) for s in window))[..., None]
    return np.asarray(counts if np.ptp(counts) else counts.max())


def _max_pool(op: Operator, x: Value) -> Tensor:
    return activated(_pooled(x, _window(op, x), extremes(x.dtype)[0], x.dtype, Scalar.max), op)


def _mean(x: Tensor, window: Sequence[Slide]) -> Tensor:
    sums = _pooled(x, window, 0, x.dtype, Scalar.__add__)
    return each(Scalar.__truediv__, sums, Tensor.constant(_counts(window), x.dtype))


def _average_pool(op: Operator, x: Value) -> Tensor:
    window = _window(op, x)
    if is_float(x.dtype):
        return activated(_mean(x, window), op)
    sums, counts = _pooled(x, window, 0, I32, Scalar.__add__), _counts(window)
    return activated(_divided(sums, counts, x.dtype), op)


def _divided(sums: Tensor, counts: Array, dtype: np.dtype[Any]) -> Tensor:
    """A half rounds away from zero. A multiplier just above 1 / count does so for small counts."""

    def by_division(sum: Scalar, count: Scalar) -> Scalar:
        half = right(count, 1)
        return (sum.compare("gt", 0).select(sum + half, sum - half) / count).to(dtype)

    most, top = int(counts.max()), np.iinfo(dtype).max + 1
    if counts.size == 1 and most * top < 2**27:
        scale, shift = rounded_once, 30 + (most - 1).bit_length()
    elif most**2 * top < 2**29:
        # Tables go into a convolution's rescale, which rounds only once at this shift.
        scale, shift = rounded_twice, 30
    else:
        return each(by_division, sums, Tensor.constant(counts, I32))
    multipliers = (2**shift + np.maximum(2 ** (shift - 30), counts)) // counts
    tables = (
        Tensor.constant(multipliers, I32),
        Tensor.constant(np.full_like(counts, shift), np.uint8),
    )
    return each(lambda *operands: saturated(scale(*operands), dtype), sums, *tables)


def _l2_pool(op: Operator, x: Value) -> Tensor:
    means = _mean(each(lambda x: x * x, x), _window(op, x))
    return activated(each(lambda x: x.math("sqrt"), means), op)


def _local_response(op: Operator, x: Value) -> Tensor:
    size, alpha, beta, bias = (op.options[key] for key in ("Radius", "Alpha", "Beta", "Bias"))
    size = 2 * size + 1
    first = x.transposed([0, 3, 1, 2])
    result = as_in_onnx("LRN", first, size=size, alpha=alpha * size, beta=beta, bias=bias)
    return result.transposed([0, 2, 3, 1])


OPERATORS: dict[str, Lowering] = {
    "MAX_POOL_2D": _max_pool,
    "AVERAGE_POOL_2D": _average_pool,
    "L2_POOL_2D": _l2_pool,
    "LOCAL_RESPONSE_NORMALIZATION": _local_response,
}
