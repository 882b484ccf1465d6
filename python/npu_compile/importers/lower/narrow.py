"""Layers whose weights stay small integers. The array widens them, and the lanes scale its sums.

    partial[m, b, n] = sum over k in block b of x[m, k] * digits[k, n]
    y[m, n] = bias + sum over b of (partial[m, b, n] - zeros[b, n] * sum(x[m, b])) * scales[b, n]

The digits have a column for each result, so that one row of them fills the array's columns. An
embedding picks a column of the very same table, and so a tied one is stored once.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, linalg, tensor

from npu_compile.dialects.base import DYNAMIC
from npu_compile.dialects.constants import constant_attribute
from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.contractions import (
    Factor,
    convolution,
    transposed_convolution,
)
from npu_compile.importers.lower.indexing import checked_place
from npu_compile.importers.lower.loops import blank, looped, with_row
from npu_compile.importers.lower.moves import padded, sliced
from npu_compile.importers.lower.pointwise import Lowering
from npu_compile.importers.lower.reductions import reduced
from npu_compile.importers.lower.scalars import Scalar, element_type, working_type
from npu_compile.importers.lower.tensors import Read, Tensor, compute, elementwise, tensor_type
from npu_compile.importers.narrow import Narrow
from npu_compile.importers.network import Kind, is_float
from npu_compile.nest.access import Access
from npu_compile.nest.write import build_generic

_I16, _I32 = np.dtype(np.int16), np.dtype(np.int32)


def _as_it_lies(values: Array, is_4_bit: bool = False) -> Tensor:
    """A constant that keeps its layout. NumPy lacks i4, so that passes for int8."""
    element = ir.IntegerType.get_signless(4) if is_4_bit else element_type(values.dtype)
    attribute = constant_attribute(values, element)
    return Tensor.of(arith.ConstantOp(attribute.type, attribute).result, values.dtype)


def _by_block(values: Array | None) -> Tensor | None:
    if values is None:
        return None
    return Tensor.constant(values) if values.size == 1 else _as_it_lies(values)


def _in_blocks(weights: Narrow) -> Array:
    """The digits as [blocks, rows, columns]. Two rows of 4 bits share their bytes."""
    block = weights.block + weights.block % 2 * weights.is_4_bit
    digits, missing = weights.digits, -len(weights.digits) % block
    digits = np.pad(digits, [(0, missing), (0, 0)]) if missing else digits
    return digits.reshape(-1, block, digits.shape[1])


def _partial_sums(x: Tensor, digits: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """The columns are the innermost loop, along which the host's reference vectorises too."""
    m, b, k, n = (Access.index(loop, 4) for loop in range(4))

    def body(arguments: list[ir.Value]) -> list[ir.Value]:
        value, digit, total = map(Scalar, arguments, (x.dtype, digits.dtype, dtype))
        return [(total + total.like(value) * total.like(digit)).value]

    room = blank(Kind((*x.shape[:2], digits.shape[2]), dtype)).data
    zeros = linalg.fill(Scalar.constant(0, dtype).value, outs=[room])
    ins = [(x.stored(), [m, b, k]), (digits.data, [b, k, n])]
    sums = build_generic(ins, [(zeros, [m, b, n])], [False, False, True, False], body)
    return Tensor.of(sums.result, dtype)


def _scaled_sums(x: Tensor, weights: Narrow, start: Tensor | None, real: np.dtype[Any]) -> Tensor:
    """Gives `start + x @ weights`, for a matrix `x` of floats or of integers."""
    digits = _as_it_lies(_in_blocks(weights), weights.is_4_bit)
    (blocks, block, columns), (rows, length) = digits.shape, x.shape
    x = padded(x, [0, 0], [0, blocks * block - length], 0).reshaped([rows, blocks, block])
    wide = real if is_float(x.dtype) else _I32
    sums = _partial_sums(x, digits, wide)
    scales, zeros = _by_block(weights.scales), _by_block(weights.zeros)
    m, n, b = ({loop: 1} for loop in range(3))
    reads: list[Read] = [(sums, [m, b, n])]
    if zeros:
        totals = reduced(x, [2], Tensor.constant(0, wide), lambda x, total: total + x)
        reads += [(totals, [m, b, {}]), (zeros, [b, n])]
    reads += [(scales, [b, n])] if scales else []

    def term(partial: Scalar, *more: Scalar) -> Scalar:
        partial = partial.to(real)
        partial = partial - more[0].to(real) * more[1] if zeros else partial
        return partial * more[-1] if scales else partial

    shape = rows, columns
    if blocks > 1:
        first = (start or Tensor.constant(0)).to(real)
        return compute(shape, reads, lambda *x: x[-1] + term(*x[:-1]), None, [blocks], first)
    is_done = len(reads) == 1 and wide == real
    y = sums.reshaped(shape) if is_done else compute(shape, reads, term)
    return elementwise(Scalar.__add__, y, start) if start else y


def _flipped(x: Tensor) -> Tensor:
    return x.transposed([*range(x.rank - 2), x.rank - 1, x.rank - 2]) if x.rank > 1 else x


