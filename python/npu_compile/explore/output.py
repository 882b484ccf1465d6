"""The files of an exploration."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path

import tomlkit

from npu_compile.explore.plot import plot
from npu_compile.explore.results import Entry, Results
from npu_compile.report.names import printable
from npu_compile.target.architecture import Architecture


def write_output(results: Results, base: Architecture, folder: Path) -> None:
    (folder / "results.json").write_text(results.model_dump_json(indent=2) + "\n", "utf-8")
    (folder / "pareto.svg").write_text(plot(results), "utf-8")
    _write_csv(folder / "front.csv", results, results.having("front"))
    _write_csv(folder / "points.csv", results, results.points)
    for point in results.points:
        if point.architecture:
            (folder / point.architecture).write_text(_architecture(point, base), "utf-8")


def _architecture(point: Entry, base: Architecture) -> str:
    """The file has every key, so that it outlasts a change of the defaults."""
    lines = ["# Fusion is a flag, not a key, so build this design with:"]
    lines += [*(f"#   {printable(command)}" for command in point.commands), ""]
    keys = point.design.applied_to(base).model_dump(exclude_none=True)
    return "\n".join([*lines, tomlkit.dumps(keys)])


def _write_csv(file: Path, results: Results, points: Sequence[Entry]) -> None:
    with file.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, _row(results, results.points[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(_row(results, point) for point in points)


def _row(results: Results, point: Entry) -> dict[str, object]:
    design, measured = point.design, point.measured
    row: dict[str, object] = {
        "label": point.label,
        "name": point.name,
        "status": point.status,
        "lanes": design.lanes,
        "shape": design.array,
        "dataflow": design.flow,
        "scratchpad_kib": design.kib,
        "fused": json.dumps(design.fuse),
    }
    for name in ("cycles", "area", "logic", "memory", "depth"):
        row[f"measured_{name}"] = getattr(measured, name, None)
    for number, source in enumerate(results.sources if len(results.sources) > 1 else ()):
        row[f"measured_cycles of {source}"] = measured and measured.cycles_by_source[number]
    for name in ("cycles", "area"):
        row[f"estimated_{name}"] = getattr(point.estimated, name, None)
    return row | {
        "architecture": point.architecture,
        "command": " && ".join(point.commands),
        "reason": point.failure and point.failure.reason,
        "bus_bits": design.bus_bits,
        "pipeline_depth": design.depth,
        **{
            f"{kind}_{name}": getattr(getattr(point, kind), name, None)
            for kind in ("measured", "estimated")
            for name in ("microseconds", "period_ns")
        },
    }
