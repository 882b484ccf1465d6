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
from npu_compile.snitch.fpu import MOVE
from npu_compile.snitch.instructions import exceeds_movers
from npu_compile.snitch.jobs import Job, erase_job, in_order, read_job, write_job
from npu_compile.snitch.scratchpad import WORD, spare_bytes
from npu_compile.snitch.search import (
    ARITHMETIC,
    BANKS,
    JOB,
    estimate,
    fits_registers,
    plans_for,
    work,
)
from npu_compile.snitch.step import instructions_of, with_endings

LONGEST_PIECE = LONGEST_BODY // ARITHMETIC  # so that a frep holds enough steps to hide the latency
SET_UP_SHARE = 0.25  # of the work: where more jobs would cost more, the integer core helps out


@dataclass(frozen=True)
class Piece:
    reads: list[int]  # nodes of the kernel that vary
    writes: list[int]


@dataclass(frozen=True)
class SplitJobs(Pass):
    """Cuts bodies that exceed three streams or a frep into jobs, if there is room for that."""

    name: ClassVar[str] = "snitch-split"

    def apply(self, module: ir.Module) -> None:
        room = spare_bytes(module)
        for op in walk(module, "stream.generic"):
            job = read_job(op)
            if len(job.kernel.operations) <= LONGEST_PIECE and not exceeds_movers(job):
                continue
            splitter = _Splitter(job)
            if can_split(job) and _pays(job, len(splitter.pieces), splitter.bytes <= room):
                with op.location, ir.InsertionPoint(op):
                    for piece in splitter.jobs():
                        write_job(piece, op)
                erase_job(op)


def _pays(job: Job, pieces: int, has_room: bool) -> bool:
    if not fits_registers(job):
        return True
    if pieces == 1 or not has_room:
        return False
    if exceeds_movers(job) or len(job.kernel.operations) > LONGEST_BODY:
        return (pieces - 1) * JOB <= SET_UP_SHARE * work(job)
    # One frep would hold this body, but not enough copies of it to keep the FPU busy.
    whole = sum(map(estimate, plans_for(job, frep=True)))
    return not job.reduced and work(job) + pieces * (JOB + job.size / BANKS) < whole


def can_split(job: Job) -> bool:
    """In place, an early piece's result could overwrite what a later one reads."""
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
        self.operations = instructions_of(self.kernel)
        self.pieces = self._pieces()
        self.accesses = {n: job.inputs[n].access for n in job.streamed}
        blocks = []
        for time, piece in enumerate(self.pieces):
            for node in piece.writes:
                if node in self.kernel.results:
                    self.accesses[node] = job.outputs[self.kernel.results.index(node)].access
                    continue
                self.accesses[node] = Access.row_major(bounds := self._bounds(piece)).within(bounds)
                last = max(t for t, reader in enumerate(self.pieces) if node in reader.reads)
                blocks.append(Block(WORD * prod(bounds), time, last))
        self.bytes = pack(blocks, ALIGNMENT).size + ALIGNMENT

    def _pieces(self) -> list[Piece]:
        """Each is as long as it can be. All that concerns an accumulator stays in the last."""
        carried = [n for n in self.job.accumulators if n is not None]
        tail = dependents(self.kernel, [*carried, *self.kernel.results]) if carried else set()
        waiting = [n for n in self.operations if n not in tail]
        kept = [n for n in self.operations if n in tail]
        pieces = []
        while waiting:
            whole = self._piece(waiting + kept, [])
            if kept and len(whole.reads) <= MOVERS and len(waiting + kept) <= LONGEST_PIECE:
                break
            sizes = range(min(len(waiting), LONGEST_PIECE), 0, -1)
            choices = {size: self._piece(waiting[:size], waiting[size:] + kept) for size in sizes}
            size = next((n for n, p in choices.items() if len(p.reads + p.writes) <= MOVERS), 1)
            pieces.append(choices[size])
            waiting = waiting[size:]
        return [*pieces, self._piece(waiting + kept, [])] if kept else pieces

    def _piece(self, nodes: list[int], later: list[int]) -> Piece:
        read = dict.fromkeys(n for at in nodes for n in self.operations[at].operands)
        varying = [n for n in read if n in self.operations or n in self.job.streamed]
        needed = {n for at in later for n in self.operations[at].operands}
        writes = [n for n in nodes if n in needed or n in self.kernel.results]
        return Piece([n for n in varying if n not in nodes], writes)

    def _bounds(self, piece: Piece) -> tuple[int, ...]:
        """It has only the loops along which something changes."""
        if any(node in self.kernel.results for node in piece.writes):
            return self.job.bounds
        moving = {loop for node in piece.reads for loop in self.accesses[node].moving()}
        return tuple(n if loop in moving else 1 for loop, n in enumerate(self.job.bounds))

    def jobs(self) -> list[Job]:
        job, results = self.job, self.kernel.results
        operands = dict(enumerate(job.inputs)) | dict(zip(results, job.outputs, strict=True))
        scalars = [n for n, kind in enumerate(self.kernel.inputs) if kind.uniform]
        made = []
        for piece in self.pieces:
            bounds, reduces = self._bounds(piece), bool(job.reduced) and piece is self.pieces[-1]
            for node in piece.writes:
                if node not in operands:
                    kind = ir.MemRefType.get([prod(bounds)], ir.F64Type.get())
                    operands[node] = Operand(memref.alloc(kind, [], []), self.accesses[node])
            carried = [n for n in job.accumulators if n is not None and reduces]
            reads, writes = [*carried, *piece.reads, *scalars], results if reduces else piece.writes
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
