"""The work that is handed out. A task carries all its inputs, so any machine can do it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TypeVar

from npu_compile import driver, simulation
from npu_compile.dialects.base import context
from npu_compile.dialects.elements import storage_bits
from npu_compile.dialects.syntax import parse
from npu_compile.explore.period import modelled_period
from npu_compile.explore.points import Candidate, Estimated, Failure, Measured, memory_transistors
from npu_compile.explore.sources import Source
from npu_compile.explore.space import Pes
from npu_compile.hardware.area.estimate import estimate as estimate_area
from npu_compile.hardware.area.measure import measure as measure_area
from npu_compile.hardware.generate import outline
from npu_compile.pe.dialect import read_engines
from npu_compile.support.errors import CompileError, internal_error
from npu_compile.support.resources import LIB, PACKAGE
from npu_compile.target.architecture import Architecture
from npu_compile.target.existing import load_npu
from npu_compile.toolchain import flat, llvm, verilator, yosys
from npu_compile.toolchain.cache import digest
from npu_compile.toolchain.technologies import Liberty

T = TypeVar("T")

_PACKAGES = (
    *("torch-mlir", "circt", "pycde", "ziglang", "pythondata-cpu-ibex"),
    *("numpy", "ml-dtypes", "z3-solver"),
)


@dataclass(frozen=True)
class Workload:
    """The inputs that all designs share."""

    sources: tuple[Source, ...]
    base: Architecture = field(default_factory=Architecture)
    strict: bool = False
    fast_math: bool = False
    operands: Literal["main", "scratchpad"] = "main"
    timer: str = ""  # If measured designs are timed, this is what `timer` gave.
    ops: tuple[str, ...] = ()


def timer() -> str:
    """All that a timed period depends on, besides `tools`. A missing part is an error."""
    return f"{flat.STA.find().version} with the library {digest([Liberty.open_library().data])}"


def merge(workload: Workload, fuse: bool) -> Pes:
    with _requests(workload, workload.base, fuse) as (first, *others):
        also = tuple(other.source for other in others if other.source and not workload.ops)
        ops = tuple(map(Path, workload.ops))
        text = driver.compile_to(replace(first, ops=ops, also=also), "phs-aggregate")
    with context():
        engines = read_engines(parse(text))
    widest = max(engines["combine"].streams) if "combine" in engines else None
    return Pes(
        text=text,
        has_vector="vector" in engines,
        matrix_bytes=storage_bits(widest) // 8 if widest else None,
    )


def estimate(workload: Workload, pes: Pes, design: Candidate) -> Estimated:
    architecture = design.applied_to(workload.base)
    with _requests(workload, architecture, design.fuse) as requests:
        forecasts = [driver.forecast(replace(each, pes=pes.text)) for each in requests]
    return Estimated(
        cycles_by_source=tuple(each.cycles for each in forecasts),
        period_ns=modelled_period(architecture.pipeline.depth, forecasts[0].pe_depth),
        logic=round(estimate_area(forecasts[0].npu).logic),
        memory=memory_transistors(design.kib),
        whole=all(each.whole for each in forecasts),
    )


def measure(workload: Workload, pes: Pes, design: Candidate) -> Measured | Failure:
    architecture, cycles, library = design.applied_to(workload.base), [], None
    if workload.timer:
        check_tools({"OpenSTA": workload.timer}, {"OpenSTA": timer()})
        library = Liberty.open_library()
    with _requests(workload, architecture, design.fuse) as requests:
        first, *others = requests
        clock = driver.compile(replace(first, pes=pes.text, timing=library)).timing
        for other in others:
            driver.compile(replace(other, npu=first.output))
        for source, request in zip(workload.sources, requests, strict=True):
            run = simulation.run(request.output, energy=False)
            if run.mismatches:
                return Failure(reason=f"for {source.name}, {run.mismatches[0]}", mismatch=True)
            cycles.append(run.cycles)
        area = measure_area(first.output / "hw")
        npu_id = load_npu(first.output).description.id
    return Measured(
        cycles_by_source=tuple(cycles),
        period_ns=clock.period_ns if clock else _period(pes, architecture),
        logic=round(area.logic),
        memory=memory_transistors(design.kib),
        depth=round(area.depth or 0),
        npu_id=npu_id,
    )


def _period(pes: Pes, architecture: Architecture) -> float:
    with context():
        _, pe_depth = outline(parse(pes.text), architecture)
    return modelled_period(architecture.pipeline.depth, pe_depth)


@contextmanager
def _requests(
    workload: Workload, architecture: Architecture, fuse: bool
) -> Iterator[list[driver.Request]]:
    """Yields a request for each source, in a temporary folder."""
    with TemporaryDirectory(prefix="npu-explore-") as scratch:
        yield [
            driver.Request(
                source=source.written_to(Path(scratch, f"source{number}")),
                output=Path(scratch, f"output{number}"),
                architecture=architecture,
                fuse=fuse,
                strict=workload.strict,
                fast_math=workload.fast_math,
                operands=workload.operands,
            )
            for number, source in enumerate(workload.sources)
        ]


@cache
def compiler() -> str:
    """A hash of npu-compile itself: its version number does not follow every edit."""
    kinds = ("*.py", "*.mlir", "*.json")  # The area estimate's weights are JSON.
    files = {path for kind in kinds for path in PACKAGE.rglob(kind)} - set(LIB.rglob("*"))
    library = (path for path in LIB.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return digest([*sorted(files), *sorted(library)])


@cache
def tools() -> dict[str, str]:
    """All that a result depends on, besides the task. A missing program is an error."""
    verilator.CXX.find()
    found = {
        "npu-compile": compiler(),
        "verilator": verilator.VERILATOR.find().version,
        "yosys": yosys.YOSYS.find().version,
    }
    with suppress(CompileError):  # Zig's back end stands in for a missing llc.
        found["llc"] = llvm.LLC.find().version
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def check_tools(expected: dict[str, str], found: dict[str, str]) -> None:
    for name in sorted(expected | found):
        if (one := expected.get(name, "absent")) != (other := found.get(name, "absent")):
            raise CompileError(
                f"{name} is not the same everywhere: {one} in one place, and {other} in another",
                remedy="install the same npu-compile and tools on every machine, and run again",
            )


def attempt(task: Callable[[], T], expected: dict[str, str]) -> T | Failure:
    """Runs a task in a worker. A design's fault becomes a result, but a machine's is raised."""
    check_tools(expected, tools())
    try:
        return task()
    except OSError:
        raise
    except Exception as cause:
        error = cause if isinstance(cause, CompileError) else internal_error(cause)
        return Failure(reason=error.message, location=error.location, remedy=error.remedy)
