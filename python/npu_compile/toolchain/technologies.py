"""What a design can be mapped to: a Yosys script for each, and how to read its results."""

import gzip
import json
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from npu_compile.support.errors import CompileError, Location, did_you_mean
from npu_compile.support.files import decode
from npu_compile.toolchain.rtlil import BOX, TOP

if TYPE_CHECKING:
    from npu_compile.toolchain.liberty import Library

Measure = Literal["transistors", "um2", "LUTs"]
DepthUnit = Literal["gates", "ns", "cells"]

STATISTICS = "statistics.json"
OPEN_LIBRARY = Path("/usr/share/qflow/tech/osu018/osu018_stdcells.lib")  # Debian puts it here.

# ABC's default script can take many minutes over a few multipliers; this one takes seconds.
OPTIMISE = "+strash;dc2;map,-a"
_TO_GATES = f"synth -flatten -noabc -noshare -top {TOP}"
_COUNT = f"opt_clean; delete t:{BOX}* t:$scopeinfo; tee -q -o {STATISTICS} stat -json"


@dataclass(frozen=True)
class Outcome:
    """What Yosys reports after one of the scripts below."""

    cells: Mapping[str, int]  # Each type of cell has a count.
    area: float  # This and `picoseconds` are 0 without a Liberty library.
    picoseconds: float
    library_flip_flops: int
    longest_path: int  # It is counted in cells.

    @classmethod
    def read(cls, statistics: str, log: str) -> "Outcome":
        design = json.loads(statistics)["design"]
        return cls(
            design["num_cells_by_type"],
            design.get("area", 0),
            max(map(float, re.findall(r"Delay\s*=\s*([\d.]+) ps", log)), default=0),
            sum(map(int, re.findall(r"mapped (\d+) \$_DFF", log))),
            max(map(int, re.findall(r"Longest topological path .*length=(\d+)", log)), default=0),
        )

    def count(self, pattern: str) -> int:
        return sum(count for cell, count in self.cells.items() if re.fullmatch(pattern, cell))

    def weigh(self, weights: Mapping[str, int]) -> int:
        return sum(weight * self.count(pattern) for pattern, weight in weights.items())


@dataclass(frozen=True)
class PartSize:
    logic: float  # This includes the flip-flops, unless it counts LUTs.
    flip_flops: int
    depth: float
    resources: Mapping[str, int] = field(default_factory=dict)  # These are an FPGA's other cells.


@dataclass(frozen=True)
class Gates:
    """Static CMOS: NAND, NOR, NOT, and flip-flops whose enable is a multiplexer."""

    name: ClassVar[str] = "CMOS gates"
    unit: ClassVar[Measure] = "transistors"
    depth_unit: ClassVar[DepthUnit] = "gates"
    files: ClassVar[Mapping[str, bytes]] = {}
    TRANSISTORS: ClassVar[Mapping[str, int]] = {
        "$_NOT_": 2,
        "$_NAND_": 4,
        "$_NOR_": 4,
        "$_DFF_P_": 16,
        "$_DFF_PN0_": 20,
        "$_DFF_PN1_": 20,
    }
    script: ClassVar[str] = (
        f"{_TO_GATES}; dfflegalize -cell $_DFF_P_ 01 -cell $_DFF_PN?_ 01; "
        f"abc -g cmos2 -script {OPTIMISE}; {_COUNT}; ltp -noff"
    )

    def figures(self, outcome: Outcome) -> PartSize:
        if unknown := outcome.cells.keys() - self.TRANSISTORS.keys():
            raise CompileError(f"Yosys left cells of unknown size: {', '.join(sorted(unknown))}")
        logic = sum(self.TRANSISTORS[cell] * count for cell, count in outcome.cells.items())
        return PartSize(logic, outcome.count(r"\$_DFF.*"), outcome.longest_path)


@dataclass(frozen=True)
class Liberty:
    """The standard cells of a Liberty file, whose areas are taken to be square microns."""

    path: Path
    unit: ClassVar[Measure] = "um2"
    depth_unit: ClassVar[DepthUnit] = "ns"
    script: ClassVar[str] = (
        f"{_TO_GATES}; dfflibmap -liberty cells.lib; "
        f"abc -liberty cells.lib -script {OPTIMISE};topo;buffer,-p;upsize;dnsize;stime,-p; "
        f"{_COUNT} -liberty cells.lib"
    )

    @classmethod
    def open_library(cls) -> "Liberty":
        if not OPEN_LIBRARY.is_file():
            raise CompileError(
                f"the open cell library was not found at {OPEN_LIBRARY}",
                remedy="install it (apt install qflow-tech-osu018), or name another with --liberty",
            )
        return cls(OPEN_LIBRARY)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def files(self) -> Mapping[str, bytes]:
        return {"cells.lib": self.data}

    @cached_property
    def library(self) -> "Library":
        from npu_compile.toolchain.liberty import Library  # It loads NumPy, and --help need not.

        try:
            return Library(self.data.decode())
        except (ValueError, LookupError) as failure:
            raise self.refusal(f"cannot use the Liberty file: {failure}") from None

    @cached_property
    def data(self) -> bytes:
        try:
            data = self.path.read_bytes()
            if data.startswith(b"\x1f\x8b"):
                data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as failure:
            cause = getattr(failure, "strerror", None) or failure
            raise self.refusal(f"cannot read the Liberty file: {cause}") from None
        text = decode(data, str(self.path))
        if not re.search(r"\blibrary\s*\(", text):
            raise self.refusal("this is not a Liberty file: it has no 'library' group")
        return text.encode()

    def refusal(self, message: str) -> CompileError:
        return CompileError(
            message,
            Location(str(self.path)),
            "give a .lib or .lib.gz with areas and delay tables for an inverter, a buffer, "
            "a two-input NAND and a flip-flop with an asynchronous reset",
        )

    def figures(self, outcome: Outcome) -> PartSize:
        if outcome.count(r"\$.*") or (outcome.cells and not outcome.area):
            raise self.refusal("the library lacks cells that the design needs, or their areas")
        return PartSize(outcome.area, outcome.library_flip_flops, outcome.picoseconds / 1000)


