"""Gathers and scatters. Their indices are data, so the core follows them."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, cf, tensor

from npu_compile.importers.lower import tables
from npu_compile.importers.lower.moves import expanded, sliced, taken
from npu_compile.importers.lower.pointwise import Lowering
from npu_compile.importers.lower.rescale import I32
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError, element_type
from npu_compile.importers.lower.scatter import OUT_OF_RANGE, check_positions, in_windows, scattered
from npu_compile.importers.lower.tensors import Tensor, elementwise, folded, integers, iota
from npu_compile.importers.network import Kind


def looked_up(x: Tensor, indices: Sequence[Tensor]) -> Tensor:
    """`x[indices]` as in NumPy: there is a tensor of indices for each axis, and they broadcast."""
    table = x.stored(x.order)

    def body(*numbers: Scalar) -> Scalar:
        places = [checked_place(numbers[axis], x.shape[axis]) for axis in x.order]
        return Scalar(tensor.extract(table, places), x.dtype)

    return elementwise(body, *indices)


def checked_place(index: Scalar, size: int) -> ir.Value:
    """A negative index counts from the end. One that is out of range stops the program."""
    index = index if index.dtype.itemsize >= 4 else index.to(np.int32)
    index = index.compare("lt", 0).select(index + size, index)
    inside = index.to(f"u{index.dtype.itemsize}").compare("lt", size)
    cf.assert_(inside.value, OUT_OF_RANGE)
    return arith.index_cast(ir.IndexType.get(), index.value)


def _own_places(shape: Sequence[int], axis: int, indices: Tensor) -> list[Tensor]:
    """`indices` along one axis, and each element's own position along the others."""
    return [indices if n == axis % len(shape) else iota(shape, n) for n in range(len(shape))]


def _columns(tuples: Tensor, more_axes: int = 0) -> list[Tensor]:
    """Splits tuples of indices, which lie along the last axis, into a tensor for each position."""
    last, shape = tuples.rank - 1, [*tuples.shape[:-1], *[1] * more_axes]
    return [
        sliced(tuples, {last: range(n, n + 1)}).reshaped(shape) for n in range(tuples.shape[-1])
    ]


