"""The operators that only move data, as views and copies that the DMA can do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import tensor

from npu_compile.importers.lower.pointwise import Lowering
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError, element_type
from npu_compile.importers.lower.tensors import Tensor, aligned, compute, integers
from npu_compile.importers.network import Kind

Integers = Tensor | Sequence[int]


def sliced(x: Tensor, ranges: dict[int, range]) -> Tensor:
    """`ranges` gives the indices that are kept of some axes."""
    kept = [ranges.get(axis, range(size)) for axis, size in enumerate(x.shape)]
    if x.is_constant:
        return Tensor.constant(x.array[np.ix_(*kept)])
    if any(each.step < 0 for each in kept):
        raise UnsupportedError("it has a negative step")
    if kept == list(map(range, x.shape)):
        return x
    starts, sizes, steps = zip(*((kept[a].start, len(kept[a]), kept[a].step) for a in x.order))
    result = _stored_type(x, sizes)
    value = tensor.extract_slice(result, x.data, [], [], [], starts, sizes, steps)
    return Tensor.of(value, x.dtype, x.order)


def padded(x: Tensor, before: Sequence[int], after: Sequence[int], fill: Any) -> Tensor:
    """A negative amount crops."""
    edges = list(zip(before, after, x.shape, strict=True))
    x = sliced(x, {a: range(max(-lo, 0), n + min(hi, 0)) for a, (lo, hi, n) in enumerate(edges)})
    low, high = ([max(side[axis], 0) for axis in x.order] for side in (before, after))
    if not any(low + high):
        return x
    sizes = [x.shape[axis] + lo + hi for axis, lo, hi in zip(x.order, low, high)]
    value = Scalar.constant(fill, x.dtype).value
    op = tensor.PadOp(_stored_type(x, sizes), x.stored(x.order), [], [], low, high)
    with ir.InsertionPoint(op.regions[0].blocks.append(*[ir.IndexType.get()] * x.rank)):
        tensor.YieldOp(value)
    return Tensor.of(op.result, x.dtype, x.order)


def joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    if all(part.is_constant for part in parts):
        return Tensor.constant(np.concatenate([part.array for part in parts], axis))
    parts = [part for part in parts if part.size]
    model = next(part for part in parts if not part.is_constant)
    place = model.order.index(axis % model.rank)
    values = [part.stored(model.order) for part in parts]
    sizes = list(values[0].type.shape)
    sizes[place] = sum(part.shape[axis] for part in parts)
    value = tensor.concat(_stored_type(model, sizes), place, values)
    return Tensor.of(value, model.dtype, model.order)


def repeated(x: Tensor, counts: Sequence[int]) -> Tensor:
    """Each element, that many times along each axis."""
    stored = x.transposed(x.order)
    pairs = [n for axis in x.order for n in (x.shape[axis], counts[axis])]
    copies = compute(pairs, [(stored, [{2 * n: 1} for n in range(x.rank)])], lambda x: x)
    merged = copies.reshaped([x.shape[axis] * counts[axis] for axis in x.order])
    return Tensor.of(merged.data, x.dtype, x.order)


def _stored_type(x: Tensor, sizes: Sequence[int]) -> ir.Type:
    return ir.RankedTensorType.get(list(sizes), element_type(x.dtype))


def _reshape(result: Kind, x: Tensor, *_: Tensor | None, **__: Any) -> Tensor:
    """The other operands and the attributes only say what the result's shape is."""
    return x.reshaped(result.shape)


def _transpose(_: Kind, x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return x.transposed([axis % x.rank for axis in perm or reversed(range(x.rank))])


def _expand(result: Kind, x: Tensor, *_: Tensor) -> Tensor:
    if x.size == np.prod(result.shape):
        return x.reshaped(result.shape)
    return compute(result.shape, [aligned(x, len(result.shape))], lambda x: x)


def _slice(
    _: Kind,
    x: Tensor,
    starts: Integers,
    ends: Integers,
    axes: Integers | None = None,
    steps: Integers | None = None,
) -> Tensor:
    first, last = integers(starts), integers(ends)
    every = zip(integers(axes or range(len(first))), first, last, integers(steps or [1] * x.rank))
    return sliced(x, {a % x.rank: range(x.shape[a])[lo:hi:step] for a, lo, hi, step in every})


def _gather(result: Kind, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    """Constant indices pick slices. Only the core can look others up."""
    places = [index % x.shape[axis] for index in integers(indices)]
    step = max(places[1] - places[0], 1) if len(places) > 1 else 1
    kept = range(places[0], places[-1] + 1, step)
    if places != list(kept):
        raise UnsupportedError("its indices are not evenly spaced")
    return sliced(x, {axis % x.rank: kept}).reshaped(result.shape)


def _pad(
    _: Kind,
    x: Tensor,
    pads: Integers,
    value: Tensor | float | None = None,
    axes: Integers | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    before, after = np.zeros((2, x.rank), int)
    chosen = integers(axes or range(x.rank))
    before[chosen], after[chosen] = np.reshape(integers(pads), (2, -1))
    if mode == "constant":
        fill = value.array.item() if isinstance(value, Tensor) else value or 0
        return padded(x, before.tolist(), after.tolist(), fill)
    if min(*before, *after) < 0:
        raise UnsupportedError(f"it crops in the mode {mode}")
    for axis in np.flatnonzero(before + after).tolist():
        size, first = x.shape[axis], before[axis]
        source = np.pad(np.arange(size), (first, after[axis]), mode).tolist()  # type: ignore[call-overload]
        edges = [
            sliced(x, {axis: range(n, n + 1)}) for n in source[:first] + source[first + size :]
        ]
        x = joined([*edges[:first], x, *edges[first:]], axis)
    return x


RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout")

OPERATORS: dict[str, Lowering] = {
    **dict.fromkeys(RESHAPES, _reshape),
    "Transpose": _transpose,
    "Expand": _expand,
    "Slice": _slice,
    "Gather": _gather,
    "Concat": lambda _, *parts, axis: joined(parts, axis),
    "Pad": _pad,
}
