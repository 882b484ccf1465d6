"""The order of the passes. Each phase is a name that `--compile-to` takes."""

from pathlib import Path

from npu_compile.description import Npu
from npu_compile.dialects.passes import Pass
from npu_compile.frontend.normalise import Normalise
from npu_compile.frontend.tosa import LowerTosa
from npu_compile.hardware.generate import PhsToHw
from npu_compile.hardware.supported import LinalgToPhs
from npu_compile.phs.aggregate import PhsAggregate
from npu_compile.snitch import pipeline as snitch
from npu_compile.software.allocate import Allocate
from npu_compile.software.bufferize import Bufferize
from npu_compile.software.codegen.lower import LowerToLlvm
from npu_compile.software.dispatch import Dispatch
from npu_compile.software.flags import PlaceFlags
from npu_compile.software.fuse_for_core import FuseForCore
from npu_compile.software.operands import OperandsOnChip
from npu_compile.software.plan.planner import PlanTiles
from npu_compile.software.schedule import ChooseUnits
from npu_compile.software.streams import LinalgToStream
from npu_compile.software.to_runtime import StreamToRuntime
from npu_compile.software.unchanged_registers import SkipUnchangedRegisters

HARDWARE_PHASES = ("linalg-to-phs", "phs-aggregate", "phs-to-hw")
NPU_PHASES = ("dispatch", "plan", "linalg-to-stream", "stream-to-runtime")
SOFTWARE_PHASES = tuple(dict.fromkeys([*NPU_PHASES, *snitch.phases()]))
PHASES = ("import", "normalise", *HARDWARE_PHASES, *SOFTWARE_PHASES, "codegen")

PASSES: tuple[type[Pass], ...] = (
    LowerTosa, Normalise, ChooseUnits, LinalgToPhs, PhsAggregate, PhsToHw, Dispatch, FuseForCore,
    Bufferize, OperandsOnChip, PlanTiles, LinalgToStream, Allocate, PlaceFlags, StreamToRuntime,
    SkipUnchangedRegisters, LowerToLlvm, *snitch.PASSES,
)  # fmt: skip


def npu_passes(
    npu: Npu,
    *,
    fuse: bool,
    strict: bool,
    operands_on_chip: bool,
    schedule: Path | None,
    quick: bool = False,
) -> dict[str, list[Pass]]:
    return {
        "dispatch": [Dispatch(npu, fuse, strict)],
        # Upstream's bufferization knows nothing of streams, so it comes before them.
        "plan": [
            Bufferize(),
            *([OperandsOnChip(npu)] if operands_on_chip else []),
            PlanTiles(npu, strict, schedule, quick),
        ],
        # Buffers share main memory, so flags are placed once every address is known.
        "linalg-to-stream": [LinalgToStream(), Allocate(npu.memory.mib), PlaceFlags(npu)],
    }


def runtime_passes(npu: Npu) -> list[Pass]:
    return [StreamToRuntime(npu), SkipUnchangedRegisters()]


def cpu_passes(memory_mib: int) -> list[Pass]:
    return [FuseForCore(), Bufferize(), Allocate(memory_mib)]
