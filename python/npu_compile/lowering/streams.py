"""The pass that separates a generic on memrefs into streams and a repeated body."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import eq
from typing import ClassVar

from torch_mlir import ir
from torch_mlir.dialects import ub

from npu_compile.dialects import marks, stream
from npu_compile.dialects.base import erase_unused, error_at, linalg_operations, walk
from npu_compile.dialects.passes import Pass, run_upstream
from npu_compile.kernel.bodies import build_body, build_constant
from npu_compile.kernel.kernel import Input, Kernel
from npu_compile.lowering.memrefs import PASSIVE, copy_with_linalg, operand_in_memory
from npu_compile.nest.access import Access
from npu_compile.nest.inline import with_first_value
from npu_compile.nest.limits import as_first_part, read_limited
from npu_compile.nest.nest import Nest, Operand, copy_nest
from npu_compile.nest.read import UnreadableError, is_shaped, shape_of
from npu_compile.nest.tables import Index, Tensor
from npu_compile.support.units import Unit


@dataclass(frozen=True)
class LinalgToStream(Pass):
    """Converts every generic that is not marked for the core or the DMA."""

    name: ClassVar[str] = "linalg-to-stream"

    def apply(self, module: ir.Module) -> None:
        channels: dict[ir.Value, ir.Operation] = {}
        for op in walk(module, "memref.alloca"):
            if marks.HANDOVER in op.attributes:
                element = op.result.type.element_type
                ends = (stream.stream_type(way, element) for way in ("writable", "readable"))
                channels[op.result] = stream.ChannelOp(*ends, ip=ir.InsertionPoint(op)).operation
        for op, starts in _with_starts(module):
            if marks.unit(op) not in (Unit.CORE, Unit.DMA):
                try:
                    with op.location, ir.InsertionPoint(op):
                        _convert(op, read_limited(op)[0], channels, starts)
                except UnreadableError as reason:
                    raise error_at(op, f"this operation cannot stream: {reason}") from None
        erase_unused(walk(module, "memref.alloca", "memref.subview"))


def _convert(
    op: ir.Operation,
    nest: Nest[Tensor],
    channels: dict[ir.Value, ir.Operation],
    starts: Sequence[ir.Operation],
) -> None:
    if len(op.results) or any(isinstance(operand.source, Index) for operand in nest.inputs):
        raise UnreadableError("it needs memrefs for operands, and no linalg.index")
    used = nest.kernel.cone(nest.kernel.results)
    for start in starts:
        number = list(op.operands).index(start.operands[1])
        if number in used and (
            started := with_first_value(nest, number, _as_copy(start), eq, build_constant)
        ):
            nest = started
            start.erase()

    def placed(operand: Operand[Tensor], end: int) -> Operand[ir.Value]:
        if (queue := channels.get(as_first_part(operand.source)[0])) is not None:
            return replace(operand, source=queue.results[end])
        return operand_in_memory(operand, nest.bounds)

    job = replace(
        nest,
        inputs=tuple(placed(o, 1) if n in used else o for n, o in enumerate(nest.inputs)),
        outputs=tuple(placed(output, 0) for output in nest.outputs),
        accumulators=tuple(n if n in used else None for n in nest.accumulators),
    )
    write_streams(job.with_loops([*nest.parallel, *sorted(nest.reduced)]), op, build_body)
    op.erase()


def write_streams(
    job: Nest[ir.Value],
    like: ir.Operation,
    build: Callable[[Kernel, list[ir.Value]], Sequence[ir.Value]],
) -> None:
    """
    Builds a `stream.generic` and its streams before `like`, whose location and marks it takes.

    The job's accesses count elements in memory, and its reduced loops come last.
    """

    def streamed(operand: Operand[ir.Value], way: stream.Direction, loops: int) -> ir.Value:
        memory, access = operand.source, operand.access
        if not is_shaped(memory):
            return memory
        make = stream.StridedReadOp if way == "readable" else stream.StridedWriteOp
        kind = stream.stream_type(way, memory.type.element_type)
        return make(kind, memory, access.offset, job.bounds[:loops], access.strides[:loops]).result

    used = job.kernel.cone(job.kernel.results)
    types = [ir.Type.parse(kind.type) for kind in job.kernel.inputs]
    every, parallel = len(job.bounds), len(job.parallel)
    with like.location, ir.InsertionPoint(like):
        inputs = [
            streamed(operand, "readable", parallel if number in job.accumulators else every)
            if number in used or not is_shaped(operand.source)
            else ub.PoisonOp(types[number]).result
            for number, operand in enumerate(job.inputs)
        ]
        outputs = [streamed(output, "writable", parallel) for output in job.outputs]
        carried = [-1 if number is None else number for number in job.accumulators]
        generic = stream.GenericOp(inputs, outputs, job.bounds, len(job.reduced), carried)
        block = generic.body.blocks.append(*types)
        with ir.InsertionPoint(block):
            stream.YieldOp(build(job.kernel, list(block.arguments)))
    for key, attribute in marks.all_of(like).items():
        generic.attributes[key] = attribute


def _with_starts(module: ir.Module) -> list[tuple[ir.Operation, list[ir.Operation]]]:
    """Each generic, and the fills and copies with which the planner gives it its first values."""
    found = []
    latest: defaultdict[ir.Block, list[ir.Operation]] = defaultdict(list)
    for op in walk(module):
        if op.name in ("linalg.fill", "linalg.copy") and marks.QUEUE not in op.attributes:
            latest[op.block].append(op)
        elif op.name == "linalg.generic":
            found.append((op, _starts_of(op, latest.pop(op.block, []))))
        elif latest and op.name not in PASSIVE:
            latest.pop(op.block, None)
    return found


def _starts_of(op: ir.Operation, before: list[ir.Operation]) -> list[ir.Operation]:
    found: dict[ir.Value, ir.Operation] = {}
    for start in reversed(before):
        source, target = start.operands
        if (
            target in found
            or target not in op.opview.outputs
            or _element(source) != _element(target)
        ):
            break
        found[target] = start
    return list(found.values())


def _element(value: ir.Value) -> str:
    return str(value.type.element_type if is_shaped(value) else value.type)


def _as_copy(start: ir.Operation) -> Nest[Tensor]:
    source, target = start.operands
    shape, whole = shape_of(target), Access.row_major(shape_of(target))
    return copy_nest(shape, Input(_element(target)), Operand(source, whole), Operand(target, whole))


def as_generics(module: ir.Module, function: ir.Operation) -> None:
    """Turns the copies and fills that bufferization added into generics, like all other work."""
    for copy in walk(function, "memref.copy"):
        if all(map(is_shaped, copy.operands)):
            copy_with_linalg(copy)
    if any(op.name != "linalg.generic" for op in linalg_operations(function)):
        run_upstream(module, "linalg-generalize-named-ops")
