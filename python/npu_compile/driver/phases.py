"""The one table that orders all phases, and the list of all passes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from npu_compile.dialects.passes import Pass
from npu_compile.driver.request import Request
from npu_compile.frontend.normalise import Normalise
from npu_compile.frontend.tosa import LowerTosa
from npu_compile.hardware.generate import PhsToHw
from npu_compile.hardware.supported import LinalgToPhs
from npu_compile.lowering.allocate import Allocate
from npu_compile.lowering.bufferize import Bufferize
from npu_compile.lowering.codegen.lower import LowerToLlvm
from npu_compile.lowering.codegen.split import SplitEntry
from npu_compile.lowering.fuse_for_core import FuseForCore
from npu_compile.lowering.streams import LinalgToStream
from npu_compile.npu.dispatch import Dispatch
from npu_compile.npu.flags import PlaceFlags
from npu_compile.npu.operands import OperandsOnChip
from npu_compile.npu.plan.plan_tiles import PlanTiles
from npu_compile.npu.schedule import ChooseUnits
from npu_compile.npu.straighten.rewrite import Straighten
from npu_compile.npu.to_runtime import StreamToRuntime
from npu_compile.npu.unchanged_registers import SkipUnchangedRegisters
from npu_compile.pe.aggregate import PhsAggregate
from npu_compile.snitch.allocate_registers import AllocateRegisters
from npu_compile.snitch.assembly import SnitchToAssembly
from npu_compile.snitch.dispatch import SnitchDispatch
from npu_compile.snitch.division import DivideInSoftware
from npu_compile.snitch.first_values import FuseFirstValues
from npu_compile.snitch.fuse import FuseForSnitch
from npu_compile.snitch.inline_runtime import InlineRuntime
from npu_compile.snitch.scratchpad import PlaceInScratchpad
from npu_compile.snitch.select import SelectInstructions
from npu_compile.snitch.split import SplitJobs
from npu_compile.snitch.to_runtime import StreamToSnitch
from npu_compile.target.architecture import Target
from npu_compile.target.description import Npu

# A compile follows "source", then "hardware" if it makes an NPU, and then its target's track.
Track = Literal["source", "hardware"] | Target


@dataclass(frozen=True)
class Given:
    """What the options of the passes come from."""

    request: Request
    description: Npu | None = None
    quick: bool = False  # The planner tries fewer tiles.
    as_written: bool = False  # No rewrite gives an operation other loops or operands.

    @property
    def npu(self) -> Npu:
        assert self.description is not None, 'only the track "npu" has one'
        return self.description


class Phase(NamedTuple):
    track: Track
    name: str  # `--compile-to` takes this.
    passes: Callable[[Given], list[Pass]]


def _normalise(given: Given) -> list[Pass]:
    request = given.request
    return [Normalise(fast_math=request.fast_math), ChooseUnits(request.schedule, given.as_written)]


def _supported(given: Given) -> list[Pass]:
    request = given.request
    return [
        Straighten(),
        LinalgToPhs(request.fuse, request.strict, architecture=request.architecture),
    ]


def _plan(given: Given) -> list[Pass]:
    """Upstream's bufferization knows nothing of streams, so it comes before them."""
    request, npu = given.request, given.npu
    on_chip = [OperandsOnChip(npu)] if request.operands == "scratchpad" else []
    return [Bufferize(), *on_chip, PlanTiles(npu, request.strict, request.schedule, given.quick)]


def _streams(given: Given) -> list[Pass]:
    """Buffers share main memory, so flags are placed once every address is known."""
    return [LinalgToStream(), Allocate(given.npu.memory.mib), PlaceFlags(given.npu)]


def _snitch_dispatch(given: Given) -> list[Pass]:
    request = given.request
    return [
        FuseForSnitch(request.fuse, request.fast_math),
        Bufferize(),
        SnitchDispatch(request.extensions != "none", request.strict, request.fast_math),
    ]


def _snitch_select(given: Given) -> list[Pass]:
    """Splitting adds buffers, so it comes before they are placed."""
    return [SelectInstructions(given.request.fast_math), SplitJobs(), PlaceInScratchpad()]


PHASES = (
    # The importers do this one, and the reference starts from its result.
    Phase("source", "import", lambda _: []),
    Phase("source", "normalise", _normalise),

    # The hardware is made from a copy of the source, and from any other programs.
    Phase("hardware", "linalg-to-phs", _supported),
    Phase("hardware", "phs-aggregate",
          lambda g: [PhsAggregate(g.request.architecture.vector.constants)]),
    Phase("hardware", "phs-to-hw", lambda g: [PhsToHw(g.request.architecture)]),

    Phase("npu", "dispatch", lambda g: [Dispatch(g.npu, g.request.fuse, g.request.strict)]),
    Phase("npu", "plan", _plan),
    Phase("npu", "linalg-to-stream", _streams),
    Phase("npu", "stream-to-runtime", lambda g: [StreamToRuntime(g.npu), SkipUnchangedRegisters()]),
    Phase("npu", "codegen", lambda _: [SplitEntry(), LowerToLlvm()]),

    Phase("cpu", "bufferize",
          lambda g: [FuseForCore(), Bufferize(), Allocate(g.request.architecture.memory.mib)]),
    Phase("cpu", "codegen", lambda _: [LowerToLlvm()]),

    Phase("snitch", "dispatch", _snitch_dispatch),
    Phase("snitch", "linalg-to-stream", lambda _: [LinalgToStream(), FuseFirstValues()]),
    Phase("snitch", "select-instructions", _snitch_select),
    Phase("snitch", "stream-to-runtime",
          lambda g: [StreamToSnitch(g.request.extensions == "frep")]),
    Phase("snitch", "allocate-registers", lambda _: [AllocateRegisters()]),
    Phase("snitch", "inline-assembly", lambda _: [InlineRuntime(), SnitchToAssembly()]),
    Phase("snitch", "codegen", lambda _: [LowerToLlvm(), DivideInSoftware()]),
)  # fmt: skip
PHASE_NAMES = tuple(dict.fromkeys(phase.name for phase in PHASES))

PASSES: tuple[type[Pass], ...] = (
    LowerTosa, Normalise, ChooseUnits, Straighten, LinalgToPhs, PhsAggregate, PhsToHw, Dispatch,
    FuseForCore, Bufferize, OperandsOnChip, PlanTiles, LinalgToStream, Allocate, PlaceFlags,
    StreamToRuntime, SkipUnchangedRegisters, SplitEntry, LowerToLlvm, FuseForSnitch, SnitchDispatch,
    FuseFirstValues, SelectInstructions, SplitJobs, PlaceInScratchpad, StreamToSnitch,
    AllocateRegisters, InlineRuntime, SnitchToAssembly, DivideInSoftware,
)  # fmt: skip


def phases_of(track: Track, given: Given) -> dict[str, list[Pass]]:
    """The passes of each phase of a track, in order."""
    return {phase.name: phase.passes(given) for phase in PHASES if phase.track == track}
