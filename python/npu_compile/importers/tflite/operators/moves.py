"""The operators that only move data, to places that are known now."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np
from torch_mlir.dialects import linalg, tensor

from npu_compile.importers.lower.moves import joined, padded, sliced, taken
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError, element_type
from npu_compile.importers.lower.tables import each, element
from npu_compile.importers.lower.tensors import Tensor, compute, copied, integers
from npu_compile.importers.tflite.model import Operand, Operator
from npu_compile.importers.tflite.operators.rescale import activated, stored_as
from npu_compile.importers.tflite.operators.values import F32, I32, Lowering, Value
from npu_compile.nest.access import Access
from npu_compile.nest.write import build_generic


def picked(x: Tensor, axis: int, indices: Sequence[int]) -> Tensor:
    """Keeps these indices of an axis: as slices if they run, and else through a table."""
    shape = [len(indices) if n == axis else size for n, size in enumerate(x.shape)]
    if x.is_constant:
        return Tensor.constant(x.array.take(np.array(indices, int), axis))
    if not indices:
        return Tensor.constant(np.zeros(shape, x.dtype))
    if isinstance(indices, range) and indices.step < 0:
        return _flipped(picked(x, axis, indices[::-1]), axis)
    try:
        return taken(x, axis, indices)
    except UnsupportedError:
        stored = x.stored()

    def body(index: Scalar) -> Scalar:
        return element(
            stored,
            x.dtype,
            *(index if n == axis else linalg.IndexOp(n).result for n in range(x.rank)),
        )

    return compute(shape, [(Tensor.constant(indices, I32), [{axis: 1}])], body)


def _flipped(x: Tensor, axis: int) -> Tensor:
    if x.shape[axis] == 1:
        return x
    plain = [Access.index(loop, x.rank) for loop in range(x.rank)]
    back = Access(x.shape[axis] - 1, tuple(-stride for stride in plain[axis].strides))
    read = x.stored(), [*plain[:axis], back, *plain[axis + 1 :]]
    out = tensor.empty(list(x.shape), element_type(x.dtype))
    copy = build_generic([read], [(out, plain)], [False] * x.rank, lambda values: values[:1])
    return Tensor.of(copy.result, x.dtype)


def bordered(x: Tensor, before: Sequence[int], after: Sequence[int], fill: Any) -> Tensor:
    if x.is_constant:
        return Tensor.constant(np.pad(x.array, list(zip(before, after)), constant_values=fill))
    return padded(x, before, after, fill)


def broadcast(x: Tensor, shape: Sequence[int]) -> Tensor:
    if np.broadcast_shapes(x.shape, tuple(shape)) != tuple(shape):
        raise UnsupportedError(f"it cannot broadcast {list(x.shape)} to {list(shape)}")
    return Tensor.constant(np.broadcast_to(x.array, shape)) if x.is_constant else copied(x, shape)


def _reshape(op: Operator, x: Value, shape: Value | None = None) -> Tensor:
    """Three places may hold the new shape, and old exporters fill only some of them."""
    given = integers(shape) if shape and shape.is_constant else op.options["NewShape"]
    for sizes in (given, op.output.shape, op.output.default_shape):
        if sizes == 0 or list(sizes).count(-1) > 1:
            continue
        known = prod(size for size in sizes if size != -1)
        if prod(sizes := [x.size // max(known, 1) if n == -1 else n for n in sizes]) == x.size:
            return x.reshaped(sizes)
    raise UnsupportedError(f"it cannot give {x.size:,} elements the shape {list(op.output.shape)}")


def _squeeze(op: Operator, x: Value) -> Tensor:
    axes = [range(x.rank)[axis] for axis in op.options["SqueezeDims"] or range(x.rank)]
    return x.reshaped([size for axis, size in enumerate(x.shape) if size != 1 or axis not in axes])


def _with_axis(x: Tensor, axis: int) -> Tensor:
    axis = range(x.rank + 1)[axis]
    return x.reshaped([*x.shape[:axis], 1, *x.shape[axis:]])


def _concatenation(op: Operator, *parts: Value) -> Tensor:
    whole = joined([_in_steps_of(op.output, x) for x in parts], op.options["Axis"])
    return activated(whole, op)


def _in_steps_of(result: Operand, x: Value) -> Tensor:
    """A concatenation rescales 8-bit operands, in floats."""
    if (
        not x.is_quantised
        or x.dtype.itemsize > 1
        or (x.scale, x.zero) == (result.scale, result.zero)
    ):
        return x
    scale = np.float32(x.scale) * (1 / np.float32(result.scale))
    offset = float(np.float32(-x.zero) * scale)
    return each(
        lambda n: stored_as((n.to(F32) * float(scale) + offset).math("round").to(I32), result), x
    )


def _pack(op: Operator, *parts: Value) -> Tensor:
    return joined([_with_axis(x, op.options["Axis"]) for x in parts], op.options["Axis"])


def _pieces(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    if sum(sizes) != x.shape[axis]:
        raise UnsupportedError(f"it cannot split {x.shape[axis]} elements into {list(sizes)}")
    ends = pairwise(accumulate(sizes, initial=0))
    return [picked(x, axis % x.rank, range(start, end)) for start, end in ends]


def _unpack(op: Operator, x: Value) -> list[Tensor]:
    axis = op.options["Axis"]
    shape = np.delete(x.shape, axis).tolist()
    return [piece.reshaped(shape) for piece in _pieces(x, axis, [1] * len(op.outputs))]


def _split(op: Operator, axis: Value, x: Value) -> list[Tensor]:
    along, count = axis.array.item(), len(op.outputs)
    return _pieces(x, along, [x.shape[along] // count] * count)


def _split_unevenly(_: Operator, x: Value, sizes: Value, axis: Value) -> list[Tensor]:
    rest = x.shape[axis.array.item()] - sum(size for size in integers(sizes) if size >= 0)
    return _pieces(x, axis.array.item(), [rest if size < 0 else size for size in integers(sizes)])


def _strided_slice(op: Operator, x: Value, begin: Value, end: Value, strides: Value) -> Tensor:
    """Its operands and masks spell an index expression of Python."""

    def has(mask: str, entry: int) -> bool:
        return bool(op.options[f"{mask}Mask"] >> entry & 1)

    entries = list(zip(integers(begin), integers(end), integers(strides), strict=True))
    named = sum(not (has("NewAxis", n) or has("Ellipsis", n)) for n in range(len(entries)))
    result: Tensor = x
    shape: list[int] = []
    axis = 0
    for n, (first, last, step) in enumerate(entries):
        if has("Ellipsis", n):
            shape += x.shape[axis : axis + x.rank - named]
            axis += x.rank - named
        elif has("NewAxis", n):
            shape.append(1)
        else:
            every, last = range(x.shape[axis]), last + first * op.options["Offset"]
            kept = every[
                None if has("Begin", n) else first : None if has("End", n) else last : step
            ]
            if has("ShrinkAxis", n):
                kept = every[None if has("Begin", n) else first :: step][:1]
            else:
                shape.append(len(kept))
            result, axis = picked(result, axis, kept), axis + 1
    return result.reshaped([*shape, *x.shape[axis:]])


def _reverse(_: Operator, x: Tensor, axes: Value) -> Tensor:
    for axis in integers(axes):
        x = picked(x, range(x.rank)[axis], range(x.shape[axis])[::-1])
    return x


def _pad(op: Operator, x: Value, margins: Value, fill: Value | None = None) -> Tensor:
    before, after = margins.array.reshape(x.rank, 2).T.tolist()
    if fill is None or fill.is_constant:
        return bordered(x, before, after, fill.array.item() if fill else op.output.zero)
    inside = bordered(Tensor.constant(np.ones(x.shape, bool)), before, after, False)
    return each(Scalar.select, inside, bordered(x, before, after, 0), fill.reshaped([]))


def _mirror_pad(op: Operator, x: Tensor, margins: Value) -> Tensor:
    for axis, amounts in enumerate(margins.array.reshape(x.rank, 2)):
        every = np.arange(x.shape[axis])
        indices = np.pad(every, amounts, "symmetric" if op.options["Mode"] else "reflect")
        x = picked(x, axis, indices.tolist())
    return x


def _space_to_depth(op: Operator, x: Value) -> Tensor:
    (batch, rows, columns, channels), n = x.shape, op.options["BlockSize"]
    blocks = x.reshaped([batch, rows // n, n, columns // n, n, channels])
    return blocks.transposed([0, 1, 3, 2, 4, 5]).reshaped(
        [batch, rows // n, columns // n, n * n * channels]
    )


def _depth_to_space(op: Operator, x: Value) -> Tensor:
    (batch, rows, columns, depth), n = x.shape, op.options["BlockSize"]
    blocks = x.reshaped([batch, rows, columns, n, n, depth // n**2])
    return blocks.transposed([0, 1, 3, 2, 4, 5]).reshaped(
        [batch, rows * n, columns * n, depth // n**2]
    )


def _space_to_batch(op: Operator, x: Value, block: Value, margins: Value) -> Tensor:
    steps, rest = integers(block), x.shape[1 + block.size :]
    before, after = ([0, *side, *[0] * len(rest)] for side in margins.array.T.tolist())
    whole = bordered(x, before, after, op.output.zero)
    sizes = [size // step for size, step in zip(whole.shape[1:], steps)]
    apart = whole.reshaped([x.shape[0], *(n for pair in zip(sizes, steps) for n in pair), *rest])
    end = 1 + 2 * len(steps)
    moved = apart.transposed([*range(2, end, 2), 0, *range(1, end, 2), *range(end, apart.rank)])
    return moved.reshaped([prod(steps) * x.shape[0], *sizes, *rest])


def _batch_to_space(_: Operator, x: Value, block: Value, crops: Value) -> Tensor:
    steps, count = integers(block), block.size
    batch, rest = x.shape[0] // prod(steps), x.shape[1 + count :]
    apart = x.reshaped([*steps, batch, *x.shape[1:]])
    pairs = [n for axis in range(count) for n in (count + 1 + axis, axis)]
    sizes = [size * step for size, step in zip(x.shape[1:], steps)]
    moved = apart.transposed([count, *pairs, *range(2 * count + 1, apart.rank)])
    kept = {1 + n: range(lo, sizes[n] - hi) for n, (lo, hi) in enumerate(crops.array.tolist())}
    return sliced(moved.reshaped([batch, *sizes, *rest]), kept)


def _tile(_: Operator, x: Value, counts: Value) -> Tensor:
    pairs = list(zip(integers(counts), x.shape, strict=True))
    once = x.reshaped([n for size in x.shape for n in (1, size)])
    return broadcast(once, [n for pair in pairs for n in pair]).reshaped(list(map(prod, pairs)))


def _sizes(op: Operator, shape: Value) -> Sequence[int]:
    return integers(shape) if shape.is_constant else op.output.default_shape


def _broadcast_args(_: Operator, a: Value, b: Value) -> Tensor:
    def extended(x: Tensor) -> Tensor:
        return bordered(x, [max(a.size, b.size) - x.size], [0], 1)

    return each(lambda a, b: a.compare("eq", 1).select(b, a), extended(a), extended(b))


def _range(op: Operator, *bounds: Value) -> Tensor:
    start, limit, step = (x.array.item() for x in bounds)
    return Tensor.constant(np.arange(start, limit, step), op.output.dtype)


OPERATORS: dict[str, Lowering] = {
    "RESHAPE": _reshape,
    "SQUEEZE": _squeeze,
    "EXPAND_DIMS": lambda _, x, axis: _with_axis(x, axis.array.item()),
    "TRANSPOSE": lambda _, x, axes: x.transposed([range(x.rank)[n] for n in integers(axes)]),
    "CONCATENATION": _concatenation,
    "PACK": _pack,
    "UNPACK": _unpack,
    "SPLIT": _split,
    "SPLIT_V": _split_unevenly,
    "STRIDED_SLICE": _strided_slice,
    "REVERSE_V2": _reverse,
    "PAD": _pad,
    "PADV2": _pad,
    "MIRROR_PAD": _mirror_pad,
    "SPACE_TO_DEPTH": _space_to_depth,
    "DEPTH_TO_SPACE": _depth_to_space,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "TILE": _tile,
    "BROADCAST_TO": lambda op, x, shape: broadcast(x, _sizes(op, shape)),
    "FILL": lambda op, shape, x: broadcast(x, _sizes(op, shape)),
    "ZEROS_LIKE": lambda _, x: Tensor.constant(np.zeros(x.shape, x.dtype)),
    "SHAPE": lambda op, x: Tensor.constant(x.shape, op.output.dtype),
    "RANK": lambda _, x: Tensor.constant(x.rank, I32),
    "BROADCAST_ARGS": _broadcast_args,
    "RANGE": _range,
}
