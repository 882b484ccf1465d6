"""Quantisation, and contractions that sum in integers and then scale."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npu_compile.importers.lower.contractions import (
    Factor,
    as_matrices,
    convolution,
    matrix_product,
    transposed_convolution,
)
from npu_compile.importers.lower.moves import repeated, sliced
from npu_compile.importers.lower.pointwise import Lowering, exact_inverse
from npu_compile.importers.lower.reductions import extremes, largest, smallest
from npu_compile.importers.lower.rescale import rescaled
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError, element_type, working_type
from npu_compile.importers.lower.tables import each, through_table
from npu_compile.importers.lower.tensors import Tensor, elementwise, folded
from npu_compile.importers.network import Kind, is_float

_I32, _F32 = np.dtype(np.int32), np.dtype(np.float32)
_ZERO = Tensor.constant(0, _I32)


def _rounded(x: Tensor, zero: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """Rounds to even, adds the zero point and saturates. A NaN gives the lowest value."""
    if element_type(dtype).width > 16 or is_float(dtype):
        raise UnsupportedError(f"quantising to {dtype.name} is not supported")
    lowest, highest = extremes(dtype)

    def body(x: Scalar, zero: Scalar, low: Scalar, high: Scalar) -> Scalar:
        x = x.to(working_type(x.dtype))
        x = x.apply("arith.maxnumf", None, None, low).apply("arith.minnumf", None, None, high)
        return (x.math("roundeven").to(_I32) + zero).to(dtype)

    zero = zero.to(_I32)
    limits = [folded(lambda z, end=end: -z + end, zero).to(_F32) for end in (lowest, highest)]
    return each(body, x, zero, *limits)


def _spread(parameter: Tensor | None, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point, shaped to broadcast against `x`."""
    if parameter is None:
        return _ZERO
    if parameter.size == 1:
        return parameter.reshaped([])
    if not block_size:
        return parameter.along(axis, x.rank) if parameter.rank == 1 else parameter
    axis %= x.rank
    counts = [block_size if n == axis else 1 for n in range(x.rank)]
    return sliced(repeated(parameter, counts), {axis: range(x.shape[axis])})