@dataclass(frozen=True)
class _Family:
    commands: tuple[str, ...]  # They map the module whose name is put in for {top}.
    luts: Mapping[str, int]  # A cell whose type matches a pattern takes so many LUTs.
    flip_flops: str
    resources: Mapping[str, Mapping[str, int]]
    on_paths: str  # This selects the cells that count towards depth.


def _xilinx(family: str) -> _Family:
    return _Family(
        (f"synth_xilinx -family {family} -flatten -noiopad -noclkbuf -top {{top}}",),
        {r"LUT\d|INV|SRLC?\d+E|RAM(32|64)X1S": 1, r"RAM(32|64)X1D|RAM128X1S": 2}
        | {r"RAM(32|64)M|RAM128X1D|RAM256X1S": 4}
        | {r"RAM32M16|RAM64M8|RAM32X16DR8|RAM64X8SW|RAM256X1D|RAM512X1S": 8},
        r"FD\w+",
        {"DSPs": {r"DSP48\w+": 1}, "block RAMs": {r"RAMB18\w+": 1, r"RAMB36\w+": 2}},
        "t:LUT* t:INV t:MUXF* t:CARRY*",
    )


# ABC lets every path grow as long as the longest, and its usual script leaves long chains of gates.
# This one balances them twice, and charges each wire the picoseconds that it takes in a full part.
_TO_LUTS = "&if,-W,1100"
_BALANCE = f"&st;&if,-g,-K,6;&dch,-f;{_TO_LUTS}"
_SHALLOW = f"&sweep;&st;&syn2;{_TO_LUTS};{_BALANCE};{_BALANCE};&mfs"

# Left to itself, synth_ecp5 takes twice as many LUTs. It spends them on wide multiplexers, on trees
# of full adders where carry chains would do, and on LUT RAM for memories of two words.
# Do not add -cmp2softlogic: in Yosys 0.69 it takes `8 < x` for `8 <= x`.
_ECP5 = (
    "synth_ecp5 -top {top} -run :coarse",
    "proc; flatten; opt -nodffe -nosdff; wreduce; opt_clean",
    "techmap -max_iter 1 t:$add t:$sub",
    "synth_ecp5 -run coarse:map_ram",
    "memory_map t:$mem_v2 r:SIZE<=2 %i",
    "synth_ecp5 -run map_ram:map_luts",
    f"abc9 -maxlut 4 -script +{_SHALLOW}; clean",
    "synth_ecp5 -run map_cells:check",
)

FAMILIES = {
    "xc7": _xilinx("xc7"),
    "xcup": _xilinx("xcup"),
    "ecp5": _Family(
        _ECP5,
        {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
        "TRELLIS_FF",
        {"DSPs": {"MULT18X18D": 1}, "block RAMs": {"P?DPW?16KD": 1}},
        "t:LUT4 t:CCU2C t:PFUMX t:L6MUX21",
    ),
    "ice40": _Family(
        ("synth_ice40 -dsp -top {top}",),
        {"SB_LUT4": 1},
        r"SB_DFF\w*",
        {"DSPs": {"SB_MAC16": 1}, "block RAMs": {r"SB_RAM40\w+": 1}},
        "t:SB_LUT4 t:SB_CARRY",
    ),
}


@dataclass(frozen=True)
class Fpga:
    name: str  # This names the family.
    unit: ClassVar[Measure] = "LUTs"
    depth_unit: ClassVar[DepthUnit] = "cells"
    files: ClassVar[Mapping[str, bytes]] = {}

    def __post_init__(self) -> None:
        if self.name not in FAMILIES:
            remedy = did_you_mean(self.name, FAMILIES) or f"the families are {', '.join(FAMILIES)}"
            raise CompileError(f"there is no FPGA family '{self.name}'", remedy=remedy)

    @property
    def script(self) -> str:
        return f"{self.mapping(TOP)}; {_COUNT}; ltp {FAMILIES[self.name].on_paths} w:*"

    def mapping(self, top: str) -> str:
        return "; ".join(FAMILIES[self.name].commands).format(top=top)

    def figures(self, outcome: Outcome) -> PartSize:
        family = FAMILIES[self.name]
        return PartSize(
            outcome.weigh(family.luts),
            outcome.count(family.flip_flops),
            outcome.longest_path,
            {name: outcome.weigh(weights) for name, weights in family.resources.items()},
        )


Technology = Gates | Liberty | Fpga


def chosen(
    area: bool, timing: bool, liberty: Path | None, fpga: str | None, board: bool = False
) -> tuple[Technology | None, Liberty | Fpga | None]:
    """What these flags ask for: a technology to synthesise in parts, and a library to time in."""
    if fpga and timing and Fpga(fpga).name != "ecp5":
        raise CompileError(
            f"{fpga} cannot be timed: that takes placing and routing, which we have for ecp5 only",
            remedy="time a cell library instead, or give hw/ and its SDC file to the FPGA's tools",
        )
    if fpga:
        return Fpga(fpga), Fpga(fpga) if timing else None
    if timing and board and not liberty:
        return Gates() if area else None, Fpga("ecp5")
    library = Liberty(liberty) if liberty else None
    in_parts = library or Gates()
    if timing:
        return in_parts if area else None, library or Liberty.open_library()
    return in_parts if area or library else None, None
