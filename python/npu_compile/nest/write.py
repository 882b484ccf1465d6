"""Builds linalg.generic operations from nests."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import affine, bufferization, linalg, memref, tensor

from npu_compile.kernel.bodies import build_body
from npu_compile.kernel.kernel import Constant, Input, KernelBuilder, Operation
from npu_compile.nest.access import Access, coordinates
from npu_compile.nest.affine_maps import write_map
from npu_compile.nest.nest import Nest, Operand, copy_nest, fill_nest
from npu_compile.nest.read import is_shaped, shape_of
from npu_compile.nest.tables import Index, Table, Tensor

Indexed = tuple[ir.Value, list[Access]]  # This is an operand and its index in each dimension.


def build_generic(
    ins: Sequence[Indexed],
    outs: Sequence[Indexed],
    reduced: Sequence[bool],
    body: Callable[[list[ir.Value]], Sequence[ir.Value]],
) -> ir.Operation:
    values = [value for value, _ in (*ins, *outs)]
    kinds = [linalg.IteratorType.reduction if r else linalg.IteratorType.parallel for r in reduced]
    generic = linalg.GenericOp(
        [value.type for value, _ in outs if isinstance(value.type, ir.RankedTensorType)],
        values[: len(ins)],
        values[len(ins) :],
        [write_map(indices, len(reduced)) for _, indices in (*ins, *outs)],
        kinds,
    )
    block = generic.region.blocks.append(
        *(value.type.element_type if is_shaped(value) else value.type for value in values)
    )
    with ir.InsertionPoint(block):
        linalg.YieldOp(list(body(list(block.arguments))))
    return generic.operation


def with_index_tables(nest: Nest[Tensor]) -> Nest[Tensor]:
    """For the NPU, a loop index is one more stream: a table of its values."""
    builder = KernelBuilder()
    inputs, arguments = list(nest.inputs), []
    for number, (operand, kind) in enumerate(zip(nest.inputs, nest.kernel.inputs, strict=True)):
        if isinstance(operand.source, Index):
            inputs[number] = _index_table(operand.access, nest.bounds)
            stream = builder.add(Input("i32"))
            arguments.append(builder.add(Operation("arith.index_cast", (stream,), "index")))
        else:
            arguments.append(builder.add(kind))
    kernel = builder.finish(builder.inline(nest.kernel, arguments))
    return replace(nest, inputs=tuple(inputs), kernel=kernel)


def _index_table(index: Access, bounds: tuple[int, ...]) -> Operand[Tensor]:
    """The table counts through the index's range, or has only its values if those are fewer."""
    (low, high), moving = index.span(bounds), index.moving()
    if high - low < index.elements(bounds):
        values, access = np.arange(low, high + 1), replace(index, offset=index.offset - low)
    else:
        shape = [bound if loop in moving else 1 for loop, bound in enumerate(bounds)]
        values = index.offset + np.tensordot(index.strides, np.indices(shape), 1).reshape(-1)
        access = Access.row_major(shape).within(shape)
    return Operand(Table(values.astype(np.uint32), "i32"), access)


def write_nest(nest: Nest[Tensor]) -> tuple[ir.Operation, dict[int, int]]:
    """Returns the generic, and a map from the nest's inputs to the arguments of its block."""
    on_memrefs = isinstance(nest.outputs[0].source.type, ir.MemRefType)
    unsliceable = [*nest.outputs, *(nest.inputs if on_memrefs else ())]
    if 1 not in nest.bounds and any(_is_too_long(o, nest.bounds) for o in unsliceable):
        nest = nest.split_loop(0, 1)  # This adds the loop of one step that `_indexed` needs.
    passed = [n for n in range(len(nest.inputs)) if _is_operand(nest, n)]
    ins = [_indexed(nest.inputs[n], nest.bounds) for n in passed]
    if on_memrefs:
        ins = [(_as_memref(value), indices) for value, indices in ins]
    outs = [
        _indexed(replace(output, source=_started(nest, n)), nest.bounds)
        for n, output in enumerate(nest.outputs)
    ]
    _name_every_loop(ins, outs, nest)
    places = {n: place for place, n in enumerate(passed)}
    places |= {n: len(ins) + place for place, n in enumerate(nest.accumulators) if n is not None}

    def body(arguments: list[ir.Value]) -> list[ir.Value]:
        values = [
            arguments[places[n]] if n in places else _captured(operand)
            for n, operand in enumerate(nest.inputs)
        ]
        return build_body(nest.kernel, values)

    reduced = [loop in nest.reduced for loop in range(len(nest.bounds))]
    return build_generic(ins, outs, reduced, body), places


def temporary(shape: Sequence[int], element: ir.Type, like: ir.Value) -> ir.Value:
    """Builds a new tensor, or a new memref if `like` is one."""
    if isinstance(like.type, ir.MemRefType):
        return memref.AllocOp(ir.MemRefType.get(list(shape), element), [], []).result
    return tensor.EmptyOp(list(shape), element).result


def dense_temporary(
    model: Access, bounds: Sequence[int], element: str, like: ir.Value
) -> Operand[Tensor]:
    """A `temporary` with an element for each iteration, in the order of `model`'s strides."""
    access = Access.dense_like(model, bounds)
    loops = sorted(access.moving(), key=lambda loop: -access.strides[loop])
    return Operand(temporary([bounds[n] for n in loops], ir.Type.parse(element), like), access)