def _zero_point(zero: Tensor | None, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Zero points that are the same for all channels become one scalar."""
    if zero and zero.is_constant and not np.ptp(values := zero.to(_I32).array):
        return Tensor.constant(values.flat[0])
    return _spread(zero, x, axis, block_size)


def _quantize(
    result: Kind,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
) -> Tensor:
    x, scale = x.to(scale.dtype), _spread(scale, x, axis, block_size)
    inverse = exact_inverse(scale)
    steps = each(Scalar.__mul__ if inverse else Scalar.__truediv__, x, inverse or scale)
    return _rounded(steps, _zero_point(zero, x, axis, block_size), result.dtype)


def _dequantize(
    result: Kind,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    if is_float(x.dtype):
        raise UnsupportedError(f"tensors of {x.dtype.name} are not supported")
    operands = _zero_point(zero, x, axis, block_size), _spread(scale, x, axis, block_size)
    return elementwise(
        lambda x, zero, scale: ((x.to(_I32) - zero).to(_F32) * scale).to(result.dtype), x, *operands
    )


def _look_up(
    result: Kind, x: Tensor, table: Tensor, scale: Tensor | None = None, zero: Tensor | None = None
) -> Tensor:
    """`table` has a float for each value of `x`. With a scale, it is quantised first."""
    return through_table(x, _quantize(result, table, scale, zero) if scale else table)


def _dynamic_quantize(result: Kind, x: Tensor) -> tuple[Tensor, ...]:
    low, high = (find(x, range(x.rank), 0).reshaped([]) for find in (smallest, largest))
    scale = elementwise(lambda lo, hi: hi.compare("gt", lo).select((hi - lo) / 255, 1), low, high)
    zero = _rounded(elementwise(lambda low, scale: -low / scale, low, scale), _ZERO, result.dtype)
    return _quantize(result, x, scale, zero), scale, zero


def _factor(x: Tensor, zero: Tensor | None, axis: int) -> Factor:
    """The matrix engine takes one constant zero point. Any other is subtracted beforehand."""
    zero = _zero_point(zero, x, axis)
    if x.is_constant and zero.is_constant:
        values = x.to(_I32).array - zero.to(_I32).array
        narrow = np.min_scalar_type(min(int(values.min()), ~int(values.max()), -1))
        return Factor(Tensor.constant(values, narrow))
    if zero.is_literal:
        return Factor(x, int(zero.array.item()))
    wide = np.dtype(f"i{2 * x.dtype.itemsize}")
    return Factor(elementwise(lambda x, zero: x.to(wide) - zero, x, zero))


def _first_values(a: Factor, b: Factor, terms: int, bias: Tensor | None) -> Tensor:
    """The sums have 64 bits only where 32 could overflow, as with 16-bit activations."""

    def reach(factor: Factor) -> int:
        x = factor.tensor
        ends = (x.array.min(), x.array.max()) if x.is_constant else extremes(x.dtype)
        return max(abs(int(end) - factor.zero) for end in ends)

    start = bias if bias and not is_float(bias.dtype) else _ZERO
    is_wide = terms * reach(a) * reach(b) >= (2**30 if max(reach(a), reach(b)) > 255 else 2**31)
    return start.to(np.dtype(np.int64) if is_wide else _I32)


def _scaled(
    result: Kind,
    sums: Tensor,
    scales: Sequence[Tensor],
    bias: Tensor | None,
    y_scale: Tensor | None,
    y_zero: Tensor | None,
    fixed_point: bool,
) -> Tensor:
    """One multiplier scales the sums, as in ONNX Runtime. Without `y_scale` they stay floats."""
    if fixed_point and y_scale:
        a, b = (scale.array.astype(float) for scale in scales)
        zero = int(y_zero.array.item()) if y_zero else 0
        return rescaled(sums, a * b / y_scale.array.item(), result.dtype, zero)
    a_scale, b_scale = (scale.to(_F32) for scale in scales)
    step = _spread(y_scale, sums, -2).to(_F32) if y_scale else Tensor.constant(1, _F32)
    factor = folded(lambda a, b, y: a * b / y, a_scale, b_scale, step)
    real = elementwise(lambda sum, factor: sum.to(_F32) * factor, sums, factor)
    if bias and is_float(bias.dtype):
        real = elementwise(Scalar.__add__, real, folded(lambda b, y: b / y, bias.to(_F32), step))
    if y_scale is None:
        return real.to(result.dtype)
    return _rounded(real, _zero_point(y_zero, sums, -2), result.dtype)


def _matmul_integer(
    result: Kind, a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    a, b = as_matrices(a, b)
    sums = matrix_product(_factor(a, a_zero, -2), _factor(b, b_zero, -1), _ZERO)
    return sums.reshaped(result.shape)


def _quantised_matmul(
    result: Kind,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    fixed_point: bool = False,
    columns_first: bool = False,
) -> Tensor:
    """It also takes Gemm's bias and attributes. `columns_first` stores the result transposed."""
    a, b = as_matrices(a, b, transA, transB)
    factors = _factor(a, a_zero, -2), _factor(b, b_zero, -1)
    rank = max(a.rank, b.rank)
    order: tuple[int, ...] = ()
    if fixed_point and not (a.is_constant or b.is_constant):
        # An attention's heads then come out side by side, as those of its values lie.
        order = b.order if b.rank == rank and b.order[-1] == rank - 1 else tuple(range(rank))
    order = (rank - 1, *range(rank - 1)) if columns_first else order
    sums = matrix_product(*factors, _first_values(*factors, a.shape[-1], bias), order)
    scales = folded(lambda scale: scale * alpha, _spread(a_scale, a, -2)), _spread(b_scale, b, -1)
    return _scaled(result, sums, scales, bias, y_scale, y_zero, fixed_point).reshaped(result.shape)


def _conv_integer(
    result: Kind,
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    **geometry: Any,
) -> Tensor:
    factors = _factor(x, x_zero, 1), _factor(w, w_zero, 0)
    return convolution(result.shape, *factors, _ZERO, **geometry)


def _quantised(convolve: Callable[..., Tensor], filter_axis: int) -> Lowering:
    def lower(
        result: Kind,
        x: Tensor,
        x_scale: Tensor,
        x_zero: Tensor | None,
        w: Tensor,
        w_scale: Tensor,
        w_zero: Tensor | None = None,
        y_scale: Tensor | None = None,
        y_zero: Tensor | None = None,
        bias: Tensor | None = None,
        *,
        fixed_point: bool = False,
        **geometry: Any,
    ) -> Tensor:
        factors = _factor(x, x_zero, 1), _factor(w, w_zero, filter_axis)
        start = _first_values(*factors, w.size // w.shape[filter_axis], bias)
        sums = convolve(result.shape, *factors, start, **geometry)
        scales = _spread(x_scale, sums, 1), _spread(w_scale, sums, 1)
        bias = bias and _spread(bias, sums, 1)
        return _scaled(result, sums, scales, bias, y_scale, y_zero, fixed_point)

    return lower


OPERATORS: dict[str, Lowering] = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": _dynamic_quantize,
    "QLinearTable": _look_up,
    "MatMulInteger": _matmul_integer,
    "QLinearMatMul": _quantised_matmul,
    "ConvInteger": _conv_integer,
    "QLinearConv": _quantised(convolution, 0),
    "QLinearConvTranspose": _quantised(transposed_convolution, 1),
}
