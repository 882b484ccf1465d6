"""Image classifiers of real size, on the fast model of an NPU that was made for none of them."""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import models
from benchmarks.measure import Bench, BenchError, Build, Row, execute, table

TFLITE = "mobilenet-v2.tflite"
FROM_THE_HUB = ("microsoft/resnet-18", "microsoft/resnet-50")
PEAK = 512
MODEL = ("--simulator", "model")
HEADINGS = (
    "Network", "Float model's top class", "Cycles (modelled)", "Of peak",
    "Ethos-U85 cycles (Vela's estimate)", "Compile CPU seconds", "Peak MiB", "Run CPU seconds",
)  # fmt: skip
NOTHING = "-"


def measure(bench: Bench) -> Iterator[str]:
    names = list(bench.networks or FROM_THE_HUB)
    if not bench.networks:
        if bench.models and (bench.models / TFLITE).is_file():
            names.insert(0, str(bench.models / TFLITE))
        else:
            yield f"Skipped MobileNetV2: name a folder that has `{TFLITE}` with `--models DIR`."
    if not bench.photos and (floats := [name for name in names if not name.endswith(".tflite")]):
        yield f"Skipped {', '.join(floats)}: name a folder of photographs with `--photos DIR`."
        names = [name for name in names if name not in floats]
    if names:
        npu = bench.compile("--ops", "builtin:int8", *models.NPU.split()).folder
        headings = (*HEADINGS, *["Cycles (RTL)"] * bench.rtl)
        yield table(headings, [_row(bench, npu, name) for name in names], text_columns=2)


def _row(bench: Bench, npu: Path, name: str) -> Row:
    folder, ethos = bench.folder(), NOTHING
    if name.endswith(".tflite"):
        build = bench.compile(name, "--npu", npu)
        runs, agreement = [build.timed_run(*MODEL)], NOTHING
        ethos = f"{models.vela_cycles(Path(name), folder):,}"
    else:
        # A child loads PyTorch, whose memory would otherwise count towards every compile's.
        execute(sys.executable, "-m", "benchmarks.from_the_hub", name, str(bench.photos), folder)
        quantised = "--quantize", "int8", "--calibration", str(folder / "samples.npy")
        build = bench.compile(folder / "model.pt2", "--npu", npu, *quantised)
        cases = sorted(folder.glob("case-*"))
        runs = [
            build.timed_run(*MODEL, "--input", case / "image.npy", "--output", case / "int8.npy")
            for case in cases
        ]
        agreement = f"{sum(map(_same_class, cases))} of {len(cases)}"
    figures, cost = runs[0][0], build.cost
    macs = sum(each["iterations"] for each in figures["layers"] if each["units"][0] == "matrix")
    return (
        Path(name).name, agreement, figures["cycles"], f"{macs / PEAK / figures['cycles']:.1%}",
        ethos, f"{cost.cpu_seconds:.0f}", cost.peak_mib,
        f"{median(run.cpu_seconds for _, run in runs):.1f}",
        *([_on_rtl(build)] if bench.rtl else []),
    )  # fmt: skip


def _same_class(case: Path) -> bool:
    return bool(np.load(case / "int8.npy").argmax() == np.load(case / "float.npy").argmax())


def _on_rtl(build: Build) -> int:
    """Both simulators must match the host, and so each other, on the same random inputs."""
    rtl, model = build.run(), build.run(*MODEL)
    if any(rtl[key] != model[key] for key in ("jobs", "dma_bytes")):
        raise BenchError(f"the model and the RTL differ in the jobs or bytes of {build.folder}")
    return int(rtl["cycles"])
