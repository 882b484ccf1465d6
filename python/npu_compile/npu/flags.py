"""The pass that makes each job wait for the jobs that it depends on, and for no others."""

from collections import deque
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import entry_function, walk
from npu_compile.dialects.passes import Pass
from npu_compile.npu.execution import Border, Site, Steps, Unknown, executed, read_block
from npu_compile.target.description import Npu
from npu_compile.target.registers import Queue

Clock = tuple[int, ...]  # This counts, for each queue, the jobs that are known to have finished.
Lags = dict[Queue, int]  # A lag of n stands for the flag of the n-th latest job in that queue.


class Bytes(NamedTuple):
    memory: object  # None stands for any memory.
    start: int
    stop: int
    written: bool

    def meets(self, other: "Bytes") -> bool:
        if self.memory is None or other.memory is None:
            return True
        return self.memory == other.memory and self.start < other.stop and other.start < self.stop


@dataclass(frozen=True)
class PlaceFlags(Pass):
    """
    Follows the program job by job. One instruction serves every step of a loop, so it waits for
    the latest flag that any step needs. But the first step often waits for what came just before
    the loop, and in later steps that wait would undo all overlap. It then gets flags of its own.
    """

    name: ClassVar[str] = "place-flags"
    npu: Npu

    def apply(self, module: ir.Module) -> None:
        function = entry_function(module)
        if any(marks.QUEUE in op.attributes for op in walk(function)):
            for block in function.regions[0].blocks:
                self._place(block)

    def _place(self, block: ir.Block) -> None:
        """Every queue is empty when a block starts and when it ends."""
        queues = Queues(self.npu.queue_depths)
        waits: dict[ir.Operation, dict[int, Lags]] = {}  # The number is `Site.starting`.
        unknown: dict[ir.Operation, Unknown] = {}
        steps: Steps = {}

        def note(op: ir.Operation, lags: Lags, starting: int = 0) -> None:
            known = waits.setdefault(op, {})
            known[starting] = _strictest(known.get(starting, {}), lags)

        for item in executed(read_block(block), steps):
            if isinstance(item, Border):
                (queues.enter_loop if item.is_start else queues.leave_loop)()
            elif isinstance(item, Unknown):
                unknown[item.op] = item
                note(item.op, queues.drain())
            else:
                starting = 0 if item.queue is None else item.starting(steps)
                note(item.op, queues.add(item, steps), starting)
        note(block.operations[-1].operation, queues.drain())
        for op, needs in waits.items():
            _mark(op, needs)
        for inner in (inner for item in unknown.values() for inner in item.blocks):
            self._place(inner)


def _mark(op: ir.Operation, needs: dict[int, Lags]) -> None:
    def put(key: str, lags: Lags) -> None:
        marks.put(op, key, ir.DenseI64ArrayAttr.get([lags.get(queue, 0) for queue in Queue]))

    if usual := needs[min(needs)]:
        put(marks.AFTER if marks.QUEUE in op.attributes else marks.WAIT, usual)
    if stricter := [n for n, lags in needs.items() if _strictest(usual, lags) != usual]:
        marks.put(op, marks.STARTING, min(stricter))
        put(marks.AFTER_AT_START, _strictest(*(needs[n] for n in needs if n >= min(stricter))))


def _strictest(*waits: Lags) -> Lags:
    found: Lags = {}
    for lags in waits:
        found |= {queue: min(lag, found.get(queue, lag)) for queue, lag in lags.items()}
    return found


@dataclass(frozen=True)
class Queued:
    number: int  # It counts from 1 in each queue.
    touched: list[Bytes]
    done: Clock  # All this has finished once the job has.


@dataclass(frozen=True)
class _OpenLoop:
    """The queues as they were before a loop, and what its jobs have touched so far."""

    jobs: list[deque[Queued]]
    core: Clock
    started: list[Clock]
    touched: dict[Queue, dict[Bytes, None]] = field(default_factory=dict)


