"""The order of the passes for --target snitch. Each phase is a name that `--compile-to` takes."""

from typing import Literal

from npu_compile.dialects.passes import Pass
from npu_compile.snitch.assembly import SnitchToAssembly
from npu_compile.snitch.dispatch import SnitchDispatch
from npu_compile.snitch.division import DivideInSoftware
from npu_compile.snitch.first_values import FuseFirstValues
from npu_compile.snitch.fuse import FuseForSnitch
from npu_compile.snitch.inline_runtime import InlineRuntime
from npu_compile.snitch.registers import AllocateRegisters
from npu_compile.snitch.scratchpad import PlaceInScratchpad
from npu_compile.snitch.select import SelectInstructions
from npu_compile.snitch.split import SplitJobs
from npu_compile.snitch.to_runtime import StreamToSnitch
from npu_compile.software.bufferize import Bufferize
from npu_compile.software.codegen.lower import LowerToLlvm
from npu_compile.software.streams import LinalgToStream

Extensions = Literal["none", "ssr", "frep"]  # each includes those before it

PASSES: tuple[type[Pass], ...] = (
    FuseForSnitch, SnitchDispatch, FuseFirstValues, SelectInstructions, SplitJobs,
    PlaceInScratchpad, StreamToSnitch, AllocateRegisters, InlineRuntime, SnitchToAssembly,
    DivideInSoftware,
)  # fmt: skip
CODEGEN = (LowerToLlvm(), DivideInSoftware())


def phases(
    extensions: Extensions = "frep",
    *,
    fuse: bool = True,
    strict: bool = False,
    fast_math: bool = False,
) -> dict[str, list[Pass]]:
    """From a normalised program to what `build_library` takes."""
    return {
        "dispatch": [
            FuseForSnitch(fuse, fast_math),
            Bufferize(),
            SnitchDispatch(extensions != "none", strict, fast_math),
        ],
        "linalg-to-stream": [LinalgToStream(), FuseFirstValues()],
        # Splitting adds buffers, so it comes before they are placed.
        "select-instructions": [SelectInstructions(fast_math), SplitJobs(), PlaceInScratchpad()],
        "stream-to-runtime": [StreamToSnitch(extensions == "frep")],
        "allocate-registers": [AllocateRegisters()],
        "inline-assembly": [InlineRuntime(), SnitchToAssembly()],
    }
