"""The operators whose indices may be computed at run time.

An index that is out of range has no defined result. It is clamped, so that no read goes astray.
"""

from collections.abc import Sequence

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, linalg, tensor

from npu_compile.dialects.base import DYNAMIC
from npu_compile.importers.lower.moves import sliced
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError
from npu_compile.importers.lower.tables import each, element
from npu_compile.importers.lower.tensors import Read, Tensor, compute, integers, tensor_type
from npu_compile.importers.tflite.model import Operator
from npu_compile.importers.tflite.operators.conversions import dequantised
from npu_compile.importers.tflite.operators.moves import picked
from npu_compile.importers.tflite.operators.values import I32, Lowering, Value


def _loops(first: int, end: int) -> list[ir.Value]:
    return [linalg.IndexOp(loop).result for loop in range(first, end)]


def _within(index: Scalar, size: int) -> Scalar:
    return (index.to(I32) if index.dtype.itemsize < 4 else index).max(0).min(size - 1)


def _gathered(x: Tensor, indices: Tensor, axis: int, batch: int = 0) -> Tensor:
    """The first `batch` axes of `x` and of the indices go together."""
    end = axis + indices.rank - batch
    shape = [*x.shape[:axis], *indices.shape[batch:], *x.shape[axis + 1 :]]
    if indices.is_constant and not batch:
        every = range(x.shape[axis])
        return picked(x, axis, [every[n] for n in integers(indices)]).reshaped(shape)
    stored = x.stored()

    def body(index: Scalar) -> Scalar:
        place = *_loops(0, axis), _within(index, x.shape[axis]), *_loops(end, len(shape))
        return element(stored, x.dtype, *place)

    return compute(shape, [(indices, [{n: 1} for n in (*range(batch), *range(axis, end))])], body)


def _gather(op: Operator, x: Value, indices: Value) -> Tensor:
    batch = op.options["BatchDims"]
    axis = range(x.rank)[op.options["Axis"]]
    return _gathered(x, indices, axis, batch + indices.rank if batch < 0 else batch)


def _embedding(op: Operator, indices: Value, table: Value) -> Tensor:
    if op.output.dtype == table.dtype:
        return _gathered(table, indices, 0)
    if table.operand.scales.size > 1:
        return _gathered(dequantised(table), indices, 0)
    return dequantised(Value.declared(_gathered(table, indices, 0), table.operand))


def _gather_nd(_: Operator, x: Value, indices: Value) -> Tensor:
    *outer, depth = indices.shape
    shape, stored = [*outer, *x.shape[depth:]], x.stored()
    columns = [picked(indices, len(outer), [n]).reshaped(outer) for n in range(depth)]
    reads: list[Read] = [(column, [{n: 1} for n in range(len(outer))]) for column in columns]

    def body(*place: Scalar) -> Scalar:
        return element(
            stored, x.dtype, *map(_within, place, x.shape), *_loops(len(outer), len(shape))
        )

    return compute(shape, reads, body)


def _offsets(starts: Tensor, outer: Sequence[int], inner: Sequence[int]) -> list[ir.Value]:
    """Where a box of the shape `inner` begins, so that it lies within `outer`."""
    stored, index = starts.stored(), ir.IndexType.get()
    given = [element(stored, starts.dtype, arith.constant(index, n)) for n in range(len(outer))]
    places = zip(given, outer, inner, strict=True)
    return [
        arith.index_cast(index, _within(n, whole - part + 1).value) for n, whole, part in places
    ]


def _box(offsets: Sequence[ir.Value], shape: Sequence[int]) -> tuple[Sequence[object], ...]:
    """The last operands of an extract_slice or an insert_slice."""
    dynamic = [DYNAMIC] * len(shape)
    return offsets, [], [], dynamic, list(shape), [1] * len(shape)


def box_at(x: Tensor, offsets: Sequence[ir.Value], shape: Sequence[int]) -> Tensor:
    kind = tensor_type(shape, x.dtype)
    return Tensor.of(tensor.extract_slice(kind, x.stored(), *_box(offsets, shape)), x.dtype)


def with_box_at(x: Tensor, offsets: Sequence[ir.Value], box: Tensor) -> Tensor:
    return Tensor.of(
        tensor.insert_slice(box.stored(), x.stored(), *_box(offsets, box.shape)), x.dtype
    )


def _slice(op: Operator, x: Value, begin: Value, size: Value) -> Tensor:
    if not begin.is_constant:
        shape = integers(size) if size.is_constant and -1 not in size.array else op.output.shape
        if -1 in shape:
            raise UnsupportedError("the shape of its result is not known until it runs")
        return box_at(x, _offsets(begin, x.shape, shape), shape)
    sizes = integers(size) if size.is_constant else op.output.default_shape
    bounds = zip(integers(begin), sizes, x.shape, strict=True)
    kept = [range(whole)[first : None if n < 0 else first + n] for first, n, whole in bounds]
    if not all(kept):
        return Tensor.constant(np.zeros(list(map(len, kept)), x.dtype))
    return sliced(x, dict(enumerate(kept)))


def _update_slice(_: Operator, x: Value, update: Value, starts: Value) -> Tensor:
    return with_box_at(x, _offsets(starts, x.shape, update.shape), update)


def _one_hot(op: Operator, indices: Value, depth: Value, on: Value, off: Value) -> Tensor:
    axis, rank = range(indices.rank + 1)[op.options["Axis"]], indices.rank + 1
    places = Tensor.constant(range(depth.array.item()), indices.dtype).along(axis, rank)
    spread = indices.reshaped([*indices.shape[:axis], 1, *indices.shape[axis:]])
    operands = spread, places, on.reshaped([]), off.reshaped([])
    return each(lambda n, place, on, off: n.compare("eq", place).select(on, off), *operands)


OPERATORS: dict[str, Lowering] = {
    "GATHER": _gather,
    "GATHER_ND": _gather_nd,
    "EMBEDDING_LOOKUP": _embedding,
    "SLICE": _slice,
    "DYNAMIC_UPDATE_SLICE": _update_slice,
    "ONE_HOT": _one_hot,
}
