"""A run's timeline in Chrome's trace format, which Perfetto opens. A cycle is a microsecond."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from npu_compile.description import Unit
from npu_compile.simulation.running import Run
from npu_compile.simulation.stops import UNIT_NAMES

_CORE = len(Unit)  # its track


def trace(run: Run, names: Sequence[str] = ()) -> dict[str, Any]:
    """`names` gives each span's operation, where that is known."""
    tracks = {_CORE: "core"} | {int(span.unit): UNIT_NAMES[span.unit] for span in run.spans}
    events = [_event("M", "thread_name", track, args={"name": n}) for track, n in tracks.items()]
    events.append(_event("X", run.name, _CORE, ts=0, dur=run.cycles))
    numbers: Counter[Unit] = Counter()
    for place, span in enumerate(run.spans):
        numbers[span.unit] += 1
        word = "transfer" if span.unit in (Unit.DMA_IN, Unit.DMA_OUT) else "job"
        name = names[place] if names else f"{word} {numbers[span.unit]}"
        details = {word: numbers[span.unit], "busy cycles": span.moving}
        times = {"ts": span.start, "dur": span.end - span.start}
        events.append(_event("X", name, int(span.unit), **times, args=details))
    return {"traceEvents": events}


def _event(phase: str, name: str, track: int, **fields: object) -> dict[str, object]:
    return {"ph": phase, "name": name, "pid": 1, "tid": track + 1, **fields}