def _matrix_product(
    result: Kind,
    x: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    weights: Narrow,
    flips_input: bool = False,
    flips_result: bool = False,
) -> Tensor:
    """With a `scale`, `x` is bytes. Its rows may have scales and zero points of their own."""
    real, (length, columns) = working_type(result.dtype), weights.digits.shape
    x = _flipped(x) if flips_input else x
    shape, x = [*x.shape[:-1], columns], x.reshaped([x.size // length, length])
    if weights.gains is not None:
        x = elementwise(lambda x, gain: x.to(real) * gain, x, Tensor.constant(weights.gains))
    if zero and not (zero.is_constant and not zero.array.any()):
        x = elementwise(lambda x, zero: x.to(_I16) - zero, x, zero.reshaped([zero.size, 1]))
    y = _scaled_sums(x, weights, None if scale else bias, real)
    if scale:
        y = elementwise(Scalar.__mul__, y, scale.reshaped([scale.size, 1]))
        y = elementwise(Scalar.__add__, y, bias) if bias else y
    y = y.to(result.dtype)
    return (_flipped(y.reshaped(shape)) if flips_result else y).reshaped(result.shape)


def _convolution(
    result: Kind,
    x: Tensor,
    bias: Tensor | None = None,
    *,
    weights: Narrow,
    filters: Sequence[int],
    transposed: bool = False,
    **geometry: Any,
) -> Tensor:
    """`filters` is the shape of the weights, with an axis for the filters first."""
    digits, real = weights.digits.T.reshape(filters), working_type(result.dtype)
    w = Tensor.constant(digits.swapaxes(0, 1) if transposed else digits)
    w = _as_it_lies(digits, True) if weights.is_4_bit and not transposed else w
    factor = Factor(w, 0 if weights.zeros is None else weights.zeros.item())
    convolve = transposed_convolution if transposed else convolution
    y = convolve(result.shape, Factor(x), factor, Tensor.constant(0, real), **geometry)
    if weights.scales is not None:
        y = elementwise(Scalar.__mul__, y, Tensor.constant(weights.scales).along(1, y.rank))
    return (elementwise(Scalar.__add__, y, bias.along(1, y.rank)) if bias else y).to(result.dtype)


def _columns(tables: Sequence[Tensor], indices: Tensor) -> list[Tensor]:
    """For each index, the column of each table. The DMA fetches it an element at a time."""
    listed = indices.stored()

    def picked(step: ir.Value) -> list[Tensor]:
        index = Scalar(tensor.extract(listed, [step]), indices.dtype)
        place, found = checked_place(index, tables[0].shape[-1]), []
        for table in tables:
            sizes, offsets = [*table.shape[:-1], 1], [*[0] * (table.rank - 1), DYNAMIC]
            kind, steps = tensor_type(sizes, table.dtype), [1] * table.rank
            column = tensor.extract_slice(kind, table.data, [place], [], [], offsets, sizes, steps)
            found.append(Tensor.of(column, table.dtype))
        return found

    def step(n: ir.Value, *rows: Tensor) -> list[Tensor]:
        return [with_row(*pair, n) for pair in zip(rows, picked(n), strict=True)]

    rooms = [blank(Kind((indices.size, *table.shape[:-1]), table.dtype)) for table in tables]
    return looped(indices.size, rooms, step)


def _embedding(result: Kind, indices: Tensor, *, weights: Narrow) -> Tensor:
    """The table has the bytes in which the NPU stores the same weights for a product."""
    digits, real, count = _in_blocks(weights), working_type(result.dtype), indices.size
    blocks, block, _ = digits.shape
    if weights.is_4_bit:
        digits = digits[:, ::2] & 15 | digits[:, 1::2] << 4
    given = [_by_block(weights.zeros), _by_block(weights.scales)]
    tables = [_as_it_lies(digits), *(x for x in given if x and not x.is_literal)]
    y, *others = _columns(tables, indices.reshaped([count]))
    zeros, scales = (
        others.pop(0).reshaped([count, blocks, 1]) if x and not x.is_literal else x for x in given
    )
    if weights.is_4_bit:
        halves = y.reshaped([*y.shape, 1]), Tensor.constant([4, 0], np.int8)
        y = elementwise(half_of, *halves).reshaped([count, blocks, block])
    y = y.to(real) if zeros or scales else y
    y = elementwise(Scalar.__sub__, y, zeros) if zeros else y
    y = elementwise(Scalar.__mul__, y, scales) if scales else y
    y = sliced(y.reshaped([count, blocks * block]), {1: range(len(weights.digits))})
    if weights.gains is not None:
        y = elementwise(Scalar.__mul__, y.to(real), Tensor.constant(weights.gains))
    return y.to(result.dtype).reshaped(result.shape)


def half_of(byte: Scalar, shift: Scalar) -> Scalar:
    """A shift of 4 gives the low half, and one of 0 the high half."""
    return byte.apply(None, "arith.shli", None, shift).apply(None, "arith.shrsi", None, 4)


OPERATORS: dict[str, Lowering] = {
    "NarrowMatMul": _matrix_product,
    "NarrowConv": _convolution,
    "Embedding": _embedding,
}
