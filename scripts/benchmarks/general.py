"""What generality costs: each network on an NPU of its own, and on the one for all of int8."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks import models
from benchmarks.measure import EXAMPLES, Bench, Build, Row, table

SIZES = (*models.NPU.split(), "--area")
HEADINGS = (
    "Network", "Cycles on its own NPU (RTL)", "On the general NPU (RTL)", "Its own logic",
    "General / own", "With the scratchpad (modelled)",
)  # fmt: skip


def measure(bench: Bench) -> Iterator[str]:
    general = bench.compile("--ops", "builtin:int8", *SIZES)
    logic, total = _transistors(general)
    yield f"The general NPU has {logic:,} transistors of logic, and {total:,} with its scratchpad."
    example = {"shapes": EXAMPLES / "models" / "shapes.tflite"}
    files = models.files(bench.models) if bench.models else example
    yield table(HEADINGS, (_row(bench, general, name, file) for name, file in files.items()))


def _row(bench: Bench, general: Build, name: str, file: Path) -> Row:
    own, guest = bench.compile(file, *SIZES), bench.compile(file, "--npu", general.folder)
    sizes = _transistors(own)
    ratios = (f"{a / b:.2f}" for a, b in zip(_transistors(general), sizes, strict=True))
    return name, own.run()["cycles"], guest.run()["cycles"], sizes[0], *ratios


def _transistors(build: Build) -> tuple[int, int]:
    area = json.loads((build.folder / "report.json").read_bytes())["area"]
    return round(area["logic"]), round(area["total"])
