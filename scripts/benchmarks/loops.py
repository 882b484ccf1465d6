"""Kernels in Python: the examples with their schedules, and PolyBench against the core."""

import json
import sys
from collections.abc import Iterator
from statistics import geometric_mean

from benchmarks.measure import EXAMPLES, Bench, Row, each, execute, table

SCHEDULES = (
    ("blur.py", "blur"),
    ("blur.py", "tiled"),
    ("convolution.py", "convolution"),
    ("convolution.py", "line_buffer"),
    ("gemm.py", "row_wise"),
    ("gemm.py", "systolic"),
)


def measure(bench: Bench) -> Iterator[str]:
    def row(example: tuple[str, str]) -> Row:
        file, entry = example
        run = bench.compile(EXAMPLES / "kernels" / file, "--entry", entry, "--strict").run()
        return f"`{file}`", f"`{entry}`", run["jobs"], run["dma_bytes"], run["cycles"]

    headings = "`examples/kernels/`", "`--entry`", "Jobs", "DMA bytes", "Cycles"
    yield table(headings, each(row, SCHEDULES), text_columns=2)
    lines = execute(sys.executable, "-m", "benchmarks.polybench").stdout.splitlines()
    runs = [json.loads(line) for line in lines]
    gains = [run["core"] / run["cycles"] for run in runs]
    rows = [
        (run["name"], run["jobs"], run["cycles"], run["core"], f"{gain:,.1f}")
        for run, gain in zip(runs, gains, strict=True)
    ]
    rows.append(("geometric mean", "", "", "", f"{geometric_mean(gains):,.1f}"))
    yield table(("Kernel", "Jobs", "Modelled cycles", "On the core alone", "Speed-up"), rows)
