"""Our Snitch code beside xDSL's, on the same model and inside the same calling program."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import Literal

from benchmarks.measure import WORKERS, Bench, BenchError, Row, table

Sizes = tuple[int, ...]
Extensions = Literal["none", "ssr", "frep"]

# The published shapes, and a few that nothing divides evenly.
PLANES = [*product(range(4, 21, 4), repeat=2), (5, 7), (13, 17)]
PRODUCTS = [
    *product((1, 4, 8), range(4, 65, 4), [8]),
    *((1, 12, 12), (1, 16, 12), (1, 200, 5), (8, 64, 64), (5, 7, 3), (13, 17, 11)),
]
TITLES = {
    "fill": "fill",
    "sum": "add",
    "relu": "ReLU",
    "matmul": "matmul",
    "conv2d_d1_s1_3x3": "3x3 convolution",
    "pooling_nchw_max_d1_s2_3x3": "3x3 max pooling",
    "pooling_nchw_sum_d1_s2_3x3": "3x3 sum pooling",
}
STEPS: dict[Extensions, str] = {"none": "plain RISC-V", "ssr": "SSR", "frep": "SSR and FREP"}


def measure(bench: Bench) -> Iterator[str]:
    cases = [(name, s) for name in TITLES for s in (PRODUCTS if name == "matmul" else PLANES)]
    with ProcessPoolExecutor(WORKERS) as pool:
        cycles = dict(zip(cases, pool.map(_both, cases), strict=True))
        steps = list(pool.map(_ours, ["sum"] * 3, [(1, 128)] * 3, STEPS))
    rows = [
        _summary(title, {case: pair for case, pair in cycles.items() if case[0] == name})
        for name, title in TITLES.items()
    ]
    headings = (
        *("Kernel", "Shapes", "Speed-up, geometric mean", "Least", "Most"),
        *("Slowest shape", "Our cycles (modelled)", "xDSL's cycles (modelled)"),
    )
    yield table(headings, [*rows, (*_summary("all", cycles)[:5], "", "", "")])
    yield table(("Add, 128 x f64", "Cycles (modelled)"), zip(STEPS.values(), steps))


def _summary(title: str, cycles: dict[tuple[str, Sizes], tuple[int, int]]) -> Row:
    ratios = [theirs / ours for ours, theirs in cycles.values()]
    spread = (f"{value:.3f}" for value in (geometric_mean(ratios), min(ratios), max(ratios)))
    slowest = max(cycles, key=lambda case: cycles[case][1])
    return title, len(ratios), *spread, "x".join(map(str, slowest[1])), *cycles[slowest]


# These run in processes of their own, which may import the compiler.


def _both(case: tuple[str, Sizes]) -> tuple[int, int]:
    from benchmarks import snitch_harness as harness
    from benchmarks.snitch_kernels import KERNELS

    name, sizes = case
    kernel = KERNELS[name](*sizes)
    with tempfile.TemporaryDirectory() as scratch:
        executable = harness.link(kernel, Path(scratch), harness.xdsl_assembly(kernel))
        return _ours(name, sizes), harness.cycles(kernel, executable)


def _ours(name: str, sizes: Sizes, extensions: Extensions = "frep") -> int:
    from benchmarks import snitch_harness as harness
    from benchmarks.snitch_kernels import KERNELS
    from npu_compile import CompileError

    kernel = KERNELS[name](*sizes)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            library = harness.our_library(kernel, Path(scratch), extensions)
            return harness.cycles(kernel, harness.link(kernel, Path(scratch), objects=[library]))
        except CompileError as failure:
            raise BenchError(f"{name} {sizes}: {str(failure).removeprefix('error: ')}") from None
