"""Joins a run's spans with the report, and says which operation each cycle went to."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf
from pathlib import Path

from pydantic import ValidationError

from npu_compile.report.model import Prediction, Report, ReportedOp
from npu_compile.simulation.platform import Span
from npu_compile.support.errors import CompileError
from npu_compile.support.files import read_text
from npu_compile.support.units import Unit
from npu_compile.target.registers import Queue

# A cycle in which several queues are at work counts for the first of them.
_PRECEDENCE = (Queue.MATRIX, Queue.VECTOR, Queue.DMA_IN, Queue.DMA_OUT)


@dataclass(frozen=True)
class NamedSpan:
    op: ReportedOp
    span: Span


@dataclass(frozen=True)
class Stretch:
    """Cycles that went to one job or, with no job, to the core on behalf of `ops`."""

    start: int
    cycles: int
    ops: tuple[ReportedOp, ...]
    job: NamedSpan | None = None


def read_report(folder: Path) -> Report:
    """A program runs without its report, so a missing or damaged one is only empty."""
    try:
        return Report.model_validate_json(read_text(folder / "report.json"))
    except (CompileError, ValidationError):
        return Report()


def named_jobs(report: Report, spans: Sequence[Span]) -> list[NamedSpan] | None:
    """Gives each span its operation. Returns None if the order of the jobs was not foreseen."""
    if report.estimate is None or not report.estimate.queues:
        return None
    ops, queues = {op.name: op for op in report.ops}, {}
    that_ran = _up_to(report.estimate, len(spans))
    for queue in Queue:
        runs = that_ran.get(queue.name.lower(), [])
        expected = [ops[name] for name, count in runs if name in ops for _ in range(count)]
        if len(expected) != sum(span.queue == queue for span in spans):
            return None
        queues[queue] = iter(expected)
    return [NamedSpan(next(queues[span.queue]), span) for span in spans]


def _up_to(expected: Prediction, count: int) -> dict[str, list[tuple[str, int]]]:
    """The queues at the size that gives so many jobs. A larger size only ever adds jobs."""
    if not expected.from_size:
        return expected.queues
    queues = {
        queue: [(-inf if size is None else size, run) for size, run in zip(sizes, runs)]
        for (queue, runs), sizes in zip(expected.queues.items(), expected.from_size.values())
    }
    reached = -inf
    for size, (_, jobs) in sorted(each for runs in queues.values() for each in runs):
        reached, count = size if count > 0 else reached, count - jobs
    return {q: [run for size, run in runs if size <= reached] for q, runs in queues.items()}


def handovers(jobs: Sequence[NamedSpan]) -> list[tuple[NamedSpan, NamedSpan]]:
    """Each vector job that takes a handover, after the matrix job that feeds it."""
    givers = _Track(jobs, Queue.MATRIX)
    takers = (job for job in jobs if job.span.queue == Queue.VECTOR and job.op.takes_handover)
    return [(giver, job) for job in takers if (giver := givers.last_ended_by(job.span.end))]


def stretches(
    ops: Sequence[ReportedOp], jobs: Sequence[NamedSpan], cycles: int
) -> Iterator[Stretch]:
    """Cuts the run into stretches that cover each cycle once."""
    # A job that takes a handover starts early, and does nothing until the matrix job starts.
    starts = {id(job): max(job.span.start, giver.span.start) for giver, job in handovers(jobs)}
    jobs = [
        NamedSpan(job.op, replace(job.span, start=starts.get(id(job), job.span.start)))
        for job in jobs
    ]
    tracks = [_Track(jobs, queue) for queue in _PRECEDENCE]
    core = _Core(ops, jobs)
    edges = {min(edge, cycles) for job in jobs for edge in (job.span.start, job.span.end)}
    for start, end in pairwise(sorted({0, cycles, *edges})):
        job = next(filter(None, (track.at(start) for track in tracks)), None)
        yield Stretch(start, end - start, (job.op,) if job else core.busy_with(start), job)


class _Track:
    """Jobs that follow one another."""

    def __init__(self, jobs: Sequence[NamedSpan], queue: Queue) -> None:
        self.jobs = [job for job in jobs if job.span.queue == queue]
        self.ends = [job.span.end for job in self.jobs]

    def at(self, cycle: int) -> NamedSpan | None:
        n = bisect_right(self.ends, cycle)
        return self.jobs[n] if n < len(self.jobs) and self.jobs[n].span.start <= cycle else None

    def last_ended_by(self, cycle: int) -> NamedSpan | None:
        n = bisect_right(self.ends, cycle)
        return self.jobs[n - 1] if n else None


class _Core:
    """What the core does while the NPU is idle, told from the jobs before and after."""

    def __init__(self, ops: Sequence[ReportedOp], jobs: Sequence[NamedSpan]) -> None:
        self.ops, self.places = ops, {op.name: place for place, op in enumerate(ops)}
        self.jobs = sorted(jobs, key=lambda job: job.span.start)
        # Operands are fetched ahead of time, so their transfers do not show how far the core is.
        self.marks = [j for j in self.jobs if j.span.queue != Queue.DMA_IN or j.op.unit == Unit.DMA]

    def busy_with(self, cycle: int) -> tuple[ReportedOp, ...]:
        """The core's operations between the jobs around `cycle`, or else that of the next job."""
        n = bisect_right(self.marks, cycle, key=lambda job: job.span.start)
        first = self.places[self.marks[n - 1].op.name] if n else 0
        last = self.places[self.marks[n].op.name] if n < len(self.marks) else len(self.ops)
        if own := tuple(op for op in self.ops[first:last] if op.unit == Unit.CORE):
            return own
        n = bisect_right(self.jobs, cycle, key=lambda job: job.span.start)
        return (self.jobs[min(n, len(self.jobs) - 1)].op if self.jobs else self.ops[0],)
