"""The table by layer: where a run's cycles went."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil, prod
from pathlib import Path

import numpy as np

from npu_compile.report.model import Report, ReportedOp
from npu_compile.report.timeline import NamedSpan, Stretch, handovers, named_jobs, stretches
from npu_compile.simulation import Run
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu
from npu_compile.target.existing import load_npu
from npu_compile.target.registers import Queue

NEAR_PEAK = 0.9  # A layer that reaches this share of its peak is not said to be held back.
FULL_BUS = 0.8  # A layer fills the bus if that moves data one way in this share of its cycles.
BUS = "the bus"

# A layer's main unit is the first of these that it uses.
_UNITS = (Unit.MATRIX, Unit.VECTOR, Unit.CORE, Unit.DMA)
_INSTEAD: dict[Queue | None, str] = {
    Queue.VECTOR: "the vector engine",
    Queue.DMA_IN: "DMA in",
    Queue.DMA_OUT: "DMA out",
    None: "the core",
}


@dataclass(frozen=True)
class Layer:
    name: str
    units: tuple[Unit, ...]
    cycles: int  # The cycles of all layers add up to the run's.
    share_of_peak: float | None  # It is None unless its engine and its work are known.
    dma_bytes: int
    held_back_by: str | None
    iterations: int = 0  # So many of the source's iterations ran on that engine.
    losses: dict[str, int] = field(default_factory=dict)  # These cycles did no useful work.


@dataclass
class _Account:
    ops: list[ReportedOp] = field(default_factory=list)
    jobs: list[NamedSpan] = field(default_factory=list)
    stretches: list[Stretch] = field(default_factory=list)


def layers(folder: Path, report: Report, run: Run) -> list[Layer]:
    """The layers in the program's order, or none if the run's jobs cannot be told apart."""
    jobs = named_jobs(report, run.spans)
    if jobs is None or report.estimate is None or not report.ops:
        return []
    npu, moved = load_npu(folder).description, report.estimate.dma_bytes
    accounts = {layer: _Account(ops) for layer, ops in by_layer(report.ops).items()}
    for job in jobs:
        accounts[job.op.layer].jobs.append(job)
    spent = list(stretches(report.ops, jobs, run.cycles))
    _join(accounts, [stretch.ops for stretch in spent if len(stretch.ops) > 1])
    for stretch in spent:
        accounts[stretch.ops[0].layer].stretches.append(stretch)
    slowed: Counter[str] = Counter()  # A product's epilogue outlasts it by so many cycles.
    for giver, taker in handovers(jobs):
        slowed[giver.op.name] += max(0, taker.span.moving - giver.span.moving)
    distinct = {id(account): account for account in accounts.values()}
    sized = set(report.estimate.sized)
    return [
        _layer(account, npu, moved, slowed, _bus_cycles(account.stretches, run), sized)
        for account in distinct.values()
    ]


def by_layer(ops: Sequence[ReportedOp]) -> dict[str, list[ReportedOp]]:
    """A layer's fills and copies may come long before it, so they do not decide its place."""
    found = defaultdict(list)
    computing = {op.layer for op in ops if op.unit != Unit.DMA}
    for op in sorted(ops, key=lambda op: op.unit == Unit.DMA and op.layer in computing):
        found[op.layer].append(op)
    return dict(found)


def units_of(ops: Sequence[ReportedOp]) -> tuple[Unit, ...]:
    """Where a layer computes, with its main unit first."""
    used = tuple(unit for unit in _UNITS if any(op.unit == unit for op in ops))
    return tuple(unit for unit in used if unit != Unit.DMA) or used


def _bus_cycles(during: Sequence[Stretch], run: Run) -> float:
    """The beats in the busier direction. A transfer's are taken to be spread evenly over it."""
    starts, ends = [each.start for each in during], [each.start + each.cycles for each in during]
    most = 0.0
    for queue in (Queue.DMA_IN, Queue.DMA_OUT):
        times, beats = [0], [0]
        for span in (span for span in run.spans if span.queue == queue):
            times += [max(span.start, times[-1]), span.end]
            beats += [beats[-1], beats[-1] + span.moving]
        moved = np.interp(ends, times, beats) - np.interp(starts, times, beats)
        most = max(most, float(moved.sum()))
    return most


def _join(accounts: dict[str, _Account], groups: Iterable[Sequence[ReportedOp]]) -> None:
    """Layers that the core computes one after the other share a row: the RTL shows no boundary."""
    for first, *others in groups:
        for op in others:
            kept, joined = accounts[first.layer], accounts[op.layer]
            if joined is not kept:
                kept.ops += joined.ops
                kept.jobs += joined.jobs
                accounts.update({each.layer: kept for each in joined.ops})


def _layer(
    account: _Account,
    npu: Npu,
    moved: dict[str, int],
    slowed: Counter[str],
    bus: float,
    sized: set[str],
) -> Layer:
    """Only the most work of the `sized` operations is known, so they get no share of the peak."""
    first, *others = dict.fromkeys(op.layer for op in account.ops)
    used = units_of(account.ops)
    cycles = sum(stretch.cycles for stretch in account.stretches)
    engine = {Unit.MATRIX: Queue.MATRIX, Unit.VECTOR: Queue.VECTOR}.get(used[0])
    losses = _waits(account, engine)
    share, work = None, 0
    if engine is not None and sized.isdisjoint(op.name for op in account.ops):
        jobs = [job for job in account.jobs if job.span.queue == engine]
        work = sum(op.work or 0 for op in account.ops if op.unit == used[0])
        ideal = work / peak(npu, engine)
        # A job starts while the one before it drains, and those first beats are not in its span.
        moving = max(ceil(ideal), sum(job.span.moving for job in jobs))
        # Work that was hidden behind another layer's is in that layer's cycles.
        seen = min(moving, cycles - losses.total())
        stalled = cycles - losses.total() - seen
        epilogue = min(stalled, sum(slowed[op.name] for op in account.ops))
        losses[_INSTEAD[Queue.VECTOR]] += epilogue
        losses["stalls"] = stalled - epilogue
        losses["idle PEs"] = round(seen * (1 - ideal / max(moving, 1)))
        share = ideal / max(cycles, moving, 1)
    if bus >= FULL_BUS * cycles:  # No faster engine would have had its data any sooner.
        losses = Counter({BUS: (+losses).total()})
    hidden = engine == Queue.VECTOR and all(op.takes_handover for op in account.ops)
    cause, lost = max(losses.items(), key=lambda loss: loss[1], default=(None, 0))
    return Layer(
        name=f"{first} and {len(others)} more" if others else first,
        units=used,
        cycles=cycles,
        share_of_peak=None if hidden else share,
        dma_bytes=sum(moved.get(op.name, 0) for op in account.ops),
        held_back_by=cause if lost > 0 and (share or 0) < NEAR_PEAK and not hidden else None,
        iterations=work,
        losses=dict(+losses),
    )


def _waits(account: _Account, engine: Queue | None) -> Counter[str]:
    """The layer's cycles in which its main engine had no job, by what ran instead."""
    waits: Counter[str] = Counter()
    for stretch in account.stretches:
        queue = stretch.job.span.queue if stretch.job else None
        if queue is None or queue != engine:
            waits[_INSTEAD[queue]] += stretch.cycles
    return waits


def peak(npu: Npu, engine: Queue) -> int:
    """The most iterations that the engine can do in a cycle."""
    if engine == Queue.MATRIX and npu.matrix:
        return prod(npu.matrix.shape)
    return npu.vector.lanes if npu.vector else 1
