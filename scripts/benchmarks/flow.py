"""Small programs beside the core alone, and how long a newcomer waits."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import workloads
from benchmarks.measure import EXAMPLES, Bench, Row, each, table

ALU = EXAMPLES / "alu.mlir"
REPEATS = 3


def measure(bench: Bench) -> Iterator[str]:
    add, blend = map(bench.source, (workloads.add(128, "i64"), workloads.blend((224, 224, 3))))
    cases = [
        ("ALU example", ALU, "--no-fuse"),
        ("ALU example", ALU, ""),
        ("add, 128 x i64", add, "--lanes 4 --operands scratchpad"),
        ("alpha blend, 224x224x3", blend, "--lanes 16"),
    ]
    headings = ("Program", "Flags", "Jobs", "Cycles", "Cycles on the core alone", "Speed-up")
    yield table(headings, each(lambda case: _beside_the_core(bench, *case), cases), text_columns=2)
    yield table(("ALU example", "Seconds", "CPU seconds"), _waits(bench))


def _beside_the_core(bench: Bench, name: str, source: Path, flags: str) -> Row:
    ours = bench.compile(source, "--strict", *flags.split()).run()
    core = bench.compile(source, "--target", "cpu").run()["cycles"]
    cycles = ours["cycles"]
    return name, flags and f"`{flags}`", ours["jobs"], cycles, core, f"{core / cycles:.1f}"


def _waits(bench: Bench) -> Iterator[Row]:
    cache = {"NPU_COMPILE_CACHE": str(bench.folder())}
    first = bench.compile(ALU, "--run", env=cache).cost
    yield "compile and run, from an empty cache", f"{first.seconds:.1f}", f"{first.cpu_seconds:.1f}"
    warm = [bench.compile(ALU, env=cache).cost for _ in range(REPEATS)]
    seconds, cpu = median(c.seconds for c in warm), median(c.cpu_seconds for c in warm)
    yield f"compile, with a warm cache (median of {REPEATS})", f"{seconds:.1f}", f"{cpu:.1f}"
