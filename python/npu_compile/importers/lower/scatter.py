"""Writes updates into a tensor where it lies, as into a cache of keys.

An update is a *window* of the tensor: whole along the axes without indices, and along those whose
indices only count. The core works out where each window starts, and the DMA writes it.
"""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, cf, tensor

from npu_compile.dialects import marks
from npu_compile.dialects.base import DYNAMIC, behind, layer_name
from npu_compile.importers.lower.alike import UNKNOWN, labels_of
from npu_compile.importers.lower.loops import looped, row
from npu_compile.importers.lower.moves import expanded, sliced
from npu_compile.importers.lower.scalars import Scalar, working_type
from npu_compile.importers.lower.tensors import Body, Tensor, elementwise, tensor_type
from npu_compile.importers.network import is_float
from npu_compile.nest.elements import RESHAPES

OUT_OF_RANGE = "an index is out of range"
MOST_UNROLLED = 4  # More windows than this take a loop, around which nothing stays on chip.
MOST_LABELLED = 1 << 20

_COMBINE: dict[str, Body] = {
    "none": lambda old, new: new,
    "add": lambda old, new: old | new if old.dtype.kind == "b" else old + new,
    "mul": Scalar.__mul__,
    "max": Scalar.max,
    "min": Scalar.min,
}


def scattered(x: Tensor, indices: dict[int, Tensor], updates: Tensor, reduction: str) -> Tensor:
    """Writes updates into `x`, in order, at the indices that are given for some of its axes.

    The indices broadcast against each other. The axes of `updates` are theirs, and then those of
    `x` that have no indices.
    """
    if reduction == "mean":
        return _scattered_mean(x, indices, updates)
    shape = np.broadcast_shapes(*(each.shape for each in indices.values()))
    rest = [axis for axis in range(x.rank) if axis not in indices]
    updates = expanded(updates, [*shape, *(x.shape[axis] for axis in rest)])
    if not updates.size:
        return x
    indices = {a: i.reshaped([*[1] * (len(shape) - i.rank), *i.shape]) for a, i in indices.items()}
    counting = _counting(x, indices, shape)
    dims = {axis: dim for axis, (dim, _) in counting.items()}
    dims |= {axis: dim for dim, axis in enumerate(rest, len(shape))}
    looping = [dim for dim in range(len(shape)) if dim not in dims.values()]
    steps = [size if dim in looping else 1 for dim, size in enumerate(shape)]
    starts = {
        axis: expanded(
            sliced(each, {d: range(1) for d in range(each.rank) if steps[d] == 1}), steps
        )
        for axis, each in indices.items()
        if axis not in counting
    }
    window = [updates.shape[dims[axis]] if axis in dims else 1 for axis in range(x.rank)]
    updates = updates.transposed([*looping, *(dims[axis] for axis in sorted(dims))])
    ranges = {axis: kept for axis, (_, kept) in counting.items()}
    return in_windows(x, updates.reshaped([prod(steps), *window]), starts, ranges, reduction)


def _counting(
    x: Tensor, indices: Mapping[int, Tensor], shape: Sequence[int]
) -> dict[int, tuple[int, range]]:
    """The axes whose indices count along one dimension of `shape`, along which no others change."""
    if prod(shape) > MOST_LABELLED:
        return {}
    labels = {axis: np.broadcast_to(labels_of(each), shape) for axis, each in indices.items()}
    moves = {
        axis: [dim for dim in range(len(shape)) if np.diff(each, axis=dim).any()]
        for axis, each in labels.items()
    }
    found = {}
    for axis, dims in moves.items():
        if len(dims) == 1 and sum(dims[0] in each for each in moves.values()) == 1:
            line = labels[axis][tuple(slice(None) if d in dims else 0 for d in range(len(shape)))]
            first, second, last = map(int, (line[0], line[1], line[-1]))
            rises = 0 <= first < second and last < min(x.shape[axis], UNKNOWN)
            if rises and line.tolist() == list(kept := range(first, last + 1, second - first)):
                found[axis] = dims[0], kept
    return found


