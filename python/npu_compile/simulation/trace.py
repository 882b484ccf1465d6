"""A run's timeline in Chrome's trace format, which Perfetto opens. A cycle is a microsecond."""

from collections import Counter
from typing import Any

from npu_compile.description import Unit
from npu_compile.simulation.running import Run
from npu_compile.simulation.stops import UNIT_NAMES

_CORE = len(Unit)  # its track


def trace(run: Run) -> dict[str, Any]:
    tracks = {_CORE: "core"} | {int(span.unit): UNIT_NAMES[span.unit] for span in run.spans}
    events = [_event("M", "thread_name", track, args={"name": n}) for track, n in tracks.items()]
    events.append(_event("X", run.name, _CORE, ts=0, dur=run.cycles))
    numbers: Counter[Unit] = Counter()
    for span in run.spans:
        numbers[span.unit] += 1
        word = "transfer" if span.unit in (Unit.DMA_IN, Unit.DMA_OUT) else "job"
        name = f"{word} {numbers[span.unit]}"
        times = {"ts": span.start, "dur": span.end - span.start}
        events.append(_event("X", name, int(span.unit), **times, args={"busy cycles": span.moving}))
    return {"traceEvents": events}


def _event(phase: str, name: str, track: int, **fields: object) -> dict[str, object]:
    return {"ph": phase, "name": name, "pid": 1, "tid": track + 1, **fields}
