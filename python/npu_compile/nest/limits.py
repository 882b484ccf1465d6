"""Loops of a generic that stop at a size which only the run knows."""

from collections.abc import Iterator, Mapping

from torch_mlir import ir
from torch_mlir.dialects import memref, tensor

from npu_compile.dialects.base import DYNAMIC, defining_op
from npu_compile.nest.access import Access, coordinates
from npu_compile.nest.nest import Nest
from npu_compile.nest.read import UnreadableError, is_shaped, read_nest, shape_of
from npu_compile.nest.sizes import is_open, most_of, size_of
from npu_compile.nest.tables import Tensor

Limits = Mapping[int, ir.Value]  # Each of these loops takes so many steps, and not its whole bound.

NO_MAXIMUM = "its size is known only at run time, and has no static maximum"


def read_limited(op: ir.Operation) -> tuple[Nest[Tensor], Limits]:
    """The nest's bounds are the maxima. An operation on static shapes has no limits."""
    opened = [(v, d) for v in op.operands if is_shaped(v) for d in _open_dims(v)]
    if not opened or op.name != "linalg.generic":
        return read_nest(op), {}
    if any((most_of(value, dim) or 0) < 2 for value, dim in opened):
        raise UnreadableError(NO_MAXIMUM)
    nest, limits = read_nest(op, any_size=True), dict[int, ir.Value]()
    for value, dim, loop in _plain_dims(op):
        if is_open(value.type.shape[dim]) and limits.get(loop) is None:
            limits[loop] = size_of(value, dim)
    if any(size is None for size in limits.values()):
        raise UnreadableError(NO_MAXIMUM)
    if len(nest.bounds) != op.opview.indexing_maps[0].value.n_dims:
        raise UnreadableError("an index map divides a loop, and a size is known only at run time")
    for operand in (*nest.inputs, *nest.outputs):
        if any(operand.access.strides[loop] < 0 for loop in limits):
            raise UnreadableError("it runs backwards for a length that is known only at run time")
        if isinstance(operand.source, ir.Value) and operand.access.moving():
            shape = shape_of(operand.source)
            if coordinates(operand.access, nest.bounds, Access.row_major(shape), shape) is None:
                raise UnreadableError("at its largest size it would reach outside an operand")
    return nest, limits


def _open_dims(value: ir.Value) -> list[int]:
    return [dim for dim, extent in enumerate(value.type.shape) if is_open(extent)]


def _plain_dims(op: ir.Operation) -> Iterator[tuple[ir.Value, int, int]]:
    """Each operand and dimension that one loop alone indexes, with that loop."""
    for value, attribute in zip(op.operands, op.opview.indexing_maps, strict=True):
        for dim, index in enumerate(attribute.value.results):
            if isinstance(index, ir.AffineDimExpr):
                yield value, dim, index.position


def limit_loop(op: ir.Operation, loop: int, size: ir.Value) -> list[ir.Value]:
    """Makes a generic's loop stop at `size`. Returns its whole results, whose rest is unchanged."""
    results = list(op.results)
    first_output = len(op.operands) - len(op.opview.outputs)
    for number, attribute in enumerate(op.opview.indexing_maps):
        whole, indices = op.operands[number], attribute.value.results
        dims = [
            dim
            for dim, index in enumerate(indices)
            if index == ir.AffineDimExpr.get(loop) and not is_open(whole.type.shape[dim])
        ]
        if not dims:
            continue
        with op.location, ir.InsertionPoint(op):
            sizes = {d: size_of(whole, d) for d in _open_dims(whole)} | dict.fromkeys(dims, size)
            op.operands[number] = part = first_part(whole, sizes)
        if number >= first_output and len(op.results):
            result = op.results[number - first_output]
            result.set_type(part.type)
            with op.location, ir.InsertionPoint.after(op):
                joined = tensor.insert_slice(result, whole, *_window(whole, sizes))
            result.replace_all_uses_except(joined, joined.owner.operation)
            results[number - first_output] = joined
    return results


def first_part(whole: ir.Value, sizes: Mapping[int, ir.Value]) -> ir.Value:
    """Builds a slice or a view that starts where `whole` does, with these sizes by dimension."""
    window, kind = _window(whole, sizes), whole.type
    if isinstance(kind, ir.RankedTensorType):
        part = ir.RankedTensorType.get(window[4], kind.element_type)
        return tensor.extract_slice(part, whole, *window)
    strides, offset = kind.get_strides_and_offset()
    part = ir.MemRefType.get(
        window[4], kind.element_type, ir.StridedLayoutAttr.get(offset, strides)
    )
    return memref.SubViewOp(part, whole, *window).result


def _window(whole: ir.Value, sizes: Mapping[int, ir.Value]) -> tuple[list[object], ...]:
    rank = whole.type.rank
    shape = [DYNAMIC if dim in sizes else extent for dim, extent in enumerate(whole.type.shape)]
    return [], [sizes[dim] for dim in sorted(sizes)], [], [0] * rank, shape, [1] * rank


def as_first_part(value: ir.Value) -> tuple[ir.Value, dict[int, ir.Value]]:
    """Undoes `first_part` of a static tensor or memref. Any other value is its own whole."""
    op = defining_op(value)
    if op is None or op.name not in ("tensor.extract_slice", "memref.subview"):
        return value, {}
    whole, dims = op.operands[0], _open_dims(value)
    sizes = dict(zip(dims, op.opview.sizes, strict=True))
    keys = ("static_offsets", "static_sizes", "static_strides")
    plain = tuple(list(op.attributes[key]) for key in keys) == _window(whole, sizes)[3:]
    same_rank = whole.type.has_static_shape and whole.type.rank == value.type.rank
    return (whole, sizes) if dims and plain and same_rank else (value, {})
