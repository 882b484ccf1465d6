"""Converts between a `stream.generic` and a nest whose accesses count elements in memory."""

from functools import partial

from torch_mlir import ir

from npu_compile.dialects import snitch
from npu_compile.dialects.base import defining_op, erase_unused, error_at
from npu_compile.kernel.bodies import BodyReader, build_body, build_operation
from npu_compile.kernel.kernel import Input, Operation
from npu_compile.lowering.streams import write_streams
from npu_compile.nest.access import Access
from npu_compile.nest.nest import Nest, Operand
from npu_compile.snitch.fpu import REORDER

Job = Nest[ir.Value]  # Its reductions are its last loops, and every loop has several steps.


def read_job(op: ir.Operation) -> Job:
    bounds = tuple(op.attributes["bounds"])
    first_reduced = len(bounds) - op.attributes["reduced"].value
    reduced = frozenset(n for n in range(first_reduced, len(bounds)) if bounds[n] > 1)
    accumulators = tuple(n if reduced and n >= 0 else None for n in op.attributes["accumulators"])
    reader = BodyReader()
    for number, argument in enumerate(op.regions[0].blocks[0].arguments):
        uniform = _stream_of(op.operands[number]) is None and number not in accumulators
        reader.numbers[argument] = reader.builder.add(Input(str(argument.type), uniform))
    *operations, end = snitch.body_of(op)
    for inner in operations:
        if inner.name == "snitch.fpu":
            operands = tuple(map(reader.number, inner.operands))
            flags = REORDER if "reorder" in inner.attributes else ()
            node = Operation(inner.attributes["opcode"].value, operands, "f64", flags)
            reader.numbers[inner.result] = reader.builder.add(node)
        elif not reader.read(inner):
            raise error_at(inner, f"'{inner.name}' cannot be in a body that streams")
    kernel = reader.builder.finish([reader.number(value) for value in end.operands])
    inputs, outputs = (
        tuple(_operand(value, len(bounds)) for value in values)
        for values in ([*op.opview.inputs, *reader.captured], op.opview.outputs)
    )
    return in_order(Nest(bounds, reduced, inputs, outputs, accumulators, kernel).simplified())


def in_order(job: Job) -> Job:
    """Drops loops of one step, and orders the parallel ones as the first result lies in memory."""
    strides = job.outputs[0].access.strides
    parallel = sorted(job.parallel, key=lambda loop: -abs(strides[loop]))
    return job.with_loops([n for n in (*parallel, *sorted(job.reduced)) if job.bounds[n] > 1])


def _stream_of(value: ir.Value) -> ir.Operation | None:
    maker = defining_op(value)
    if maker and maker.name == "stream.channel":
        raise error_at(maker, "Snitch has no channels: its streams read and write memory")
    return maker if maker and maker.name.startswith("stream.strided") else None


def _operand(value: ir.Value, loops: int) -> Operand[ir.Value]:
    maker = _stream_of(value)
    if maker is None:
        return Operand(value, Access.fixed(0, loops))
    strides = (*maker.attributes["strides"], *[0] * loops)[:loops]
    return Operand(maker.operands[0], Access(maker.attributes["offset"].value, strides))


def write_job(job: Job, like: ir.Operation) -> None:
    """Builds it before `like`, whose location and marks it takes."""
    write_streams(job, like, partial(build_body, build=_build_instruction))


def _build_instruction(node: Operation, operands: list[ir.Value]) -> ir.Value:
    if node.name in snitch.OPERAND_COUNTS:
        return build_fpu(node.name, operands, node.attributes == REORDER)
    return build_operation(node, operands)


def build_fpu(opcode: str, operands: list[ir.Value], reorder: bool = False) -> ir.Value:
    return snitch.FpuOp(ir.F64Type.get(), operands, opcode, reorder=reorder).result


def erase_job(op: ir.Operation) -> None:
    makers = dict.fromkeys(filter(None, map(defining_op, op.operands)))
    op.erase()
    erase_unused([maker for maker in makers if maker.name.startswith(("stream.", "ub."))])
