"""How long `npu-explore` takes from an empty cache, and how well its estimates rank."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks import models
from benchmarks.measure import EXAMPLES, Bench, Row, execute, table

HEADINGS = (
    "Source", "Designs", "Seconds", "CPU seconds", "Pairs in order: time", "Error",
    "Pairs in order: area", "Error",
)  # fmt: skip


def measure(bench: Bench) -> Iterator[str]:
    sources = [EXAMPLES / "alu.mlir"]
    sources += [models.files(bench.models)["resnet8"]] if bench.models else []
    yield table(HEADINGS, (_explored(bench, source) for source in sources))


def _explored(bench: Bench, source: Path) -> Row:
    folder, cache = bench.folder(), {"NPU_COMPILE_CACHE": str(bench.folder())}
    cost = execute("npu-explore", source, "-o", folder, env=cache)
    results = json.loads((folder / "results.json").read_bytes())
    row = [source.name, results["designs"], round(cost.seconds), round(cost.cpu_seconds)]
    for found in (results["agreement"][figure] for figure in ("microseconds", "area")):
        row.append(f"{found['in_order']} of {found['pairs']}")
        row.append(f"{found['least_error']:+.0%} to {found['greatest_error']:+.0%}")
    return row
