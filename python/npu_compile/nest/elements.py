"""Computes one element of a tensor of integers on the core, without computing the tensor.

A position is often a small sum, such as `start + arange(4)`. As a job it would cost a wait for the
NPU and a trip through main memory. As scalar arithmetic it costs a few cycles.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from torch_mlir import ir
from torch_mlir.dialects import affine, arith, tensor

from npu_compile.dialects.base import ancestors, defining_op, replace_op, walk
from npu_compile.nest.access import Access
from npu_compile.nest.read import has_static_shapes, is_shaped

RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape")
MOST_OPERATIONS = 64  # Beyond so many, the element is read from its tensor.


def compute_alone(function: ir.Operation) -> None:
    """Rewrites each integer that the core reads from a tensor, outside the linalg operations."""
    for op in walk(function, "tensor.extract"):
        source, *indices = op.operands
        in_a_body = any(outer.name.startswith(("linalg.", "tensor.")) for outer in ancestors(op))
        if isinstance(op.result.type, ir.IntegerType) and defining_op(source) and not in_a_body:
            at = [_expression(index, number) for number, index in enumerate(indices)]
            with op.location, ir.InsertionPoint(op):
                replace_op(op, _Scalars(indices).element(source, at))


def _expression(index: ir.Value, number: int) -> ir.AffineExpr:
    op = defining_op(index)
    if op is not None and op.name == "arith.constant":
        return ir.AffineConstantExpr.get(op.attributes["value"].value)
    return ir.AffineDimExpr.get(number)


def element_at(value: ir.Value, flat: ir.Value | int) -> ir.Value:
    """Builds the element that has this place in row-major order."""
    known = isinstance(flat, int)
    place = ir.AffineConstantExpr.get(flat) if known else ir.AffineDimExpr.get(0)
    return _Scalars([] if known else [flat]).element(value, _unravelled(place, value.type.shape))


def _unravelled(flat: ir.AffineExpr, shape: Sequence[int]) -> list[ir.AffineExpr]:
    strides, size = Access.row_major(shape).strides, max(Access.row_major([1, *shape]).strides)
    indices = []
    for extent, stride in zip(shape, strides, strict=True):
        index = ir.AffineExpr.get_floor_div(flat, stride) if extent > 1 else flat * 0
        indices.append(index if extent * stride == size else index % extent)
    return indices


def _constant(index: ir.AffineExpr) -> int | None:
    try:
        return int(ir.AffineConstantExpr(index).value)
    except ValueError:
        return None


@dataclass
class _Scalars:
    dims: list[ir.Value]  # The indices are expressions of these.
    budget: int = MOST_OPERATIONS

    def element(self, value: ir.Value, at: Sequence[ir.AffineExpr]) -> ir.Value:
        op = defining_op(value)
        if op is not None and has_static_shapes(op) and value.type.has_static_shape:
            if op.name in RESHAPES:
                strides = Access.row_major(value.type.shape).strides
                terms = (index * stride for index, stride in zip(at, strides, strict=True))
                flat = sum(terms, ir.AffineConstantExpr.get(0))
                return self.element(op.operands[0], _unravelled(flat, op.operands[0].type.shape))
            if op.name == "tensor.extract_slice" and _keeps_its_rank(op):
                starts, steps = (op.attributes[f"static_{key}"] for key in ("offsets", "strides"))
                inner = [index * step + start for index, start, step in zip(at, starts, steps)]
                return self.element(op.operands[0], inner)
            if op.name == "tensor.concat" and (found := _part_of(op, at)):
                return self.element(*found)
            if op.name == "linalg.fill":
                return op.operands[0]
            if op.name == "linalg.generic" and self._may_inline(op):
                return self._inlined(op, at)
        return tensor.extract(value, list(map(self._index, at)))

    def _index(self, index: ir.AffineExpr) -> ir.Value:
        if (known := _constant(index)) is not None:
            return arith.constant(ir.IndexType.get(), known)
        return affine.apply(ir.AffineMap.get(len(self.dims), 0, [index]), self.dims)

    def _may_inline(self, op: ir.Operation) -> bool:
        *body, _ = (each.operation for each in op.regions[0].blocks[0].operations)
        written = op.opview.indexing_maps[len(op.operands) - 1].value
        self.budget -= len(body) + 1
        return (
            self.budget >= 0
            and len(op.results) == 1
            and written.is_permutation
            and all(each.name.startswith(("arith.", "linalg.index")) for each in body)
            and not any(isinstance(v.type, ir.FloatType) for each in body for v in each.operands)
        )

    def _inlined(self, op: ir.Operation, at: Sequence[ir.AffineExpr]) -> ir.Value:
        maps, block = [each.value for each in op.opview.indexing_maps], op.regions[0].blocks[0]
        loops = {ir.AffineDimExpr(e).position: index for e, index in zip(maps[-1].results, at)}
        step = ir.AffineMap.get(len(self.dims), 0, [loops[n] for n in sorted(loops)])
        values = {
            argument: self.element(operand, [e.compose(step) for e in indexing.results])
            if is_shaped(operand)
            else operand
            for argument, operand, indexing in zip(block.arguments, op.operands, maps, strict=True)
            if next(iter(argument.uses), None)
        }
        *body, end = (each.operation for each in block.operations)
        for each in body:
            if each.name == "linalg.index":
                values[each.result] = self._index(loops[each.attributes["dim"].value])
                continue
            twin = each.clone(ir.InsertionPoint.current).operation
            for number, operand in enumerate(each.operands):
                twin.operands[number] = values.get(operand, operand)
            values |= zip(each.results, twin.results, strict=True)
        return values.get(end.operands[0], end.operands[0])


def _keeps_its_rank(op: ir.Operation) -> bool:
    return bool(len(op.operands) == 1 and op.result.type.rank == op.operands[0].type.rank)


def _part_of(
    concat: ir.Operation, at: Sequence[ir.AffineExpr]
) -> tuple[ir.Value, list[ir.AffineExpr]] | None:
    axis = concat.attributes["dim"].value
    place = _constant(at[axis])
    for part in concat.operands if place is not None else ():
        assert place is not None
        if place < part.type.shape[axis]:
            return part, [*at[:axis], ir.AffineConstantExpr.get(place), *at[axis + 1 :]]
        place -= part.type.shape[axis]
    return None