def in_windows(
    x: Tensor,
    windows: Tensor,
    starts: Mapping[int, Tensor],
    ranges: Mapping[int, range],
    reduction: str = "none",
) -> Tensor:
    """Writes each of `windows`, which has a first axis more than `x`.

    Along some axes each window has its own start, and along others all have the same range.
    """
    count, sizes = windows.shape[0], windows.shape[1:]
    x = Tensor.of(x.stored(x.order), x.dtype, x.order)
    name = _name_of(x)
    lists = {
        axis: Tensor.of(each.reshaped([count]).stored(), each.dtype)
        for axis, each in starts.items()
    }
    windows = windows.transposed([0, *(axis + 1 for axis in x.order)]).laid_out()
    kept = [ranges.get(axis, range(sizes[axis])) for axis in x.order]

    def places(n: ir.Value | int) -> dict[int, ir.Value]:
        at = [arith.constant(ir.IndexType.get(), n) if isinstance(n, int) else n]
        given = {a: Scalar(tensor.extract(each.data, at), each.dtype) for a, each in lists.items()}
        return {a: _start(index, sizes[a], x.shape[a], name) for a, index in given.items()}

    def step(n: ir.Value | int, whole: Tensor) -> list[Tensor]:
        at = places(n)
        new = sliced(windows, {0: range(n, n + 1)}) if isinstance(n, int) else row(windows, n)
        new = new.reshaped(windows.shape[1:])
        return [_written(whole, new, [at.get(axis) for axis in x.order], kept, reduction)]

    def check(n: ir.Value) -> list[Tensor]:
        places(n)
        return []

    stored = x.transposed(x.order)
    if count > MOST_UNROLLED:
        if name:  # A cache is not written until all positions are known to be inside it.
            looped(count, [], check)
        (stored,) = looped(count, [stored], step)
    for n in range(count) if count <= MOST_UNROLLED else ():
        (stored,) = step(n, stored)
    return Tensor.of(stored.data, x.dtype, x.order)


def check_positions(positions: Tensor, size: int) -> None:
    """The core stops the program unless each of a list of positions is an index into `size`."""
    listed = positions.stored()

    def check(n: ir.Value) -> list[Tensor]:
        _start(Scalar(tensor.extract(listed, [n]), positions.dtype), 1, size, None)
        return []

    looped(positions.size, [], check)


def _written(
    x: Tensor, new: Tensor, at: Sequence[ir.Value | None], kept: Sequence[range], reduction: str
) -> Tensor:
    """`x` after `x[kept] = new`, where `at` replaces the starts of some ranges."""
    if new.size == 1:
        indices = [a or arith.constant(ir.IndexType.get(), r.start) for a, r in zip(at, kept)]
        old = Scalar(tensor.extract(x.data, indices), x.dtype)
        value = _COMBINE[reduction](old, Scalar(_only_element(new), x.dtype)).value
        return Tensor.of(tensor.insert(value, x.data, indices), x.dtype)
    offsets = [DYNAMIC if start else each.start for start, each in zip(at, kept, strict=True)]
    window: tuple[object, ...] = (
        list(filter(None, at)),
        [],
        [],
        offsets,
        new.shape,
        [each.step for each in kept],
    )
    if reduction != "none":
        old_window = tensor.extract_slice(tensor_type(new.shape, x.dtype), x.data, *window)
        new = elementwise(_COMBINE[reduction], Tensor.of(old_window, x.dtype), new)
    return Tensor.of(tensor.insert_slice(new.stored(), x.data, *window), x.dtype)


def _only_element(x: Tensor) -> ir.Value:
    return tensor.extract(x.stored(), [arith.constant(ir.IndexType.get(), 0)] * x.rank)


def _name_of(x: Tensor) -> str | None:
    """The model's name for `x`, if it is an input or what a slice of one was written to."""
    source = x.data
    while not isinstance(
        source := behind(source, (*RESHAPES, "tensor.extract_slice")), ir.BlockArgument
    ):
        if source.owner.operation.name != "tensor.insert_slice":
            return None
        source = source.owner.operands[1]
    return layer_name(source.location) if source.owner.owner.operation.name == "func.func" else None


def _start(index: Scalar, length: int, size: int, name: str | None) -> ir.Value:
    """A single index that is negative counts from the end. One out of range stops the program."""
    index = index if index.dtype.itemsize >= 4 and index.dtype.kind == "i" else index.to(np.int64)

    def require(position: Scalar, relation: str, limit: int, where: str) -> None:
        what = f"{OUT_OF_RANGE}: a position is {where} '{name}', which has {size} places"
        op = cf.AssertOp(position.compare(relation, limit).value, what if name else OUT_OF_RANGE)
        if name:
            marks.put(op.operation, marks.CHECKS_POSITION, ir.UnitAttr.get())

    require(index, "lt", size, "past the end of")
    require(index, "ge", -size if length == 1 else 0, "before the start of")
    if length > 1:
        require(index + (length - 1), "lt", size, "past the end of")
    else:
        index = index.compare("lt", 0).select(index + size, index)
    return arith.index_cast(ir.IndexType.get(), index.value)


def _scattered_mean(x: Tensor, indices: dict[int, Tensor], updates: Tensor) -> Tensor:
    """The old element counts as one term. An integer mean is rounded down."""
    wide = working_type(x.dtype) if is_float(x.dtype) else np.dtype(f"{x.dtype.kind}8")
    one = Tensor.constant(1, np.int32)
    sums = scattered(x.to(wide), indices, updates.to(wide), "add")
    counts = scattered(expanded(one, x.shape), indices, one, "add")

    def body(sum: Scalar, count: Scalar) -> Scalar:
        mean = sum / count
        if wide.kind == "i":
            mean = (mean * count).compare("gt", sum).select(mean - 1, mean)
        return mean.to(x.dtype)

    return elementwise(body, sums, counts)
