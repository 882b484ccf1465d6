"""A run as named bars on tracks, for the page's timeline and for Perfetto."""

from dataclasses import dataclass

from npu_compile.report.model import Report
from npu_compile.report.timeline import named_jobs, stretches
from npu_compile.simulation import Run
from npu_compile.simulation.stops import QUEUE_NAMES
from npu_compile.support.units import Unit
from npu_compile.target.registers import Queue

LAYERS, CORE = "layer", "core alone"
_QUEUES = (Queue.DMA_IN, Queue.MATRIX, Queue.VECTOR, Queue.DMA_OUT)  # Data flow in this order.


@dataclass
class Bar:
    name: str
    start: int
    end: int
    moving: int = 0  # In so many cycles it moved data or, on the core, computed.
    jobs: int = 0


def tracks(report: Report, run: Run) -> dict[str, list[Bar]]:
    """Each track's bars are in order, and never overlap. No track is empty."""
    found: dict[str, list[Bar]] = {
        n: [] for n in (LAYERS, CORE, *map(QUEUE_NAMES.__getitem__, _QUEUES))
    }
    jobs = named_jobs(report, run.spans)
    names = [job.op.name for job in jobs] if jobs else ["job"] * len(run.spans)
    for name, span in zip(names, run.spans, strict=True):
        found[QUEUE_NAMES[span.queue]].append(Bar(name, span.start, span.end, span.moving, jobs=1))
    start = 0
    for stretch in stretches(report.ops, jobs, run.cycles) if jobs else ():
        op, end = stretch.ops[0], start + stretch.cycles
        _extend(found[LAYERS], Bar(op.layer, start, end))
        if stretch.job is None and op.unit == Unit.CORE:
            _extend(found[CORE], Bar(op.layer, start, end, stretch.cycles))
        elif stretch.job is None:
            _extend(found[CORE], Bar("queueing and waiting", start, end))
        start = end
    return {track: bars for track, bars in found.items() if bars}


def _extend(bars: list[Bar], bar: Bar) -> None:
    if bars and (bars[-1].name, bars[-1].end) == (bar.name, bar.start):
        bars[-1].end, bars[-1].moving = bar.end, bars[-1].moving + bar.moving
    else:
        bars.append(bar)
