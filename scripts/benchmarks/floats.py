"""Float programs beside the core's soft floats, and the rate of an accumulation."""

from collections.abc import Iterator

from benchmarks import float_workloads as workloads
from benchmarks.measure import Bench, Row, each, table

NPU = ("--matrix", "4x4x1", "--lanes", "4", "--strict")
ADDER = ("--lanes", "1", "--set", "vector.stages=7", "--operands", "scratchpad", "--strict")
STEPS = 8192


def measure(bench: Bench) -> Iterator[str]:
    yield _programs(bench)
    yield _accumulations(bench)


def _programs(bench: Bench) -> str:
    layer = workloads.encoder_layer(16, 32, 4, 64)
    shared = bench.compile(bench.source(layer), *NPU).folder
    programs = {
        "GEMM 32x32x32": workloads.matmul(32, 32, 32),
        "GELU, 4,096 elements": workloads.elementwise(workloads.GELU, 4096),
        "softmax, 64x64": workloads.softmax(64, 64),
        "LayerNorm, 64x64": workloads.layer_norm(64, 64),
        "encoder layer, 16 tokens x 32, 4 heads, 64 hidden": layer,
    }

    def row(name: str) -> Row:
        source = bench.source(programs[name])
        build = bench.compile(source, "--npu", shared, "--strict")
        npu, core = build.run(), bench.compile(source, "--target", "cpu").run()
        speedup = f"{core['cycles'] / npu['cycles']:.0f}"
        return name, npu["jobs"], npu["cycles"], build.estimate or "", core["cycles"], speedup

    headings = ("Program", "Jobs", "Cycles", "Estimate", "Cycles on the core alone", "Speed-up")
    return table(headings, each(row, programs))


def _accumulations(bench: Bench) -> str:
    adder = bench.compile(bench.source(workloads.sums(8, 8)), *ADDER).folder

    def row(case: tuple[int, str]) -> Row:
        count, flags = case
        source = bench.source(workloads.sums(STEPS // count, count))
        build = bench.compile(source, "--npu", adder, *ADDER[-3:], *flags.split())
        cycles = build.run()["cycles"]
        return str(count), flags and f"`{flags}`", cycles, f"{cycles / STEPS:.2f}"

    cases = [(1, ""), (2, ""), (8, ""), (1, "--fast-math")]
    headings = ("Independent sums", "Flags", "Cycles", "Cycles a step")
    return table(headings, each(row, cases), text_columns=2)
