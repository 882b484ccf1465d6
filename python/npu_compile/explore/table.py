"""The table of measured designs, which the terminal and the plot share."""

from npu_compile.explore.points import Measured, briefly
from npu_compile.explore.results import Entry, Results
from npu_compile.report.names import figure

WORDS = ("", "array", "dataflow", "fusion", "status")  # These columns hold no numbers.


def columns(results: Results) -> list[tuple[str, ...]]:
    """Each column starts with its heading. Those of an engine that no design has are left out."""
    rows = [_row(point, measured) for point, measured in results.measured]
    found = [(name, *(row[name] for row in rows)) for name in rows[0]]
    return [column for column in found if any(column[1:])]


def _row(point: Entry, measured: Measured) -> dict[str, str]:
    design = point.design
    return {
        "": point.label or "",
        "lanes": str(design.lanes or ""),
        "array": design.array,
        "dataflow": design.flow,
        "KiB": str(design.kib),
        "bus": str(design.bus_bits or ""),
        "target": str(design.depth or ""),
        "fusion": "fused" if design.fuse else "unfused",
        "cycles": f"{measured.cycles:,}",
        "ns": f"{measured.period_ns:.2f}",
        "us": figure(measured.microseconds),
        "area": briefly(measured.area),
        "logic": briefly(measured.logic),
        "depth": str(measured.depth),
        "status": point.status,
    }
