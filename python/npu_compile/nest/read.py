"""Reads a linalg.generic, on tensors or memrefs, as a nest."""

from collections.abc import Sequence
from math import prod

from torch_mlir import ir

from npu_compile.dialects.base import DYNAMIC
from npu_compile.kernel.bodies import read_body
from npu_compile.kernel.kernel import Input, Kernel, KernelBuilder, Operation, rewritten
from npu_compile.nest.access import Access
from npu_compile.nest.affine_maps import NotLinearError, read_expression
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.sizes import most_of
from npu_compile.nest.tables import Index, Tensor

# This stands in for an unknown extent where only the body matters, as in --ops files.
ANY_SIZE = 64


class UnreadableError(Exception):
    """The operation is no nest. The message says why, for the report."""


def shape_of(value: ir.Value) -> list[int]:
    """A size that only the run knows counts as its maximum."""
    if not isinstance(value.type, ir.ShapedType) or isinstance(value.type, ir.VectorType):
        return []
    shape = enumerate(value.type.shape)
    return [n if n >= 0 else most_of(value, dim) or ANY_SIZE for dim, n in shape]


def is_shaped(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType | ir.MemRefType)


def has_static_shapes(op: ir.Operation) -> bool:
    return all(value.type.has_static_shape for value in op.operands if is_shaped(value))


def has_bounded_size(op: ir.Operation) -> bool:
    """Says whether only the run knows a size, up to a maximum. `--ops` has sizes without one."""
    return any(
        extent < 0 and most_of(value, dim) is not None
        for value in filter(is_shaped, op.operands)
        for dim, extent in enumerate(value.type.shape)
    )


def read_nest(op: ir.Operation, any_size: bool = False) -> Nest[Tensor]:
    """The nest's inputs are the block's arguments, then captured values, then loop indices."""
    if op.name != "linalg.generic" or not (any_size or has_static_shapes(op)):
        raise UnreadableError("its size is known only at run time")
    generic = op.opview
    ins, outs = list(generic.inputs), list(generic.outputs)
    scalars = [n for n, value in enumerate(ins) if not is_shaped(value)]
    body = read_body(op.regions[0].blocks[0], scalars)
    if body is None:
        raise UnreadableError("its body has control flow or side effects")
    kernel, captured = body
    maps = [attribute.value for attribute in generic.indexing_maps]
    bounds, dims, accesses = _read_accesses(maps, [shape_of(value) for value in ins + outs])
    operands: list[Operand[Tensor]] = [
        Operand(value, access) for value, access in zip(ins + outs, accesses, strict=True)
    ]
    outputs = tuple(operands[len(ins) :])
    declared = {n for n, kind in enumerate(generic.iterator_types) if "reduction" in str(kind)}
    reduced = reduced_loops(outputs, bounds, declared)
    if len(bounds) > len(dims) and sum(bounds[loop] > 1 for loop in reduced) > 1:
        _check_order(dims, reduced, bounds)
    kernel, indexed = _lift_indices(kernel, dims, bounds)
    operands += [Operand(value, Access.fixed(0, len(bounds))) for value in captured]
    operands += [Operand(Index(), access) for access in indexed]
    accumulators = tuple(len(ins) + n if reduced else None for n in range(len(outs)))
    return Nest(tuple(bounds), reduced, tuple(operands), outputs, accumulators, kernel)


def _read_accesses(
    maps: Sequence[ir.AffineMap], shapes: Sequence[list[int]]
) -> tuple[list[int], list[Access], list[Access]]:
    """
    Returns the loops' bounds, the generic's dimensions in terms of the loops, and the accesses.

    A loop that a map divides is split in two: `i floordiv 2` over 8 steps is the outer of two loops
    with 4 and 2 steps.
    """
    count = maps[0].n_dims
    extents: dict[int, int] = {}
    for affine_map, shape in zip(maps, shapes, strict=True):
        for expr, extent in zip(affine_map.results, shape, strict=True):
            if isinstance(expr, ir.AffineDimExpr):
                extents[expr.position] = min(extent, extents.get(expr.position, extent))
    bounds = [extents.get(loop, ANY_SIZE) for loop in range(count)]
    dims = [Access.index(loop, count) for loop in range(count)]
    while True:
        try:
            indices = [[read_expression(e, dims, bounds) for e in m.results] for m in maps]
            break
        except NotLinearError as division:
            loop, inner = division.loop, division.inner
            if loop is None:
                raise UnreadableError("an index map divides its loop unevenly") from None
            dims = [dim.split(loop, inner) for dim in dims]
            bounds = [*bounds[:loop], bounds[loop] // inner, *bounds[loop + 1 :], inner]
    accesses = [
        Access.row_major(shape).through(index, len(bounds)).within(bounds)
        for shape, index in zip(shapes, indices, strict=True)
    ]
    return bounds, dims, accesses


def reduced_loops(
    outputs: Sequence[Operand[Tensor]], bounds: Sequence[int], declared: set[int]
) -> frozenset[int]:
    """A loop is reduced if the outputs stand still on it, whatever its iterator type claims."""
    moving = {tuple(output.access.moving()) for output in outputs}
    if len(moving) != 1:
        raise UnreadableError("its results are not reduced over the same loops")
    if not all(o.access.is_injective(bounds) and lies_apart(o.source) for o in outputs):
        raise UnreadableError("different iterations write the same element")
    still = set(range(len(bounds))).difference(*moving)
    return frozenset(loop for loop in still if bounds[loop] > 1 or loop in declared)


def lies_apart(value: ir.Value) -> bool:
    """Says whether all its elements have places of their own. A memref's rows may overlap."""
    if not isinstance(value.type, ir.MemRefType):
        return True
    strides, shape = value.type.get_strides_and_offset()[0], shape_of(value)
    if DYNAMIC in strides:
        return True
    layout = Access(0, tuple(strides))
    return layout.elements(shape) == prod(shape) and layout.is_injective(shape)


def _check_order(dims: Sequence[Access], reduced: frozenset[int], bounds: Sequence[int]) -> None:
    """The inner half of a split loop comes last, which must not reorder a reduction."""
    source_order = [
        loop
        for dim in dims
        for loop in sorted(dim.moving(), key=lambda n: -dim.strides[n])
        if loop in reduced and bounds[loop] > 1
    ]
    if source_order != sorted(source_order):
        raise UnreadableError("an index map divides an outer reduction loop")


def _lift_indices(
    kernel: Kernel, dims: Sequence[Access], bounds: Sequence[int]
) -> tuple[Kernel, list[Access]]:
    """Makes an input of each `linalg.index` and linear map of those, and lists their values."""
    values: dict[int, Access] = {}

    def lift(builder: KernelBuilder, node: Operation) -> int | None:
        attributes = dict(node.attributes)
        if node.name == "linalg.index":
            value = dims[int(attributes["dim"])]
        elif node.name == "affine.apply" and all(n in values for n in node.operands):
            form = ir.Attribute.parse(str(attributes["map"])).value
            given = [values[n] for n in node.operands]  # Canonicalization makes them symbols.
            try:
                value = read_expression(form.results[0], given, bounds, given[form.n_dims :])
            except NotLinearError:
                return None
        else:
            return None
        values[number := builder.add(Input("index"))] = value
        return number

    return rewritten(kernel, lift), list(values.values())
