"""A run's timeline in Chrome's trace format, which Perfetto opens. A cycle is a microsecond."""

from typing import Any

from npu_compile.report.model import Report
from npu_compile.report.tracks import Bar, tracks
from npu_compile.simulation import Run


def trace(report: Report, run: Run) -> dict[str, Any]:
    source = "a model, not RTL" if run.modelled else "RTL"
    events = [_event("M", "process_name", 0, args={"name": f"{run.name} on {source}"})]
    found = {"call": [Bar(run.name, 0, run.cycles)], **tracks(report, run)}
    # Perfetto lists tracks by number, and takes the one that has the process's for a main thread.
    for track, (name, bars) in enumerate(found.items(), 2):
        events.append(_event("M", "thread_name", track, args={"name": name}))
        for number, bar in enumerate(bars, 1):
            details = {"job": number, "busy cycles": bar.moving} if bar.jobs else {}
            times = {"ts": bar.start, "dur": bar.end - bar.start}
            events.append(_event("X", bar.name, track, **times, args=details))
    return {"traceEvents": events}


def _event(phase: str, name: str, track: int, **fields: object) -> dict[str, object]:
    return {"ph": phase, "name": name, "pid": 1, "tid": track, **fields}
