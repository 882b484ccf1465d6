"""The area and depth of merged PEs, beside PEs that share no unit."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean

from benchmarks.measure import EXAMPLES, WORKERS, Bench, BenchError, table

HEADINGS = ("Set", "Kernels", "Transistors", "Unshared", "Ratio", "Depth", "Unshared depth")


def measure(bench: Bench) -> Iterator[str]:
    files = sorted((EXAMPLES / "opsets").glob("*.mlir"))
    with ProcessPoolExecutor(WORKERS) as pool:
        sets = dict(zip(files, pool.map(_synthesised, files), strict=True))
    ratios = {file: merged / apart for file, (_, merged, apart, *_) in sets.items()}
    rows = [(file.stem, *row[:3], f"{ratios[file]:.2f}", *row[3:]) for file, row in sets.items()]
    mean = ("geometric mean", "", "", "", f"{geometric_mean(ratios.values()):.2f}", "", "")
    yield table(HEADINGS, [*rows, mean])


def _synthesised(file: Path) -> tuple[int, ...]:
    """Runs in a process of its own, which may import the compiler."""
    from benchmarks.pe_area import compare
    from npu_compile import CompileError

    try:
        (row,) = compare([file])
    except CompileError as failure:
        raise BenchError(str(failure).removeprefix("error: ")) from None
    merged, apart = row.merged, row.unshared
    return row.kernels, merged.transistors, apart.transistors, merged.depth, apart.depth
