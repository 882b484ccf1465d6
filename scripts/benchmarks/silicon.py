"""Period, area and energy in the open library, beside one registered int8 multiply-accumulate."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import float_workloads, models
from benchmarks.measure import EXAMPLES, Bench, BenchError, Row, execute, table

DESIGNS = {
    "small": "--matrix 4x4x4 --lanes 4 --set memory.bus_bits=128 --set scratchpad.kib=64",
    "large": models.NPU,
    "float": "--matrix 4x4x1 --lanes 4 --set memory.bus_bits=128 --set scratchpad.kib=64",
}
HARDWARE = (
    "Design", "Period, ns", "In baselines", "Logic, mm²", "In baselines", "Matrix array's share",
    "SRAM, mm² (modelled)", "PEs mapped",
)  # fmt: skip
RUNS = (
    "Design", "Program", "Cycles", "µs", "Inferences a second", "µJ (estimated)",
    "Of that, main memory", "pJ a useful MAC",
)  # fmt: skip


def measure(bench: Bench) -> Iterator[str]:
    unit = json.loads(execute(sys.executable, "-m", "benchmarks.baseline").stdout)
    hardware: list[Row] = [
        ("baseline", f"{unit['period_ns']:.2f}", 1, f"{unit['um2'] / 1e6:.3f}", 1, "", "", "")
    ]
    runs: list[Row] = [("baseline", "random operands", *[""] * 5, f"{unit['picojoules']:.1f}")]
    for design in bench.designs or DESIGNS:
        program, source = _program(bench, design)
        print(f"synthesising the {design} design, which takes minutes", file=sys.stderr)
        build = bench.compile(source, *DESIGNS[design].split(), "--timing")
        report = json.loads((build.folder / "report.json").read_bytes())
        hardware.append((design, *_hardware(report, unit)))
        runs.append((design, program, *_run(report, build.run())))
    yield table(HARDWARE, hardware)
    yield table(RUNS, runs, text_columns=2)


def _program(bench: Bench, design: str) -> tuple[str, Path]:
    if design == "float":
        return "f32 encoder layer", bench.source(float_workloads.encoder_layer(16, 32, 4, 64))
    if bench.models:
        return "resnet8", models.files(bench.models)["resnet8"]
    return "shapes", EXAMPLES / "models" / "shapes.tflite"


def _hardware(report: dict[str, Any], unit: dict[str, float]) -> Row:
    period, area = report["timing"]["period_ns"], report["area"]
    array = sum(block["logic"] for block in area["blocks"] if block["name"] == "matrix array")
    return (
        f"{period:.2f}",
        f"{period / unit['period_ns']:.2f}",
        f"{area['logic'] / 1e6:.2f}",
        round(area["logic"] / unit["um2"]),
        f"{array / area['logic']:.0%}",
        f"{(area['total'] - area['logic']) / 1e6:.2f}",
        "once" if report["timing"]["mapped_once"] else "in place",
    )


def _run(report: dict[str, Any], run: dict[str, Any]) -> Row:
    found = run["estimates"]
    if not found["energy"]:
        raise BenchError("npu-run estimated no energy; run it by itself to see why")
    outside = next(each for each in found["energy"] if each["name"] == "main memory")
    macs = sum(op["work"] or 0 for op in report["ops"] if op["unit"] == "matrix")
    return (
        run["cycles"],
        f"{found['microseconds']:,.1f}",
        round(found["inferences_per_second"]),
        f"{found['microjoules']:,.1f}",
        f"{outside['microjoules']:,.1f}",
        f"{1e6 * found['microjoules'] / macs:.1f}" if macs else "",
    )
