"""The table of measured designs, which the terminal and the plot share."""

from dataclasses import dataclass

from npu_compile.explore.points import Measured, briefly
from npu_compile.explore.results import Entry, Results

_WORDS = ("", "array", "dataflow", "fusion", "status")


@dataclass(frozen=True)
class Column:
    cells: tuple[str, ...]  # the heading first

    @property
    def is_numeric(self) -> bool:
        return self.cells[0] not in _WORDS

    @property
    def width(self) -> int:
        return max(map(len, self.cells))


def columns(results: Results) -> list[Column]:
    """Without those of an engine that no design has."""
    rows = [_row(point, measured) for point, measured in results.measured]
    found = [Column((name, *(row[name] for row in rows))) for name in (rows[0] if rows else ())]
    return [column for column in found if any(column.cells[1:])]


def _row(point: Entry, measured: Measured) -> dict[str, str]:
    design = point.design
    return {
        "": point.label or "",
        "lanes": str(design.lanes or ""),
        "array": design.array,
        "dataflow": design.flow,
        "KiB": str(design.kib),
        "fusion": "fused" if design.fuse else "unfused",
        "cycles": f"{measured.cycles:,}",
        "area": briefly(measured.area),
        "logic": briefly(measured.logic),
        "depth": str(measured.depth),
        "status": point.status,
    }


def printable(text: str) -> str:
    """XML and TOML's comments cannot hold control characters, and a terminal would obey them."""
    return "".join(c if c.isprintable() else "?" for c in text)
