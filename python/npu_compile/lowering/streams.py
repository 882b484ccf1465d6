"""The pass that separates a generic on memrefs into streams and a repeated body."""

from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir
from torch_mlir.dialects import linalg, ub

from npu_compile.dialects import marks, stream
from npu_compile.dialects.base import error_at, walk
from npu_compile.dialects.passes import Pass, run_upstream
from npu_compile.frontend.normalise import linalg_operations
from npu_compile.kernel.bodies import build_body
from npu_compile.lowering.memrefs import PASSIVE, in_memory
from npu_compile.nest.access import Access
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.read import UnreadableError, is_shaped, read_nest
from npu_compile.nest.tables import Index, Tensor
from npu_compile.support.units import Unit


@dataclass(frozen=True)
class LinalgToStream(Pass):
    """Converts every generic that is not marked for the core."""

    name: ClassVar[str] = "linalg-to-stream"

    def apply(self, module: ir.Module) -> None:
        channels: dict[ir.Value, ir.Operation] = {}
        for op in walk(module, "memref.alloca"):
            if marks.HANDOVER in op.attributes:
                element = op.result.type.element_type
                ends = (stream.stream_type(way, element) for way in ("writable", "readable"))
                channels[op.result] = stream.ChannelOp(*ends, ip=ir.InsertionPoint(op)).operation
        for op in walk(module, "linalg.generic"):
            if marks.unit(op) != Unit.CORE:
                try:
                    with op.location, ir.InsertionPoint(op):
                        _convert(op, read_nest(op), channels)
                except UnreadableError as reason:
                    raise error_at(op, f"this operation cannot stream: {reason}") from None
        for op in walk(module, "memref.alloca"):
            if next(iter(op.result.uses), None) is None:
                op.erase()


def _convert(op: ir.Operation, nest: Nest[Tensor], channels: dict[ir.Value, ir.Operation]) -> None:
    if len(op.results) or any(isinstance(operand.source, Index) for operand in nest.inputs):
        raise UnreadableError("it needs memrefs for operands, and no linalg.index")
    order = [*nest.parallel, *sorted(nest.reduced)]
    used = nest.kernel.cone(nest.kernel.results)
    starts = _starting_operations(op)
    outs = range(len(op.operands) - len(nest.outputs), len(op.operands))

    def streamed(operand: Operand[Tensor], way: stream.Direction, loops: list[int]) -> ir.Value:
        value = operand.source
        if not is_shaped(value):
            return value
        if value in channels:
            return channels[value].results[way == "readable"]
        access = in_memory(value, operand.access, nest.bounds)
        make = stream.StridedReadOp if way == "readable" else stream.StridedWriteOp
        kind = stream.stream_type(way, value.type.element_type)
        bounds, strides = ([each[loop] for loop in loops] for each in (nest.bounds, access.strides))
        return make(kind, value, access.offset, bounds, strides).result

    inputs, fused = [], []
    for number, (operand, kind) in enumerate(zip(nest.inputs, nest.kernel.inputs, strict=True)):
        if number not in used and not kind.uniform:
            inputs.append(ub.PoisonOp(ir.Type.parse(kind.type)).result)
        elif number in outs:
            if start := _whole(starts.get(operand.source), operand.access, nest):
                fused.append(start)
                operand = Operand(start.operands[0], operand.access)
            inputs.append(streamed(operand, "readable", nest.parallel))
        else:
            inputs.append(streamed(operand, "readable", order))
    outputs = [streamed(output, "writable", nest.parallel) for output in nest.outputs]
    carried = [n if n is not None and n in used else -1 for n in nest.accumulators]
    bounds = [nest.bounds[loop] for loop in order]
    generic = stream.GenericOp(inputs, outputs, bounds, len(nest.reduced), carried)
    block = generic.body.blocks.append(*(ir.Type.parse(kind.type) for kind in nest.kernel.inputs))
    with ir.InsertionPoint(block):
        stream.YieldOp(build_body(nest.kernel, list(block.arguments)))
    for key, attribute in marks.all_of(op).items():
        generic.attributes[key] = attribute
    for done in (op, *fused):
        done.erase()


def _starting_operations(op: ir.Operation) -> dict[ir.Value, ir.Operation]:
    """The fills and copies just before `op` that are no transfers, by what they write."""
    found: dict[ir.Value, ir.Operation] = {}
    outs = list(op.opview.outputs)
    users = {use.owner.operation for value in outs for use in value.uses}
    starts = [u for u in users if u.name in ("linalg.fill", "linalg.copy") and u.block == op.block]
    starts = [u for u in starts if marks.QUEUE not in u.attributes and u.is_before_in_block(op)]
    if starts:
        block = [each.operation for each in op.block.operations]
        for before in reversed(block[: block.index(op)]):
            if before in starts and before.operands[1] not in (*found, *op.opview.inputs):
                found[before.operands[1]] = before
            elif before.name not in PASSIVE:
                break
    return found


def _whole(start: ir.Operation | None, access: Access, nest: Nest[Tensor]) -> ir.Operation | None:
    """`start`, if the generic overwrites all of it, and it converts nothing."""
    if start is None:
        return None
    source, target = (value.type for value in start.operands)
    element = source.element_type if is_shaped(start.operands[0]) else source
    covered = access.elements(nest.bounds) == Access.row_major(target.shape).elements(target.shape)
    return start if covered and element == target.element_type else None


def as_generics(module: ir.Module, function: ir.Operation) -> None:
    """Bufferization adds copies and fills of its own."""
    for copy in walk(function, "memref.copy"):
        if all(map(is_shaped, copy.operands)):
            with copy.location, ir.InsertionPoint(copy):
                linalg.copy(copy.operands[0], outs=[copy.operands[1]])
            copy.erase()
    if any(op.name != "linalg.generic" for op in linalg_operations(function)):
        run_upstream(module, "linalg-generalize-named-ops")
