"""Cuts an `scf.for` where the size of a slice in it changes, as at a short last tile."""

from contextlib import suppress
from functools import partial

from torch_mlir import ir
from torch_mlir.dialects import scf, tensor

from npu_compile.dialects import marks
from npu_compile.dialects.base import ancestors, index, replace_op, walk
from npu_compile.nest.access import Access
from npu_compile.npu.execution import constant_steps
from npu_compile.npu.straighten.boxes import Box, UndecidedError, on_each_part
from npu_compile.npu.straighten.indices import Indices, Linear

MOST_PARTS = 4  # Tiles with a halo differ at both ends.
SLICES = ("tensor.extract_slice", "tensor.insert_slice", "memref.subview")
NEW = ("tensor.empty", "memref.alloc", "memref.alloca")
ANYWHERE = ("affine.apply", "affine.min", "affine.max")  # These need no affine loop around them.


def steps_of(loop: ir.Operation) -> Box | None:
    """The box of a loop with constant bounds. Its one dimension is the induction variable."""
    steps = constant_steps(loop)
    if not steps or not isinstance(loop.operands[0].type, ir.IndexType):
        return None
    return Box((len(steps),), (Access(steps.start, (steps.step,)),))


def indices_in(loop: ir.Operation, box: Box) -> Indices:
    indices, body = Indices(loop, box), loop.regions[0].blocks[0]
    indices.define(body.arguments[0], Linear(box.dims[0]))
    for op in walk(loop):
        indices.read(op, always_runs=op.block == body)
    return indices


def peel_loops(function: ir.Operation) -> bool:
    """Makes the sizes constants in each part. Loops inside such a loop wait for the next call."""
    found: dict[ir.Operation, list[tuple[Box, dict[int, int]]]] = {}
    for loop in walk(function, "scf.for"):
        if (box := steps_of(loop)) and _sizes(loop) and found.keys().isdisjoint(ancestors(loop)):
            with suppress(UndecidedError):
                parts = list(on_each_part(box, partial(_constant_sizes, loop), MOST_PARTS))
                if all(sizes and len(part.bounds) == 1 for part, sizes in parts):
                    found[loop] = parts
    for loop, parts in found.items():
        _replace(loop, parts)
    return bool(found)


def _sizes(loop: ir.Operation) -> list[ir.Value]:
    sizes = [size for op in walk(loop, *SLICES) for size in op.opview.sizes]
    return sizes + [size for op in walk(loop, *NEW) for size in op.operands]


def _constant_sizes(loop: ir.Operation, box: Box) -> dict[int, int]:
    """Numbers the loop's operations, and gives the constant indices if a size is among them."""
    indices = indices_in(loop, box)
    sizes = [size for size in _sizes(loop) if size in indices.values]
    for found in (indices.values[size] for size in sizes):
        if isinstance(found, UndecidedError) and len(found.parts) > 1:
            raise found
    constants = {
        number: constant
        for number, op in enumerate(walk(loop))
        if len(op.results) == 1 and isinstance(op.result.type, ir.IndexType)
        if op.name != "arith.constant" and (constant := indices.constant(op.result)) is not None
    }
    return constants if any(indices.constant(size) is not None for size in sizes) else {}


def _replace(loop: ir.Operation, parts: list[tuple[Box, dict[int, int]]]) -> None:
    carried = list(loop.operands)[3:]
    for count, (box, constants) in enumerate(parts, 1):
        start, (step,) = box.dims[0].offset, box.dims[0].strides
        with loop.location, ir.InsertionPoint(loop):
            bounds = index(start), index(start + step * (box.bounds[0] - 1) + 1), index(step)
            values = {number: index(constant) for number, constant in constants.items()}
        twin = loop.clone(ir.InsertionPoint(loop)).operation
        for number, value in enumerate([*bounds, *carried]):
            twin.operands[number] = value
        for number, op in enumerate(walk(twin)):
            if number in values:
                op.result.replace_all_uses_with(values[number])
            if count > 1 and (name := marks.text(op, marks.NAME)):
                marks.put(op, marks.NAME, f"{name}/part{count}")
        carried = list(twin.results)
    replace_op(loop, *carried)


def as_scf_loops(op: ir.Operation) -> None:
    """Converts an `affine.for` or an `scf.parallel` that has constant bounds and no affine work."""
    if op.name == "affine.for":
        ends = [op.attributes[f"{end}BoundMap"].value.results for end in ("lower", "upper")]
        if not all(len(end) == 1 and isinstance(end[0], ir.AffineConstantExpr) for end in ends):
            return
    elif len(op.results):
        return
    body = op.regions[0].blocks[0]
    *operations, end = (each.operation for each in body.operations)
    inside = {each.name for inner in operations for each in walk(inner)}
    if any(name.startswith("affine.") and name not in ANYWHERE for name in inside):
        return
    with op.location, ir.InsertionPoint(op):
        if op.name == "affine.for":
            numbers = *(each[0].value for each in ends), op.attributes["step"].value
            ranges, carried = [tuple(map(index, numbers))], list(op.opview.inits)
        else:
            ranges, carried = (
                list(zip(op.opview.lowerBound, op.opview.upperBound, op.opview.step)),
                [],
            )
        loops = [scf.ForOp(*ranges[0], carried)]
        for each in ranges[1:]:
            with ir.InsertionPoint(loops[-1].body):
                loops.append(scf.ForOp(*each))
                scf.YieldOp([])
        new = [*(loop.induction_variable for loop in loops), *loops[0].inner_iter_args]
        for old, value in zip(body.arguments, new, strict=True):
            old.replace_all_uses_with(value)
        for inner in operations:
            loops[-1].body.append(inner)
        scf.YieldOp(list(end.operands), ip=ir.InsertionPoint(loops[-1].body))
    replace_op(op, *loops[0].results)


def forall_as_loops(op: ir.Operation) -> None:
    """Upstream converts an `scf.forall` only once it has no tensors."""
    keys = ("staticLowerBound", "staticUpperBound", "staticStep")
    ranges = list(zip(*(op.attributes[key] for key in keys), strict=True))
    body = op.regions[0].blocks[0]
    *operations, end = (each.operation for each in body.operations)
    insertions = [each.operation for each in end.regions[0].blocks[0].operations]
    dynamic = len(op.operands) > len(op.results)
    if dynamic or not ranges or any(e.name != "tensor.parallel_insert_slice" for e in insertions):
        return
    shared = list(body.arguments)[len(ranges) :]

    def nested(depth: int, carried: list[ir.Value]) -> list[ir.Value]:
        if depth < len(ranges):
            loop = scf.ForOp(*map(index, ranges[depth]), carried)
            body.arguments[depth].replace_all_uses_with(loop.induction_variable)
            with ir.InsertionPoint(loop.body):
                scf.YieldOp(nested(depth + 1, list(loop.inner_iter_args)))
            return list(loop.results)
        places = [shared.index(each.operands[1]) for each in insertions]
        for old, new in zip(shared, carried, strict=True):
            old.replace_all_uses_with(new)
        for inner in operations:
            ir.InsertionPoint.current.block.append(inner)
        for place, each in zip(places, insertions, strict=True):
            view = each.opview
            carried[place] = tensor.InsertSliceOp(
                *(view.source, carried[place], view.offsets, view.sizes, view.strides),
                *(view.static_offsets, view.static_sizes, view.static_strides),
            ).result
        return carried

    with op.location, ir.InsertionPoint(op):
        results = nested(0, list(op.operands))
    replace_op(op, *results)
