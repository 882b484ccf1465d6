"""The pass that decides which generics stream, and says why the others cannot."""

from dataclasses import dataclass, replace
from itertools import chain, count
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import ancestors, entry_function, error_at, linalg_operations, walk
from npu_compile.dialects.inexact import let_math_fold
from npu_compile.dialects.passes import Pass
from npu_compile.dialects.snitch import MOST_ITERATIONS
from npu_compile.kernel.kernel import Kernel
from npu_compile.lowering.memrefs import operand_in_memory
from npu_compile.lowering.overlap import OUT_OF_STEP, is_out_of_step
from npu_compile.lowering.streams import as_generics
from npu_compile.nest.nest import Nest
from npu_compile.nest.read import UnreadableError, is_shaped, read_nest
from npu_compile.nest.tables import Index, Tensor
from npu_compile.snitch.choose_plan import fits_registers
from npu_compile.snitch.instructions import select_instructions
from npu_compile.snitch.jobs import Job, in_order
from npu_compile.snitch.scratchpad import check_fits
from npu_compile.snitch.split import can_split
from npu_compile.support.units import Unit

UNIT = Unit.VECTOR  # Reports call Snitch's FPU with its streams the vector unit.
_SEE_NANS = ("arith.maximumf", "arith.minimumf", "math.clampf", "arith.select")


@dataclass(frozen=True)
class SnitchDispatch(Pass):
    """Marks each generic on memrefs to stream, or to run as plain RISC-V, with the reason."""

    name: ClassVar[str] = "snitch-dispatch"
    streams: bool = True
    strict: bool = False
    fast_math: bool = False

    def apply(self, module: ir.Module) -> None:
        check_fits(module)
        as_generics(module, module.operation)
        let_math_fold(module)
        _name_the_copies(module)
        entry = entry_function(module)
        for op in linalg_operations(module):
            try:
                if not self.streams:
                    raise UnreadableError("streams are switched off")
                if _around(op) != entry:
                    raise UnreadableError("it is in a recursive function, or in another's body")
                job = self._job(op)
            except UnreadableError as reason:
                self._leave_to_the_core(op, str(reason))
                continue
            lax = self.fast_math and walk(op, *_SEE_NANS)
            caveat = ", and --fast-math lets it assume that there are no NaNs" if lax else ""
            marks.assign(op, UNIT, f"it streams through the FPU{caveat}")
            marks.put(op, marks.WORK, job.size)

    def _job(self, op: ir.Operation) -> Job:
        nest = read_nest(op).simplified()
        if nest.size == 0:
            raise UnreadableError("it has no elements")
        kernel = streaming_body(nest, self.fast_math)
        inputs, outputs = (
            tuple(operand_in_memory(operand, nest.bounds) for operand in operands)
            for operands in (nest.inputs, nest.outputs)
        )
        job = in_order(replace(nest, inputs=inputs, outputs=outputs, kernel=kernel))
        if max(job.bounds, default=1) > MOST_ITERATIONS:
            raise UnreadableError(f"one of its loops has more than {MOST_ITERATIONS:,} steps")
        if is_out_of_step(nest):
            raise UnreadableError(OUT_OF_STEP)
        if (job.reduced or not can_split(job)) and not fits_registers(job):
            raise UnreadableError("its body needs more registers than Snitch has")
        return job

    def _leave_to_the_core(self, op: ir.Operation, reason: str) -> None:
        if self.strict:
            message = f"'{marks.text(op, marks.NAME)}' cannot stream: {reason}"
            raise error_at(op, message, "leave out --strict to run it as plain RISC-V")
        marks.assign(op, Unit.CORE, reason)


def streaming_body(nest: Nest[Tensor], fast_math: bool) -> Kernel:
    """Returns the body in the FPU's instructions, or raises UnreadableError with the reason."""
    if any(isinstance(operand.source, Index) for operand in nest.inputs):
        raise UnreadableError("its body uses a loop's index")
    if None in nest.accumulators and any(nest.bounds[loop] > 1 for loop in nest.reduced):
        raise UnreadableError("it reduces, but a result does not depend on its earlier value")
    return select_instructions(nest, fast_math)


def _name_the_copies(module: ir.Module) -> None:
    """Names the copies and fills that bufferization added."""
    operations = linalg_operations(module)
    taken = {marks.text(op, marks.NAME) for op in operations}
    for op in operations:
        if marks.NAME not in op.attributes:
            computes = len(walk(op)) > 2 + len(walk(op, "arith.constant"))
            moves = "copy" if sum(map(is_shaped, op.operands)) > 1 else "fill"
            kind = "generic" if computes else moves
            names = chain([kind], (f"{kind}#{number}" for number in count(2)))
            marks.put(op, marks.NAME, name := next(n for n in names if n not in taken))
            taken.add(name)


def _around(op: ir.Operation) -> ir.Operation:
    """Finds the nearest function or linalg operation that holds it."""
    return next(each for each in ancestors(op) if each.name.startswith(("func.", "linalg.")))
