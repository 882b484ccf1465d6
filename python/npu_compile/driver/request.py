"""What a user asks of one compile."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from npu_compile.dialects.elements import Array
from npu_compile.target.architecture import Architecture, Extensions, Target
from npu_compile.toolchain.technologies import Fpga, Liberty, Technology


@dataclass(frozen=True, kw_only=True)
class Request:
    """The flags of `npu-compile`."""

    output: Path
    source: Path | None = None
    ops: tuple[Path, ...] = ()
    also: tuple[Path, ...] = ()
    pes: str | None = None  # An earlier `phs-aggregate` printed this. It saves merging again.
    npu: Path | None = None
    target: Target = "npu"
    extensions: Extensions = "frep"  # Only the target "snitch" reads this.
    architecture: Architecture = field(default_factory=Architecture)
    fuse: bool = True
    strict: bool = False
    operands: Literal["main", "scratchpad"] = "main"
    entries: tuple[str, ...] = ()  # With none, the source says which function is the entry.
    sources: Mapping[str, Path] = field(default_factory=dict)  # These have files of their own.
    state: tuple[tuple[int | str, int | str], ...] = ()  # Each is a result and an argument.
    shapes: Mapping[int | str, tuple[int, ...]] = field(default_factory=dict)
    quantize: Literal["int8"] | None = None
    calibration: tuple[Path | Array, ...] = ()  # Each of the source's inputs has its samples.
    weights: Literal["int8", "int4"] | None = None  # Only the weights are quantised.
    fast_math: bool = False
    prove: bool = False
    strict_proof: bool = False
    firtool: Path | None = None
    schedule: Path | None = None
    area: Technology | None = None  # If it is set, the NPU is synthesised in this technology.
    timing: Liberty | Fpga | None = None  # If it is set, the NPU is timed in this, in one piece.
    board: Path | None = None  # This is the file of a board, for which a whole system is made.
    bitstream: bool = True  # Without it, that system is only written, and can be simulated.

    @property
    def inputs(self) -> list[Path]:
        given = self.source, *self.ops, *self.also, self.npu, self.board, *self.calibration
        return [path for path in given if isinstance(path, Path)]