class Queues:
    """
    Simulates which jobs may still be unfinished. A full queue stalls the core, so they are few.

    For example, after two loads, a vector job that reads what the first one wrote gets the lag 2
    for the loads' queue. Each job has a vector clock, so a wait that another one implies is left
    out.
    """

    def __init__(self, depths: tuple[int, ...]) -> None:
        self.depths = depths
        self.jobs: list[deque[Queued]] = [deque() for _ in Queue]
        self.counts = [0] * len(Queue)
        self.core: Clock = (0,) * len(Queue)
        self.started = [self.core] * len(Queue)  # This had finished when the latest job started.
        self.open: list[_OpenLoop] = []

    def add(self, site: Site, steps: Steps) -> Lags:
        """Queues the site, and returns the flags that it must wait for."""
        touched = [
            Bytes(t.memory, (start := t.start(steps)) + t.low, start + t.high, t.writes)
            for t in site.touches
        ]
        queue = site.queue
        if queue is not None and len(self.jobs[queue]) == self.depths[queue]:
            self.core = _latest(self.core, self.jobs[queue].popleft().done)
        needed = {}
        for other in Queue:
            jobs = list(self.jobs[other])
            if site.takes_handover and other == Queue.MATRIX:
                jobs = jobs[:-1]  # An epilogue runs together with its contraction.
            for job in jobs:
                if _depends(touched, job.touched, in_order=other == queue):
                    needed[other] = job
        if queue is None:
            lags, self.core = self._waits(needed, self.core)
            return lags
        lags, self.started[queue] = self._waits(needed, _latest(self.core, self.started[queue]))
        self.counts[queue] += 1
        done = tuple(self.counts[u] if u == queue else n for u, n in enumerate(self.started[queue]))
        if site.takes_handover:
            done = _latest(done, self.jobs[Queue.MATRIX][-1].done)
        self.jobs[queue].append(Queued(self.counts[queue], touched, done))
        for loop in self.open:
            loop.touched.setdefault(queue, {}).update(dict.fromkeys(touched))
        return lags

    def enter_loop(self) -> None:
        """Starts a loop that may end after any of its steps, or take none."""
        self.open.append(_OpenLoop([deque(jobs) for jobs in self.jobs], self.core, [*self.started]))

    def leave_loop(self) -> None:
        """Nothing that the loop's waits showed is sure, nor how many jobs it added to a queue.

        So all jobs of such a queue count as one, the latest, whose flag follows all of theirs.
        """
        loop = self.open.pop()
        self.jobs, self.core, self.started = loop.jobs, loop.core, loop.started
        for queue, touched in loop.touched.items():
            unfinished = (job for job in self.jobs[queue] if job.number > self.core[queue])
            every = [*touched, *(each for job in unfinished for each in job.touched)]
            done = tuple(self.counts[u] if u == queue else n for u, n in enumerate(self.core))
            self.jobs[queue] = deque([Queued(self.counts[queue], every, done)])

    def drain(self) -> Lags:
        """Returns the flags that the core must wait for until every queue is empty."""
        latest = {queue: self.jobs[queue][-1] for queue in Queue if self.jobs[queue]}
        lags, self.core = self._waits(latest, self.core)
        return lags

    def _waits(self, needed: dict[Queue, Queued], known: Clock) -> tuple[Lags, Clock]:
        """Leaves out what is known already, and what another of the waits implies."""
        lags = {
            queue: self.counts[queue] - job.number + 1
            for queue, job in needed.items()
            if job.number > known[queue]
            and not any(
                other.done[queue] >= job.number for other in needed.values() if other is not job
            )
        }
        for job in needed.values():
            known = _latest(known, job.done)
        return lags, known


def _latest(one: Clock, other: Clock) -> Clock:
    return tuple(map(max, one, other))


def _depends(later: list[Bytes], earlier: list[Bytes], in_order: bool) -> bool:
    """Within one queue, a job writes only after the one before it has read and written."""
    return any(
        (old.written and not new.written if in_order else old.written or new.written)
        and new.meets(old)
        for new in later
        for old in earlier
    )
