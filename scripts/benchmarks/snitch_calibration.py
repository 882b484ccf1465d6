"""Fits the Snitch model's free delays to cycles that were measured on RTL for xDSL's code.

    scripts/measure snitch_calibration FILE

FILE is results/kernels.all.csv of opencompl/riscv-paper-experiments, or any table with the columns
kernel, shape and cycles. Every third shape of each kernel is fitted, and the others judge the fit.
"""

import csv
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import mean, median

from benchmarks import snitch_harness as harness
from benchmarks.measure import Row, parser_of, table
from benchmarks.snitch_kernels import KERNELS, Kernel
from npu_compile.simulation.snitch import Delays

CHOICES = {
    "line_bytes": (32, 64),
    "miss": range(4, 25, 2),
    "multiply": range(2, 8),
    "offload": (1, 2, 3),
    "call": range(9),
}


@dataclass(frozen=True)
class Case:
    name: str
    kernel: Kernel
    executable: Path
    published: int
    fitted: bool

    def error(self, delays: Delays) -> float:
        return abs(harness.cycles(self.kernel, self.executable, delays) / self.published - 1)


def published(path: Path) -> dict[tuple[str, tuple[int, ...]], int]:
    """The cycles of the f64 kernels, by name and sizes."""
    found = {}
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            name, shape = row.get("kernel") or row["test"], row.get("shape") or row["params"]
            *sizes, element = shape.split("x")
            if name in KERNELS and element == "f64" and row.get("impl") in (None, "linalg_xdsl"):
                found[name, tuple(map(int, sizes))] = int(row["cycles"])
    return dict(sorted(found.items()))


def cases(path: Path, scratch: Path) -> Iterator[Case]:
    for number, ((name, sizes), cycles) in enumerate(published(path).items()):
        kernel, folder = KERNELS[name](*sizes), Path(tempfile.mkdtemp(dir=scratch))
        executable = harness.link(kernel, folder, harness.xdsl_assembly(kernel))
        yield Case(name, kernel, executable, cycles, fitted=number % 3 == 0)


def fit(known: Sequence[Case]) -> Delays:
    """One delay at a time, for as long as the mean error falls."""
    errors: dict[Delays, float] = {}

    def error(delays: Delays) -> float:
        if delays not in errors:
            errors[delays] = mean(case.error(delays) for case in known)
        return errors[delays]

    best, before = Delays(), None
    while best != before:
        before = best
        for name, values in CHOICES.items():
            best = min([best, *(replace(best, **{name: value}) for value in values)], key=error)
    return best


def judge(unseen: Sequence[Case], delays: Delays) -> Iterator[Row]:
    errors = [(case.name, case.error(delays)) for case in unseen]
    for name in (*KERNELS, "all"):
        if some := [error for kernel, error in errors if name in (kernel, "all")]:
            yield name, len(some), f"{median(some):.1%}", f"{max(some):.1%}"


def main() -> None:
    parser = parser_of("snitch_calibration", __doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--fit", action="store_true", help="else the delays in use are judged")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        every = list(cases(options.file, Path(scratch)))
        delays = fit([case for case in every if case.fitted]) if options.fit else Delays()
        print({name: value for name, value in asdict(delays).items() if name in CHOICES})
        rows = judge([case for case in every if not case.fitted], delays)
        print(table(("Kernel", "Shapes not fitted", "Median error", "Largest error"), rows))


if __name__ == "__main__":
    main()
