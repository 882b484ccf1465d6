"""Convolutions, dense layers and matrix products."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, tensor

from npu_compile.dialects.constants import constant_attribute
from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.contractions import Factor
from npu_compile.importers.lower.moves import joined, sliced
from npu_compile.importers.lower.rescale import rescaled, resized
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError, element_type
from npu_compile.importers.lower.tensors import Read, Tensor, integers
from npu_compile.importers.lower.windows import Slide
from npu_compile.importers.network import is_float
from npu_compile.importers.tflite.model import Operator
from npu_compile.importers.tflite.operators.conversions import dequantised
from npu_compile.importers.tflite.operators.moves import bordered, picked
from npu_compile.importers.tflite.operators.rescale import activated
from npu_compile.importers.tflite.operators.values import I32, I64, Lowering, Value
from npu_compile.importers.tflite.operators.windows import (
    accumulate,
    filled,
    plainly,
    slide,
    through,
    window_of,
)

_INT32 = 2  # The schema gives that type this number.
_WIDE_BITS = 48  # Micro sums in 64 bits, but defines no result beyond these.


@dataclass(frozen=True)
class Product:
    """The sums of `(x - x.zero) * (w - w.zero)` and a bias. An I64 is stored in `_WIDE_BITS`."""

    x: Factor
    w: Factor
    bias: Tensor | None
    dtype: np.dtype[Any]

    @staticmethod
    def of(op: Operator, x: Value, w: Value, bias: Tensor | None) -> "Product":
        if is_float(x.dtype):  # A hybrid layer has quantised weights only.
            return Product(Factor(x), Factor(dequantised(w).to(x.dtype)), bias, x.dtype)
        if not (x.is_quantised and w.is_quantised):
            raise UnsupportedError("its operands must all be floats, or all be quantised")
        if w.operand.zeros.size > 1 and np.ptp(w.operand.zeros):
            raise UnsupportedError("the zero points of its weights differ")
        asks_for_32 = op.options["QuantizedBiasType"] == _INT32
        has_both = op.kind in ("CONV_2D", "FULLY_CONNECTED")  # Others widen a bias of 32 bits.
        is_narrow = x.dtype.itemsize == 1 or (
            has_both and (bias.dtype == I32 if bias else asks_for_32)
        )
        return Product(Factor(x, x.zero), Factor(w, w.zero), bias, I32 if is_narrow else I64)

    @property
    def element(self) -> ir.Type:
        wide = ir.IntegerType.get_signless(_WIDE_BITS)
        return wide if self.dtype == I64 else element_type(self.dtype)

    def bias_read(self, shape: Sequence[int], axes: int) -> Read:
        """The bias runs along the last `axes` axes of the sums."""
        bias = (self.bias or Tensor.constant(np.zeros(shape[-axes:]), self.dtype)).reshaped(
            shape[-axes:]
        )
        if bias.is_constant:
            attribute = constant_attribute(bias.array.astype(self.dtype), self.element)
            bias = Tensor.of(arith.ConstantOp(attribute.type, attribute).result, self.dtype)
        return plainly(bias, *range(len(shape) - axes, len(shape)))

    def biases(self, shape: Sequence[int], axes: int = 1) -> ir.Value:
        out = tensor.empty(list(shape), self.element)
        return accumulate(
            out, [self.bias_read(shape, axes)], 0, lambda b, _: self._widened(b).value
        )

    def zeros(self, shape: Sequence[int]) -> ir.Value:
        return filled(shape, arith.constant(self.element, 0.0 if is_float(self.dtype) else 0))

    def summed(self, first: ir.Value, reads: Sequence[Read], reduced: int) -> Tensor:
        def body(x: Scalar, w: Scalar, sum: ir.Value) -> ir.Value:
            product = self._widened(x, self.x.zero) * self._widened(w, self.w.zero)
            return (Scalar(sum, self.dtype) + product).value

        return Tensor.of(accumulate(first, reads, reduced, body), self.dtype)

    def plus_bias(self, sums: Tensor) -> Tensor:
        reads = [self.bias_read(sums.shape, 1), plainly(sums, *range(sums.rank))]
        out = tensor.empty(list(sums.shape), self.element)
        total = accumulate(out, reads, 0, lambda b, sum, _: (self._widened(b) + sum).value)
        return Tensor.of(total, self.dtype)

    def convolved(self, window: Sequence[Slide]) -> Tensor:
        """The weights are [filter, row, column, channel]. Few channels mean groups."""
        x, w = self.x.tensor, self.w.tensor
        filters, _, _, channels = w.shape
        groups = x.shape[3] // channels
        if x.shape[3] % channels or filters % groups:
            raise UnsupportedError("its weights do not match its input's channels")
        image = [x.shape[0], *(s.steps for s in window)]
        outer = [groups, filters // groups] if groups > 1 else [filters]
        tap = 3 + len(outer)
        channel = {3: channels, tap + 2: 1} if groups > 1 else {tap + 2: 1}
        weights = plainly(w.reshaped([*outer, *w.shape[1:]]), *range(3, tap + 3))
        reads = [through(window, x, self.x.zero, tap, channel), weights]
        sums = self.summed(self.biases([*image, *outer], len(outer)), reads, 3)
        return sums.reshaped([*image, filters])

    def dense(self) -> Tensor:
        """It is a convolution of images of one pixel, so it gives [row, 1, 1, unit]."""
        units, depth = self.w.tensor.shape
        rows = self.x.tensor.reshaped([self.x.tensor.size // depth, 1, 1, depth])
        filters = self.w.tensor.reshaped([units, 1, 1, depth])
        as_images = replace(self, x=Factor(rows, self.x.zero), w=Factor(filters, self.w.zero))
        return as_images.convolved([Slide(1, 1, 1, 1, 1, 0, 0)] * 2)

    def _widened(self, x: Scalar, zero: int = 0) -> Scalar:
        if is_float(self.dtype):
            return x.to(self.dtype)
        wide = resized(x, self.element)
        return Scalar(
            arith.subi(wide, arith.constant(self.element, zero)) if zero else wide, self.dtype
        )


def ratios(x: Value, w: Value, scale: float) -> Array:
    """From the scale of the sums to this one. Each filter may have its own."""
    return np.asarray(x.scale * w.operand.scales.astype(float) / scale)


def _finished(op: Operator, sums: Tensor, factors: Array) -> Tensor:
    if not is_float(sums.dtype):
        sums = rescaled(sums, factors, op.output.dtype, op.output.zero)
    return activated(sums, op)


def _conv(op: Operator, x: Value, w: Value, bias: Value | None = None) -> Tensor:
    sums = Product.of(op, x, w, bias).convolved(window_of(op, x, w.shape[1:3]))
    return _finished(op, sums, ratios(x, w, op.output.scale))


def _depthwise(op: Operator, x: Value, w: Value, bias: Value | None = None) -> Tensor:
    product, window = Product.of(op, x, w, bias), window_of(op, x, w.shape[1:3])
    image = [x.shape[0], *(s.steps for s in window)]
    outer = [x.shape[3], w.shape[3] // x.shape[3]]  # Each channel has as many filters.
    weights = plainly(product.w.tensor.reshaped([*w.shape[1:3], *outer]), 5, 6, 3, 4)
    reads = [through(window, x, x.zero, 5, {3: 1}), weights]
    sums = product.summed(product.zeros([*image, *outer]), reads, 2)
    sums = product.plus_bias(sums.reshaped([*image, w.shape[3]]))
    return _finished(op, sums, ratios(x, w, op.output.scale))


def _transpose_conv(
    op: Operator, shape: Value, w: Value, x: Value, bias: Value | None = None
) -> Tensor:
    """With stride s, result s * i + p only meets the taps p, p + s, p + 2s and so on.

    So each phase p is an ordinary convolution with those taps, mirrored. All phases are computed
    as filters of one convolution, and then interleaved.
    """
    sizes = (integers(shape) if shape.is_constant else op.output.default_shape)[1:3]
    forward = [slide(op, *each) for each in zip("HW", sizes, w.shape[1:3], strict=True)]
    window = [
        Slide(size, -(-(s.before + s.size) // s.stride), taps, 1, 1, taps - 1, 0)
        for s, size in zip(forward, x.shape[1:3])
        for taps in [-(-s.taps // s.stride)]
    ]
    product, strides = Product.of(op, x, w, bias), [s.stride for s in forward]
    phases, filters = prod(strides), w.shape[0]
    weights = _by_phase(product.w, [s.taps for s in window], strides)
    sums = replace(product, w=weights, bias=bias and joined([bias] * phases, 0)).convolved(window)
    factors = ratios(x, w, op.output.scale)
    results = _finished(op, sums, np.tile(factors, phases) if factors.size > 1 else factors)
    apart = results.reshaped([*sums.shape[:3], *strides, filters]).transposed([0, 1, 3, 2, 4, 5])
    whole = apart.reshaped([x.shape[0], *np.multiply(sums.shape[1:3], strides).tolist(), filters])
    return sliced(whole, {1 + n: range(s.before, s.before + s.size) for n, s in enumerate(forward)})


def _by_phase(w: Factor, taps: Sequence[int], strides: Sequence[int]) -> Factor:
    filters, rows, columns, channels = w.tensor.shape
    missing = [0, taps[0] * strides[0] - rows, taps[1] * strides[1] - columns, 0]
    split = bordered(w.tensor, [0] * 4, missing, w.zero)
    split = split.reshaped([filters, taps[0], strides[0], taps[1], strides[1], channels])
    mirrored = picked(picked(split, 1, range(taps[0])[::-1]), 3, range(taps[1])[::-1])
    stacked = mirrored.transposed([2, 4, 0, 1, 3, 5])
    return Factor(stacked.reshaped([prod(strides) * filters, *taps, channels]), w.zero)


def _fully_connected(op: Operator, x: Value, w: Value, bias: Value | None = None) -> Tensor:
    if op.options["WeightsFormat"]:
        raise UnsupportedError("its weights are shuffled")
    sums = Product.of(op, x, w, bias).dense()
    rows = x.shape[:-1] if op.options["KeepNumDims"] else sums.shape[:1]
    results = _finished(op, sums, ratios(x, w, op.output.scale))
    return results.reshaped([*rows, w.shape[0]])


def _batch_matmul(op: Operator, a: Value, b: Value) -> Tensor:
    def matrices(x: Tensor, flipped: bool) -> Tensor:
        return (
            x.transposed([*range(x.rank - 2), x.rank - 1, x.rank - 2]).laid_out() if flipped else x
        )

    def read(x: Tensor, *last: int) -> Read:
        batch = zip(range(len(shape) - x.rank, m), x.shape)
        return x, [*({loop: int(size > 1)} for loop, size in batch), *({loop: 1} for loop in last)]

    product = Product.of(op, a, b, None)
    x, y = matrices(a, op.options["AdjX"]), matrices(product.w.tensor, op.options["AdjY"])
    shape = [*np.broadcast_shapes(x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-1]]
    m, n, k = range(len(shape) - 2, len(shape) + 1)
    sums = product.summed(product.zeros(shape), [read(x, m, k), read(y, k, n)], 1)
    if op.output.dtype == I32 and not op.output.is_quantised:
        return sums
    return _finished(op, sums, ratios(a, b, op.output.scale))


OPERATORS: dict[str, Lowering] = {
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": _depthwise,
    "TRANSPOSE_CONV": _transpose_conv,
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
}