def _as_memref(value: ir.Value) -> ir.Value:
    """A table is built as a tensor, but a generic on memrefs takes no tensors."""
    if not isinstance(value.type, ir.RankedTensorType):
        return value
    kind = ir.MemRefType.get(value.type.shape, value.type.element_type)
    return bufferization.to_buffer(kind, value, read_only=True)


def _is_operand(nest: Nest[Tensor], number: int) -> bool:
    source = nest.inputs[number].source
    looked_up = nest.kernel.inputs[number].uniform and is_shaped(source)
    return not (number in nest.accumulators or isinstance(source, Index) or looked_up)


def _captured(operand: Operand[Tensor]) -> ir.Value:
    if not isinstance(operand.source, Index):
        return operand.source
    loops = len(operand.access.strides)
    indices = [linalg.IndexOp(loop).result for loop in range(loops)]
    return affine.AffineApplyOp(write_map([operand.access], loops), indices).result


def _started(nest: Nest[Tensor], number: int) -> Tensor:
    """Returns the destination of an output, after copying its accumulator's first values there."""
    output, accumulator = nest.outputs[number], nest.accumulators[number]
    if accumulator is None or nest.inputs[accumulator] == output:
        return output.source
    first, element = nest.inputs[accumulator], nest.kernel.inputs[accumulator].type
    source = first.source
    if isinstance(source, Table) and not first.access.moving():
        constant = Constant(element, int(source.data.flat[first.access.offset]))
        copy = fill_nest(nest.bounds, constant, output)
    else:
        scalar = isinstance(source, ir.Value) and not is_shaped(source)
        copy = copy_nest(nest.bounds, Input(element, scalar), first, output)
    op, _ = write_nest(copy.with_loops(nest.parallel))
    return op.result if op.results else output.source


def _indexed(operand: Operand[Tensor], bounds: tuple[int, ...]) -> Indexed:
    """
    Gives an operand one index for each dimension, reshaping or slicing it where linalg needs that.

    Linalg takes a loop's bound from any dimension that the loop alone indexes. If such a dimension
    is longer than the loop, a loop of one step is added to its index, or else the operand is
    sliced.
    """
    value = operand.source.build() if isinstance(operand.source, Table) else operand.source
    shape = shape_of(value)
    found = coordinates(operand.access, bounds, Access.row_major(shape), shape)
    if found is None:  # A loop runs on from one row into the next.
        shape, found = [int(np.prod(shape))], (operand.access,)
        flat = ir.RankedTensorType.get(shape, value.type.element_type)
        value = tensor.CollapseShapeOp(flat, value, [list(range(value.type.rank))]).result
    loops = _bounding_loops(value, found)
    sizes = [n if loop is None else bounds[loop] for n, loop in zip(shape, loops, strict=True)]
    if sizes != shape and 1 in bounds:
        still = Access.index(bounds.index(1), len(bounds))
        found = tuple(
            index if size == extent else Access(0, (1, 1)).through([index, still], len(bounds))
            for index, size, extent in zip(found, sizes, shape, strict=True)
        )
    elif sizes != shape:
        part = ir.RankedTensorType.get(sizes, value.type.element_type)
        zeros, ones = [0] * len(sizes), [1] * len(sizes)
        value = tensor.ExtractSliceOp(part, value, [], [], [], zeros, sizes, ones).result
    return value, list(found)


def _is_too_long(operand: Operand[Tensor], bounds: tuple[int, ...]) -> bool:
    """Says whether one loop alone indexes a dimension, and stops short of its end."""
    shape = shape_of(operand.source) if isinstance(operand.source, ir.Value) else []
    found = coordinates(operand.access, bounds, Access.row_major(shape), shape) or ()
    loops = zip(_bounding_loops(operand.source, found), shape, strict=False)
    return any(loop is not None and bounds[loop] != extent for loop, extent in loops)


def _bounding_loops(value: Tensor, indices: Sequence[Access]) -> list[int | None]:
    """The loop to which each dimension gives a static bound, if it does."""
    static = value.type.shape if isinstance(value, ir.Value) and is_shaped(value) else []
    return [_plain_loop(index) if extent >= 0 else None for index, extent in zip(indices, static)]


def _plain_loop(index: Access) -> int | None:
    """Returns the loop that the index is equal to, if there is one."""
    moving = index.moving()
    return moving[0] if moving and index == Access.index(moving[0], len(index.strides)) else None


def _name_every_loop(ins: list[Indexed], outs: list[Indexed], nest: Nest[Tensor]) -> None:
    """Gives each loop a dimension that it alone indexes, from which linalg takes its bound."""
    loops = len(nest.bounds)
    named = {_plain_loop(index) for _, indices in (*ins, *outs) for index in indices}
    missing = []
    for loop in sorted(set(range(loops)) - named):
        spare = [
            (indices, d)
            for value, indices in (ins if loop in nest.reduced else outs)
            for d, extent in enumerate(shape_of(value))
            if extent == nest.bounds[loop] == 1 and not indices[d].moving()
        ]
        if spare:
            indices, d = spare[0]
            indices[d] = Access.index(loop, loops)
        else:
            missing.append(loop)
    if missing:
        shape, byte = [nest.bounds[loop] for loop in missing], ir.IntegerType.get_signless(8)
        ins.append((temporary(shape, byte, outs[0][0]), [Access.index(n, loops) for n in missing]))
