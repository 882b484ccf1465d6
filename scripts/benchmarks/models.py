"""MLPerf Tiny on the RTL, beside Vela's estimate for Arm's Ethos-U85 with as many MACs."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.measure import Bench, Row, each, execute, ops, table

VARIABLE = "NPU_BENCH_MODELS"
NAMES = ("ad01", "kws", "resnet8", "vww")
NPU = "--matrix 8x8x8 --lanes 16 --set scratchpad.kib=256"
ETHOS = (
    "--accelerator-config ethos-u85-512 --config Arm/vela.ini"
    " --system-config Ethos_U85_SYS_DRAM_Mid --memory-mode Sram_Only"
)
HEADINGS = (
    "Model", "Cycles (RTL)", "Ethos-U85 cycles (Vela's estimate)", "Ratio", "Compile CPU seconds",
    "Peak MiB",
)  # fmt: skip


def files(folder: Path) -> dict[str, Path]:
    return {name: folder / f"{name}.tflite" for name in NAMES}


def measure(bench: Bench) -> Iterator[str]:
    if bench.models is None:
        yield f"Skipped: name the MLPerf Tiny models' folder with `--models DIR` or `{VARIABLE}`."
        return
    models = files(bench.models)
    *others, last = models.values()
    cases: list[tuple[str, Path, Sequence[Path]]] = [(n, file, ()) for n, file in models.items()]
    cases.append((f"{last.stem}, on an NPU made from the other three", last, others))
    yield table(HEADINGS, each(lambda case: _row(bench, *case), cases))


def _row(bench: Bench, name: str, model: Path, made_from: Sequence[Path]) -> Row:
    build = bench.compile(model, *ops(made_from), *NPU.split())
    cycles, ethos, cost = build.run()["cycles"], vela_cycles(model, bench.folder()), build.cost
    return name, cycles, ethos, f"{cycles / ethos:.2f}", f"{cost.cpu_seconds:.1f}", cost.peak_mib


def vela_cycles(model: Path, folder: Path) -> int:
    execute("vela", model, *ETHOS.split(), "--output-dir", folder)
    (summary,) = folder.glob("*_summary_*.csv")
    (row,) = csv.DictReader(summary.read_text().splitlines())
    return round(float(row["cycles_total"]))
