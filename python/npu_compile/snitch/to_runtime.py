"""The pass that turns each stream.generic into calls of the runtime and a streaming region."""

from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects.base import error_at, walk
from npu_compile.dialects.passes import Pass
from npu_compile.dialects.snitch import MOST_ITERATIONS, OPERAND_COUNTS
from npu_compile.lowering.runtime_calls import RuntimeCalls
from npu_compile.snitch.choose_plan import plans_for
from npu_compile.snitch.emit import RegionBuilder
from npu_compile.snitch.jobs import Job, erase_job, read_job
from npu_compile.snitch.plan import JobPlan
from npu_compile.snitch.scratchpad import WORD

MEMORY_FENCE = "npu_memory_fence"  # It waits for loads and stores. snRuntime has no such call.


@dataclass(frozen=True)
class StreamToSnitch(Pass):
    """Interleaves each job's steps, and makes snrt_ssr_* calls and a snitch.streaming of it."""

    name: ClassVar[str] = "stream-to-snitch"
    removes: ClassVar[tuple[str, ...]] = ("stream.generic",)
    frep: bool = True

    def apply(self, module: ir.Module) -> None:
        runtime = RuntimeCalls(module)
        for op in walk(module, "stream.generic"):
            job = read_job(op)
            _check(job, op)
            plans = plans_for(job, self.frep)
            if not plans:
                raise error_at(op, "this body needs more registers than Snitch has", "split it")
            with op.location, ir.InsertionPoint(op):
                for plan in plans:
                    _write(plan, runtime)
            erase_job(op)


def _check(job: Job, op: ir.Operation) -> None:
    selected = all(each.name in OPERAND_COUNTS for each in job.kernel.operations)
    if not selected or any(node.type != "f64" for node in job.kernel.nodes):
        message = "this body is not made of the FPU's instructions"
        raise error_at(op, message, "run snitch-select-instructions first")
    if (job.reduced and None in job.accumulators) or max(job.bounds, default=1) > MOST_ITERATIONS:
        raise error_at(op, "this job cannot stream", "snitch-dispatch leaves it to the core")


def _write(plan: JobPlan, runtime: RuntimeCalls) -> None:
    builder, call = RegionBuilder(plan), runtime.call
    pointers = {
        number: runtime.pointer(plan.operands[number].source, plan.operands[number].access.offset)
        for number in dict.fromkeys([*plan.step.movers, *plan.cursors])
    }
    patterns = list(enumerate(plan.patterns))
    reads = [number < len(plan.job.inputs) for number in plan.step.movers]
    if any(reads):
        call(MEMORY_FENCE)
    for mover, pattern in patterns:
        bounds, strides = zip(*pattern.levels, strict=True)
        call(f"snrt_ssr_loop_{len(bounds)}d", mover, *bounds, *(WORD * s for s in strides))
        if reads[mover]:
            call("snrt_ssr_repeat", mover, pattern.repeat)
    for mover, pattern in patterns:
        if pattern.depth == 0:
            start = "snrt_ssr_read" if reads[mover] else "snrt_ssr_write"
            call(start, mover, len(pattern.levels) - 1, pointers[plan.step.movers[mover]])
    builder.build([pointers[number] for number in plan.cursors])
    # The region waits for its write streams. A result that is stored may follow the last of those.
    if reads.count(False) < len(plan.job.outputs):
        call("snrt_fpu_fence")
    for mover, pattern in patterns:
        if pattern.repeat > 1:  # This follows the wait, as it applies to what the FIFO holds.
            call("snrt_ssr_repeat", mover, 1)
