"""The pass that rewrites the body of each stream.generic in the FPU's instructions."""

from dataclasses import dataclass, replace
from typing import ClassVar

from torch_mlir import ir
from torch_mlir.dialects import memref

from npu_compile.dialects.base import error_at, index, walk
from npu_compile.dialects.inexact import keep_math_unfolded
from npu_compile.dialects.passes import Pass
from npu_compile.dialects.snitch import OPERAND_COUNTS
from npu_compile.kernel.bodies import build_body
from npu_compile.kernel.kernel import Constant
from npu_compile.nest.access import Access, coordinates
from npu_compile.nest.contraction import cut, dependents
from npu_compile.nest.nest import Operand
from npu_compile.nest.read import UnreadableError, is_shaped
from npu_compile.snitch.instructions import select_instructions, varying_inputs
from npu_compile.snitch.jobs import Job, erase_job, read_job, write_job


@dataclass(frozen=True)
class SelectInstructions(Pass):
    """Rewrites each body as snitch.fpu instructions, and moves what never changes before it."""

    name: ClassVar[str] = "snitch-select-instructions"
    fast_math: bool = False

    def apply(self, module: ir.Module) -> None:
        for op in walk(module, "stream.generic"):
            job = read_job(op)
            try:
                with op.location, ir.InsertionPoint(op):
                    job = _hoisted(replace(job, kernel=select_instructions(job, self.fast_math)))
            except UnreadableError as reason:
                raise error_at(op, f"this operation cannot stream: {reason}") from None
            write_job(job, op)
            erase_job(op)
        keep_math_unfolded(module)


def _hoisted(job: Job) -> Job:
    """Builds what is the same in every step before the job, which takes it as scalar inputs."""
    kernel, inputs = job.kernel, list(range(len(job.inputs)))
    varying = dependents(kernel, varying_inputs(job))
    varying |= {n for n, op in enumerate(kernel.nodes) if getattr(op, "name", "") in OPERAND_COUNTS}
    read = {n for at in varying for n in getattr(kernel.nodes[at], "operands", ())}
    fixed = sorted(
        n for n in read.union(kernel.results) - varying if not isinstance(kernel.nodes[n], Constant)
    )
    steady = [n for n in inputs if n not in varying]
    values = build_body(cut(kernel, steady, fixed), [_scalar(job.inputs[n]) for n in steady])
    kept = [n for n in inputs if n in varying]
    nowhere = Access.fixed(0, len(job.bounds))
    return replace(
        job,
        inputs=(*(job.inputs[n] for n in kept), *(Operand(value, nowhere) for value in values)),
        accumulators=tuple(None if n is None else kept.index(n) for n in job.accumulators),
        kernel=cut(kernel, kept + fixed, kernel.results),
    )


def _scalar(operand: Operand[ir.Value]) -> ir.Value:
    memory = operand.source
    if not is_shaped(memory):
        return memory
    layout = Access(0, tuple(memory.type.get_strides_and_offset()[0]))
    indices = coordinates(Access(operand.access.offset, ()), (), layout, memory.type.shape)
    if indices is None:
        raise UnreadableError("it reads an element whose place in its memref is not known")
    return memref.load(memory, [index(n.offset) for n in indices])
