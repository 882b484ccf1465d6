"""The operators that only move data, as views and copies that the DMA can do."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import tensor

from npu_compile.importers.lower.pointwise import Lowering
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError
from npu_compile.importers.lower.tensors import Tensor, compute, copied, integers, tensor_type
from npu_compile.importers.network import Kind

Integers = Tensor | Sequence[int]
_MOST_RUNS = 64  # Each run of indices takes a transfer of its own.


def sliced(x: Tensor, ranges: dict[int, range]) -> Tensor:
    """`ranges` gives the indices that are kept of some axes, in rising order."""
    kept = [ranges.get(axis, range(size)) for axis, size in enumerate(x.shape)]
    if x.is_constant:
        return Tensor.constant(x.array[np.ix_(*kept)])
    if kept == list(map(range, x.shape)):
        return x
    starts, sizes, steps = zip(*((kept[a].start, len(kept[a]), kept[a].step) for a in x.order))
    result = tensor_type(sizes, x.dtype)
    value = tensor.extract_slice(result, x.data, [], [], [], starts, sizes, steps)
    return Tensor.of(value, x.dtype, x.order)


def taken(x: Tensor, axis: int, indices: Sequence[int]) -> Tensor:
    """Constant indices become one slice for each run: 0, 2, 4, 1 are 0:5:2 and 1:2."""
    runs: list[range] = []
    for index in indices:
        last = runs[-1] if runs else range(0)
        if len(last) == 1 and index > last.start:
            runs[-1] = range(last.start, index + 1, index - last.start)
        elif len(last) > 1 and index == last[-1] + last.step:
            runs[-1] = range(last.start, index + 1, last.step)
        else:
            runs.append(range(index, index + 1))
    if len(runs) > _MOST_RUNS and not x.is_constant:
        raise UnsupportedError("its indices are scattered")
    return joined([sliced(x, {axis: run}) for run in runs], axis)


def padded(x: Tensor, before: Sequence[int], after: Sequence[int], fill: Any) -> Tensor:
    """A negative amount crops."""
    low, high = ([max(side[axis], 0) for axis in x.order] for side in (before, after))
    if any(low + high):
        sizes = [x.shape[axis] + lo + hi for axis, lo, hi in zip(x.order, low, high)]
        value = Scalar.constant(fill, x.dtype).value
        op = tensor.PadOp(tensor_type(sizes, x.dtype), x.stored(x.order), [], [], low, high)
        with ir.InsertionPoint(op.regions[0].blocks.append(*[ir.IndexType.get()] * x.rank)):
            tensor.YieldOp(value)
        x = Tensor.of(op.result, x.dtype, x.order)
    edges = enumerate(zip(before, after, x.shape, strict=True))
    return sliced(x, {axis: range(max(-lo, 0), n + min(hi, 0)) for axis, (lo, hi, n) in edges})


def joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    if all(part.is_constant for part in parts):
        return Tensor.constant(np.concatenate([part.array for part in parts], axis))
    parts = [part for part in parts if part.size]
    if len(parts) == 1:
        return parts[0]
    model = next(part for part in parts if not part.is_constant)
    place = model.order.index(axis % model.rank)
    values = [part.stored(model.order) for part in parts]
    sizes = list(values[0].type.shape)
    sizes[place] = sum(part.shape[axis] for part in parts)
    value = tensor.concat(tensor_type(sizes, model.dtype), place, values)
    return Tensor.of(value, model.dtype, model.order)


def repeated(x: Tensor, counts: Sequence[int]) -> Tensor:
    """Each element is repeated `counts[axis]` times along each axis."""
    if max(counts) == 1:
        return x
    stored = x.transposed(x.order)
    pairs = [n for axis in x.order for n in (x.shape[axis], counts[axis])]
    copies = compute(pairs, [(stored, [{2 * n: 1} for n in range(x.rank)])], lambda x: x)
    merged = copies.reshaped([x.shape[axis] * counts[axis] for axis in x.order])
    return Tensor.of(merged.data, x.dtype, x.order)


def expanded(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Broadcasts `x`, and copies it only if it grows."""
    return x.reshaped(shape) if x.size == np.prod(shape) else copied(x, shape)


def _reshape(result: Kind, x: Tensor, *_: Tensor | None, **__: Any) -> Tensor:
    """The other operands and the attributes only say what the result's shape is."""
    return x.reshaped(result.shape)


def _transpose(_: Kind, x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return x.transposed([axis % x.rank for axis in perm or reversed(range(x.rank))])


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
    for axis, start, end, step in every:
        start = max(start, -x.shape[axis])
        x = taken(x, axis % x.rank, range(x.shape[axis])[start:end:step])
    return x


def _gather(result: Kind, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    """Constant indices pick slices. Only the core can look others up."""
    places = [index % x.shape[axis] for index in integers(indices)]
    return taken(x, axis % x.rank, places).reshaped(result.shape)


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
    amounts = np.maximum([before, after], 0)
    x = padded(x, np.minimum(before, 0).tolist(), np.minimum(after, 0).tolist(), 0)
    for axis in map(int, np.flatnonzero(amounts.any(axis=0))):
        x = taken(x, axis, np.pad(range(x.shape[axis]), amounts[:, axis], cast(Any, mode)).tolist())
    return x


def _depth_to_space(result: Kind, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    """The channels hold each block's rows and columns: outermost in DCR, and innermost in CRD."""
    batch, channels, block = x.shape[0], result.shape[1], [blocksize] * 2
    split = [*block, channels] if mode == "DCR" else [channels, *block]
    order = [0, 3, 4, 1, 5, 2] if mode == "DCR" else [0, 1, 4, 2, 5, 3]
    return x.reshaped([batch, *split, *x.shape[2:]]).transposed(order).reshaped(result.shape)


def _space_to_depth(result: Kind, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    split = [*x.shape[:2], result.shape[2], blocksize, result.shape[3], blocksize]
    order = [0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4]
    return x.reshaped(split).transposed(order).reshaped(result.shape)


RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout")

OPERATORS: dict[str, Lowering] = {
    **dict.fromkeys(RESHAPES, _reshape),
    "Transpose": _transpose,
    "Expand": lambda result, x, *_: expanded(x, result.shape),
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
    "Slice": _slice,
    "Gather": _gather,
    "Concat": lambda _, *parts, axis: joined(parts, axis),
    "Pad": _pad,
}
