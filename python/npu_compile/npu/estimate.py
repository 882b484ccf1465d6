"""Replays the queues with the planner's durations: an estimate of the cycles, and the job order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from math import prod

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import element_bytes, entry_function
from npu_compile.npu.execution import Site, Unknown, executed, read_block
from npu_compile.target.description import Npu
from npu_compile.target.registers import Queue


@dataclass(frozen=True)
class RunEstimate:
    cycles: int | None  # None where the core computes too: its work is not modelled
    order: dict[Queue, list[tuple[str, int]]]  # each unit's jobs: runs of one operation's
    moved: dict[str, int]  # bytes over the bus, by operation
    work: dict[str, int]  # iterations on an engine, by operation


@dataclass
class _Queue:
    ends: list[float] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    free: float = 0  # when it can take the next job's first beat


def estimate(module: ir.Module, npu: Npu) -> RunEstimate | None:
    """After the flags are placed. None if the path through the program depends on its data."""
    blocks = entry_function(module).regions[0].blocks
    return _replay(executed(read_block(blocks[0]), {}), npu) if len(blocks) == 1 else None


def npu_cycles(module: ir.Module, npu: Npu) -> int:
    """For any program: as if the core computed in no time, and every open path were taken once."""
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
    queues = {unit: _Queue() for unit in Queue}
    core, modelled, retries = float(npu.timing.call), True, 0
    moved: dict[str, int] = {}
    work: dict[str, int] = {}
    seen: set[Site] = set()
    facts = cache(lambda site: _facts(site, npu))
    for site in sites:
        if isinstance(site, Unknown):
            return None
        if site.queue is None:
            modelled = False
            continue
        job, queue = facts(site), queues[site.queue]
        core += job.core + (0 if site in seen else job.setting_up)
        seen.add(site)
        if len(queue.ends) >= npu.queue_depths[site.queue]:
            core = max(core, queue.ends[-npu.queue_depths[site.queue]])
        ends = [
            queues[u].ends[-lag]
            for u, lag in zip(Queue, job.lags, strict=True)
            if 0 < lag <= len(queues[u].ends)
        ]
        start = max(core, queue.free, *ends)
        engines_busy = max(queues[Queue.VECTOR].free, queues[Queue.MATRIX].free) > start
        retries = job.retries if engines_busy or site.queue == Queue.DMA_OUT else 0
        queue.free = start + job.cycles + retries
        if site.takes_handover:  # the two engines go at one pace
            matrix = queues[Queue.MATRIX]
            matrix.free = queue.free = max(queue.free, matrix.free)
            matrix.ends[-1] = max(matrix.ends[-1], matrix.free + npu.timing.engine_latency)
            queue.ends.append(matrix.ends[-1] + job.latency)
        else:
            queue.ends.append(queue.free + job.latency)
        queue.names.append(job.name)
        totals = moved if site.queue in (Queue.DMA_IN, Queue.DMA_OUT) else work
        totals[job.name] = totals.get(job.name, 0) + job.amount
    if queues[Queue.DMA_OUT].ends:  # the last store has the banks to itself
        queues[Queue.DMA_OUT].ends[-1] -= retries
    end = (
        max([core, *(queue.ends[-1] for queue in queues.values() if queue.ends)]) + npu.timing.call
    )
    order = {
        u: [(name, len(list(run))) for name, run in groupby(q.names)] for u, q in queues.items()
    }
    return RunEstimate(round(end) if modelled else None, order, moved, work)


@dataclass(frozen=True)
class _Facts:
    name: str
    cycles: int
    latency: int
    core: int  # to queue it
    setting_up: int  # the first time
    lags: list[int]
    amount: int
    retries: int = 0


def _facts(site: Site, npu: Npu) -> _Facts:
    op, streams = site.op, len(site.touches)
    name, cycles = marks.text(op, marks.NAME) or "", marks.number(op, marks.CYCLES) or 0
    lags = list(op.attributes[marks.AFTER]) if marks.AFTER in op.attributes else [0] * len(Queue)
    if op.name != "stream.generic":
        kind, fills = op.operands[1].type, op.name == "linalg.fill"
        size = 0 if fills else prod(kind.shape) * element_bytes(kind.element_type)
        latency = npu.timing.transfer_latency + (0 if fills else npu.memory.latency)
        retries = marks.number(op, marks.RETRIES) or 0
        return _Facts(name, cycles, latency, npu.timing.core_per_transfer, 0, lags, size, retries)
    engine = npu.matrix if site.queue == Queue.MATRIX else npu.vector
    bounds = list(op.attributes["bounds"])
    latency = npu.timing.engine_latency + (engine.stages if engine else 0)
    shape = npu.timing.core_per_level * len(bounds) * (streams + 1)
    return _Facts(
        name, cycles, latency, npu.timing.core_per_stream * (streams + 1), shape, lags, prod(bounds)
    )
