"""How near single kernels come to the hardware's peak, and the compiler's estimate to the RTL."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks import workloads
from benchmarks.measure import Bench, Row, each, ops, table

SHARED = "--matrix 8x8x8 --lanes 16"
MACS, BUS_BYTES = 8 * 8 * 8, 64  # a cycle
STREAM = 1 << 18

HEADINGS = ("Kernel", "Limit", "Least cycles", "Cycles", "Of peak", "Estimate", "Error")


@dataclass(frozen=True)
class Kernel:
    name: str
    source: Path
    limit: str  # the part of the hardware whose peak allows no fewer cycles than `least`
    least: int
    flags: str  # for an NPU of its own; if there are none, it runs on the shared one


def measure(bench: Bench) -> Iterator[str]:
    kernels = list(_kernels(bench))
    shared = bench.compile(*ops(k.source for k in kernels if not k.flags), *SHARED.split()).folder
    yield table(HEADINGS, each(lambda k: _row(bench, k, shared), kernels), text_columns=2)


def _kernels(bench: Bench) -> Iterator[Kernel]:
    def kernel(name: str, text: Iterable[str], limit: str, least: int, flags: str = "") -> Kernel:
        return Kernel(name, bench.source(text), limit, least, flags)

    for n in (128, 256):
        yield kernel(f"GEMM {n}x{n}x{n}", workloads.matmul(n, n, n), "array", n**3 // MACS)
    text = workloads.dense_layers(1, 256, 256)
    yield kernel("GEMM 256x256x256, requantised", text, "array", 256**3 // MACS)
    text, macs = workloads.convolution(34, 32, 32), 32 * 32 * 9 * 32 * 32
    yield kernel("3x3 convolution, 34x34x32 to 32", text, "array", macs // MACS)
    text = workloads.depthwise(34, 32)  # writing its sums takes longer than its few MACs
    yield kernel("3x3 depthwise, 34x34x32", text, "bus", 32 * 32 * 32 * 4 // BUS_BYTES)
    text, macs = workloads.matmul(16, 16, 64, batch=[64]), 64 * 16 * 16 * 64
    yield kernel("64 matmuls of 16x16x64", text, "array", macs // MACS)
    text = workloads.matvec(2048, 1024)
    yield kernel("matrix-vector, 2048x1024 constant", text, "bus", 2048 * 1024 // BUS_BYTES)
    name = f"add, {STREAM:,} x i32"
    yield kernel(f"{name}, 16 lanes", workloads.add(STREAM, "i32"), "bus", STREAM * 8 // BUS_BYTES)
    yield kernel(
        f"{name}, 4 lanes", workloads.add(STREAM, "i32"), "lanes", STREAM // 4, "--lanes 4"
    )
    for dataflow, shape in (("output-stationary", "8x8x1"), ("weight-stationary", "1x8x8")):
        name, text = f"GEMM 64x64x64, {dataflow} {shape}", workloads.matmul(64, 64, 64)
        flags = f"--matrix {shape} --set matrix.dataflow={dataflow}"
        yield kernel(name, text, "array", 64**3 // (8 * 8), flags)


def _row(bench: Bench, kernel: Kernel, shared: Path) -> Row:
    hardware: list[str | Path] = [*kernel.flags.split()] or ["--npu", shared]
    build = bench.compile(kernel.source, "--strict", *hardware)
    cycles, estimate = build.run()["cycles"], build.estimate
    expected = (estimate, f"{estimate / cycles - 1:+.1%}") if estimate else ("", "")
    return (
        kernel.name,
        kernel.limit,
        kernel.least,
        cycles,
        f"{kernel.least / cycles:.1%}",
        *expected,
    )
