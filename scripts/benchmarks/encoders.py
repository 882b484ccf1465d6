"""all-MiniLM-L6-v2, from its float weights to int8, on the fast model."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measure import Bench, Build, Row, each, execute, table
from benchmarks.models import NPU

INPUTS = ("input_ids", "attention_mask", "token_type_ids")
TOKENS, LAYERS, WIDTH = 128, 6, 384
# A layer has four square products, two that are four times as wide, and the attention's two.
MACS = LAYERS * TOKENS * WIDTH * (12 * WIDTH + 2 * TOKENS)
PEAK = 512
HEADINGS = (
    "From", "NPU", "Cycles (model)", "Of peak", "On the core (estimate)", "Least cosine",
    "Compile CPU seconds", "Peak MiB",
)  # fmt: skip


def measure(bench: Bench) -> Iterator[str]:
    folder = bench.folder()
    execute(sys.executable, "-m", "benchmarks.encoder_files", folder)
    general = bench.compile("--ops", "builtin:int8", *NPU.split()).folder
    cases = [("ONNX", general), ("PyTorch", general), ("PyTorch", None)]
    yield table(HEADINGS, each(lambda case: row(bench, folder, *case), cases), text_columns=2)


def row(bench: Bench, folder: Path, framework: str, general: Path | None) -> Row:
    source = folder / ("model.onnx" if framework == "ONNX" else "model.pt2")
    flags: list[str | Path] = ["--npu", general] if general else [*NPU.split()]
    for name in INPUTS:
        flags += ["--shape", f"{name}=1x{TOKENS}", "--calibration", folder / f"{name}.npy"]
    build = bench.compile(source, "--quantize", "int8", *flags)
    runs = [_run(build, case) for case in sorted(folder.glob("case*"))]
    cycles, report = (
        max(n for n, _ in runs),
        json.loads((build.folder / "report.json").read_bytes()),
    )
    return (
        framework,
        "`builtin:int8`" if general else "its own",
        cycles,
        f"{MACS / PEAK / cycles:.1%}",
        f"{report['estimate']['core_cycles'] / cycles:.2%}",
        f"{min(cosine for _, cosine in runs):.3f}",
        f"{build.cost.cpu_seconds:.0f}",
        build.cost.peak_mib,
    )


def _run(build: Build, case: Path) -> tuple[int, float]:
    """The cycles, and the cosine between the sentence's embedding and the float model's."""
    result = build.folder / "states.npy"
    arrays = [word for name in INPUTS for word in ("--input", case / f"{name}.npy")]
    done = execute(
        "npu-run", build.folder, "--simulator", "model", "--json", *arrays, "--output", result
    )
    shown = np.load(case / "attention_mask.npy").astype(bool)
    got, want = (np.load(file)[shown].mean(axis=0) for file in (result, case / "states.npy"))
    cosine = got @ want / np.linalg.norm(got) / np.linalg.norm(want)
    return json.loads(done.stdout)["cycles"], float(cosine)
