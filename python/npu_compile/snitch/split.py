"""The pass that cuts a job into several, where it has too many streams or instructions."""

from dataclasses import dataclass
from math import prod
from typing import ClassVar

from torch_mlir import ir
from torch_mlir.dialects import memref

from npu_compile.dialects.base import walk
from npu_compile.dialects.passes import Pass
from npu_compile.dialects.snitch import LONGEST_BODY, MOVERS
from npu_compile.kernel.kernel import Operation
from npu_compile.lowering.allocate import ALIGNMENT
from npu_compile.lowering.overlap import works_in_place
from npu_compile.lowering.packing import Block, pack
from npu_compile.nest.access import Access
from npu_compile.nest.contraction import cut, dependents
from npu_compile.nest.nest import Nest, Operand
from npu_compile.snitch.choose_plan import (
    ARITHMETIC,
    BANKS,
    JOB,
    estimate,
    fits_registers,
    plans_for,
    work,
)
from npu_compile.snitch.fpu import MOVE
from npu_compile.snitch.instructions import exceeds_movers
from npu_compile.snitch.jobs import Job, erase_job, in_order, read_job, write_job
from npu_compile.snitch.scratchpad import WORD, spare_bytes
from npu_compile.snitch.step import with_endings

LONGEST_PART = LONGEST_BODY // ARITHMETIC  # Then a frep holds enough steps to hide the latency.
SET_UP_SHARE = 0.25  # A body stays whole if more jobs would add more than this share of its work.


@dataclass(frozen=True)
class BodyPart:
    """A run of a body's instructions, given by the varying nodes that enter and leave it."""

    reads: list[int]
    writes: list[int]


@dataclass(frozen=True)
class SplitJobs(Pass):
    """Cuts bodies that exceed three streams or a frep into jobs, if there is room for that."""

    name: ClassVar[str] = "snitch-split"

    def apply(self, module: ir.Module) -> None:
        room = spare_bytes(module)
        for op in walk(module, "stream.generic"):
            job = read_job(op)
            if len(job.kernel.operations) <= LONGEST_PART and not exceeds_movers(job):
                continue
            splitter = _Splitter(job)
            if can_split(job) and _pays(job, len(splitter.parts), splitter.bytes <= room):
                with op.location, ir.InsertionPoint(op):
                    for part in splitter.jobs():
                        write_job(part, op)
                erase_job(op)


def _pays(job: Job, parts: int, has_room: bool) -> bool:
    if not fits_registers(job):
        return True
    if parts == 1 or not has_room:
        return False
    if exceeds_movers(job) or len(job.kernel.operations) > LONGEST_BODY:
        return (parts - 1) * JOB <= SET_UP_SHARE * work(job)
    # One frep would hold this body, but not enough copies of it to keep the FPU busy.
    whole = sum(map(estimate, plans_for(job, frep=True)))
    return not job.reduced and work(job) + parts * (JOB + job.size / BANKS) < whole


def can_split(job: Job) -> bool:
    """In place, an early part's result could overwrite what a later one reads."""
    return bool(job.reduced) or len(job.outputs) == 1 or not works_in_place(job)


class _Splitter:
    def __init__(self, job: Job) -> None:
        results = job.kernel.results
        borrowed = [
            number
            for number, result in enumerate(results)
            if not isinstance(job.kernel.nodes[result], Operation) or result in results[:number]
        ]
        self.job = job
        self.kernel = with_endings(job.kernel, dict.fromkeys(borrowed, MOVE))
        self.operations = self.kernel.operations_by_number
        self.parts = self._parts()
        self.accesses = {n: job.inputs[n].access for n in job.streamed}
        blocks = []
        for time, part in enumerate(self.parts):
            for node in part.writes:
                if node in self.kernel.results:
                    self.accesses[node] = job.outputs[self.kernel.results.index(node)].access
                    continue
                self.accesses[node] = Access.row_major(bounds := self._bounds(part)).within(bounds)
                last = max(t for t, reader in enumerate(self.parts) if node in reader.reads)
                blocks.append(Block(WORD * prod(bounds), time, last))
        self.bytes = pack(blocks, ALIGNMENT).size + ALIGNMENT

    def _parts(self) -> list[BodyPart]:
        """Cuts the longest parts that fit. All that concerns an accumulator stays in the last."""
        carried = [n for n in self.job.accumulators if n is not None]
        tail = dependents(self.kernel, [*carried, *self.kernel.results]) if carried else set()
        waiting = [n for n in self.operations if n not in tail]
        kept = [n for n in self.operations if n in tail]
        parts = []
        while waiting:
            whole = self._part(waiting + kept, [])
            if kept and len(whole.reads) <= MOVERS and len(waiting + kept) <= LONGEST_PART:
                break
            sizes = range(min(len(waiting), LONGEST_PART), 0, -1)
            choices = {size: self._part(waiting[:size], waiting[size:] + kept) for size in sizes}
            size = next((n for n, p in choices.items() if len(p.reads + p.writes) <= MOVERS), 1)
            parts.append(choices[size])
            waiting = waiting[size:]
        return [*parts, self._part(waiting + kept, [])] if kept else parts

    def _part(self, nodes: list[int], later: list[int]) -> BodyPart:
        read = dict.fromkeys(n for at in nodes for n in self.operations[at].operands)
        varying = [n for n in read if n in self.operations or n in self.job.streamed]
        needed = {n for at in later for n in self.operations[at].operands}
        writes = [n for n in nodes if n in needed or n in self.kernel.results]
        return BodyPart([n for n in varying if n not in nodes], writes)

    def _bounds(self, part: BodyPart) -> tuple[int, ...]:
        """A part keeps only the loops along which one of its inputs changes."""
        if any(node in self.kernel.results for node in part.writes):
            return self.job.bounds
        moving = {loop for node in part.reads for loop in self.accesses[node].moving()}
        return tuple(n if loop in moving else 1 for loop, n in enumerate(self.job.bounds))

    def jobs(self) -> list[Job]:
        job, results = self.job, self.kernel.results
        operands = dict(enumerate(job.inputs)) | dict(zip(results, job.outputs, strict=True))
        scalars = [n for n, kind in enumerate(self.kernel.inputs) if kind.uniform]
        made = []
        for part in self.parts:
            bounds, reduces = self._bounds(part), bool(job.reduced) and part is self.parts[-1]
            for node in part.writes:
                if node not in operands:
                    kind = ir.MemRefType.get([prod(bounds)], ir.F64Type.get())
                    operands[node] = Operand(memref.alloc(kind, [], []), self.accesses[node])
            carried = [n for n in job.accumulators if n is not None and reduces]
            reads, writes = [*carried, *part.reads, *scalars], results if reduces else part.writes
            nest = Nest(
                bounds,
                job.reduced if reduces else frozenset(),
                tuple(operands[n] for n in reads),
                tuple(operands[n] for n in writes),
                tuple(n if reduces else None for n in range(len(writes))),
                cut(self.kernel, reads, writes),
            )
            made.append(in_order(nest.simplified()))
        return made