def _gather_rows(result: Kind, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    """The indices are checked beforehand, which leaves a look-up that the DMA can do."""
    axis %= x.rank

    def checked(index: Scalar) -> Scalar:
        place = checked_place(index, x.shape[axis])
        return Scalar(arith.index_cast(element_type(I32), place), I32)

    rows = elementwise(checked, indices).reshaped([indices.size]).along(axis, x.rank)
    table = x.stored()
    places = _own_places(x.shape, axis, rows)
    found = elementwise(lambda *at: tables.element(table, x.dtype, *at), *places)
    return found.reshaped(result.shape)


def _index(result: Kind, x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    """This is PyTorch's `x[:, indices]`. The DMA gathers, and faults on an index out of range."""
    if indices.is_constant:
        kept = [index % x.shape[axis] for index in integers(indices)]
        return taken(x, axis, kept).reshaped(result.shape)
    size, listed = x.shape[axis], indices.reshaped([indices.size])
    rows = elementwise(lambda n: n.compare("lt", 0).select(n + size, n), listed).along(axis, x.rank)
    if (diagonal := _diagonal_of_a_mask(x, axis)) is None:
        table, places = x.stored(), _own_places(x.shape, axis, rows)
        found = elementwise(lambda *at: tables.element(table, x.dtype, *at), *places)
        return found.reshaped(result.shape)
    check_positions(listed, size)
    columns = Tensor.constant(np.arange(x.shape[-1]) - diagonal, indices.dtype).along(-1, x.rank)
    seen = elementwise(lambda column, row: column.compare("le", row), columns, rows)
    values = map(Tensor.constant, (x.array[..., -1, 0].flat[0], x.array[..., 0, -1].flat[0]))
    return elementwise(Scalar.select, seen, *values).reshaped(result.shape)


def _diagonal_of_a_mask(x: Tensor, axis: int) -> int | None:
    """A causal mask has one value up to a diagonal, and another beyond. It needs no table."""
    if not x.is_constant or axis != x.rank - 2 or x.size != prod(x.shape[-2:]):
        return None
    table = x.array.reshape(x.shape[-2:])
    seen = table == table[-1, 0]
    diagonal = int(seen[0].sum()) - 1
    is_mask = not seen[0, -1] and (seen | (table == table[0, -1])).all()
    return (
        diagonal if is_mask and (seen == np.tri(len(seen), len(seen[0]), diagonal)).all() else None
    )


def _gather_elements(result: Kind, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return looked_up(x, _own_places(result.shape, axis, indices))


def _gather_nd(result: Kind, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    rest = range(indices.rank - 1, len(result.shape))
    before, after = ([iota(result.shape, n) for n in axes] for axes in (range(batch_dims), rest))
    found = looked_up(x, [*before, *_columns(indices, len(rest)), *after])
    return expanded(found, result.shape)


def _reverse_sequence(
    _: Kind, x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    def body(time: Scalar, length: Scalar) -> Scalar:
        return time.compare("lt", length).select(time.like(length) - 1 - time, time)

    times = elementwise(body, iota(x.shape, time_axis), lengths.along(batch_axis, x.rank))
    return looked_up(x, _own_places(x.shape, time_axis, times))


def _one_hot(result: Kind, indices: Tensor, _: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    """It only compares, so the NPU can run it."""
    depth, shape = result.shape[axis], list(result.shape)
    shape[axis] = 1

    def body(index: Scalar, place: Scalar, off: Scalar, on: Scalar) -> Scalar:
        return (index.compare("eq", place) | index.compare("eq", place - depth)).select(on, off)

    whole = indices if indices.dtype in (np.int32, np.int64) else indices.to(np.dtype(np.int64))
    return elementwise(body, whole.reshaped(shape), iota(result.shape, axis), *_columns(values))


def _scatter_elements(
    _: Kind, x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    """PyTorch also allows one update for all, and more updates than indices."""
    if updates.rank:
        updates = sliced(updates, dict(enumerate(map(range, indices.shape))))
    places = _own_places(indices.shape, axis, indices)
    return scattered(x, dict(enumerate(places)), updates, reduction)


def _scatter_nd(
    _: Kind, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none"
) -> Tensor:
    if not indices.shape[-1]:  # Each empty tuple addresses all of `x`, so `x` gets a first axis.
        first = Tensor.constant(np.zeros(indices.shape[:-1], np.int32))
        return scattered(x.reshaped([1, *x.shape]), {0: first}, updates, reduction).reshaped(
            x.shape
        )
    return scattered(x, dict(enumerate(_columns(indices))), updates, reduction)


def _tensor_scatter(
    _: Kind,
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    """Each batch writes its update from its own start, as into a cache of keys."""
    axis %= cache.rank
    shape = cache.shape[0], update.shape[axis]
    if mode == "linear" and update.size:
        windows = update.reshaped([shape[0], 1, *update.shape[1:]])
        batches = {0: iota(shape, 0)} if shape[0] > 1 else {}
        return in_windows(cache, windows, batches | ({axis: starts} if starts else {}), {})
    places = iota(shape, 1)
    if starts:
        places = folded(lambda start, step: start + step, starts.along(0, 2), places)
    if mode == "circular":
        size = cache.shape[axis]
        places = elementwise(lambda n: n - n / size * size, places)
    update = update.transposed([0, axis, *(n for n in range(1, cache.rank) if n != axis)])
    return scattered(cache, {0: iota(shape, 0), axis: places}, update, "none")


def _index_put(
    _: Kind, x: Tensor, values: Tensor, *given: Tensor | None, reduction: str = "none"
) -> Tensor:
    """This is PyTorch's `x[given] = values`, in which None stands for a whole axis."""
    indices = {axis: each for axis, each in enumerate(given) if each}
    if any(each.dtype.kind != "i" for each in indices.values()):
        raise UnsupportedError("it is indexed by a mask")
    first, count = min(indices), max(each.rank for each in indices.values())
    if list(indices) == list(range(first, first + len(indices))):
        # The axes of neighbouring indices stand in their place in `values`, and not at its front.
        rank = x.rank - len(indices) + count
        values = values.reshaped([*[1] * rank, *values.shape][values.rank :])
        values = values.transposed(
            [*range(first, first + count), *range(first), *range(first + count, rank)]
        )
    return scattered(x, indices, values, reduction)


def _slice_scatter(
    _: Kind, x: Tensor, new: Tensor, first: Tensor | None = None, *, axis: int, kept: range
) -> Tensor:
    """This is PyTorch's `x[..., kept] = new`. If `first` is given, the range starts there."""
    shape = [len(kept) if n == axis else size for n, size in enumerate(x.shape)]
    if not prod(shape):
        return x
    return in_windows(x, new.reshaped([1, *shape]), {axis: first} if first else {}, {axis: kept})


def _max_unpool(result: Kind, x: Tensor, indices: Tensor, *_: Tensor, **__: Any) -> Tensor:
    """The indices count through the whole result, whose shape is all that the rest decides."""
    zeros = expanded(Tensor.constant(0, x.dtype), [prod(result.shape)])
    return scattered(zeros, {0: indices}, x, "none").reshaped(result.shape)


OPERATORS: dict[str, Lowering] = {
    "GatherElements": _gather_elements,
    "GatherRows": _gather_rows,
    "Index": _index,
    "GatherND": _gather_nd,
    "ReverseSequence": _reverse_sequence,
    "OneHot": _one_hot,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
    "TensorScatter": _tensor_scatter,
    "IndexPut": _index_put,
    "SliceScatter": _slice_scatter,
    "MaxUnpool": _max_unpool,
}
