"""The pass that lets a job start from a fill's or a copy's source, and not from its result."""

from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import walk
from npu_compile.dialects.passes import Pass
from npu_compile.kernel.bodies import build_constant
from npu_compile.kernel.kernel import Constant
from npu_compile.lowering.memrefs import PASSIVE
from npu_compile.lowering.overlap import share_memory
from npu_compile.nest.access import Access
from npu_compile.nest.inline import producer_inputs
from npu_compile.nest.nest import Operand
from npu_compile.snitch.jobs import Job, erase_job, read_job, write_job

_BETWEEN = (*PASSIVE, "stream.strided_read", "stream.strided_write")


@dataclass(frozen=True)
class FuseFirstValues(Pass):
    """Makes the fill or the broadcast before a reduction its accumulator's first value."""

    name: ClassVar[str] = "snitch-fuse-first-values"

    def apply(self, module: ir.Module) -> None:
        for op in walk(module, "stream.generic"):
            job, fused = read_job(op), []
            for output in job.outputs:
                start = _last_writer(op, output) if output in job.inputs else None
                with op.location, ir.InsertionPoint(op):
                    first = _first_value(read_job(start), job, output) if start else None
                if start and first:
                    job = job.with_input(job.inputs.index(output), first)
                    fused.append(start)
            if fused:
                _name_as_fused(op, fused)
                write_job(job, op)
                for done in (op, *fused):
                    erase_job(done)


def _last_writer(op: ir.Operation, output: Operand[ir.Value]) -> ir.Operation | None:
    """The last job to touch that memory, if it could as well run just before `op`."""
    block = [view.operation for view in op.block.operations]
    written: list[Operand[ir.Value]] = []
    for before in reversed(block[: block.index(op)]):
        if before.name == "stream.generic":
            job = read_job(before)
            if any(share_memory(output, other) for other in (*job.inputs, *job.outputs)):
                stale = any(share_memory(a, b) for a in job.inputs for b in written)
                return None if stale else before
            written += job.outputs
        elif before.name not in _BETWEEN:
            break
    return None


def _first_value(start: Job, job: Job, output: Operand[ir.Value]) -> Operand[ir.Value] | None:
    """Where `start` took its values from, if it only moves them and `job` overwrites them all."""
    if not start.is_copy or start.outputs[0].source != output.source:
        return None
    if any(share_memory(read, written) for read in start.inputs for written in job.outputs):
        return None
    sources = producer_inputs(start, 0, output.access, job.bounds)
    if sources is None or output.access.elements(job.bounds) != start.size:
        return None
    value = start.kernel.nodes[start.kernel.results[0]]
    if isinstance(value, Constant):
        return Operand(build_constant(value), Access.fixed(0, len(job.bounds)))
    return sources[0]


def _name_as_fused(op: ir.Operation, starts: list[ir.Operation]) -> None:
    names = list(op.attributes[marks.FUSED]) if marks.FUSED in op.attributes else []
    names += [start.attributes[marks.NAME] for start in starts if marks.NAME in start.attributes]
    if names:
        marks.put(op, marks.FUSED, ir.ArrayAttr.get(names))
