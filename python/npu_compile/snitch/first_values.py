"""The pass that lets a job start from a fill's or a copy's source, and not from its result."""

from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import walk
from npu_compile.dialects.passes import Pass
from npu_compile.kernel.bodies import build_constant
from npu_compile.lowering.memrefs import PASSIVE, share_memory
from npu_compile.nest.inline import with_first_value
from npu_compile.nest.nest import Operand
from npu_compile.snitch.jobs import erase_job, read_job, write_job

_BETWEEN = (*PASSIVE, "stream.strided_read", "stream.strided_write")


@dataclass(frozen=True)
class FuseFirstValues(Pass):
    """Makes the fill or the broadcast before a reduction its accumulator's first value."""

    name: ClassVar[str] = "snitch-fuse-first-values"

    def apply(self, module: ir.Module) -> None:
        for op in walk(module, "stream.generic"):
            job, fused = read_job(op), []
            for number, operand in enumerate(job.inputs):
                if operand in job.outputs and (start := _last_writer(op, operand.source)):
                    with op.location, ir.InsertionPoint(op):
                        copy = read_job(start)
                        started = with_first_value(job, number, copy, share_memory, build_constant)
                    if started:
                        job = started
                        fused.append(start)
            if fused:
                marks.add_fused(op, filter(None, (marks.text(each, marks.NAME) for each in fused)))
                write_job(job, op)
                for done in (op, *fused):
                    erase_job(done)


def _last_writer(op: ir.Operation, memory: ir.Value) -> ir.Operation | None:
    """Finds the last job to touch that memory, if it could as well run just before `op`."""
    block = [view.operation for view in op.block.operations]
    written: list[Operand[ir.Value]] = []
    for before in reversed(block[: block.index(op)]):
        if before.name == "stream.generic":
            job = read_job(before)
            if any(share_memory(memory, other.source) for other in (*job.inputs, *job.outputs)):
                stale = any(share_memory(a.source, b.source) for a in job.inputs for b in written)
                return None if stale else before
            written += job.outputs
        elif before.name not in _BETWEEN:
            break
    return None
