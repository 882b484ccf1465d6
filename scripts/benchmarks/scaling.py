"""How the cost of a compile grows with a workload ten times as large."""

from collections.abc import Iterator

from benchmarks import workloads
from benchmarks.measure import Bench, table

FLAGS = ("--matrix", "8x8x8", "--lanes", "8", "--strict")


def measure(bench: Bench) -> Iterator[str]:
    cases = {
        "matrix-vector, 3.2 MB of weights": workloads.matvec(1600, 2000),
        "matrix-vector, 32 MB of weights": workloads.matvec(8000, 4000),
        "dense layers, 20 operations": workloads.dense_layers(10, 16, 64),
        "dense layers, 200 operations": workloads.dense_layers(100, 16, 64),
    }
    costs = {name: bench.compile(bench.source(text), *FLAGS).cost for name, text in cases.items()}
    rows = [(name, f"{cost.cpu_seconds:.1f}", cost.peak_mib) for name, cost in costs.items()]
    yield table(("Program", "CPU seconds", "Peak MiB"), rows)
