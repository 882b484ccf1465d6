"""Replays the queues with the planner's durations: an estimate of the cycles, and the job order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from math import prod

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import element_bytes, entry_function
from npu_compile.fusion.lookups import CORE_PER_WORD
from npu_compile.npu.execution import Site, Unknown, executed, read_block
from npu_compile.npu.pe_settings import table_of
from npu_compile.target.description import Npu
from npu_compile.target.registers import Queue


@dataclass(frozen=True)
class RunEstimate:
    cycles: int | None  # This is None if the core computes too, since that is not modelled.
    order: dict[Queue, list[tuple[str, int]]]  # A pair is an operation and its jobs in a row.
    moved: dict[str, int]  # Each operation moves this many bytes over the bus.
    work: dict[str, int]  # Each operation has this many iterations on an engine.


@dataclass
class _QueueState:
    ends: list[float] = field(default_factory=list)  # Each job so far sets its flag at this time.
    names: list[str] = field(default_factory=list)
    free: float = 0  # It can take the next job's first beat at this time.


def estimate(module: ir.Module, npu: Npu) -> RunEstimate | None:
    """The module must have its flags. None if the path through it depends on its data."""
    blocks = entry_function(module).regions[0].blocks
    return _replay(executed(read_block(blocks[0]), {}), npu) if len(blocks) == 1 else None


def npu_cycles(module: ir.Module, npu: Npu) -> int:
    """A figure for any program: the core computes in no time, and unknown paths run once each."""
    replayed = _replay(_jobs(entry_function(module).regions[0].blocks), npu)
    assert replayed is not None and replayed.cycles is not None
    return replayed.cycles


def _jobs(blocks: Iterable[ir.Block]) -> Iterator[Site]:
    for block in blocks:
        for item in executed(read_block(block), {}):
            if isinstance(item, Unknown):
                yield from _jobs(item.blocks)
            elif item.queue is not None:
                yield item


def _replay(sites: Iterable[Site | Unknown], npu: Npu) -> RunEstimate | None:
    queues = {queue: _QueueState() for queue in Queue}
    core, modelled, retries = float(npu.timing.call), True, 0
    moved: dict[str, int] = {}
    work: dict[str, int] = {}
    seen: set[Site] = set()
    table: tuple[int, ...] = ()
    tables = cache(lambda site: table_of(site.op))
    facts = cache(lambda site: _facts(site, npu))
    for site in sites:
        if isinstance(site, Unknown):
            return None
        if site.queue is None:
            modelled = False
            continue
        job, queue = facts(site), queues[site.queue]
        if tables(site) not in ((), table):  # The core loads it once the lanes are idle.
            table = tables(site)
            core = max([core, *queue.ends[-1:]]) + CORE_PER_WORD * len(table)
        core += job.core + (0 if site in seen else job.setting_up)
        seen.add(site)
        if len(queue.ends) >= npu.queue_depths[site.queue]:  # The core waits at a full queue.
            core = max(core, queue.ends[-npu.queue_depths[site.queue]])
        awaited = zip(queues.values(), job.lags, strict=True)
        flags = [other.ends[-lag] for other, lag in awaited if 0 < lag <= len(other.ends)]
        start = max(core, queue.free, *flags)
        engines_busy = max(queues[Queue.VECTOR].free, queues[Queue.MATRIX].free) > start
        retries = job.retries if engines_busy or site.queue == Queue.DMA_OUT else 0
        queue.free = start + job.cycles + retries
        if site.takes_handover:  # The slower engine holds the other back.
            matrix = queues[Queue.MATRIX]
            matrix.free = queue.free = max(queue.free, matrix.free)
            matrix.ends[-1] = max(matrix.ends[-1], matrix.free + npu.timing.engine_latency)
            queue.ends.append(matrix.ends[-1] + job.latency)
        else:
            queue.ends.append(queue.free + job.latency)
        queue.names.append(job.name)
        totals = moved if site.queue in (Queue.DMA_IN, Queue.DMA_OUT) else work
        totals[job.name] = totals.get(job.name, 0) + job.amount
    if queues[Queue.DMA_OUT].ends:  # The last store has the banks to itself.
        queues[Queue.DMA_OUT].ends[-1] -= retries
    end = max([core, *(queue.ends[-1] for queue in queues.values() if queue.ends)])
    order = {
        queue: [(name, len(list(jobs))) for name, jobs in groupby(state.names)]
        for queue, state in queues.items()
    }
    return RunEstimate(round(end + npu.timing.call) if modelled else None, order, moved, work)


@dataclass(frozen=True)
class _JobFacts:
    name: str
    cycles: int  # It occupies its unit for this long.
    latency: int  # It sets its flag this much later.
    core: int  # The core takes this long to queue it.
    setting_up: int  # The core takes this much longer the first time.
    lags: list[int]  # It waits for the job this far back in each queue, or with 0 for none.
    amount: int  # These are a transfer's bytes, or a job's iterations.
    retries: int = 0  # A transfer takes this much longer beside a busy engine.


def _facts(site: Site, npu: Npu) -> _JobFacts:
    op, streams = site.op, len(site.touches)
    name, cycles = marks.text(op, marks.NAME) or "", marks.number(op, marks.CYCLES) or 0
    lags = list(op.attributes[marks.AFTER]) if marks.AFTER in op.attributes else [0] * len(Queue)
    if op.name != "stream.generic":
        kind, fills = op.operands[1].type, op.name == "linalg.fill"
        size = 0 if fills else prod(kind.shape) * element_bytes(kind.element_type)
        latency = npu.timing.transfer_latency + (0 if fills else npu.memory.latency)
        retries = marks.number(op, marks.RETRIES) or 0
        return _JobFacts(
            name, cycles, latency, npu.timing.core_per_transfer, 0, lags, size, retries
        )
    engine = npu.matrix if site.queue == Queue.MATRIX else npu.vector
    bounds = list(op.attributes["bounds"])
    latency = npu.timing.engine_latency + (engine.stages if engine else 0)
    shape = npu.timing.core_per_level * len(bounds) * (streams + 1)
    return _JobFacts(
        name, cycles, latency, npu.timing.core_per_stream * (streams + 1), shape, lags, prod(bounds)
    )
