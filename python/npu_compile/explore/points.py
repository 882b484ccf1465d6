"""A design, and what is known of it."""

from collections.abc import Iterable
from math import prod

from pydantic import BaseModel, ConfigDict, computed_field

from npu_compile.hardware.area.model import TRANSISTORS_PER_BIT
from npu_compile.support.errors import CompileError, Location
from npu_compile.target.architecture import Architecture

Dataflow = str | tuple[tuple[int, ...], ...]
Shape = tuple[int, int, int]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Candidate(Frozen):
    """A design to try, with a value on each axis. The axes of an absent engine are None."""

    lanes: int | None
    shape: Shape | None
    dataflow: Dataflow | None
    kib: int
    fuse: bool
    bus_bits: int | None = None  # This and `depth` are None if the shared architecture sets them.
    depth: int | None = None

    @property
    def macs(self) -> int:
        return prod(self.shape or ())

    @property
    def array(self) -> str:
        return "x".join(map(str, self.shape or ()))

    @property
    def flow(self) -> str:
        return "custom" if isinstance(self.dataflow, tuple) else self.dataflow or ""

    @property
    def name(self) -> str:
        lanes = f"lanes{self.lanes}" if self.lanes else ""
        flow = "" if self.flow == "broadcast" else self.flow
        bus = f"bus{self.bus_bits}" if self.bus_bits else ""
        depth = f"depth{self.depth}" if self.depth else ""
        fusion = "" if self.fuse else "unfused"
        return "-".join(
            filter(None, (lanes, self.array, flow, f"{self.kib}kib", bus, depth, fusion))
        )

    def applied_to(self, base: Architecture) -> Architecture:
        tree = base.model_dump()
        tree["scratchpad"]["kib"] = self.kib
        if self.bus_bits:
            tree["memory"]["bus_bits"] = self.bus_bits
        if self.depth:
            tree["pipeline"]["depth"] = self.depth
        if self.lanes:
            tree["vector"]["lanes"] = self.lanes
        if self.dataflow:
            tree["matrix"] |= {"shape": self.array, "dataflow": as_setting(self.dataflow)}
        return Architecture.model_validate(tree)


class Figures(Frozen):
    cycles_by_source: tuple[int, ...]
    period_ns: float  # It is modelled, unless the exploration times what it measures.
    logic: int  # This and `memory` are in transistors.
    memory: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cycles(self) -> int:
        """The sum over one run of each source."""
        return sum(self.cycles_by_source)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def microseconds(self) -> float:
        return round(self.cycles * self.period_ns / 1000, 6)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def area(self) -> int:
        return self.logic + self.memory


class Estimated(Figures):
    whole: bool  # If False, the cycles leave out the core's work or a data-dependent loop.


class Measured(Figures):
    depth: int  # The longest path within a module has so many gates.
    npu_id: int


class Failure(Frozen):
    reason: str
    location: Location | None = None
    remedy: str = ""
    mismatch: bool = False  # It ran, and its results differ from the host's.

    def as_error(self, context: str = "") -> CompileError:
        return CompileError(context + self.reason, self.location, self.remedy)


class Point(Frozen):
    design: Candidate
    estimated: Estimated | None = None
    measured: Measured | None = None
    failure: Failure | None = None

    def knowing(self, result: Estimated | Measured | Failure) -> "Point":
        return self.model_copy(update={type(result).__name__.lower(): result})


def as_setting(dataflow: Dataflow) -> str | list[list[int]]:
    return dataflow if isinstance(dataflow, str) else list(map(list, dataflow))


def front_of(points: Iterable[Point], budget: int | None) -> list[Point]:
    """The measured points within the budget that no other beats, smallest first."""
    fitting = [(p.measured, p) for p in points if p.measured and fits(p.measured, budget)]
    front: list[tuple[Measured, Point]] = []
    for figures, point in sorted(fitting, key=lambda pair: (pair[0].area, pair[0].microseconds)):
        if not front or figures.microseconds < front[-1][0].microseconds:
            front.append((figures, point))
    return [point for _, point in front]


def fits(figures: Figures, budget: int | None) -> bool:
    return budget is None or figures.area <= budget


def memory_transistors(kib: int) -> int:
    return TRANSISTORS_PER_BIT * 8 * 1024 * kib


def briefly(number: float) -> str:
    """Writes three digits and a suffix: "950", "27.8k", "1.23M"."""
    rounded = float(f"{number:.3g}")
    for suffix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if rounded >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:g}"
